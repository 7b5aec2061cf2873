const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const COLOURS = ["#2f7ed8", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8e6bd1", "#a6a832"];
const UNGROUPED = data.groups.length ? "#8c96a5" : COLOURS[0];
const colourOf = (group) => (group === null ? UNGROUPED : (COLOURS[group] ?? `hsl(${group * 137.5} 55% 50%)`));

function add(parent, tag, attributes = {}, text = "") {
  const node = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function choices(id, names, chosen, redraw) {
  names.forEach((name, k) => add(byId(id), "option", { value: k }, name));
  byId(id).value = chosen;
  byId(id).addEventListener("input", redraw);
}

// Points are nested lists that end in [x, y].
const moved = (from, by, times) => (Array.isArray(from) ? from.map((each, k) => moved(each, by[k], times)) : from + times * by);
const line = (points) => `M${points.join("L")}`;
const dots = (points) => points.map((point) => `M${point}h0`).join("");

function draw(id, { picture, dim, grids = [], before, after, unsure = [], caption }) {
  const svg = byId(id), path = (kind, parts) => add(svg, "path", { class: kind, d: parts.join("") });
  svg.replaceChildren();
  svg.setAttribute("viewBox", data.box.join(" "));
  if (picture) add(svg, "image", { href: picture, width: data.sheet[0], height: data.sheet[1], opacity: dim ? 0.4 : 0.8 });
  for (const rows of grids) path("grid", [...rows, ...rows[0].map((_, k) => rows.map((row) => row[k]))].map(line));
  after.forEach((points, panel) => {
    if (before) {
      path("moves", points.map((point, k) => line([before[panel][k], point])));
      path("before", [dots(before[panel])]);
    }
    path("curve", data.curves.map((curve) => line(curve.map((k) => points[k]))));
    path("after", [dots(points)]);
    path("unsure", [dots(unsure.map((name) => points[data.landmarks.indexOf(name)]))]);
    points.forEach(([cx, cy], k) => add(add(svg, "circle", { cx, cy, r: data.box[2] / 60 }), "title", {}, data.landmarks[k]));
  });
  if (caption) svg.nextElementSibling.textContent = caption;
}

// Scores

const AREA = { left: 62, right: 668, top: 10, bottom: 432 };
let places = [];

function ticks(low, high) {
  const rough = (high - low) / 7, power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough), first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, k) => +((first + k) * step).toPrecision(10));
}

function drawPlot() {
  const plot = byId("plot"), axes = ["across", "up"].map((id) => data.axes[byId(id).value]);
  const sides = [AREA.right - AREA.left, AREA.bottom - AREA.top];
  const ranges = axes.map(({ values }) => {
    const known = values.filter((value) => value !== null).sort((a, b) => a - b);
    return known.length ? [known[0], known.at(-1)] : [0, 0];
  });
  let scales = ranges.map(([low, high], k) => sides[k] / (1.12 * (high - low > 1e-9 * Math.abs(high) ? high - low : 1)));
  // Two components share one scale, so that distances in the plot are distances between shapes.
  if (axes.every((axis) => axis.component)) scales = scales.map(() => Math.min(...scales));
  const lows = ranges.map(([low, high], k) => (low + high - sides[k] / scales[k]) / 2);
  const x = (value) => AREA.left + (value - lows[0]) * scales[0], y = (value) => AREA.bottom - (value - lows[1]) * scales[1];
  plot.replaceChildren();
  for (const value of ticks(lows[0], lows[0] + sides[0] / scales[0])) {
    add(plot, "line", { x1: x(value), x2: x(value), y1: AREA.top, y2: AREA.bottom });
    add(plot, "text", { x: x(value), y: AREA.bottom + 16, "text-anchor": "middle" }, value);
  }
  for (const value of ticks(lows[1], lows[1] + sides[1] / scales[1])) {
    add(plot, "line", { x1: AREA.left, x2: AREA.right, y1: y(value), y2: y(value) });
    add(plot, "text", { x: AREA.left - 6, y: y(value) + 4, "text-anchor": "end" }, value);
  }
  add(plot, "text", { x: AREA.left + sides[0] / 2, y: AREA.bottom + 38, "text-anchor": "middle" }, axes[0].name);
  add(plot, "text", { transform: `translate(12 ${AREA.top + sides[1] / 2}) rotate(-90)`, "text-anchor": "middle" }, axes[1].name);
  places = data.specimens.map((specimen, k) => {
    const [across, up] = axes.map(({ values }) => values[k]);
    if (across === null || up === null) return null;
    const place = { cx: x(across), cy: y(up) }, r = data.specimens.length > 500 ? 3 : 5.5;
    const dot = add(plot, "circle", { ...place, r, fill: colourOf(specimen.group), class: specimen.outlier ? "point outlier" : "point" });
    dot.addEventListener("pointerenter", () => { byId("which").value = k; drawSpecimen(); });
    return place;
  });
  add(plot, "circle", { id: "chosen", r: 10 });
  drawSpecimen();
}

