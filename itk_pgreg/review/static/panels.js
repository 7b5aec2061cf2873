// The lists and the words around the image.

import { ACTIONS, isReviewed, listed, showImage } from "./actions.js";
import { $, choose, count, figure, fill, make } from "./dom.js";
import { askName, unmeasure } from "./edits.js";
import { kindOf, valueOf } from "./overlay.js";
import * as queue from "./queue.js";
import { app, isReady, pointOf, points, save, tell } from "./session.js";
import * as sheet from "./sheet.js";
import { select } from "./stage.js";
import { isPickingLandmarks, pick } from "./tools.js";

const ROW = 28;  // the height of a row of the image list, of which only those in sight exist
let scrolledTo = null, toldOf = "[]";

function renderImages() {
  const images = listed(), box = $("image-box"), at = images.findIndex(({ name }) => name === app.wanted);
  $("image-list").style.height = `${images.length * ROW}px`;
  if (scrolledTo !== app.wanted && at >= 0) box.scrollTop = Math.min(at * ROW, Math.max(box.scrollTop, (at + 2) * ROW - box.clientHeight));
  scrolledTo = app.wanted;
  const first = Math.max(0, Math.floor(box.scrollTop / ROW) - 5), total = app.state.landmarks.length;
  const rows = images.slice(first, first + Math.ceil(box.clientHeight / ROW) + 10).map(({ name, status }) => {
    const held = app.state.held.get(name);
    const note = app.state.excluded.has(name) ? "excluded" : isReviewed(name) ? "✓" : held ? `${held}/${total}` : status === "ok" ? "" : status;
    return [name, note, note === "✓" ? "ok" : note === status ? status : note === "excluded" ? note : ""];
  });
  $("image-list").style.paddingTop = `${first * ROW}px`;
  fill($("image-list"), rows, () => rows.map(([name, note, className]) =>
    make("li", { className, title: name, onclick: () => showImage(name) }, make("span", {}, name), make("small", {}, note))));
  [...$("image-list").children].forEach((row, k) => (row.ariaCurrent = first + k === at ? "true" : null));
}

function noteOf(point) {
  if (app.view === "sheet") return "";
  if (point.state !== "automatic") return point.state;
  return point.place ? `± ${figure(point.error)} ${app.shown.unit}` : "no place";
}

function renderLandmarks() {
  const rows = points().map((point) => [point.name, app.view === "sheet" ? "" : kindOf(point), noteOf(point)]);
  fill($("landmarks"), rows, () => rows.map(([name, kind, note]) =>
    make("li", { title: name, onclick: () => (isPickingLandmarks() ? pick(name) : select(name)), ondblclick: () => askName(name) },
      make("i", { className: `dot ${kind}` }), make("span", {}, name), make("small", {}, note))));
  choose($("landmarks"), points().indexOf(pointOf()));
  $("no-landmarks").hidden = rows.length > 0;
  const measured = app.state.measurements.map(({ name, landmarks }) =>
    [name, app.shown ? valueOf(landmarks.map((each) => pointOf(each)?.place)) : ""]);
  $("measurements").parentElement.hidden = !measured.length || app.view === "sheet";
  fill($("measurements"), measured, () => measured.map(([name, value]) =>
    make("li", { title: name }, make("span", {}, name), make("b", {}, value),
      make("button", { title: `Delete ${name}`, onclick: () => unmeasure(name) }, "×"))));
}

function renderProgress() {
  const { errors, unit, excluded, held, landmarks, doubtful } = app.state, total = app.images.length - excluded.size;
  const kept = [...held].filter(([image]) => !excluded.has(image)), done = kept.filter(([image]) => isReviewed(image)).length;
  const seen = kept.reduce((sum, [, own]) => sum + own, 0);
  Object.assign($("progress"), { max: total * landmarks.length || 1, value: seen });
  $("reviewed").textContent = `${done} of ${count(total, "image")}`;
  $("progress").title = `${seen} of ${count(total * landmarks.length, "point")}`;
  $("doubtful").textContent = doubtful || "";
  $("error").textContent = errors.length ? `${figure(errors.at(-1)[1])} ${unit === "mm" ? unit : "px"}` : "–";
  $("error-note").textContent = errors.length
    ? `${count(errors.at(-1)[0], "image")} marked. Stop when it levels off.`
    : "Shown once you have placed the points on two images.";
  const recent = errors.slice(-12), most = Math.max(...recent.map(([, error]) => error));
  fill($("errors"), recent, () => recent.map(([images, error]) => {
    const bar = make("i", { title: `${count(images, "image")}: ${figure(error)} ${unit}` });
    bar.style.height = `${(100 * error) / (most || 1)}%`;
    return bar;
  }));
}

