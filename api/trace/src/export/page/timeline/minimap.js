// The minimap above the plot. It shows the whole run, and where in it the view is.

import { byId } from "page/dom.js";
import { formatTime } from "page/format.js";
import { partColour } from "page/model/colours.js";
import { extent, rowsWithRole } from "page/model/rows.js";
import { possibleView, state, update, watch } from "page/model/state.js";
import { entryOf, sumOf } from "page/numbers.js";
import { lengthOf, moveBy } from "page/timeline/actions.js";
import { paintMarks, underline } from "page/timeline/bars.js";
import { drawOnDemand, Surface } from "page/timeline/canvas.js";
import { onDrag } from "page/timeline/drag.js";

const WALL_HEIGHT = 6;
/** With more devices or more rows with matches than this, an even sample of them is drawn. */
const MAX_ROWS = 32;

const canvas = /** @type {HTMLCanvasElement} */ (byId("minimap"));

/** @type {<T>(items: T[]) => T[]} */
function sampleOf(items) {
  const stride = Math.ceil(items.length / MAX_ROWS);
  return items.filter((_, index) => index % stride === 0);
}

/** @type {Map<number, number[]>} For a width, the devices' mean use in each column. */
const useByWidth = new Map();

/** @type {(surface: Surface) => number[]} */
function useByColumn({ width, nanosPerPixel }) {
  return entryOf(useByWidth, width, () => {
    const devices = sampleOf(rowsWithRole("busy"));
    /** @type {(x: number) => number} */
    const busyUntil = (x) =>
      sumOf(devices, ({ marks }) => marks.coveredUntil(extent.from + x * nanosPerPixel));
    return Array.from(
      { length: width },
      (_, x) => (busyUntil(x + 1) - busyUntil(x)) / nanosPerPixel / devices.length,
    );
  });
}

function draw() {
  const surface = new Surface(canvas, extent);
  const { theme, width, height } = surface;
  paintMarks(surface, rowsWithRole("wall")[0].marks, 0, WALL_HEIGHT);
  const floor = height - 3;
  for (const [x, use] of useByColumn(surface).entries()) {
    if (use > 0) {
      const columnHeight = Math.max(1.5, use * (floor - WALL_HEIGHT - 2));
      surface.fill(partColour("busy"), x, floor - columnHeight, 1, columnHeight);
    }
  }
  for (const { shown } of sampleOf([...(state.matches?.byRow.values() ?? [])])) {
    underline(surface, shown, floor);
  }
  if (state.selection !== null) {
    const left = surface.nearXOf(state.selection.from);
    surface.fill(theme.accent, left, 0, Math.max(1, surface.nearXOf(state.selection.to) - left), height, 0.3);
  }

  const left = surface.xOf(state.view.from);
  const right = Math.max(left + 2, surface.xOf(state.view.to));
  surface.fill(theme.desk, 0, 0, left, height, 0.45);
  surface.fill(theme.desk, right, 0, width - right, height, 0.45);
  surface.context.strokeStyle = theme.accent;
  surface.context.lineWidth = 1.5;
  surface.context.strokeRect(left, 0.75, right - left, height - 1.5);
}

/** @type {(event: MouseEvent) => number} */
function timeAt(event) {
  const box = canvas.getBoundingClientRect();
  return extent.from + ((event.clientX - box.left) / box.width) * lengthOf(extent);
}

export function showMinimap() {
  byId("whole").textContent = `${formatTime(lengthOf(extent))} in all`;
  watch(["view", "selection", "matches"], drawOnDemand(canvas, draw));
  // A drag moves the view if it begins there, and otherwise says what the view is to show.
  onDrag(canvas, (down) => {
    const { view } = state;
    const grabbed = timeAt(down);
    const isInView = view.from <= grabbed && grabbed <= view.to && lengthOf(view) < lengthOf(extent);
    return {
      click: () => moveBy(grabbed - (view.from + view.to) / 2),
      move(event) {
        const time = timeAt(event);
        const moved = { from: view.from + time - grabbed, to: view.to + time - grabbed };
        const spanned = { from: Math.min(time, grabbed), to: Math.max(time, grabbed) };
        update({ view: possibleView(isInView ? moved : spanned) });
      },
    };
  });
}
