// The timeline. A frame costs one search for each pixel of the lanes in view, however many marks
// there are.

/** @typedef {{title: string, top: number, count: number, host?: boolean, start?: Float64Array, length?: Float64Array, queued?: Float32Array, label?: Uint32Array, detail?: Uint32Array}} Lane */

/** @type {(packed: {title: string, host: boolean, count: number, marks: string}, top: number) => Lane} */
function unpack({ title, host, count, marks }, top) {
  const text = atob(marks);
  const [start, length] = [new Float64Array(count), new Float64Array(count)];
  const [label, detail, queued] = [new Uint32Array(count), new Uint32Array(count), new Float32Array(count)];
  let at = 0;
  const next = () => {
    for (let value = 0, scale = 1; ; scale *= 128) {
      const byte = text.charCodeAt(at++);
      value += (byte & 127) * scale;
      if (!(byte & 128)) return value;
    }
  };
  for (let index = 0, now = 0; index < count; index++) {
    start[index] = now += next();
    length[index] = next();
    label[index] = next();
    detail[index] = next();
    queued[index] = next();
  }
  return { title, top, count, host, start, length, label, detail, queued };
}

/**
 * The first mark of a lane, from `low` on, that ends at or after a time.
 * @type {(lane: Lane, when: number, low: number) => number}
 */
function firstAfter(lane, when, low) {
  for (let high = lane.count; low < high; ) {
    const middle = (low + high) >>> 1;
    if (lane.start[middle] + lane.length[middle] < when) low = middle + 1;
    else high = middle;
  }
  return low;
}

class Timeline {
  static ROW = 22;
  static RULER = 24;
  static WAIT = { name: "waiting", short: "waiting", colour: GREY };

  constructor() {
    this.canvas = byId("timeline");
    this.scroller = byId("scroller");
    /** @type {Lane[]} A heading is a lane with no marks. */
    this.lanes = [];
    const top = () => Timeline.RULER + this.lanes.length * Timeline.ROW;
    data.lanes.forEach((lane, index) => {
      if (lane.group !== data.lanes[index - 1]?.group) this.lanes.push({ title: lane.group, top: top(), count: 0 });
      this.lanes.push(unpack(lane, top()));
      lane.marks = null;
    });
    this.height = top() + 2;
    const filled = this.lanes.filter((lane) => lane.count > 0);
    this.first = filled.reduce((least, lane) => Math.min(least, lane.start[0]), filled[0]?.start[0] ?? 0);
    this.last = filled.reduce((most, lane) => Math.max(most, lane.start.at(-1) + lane.length.at(-1)), this.first + 1000);
    this.listen();
    this.show(this.first, this.last - this.first);
  }

  get gutter() {
    return Math.min(190, this.canvas.clientWidth / 3);
  }

  /** Nanoseconds in a pixel. */
  get scale() {
    return this.span / (this.canvas.clientWidth - this.gutter);
  }

  /** @type {(from: number, span: number) => void} */
  show(from, span) {
    this.span = Math.min(Math.max(span, 200), this.last - this.first);
    this.from = Math.min(Math.max(from, this.first), this.last - this.span);
    byId("range").textContent = time(this.span);
    byId("tip").hidden = true;
    this.draw();
  }

  /** @type {(factor: number, pivot?: number) => void} */
  zoom(factor, pivot = this.from + this.span / 2) {
    const span = Math.max(this.span * factor, 200);
    this.show(pivot - ((pivot - this.from) * span) / this.span, span);
  }

  /** @type {(event: MouseEvent) => number} */
  timeAt(event) {
    return this.from + (event.offsetX - this.gutter) * this.scale;
  }

  /** @type {(event: MouseEvent) => [Lane, number] | undefined} */
  markAt(event) {
    const lane = this.lanes[Math.floor((event.offsetY + this.scroller.scrollTop - Timeline.RULER) / Timeline.ROW)];
    if (!lane?.count || event.offsetX < this.gutter) return;
    const when = this.timeAt(event);
    const exact = firstAfter(lane, when, 0);
    const index = lane.start[exact] <= when ? exact : firstAfter(lane, when - 2 * this.scale, 0);
    if (lane.start[index] <= when + 2 * this.scale) return [lane, index];
  }

