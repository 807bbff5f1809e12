// The ruler above the rows, and the measure of a selection.

/** @import { Stretch } from "page/model/types.js" */
/** @import { Surface } from "page/timeline/canvas.js" */
import { formatTime } from "page/format.js";
import { clamp } from "page/numbers.js";
import { RULER_HEIGHT } from "page/timeline/layout.js";

/**
 * Writes the time of a tick, with enough decimals to tell ticks `step` apart.
 * @type {(time: number, step: number) => string}
 */
function formatTick(time, step) {
  const [unit, nanos] = step >= 1e8 ? ["s", 1e9] : ["ms", 1e6];
  // The 1e-9 keeps a rounding error of the logarithm from adding a decimal.
  const decimals = Math.max(0, Math.ceil(Math.log10(nanos / step) - 1e-9));
  return `${(time / nanos).toFixed(decimals)} ${unit}`;
}

/**
 * The ticks in view. Their distance is the least of 1, 2 or 5 times a power of ten that has room for
 * the labels.
 * @type {(surface: Surface) => {x: number, text: string}[]}
 */
export function ticksOf(surface) {
  const { view, width, nanosPerPixel, context } = surface;
  const power = 10 ** Math.floor(Math.log10(Math.max(1, 40 * nanosPerPixel)));
  /** @type {(step: number) => boolean} */
  const hasRoom = (step) =>
    step / nanosPerPixel >= Math.max(width / 16, context.measureText(formatTick(view.to, step)).width + 12);
  const step = [1, 2, 5, 10, 20, 50].map((factor) => factor * power).find(hasRoom) ?? 100 * power;

  const first = Math.ceil(view.from / step);
  return Array.from({ length: Math.floor(view.to / step) - first + 1 }, (_, index) => {
    const time = (first + index) * step;
    return { x: Math.round(surface.xOf(time)), text: formatTick(time, step) };
  });
}

/** @type {(surface: Surface, ticks: {x: number, text: string}[]) => void} */
export function paintRuler(surface, ticks) {
  const { theme, width, context } = surface;
  surface.fill(theme.paper, 0, 0, width, RULER_HEIGHT);
  surface.fill(theme.line, 0, RULER_HEIGHT - 1, width, 1);
  for (const { x, text } of ticks) {
    surface.fill(theme.faint, x, 8, 1, RULER_HEIGHT - 8);
    if (x + 4 + context.measureText(text).width <= width) {
      surface.write(theme.faint, text, x + 4, 13);
    }
  }
}

/**
 * Shades a stretch of time. This comes before the rows, whose colours it would change.
 * @type {(surface: Surface, stretch: Stretch) => void}
 */
export function shade(surface, { from, to }) {
  const left = Math.round(surface.nearXOf(from));
  surface.fill(surface.theme.accent, left, 0, Math.round(surface.nearXOf(to)) - left, surface.height, 0.12);
}

/**
 * Draws the edges of a stretch of time, and writes its length on the ruler.
 * @type {(surface: Surface, stretch: Stretch) => void}
 */
export function paintSelection(surface, { from, to }) {
  const { theme, width, height, context } = surface;
  const left = Math.round(surface.nearXOf(from));
  const right = Math.round(surface.nearXOf(to));
  if (right < 0 || left > width) {
    return;
  }
  surface.fill(theme.accent, left, 0, 1, height);
  surface.fill(theme.accent, right - 1, 0, 1, height);
  surface.fill(theme.accent, left, 0, right - left, 3);

  const text = formatTime(Math.round(to - from));
  const boxWidth = context.measureText(text).width + 12;
  const boxLeft = clamp((left + right - boxWidth) / 2, 0, width - boxWidth);
  surface.fill(theme.accent, boxLeft, 0, boxWidth, RULER_HEIGHT - 4);
  surface.write(theme.paper, text, boxLeft + 6, 11);
}
