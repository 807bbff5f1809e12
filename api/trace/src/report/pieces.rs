//! The pieces of time that the report's wall time, idle time and waits are sums of.
//!
//! The page holds these pieces. It gets the figures of any stretch of time by cutting and adding
//! them, and needs none of the rules that made them.

pub(crate) use super::billing::Share;
use super::history::History;
use super::{HostCalls, billing, gaps};
use crate::read::{Bound, FullItem, FullSummary, Labels, SiteId, Span};

/// A piece of one process's time.
pub(crate) enum Piece {
    /// Time that belongs to one part of the wall time.
    Wall { span: Span, part: &'static str },
    /// The time that a slice took on one stream of a device.
    Execution { device: usize, span: Span, work: ExecutedWork },
    /// Time in which a device was idle for one cause. Causes with equal times are listed by `order`.
    Idle { device: usize, span: Span, cause: &'static str, order: u8 },
    /// Blocked time that is billed to a slice.
    Billed(Share),
}

/// What a device's figures and its gaps depend on, of one slice.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ExecutedWork {
    pub label: u32,
    pub site: Option<SiteId>,
    pub bound: Option<Bound>,
    pub is_kernel: bool,
    pub is_host_task: bool,
    /// Whether the work ends a gap, on a device that has any such work.
    pub is_landmark: bool,
}

/// Collects the items of one process.
#[derive(Default)]
pub(crate) struct PieceFinder {
    history: History,
    host_calls: HostCalls,
}

impl PieceFinder {
    pub fn add(&mut self, item: &FullItem<'_>) {
        self.history.add(item.unfiltered());
        self.host_calls.add(item.unfiltered());
    }

    /// Calls `take` with each piece. All but the billed ones come in the order of their starts.
    pub fn finish(self, summary: &FullSummary, labels: &Labels, mut take: impl FnMut(Piece)) {
        let Self { mut history, host_calls } = self;
        billing::for_each_share(&mut history, summary, |share| take(Piece::Billed(share)));
        history.sort_by_start();

        let host = host_calls.finish(summary);
        host.sweep().divide(host.wall, |part, span| take(Piece::Wall { span, part: part.name() }));
        gaps::with_idle_pieces(&history, summary, &host, labels, |device, cause, span| {
            take(Piece::Idle { device, span, cause: cause.name(), order: cause as u8 });
        });
        history.for_each_by_start(summary, |device, execution| {
            let work = ExecutedWork {
                label: execution.label,
                site: execution.site,
                bound: execution.bound,
                is_kernel: execution.is_kernel,
                is_host_task: execution.is_host_task,
                is_landmark: gaps::is_landmark(execution, labels),
            };
            take(Piece::Execution { device, span: execution.span, work });
        });
    }
}
