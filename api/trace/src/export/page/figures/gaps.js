// A device's idle gaps. All idle time from one landmark to the next is one gap, as in `report/idle.rs`.

/** @import { GapLine, GapSide, Part } from "page/model/report.js" */
/** @import { ExecutionKind, Stretch } from "page/model/types.js" */
/** @import { DeviceMarks } from "page/model/rows.js" */
import { toParts } from "page/figures/parts.js";
import { formatSite } from "page/format.js";
import { labels, labelWithShortName, siteOf, sites } from "page/model/data.js";
import { processMarks } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { addTo, entryOf, firstAbove, sumOf } from "page/numbers.js";

/** The most groups of gaps that are listed, as in the report. */
const MAX_LINES = 100;

const executionKinds = kindsAs("execution");

/**
 * @typedef {object} Gap
 * @property {ExecutionKind} before
 * @property {ExecutionKind} after
 * @property {number} firstPiece The index of the gap's first piece of idle time.
 * @property {number} endPiece The index after that of its last.
 */

/**
 * What gaps are grouped by: the label and the site on each side, with -1 for no site.
 * @type {(gap: Gap) => number[]}
 */
export function neighboursOf({ before, after }) {
  return [before.label, before.site ?? -1, after.label, after.site ?? -1];
}

/**
 * Like `neighboursOf`, for a line of the report.
 * @type {(line: {before: GapSide, after: GapSide}) => number[]}
 */
export function neighboursOfLine({ before, after }) {
  return [before, after].flatMap(({ short_name, site }) => [
    labelWithShortName(short_name) ?? -1,
    site === null ? -1 : (siteOf(site) ?? -1),
  ]);
}

/**
 * The indices of a device's executions within a stretch, in the order that they have once they are cut
 * to the stretch.
 * @type {(device: DeviceMarks, stretch: Stretch) => number[]}
 */
export function executionsIn({ executions }, stretch) {
  const { start, end } = executions;
  /** @type {number[]} */
  const crossing = [];
  /** @type {number[]} */
  const later = [];
  executions.forEachIn(stretch, (index) => (start[index] <= stretch.from ? crossing : later).push(index));
  return crossing.sort((first, second) => end[first] - end[second]).concat(later);
}

/** @type {(device: DeviceMarks, stretch: Stretch, visit: (gap: Gap) => void) => void} */
export function forEachGap(device, stretch, visit) {
  const order = executionsIn(device, stretch);
  if (order.length === 0) {
    return;
  }
  const { start, end, kind } = device.executions;
  const pieceStarts = device.idle.start;
  const hasLandmarks = order.some((index) => executionKinds[kind[index]].isLandmark);

  let before = executionKinds[kind[order[0]]];
  let firstPiece = firstAbove(device.idle.end, Math.max(stretch.from, start[order[0]]));
  /** @type {(after: ExecutionKind, time: number) => void} */
  const endGap = (after, time) => {
    let endPiece = firstPiece;
    while (endPiece < pieceStarts.length && pieceStarts[endPiece] < time) {
      endPiece++;
    }
    if (endPiece > firstPiece && time > stretch.from) {
      visit({ before, after, firstPiece, endPiece });
      firstPiece = endPiece;
    }
    before = after;
  };

  let lastEnd = -Infinity;
  for (const index of order) {
    const work = executionKinds[kind[index]];
    lastEnd = Math.max(lastEnd, end[index]);
    if (work.isLandmark || !hasLandmarks) {
      endGap(work, start[index]);
    }
  }
  endGap(executionKinds[kind[order[order.length - 1]]], Math.min(lastEnd, stretch.to));
}

/**
 * The gap of the whole run that a piece of idle time belongs to.
 * @type {(device: DeviceMarks, piece: number) => Gap & Stretch & {causes: Part[]}}
 */
