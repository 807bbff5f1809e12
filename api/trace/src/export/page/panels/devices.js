// The tab of devices.

/** @import { Device, Figures } from "page/model/report.js" */
/** @import { Column } from "page/panels/table.js" */
import { atMostIf, formatCount, formatPercent, formatTime, marked } from "page/format.js";
import { hasBounds, report } from "page/model/data.js";
import { appendTable, figureColumn, timeColumn } from "page/panels/table.js";
import { goToProcess } from "page/timeline/actions.js";

/** @typedef {Device & {process: string}} DeviceLine */

/** @type {(device: Device) => boolean} */
function mayBeLessBusy(device) {
  return device.min_busy_ns < device.busy_ns;
}

/** @type {(device: Device) => boolean} */
function mayBeMoreBusy(device) {
  return device.max_busy_ns > device.busy_ns;
}

/**
 * Marks a figure that grows with the busy time of some devices, as far as that time is uncertain.
 * @type {(devices: Device[], figure: string) => string}
 */
export function asBusy(devices, figure) {
  return marked(devices.some(mayBeLessBusy), devices.some(mayBeMoreBusy), figure);
}

/** @type {Column<DeviceLine>} */
const DEVICE_COLUMN = {
  heading: "device",
  text: (row) => `${report.processes.length > 1 ? `${row.process}: ` : ""}${row.name} (${row.id})`,
  onClick: (row) => goToProcess(row.process),
};

/** @type {(heading: string, value: (row: DeviceLine) => number | null | undefined, unit: string) => Column<DeviceLine>} */
function wholeColumn(heading, value, unit) {
  return figureColumn(
    heading,
    (row) => value(row) ?? null,
    (figure) => `${formatCount(figure)} ${unit}`,
  );
}

/** @type {Column<DeviceLine>[]} */
const POWER = [
  DEVICE_COLUMN,
  timeColumn("read for", ({ power }) => power?.sampled_ns ?? null),
  wholeColumn("energy", ({ power }) => power?.energy_j, "J"),
  wholeColumn("mean", ({ power }) => power?.mean_w, "W"),
  wholeColumn("peak", ({ power }) => power?.max_w, "W"),
  wholeColumn("limit", ({ power }) => power?.limit_w, "W"),
  wholeColumn("clock", ({ power }) => power?.mean_clock_mhz, "MHz"),
  wholeColumn("highest possible", ({ power }) => power?.clock_limit_mhz, "MHz"),
  {
    heading: "throttled",
    text: ({ power }) =>
      Object.entries(power?.throttled_by ?? {})
        .sort()
        .map(([cause, nanos]) => `${formatTime(nanos)} by ${cause}`)
        .join(", "),
  },
];

/** @type {(parent: Element, figures: Figures) => void} */
export function fillDevices(parent, { processes, kernels }) {
  const rows = processes.flatMap(({ title, devices }) =>
    devices.map((device) => ({ ...device, process: title })),
  );
  const hasKernelBounds = kernels.some(hasBounds);
  /** @type {Column<DeviceLine>[]} */
  const columns = [
    DEVICE_COLUMN,
    // Batches hide both their kernels and their idle gaps.
    {
      heading: "use",
      value: (row) => row.use,
      text: (row) => (row.use === null ? "unknown" : asBusy([row], formatPercent(row.use))),
      hasBar: true,
    },
    figureColumn(
      "busy",
      (row) => row.busy_ns,
      (nanos, row) => asBusy([row], formatTime(nanos)),
    ),
    figureColumn(
      "idle",
      (row) => row.idle_ns,
      (nanos, row) => marked(mayBeMoreBusy(row), mayBeLessBusy(row), formatTime(nanos)),
    ),
    figureColumn(
      "kernel",
      (row) => row.kernel_ns,
      (nanos, row) =>
        row.use === null ? "unknown" : atMostIf(hasKernelBounds && mayBeLessBusy(row), formatTime(nanos)),
    ),
    timeColumn("first", (row) => row.first_ns),
    timeColumn("last", (row) => row.last_ns),
  ];
  appendTable(parent, { title: "Devices", rows, columns });
  appendTable(parent, { title: "Power", rows: rows.filter((row) => row.power !== null), columns: POWER });
}
