// The tree behind the flame graph: the devices' time by range, then by launch site, then by label.

/** @import { Stretch } from "page/model/types.js" */
/** @import { Query } from "page/model/query.js" */
import { formatRangeName, formatSite } from "page/format.js";
import { GREY, labelColour, rangeColour } from "page/model/colours.js";
import { allLines, kinds, labelOf, labels, paths, report, sites } from "page/model/data.js";
import { hasTimeline, rowsWithRole } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { addTo, entryOf } from "page/numbers.js";

const SITE_COLOUR = "#cfd5de";

/**
 * @typedef {object} Frame
 * @property {string} name
 * @property {string} colour
 * @property {number} nanos The device's time, with that of the children.
 * @property {Partial<Query>} conditions What sets the frame's slices apart.
 * @property {Frame | null} parent
 * @property {Map<string, Frame>} children
 */

/** @type {(parent: Frame, key: string, name: string, colour: string, conditions: Partial<Query>) => Frame} */
function childOf(parent, key, name, colour, conditions) {
  return entryOf(parent.children, key, () => ({
    name,
    colour,
    nanos: 0,
    conditions,
    parent,
    children: new Map(),
  }));
}

/** @type {(root: Frame, path: number | null) => Frame} */
function frameOfPath(root, path) {
  if (path === null) {
    return root;
  }
  const parent = frameOfPath(root, paths[path].parent);
  const conditions = { inPath: path, kind: { isDeviceTime: true } };
  return childOf(parent, `range ${path}`, formatRangeName(paths[path]), rangeColour(path), conditions);
}

/** @type {(root: Frame, path: number | null, site: number | null, label: number, nanos: number) => void} */
function addTime(root, path, site, label, nanos) {
  const kind = { isDeviceTime: true, site };
  let parent = frameOfPath(root, path);
  if (site !== null) {
    parent = childOf(parent, `site ${site}`, formatSite(sites[site]), SITE_COLOUR, { atPath: path, kind });
  }
  const conditions = { atPath: path, kind: { ...kind, label } };
  /** @type {Frame | null} */
  let frame = childOf(parent, `label ${label}`, labels[label].short, labelColour(label), conditions);
  for (; frame !== null; frame = frame.parent) {
    frame.nanos += nanos;
  }
}

/**
 * The root of the tree. A slice that has any time within the stretch counts with its whole duration.
 * @type {(stretch: Stretch) => Frame}
 */
export function flameIn(stretch) {
  /** @type {Frame} */
  const root = {
    name: "all device time",
    colour: GREY,
    nanos: 0,
    conditions: {},
    parent: null,
    children: new Map(),
  };
  if (!hasTimeline) {
    // A summary has only each label's total.
    for (const line of allLines(report)) {
      addTime(root, null, null, labelOf(line) ?? 0, line.device_ns);
    }
  }

  /** @type {Map<number, number>} By a number that stands for a path and a kind. */
  const totals = new Map();
  for (const { marks } of rowsWithRole("slices")) {
    const { start, end, kind } = marks;
    const storedPaths = marks.column("path");
    marks.forEachIn(stretch, (index) => {
      addTo(totals, storedPaths[index] * kinds.length + kind[index], end[index] - start[index]);
    });
  }
  for (const [key, nanos] of totals) {
    const { label, site, isDeviceTime } = kindsAs("slice")[key % kinds.length];
    const storedPath = Math.floor(key / kinds.length);
    if (isDeviceTime) {
      addTime(root, storedPath === 0 ? null : storedPath - 1, site, label, nanos);
    }
  }
  return root;
}
