// One landmark, cropped from every image. The order holds while the sheet is open, so that nothing moves under the hand.

import { $, choose, count, fill, make } from "./dom.js";
import { setStates } from "./edits.js";
import { kindOf } from "./overlay.js";
import { address, get, load } from "./server.js";
import { app, on, tell } from "./session.js";

const PAGE = 100;
const SMALLEST = 60, NAMED = 96;  // the width of a crop, and the least at which it has its image's name below it
const crops = new Map();
let landmark = null, cells = [], at = 0;

const first = () => at - (at % PAGE);
const onPage = () => cells.slice(first(), first() + PAGE);
const pathOf = ({ image, place }) => address("crop", { image, ...Object.fromEntries(place.map((x, k) => ["xyz"[k], x.toFixed(2)])) });
/** Only a point that has been seen can be accepted. */
const canAccept = (cell) => cell.state === "automatic" && cell.place && crops.get(pathOf(cell))?.seen;
let timer = 0;
const soon = () => (timer ||= setTimeout(() => ((timer = 0), tell()), 100));  // a hundred crops need few redraws
const sight = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) target.crop.seen ||= isIntersecting;
  soon();
}, { threshold: 0.7 });

function imageOf(crop) {
  const image = make("img", { src: crop.url, alt: "", crop });
  sight.observe(image);
  return image;
}

/** The widest crops with which the whole page is in sight, times the size that was asked for. */
function layOut(total) {
  const { clientWidth, clientHeight } = $("cells"), [width, height] = [clientWidth - 16, clientHeight - 16];
  let columns = 4;
  while (width / (columns + 1) > SMALLEST && Math.ceil(total / columns) * (width / columns + 16 * (width / columns > NAMED)) > height) columns++;
  columns = Math.max(2, Math.round(columns / $("crop-size").valueAsNumber));
  $("cells").style.gridTemplateColumns = `repeat(${columns}, minmax(0, 1fr))`;
  $("cells").classList.toggle("named", width / columns > NAMED);
}

export const current = () => cells[at];
export const isEmpty = () => !cells.length;

async function reload() {
  const wanted = app.selected, fresh = await get("sheet", { landmark: wanted }).catch(() => null);
  if (!fresh || wanted !== app.selected || (app.pending && landmark === wanted)) return;
  const places = new Map(landmark === wanted ? cells.map(({ image }, k) => [image, k]) : []);
  const placeOf = ({ image }) => places.get(image) ?? places.size;
  cells = fresh.sort((a, b) => placeOf(a) - placeOf(b));
  at = landmark === wanted ? Math.max(0, Math.min(at, cells.length - 1)) : 0;
  landmark = wanted;
  tell();
}

export function enter() {
  [landmark, cells, at] = [null, [], 0];
  return reload();
}

export function step(across, down = 0) {
  const columns = getComputedStyle($("cells")).gridTemplateColumns.split(" ").length;
  at = Math.max(0, Math.min(cells.length - 1, at + across + down * columns));
  tell();
}

export function turnPage(by) {
  if (cells[first() + by * PAGE]) step(first() + by * PAGE - at);
}

export function setState(state) {
  const cell = cells[at];
  if (!cell || landmark !== app.selected) return;
  if (state === "accepted" ? canAccept(cell) : cell.state !== state) setStates(state, landmark, [cell]);
  if (state !== "automatic") step(1);
}

export function acceptPage() {
  if (landmark === app.selected) setStates("accepted", landmark, onPage().filter(canAccept));
}

function cropOf(cell) {
  const path = pathOf(cell);
  if (!crops.has(path)) {
    const crop = {};
    crops.set(path, crop);
    load(path, () => crops.get(path) === crop && app.view === "sheet")
      .then((blob) => (blob ? (crop.url = URL.createObjectURL(blob)) : crops.get(path) === crop && crops.delete(path)))
      .catch((error) => (crop.error = error.message))
      .finally(soon);
  }
  return crops.get(path);
}

on("state", () => app.view === "sheet" && reload());

let asked = null;

export function render() {
  if (asked !== app.selected) (asked = app.selected), reload();
  const listed = onPage(), paths = new Set(listed.filter(({ place }) => place).map(pathOf));
  for (const [path, { url }] of crops) if (!paths.has(path)) URL.revokeObjectURL(url), crops.delete(path);
  layOut(listed.length);
  fill($("cells"), [first(), listed.length], () =>
    listed.map((_, k) => make("li", { onclick: () => step(first() + k - at), ondblclick: () => tell("chosen") })));
  listed.forEach((cell, k) => {
    const item = $("cells").children[k], crop = cell.place ? cropOf(cell) : { error: cell.state === "absent" ? "absent" : "out of view" };
    Object.assign(item, { className: kindOf(cell), title: `${cell.image}\n${crop.error ?? cell.reason}` });
    fill(item, [cell.image, crop.url, crop.error], () => [
      make("div", { className: crop.url ? "crop" : "" }, crop.url ? imageOf(crop) : crop.error && (cell.place ? "no image" : crop.error)),
      make("small", {}, cell.image),
    ]);
  });
  choose($("cells"), at - first());
  const open = listed.filter(canAccept).length;
  $("sheet-title").textContent = landmark ?? "";
  $("sheet-count").textContent = cells.length ? `${first() + 1}–${first() + listed.length} of ${count(cells.length, "image")}, worst first` : "";
  $("sheet-current").textContent = [current()?.image, current()?.reason].filter(Boolean).join(": ");
  $("sheet-pages").hidden = cells.length <= PAGE;
  $("accept-page").firstChild.textContent = `Accept these ${open} `;
  $("accept-page").disabled = !open;
}
