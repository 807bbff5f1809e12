// The tab of the program's ranges.

/** @import { Figures, RangeLine } from "page/model/report.js" */
/** @import { Query } from "page/model/query.js" */
/** @import { Column } from "page/panels/table.js" */
import { atMostIf, formatRangeName, formatTime } from "page/format.js";
import { rangeColour } from "page/model/colours.js";
import { pathsOf, report } from "page/model/data.js";
import { state } from "page/model/state.js";
import { appendTable, figureColumn, timeColumn } from "page/panels/table.js";
import { formatSites } from "page/panels/work.js";
import { findInSelection, goTo } from "page/timeline/actions.js";

const INDENT = "\u2003";

/** @typedef {RangeLine & {path: number}} PathLine */

/** @type {(line: PathLine) => Query} */
function queryOf(line) {
  return { title: formatRangeName(line), roles: ["ranges"], kind: { path: line.path } };
}

/** @type {(line: PathLine) => void} */
function goToSlowest(line) {
  findInSelection(queryOf(line));
  for (const [row, { stops }] of state.matches?.byRow ?? []) {
    const position = stops.column("number").indexOf(line.slowest.number);
    if (row.group.process === line.slowest.process && position >= 0) {
      goTo({ row, index: stops.column("index")[position] });
    }
  }
}

/** @type {(heading: string, nanosOf: (line: PathLine) => number | null) => Column<PathLine>} */
function deviceTimeColumn(heading, nanosOf) {
  return figureColumn(
    heading,
    (line) => (line.commands === 0 ? null : nanosOf(line)),
    (nanos, line) => atMostIf(line.device_is_upper_bound, formatTime(nanos)),
  );
}

/** @type {(process: number) => string} */
function ofProcess(process) {
  return report.processes.length > 1 ? ` of ${report.processes[process].title}` : "";
}

/** @type {Column<PathLine>[]} */
const COLUMNS = [
  {
    heading: "name",
    text: (line) => INDENT.repeat(line.depth) + formatRangeName(line),
    colour: (line) => rangeColour(line.path),
    onClick: (line) => findInSelection(queryOf(line)),
  },
  timeColumn("host", (line) => line.host_ns),
  deviceTimeColumn("device", (line) => line.device_ns),
  figureColumn("count", (line) => line.count),
  timeColumn("median", (line) => line.median_ns),
  {
    heading: "slowest",
    text: ({ slowest }) => `#${slowest.number}${ofProcess(slowest.process)}`,
    onClick: goToSlowest,
  },
  timeColumn("its host time", (line) => line.slowest.host_ns),
  deviceTimeColumn("its device time", (line) => line.slowest.device_ns),
];

/** @type {(parent: Element, figures: Figures) => void} */
export function fillRanges(parent, { ranges }) {
  const paths = pathsOf(ranges);
  const lines = ranges.map((line, index) => ({ ...line, path: paths[index] }));
  const where = lines.some((line) => line.sites.length > 0)
    ? [{ heading: "begun at", text: formatSites }]
    : [];
  appendTable(parent, {
    title: "Ranges",
    rows: lines,
    columns: [...COLUMNS, ...where],
    fullNames: (line) => [formatRangeName(line)],
  });
}
