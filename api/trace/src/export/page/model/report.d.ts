// The keys of `urtick report --json` that the page reads. `api/trace/src/report` says what they mean.

export type Bound = "contended" | "held_up" | "host_time" | "batch";

export interface Site {
  function?: string | null;
  file?: string | null;
  line?: number | null;
}

export interface Named {
  name: string;
  symbol?: string | null;
}

export interface Part {
  name: string;
  ns: number;
}

export interface Size {
  count: number;
  mean_bytes: number;
  gb_per_s?: number;
}

export interface Line extends Named {
  short_name: string;
  count: number;
  total_ns: number;
  share: number | null;
  mean_ns: number;
  median_ns: number;
  p95_ns: number;
  min_ns: number;
  max_ns: number;
  queued_ns: number;
  device_ns: number;
  exact_count: number;
  upper_bounds: Partial<Record<Bound, number>>;
  native_count: number;
  foreign_count: number;
  unknown_bytes_count: number;
  bytes_are_upper_bound: boolean;
  bytes?: number;
  gb_per_s?: number;
  sizes?: Size[];
  sites: (Site & { count: number; total_ns: number })[];
}

export interface KernelLine extends Line {
  paging: { faults: number; fault_ns: number; migrated_bytes: number } | null;
  groups: number | null;
  group_size: number | null;
  registers: number | null;
  local_memory: number | null;
  private_memory: number | null;
  occupancy: number | null;
  occupancy_limit: string | null;
  grid_occupancy: number | null;
}

export interface PagingLine {
  name: string;
  faults: number | null;
  bytes: number | null;
  total_ns: number;
  gb_per_s: number | null;
}

export interface RangeLine {
  name: string;
  domain: string | null;
  parent: number | null;
  depth: number;
  count: number;
  host_ns: number;
  median_ns: number;
  commands: number | null;
  device_ns: number | null;
  device_is_upper_bound: boolean;
  sites: Line["sites"];
  slowest: { number: number; process: number; start_ns: number; host_ns: number; device_ns: number | null };
}

export interface GapSide {
  name: string;
  short_name: string;
  site: Site | null;
}

export interface GapLine {
  before: GapSide;
  after: GapSide;
  place: string | null;
  count: number;
  total_ns: number;
  max_ns: number;
  causes: Part[];
}

export interface Power {
  sampled_ns: number;
  energy_j: number | null;
  mean_w: number | null;
  max_w: number | null;
  limit_w: number | null;
  mean_clock_mhz: number | null;
  clock_limit_mhz: number | null;
  throttled_by: Record<string, number>;
}

export interface Device {
  id: number;
  name: string;
  first_ns: number;
  last_ns: number;
  busy_ns: number;
  min_busy_ns: number;
  max_busy_ns: number;
  idle_ns: number;
  kernel_ns: number;
  use: number | null;
  idle: Part[];
  power: Power | null;
}

export interface Usage {
  name: string;
  count: number;
  total_bytes: number;
  peak_bytes: number;
  total_ns: number;
  never_freed: { bytes: number } | null;
}

export interface ProcessFigures {
  title: string;
  rank: number | null;
  wall_ns: number;
  wall_is_complete: boolean;
  wall: Part[];
  blocked_ns: number;
  devices: Device[];
}

export interface Process extends ProcessFigures {
  program: string;
  host: string;
  uncertainty_ns: number;
  corrections: number;
  unusable_records: Record<string, number>;
  devices: (Device & { timers: { timer: string }[] })[];
  memory: { heaps: Usage[]; sites: (Usage & Site)[] };
}

export interface Waits {
  total_ns: number;
  rows: (Named & { blocked_ns: number })[];
  unexplained_ns: number;
}

export interface Spread extends Named {
  mean_ns: number;
  max_ns: number;
  ratio: number;
  slowest: string;
}

export interface SlowCause extends Named {
  kind: string;
  short_name: string;
  ns: number;
  median_ns: number;
}

export interface SlowestRank {
  rank: number;
  stands_out: boolean;
  causes: SlowCause[];
  others_wait_in: SlowCause | null;
  text: string;
}

export interface Finding {
  kind: string;
  text: string;
  advice: string;
  saving_ns: number;
  place: string | null;
}

/** The part of a report that the page can work out for any stretch of time. */
export interface Figures {
  processes: ProcessFigures[];
  kernels: Line[];
  transfers: Line[];
  others: Line[];
  paging: PagingLine[];
  ranges: RangeLine[];
  waits: Waits;
  gaps: GapLine[];
  imbalance: { busy: Spread; kernels: Spread[] } | null;
}

export interface Report extends Figures {
  level: string;
  clock: string;
  origin_ns: number;
  filter: string | null;
  processes: Process[];
  kernels: KernelLine[];
  slowest_rank: SlowestRank | null;
  findings: Finding[];
  warnings: string[];
  timers: string[];
  notes: string[];
}
