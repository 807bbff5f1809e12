// Paints a row of memory, power or clock rate as a graph. A column shows the highest value in its time.

/** @import { Row } from "page/model/rows.js" */
/** @import { Surface } from "page/timeline/canvas.js" */
import { formatBytes, formatCount } from "page/format.js";
import { kindColour } from "page/model/colours.js";
import { kinds } from "page/model/data.js";
import { entryOf, firstAbove } from "page/numbers.js";

/** A step of at least this many pixels has its value written on it. */
const MIN_LABELLED_WIDTH = 70;

/** @typedef {{values: Float64Array, peak: number}} Series */

/** @type {Map<Row, Series>} */
const seriesByRow = new Map();

/**
 * A row's values in bytes, watts or megahertz. A value that is not known is negative.
 * @type {(row: Row) => Series}
 */
function seriesOf(row) {
  return entryOf(seriesByRow, row, () => {
    const { role, marks } = row;
    const scale = role === "power" ? 1e-3 : 1;
    const values =
      role === "memory" ? marks.column("inUse") : marks.column(role).map((stored) => (stored - 1) * scale);
    return { values, peak: values.reduce((most, value) => Math.max(most, value), 0) };
  });
}

/** @type {(row: Row, value: number) => string} */
function formatValue({ role }, value) {
  if (value < 0) {
    return "unknown";
  }
  return role === "memory" ? formatBytes(value) : `${formatCount(value)} ${role === "power" ? "W" : "MHz"}`;
}

/** @type {(row: Row, index: number) => string} */
export function formatCounter(row, index) {
  return formatValue(row, seriesOf(row).values[index]);
}

/** @type {(row: Row) => string} */
export function formatPeak(row) {
  return formatValue(row, seriesOf(row).peak);
}

/** @type {(surface: Surface, row: Row, top: number, height: number) => void} */
export function paintCounter(surface, row, top, height) {
  const { view, width, nanosPerPixel } = surface;
  const { start, end, kind, count } = row.marks;
  const { values, peak } = seriesOf(row);
  /** @type {(left: number, right: number, index: number) => void} */
  const paintStep = (left, right, index) => {
    if (index >= 0 && values[index] > 0) {
      const stepHeight = Math.max(1, Math.round((height * values[index]) / peak));
      const colour = kindColour(kinds[kind[index]]);
      surface.fill(colour, left, top + height - stepHeight, right - left, stepHeight, 0.35);
      surface.fill(colour, left, top + height - stepHeight, right - left, 1.5);
      if (right - left >= MIN_LABELLED_WIDTH) {
        // The label goes on the side of the line that has more room.
        const y = stepHeight > height / 2 ? top + height - 6 : top + 6;
        surface.write(surface.theme.ink, formatCounter(row, index), left + 3, y);
      }
    }
  };

  let first = Math.min(firstAbove(end, view.from), count - 1);
  let stepLeft = 0;
  let stepIndex = -1;
  for (let x = 0; x < width; x++) {
    const from = view.from + x * nanosPerPixel;
    while (first < count - 1 && end[first] <= from) {
      first++;
    }
    // Memory stays in use after its last change. A reading says nothing of the time after it.
    const isOver = row.role !== "memory" && end[first] <= from;
    let highest = -1;
    for (let index = first; !isOver && index < count && start[index] < from + nanosPerPixel; index++) {
      if (highest < 0 || values[index] > values[highest]) {
        highest = index;
      }
    }
    if (highest !== stepIndex) {
      paintStep(stepLeft, x, stepIndex);
      stepLeft = x;
      stepIndex = highest;
    }
  }
  paintStep(stepLeft, width, stepIndex);
}
