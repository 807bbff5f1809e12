// The tab of ranks, and the line on the slowest of them.

/** @import { Figures, ProcessFigures, SlowCause, Spread } from "page/model/report.js" */
/** @import { Column } from "page/panels/table.js" */
import { append, appendButton, byId } from "page/dom.js";
import { atLeastIf, atMostIf, formatTime } from "page/format.js";
import { allLines, hasBounds, labelOf, report } from "page/model/data.js";
import { hasTimeline } from "page/model/rows.js";
import { sumOf } from "page/numbers.js";
import { asBusy } from "page/panels/devices.js";
import { appendTable, figureColumn, timeColumn } from "page/panels/table.js";
import { fullNames, LABEL_COLUMN } from "page/panels/work.js";
import { goToProcess } from "page/timeline/actions.js";

const slowest = report.slowest_rank;

/** Puts the slowest rank before the findings, if it stands out. */
export function showSlowestRank() {
  if (!slowest?.stands_out) {
    return;
  }
  byId("findings").hidden = false;
  const item = append(byId("first-findings"), "li");
  append(item, "b", "Slowest rank");
  append(item, "span", slowest.text);
  if (hasTimeline) {
    appendButton(item, "Show", () => goToProcess(`rank ${slowest.rank}`));
  }
  byId("first-findings").prepend(item);
}

/** @type {(parent: Element) => void} */
function appendSlowCauses(parent) {
  if (!slowest?.stands_out) {
    return;
  }
  const boundedLabels = new Set(allLines(report).filter(hasBounds).map(labelOf));
  /** @type {(nanos: number, cause: SlowCause) => string} */
  const format = (nanos, cause) => atMostIf(boundedLabels.has(labelOf(cause)), formatTime(nanos));
  /** @type {Column<SlowCause>[]} */
  const columns = [
    { heading: "time in", text: (cause) => cause.short_name },
    { heading: "kind", text: (cause) => cause.kind },
    figureColumn(`rank ${slowest.rank}`, (cause) => cause.ns, format),
    figureColumn("median rank", (cause) => cause.median_ns, format),
    figureColumn(
      "difference",
      (cause) => cause.ns - cause.median_ns,
      (nanos) => (nanos < 0 ? "-" : "+") + formatTime(Math.abs(nanos)),
    ),
  ];
  const rows = [...slowest.causes, ...(slowest.others_wait_in === null ? [] : [slowest.others_wait_in])];
  appendTable(parent, { title: "Slowest rank", rows, columns, fullNames, isOfWholeRun: true });
}

/** @type {(parent: Element, figures: Figures) => void} */
function appendImbalance(parent, { imbalance, kernels, processes }) {
  if (imbalance === null) {
    return;
  }
  const boundedLabels = new Set(kernels.filter(hasBounds).map(labelOf));
  const devices = processes.flatMap((process) => process.devices);
  /** @type {(nanos: number, spread: Spread) => string} */
  const format = (nanos, spread) =>
    spread === imbalance.busy
      ? asBusy(devices, formatTime(nanos))
      : atMostIf(boundedLabels.has(labelOf(spread)), formatTime(nanos));
  /** @type {Column<Spread>[]} */
  const columns = [
    LABEL_COLUMN,
    figureColumn("mean", (spread) => spread.mean_ns, format),
    figureColumn("max", (spread) => spread.max_ns, format),
    figureColumn(
      "max / mean",
      (spread) => spread.ratio,
      (ratio) => ratio.toFixed(2),
    ),
    {
      heading: "slowest",
      text: (spread) => spread.slowest,
      onClick: (spread) => goToProcess(spread.slowest),
    },
  ];
  appendTable(parent, {
    title: "Imbalance between ranks",
    rows: [imbalance.busy, ...imbalance.kernels],
    columns,
    fullNames,
  });
}

/** @type {(parent: Element, figures: Figures) => void} */
export function fillRanks(parent, figures) {
  appendSlowCauses(parent);
  appendImbalance(parent, figures);
  const { processes } = figures;
  const parts = processes[0].wall.flatMap(({ name }, index) =>
    processes.some(({ wall }) => wall[index].ns > 0) ? [{ name, index }] : [],
  );
  /** @type {Column<ProcessFigures>[]} */
  const columns = [
    {
      heading: "process",
      text: (process) => process.title,
      onClick: (process) => goToProcess(process.title),
    },
    figureColumn(
      "device busy",
      ({ devices }) => sumOf(devices, (device) => device.busy_ns),
      (nanos, { devices }) => asBusy(devices, formatTime(nanos)),
    ),
    figureColumn(
      "wall time",
      (process) => process.wall_ns,
      (nanos, process) => atLeastIf(!process.wall_is_complete, formatTime(nanos)),
    ),
    ...parts.map(({ name, index }) =>
      timeColumn(name, (/** @type {ProcessFigures} */ process) => process.wall[index].ns),
    ),
  ];
  appendTable(parent, { title: "Processes", rows: processes, columns });
}
