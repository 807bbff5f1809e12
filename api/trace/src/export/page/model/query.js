// Finds the marks that a search, a row of a table or a finding stands for.

/** @import { GapSide } from "page/model/report.js" */
/** @import { Kind, Stretch } from "page/model/types.js" */
/** @import { Row, Mark, Role } from "page/model/rows.js" */
/** @import { Marks } from "page/model/marks.js" */
import { forEachGap, neighboursOf, neighboursOfLine } from "page/figures/gaps.js";
import { formatRangeName, formatSite } from "page/format.js";
import { kinds, labels, paths, sites } from "page/model/data.js";
import { rows } from "page/model/rows.js";
import { ALL_TIME } from "page/model/marks.js";
import { firstAbove, sumOf } from "page/numbers.js";

/**
 * A mark matches if it meets every condition that is set. A query is plain data, so that the URL can
 * hold it.
 * @typedef {object} Query
 * @property {string} title What is looked for, in a few words.
 * @property {Role[]} roles The sorts of row to look on.
 * @property {string} [text] A part of the mark's name, symbol or site, in any letter case.
 * @property {Record<string, unknown>} [kind] Values that the mark's kind has to have.
 * @property {string} [place] The site, as `formatSite` writes it.
 * @property {number} [inPath] A slice was submitted in this range, or in one inside it.
 * @property {number | null} [atPath] A slice was submitted in this range and in none inside it.
 * @property {number[]} [neighbours] On a row of idle time, the gaps with these `neighboursOf`.
 * @property {number} [minBytes]
 * @property {number} [minNanos]
 * @property {number} [process]
 * @property {Stretch} [during]
 */

/**
 * The matches on one row. Both lists are subsets of the row's marks. A gap has many marks, of which
 * one is a stop. Any other mark that is shown is a stop too.
 * @typedef {{shown: Marks, stops: Marks}} RowMatches
 */

/**
 * The names by which a search finds a mark.
 * @type {(kind: Kind) => string[]}
 */
function namesOf(kind) {
  const names = "name" in kind ? [kind.name] : [];
  if (kind.type === "range") {
    names.push(formatRangeName(paths[kind.path]));
  }
  if ("label" in kind) {
    const { name, short, symbol } = labels[kind.label];
    names.push(name, short, symbol ?? "");
  }
  if ("site" in kind && kind.site !== null) {
    names.push(formatSite(sites[kind.site]));
  }
  return names;
}

/** @type {(query: Query) => boolean[]} */
function matchKinds({ text, place, kind: wanted = {} }) {
  const lowercase = text?.toLowerCase();
  return kinds.map((kind) => {
    const fields = /** @type {Record<string, unknown>} */ (kind);
    const site = "site" in kind ? kind.site : null;
    return (
      Object.entries(wanted).every(([key, value]) => fields[key] === value) &&
      (place === undefined || (site !== null && formatSite(sites[site]) === place)) &&
      (lowercase === undefined || namesOf(kind).some((name) => name.toLowerCase().includes(lowercase)))
    );
  });
}

/** @type {(path: number | null, ancestor: number) => boolean} */
function liesIn(path, ancestor) {
  return path !== null && (path === ancestor || liesIn(paths[path].parent, ancestor));
}

/** @type {(marks: Marks, query: Query, isKindWanted: boolean[]) => RowMatches} */
function matchMarks(marks, { inPath, atPath, minBytes, minNanos = 0, during = ALL_TIME }, isKindWanted) {
  const { kind, start, end } = marks;
  /** @type {number[]} */
  const indices = [];
  marks.forEachIn(during, (index) => {
    const isMatch =
      isKindWanted[kind[index]] &&
      end[index] - start[index] >= minNanos &&
      (minBytes === undefined || (marks.optionalAt("bytes", index) ?? 0) >= minBytes) &&
      (inPath === undefined || liesIn(marks.optionalAt("path", index), inPath)) &&
      (atPath === undefined || marks.optionalAt("path", index) === atPath);
    if (isMatch) {
      indices.push(index);
    }
  });
  const subset = marks.subset(indices);
  return { shown: subset, stops: subset };
}

