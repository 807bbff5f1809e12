//! The runtime's own threads: the callbacks' and the poller.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use shuttle::thread;
use urtick_runtime::{Command, Durations, Status};

use super::{MANY_ORDERS, ORDERS, Shared, explore};
use crate::simulator::{Call, HOUR, SECOND, World};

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
