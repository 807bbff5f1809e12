// The mouse and the finger on the plot.

/** @import { Row, Mark } from "page/model/rows.js" */
/** @import { Gesture } from "page/timeline/drag.js" */
import { append, byId } from "page/dom.js";
import { state, update, watch } from "page/model/state.js";
import { clamp } from "page/numbers.js";
import { fit, lengthOf, moveBy, select, zoom } from "page/timeline/actions.js";
import { describe } from "page/timeline/describe.js";
import { onDrag } from "page/timeline/drag.js";
import { plot } from "page/timeline/plot.js";
import { boxesBetween, RULER_HEIGHT } from "page/timeline/layout.js";

/** How many pixels the pointer may be from a mark and still point at it, or snap to its edge. */
const TOLERANCE = 4;
/** The tooltip has only the first details of a mark. The panel beside the plot has all. */
const TOOLTIP_DETAILS = 3;

/** @type {MouseEvent | null} The pointer's latest event, while the pointer is on the plot. */
let hover = null;

function nanosPerPixel() {
  return lengthOf(state.view) / plot.clientWidth;
}

/** @type {(event: MouseEvent) => number} */
function timeAt(event) {
  return state.view.from + (event.clientX - plot.getBoundingClientRect().left) * nanosPerPixel();
}

/** The time under the pointer, if that is on the plot. */
export function pointedTime() {
  return hover === null ? undefined : timeAt(hover);
}

/** @type {(event: MouseEvent) => Row | undefined} */
function rowAt(event) {
  const y = event.clientY - plot.getBoundingClientRect().top;
  return y < RULER_HEIGHT ? undefined : boxesBetween(y, y)[0]?.row;
}

/** @type {(event: MouseEvent) => Mark | null} */
function markAt(event) {
  const row = rowAt(event);
  if (row === undefined || row.marks.count === 0) {
    return null;
  }
  const time = timeAt(event);
  const { index, distance } = row.marks.nearest(time);
  const isStillInUse = row.role === "memory" && time > row.marks.start[index];
  return distance <= TOLERANCE * nanosPerPixel() || isStillInUse ? { row, index } : null;
}

/**
 * The time under the pointer, or the edge of a mark if one is near. Alt turns that off.
 * @type {(event: MouseEvent) => number}
 */
function snappedTimeAt(event) {
  const time = clamp(timeAt(event), state.view.from, state.view.to);
  const mark = event.altKey ? null : markAt(event);
  if (mark === null) {
    return time;
  }
  const { from, to } = mark.row.marks.stretchAt(mark.index);
  const edge = Math.abs(time - from) < Math.abs(time - to) ? from : to;
  return Math.abs(time - edge) <= TOLERANCE * nanosPerPixel() ? edge : time;
}

/**
 * A drag selects time. With Shift, the middle button, or a finger below the ruler, it moves the view.
 * @type {(down: PointerEvent) => Gesture}
 */
function beginGesture(down) {
  const click = () => update({ mark: markAt(down) });
  if (down.shiftKey || down.button === 1 || (down.pointerType === "touch" && rowAt(down) !== undefined)) {
    const grabbed = timeAt(down);
    return { click, move: (event) => moveBy(grabbed - timeAt(event)) };
  }
  const anchor = snappedTimeAt(down);
  let dragged = { from: anchor, to: anchor };
  return {
    click,
    move(event) {
      const time = snappedTimeAt(event);
      dragged = { from: Math.min(anchor, time), to: Math.max(anchor, time) };
      update({ dragged });
    },
    end: () => select(dragged),
  };
}

/**
 * Zooms with Ctrl or Cmd, and moves on a sideways scroll. Any other scroll is the browser's.
 * @type {(event: WheelEvent) => void}
 */
function onWheel(event) {
  if (event.ctrlKey || event.metaKey) {
    // A mouse's notch is one whole step. A touchpad sends many small parts of a step.
    zoom(1.5 ** clamp(event.deltaY / 50, -1, 1), timeAt(event));
    event.preventDefault();
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    moveBy((event.deltaX || event.deltaY) * nanosPerPixel());
    event.preventDefault();
  }
}

/** @type {(event: MouseEvent | null) => void} */
function showTooltip(event) {
  const tooltip = byId("tooltip");
  const mark = event?.buttons === 0 ? markAt(event) : null;
  tooltip.hidden = mark === null;
  if (event === null || mark === null) {
    return;
  }
  const { title, details } = describe(mark);
  tooltip.replaceChildren();
  append(tooltip, "b", title);
  for (const [name, value] of details.slice(0, TOOLTIP_DETAILS)) {
    append(tooltip, "div", `${name}: ${value}`);
  }
  // Near the window's right edge the text would wrap, so the width is measured at the left edge.
  tooltip.style.left = "0";
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20))}px`;
  tooltip.style.top = `${Math.min(event.clientY + 16, innerHeight - tooltip.offsetHeight)}px`;
}

export function listenToPointer() {
  onDrag(plot, beginGesture);
  plot.addEventListener("dblclick", fit);
  // A listener that is not passive may keep the wheel from scrolling or zooming the whole page.
  plot.addEventListener("wheel", onWheel, { passive: false });
  plot.addEventListener("pointermove", (event) => {
    hover = event;
    showTooltip(event);
  });
  plot.addEventListener("pointerleave", () => {
    hover = null;
    showTooltip(null);
  });
  watch(["view", "mark"], () => showTooltip(null));
}
