// What a person can do to the study. Each shows at once, and is put right again if it cannot be saved.

import { ask, count } from "./dom.js";
import { post } from "./server.js";
import { app, isReady, notify, open, pointOf, points, save, tell } from "./session.js";
import { moveCursor, select } from "./stage.js";

const VERBS = { accepted: "accepting", absent: "calling absent", automatic: "resetting" };
const isTaken = (name, but) => points().some((each) => each.name !== but && each.name.toLowerCase() === name.toLowerCase());

/** Shows a point at another place, until `drop` saves it. */
export function hold(point, place) {
  app.holding = { image: app.shown.image, point };
  Object.assign(point, { state: "placed", reason: "", place: place.map((x, k) => Math.max(-0.5, Math.min(app.shown.picture.size[k] - 0.5, x))) });
  moveCursor(point.place);
}

export function drop() {
  if (!app.holding) return;
  const { image, point } = app.holding;
  app.holding = false;
  save({ do: "move", image, landmark: point.name, place: point.place }, `moving ${point.name} on ${image}`);
}

export function add(place, curve = "") {
  const { image, status } = app.shown, stem = curve || "point";
  if (status === "failed") return notify("This image did not register, so its points cannot be passed on. Choose another.", "failed");
  let number = curve ? 1 : points().length + 1;
  while (isTaken(`${stem}_${number}`)) number++;
  const name = `${stem}_${number}`;
  points().push({ name, state: "placed", place });
  app.state.landmarks.push({ name, curve, atlas: null });
  save({ do: "add", image, landmark: name, place, curve }, `adding ${name} on ${image}`);
  select(name);
  return name;
}

/** Of some points of the image that is shown. */
export function setState(state, own) {
  const { image } = app.shown;
  own = own.filter((point) => (state === "accepted" ? point.state === "automatic" && point.place : point.state !== state));
  if (!own.length) return;
  const places = Object.fromEntries(own.map(({ name, place }) => [name, place ?? []]));
  for (const point of own) Object.assign(point, { state, reason: "", place: state === "absent" ? null : point.place });
  save({ do: "set", state, points: { [image]: places } }, `${VERBS[state]} ${own.length > 1 ? count(own.length, "point") : own[0].name} on ${image}`);
}

export function setStates(state, landmark, cells) {
  const places = Object.fromEntries(cells.map(({ image, place }) => [image, { [landmark]: place ?? [] }]));
  for (const cell of cells) Object.assign(cell, { state, reason: "", place: state === "absent" ? null : cell.place });
  if (cells.length) save({ do: "set", state, points: places }, `${VERBS[state]} ${landmark} on ${count(cells.length, "image")}`);
}

export function exclude(image) {
  const excluded = !app.state.excluded.delete(image);
  if (excluded) app.state.excluded.add(image);
  save({ do: "exclude", image, excluded }, `${excluded ? "excluding" : "including"} ${image}`);
}

export function rename(landmark, to) {
  if (!to || to === landmark) return;
  if (isTaken(to, landmark)) return notify(`Another landmark is called ${to}.`, "failed");
  for (const each of [...points(), ...app.state.landmarks]) if (each.name === landmark) each.name = to;
  if (app.selected === landmark) app.selected = to;
  save({ do: "rename", landmark, to }, `renaming ${landmark}`);
}

export async function askName(landmark) {
  rename(landmark, (await ask(`Rename ${landmark}, on every image`, { value: landmark }))?.text);
}

export async function remove(landmark) {
  if (await save({ do: "remove", landmark }, `deleting ${landmark}`)) notify(`Deleted ${landmark} from every image. Ctrl+Z brings it back.`, "doubtful");
}

export function reorder(step) {
  const from = points().indexOf(pointOf());
  if (!points()[from + step]) return;
  points().splice(from + step, 0, ...points().splice(from, 1));
  save({ do: "order", landmarks: points().map(({ name }) => name) }, "reordering the landmarks");
}

export async function measure(landmarks) {
  const name = (await ask(`Name this ${landmarks.length === 2 ? "length" : "angle"}`, { value: landmarks.join(" to ").slice(0, 80) }))?.text;
  if (name) save({ do: "measure", name, landmarks }, `the measurement ${name}`);
}

export const unmeasure = (name) => save({ do: "measure", name, landmarks: [] }, `deleting ${name}`);

export async function calibrate(ends) {
  const { image } = app.shown;
  const answer = await ask("How far apart are the two points, in mm?", { option: "Every image has this scale" });
  if (!answer) return;
  const millimetres = Number(answer.text.replace(/\s*mm$/i, "").replace(/,(?!\d{3}$)/, "."));
  if (!(millimetres > 0 && millimetres < Infinity)) return notify(`The scale is not set: "${answer.text}" is not a length such as 12.5.`, "failed");
  const done = await save({ do: "ruler", image, ends, millimetres, everywhere: answer.option }, `the scale of ${image}`);
  if (done) notify(`The scale is set for ${answer.option ? "every image" : image}.`);
}

/** `undo` or `redo`, which then shows the point that it was about. */
export async function travel(way) {
  if (!app.pending && !app.state[way]) return notify(`There is nothing to ${way}.`);
  const done = await save({ do: way }, `the ${way}`);
  if (!done) return;
  notify(`${way === "undo" ? "Undone" : "Redone"}: ${done.summary}`);
  const isListed = app.images.some(({ name }) => name === done.image);
  if (app.view !== "sheet" && isListed && (await open(done.image)) && isReady() && pointOf(done.landmark)) select(done.landmark);
}

export async function locate(folder) {
  try {
    notify("Looking through that folder…", "ok");
    const missing = await (await post("locate", folder)).json();
    notify(missing.length ? `${count(missing.length, "image")} not found there.` : "All the images are found.", missing.length ? "doubtful" : "");
    await open(app.wanted, true);
  } catch (error) {
    notify(error.message, "failed");
  }
  tell();
}
