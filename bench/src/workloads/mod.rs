//! The workloads of `urtick-bench`. Those here run on any subject, and those of
//! [`AdapterWorkloads`] only on an adapter.
//!
//! | Name | Samples, in microseconds |
//! |---|---|
//! | `submit SUBMISSION` | the cost of a command, in a round on one queue |
//! | `queues COUNT USED SUBMISSION` | that cost with `COUNT` queues, of which `USED` take turns |
//! | `threads COUNT` | the cost of a profiled launch, with `COUNT` threads on a queue each |
//! | `time STATE spin NANOS` | the error of each kernel's duration |
//! | `time STATE JOB BYTES` | the duration of each `wide`, `fill`, `copy`, `upload` or `download` |
//!
//! A `SUBMISSION` is `launch`, `event`, `two-markers` or `tag`. A `STATE` is `busy` or `idle`.

mod adapter_only;
#[cfg(feature = "images")]
mod images;

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Result, bail};
use urtick_driver::Address;

pub use self::adapter_only::AdapterWorkloads;
use crate::subject::{Job, Profiling, QueueHandle, QueueState, Subject, Submission};

/// The commands of a round. A round ends with a wait for all of them.
pub const ROUND_LENGTH: usize = 5000;
/// The most bytes that a job moves.
const MAX_JOB_BYTES: usize = 256 << 20;
/// How many jobs a `time` workload measures.
const JOBS: usize = 300;
/// Jobs of more than [`LARGE_JOB_BYTES`] are slow, so only this many are measured.
const LARGE_JOBS: usize = 20;
const LARGE_JOB_BYTES: usize = 16 << 20;
/// How long the kernel runs that keeps a queue busy while the measured jobs are submitted.
const BUSY_NANOS: u64 = 6_000_000;

/// The microseconds that `work` takes for each of the `count` operations in it.
pub fn cost_of_each(count: usize, work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e6 / count as f64
}

/// The microseconds that one call of `function` takes, over `count` calls.
pub fn cost_of_call<T>(count: usize, function: impl Fn() -> T) -> f64 {
    cost_of_each(count, || {
        for _ in 0..count {
            black_box(function());
        }
    })
}

/// The memory that jobs work on.
#[derive(Clone, Copy, Debug)]
struct JobMemory {
    /// Device memory of [`MAX_JOB_BYTES`]. Spin kernels write their times to its start.
    device: Address,
    /// As much device memory again.
    other_device: Address,
    /// Pinned host memory of [`MAX_JOB_BYTES`].
    pinned: Address,
}

impl JobMemory {
    /// Where the spin kernel with this index writes its [`SpinTimes`].
    fn spin_times(&self, index: usize) -> Address {
        self.device + index * size_of::<SpinTimes>()
    }
}

/// What a spin kernel writes: its own readings of `%globaltimer`, in nanoseconds.
#[repr(C)]
#[derive(Clone, Copy)]
struct SpinTimes {
    start: u64,
    end: u64,
}

/// A subject, with the queues and the memory that its workloads have needed so far.
#[derive(Debug)]
pub struct Workloads<S> {
    subject: S,
    unprofiled_queue: QueueHandle,
    /// At least one.
    profiled_queues: Vec<QueueHandle>,
    memory: Option<JobMemory>,
}

impl<S: Subject> Workloads<S> {
    /// Creates the first queues.
    pub fn new(subject: S) -> Self {
        let unprofiled_queue = subject.create_queue(Profiling::Off);
        let profiled_queues = vec![subject.create_queue(Profiling::On)];
        Self { subject, unprofiled_queue, profiled_queues, memory: None }
    }

    /// Runs the workload of a name, and returns its samples.
    pub fn run(&mut self, name: &str) -> Result<Vec<f64>> {
        let words: Vec<&str> = name.split(' ').collect();
        match words[..] {
            ["submit", submission] => Ok(vec![self.round(parse_submission(submission)?, 1)]),
            ["queues", count, used, submission] => {
                self.ensure_queues(count.parse()?);
                Ok(vec![self.round(parse_submission(submission)?, used.parse()?)])
            }
            ["threads", count] => Ok(vec![self.round_on_threads(count.parse()?)]),
            ["time", state, "spin", nanos] => {
                Ok(self.spin_errors(parse_state(state)?, nanos.parse()?))
            }
            ["time", state, job, bytes] => self.durations(parse_state(state)?, job, bytes.parse()?),
            _ => bail!("there is no workload {name:?}"),
        }
    }

    fn first_queue(&self) -> QueueHandle {
        self.profiled_queues[0]
    }

    /// Allocates the jobs' memory on first use.
    fn memory(&mut self) -> JobMemory {
        *self.memory.get_or_insert_with(|| {
            let device = self.subject.allocate_device(2 * MAX_JOB_BYTES);
            let pinned = self.subject.allocate_pinned(MAX_JOB_BYTES);
            JobMemory { device, other_device: device + MAX_JOB_BYTES, pinned }
        })
    }

    /// Creates profiled queues until there are `count`. Each is used once, so that what a subject
    /// creates lazily is not measured.
    fn ensure_queues(&mut self, count: usize) {
        while self.profiled_queues.len() < count {
            let queue = self.subject.create_queue(Profiling::On);
            self.subject.submit(queue, Submission::LaunchWithEvent, 1);
            self.subject.finish(queue);
            self.profiled_queues.push(queue);
        }
    }

