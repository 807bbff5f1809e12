//! Where the time of a run went.

mod findings;
mod tally;
mod waits;

use serde::Serialize;

use crate::read::{Class, File, Item, Label, Labels, Progress, Run, Summary};
use crate::{Clock, Error, Level, Result};
use findings::Evidence;
pub use findings::Finding;
use tally::Tally;
pub use tally::{Line, Size};
use waits::{Ledger, Ran};

/// A report keeps about as many bytes in memory as it reads. This is some 300 million commands.
const MAX_SIZE: u64 = 16 << 30;

/// The report. Its fields are the keys of `urtick report --json`.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The first process's level of detail.
    pub level: Level,
    /// Its clock.
    pub clock: Clock,
    /// Where the time axis begins on that clock.
    pub origin_ns: u64,
    /// Each process.
    pub processes: Vec<ProcessReport>,
    /// The kernels, those that took longest first.
    pub kernels: Vec<Line>,
    /// Likewise the copies, fills and prefetches.
    pub transfers: Vec<Line>,
    /// Likewise the batches, graphs, host tasks and native commands.
    pub others: Vec<Line>,
    /// What the host was blocked for.
    pub waits: Waits,
    /// How the ranks differ, if there are several.
    pub imbalance: Option<Imbalance>,
    /// What is worth changing.
    pub findings: Vec<Finding>,
    /// What is missing from the trace, or doubtful. These are safe to print.
    pub warnings: Vec<String>,
}

/// One process of a run.
#[derive(Clone, Debug, Serialize)]
pub struct ProcessReport {
    /// Such as `rank 3` or `process 4711`.
    pub title: String,
    /// Its rank.
    pub rank: Option<u32>,
    /// Its id.
    pub pid: u32,
    /// Its machine.
    pub host: String,
    /// Its program.
    pub program: String,
    /// The devices that did any work.
    pub devices: Vec<DeviceReport>,
    /// The time that its threads were blocked.
    pub blocked_ns: u64,
    /// How whole and how exact its trace is.
    #[serde(flatten)]
    pub summary: Summary,
}

/// One device in one process.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceReport {
    /// Its number in the process.
    pub id: usize,
    /// The product name.
    pub name: String,
    /// The start of its first slice, from the report's origin.
    pub first_ns: u64,
    /// The end of its last.
    pub last_ns: u64,
    /// The time between them in which it did anything.
    pub busy_ns: u64,
    /// The rest.
    pub idle_ns: u64,
    /// The time in which it ran a kernel.
    pub kernel_ns: u64,
}

/// The time that threads were blocked. The parts add up to the total.
#[derive(Clone, Debug, Serialize)]
pub struct Waits {
    /// The sum over all threads.
    pub total_ns: u64,
    /// The work that any of it is billed to, the most first.
    pub rows: Vec<Billed>,
    /// What no device work explains.
    pub unexplained_ns: u64,
}

/// Blocked time that one kind of work explains.
#[derive(Clone, Debug, Serialize)]
pub struct Billed {
    /// The work's name.
    pub name: String,
    /// A kernel's name in its image.
    pub symbol: Option<String>,
    /// The time.
    pub blocked_ns: u64,
}

/// How the ranks of a run differ.
#[derive(Clone, Debug, Serialize)]
pub struct Imbalance {
    /// In the busy time of their devices.
    pub busy: Spread,
    /// In the time of each kernel. Those that cost the most are first.
    pub kernels: Vec<Spread>,
}

/// One figure across the ranks.
#[derive(Clone, Debug, Serialize)]
pub struct Spread {
    /// What it is the time of.
    pub name: String,
    /// A kernel's name in its image.
    pub symbol: Option<String>,
    /// The mean.
    pub mean_ns: u64,
    /// The most.
    pub max_ns: u64,
    /// The most over the mean.
    pub ratio: f64,
    /// The rank with the most.
    pub slowest: String,
}

impl Report {
    /// Reads a run.
    pub fn of(run: &Run, progress: Progress<'_>) -> Result<Self> {
        Self::with(run, progress, |_, _, _| {}).map(|(report, _)| report)
    }