/** What to do next, and how much it matters. */
function hint() {
  const point = pointOf(), { shown, tool } = app, left = { length: 2, angle: 3 }[tool] - app.picked.length;
  if (!$("name").hidden) return ["Type its name and press Enter, or keep this name and click the next landmark."];
  if (tool === "point") {
    return [points().length ? "Click to add the next landmark. When all are there, J goes to the next image." : "Click on the image to place your first landmark, then type its name."];
  }
  if (tool === "curve") return [`Click along ${app.curve}, point by point. Enter ends it.`];
  if (tool === "ruler") return [app.picked.length ? "Click the second point on the ruler." : "Click two points on a ruler, far apart."];
  if (left >= 0) return [`Click ${count(left, "more landmark")}${tool === "angle" ? ". The angle is at the second" : ""}.`];
  if (app.state.excluded.has(shown.image)) return ["This image is excluded from every table. E takes it back.", "doubtful"];
  if (!point) return shown.status === "ok" ? ["Press P to add landmarks."] : [`This fit is ${shown.status}: ${shown.reason}`, shown.status];
  if (point.state === "absent") return [`${point.name} is absent. Shift+click places it after all.`];
  if (!point.place) return [`${point.name}: ${point.reason || "It has no place yet"}. Shift+click places it.`, "doubtful"];
  if (point.reason) return [`${point.name}: ${point.reason}.`, "doubtful"];
  if (point.state !== "automatic") return [`${point.name} is ${point.state}. N goes to the next point, and J to the next image.`];
  return [`Is ${point.name} right? Drag it, or Shift+click where it belongs.`];
}

function emptyText() {
  const list = { queue, sheet }[app.view];
  if (!list?.isEmpty()) return "";
  if (!app.state.landmarks.length) return "There are no landmarks yet. Press M, and place them on one image.";
  return app.state.busy ? "Looking through all the images…" : app.view === "queue" ? "Every point has been reviewed." : "";
}

function renderBanners() {
  const { problem, told } = app.state ?? {}, [failure] = app.unsaved, isNew = told?.length && JSON.stringify(told) !== toldOf;
  const banner = (status, text, ...buttons) => make("div", { className: `banner ${status}`, role: "alert" }, make("span", { className: "spacer" }, text), ...buttons);
  const button = (text, act) => make("button", { onclick: () => (act(), tell()) }, text);
  fill($("banners"), [app.unsaved, app.offline, problem, isNew && told], () => [
    failure && banner("failed", `Not saved: ${app.unsaved.map(({ what }) => what).join("; ")}. The cause: ${app.unsaved.at(-1).cause}.`,
      button("Try again", () => app.unsaved.splice(0).forEach(({ command, what }) => save(command, what))),
      button("Give up", () => (app.unsaved = []))),
    !failure && app.offline && banner("failed", `All that you did is saved, but ${app.offline}.`),
    problem && banner("doubtful", `Your changes are saved, but the tables are not up to date: ${problem}.`),
    isNew && banner("doubtful", `${told.join(". ")}.`, button("Close", () => (toldOf = JSON.stringify(told)))),
  ]);
  const [text, status] = failure ? ["Not saved", "failed"] : app.offline ? ["Stopped", "failed"] : app.pending || app.holding ? ["Saving…", ""] : ["Saved", "ok"];
  Object.assign($("saved"), { textContent: text, className: `badge ${status}` });
}

function renderControls() {
  const { state, options, shown } = app, point = pointOf(), isSheet = app.view === "sheet", canEdit = isReady() && point;
  const pressed = { [app.view]: true, [app.tool]: true, loupe: options.loupe, outlines: options.outlines };
  const enabled = {
    undo: state.undo, redo: state.redo, length: points().length > 1, angle: points().length > 2,
    accept: canEdit, all: canEdit, absent: canEdit, reset: canEdit && point.state !== "automatic",
    rename: point, earlier: point, later: point, remove: point,
  };
  for (const button of document.querySelectorAll("[data-do]")) {
    const name = button.dataset.do, [keys, words] = ACTIONS[name];
    if (button.hasAttribute("aria-pressed")) button.ariaPressed = String(Boolean(pressed[name]));
    if (button.id !== "accept-page") button.disabled = name in enabled && !enabled[name];
    button.title = `${words}${name === "undo" && state.undo ? `: ${state.undo}` : ""} (${keys[0]})`;
  }
  document.title = `${state.title} · pgreg review`;
  $("title").textContent = state.title;
  $("busy").hidden = !state.busy || !state.landmarks.length || Boolean(state.problem);
  $("outlines").hidden = !state.maps;
  $("blend").value = options.blend;
  [$("images").hidden, $("queue").hidden, $("work").hidden, $("sheet").hidden] = [app.view !== "mark", app.view !== "queue", isSheet, !isSheet];
  $("empty").hidden = !($("empty").textContent = emptyText());
  if (!shown) return;
  const { picture } = shown, [text, status = ""] = hint();
  Object.assign($("hint"), { textContent: picture.missing ? "" : text, className: status, title: text });
  $("image-name").textContent = shown.image;
  $("exclude").textContent = state.excluded.has(shown.image) ? "Include" : "Exclude";
  Object.assign($("verdict"), { hidden: shown.status === "ok", textContent: shown.status, className: `badge ${shown.status}`, title: shown.reason });
  $("scale").textContent = shown.unit === "mm" ? `${Number(shown.steps[0].toPrecision(4))} mm per pixel` : "no scale";
  $("missing").hidden = !($("missing-cause").textContent = picture.missing ?? "");
  $("panes").ariaBusy = String(shown.image !== app.wanted);
  if (picture.missing) return;
  const [low, high] = picture.window, span = picture.span[1] - picture.span[0] || 1;
  $("level").value = 1 - ((low + high) / 2 - picture.span[0]) / span;
  $("window").value = Math.log2(span / (high - low));
}

export function render() {
  renderBanners();
  Object.assign($("notice"), { hidden: !app.notice, textContent: app.notice?.text ?? "", className: app.notice?.status ?? "" });
  if (!app.state) return;
  renderControls();
  ({ mark: renderImages, queue: queue.render, sheet: sheet.render })[app.view]();
  renderLandmarks();
  renderProgress();
}
