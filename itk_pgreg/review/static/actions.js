// Every action, with its keys and its words. The buttons, the keyboard and the list of keys all read this table.

import { $ } from "./dom.js";
import * as edits from "./edits.js";
import * as queue from "./queue.js";
import { app, isReady, notify, on, open, pointOf, points, tell } from "./session.js";
import * as sheet from "./sheet.js";
import { inUse, prepare, select, stage, stepSlice } from "./stage.js";
import { useTool } from "./tools.js";

const ORDERS = {
  order: (a, b) => a.order - b.order || 0,
  fit: (a, b) => a.fit - b.fit,
  name: new Intl.Collator(undefined, { numeric: true }).compare,
};
let sorted = { basis: [], images: [] };

/** The images as the list has them. */
export function listed() {
  const basis = [app.images, $("order").value, $("search").value.trim().toLowerCase()], [, order, text] = basis;
  if (basis.some((part, k) => part !== sorted.basis[k])) {
    const found = app.images.filter(({ name }) => name.toLowerCase().includes(text));
    sorted = { basis, images: found.sort(order === "name" ? (a, b) => ORDERS.name(a.name, b.name) : ORDERS[order]) };
  }
  return sorted.images;
}

export const isReviewed = (image) => app.state.landmarks.length > 0 && app.state.held.get(image) >= app.state.landmarks.length;

function neighbour(by) {
  return listed()[listed().findIndex(({ name }) => name === app.wanted) + by]?.name;
}

export async function showImage(image) {
  if (image !== app.shown?.image && points().length && app.tool !== "move") useTool("move");
  if (await open(image)) prepare(neighbour(1));
}

function stepImage(by) {
  if (app.view === "sheet") return sheet.turnPage(by);
  if (!neighbour(by)) return notify(by > 0 ? "This is the last image." : "This is the first image.");
  setView("mark");
  app.selected = null;
  showImage(neighbour(by));
}

function stepPoint(by) {
  if (app.view === "queue") return queue.step(by);
  const all = points(), next = all.at((all.indexOf(pointOf()) + by) % all.length);
  if (next) select(next.name);
}

export function setView(view) {
  if (app.view === view) return;
  app.view = view;
  if (view !== "mark") useTool("move");
  tell();
  ({ queue, sheet })[view]?.enter();
}

function setState(state) {
  if (app.view === "sheet") return sheet.setState(state);
  if (!isReady() || !pointOf()) return;
  if (state === "accepted" && pointOf().state === "automatic" && !pointOf().place) {
    return notify("This point has no place to accept. Shift+click places it, and X calls it absent.", "doubtful");
  }
  edits.setState(state, [pointOf()]);
  if (state !== "automatic") stepPoint(1);
}

function acceptAll() {
  if (app.view === "sheet") return sheet.acceptPage();
  if (!isReady() || !points().length) return;
  edits.setState("accepted", points());
  const left = points().find(({ state }) => state === "automatic");
  if (left) select(left.name), notify(`${left.name} has no place yet. Shift+click places it, and X calls it absent.`, "doubtful");
  else if (app.view === "mark") stepImage(1);
}

function nudge(right, down, event) {
  if (app.view === "sheet") return sheet.step(right, down);
  const point = pointOf();
  if (!isReady() || !point?.place) return;
  const pane = stage.active, { plane } = pane, size = event.shiftKey ? 0.2 : 1, place = [...point.place];
  place[plane.across] += right * size * Math.sign(plane.steps[0]);
  place[plane.down] += down * size * Math.sign(plane.steps[1]);
  edits.hold(point, place);
  pane.loupe = app.options.loupe && point.place;
}

async function enter() {
  if (app.view !== "sheet") return app.tool === "move" ? setState("accepted") : useTool("move");
  const [cell, landmark] = [sheet.current(), app.selected];
  if (!cell) return;
  setView("mark");
  if (await open(cell.image)) select(landmark, true);
}

function exclude() {
  const image = app.view === "sheet" ? sheet.current()?.image : app.shown?.image === app.wanted && app.wanted;
  if (!image) return;
  edits.exclude(image);
  if (app.state.excluded.has(image)) notify(`Excluded ${image}. Ctrl+Z takes it back.`);
  if (app.view === "queue") queue.step(1);
}

const tool = (name) => () => isReady() && (app.view === "sheet" && setView("mark"), useTool(name));
const toggle = (name) => () => ((app.options[name] = !app.options[name]), tell());
const onPoint = (act) => () => pointOf() && act(app.selected);
const onPane = (act) => () => stage.active.picture && act(stage.active);
const zoom = (factor) => onPane((pane) => pane.zoom(factor, pointOf()?.place ? pane.camera.toScreen(pointOf().place) : undefined));

