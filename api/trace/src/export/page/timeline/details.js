// The panel beside the plot. It has the details of the chosen mark, or else the list of keys.

/** @import { Mark } from "page/model/rows.js" */
/** @import { Detail } from "page/timeline/describe.js" */
import { append, appendButton, appendCopyButton, byId, prependSwatch } from "page/dom.js";
import { kindColour } from "page/model/colours.js";
import { counterpartOf } from "page/model/rows.js";
import { labelQuery, Matches } from "page/model/query.js";
import { state, update, watch } from "page/model/state.js";
import { followLink, selectMark } from "page/timeline/actions.js";
import { describe } from "page/timeline/describe.js";

/** @type {(parent: HTMLElement, mark: Mark) => void} */
function fillDetails(parent, mark) {
  const { title, details, kind, label } = describe(mark);
  prependSwatch(append(parent, "h2", title), kindColour(kind));

  /** @type {Detail[]} */
  const names = [];
  if (label !== null && label.name !== label.short) {
    names.push(["full name", label.name]);
  }
  if (label?.symbol && label.symbol !== label.name) {
    names.push(["symbol", label.symbol]);
  }

  const buttons = append(parent, "div", "", { class: "buttons" });
  if (counterpartOf(mark) !== null) {
    const follow = () => {
      followLink();
      byId("plot").focus();
    };
    appendButton(buttons, kind.type === "call" ? "Go to its work" : "Go to its call", follow, { title: "C" });
  }
  if ("label" in kind) {
    appendButton(buttons, "Mark all", () => update({ matches: new Matches(labelQuery(kind.label)) }));
  }
  appendButton(buttons, "Select its time", selectMark, { title: "M" });
  const lines = [...details, ...names].map(([name, value]) => `${name}: ${value}`);
  appendCopyButton(buttons, "Copy", [title, ...lines].join("\n"));
  if (label !== null) {
    appendCopyButton(buttons, "Copy name", label.name);
  }

  const list = append(parent, "dl");
  for (const detail of [...details, ...names]) {
    append(list, "dt", detail[0]);
    append(list, "dd", detail[1], names.includes(detail) ? { class: "name" } : {});
  }
}

export function showDetails() {
  watch(["mark"], () => {
    const panel = byId("details");
    panel.replaceChildren();
    byId("keys").hidden = state.mark !== null;
    if (state.mark !== null) {
      fillDetails(panel, state.mark);
    }
  });
}
