//! How long each device was busy. Time in which several slices ran at once counts once.

use super::history::{Execution, History};
use crate::read::{Bound, FullSummary, Span};

/// When one device was at work.
#[derive(Clone, Default)]
pub(super) struct BusyTimes {
    /// From the start of the earliest slice to the end of the latest.
    active: Option<Span>,
    all_work: Union,
    exact_work: Union,
    possible_work: Union,
    kernels: Union,
    pub has_batches: bool,
}

impl BusyTimes {
    /// From the start of the device's first slice to the end of its last. `None` if the device did
    /// nothing after time zero.
    pub fn active_span(&self) -> Option<Span> {
        self.active.filter(|span| span.end > 0)
    }

    /// The time in which any slice ran that counts as the device's time.
    pub fn busy_ns(&self) -> u64 {
        self.all_work.length
    }

    /// The time in which any slice ran whose times are exact.
    pub fn min_busy_ns(&self) -> u64 {
        self.exact_work.length
    }

    /// The time in which any slice ran that may have used the device, which is all but host tasks.
    pub fn max_busy_ns(&self) -> u64 {
        self.possible_work.length
    }

    /// The time in which any kernel ran.
    pub fn kernel_ns(&self) -> u64 {
        self.kernels.length
    }

    /// Adds an execution that starts no earlier than any that was added before.
    fn add(&mut self, execution: &Execution) {
        execution.span.include_in(&mut self.active);
        if !execution.is_host_task {
            self.possible_work.add(execution.span);
        }
        match execution.bound {
            Some(Bound::HostTime) => return,
            Some(Bound::Batch) => self.has_batches = true,
            Some(Bound::Contended | Bound::HeldUp) => {}
            None => self.exact_work.add(execution.span),
        }
        self.all_work.add(execution.span);
        if execution.is_kernel {
            self.kernels.add(execution.span);
        }
    }
}

/// The union of spans that are added in the order of their starts.
#[derive(Clone, Copy, Default)]
struct Union {
    /// The time that at least one of the spans covers.
    length: u64,
    /// The latest end of any of the spans.
    end: u64,
}

impl Union {
    fn add(&mut self, span: Span) {
        let uncovered_from = span.start.max(self.end);
        self.length += span.end.saturating_sub(uncovered_from);
        self.end = self.end.max(span.end);
    }
}

/// The busy times of each of a process's devices, indexed by the device's number.
pub(super) fn of_devices(history: &History, summary: &FullSummary) -> Vec<BusyTimes> {
    let mut devices = vec![BusyTimes::default(); summary.devices.len()];
    history.for_each_by_start(summary, |device, execution| devices[device].add(execution));
    devices
}
