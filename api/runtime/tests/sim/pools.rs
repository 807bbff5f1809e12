//! What allocating and freeing cost in driver calls, and what they wait for.

use std::sync::Arc;

use urtick_runtime::{
    Allocation, Command, Durations, ErrorKind, Event, MemoryKind, MemoryPool, PoolOptions, Queue,
    Request,
};

use crate::simulator::{Call, H200, MICRO, MILLI, Sim, Trigger};
use crate::support::{Fixture, QueueKind, Setup};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A pool like a device's default one for SYCL's `async_malloc`, which keeps no unused memory.
fn async_pool(fixture: &Fixture) -> Arc<MemoryPool<Sim>> {
    MemoryPool::new(&fixture.context, PoolOptions::default().with_threshold(0))
}

fn allocate(queue: &Queue<Sim>, pool: &Arc<MemoryPool<Sim>>, size: usize) -> Allocation<Sim> {
    queue.allocate(pool, MemoryKind::Device, size, Request::after(&[])).unwrap().0
}

fn free(queue: &Queue<Sim>, memory: Allocation<Sim>) -> Event<Sim> {
    queue.free(memory, Request::after(&[]).with_event(true)).unwrap().unwrap()
}

#[test]
fn a_loop_over_two_sizes_allocates_each_once() {
    for sizes in [[4 * KIB, 8 * KIB], [100 * MIB, 200 * MIB]] {
        let fixture = Fixture::new(H200, Durations::Corrected);
        let queue = fixture.queue(QueueKind::PLAIN);
        let pool = async_pool(&fixture);
        fixture.world.reset_counts();
        for round in 0..1000 {
            let memory = allocate(&queue, &pool, sizes[round % 2]);
            fixture.launch_without_event(&queue, MICRO).unwrap();
            free(&queue, memory).wait().unwrap();
        }
        let calls = [Call::Allocate, Call::Free, Call::SynchronizeDevice];
        assert_eq!(calls.map(|call| fixture.world.count(call)), [2, 0, 0], "{sizes:?}");

        queue.finish().unwrap();
        assert_eq!(pool.usage().reserved, 0);
    }
}

/// A sampled image in USM needs this alignment on an H200, and CUDA's own allocations have it.
#[test]
fn small_allocations_are_aligned_to_512_bytes() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let pool = async_pool(&fixture);
    for size in (1..4 * KIB).step_by(100) {
        for memory in [allocate(&queue, &pool, size), allocate(&queue, &pool, size)] {
            assert_eq!(memory.address().0 % 512, 0, "{memory:?}");
        }
    }
}

#[test]
fn a_loop_over_ever_larger_sizes_does_not_keep_them_all() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let pool = async_pool(&fixture);
    for size in (10..=1000).step_by(10) {
        let memory = allocate(&queue, &pool, size * MIB);
        free(&queue, memory).wait().unwrap();
    }
    // All sizes together are 50 times the largest.
    let usage = pool.usage();
    assert!(usage.most_reserved <= 3 * usage.most_used, "{usage:?}");
}

/// The pool asks only for the oldest free of each size and stream, however many lie behind it.
#[test]
fn a_miss_asks_the_device_once_however_many_frees_are_in_flight() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let [busy_queue, other_queue] = [(); 2].map(|()| fixture.queue(QueueKind::PLAIN));
    let pool = async_pool(&fixture);
    let allocations = Vec::from_iter((0..10_240).map(|_| allocate(&busy_queue, &pool, 256)));
    fixture.launch_without_event(&busy_queue, 10_000 * MILLI).unwrap();
    let last_free = allocations.into_iter().map(|memory| free(&busy_queue, memory)).last().unwrap();

    fixture.world.reset_counts();
    let _missed = allocate(&other_queue, &pool, 8 * KIB);
    assert_eq!([Call::Query, Call::Allocate].map(|call| fixture.world.count(call)), [1, 1]);

    // Once the frees are done, their memory goes to any queue.
    last_free.wait().unwrap();
    let _reused = Vec::from_iter((0..10_240).map(|_| allocate(&other_queue, &pool, 256)));
    assert_eq!(fixture.world.count(Call::Allocate), 1);
}

#[test]
fn a_pool_gives_all_of_its_limit_despite_rounding() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let pool = MemoryPool::new(&fixture.context, PoolOptions::default().with_limit(Some(15_000)));
    let _thirds = [(); 3].map(|()| allocate(&queue, &pool, 5000));
    let refusal = queue.allocate(&pool, MemoryKind::Device, 1, Request::after(&[])).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::OutOfDeviceMemory);
}

