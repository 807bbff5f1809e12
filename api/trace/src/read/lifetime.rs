//! When a process began and ended, as far as its file says.

use super::{Entries, Entry, Span};
use crate::fact::{Fact, Milestone};
use crate::record::Record;

/// The milestones of a process's life, on the run's axis. Each is `None` if the file lacks it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Lifetime {
    /// When the process was started.
    pub started: Option<u64>,
    /// When the first adapter began to look for its devices.
    pub first_use: Option<u64>,
    /// When the first adapter learnt that the process was exiting.
    pub exiting: Option<u64>,
    /// When `urtick run` saw that the process was gone.
    pub ended: Option<u64>,
    /// From the first reading of the clocks in the file to the last.
    pub traced: Option<Span>,
    /// Each time at which the capture was paused (`true`) or resumed (`false`), in the file's order.
    pub pauses: Vec<(u64, bool)>,
    /// Whether `started` is from `urtick run`, and not the system's rounded figure.
    has_exact_start: bool,
}

impl Lifetime {
    /// When the process started, on its monotonic clock, by the entry `first` and those after it.
    ///
    /// An adapter writes its milestones before any work, and `urtick run` adds a chunk that begins
    /// with one. So a chunk is read only up to its first sign of work.
    pub(super) fn start_among(first: Option<Entry>, mut rest: Entries) -> Option<u64> {
        let mut lifetime = Self::default();
        let mut next = first.filter(|_| rest.version() > 1);
        while let Some(entry) = next {
            match entry {
                Entry::Fact(Fact::Milestone(milestone, time)) => {
                    lifetime.add_milestone(milestone, time)
                }
                Entry::Record(Record::Command(_) | Record::Wait(_))
                | Entry::Fact(Fact::Command(..) | Fact::Range(_)) => rest.skip_chunk(),
                _ if lifetime.first_use.is_some() => rest.skip_chunk(),
                _ => {}
            }
            next = rest.next().and_then(Result::ok).map(|(_, entry)| entry);
        }
        lifetime.started
    }

    pub(super) fn add_milestone(&mut self, milestone: Milestone, time: u64) {
        let earliest = |known: Option<u64>| Some(known.map_or(time, |known| known.min(time)));
        match milestone {
            Milestone::Created if self.has_exact_start => {}
            Milestone::Created => self.started = earliest(self.started),
            Milestone::Spawned => {
                self.started = Some(time);
                self.has_exact_start = true;
            }
            Milestone::FirstUse => self.first_use = earliest(self.first_use),
            Milestone::Exiting => self.exiting = earliest(self.exiting),
            Milestone::Reaped => self.ended = Some(time),
            Milestone::CapturePaused => self.pauses.push((time, true)),
            Milestone::CaptureResumed => self.pauses.push((time, false)),
        }
    }

    pub(super) fn add_sync(&mut self, time: u64) {
        Span::instant(time).include_in(&mut self.traced);
    }
}
