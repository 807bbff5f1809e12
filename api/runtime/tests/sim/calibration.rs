//! What markers add to a duration is measured, and taken out.

use std::time::Duration;

use urtick_runtime::{Command, Durations};

use crate::bench::*;
use crate::driver::{Hardware, PERFECT};

fn bench(hardware: Hardware, share: u64, durations: Durations) -> Bench {
    let bench = Bench::with(&[hardware], |it| it.durations = durations);
    bench.world.state().marker_share = share;
    bench
}

fn duration(timed: &Timed) -> u64 {
    timed.event.times().unwrap().duration().as_nanos() as u64
}

#[test]
fn the_share_is_that_of_the_device_at_hand() {
    for (share, out_of_order) in [(1600, false), (3200, true), (8000, false)] {
        let bench =
            bench(Hardware { drift_ppm: 40.0, jitter: 20, ..PERFECT }, share, Durations::Corrected);
        let queue = bench.queue(0, out_of_order, true);
        assert!(
            bench.device(0).clock_stats().marker_share.unwrap().as_nanos().abs_diff(share.into())
                < 50
        );
        // On a busy stream, on one that has just run dry, and on an idle one.
        for (length, pause) in [0, 2 * MICRO, 100 * MICRO]
            .into_iter()
            .flat_map(|it| [0, 3, 50, 150, 5000].map(|pause| (it, pause)))
        {
            let spin = |_| {
                (bench.spin(&queue, length, &[]), bench.world.sleep(Duration::from_micros(pause))).0
            };
            for taken in Vec::from_iter((0..20).map(spin)).iter().map(duration) {
                assert!(
                    taken > 0 && taken.abs_diff(length + share / 8) < 400,
                    "{length} ns took {taken}, with pauses of {pause}"
                );
            }
        }
    }
}

#[test]
fn raw_durations_keep_it() {
    let bench = bench(PERFECT, 3200, Durations::Raw);
    let queue = bench.queue(0, false, true);
    let _ahead = bench.spin(&queue, MILLI, &[]);
    assert_eq!(
        (duration(&bench.spin(&queue, 2000, &[])), bench.device(0).clock_stats().marker_share),
        (5200, None)
    );
}

#[test]
fn where_launches_block_nothing_is_taken_out() {
    let bench = bench(PERFECT, 3200, Durations::Corrected);
    bench.world.state().launches_block = true;
    let queue = bench.queue(0, false, true);
    assert!(
        duration(&bench.spin(&queue, MILLI, &[])) >= MILLI
            && bench.device(0).clock_stats().marker_share.is_none()
    );
}

#[test]
fn a_shared_marker_bills_no_wait_and_no_other_work() {
    // All streams share one channel, and there are more of them than that is allowed for.
    let bench = bench(Hardware { channels: 1, jitter: 20, ..PERFECT }, 3200, Durations::Corrected);
    let queues = Vec::from_iter((0..9).map(|_| bench.queue(0, false, true)));
    queues.iter().for_each(|queue| _ = duration(&bench.spin(queue, 0, &[])));
    let [own, other, ..] = &queues[..] else { unreachable!() };
    for case in 0..3 {
        let _before = bench.spin(own, MICRO, &[]);
        bench.world.sleep(Duration::from_micros(20));
        let between = bench.kernel(MILLI, |kernel| {
            if case == 0 {
                own.post(kernel, &[]).map(|()| None)
            } else {
                other.submit(kernel, &[]).map(Some)
            }
        });
        let between = between.unwrap();
        let taken = duration(&bench.spin(
            own,
            10 * MICRO,
            &Vec::from_iter(between.iter().filter(|_| case == 1)),
        ));
        assert!(taken.abs_diff(10_400) < 400, "case {case}: {taken}");
    }
}

#[test]
fn kernels_with_pauses_between_them_take_one_marker_each() {
    let bench = bench(PERFECT, 3200, Durations::Corrected);
    let queue = bench.queue(0, false, true);
    queue.submit(Command::tag(), &[]).unwrap().end().unwrap();
    let before = bench.world.calls("record");
    (0..50).for_each(|_| {
        (drop(bench.spin(&queue, MILLI, &[])), bench.world.sleep(Duration::from_micros(30))).1
    });
    assert_eq!(bench.world.calls("record") - before, 51);
}