/** For each group of the list of keys: an action's keys, what it does in words, and the function. */
export const GROUPS = {
  Correct: {
    accept: [["A"], "Accept the point, and go on", () => setState("accepted")],
    all: [["Shift+A"], "Accept the whole image, or the page of the sheet", acceptAll],
    absent: [["X"], "The specimen lacks this landmark", () => setState("absent")],
    reset: [["Backspace", "Delete"], "Make the point automatic again", () => setState("automatic")],
    left: [["ArrowLeft", "Shift+ArrowLeft"], "", (event) => nudge(-1, 0, event)],
    right: [["ArrowRight", "Shift+ArrowRight"], "", (event) => nudge(1, 0, event)],
    up: [["ArrowUp", "Shift+ArrowUp"], "", (event) => nudge(0, -1, event)],
    down: [["ArrowDown", "Shift+ArrowDown"], "", (event) => nudge(0, 1, event)],
    nudge: [["← ↑ ↓ →"], "Nudge by a pixel; with Shift, by a fifth"],
    place: [["Shift+click"], "Put the point here, and go on"],
    exclude: [["E"], "Exclude the image, or take it back", exclude],
    undo: [["Ctrl+Z"], "Undo", () => edits.travel("undo")],
    redo: [["Ctrl+Shift+Z", "Ctrl+Y"], "Redo", () => edits.travel("redo")],
  },
  Go: {
    next: [["N", "Space"], "Next point", () => stepPoint(1)],
    back: [["B"], "The point before", () => stepPoint(-1)],
    nextImage: [["J", "PageDown"], "Next image", () => stepImage(1)],
    backImage: [["K", "PageUp"], "The image before", () => stepImage(-1)],
    mark: [["M"], "Mark", () => setView("mark")],
    queue: [["Q"], "The queue", () => setView("queue")],
    sheet: [["S"], "The sheet", () => setView("sheet")],
    enter: [["Enter"], "Open the image of a crop", enter],
    keys: [["?"], "This list", () => $("keys").showModal()],
  },
  Define: {
    point: [["P"], "Add points", tool("point")],
    curve: [["C"], "Add a curve", tool("curve")],
    length: [["L"], "Measure a length", tool("length")],
    angle: [["G"], "Measure an angle", tool("angle")],
    ruler: [["R"], "Set the scale from a ruler", tool("ruler")],
    move: [["V", "Escape"], "Put the tool down", () => useTool("move")],
    rename: [["F2"], "Rename the landmark", onPoint(edits.askName)],
    earlier: [["Shift+B"], "Move it up the list", onPoint(() => edits.reorder(-1))],
    later: [["Shift+N"], "Move it down the list", onPoint(() => edits.reorder(1))],
    remove: [["Shift+Delete", "Shift+Backspace"], "Delete it from every image", onPoint(edits.remove)],
  },
  See: {
    pan: [["Drag", "Wheel"], "Pan and zoom. In a volume, Ctrl+wheel zooms"],
    closer: [["+", "="], "Zoom in", zoom(1.6)],
    further: [["-"], "Zoom out", zoom(1 / 1.6)],
    fit: [["F"], "The whole image", () => inUse().forEach((pane) => pane.fit())],
    close: [["Z"], "Close in on the point", onPoint((name) => select(name, true))],
    deeper: [["."], "Next slice, as with the wheel", onPane((pane) => stepSlice(pane, 1))],
    shallower: [[","], "The slice before", onPane((pane) => stepSlice(pane, -1))],
    window: [["Right drag"], "Window and level"],
    usual: [["W"], "Reset them", onPane(({ picture }) => (picture.setWindow(...picture.usual), tell()))],
    blend: [["T"], "Blend with the atlas", () => ((app.options.blend = app.options.blend ? 0 : 0.6), tell())],
    points: [["H"], "Hide the points", toggle("points")],
    outlines: [["O"], "Outlines of the label map", toggle("outlines")],
    loupe: [["U"], "The loupe", toggle("loupe")],
  },
};
export const ACTIONS = Object.assign({}, ...Object.values(GROUPS));

on("placed", () => stepPoint(1));
on("chosen", enter);

addEventListener("keydown", (event) => {
  const { key, target } = event, isSign = key.length === 1 && !/[a-z ]/i.test(key);
  const name = `${event.ctrlKey || event.metaKey ? "Ctrl+" : ""}${event.shiftKey && !isSign ? "Shift+" : ""}${
    key === " " ? "Space" : key.length === 1 ? key.toUpperCase() : key}`;
  const isTyping = target.matches("input, select") || document.querySelector("dialog[open]");
  const isPressing = target.matches("button") && ["Enter", "Space"].includes(name);
  const act = Object.values(ACTIONS).find(([keys]) => keys.includes(name))?.[2];
  if (!act || !app.state || isTyping || isPressing || event.altKey) return;
  event.preventDefault();
  if (event.repeat && /^(Shift\+)?[AXE]$|Enter|Delete|Backspace/.test(name)) return;  // a key that sticks must not vouch for all
  if (!key.startsWith("Arrow")) edits.drop();
  act(event);
});

/** A nudge is saved as its key comes up, so that a key held down makes one change. */
function endNudge() {
  edits.drop();
  setTimeout(() => !app.holding && !stage.active.pointer && ((stage.active.loupe = null), stage.active.redraw()), 900);
}
addEventListener("keyup", ({ key }) => key.startsWith("Arrow") && endNudge());
addEventListener("blur", endNudge);
