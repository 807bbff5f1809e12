//! The report's table of what the host was blocked for. `billing` has the rule behind the figures.

use std::cmp::Reverse;

use serde::Serialize;

use super::tally::Tally;
use super::{FullProcess, sum};
use crate::read::Label;

/// The names of the rows that stand for no one kind of work.
const FILTERED_OUT: &str = "(work that is filtered out)";
const NOT_KNOWN: &str = "(not known in a summary)";

/// The time that the host's threads were blocked. `rows` and `unexplained_ns` add up to `total_ns`.
#[derive(Clone, Debug, Serialize)]
pub struct Waits {
    /// The blocked time, summed over all threads of all processes.
    pub total_ns: u64,
    /// The work that blocked time is billed to, by falling time. All that a filter leaves out has one
    /// row at the end, and so have the waits of summaries.
    pub rows: Vec<Billed>,
    /// The blocked time in which none of the awaited work was running.
    pub unexplained_ns: u64,
}

/// The blocked time that is billed to the work of one label.
#[derive(Clone, Debug, Serialize)]
pub struct Billed {
    /// The label's name.
    pub name: String,
    /// For a kernel, its symbol in the program's binary.
    pub symbol: Option<String>,
    /// The time that threads were blocked for this work.
    pub blocked_ns: u64,
}

impl Waits {
    /// The row of the work that the host was blocked longest for, if any row names its work.
    pub fn longest_named(&self) -> Option<&Billed> {
        let first = self.rows.first()?;
        let is_rest = first.symbol.is_none() && [FILTERED_OUT, NOT_KNOWN].contains(&&*first.name);
        (!is_rest).then_some(first)
    }

    /// `tallies` has the tally of each of `labels`, in their order.
    pub(super) fn new(processes: &[FullProcess], labels: &[Label], tallies: &[Tally]) -> Self {
        let mut rows = Vec::new();
        for (label, tally) in labels.iter().zip(tallies) {
            if tally.blocked_ns > 0 && tally.is_listed {
                rows.push(Billed {
                    name: label.name.clone(),
                    symbol: label.symbol.clone(),
                    blocked_ns: tally.blocked_ns,
                });
            }
        }
        rows.sort_by_key(|row| Reverse(row.blocked_ns));
        let unlisted = tallies.iter().filter(|tally| !tally.is_listed);
        let summaries = processes.iter().flat_map(|process| &process.summary.totals.hosts);
        for (name, blocked_ns) in [
            (FILTERED_OUT, sum(unlisted.map(|tally| tally.blocked_ns))),
            (NOT_KNOWN, sum(summaries.map(|host| host.all_waits_ns))),
        ] {
            if blocked_ns > 0 {
                rows.push(Billed { name: name.into(), symbol: None, blocked_ns });
            }
        }

        let total_ns = sum(processes.iter().map(|process| process.blocked_ns));
        let billed_ns = sum(rows.iter().map(|row| row.blocked_ns));
        Self { total_ns, rows, unexplained_ns: total_ns - billed_ns }
    }
}
