// The wall time, the waits and the devices' times for a stretch of time. Only time within it counts.

/** @import { Device, Line, Process, ProcessFigures, Waits } from "page/model/report.js" */
/** @import { ExecutionKind, Stretch } from "page/model/types.js" */
/** @import { DeviceMarks } from "page/model/rows.js" */
import { executionsIn } from "page/figures/gaps.js";
import { partsIn } from "page/figures/parts.js";
import { powerIn } from "page/figures/hardware.js";
import { labelOf, labels, report } from "page/model/data.js";
import { rowsWithRole, processMarks } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { addTo, sumOf } from "page/numbers.js";

/**
 * Whether a device's activity records gave some work no time. That work may have run at any time.
 * @type {(process: Process, id: number) => boolean}
 */
function mayLackWork({ unusable_records, devices }, id) {
  const timers = devices.find((device) => device.id === id)?.timers ?? [];
  return (
    Object.values(unusable_records).some((count) => count > 0) &&
    timers.some(({ timer }) => timer === "activity")
  );
}

/**
 * Gives nothing if the device did no work in the stretch.
 * @type {(process: Process, device: DeviceMarks, stretch: Stretch) => Device[]}
 */
function deviceIfAtWork(process, device, stretch) {
  const order = executionsIn(device, stretch);
  if (order.length === 0) {
    return [];
  }
  const { start, end, kind } = device.executions;
  const executionKinds = kindsAs("execution");
  /** @type {(counts: (work: ExecutionKind) => boolean) => number} */
  const timeWithAny = (counts) => {
    let nanos = 0;
    let coveredUntil = stretch.from;
    for (const index of order) {
      if (counts(executionKinds[kind[index]])) {
        const until = Math.min(end[index], stretch.to);
        nanos += Math.max(0, until - Math.max(start[index], coveredUntil));
        coveredUntil = Math.max(coveredUntil, until);
      }
    }
    return nanos;
  };

  const from = Math.max(stretch.from, start[order[0]]);
  const to = Math.min(
    stretch.to,
    order.reduce((latest, index) => Math.max(latest, end[index]), from),
  );
  const idle = partsIn(device.idle, { from, to });
  const idleNanos = sumOf(idle, (part) => part.ns);
  const busyNanos = timeWithAny((work) => work.bound !== "host_time");
  const hasBatches = order.some((index) => executionKinds[kind[index]].bound === "batch");
  const figures = {
    id: device.id,
    name: device.name,
    first_ns: from,
    last_ns: to,
    busy_ns: busyNanos,
    min_busy_ns: timeWithAny((work) => work.bound === null),
    max_busy_ns: mayLackWork(process, device.id)
      ? busyNanos + idleNanos
      : timeWithAny((work) => !work.isHostTask),
    idle_ns: idleNanos,
    kernel_ns: timeWithAny((work) => work.isKernel && work.bound !== "host_time"),
    use: hasBatches ? null : busyNanos / Math.max(1, busyNanos + idleNanos),
    idle,
    power: device.readings === undefined ? null : powerIn(device.readings, stretch),
  };
  return [figures];
}

/** @type {(stretch: Stretch) => ProcessFigures[]} */
export function processesIn(stretch) {
  const blockedNanos = report.processes.map(() => 0);
  for (const { marks, group } of rowsWithRole("waits")) {
    marks.forEachIn(stretch, (_, nanos) => {
      blockedNanos[group.process] += nanos;
    });
  }
  return report.processes.map((process, index) => {
    const { wall, devices } = processMarks[index];
    const parts = partsIn(wall, stretch);
    const liesInside = wall.start[0] < stretch.from && stretch.to < wall.end[wall.count - 1];
    return {
      title: process.title,
      rank: process.rank,
      wall_ns: sumOf(parts, (part) => part.ns),
      wall_is_complete: process.wall_is_complete || liesInside,
      wall: process.wall.map(({ name }) => ({ name, ns: parts.find((part) => part.name === name)?.ns ?? 0 })),
      blocked_ns: blockedNanos[index],
      devices: devices.flatMap((device) => deviceIfAtWork(process, device, stretch)),
    };
  });
}

/**
 * @param {Stretch} stretch
 * @param {ProcessFigures[]} processes The processes' figures for the same stretch.
 * @param {Line[]} lines All lines of work for the same stretch.
 * @returns {Waits}
 */
export function waitsIn(stretch, processes, lines) {
  const billedKinds = kindsAs("billed");
  const listed = new Set(lines.map(labelOf));
  const UNLISTED = -1;
  /** @type {Map<number, number>} */
  const nanosByLabel = new Map();
  for (const { billed } of processMarks) {
    const { kind } = billed;
    billed.forEachIn(stretch, (index, nanos) => {
      // The first few sharers get one nanosecond more if the time does not divide evenly.
      const { label, sharers, position } = billedKinds[kind[index]];
      const share = Math.floor(nanos / sharers) + Number(position < nanos % sharers);
      addTo(nanosByLabel, listed.has(label) ? label : UNLISTED, share);
    });
  }

  const rows = labels
    .map(({ name, symbol }, label) => ({ name, symbol, blocked_ns: nanosByLabel.get(label) ?? 0 }))
    .sort((first, second) => second.blocked_ns - first.blocked_ns);
  rows.push({
    name: "(work that is filtered out)",
    symbol: null,
    blocked_ns: nanosByLabel.get(UNLISTED) ?? 0,
  });
  const total = sumOf(processes, (process) => process.blocked_ns);
  return {
    total_ns: total,
    rows: rows.filter((row) => row.blocked_ns > 0),
    unexplained_ns: total - sumOf(rows, (row) => row.blocked_ns),
  };
}
