//! What is worth changing in a program, in the order of the time that the change could save.
//!
//! Each subject makes its own [`FullFinding`]s, whatever their size, and [`rank`] chooses among
//! them. An estimate has to be cautious: following the advice should gain at least half of it.
//! `docs/report.md` gives the user each finding's condition and advice.

use std::cmp::Reverse;
use std::ops::Deref;

use serde::Serialize;

use super::{FullProcess, GapSide, sum};

/// A finding is left out if it could save less than this percentage of the wall time.
const MIN_SAVING_PERCENT: u128 = 2;

/// Something that is worth changing in the program.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    /// What sort of finding this is, such as `pageable-copies`, `wait-after-launch`, `launch-bound`
    /// or `imbalance`.
    pub kind: &'static str,
    /// What was seen, and what to do about it.
    pub text: String,
}

/// A [`Finding`], with what it could save and where to look. Its texts are safe to print.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FullFinding {
    /// The kind and the whole text.
    #[serde(flatten)]
    pub basic: Finding,
    /// An estimate of the wall time that following the advice saves. With several processes, this
    /// is the mean over all of them.
    pub saving_ns: u64,
    /// The source line, or else the function or the kernel, if the finding has one place.
    pub place: Option<String>,
    /// What to do. [`Finding::text`] ends with this.
    pub advice: String,
    #[serde(skip)]
    pub(crate) target: Option<TimelineTarget>,
}

/// What the page's timeline shows for a finding, if its kind and its place do not say that.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TimelineTarget {
    /// The idle gaps between two pieces of work.
    Gaps { before: GapSide, after: GapSide },
    /// The launches of the kernel that has this short name.
    Kernel(String),
    /// The copies of pageable memory that have at least this many bytes.
    PageableCopies(u64),
    /// The builds that took at least this many nanoseconds.
    Builds(u64),
    /// A stretch of time, on the run's axis.
    Time { start: u64, end: u64 },
}

impl Deref for FullFinding {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.basic
    }
}

impl FullFinding {
    /// `saving_ns` is summed over the run's processes. `seen` and `advice` are whole sentences, in
    /// which all names have been through [`printable`](crate::read::names::printable).
    pub(super) fn new(kind: &'static str, saving_ns: u64, seen: &str, advice: &str) -> Self {
        let basic = Finding { kind, text: format!("{seen} {advice}") };
        Self { basic, saving_ns, place: None, advice: advice.into(), target: None }
    }

    /// Gives the finding its place, which has to be safe to print.
    pub(super) fn at(self, place: Option<String>) -> Self {
        Self { place, ..self }
    }

    pub(super) fn about(self, target: TimelineTarget) -> Self {
        Self { target: Some(target), ..self }
    }
}

/// Keeps the findings that could save enough, and puts the largest saving first.
pub(super) fn rank(mut findings: Vec<FullFinding>, processes: &[FullProcess]) -> Vec<FullFinding> {
    let wall_ns = u128::from(sum(processes.iter().map(|process| process.wall_ns)));
    findings.retain(|finding| {
        let saving_ns = u128::from(finding.saving_ns);
        saving_ns > 0 && 100 * saving_ns >= MIN_SAVING_PERCENT * wall_ns
    });
    for finding in &mut findings {
        finding.saving_ns /= processes.len() as u64;
    }
    findings.sort_by_key(|finding| Reverse(finding.saving_ns));
    findings
}
