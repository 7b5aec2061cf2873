// Deciding pairs of photographs. The server saves each decision before it answers, and sorts the pile again.

import { $, count, fill, make } from "./dom.js";
import { address, get, post } from "./server.js";

const LISTS = { doubtful: "Doubtful", joined: "Weakest joined", decided: "Decided" };
const ANSWERS = { same: true, different: false, undecided: null };
const KEYS = { s: "same", d: "different", u: "undecided", z: "undo", arrowleft: "back", arrowright: "on" };

let state, list = "doubtful", place = 0, busy = false;
const earlier = [];  // for each decision of this visit: the pair as it was, and its list

const current = () => state.pairs[list][place];

function side(pair, k) {
  const [name, other] = k ? [pair.second, pair.first] : [pair.first, pair.second];
  const facts = [`individual ${pair.individuals[k]}`, pair.occasions[k]].filter(Boolean).join(" · ");
  return make("figure", { className: "card" },
    make("figcaption", {}, make("b", {}, name), make("span", { className: "soft" }, facts)),
    make("img", { src: address("photograph", { name }), alt: name }),
    make("h2", {}, "The skin that was compared, aligned"),
    make("img", { src: address("aligned", { name, other }), alt: "These two could not be aligned" }));
}

function draw() {
  const pairs = state.pairs[list];
  place = Math.max(0, Math.min(place, pairs.length - 1));
  const pair = current();
  $("counts").textContent = `${count(state.photographs, "photograph")}, ${count(state.individuals, "individual")}`;
  $("lists").replaceChildren(...Object.entries(LISTS).map(([key, title]) =>
    make("button", { ariaPressed: String(key === list), onclick: () => show(key, 0) }, `${title} ${state.pairs[key].length}`)));
  $("answers").hidden = false;
  $("pair").hidden = !pair;
  $("empty").hidden = Boolean(pair);
  $("empty").textContent = list === "doubtful" ? "No doubtful pair is left. The tables are up to date." : "There is no such pair.";
  $("place").textContent = pair ? `${place + 1} of ${pairs.length}` : "";
  $("odds").textContent = pair?.score ? `score ${pair.score.toFixed(1)}, probability ${pair.probability.toFixed(2)}` : "";
  for (const word in ANSWERS) Object.assign($(word), { disabled: !pair, ariaPressed: String(pair?.status === word) });
  $("undecided").hidden = list !== "decided";
  $("back").disabled = place === 0;
  $("on").disabled = place >= pairs.length - 1;
  $("undo").disabled = !earlier.length;
  if (pair) fill($("pair"), [pair.first, pair.second, pair.individuals], () => [side(pair, 0), side(pair, 1)]);
}

function show(name, index) {
  [list, place] = [name, index];
  draw();
}

/** One request at a time, so that a second press cannot decide a pair that was never on the screen. */
async function attempt(action) {
  if (busy) return;
  busy = true;
  try {
    await action();
    $("problem").hidden = true;
  } catch (error) {
    $("saved").textContent = "";
    Object.assign($("problem"), { hidden: false, textContent: `That was not done: ${error.message}` });
  } finally {
    busy = false;
  }
}

async function send({ first, second }, word) {
  state = await (await post("decide", { first, second, same: ANSWERS[word] ?? null })).json();
  $("saved").textContent = `Saved: ${first} and ${second} are ${word in ANSWERS ? word : "undecided"}`;
}

for (const word in ANSWERS) {
  $(word).onclick = () => attempt(async () => {
    const before = [current(), list];
    await send(current(), word);
    earlier.push(before);
    draw();
  });
}

$("undo").onclick = () => attempt(async () => {
  const [pair, name] = earlier.at(-1);
  await send(pair, pair.status);
  earlier.pop();
  show(name, state.pairs[name].findIndex(({ first, second }) => first === pair.first && second === pair.second));
});
$("back").onclick = () => show(list, place - 1);
$("on").onclick = () => show(list, place + 1);
$("finish").onclick = () => attempt(async () => {
  await post("finish", null);
  document.onkeydown = null;
  for (const id of ["pair", "answers", "lists", "finish"]) $(id).hidden = true;
  Object.assign($("empty"), { hidden: false, textContent: "Your decisions are saved. You can close this page." });
});

document.onkeydown = (event) => {
  const button = $(KEYS[event.key.toLowerCase()]);
  if (!event.repeat && !event.ctrlKey && !event.metaKey && !event.altKey && !button?.hidden) button?.click();
};

attempt(async () => {
  state = await get("state");
  draw();
});
