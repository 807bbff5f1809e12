// Figures and names as people read them, and times as people type them.

/** @import { Site } from "page/model/report.js" */

/**
 * Writes a value in the largest of `units` that it reaches once it is rounded. Each unit is `step`
 * times the previous.
 * @type {(value: number, step: number, units: string[]) => string}
 */
function formatScaled(value, step, units) {
  let unit = 0;
  while (Math.round(value) >= step && unit < units.length - 1) {
    value /= step;
    unit++;
  }
  // From these values on, more decimals would give 100.0 and 10.00.
  let decimals = 2;
  if (unit === 0 || value >= 99.95) {
    decimals = 0;
  } else if (value >= 9.995) {
    decimals = 1;
  }
  return `${value.toFixed(decimals)} ${units[unit]}`;
}

/** @type {(nanos: number) => string} */
export function formatTime(nanos) {
  return formatScaled(nanos, 1000, ["ns", "µs", "ms", "s"]);
}

/**
 * Writes a moment to the nanosecond, in a form that `--from` and `--to` take.
 * @type {(nanos: number) => string}
 */
export function formatInstant(nanos) {
  return `${(nanos / 1e6).toFixed(6).replace(/\.?0+$/, "")}ms`;
}

/** @type {Record<string, number>} */
const NANOS_PER_UNIT = { ns: 1, us: 1e3, ms: 1e6, s: 1e9, min: 60e9, h: 3600e9 };

/**
 * Reads a time as `--from` does, such as `1.5s` or `200 MS`. Without a unit it is seconds.
 * @type {(text: string) => number | null}
 */
export function parseTime(text) {
  // The page writes the micro sign, and some keyboards have the Greek letter instead.
  const plain = text
    .trim()
    .replace(/[\u00b5\u03bc]/, "u")
    .toLowerCase();
  const parts = /^(\+?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*(ns|us|ms|s|min|h)?$/.exec(plain);
  if (parts === null) {
    return null;
  }
  const nanos = Math.round(Number(parts[1]) * NANOS_PER_UNIT[parts[2] ?? "s"]);
  return Number.isFinite(nanos) ? nanos : null;
}

/** @type {(count: number) => string} */
export function formatBytes(count) {
  return formatScaled(count, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
}

const WHOLE_NUMBERS = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @type {(count: number) => string} */
export function formatCount(count) {
  return WHOLE_NUMBERS.format(count);
}

/** @type {(fraction: number) => string} */
export function formatPercent(fraction) {
  return `${(100 * fraction).toFixed(1)}%`;
}

/**
 * Marks a figure whose true value may be less, more, or either.
 * @type {(mayBeLess: boolean, mayBeMore: boolean, figure: string) => string}
 */
export function marked(mayBeLess, mayBeMore, figure) {
  if (mayBeLess) {
    return `${mayBeMore ? "~" : "≤"} ${figure}`;
  }
  return mayBeMore ? `≥ ${figure}` : figure;
}

/** @type {(isBound: boolean, figure: string) => string} */
export function atMostIf(isBound, figure) {
  return marked(isBound, false, figure);
}

/** @type {(isBound: boolean, figure: string) => string} */
export function atLeastIf(isBound, figure) {
  return marked(false, isBound, figure);
}

/**
 * Writes a place in the source code as the text report does.
 * @type {(site: Site) => string}
 */
export function formatSite(site) {
  const fileName = site.file?.split("/").at(-1);
  if (fileName !== undefined && site.line) {
    return `${fileName}:${site.line}`;
  }
  return site.function ? `${site.function}()` : (fileName ?? "unknown");
}

/** @type {(range: {name: string, domain: string | null}) => string} */
export function formatRangeName({ name, domain }) {
  return domain === null ? name : `${domain}: ${name}`;
}
