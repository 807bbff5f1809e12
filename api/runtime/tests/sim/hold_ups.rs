//! Time that the host spends between a command's markers never makes a duration short, and is marked
//! if it can have made it long.

use urtick_runtime::{Accuracy, Command, Durations, ErrorKind, Event};

use crate::simulator::{Call, CallTimes, H200, Hardware, MICRO, MILLI, Moment, STEADY, Spread};
use crate::support::{Fixture, Kind, QueueKind, Timed};

#[test]
fn a_held_up_round_trip_is_never_short_and_is_marked_if_long() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    let mut marked = 0;
    for microseconds in (1..60).chain([100, 4000]) {
        // The calls are the start marker's, the launch and the end marker's.
        for (call, skipped) in [(Call::Record, 0), (Call::Launch, 0), (Call::Record, 1)] {
            for moment in [Moment::BeforeEffect, Moment::AfterEffect] {
                fixture.world.hold_up(call, skipped, moment, microseconds * MICRO);
                let kernel = fixture.spin(&queue, 50 * MICRO, &[]);
                let (excess, accuracy) = (kernel.excess(), kernel.accuracy());
                let case = format!("{excess} after {microseconds} µs, {call:?} {moment:?}");
                assert!(excess > -2 * MICRO, "{case}");
                assert!(excess < 5 * MICRO || accuracy == Accuracy::HeldUp, "{case}");
                marked += usize::from(accuracy.is_upper_bound());
            }
        }
    }
    assert!(marked > 50, "{marked}");
}

#[test]
fn a_hold_up_that_cannot_have_changed_the_duration_is_not_marked() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    let assert_exact = |kernel: Timed| {
        assert_eq!(kernel.accuracy(), Accuracy::Exact);
        assert!(kernel.excess().abs() < MICRO, "{}", kernel.excess());
    };
    // Before the launch, and before an end marker that still comes in time.
    for (skipped, moment) in [(0, Moment::AfterEffect), (1, Moment::BeforeEffect)] {
        fixture.world.hold_up(Call::Record, skipped, moment, 30 * MICRO);
        assert_exact(fixture.spin(&queue, 100 * MICRO, &[]));
    }
    // Inside the launch, on a stream that stays busy.
    let _ahead = fixture.spin(&queue, MILLI, &[]);
    fixture.world.hold_up(Call::Launch, 0, Moment::AfterEffect, 300 * MICRO);
    assert_exact(fixture.spin(&queue, 100 * MICRO, &[]));
}

test_in_both_modes!(quiet_round_trips_are_not_marked);
fn quiet_round_trips_are_not_marked(durations: Durations) {
    let fixture = Fixture::new(H200, durations);
    let queue = fixture.queue(QueueKind::PROFILING);
    for length in [0, 2 * MICRO, 50 * MICRO].repeat(100) {
        assert_eq!(fixture.spin(&queue, length, &[]).accuracy(), Accuracy::Exact);
        let copy = fixture.submit(&queue, Kind::Copy, Fixture::copy_command(length + 4), &[]);
        assert_eq!(copy.accuracy(), Accuracy::Exact);
    }
}

#[test]
fn launches_that_are_all_slower_than_the_calibrations_become_usual() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    let slow_round_trip = |_| {
        fixture.world.hold_up(Call::Launch, 0, Moment::BeforeEffect, 5 * MICRO);
        let kernel = fixture.spin(&queue, 50 * MICRO, &[]);
        (kernel.accuracy(), kernel.excess())
    };
    let outcomes: Vec<_> = (0..40).map(slow_round_trip).collect();
    assert_eq!(outcomes[0].0, Accuracy::HeldUp);
    for &(accuracy, excess) in &outcomes[20..] {
        assert_eq!(accuracy, Accuracy::Exact);
        assert!(excess.abs() < MICRO, "{excess}");
    }
}

