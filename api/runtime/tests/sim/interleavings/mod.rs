//! The runtime's threads and its users', in the many orders that shuttle tries: `cargo xtask
//! shuttle`.
//!
//! The calibration, the poller and the callbacks run on their real threads here. A deadlock or a
//! lost wake-up fails a test by running into shuttle's limit on steps.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};
use urtick_runtime::{
    Allocation, Command, Durations, Event, MemoryKind, MemoryPool, PoolOptions, Queue, Request,
    Status, TraceLevel,
};

use crate::simulator::{
    Call, HOUR, Hardware, Interval, MICRO, MILLI, SECOND, STEADY, Sim, Trigger, World,
};
use crate::support::{Fixture, QueueKind, Setup, Trace, reported};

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

/// Runs a test of a traced fixture in many orders, and then checks the trace of each.
fn explore_traced(durations: Durations, level: TraceLevel, test: fn(Shared), check: fn(&Trace)) {
    let folders = Arc::new(Mutex::new(Vec::new()));
    explore(ORDERS, {
        let folders = Arc::clone(&folders);
        move || {
            let folder = tempfile::tempdir().unwrap();
            let setup = Setup::new(&[HARDWARE], durations).with_trace(level, folder.path());
            folders.lock().unwrap().push(folder);
            test(Shared::from_setup(setup));
        }
    });
    // A trace ends with its device, which the poller may be the last to let go of.
    for folder in folders.lock().unwrap().iter() {
        let trace = Trace::read(folder.path());
        trace.assert_whole();
        check(&trace);
    }
}

/// What the threads of a test share: a fixture, and an in-order queue with profiling.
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

fn yield_until(condition: impl Fn() -> bool) {
    while !condition() {
        thread::yield_now();
    }
}

/// Lets time pass until the poller's thread has sampled the clock in two different rounds, which it
/// does for as long as it knows of running work. No other thread may be using the runtime.
fn assert_the_poller_is_awake(world: &World) {
    // A sample is four markers, and one may be under way.
    let markers = world.count(Call::RecordSample) + 2 * 4;
    yield_until(|| {
        world.skip(SECOND / 10);
        world.count(Call::RecordSample) > markers
    });
}

#[track_caller]
fn assert_disjoint(mut intervals: Vec<Interval>) {
    intervals.sort_unstable();
    assert!(intervals.windows(2).all(|pair| pair[0].end <= pair[1].start), "{intervals:?}");
}

test_in_both_modes!(one_profiling_stream_is_made_also_after_a_failure);
fn one_profiling_stream_is_made_also_after_a_failure(durations: Durations) {
    explore(MANY_ORDERS, move || {
        let shared = Shared::new(durations);
        // This queue takes the stream that the calibration has left in the pool.
        let other_queue = shared.fixture.queue(QueueKind::PROFILING);
        other_queue.submit(Command::tag(), &[]).unwrap();
        shared.fixture.world.reset_counts();
        shared.fixture.world.fail(Call::CreateProfilingStream, 1);

        let accepted = shared.race(3, |shared, _| shared.queue.submit(Command::tag(), &[]).is_ok());
        assert_eq!(accepted.iter().filter(|&&is_accepted| is_accepted).count(), 2);
        assert_eq!(shared.fixture.world.count(Call::CreateProfilingStream), 2);
    });
}

#[test]
fn queues_that_are_made_at_once_share_one_calibration() {
    explore(ORDERS, || {
        let fixture = Arc::new(Fixture::new(HARDWARE, Durations::Corrected));
        let plain = Arc::new(fixture.queue(QueueKind::PLAIN));
        let shared = Shared { queue: plain, fixture };
        // `Fixture::queue` asserts that the device is calibrated when the queue has been made.
        shared.race(2, |shared, _| drop(shared.fixture.queue(QueueKind::PROFILING)));
        let launches = shared.fixture.world.count(Call::Launch);

        let alone = Shared::new(Durations::Corrected);
        assert_eq!(launches, alone.fixture.world.count(Call::Launch));
    });
}

