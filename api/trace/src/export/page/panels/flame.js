// The flame graph. It grows downwards, and each frame is as wide as its device time.

/** @import { Frame } from "page/figures/flame.js" */
import { append, appendButton, appendSection } from "page/dom.js";
import { flameIn } from "page/figures/flame.js";
import { formatPercent, formatTime } from "page/format.js";
import { MARK_INK } from "page/model/colours.js";
import { hasTimeline } from "page/model/rows.js";
import { ALL_TIME } from "page/model/marks.js";
import { state, update } from "page/model/state.js";
import { findInSelection } from "page/timeline/actions.js";

const FRAME_HEIGHT = 23;
/** A frame that takes less of the width than this is shown only once an ancestor is zoomed in on. */
const MIN_PART = 0.001;

/** @type {(frame: Frame) => void} */
function markOnTimeline({ name, parent, conditions }) {
  if (parent === null) {
    update({ matches: null });
  } else if (hasTimeline) {
    findInSelection({ title: name, roles: ["slices"], ...conditions });
  }
}

/**
 * Draws `focus` at the full width, below its ancestors and above its descendants.
 * @type {(graph: HTMLElement, root: Frame, focus: Frame) => HTMLElement}
 */
function draw(graph, root, focus) {
  graph.replaceChildren();
  let depthCount = 0;
  /** @type {(frame: Frame, depth: number, left: number, width: number) => HTMLElement} */
  const appendFrame = (frame, depth, left, width) => {
    depthCount = Math.max(depthCount, depth + 1);
    const figures = `${formatTime(frame.nanos)}, ${formatPercent(frame.nanos / root.nanos)}`;
    const place = `top: ${depth * FRAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%`;
    const onClick = () => {
      if (frame.children.size > 0) {
        draw(graph, root, frame).focus({ preventScroll: true });
      }
      markOnTimeline(frame);
    };
    const style = `${place}; background: ${frame.colour}; color: ${MARK_INK}`;
    return appendButton(graph, `${frame.name} (${figures})`, onClick, {
      style,
      title: `${frame.name}\n${figures}`,
    });
  };
  /** @type {(frame: Frame, depth: number, left: number) => HTMLElement} */
  const appendTree = (frame, depth, left) => {
    const button = appendFrame(frame, depth, left, frame.nanos / focus.nanos);
    const children = [...frame.children.values()].sort((first, second) => second.nanos - first.nanos);
    let childLeft = left;
    for (const child of children.filter(({ nanos }) => nanos >= MIN_PART * focus.nanos)) {
      appendTree(child, depth + 1, childLeft);
      childLeft += child.nanos / focus.nanos;
    }
    return button;
  };

  const ancestors = [];
  for (let frame = focus.parent; frame !== null; frame = frame.parent) {
    ancestors.unshift(frame);
  }
  ancestors.forEach((frame, depth) => appendFrame(frame, depth, 0, 1));
  const focusButton = appendTree(focus, ancestors.length, 0);
  graph.style.height = `${depthCount * FRAME_HEIGHT}px`;
  return focusButton;
}

/** @type {(parent: Element) => void} */
export function fillFlame(parent) {
  const root = flameIn(state.selection ?? ALL_TIME);
  if (root.nanos > 0) {
    const section = appendSection(parent, "Device time by range and launch site");
    draw(append(section, "div", "", { class: "flame" }), root, root);
  }
}
