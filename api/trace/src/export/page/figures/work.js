// The tables of kernels, transfers and other work for a stretch of time. A slice that has any time
// within the stretch counts with its whole duration.

/** @import { Bound, Line, Size, Spread, Figures, ProcessFigures } from "page/model/report.js" */
/** @import { SliceKind, Stretch } from "page/model/types.js" */
import { labels, report, sites } from "page/model/data.js";
import { rowsWithRole, processMarks } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { addTo, entryOf, percentile, sumOf } from "page/numbers.js";

/** @typedef {{count: number, bytes: number, nanos: number}} Totals */

/** @type {() => Totals} */
function noTotals() {
  return { count: 0, bytes: 0, nanos: 0 };
}

/** @type {(totals: Totals, bytes: number, nanos: number) => void} */
function addOne(totals, bytes, nanos) {
  totals.count++;
  totals.bytes += bytes;
  totals.nanos += nanos;
}

/** Running totals for the slices of one label. */
class Tally {
  /** @type {number[]} */
  exactDurations = [];
  /** @type {number[]} */
  boundedDurations = [];
  /** @type {Partial<Record<Bound, number>>} */
  upperBounds = {};
  totalNanos = 0;
  deviceNanos = 0;
  queuedNanos = 0;
  nativeCount = 0;
  foreignCount = 0;
  unknownBytesCount = 0;
  isPrefetch = false;
  /** @type {Map<number, number>} Each rank's part of `deviceNanos`. */
  byRank = new Map();
  /** @type {Map<number, Totals>} */
  bySite = new Map();
  /** @type {Map<number, Totals>} The transfers, by the binary logarithm of their size. */
  bySize = new Map();

  /** @type {(kind: SliceKind, nanos: number, queued: number, rank: number | null) => void} */
  add(kind, nanos, queued, rank) {
    if (kind.bound === null) {
      this.exactDurations.push(nanos);
    } else {
      this.boundedDurations.push(nanos);
      this.upperBounds[kind.bound] = (this.upperBounds[kind.bound] ?? 0) + 1;
    }
    this.totalNanos += nanos;
    this.queuedNanos += queued;
    this.nativeCount += Number(kind.isNative);
    this.foreignCount += Number(kind.isForeign);
    this.isPrefetch = kind.work === "prefetch";
    if (kind.isDeviceTime) {
      this.deviceNanos += nanos;
      if (rank !== null) {
        addTo(this.byRank, rank, nanos);
      }
    }
    if (kind.site !== null) {
      addOne(entryOf(this.bySite, kind.site, noTotals), 0, nanos);
    }
  }

  /** @type {(bytes: number | null, nanos: number) => void} */
  addTransfer(bytes, nanos) {
    if (bytes === null) {
      this.unknownBytesCount++;
    } else {
      addOne(entryOf(this.bySize, Math.floor(Math.log2(bytes)), noTotals), bytes, nanos);
    }
  }

  /**
   * A prefetch has no bandwidth: it moves only those of its bytes that are not in place already.
   * @type {(bytes: number, nanos: number) => number | undefined}
   */
  bandwidth(bytes, nanos) {
    return this.isPrefetch || nanos === 0 ? undefined : bytes / nanos;
  }

  /** @type {() => {bytes: number, gb_per_s?: number, sizes?: Size[]}} */
  traffic() {
    const groups = [...this.bySize].sort(([first], [second]) => first - second).map(([, totals]) => totals);
    const bytes = sumOf(groups, (totals) => totals.bytes);
    const sizes = groups.map((totals) => ({
      count: totals.count,
      mean_bytes: Math.floor(totals.bytes / totals.count),
      gb_per_s: this.bandwidth(totals.bytes, totals.nanos),
    }));
    return {
      bytes,
      sizes: sizes.length === 0 ? undefined : sizes,
      gb_per_s: this.bandwidth(
        bytes,
        sumOf(groups, (totals) => totals.nanos),
      ),
    };
  }

