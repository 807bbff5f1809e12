//! Reads the files of a run, and gives what they hold on one time axis.

mod layout;
pub mod names;
mod records;
mod timebase;
mod walk;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::frame::EXTENSION;
use crate::process::traces_in;
use crate::record::{Device, Process, Record, Sync, WaitKind, Work};
use crate::{Clock, Error, Result};
pub use layout::{Role, Row};
pub use names::{Class, Label, Labels};
pub use records::Records;

/// Nanoseconds on a run's clock. They are less than 2^62, so sums and differences fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    /// The beginning.
    pub start: u64,
    /// The end, which is not before it.
    pub end: u64,
}

impl Span {
    /// From start to end.
    pub fn length(self) -> u64 {
        self.end - self.start
    }
}

/// A place in the order of a stream, whose number is the file's own.
pub type Point = (u32, u64);

/// One piece of work on a device. It starts no earlier than its call, and overlaps no other of its row.
#[derive(Clone, Copy, Debug)]
pub struct Slice<'a> {
    /// When it ran.
    pub span: Span,
    /// What it was.
    pub work: Work,
    /// Its place in the run's [`Labels`].
    pub label: u32,
    /// Where it is drawn.
    pub row: &'a Row,
    /// Numbers the call that submitted it, from 1. A graph's nodes share the graph's.
    pub correlation: u64,
    /// The thread that made that call.
    pub thread: u32,
    /// The call.
    pub call: Span,
    /// When it ran on each of its streams. A graph that has nodes leaves this to them.
    pub ran: &'a [(Point, Span)],
}

impl Slice<'_> {
    /// From the return of its call to its start.
    pub fn queued(&self) -> u64 {
        self.span.start.saturating_sub(self.call.end)
    }

    /// In GB/s, if it moves bytes and has a duration.
    pub fn bandwidth(&self) -> Option<f64> {
        bandwidth(self.work.bytes()?, self.span.length())
    }
}

pub(crate) fn bandwidth(bytes: u64, nanos: u64) -> Option<f64> {
    (nanos > 0).then(|| bytes as f64 / nanos as f64)
}

/// What a file holds, in the order in which it was written.
#[derive(Clone, Copy, Debug)]
pub enum Item<'a> {
    /// Work on a device.
    Slice(Slice<'a>),
    /// The first point waited for the second, and was seen done at that time.
    Edge(Point, Point, u64),
    /// A thread was blocked until these points were reached.
    Wait(u32, Span, WaitKind, &'a [Point]),
}

/// What is known of a file once it is read.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    /// Its devices.
    #[serde(skip)]
    pub devices: Vec<Device>,
    /// Its rows, by their ids.
    #[serde(skip)]
    pub rows: Vec<Row>,
    /// Whether it lacks its end, as when the process was killed or still runs.
    pub cut: bool,
    /// Why it could not be read to its last byte.
    pub damage: Option<String>,
    /// Records that the tracer had no room for.
    pub dropped: u64,
    /// Commands that were not done when the process ended.
    pub unfinished: u64,
    /// How far from the truth a device's time may be.
    pub uncertainty_ns: u64,
    /// Slices that were moved to keep them in order.
    pub corrections: u64,
    /// How often the clock was set back. The trace does not follow that.
    pub steps_back: u64,
}

/// The file of one process.
#[derive(Clone, Debug)]
pub struct File {
    /// Where it is.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
    /// Who wrote it.
    pub process: Process,
    first: Sync,
    /// What puts its times on the run's axis.
    shift: i64,
}

impl File {
    fn open(path: PathBuf) -> Result<Self> {
        let mut records = Records::open(&path)?;
        let size = records.size();
        match [(); 2].map(|()| records.next()) {
            [Some(Ok((_, Record::Process(process)))), Some(Ok((_, Record::Sync(first))))] => {
                Ok(Self { path, size, process: *process, first, shift: 0 })
            }
            [Some(Err(why)), _] | [_, Some(Err(why))] => Err(Error(format!("{path:?} {why}"))),
            [None, _] => Err(Error(format!("{path:?} is empty"))),
            _ => Err(Error(format!("{path:?} is damaged: it does not begin with its process"))),
        }
    }

    /// Such as `rank 3` or `process 4711`.
    pub fn title(&self) -> String {
        self.process
            .rank
            .map_or_else(|| format!("process {}", self.process.pid), |rank| format!("rank {rank}"))
    }

    /// When its tracing began, on its own machine's clock.
    fn began(&self) -> i64 {
        timebase::bounded(
            if self.process.clock == Clock::Tsc { self.first.time } else { self.first.clock }
                .into(),
        ) as i64
    }

    fn realtime_lead(&self) -> i64 {
        timebase::bounded(self.first.realtime.into()) as i64 - self.began()
    }
}

/// The files of one run.
#[derive(Clone, Debug)]
pub struct Run {
    /// By rank, and then by process id. There is at least one.
    pub files: Vec<File>,
    /// Why other files that were named could not be read at all.
    pub unread: Vec<Error>,
}

