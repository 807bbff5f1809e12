// The tab of memory: the heaps, the places that allocate, and the paging of managed memory.

/** @import { Figures, KernelLine, PagingLine, Site, Usage } from "page/model/report.js" */
/** @import { Column } from "page/panels/table.js" */
import { formatBytes, formatSite } from "page/format.js";
import { report, siteOf } from "page/model/data.js";
import { rowsWithRole } from "page/model/rows.js";
import { appendTable, figureColumn, timeColumn } from "page/panels/table.js";
import { fullNames, LABEL_COLUMN } from "page/panels/work.js";
import { find, findInSelection, goTo, scrollToTimeline } from "page/timeline/actions.js";

/** @typedef {Usage & {process: number}} UsageLine */

/** @type {(line: UsageLine) => string} */
function heapName({ name, process }) {
  return report.processes.length > 1 ? `${report.processes[process].title}: ${name}` : name;
}

/** @type {(line: UsageLine) => void} */
function goToPeak({ name, process, peak_bytes }) {
  const row = rowsWithRole("memory").find(
    ({ group, title }) => group.process === process && title.endsWith(`: ${name}`),
  );
  const index = row?.marks.column("inUse").indexOf(peak_bytes) ?? -1;
  if (row !== undefined && index >= 0) {
    goTo({ row, index });
    scrollToTimeline();
  }
}

/** @type {(line: UsageLine & Site) => void} */
function findAllocations(line) {
  const kind = { name: "Allocate", site: siteOf(line) ?? null };
  find({ title: `allocations at ${formatSite(line)}`, roles: ["driver"], process: line.process, kind });
}

/** @type {Column<UsageLine>[]} */
const USAGE = [
  figureColumn("peak", (line) => line.peak_bytes, formatBytes),
  figureColumn("allocations", (line) => line.count),
  figureColumn("in all", (line) => line.total_bytes, formatBytes),
  timeColumn("time", (line) => line.total_ns),
  {
    heading: "never freed",
    value: (line) => line.never_freed?.bytes ?? null,
    text: (line) => (line.never_freed === null ? "unknown" : formatBytes(line.never_freed.bytes)),
  },
];

/** @type {Column<PagingLine>[]} */
const PAGING = [
  {
    heading: "name",
    text: (line) => line.name,
    onClick: ({ name }) => findInSelection({ title: name, roles: ["paging"], kind: { name } }),
  },
  figureColumn("faults", (line) => line.faults),
  // The host's faults are only counted.
  timeColumn("total", (line) => line.total_ns || null),
  figureColumn("bytes", (line) => line.bytes, formatBytes),
  figureColumn(
    "GB/s",
    (line) => line.gb_per_s,
    (rate) => rate.toFixed(2),
  ),
];

/** @type {Column<KernelLine>[]} */
const FAULTS = [
  LABEL_COLUMN,
  figureColumn("faults", (line) => line.paging?.faults ?? null),
  timeColumn("time", (line) => line.paging?.fault_ns ?? null),
  figureColumn("migrated", (line) => line.paging?.migrated_bytes ?? null, formatBytes),
];

/** @type {(key: "heaps" | "sites") => (UsageLine & Site)[]} */
function rowsOf(key) {
  const rows = report.processes.flatMap(({ memory }, process) =>
    memory[key].map((line) => ({ ...line, process })),
  );
  return rows.sort((first, second) => second.peak_bytes - first.peak_bytes);
}

/** @type {(parent: Element, figures: Figures) => void} */
export function fillMemory(parent, { paging }) {
  const heap = { heading: "memory", text: heapName };
  const place = { heading: "place", text: formatSite, onClick: findAllocations };
  const isOfWholeRun = true;
  appendTable(parent, {
    title: "Memory",
    rows: rowsOf("heaps"),
    columns: [{ ...heap, onClick: goToPeak }, ...USAGE],
    isOfWholeRun,
  });
  appendTable(parent, {
    title: "Allocation sites",
    rows: rowsOf("sites"),
    columns: [place, heap, ...USAGE],
    isOfWholeRun,
  });
  appendTable(parent, { title: "Managed memory", rows: paging, columns: PAGING });
  const faulting = report.kernels.filter((line) => line.paging !== null);
  appendTable(parent, {
    title: "Page faults by kernel",
    rows: faulting,
    columns: FAULTS,
    fullNames,
    isOfWholeRun,
  });
}