#[test]
fn a_few_slow_launches_do_not_make_a_held_up_kernel_after_them_short() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    for _ in 0..8 {
        fixture.world.hold_up(Call::Launch, 0, Moment::BeforeEffect, 2 * MICRO);
        fixture.spin(&queue, 50 * MICRO, &[]).excess();
    }
    fixture.world.hold_up(Call::Launch, 0, Moment::AfterEffect, 3 * MICRO);
    let excess = fixture.spin(&queue, 50 * MICRO, &[]).excess();
    assert!(excess > -3 * MICRO / 2, "{excess}");
}

#[test]
fn a_start_that_is_read_while_a_held_up_kernel_runs_does_not_shorten_it() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    fixture.world.hold_up(Call::Launch, 0, Moment::AfterEffect, 300 * MICRO);
    let kernel = fixture.spin(&queue, MILLI, &[]);
    kernel.event.start().unwrap();
    assert!(kernel.excess().abs() < MICRO, "{}", kernel.excess());
}

#[test]
fn without_calibration_long_host_time_between_the_markers_is_marked() {
    let fixture = Fixture::new(H200, Durations::Raw);
    let queue = fixture.queue(QueueKind::PROFILING);
    for (call, skipped) in [(Call::Launch, 0), (Call::Record, 1)] {
        fixture.world.hold_up(call, skipped, Moment::BeforeEffect, 100 * MICRO);
        let kernel = fixture.spin(&queue, 50 * MICRO, &[]);
        assert!(kernel.excess() > 40 * MICRO);
        assert_eq!(kernel.accuracy(), Accuracy::HeldUp);
    }
}

#[test]
fn a_copy_on_an_idle_stream_is_not_billed_for_its_call() {
    // The copy leaves at the end of a slow call.
    let calls = CallTimes { launch: Spread::exactly(9 * MICRO), ..STEADY.calls };
    let hardware = Hardware { calls, departure_percent: Spread::exactly(90), ..STEADY };
    let fixture = Fixture::new(hardware, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    for length in [4, 2 * MICRO, 100 * MICRO] {
        let copy = fixture.submit(&queue, Kind::Copy, Fixture::copy_command(length), &[]);
        assert!((0..5 * MICRO / 2).contains(&copy.excess()), "{}", copy.excess());
    }
}

test_in_both_modes!(a_copy_whose_call_blocks_includes_host_time);
fn a_copy_whose_call_blocks_includes_host_time(durations: Durations) {
    let fixture = Fixture::new(H200, durations);
    let queue = fixture.queue(QueueKind::PROFILING);
    fixture.world.state().launches_block = true;
    for length in [2 * MICRO, MILLI].repeat(20) {
        let copy = fixture.submit(&queue, Kind::Copy, Fixture::copy_command(length), &[]);
        assert_eq!(copy.accuracy(), Accuracy::IncludesHostTime, "{length}");
        assert!(copy.excess() > 0);
    }
}

#[test]
fn a_small_blocking_copy_behind_a_kernel_includes_host_time() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    let _ahead = fixture.spin(&queue, MILLI, &[]);
    fixture.world.state().launches_block = true;
    let copy = fixture.submit(&queue, Kind::Copy, Fixture::copy_command(4), &[]);
    assert_eq!(copy.accuracy(), Accuracy::IncludesHostTime);
}

#[test]
fn a_native_command_includes_host_time_and_a_tag_is_exact() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PROFILING);
    let function = |stream| fixture.world.launch_natively(stream, MILLI);
    let native = queue.submit(Fixture::native_command(&function), &[]).unwrap();
    assert_eq!(native.accuracy().unwrap(), Accuracy::IncludesHostTime);
    assert_eq!(queue.submit(Command::tag(), &[]).unwrap().accuracy().unwrap(), Accuracy::Exact);

    let reusable = Event::reusable(queue.device());
    reusable.bind(native).unwrap();
    assert_eq!(reusable.accuracy().unwrap(), Accuracy::IncludesHostTime);
}

#[test]
fn an_event_without_times_has_no_accuracy() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let event = fixture.launch(&queue, MICRO, &[]).unwrap();
    assert_eq!(event.accuracy().unwrap_err().kind(), ErrorKind::NotProfiled);
}
