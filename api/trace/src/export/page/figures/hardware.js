// Power and paging for a stretch of time.

/** @import { PagingLine, Power } from "page/model/report.js" */
/** @import { Stretch } from "page/model/types.js" */
/** @import { Marks } from "page/model/marks.js" */
import { report } from "page/model/data.js";
import { rowsWithRole } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { maxOf, sumOf } from "page/numbers.js";

/** @typedef {{index: number, nanos: number, milliwatts: number | null, megahertz: number | null}} Reading */

/**
 * The board's counter of energy is used as far as it reaches, and readings of the power after that.
 * @type {(marks: Marks, readings: Reading[]) => number | null}
 */
function millijoulesOf(marks, readings) {
  /** @type {number | null} */
  let counted = null;
  /** @type {number | null} */
  let uncounted = null;
  let uncountedNanos = 0;
  for (const { index, nanos, milliwatts } of readings) {
    uncountedNanos += nanos;
    const counterNanos = marks.column("energyTime")[index];
    if (counterNanos > 0) {
      // The stretch may lack some of the readings that the counter covers.
      counted = (counted ?? 0) + marks.column("energy")[index] * Math.min(1, uncountedNanos / counterNanos);
      uncounted = null;
      uncountedNanos = 0;
    } else if (milliwatts !== null) {
      uncounted = (uncounted ?? 0) + (milliwatts * nanos) / 1e9;
    }
  }
  return counted === null ? uncounted : counted + (uncounted ?? 0);
}

/** @type {(thousandths: number | null) => number | null} */
function fromMilli(thousandths) {
  return thousandths === null ? null : thousandths / 1e3;
}

/**
 * A reading counts if the middle of its time lies within the stretch.
 * @type {(marks: Marks, stretch: Stretch) => Power | null}
 */
export function powerIn(marks, stretch) {
  /** @type {Reading[]} */
  const readings = [];
  marks.forEachIn(stretch, (index) => {
    const { from, to } = marks.stretchAt(index);
    const middle = Math.floor((from + to) / 2);
    if (stretch.from <= middle && middle < stretch.to) {
      const [milliwatts, megahertz] = [marks.optionalAt("power", index), marks.optionalAt("clock", index)];
      readings.push({ index, nanos: to - from, milliwatts, megahertz });
    }
  });
  const sampledNanos = sumOf(readings, (reading) => reading.nanos);
  if (sampledNanos === 0) {
    return null;
  }

  const readingKinds = kindsAs("reading");
  /** @type {Record<string, number>} */
  const throttledBy = {};
  for (const { index, nanos } of readings) {
    const { throttle } = readingKinds[marks.kind[index]];
    if (throttle !== null && throttle !== "none") {
      throttledBy[throttle] = (throttledBy[throttle] ?? 0) + nanos;
    }
  }
  const latest = readingKinds[marks.kind[readings[readings.length - 1].index]];
  const joules = fromMilli(millijoulesOf(marks, readings));
  const peak = maxOf(readings, (reading) => reading.milliwatts ?? -1);
  const clockNanos = sumOf(readings, ({ nanos, megahertz }) => (megahertz === null ? 0 : nanos));
  const cycles = sumOf(readings, ({ nanos, megahertz }) => nanos * (megahertz ?? 0));
  return {
    sampled_ns: sampledNanos,
    energy_j: joules,
    mean_w: joules === null ? null : joules / (sampledNanos / 1e9),
    max_w: fromMilli(peak < 0 ? null : peak),
    limit_w: fromMilli(latest.limitMw),
    mean_clock_mhz: clockNanos === 0 ? null : cycles / clockNanos,
    clock_limit_mhz: latest.maxClockMhz,
    throttled_by: throttledBy,
  };
}

/** @type {(stretch: Stretch) => PagingLine[]} */
export function pagingIn(stretch) {
  return report.paging.flatMap(({ name, bytes }) => {
    let count = 0;
    let amount = 0;
    let nanos = 0;
    for (const { marks } of rowsWithRole("paging")) {
      // All marks of a row are of one kind.
      if (kindsAs("paging")[marks.kind[0]].name === name) {
        marks.forEachIn(stretch, (index) => {
          count++;
          amount += marks.column("amount")[index];
          nanos += marks.column("busy")[index];
        });
      }
    }
    const ofFaults = { faults: amount, bytes: null, gb_per_s: null };
    const ofMigrations = { faults: null, bytes: amount, gb_per_s: nanos === 0 ? null : amount / nanos };
    return count === 0 ? [] : [{ name, total_ns: nanos, ...(bytes === null ? ofFaults : ofMigrations) }];
  });
}
