//! The runtime's threads and its users', in the many orders that shuttle tries: `cargo xtask
//! shuttle`.
//!
//! The calibration, the poller and the callbacks run on their real threads here. A deadlock or a
//! lost wake-up fails a test by running into shuttle's limit on steps.

mod commands;
mod deferred_markers;
mod pools;
mod threads;
mod traces;

use std::cell::RefCell;
use std::sync::Arc;

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};
use urtick_runtime::{Durations, Event, Queue};

use crate::simulator::{Hardware, Interval, MICRO, STEADY, Sim};
use crate::support::{Fixture, QueueKind, Setup};

/// Steady hardware takes fewer queries for a clock sample than an H200, and so fewer steps.
const HARDWARE: Hardware = Hardware { drift_ppm: 50.0, jitter: 27, timer_step: 32, ..STEADY };

/// How many orders each of the two schedulers tries: of the tests of pools, whose races are
/// narrowest, and of the others.
const MANY_ORDERS: usize = 300;
const ORDERS: usize = 100;

/// Runs a test in many orders of its threads.
fn explore(orders: usize, test: impl Fn() + Clone + Send + Sync + 'static) {
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(RandomScheduler::new_from_seed(1, orders), config.clone()).run(test.clone());
    Runner::new(PctScheduler::new_from_seed(1, 4, orders), config).run(test);
}

/// What the threads of a test share: a fixture, and an in-order queue that by default profiles.
#[derive(Clone)]
struct Shared {
    queue: Arc<Queue<Sim>>,
    fixture: Arc<Fixture>,
}

impl Shared {
    fn new(durations: Durations) -> Self {
        Self::from_setup(Setup::new(&[HARDWARE], durations))
    }

    fn from_setup(setup: Setup) -> Self {
        let fixture = Arc::new(setup.build());
        Self { queue: Arc::new(fixture.queue(QueueKind::PROFILING)), fixture }
    }

    fn without_profiling(fixture: Fixture) -> Self {
        Self { queue: Arc::new(fixture.queue(QueueKind::PLAIN)), fixture: Arc::new(fixture) }
    }

    /// Runs `work` on several threads at once, each with its number, and returns their results.
    fn race<T: Send + 'static>(
        &self,
        threads: usize,
        work: impl Fn(&Self, usize) -> T + Send + Sync + 'static,
    ) -> Vec<T> {
        let work = Arc::new(work);
        let mut handles = Vec::new();
        for number in 0..threads {
            let shared = self.clone();
            let work = Arc::clone(&work);
            handles.push(thread::spawn(move || work(&shared, number)));
        }
        handles.into_iter().map(|handle| handle.join().unwrap()).collect()
    }

    fn launch(&self) -> Event<Sim> {
        self.fixture.launch(&self.queue, 5 * MICRO, &[]).unwrap()
    }

    /// Submits a native command that calls `nest`, and then launches a kernel of its own. Returns
    /// the command's event, and what `nest` returned.
    fn submit_native<T>(&self, nest: impl Fn() -> T) -> (Event<Sim>, T) {
        let result = RefCell::new(None);
        let function = |stream| {
            *result.borrow_mut() = Some(nest());
            self.fixture.world.launch_natively(stream, 5 * MICRO);
        };
        let event = self.queue.submit(Fixture::native_command(&function), &[]).unwrap();
        (event, result.into_inner().expect("the function was not called"))
    }
}

#[track_caller]
fn assert_disjoint(mut intervals: Vec<Interval>) {
    intervals.sort_unstable();
    assert!(intervals.windows(2).all(|pair| pair[0].end <= pair[1].start), "{intervals:?}");
}
