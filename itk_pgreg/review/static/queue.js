// The automatic points, the most doubtful first. Those that have been passed keep their place as the rest is sorted anew.

import { $, choose, fill, make } from "./dom.js";
import { get } from "./server.js";
import { app, notify, on, open, pointOf, tell } from "./session.js";
import { prepare, select } from "./stage.js";

const keyOf = ({ image, landmark }) => JSON.stringify([image, landmark]);
let entries = [], at = -1;

export const isEmpty = () => !entries.length;

async function reload() {
  const fresh = await get("queue").catch(() => null);
  if (!fresh || app.view !== "queue") return;
  const passed = entries.slice(0, at + 1), seen = new Set(passed.map(keyOf));
  entries = [...passed, ...fresh.filter((entry) => !seen.has(keyOf(entry)))];
  if (at < 0 && entries.length) go(0);
  tell();
}

export function enter() {
  [entries, at] = [[], -1];
  return reload();
}

function noteState() {
  const entry = entries[at];
  if (entry && entry.image === app.shown?.image) entry.state = pointOf(entry.landmark)?.state;
}

async function go(index) {
  noteState();
  const entry = entries[(at = index)];
  if (!(await open(entry.image)) || entries[at] !== entry) return;
  if (!pointOf(entry.landmark)) return enter();  // it has been renamed or deleted
  select(entry.landmark, true);
  prepare(entries.slice(at).find(({ image }) => image !== entry.image)?.image);
}

export function step(by) {
  let index = at + by;
  while (app.state.excluded.has(entries[index]?.image)) index += by;
  if (entries[index]) go(index);
  else notify(by > 0 ? "This is the end of the queue." : "This is the start of the queue.");
}

on("state", () => app.view === "queue" && reload());

export function render() {
  noteState();
  const first = Math.max(0, at - (at % 50) - 10), listed = entries.slice(first, first + 110);
  fill($("queue-list"), [first, listed], () =>
    listed.map(({ image, landmark, reason, state = "automatic" }, k) =>
      make("li", { onclick: () => go(first + k) },
        make("i", { className: `dot ${state === "automatic" && reason ? "doubtful" : state}` }),
        make("div", {}, make("b", {}, landmark), " ", make("small", {}, image), reason && make("p", {}, reason)))));
  choose($("queue-list"), at - first);
}