/** @type {(row: Row, neighbours: number[], during: Stretch) => RowMatches} */
function matchGaps({ marks, group }, neighbours, during) {
  /** @type {number[]} */
  const shown = [];
  /** @type {number[]} */
  const firsts = [];
  /** @type {number[]} */
  const idleTimes = [];
  if (group.device !== null) {
    forEachGap(group.device, during, (gap) => {
      if (neighboursOf(gap).every((value, index) => value === neighbours[index])) {
        firsts.push(gap.firstPiece);
        idleTimes.push(marks.covered[gap.endPiece] - marks.covered[gap.firstPiece]);
        for (let piece = gap.firstPiece; piece < gap.endPiece; piece++) {
          shown.push(piece);
        }
      }
    });
  }
  // A stop is as long as its gap's idle time, so that the longest stop is the longest gap.
  const stops = marks.subset(firsts);
  stops.end.set(idleTimes.map((nanos, index) => stops.start[index] + nanos));
  return { shown: marks.subset(shown), stops };
}

/** The matches of a query. They are in the order of their starts, and then of their rows. */
export class Matches {
  /** @param {Query} query */
  constructor(query) {
    const { roles, process, neighbours, during = ALL_TIME } = query;
    const isKindWanted = matchKinds(query);
    this.query = query;
    /** @type {Map<Row, RowMatches>} */
    this.byRow = new Map();
    for (const row of rows) {
      if (roles.includes(row.role) && (process ?? row.group.process) === row.group.process) {
        const found = neighbours
          ? matchGaps(row, neighbours, during)
          : matchMarks(row.marks, query, isKindWanted);
        if (found.stops.count > 0) {
          this.byRow.set(row, found);
        }
      }
    }
    const allStops = [...this.byRow.values()].map((found) => found.stops);
    this.count = sumOf(allStops, (stops) => stops.count);
    this.nanos = sumOf(allStops, (stops) => stops.covered[stops.count]);
  }

  /**
   * How many of a row's stops come before a mark, which may be on any row.
   * @type {(row: Row, stops: Marks, mark: Mark) => number}
   */
  static #countBefore(row, stops, mark) {
    if (row === mark.row) {
      return firstAbove(stops.column("index"), mark.index - 1);
    }
    const start = mark.row.marks.start[mark.index];
    return firstAbove(stops.start, row.id < mark.row.id ? start : start - 0.5);
  }

  /**
   * A mark's number among the matches, from 1, or `null` if the mark is none of them.
   * @type {(mark: Mark) => number | null}
   */
  numberOf(mark) {
    if (!this.byRow.get(mark.row)?.stops.column("index").includes(mark.index)) {
      return null;
    }
    return 1 + sumOf([...this.byRow], ([row, { stops }]) => Matches.#countBefore(row, stops, mark));
  }

  /**
   * The match after a mark, or before it for a `direction` of -1. The first follows the last.
   * @type {(mark: Mark | null, direction: 1 | -1) => Mark | null}
   */
  step(mark, direction) {
    /** @type {Mark | null} */
    let best = null;
    let bestStart = Infinity;
    const entries = direction === 1 ? [...this.byRow] : [...this.byRow].reverse();
    for (const [row, { stops }] of entries) {
      const indices = stops.column("index");
      let position = direction === 1 ? 0 : stops.count - 1;
      if (mark !== null) {
        const before = Matches.#countBefore(row, stops, mark);
        const isMarkItself = row === mark.row && indices[before] === mark.index;
        position = direction === 1 ? before + Number(isMarkItself) : before - 1;
      }
      if (position >= 0 && position < stops.count && direction * stops.start[position] < bestStart) {
        best = { row, index: indices[position] };
        bestStart = direction * stops.start[position];
      }
    }
    return best === null && mark !== null ? this.step(null, direction) : best;
  }

  /** @type {() => Mark | null} */
  longest() {
    /** @type {Mark | null} */
    let best = null;
    let bestNanos = -1;
    for (const [row, { stops }] of this.byRow) {
      const indices = stops.column("index");
      stops.forEachIn(ALL_TIME, (position, nanos) => {
        if (nanos > bestNanos) {
          best = { row, index: indices[position] };
          bestNanos = nanos;
        }
      });
    }
    return best;
  }
}

/**
 * The query for all slices of a label.
 * @type {(label: number) => Query}
 */
export function labelQuery(label) {
  return { title: labels[label].short, roles: ["slices"], kind: { label } };
}

/**
 * The query for the gaps between two pieces of work.
 * @type {(sides: {before: GapSide, after: GapSide}) => Query}
 */
export function gapQuery(sides) {
  const title = `gaps ${sides.before.short_name} → ${sides.after.short_name}`;
  return { title, roles: ["idle"], neighbours: neighboursOfLine(sides) };
}
