//! Driver calls that fail.

use urtick_runtime::Command;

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
