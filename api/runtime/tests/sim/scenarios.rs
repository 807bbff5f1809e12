//! Faults that people have met in GPU timestamps, each with the right result.

use std::time::Duration;

use urtick_runtime::{Command, QueuedTime};

use crate::bench::*;
use crate::driver::{Hardware, PERFECT};

fn drifting(drift_ppm: f64) -> [Hardware; 1] {
    [Hardware { drift_ppm, ..PERFECT }]
}

#[track_caller]
fn assert_true_within(nanos: i64, timed: &Timed) {
    let errors = timed.errors();
    assert!(errors.iter().all(|error| error.abs() <= nanos), "off by {errors:?}");
}

/// intel/llvm#12904, on one hardware channel, where every marker waits for the running kernel.
#[test]
fn submit_times_lie_in_their_own_calls_behind_a_long_kernel() {
    let bench = Bench::new(&[Hardware { channels: 1, ..PERFECT }]);
    let queues = [(); 2].map(|()| bench.queue(0, false, true));
    let long = bench.spin(&queues[0], 200 * MILLI, &[]);
    let mut calls = Vec::new();
    for (queue, is_tag) in queues.iter().flat_map(|queue| [(queue, false), (queue, true)]) {
        let called = bench.world.now();
        let timed = if is_tag { bench.tag(queue) } else { bench.spin(queue, MICRO, &[]) };
        calls.push((called..=bench.world.now(), timed));
    }
    assert!(bench.world.now() + 199 * MILLI < long.end, "a call blocked");
    for (call, timed) in calls {
        assert!(call.contains(&timed.event.times().unwrap().submit.0));
    }
}

/// intel/llvm#10042
#[test]
fn a_late_profiling_stream_never_puts_start_before_submit() {
    for queued in [QueuedTime::Host, QueuedTime::Stream] {
        let bench = Bench::with(&drifting(-100.0), |settings| settings.queued = queued);
        let queue = bench.queue(0, false, true);
        bench.world.state().profiling_blocked_until = u64::MAX / 4;
        for _ in 0..1000 {
            let timed = bench.spin(&queue, 10 * MICRO, &[]);
            let times = timed.event.times().unwrap();
            assert!([times.queued, times.submit, times.start, times.end].is_sorted());
            assert!(times.duration().as_nanos().abs_diff((timed.end - timed.start).into()) <= 64);
            bench.world.sleep(SECOND / 1000);
        }
        let stats = bench.device(0).clock_stats();
        assert_eq!((stats.samples, stats.unexplained_corrections), (0, 0));
        assert!(stats.discarded_samples > 0 && stats.corrections > 0, "{stats:?}");
    }
}

#[test]
fn a_queued_time_from_the_stream_agrees_with_the_hosts() {
    let bench = Bench::with(&drifting(100.0), |settings| settings.queued = QueuedTime::Stream);
    let queue = bench.queue(0, false, true);
    bench.spin(&queue, 100 * MILLI, &[]);
    bench.world.sleep(SECOND / 20);
    let (called, samples) = (bench.world.now(), bench.world.calls("record sample"));
    let timed = bench.spin(&queue, MICRO, &[]);
    assert_eq!(bench.world.calls("record sample"), samples + 1);
    let lag = timed.event.queued().unwrap().0 - called;
    assert!((2 * MICRO..6 * MICRO).contains(&lag), "{lag}");
}

/// intel/llvm#21436. Older SYCL runtimes extrapolate `command_submit` from one pair of clock
/// readings, and newer ones ask each time.
#[test]
fn sycls_own_submit_time_never_drifts_past_the_start() {
    for drift in [-50.0, 50.0] {
        let bench = Bench::new(&drifting(drift));
        let queue = bench.queue(0, false, true);
        let first_pair = (queue.device().now().0, bench.world.now());
        for _ in 0..600 {
            let extrapolated = first_pair.0 + (bench.world.now() - first_pair.1);
            let asked = queue.device().now().0;
            let timed = bench.spin(&queue, MICRO, &[]);
            assert!(extrapolated.max(asked) <= timed.event.start().unwrap().0);
            assert_true_within(1000, &timed);
            bench.world.sleep(SECOND);
        }
        let stats = queue.device().clock_stats();
        assert!(stats.corrections == 0 && (stats.drift_ppm + drift).abs() < 0.5, "{stats:?}");
    }
}

