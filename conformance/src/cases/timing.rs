//! The timing contract, as `docs/timing.md` states it.

use std::thread;

use super::prelude::*;

cases![
    the_timebase_is_the_hosts_monotonic_clock,
    every_command_has_its_times_in_order,
    complete_is_the_end,
    times_lie_within_the_calls,
    submit_is_not_held_up_by_a_running_kernel,
    tiny_commands_keep_their_order,
    a_duration_covers_the_kernel,
    the_resolution_is_the_step_of_durations,
    a_pending_time_is_waited_for_and_stays,
    a_start_is_known_while_the_kernel_runs,
    dependencies_order_times_in_any_order_of_reading,
    threads_read_the_same_times,
    a_tag_is_one_instant,
    tags_enclose_what_lies_between,
    only_tags_have_times_without_profiling,
    a_blocking_tag_is_done_on_return,
    a_fill_of_many_passes_is_timed_whole,
    two_devices_share_the_timebase,
    a_command_waits_for_one_on_another_device,
];

fn monotonic() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place to write to.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[track_caller]
fn assert_chain(times: impl IntoIterator<Item = Times>) {
    let times = Vec::from_iter(times);
    for (index, pair) in times.windows(2).enumerate() {
        assert!(pair[0].end <= pair[1].start, "{index} overlaps the next: {pair:?}");
    }
}

fn the_timebase_is_the_hosts_monotonic_clock(rig: &Rig) {
    let (before, mut device, mut host) = (monotonic(), 0, 0);
    ok!(urDeviceGetGlobalTimestamps(rig.device, &mut device, &mut host));
    let during = before..=monotonic();
    assert!(
        during.contains(&host) && during.contains(&device),
        "{host} and {device} in {during:?}"
    );
}

fn every_command_has_its_times_in_order(rig: &Rig) {
    let (usm, buffer, kernel) =
        (rig.usm(UR_USM_TYPE_SHARED, 4096), rig.buffer(&[0_u8; 64]), rig.spin(0).0);
    let queue = rig.queue(PROFILING);
    for _ in 0..200 {
        let events = [
            queue.launch(kernel, 1, &[]),
            queue.copy(usm, usm.wrapping_byte_add(64), 64, &[]),
            queue.fill(usm, &[1, 2], 64, &[]),
            queue.barrier(&[]),
            enqueue!(urEnqueueEventsWait(queue.0), &[]),
            enqueue!(urEnqueueUSMPrefetch(queue.0, usm, 4096, UR_USM_MIGRATION_FLAG_DEFAULT), &[]),
            enqueue!(urEnqueueMemBufferWrite(queue.0, buffer, false, 0, 64, usm), &[]),
            enqueue!(urEnqueueMemBufferRead(queue.0, buffer, true, 0, 64, usm), &[]),
        ];
        assert_chain(events.iter().map(|event| event.times().ordered()));
    }
}

fn complete_is_the_end(rig: &Rig) {
    let event = rig.queue(PROFILING).barrier(&[]);
    assert_eq!(event.time(UR_PROFILING_INFO_COMMAND_COMPLETE), event.end());
}

fn times_lie_within_the_calls(rig: &Rig) {
    let (queue, kernel) = (rig.queue(PROFILING), rig.spin(0).0);
    for round in 0..500 {
        let called = rig.now();
        let event = queue.launch(kernel, 1, &[]);
        let returned = rig.now();
        match round % 3 {
            0 => event.wait(),
            1 => queue.finish(),
            _ => while event.status() != UR_EVENT_STATUS_COMPLETE {},
        }
        let (waited, times) = (rig.now(), event.times());
        assert!(
            [called, times.queued, times.submit, returned].is_sorted(),
            "{times:?} from {called} to {returned}"
        );
        assert!(times.end <= waited, "{times:?} ends after {waited}");
    }
}

/// intel/llvm#12904. No call may block either, or the gate gives up.
fn submit_is_not_held_up_by_a_running_kernel(rig: &Rig) {
    let (queues, gate, kernel) =
        ([(); 2].map(|()| rig.queue(PROFILING)), rig.gate(), rig.spin(0).0);
    let running = queues[0].launch(gate.kernel, 1, &[]);
    let mut calls = Vec::new();
    for (queue, is_tag) in queues.into_iter().flat_map(|queue| [(queue, false), (queue, true)]) {
        let called = rig.now();
        let event = if is_tag { queue.tag(&[]) } else { queue.launch(kernel, 1, &[]) };
        calls.push((called..=rig.now(), event));
    }
    thread::sleep(std::time::Duration::from_millis(200));
    gate.open();
    for (index, (call, event)) in calls.iter().enumerate() {
        let times = event.times();
        assert!(
            call.contains(&times.submit),
            "command {index}: {times:?} is not submitted in {call:?}"
        );
        assert!(times.submit + 190_000_000 < running.end());
    }
}

/// Without optimisation, the two longest cases have this many times fewer commands.
const LIGHTER: u32 = if cfg!(debug_assertions) { 6 } else { 1 };

