//! The calls that the host benchmark measures, and one round of each.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use urtick_bench::adapter::Adapter;
use urtick_bench::subject::{Profiling, QueueHandle, Subject, Submission};
use urtick_bench::workloads::{cost_of_call, cost_of_each};

use crate::null::driver::stream_waits;

/// The calls of a round.
pub const ROUND_LENGTH: usize = 50_000;
/// How many events are submitted and waited for before their times are read.
const EVENTS_PER_READING: usize = 100;

/// A row of the table.
pub struct Row {
    pub name: &'static str,
    pub work: Work,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// Launches with no event, on a queue that does not profile.
    LaunchesWithoutEvent,
    /// Launches with no event, in a process that takes a fine trace by markers.
    TracedLaunches,
    /// Launches with events.
    Launches(Launches),
    /// Tags, on a queue that does not profile.
    Tags,
    /// Reading the four times of finished events.
    ReadingTimes,
    /// `urDeviceGetGlobalTimestamps`.
    GlobalTimestamps,
}

/// A run of launches. Each event is released once the next launch is submitted.
#[derive(Clone, Copy, PartialEq)]
pub struct Launches {
    profiling: Profiling,
    queues: Queues,
    wait_list: WaitList,
}

#[derive(Clone, Copy, PartialEq)]
enum Queues {
    One,
    TwoInTurn,
}

#[derive(Clone, Copy, PartialEq)]
enum WaitList {
    Empty,
    /// The previous launch. With two queues, that is an unfinished command of the other queue.
    Previous,
}

const fn launches(profiling: Profiling, queues: Queues, wait_list: WaitList) -> Work {
    Work::Launches(Launches { profiling, queues, wait_list })
}

pub const ROWS: &[Row] = &[
    Row { name: "launch", work: Work::LaunchesWithoutEvent },
    Row {
        name: "launch with an event",
        work: launches(Profiling::Off, Queues::One, WaitList::Empty),
    },
    Row {
        name: "launch with an event, after the previous one",
        work: launches(Profiling::Off, Queues::One, WaitList::Previous),
    },
    Row {
        name: "launch with an event, on two queues",
        work: launches(Profiling::Off, Queues::TwoInTurn, WaitList::Empty),
    },
    Row {
        name: "launch with an event, after the other queue's",
        work: launches(Profiling::Off, Queues::TwoInTurn, WaitList::Previous),
    },
    Row { name: "profiled launch", work: launches(Profiling::On, Queues::One, WaitList::Empty) },
    Row {
        name: "profiled launch, after the previous one",
        work: launches(Profiling::On, Queues::One, WaitList::Previous),
    },
    Row {
        name: "profiled launch, on two queues",
        work: launches(Profiling::On, Queues::TwoInTurn, WaitList::Empty),
    },
    Row {
        name: "profiled launch, after the other queue's",
        work: launches(Profiling::On, Queues::TwoInTurn, WaitList::Previous),
    },
    Row { name: "launch in a fine trace", work: Work::TracedLaunches },
    Row { name: "tag", work: Work::Tags },
    Row { name: "reading four times", work: Work::ReadingTimes },
    Row { name: "global timestamps", work: Work::GlobalTimestamps },
];

impl Work {
    /// The same launches with an empty wait list, if these have a dependency.
    pub fn without_dependency(self) -> Option<Self> {
        match self {
            Self::Launches(launches) if launches.wait_list == WaitList::Previous => {
                Some(Self::Launches(Launches { wait_list: WaitList::Empty, ..launches }))
            }
            _ => None,
        }
    }

    pub fn is_traced(self) -> bool {
        self == Self::TracedLaunches
    }

    pub fn is_submission(self) -> bool {
        !matches!(self, Self::ReadingTimes | Self::GlobalTimestamps)
    }

    fn profiling(self) -> Profiling {
        match self {
            Self::Launches(launches) => launches.profiling,
            Self::ReadingTimes => Profiling::On,
            Self::LaunchesWithoutEvent
            | Self::TracedLaunches
            | Self::Tags
            | Self::GlobalTimestamps => Profiling::Off,
        }
    }
}

/// A row's work with queues of its own, which last from round to round.
pub struct Runner<'a> {
    adapter: &'a Adapter,
    work: Work,
    /// The queues that take turns. Work on one queue has that queue twice.
    queues: [QueueHandle; 2],
}

impl<'a> Runner<'a> {
    pub fn new(adapter: &'a Adapter, work: Work) -> Self {
        let first = adapter.create_queue(work.profiling());
        let second = match work {
            Work::Launches(Launches { queues: Queues::TwoInTurn, profiling, .. }) => {
                adapter.create_queue(profiling)
            }
            _ => first,
        };
        Self { adapter, work, queues: [first, second] }
    }

    /// Runs one round, and returns the microseconds for each call.
    pub fn round(&self) -> Result<f64> {
        match self.work {
            Work::LaunchesWithoutEvent | Work::TracedLaunches => {
                Ok(self.submit(Submission::Launch))
            }
            Work::Launches(launches) => self.launch(launches),
            Work::Tags => Ok(self.submit(Submission::Tag)),
            Work::ReadingTimes => Ok(self.read_times()),
            Work::GlobalTimestamps => Ok(cost_of_call(ROUND_LENGTH, || self.adapter.device_time())),
        }
    }

    fn submit(&self, submission: Submission) -> f64 {
        cost_of_each(ROUND_LENGTH, || {
            self.adapter.submit(self.queues[0], submission, ROUND_LENGTH);
            self.adapter.finish(self.queues[0]);
        })
    }

    fn launch(&self, launches: Launches) -> Result<f64> {
        let waits_before = stream_waits();
        let cost = cost_of_each(ROUND_LENGTH, || {
            let mut previous = None;
            for &queue in self.queues.iter().cycle().take(ROUND_LENGTH) {
                let after = match launches.wait_list {
                    WaitList::Empty => None,
                    WaitList::Previous => previous.as_ref(),
                };
                previous = Some(self.adapter.launch_empty(queue, after));
            }
            for queue in self.queues {
                self.adapter.finish(queue);
            }
        });

        // The null driver calls any command done if it is asked, and the runtime does not wait for
        // a command that it knows to be done. Such launches would make the dependency look cheap.
        if launches.queues == Queues::TwoInTurn && launches.wait_list == WaitList::Previous {
            let waits = stream_waits() - waits_before;
            ensure!(
                waits >= ROUND_LENGTH * 99 / 100,
                "only {waits} of {ROUND_LENGTH} launches waited for the other queue, so the row \
                 does not measure a dependency on an unfinished command"
            );
        }
        Ok(cost)
    }

    /// Times only the reading, not the launches whose events are read.
    fn read_times(&self) -> f64 {
        let queue = self.queues[0];
        let mut reading = Duration::ZERO;
        for _ in 0..ROUND_LENGTH / EVENTS_PER_READING {
            let events: Vec<_> =
                (0..EVENTS_PER_READING).map(|_| self.adapter.launch_empty(queue, None)).collect();
            self.adapter.finish(queue);
            let began = Instant::now();
            for event in &events {
                black_box(event.times());
            }
            reading += began.elapsed();
        }
        reading.as_secs_f64() * 1e6 / ROUND_LENGTH as f64
    }
}
