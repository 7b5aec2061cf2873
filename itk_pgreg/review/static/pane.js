// A canvas that shows one plane of a picture. Places are (x, y[, z]) in stored pixels, whose centres are whole numbers.

const LOUPE = { radius: 78, power: 4 };
const CLOSEST = 80;  // screen pixels to a stored one

/** The map between stored pixels and the screen: the place `centre` lies at the screen point `middle`. */
export class Camera {
  constructor(plane, centre, scale, middle) {
    Object.assign(this, { plane, centre, scale, middle });
  }

  x(across) {
    return this.middle[0] + (across - this.centre[0]) * this.plane.steps[0] * this.scale;
  }

  y(down) {
    return this.middle[1] + (down - this.centre[1]) * this.plane.steps[1] * this.scale;
  }

  toScreen(place) {
    return [this.x(place[this.plane.across]), this.y(place[this.plane.down])];
  }

  /** Across and down. */
  toPlane(point) {
    return point.map((value, k) => this.centre[k] + (value - this.middle[k]) / (this.plane.steps[k] * this.scale));
  }
}

export class Pane {
  picture = null;
  index = 0;
  /** The place to magnify, if any. */
  loupe = null;
  #centre = [0, 0];
  #scale = 1;
  #fitted = true;
  #zooming = { left: 0 };
  #frame = 0;
  #shown = null;

