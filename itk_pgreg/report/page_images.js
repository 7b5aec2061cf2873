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

function drawOverlay(svg, { matches, missing, unlike }) {
  const side = data.nodeSpacing;
  const paths = {
    unlike: unlike.map(([x, y]) => `M${x - side / 2} ${y - side / 2}h${side}v${side}h${-side}z`),
    slips: matches.map(([x, y, u, v]) => `M${x} ${y}L${u} ${v}`),
    matched: matches.map(([, , u, v]) => `M${u} ${v}h0`),
    missing: missing.map(([x, y]) => `M${x} ${y}h0`),
  };
  for (const [name, steps] of Object.entries(paths)) svg.querySelector(`.${name}`).setAttribute("d", steps.join(""));
}

function cardOf(row) {
  const card = byId("card").content.firstElementChild.cloneNode(true);
  const part = (selector) => card.querySelector(selector);
  card.className = row.status;
  part(".name").textContent = row.name;
  part(".badge").textContent = row.status;
  part(".facts").textContent = [row.fit && `fit ${row.fit}`, matchesOf(row), row.pose].filter(Boolean).join(" · ");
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
  line.append(...[row.name, "", row.fit, matchesOf(row), row.pose, row.reason].map((text) => element("td", text)));
  line.children[1].append(element("span", row.status, "badge"));
  return line;
}

function showPage(number) {
  const wanted = byId("search").value.toLowerCase(), status = byId("status").value, layout = byId("layout").value;
  const kept = rows.filter(
    (row) => (!status || row.status === status) && `${row.name}\n${row.reason}`.toLowerCase().includes(wanted),
  );
  page = number;
  const first = page * PAGE[layout], shown = kept.slice(first, first + PAGE[layout]);
  byId("cards").replaceChildren(...(layout === "cards" ? shown.map(cardOf) : []));
  byId("table").tBodies[0].replaceChildren(...(layout === "table" ? shown.map(lineOf) : []));
  byId("table").hidden = layout !== "table";
  byId("range").value = kept.length ? `${first + 1}–${first + shown.length} of ${kept.length}` : "None";
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + shown.length >= kept.length;
}

for (const id of ["search", "status", "layout"]) byId(id).oninput = () => showPage(0);
byId("previous").onclick = () => showPage(page - 1);
byId("next").onclick = () => showPage(page + 1);
byId("overlay").onchange = ({ target }) => byId("cards").classList.toggle("plain", !target.checked);
for (const image of document.querySelectorAll("#atlas .mean")) image.src = byId("after").src;
showPage(0);

for (const row of data.toMark.map((k) => rows[k])) {
  const item = element("li", ""), view = element("div", "", "view");
  view.append(Object.assign(new Image(), { src: row.drawn.picture, alt: "" }));
  item.append(view, element("span", row.name, "name"));
  byId("to-mark").append(item);
}
