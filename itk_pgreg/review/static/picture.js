// One source image, fetched in tiles of its own values, so that window and level need no request.

import { address, get, load } from "./server.js";

const KEPT_TILES = 96, KEPT_PICTURES = 4;
const pictures = new Map();

function remember(map, key, value, most) {
  map.delete(key);
  map.set(key, value);
  if (map.size > most) map.delete(map.keys().next().value);
  return value;
}

export const forgetPictures = () => pictures.clear();

/** Its `missing` says why, if it cannot be shown. */
export async function pictureOf(image) {
  const opening = pictures.get(image) ?? get("picture", { image }).then((facts) => new Picture(image, facts));
  const picture = await remember(pictures, image, opening, KEPT_PICTURES).catch((error) => ({ missing: error.message }));
  if (picture.missing) pictures.delete(image);
  return picture;
}

class Picture {
  #tiles = new Map();
  #extras = new Map();
  #table = null;

  constructor(image, facts) {
    Object.assign(this, facts, { image, usual: facts.window });
  }

  setWindow(low, high) {
    this.window = [low, Math.max(high, low + 1)];
    this.#table = null;
  }

  /** The level whose pixels are just finer than the screen's, at so many of those to a stored pixel. */
  levelFor(plane, magnification) {
    const { across, down } = this.planes[plane];
    const coarsest = Math.ceil(Math.log2(Math.max(this.size[across], this.size[down]) / this.tile));
    return Math.max(0, Math.min(coarsest, Math.floor(-Math.log2(magnification))));
  }

  /** A tile's canvas, or null until it has come. It is fetched only if there is someone to tell when it has `arrived`. */
  tileAt(query, arrived) {
    const key = Object.values(query).join();
    let tile = this.#tiles.get(key);
    if (!tile && !arrived) return null;
    if (!tile) {
      tile = { asked: performance.now() };
      load(address("tile", { image: this.image, ...query }), () => performance.now() - tile.asked < 300)
        .then(async (blob) => {
          if (!blob) this.#tiles.delete(key);
          else tile.values = new (this.bits === 8 ? Uint8Array : Uint16Array)(await blob.arrayBuffer());
          tile.arrived();
        })
        .catch(() => setTimeout(() => (this.#tiles.delete(key), tile.arrived()), 2000));
    }
    if (arrived) Object.assign(tile, { arrived, asked: performance.now() });
    remember(this.#tiles, key, tile, KEPT_TILES);
    if (tile.values && tile.window !== this.window) this.#paint(tile, query);
    return tile.canvas ?? null;
  }

  #paint(tile, { plane, level, column }) {
    const [low, high] = (tile.window = this.window), { values } = tile;
    if (!this.#table) {
      this.#table = new Uint8ClampedArray(2 ** this.bits);
      for (let value = 0; value < this.#table.length; value++) this.#table[value] = (255 * (value - low)) / (high - low);
    }
    const table = this.#table, { channels } = this, step = channels > 1 ? 1 : 0;
    const width = Math.min(this.tile, Math.ceil(this.size[this.planes[plane].across] / 2 ** level) - column * this.tile);
    const painted = new ImageData(width, values.length / channels / width), pixels = new Uint32Array(painted.data.buffer);
    for (let i = 0, at = 0; i < pixels.length; i++, at += channels) {
      pixels[i] = 0xff000000 | table[values[at]] | (table[values[at + step]] << 8) | (table[values[at + 2 * step]] << 16);
    }
    tile.canvas ??= new OffscreenCanvas(painted.width, painted.height);
    tile.canvas.getContext("2d").putImageData(painted, 0, 0);
  }

  /** The `blend` or the `outlines` of a plane, or null until they have come. */
  extra(kind, query, arrived) {
    const path = address(kind, { image: this.image, ...query });
    if (!this.#extras.has(path)) {
      const extra = remember(this.#extras, path, { value: null }, 24);
      load(path, () => this.#extras.has(path))
        .then((blob) => blob && (kind === "blend" ? createImageBitmap(blob) : blob.text().then(JSON.parse)))
        .then((value) => ((extra.value = value), arrived()), () => setTimeout(() => this.#extras.delete(path), 2000));
    }
    return this.#extras.get(path).value;
  }
}
