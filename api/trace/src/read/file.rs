//! The trace file of one process: what its first records say, and what reading all of it shows.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::joined::{ByteRange, traces_in_file};
use super::selection::Selection;
use super::timebase::clamp_time;
use super::{Entries, Entry, Lifetime, Row, archives};
use crate::fact::Fact;
use crate::record::{Device, Process, Record, Sync};
use crate::summary::TotalsFact;
use crate::{Clock, Error, FullLevel, Result};

/// The trace file of one process. [`walk_full`](Self::walk_full) reads its contents.
#[derive(Clone, Debug)]
pub struct File {
    /// Where the file is. Traces that were joined into one file have the same path.
    pub path: PathBuf,
    /// The trace's size in bytes when it was opened.
    pub size: u64,
    /// The process that wrote the file.
    pub process: Process,
    /// The version of the format that the file begins with.
    pub version: u16,
    /// Where the trace lies in the file.
    pub(super) byte_range: ByteRange,
    /// The reading of the clocks with which the trace began.
    pub(super) first_sync: Sync,
    /// For how many nanoseconds the process had run by then, as far as the file says.
    age_ns: u64,
    /// The nanoseconds to add to the file's times to put them on the run's axis.
    pub(super) axis_shift: i64,
    /// Whether the file has totals in place of commands.
    pub(super) is_summary: bool,
    /// The part of the file that a walk gives.
    pub(super) selection: Selection,
}

impl File {
    /// Opens each of the traces at a path. There are several if they were joined into one file.
    pub(super) fn open_all(path: &Path) -> Vec<Result<Self>> {
        let open = |byte_range| {
            Self::open(path.into(), byte_range).map_err(|error| match archives::advice(path) {
                Some(advice) => Error(format!("{path:?} {advice}")),
                None => error,
            })
        };
        traces_in_file(path).into_iter().map(open).collect()
    }

    /// Reads the two records that every trace begins with: the process, and the first sync. Also
    /// finds out when the process started.
    fn open(path: PathBuf, byte_range: ByteRange) -> Result<Self> {
        let mut entries = Entries::open_range(&path, byte_range)?;
        let size = entries.size() - entries.position();

        let with_path = |error: Error| Error(format!("{path:?} {error}"));
        let Some((_, first)) = entries.next().transpose().map_err(with_path)? else {
            return Err(Error(format!("{path:?} is empty")));
        };
        let second = entries.next().transpose().map_err(with_path)?;

        match (first, second) {
            (
                Entry::Record(Record::Process(process)),
                Some((_, Entry::Record(Record::Sync(first_sync)))),
            ) => {
                let version = entries.version();
                let third = entries.next().and_then(Result::ok).map(|(_, entry)| entry);
                let is_summary = third == Some(Entry::Fact(Fact::Totals(TotalsFact::Begin)));
                let started = Lifetime::start_among(third, entries);
                Ok(Self {
                    path,
                    size,
                    process: *process,
                    version,
                    byte_range,
                    first_sync,
                    age_ns: started.map_or(0, |started| first_sync.time.saturating_sub(started)),
                    axis_shift: 0,
                    is_summary,
                    selection: Selection::default(),
                })
            }
            _ => Err(Error(format!("{path:?} is damaged: it does not begin with its process"))),
        }
    }

    /// The trace's entries, from the first on.
    pub(super) fn entries(&self) -> Result<Entries> {
        Entries::open_range(&self.path, self.byte_range)
    }

    /// The file's level of detail.
    pub fn level(&self) -> FullLevel {
        FullLevel::of(self.process.level, self.is_summary)
    }

    /// Fails if the file is a summary, which has no single commands to export.
    pub(crate) fn check_exportable(&self) -> Result<()> {
        if !self.is_summary {
            return Ok(());
        }
        Err(Error(format!(
            "{:?} is a summary, and has no single commands to export: `urtick report --json` gives \
             its figures",
            self.path
        )))
    }

    /// Names the process for the user, as `rank 3` or `process 4711`.
    pub fn title(&self) -> String {
        match self.process.rank {
            Some(rank) => format!("rank {rank}"),
            None => format!("process {}", self.process.pid),
        }
    }

    /// When the process started, or else when tracing began, on the run's axis.
    pub(super) fn start_on_axis(&self) -> u64 {
        let tracing_began = i128::from(self.start_on_own_clock()) + i128::from(self.axis_shift);
        clamp_time(tracing_began - i128::from(self.age_ns))
    }

    /// The nanoseconds to add to this file's times to put them on the axis of `reference`.
    pub(super) fn shift_onto(&self, reference: &File) -> i64 {
        let clock = self.output_clock();
        if clock == reference.output_clock() {
            let is_same_boot = self.process.boot == reference.process.boot;
            if is_same_boot || clock == Clock::Realtime {
                return 0;
            }
        }
        // Only the wall clock is common to two machines, or to two kinds of clock.
        self.realtime_offset().saturating_sub(reference.realtime_offset())
    }

    /// The clock that the reader gives this file's times on. Counter ticks become monotonic times.
    fn output_clock(&self) -> Clock {
        match self.process.clock {
            Clock::Tsc => Clock::Monotonic,
            clock => clock,
        }
    }

    /// When tracing began, on the file's [output clock](Self::output_clock).
    fn start_on_own_clock(&self) -> i64 {
        let nanos = match self.process.clock {
            Clock::Tsc => self.first_sync.time,
            _ => self.first_sync.clock,
        };
        clamp_time(nanos.into()) as i64
    }

    /// How far the wall clock was ahead of the file's output clock when tracing began.
    fn realtime_offset(&self) -> i64 {
        let realtime = clamp_time(self.first_sync.realtime.into()) as i64;
        realtime - self.start_on_own_clock()
    }
}

/// What is known of a file once all of it has been read. [`FullSummary`](super::FullSummary) has
/// more.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// The devices of all of the file's sources. A [`Row`]'s track has an index into this list.
    #[serde(skip)]
    pub devices: Vec<Device>,
    /// The rows of the file's timeline, indexed by [`Row::id`].
    #[serde(skip)]
    pub rows: Vec<Row>,
    /// Whether the file lacks its end record, as when the process was killed or still runs.
    pub cut: bool,
    /// Why the file could not be read to its last byte, if it could not.
    pub damage: Option<String>,
    /// The number of records that the tracer had no room for.
    pub dropped: u64,
    /// The number of commands that were not done when the process ended.
    pub unfinished: u64,
    /// How far from the truth a device's time may be.
    pub uncertainty_ns: u64,
    /// The number of times that the runtime or the reader moved a slice to keep slices in order.
    pub corrections: u64,
    /// How often the host's clock was set back. The trace's times do not follow such a step.
    pub steps_back: u64,
}
