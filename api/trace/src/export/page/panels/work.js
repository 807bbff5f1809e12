// The tabs of kernels and of transfers.

/** @import { Bound, Figures, KernelLine, Line, Named } from "page/model/report.js" */
/** @import { Column } from "page/panels/table.js" */
import {
  atLeastIf,
  atMostIf,
  formatBytes,
  formatCount,
  formatPercent,
  formatSite,
  formatTime,
} from "page/format.js";
import { labelColour } from "page/model/colours.js";
import { hasBounds, labelOf, labels, report } from "page/model/data.js";
import { labelQuery } from "page/model/query.js";
import { appendBandwidth } from "page/panels/bandwidth.js";
import { appendTable, figureColumn, percentColumn, timeColumn } from "page/panels/table.js";
import { findInSelection } from "page/timeline/actions.js";

/** The most places that are listed for one line. */
const MAX_LISTED_SITES = 3;
/** The words for each key of a line's `upper_bounds`. */
const BOUND_NAMES = {
  contended: "device shared",
  held_up: "thread held up",
  host_time: "with host time",
  batch: "with gaps",
};

/**
 * The first column of a table whose rows are labels.
 * @type {Column<Named>}
 */
export const LABEL_COLUMN = {
  heading: "name",
  text: (row) => labels[labelOf(row) ?? -1]?.short ?? row.name,
  colour: (row) => labelColour(labelOf(row)),
  onClick(row) {
    const label = labelOf(row);
    findInSelection(label === undefined ? { title: row.name, roles: ["busy"] } : labelQuery(label));
  },
};

/** @type {(row: Named) => string[]} */
export function fullNames({ name, symbol }) {
  return [name, symbol ?? ""];
}

/** @type {(line: Line) => string} */
function formatBounds({ upper_bounds }) {
  const counts = Object.entries(BOUND_NAMES).flatMap(([bound, name]) => {
    const count = upper_bounds[/** @type {Bound} */ (bound)];
    return count === undefined ? [] : [`${formatCount(count)} ${name}`];
  });
  return counts.join(", ");
}

/** @type {(line: Pick<Line, "sites" | "count">) => string} */
export function formatSites({ sites, count }) {
  const listed = sites.slice(0, MAX_LISTED_SITES);
  const texts = listed.map(
    (site) => formatSite(site) + (site.count === count ? "" : ` (${formatCount(site.count)})`),
  );
  return texts.join(", ") + (sites.length > listed.length ? ", …" : "");
}

/** @type {(heading: string, value: (line: Line) => number) => Column<Line>} */
function ofAllSlices(heading, value) {
  return figureColumn(heading, value, (nanos, line) => atMostIf(hasBounds(line), formatTime(nanos)));
}

/** @type {(heading: string, value: (line: Line) => number) => Column<Line>} */
function ofExactSlices(heading, value) {
  return figureColumn(heading, value, (nanos, line) => atMostIf(line.exact_count === 0, formatTime(nanos)));
}

/** @type {Column<Line>[]} */
const TOTALS = [
  LABEL_COLUMN,
  ofAllSlices("total", (line) => line.total_ns),
  {
    ...percentColumn("share", (line) => line.share),
    text: (line) =>
      line.share === null ? "" : atLeastIf("host_time" in line.upper_bounds, formatPercent(line.share)),
  },
  figureColumn("count", (line) => line.count),
];

/** @type {Column<Line>[]} */
const TRAFFIC = [
  figureColumn(
    "bytes",
    (line) => (line.unknown_bytes_count === line.count ? null : (line.bytes ?? null)),
    (bytes, line) =>
      atMostIf(line.bytes_are_upper_bound, atLeastIf(line.unknown_bytes_count > 0, formatBytes(bytes))),
  ),
  figureColumn(
    "GB/s",
    (line) => line.gb_per_s ?? null,
    (rate, line) => atLeastIf(hasBounds(line), rate.toFixed(2)),
  ),
];

/** @type {Column<Line>[]} */
const DURATIONS = [
  ofAllSlices("mean", (line) => line.mean_ns),
  ofExactSlices("median", (line) => line.median_ns),
  ofExactSlices("p95", (line) => line.p95_ns),
  ofExactSlices("min", (line) => line.min_ns),
  ofExactSlices("max", (line) => line.max_ns),
  timeColumn("mean queued", (line) =>
    line.count === line.foreign_count ? null : line.queued_ns / (line.count - line.foreign_count),
  ),
];

/**
 * Each of these is shown only if some line has something to say in it.
 * @type {Column<Line>[]}
 */
const REMARKS = [
  figureColumn("by libraries", (line) => line.foreign_count + line.native_count || null),
  { heading: "submitted at", text: formatSites },
  { heading: "upper bounds", text: formatBounds },
];

/** @type {(parent: Element, title: string, rows: Line[], columns: Column<Line>[]) => void} */
function appendLines(parent, title, rows, columns) {
  const remarks = REMARKS.filter((column) => rows.some((line) => column.text(line) !== ""));
  appendTable(parent, { title, rows, columns: [...columns, ...remarks], fullNames });
}

/** @type {Column<KernelLine>[]} */
const OCCUPANCY = [
  LABEL_COLUMN,
  percentColumn("occupancy", (line) => line.occupancy),
  { heading: "limit", text: (line) => line.occupancy_limit?.replace("_", " ") ?? "" },
  percentColumn("with grid", (line) => line.grid_occupancy),
  figureColumn(
    "grid",
    ({ groups, group_size }) => (groups === null || group_size === null ? null : groups * group_size),
    (_, line) => `${line.groups} × ${line.group_size}`,
  ),
  figureColumn("registers", (line) => line.registers),
  figureColumn("local memory", (line) => line.local_memory, formatBytes),
  figureColumn("spills and stack", (line) => line.private_memory, formatBytes),
];

/** @type {(parent: Element, figures: Figures) => void} */
export function fillKernels(parent, { kernels, others }) {
  appendLines(parent, "Kernels", kernels, [...TOTALS, ...DURATIONS]);
  appendLines(parent, "Other work", others, [...TOTALS, ...DURATIONS]);
  // The host's kernels have no registers.
  const rows = report.kernels.filter((line) => line.registers !== null);
  appendTable(parent, { title: "Occupancy", rows, columns: OCCUPANCY, fullNames, isOfWholeRun: true });
}

/** @type {(parent: Element, figures: Figures) => void} */
export function fillTransfers(parent, { transfers }) {
  appendLines(parent, "Transfers", transfers, [...TOTALS, ...TRAFFIC, ...DURATIONS]);
  appendBandwidth(parent, transfers);
}
