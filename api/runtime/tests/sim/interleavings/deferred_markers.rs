//! A deferred command, whose end marker any thread may have to record.

use urtick_runtime::{Durations, Status};

use super::{HARDWARE, MANY_ORDERS, Shared, explore};
use crate::simulator::{HOUR, MICRO, MILLI, SECOND};
use crate::support::{Fixture, QueueKind};

#[test]
fn a_deferred_marker_goes_before_the_next_kernel_whoever_records_it() {
    explore(MANY_ORDERS, || {
        let shared = Shared::without_profiling(Fixture::new(HARDWARE, Durations::Raw));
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
        let fixture = Fixture::new(HARDWARE, Durations::Raw);
        let other = fixture.queue(QueueKind::PLAIN);
        let shared = Shared::without_profiling(fixture);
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

/// The wait makes no entry, which the next launch may be in the middle of making when the status is read.
#[test]
fn a_deferred_event_that_a_wait_found_done_is_complete_while_the_next_kernel_is_launched() {
    explore(MANY_ORDERS, || {
        let shared = Shared::without_profiling(Fixture::new(HARDWARE, Durations::Raw));
        for _ in 0..5 {
            shared.launch();
        }
        let event = shared.launch();
        shared.fixture.world.skip(SECOND);
        event.wait().unwrap();
        shared.race(3, move |shared, number| {
            if number == 0 {
                shared.fixture.launch(&shared.queue, HOUR, &[]).unwrap();
            }
            assert_eq!(event.status().unwrap(), Status::Complete);
        });
    });
}

/// The kernel is done before the race, so whichever thread gives it its entry records no marker.
#[test]
fn a_deferred_event_is_complete_once_a_wait_for_it_has_returned() {
    explore(MANY_ORDERS, || {
        let shared = Shared::without_profiling(Fixture::new(HARDWARE, Durations::Raw));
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
