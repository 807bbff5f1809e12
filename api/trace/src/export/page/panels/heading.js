// What is said of the whole run: the heading, the main figures, the warnings and the notes.

/** @import { ProcessFigures } from "page/model/report.js" */
import { append, appendSection, byId } from "page/dom.js";
import { atLeastIf, formatBytes, formatCount, formatPercent, formatTime } from "page/format.js";
import { completeUntil, meanWallNanos, report } from "page/model/data.js";
import { maxOf, sumOf } from "page/numbers.js";
import { asBusy } from "page/panels/devices.js";

const { processes } = report;
const devices = processes.flatMap((process) => process.devices);

/**
 * The mean wall time, marked as a lower bound if a trace lacks the start or the end of its process.
 * @type {(figures: ProcessFigures[]) => string}
 */
export function formatMeanWall(figures) {
  const isLowerBound = figures.some((process) => !process.wall_is_complete);
  return atLeastIf(isLowerBound, formatTime(meanWallNanos(figures)));
}

/** @type {() => [name: string, figure: string][]} */
function mainFigures() {
  const mean = processes.length > 1 ? "mean " : "";
  /** @type {[string, string][]} */
  const figures = [[`${mean}wall time`, formatMeanWall(processes)]];

  const busyNanos = sumOf(devices, (device) => device.busy_ns);
  if (devices.length > 0) {
    figures.push([
      `${devices.length > 1 ? "mean " : ""}device busy`,
      asBusy(devices, formatTime(busyNanos / devices.length)),
    ]);
  }
  if (devices.length > 0 && devices.every((device) => device.use !== null)) {
    const activeNanos = busyNanos + sumOf(devices, (device) => device.idle_ns);
    figures.push(["device use", asBusy(devices, formatPercent(busyNanos / Math.max(1, activeNanos)))]);
  }
  if (report.kernels.length > 0) {
    figures.push(["launches", formatCount(sumOf(report.kernels, (line) => line.count))]);
  }
  const heaps = processes.flatMap((process) => process.memory.heaps);
  if (heaps.length > 0) {
    figures.push(["peak memory", formatBytes(maxOf(heaps, (heap) => heap.peak_bytes))]);
  }
  return figures;
}

export function showHeading() {
  const { program, title } = processes[0];
  byId("title").textContent = program;
  document.title = `${program}: urtick`;

  const whose = processes.length > 1 ? `${formatCount(processes.length)} processes` : title;
  const deviceNames = [...new Set(devices.map((device) => device.name))].join(", ");
  const where = deviceNames === "" ? "" : ` on ${deviceNames}`;
  const part = report.filter === null ? "" : ` Only the part with ${report.filter}.`;
  byId("about").textContent = `A ${report.level} trace of ${whose}${where}.${part}`;

  for (const [name, figure] of mainFigures()) {
    const entry = append(byId("main-figures"), "div");
    append(entry, "dt", name);
    append(entry, "dd", figure);
  }

  const warnings = [...report.warnings];
  if (completeUntil !== null) {
    warnings.push(
      `The timeline and the flame graph lack work from ${formatTime(completeUntil)} on, for want of room. ` +
        "The tables of the whole run count all. For a page of a later time, use --from.",
    );
  }
  for (const warning of warnings) {
    append(byId("warnings"), "li", warning);
  }
}

/** @type {(parent: Element) => void} */
export function fillNotes(parent) {
  const uncertainty = formatTime(maxOf(processes, (process) => process.uncertainty_ns));
  const corrections = formatCount(sumOf(processes, (process) => process.corrections));
  const notes = [
    `Clock: ${report.clock}. Device times are within ${uncertainty} of the host's, after ${corrections} corrections.`,
    ...report.timers.map((timer) => `Timer: ${timer}.`),
    ...report.notes,
  ];
  const list = append(appendSection(parent, "Notes on the whole run"), "ul", "", { class: "notes" });
  for (const note of notes) {
    append(list, "li", note);
  }
}
