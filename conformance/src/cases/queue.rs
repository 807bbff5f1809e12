//! Queues and events: the order of commands, as their results show it.

use std::thread;

use super::prelude::*;

cases![
    a_queue_describes_itself,
    a_queue_is_empty_once_its_last_event_is_done,
    an_event_describes_itself,
    every_kind_of_queue_runs_commands,
    in_order_commands_run_in_order,
    wait_lists_order_commands_across_queues,
    a_barrier_orders_an_out_of_order_queue,
    a_wait_without_a_list_waits_for_all_before,
    independent_commands_overtake,
    a_blocking_call_returns_with_the_data,
    threads_share_a_queue,
    a_waiting_thread_holds_up_no_other,
    handles_are_released_in_any_order_with_work_in_flight,
];

/// What `mix` makes of 0 with each value in turn.
fn mixed(values: impl IntoIterator<Item = u32>) -> u32 {
    values.into_iter().fold(0, |word: u32, value| word.wrapping_mul(3).wrapping_add(value))
}

fn a_queue_describes_itself(rig: &Rig) {
    let (queue, gate) = (rig.queue(OUT_OF_ORDER | PROFILING), rig.gate());
    assert_eq!(info!(u32, urQueueGetInfo(queue.0, UR_QUEUE_INFO_FLAGS)), OUT_OF_ORDER | PROFILING);
    assert_eq!(
        info!(ur_context_handle_t, urQueueGetInfo(queue.0, UR_QUEUE_INFO_CONTEXT)),
        rig.context
    );
    assert_eq!(
        info!(ur_device_handle_t, urQueueGetInfo(queue.0, UR_QUEUE_INFO_DEVICE)),
        rig.device
    );
    queue.launch(gate.kernel, 1, &[]);
    ok!(urQueueFlush(queue.0));
    assert_eq!(info!(u8, urQueueGetInfo(queue.0, UR_QUEUE_INFO_EMPTY)), 0);
    gate.open();
    queue.finish();
    assert_eq!(info!(u8, urQueueGetInfo(queue.0, UR_QUEUE_INFO_EMPTY)), 1);
}

fn a_queue_is_empty_once_its_last_event_is_done(rig: &Rig) {
    let (queue, memory) = (rig.queue(IN_ORDER), rig.usm(UR_USM_TYPE_DEVICE, 4));
    for _ in 0..20_000 {
        queue.fill(memory, &[0], 4, &[]).wait();
        assert_eq!(info!(u8, urQueueGetInfo(queue.0, UR_QUEUE_INFO_EMPTY)), 1);
    }
}

fn an_event_describes_itself(rig: &Rig) {
    let (queue, gate) = (rig.queue(IN_ORDER), rig.gate());
    let event = queue.launch(gate.kernel, 1, &[]);
    assert_eq!(
        info!(ur_queue_handle_t, urEventGetInfo(event.0, UR_EVENT_INFO_COMMAND_QUEUE)),
        queue.0
    );
    assert_eq!(
        info!(ur_context_handle_t, urEventGetInfo(event.0, UR_EVENT_INFO_CONTEXT)),
        rig.context
    );
    assert_eq!(
        info!(u32, urEventGetInfo(event.0, UR_EVENT_INFO_COMMAND_TYPE)),
        UR_COMMAND_KERNEL_LAUNCH
    );
    assert!(matches!(event.status(), UR_EVENT_STATUS_SUBMITTED | UR_EVENT_STATUS_RUNNING));
    gate.open();
    event.wait();
    assert_eq!(event.status(), UR_EVENT_STATUS_COMPLETE);
}

