// The bar that says which time the tables are of. The time can be typed there too.

import { byId } from "page/dom.js";
import { formatInstant, formatTime, parseTime } from "page/format.js";
import { report } from "page/model/data.js";
import { extent } from "page/model/rows.js";
import { state, update, viewAround, watch } from "page/model/state.js";
import { lengthOf, select } from "page/timeline/actions.js";

const NOTHING_SELECTED = report.filter === null ? "Whole run" : "Whole part";

const fromField = /** @type {HTMLInputElement} */ (byId("from"));
const toField = /** @type {HTMLInputElement} */ (byId("to"));

/** An empty field stands for the start or the end of the trace. */
function readFields() {
  const [fromText, toText] = [fromField.value.trim(), toField.value.trim()];
  const from = fromText === "" ? extent.from : parseTime(fromText);
  const to = toText === "" ? extent.to : parseTime(toText);
  if (fromText === "" && toText === "") {
    update({ selection: null });
    showSelected();
  } else if (from === null || to === null) {
    byId("time-error").textContent =
      `"${from === null ? fromText : toText}" is no time: type one such as 1.5s, 200ms or 40us.`;
  } else if (from >= extent.to && (toText === "" || to > from)) {
    byId("time-error").textContent =
      `The start (${formatTime(from)}) lies after the timeline's end (${formatTime(extent.to)}).`;
  } else if (to <= from) {
    byId("time-error").textContent =
      `The end (${formatTime(to)}) has to be later than the start (${formatTime(from)}).`;
  } else {
    select({ from, to });
  }
}

function showSelected() {
  const { selection } = state;
  fromField.value = selection === null ? "" : formatInstant(selection.from);
  toField.value = selection === null ? "" : formatInstant(selection.to);
  byId("selected").textContent =
    selection === null ? NOTHING_SELECTED : `${formatTime(lengthOf(selection))} selected`;
  byId("selection").classList.toggle("active", selection !== null);
  byId("time-error").textContent = "";
}

export function showSelection() {
  byId("selection").addEventListener("submit", (event) => {
    event.preventDefault();
    readFields();
  });
  byId("fit-selection").addEventListener("click", () =>
    update({ view: viewAround(state.selection ?? extent, 0.05) }),
  );
  byId("unselect").addEventListener("click", () => update({ selection: null }));
  watch(["selection"], showSelected);
}