    /// Also shows each item, with its file's place in the run, to another consumer.
    pub(crate) fn with(
        run: &Run,
        progress: Progress<'_>,
        mut see: impl FnMut(usize, &Item<'_>, &Labels),
    ) -> Result<(Self, Labels)> {
        if run.size() > MAX_SIZE {
            let (size, most) = (bytes(run.size()), bytes(MAX_SIZE));
            return Err(Error(format!(
                "the trace has {size}, and a report takes up to {most}: name fewer files, or export it"
            )));
        }
        let (mut labels, mut tallies, mut evidence) =
            (Labels::default(), Vec::<Tally>::new(), Evidence::default());
        let (origin_ns, mut processes) = (run.origin(), Vec::new());
        for (index, file) in run.files.iter().enumerate() {
            let mut ledger = Ledger::default();
            let summary = file.walk(&mut labels, progress, |item, labels| {
                see(index, &item, labels);
                evidence.add(&item);
                match item {
                    Item::Slice(slice) => {
                        tallies.resize_with(labels.all.len(), Tally::default);
                        tallies[slice.label as usize].add(&slice, file.process.rank);
                        let (label, device) = (slice.label, slice.row.track.device);
                        let is_kernel = labels.all[label as usize].class == Class::Kernel;
                        for &((stream, number), span) in slice.ran {
                            ledger.add_slice(
                                stream,
                                device,
                                Ran { span, number, label, is_kernel },
                            );
                        }
                    }
                    Item::Edge(place, after, done) => ledger.add_edge(place, after, done),
                    Item::Wait(_, span, _, after) => ledger.add_wait(span, after),
                }
            })?;
            evidence.end_file();
            ledger.attribute(|label, nanos| tallies[label as usize].bill(nanos));
            processes.push(ProcessReport::new(file, summary, ledger, origin_ns));
        }

        let busy = sum(tallies.iter().map(|it| it.work));
        let imbalance = Imbalance::of(&processes, labels.all.iter().zip(&tallies));
        let waits = Waits::of(&processes, labels.all.iter().zip(&tallies));
        let mut lines =
            [Class::Kernel, Class::Transfer, Class::Other].map(|class| (class, Vec::new()));
        for (label, tally) in labels.all.iter().zip(tallies) {
            let table = lines.iter_mut().find(|(class, _)| *class == label.class);
            table
                .into_iter()
                .zip(tally.line(label, busy))
                .for_each(|((_, table), line)| table.push(line));
        }
        let [kernels, transfers, others] = lines.map(|(_, mut table): (_, Vec<Line>)| {
            table.sort_by_key(|line| std::cmp::Reverse(line.total_ns));
            table
        });
        let (level, clock) = (run.files[0].process.level, run.files[0].process.clock);
        let (findings, warnings) = (
            evidence.findings(busy, imbalance.as_ref()),
            run.warnings(processes.iter().map(|it| &it.summary)),
        );
        Ok((
            Self {
                level,
                clock,
                origin_ns,
                processes,
                kernels,
                transfers,
                others,
                waits,
                imbalance,
                findings,
                warnings,
            },
            labels,
        ))
    }

    /// Whether no device did any work.
    pub fn is_empty(&self) -> bool {
        self.processes.iter().all(|process| process.devices.is_empty())
    }
}

fn sum(parts: impl IntoIterator<Item = u64>) -> u64 {
    parts.into_iter().fold(0, u64::saturating_add)
}

impl ProcessReport {
    fn new(file: &File, summary: Summary, ledger: Ledger, origin: u64) -> Self {
        let blocked_ns = ledger.blocked;
        let all = ledger.occupancy(summary.devices.len()).into_iter().enumerate();
        let devices =
            all.filter(|(_, (span, ..))| span.end > 0).map(|(id, (span, busy_ns, kernel_ns))| {
                DeviceReport {
                    id,
                    name: summary.devices[id].name.clone(),
                    first_ns: span.start.saturating_sub(origin),
                    last_ns: span.end.saturating_sub(origin),
                    busy_ns,
                    idle_ns: span.length() - busy_ns,
                    kernel_ns,
                }
            });
        let crate::record::Process { rank, pid, host, program, .. } = file.process.clone();
        Self {
            title: file.title(),
            rank,
            pid,
            host,
            program,
            devices: devices.collect(),
            blocked_ns,
            summary,
        }
    }
}

impl Waits {
    fn of<'a>(
        processes: &[ProcessReport],
        tallies: impl Iterator<Item = (&'a Label, &'a Tally)>,
    ) -> Self {
        let row = |(label, tally): (&Label, &Tally)| Billed {
            name: label.name.clone(),
            symbol: label.symbol.clone(),
            blocked_ns: tally.billed,
        };
        let mut rows = Vec::from_iter(tallies.filter(|(_, tally)| tally.billed > 0).map(row));
        rows.sort_by_key(|row| std::cmp::Reverse(row.blocked_ns));
        let total_ns = sum(processes.iter().map(|it| it.blocked_ns));
        Self { total_ns, unexplained_ns: total_ns - sum(rows.iter().map(|it| it.blocked_ns)), rows }
    }
}

impl Imbalance {
    fn of<'a>(
        processes: &[ProcessReport],
        tallies: impl Iterator<Item = (&'a Label, &'a Tally)>,
    ) -> Option<Self> {
        let mut busy = Vec::new();
        for process in processes {
            tally::add_for(
                &mut busy,
                process.rank,
                sum(process.devices.iter().map(|it| it.busy_ns)),
            );
        }
        let ranks = busy.len() as u64;
        let spread = |name: &str, symbol: &Option<String>, times: &[(u32, u64)]| {
            let &(rank, max_ns) =
                times.iter().max_by_key(|it| it.1).filter(|it| it.1 > 0 && ranks > 1)?;
            let total = sum(times.iter().map(|it| it.1));
            let ratio = max_ns as f64 * ranks as f64 / total as f64;
            Some(Spread {
                name: name.into(),
                symbol: symbol.clone(),
                mean_ns: total / ranks,
                max_ns,
                ratio,
                slowest: format!("rank {rank}"),
            })
        };
        let of_kernels = tallies.filter(|(label, _)| label.class == Class::Kernel);
        let mut kernels = Vec::from_iter(
            of_kernels.filter_map(|(label, it)| spread(&label.name, &label.symbol, &it.by_rank)),
        );
        kernels.sort_by_key(|it| std::cmp::Reverse(it.max_ns - it.mean_ns));
        Some(Self { busy: spread("device busy", &None, &busy)?, kernels })
    }
}

/// Nanoseconds, to three or four digits, such as `12.3 us`.
pub fn time(nanos: u64) -> String {
    scaled(nanos, 1000.0, &["ns", "us", "ms", "s"])
}

/// Likewise bytes, such as `256 MiB`.
pub fn bytes(count: u64) -> String {
    scaled(count, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"])
}

fn scaled(count: u64, step: f64, units: &[&str]) -> String {
    let power =
        (1..units.len()).take_while(|&power| count as f64 >= step.powi(power as i32)).count();
    let value = count as f64 / step.powi(power as i32);
    let decimals =
        if power == 0 { 0 } else { usize::from(value < 100.0) + usize::from(value < 10.0) };
    format!("{value:.decimals$} {}", units[power])
}