fn every_kind_of_queue_runs_commands(rig: &Rig) {
    let memory = rig.usm(UR_USM_TYPE_DEVICE, 64);
    let kinds = [
        UR_QUEUE_FLAG_PRIORITY_LOW,
        UR_QUEUE_FLAG_PRIORITY_HIGH | OUT_OF_ORDER,
        UR_QUEUE_FLAG_DISCARD_EVENTS,
        UR_QUEUE_FLAG_SUBMISSION_BATCHED,
        UR_QUEUE_FLAG_USE_DEFAULT_STREAM | PROFILING,
        UR_QUEUE_FLAG_SYNC_WITH_DEFAULT_STREAM,
    ];
    for (flags, byte) in kinds.into_iter().zip(1_u8..) {
        let (queue, from) = (rig.queue(flags), rig.upload(&[byte; 64]));
        queue.copy(memory, from, 64, &[]).wait();
        assert_eq!(queue.read::<u8>(memory, 64), [byte; 64], "flags {flags:#x}");
    }
}

fn in_order_commands_run_in_order(rig: &Rig) {
    let (queue, data) = (rig.queue(IN_ORDER), rig.upload(&[0_u32; 512]));
    let mix = rig.kernel(c"mix").pointer(0, data);
    for value in 0..500_u32 {
        Launch::new(queue, mix.value(1, value), &[512]).post();
    }
    assert_eq!(queue.read::<u32>(data, 512), [mixed(0..500); 512]);
}

fn wait_lists_order_commands_across_queues(rig: &Rig) {
    let queues = [IN_ORDER, OUT_OF_ORDER, OUT_OF_ORDER | PROFILING].map(|flags| rig.queue(flags));
    let (data, gate) = (rig.upload(&[0_u32; 64]), rig.gate());
    let mix = rig.kernel(c"mix").pointer(0, data);
    let mut last = queues[0].launch(gate.kernel, 1, &[]);
    for value in 0..100_u32 {
        last = queues[value.count_ones() as usize % 3].launch(mix.value(1, value), 64, &[&last]);
    }
    assert_ne!(last.status(), UR_EVENT_STATUS_COMPLETE);
    gate.open();
    last.wait();
    assert_eq!(queues[0].read::<u32>(data, 64), [mixed(0..100); 64]);
}

fn a_barrier_orders_an_out_of_order_queue(rig: &Rig) {
    let (queue, slow) = (rig.queue(OUT_OF_ORDER), rig.spin(2_000_000).0);
    let (words, mix) = ([(); 7].map(|()| rig.upload(&[0_u32])), rig.kernel(c"mix"));
    for value in 1..=5_u32 {
        for (index, word) in words.into_iter().enumerate() {
            let delay = (index == value as usize).then(|| queue.launch(slow, 1, &[]));
            queue.launch(mix.pointer(0, word).value(1, value), 1, &Vec::from_iter(&delay));
        }
        ok!(urEnqueueEventsWaitWithBarrier(queue.0, 0, null(), null_mut()));
    }
    for word in words {
        assert_eq!(queue.read::<u32>(word, 1), [mixed(1..=5)]);
    }
}

fn a_wait_without_a_list_waits_for_all_before(rig: &Rig) {
    let (queue, gate) = (rig.queue(OUT_OF_ORDER), rig.gate());
    Launch::new(queue, gate.kernel, &[1]).post();
    let waits = [(); 6].map(|()| enqueue!(urEnqueueEventsWait(queue.0), &[]));
    thread::sleep(std::time::Duration::from_millis(20));
    assert!(waits.iter().all(|wait| wait.status() != UR_EVENT_STATUS_COMPLETE));
    gate.open();
    ok!(urEventWait(6, waits.each_ref().map(|wait| wait.0).as_ptr()));
    assert!(waits.iter().all(|wait| wait.status() == UR_EVENT_STATUS_COMPLETE));
}

/// Streams can share a hardware channel, so it is enough that one of several does. Few other cases
/// make streams of low priority, which leaves these the channels to themselves.
fn independent_commands_overtake(rig: &Rig) {
    let (queue, gate, short) =
        (rig.queue(OUT_OF_ORDER | UR_QUEUE_FLAG_PRIORITY_LOW), rig.gate(), rig.spin(0).0);
    let held = queue.launch(gate.kernel, 1, &[]);
    let others = [(); 3].map(|()| queue.launch(short, 1, &[]));
    while others.iter().all(|other| other.status() != UR_EVENT_STATUS_COMPLETE) {
        thread::yield_now();
    }
    assert_ne!(held.status(), UR_EVENT_STATUS_COMPLETE);
    gate.open();
    queue.finish();
}

