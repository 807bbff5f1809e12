// What keys, buttons and links do to the timeline.

/** @import { Stretch } from "page/model/types.js" */
/** @import { Mark } from "page/model/rows.js" */
/** @import { Query } from "page/model/query.js" */
import { byId } from "page/dom.js";
import { gapAround } from "page/figures/gaps.js";
import { report } from "page/model/data.js";
import { counterpartOf, extent, groups } from "page/model/rows.js";
import { Matches } from "page/model/query.js";
import { possibleView, state, update, viewAround } from "page/model/state.js";
import { clamp } from "page/numbers.js";
import { scrollToRow, shownRows } from "page/timeline/layout.js";

/** A mark that is gone to is zoomed in on if it takes less of the view than this. */
const MIN_PART_OF_VIEW = 1 / 200;
/** The view that is then chosen has this many times the mark's length on each side. */
const MARGIN = 4;

/** @type {(stretch: Stretch) => number} */
export function lengthOf({ from, to }) {
  return to - from;
}

/** @type {(stretch: Stretch) => number} */
function middleOf({ from, to }) {
  return (from + to) / 2;
}

/**
 * Multiplies the view's length by `factor`. The time `pivot` stays where it is on the screen.
 * @type {(factor: number, pivot?: number) => void}
 */
export function zoom(factor, pivot = defaultPivot()) {
  const { view } = state;
  const length = lengthOf(possibleView({ from: 0, to: lengthOf(view) * factor }));
  const from = pivot - ((pivot - view.from) * length) / lengthOf(view);
  update({ view: possibleView({ from, to: from + length }) });
}

/** The chosen mark if that is in view, and otherwise the view's middle. */
function defaultPivot() {
  const { view, mark } = state;
  const time = middleOf(mark === null ? view : stretchOf(mark));
  return view.from <= time && time <= view.to ? time : middleOf(view);
}

/** @type {(nanos: number) => void} */
export function moveBy(nanos) {
  update({ view: possibleView({ from: state.view.from + nanos, to: state.view.to + nanos }) });
}

export function showAll() {
  update({ view: extent });
}

/**
 * A mark's time. A piece of idle time stands for its whole gap.
 * @type {(mark: Mark) => Stretch}
 */
export function stretchOf({ row, index }) {
  const { device } = row.group;
  const { from, to } =
    row.role === "idle" && device !== null ? gapAround(device, index) : row.marks.stretchAt(index);
  return { from, to };
}

/** Makes the chosen mark, or else the selection, fill most of the view. */
export function fit() {
  const stretch = state.mark === null ? state.selection : stretchOf(state.mark);
  if (stretch !== null) {
    update({ view: viewAround(stretch, 0.25) });
  }
}

/**
 * Chooses a mark, and changes the view no more than it takes to see the mark.
 * @type {(mark: Mark | null) => void}
 */
export function goTo(mark) {
  if (mark === null) {
    return;
  }
  const stretch = stretchOf(mark);
  const part = lengthOf(stretch) / lengthOf(state.view);
  let { view, openGroups } = state;
  if (part > 1) {
    view = viewAround(stretch, 0.25);
  } else if (part < MIN_PART_OF_VIEW && part > 0) {
    view = viewAround(stretch, MARGIN);
  } else if (stretch.from < view.from || stretch.to > view.to) {
    const half = lengthOf(view) / 2;
    view = possibleView({ from: middleOf(stretch) - half, to: middleOf(stretch) + half });
  }
  if (!shownRows().includes(mark.row)) {
    openGroups = new Set([...openGroups, mark.row.group]);
  }
  update({ mark, view, openGroups });
}

/** Goes from a slice to its call, or from a call to its slice. */
export function followLink() {
  goTo(state.mark && counterpartOf(state.mark));
}

/**
 * Selects a time for the tables. Only time from the trace's start on can be selected.
 * @type {(stretch: Stretch) => void}
 */
export function select(stretch) {
  const from = Math.max(0, Math.round(stretch.from));
  const to = Math.round(stretch.to);
  update({ selection: from < to ? { from, to } : null, dragged: null });
}

export function selectMark() {
  if (state.mark !== null) {
    select(stretchOf(state.mark));
  }
}

export function scrollToTimeline() {
  byId("workspace").scrollIntoView({ block: "nearest" });
}

/**
 * Opens the rows of a process or of a rank, given as `process 4711` or `rank 3`, and scrolls to them.
 * @type {(title: string) => void}
 */
export function goToProcess(title) {
  const own = groups.filter((group) => {
    const process = report.processes[group.process];
    return process.title === title || `rank ${process.rank}` === title;
  });
  update({ openGroups: new Set([...state.openGroups, ...own]) });
  const ownRows = own.flatMap((group) => group.rows);
  if (ownRows.length > 0) {
    scrollToRow(ownRows[ownRows.length - 1]);
    scrollToRow(ownRows[0]);
    scrollToTimeline();
  }
}

/**
 * Marks the matches of a query, and goes to the longest of them.
 * @type {(query: Query) => void}
 */
export function find(query) {
  const matches = new Matches(query);
  update({ matches, mark: null });
  goTo(matches.longest());
  scrollToTimeline();
}

/**
 * Like `find`, within the selected time, which is all that a table counts.
 * @type {(query: Query) => void}
 */
export function findInSelection(query) {
  find({ ...query, during: state.selection ?? undefined });
}

/** @type {(direction: 1 | -1) => void} */
export function stepThroughMatches(direction) {
  goTo(state.matches?.step(state.mark, direction) ?? null);
}

/**
 * Chooses the next mark on the row, or the previous one for a `direction` of -1.
 * @type {(direction: 1 | -1) => void}
 */
export function stepAlongRow(direction) {
  if (state.mark === null) {
    stepAcrossRows(1);
  } else {
    const { row, index } = state.mark;
    goTo({ row, index: clamp(index + direction, 0, row.marks.count - 1) });
  }
}

/**
 * Chooses the nearest mark on the row below, or on the row above for a `direction` of -1. The first
 * mark that is chosen is a slice in the middle of the view.
 * @type {(direction: 1 | -1) => void}
 */
export function stepAcrossRows(direction) {
  const { mark, view } = state;
  const rows = shownRows().filter((row) => row.marks.count > 0);
  const row =
    mark === null
      ? (rows.find(({ role }) => role === "slices") ?? rows[0])
      : rows[rows.indexOf(mark.row) + direction];
  if (row !== undefined) {
    const time = middleOf(mark === null ? view : mark.row.marks.stretchAt(mark.index));
    goTo({ row, index: row.marks.nearest(clamp(time, view.from, view.to)).index });
  }
}

/** Undoes one choice: the selection, or else the mark, or else the matches. */
export function clearOne() {
  if (state.selection !== null) {
    update({ selection: null });
  } else if (state.mark !== null) {
    update({ mark: null });
  } else {
    update({ matches: null });
  }
}