  /** @type {(label: number, allDeviceNanos: number) => Line} */
  line(label, allDeviceNanos) {
    const { name, symbol, short, table } = labels[label];
    const { exactDurations, boundedDurations } = this;
    const count = exactDurations.length + boundedDurations.length;
    const sorted = Float64Array.from(exactDurations.length > 0 ? exactDurations : boundedDurations).sort();
    const places = [...this.bySite].map(([site, of]) => ({
      ...sites[site],
      count: of.count,
      total_ns: of.nanos,
    }));
    return {
      name,
      symbol: symbol ?? undefined,
      short_name: short,
      count,
      total_ns: this.totalNanos,
      share: this.deviceNanos === 0 ? null : this.deviceNanos / allDeviceNanos,
      mean_ns: Math.floor(this.totalNanos / count),
      median_ns: percentile(sorted, 50),
      p95_ns: percentile(sorted, 95),
      min_ns: sorted[0],
      max_ns: sorted[sorted.length - 1],
      queued_ns: this.queuedNanos,
      device_ns: this.deviceNanos,
      exact_count: exactDurations.length,
      upper_bounds: this.upperBounds,
      native_count: this.nativeCount,
      foreign_count: this.foreignCount,
      unknown_bytes_count: this.unknownBytesCount,
      bytes_are_upper_bound: this.isPrefetch,
      sites: places.sort((first, second) => second.total_ns - first.total_ns),
      ...(table === "transfers" ? this.traffic() : {}),
    };
  }
}

/**
 * The tally of each label that has a slice in the stretch, in the order of the labels.
 * @type {(stretch: Stretch) => [number, Tally][]}
 */
function tallySlices(stretch) {
  const sliceKinds = kindsAs("slice");
  /** @type {Map<number, Tally>} */
  const tallies = new Map();
  const newTally = () => new Tally();
  for (const { marks, group } of rowsWithRole("slices")) {
    const { start, end, kind: kindIndices } = marks;
    const queued = marks.column("queued");
    const { rank } = report.processes[group.process];
    marks.forEachIn(stretch, (index) => {
      const kind = sliceKinds[kindIndices[index]];
      const nanos = end[index] - start[index];
      const tally = entryOf(tallies, kind.label, newTally);
      tally.add(kind, nanos, queued[index], rank);
      if (labels[kind.label].table === "transfers") {
        tally.addTransfer(marks.optionalAt("bytes", index), nanos);
      }
    });
  }
  return [...tallies].sort(([first], [second]) => first - second);
}

/**
 * Compares the slowest rank with the mean of all. Of equally slow ranks, the last is named.
 * @type {(name: string, symbol: string | null, byRank: Map<number, number>, rankCount: number) => Spread[]}
 */
function spreadIfAny(name, symbol, byRank, rankCount) {
  const [rank, most] = [...byRank].reduce(
    (slowest, next) => (next[1] >= slowest[1] ? next : slowest),
    [0, 0],
  );
  const total = sumOf([...byRank.values()], (nanos) => nanos);
  const figures = { mean_ns: Math.floor(total / rankCount), max_ns: most, ratio: (most * rankCount) / total };
  return most === 0 ? [] : [{ name, symbol, ...figures, slowest: `rank ${rank}` }];
}

/** @type {(processes: ProcessFigures[], tallies: [number, Tally][]) => Figures["imbalance"]} */
function imbalanceOf(processes, tallies) {
  /** @type {Map<number, number>} */
  const busyByRank = new Map();
  for (const { rank, devices } of processes) {
    if (rank !== null) {
      addTo(
        busyByRank,
        rank,
        sumOf(devices, (device) => device.busy_ns),
      );
    }
  }
  const rankCount = busyByRank.size;
  const [busy] = spreadIfAny("device busy", null, busyByRank, rankCount);
  if (rankCount < 2 || busy === undefined) {
    return null;
  }
  const kernels = tallies.flatMap(([label, { byRank }]) => {
    const { name, symbol, table } = labels[label];
    return table === "kernels" ? spreadIfAny(name, symbol ?? null, byRank, rankCount) : [];
  });
  kernels.sort((first, second) => second.max_ns - second.mean_ns - (first.max_ns - first.mean_ns));
  return { busy, kernels };
}

/**
 * @param {Stretch} stretch
 * @param {ProcessFigures[]} processes The processes' figures for the same stretch.
 * @returns {Pick<Figures, "kernels" | "transfers" | "others" | "imbalance">}
 */
export function workIn(stretch, processes) {
  const tallies = tallySlices(stretch);
  let allDeviceNanos = sumOf(tallies, ([, tally]) => tally.deviceNanos);
  for (const { unlisted } of processMarks) {
    unlisted.forEachIn(stretch, (index) => {
      allDeviceNanos += unlisted.end[index] - unlisted.start[index];
    });
  }
  /** @type {(table: string) => Line[]} */
  const linesOf = (table) =>
    tallies
      .filter(([label]) => labels[label].table === table)
      .map(([label, tally]) => tally.line(label, allDeviceNanos))
      .sort((first, second) => second.total_ns - first.total_ns);
  return {
    kernels: linesOf("kernels"),
    transfers: linesOf("transfers"),
    others: linesOf("others"),
    imbalance: imbalanceOf(processes, tallies),
  };
}
