//! What a device's queues share: the calibration, and the pools of streams, markers and memory.

use std::collections::BTreeSet;

use urtick_runtime::{Allocation, Command, Durations, MemoryKind, MemoryPool, PoolOptions};

use super::{HARDWARE, MANY_ORDERS, ORDERS, Shared, assert_disjoint, explore};
use crate::simulator::Call;
use crate::support::{Fixture, QueueKind, reported};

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
        let shared = Shared::without_profiling(Fixture::new(HARDWARE, Durations::Corrected));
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
