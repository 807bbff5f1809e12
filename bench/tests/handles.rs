//! The life of every kind of handle through the C ABI, small enough for Miri: `cargo xtask sanitize`.

#[allow(dead_code)]
mod null;

use std::ptr::{null, null_mut};

use urtick_bench::works::{Job, Side};
use urtick_conformance::handles::{Event, Queue};
use urtick_conformance::rig::{PROFILING, Rig};
use urtick_conformance::{call, get, ok};
use urtick_sys::*;

#[test]
fn handles_are_shared_released_in_any_order_and_told_apart() {
    let adapter = null::adapter();
    assert_eq!(adapter.time(adapter.queue(true), &[Job::Spin(1, 8); 3], true).len(), 3);

    let rig = Rig::new().unwrap();
    let queue = rig.queue(PROFILING);
    let mut events = vec![queue.tag(&[])];
    for _ in 0..3 {
        // Each takes the memory of the one that was released.
        drop(queue.barrier(&[&events[0]]));
        events.push(queue.tag(&Vec::from_iter(&events)));
    }
    ok!(urEventRetain(events[1].0));
    let (again, borrowed) = (Event(events[1].0), queue.0.expose_provenance());
    let other = std::thread::spawn(move || {
        (Queue(std::ptr::with_exposed_provenance_mut(borrowed)).tag(&[&again]), again.end())
    });
    assert_eq!(call!(urEventWait(1, &queue.0.cast())), UR_RESULT_ERROR_INVALID_EVENT);
    assert_eq!(call!(urQueueFinish(null_mut())), UR_RESULT_ERROR_INVALID_NULL_HANDLE);
    let (last, end) = other.join().unwrap();

    let context: ur_context_handle_t = get!(urContextCreate(1, &rig.device, null()));
    let lone = Queue(get!(urQueueCreate(context, rig.device, null())));
    ok!(urContextRelease(context));
    let follower = lone.tag(&[&last]);
    ok!(urQueueRelease(lone.0));
    drop(rig);
    assert!([events[0].end(), end, events[3].end()].is_sorted() && last.end() <= follower.start());
}
