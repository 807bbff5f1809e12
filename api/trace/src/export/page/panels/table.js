// A table that sorts by any column, shows only the rows that a search finds, and leads to the timeline.

import { append, appendButton, appendSection, prependSwatch } from "page/dom.js";
import { formatCount, formatPercent, formatTime } from "page/format.js";
import { hasTimeline } from "page/model/rows.js";
import { state } from "page/model/state.js";

const MAX_ROWS = 500;

/**
 * @template Item
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Item) => string} text
 * @property {(row: Item) => number | null} [value] What the column sorts by. Without it, it is text.
 * @property {(row: Item) => void} [onClick] Leads to the timeline.
 * @property {(row: Item) => string} [colour]
 * @property {boolean} [hasBar] Whether the value is a fraction, which is also drawn.
 */

/**
 * @template Item
 * @typedef {object} Table
 * @property {string} title
 * @property {Item[]} rows
 * @property {Column<Item>[]} columns
 * @property {(row: Item) => string[]} [fullNames] The first is the row's tooltip. A search finds all.
 * @property {boolean} [isOfWholeRun] Whether a selection leaves the table as it is.
 */

/**
 * A column of figures. A figure that is not known is an empty cell.
 * @type {<Item>(heading: string, value: (row: Item) => number | null, format?: (value: number, row: Item) => string) => Column<Item>}
 */
export function figureColumn(heading, value, format = formatCount) {
  return {
    heading,
    value,
    text(row) {
      const figure = value(row);
      return figure === null ? "" : format(figure, row);
    },
  };
}

/** @type {<Item>(heading: string, value: (row: Item) => number | null) => Column<Item>} */
export function timeColumn(heading, value) {
  return figureColumn(heading, value, formatTime);
}

/** @type {<Item>(heading: string, value: (row: Item) => number | null) => Column<Item>} */
export function percentColumn(heading, value) {
  return { ...figureColumn(heading, value, formatPercent), hasBar: true };
}

/** @typedef {{heading: string, isDescending: boolean}} Order */

/** @type {Map<string, Order>} The order that the user has chosen for each table, by its title. */
const orders = new Map();
const collator = new Intl.Collator("en", { numeric: true });

/** @type {<Item>(table: Table<Item>) => Item[]} */
function rowsToShow({ title, rows, columns, fullNames }) {
  const wanted = state.matches?.query.text?.toLowerCase() ?? "";
  const textColumns = columns.filter((column) => column.value === undefined);
  const found = rows.filter((row) => {
    const texts = [...textColumns.map((column) => column.text(row)), ...(fullNames?.(row) ?? [])];
    return wanted === "" || texts.some((text) => text.toLowerCase().includes(wanted));
  });

  const order = orders.get(title);
  const column = columns.find(({ heading }) => heading === order?.heading);
  if (order === undefined || column === undefined) {
    return found;
  }
  const { value, text } = column;
  const sign = order.isDescending ? -1 : 1;
  if (value === undefined) {
    return found.sort((first, second) => sign * collator.compare(text(first).trim(), text(second).trim()));
  }
  return found.sort((first, second) => sign * ((value(first) ?? -1) - (value(second) ?? -1)));
}

/**
 * A click sorts figures with the largest first, and text from A. The next click reverses that, and the
 * third restores the report's order.
 * @type {(title: string, heading: string, isFigure: boolean) => void}
 */
function changeOrder(title, heading, isFigure) {
  const order = orders.get(title);
  if (order?.heading !== heading) {
    orders.set(title, { heading, isDescending: isFigure });
  } else if (order.isDescending === isFigure) {
    orders.set(title, { heading, isDescending: !isFigure });
  } else {
    orders.delete(title);
  }
}

/** @type {<Item>(line: HTMLElement, column: Column<Item>, row: Item) => void} */
function appendCell(line, { text, value, onClick, colour, hasBar }, row) {
  const cell = append(line, "td", "", value === undefined ? { class: "text" } : {});
  if (onClick !== undefined && hasTimeline) {
    appendButton(cell, text(row), () => onClick(row), { class: "link" });
  } else {
    cell.textContent = text(row);
  }
  if (colour !== undefined) {
    prependSwatch(cell, colour(row));
  }
  if (hasBar) {
    cell.classList.add("bar");
    cell.style.setProperty("--part", formatPercent(value?.(row) ?? 0));
  }
}

/**
 * Appends a section with a table, unless the table has no rows.
 * @type {<Item>(parent: Element, table: Table<Item>) => void}
 */
export function appendTable(parent, table) {
  const { title, rows, columns, fullNames, isOfWholeRun } = table;
  if (rows.length === 0) {
    return;
  }
  const section = appendSection(
    parent,
    isOfWholeRun && state.selection !== null ? `${title}, of the whole run` : title,
  );
  const element = append(append(section, "div", "", { class: "table" }), "table");
  const headings = append(append(element, "thead"), "tr");
  const body = append(element, "tbody");
  const footer = append(section, "p", "", { class: "faint" });

  const fill = () => {
    const order = orders.get(title);
    for (const [index, { heading }] of columns.entries()) {
      const direction = order?.isDescending ? "descending" : "ascending";
      headings.children[index].setAttribute("aria-sort", order?.heading === heading ? direction : "none");
    }
    const found = rowsToShow(table);
    body.replaceChildren();
    for (const row of found.slice(0, MAX_ROWS)) {
      const line = append(body, "tr", "", { title: fullNames?.(row)[0] ?? "" });
      columns.forEach((column) => appendCell(line, column, row));
    }
    const shownCount = Math.min(found.length, MAX_ROWS);
    const cause = found.length > MAX_ROWS ? "Sort or search for others." : "The search hides the others.";
    footer.textContent = `${formatCount(shownCount)} of ${formatCount(rows.length)} rows. ${cause}`;
    footer.hidden = shownCount === rows.length;
  };
  for (const { heading, value } of columns) {
    const cell = append(headings, "th", "", value === undefined ? { class: "text" } : {});
    appendButton(cell, heading, () => {
      changeOrder(title, heading, value !== undefined);
      fill();
    });
  }
  fill();
}