test_in_both_modes!(times_from_pooled_markers_keep_their_order);
/// The simulated driver itself refuses a marker that is recorded again in flight.
fn times_from_pooled_markers_keep_their_order(durations: Durations) {
    explore(MANY_ORDERS, move || {
        let intervals = Shared::new(durations).race(3, |shared, number| {
            let kind = if number == 0 { QueueKind::OUT_OF_ORDER } else { QueueKind::PROFILING };
            let own_queue = shared.fixture.queue(kind);
            let mut intervals = Vec::new();
            for _ in 0..2 {
                drop(shared.launch());
                let event = shared.launch();
                let follower = own_queue.submit(Command::tag(), &[&event]).unwrap();
                let start = event.start().unwrap();
                let followers_start = follower.start().unwrap();
                let times = event.times().unwrap();
                assert_eq!(times.start, start);
                assert!(
                    [times.queued, times.submit, start, times.end, followers_start].is_sorted()
                );
                intervals.push(reported(&event));
            }
            intervals
        });
        assert_disjoint(intervals.concat());
    });
}

#[test]
fn no_two_allocations_share_a_slot_of_the_pool() {
    explore(MANY_ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let pool = MemoryPool::new(&shared.fixture.context, PoolOptions::default());
        let allocations = shared.race(3, move |shared, _| {
            let Fixture { context, .. } = &*shared.fixture;
            let device = shared.fixture.device(0);
            let allocate = || {
                Allocation::from_pool(&pool, context, device, MemoryKind::Device, 1 << 20, 1)
                    .unwrap()
            };
            let before_launch = allocate();
            let event = shared.launch();
            let after_launch = allocate();
            drop(before_launch);
            drop(event);
            drop(after_launch);
            shared.queue.finish().unwrap();
            [allocate(), allocate()]
        });
        let addresses: BTreeSet<_> =
            allocations.iter().flatten().map(Allocation::address).collect();
        assert_eq!(addresses.len(), 6);
    });
}

test_in_both_modes!(each_callback_runs_once_and_may_submit);
fn each_callback_runs_once_and_may_submit(durations: Durations) {
    explore(MANY_ORDERS, move || {
        let tags = Shared::new(durations).race(3, |shared, _| {
            let tags = Arc::new(Mutex::new(Vec::new()));
            let callback = {
                let tags = Arc::clone(&tags);
                let queue = Arc::clone(&shared.queue);
                move || {
                    let tag = queue.submit(Command::tag(), &[]).unwrap();
                    tags.lock().unwrap().push(tag);
                }
            };
            let kernel = shared.launch();
            kernel.on_status(Status::Complete, callback).unwrap();
            yield_until(|| !tags.lock().unwrap().is_empty());
            let tag = tags.lock().unwrap().pop().unwrap();
            assert!(kernel.end().unwrap() <= tag.end().unwrap());
            tags
        });
        assert!(tags.iter().all(|tags| tags.lock().unwrap().is_empty()), "a callback ran twice");
    });
}

#[test]
fn a_callback_may_block_until_a_later_one_has_run() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let calls = Arc::new(AtomicUsize::new(0));
        // These kernels end only when the test lets an hour pass, so no callback runs on this
        // thread.
        for _ in 0..2 {
            let calls = Arc::clone(&calls);
            let meet_the_other = move || {
                calls.fetch_add(1, SeqCst);
                yield_until(|| calls.load(SeqCst) == 2);
            };
            let kernel = shared.fixture.launch(&shared.queue, HOUR / 4, &[]).unwrap();
            kernel.on_status(Status::Complete, meet_the_other).unwrap();
        }
        shared.fixture.world.skip(HOUR);
        yield_until(|| calls.load(SeqCst) == 2);
    });
}

test_in_both_modes!(a_concurrent_poll_sees_outstanding_work_and_loses_no_wake_up);
fn a_concurrent_poll_sees_outstanding_work_and_loses_no_wake_up(durations: Durations) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        let _running = shared.fixture.launch(&shared.queue, HOUR, &[]).unwrap();
        shared.race(2, |shared, _| {
            for _ in 0..2 {
                assert!(shared.queue.device().poll().is_some(), "a poll saw nothing to do");
            }
        });

        assert_the_poller_is_awake(&shared.fixture.world);
    });
}

test_in_both_modes!(the_poller_wakes_for_work_that_comes_as_it_falls_asleep);
fn the_poller_wakes_for_work_that_comes_as_it_falls_asleep(durations: Durations) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        for _ in 0..3 {
            shared.launch().end().unwrap();
        }
        let _running = shared.fixture.launch(&shared.queue, HOUR, &[]).unwrap();
        assert_the_poller_is_awake(&shared.fixture.world);
    });
}

