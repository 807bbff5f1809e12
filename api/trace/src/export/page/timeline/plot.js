// The timeline's main canvas. It is only as high as its scrolling element, to whose top it sticks, and
// it draws only the rows in view.

/** @import { Mark } from "page/model/rows.js" */
/** @import { Stretch } from "page/model/types.js" */
/** @import { RowBox } from "page/timeline/layout.js" */
import { byId } from "page/dom.js";
import { formatTime } from "page/format.js";
import { counterpartOf } from "page/model/rows.js";
import { state, watch } from "page/model/state.js";
import { lengthOf, stretchOf } from "page/timeline/actions.js";
import { paintMarks, underline } from "page/timeline/bars.js";
import { drawOnDemand, Surface } from "page/timeline/canvas.js";
import { paintCounter } from "page/timeline/counters.js";
import { boxesBetween, boxOf, RULER_HEIGHT } from "page/timeline/layout.js";
import { paintRuler, paintSelection, shade, ticksOf } from "page/timeline/ruler.js";

/** The opacity of the marks that a query does not match. */
const DIMMED = 0.3;

export const plot = /** @type {HTMLCanvasElement} */ (byId("plot"));

/** @type {(surface: Surface, box: RowBox) => void} */
function paintRow(surface, { row, top, height }) {
  const { matches, openGroups } = state;
  const barTop = top + 3;
  const barHeight = height - 6;
  if (row.isCounter) {
    paintCounter(surface, row, barTop, barHeight);
  } else {
    paintMarks(surface, row.marks, barTop, barHeight, matches?.query.roles.includes(row.role) ? DIMMED : 1);
  }

  const shown = matches?.byRow.get(row)?.shown;
  if (shown !== undefined && !row.isCounter) {
    paintMarks(surface, shown, barTop, barHeight);
  }
  // The row of a closed group shows where the rows that it hides have matches.
  for (const source of openGroups.has(row.group) ? [row] : row.group.rows) {
    const found = matches?.byRow.get(source);
    if (found !== undefined) {
      underline(surface, found.shown, top + height - 2);
    }
  }
}

/**
 * Draws a frame around a mark's time on its row, and returns the point at which the mark begins.
 * @type {(surface: Surface, mark: Mark, stretch: Stretch, lineWidth: number) => [number, number]}
 */
function outline(surface, mark, { from, to }, lineWidth) {
  const { top, height } = boxOf(mark.row);
  const left = surface.nearXOf(from);
  surface.context.strokeStyle = surface.theme.ink;
  surface.context.lineWidth = lineWidth;
  surface.context.strokeRect(left - 1, top + 2, surface.nearXOf(to) - left + 2, height - 4);
  return [surface.xOf(from), top + height / 2];
}

/** @typedef {{mark: Mark, stretch: Stretch, counterpart: Mark | null}} Chosen */

/** @type {(surface: Surface, chosen: Chosen) => void} */
function paintChosen(surface, { mark, stretch, counterpart }) {
  const start = outline(surface, mark, stretch, 2);
  if (counterpart !== null) {
    const end = outline(surface, counterpart, stretchOf(counterpart), 1);
    surface.context.beginPath();
    surface.context.moveTo(...start);
    surface.context.lineTo(...end);
    surface.context.stroke();
  }
}

/** @type {(chosen: Chosen | null) => void} */
function draw(chosen) {
  plot.style.height = `${byId("scroller").clientHeight}px`;
  const surface = new Surface(plot, state.view);
  const { theme, width, height } = surface;
  const boxes = boxesBetween(RULER_HEIGHT, height);
  for (const { row, top, height: rowHeight } of boxes) {
    if (row === row.group.rows[0]) {
      surface.fill(theme.desk, 0, top, width, rowHeight);
      surface.fill(theme.line, 0, top, width, 1);
    }
  }
  const selection = state.dragged ?? state.selection;
  if (selection !== null) {
    shade(surface, selection);
  }
  const ticks = ticksOf(surface);
  for (const { x } of ticks) {
    surface.fill(theme.line, x, 0, 1, height, 0.6);
  }
  for (const box of boxes) {
    paintRow(surface, box);
  }
  if (chosen !== null) {
    paintChosen(surface, chosen);
  }
  // The ruler covers a row that is scrolled partly out of view.
  paintRuler(surface, ticks);
  if (selection !== null) {
    paintSelection(surface, selection);
  }
}

export function showPlot() {
  /** @type {Chosen | null} */
  let chosen = null;
  const redraw = drawOnDemand(byId("scroller"), () => draw(chosen));
  byId("scroller").addEventListener("scroll", redraw);
  watch(["mark"], () => {
    const { mark } = state;
    chosen = mark && { mark, stretch: stretchOf(mark), counterpart: counterpartOf(mark) };
  });
  watch(["view"], () => {
    byId("corner").textContent = `${formatTime(lengthOf(state.view))} in view`;
  });
  watch(["view", "selection", "dragged", "mark", "matches", "openGroups"], redraw);
}
