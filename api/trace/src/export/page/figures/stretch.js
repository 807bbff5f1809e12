// The figures for a stretch of time, which are those of `urtick report --from --to`.

/** @import { Figures } from "page/model/report.js" */
/** @import { Stretch } from "page/model/types.js" */
import { gapsIn } from "page/figures/gaps.js";
import { pagingIn } from "page/figures/hardware.js";
import { processesIn, waitsIn } from "page/figures/processes.js";
import { rangesIn } from "page/figures/ranges.js";
import { workIn } from "page/figures/work.js";
import { allLines, completeUntil } from "page/model/data.js";
import { hasTimeline } from "page/model/rows.js";

/**
 * Whether the page has all marks of a stretch.
 * @type {(stretch: Stretch) => boolean}
 */
export function hasFigures(stretch) {
  return hasTimeline && stretch.to <= (completeUntil ?? Infinity);
}

/** @type {(stretch: Stretch) => Figures} */
export function figuresIn(stretch) {
  const processes = processesIn(stretch);
  const work = workIn(stretch, processes);
  return {
    processes,
    ...work,
    paging: pagingIn(stretch),
    ranges: rangesIn(stretch),
    waits: waitsIn(stretch, processes, allLines(work)),
    gaps: gapsIn(stretch),
  };
}
