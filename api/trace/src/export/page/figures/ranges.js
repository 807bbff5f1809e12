// The table of ranges for a stretch of time. An instance that has any time within the stretch counts
// as a whole.

/** @import { RangeLine } from "page/model/report.js" */
/** @import { Stretch } from "page/model/types.js" */
import { paths, sites } from "page/model/data.js";
import { rowsWithRole } from "page/model/rows.js";
import { kindsAs } from "page/model/marks.js";
import { entryOf, percentile, sumOf } from "page/numbers.js";

/** @typedef {RangeLine["slowest"] & {device_ns: number, site: number | null, commands: number, hasEnded: boolean, isUpperBound: boolean}} Instance */

/** @type {(times: {host_ns: number, device_ns: number | null}) => number} */
function weightOf({ host_ns, device_ns }) {
  return Math.max(host_ns, device_ns ?? 0);
}

/** @type {(stretch: Stretch) => Map<number, Instance[]>} */
function instancesByPath(stretch) {
  const rangeKinds = kindsAs("range");
  /** @type {Map<number, Instance[]>} */
  const instances = new Map();
  for (const { marks, group } of rowsWithRole("ranges")) {
    const { start, end, kind } = marks;
    const [numbers, commands, deviceTimes] = ["number", "commands", "deviceTime"].map((name) =>
      marks.column(name),
    );
    marks.forEachIn(stretch, (index) => {
      const { path, site, hasEnded, isUpperBound } = rangeKinds[kind[index]];
      entryOf(instances, path, () => []).push({
        number: numbers[index],
        process: group.process,
        start_ns: Math.max(0, start[index]),
        host_ns: end[index] - start[index],
        device_ns: deviceTimes[index],
        commands: commands[index],
        site,
        hasEnded,
        isUpperBound,
      });
    });
  }
  return instances;
}

/** @type {(instances: Instance[]) => RangeLine["sites"]} */
function sitesOf(instances) {
  /** @type {Map<number, RangeLine["sites"][number]>} */
  const lines = new Map();
  for (const { site, host_ns } of instances) {
    if (site !== null) {
      const line = entryOf(lines, site, () => ({ ...sites[site], count: 0, total_ns: 0 }));
      line.count++;
      line.total_ns += host_ns;
    }
  }
  return [...lines.values()].sort((first, second) => second.total_ns - first.total_ns);
}

/**
 * An instance that never ended is the slowest only if none ended.
 * @type {(path: number, instances: Instance[]) => RangeLine}
 */
function lineOf(path, instances) {
  const ended = instances.filter((instance) => instance.hasEnded);
  const { number, process, start_ns, host_ns, device_ns } = (ended.length > 0 ? ended : instances).reduce(
    (slowest, next) => (weightOf(next) > weightOf(slowest) ? next : slowest),
  );
  return {
    name: paths[path].name,
    domain: paths[path].domain,
    parent: null,
    depth: 0,
    count: instances.length,
    host_ns: sumOf(instances, (instance) => instance.host_ns),
    median_ns: percentile(Float64Array.from(instances, (instance) => instance.host_ns).sort(), 50),
    commands: sumOf(instances, (instance) => instance.commands),
    device_ns: sumOf(instances, (instance) => instance.device_ns),
    device_is_upper_bound: instances.some((instance) => instance.isUpperBound),
    sites: sitesOf(instances),
    slowest: { number, process, start_ns, host_ns, device_ns },
  };
}

/**
 * Each line comes before those inside it. Lines with one parent come by falling time.
 * @type {(stretch: Stretch) => RangeLine[]}
 */
export function rangesIn(stretch) {
  /** @type {Map<number | null, {path: number, line: RangeLine}[]>} */
  const children = new Map();
  for (const [path, instances] of instancesByPath(stretch)) {
    entryOf(children, paths[path].parent, () => []).push({ path, line: lineOf(path, instances) });
  }

  /** @type {RangeLine[]} */
  const lines = [];
  /** @type {(parentPath: number | null, parent: number | null, depth: number) => void} */
  const list = (parentPath, parent, depth) => {
    const inner = children.get(parentPath) ?? [];
    for (const { path, line } of inner.sort(
      (first, second) => weightOf(second.line) - weightOf(first.line),
    )) {
      lines.push({ ...line, parent, depth });
      list(path, lines.length - 1, depth + 1);
    }
  };
  list(null, null, 0);
  return lines;
}
