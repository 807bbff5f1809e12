//! Chooses the stream for a command of an out-of-order queue.
//!
//! A stream imposes an order that the application did not ask for, so a command takes the first of
//! these that there is:
//!
//! 1. The stream that ends in a command that it waits for. That saves the wait.
//! 2. For a kernel that fills the device and is timed, a [`Run`] that admits it.
//! 3. For a smaller timed kernel, the stream of a *peer*, if its peers fill the device together. A peer
//!    is a timed kernel of the same size that waits for nothing. On a further stream the kernel would
//!    wait for them too, but between its markers.
//! 4. An idle stream. The driver is asked, if the host has seen none idle, except in a [`Loop`].
//! 5. A stream that has not been used yet.
//! 6. For a copy or fill, the transfer stream, on which nothing ever waits for a kernel.
//! 7. The next busy stream in rotation.

use std::time::Duration;

use urtick_driver::{Address, Driver, HostTime};

use super::{Dependency, Order};
use crate::queue::filling::{Run, Weight};
use crate::timing::Demand;

/// A process has 8 hardware channels on CUDA and 4 on HIP, and further streams only share those.
pub(in crate::queue) const OUT_OF_ORDER_STREAMS: usize = 8;
/// The index of the transfer stream. All streams before it take any command.
const TRANSFER_STREAM: usize = OUT_OF_ORDER_STREAMS - 1;

/// How long the driver is not asked again after it has found every stream busy. A program that runs far
/// ahead of the device would otherwise pay for seven queries in each call.
const ALL_BUSY_FOR: Duration = Duration::from_micros(50);

/// A command that needs a stream.
pub(in crate::queue) struct Candidate<'a, D: Driver> {
    pub dependencies: &'a [Dependency<D>],
    pub weight: Weight,
    /// Whether the command is a copy or a fill.
    pub is_transfer: bool,
    /// Identifies the command's kernel, if it is a launch.
    pub kernel: Option<Address>,
    /// The command's demand, if it is a kernel that markers time.
    pub timed_kernel: Option<Demand>,
}

impl<D: Driver> Candidate<'_, D> {
    /// The command's demand, if it can be the peer of other kernels.
    fn as_peer(&self) -> Option<Demand> {
        let demand = self.timed_kernel.filter(|_| self.weight == Weight::Light)?;
        let is_finished = |dependency: &Dependency<D>| {
            dependency.command().is_some_and(|point| point.is_finished())
        };
        self.dependencies.iter().all(is_finished).then_some(demand)
    }
}

/// Launches of one kernel in a row, which wait for nothing.
///
/// Asking for an idle stream adds a third to a launch on an H200's host. So once the kernel has kept
/// up for a whole rotation, the driver is not asked for a while. If one of those launches does run
/// long, only launches of the same kernel can come to wait behind it.
#[derive(Default)]
struct Loop {
    kernel: Option<Address>,
    /// How many launches in a row have found the next stream idle, or taken it to be.
    length: usize,
}

impl Loop {
    /// Of so many launches, the first [`OUT_OF_ORDER_STREAMS`] ask the driver.
    const PERIOD: usize = 256;

    /// Returns the length of the loop that a command goes on with. The loop ends here, unless the
    /// command then takes the next stream as an idle one.
    fn take_length<D: Driver>(&mut self, command: &Candidate<'_, D>) -> usize {
        let kernel = command.kernel.filter(|_| command.dependencies.is_empty());
        let so_far = std::mem::replace(self, Self { kernel, length: 0 });
        if kernel.is_some() && kernel == so_far.kernel { so_far.length } else { 0 }
    }
}

/// The streams that independent commands take in turn.
pub(super) struct Rotation {
    /// How many streams are in the rotation. It grows when all are busy, and never shrinks.
    length: usize,
    /// The stream that was last given to an independent command.
    pub last: usize,
    /// Until this time, all streams are taken to be busy without asking the driver.
    all_busy_until: HostTime,
    launches: Loop,
}

impl Rotation {
    pub fn new() -> Self {
        Self { length: 1, last: 0, all_busy_until: HostTime::default(), launches: Loop::default() }
    }

    /// Whether a stream has yet to join the rotation, and so has had no command.
    pub fn is_in_reserve(&self, index: usize) -> bool {
        (self.length..TRANSFER_STREAM).contains(&index)
    }

    fn next(&self) -> usize {
        if self.last + 1 < self.length { self.last + 1 } else { 0 }
    }

    /// Each stream once, from the one whose turn is next.
    fn turns(&self) -> impl Iterator<Item = usize> + use<> {
        (self.last + 1..self.length).chain(0..=self.last)
    }
}

impl<D: Driver> Order<D> {
    /// Chooses the stream for a command, and returns its index.
    #[inline]
    pub fn choose_stream(&mut self, command: &Candidate<'_, D>) -> usize {
        if self.streams.len() == 1 { 0 } else { self.choose_among_several(command) }
    }

