// The atlas, warped by the shape modes that the sliders choose.

function movesOf(panel, scores) {
  const total = new Float32Array(2 * panel.rows * panel.columns);
  scores.forEach((score, mode) => panel.moves[mode].forEach((move, k) => (total[k] += score * move)));
  return total;
}

// Linear interpolation in a grid whose values lie `stride` apart. Beyond the grid its edge holds.
function interpolate(values, columns, rows, stride, offset, x, y) {
  x = Math.min(Math.max(x, 0), columns - 1);
  y = Math.min(Math.max(y, 0), rows - 1);
  const i = Math.floor(x), j = Math.floor(y), u = x - i, v = y - j;
  const at = (j * columns + i) * stride + offset, right = u ? stride : 0, below = v ? stride * columns : 0;
  const upper = (1 - u) * values[at] + u * values[at + right];
  return (1 - v) * upper + v * ((1 - u) * values[at + below] + u * values[at + below + right]);
}

function morphed(panel, mean, scores) {
  const { width, height, cell, columns, rows } = panel;
  const moves = movesOf(panel, scores), out = new ImageData(width, height);
  for (let y = 0, k = 0; y < height; y++) {
    for (let x = 0; x < width; x++, k += 4) {
      let u = x, v = y;
      for (let round = 0; round < 4; round++) { // the point that the modes carry to (x, y), as a fixed point
        const across = interpolate(moves, columns, rows, 2, 0, u / cell, v / cell);
        v = y - interpolate(moves, columns, rows, 2, 1, u / cell, v / cell);
        u = x - across;
      }
      const inside = u >= 0 && v >= 0 && u <= width - 1 && v <= height - 1;
      out.data[k] = out.data[k + 1] = out.data[k + 2] = inside ? interpolate(mean.data, width, height, 4, 0, u, v) : 0;
      out.data[k + 3] = 255;
    }
  }
  return out;
}

function startShape(form) {
  const context = byId("morph").getContext("2d", { willReadFrequently: true }), { panels } = data.modes;
  context.drawImage(byId("after"), 0, 0);
  const means = panels.map((panel) => context.getImageData(panel.left, panel.top, panel.width, panel.height));
  form.oninput = () => {
    const scores = [...form.querySelectorAll("input")].map((slider) => slider.valueAsNumber);
    form.querySelectorAll("output").forEach((output, k) => (output.value = scores[k].toFixed(1)));
    panels.forEach((panel, k) => context.putImageData(morphed(panel, means[k], scores), panel.left, panel.top));
  };
  form.onreset = () => setTimeout(form.oninput); // the sliders move only after this event
}

if (byId("modes")) addEventListener("load", () => startShape(byId("modes")));
