// The data that the page was written with.

/** @import { Figures, Line, Named, ProcessFigures, RangeLine, Site } from "page/model/report.js" */
/** @import { PageData } from "page/model/types.js" */
import { byId } from "page/dom.js";
import { sumOf } from "page/numbers.js";

/**
 * The text of an element. The element is removed, so that the browser can free the text.
 * @type {(id: string) => string}
 */
function takeText(id) {
  const element = byId(id);
  element.remove();
  return element.textContent;
}

/** @type {(base64: string) => Uint8Array<ArrayBuffer>} */
function decodeBase64(base64) {
  if ("fromBase64" in Uint8Array && typeof Uint8Array.fromBase64 === "function") {
    return Uint8Array.fromBase64(base64);
  }
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) {
    bytes[index] = text.charCodeAt(index);
  }
  return bytes;
}

/** @type {(deflated: Uint8Array<ArrayBuffer>) => Promise<Uint8Array>} */
async function inflate(deflated) {
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate-raw"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @type {PageData} */
const data = JSON.parse(takeText("data"));
export const { report, labels, targets } = data;
export const { processes: packedProcesses, kinds, sites, paths, boundReasons, completeUntil } = data.timeline;

/** The columns of all marks. */
export const archive = await inflate(decodeBase64(takeText("columns")));

/**
 * Makes a function that finds the index of a list's entry, given anything that has the same key.
 * @type {<T>(list: T[], keyOf: (entry: T) => unknown[]) => (entry: T) => number | undefined}
 */
function indexBy(list, keyOf) {
  const indices = new Map(list.map((entry, index) => [JSON.stringify(keyOf(entry)), index]));
  return (entry) => indices.get(JSON.stringify(keyOf(entry)));
}

/** Two kernels can have one name, and Kokkos can give one kernel two names. */
export const labelOf = indexBy(/** @type {Named[]} */ (labels), ({ name, symbol }) => [name, symbol ?? null]);
export const labelWithShortName = indexBy(
  labels.map((label) => label.short),
  (name) => [name],
);
export const siteOf = indexBy(/** @type {Site[]} */ (sites), (site) => [site.function, site.file, site.line]);
const pathOf = indexBy(paths, (path) => [path.parent, path.domain, path.name]);

/**
 * The path of each line of a table of ranges, or -1 for a line that has no marks.
 * @type {(lines: RangeLine[]) => number[]}
 */
export function pathsOf(lines) {
  /** @type {number[]} */
  const found = [];
  for (const { name, domain, parent } of lines) {
    found.push(pathOf({ name, domain, parent: parent === null ? null : found[parent] }) ?? -1);
  }
  return found;
}

/**
 * The lines of all three tables of work.
 * @type {(figures: Pick<Figures, "kernels" | "transfers" | "others">) => Line[]}
 */
export function allLines({ kernels, transfers, others }) {
  return [...kernels, ...transfers, ...others];
}

/**
 * Whether some durations of a line are only upper bounds.
 * @type {(line: Line) => boolean}
 */
export function hasBounds(line) {
  return line.exact_count < line.count;
}

/** @type {(processes: ProcessFigures[]) => number} */
export function meanWallNanos(processes) {
  return sumOf(processes, (process) => process.wall_ns) / processes.length;
}
