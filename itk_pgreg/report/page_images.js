// The list of images, a page at a time. Names and reasons are the user's text, so they only ever go in as text.

const PAGE = { cards: 20, table: 100 };
const rows = data.rows.map(([name, status, reason, fit, pose], k) => ({
  name, status, reason, pose, fit: fit?.toFixed(2) ?? "", drawn: data.drawn[k],
}));
let page = 0;

function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

function matchesOf(row) {
  return row.drawn && data.partCount ? `${row.drawn.found} of ${data.partCount} parts` : "";
}

function marksOf(row) {
  return row.drawn?.landmarks ? landmarkFacts(row.drawn.landmarks) : "";
}

// What is drawn on the images. Landmarks and parts never show together, so neither can be taken for the other.
function chosenOverlay() {
  const { value } = byId("overlay");
  return /^\d/.test(value) ? { overlay: "landmarks", only: Number(value) } : { overlay: value, only: null };
}

function drawOverlay(svg, { matches, missing, unlike, landmarks: own }) {
  const { overlay, only } = chosenOverlay(), side = data.nodeSpacing;
  const r = Math.max(data.size[0] / 72, data.size[1] / 90);
  const add = (name, steps) => svg.append(svgElement("path", { class: name, d: steps.join("") }));
  const box = (x, y, half) => `M${x - half} ${y - half}h${2 * half}v${2 * half}h${-2 * half}z`;
  if (overlay === "landmarks") drawLandmarks(svg, own.points, own.kinds, r, only);
  if (overlay === "unlike") add("unlike", unlike.map(([x, y]) => box(x, y, side / 2)));
  if (overlay === "parts") {
    add("matched", matches.map(([x, y, u, v]) => `M${x} ${y}L${u} ${v}${box(u, v, 2.5 * r)}`));
    add("missing", missing.map(([x, y]) => box(x, y, 2.5 * r)));
  }
}

function cardOf(row) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  card.className = row.status;
  part(".name").textContent = row.name;
  part(".badge").textContent = row.status;
  part(".facts").textContent = [row.fit && `fit ${row.fit}`, matchesOf(row), row.pose].filter(Boolean).join(" · ");
  part(".marks").textContent = marksOf(row);
  part(".reason").textContent = row.reason;
  if (row.drawn) {
    part(".own").src = row.drawn.picture;
    part(".mean").src = byId("after").src;
    part("input").oninput = ({ target }) => (part(".mean").style.opacity = target.value);
    drawOverlay(part("svg"), row.drawn);
  } else {
    const why = { failed: "Not shown: the object was not found", unreadable: "Could not be read", skipped: "Not used" };
    part(".view").replaceChildren(element("span", why[row.status] ?? "No picture"));
    part(".view").classList.add("empty");
    part(".blend").style.visibility = "hidden";
  }
  return card;
}

function lineOf(row) {
  const line = element("tr", "", row.status);
  const cells = [row.name, "", row.fit, matchesOf(row), row.pose, ...(landmarks ? [marksOf(row)] : []), row.reason];
  line.append(...cells.map((text) => element("td", text)));
  line.children[1].append(element("span", row.status, "badge"));
  return line;
}

function showPage(number) {
  const wanted = byId("search").value.toLowerCase(), status = byId("status").value, layout = byId("layout").value;
  const kept = rows.filter(
    (row) => (!status || row.status === status) && `${row.name}\n${row.reason}`.toLowerCase().includes(wanted),
  );
  const { overlay, only } = chosenOverlay();
  const rank = (row) => ({ doubtful: 0, missing: 1, undefined: 3 })[landmarks.kinds[row.drawn?.landmarks.kinds[only]]] ?? 2;
  if (only !== null) kept.sort((a, b) => rank(a) - rank(b));
  for (const keys of document.querySelectorAll(".keys")) keys.hidden = keys.dataset.for !== overlay;
  page = number;
  const first = page * PAGE[layout], shown = kept.slice(first, first + PAGE[layout]);
  byId("cards").replaceChildren(...(layout === "cards" ? shown.map(cardOf) : []));
  byId("table").tBodies[0].replaceChildren(...(layout === "table" ? shown.map(lineOf) : []));
  byId("table").hidden = layout !== "table";
  byId("range").value = kept.length ? `${first + 1}–${first + shown.length} of ${kept.length}` : "None";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + shown.length >= kept.length;
}

for (const id of ["search", "status", "layout", "overlay"]) byId(id).oninput = () => showPage(0);
byId("previous").onclick = () => showPage(page - 1);
byId("next").onclick = () => showPage(page + 1);
for (const link of document.querySelectorAll("[data-landmark]")) {
  link.onclick = () => {
    byId("overlay").value = link.dataset.landmark;
    showPage(0);
  };
}
for (const image of document.querySelectorAll("#atlas .mean, #landmarks .mean")) image.src = byId("after").src;
showPage(0);

for (const row of data.toMark.map((k) => rows[k])) {
  const item = element("li", ""), view = element("div", "", "view");
  view.append(Object.assign(new Image(), { src: row.drawn.picture, alt: "" }));
  item.append(view, element("span", row.name, "name"));
  byId("to-mark").append(item);
}