  listen() {
    const on = (name, act) => this.canvas.addEventListener(name, act, { passive: false });
    on("wheel", (event) => {
      if (event.ctrlKey || event.metaKey) this.zoom(1.5 ** Math.max(-1, Math.min(1, event.deltaY / 50)), this.timeAt(event));
      else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) this.show(this.from + event.deltaX * this.scale, this.span);
      else return;
      event.preventDefault();
    });
    on("pointerdown", (event) => {
      this.held = this.timeAt(event);
      this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (event) => {
      if (event.buttons && this.held !== undefined) this.show(this.from + this.held - this.timeAt(event), this.span);
      else this.describe(event);
    });
    on("pointerleave", () => (byId("tip").hidden = true));
    on("dblclick", (event) => {
      const [lane, index] = this.markAt(event) ?? [];
      if (lane) this.show(lane.start[index] - lane.length[index] / 2, 2 * lane.length[index]);
    });
    const move = (share) => this.show(this.from + share * this.span, this.span);
    const keys = { w: () => this.zoom(0.5), s: () => this.zoom(2), a: () => move(-0.25), d: () => move(0.25) };
    addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || keys[event.key.toLowerCase()]?.());
    byId("in").onclick = keys.w;
    byId("out").onclick = keys.s;
    byId("all").onclick = () => this.show(this.first, Infinity);
    this.scroller.onscroll = () => this.draw();
    addEventListener("resize", () => this.draw());
  }

  /** @type {(event: MouseEvent) => void} */
  describe(event) {
    const [lane, index] = this.markAt(event) ?? [];
    const tip = byId("tip");
    tip.hidden = !lane;
    if (!lane) return;
    const [label, length] = [data.labels[lane.label[index] - 1], lane.length[index]];
    const [detail, size] = data.details[lane.detail[index]];
    tip.textContent = [
      label ? (lane.host ? "submitting " : "") + label.name.slice(0, 600) : "waiting",
      `${time(length)}, from ${(lane.start[index] / 1e6).toFixed(3)} ms` + (lane.host ? "" : `, queued for ${time(lane.queued[index])}`),
      detail + (size !== null && length > 0 ? `, ${(size / length).toFixed(2)} GB/s` : ""),
    ].join("\n").trim();
    tip.style.left = "0";
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight)}px`;
  }

  draw() {
    const { canvas, scroller, lanes } = this;
    const height = Math.min(this.height, Math.floor(innerHeight * 0.6));
    canvas.style.height = `${height}px`;
    byId("filler").style.height = `${this.height - height}px`;
    const width = canvas.clientWidth;
    [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
    const pen = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    const colour = (name) => style.getPropertyValue(`--${name}`);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.textBaseline = "middle";

    const first = Math.floor(scroller.scrollTop / Timeline.ROW);
    for (const lane of lanes.slice(first, first + Math.ceil(height / Timeline.ROW))) {
      const top = lane.top - scroller.scrollTop;
      pen.fillStyle = colour(lane.count ? "line" : "desk");
      pen.fillRect(0, lane.count ? top + Timeline.ROW - 1 : top, width, lane.count ? 1 : Timeline.ROW);
      pen.font = `${lane.count ? "" : "600 "}12px system-ui, sans-serif`;
      pen.fillStyle = colour(lane.count ? "faint" : "ink");
      pen.fillText(lane.title, lane.count ? 12 : 4, top + Timeline.ROW / 2, (lane.count ? this.gutter : width) - 16);
      if (lane.count) this.drawMarks(pen, lane, top + 2, width);
    }
    this.drawRuler(pen, width, colour);
  }

  /** @type {(pen: CanvasRenderingContext2D, lane: Lane, top: number, width: number) => void} */
  drawMarks(pen, lane, top, width) {
    const { from, scale, gutter } = this;
    const height = Timeline.ROW - 5;
    for (let index = firstAfter(lane, from, 0); lane.start[index] < from + this.span; ) {
      const left = Math.max(gutter, gutter + (lane.start[index] - from) / scale);
      const right = Math.min(width, Math.max(left + 1, gutter + (lane.start[index] + lane.length[index] - from) / scale));
      const label = data.labels[lane.label[index] - 1] ?? Timeline.WAIT;
      pen.fillStyle = label.colour;
      pen.fillRect(left, top, right - left - (right - left > 4 ? 0.5 : 0), height);
      const room = Math.floor((right - left - 8) / 6.5);
      if (room >= 4) {
        pen.fillStyle = "#fff";
        const text = label.short.length > room ? `${label.short.slice(0, room - 1)}…` : label.short;
        pen.fillText(text, left + 4, top + height / 2 + 1, right - left - 8);
      }
      index = firstAfter(lane, from + (right - gutter) * scale, index + 1);
    }
  }

  /** @type {(pen: CanvasRenderingContext2D, width: number, colour: (name: string) => string) => void} */
  drawRuler(pen, width, colour) {
    const step = roundStep(220 * this.scale);
    const [unit, name] = step >= 1e8 ? [1e9, "s"] : [1e6, "ms"];
    const digits = Math.max(0, Math.ceil(Math.log10(unit / step) - 1e-9));
    pen.fillStyle = colour("paper");
    pen.fillRect(0, 0, width, Timeline.RULER);
    pen.font = "11px system-ui, sans-serif";
    pen.fillStyle = colour("faint");
    for (let tick = Math.ceil(this.from / step), count = 0; count < width / 80; tick++, count++) {
      const left = this.gutter + (tick * step - this.from) / this.scale;
      pen.fillRect(left, 4, 1, Timeline.RULER - 4);
      pen.fillText(`${((tick * step) / unit).toFixed(digits)} ${name}`, left + 4, 12);
    }
  }
}

const timeline = new Timeline();

