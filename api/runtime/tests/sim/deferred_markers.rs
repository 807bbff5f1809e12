//! Events that the application drops unused cost no marker, and those that it uses lose nothing.

use proptest::prelude::*;
use urtick_runtime::{Command, Durations, Event, Queue, Status};

use crate::simulator::{Call, Hardware, MICRO, MILLI, Nanos, SECOND, STEADY, Sim};
use crate::support::{Fixture, QueueKind};

/// A queue that has had enough dropped events to defer its next marker.
fn deferring_queue(fixture: &Fixture) -> Queue<Sim> {
    let queue = fixture.queue(QueueKind::PLAIN);
    for _ in 0..8 {
        fixture.launch(&queue, MICRO, &[]).unwrap();
    }
    queue
}

/// Launches a kernel, and checks that no marker follows it.
fn launch_deferred(fixture: &Fixture, queue: &Queue<Sim>, length: Nanos) -> Event<Sim> {
    fixture.world.reset_counts();
    let event = fixture.launch(queue, length, &[]).unwrap();
    assert_eq!(fixture.world.count(Call::Record), 0);
    event
}

#[test]
fn a_long_run_of_dropped_events_has_no_marker() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = deferring_queue(&fixture);
    fixture.world.reset_counts();
    for _ in 0..3200 {
        fixture.launch(&queue, 100, &[]).unwrap();
    }
    assert_eq!(fixture.world.count(Call::Record), 0);
    assert_eq!(fixture.world.count(Call::CreateMarker), 0);
}

#[test]
fn a_wait_for_a_deferred_event_ends_with_its_own_kernel() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = deferring_queue(&fixture);
    let event = launch_deferred(&fixture, &queue, MILLI);
    let own_end = fixture.world.idle_at();
    fixture.launch(&queue, 500 * MILLI, &[]).unwrap();

    event.wait().unwrap();
    assert!((own_end..own_end + MILLI).contains(&fixture.world.now()));
}

#[test]
fn a_deferred_event_does_not_wait_for_later_work_on_its_hardware_channel() {
    let fixture = Fixture::new(Hardware { channels: 1, ..STEADY }, Durations::Corrected);
    let (queue, other) = (deferring_queue(&fixture), fixture.queue(QueueKind::PLAIN));
    let event = launch_deferred(&fixture, &queue, MILLI);
    let own_end = fixture.world.idle_at();
    fixture.launch(&other, 500 * MILLI, &[]).unwrap();

    event.wait().unwrap();
    assert!((own_end..own_end + MILLI).contains(&fixture.world.now()));
}

#[test]
fn a_marker_that_another_queue_forced_out_is_followed_by_prompt_ones() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let (queue, other) = (deferring_queue(&fixture), fixture.queue(QueueKind::PLAIN));
    let event = launch_deferred(&fixture, &queue, MILLI);
    fixture.launch_without_event(&other, MICRO).unwrap();
    drop(event);

    fixture.world.reset_counts();
    for _ in 0..100 {
        fixture.launch(&queue, MICRO, &[]).unwrap();
    }
    assert_eq!(fixture.world.count(Call::Record), 100);
}

#[test]
fn a_deferred_event_is_complete_at_the_first_question_after_its_kernel() {
    for has_successor in [false, true] {
        let fixture = Fixture::new(STEADY, Durations::Corrected);
        let queue = deferring_queue(&fixture);
        let event = launch_deferred(&fixture, &queue, MILLI);
        fixture.world.skip(10 * MILLI);
        if has_successor {
            fixture.launch(&queue, 500 * MILLI, &[]).unwrap();
        }
        assert_eq!(event.status().unwrap(), Status::Complete);
    }
}

#[test]
fn another_queue_waits_for_a_deferred_event() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let (queue, other) = (deferring_queue(&fixture), fixture.queue(QueueKind::PLAIN));
    let event = launch_deferred(&fixture, &queue, 5 * MILLI);
    let own_end = fixture.world.idle_at();

    fixture.launch(&other, MICRO, &[&event]).unwrap().wait().unwrap();
    assert!(fixture.world.now() > own_end);
}

#[test]
fn a_refused_late_marker_fails_the_call_that_needed_it_and_can_be_tried_again() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = deferring_queue(&fixture);
    let event = launch_deferred(&fixture, &queue, 5 * MILLI);
    let own_end = fixture.world.idle_at();

    fixture.world.fail(Call::Record, 2);
    assert!(event.wait().is_err());
    assert!(fixture.launch(&queue, 500 * MILLI, &[]).is_err());
    assert_eq!(fixture.world.idle_at(), own_end);

    event.wait().unwrap();
    assert!(fixture.world.now() >= own_end);
}