/// ROCm/rocm-systems#9375 and ROCm/rocm-libraries#6379
#[test]
fn negative_intervals_give_no_negative_time() {
    for skew in [-27, -5000, -1_780_000] {
        for skews in [vec![0, skew], vec![skew, 0], vec![skew, skew]] {
            let bench = Bench::new(&[PERFECT]);
            let queue = bench.queue(0, false, true);
            // The base event is one of the first samples, so this puts a marker before it.
            let before = bench.spin(&queue, 0, &[]).event.end().unwrap();
            bench.world.state().skews = skews;
            let times = bench.spin(&queue, 0, &[]).event.times().unwrap();
            assert!(
                [before, times.submit, times.start, times.end, queue.device().now()].is_sorted()
            );
            // Clamping may not hide a clock that is wrong by more than its uncertainty.
            let unexplained = queue.device().clock_stats().unexplained_corrections;
            assert_eq!(unexplained > 0, skew < -100_000, "{skew}");
        }
    }
}

/// pocl/pocl#1094
#[test]
fn short_kernels_are_timed_as_well_at_any_age() {
    let bench = Bench::new(&drifting(100.0));
    let queue = bench.queue(0, false, true);
    for idle in [SECOND, HOUR, DAY, 30 * DAY] {
        for read_after in [Duration::ZERO, DAY] {
            bench.world.sleep(idle);
            let pair = [(); 2].map(|()| bench.spin(&queue, 10 * MICRO, &[]));
            bench.world.sleep(read_after);
            let errors = pair.each_ref().map(Timed::errors).concat();
            assert!(
                errors.iter().all(|error| error.abs_diff(errors[0]) <= 64),
                "{errors:?} after {idle:?}"
            );
            assert_true_within(1000, &pair[0]);
        }
    }
}

#[test]
fn a_kernel_of_an_hour_and_one_behind_it_are_timed_truly() {
    let bench = Bench::new(&drifting(-100.0));
    let queue = bench.queue(0, false, true);
    let commands = [HOUR.as_nanos() as u64, 10 * MICRO].map(|nanos| bench.spin(&queue, nanos, &[]));
    bench.world.sleep(DAY);
    commands.iter().for_each(|timed| assert_true_within(1000, timed));
}

/// AdaptiveCpp#2193
#[test]
fn a_chain_across_many_base_events_never_overlaps() {
    let bench = Bench::new(&[Hardware { drift_ppm: 37.0, jitter: 27, ..PERFECT }]);
    let queue = bench.queue(0, false, true);
    let chain: Vec<_> = (0..20_000).map(|_| bench.spin(&queue, MILLI, &[])).collect();
    chain[19_999].event.wait().unwrap();
    for pair in chain.windows(2).rev() {
        assert!(pair[0].event.end().unwrap() <= pair[1].event.start().unwrap());
    }
    let stats = queue.device().clock_stats();
    assert!(stats.base_moves >= 40 && stats.corrections > 1000, "{stats:?}");
    assert!(stats.largest_correction.as_nanos() <= 200, "corrections pile up: {stats:?}");
}

/// unified-runtime#2276
#[test]
fn devices_with_different_clocks_share_the_timebase() {
    let bench = Bench::new(&[drifting(100.0), drifting(-100.0)].concat());
    let queues = [0, 1].map(|device| bench.queue(device, false, true));
    let mut chain = vec![bench.spin(&queues[0], MILLI, &[])];
    for index in 1..50_000 {
        chain.push(bench.spin(&queues[index % 2], 20 * MICRO, &[&chain[index - 1].event]));
    }
    for pair in chain.windows(2).rev() {
        assert!(pair[1].event.start().unwrap() >= pair[0].event.end().unwrap());
    }
}

