//! The findings about host code that keeps a device waiting.

use super::{GapLine, GapTable, Group, line};
use crate::read::Labels;
use crate::report::builds::COMPILE_AHEAD;
use crate::report::findings::TimelineTarget;
use crate::report::idle::Cause;
use crate::report::{FullFinding, SlowestRank, sum, time};

/// The most groups of gaps that become findings.
const MAX_FINDINGS: usize = 5;
/// In a trace that does not record builds, this long before the first kernel is taken for one.
const MIN_UNRECORDED_BUILD_NS: u64 = 100_000_000;
/// A finding points out the gap with the most host code if it has this many times the mean, which
/// is taken over no more than this many gaps so that the one also matters to the total.
const OUTLIER_RATIO: u64 = 3;
const OUTLIER_GAPS: u64 = 30;

const ADVICE: &str = "Do that work in a kernel, or while the device is busy.";
const ADVICE_FOR_RANKS: &str = "If that is MPI, overlap it with kernels. Do other work in a kernel, \
    or while the device is busy.";

impl GapTable {
    /// Takes the ranks' waits for the slowest out of the savings. A wait in MPI looks like host code,
    /// and only the slowest rank can shorten it. A rank's host code in a group counts as such a wait
    /// as far as it exceeds the slowest rank's there, up to the time by which the rank is ahead.
    fn discount_waits_for(&mut self, slowest: &SlowestRank) {
        for (neighbours, savings) in &self.savings {
            let of_slowest_ns = savings.of(slowest.rank);
            let waits = savings.iter().map(|(rank, saving_ns)| {
                saving_ns.saturating_sub(of_slowest_ns).min(slowest.waits.of(rank))
            });
            if let Some(group) = self.groups.0.get_mut(neighbours) {
                group.waiting_ns = sum(waits);
                group.saving_ns = group.saving_ns.saturating_sub(group.waiting_ns);
            }
        }
    }

    /// A finding for each of the groups whose host code could save the most.
    pub fn into_findings(
        mut self,
        labels: &Labels,
        slowest: Option<&SlowestRank>,
    ) -> Vec<FullFinding> {
        if let Some(slowest) = slowest {
            self.discount_waits_for(slowest);
        }
        let advice = if self.has_ranks { ADVICE_FOR_RANKS } else { ADVICE };
        let mut findings = Vec::new();
        for (neighbours, group) in self.groups.largest(MAX_FINDINGS, |group| group.saving_ns) {
            let line = line(neighbours, group, labels);
            let unrecorded_ns = group.times.of(Cause::HostCodeOrBuild);
            let finding = if unrecorded_ns >= MIN_UNRECORDED_BUILD_NS.max(group.host_code_ns / 2) {
                unrecorded_build_finding(&line, unrecorded_ns.min(group.saving_ns))
            } else {
                let seen = describe_host_code(&line, group, slowest);
                FullFinding::new("host-gap", group.saving_ns, &seen, advice)
            };
            let place = line.place.unwrap_or_else(|| line.after.short_name.clone());
            let target = TimelineTarget::Gaps { before: line.before, after: line.after };
            findings.push(finding.at(Some(place)).about(target));
        }
        findings
    }
}

fn describe_host_code(line: &GapLine, group: &Group, slowest: Option<&SlowestRank>) -> String {
    let (most_ns, number) = group.most_host_code;
    let gaps = match line.count {
        1 => String::new(),
        count if most_ns / OUTLIER_RATIO > group.host_code_ns / count.min(OUTLIER_GAPS) => {
            format!(" in {count} gaps, of which number {number} took {}", time(most_ns))
        }
        count => format!(" in {count} gaps"),
    };
    let mut seen = format!(
        "Between {} and {}, the device waited for {} of host code{gaps}.",
        line.before.short_name,
        line.after.short_name,
        time(group.host_code_ns)
    );
    if let Some(SlowestRank { rank, .. }) = slowest
        && group.waiting_ns > 0
    {
        let waiting = time(group.waiting_ns);
        seen += &format!(" The estimate leaves out {waiting} that may be waits for rank {rank}.");
    }
    seen
}

fn unrecorded_build_finding(line: &GapLine, saving_ns: u64) -> FullFinding {
    let seen = format!(
        "The device waited {} for the first launch of {}. That is probably a JIT build, which this \
         older trace cannot tell from host code.",
        time(saving_ns),
        line.after.short_name
    );
    FullFinding::new("jit", saving_ns, &seen, COMPILE_AHEAD)
}
