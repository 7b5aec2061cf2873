// Landmarks, on the atlas and on the images. Each kind has a shape of its own.

const landmarks = data.landmarks;
const SHAPES = {
  automatic: (x, y, r) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0z`,
  "by hand": (x, y, r) => `M${x - r} ${y - r}h${2 * r}v${2 * r}h${-2 * r}z`,
  doubtful: (x, y, r) => `M${x} ${y - 1.5 * r}l${1.4 * r} ${2.5 * r}h${-2.8 * r}z`,
};

function svgElement(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

// `panels` hold [x, y, off the slice], or null, for each landmark. With `only`, that one is drawn alone.
function drawLandmarks(group, panels, kinds, radius, only = null) {
  for (const points of panels) {
    for (const line of only === null ? landmarks.lines : []) {
      const steps = line.map((k, n) => (points[k] ? `${points[line[n - 1]] ? "L" : "M"}${points[k][0]} ${points[k][1]}` : ""));
      group.append(svgElement("path", { class: "curve", d: steps.join("") }));
    }
    points.forEach((point, k) => {
      if (!point || (only !== null && k !== only)) return;
      const [x, y, off] = point, kind = landmarks.kinds[kinds?.[k] ?? 0];
      const size = only === null && landmarks.curves[k] ? 0.65 * radius : radius;
      const mark = svgElement("path", { class: off ? "point off" : "point", "data-kind": kind, d: SHAPES[kind](x, y, size) });
      mark.append(svgElement("title", {}, kinds ? `${landmarks.names[k]}: ${kind}` : landmarks.names[k]));
      group.append(mark);
    });
  }
}

// Such as "19 by hand" or "doubtful: 3, 7".
function landmarkFacts({ kinds }) {
  const [, byHand, doubtful, missing] = landmarks.kinds.map((_, kind) => landmarks.names.filter((_, k) => kinds[k] === kind));
  const listed = (what, names) => names.length && (names.length > 4 ? `${names.length} ${what}` : `${what}: ${names.join(", ")}`);
  const facts = [byHand.length && `${byHand.length} by hand`, listed("doubtful", doubtful), listed("missing", missing)];
  return facts.filter(Boolean).join(" · ");
}

if (landmarks) {
  const group = byId("atlas-landmarks");
  drawLandmarks(group, landmarks.points, null, 0.3 * landmarks.em);
  for (const [text, x, y] of landmarks.captions) group.append(svgElement("text", { x, y, "font-size": landmarks.em }, text));
}