fn a_blocking_call_returns_with_the_data(rig: &Rig) {
    let (slow, took) = rig.spin(20_000_000);
    let host = rig.usm(UR_USM_TYPE_HOST, 8);
    let running = rig.queue(IN_ORDER).launch(slow, 1, &[]);
    ok!(urEnqueueUSMMemcpy(
        rig.queue(OUT_OF_ORDER).0,
        true,
        host,
        took,
        8,
        1,
        &running.0,
        null_mut()
    ));
    // SAFETY: host USM is the host's to read.
    assert!(unsafe { host.cast::<u64>().read() } >= 20_000_000);
}

fn threads_share_a_queue(rig: &Rig) {
    for flags in [IN_ORDER | PROFILING, OUT_OF_ORDER] {
        let (queue, data) = (rig.queue(flags), rig.upload(&[0_u32; 4]));
        let addresses = (queue.0 as usize, data as usize);
        let kernels = [(); 4].map(|()| rig.kernel(c"mix").0 as usize);
        thread::scope(|scope| {
            for (index, kernel) in kernels.into_iter().enumerate() {
                scope.spawn(move || {
                    let queue = Queue(addresses.0 as _);
                    let mix = Kernel::new(kernel as _).pointer(0, (addresses.1 + 4 * index) as _);
                    let mut last = queue.barrier(&[]);
                    for value in 0..300_u32 {
                        last = queue.launch(mix.value(1, value), 1, &[&last]);
                    }
                    last.wait();
                });
            }
        });
        assert_eq!(queue.read::<u32>(data, 4), [mixed(0..300); 4]);
    }
}

fn a_waiting_thread_holds_up_no_other(rig: &Rig) {
    let (queues, gate) = ([(); 2].map(|()| rig.queue(PROFILING)), rig.gate());
    let event = queues[0].launch(gate.kernel, 1, &[]);
    thread::scope(|scope| {
        scope.spawn(|| event.wait());
        thread::sleep(std::time::Duration::from_millis(50));
        assert_ne!(event.status(), UR_EVENT_STATUS_COMPLETE);
        let _later = queues.map(|queue| queue.barrier(&[&event]));
        gate.open();
    });
}

fn handles_are_released_in_any_order_with_work_in_flight(rig: &Rig) {
    let image = rig.image();
    for turn in 0..10 {
        let context = get!(urContextCreate(1, &rig.device, null()));
        let queue = Queue(get!(urQueueCreate(context, rig.device, &queue_properties(PROFILING))));
        let buffer = get!(urMemBufferCreate(context, UR_MEM_FLAG_READ_WRITE, 8, null()));
        let (mut device, mut size, mut bytes) = (rig.device, image.len(), image.as_ptr());
        let program =
            get!(urProgramCreateWithBinary(context, 1, &mut device, &mut size, &mut bytes, null()));
        ok!(urProgramBuild(context, program, null()));
        let kernel = Kernel::new(get!(urKernelCreate(program, c"spin".as_ptr())));
        let event = queue.launch(kernel.value(0, 5_000_000_u64).buffer(1, buffer), 1, &[]);

        let mut releases: [&dyn Fn(); 5] = [
            &|| ok!(urContextRelease(context)),
            &|| ok!(urQueueRelease(queue.0)),
            &|| ok!(urMemRelease(buffer)),
            &|| ok!(urProgramRelease(program)),
            &|| ok!(urKernelRelease(kernel.0)),
        ];
        releases.rotate_left(turn % 5);
        if turn >= 5 {
            releases.reverse();
        }
        let kept = (turn % 2 == 0).then_some(event);
        releases.iter().for_each(|release| release());
        assert!(kept.is_none_or(|event| event.end() - event.start() >= 4_900_000));
    }
}