#[test]
fn commands_before_the_first_sample_are_placed_by_watching_them() {
    for channels in [1, 1000] {
        let bench = Bench::new(&[Hardware { channels, ..PERFECT }]);
        let (plain, queue) = (bench.queue(0, false, false), bench.queue(0, false, true));
        bench.world.state().profiling_blocked_until = bench.world.now() + 3000 * MILLI;
        let untimed = bench.kernel(500 * MILLI, |kernel| plain.submit(kernel, &[])).unwrap();
        let short = bench.spin(&queue, 10 * MICRO, &[&untimed]);
        let long = bench.spin(&queue, 5000 * MILLI, &[]);
        assert_true_within(2100 * MICRO as i64, &short);
        // The start is read before the clock is known, and the end after.
        long.event.start().unwrap();
        let [start, end] = long.errors();
        assert!(start.abs_diff(end) < 10 * MICRO, "off by {start} and {end}");
    }
}

/// A command starts at the end marker of the one before only if nothing lies between them.
#[test]
fn a_command_is_not_billed_for_what_came_before_it() {
    let bench = Bench::new(&[PERFECT]);
    let (queue, other) = (bench.queue(0, false, true), bench.queue(0, false, true));
    bench.spin(&queue, 0, &[]).event.end().unwrap();
    let duration_after = |between: &dyn Fn() -> Option<Timed>| {
        let _first = bench.spin(&queue, 10 * MICRO, &[]);
        let awaited = between();
        let second =
            bench.spin(&queue, 10 * MICRO, &Vec::from_iter(awaited.as_ref().map(|it| &it.event)));
        second.event.times().unwrap().duration().as_nanos()
    };
    assert_eq!(duration_after(&|| None), 10_000);
    assert!(
        duration_after(&|| {
            bench.world.sleep(SECOND / 1000);
            None
        }) <= 11_000
    );
    assert_eq!(
        duration_after(&|| {
            bench.kernel(MILLI, |it| queue.post(it, &[])).unwrap();
            None
        }),
        10_000
    );
    let long = std::cell::Cell::new(Some(bench.spin(&other, MILLI, &[])));
    assert_eq!(duration_after(&|| long.take()), 10_000);
}

#[test]
fn a_stall_inside_a_submission_is_not_billed_to_a_command() {
    for call in ["create marker", "record"] {
        let bench = Bench::new(&[PERFECT]);
        let queue = bench.queue(0, false, true);
        bench.spin(&queue, 0, &[]).event.end().unwrap();
        // These keep the pool empty.
        let mut commands: Vec<_> = (0..20).map(|_| bench.spin(&queue, 100, &[])).collect();
        bench.world.state().stall = Some((call, 200 * MICRO));
        commands.extend([(); 2].map(|()| bench.spin(&queue, 100, &[])));
        bench.world.sleep(SECOND);
        assert!(bench.world.state().stall.is_none());
        for timed in commands {
            assert!(timed.event.times().unwrap().duration().as_micros() < 5, "{call}");
        }
    }
}

#[test]
fn the_clock_recovers_when_its_stream_is_free_again() {
    let bench = Bench::new(&drifting(100.0));
    let queue = bench.queue(0, false, true);
    bench.world.state().profiling_blocked_until = bench.world.now() + 1600 * MILLI;
    let submitting = bench.world.now();
    let blocked = bench.spin(&queue, 10 * MICRO, &[]);
    assert!(bench.world.now() - submitting < 20 * MICRO, "submission waited");
    blocked.event.times().unwrap();
    bench.world.sleep(2 * SECOND);
    assert_true_within(1000, &bench.spin(&queue, 10 * MICRO, &[]));
}

#[test]
fn the_resolution_is_measured_where_the_driver_does_not_say() {
    // Markers follow each other by two calls of a microsecond.
    assert_eq!(Bench::new(&[PERFECT]).device(0).timer_resolution().unwrap().as_nanos(), 2000);
}

#[test]
fn an_event_outlives_its_queue() {
    let bench = Bench::new(&drifting(100.0));
    let queue = bench.queue(0, true, true);
    let timed = bench.spin(&queue, 50 * MILLI, &[]);
    drop(queue);
    bench.world.sleep(DAY);
    assert_true_within(3000, &timed);
    bench
        .queue(0, false, false)
        .submit(Command::nothing(), &[&timed.event])
        .unwrap()
        .wait()
        .unwrap();
}
