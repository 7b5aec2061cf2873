// Starts the page, and ties its controls to their actions.

import { ACTIONS, GROUPS, isReviewed, listed, showImage } from "./actions.js";
import { $, make } from "./dom.js";
import { locate } from "./edits.js";
import { render } from "./panels.js";
import { post } from "./server.js";
import { app, notify, on, open, refresh, saved, tell } from "./session.js";
import { useTool } from "./tools.js";

const POLL = 700;  // milliseconds between looks at what other tabs, commands and the background have done
let isDue = false;

on("change", () => {
  if (!isDue) queueMicrotask(() => ((isDue = false), render()));
  isDue = true;
});

on("images", async () => {
  if (app.images.some(({ name }) => name === app.wanted)) return open(app.wanted, true);
  const worthMarking = listed().find(({ name }) => !isReviewed(name) && !app.state.excluded.has(name));
  await showImage((app.images[location.hash.slice(1) - 1] ?? worthMarking ?? app.images[0]).name);
  if (!app.state.landmarks.length && !app.state.maps) useTool("point");
});

async function download(kind) {
  $("downloads").hidePopover();
  notify("Preparing the file…", "ok");
  try {
    await saved();
    const response = await post("download", kind), leftOut = decodeURIComponent(response.headers.get("X-Left-Out"));
    const link = make("a", { href: URL.createObjectURL(await response.blob()), download: response.headers.get("X-Name") });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
    notify(leftOut ? `${link.download} leaves out ${leftOut}.` : `Downloaded ${link.download}.`, leftOut && "doubtful");
  } catch (error) {
    notify(`Not downloaded: ${error.message}`, "failed");
  }
}

addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button && event.detail) button.blur();  // or the next Enter or space would press it again
  if (button?.dataset.do && app.state) ACTIONS[button.dataset.do][2](event);
  if (button?.dataset.file) download(button.dataset.file);
  if (button?.dataset.closes) $(button.dataset.closes).close();
});
addEventListener("pointerup", ({ target }) => target.type === "range" && target.blur());
addEventListener("beforeunload", (event) => (app.pending || app.holding || app.unsaved.length) && event.preventDefault());
addEventListener("resize", () => tell());

$("search").oninput = $("crop-size").oninput = $("image-box").onscroll = () => tell();
$("search").onkeydown = ({ key }) => {
  if (key === "Enter" && listed().length) showImage(listed()[0].name);
  if (key === "Enter" || key === "Escape") $("search").blur();
};
$("order").onchange = () => ($("order").blur(), tell());
$("blend").oninput = () => ((app.options.blend = $("blend").valueAsNumber), tell());
$("level").oninput = $("window").oninput = () => {
  const picture = app.shown?.picture;
  if (!picture?.span) return;
  const span = picture.span[1] - picture.span[0] || 1, width = span / 2 ** $("window").valueAsNumber;
  const level = picture.span[0] + span * (1 - $("level").valueAsNumber);
  picture.setWindow(level - width / 2, level + width / 2);
  tell();
};
$("missing").onsubmit = (event) => (event.preventDefault(), $("folder").blur(), locate($("folder").value));

$("key-list").append(...Object.entries(GROUPS).map(([title, actions]) =>
  make("section", {}, make("h2", {}, title), make("dl", {}, ...Object.values(actions).filter(([, words]) => words).flatMap(([keys, words]) =>
    [make("dt", {}, make("kbd", {}, keys[0])), make("dd", {}, words)])))));

for (;;) {
  await refresh(Boolean(app.offline));
  await new Promise((resume) => setTimeout(resume, POLL));
}
