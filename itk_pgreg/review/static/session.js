// What the page knows of the study, and how a change is saved.

import { forgetPictures, pictureOf } from "./picture.js";
import { get, post } from "./server.js";

export const app = {
  state: null,       // of the whole study
  images: [],        // as listed
  wanted: null,      // the name of the image that is shown, or is on its way
  shown: null,       // that image's points and its picture
  selected: null,    // a landmark's name
  cursor: null,      // where a volume's slices cross
  view: "mark",
  tool: "move",
  picked: [],        // what the tool has been given so far
  curve: "",
  holding: false,    // a point is being moved, so the server's place for it is out of date
  options: { loupe: true, points: true, outlines: true, blend: 0 },
  pending: 0,
  unsaved: [],
  offline: "",
  notice: null,
};

const events = new EventTarget();
export const on = (name, listener) => events.addEventListener(name, listener);
export const tell = (name = "change") => events.dispatchEvent(new Event(name));

export const points = () => app.shown?.points ?? [];
export const pointOf = (name = app.selected) => points().find((point) => point.name === name);
/** No one can vouch for a point on an image that they cannot see. */
export const isReady = () => app.shown?.image === app.wanted && !app.shown.picture.missing;

export function notify(text, status = "") {
  const notice = (app.notice = { text, status });
  setTimeout(() => app.notice === notice && ((app.notice = null), tell()), status ? 9000 : 3000);
  tell();
}

let saving = Promise.resolve(), edits = 0;

/** Changes go one at a time, in order. Resolves to what the server did, or to null once the failure is on show. */
export function save(command, what) {
  app.pending++;
  edits++;
  tell();
  return (saving = saving
    .then(async () => (await post("change", command)).json())
    .catch((error) => (app.unsaved.push({ command, what, cause: error.message }), null))
    .finally(() => {
      if (!--app.pending) refresh(true);
      tell();
    }));
}

export const saved = () => saving;

/** Takes the server's word, unless the person has done more since it was asked. */
export async function refresh(surely = false) {
  const before = edits, isStale = () => before !== edits || app.pending || app.holding;
  try {
    const state = await get("state", { revision: surely || !app.state ? "" : app.state.revision });
    const shown = app.shown;
    if (app.offline) (app.offline = ""), tell();
    if (!state || isStale()) return;
    const renewed = state.edition !== app.state?.edition;
    const [images, own] = await Promise.all([renewed && get("images"), !renewed && shown && get("points", { image: shown.image })]);
    if (isStale()) return;
    app.state = { ...state, held: new Map(state.held), excluded: new Set(state.excluded) };
    if (own && app.shown === shown) Object.assign(shown, own);
    else if (!renewed) app.state.revision = "";  // another image has come meanwhile, so ask again
    if (!pointOf()) app.selected = points()[0]?.name ?? null;
    if (renewed) {
      app.images = images.map(([name, status, order, fit]) => ({ name, status, order: order ?? Infinity, fit }));
      forgetPictures();
      tell("images");
    }
    tell("state");
  } catch (error) {
    app.offline = error.message;
  }
  tell();
}

/** Resolves to whether it is shown, and has not been overtaken by another. */
export async function open(image, again = false) {
  app.wanted = image;
  tell();
  if (app.shown?.image === image && !again) return true;
  edits++;
  try {
    const [own, picture] = await Promise.all([saving.then(() => get("points", { image })), pictureOf(image)]);
    if (app.wanted !== image) return false;
    Object.assign(app, { shown: { ...own, picture }, picked: [] });
    app.cursor = picture.size?.map((side) => Math.floor(side / 2));
    if (!pointOf()) app.selected = points()[0]?.name ?? null;
    history.replaceState(null, "", `#${app.images.findIndex(({ name }) => name === image) + 1}`);
    tell("image");
    return true;
  } catch (error) {
    if (app.wanted === image) app.wanted = app.shown?.image ?? null;
    notify(`${image} cannot be opened: ${error.message}`, "failed");
    return false;
  } finally {
    tell();
  }
}