#[test]
fn a_free_waits_for_its_own_devices_queues_and_no_others() {
    for size in [4, 64 * MIB] {
        let fixture = Setup::new(&[H200; 2], Durations::Corrected).build();
        let [own_queue, other_queue] =
            [0, 1].map(|index| fixture.queue_on(index, QueueKind::PLAIN));
        let memory =
            Allocation::new(&fixture.context, fixture.device(0), MemoryKind::Device, size).unwrap();
        fixture.launch_without_event(&own_queue, MILLI).unwrap();
        fixture.launch_without_event(&other_queue, 1000 * MILLI).unwrap();

        fixture.world.reset_counts();
        drop(memory);
        let calls = [Call::Free, Call::Synchronize, Call::SynchronizeDevice];
        assert_eq!(calls.map(|call| fixture.world.count(call)), [1, 1, 0]);
        assert!(own_queue.is_idle().unwrap());
        assert!(!other_queue.is_idle().unwrap());
    }
}

#[test]
fn a_free_waits_for_another_device_that_has_used_the_memory() {
    let fixture = Setup::new(&[H200; 2], Durations::Corrected).build();
    let other_queue = fixture.queue_on(1, QueueKind::PLAIN);
    let [from, to] = [0, 1].map(|index| {
        Allocation::new(&fixture.context, fixture.device(index), MemoryKind::Device, MIB).unwrap()
    });
    other_queue.enqueue(Command::copy(to.span(), from.span()), Request::after(&[])).unwrap();

    fixture.world.reset_counts();
    fixture.world.inside_call(Trigger::Next(Call::Free), |world| {
        assert!(world.idle_at() <= world.now(), "memory was freed while a copy read it");
    });
    drop(from);
    assert_eq!(fixture.world.count(Call::Free), 1);
}

#[test]
fn a_free_makes_no_call_for_a_queue_that_is_known_to_be_idle() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queues = Vec::from_iter((0..100).map(|_| fixture.queue(QueueKind::PLAIN)));
    for queue in &queues {
        fixture.launch(queue, MICRO, &[]).unwrap().wait().unwrap();
    }
    fixture.world.reset_counts();
    drop(Allocation::new(&fixture.context, fixture.device(0), MemoryKind::Device, 4).unwrap());
    let calls = [Call::Free, Call::Query, Call::Synchronize, Call::SynchronizeDevice];
    assert_eq!(calls.map(|call| fixture.world.count(call)), [1, 0, 0, 0]);
}

#[test]
fn a_free_waits_for_a_queue_that_an_earlier_free_found_idle() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queues = Vec::from_iter((0..100).map(|_| fixture.queue(QueueKind::PLAIN)));
    let allocate = || Allocation::new(&fixture.context, fixture.device(0), MemoryKind::Device, 4);
    // The list of active queues is long in the first round, and again when all have had work.
    for working in [0..0, 7..8, 7..9, 0..100, 0..0, 50..51] {
        let memory = allocate().unwrap();
        for queue in &queues[working.clone()] {
            fixture.launch_without_event(queue, MILLI).unwrap();
        }
        fixture.world.reset_counts();
        drop(memory);
        assert_eq!(fixture.world.count(Call::Synchronize), working.len());
    }
}

#[test]
fn with_the_pool_allocator_a_small_free_does_not_wait() {
    let fixture = Fixture::with_pool_allocator(H200);
    let queue = fixture.queue(QueueKind::PLAIN);
    fixture.launch_without_event(&queue, 1000 * MILLI).unwrap();

    fixture.world.reset_counts();
    for _ in 0..50 {
        drop(Allocation::new(&fixture.context, fixture.device(0), MemoryKind::Device, 4).unwrap());
    }
    assert_eq!([Call::Allocate, Call::Free].map(|call| fixture.world.count(call)), [1, 0]);
    assert!(!queue.is_idle().unwrap());
}

/// The application has freed the block itself, so none of its slots may be given out or freed again.
#[test]
fn a_disowned_block_leaves_its_pool_with_all_its_slots() {
    let fixture = Fixture::new(H200, Durations::Corrected);
    let queue = fixture.queue(QueueKind::PLAIN);
    let pool = async_pool(&fixture);
    let [first, freed, live] = [(); 3].map(|()| allocate(&queue, &pool, KIB));
    let block = first.address().0..first.address().0 + pool.usage().reserved;
    assert!(block.contains(&freed.address().0) && block.contains(&live.address().0));
    free(&queue, freed);
    fixture.world.reset_counts();

    first.disown();
    assert_eq!(pool.usage().reserved, 0);
    free(&queue, live);
    let later = [(); 3].map(|()| allocate(&queue, &pool, KIB));
    assert!(later.iter().all(|memory| !block.contains(&memory.address().0)), "{later:?}");

    drop(later);
    pool.trim(0);
    assert_eq!([pool.usage().reserved, pool.usage().used], [0, 0]);
    assert_eq!([Call::Allocate, Call::Free].map(|call| fixture.world.count(call)), [1, 1]);
}