  /** `overlay(context, camera, pane, inLoupe)` draws on top of the picture. */
  constructor(canvas, number, overlay) {
    Object.assign(this, { canvas, number, overlay, context: canvas.getContext("2d") });
    new ResizeObserver(() => (this.#fitted && this.fit(), this.#draw())).observe(canvas);
  }

  get plane() {
    return this.picture.planes[this.number];
  }

  get extent() {
    return [this.canvas.clientWidth, this.canvas.clientHeight];
  }

  get camera() {
    return new Camera(this.plane, this.#centre, this.#scale, this.extent.map((side) => side / 2));
  }

  show(picture) {
    if (picture === this.picture) return;
    Object.assign(this, { picture, loupe: null });
    this.#shown = null;
    this.fit();
  }

  #wholeScale(picture) {
    const { across, down, steps } = picture.planes[this.number], [width, height] = this.extent;
    return 0.97 * Math.min(width / Math.abs(steps[0] * picture.size[across]), height / Math.abs(steps[1] * picture.size[down]));
  }

  fit() {
    this.#fitted = true;
    this.#zooming.left = 0;
    if (this.picture) {
      this.#centre = [this.plane.across, this.plane.down].map((axis) => (this.picture.size[axis] - 1) / 2);
      this.#scale = this.#wholeScale(this.picture);
    }
    this.redraw();
  }

  /** With so many stored pixels across the pane, or at the present zoom. */
  centreOn(place, span) {
    this.#centre = [place[this.plane.across], place[this.plane.down]];
    if (span) this.#scale = Math.min(CLOSEST, Math.min(...this.extent) / span);
    this.#fitted = false;
    this.#zooming.left = 0;
    this.redraw();
  }

  /** Moves only if the place is out of sight. */
  reveal(place) {
    const point = this.camera.toScreen(place);
    if (!this.#fitted && point.some((value, k) => value < 30 || value > this.extent[k] - 30)) this.centreOn(place);
  }

  pan(dx, dy) {
    this.#centre = this.camera.toPlane([this.extent[0] / 2 - dx, this.extent[1] / 2 - dy]);
    this.#fitted = false;
    this.redraw();
  }

  /** Over a few frames, and about a point of the screen. */
  zoom(factor, about = this.extent.map((side) => side / 2)) {
    this.#zooming = { left: this.#zooming.left + Math.log(factor), about };
    this.#fitted = false;
    this.redraw();
  }

  #zoomOn() {
    const { left, about } = this.#zooming, step = Math.abs(left) < 0.02 ? left : 0.4 * left;
    const held = this.camera.toPlane(about), least = this.#wholeScale(this.picture) / 2;
    this.#scale = Math.max(least, Math.min(Math.max(CLOSEST, 4 * least), this.#scale * Math.exp(step)));
    this.#centre = this.camera.toPlane(about).map((value, k) => this.#centre[k] + held[k] - value);
    this.#zooming.left -= step;
  }

  /** The place under a point of the screen, in the slice that is shown. */
  placeAt(point) {
    const place = this.picture.size.map(() => this.index);
    [place[this.plane.across], place[this.plane.down]] = this.camera.toPlane(point);
    return place;
  }

  /** Fetches what a whole view of another picture needs. */
  prepare(picture) {
    const plane = picture.planes[this.number];
    if (plane.through !== null || !this.extent[0]) return;
    const centre = [plane.across, plane.down].map((axis) => picture.size[axis] / 2);
    const camera = new Camera(plane, centre, this.#wholeScale(picture), this.extent.map((side) => side / 2));
    const level = picture.levelFor(this.number, camera.scale * devicePixelRatio);
    for (const query of this.#covering(picture, camera, [0, 0, ...this.extent], level, 0)) picture.tileAt(query, () => {});
  }

  redraw = () => {
    this.canvas.ariaBusy = "true";
    this.#frame ||= requestAnimationFrame(() => ((this.#frame = 0), this.#draw()));
  };

  #draw() {
    const { canvas, context } = this, [width, height] = this.extent, ratio = devicePixelRatio;
    if (!width || !height) return void (canvas.ariaBusy = "false");
    const size = { width: Math.round(width * ratio), height: Math.round(height * ratio) };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    context.setTransform(size.width / width, 0, 0, size.height / height, 0, 0);
    context.clearRect(0, 0, width, height);
    if (!this.picture) return void (canvas.ariaBusy = "false");
    if (this.#zooming.left) this.#zoomOn();
    const whole = this.#drawPicture(this.camera, [0, 0, width, height]);
    if (whole) this.#shown = this.index;
    this.overlay(context, this.camera, this, false);
    if (this.loupe) this.#drawLoupe();
    if (this.#zooming.left) this.redraw();
    else canvas.ariaBusy = String(!whole || this.#frame > 0);
  }

  *#covering(picture, camera, [left, top, right, bottom], level, index) {
    const side = picture.tile * 2 ** level, corners = [camera.toPlane([left, top]), camera.toPlane([right, bottom])];
    const [columns, rows] = [camera.plane.across, camera.plane.down].map((axis, k) => [
      Math.max(0, Math.floor((Math.min(corners[0][k], corners[1][k]) + 0.5) / side)),
      Math.floor(Math.min(picture.size[axis] - 1, Math.max(corners[0][k], corners[1][k]) + 0.5) / side),
    ]);
    for (let row = rows[0]; row <= rows[1]; row++) {
      for (let column = columns[0]; column <= columns[1]; column++) yield { plane: this.number, index, level, column, row };
    }
  }

  /** Returns whether all its tiles have come. Until then coarser ones, or the slice before, stand in. */
  #drawPicture(camera, box) {
    const { picture, context } = this, level = picture.levelFor(this.number, camera.scale * devicePixelRatio);
    const tiles = (at, index, arrived) =>
      [...this.#covering(picture, camera, box, at, index)].map((query) => [query, picture.tileAt(query, arrived)]);
    const own = tiles(level, this.index, this.redraw), whole = own.every(([, tile]) => tile);
    const behind = [];
    for (let at = picture.levelFor(this.number, 0); !whole && at >= level; at--) behind.push(...tiles(at, this.#shown ?? this.index));
    context.imageSmoothingEnabled = camera.scale < 30;
    for (const [query, tile] of [...behind, ...own].filter(([, tile]) => tile)) {
      const step = 2 ** query.level, start = [query.column, query.row].map((n) => n * picture.tile * step);
      const [across, down] = [camera.plane.across, camera.plane.down].map((axis, k) =>
        Math.min(picture.tile * step, picture.size[axis] - start[k]));
      this.lay(camera, tile, [across / step, down / step], start, [across, down]);
    }
    return whole;
  }

  /** Draws the first `used` pixels of a bitmap over the stored pixels from `start`. Its edges are put on whole pixels of
   *  the screen, so that no seam shows. */
  lay(camera, bitmap, used, start, size) {
    const snap = (value) => Math.round(value * devicePixelRatio) / devicePixelRatio, { context } = this;
    const [x0, x1] = [start[0], start[0] + size[0]].map((value) => snap(camera.x(value - 0.5)));
    const [y0, y1] = [start[1], start[1] + size[1]].map((value) => snap(camera.y(value - 0.5)));
    context.save();
    context.transform(Math.sign(x1 - x0), 0, 0, Math.sign(y1 - y0), x0, y0);
    context.drawImage(bitmap, 0, 0, ...used, 0, 0, Math.abs(x1 - x0), Math.abs(y1 - y0));
    context.restore();
  }

  #drawLoupe() {
    const { context, plane } = this, [width, height] = this.extent, radius = Math.min(LOUPE.radius, width / 5, height / 5);
    const [atX, atY] = this.camera.toScreen(this.loupe), near = 2 * radius + 50;
    const x = atX > width - near && atY < near ? radius + 10 : width - radius - 10, y = radius + 10;
    const scale = Math.max(1.5, this.#scale * LOUPE.power);
    const camera = new Camera(plane, [this.loupe[plane.across], this.loupe[plane.down]], scale, [x, y]);
    const rim = new Path2D(), cross = new Path2D(`M${x - 16} ${y}h11m10 0h11M${x} ${y - 16}v11m0 10v11`);
    rim.arc(x, y, radius, 0, 2 * Math.PI);
    context.save();
    context.clip(rim);
    context.fillStyle = "#000";
    context.fill(rim);
    this.#drawPicture(camera, [x - radius, y - radius, x + radius, y + radius]);
    this.overlay(context, camera, this, true);
    context.restore();
    for (const [strokeStyle, lineWidth] of [["#000a", 3.5], ["#fff", 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth }).stroke(rim);
      context.stroke(cross);
    }
  }
}
