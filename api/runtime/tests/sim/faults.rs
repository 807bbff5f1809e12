//! Driver calls that fail.

use std::time::Duration;

use urtick_runtime::{Command, Result, TraceLevel};

use crate::bench::*;
use crate::driver::PERFECT;

#[test]
fn a_submission_that_fails_leaves_the_queue_usable() {
    for call in [
        "create stream",
        "create profiling stream",
        "create marker",
        "record",
        "launch",
        "enqueue wait",
    ] {
        let bench = Bench::new(&[PERFECT]);
        let queues = [(); 2].map(|()| bench.queue(0, false, true));
        let first = bench.spin(&queues[0], MILLI, &[]);
        bench.world.state().failing.insert(call, 1);
        let refused = bench.kernel(MICRO, |kernel| queues[1].submit(kernel, &[&first.event]));
        assert_eq!(refused.err().unwrap().to_string(), format!("{call} failed"));

        let second = bench.spin(&queues[1], MICRO, &[&first.event]);
        assert!(
            first.end <= second.start && second.errors().iter().all(|error| error.abs() < 1000)
        );
    }
}

#[test]
fn a_reading_that_fails_can_be_tried_again() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    let timed = bench.spin(&queue, MILLI, &[]);
    queue.finish().unwrap();
    bench.world.state().failing.insert("elapsed", 1);
    assert!(timed.event.end().is_err());
    assert_eq!(timed.errors(), [0, 0]);
}

#[test]
fn a_sample_that_fails_costs_no_event_its_times() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    let timed = bench.spin(&queue, 10 * MICRO, &[]);
    bench.world.state().failing.insert("record sample", 1);
    drop(queue);
    let [start, end] = timed.errors();
    assert_eq!(start, end);
    assert_eq!(bench.device(0).clock_stats().discarded_samples, 1);
}

#[test]
fn a_lost_device_invents_no_time() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    let (done, pending) = (bench.spin(&queue, MICRO, &[]), bench.spin(&queue, 100 * MILLI, &[]));
    let times = done.event.times().unwrap();
    bench.world.state().failing.insert("everything", usize::MAX);

    assert!(queue.finish().is_err() && queue.submit(Command::tag(), &[]).is_err());
    let all_fail = || {
        let event = &pending.event;
        event.wait().is_err()
            && event.status().is_err()
            && event.start().is_err()
            && event.end().is_err()
    };
    assert!(all_fail());
    drop(queue);
    assert!(all_fail());
    assert_eq!(done.event.times().unwrap(), times);
}

/// Tries once more after a failure, when the keeper has had a look and the work still runs.
fn surely<T>(bench: &Bench, call: impl Fn() -> Result<T>) -> T {
    let first = call();
    bench.world.sleep(Duration::from_millis(9));
    first.or_else(|_| call()).unwrap()
}

/// Work that is long in flight. Returns whether the fuse burnt down.
fn work_with_a_fault(level: TraceLevel, capture: Duration, fuse: usize) -> bool {
    let dir = tempfile::tempdir().unwrap();
    let bench = Bench::with(&[PERFECT], |it| {
        (it.trace.level, it.trace.duration, it.trace.dir) = (level, capture, dir.path().into());
    });
    let queues = [false, true].map(|out_of_order| bench.queue(0, out_of_order, true));
    let graph = bench.graph(15 * MILLI);
    bench.world.state().fuse = Some(fuse);

    let mut events = vec![surely(&bench, || queues[0].submit(Command::tag(), &[]))];
    for queue in [0, 1, 0].map(|index| &queues[index]) {
        events.push(surely(&bench, || {
            queue.submit(Command::graph(&graph), &Vec::from_iter(events.last()))
        }));
        events.push(surely(&bench, || {
            bench.kernel(MILLI, |it| queue.submit(it, &Vec::from_iter(events.last())))
        }));
    }
    drop(queues);
    drop(graph);
    let fuse_is_left = bench.world.state().fuse.take().is_some();

    // These take all the markers that have been given back.
    let queue = bench.queue(0, false, true);
    events.extend((0..40).map(|_| bench.tag(&queue).event).last());
    // A queue whose last wait failed has no times for what it had not seen done.
    let times = events.iter().filter_map(|event| event.times().ok()).map(|it| [it.start, it.end]);
    let times = Vec::from_iter(times.flatten());
    assert!(times[..times.len() - 2].is_sorted(), "call {fuse} failed: {times:?}");
    !fuse_is_left
}

/// The keeper's calls fail too. The driver asserts that no marker is used while it is in flight.
#[test]
fn no_failure_gives_back_a_marker_that_is_in_flight() {
    let short = Duration::from_millis(15);
    for (level, capture) in
        [(TraceLevel::Coarse, HOUR), (TraceLevel::Fine, HOUR), (TraceLevel::Fine, short)]
    {
        let calls = (0..).take_while(|&fuse| work_with_a_fault(level, capture, fuse)).count();
        assert!(calls > 100, "only {calls} calls were made");
    }
}

#[test]
fn a_graph_outlives_a_launch_whose_marker_failed() {
    let bench = Bench::new(&[PERFECT]);
    let (queue, graph) = (bench.queue(0, false, false), bench.graph(MILLI));
    bench.world.state().failing.insert("record", 1);
    assert!(queue.post(Command::graph(&graph), &[]).is_err());
    drop(graph);
    assert_eq!(bench.world.calls("launch graph"), 1);
    assert!(bench.world.idle_at() <= bench.world.now());
}
