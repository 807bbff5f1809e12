//! The works that the bare driver and an adapter both do.

use std::time::Instant;

pub const PTX: &str = concat!(include_str!("kernels.ptx"), "\0");
/// Operations in a round, which is drained.
pub const ROUND: usize = 5000;
/// The most bytes that a job moves.
pub const ROOM: usize = 256 << 20;
/// The most jobs whose durations are taken at once.
const JOBS: usize = 300;

/// How an empty kernel is launched, or with `Tag` that none is.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Plain,
    Timed,
    /// The bare driver has a marker on both sides, and leaves it until its time could be read.
    Enclosed,
    Tag,
}

/// A command whose duration is taken.
#[derive(Clone, Copy)]
pub enum Job {
    /// For so many nanoseconds. It writes its own times to that address.
    Spin(u64, usize),
    /// A kernel that writes so many bytes to that address.
    Wide(usize, usize),
    Fill(usize, usize),
    /// So many bytes, to the first address from the second.
    Copy(usize, usize, usize),
}

/// The bare driver, or an adapter. Queues and addresses are numbers.
pub trait Side: Sync {
    fn queue(&self, profiling: bool) -> usize;
    fn submit(&self, queue: usize, mode: Mode, count: usize);
    fn finish(&self, queue: usize);
    fn allocate(&self, on_host: bool, size: usize) -> usize;
    /// Runs the jobs, waiting for each if `idle`, and gives their durations in nanoseconds.
    fn time(&self, queue: usize, jobs: &[Job], idle: bool) -> Vec<u64>;
}

pub struct Works<S> {
    pub side: S,
    pub plain: usize,
    /// With profiling. There is at least one.
    pub queues: Vec<usize>,
    memory: Option<[usize; 2]>,
}

/// Microseconds for each of `count` operations.
pub fn cost(count: usize, work: impl FnOnce()) -> Vec<f64> {
    let began = Instant::now();
    work();
    vec![began.elapsed().as_secs_f64() * 1e6 / count as f64]
}

impl<S: Side> Works<S> {
    pub fn new(side: S) -> Self {
        Self { plain: side.queue(false), queues: vec![side.queue(true)], side, memory: None }
    }

    /// Device memory of twice `ROOM`, and pinned memory of `ROOM`.
    pub fn memory(&mut self) -> [usize; 2] {
        *self.memory.get_or_insert_with(|| {
            [self.side.allocate(false, 2 * ROOM), self.side.allocate(true, ROOM)]
        })
    }

    /// Does a work, and gives its figures in microseconds.
    pub fn run(&mut self, words: &[&str]) -> Option<Vec<f64>> {
        let mode = |word| {
            Some(
                [Mode::Plain, Mode::Timed, Mode::Enclosed, Mode::Tag]
                    [["plain", "timed", "enclosed", "tag"].iter().position(|&it| it == word)?],
            )
        };
        Some(match *words {
            ["submit", how] => self.round(mode(how)?, 1, 1),
            ["threads", count] => self.threads(count.parse().ok()?),
            ["crowd", count, used, how] => {
                self.round(mode(how)?, count.parse().ok()?, used.parse().ok()?)
            }
            ["time", state, job, size] => {
                self.durations(state == "idle", job, size.parse().ok()?)?
            }
            _ => return None,
        })
    }

    fn grow(&mut self, count: usize) {
        while self.queues.len() < count {
            let queue = self.side.queue(true);
            self.side.submit(queue, Mode::Timed, 1);
            self.side.finish(queue);
            self.queues.push(queue);
        }
    }

    /// There are `count` queues, and `used` of them take turns.
    fn round(&mut self, mode: Mode, count: usize, used: usize) -> Vec<f64> {
        self.grow(count);
        let (side, queues) =
            (&self.side, if mode == Mode::Plain { &[self.plain] } else { &self.queues[..used] });
        // This wakes the device, and gives it to this process.
        side.submit(queues[0], Mode::Plain, 100);
        side.finish(queues[0]);
        cost(ROUND, || {
            let each = if used == 1 { ROUND } else { 1 };
            queues
                .iter()
                .cycle()
                .take(ROUND / each)
                .for_each(|&queue| side.submit(queue, mode, each));
            queues.iter().for_each(|&queue| side.finish(queue));
        })
    }

    fn threads(&mut self, count: usize) -> Vec<f64> {
        self.grow(count);
        let work = |queue| {
            self.side.submit(queue, Mode::Timed, ROUND / 2);
            self.side.finish(queue);
        };
        cost(count * ROUND / 2, || {
            std::thread::scope(|scope| {
                self.queues[..count].iter().for_each(|&queue| _ = scope.spawn(move || work(queue)))
            })
        })
    }

    /// For a spin they are errors, against its own times.
    fn durations(&mut self, idle: bool, job: &str, size: usize) -> Option<Vec<f64>> {
        let ([device, host], queue) = (self.memory(), self.queues[0]);
        let count = if size > 1 << 24 { JOBS / 15 } else { JOBS };
        let each = |index: usize| match job {
            "spin" => Some(Job::Spin(size as u64, device + 16 * index)),
            "wide" => Some(Job::Wide(size, device)),
            "fill" => Some(Job::Fill(size, device)),
            "copy" => Some(Job::Copy(size, device + ROOM, device)),
            "upload" => Some(Job::Copy(size, device, host)),
            "download" => Some(Job::Copy(size, host, device)),
            _ => None,
        };
        let first = Job::Spin(if idle { 0 } else { 6_000_000 }, device + ROOM);
        let jobs =
            [Some(first)].into_iter().chain((0..count).map(each)).collect::<Option<Vec<_>>>()?;
        let taken = self.side.time(queue, &jobs, idle);
        let truths = if job == "spin" {
            self.spins(count).iter().map(|[begin, end]| end - begin).collect()
        } else {
            vec![0; count]
        };
        Some(
            taken[1..]
                .iter()
                .zip(truths)
                .map(|(&taken, truth)| (taken as f64 - truth as f64) / 1e3)
                .collect(),
        )
    }

    /// The times that so many spins have written to the start of the device memory.
    pub fn spins(&mut self, count: usize) -> Vec<[u64; 2]> {
        let [device, host] = self.memory();
        self.side.time(self.queues[0], &[Job::Copy(16 * count, host, device)], true);
        // SAFETY: pinned memory is the host's to read, and the copy is done.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(host), count) }
            .to_vec()
    }
}
