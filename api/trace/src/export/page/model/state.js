// What the user has chosen. All parts of the page change it through `update`, and follow it through
// `watch`.

/** @import { Stretch } from "page/model/types.js" */
/** @import { Group, Mark } from "page/model/rows.js" */
/** @import { Matches } from "page/model/query.js" */
import { report } from "page/model/data.js";
import { extent, groups } from "page/model/rows.js";
import { clamp, maxOf, minOf } from "page/numbers.js";

/** The shortest time that the view can show, in nanoseconds. */
const MIN_VIEW_NANOS = 200;
/** With more processes than this, each host and each device shows only its first row at first. */
const MAX_OPEN_PROCESSES = 2;

/**
 * @typedef {object} State
 * @property {Stretch} view The time that the timeline shows.
 * @property {Stretch | null} selection The time that the tables are of, if that is not the whole run.
 * @property {Stretch | null} dragged The time that is being dragged over, to become the selection.
 * @property {Mark | null} mark The mark whose details are shown.
 * @property {Matches | null} matches
 * @property {Set<Group>} openGroups The groups that show all of their rows.
 * @property {string} tab
 */

/**
 * The nearest view that lies within the trace.
 * @type {(wanted: Stretch) => Stretch}
 */
export function possibleView(wanted) {
  const length = clamp(Math.round(wanted.to - wanted.from), MIN_VIEW_NANOS, extent.to - extent.from);
  const from = clamp(Math.round((wanted.from + wanted.to - length) / 2), extent.from, extent.to - length);
  return { from, to: from + length };
}

/**
 * A view in which a stretch has a margin on each side, given as a multiple of its length.
 * @type {(stretch: Stretch, margin: number) => Stretch}
 */
export function viewAround({ from, to }, margin) {
  return possibleView({ from: from - margin * (to - from), to: to + margin * (to - from) });
}

/**
 * The first view is of the devices' work, which is often a small part of a process's life.
 * @type {() => Stretch}
 */
function firstView() {
  const devices = report.processes.flatMap((process) => process.devices);
  const work = {
    from: minOf(devices, (device) => device.first_ns),
    to: maxOf(devices, (device) => device.last_ns),
  };
  return devices.length === 0 ? extent : viewAround(work, 0.02);
}

/** @type {Readonly<State>} */
export const FIRST_STATE = {
  view: firstView(),
  selection: null,
  dragged: null,
  mark: null,
  matches: null,
  openGroups: new Set(report.processes.length <= MAX_OPEN_PROCESSES ? groups : []),
  tab: "Overview",
};

/** @type {Readonly<State>} */
export const state = { ...FIRST_STATE };

/** @type {{keys: (keyof State)[], react: () => void}[]} */
const watchers = [];

/**
 * Calls `react` now, and after each change to any of `keys`.
 * @type {(keys: (keyof State)[], react: () => void) => void}
 */
export function watch(keys, react) {
  watchers.push({ keys, react });
  react();
}

/** @type {(changes: Partial<State>) => void} */
export function update(changes) {
  const before = { ...state };
  Object.assign(state, changes);
  const affected = watchers.filter(({ keys }) => keys.some((key) => state[key] !== before[key]));
  for (const { react } of affected) {
    react();
  }
}