function drawSpecimen() {
  const k = byId("which").value, specimen = data.specimens[k];
  for (const [name, value] of Object.entries(places[k] ?? { cx: -99, cy: -99 })) byId("chosen").setAttribute(name, value);
  const unsure = [...specimen.doubtful, ...specimen.estimated];
  draw("specimen", { picture: specimen.picture, before: data.mean, after: specimen.points, unsure });
  const facts = {
    Image: specimen.name + (specimen.mirrored ? " (shown mirrored)" : ""),
    Group: data.groups[specimen.group]?.name,
    "Centroid size": specimen.size,
    "From the mean": specimen.distance + (specimen.outlier ? ", an outlier" : ""),
    Doubtful: specimen.doubtful.join(", "),
    Estimated: specimen.estimated.join(", "),
    Picture: specimen.picture ? "" : "none; those farthest from the mean have one",
  };
  byId("facts").replaceChildren();
  for (const [name, text] of Object.entries(facts).filter(([, text]) => text)) {
    add(byId("facts"), "dt", {}, name);
    add(byId("facts"), "dd", {}, text);
  }
}

const farthest = data.specimens.reduce((best, each, k) => (each.distance > data.specimens[best].distance ? k : best), 0);
choices("which", data.specimens.map((each) => each.name), farthest, drawSpecimen);
["across", "up"].forEach((id, k) => choices(id, data.axes.map((axis) => axis.name), k, drawPlot));
data.groups.forEach((group, k) => {
  const key = add(byId("legend"), "span");
  add(key, "i", { style: `background: ${colourOf(k)}` });
  key.append(`${group.name} (${group.count})`);
});
drawPlot();

// Modes

function drawMode() {
  const mode = data.modes[byId("mode").value], amount = byId("amount").valueAsNumber;
  for (const [id, times] of [["less", -amount], ["more", amount]]) {
    const caption = `${mode.name}: ${times < 0 ? "−" : "+"}${amount} standard deviations`;
    const grids = moved(data.grids, mode.grids, times), after = moved(data.mean, mode.points, times);
    draw(id, { picture: data.atlas, dim: true, grids, before: data.mean, after, caption });
  }
}

choices("mode", data.modes.map((mode) => mode.name), 0, drawMode);
byId("amount").addEventListener("input", drawMode);
drawMode();

// Groups

function drawGroups() {
  const [first, second] = ["first", "second"].map((id) => {
    const group = data.groups[byId(id).value], after = moved(data.mean, group.points, 1);
    draw(`${id}-mean`, { picture: group.picture, after, caption: `${group.name}: the mean of ${group.count}` });
    return group;
  });
  const times = byId("magnify").valueAsNumber, before = moved(data.mean, first.points, 1);
  const changed = (from, kind) => moved(from, moved(second[kind], first[kind], -1), times);
  const caption = `From ${first.name} (white) to ${second.name} (green), ${times === 1 ? "at its true size" : `magnified ${times} times`}`;
  draw("difference", { picture: first.picture, dim: true, grids: changed(data.grids, "grids"), before, after: changed(before, "points"), caption });
}

if (data.groups.length) {
  ["first", "second"].forEach((id, k) => choices(id, data.groups.map((group) => group.name), k, drawGroups));
  byId("magnify").addEventListener("input", drawGroups);
  drawGroups();
}
