// The findings, each with a button that leads to its place on the timeline.

/** @import { Finding } from "page/model/report.js" */
/** @import { TimelineTarget } from "page/model/types.js" */
/** @import { Query } from "page/model/query.js" */
import { append, appendButton, byId } from "page/dom.js";
import { formatPercent, formatTime } from "page/format.js";
import { labelWithShortName, meanWallNanos, report, targets } from "page/model/data.js";
import { hasTimeline } from "page/model/rows.js";
import { gapQuery, labelQuery } from "page/model/query.js";
import { update, viewAround } from "page/model/state.js";
import { find, goToProcess, scrollToTimeline, select } from "page/timeline/actions.js";

/** Further findings are folded, so that the timeline is on the first screen. */
const UNFOLDED_COUNT = 3;

/** @type {(target: Exclude<TimelineTarget, {time: unknown}>) => Query} */
function queryOfTarget(target) {
  if ("gaps" in target) {
    return gapQuery(target.gaps);
  }
  if ("kernel" in target) {
    return labelQuery(labelWithShortName(target.kernel) ?? 0);
  }
  if ("builds" in target) {
    return { title: "slow builds", roles: ["driver"], kind: { isBuild: true }, minNanos: target.builds };
  }
  return {
    title: "large pageable copies",
    roles: ["slices"],
    kind: { isPageable: true },
    minBytes: target.pageableCopies,
  };
}

/** @type {(finding: Finding) => Query | null} */
function queryOfKind({ kind, place }) {
  switch (kind) {
    case "wait-after-launch":
      return { title: "all waits", roles: ["waits"] };
    case "page-faults":
      return { title: "page faults", roles: ["paging"], kind: { name: "Device page faults" } };
    case "allocation-in-loop":
      return {
        title: "allocations",
        roles: ["driver"],
        ...(place === null
          ? { kind: { name: "Allocate", site: null } }
          : { kind: { name: "Allocate" }, place }),
      };
    case "throttling": {
      const process = report.processes.findIndex(({ title }) => place?.endsWith(` of ${title}`));
      const causes = report.processes[process]?.devices.flatMap(({ power }) =>
        Object.entries(power?.throttled_by ?? {}),
      );
      const [throttle] = causes?.sort((first, second) => second[1] - first[1])[0] ?? [];
      return { title: "throttled", roles: ["clock"], process, kind: { throttle } };
    }
    default:
      return null;
  }
}

/**
 * What leads to a finding's place, if the page knows that.
 * @type {(finding: Finding, target: TimelineTarget | null) => (() => void) | null}
 */
function wayTo(finding, target) {
  if (target !== null && "time" in target) {
    const stretch = { from: target.time.start - report.origin_ns, to: target.time.end - report.origin_ns };
    return () => {
      update({ view: viewAround(stretch, 0.1), mark: null, matches: null });
      select(stretch);
      scrollToTimeline();
    };
  }
  const query = target === null ? queryOfKind(finding) : queryOfTarget(target);
  if (query !== null) {
    return () => find(query);
  }
  const { kind, place } = finding;
  return kind === "imbalance" && place !== null ? () => goToProcess(place) : null;
}

export function showFindings() {
  const { findings, processes } = report;
  const wallNanos = meanWallNanos(processes);
  byId("findings").hidden = findings.length === 0;
  byId("folded-findings").hidden = findings.length <= UNFOLDED_COUNT;
  byId("further-count").textContent = `${findings.length - UNFOLDED_COUNT} more`;
  for (const [index, finding] of findings.entries()) {
    const { text, advice, place, saving_ns } = finding;
    const item = append(byId(index < UNFOLDED_COUNT ? "first-findings" : "further-findings"), "li");
    append(item, "b", `Could save ${formatTime(saving_ns)} (${formatPercent(saving_ns / wallNanos)})`);
    const sentences = append(item, "span", text.slice(0, text.length - advice.length));
    // A place that is only a kernel's name or a rank is in the text already.
    const where = place === null || text.includes(place) ? "" : ` Where: ${place}.`;
    append(sentences, "span", advice + where, { class: "faint" });
    const go = hasTimeline ? wayTo(finding, targets[index]) : null;
    if (go !== null) {
      appendButton(item, "Show", go, { title: "Show this on the timeline" });
    }
  }
}
