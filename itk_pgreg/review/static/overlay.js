// What is drawn over an image, and over the atlas beside it.

import { figure } from "./dom.js";
import { app, pointOf, points } from "./session.js";

const COLOURS = { placed: "#4be0c0", accepted: "#4be0c0", automatic: "#78b4ff", doubtful: "#ffb02e", measure: "#ffe680" };
const SEGMENTS = ["#ff8a80", "#b9f27c", "#c9a2ff", "#ffd76a", "#80deea", "#ff9ed8"];
const FONT = "600 12px system-ui, sans-serif";
const NAMED = 40;  // with more landmarks than this, only the selected one is named

export const kindOf = (point) => (point.reason && point.state !== "absent" ? "doubtful" : point.state);

/** How many slices lie between a place and the one that a pane shows. */
export const depthOf = (place, pane) => (pane.plane.through === null ? 0 : Math.abs(Math.round(place[pane.plane.through]) - pane.index));

/** A length in the image's unit, or the angle at the middle point. */
export function valueOf(places) {
  if (places.some((place) => !place)) return "–";
  const [first, last] = [places[0], places.at(-1)].map((end) => end.map((x, k) => (x - places[1][k]) * app.shown.steps[k]));
  if (places.length === 2) return `${figure(Math.hypot(...first))} ${app.shown.unit}`;
  const cosine = first.reduce((sum, x, k) => sum + x * last[k], 0) / (Math.hypot(...first) * Math.hypot(...last));
  return `${figure((Math.acos(Math.max(-1, Math.min(1, cosine))) * 180) / Math.PI)}°`;
}

/** With a dark edge, so that it shows on any ground. */
function stroke(context, path, colour, width = 1.5, dashes = []) {
  context.setLineDash(dashes);
  Object.assign(context, { strokeStyle: "#0009", lineWidth: width + 1.6, lineJoin: "round" }).stroke(path);
  Object.assign(context, { strokeStyle: colour, lineWidth: width }).stroke(path);
  context.setLineDash([]);
}

