// Paints a row's marks as bars, or as their density where they are too narrow for that.
//
// In a column of pixels that has narrow marks, the solid height is the part of the column's time that
// they cover, and its colours are a sample of theirs. A pale tint above shows that there is any mark.
// A column takes a few binary searches however many marks it has, so a frame's cost does not grow with
// the trace.

/** @import { Marks } from "page/model/marks.js" */
/** @import { Surface } from "page/timeline/canvas.js" */
import { kindColour, MARK_INK } from "page/model/colours.js";
import { kinds } from "page/model/data.js";
import { firstAbove } from "page/numbers.js";
import { isUpperBound, shortNameOf } from "page/timeline/describe.js";

/** A mark of at least this many pixels is a bar. */
const MIN_BAR_WIDTH = 2;
/** A narrow mark with this many free pixels on each side is solid. It would hardly be seen otherwise. */
const MIN_ROOM = 4;
/** The most marks whose colours one column shows. */
const MAX_SAMPLES = 8;
/** Moves the samples from column to column, so that they do not fall in step with a program's loop. */
const GOLDEN_RATIO = 0.618034;
const TINT_ALPHA = 0x50;
const MEAN_CHARACTER_WIDTH = 6.2;

/** @type {(red: number, green: number, blue: number, alpha: number) => number} */
function toPixel(...channels) {
  return new Uint32Array(Uint8Array.from(channels).buffer)[0];
}

const TINT_MASK = toPixel(0xff, 0xff, 0xff, TINT_ALPHA);
const colours = kinds.map(kindColour);
const pixelsOfKinds = Uint32Array.from(colours, (colour) => {
  const [red, green, blue] = [1, 3, 5].map((start) => parseInt(colour.slice(start, start + 2), 16));
  return toPixel(red, green, blue, 0xff);
});

/** The columns of one row, which are written pixel by pixel and then drawn at once. */
class PixelColumns {
  static #canvas = document.createElement("canvas");
  #samples = new Uint32Array(MAX_SAMPLES);

  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width, height) {
    this.image = new ImageData(width, height);
    this.pixels = new Uint32Array(this.image.data.buffer);
  }

  /**
   * Paints the column at `x`, of whose time the marks from `first` up to `end` cover `coverage`.
   * @type {(x: number, coverage: number, covered: Float64Array, kind: Float64Array, first: number, end: number) => void}
   */
  paintColumn(x, coverage, covered, kind, first, end) {
    const { width, height } = this.image;
    const solidHeight = Math.min(height, Math.max(1, Math.round(coverage * height)));
    const count = end - first === 1 ? 1 : Math.min(solidHeight, MAX_SAMPLES);
    const samples = this.#samples;
    const phase = (x * GOLDEN_RATIO) % 1;
    for (let taken = 0; taken < count; taken++) {
      const target = covered[first] + ((taken + phase) / count) * (covered[end] - covered[first]);
      const pixel = pixelsOfKinds[kind[firstAbove(covered, target, first + 1, end) - 1]];
      // Sorted samples make bands of one colour from column to column.
      let place = taken;
      for (; place > 0 && samples[place - 1] > pixel; place--) {
        samples[place] = samples[place - 1];
      }
      samples[place] = pixel;
    }

    const tint = samples[count >> 1] & TINT_MASK;
    for (let y = 0; y < height; y++) {
      const pixel = y < solidHeight ? samples[Math.floor((y * count) / solidHeight)] : tint;
      this.pixels[(height - 1 - y) * width + x] = pixel;
    }
  }

  /** @type {(context: CanvasRenderingContext2D, top: number, opacity: number) => void} */
  draw(context, top, opacity) {
    const canvas = PixelColumns.#canvas;
    canvas.width = this.image.width;
    canvas.height = this.image.height;
    canvas.getContext("2d")?.putImageData(this.image, 0, 0);
    context.globalAlpha = opacity;
    context.drawImage(canvas, 0, top);
    context.globalAlpha = 1;
  }
}

