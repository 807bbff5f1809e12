// Keeps the state in the URL's fragment, so that a reload or a link shows the same.

/** @import { Stretch } from "page/model/types.js" */
/** @import { Mark } from "page/model/rows.js" */
import { groups, rows } from "page/model/rows.js";
import { Matches } from "page/model/query.js";
import { FIRST_STATE, possibleView, state, update, watch } from "page/model/state.js";

/** Browsers limit how often the URL may change, and a drag changes the view in each frame. */
const WRITE_DELAY_MS = 100;

/** @type {() => string} */
function encodeState() {
  const { view, selection, mark, matches, openGroups, tab } = state;
  const toggled = groups.flatMap((group, index) =>
    openGroups.has(group) === FIRST_STATE.openGroups.has(group) ? [] : [index],
  );
  const values = {
    view: `${view.from}_${view.to}`,
    selection: selection && `${selection.from}_${selection.to}`,
    mark: mark && `${mark.row.id}_${mark.index}`,
    toggled: toggled.join("_"),
    tab: tab === FIRST_STATE.tab ? null : tab,
    find: matches && JSON.stringify(matches.query),
  };
  return String(
    new URLSearchParams(Object.entries(values).flatMap(([key, value]) => (value ? [[key, value]] : []))),
  );
}

/** @type {(text: string | null) => number[]} */
function decodeNumbers(text) {
  return text !== null && /^\d{1,18}(_\d{1,18})*$/.test(text) ? text.split("_").map(Number) : [];
}

/** @type {(text: string | null) => Stretch | null} */
function decodeStretch(text) {
  const [from, to] = decodeNumbers(text);
  return from < to ? { from, to } : null;
}

/** @type {(text: string | null) => Mark | null} */
function decodeMark(text) {
  const [id, index] = decodeNumbers(text);
  return id < rows.length && index < rows[id].marks.count ? { row: rows[id], index } : null;
}

/** @type {(text: string | null) => Matches | null} */
function decodeMatches(text) {
  try {
    return text === null ? null : new Matches(JSON.parse(text));
  } catch {
    return null;
  }
}

/** Takes the state from the URL. A value that is damaged, or does not fit this run, is ignored. */
function readAddress() {
  const values = new URLSearchParams(location.hash.slice(1));
  const toggled = new Set(decodeNumbers(values.get("toggled")));
  update({
    view: possibleView(decodeStretch(values.get("view")) ?? FIRST_STATE.view),
    selection: decodeStretch(values.get("selection")),
    mark: decodeMark(values.get("mark")),
    matches: decodeMatches(values.get("find")),
    openGroups: new Set(
      groups.filter((group, index) => FIRST_STATE.openGroups.has(group) !== toggled.has(index)),
    ),
    tab: values.get("tab") ?? FIRST_STATE.tab,
  });
}

export function followAddress() {
  readAddress();
  addEventListener("hashchange", readAddress);

  /** @type {number | undefined} */
  let timer;
  watch(["view", "selection", "mark", "matches", "openGroups", "tab"], () => {
    clearTimeout(timer);
    timer = setTimeout(() => history.replaceState(null, "", `#${encodeState()}`), WRITE_DELAY_MS);
  });
}