test_in_both_modes!(native_commands_nest_or_overlap_and_kernels_keep_their_order);
fn native_commands_nest_or_overlap_and_kernels_keep_their_order(durations: Durations) {
    explore(ORDERS, move || {
        let kernels = Shared::new(durations).race(3, |shared, number| {
            if number == 0 {
                return vec![reported(&shared.launch()), reported(&shared.launch())];
            }
            let before = shared.launch();
            let (native, nested) = shared.submit_native(|| {
                let nested = shared.launch();
                if number == 1 {
                    shared.queue.finish().unwrap();
                    nested.end().unwrap();
                }
                nested
            });
            let after = shared.launch();

            let [after, native, nested, before] = [&after, &native, &nested, &before].map(reported);
            assert!(before.end <= native.start && native.end <= after.start);
            assert!(native.encloses(nested), "{nested:?} is not in {native:?}");
            vec![before, nested, after]
        });
        assert_disjoint(kernels.concat());
    });
}

test_in_both_modes!(a_native_command_and_another_thread_submit_one_graph_to_each_others_queues);
fn a_native_command_and_another_thread_submit_one_graph_to_each_others_queues(
    durations: Durations,
) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        let second_queue = shared.fixture.queue(QueueKind::PROFILING);
        let graph = shared.fixture.graph(0, 5 * MICRO);
        let launches = shared.race(2, move |shared, number| {
            let launch_on = |queue: &Queue<Sim>| queue.submit(Command::graph(&graph), &[]).unwrap();
            if number == 0 {
                let (native, launch) = shared.submit_native(|| launch_on(&second_queue));
                native.wait().unwrap();
                reported(&launch)
            } else {
                reported(&launch_on(&shared.queue))
            }
        });
        assert_eq!(shared.fixture.world.count(Call::LaunchGraph), 2);
        assert_disjoint(launches);
    });
}

#[test]
fn a_graph_cannot_have_its_own_launch_as_a_node() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graph = Arc::new(shared.fixture.open_graph(0, 5 * MICRO));
        // The graph is finalized before, during or after the attempt.
        let is_finalized = shared.race(2, move |_, number| {
            if number == 0 {
                assert!(graph.add(Command::graph(&graph), &[], &[]).is_err());
            } else {
                graph.finalize().unwrap();
            }
            assert!(graph.add(Command::graph(&graph), &[], &[]).is_err());
            graph.is_finalized()
        });
        assert!(is_finalized[1]);
    });
}

#[test]
fn of_two_graphs_that_are_added_to_each_other_at_most_one_takes_in_the_other() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graphs = Arc::new([0; 2].map(|device| shared.fixture.open_graph(device, 5 * MICRO)));
        let is_parent = shared.race(2, {
            let graphs = Arc::clone(&graphs);
            move |_, number| graphs[number].add_graph(&graphs[1 - number], &[]).is_ok()
        });
        assert_ne!(is_parent, [true; 2]);

        // If both were refused, each is as it was. Either way, all four kernels can be launched
        // once.
        shared.fixture.world.reset_counts();
        for (number, graph) in graphs.iter().enumerate() {
            let is_used_up = is_parent[1 - number];
            assert_eq!(graph.finalize().is_err(), is_used_up);
            if !is_used_up {
                shared.queue.submit(Command::graph(graph), &[]).unwrap().wait().unwrap();
            }
        }
        assert_eq!(shared.fixture.world.executions().len(), 4);
    });
}

#[test]
fn two_graphs_cannot_have_each_others_launches_as_nodes() {
    explore(ORDERS, || {
        let shared = Shared::new(Durations::Corrected);
        let graphs = [0; 2].map(|device| shared.fixture.graph(device, 5 * MICRO));
        let is_accepted = shared.race(2, move |_, number| {
            graphs[number].add(Command::graph(&graphs[1 - number]), &[], &[]).is_ok()
        });
        assert_eq!(is_accepted, [false; 2]);
    });
}

test_in_both_modes!(a_kernel_whose_end_marker_fails_runs_once_among_others);
fn a_kernel_whose_end_marker_fails_runs_once_among_others(durations: Durations) {
    explore(ORDERS, move || {
        let shared = Shared::new(durations);
        let world = &shared.fixture.world;
        world.reset_counts();
        world.inside_call(Trigger::Next(Call::Launch), |world| world.fail(Call::Record, 1));
        let kernels =
            shared.race(2, |shared, _| [shared.launch(), shared.launch()].each_ref().map(reported));
        assert_eq!(world.count(Call::Launch), 4);
        assert_disjoint(kernels.concat());
    });
}

