// The first tab: the wall time, the longest work, the idle time and the waits, each as bars.

/** @import { Figures, Named, Part } from "page/model/report.js" */
/** @import { Query } from "page/model/query.js" */
import { append, appendButton, appendSection } from "page/dom.js";
import { atMostIf, formatPercent, formatTime } from "page/format.js";
import { GREY, labelColour, partColour } from "page/model/colours.js";
import { allLines, hasBounds, labelOf, labels } from "page/model/data.js";
import { hasTimeline } from "page/model/rows.js";
import { labelQuery } from "page/model/query.js";
import { addTo, maxOf, sumOf } from "page/numbers.js";
import { formatMeanWall } from "page/panels/heading.js";
import { findInSelection } from "page/timeline/actions.js";

/** The most labels in a chart. The time of all further labels becomes one more bar. */
const MAX_BARS = 9;

/** @typedef {{name: string, hint?: string, colour: string, nanos: number, isBound?: boolean, query?: Query}} Bar */

/** @type {(parent: Element, title: string, total: string, bars: Bar[]) => void} */
function appendChart(parent, title, total, bars) {
  const section = appendSection(parent, title);
  append(section.children[0], "span", total, { class: "total" });
  const shown = bars.filter((bar) => bar.nanos > 0);
  const totalNanos = sumOf(shown, (bar) => bar.nanos);
  const longest = maxOf(shown, (bar) => bar.nanos);
  const chart = append(section, "div", "", { class: "bars" });
  for (const { name, hint = name, colour, nanos, isBound = false, query } of shown) {
    const row =
      query === undefined || !hasTimeline
        ? append(chart, "div", "", { title: hint })
        : appendButton(chart, "", () => findInSelection(query), { title: hint });
    append(row, "span", name);
    append(row, "span", atMostIf(isBound, formatTime(nanos)));
    append(row, "span", formatPercent(nanos / totalNanos), { class: "faint" });
    append(row, "i", "", { style: `width: ${(100 * nanos) / longest}%; background: ${colour}` });
  }
}

/** @type {(row: Named, nanos: number) => Bar} */
function labelBar(row, nanos) {
  const label = labelOf(row);
  if (label === undefined) {
    return { name: row.name, colour: GREY, nanos };
  }
  return {
    name: labels[label].short,
    hint: row.name,
    colour: labelColour(label),
    nanos,
    query: labelQuery(label),
  };
}

/** @type {(bars: Bar[]) => Bar[]} */
function withRestAsOne(bars) {
  const rest = bars.slice(MAX_BARS);
  if (rest.length < 2) {
    return bars;
  }
  const isBound = rest.some((bar) => bar.isBound);
  return [
    ...bars.slice(0, MAX_BARS),
    { name: `${rest.length} others`, colour: GREY, nanos: sumOf(rest, (bar) => bar.nanos), isBound },
  ];
}

/**
 * A bar for each name that the parts have.
 * @type {(parts: Part[], role: "wall" | "idle", divisor: number) => Bar[]}
 */
function partBars(parts, role, divisor) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  parts.forEach(({ name, ns }) => addTo(totals, name, ns));
  return [...totals].map(([name, nanos]) => {
    const query = { title: role === "idle" ? `idle: ${name}` : name, roles: [role], kind: { name } };
    return { name, colour: partColour(name), nanos: nanos / divisor, query };
  });
}

/** @type {(parent: Element, figures: Figures) => void} */
export function fillOverview(parent, figures) {
  const { processes, waits } = figures;
  const charts = append(parent, "div", "", { class: "charts" });

  const wall = formatMeanWall(processes);
  const wallBars = partBars(
    processes.flatMap((process) => process.wall),
    "wall",
    processes.length,
  );
  appendChart(charts, processes.length > 1 ? "Mean wall time" : "Wall time", wall, wallBars);

  const lines = allLines(figures)
    .filter((line) => line.device_ns > 0)
    .sort((first, second) => second.device_ns - first.device_ns);
  const work = atMostIf(lines.some(hasBounds), formatTime(sumOf(lines, (line) => line.device_ns)));
  const workBars = lines.map((line) => ({ ...labelBar(line, line.device_ns), isBound: hasBounds(line) }));
  appendChart(charts, "Device time", work, withRestAsOne(workBars));

  const idle = processes.flatMap((process) => process.devices).flatMap((device) => device.idle);
  const idleBars = partBars(idle, "idle", 1).sort((first, second) => second.nanos - first.nanos);
  if (idleBars.length > 0) {
    appendChart(charts, "Device idle for", formatTime(sumOf(idle, (part) => part.ns)), idleBars);
  }

  const waitBars = withRestAsOne(waits.rows.map((row) => labelBar(row, row.blocked_ns)));
  waitBars.push({
    name: "with none of its work running",
    colour: partColour("blocked"),
    nanos: waits.unexplained_ns,
    query: { title: "all waits", roles: ["waits"] },
  });
  appendChart(charts, "Host blocked for", formatTime(waits.total_ns), waitBars);
}
