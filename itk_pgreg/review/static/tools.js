// The mouse on the image: what a click means with each tool, dragging, and the wheel.

import { $, ask } from "./dom.js";
import { add, calibrate, drop, hold, measure, rename } from "./edits.js";
import { depthOf } from "./overlay.js";
import { app, isReady, pointOf, points, tell } from "./session.js";
import { atlas, moveCursor, panes, select, stage, stepSlice } from "./stage.js";

const REACH = 11, STILL = 3;  // screen pixels within which a point is hit, and a press is still a click
const DOUBLE = 400;  // milliseconds
let clicked = { time: -DOUBLE };
const PLACING = ["point", "curve", "ruler"], NEEDED = { ruler: 2, length: 2, angle: 3 };

export async function useTool(tool) {
  if (tool === "curve") {
    app.curve = (await ask("Name the curve. The name of one that you have adds to it.", { value: app.curve || "outline" }))?.text ?? "";
    if (!app.curve) return;
  }
  Object.assign(app, { tool, picked: [] });
  if (tool !== "move") app.options.points = true;
  for (const pane of panes) pane.loupe = null;
  tell();
}

/** Gives the ruler a place, or a measurement a landmark. */
export async function pick(item) {
  if (app.picked.includes(item)) return;
  app.picked.push(item);
  tell();
  if (app.picked.length < NEEDED[app.tool]) return;
  await (app.tool === "ruler" ? calibrate : measure)(app.picked);
  useTool("move");
}

export const isPickingLandmarks = () => app.tool === "length" || app.tool === "angle";

function offerName(pane, name, [x, y]) {
  const field = $("name");
  field.style.left = `${pane.canvas.offsetLeft + Math.min(x + 16, pane.extent[0] - 150)}px`;
  field.style.top = `${pane.canvas.offsetTop + Math.max(4, y - 40)}px`;
  Object.assign(field, { hidden: false, value: name });
  field.onblur = () => ((field.hidden = true), (field.onblur = null), rename(name, field.value.trim()), tell());
  field.onkeydown = ({ key }) => {
    if (key === "Escape") field.value = name;
    if (key === "Escape" || key === "Enter") field.blur();
    clicked.time = -DOUBLE;
  };
  field.focus();
  field.select();
}

function hit(pane, at) {
  const gap = ({ place }) => Math.hypot(...pane.camera.toScreen(place).map((value, k) => value - at[k]));
  const near = points().filter((point) => point.place && depthOf(point.place, pane) < 4 && gap(point) < REACH);
  const cost = (point) => gap(point) - 3 * (point.name === app.selected) + 4 * depthOf(point.place, pane);
  return app.options.points ? near.sort((a, b) => cost(a) - cost(b))[0] : undefined;
}

function click(pane, at, point, event) {
  const place = pane.placeAt(at), isInside = place.every((x, k) => x >= -0.5 && x <= pane.picture.size[k] - 0.5);
  const isDouble = event.timeStamp - clicked.time < DOUBLE && Math.hypot(at[0] - clicked.at[0], at[1] - clicked.at[1]) <= STILL;
  clicked = { time: event.timeStamp, at };
  // Two landmarks may lie at one place, so a tool that adds does so on top of a point too.
  if (point && !PLACING.includes(app.tool)) return isPickingLandmarks() ? pick(point.name) : select(point.name);
  if (isDouble && app.tool === "point" && pointOf()) return offerName(pane, app.selected, at);
  if (!isInside || (isDouble && PLACING.includes(app.tool))) return;
  if (app.tool === "ruler") return pick(place);
  if (app.tool === "curve") return add(place, app.curve);
  if (app.tool === "point") {
    const name = add(place);
    return name && offerName(pane, name, at);
  }
  if (app.tool !== "move" || !event.shiftKey || !pointOf()) return moveCursor(place);
  hold(pointOf(), place);
  drop();
  tell("placed");
}

function changeWindow(picture, dx, dy) {
  const [low, high] = picture.window, span = picture.span[1] - picture.span[0];
  const level = (low + high) / 2 + (dy * span) / 600, width = (high - low) * Math.exp(dx / 250);
  picture.setWindow(level - width / 2, level + width / 2);
  tell();
}

function listen(pane) {
  const { canvas } = pane, where = (event) => [event.clientX - canvas.getBoundingClientRect().x, event.clientY - canvas.getBoundingClientRect().y];
  const hitFor = (event) => (pane === atlas || event.shiftKey || app.tool === "ruler" ? undefined : hit(pane, where(event)));
  let press = null;

  canvas.onpointerdown = (event) => {
    if (!pane.picture || !isReady()) return;
    document.activeElement?.blur();
    canvas.setPointerCapture(event.pointerId);
    const point = event.button ? undefined : hitFor(event);
    press = { start: where(event), last: where(event), name: point?.name, from: point?.place, button: event.button, shown: app.shown };
  };
  canvas.onpointermove = (event) => {
    if (!pane.picture) return;
    const at = where(event), point = press?.shown === app.shown && pointOf(press.name ?? null);
    if (pane !== atlas) (stage.active = pane), (pane.pointer = pane.placeAt(at));
    if (press && (press.moved ||= Math.hypot(at[0] - press.start[0], at[1] - press.start[1]) > STILL)) {
      const step = [at[0] - press.last[0], at[1] - press.last[1]];
      if (press.button === 2) changeWindow(pane.picture, ...step);
      else if (!point || isPickingLandmarks()) pane.pan(...step);
      else {
        const start = pane.placeAt(press.start), { through } = pane.plane;
        app.selected = point.name;
        hold(point, press.from.map((x, k) => (k === through ? x : x + pane.pointer[k] - start[k])));
      }
      press.last = at;
    }
    if (pane === atlas) return;
    const isPlacing = PLACING.includes(app.tool) || event.shiftKey;
    pane.loupe = app.options.loupe && (point && app.holding ? point.place : isPlacing && pane.pointer);
    canvas.style.cursor = app.holding ? "none" : isPlacing ? "crosshair" : hitFor(event) ? "pointer" : "grab";
    $("where").textContent = pane.pointer.map((x, k) => `${"xyz"[k]} ${x.toFixed(1)}`).join("  ");
    if (pane.loupe || pane.hadLoupe || app.picked.length) pane.redraw();
    pane.hadLoupe = Boolean(pane.loupe);
  };
  canvas.onpointerup = canvas.onpointercancel = (event) => {
    const isClick = press && !press.moved && !press.button && event.type === "pointerup" && press.shown === app.shown;
    if (isClick && pane !== atlas) click(pane, press.start, pointOf(press.name ?? null), event);
    if (app.holding) drop(), (pane.loupe = null);
    press = null;
  };
  canvas.onpointerleave = () => ((pane.loupe = pane.pointer = null), pane.redraw());
  canvas.oncontextmenu = (event) => event.preventDefault();

  let turned = 0;
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    if (!pane.picture || press) return;
    const amount = event.deltaY * (event.deltaMode ? 30 : 1);
    if (pane.plane.through === null || event.ctrlKey || event.metaKey || pane === atlas) {
      const isPinch = event.ctrlKey && Math.abs(amount) < 40;
      pane.zoom(Math.exp(-amount / (isPinch ? 100 : 400)), where(event));
    } else if (Math.abs((turned += amount)) >= 40) {
      stepSlice(pane, Math.sign(turned));
      turned = 0;
    }
  }, { passive: false });
}

[...panes, atlas].forEach(listen);
