// Where each row is on the screen, and the column of titles beside the plot.

/** @import { Group, Row } from "page/model/rows.js" */
import { append, appendButton, byId } from "page/dom.js";
import { groups } from "page/model/rows.js";
import { state, update, watch } from "page/model/state.js";
import { clamp, firstAbove } from "page/numbers.js";
import { formatPeak } from "page/timeline/counters.js";

/** `#corner` has the same height in its CSS. */
export const RULER_HEIGHT = 24;
const ROW_HEIGHT = 22;
const COUNTER_HEIGHT = 32;

/** @type {Row[]} */
let shown = [];
/** @type {number[]} The pixels from the top of the ruler to each shown row, and to the end of the last. */
let tops = [];

/** The rows that no closed group hides, from top to bottom. */
export function shownRows() {
  return shown;
}

/**
 * A row as it lies on the plot at present.
 * @typedef {{row: Row, top: number, height: number}} RowBox
 */

/** @type {(index: number, scrollTop: number) => RowBox} */
function boxAt(index, scrollTop) {
  return { row: shown[index], top: tops[index] - scrollTop, height: tops[index + 1] - tops[index] };
}

/**
 * The boxes that have a pixel from `top` to `bottom` of the plot.
 * @type {(top: number, bottom: number) => RowBox[]}
 */
export function boxesBetween(top, bottom) {
  const { scrollTop } = byId("scroller");
  const first = Math.max(0, firstAbove(tops, top + scrollTop) - 1);
  const end = Math.min(shown.length, firstAbove(tops, bottom + scrollTop));
  return shown.slice(first, end).map((_, offset) => boxAt(first + offset, scrollTop));
}

/**
 * A row's box, or for a hidden row the box of its group.
 * @type {(row: Row) => RowBox}
 */
export function boxOf(row) {
  const visibleRow = state.openGroups.has(row.group) ? row : row.group.rows[0];
  return boxAt(shown.indexOf(visibleRow), byId("scroller").scrollTop);
}

/** @type {(group: Group) => void} */
function toggle(group) {
  const openGroups = new Set(state.openGroups);
  if (!openGroups.delete(group)) {
    openGroups.add(group);
  }
  update({ openGroups });
  byId(`row-${group.rows[0].id}`).focus();
}

function layOut() {
  shown = groups.flatMap((group) => (state.openGroups.has(group) ? group.rows : [group.rows[0]]));
  tops = [RULER_HEIGHT];
  const scroller = byId("scroller");
  const { scrollTop } = scroller;
  const titles = byId("titles");
  titles.replaceChildren();
  for (const row of shown) {
    const { group, title } = row;
    const height = row.isCounter ? COUNTER_HEIGHT : ROW_HEIGHT;
    tops.push(tops[tops.length - 1] + height);
    const attributes = { id: `row-${row.id}`, title, style: `height: ${height}px` };
    if (row === group.rows[0]) {
      const ofHeading = { title: group.hint, "aria-expanded": String(state.openGroups.has(group)) };
      appendButton(titles, title, () => toggle(group), { ...attributes, ...ofHeading });
    } else if (row.isCounter) {
      append(titles, "div", title, { ...attributes, "data-peak": `peak ${formatPeak(row)}` });
    } else {
      append(titles, "div", title, attributes);
    }
  }
  scroller.style.setProperty("--rows-height", `${tops[tops.length - 1]}px`);
  scroller.scrollTop = scrollTop;
}

/** @type {(row: Row) => void} */
export function scrollToRow(row) {
  const scroller = byId("scroller");
  const { top, height } = boxOf(row);
  scroller.scrollTop += top - clamp(top, RULER_HEIGHT, scroller.clientHeight - height);
}

export function showTitles() {
  watch(["openGroups"], layOut);
  watch(["mark"], () => {
    if (state.mark !== null) {
      scrollToRow(state.mark.row);
    }
  });
}
