//! Threads of the runtime's users, in the many orders that shuttle tries: `cargo xtask shuttle`.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use shuttle::scheduler::{PctScheduler, RandomScheduler};
use shuttle::{Config, Runner, thread};
use urtick_runtime::{Allocation, Command, MemoryKind, Queue, Status};

use crate::bench::*;
use crate::driver::{Hardware, PERFECT, Sim};

/// Runs `work` on three threads that share a queue, beside the keeper, and then `check`.
fn interleave<T: Send + 'static>(
    work: fn(&Bench, &Arc<Queue<Sim>>, usize) -> T,
    check: fn(&Bench, Vec<T>),
) {
    let test = move || {
        let bench = Arc::new(Bench::new(&[Hardware { drift_ppm: 50.0, jitter: 27, ..PERFECT }]));
        let (queue, device) = (Arc::new(bench.queue(0, false, true)), Arc::clone(bench.device(0)));
        let keeper = thread::spawn(move || (0..3).for_each(|_| _ = device.tend()));
        let start = |index| {
            let (bench, queue) = (Arc::clone(&bench), Arc::clone(&queue));
            thread::spawn(move || work(&bench, &queue, index))
        };
        let results =
            Vec::from_iter((0..3).map(start)).into_iter().map(|it| it.join().unwrap()).collect();
        keeper.join().unwrap();
        check(&bench, results);
    };
    let mut config = Config::new();
    config.stack_size = 1 << 20;
    Runner::new(RandomScheduler::new_from_seed(1, 300), config.clone()).run(test);
    Runner::new(PctScheduler::new_from_seed(1, 4, 300), config).run(test);
}

fn launch(bench: &Bench, queue: &Queue<Sim>) -> urtick_runtime::Event<Sim> {
    bench.kernel(5 * MICRO, |kernel| queue.submit(kernel, &[])).unwrap()
}

#[test]
fn one_profiling_stream_is_made_also_after_a_failure() {
    interleave(
        |bench, queue, index| {
            bench.world.state().failing.entry("create profiling stream").or_insert(1);
            (index == 0).then(|| queue.submit(Command::tag(), &[]).ok());
            (0..2).any(|_| queue.submit(Command::tag(), &[]).is_ok())
        },
        |bench, worked| {
            assert_eq!((worked, bench.world.calls("create profiling stream")), (vec![true; 3], 2))
        },
    );
}

/// The simulation itself refuses a marker that is recorded again in flight.
#[test]
fn times_from_pooled_markers_keep_their_order() {
    interleave(
        |bench, queue, index| {
            let own = bench.queue(0, index == 0, true);
            let round = |_| {
                drop(launch(bench, queue));
                let event = launch(bench, queue);
                let follower = own.submit(Command::tag(), &[&event]).unwrap();
                let (early, after) = (event.start().unwrap(), follower.start().unwrap());
                let times = event.times().unwrap();
                assert!(
                    early == times.start
                        && [times.queued, times.submit, times.start, times.end, after].is_sorted()
                );
                [times.start, times.end]
            };
            [0, 1].map(round)
        },
        |_, all| {
            let mut all = all.concat();
            all.sort();
            assert!(all.as_flattened().is_sorted(), "{all:?}");
        },
    );
}

#[test]
fn no_two_allocations_share_a_slot_of_the_pool() {
    interleave(
        |bench, queue, _| {
            let allocate = || {
                Allocation::new(&bench.context, bench.device(0), MemoryKind::Device, 1 << 20)
                    .unwrap()
            };
            drop((allocate(), launch(bench, queue), allocate()));
            queue.finish().unwrap();
            [allocate(), allocate()]
        },
        |_, all| {
            let addresses = std::collections::BTreeSet::from_iter(
                all.iter().flatten().map(Allocation::address),
            );
            assert_eq!(addresses.len(), 6);
        },
    );
}

#[test]
fn each_callback_runs_once_and_may_submit() {
    interleave(
        |bench, queue, _| {
            let (calls, kept) = (Arc::new(AtomicUsize::new(0)), Arc::new(Mutex::new(None)));
            let (counter, again, keep) = (Arc::clone(&calls), Arc::clone(queue), Arc::clone(&kept));
            let callback = move || {
                let tag = again.submit(Command::tag(), &[]).unwrap();
                *keep.lock().unwrap() = Some(tag);
                counter.fetch_add(1, SeqCst);
            };
            launch(bench, queue).on_status(Status::Complete, callback).unwrap();
            while calls.load(SeqCst) == 0 {
                thread::yield_now();
            }
            let tag = kept.lock().unwrap().take();
            tag.unwrap().end().unwrap();
            calls
        },
        |_, calls| assert!(calls.iter().all(|it| it.load(SeqCst) == 1)),
    );
}