/// Three threads that submit 5 kernels, 2 launches of a graph of 2 kernels, and a native command.
fn submit_every_kind(shared: Shared) {
    let graph = shared.fixture.graph(0, 5 * MICRO);
    shared.race(3, move |shared, number| {
        let Shared { fixture, queue } = shared;
        match number {
            0 => {
                shared.submit_native(|| shared.launch().wait().unwrap());
                shared.launch();
            }
            1 => {
                fixture.launch_without_event(queue, 5 * MICRO).unwrap();
                queue.enqueue(Command::graph(&graph), Request::after(&[])).unwrap();
                // The poller finds the queue quiet.
                fixture.world.skip(10 * MILLI);
                queue.finish().unwrap();
            }
            _ => {
                let own_queue = fixture.queue(QueueKind::OUT_OF_ORDER);
                let kernel = shared.launch();
                let launch = own_queue.submit(Command::graph(&graph), &[&kernel]).unwrap();
                fixture.launch_without_event(&own_queue, 5 * MICRO).unwrap();
                assert!(reported(&kernel).end <= reported(&launch).start);
            }
        }
    });
}

test_in_both_modes!(a_fine_trace_has_each_command_once);
fn a_fine_trace_has_each_command_once(durations: Durations) {
    explore_traced(durations, TraceLevel::Fine, submit_every_kind, |trace| {
        assert_eq!(trace.kernels().len(), 5 + 2 * 2, "{trace:?}");
        assert_eq!(trace.native_commands().len(), 1, "{trace:?}");
    });
}

test_in_both_modes!(a_coarse_trace_counts_each_command_once);
fn a_coarse_trace_counts_each_command_once(durations: Durations) {
    explore_traced(durations, TraceLevel::Coarse, submit_every_kind, |trace| {
        // A graph's launch is a slice of its own, and no part of a batch.
        assert_eq!(trace.batched_commands(), 5 + 1, "{trace:?}");
    });
}

#[test]
fn a_deferred_marker_goes_before_the_next_kernel_whoever_records_it() {
    explore(MANY_ORDERS, || {
        let fixture = Arc::new(Fixture::new(HARDWARE, Durations::Raw));
        let shared = Shared { queue: Arc::new(fixture.queue(QueueKind::PLAIN)), fixture };
        for _ in 0..5 {
            shared.launch();
        }
        let event = shared.fixture.launch(&shared.queue, MILLI, &[]).unwrap();
        let own_end = shared.fixture.world.idle_at();
        shared.race(3, move |shared, number| {
            if number == 0 {
                shared.fixture.launch(&shared.queue, HOUR, &[]).unwrap();
                return;
            }
            event.wait().unwrap();
            assert!((own_end..own_end + SECOND).contains(&shared.fixture.world.now()));
        });
    });
}

#[test]
fn a_deferred_event_completes_whichever_queue_goes_on_or_closes() {
    explore(MANY_ORDERS, || {
        let fixture = Arc::new(Fixture::new(HARDWARE, Durations::Raw));
        let other = fixture.queue(QueueKind::PLAIN);
        let shared = Shared { queue: Arc::new(fixture.queue(QueueKind::PLAIN)), fixture };
        for _ in 0..5 {
            shared.fixture.launch(&other, MICRO, &[]).unwrap();
        }
        for _ in 0..5 {
            shared.launch();
        }
        let event = shared.fixture.launch(&shared.queue, MILLI, &[]).unwrap();
        let own_end = shared.fixture.world.idle_at();
        shared.race(3, move |shared, number| match number {
            0 => shared.fixture.launch(&other, MICRO, &[]).unwrap().wait().unwrap(),
            1 => shared.queue.close(),
            _ => {
                event.wait().unwrap();
                assert!(shared.fixture.world.now() >= own_end);
                assert_eq!(event.status().unwrap(), Status::Complete);
            }
        });
    });
}

/// The kernel is done before the race, so whichever thread gives it its entry records no marker.
#[test]
fn a_deferred_event_is_complete_once_a_wait_for_it_has_returned() {
    explore(MANY_ORDERS, || {
        let fixture = Arc::new(Fixture::new(HARDWARE, Durations::Raw));
        let shared = Shared { queue: Arc::new(fixture.queue(QueueKind::PLAIN)), fixture };
        for _ in 0..5 {
            shared.launch();
        }
        let event = shared.launch();
        shared.queue.finish().unwrap();
        shared.race(4, move |_, _| {
            event.wait().unwrap();
            assert_eq!(event.status().unwrap(), Status::Complete);
        });
    });
}