/// intel/llvm#10042, on a queue that is idle half of the time.
fn tiny_commands_keep_their_order(rig: &Rig) {
    let (queue, kernel, memory) =
        (rig.queue(PROFILING), rig.spin(0).0, rig.usm(UR_USM_TYPE_DEVICE, 16));
    let submit = |index: u32| {
        let event = match index % 2 {
            0 => queue.launch(kernel, 1, &[]),
            _ => queue.copy(memory, memory.wrapping_byte_add(8), 8, &[]),
        };
        if index % 10_000 < 500 {
            event.wait();
        }
        event
    };
    let events: Vec<_> = (0..100_000 / LIGHTER).map(submit).collect();
    assert_chain(events.iter().map(|event| event.times().ordered()));
}

/// The kernel times itself, and the calls around it bound it from above.
fn a_duration_covers_the_kernel(rig: &Rig) {
    let queue = rig.queue(PROFILING);
    for nanos in [10_000, 1_000_000, 700_000_000] {
        let (kernel, took) = rig.spin(nanos);
        let before = monotonic();
        let event = queue.launch(kernel, 1, &[]);
        event.wait();
        let (most, least) = (monotonic() - before, queue.read::<u64>(took, 1)[0]);
        let duration = event.end() - event.start();
        // The device's own timer may step by a microsecond, and drift against the host's.
        assert!(
            (least - 1024 - least / 2000..=most).contains(&duration),
            "{duration} is not from {least} to {most}"
        );
    }
}

fn the_resolution_is_the_step_of_durations(rig: &Rig) {
    let resolution =
        info!(usize, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_PROFILING_TIMER_RESOLUTION)) as u64;
    let (queue, kernel) = (rig.queue(PROFILING), rig.spin(0).0);
    // Converting between the clocks can move a duration off its step by a few nanoseconds, and by
    // more for a while after a rough sample.
    let is_on_step = |duration: &u64| (duration + 4) % resolution <= 8;
    let round = |_| {
        // One at a time: a command that follows another closely may start at its own submit time.
        let launches = (0..500).map(|_| queue.launch(kernel, 1, &[]));
        let count = launches.map(|event| event.end() - event.start()).filter(is_on_step).count();
        (count < 450).then(|| rig.warm_clock()).map(|()| count)
    };
    let misses = Vec::from_iter((0..5).map_while(round));
    assert!(misses.len() < 5, "only {misses:?} of 500 durations are multiples of {resolution} ns");
}

/// intel/llvm#6495
fn a_pending_time_is_waited_for_and_stays(rig: &Rig) {
    let (queue, kernel) = (rig.queue(PROFILING), rig.spin(20_000_000).0);
    for first in UR_PROFILING_INFO_COMMAND_QUEUED..=UR_PROFILING_INFO_COMMAND_END {
        queue.launch(kernel, 1, &[]);
        let event = queue.launch(kernel, 1, &[]);
        let early = event.time(first);
        queue.finish();
        assert_eq!(event.time(first), early);
        assert!(event.end() - event.start() >= 19_900_000);
    }
}

fn a_start_is_known_while_the_kernel_runs(rig: &Rig) {
    let (queue, gate) = (rig.queue(PROFILING), rig.gate());
    let event = queue.launch(gate.kernel, 1, &[]);
    let start = event.start();
    assert_eq!(event.status(), UR_EVENT_STATUS_RUNNING);
    let opened = rig.now();
    gate.open();
    assert!([start, opened].is_sorted() && event.start() == start && event.end() > start);
}

fn dependencies_order_times_in_any_order_of_reading(rig: &Rig) {
    let queues = [IN_ORDER, OUT_OF_ORDER].map(|order| rig.queue(order | PROFILING));
    let (unprofiled, kernel) = (rig.queue(OUT_OF_ORDER), rig.spin(0).0);
    let mut events = vec![queues[0].launch(kernel, 1, &[])];
    for index in 0..2000_u32 {
        let last = &events[events.len() - 1];
        let link = (index % 3 == 0).then(|| unprofiled.launch(kernel, 1, &[last]));
        events.push(queues[index.count_ones() as usize % 2].launch(
            kernel,
            1,
            &[link.as_ref().unwrap_or(last)],
        ));
    }
    for index in (0..events.len()).map(|index| index * 1013 % events.len()) {
        events[index].time(UR_PROFILING_INFO_COMMAND_END - index as u32 % 2);
    }
    assert_chain(events.iter().map(Event::times));
}

fn threads_read_the_same_times(rig: &Rig) {
    let (queue, kernel) = (rig.queue(OUT_OF_ORDER | PROFILING), rig.spin(20_000).0);
    let events: Vec<_> = (0..500).map(|_| queue.launch(kernel, 1, &[])).collect();
    let read = |step: usize| {
        let mut times = vec![None; events.len()];
        (0..500)
            .map(|index| (499 + index * step) % 500)
            .for_each(|at| times[at] = Some(events[at].times()));
        times
    };
    let seen = thread::scope(|scope| {
        [1, 499, 7, 251].map(|step| scope.spawn(move || read(step))).map(|it| it.join().unwrap())
    });
    assert!(seen.iter().all(|times| *times == seen[0]));
}