    #[inline(never)]
    fn choose_among_several(&mut self, command: &Candidate<'_, D>) -> usize {
        let loop_length = self.rotation.launches.take_length(command);
        if let Some(index) = self.stream_of_related_work(command) {
            self.streams[index].peer = None;
            return index;
        }
        let mut peer = command.as_peer();
        let among_peers = peer.and_then(|demand| self.stream_of_peer(demand));
        let index = match among_peers.or_else(|| self.idle_stream(loop_length)) {
            Some(index) => index,
            None if self.may_take_transfer_stream(command) => return TRANSFER_STREAM,
            None => {
                peer = None;
                self.busy_stream()
            }
        };
        self.streams[index].peer = peer;
        self.rotation.last = index;
        index
    }

    /// The stream that ends in one of the command's dependencies, or that has a run for it.
    fn stream_of_related_work(&mut self, command: &Candidate<'_, D>) -> Option<usize> {
        self.runs.retain(|run| !run.is_over());
        match self.stream_ending_in(command.dependencies) {
            // A lengthy command would hold up the run's next kernel.
            Some(index) if self.has_run(index) => {
                (command.weight != Weight::Lengthy).then_some(index)
            }
            right_behind => self.run_to_join(command).or(right_behind),
        }
    }

    /// A free stream of the rotation whose last work is one of the dependencies.
    fn stream_ending_in(&self, dependencies: &[Dependency<D>]) -> Option<usize> {
        let in_rotation = &self.streams[..self.rotation.length];
        dependencies.iter().filter_map(Dependency::command).find_map(|point| {
            let index = in_rotation.iter().position(|stream| stream.tail.ends_with(point))?;
            self.is_free(index).then_some(index)
        })
    }

    /// The stream of a run that admits the command.
    fn run_to_join(&self, command: &Candidate<'_, D>) -> Option<usize> {
        if command.weight != Weight::Filling {
            return None;
        }
        let admits =
            |run: &&Run<D>| self.may_extend(run.stream) && run.admits(command.dependencies);
        self.runs.iter().find(admits).map(|run| run.stream)
    }

    /// If kernels of this demand fill the device: the stream of one that is done, or else of the next.
    fn stream_of_peer(&self, demand: Demand) -> Option<usize> {
        let has_peer = |&index: &usize| {
            let stream = &self.streams[index];
            stream.peer == Some(demand) && stream.may_have_backlog() && self.may_extend(index)
        };
        let peers = || self.rotation.turns().filter(has_peer);
        if !demand.fills_compute_units_in_numbers(peers().count()) {
            return None;
        }
        peers().find(|&index| self.streams[index].tail.is_found_empty()).or_else(|| peers().next())
    }

    /// A stream on which the next command would wait for nothing but the queue's last barrier.
    fn idle_stream(&mut self, loop_length: usize) -> Option<usize> {
        // A program that waits for each command stays on one stream, and has only that to wait for.
        let mut last_first = std::iter::once(self.rotation.last).chain(self.rotation.turns());
        let is_known_idle =
            |&index: &usize| !self.streams[index].may_have_backlog() && self.is_free(index);
        if let Some(index) = last_first.find(is_known_idle) {
            return Some(index);
        }

        let keeps_up = loop_length % Loop::PERIOD >= OUT_OF_ORDER_STREAMS;
        // A loop that does not ask takes all streams, so that its launches overlap if they get longer.
        let may_grow = keeps_up && self.rotation.length < TRANSFER_STREAM;
        let next = if may_grow { self.extend_rotation() } else { self.rotation.next() };
        let found =
            if keeps_up && self.may_extend(next) { Some(next) } else { self.find_idle_stream() };
        if found == Some(next) {
            self.rotation.launches.length = loop_length + 1;
        }
        found
    }

    /// A stream that the driver finds idle, or else an unused one.
    fn find_idle_stream(&mut self) -> Option<usize> {
        if self.rotation.length < TRANSFER_STREAM {
            return self.ask_for_idle_stream().or_else(|| Some(self.extend_rotation()));
        }
        if self.now() < self.rotation.all_busy_until {
            return None;
        }
        let found = self.ask_for_idle_stream();
        if found.is_none() {
            self.rotation.all_busy_until = self.now() + ALL_BUSY_FOR;
        }
        found
    }

    fn ask_for_idle_stream(&mut self) -> Option<usize> {
        let is_idle =
            |&index: &usize| self.is_free(index) && self.streams[index].tail.is_found_empty();
        let index = self.rotation.turns().find(is_idle)?;
        self.runs.retain(|run| run.stream != index);
        Some(index)
    }

    fn extend_rotation(&mut self) -> usize {
        self.rotation.length += 1;
        self.rotation.length - 1
    }

    /// Whether a command is a transfer that would wait for nothing but other transfers there.
    fn may_take_transfer_stream(&self, command: &Candidate<'_, D>) -> bool {
        let timeline = &self.streams[TRANSFER_STREAM].tail.stream().timeline;
        let is_harmless = |dependency: &Dependency<D>| {
            dependency.command().is_some_and(|point| point.is_on(timeline) || point.is_found_done())
        };
        command.is_transfer && command.dependencies.iter().all(is_harmless)
    }

    /// The next stream in turn. One with a run, or that application code is holding up, is the last resort.
    fn busy_stream(&self) -> usize {
        let mut free = self.rotation.turns().filter(|&index| self.is_free(index)).peekable();
        let first_free = free.peek().copied();
        free.find(|&index| !self.has_run(index)).or(first_free).unwrap_or(self.rotation.last)
    }

    fn now(&self) -> HostTime {
        self.streams[0].tail.stream().now()
    }
}