impl Run {
    /// Opens files, and all traces in folders. A folder has to hold only one run.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let (mut files, mut unread, mut seen) = (Vec::new(), Vec::new(), BTreeSet::new());
        for path in paths.iter().map(AsRef::as_ref) {
            let first = files.len();
            for path in files_at(path)? {
                if seen.insert(path.canonicalize().unwrap_or_else(|_| path.clone())) {
                    File::open(path)
                        .map(|file| files.push(file))
                        .unwrap_or_else(|why| unread.push(why));
                }
            }
            let runs = BTreeSet::from_iter(files[first..].iter().map(|file| &file.process.run));
            if runs.len() > 1 {
                let each = runs.iter().take(8).map(|run| names::shell_word(&path.join(run)) + ".*");
                let (count, each) = (runs.len(), Vec::from_iter(each).join(" or "));
                return Err(Error(format!(
                    "{path:?} holds {count} runs: name the files of one, as {each}"
                )));
            }
        }
        // Of two copies the longer has more.
        files.sort_by_key(|file| std::cmp::Reverse(file.size));
        let mut sources = BTreeSet::new();
        let is_copy = |it: &mut File| !sources.insert((it.process.file_name(), it.first.time));
        let copies = files.extract_if(.., is_copy);
        unread.extend(copies.map(|it| Error(format!("{:?} is a copy of another trace", it.path))));
        files.sort_by_key(|file| (file.process.rank, file.process.pid, file.first.time));
        let Some(reference) = files.first().cloned() else {
            return Err(unread
                .into_iter()
                .next()
                .unwrap_or_else(|| Error("no trace was named".into())));
        };
        // Only the wall clock is common to two machines, or to two kinds of clock.
        let axis = |file: &File| {
            (
                file.process.boot.clone(),
                if file.process.clock == Clock::Tsc {
                    Clock::Monotonic
                } else {
                    file.process.clock
                },
            )
        };
        for file in files.iter_mut().filter(|file| axis(file) != axis(&reference)) {
            let is_common =
                [&*file, &reference].iter().all(|it| it.process.clock == Clock::Realtime);
            file.shift = if is_common {
                0
            } else {
                file.realtime_lead().saturating_sub(reference.realtime_lead())
            };
        }
        Ok(Self { files, unread })
    }

    /// When the first process began to trace.
    pub fn origin(&self) -> u64 {
        let began =
            |file: &File| timebase::bounded(i128::from(file.began()) + i128::from(file.shift));
        self.files.iter().map(began).min().unwrap_or(0)
    }

    /// What is missing from the run or doubtful in it, given each file's summary. It is safe to print.
    pub fn warnings<'a>(&self, summaries: impl IntoIterator<Item = &'a Summary>) -> Vec<String> {
        let mut all = Vec::from_iter(self.unread.iter().map(|why| format!("Left out: {why}.")));
        for (file, it) in self.files.iter().zip(summaries) {
            let (path, who) = (&file.path, file.title());
            let own = [
        it.damage.as_ref().map(|why| format!("{path:?} {why}. The records before that are used.")),
        it.cut.then(|| format!("The trace of {who} was cut: it was killed or crashed, still runs, or could not write. Its last 250 ms may be missing.")),
        (it.dropped > 0).then(|| format!("The tracer of {who} had no room for {} records, which are missing.", it.dropped)),
        (it.unfinished > 0).then(|| format!("When {who} ended, {} commands were not done. They are missing.", it.unfinished)),
        (it.steps_back > 0).then(|| format!("The clock of {who} was set back {} times, which the trace does not follow.", it.steps_back)),
        (file.process.clock != file.process.wanted_clock).then(|| format!("The processor of {who} has no invariant TSC, so the monotonic clock was used.")),
    ];
            all.extend(own.into_iter().flatten());
        }
        let runs = BTreeSet::from_iter(self.files.iter().map(|file| &file.process.run)).len();
        all.extend(
            (runs > 1).then(|| format!("These are the traces of {runs} runs, taken together.")),
        );
        let found =
            BTreeSet::from_iter(self.files.iter().filter_map(|file| file.process.rank)).len();
        let ranks = self.files[0].process.ranks.filter(|&ranks| ranks as usize > found);
        all.extend(ranks.map(|ranks| format!("These are the traces of {found} of {ranks} ranks.")));
        all
    }

    /// The bytes of all files.
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }
}

fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    let cannot = |cause| Error(format!("cannot read {path:?}: {cause}"));
    if !path.metadata().map_err(cannot)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    let names = traces_in(path).map_err(cannot)?;
    if names.is_empty() {
        return Err(Error(format!("{path:?} holds no trace: there is no .{EXTENSION} file in it")));
    }
    Ok(names.iter().map(|name| path.join(name)).collect())
}

/// Is told how many more bytes have been read.
pub type Progress<'a> = &'a dyn Fn(u64);