    /// The cost of a command, in a round in which `queues_used` queues take turns.
    fn round(&self, submission: Submission, queues_used: usize) -> f64 {
        let queues = match submission {
            Submission::Launch => std::slice::from_ref(&self.unprofiled_queue),
            _ => &self.profiled_queues[..queues_used],
        };
        // These launches wake the device, and make it switch to this process.
        self.subject.submit(queues[0], Submission::Launch, 100);
        self.subject.finish(queues[0]);

        let commands_per_turn = if queues_used == 1 { ROUND_LENGTH } else { 1 };
        let turns = ROUND_LENGTH / commands_per_turn;
        cost_of_each(ROUND_LENGTH, || {
            for &queue in queues.iter().cycle().take(turns) {
                self.subject.submit(queue, submission, commands_per_turn);
            }
            for &queue in queues {
                self.subject.finish(queue);
            }
        })
    }

    /// The cost of a profiled launch, while each of `threads` submits half a round to its own queue.
    fn round_on_threads(&mut self, threads: usize) -> f64 {
        const PER_THREAD: usize = ROUND_LENGTH / 2;
        self.ensure_queues(threads);
        let subject = &self.subject;
        cost_of_each(threads * PER_THREAD, || {
            std::thread::scope(|scope| {
                for &queue in &self.profiled_queues[..threads] {
                    scope.spawn(move || {
                        subject.submit(queue, Submission::LaunchWithEvent, PER_THREAD);
                        subject.finish(queue);
                    });
                }
            });
        })
    }

    /// For each of some spin kernels: its reported duration, less the one that it measured itself.
    fn spin_errors(&mut self, state: QueueState, nanos: u64) -> Vec<f64> {
        let memory = self.memory();
        let spin = |index| Job::Spin { nanos, times: memory.spin_times(index) };
        let jobs: Vec<Job> = (0..JOBS).map(spin).collect();
        let reported = self.measure(state, &jobs);
        let own_times = self.read_spin_times(JOBS);
        let errors = reported.into_iter().zip(own_times);
        errors.map(|(reported, own)| error_in_micros(reported, own.end - own.start)).collect()
    }

    /// The reported durations of a job that cannot time itself, run many times.
    fn durations(&mut self, state: QueueState, job: &str, bytes: usize) -> Result<Vec<f64>> {
        let JobMemory { device, other_device, pinned } = self.memory();
        let job = match job {
            "wide" => Job::Wide { to: device, bytes },
            "fill" => Job::Fill { to: device, bytes },
            "copy" => Job::Copy { to: other_device, from: device, bytes },
            "upload" => Job::Copy { to: device, from: pinned, bytes },
            "download" => Job::Copy { to: pinned, from: device, bytes },
            _ => bail!("there is no job {job:?}"),
        };
        let count = if bytes > LARGE_JOB_BYTES { LARGE_JOBS } else { JOBS };
        let reported = self.measure(state, &vec![job; count]);
        Ok(reported.into_iter().map(|nanos| nanos as f64 / 1e3).collect())
    }

    /// The jobs' reported durations in nanoseconds. An unmeasured kernel goes first, which wakes the
    /// device and, for a busy queue, runs while the jobs pile up behind it.
    fn measure(&mut self, state: QueueState, jobs: &[Job]) -> Vec<u64> {
        let nanos = match state {
            QueueState::Busy => BUSY_NANOS,
            QueueState::Idle => 0,
        };
        let mut all_jobs = vec![Job::Spin { nanos, times: self.memory().other_device }];
        all_jobs.extend_from_slice(jobs);
        let mut durations = self.subject.run_jobs(self.first_queue(), &all_jobs, state);
        durations.remove(0);
        durations
    }

    /// Downloads what the first `count` spin kernels have written.
    fn read_spin_times(&mut self, count: usize) -> Vec<SpinTimes> {
        let JobMemory { device, pinned, .. } = self.memory();
        let bytes = count * size_of::<SpinTimes>();
        let download = Job::Copy { to: pinned, from: device, bytes };
        self.subject.run_jobs(self.first_queue(), &[download], QueueState::Idle);
        // SAFETY: the host may read pinned memory, which is aligned to more than a `u64`. The
        // download has written `count` entries, and is done.
        let times = unsafe { std::slice::from_raw_parts(pinned.as_ptr::<SpinTimes>(), count) };
        times.to_vec()
    }
}

/// By how much a reported duration exceeds the true one.
fn error_in_micros(reported_nanos: u64, true_nanos: u64) -> f64 {
    (reported_nanos as f64 - true_nanos as f64) / 1e3
}

fn parse_submission(word: &str) -> Result<Submission> {
    match word {
        "launch" => Ok(Submission::Launch),
        "event" => Ok(Submission::LaunchWithEvent),
        "two-markers" => Ok(Submission::LaunchBetweenMarkers),
        "tag" => Ok(Submission::Tag),
        _ => bail!("there is no submission {word:?}"),
    }
}

fn parse_state(word: &str) -> Result<QueueState> {
    match word {
        "busy" => Ok(QueueState::Busy),
        "idle" => Ok(QueueState::Idle),
        _ => bail!("a queue is busy or idle, not {word:?}"),
    }
}
