// The keyboard. `page.html` lists these keys for the user.

import { byId } from "page/dom.js";
import { state } from "page/model/state.js";
import * as actions from "page/timeline/actions.js";
import { plot } from "page/timeline/plot.js";
import { pointedTime } from "page/timeline/pointer.js";

/** @type {Map<string, (event: KeyboardEvent) => void>} The keys that work anywhere but in a field. */
const KEYS = new Map([
  ["w", () => actions.zoom(0.5, pointedTime())],
  ["s", () => actions.zoom(2, pointedTime())],
  ["a", () => actions.moveBy(-actions.lengthOf(state.view) / 4)],
  ["d", () => actions.moveBy(actions.lengthOf(state.view) / 4)],
  ["0", actions.showAll],
  ["f", actions.fit],
  ["m", actions.selectMark],
  ["c", actions.followLink],
  ["n", (/** @type {KeyboardEvent} */ event) => actions.stepThroughMatches(event.shiftKey ? -1 : 1)],
  ["/", () => byId("search").focus()],
  ["escape", actions.clearOne],
]);

/** These work only while the plot has the focus. Elsewhere they scroll the page. */
const ARROWS = new Map([
  ["arrowleft", () => actions.stepAlongRow(-1)],
  ["arrowright", () => actions.stepAlongRow(1)],
  ["arrowup", () => actions.stepAcrossRows(-1)],
  ["arrowdown", () => actions.stepAcrossRows(1)],
]);

export function listenToKeys() {
  addEventListener("keydown", (event) => {
    // With Ctrl, Cmd or Alt, these keys are the browser's own shortcuts.
    if (event.ctrlKey || event.metaKey || event.altKey || event.target instanceof HTMLInputElement) {
      return;
    }
    const key = event.key.toLowerCase();
    const action = KEYS.get(key) ?? (event.target === plot ? ARROWS.get(key) : undefined);
    if (action !== undefined) {
      event.preventDefault();
      action(event);
    }
  });
}