#[test]
fn markers_are_recorded_at_once_again_when_every_event_is_used() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = deferring_queue(&fixture);
    launch_deferred(&fixture, &queue, MILLI).wait().unwrap();
    for _ in 0..4 {
        fixture.launch(&queue, MILLI, &[]).unwrap().wait().unwrap();
    }
    fixture.world.reset_counts();
    let _event = fixture.launch(&queue, MICRO, &[]).unwrap();
    assert_eq!(fixture.world.count(Call::Record), 1);
}

#[test]
fn a_loop_that_waits_for_every_third_event_marks_only_that() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let step = || {
        fixture.launch(&queue, MILLI, &[]).unwrap();
        fixture.launch(&queue, MILLI, &[]).unwrap();
        fixture.launch(&queue, MILLI, &[]).unwrap().wait().unwrap();
        assert!(fixture.world.now() >= fixture.world.idle_at());
    };
    (0..10).for_each(|_| step());
    fixture.world.reset_counts();
    (0..100).for_each(|_| step());
    assert_eq!(fixture.world.count(Call::Record), 100);
}

#[test]
fn a_deferred_event_is_complete_after_a_wait_for_its_queue_with_no_driver_call() {
    for closes in [false, true] {
        let fixture = Fixture::new(STEADY, Durations::Corrected);
        let queue = deferring_queue(&fixture);
        let event = launch_deferred(&fixture, &queue, MILLI);
        if closes {
            queue.close()
        } else {
            queue.finish().unwrap()
        }

        fixture.world.reset_counts();
        assert_eq!(event.status().unwrap(), Status::Complete);
        assert_eq!(fixture.world.count(Call::Record), 0);
        assert_eq!(fixture.world.count(Call::Query), 0);
    }
}

#[test]
fn a_wait_that_finds_a_deferred_event_done_says_nothing_of_the_next_command() {
    for keeps_event in [false, true] {
        let fixture = Fixture::new(STEADY, Durations::Corrected);
        let queue = deferring_queue(&fixture);
        let event = launch_deferred(&fixture, &queue, MILLI);
        fixture.world.skip(10 * MILLI);
        event.wait().unwrap();
        event.wait().unwrap();
        assert_eq!(fixture.world.count(Call::Record), 0);
        assert_eq!(fixture.world.count(Call::Query), 1);
        let kept = keeps_event.then_some(event);

        let next = fixture.launch(&queue, 500 * MILLI, &[]).unwrap();
        assert_ne!(next.status().unwrap(), Status::Complete);
        if let Some(event) = kept {
            assert_eq!(event.status().unwrap(), Status::Complete);
        }
        next.wait().unwrap();
        assert!(fixture.world.now() >= fixture.world.idle_at());
    }
}

#[test]
fn a_deferred_event_that_was_seen_done_stays_complete_if_its_queue_fails_to_close() {
    for was_seen_done in [false, true] {
        let fixture = Fixture::new(STEADY, Durations::Corrected);
        let queue = deferring_queue(&fixture);
        let event = launch_deferred(&fixture, &queue, MILLI);
        fixture.world.skip(10 * MILLI);
        if was_seen_done {
            event.wait().unwrap();
        }

        fixture.world.fail(Call::Synchronize, 1);
        queue.close();
        assert_eq!(event.status().ok(), was_seen_done.then_some(Status::Complete));
    }
}

#[test]
fn the_poller_sleeps_although_the_last_entry_has_no_marker() {
    let fixture = Fixture::new(STEADY, Durations::Corrected);
    let queue = deferring_queue(&fixture);
    let tag = queue.submit(Command::tag(), &[]).unwrap();
    for _ in 0..8 {
        fixture.launch(&queue, MICRO, &[]).unwrap();
    }
    drop(launch_deferred(&fixture, &queue, MICRO));
    fixture.launch_without_event(&queue, MICRO).unwrap();

    fixture.world.sleep(10 * SECOND);
    assert_eq!(fixture.world.poll(fixture.device(0)), None);
    tag.times().unwrap();
}

proptest! {
    /// Runs of dropped events end in one that is kept, and the kept ones are waited for at the end.
    #[test]
    fn each_kept_event_is_done_when_its_own_kernel_is(
        runs in prop::collection::vec(0..80_usize, 1..6),
        is_out_of_order in any::<bool>(),
    ) {
        let fixture = Fixture::new(STEADY, Durations::Raw);
        let kind = QueueKind { profiling: false, ..QueueKind::OUT_OF_ORDER };
        let queue = fixture.queue(if is_out_of_order { kind } else { QueueKind::PLAIN });
        let mut kept = Vec::new();
        for dropped in runs {
            for _ in 0..dropped {
                fixture.launch(&queue, 10 * MILLI, &[]).unwrap();
            }
            kept.push(fixture.spin(&queue, 10 * MILLI, &[]));
        }
        for kernel in kept {
            let began = fixture.world.now();
            kernel.event.wait().unwrap();
            let (end, now) = (kernel.truth.ran.end, fixture.world.now());
            prop_assert!(end <= now && now < end.max(began) + MILLI);
        }
    }
}
