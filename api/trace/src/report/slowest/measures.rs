//! The times in which ranks are compared, and which of them may be a wait for other ranks.

use super::CauseKind;
use crate::read::names::{SHORT_NAME_WIDTH, shorten};
use crate::read::{Class, Labels};
use crate::report::idle::Cause;
use crate::report::tally::Tally;
use crate::report::time_by_rank::TimeByRank;
use crate::report::wall::Part;
use crate::report::{FullProcess, RangeLine, sum};

/// A range is taken for a wait for other ranks if its name or domain has one of these, in any case.
const WAITING_STEMS: [&str; 12] = [
    "nccl",
    "rccl",
    "shmem",
    "barrier",
    "allreduce",
    "allgather",
    "alltoall",
    "bcast",
    "halo",
    "exchange",
    "communicat",
    "wait",
];
/// A kernel with one of these in its name spins on the device until the other ranks have come.
const WAITING_KERNEL_STEMS: [&str; 5] = ["nccl", "rccl", "msccl", "nvshmem", "rocshmem"];

/// What more time in a measure says of a rank.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Meaning {
    /// The rank had more to do, or did it more slowly.
    Work,
    /// The rank worked longer or waited for others: the measure has a name, but may hide a wait.
    WorkOrWait,
    /// The trace does not show what the rank did, as it does not for any time in MPI.
    Unaccounted,
    /// The rank waited for others.
    Wait,
}

/// One thing that ranks spend time on.
pub(super) struct Measure {
    pub kind: CauseKind,
    pub name: String,
    pub short_name: String,
    pub symbol: Option<String>,
    pub meaning: Meaning,
    pub times: TimeByRank,
    pub median_ns: u64,
}

impl Measure {
    /// How much longer than the median rank a rank took. This is negative if it took less.
    pub fn excess_ns(&self, rank: u32) -> i128 {
        i128::from(self.times.of(rank)) - i128::from(self.median_ns)
    }
}

/// All measures of a run.
pub(super) struct Measures {
    rank_count: usize,
    pub all: Vec<Measure>,
    /// The time that is certainly each rank's own: that of its devices, and of its calls that cannot
    /// wait for other ranks.
    pub own: TimeByRank,
}

impl Measures {
    /// `tallies` has the tally of each label, in their order.
    pub fn new(
        rank_count: usize,
        processes: &[FullProcess],
        labels: &Labels,
        tallies: &[Tally],
        ranges: &[RangeLine],
    ) -> Self {
        let mut measures = Self { rank_count, all: Vec::new(), own: TimeByRank::default() };
        measures.add_devices(processes, labels, tallies);
        measures.add_host(processes);
        measures.add_ranges(processes, ranges);
        measures
    }

    fn push(
        &mut self,
        kind: CauseKind,
        name: &str,
        meaning: Meaning,
        times: TimeByRank,
    ) -> &mut Measure {
        let index = self.all.len();
        self.all.push(Measure {
            kind,
            name: name.into(),
            short_name: shorten(&[name], SHORT_NAME_WIDTH).remove(0),
            symbol: None,
            meaning,
            median_ns: times.median(self.rank_count),
            times,
        });
        &mut self.all[index]
    }

    fn add_devices(&mut self, processes: &[FullProcess], labels: &Labels, tallies: &[Tally]) {
        let mut all_work = TimeByRank::default();
        let mut has_waiting_kernels = false;
        for (index, (label, tally)) in (0..).zip(labels.all.iter().zip(tallies)) {
            let times = tally.work_by_rank.clone();
            let is_wait = has_any(&label.name, &WAITING_KERNEL_STEMS);
            if is_wait {
                has_waiting_kernels |= tally.work_ns > 0;
            } else {
                all_work.add_all(&times);
            }
            let kind = match label.class {
                Class::Kernel => CauseKind::Kernel,
                Class::Transfer => CauseKind::Transfer,
                Class::Other => CauseKind::Other,
            };
            let measure =
                self.push(kind, "", if is_wait { Meaning::Wait } else { Meaning::Work }, times);
            measure.name.clone_from(&label.name);
            measure.short_name = labels.short_name(index).into();
            measure.symbol.clone_from(&label.symbol);
        }

        // The busy time counts work that overlaps only once, but includes the kernels that wait.
        let busy = times_of(processes, FullProcess::busy_ns);
        let working = if has_waiting_kernels { all_work } else { busy };
        self.own.add_all(&working);
        self.push(CauseKind::Device, "device work as a whole", Meaning::Work, working);
    }

    fn add_host(&mut self, processes: &[FullProcess]) {
        for part in [Part::SettingUp, Part::Building, Part::Allocating, Part::Submitting] {
            let times = times_of(processes, |process| process.wall_part(part));
            self.own.add_all(&times);
            self.push(CauseKind::Host, part.name(), Meaning::Work, times);
        }
        for part in [Part::BeforeSycl, Part::HostCode, Part::Exit] {
            let times = times_of(processes, |process| process.wall_part(part));
            self.push(CauseKind::Host, part.name(), Meaning::Unaccounted, times);
        }

        // While a device works, a wait for it adds nothing. An idle device may be waiting for a
        // collective that markers cannot see, and a host task is where programs call MPI.
        for (cause, meaning) in [
            (Cause::Copying, Meaning::Work),
            (Cause::Blocked, Meaning::WorkOrWait),
            (Cause::Queued, Meaning::WorkOrWait),
            (Cause::HostTask, Meaning::Unaccounted),
        ] {
            let times = times_of(processes, |process| {
                let parts = process.devices.iter().flat_map(|device| &device.idle);
                sum(parts.filter(|part| part.name == cause.name()).map(|part| part.ns))
            });
            if meaning == Meaning::Work {
                self.own.add_all(&times);
            }
            self.push(CauseKind::Wait, cause.name(), meaning, times);
        }
    }

    /// A range is measured without the ranges inside it, so that a wait that has a range of its own
    /// does not count for the step around it.
    fn add_ranges(&mut self, processes: &[FullProcess], lines: &[RangeLine]) {
        let mut times: Vec<TimeByRank> = Vec::new();
        let mut is_wait: Vec<bool> = Vec::new();
        for line in lines {
            let mut whole = TimeByRank::default();
            for &(process, nanos) in &line.host_ns_by_process {
                whole.add(processes[process].rank, nanos);
            }
            if let Some(parent) = line.parent {
                times[parent].subtract_all(&whole);
            }
            times.push(whole);
            is_wait.push(names_wait(&line.title()) || line.parent.is_some_and(|it| is_wait[it]));
        }
        for ((line, times), is_wait) in lines.iter().zip(times).zip(is_wait) {
            let meaning = if is_wait { Meaning::Wait } else { Meaning::WorkOrWait };
            self.push(CauseKind::Range, &line.title(), meaning, times);
        }
    }
}

fn times_of(processes: &[FullProcess], nanos_of: impl Fn(&FullProcess) -> u64) -> TimeByRank {
    let mut times = TimeByRank::default();
    for process in processes {
        times.add(process.rank, nanos_of(process));
    }
    times
}

fn has_any(name: &str, stems: &[&str]) -> bool {
    let name = name.to_ascii_lowercase();
    stems.iter().any(|stem| name.contains(stem))
}

fn names_wait(title: &str) -> bool {
    // These stems also lie inside other words, such as "compile" and "commit".
    let lower_case = title.to_ascii_lowercase();
    let mut words = lower_case.split(|character: char| !character.is_ascii_alphabetic());
    has_any(title, &WAITING_STEMS)
        || title.contains("MPI_")
        || words.any(|word| word.starts_with("mpi") || word == "comm" || word == "comms")
}
