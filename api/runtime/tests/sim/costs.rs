//! How many driver calls things take.

use std::collections::VecDeque;

use crate::bench::*;
use crate::driver::PERFECT;

/// unified-runtime#1538
#[test]
fn markers_are_used_again() {
    for (out_of_order, profiling) in [(false, false), (false, true), (true, true)] {
        let bench = Bench::new(&[PERFECT]);
        let queue = bench.queue(0, out_of_order, profiling);
        let mut alive = VecDeque::new();
        for _ in 0..100_000 {
            alive.push_back(bench.kernel(100, |kernel| queue.submit(kernel, &[])).unwrap());
            alive.drain(..alive.len().saturating_sub(64));
        }
        let created = bench.world.calls("create marker");
        assert!(created <= 1000, "{created} markers were made");
        assert!(bench.world.calls("record") <= if profiling { 200_000 } else { 100_000 });
        assert_eq!(bench.world.calls("elapsed"), 0);
    }
}

/// intel/llvm#22847
#[test]
fn a_tag_is_one_marker_and_waits_for_nothing() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, false);
    bench.kernel(200 * MILLI, |kernel| queue.post(kernel, &[])).unwrap();
    let _tag = bench.tag(&queue);
    let calls = ["record", "record sample", "synchronize", "query", "elapsed"]
        .map(|name| bench.world.calls(name));
    assert_eq!(calls, [1, 0, 0, 0, 0]);
}

#[test]
fn times_take_two_readings_once() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    let commands: Vec<_> = (0..100).map(|_| bench.spin(&queue, MICRO, &[])).collect();
    queue.finish().unwrap();
    let before = ["elapsed", "synchronize"].map(|name| bench.world.calls(name));
    commands.iter().chain(&commands).for_each(|timed| _ = timed.event.times().unwrap());
    assert_eq!(
        ["elapsed", "synchronize"].map(|name| bench.world.calls(name)),
        [before[0] + 200, before[1]]
    );
}

#[test]
fn commands_on_each_others_heels_take_one_marker_and_one_reading() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    bench.spin(&queue, 0, &[]).event.end().unwrap();
    let calls = || ["record", "elapsed"].map(|name| bench.world.calls(name));
    let before = calls();
    let commands: Vec<_> = (0..50).map(|_| bench.spin(&queue, 10 * MICRO, &[])).collect();
    assert!(commands.iter().all(|timed| timed.errors() == [0, 0]));
    assert_eq!(calls(), before.map(|count| count + 51));
}

#[test]
fn each_queue_makes_its_profiling_stream_on_first_need() {
    let bench = Bench::new(&[PERFECT]);
    let made = || bench.world.calls("create profiling stream");
    let queues = [false, true, true].map(|profiling| bench.queue(0, false, profiling));
    bench.kernel(MICRO, |kernel| queues[0].submit(kernel, &[])).unwrap().wait().unwrap();
    assert_eq!(made(), 0);
    for (queue, expected) in [(1, 1), (1, 1), (2, 2), (0, 3)] {
        bench.tag(&queues[queue]);
        assert_eq!(made(), expected);
    }
}

#[test]
fn the_keeper_sleeps_when_nothing_is_outstanding() {
    let bench = Bench::new(&[PERFECT]);
    let queue = bench.queue(0, false, true);
    let _unread = bench.spin(&queue, MICRO, &[]);
    assert!(queue.device().tend().is_some());
    bench.world.sleep(5 * SECOND);
    assert_eq!(queue.device().tend(), None);
}

#[test]
fn queues_that_come_and_go_share_streams() {
    let bench = Bench::new(&[PERFECT]);
    (0..100).for_each(|_| drop(bench.spin(&bench.queue(0, false, true), MICRO, &[]).event.end()));
    assert_eq!(
        ["create stream", "create profiling stream"].map(|name| bench.world.calls(name)),
        [1, 1]
    );
}

#[test]
fn the_events_of_a_closed_queue_keep_no_stream() {
    let bench = Bench::new(&[PERFECT]);
    let each = |_| {
        let queue = bench.queue(0, false, true);
        let timed = bench.spin(&queue, MICRO, &[]);
        queue.close();
        (queue, timed)
    };
    let kept = Vec::from_iter((0..100).map(each));
    let made = || ["create stream", "create profiling stream"].map(|name| bench.world.calls(name));
    assert_eq!(made(), [1, 1]);
    assert!(kept.iter().all(|(_, timed)| timed.errors() == [0, 0]));

    // Nor is a stream given back twice, which would put two queues on it.
    drop(kept);
    let queues = [(); 2].map(|()| bench.queue(0, false, true));
    queues.iter().for_each(|queue| drop(bench.spin(queue, MICRO, &[])));
    assert_eq!(made(), [2, 2]);
}
