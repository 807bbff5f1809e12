// The run's processes, devices and rows. A row is one line of the timeline. The rows of a host or of
// a device are a group, whose first row sums the others up.

/** @import { PackedRow, PackedProcess, Stretch } from "page/model/types.js" */
import { kinds, packedProcesses, report } from "page/model/data.js";
import { kindsAs, Marks } from "page/model/marks.js";
import { maxOf, minOf } from "page/numbers.js";

/** @typedef {Exclude<PackedRow["role"], "readings"> | "wall" | "busy" | "idle" | "power" | "clock"} Role */
/** @typedef {{id: number, name: string, executions: Marks, idle: Marks, readings?: Marks}} DeviceMarks */
/** @typedef {{wall: Marks, billed: Marks, unlisted: Marks, devices: DeviceMarks[]}} ProcessMarks */
/** @typedef {{title: string, hint: string, process: number, device: DeviceMarks | null, rows: Row[]}} Group */
/** @typedef {{row: Row, index: number}} Mark */

const BUSY_KIND = kinds.push({ type: "busy", name: "busy" }) - 1;

/** @type {Row[]} From top to bottom. */
export const rows = [];
/** @type {Group[]} */
export const groups = [];

export class Row {
  /** @type {Marks | undefined} */
  #marks;
  #makeMarks;

  /**
   * @param {Group} group
   * @param {Role} role
   * @param {string} title
   * @param {() => Marks} makeMarks
   */
  constructor(group, role, title, makeMarks) {
    /** The row's index in `rows`. */
    this.id = rows.length;
    this.group = group;
    this.role = role;
    this.title = title;
    /** Whether the row is a graph of a value, and not a line of bars. */
    this.isCounter = role === "memory" || role === "power" || role === "clock";
    this.#makeMarks = makeMarks;
  }

  get marks() {
    this.#marks ??= this.#makeMarks();
    return this.#marks;
  }
}

/** @type {(group: Group, role: Role, title: string, makeMarks: () => Marks) => void} */
function addRow(group, role, title, makeMarks) {
  const row = new Row(group, role, title, makeMarks);
  rows.push(row);
  group.rows.push(row);
}

/**
 * The union of the executions that count as a device's time.
 * @type {(executions: Marks) => Marks}
 */
function busyTimes({ start, end, kind, count }) {
  const executionKinds = kindsAs("execution");
  const starts = new Float64Array(count);
  const ends = new Float64Array(count);
  let last = -1;
  for (let index = 0; index < count; index++) {
    if (executionKinds[kind[index]].bound === "host_time") {
      continue;
    }
    if (last < 0 || start[index] > ends[last]) {
      last++;
      starts[last] = start[index];
    }
    ends[last] = Math.max(ends[last], end[index]);
  }
  return new Marks(last + 1, (name) => {
    if (name === "kind") {
      return new Float64Array(last + 1).fill(BUSY_KIND);
    }
    return (name === "start" ? starts : ends).subarray(0, last + 1);
  });
}

/** @type {(group: Group, packedRows: PackedRow[]) => void} */
function addPackedRows(group, packedRows) {
  for (const { role, title, marks: packed } of packedRows) {
    const marks = Marks.unpack(packed);
    if (role !== "readings") {
      addRow(group, role, title, () => marks);
    } else if (group.device !== null) {
      group.device.readings = marks;
      for (const sensor of /** @type {const} */ (["power", "clock"])) {
        if (marks.column(sensor).some((stored) => stored > 0)) {
          addRow(group, sensor, sensor, () => marks);
        }
      }
    }
  }
}

/** @type {(packed: PackedProcess, process: number) => ProcessMarks} */
function unpackProcess(packed, process) {
  const { title, host } = report.processes[process];
  const prefix = report.processes.length > 1 ? `${title} ` : "";
  /** @type {(name: string, hint: string, device: DeviceMarks | null) => Group} */
  const addGroup = (name, hint, device) => {
    const group = { title: prefix + name, hint, process, device, rows: [] };
    groups.push(group);
    return group;
  };
  /** @type {(device: number | null) => PackedRow[]} */
  const rowsOf = (device) => packed.rows.filter((row) => row.device === device);

  const wall = Marks.unpack(packed.wall);
  const hostGroup = addGroup("host", `${title} on ${host}`, null);
  addRow(hostGroup, "wall", hostGroup.title, () => wall);
  addPackedRows(hostGroup, rowsOf(null));

  const devices = packed.devices.map(({ name, executions, idle }, id) => {
    const device = { id, name, executions: Marks.unpack(executions), idle: Marks.unpack(idle) };
    if (rowsOf(id).some((row) => row.role !== "readings") || executions.count > 0) {
      const group = addGroup(`device ${id}`, name, device);
      addRow(group, "busy", group.title, () => busyTimes(device.executions));
      addPackedRows(
        group,
        rowsOf(id).filter(({ role }) => role === "slices"),
      );
      if (idle.count > 0) {
        addRow(group, "idle", "idle", () => device.idle);
      }
      addPackedRows(
        group,
        rowsOf(id).filter(({ role }) => role !== "slices"),
      );
    }
    return device;
  });
  return { wall, devices, billed: Marks.unpack(packed.billed), unlisted: Marks.unpack(packed.unlisted) };
}

/** In the order of the report's processes. */
export const processMarks = packedProcesses.map(unpackProcess);

/** False for a summary, which has no single commands to draw. */
export const hasTimeline = rows.length > 0;

/** @type {() => Stretch} */
function findExtent() {
  // A page of a part of a run has the memory of the whole run.
  const isTimed = (/** @type {{role: string}} */ { role }) => role !== "memory";
  const lists = packedProcesses.flatMap((process) => [
    process.wall,
    ...process.rows.filter(isTimed).map((row) => row.marks),
  ]);
  const to = Math.max(
    1000,
    maxOf(lists, (list) => list.end),
  );
  if (report.filter === null) {
    return { from: 0, to };
  }
  const first = minOf(rows.filter(isTimed), ({ marks }) => marks.start[0] ?? Infinity);
  return { from: Math.max(0, Math.min(first, to - 1000)), to };
}

/** The time that the timeline can show. */
export const extent = findExtent();

/** @type {(role: Role) => Row[]} */
export function rowsWithRole(role) {
  return rows.filter((row) => row.role === role);
}

/**
 * For a slice, the call that submitted it. For a call, its slice, or the first of them.
 * @type {(mark: Mark) => Mark | null}
 */
export function counterpartOf({ row, index }) {
  if (row.role !== "slices" && row.role !== "calls") {
    return null;
  }
  const command = row.marks.column("command")[index];
  for (const other of rowsWithRole(row.role === "slices" ? "calls" : "slices")) {
    const found =
      other.group.process === row.group.process ? other.marks.column("command").indexOf(command) : -1;
    if (found >= 0) {
      return { row: other, index: found };
    }
  }
  return null;
}
