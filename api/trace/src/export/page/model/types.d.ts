// What `html.rs` and `timeline.rs` write into the page. All times are nanoseconds from the report's
// origin. A label, a site, a path or a kind is an index into the list of that name.

import type { Bound, GapSide, Named, Report, Site } from "page/model/report.js";

/** The time from `from` up to `to`. */
export interface Stretch {
  from: number;
  to: number;
}

/** The name of a group of slices that are counted together. */
export interface Label extends Named {
  /** A name that fits a column, and differs from all other short names. */
  short: string;
  table: "kernels" | "transfers" | "others";
}

/** A range's name within the same enclosing ranges. A parent comes before its children. */
export interface Path {
  name: string;
  domain: string | null;
  parent: number | null;
}

interface Work {
  label: number;
  site: number | null;
  /** Why the duration is only an upper bound, if it is. */
  bound: Bound | null;
}

export interface SliceKind extends Work {
  type: "slice";
  shape: { grid: number[]; block: number[]; registers: number; localMemory: number } | null;
  work: "kernel" | "copy" | "fill" | "prefetch" | "graph" | "batch" | "host_task" | "native";
  isDeviceTime: boolean;
  isPageable: boolean;
  isForeign: boolean;
  isNative: boolean;
}

export interface ExecutionKind extends Work {
  type: "execution";
  isKernel: boolean;
  isHostTask: boolean;
  isLandmark: boolean;
}

/** All that is known of a mark, apart from its times and the values in its columns. */
export type Kind =
  | SliceKind
  | ExecutionKind
  | { type: "call"; label: number; site: number | null }
  | { type: "driverCall"; name: string; isBuild: boolean; site: number | null }
  | { type: "range"; path: number; site: number | null; hasEnded: boolean; isUpperBound: boolean }
  | { type: "paging"; name: string; isMigration: boolean }
  | { type: "reading"; throttle: string | null; limitMw: number | null; maxClockMhz: number | null }
  | { type: "billed"; label: number; sharers: number; position: number }
  | { type: "wait"; name: string }
  | { type: "wall"; name: string }
  | { type: "idle"; name: string; order: number }
  | { type: "busy"; name: string }
  | { type: "memory" };

export type KindOf<Type extends Kind["type"]> = Extract<Kind, { type: Type }>;

export interface PackedMarks {
  count: number;
  /** The latest end of any of the marks. */
  end: number;
  /** Where each column begins in the inflated archive. */
  offsets: Record<string, number>;
}

export interface PackedRow {
  title: string;
  role: "ranges" | "calls" | "driver" | "waits" | "slices" | "paging" | "memory" | "readings";
  /** The device's number in its process, unless the row is the host's. */
  device: number | null;
  marks: PackedMarks;
}

/** A process's rows, and the pieces of time that `report/pieces.rs` describes. */
export interface PackedProcess {
  rows: PackedRow[];
  devices: { name: string; executions: PackedMarks; idle: PackedMarks }[];
  wall: PackedMarks;
  billed: PackedMarks;
  /** Slices that a filter leaves out by name, but that count for the others' shares. */
  unlisted: PackedMarks;
}

export interface PackedTimeline {
  /** In the order of the report's processes. A summary has none. */
  processes: PackedProcess[];
  kinds: Kind[];
  sites: Site[];
  paths: Path[];
  boundReasons: Record<Bound, string>;
  /** If the page had no room for some marks, the earliest time in any of those. */
  completeUntil: number | null;
}

/** What the timeline shows for a finding. `start` and `end` are on the report's clock. */
export type TimelineTarget =
  | { gaps: { before: GapSide; after: GapSide } }
  | { kernel: string }
  | { pageableCopies: number }
  | { builds: number }
  | { time: { start: number; end: number } };

export interface PageData {
  report: Report;
  labels: Label[];
  /** One for each of the report's findings. */
  targets: (TimelineTarget | null)[];
  timeline: PackedTimeline;
}