fn a_tag_is_one_instant(rig: &Rig) {
    for flags in [IN_ORDER, PROFILING, OUT_OF_ORDER, OUT_OF_ORDER | PROFILING] {
        let tag = rig.queue(flags).tag(&[]).times().ordered();
        assert!(tag.queued == tag.submit && tag.start == tag.end, "{tag:?}");
    }
}

/// intel/llvm#14053
fn tags_enclose_what_lies_between(rig: &Rig) {
    let kernel = rig.spin(2000).0;
    for flags in [IN_ORDER, PROFILING, OUT_OF_ORDER, OUT_OF_ORDER | PROFILING] {
        let queue = rig.queue(flags);
        let round = |_| {
            [
                queue.tag(&[]),
                queue.launch(kernel, 1, &[]),
                queue.launch(kernel, 1, &[]),
                queue.tag(&[]),
            ]
        };
        let mut previous = 0;
        for [before, first, second, after] in Vec::from_iter((0..10_000 / LIGHTER).map(round)) {
            let (before, after) = (before.end(), after.end());
            assert!(
                previous <= before && before + 1000 <= after,
                "tags at {previous}, {before}, {after} with flags {flags}"
            );
            for times in [first, second].iter().filter(|_| flags & PROFILING != 0).map(Event::times)
            {
                assert!(
                    before <= times.start && times.end <= after,
                    "{times:?} is not from {before} to {after} with flags {flags}"
                );
            }
            previous = after;
        }
    }
}

fn only_tags_have_times_without_profiling(rig: &Rig) {
    let event = rig.queue(IN_ORDER).barrier(&[]);
    for name in UR_PROFILING_INFO_COMMAND_QUEUED..=UR_PROFILING_INFO_COMMAND_COMPLETE {
        let result = call!(urEventGetProfilingInfo(
            event.0,
            name,
            8,
            [0_u64].as_mut_ptr().cast(),
            null_mut()
        ));
        assert_eq!(result, UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE);
    }
}

fn a_blocking_tag_is_done_on_return(rig: &Rig) {
    let running = rig.queue(PROFILING).launch(rig.spin(20_000_000).0, 1, &[]);
    let tag = enqueue!(urEnqueueTimestampRecordingExp(rig.queue(IN_ORDER).0, true), &[&running]);
    assert_eq!([running.status(), tag.status()], [UR_EVENT_STATUS_COMPLETE; 2]);
    assert!(running.end() <= tag.end());
}

/// The event has to cover all the driver calls that a command is made of: the last word is written
/// by the last of them.
fn a_fill_of_many_passes_is_timed_whole(rig: &Rig) {
    const SIZE: usize = 16 << 20;
    let (queue, memory) = (rig.queue(PROFILING), rig.usm(UR_USM_TYPE_HOST, SIZE));
    let last = memory.wrapping_byte_add(SIZE - 1).cast::<u8>();
    // SAFETY: host USM is the host's to use while no command does.
    unsafe { last.write(0) };
    let (before, fill) = (queue.tag(&[]), queue.fill(memory, &Vec::from_iter(1..=64), SIZE, &[]));
    assert_chain([before.times(), fill.times()]);
    // SAFETY: the fill has an end time, so it is done.
    assert_eq!(unsafe { last.read() }, 64);
}

/// unified-runtime#2276, with each queue made on a fresh thread.
fn two_devices_share_the_timebase(rig: &Rig) {
    let rigs = rig.pair();
    let queues = rigs.each_ref().map(|rig| {
        let (context, device) = (rig.context as usize, rig.device as usize);
        let create = move || -> usize {
            let queue: ur_queue_handle_t =
                get!(urQueueCreate(context as _, device as _, &queue_properties(PROFILING)));
            queue as usize
        };
        Queue(thread::spawn(create).join().unwrap() as _)
    });
    let kernels = rigs.each_ref().map(|rig| rig.spin(1000).0);
    let mut events = vec![queues[0].launch(kernels[0], 1, &[])];
    for side in (1..500).map(|index| index % 2) {
        events.push(queues[side].launch(kernels[side], 1, &[&events[events.len() - 1]]));
    }
    events[499].end();
    assert_chain(events.iter().map(|event| event.times().ordered()));
    queues.into_iter().for_each(|queue| ok!(urQueueRelease(queue.0)));
}

/// Times alone could be in order by correction, so this holds the first command up and looks.
fn a_command_waits_for_one_on_another_device(rig: &Rig) {
    let rigs = rig.pair();
    let (queues, gate) = (rigs.each_ref().map(|rig| rig.queue(PROFILING)), rigs[0].gate());
    let kernel = rigs[1].spin(0).0;
    queues[1].launch(kernel, 1, &[]).wait();
    let first = queues[0].launch(gate.kernel, 1, &[]);
    let second = queues[1].launch(kernel, 1, &[&first]);
    thread::sleep(std::time::Duration::from_millis(200));
    assert_eq!(second.status(), UR_EVENT_STATUS_SUBMITTED);
    gate.open();
    assert!(second.start() >= first.end());
}