export function gapAround({ executions, idle }, piece) {
  const { start, kind, count } = executions;
  const hasLandmarks = kind.some((index) => executionKinds[index].isLandmark);
  /** @type {(index: number) => boolean} */
  const endsGap = (index) => executionKinds[kind[index]].isLandmark || !hasLandmarks;

  let after = firstAbove(start, idle.start[piece]);
  let before = Math.max(0, after - 1);
  while (before > 0 && !endsGap(before)) {
    before--;
  }
  while (after < count && !endsGap(after)) {
    after++;
  }
  const firstPiece = Math.min(piece, firstAbove(idle.end, start[before]));
  const endPiece = Math.max(piece + 1, firstAbove(idle.end, after < count ? start[after] : Infinity));

  /** @type {Map<number, number>} */
  const nanosByKind = new Map();
  for (let index = firstPiece; index < endPiece; index++) {
    addTo(nanosByKind, idle.kind[index], idle.end[index] - idle.start[index]);
  }
  return {
    before: executionKinds[kind[before]],
    after: executionKinds[kind[Math.min(after, count - 1)]],
    firstPiece,
    endPiece,
    from: idle.start[firstPiece],
    to: idle.end[endPiece - 1],
    causes: toParts(nanosByKind),
  };
}

/** @typedef {{gap: Gap, count: number, maxNanos: number, nanosByKind: Map<number, number>}} GapGroup */

/** @type {(work: ExecutionKind) => GapSide} */
function sideOf({ label, site }) {
  return {
    name: labels[label].name,
    short_name: labels[label].short,
    site: site === null ? null : sites[site],
  };
}

/** @type {(gap: Gap) => string | null} */
export function placeOf(gap) {
  const [before, after] = [gap.before, gap.after].map(({ site }) =>
    site === null ? null : formatSite(sites[site]),
  );
  if (before !== null) {
    return after === null ? `after ${before}` : `${before} to ${after}`;
  }
  return after === null ? null : `before ${after}`;
}

/** @type {(group: GapGroup) => GapLine} */
function lineOf({ gap, count, maxNanos, nanosByKind }) {
  const causes = toParts(nanosByKind);
  return {
    before: sideOf(gap.before),
    after: sideOf(gap.after),
    place: placeOf(gap),
    count,
    total_ns: sumOf(causes, (cause) => cause.ns),
    max_ns: maxNanos,
    causes,
  };
}

/**
 * The largest groups of gaps, by falling idle time.
 * @type {(stretch: Stretch) => GapLine[]}
 */
export function gapsIn(stretch) {
  /** @type {Map<number, Map<number, GapGroup>>} By the numbers of the two sides. */
  const groups = new Map();
  /** @type {(work: ExecutionKind) => number} */
  const numberOf = ({ label, site }) => label * (sites.length + 1) + (site ?? -1) + 1;

  for (const device of processMarks.flatMap((process) => process.devices)) {
    const { start, end, kind } = device.idle;
    forEachGap(device, stretch, (gap) => {
      const withSameBefore = entryOf(groups, numberOf(gap.before), () => new Map());
      /** @type {GapGroup} */
      const group = entryOf(withSameBefore, numberOf(gap.after), () => ({
        gap,
        count: 0,
        maxNanos: 0,
        nanosByKind: new Map(),
      }));
      let gapNanos = 0;
      for (let piece = gap.firstPiece; piece < gap.endPiece; piece++) {
        const nanos = Math.min(end[piece], stretch.to) - Math.max(start[piece], stretch.from);
        addTo(group.nanosByKind, kind[piece], nanos);
        gapNanos += nanos;
      }
      group.count++;
      group.maxNanos = Math.max(group.maxNanos, gapNanos);
    });
  }
  /** @type {<V>(map: Map<number, V>) => V[]} */
  const inOrder = (map) => [...map].sort(([first], [second]) => first - second).map(([, value]) => value);
  const lines = inOrder(groups).flatMap(inOrder).map(lineOf);
  return lines.sort((first, second) => second.total_ns - first.total_ns).slice(0, MAX_LINES);
}