/**
 * Paints one mark, with as much of its name as fits. An upper bound is pale above a solid line.
 * @type {(surface: Surface, marks: Marks, index: number, top: number, height: number, opacity: number) => void}
 */
function paintBar(surface, marks, index, top, height, opacity) {
  const kindIndex = marks.kind[index];
  const isBound = isUpperBound(kinds[kindIndex]);
  const left = Math.max(0, surface.xOf(marks.start[index]));
  const fullWidth = Math.min(surface.width, surface.xOf(marks.end[index])) - left;
  // A gap keeps neighbours of one colour apart. A narrow bar has no pixel to spare for one.
  const width = fullWidth > 5 ? fullWidth - 0.5 : fullWidth;
  surface.fill(colours[kindIndex], left, top, width, height, isBound ? 0.35 * opacity : opacity);
  if (isBound) {
    surface.fill(colours[kindIndex], left, top + height - 3, width, 3, opacity);
  }

  const characters = Math.floor((width - 6) / MEAN_CHARACTER_WIDTH);
  if (characters >= 5 && height >= 12) {
    const name = `${isBound ? "≤ " : ""}${shortNameOf(marks, index)}`;
    const text = name.length <= characters ? name : `${name.slice(0, characters - 1)}…`;
    const isPale = isBound || opacity < 1;
    surface.write(isPale ? surface.theme.ink : MARK_INK, text, left + 3, top + height / 2 + 0.5, width - 6);
  }
}

/** @type {(surface: Surface, marks: Marks, top: number, height: number, opacity?: number) => void} */
export function paintMarks(surface, marks, top, height, opacity = 1) {
  const { view, width, nanosPerPixel } = surface;
  const { start, end, kind, covered, count } = marks;
  /** @type {Set<number>} */
  const bars = new Set();
  /** @type {(index: number) => boolean} */
  const isBar = (index) => end[index] - start[index] >= MIN_BAR_WIDTH * nanosPerPixel;
  /** @type {PixelColumns | undefined} */
  let columns;

  let passed = 0;
  for (let x = 0; x < width && passed < count; x++) {
    const from = view.from + x * nanosPerPixel;
    const to = from + nanosPerPixel;
    passed = firstAbove(end, from, passed);
    if (passed === count || start[passed] > to) {
      continue;
    }
    // Only the first and the last mark of a column can be wider than the column.
    let first = passed;
    let last = firstAbove(start, to, first) - 1;
    if (isBar(first)) {
      bars.add(first);
      first++;
    }
    if (last >= first && isBar(last)) {
      bars.add(last);
      last--;
    }
    if (last >= first) {
      const outside = Math.max(0, from - start[first]) + Math.max(0, end[last] - to);
      const coverage = (covered[last + 1] - covered[first] - outside) / nanosPerPixel;
      columns ??= new PixelColumns(width, height);
      const room = MIN_ROOM * nanosPerPixel;
      const hasRoomBefore = first === 0 || end[first - 1] < start[first] - room;
      const hasRoomAfter = last === count - 1 || start[last + 1] > end[last] + room;
      const isAlone = first === last && hasRoomBefore && hasRoomAfter;
      columns.paintColumn(x, isAlone ? 1 : coverage, covered, kind, first, last + 1);
    }
  }

  columns?.draw(surface.context, top, opacity);
  for (const index of bars) {
    paintBar(surface, marks, index, top, height, opacity);
  }
}

/**
 * Paints a line under each column that has any of the marks.
 * @type {(surface: Surface, marks: Marks, top: number) => void}
 */
export function underline(surface, { start, end, count }, top) {
  const { view, nanosPerPixel } = surface;
  let index = firstAbove(end, view.from);
  while (index < count && start[index] < view.to) {
    const left = Math.floor(surface.nearXOf(start[index]));
    const right = Math.max(left + 2, Math.ceil(surface.nearXOf(end[index])));
    surface.fill(surface.theme.ink, left, top, right - left, 2);
    index = firstAbove(end, view.from + right * nanosPerPixel, index + 1);
  }
}
