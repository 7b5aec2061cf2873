// The panes of the image and of the atlas, and which landmark they look at.

import { $, make } from "./dom.js";
import { drawAtlasMarks, drawMarks } from "./overlay.js";
import { Pane } from "./pane.js";
import { pictureOf } from "./picture.js";
import { app, on, pointOf, tell } from "./session.js";

const CLOSE = { 2: 0.3, 3: 1 };  // a close look shows this share of the object

export const panes = [0, 1, 2].map((number) => new Pane($("panes").appendChild(make("canvas")), number, drawMarks));
export const atlas = new Pane($("atlas"), 0, drawAtlasMarks);
export const inUse = () => panes.filter((pane) => pane.picture);
/** The pane that keys act on: the one that the pointer was last in. */
export const stage = { active: panes[0] };

export function moveCursor(place) {
  app.cursor = place.map((value, k) => Math.max(0, Math.min(app.shown.picture.size[k] - 1, Math.round(value))));
  for (const pane of inUse()) pane.index = app.cursor[pane.plane.through] ?? 0;
  tell();
}

export function stepSlice(pane, step) {
  if (pane.plane.through !== null) moveCursor(app.cursor.with(pane.plane.through, pane.index + step));
}

export function select(name, close = false) {
  app.selected = name;
  const place = pointOf()?.place;
  if (place && inUse().length) moveCursor(place);
  for (const pane of inUse()) {
    if (place && close) pane.centreOn(place, CLOSE[place.length] * app.shown.size);
    else if (place) pane.reveal(place);
    else if (close) pane.fit();
  }
  tell();
}

export async function prepare(image) {
  const picture = image && (await pictureOf(image));
  if (picture && !picture.missing && app.view !== "queue") panes[0].prepare(picture);
}

on("image", () => {
  const { picture } = app.shown, count = picture.planes?.length ?? 0;
  $("panes").classList.toggle("three", count > 1);
  panes.forEach((pane, k) => (pane.canvas.hidden = k >= Math.max(count, 1)));
  panes.forEach((pane, k) => pane.show(k < count ? picture : null));
  if (!stage.active.picture) stage.active = panes[0];
  if (count) moveCursor(pointOf()?.place ?? app.cursor);
});

on("images", async () => {
  const picture = await pictureOf("atlas.nrrd");
  if (!picture.missing) atlas.show(picture), tell();
});

let followed = null;

on("change", () => {
  const place = app.state?.landmarks.find(({ name }) => name === app.selected)?.atlas;
  const key = JSON.stringify([place, app.tool === "move", atlas.extent]);
  if (atlas.picture && atlas.extent[0] && key !== followed) {
    const { size } = atlas.picture, { through } = atlas.plane;
    followed = key;
    atlas.index = through === null ? 0 : Math.max(0, Math.min(size[through] - 1, Math.round(place?.[through] ?? size[through] / 2)));
    if (place && through === null && app.tool === "move") atlas.centreOn(place, 0.4 * Math.max(...size));
    else atlas.fit();
  }
  for (const pane of app.view === "sheet" ? [atlas] : [...inUse(), atlas]) pane.redraw();
});
