//! How unevenly the work of a run is spread over its ranks.

use std::cmp::Reverse;

use serde::Serialize;

use super::tally::Tally;
use super::time_by_rank::TimeByRank;
use super::{FullFinding, FullProcess, sum};
use crate::read::{Class, Label};

/// The slowest rank's devices may be busy this many times as long as the mean without a finding.
const MAX_BALANCED_RATIO: f64 = 1.1;

/// How the ranks of a run differ.
#[derive(Clone, Debug, Serialize)]
pub struct Imbalance {
    /// How the ranks differ in the busy time of their devices.
    pub busy: Spread,
    /// How the ranks differ in the time of each kernel, by falling `max_ns - mean_ns`.
    pub kernels: Vec<Spread>,
}

/// One time, compared across the ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Spread {
    /// What was timed: a kernel's name, or `device busy`.
    pub name: String,
    /// For a kernel, its symbol in the program's binary.
    pub symbol: Option<String>,
    /// The mean over all ranks. A rank that did no such work counts with zero.
    pub mean_ns: u64,
    /// The time of the slowest rank.
    pub max_ns: u64,
    /// `max_ns` divided by the mean.
    pub ratio: f64,
    /// The slowest rank, such as `rank 3`.
    pub slowest: String,
}

impl Imbalance {
    /// Gives `None` if the run has fewer than two ranks, or if no rank's devices were busy.
    ///
    /// `tallies` has the tally of each of `labels`, in their order.
    pub(super) fn new(
        processes: &[FullProcess],
        labels: &[Label],
        tallies: &[Tally],
    ) -> Option<Self> {
        let mut busy_times = TimeByRank::default();
        for process in processes {
            busy_times.add(process.rank, process.busy_ns());
        }
        let rank_count = busy_times.iter().len() as u64;
        if rank_count < 2 {
            return None;
        }
        let busy = Spread::new("device busy", None, &busy_times, rank_count)?;

        let mut kernels = Vec::new();
        for (label, tally) in labels.iter().zip(tallies) {
            if label.class == Class::Kernel
                && tally.is_listed
                && let Some(spread) = Spread::new(
                    &label.name,
                    label.symbol.as_deref(),
                    &tally.work_by_rank,
                    rank_count,
                )
            {
                kernels.push(spread);
            }
        }
        kernels.sort_by_key(|spread| Reverse(spread.max_ns - spread.mean_ns));
        Some(Self { busy, kernels })
    }

    /// The finding about the slowest rank's devices, if they are busy for clearly longer than the mean.
    pub(super) fn finding(&self, processes: &[FullProcess]) -> Option<FullFinding> {
        let busy = &self.busy;
        if busy.ratio <= MAX_BALANCED_RATIO {
            return None;
        }
        let has_batches = processes.iter().any(FullProcess::has_batches);
        // How long the devices were busy within their batches is not known.
        let (subject, verb) =
            if has_batches { ("batches", "lasted") } else { ("devices", "were busy") };
        let seen = format!(
            "The {subject} of {} {verb} {:.2} times as long as the mean of all ranks.",
            busy.slowest, busy.ratio
        );
        let advice =
            "Spread the work evenly: the table of imbalance has the kernels that differ most.";
        // Every rank waits for the slowest, so every rank gains.
        let saving_ns = (busy.max_ns - busy.mean_ns).saturating_mul(processes.len() as u64);
        Some(FullFinding::new("imbalance", saving_ns, &seen, advice).at(Some(busy.slowest.clone())))
    }
}

impl Spread {
    /// Compares the slowest rank with the mean of `rank_count` ranks. Gives `None` if no rank has
    /// any time.
    fn new(name: &str, symbol: Option<&str>, times: &TimeByRank, rank_count: u64) -> Option<Self> {
        let (slowest, max_ns) = times.iter().max_by_key(|&(_, nanos)| nanos)?;
        if max_ns == 0 {
            return None;
        }
        let total_ns = sum(times.iter().map(|(_, nanos)| nanos));
        Some(Self {
            name: name.into(),
            symbol: symbol.map(String::from),
            mean_ns: total_ns / rank_count,
            max_ns,
            ratio: max_ns as f64 * rank_count as f64 / total_ns as f64,
            slowest: format!("rank {slowest}"),
        })
    }
}
