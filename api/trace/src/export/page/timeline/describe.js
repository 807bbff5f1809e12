// What is said of a mark: on its bar, in its tooltip and beside the plot.

/** @import { Kind, KindOf, Label, SliceKind } from "page/model/types.js" */
/** @import { Mark } from "page/model/rows.js" */
/** @import { Marks } from "page/model/marks.js" */
import { gapAround, placeOf } from "page/figures/gaps.js";
import {
  atLeastIf,
  atMostIf,
  formatBytes,
  formatCount,
  formatInstant,
  formatRangeName,
  formatTime,
} from "page/format.js";
import { boundReasons, kinds, labels, paths, sites } from "page/model/data.js";
import { sumOf } from "page/numbers.js";
import { formatCounter } from "page/timeline/counters.js";

/** @typedef {[name: string, value: string]} Detail */

/** @type {(kind: Kind) => boolean} */
export function isUpperBound(kind) {
  return kind.type === "slice" && kind.bound !== null;
}

/** @type {(marks: Marks, index: number) => string} */
export function shortNameOf(marks, index) {
  const kind = kinds[marks.kind[index]];
  if (kind.type === "range") {
    return `${formatRangeName(paths[kind.path])} #${marks.column("number")[index]}`;
  }
  if ("label" in kind) {
    return labels[kind.label].short;
  }
  return "name" in kind ? kind.name : kind.type;
}

/**
 * A detail, or none if its value is not known.
 * @type {<T>(name: string, value: T | null, format: (value: T) => string) => Detail[]}
 */
function detailIfKnown(name, value, format) {
  return value === null ? [] : [[name, format(value)]];
}

/** @type {(site: number) => string} */
function formatWholeSite(site) {
  const { file, line, function: name } = sites[site];
  return [file && line ? `${file}:${line}` : file, name && `${name}()`].filter(Boolean).join(" in ");
}

/** @type {(path: number) => string} */
function formatPath(path) {
  const { parent } = paths[path];
  return (parent === null ? "" : `${formatPath(parent)} › `) + formatRangeName(paths[path]);
}

/** @type {(mark: Mark, kind: SliceKind, nanos: number) => Detail[]} */
function sliceDetails({ row: { marks }, index }, { shape, bound, work, site, isForeign }, nanos) {
  const bytes = marks.optionalAt("bytes", index);
  const hasBandwidth = bytes !== null && nanos > 0 && work !== "prefetch";
  return [
    ...detailIfKnown("upper bound", bound, (reason) => boundReasons[reason]),
    ...detailIfKnown("queued", isForeign ? null : marks.column("queued")[index], formatTime),
    ...detailIfKnown(work === "prefetch" ? "asked for" : "size", bytes, formatBytes),
    ...detailIfKnown("bandwidth", hasBandwidth ? bytes / nanos : null, (rate) =>
      atLeastIf(bound !== null, `${rate.toFixed(2)} GB/s`),
    ),
    ...detailIfKnown(
      "launch",
      shape,
      ({ grid, block }) => `grid ${grid.join("×")}, block ${block.join("×")}`,
    ),
    ...detailIfKnown(
      "takes",
      shape,
      (of) => `${of.registers} registers, ${formatBytes(of.localMemory)} local memory`,
    ),
    ...detailIfKnown("range", marks.optionalAt("path", index), formatPath),
    ...detailIfKnown("source", site, formatWholeSite),
  ];
}

/** @type {(mark: Mark, kind: KindOf<"range">) => Detail[]} */
function rangeDetails({ row: { marks }, index }, kind) {
  return [
    ["device time", atMostIf(kind.isUpperBound, formatTime(marks.column("deviceTime")[index]))],
    ["commands", formatCount(marks.column("commands")[index])],
    ...detailIfKnown("inside", paths[kind.path].parent, formatPath),
    ...detailIfKnown("source", kind.site, formatWholeSite),
    ...detailIfKnown("end", kind.hasEnded ? null : "the program never ended it", String),
  ];
}

/** @type {(mark: Mark) => Detail[]} */
function gapDetails({ row, index }) {
  if (row.group.device === null) {
    return [];
  }
  const gap = gapAround(row.group.device, index);
  return [
    ["whole gap", `${formatTime(sumOf(gap.causes, (cause) => cause.ns))} idle`],
    ["between", `${labels[gap.before.label].short} → ${labels[gap.after.label].short}`],
    ["causes", gap.causes.map(({ name, ns }) => `${name} ${formatTime(ns)}`).join(", ")],
    ...detailIfKnown("source", placeOf(gap), String),
  ];
}

/** @type {(mark: Mark, kind: Kind, nanos: number) => Detail[]} */
function detailsOfKind(mark, kind, nanos) {
  const { row, index } = mark;
  switch (kind.type) {
    case "slice":
      return sliceDetails(mark, kind, nanos);
    case "range":
      return rangeDetails(mark, kind);
    case "idle":
      return gapDetails(mark);
    case "call":
      return detailIfKnown("source", kind.site, formatWholeSite);
    case "driverCall":
      return [
        ...detailIfKnown("size", row.marks.optionalAt("bytes", index), formatBytes),
        ...detailIfKnown("allocated at", kind.site, formatWholeSite),
      ];
    case "paging": {
      const amount = row.marks.column("amount")[index];
      const what = kind.isMigration ? formatBytes(amount) : `${formatCount(amount)} faults`;
      return [["amount", `${what} in ${formatTime(row.marks.column("busy")[index])}`]];
    }
    case "reading":
      return detailIfKnown("throttled by", kind.throttle === "none" ? null : kind.throttle, String);
    default:
      return [];
  }
}

/** @type {Partial<Record<Kind["type"], string>>} */
const TITLE_PREFIXES = { call: "Submitting ", wall: "Host: ", idle: "Idle: ", busy: "Device " };

/** @type {(mark: Mark) => {title: string, details: Detail[], kind: Kind, label: Label | null}} */
export function describe(mark) {
  const { row, index } = mark;
  const kind = kinds[row.marks.kind[index]];
  const { from, to } = row.marks.stretchAt(index);
  const name = row.isCounter ? `${row.title}: ${formatCounter(row, index)}` : shortNameOf(row.marks, index);
  const isLastOfMemory = kind.type === "memory" && index === row.marks.count - 1;
  /** @type {Detail[]} */
  const details = [
    ...detailIfKnown("duration", isLastOfMemory ? null : to - from, (nanos) =>
      atMostIf(isUpperBound(kind), formatTime(nanos)),
    ),
    ...detailsOfKind(mark, kind, to - from),
    ["start", formatInstant(from)],
    ["row", row === row.group.rows[0] ? row.title : `${row.group.title}, ${row.title}`],
  ];
  return {
    title: (TITLE_PREFIXES[kind.type] ?? "") + name,
    details,
    kind,
    label: "label" in kind ? labels[kind.label] : null,
  };
}