function write(context, text, [x, y], colour) {
  Object.assign(context, { font: FONT, strokeStyle: "#000c", lineWidth: 3, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function ring([x, y], radius, from = 0, to = 2 * Math.PI, backwards = false) {
  const path = new Path2D();
  path.arc(x, y, radius, from, to, backwards);
  return path;
}

/** A gap in `screen` breaks the line. */
function line(screen) {
  const path = new Path2D();
  screen.forEach((point, k) => point && (screen[k - 1] ? path.lineTo(...point) : path.moveTo(...point)));
  return path;
}

function drawCurves(context, screenOf) {
  for (const [curve, own] of Map.groupBy(app.state.landmarks, (landmark) => landmark.curve)) {
    if (curve) stroke(context, line(own.map(screenOf)), "#e7ebf2b0", 1.2);
  }
}

function drawMeasurement(context, camera, name, places, taken) {
  const screen = places.map((place) => camera.toScreen(place)), [x, y] = screen[1];
  stroke(context, line(screen), COLOURS.measure, 1.2, [6, 4]);
  let at = [(screen[0][0] + x) / 2, (screen[0][1] + y) / 2];
  if (places.length === 3) {
    const [from, to] = [screen[0], screen[2]].map((end) => Math.atan2(end[1] - y, end[0] - x));
    stroke(context, ring(screen[1], 24, from, to, Math.sin(to - from) < 0), COLOURS.measure, 1.2);
    at = [x, y];
  }
  writeBeside(context, `${name} ${valueOf(places)}`.trim(), at, COLOURS.measure, taken, true);
}

function drawOutlines(context, camera, pane) {
  const query = { plane: pane.number, index: pane.index, revision: app.state.maps };
  for (const [k, { colour, lines }] of (pane.picture.extra("outlines", query, pane.redraw) ?? []).entries()) {
    const path = new Path2D();
    for (const own of lines) path.addPath(line(own.map(([across, down]) => [camera.x(across), camera.y(down)])));
    stroke(context, path, colour ? `rgb(${colour.map((part) => 255 * part).join(" ")})` : SEGMENTS[k % SEGMENTS.length]);
  }
}

function drawBlend(context, camera, pane) {
  const atlas = pane.picture.extra("blend", { plane: pane.number, index: pane.index }, pane.redraw);
  const size = [pane.plane.across, pane.plane.down].map((axis) => pane.picture.size[axis]);
  context.globalAlpha = app.options.blend;
  if (atlas) pane.lay(camera, atlas, [atlas.width, atlas.height], [0, 0], size);
  context.globalAlpha = 1;
}

/** At the first corner of the point that is not `taken`, by boxes (left, top, right, bottom). If all are, it is left out. */
function writeBeside(context, text, [x, y], colour, taken, surely) {
  context.font = FONT;
  const { width } = context.measureText(text);
  const corners = [[x + 8, y - 18], [x + 8, y + 5], [x - 8 - width, y - 18], [x - 8 - width, y + 5]];
  const boxes = corners.map(([left, top]) => [left, top, left + width, top + 13]);
  const isFree = (a) => !taken.some((b) => a[0] < b[2] && b[0] < a[2] && a[1] < b[3] && b[1] < a[3]);
  const box = boxes.find(isFree) ?? (surely && boxes[0]);
  if (box) taken.push(box), write(context, text, [box[0], box[3] - 3], colour);
}

function drawPoint(context, camera, point, named, taken) {
  const at = camera.toScreen(point.place), colour = COLOURS[kindOf(point)], isSelected = point.name === app.selected;
  if (isSelected && point.state === "automatic" && point.error) {
    stroke(context, ring(at, (point.error / Math.min(...app.shown.steps)) * camera.scale), colour, 1, [3, 4]);
  }
  stroke(context, ring(at, isSelected ? 8 : 4.5), isSelected ? "#fff" : colour);
  context.fillStyle = colour;
  context.fill(ring(at, isSelected ? 1.8 : point.state === "automatic" ? 1 : 2.5));
  if (named || isSelected) writeBeside(context, point.name, at, isSelected ? "#fff" : colour, taken, isSelected);
}

export function drawMarks(context, camera, pane, inLoupe) {
  if (app.options.blend) drawBlend(context, camera, pane);
  if (app.options.outlines && app.state.maps) drawOutlines(context, camera, pane);
  if (inLoupe) return;
  if (pane.plane.through !== null) {
    const [x, y] = camera.toScreen(app.cursor), [width, height] = pane.extent;
    Object.assign(context, { strokeStyle: "#78a9ff77", lineWidth: 1 });
    context.stroke(new Path2D(`M0 ${y}H${x - 14}m28 0H${width}M${x} 0V${y - 14}m0 28V${height}`));
    write(context, `${"xyz"[pane.plane.through]} = ${pane.index}`, [8, 18], "#c5cedb");
  }
  if (!app.options.points) return;
  const places = new Map(points().map(({ name, place }) => [name, place]));
  drawCurves(context, ({ name }) => places.get(name) && depthOf(places.get(name), pane) < 4 && camera.toScreen(places.get(name)));
  const near = points().filter(({ place }) => place && depthOf(place, pane) < 4);
  const taken = near.map(({ place }) => camera.toScreen(place)).map(([x, y]) => [x - 5, y - 5, x + 5, y + 5]);
  const picked = app.picked.map((each) => (Array.isArray(each) ? each : places.get(each))).filter(Boolean);
  for (const { name, landmarks } of app.state.measurements) {
    if (landmarks.every((each) => places.get(each))) drawMeasurement(context, camera, name, landmarks.map((each) => places.get(each)), taken);
  }
  for (const place of picked) stroke(context, ring(camera.toScreen(place), 11), COLOURS.measure);
  const ends = picked.length === 1 && pane.pointer ? [...picked, pane.pointer] : picked;
  if (ends.length > 1) drawMeasurement(context, camera, "", ends, taken);
  const curves = new Set(app.state.landmarks.filter(({ curve }) => curve).map(({ name }) => name));
  for (const point of near.sort((a, b) => (b.name === app.selected) - (a.name === app.selected))) {
    context.globalAlpha = depthOf(point.place, pane) ? 0.35 : 1;
    drawPoint(context, camera, point, !curves.has(point.name) && places.size - curves.size <= NAMED, taken);
  }
  context.globalAlpha = 1;
}

export function drawAtlasMarks(context, camera, pane) {
  const screenOf = ({ atlas }) => atlas && depthOf(atlas, pane) < 2 && camera.toScreen(atlas);
  drawCurves(context, screenOf);
  for (const landmark of app.state.landmarks.filter(screenOf)) {
    const at = screenOf(landmark), isSelected = landmark.name === pointOf()?.name;
    stroke(context, ring(at, isSelected ? 8 : 2), isSelected ? "#fff" : COLOURS.placed);
    if (isSelected) stroke(context, ring(at, 0.8), COLOURS.placed), write(context, landmark.name, [at[0] + 10, at[1] - 8], "#fff");
  }
}
