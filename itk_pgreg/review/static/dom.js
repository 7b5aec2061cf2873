// Making elements. Text only ever goes in as text.

export const $ = (id) => document.getElementById(id);

export function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

const shown = new WeakMap();

/** Rebuilds the children of `parent` only if `basis` has changed, so that a click is not lost to a redraw. */
export function fill(parent, basis, build) {
  const key = JSON.stringify(basis);
  if (shown.get(parent) === key) return;
  shown.set(parent, key);
  parent.replaceChildren(...build().filter(Boolean));
}

export function choose(list, index) {
  for (const [k, row] of [...list.children].entries()) {
    if (k === index && row.ariaCurrent !== "true") row.scrollIntoView({ block: "nearest" });
    row.ariaCurrent = k === index ? "true" : null;
  }
}

/** Resolves to the text and whether the `option` was ticked, or to null. */
export function ask(question, { value = "", option = "" } = {}) {
  $("question").textContent = question;
  $("option-text").textContent = option;
  Object.assign($("answer"), { value });
  $("option").checked = false;
  $("option").parentElement.hidden = !option;
  $("ask").returnValue = "";
  $("ask").showModal();
  $("answer").select();
  return new Promise((resolve) => {
    $("ask").onclose = () =>
      resolve($("ask").returnValue === "ok" ? { text: $("answer").value.trim(), option: $("option").checked } : null);
  });
}

export const count = (n, thing) => `${n.toLocaleString("en")} ${thing}${n === 1 ? "" : "s"}`;
export const figure = (value) => (Number.isFinite(value) ? value.toFixed(Math.abs(value) < 10 ? 2 : 1) : "–");
