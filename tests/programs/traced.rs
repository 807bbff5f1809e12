//! Programs whose traces are known. None of their queues profiles.

use std::ptr::{null, null_mut};
use std::time::Duration;

use urtick_conformance::handles::Event;
use urtick_conformance::launch::Launch;
use urtick_conformance::rig::{IN_ORDER, OUT_OF_ORDER, Rig};
use urtick_conformance::{call, get, ok};
use urtick_sys::*;

const SIZE: usize = 2 << 20;

/// Two batches on one queue, and one on another. Rank 1's first kernel is twice as long.
pub fn mixed() {
    let rig = Rig::new().unwrap();
    let [device, pinned] = [UR_USM_TYPE_DEVICE, UR_USM_TYPE_HOST].map(|kind| rig.usm(kind, SIZE));
    let factor = if std::env::var("PMI_RANK").is_ok_and(|it| it == "1") { 2 } else { 1 };
    let ([long, short], mix) =
        ([200_000_000 * factor, 1_000_000].map(|it| rig.spin(it).0), rig.kernel(c"mix"));
    let ([first, second], mut pageable) =
        ([IN_ORDER, OUT_OF_ORDER].map(|it| rig.queue(it)), vec![0_u8; SIZE]);

    first.fill(device, &[1], SIZE, &[]);
    first.copy(pinned, device, SIZE, &[]);
    let event = first.launch(long, 1, &[]);
    assert_ne!(event.status(), UR_EVENT_STATUS_RUNNING);
    assert_eq!(
        call!(urEventGetProfilingInfo(
            event.0,
            UR_PROFILING_INFO_COMMAND_END,
            0,
            null_mut(),
            &mut 0
        )),
        UR_RESULT_ERROR_PROFILING_INFO_NOT_AVAILABLE
    );
    // The wait is on another queue than the kernel that it is for.
    second.barrier(&[&event]).wait();
    first.finish();

    Launch::new(first, short, &[1]).post();
    first.copy(pageable.as_mut_ptr().cast(), device, SIZE, &[]);
    first.finish();

    (0..6).for_each(|_| {
        Launch {
            group: &[32],
            ..Launch::new(second, mix.pointer(0, device).value(1, 1_u32), &[128])
        }
        .post()
    });
    second.finish();
}

/// Three launches, all in flight at once, of a fill, two kernels after it, and a copy after both.
pub fn graph() {
    let rig = Rig::new().unwrap();
    let (queue, memory, kernels) = (
        rig.queue(IN_ORDER),
        rig.usm(UR_USM_TYPE_DEVICE, 2048),
        [20_000_000, 0].map(|it| rig.spin(it).0),
    );
    let description = ur_exp_command_buffer_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
        ..Default::default()
    };
    let (graph, mut points) =
        (get!(urCommandBufferCreateExp(rig.context, rig.device, &description)), [0; 3]);
    ok!(urCommandBufferAppendUSMFillExp(
        graph,
        memory,
        c"x".as_ptr().cast(),
        1,
        1024,
        0,
        null(),
        0,
        null(),
        &mut points[0],
        null_mut(),
        null_mut()
    ));
    for (kernel, index) in kernels.iter().zip(1..) {
        ok!(urCommandBufferAppendKernelLaunchExp(
            graph,
            kernel.0,
            1,
            &0,
            &1,
            &1,
            0,
            null_mut(),
            1,
            &points[0],
            0,
            null(),
            &mut points[index],
            null_mut(),
            null_mut()
        ));
    }
    ok!(urCommandBufferAppendUSMMemcpyExp(
        graph,
        memory.wrapping_byte_add(1024),
        memory,
        1024,
        2,
        &points[1],
        0,
        null(),
        &mut 0,
        null_mut(),
        null_mut()
    ));
    ok!(urCommandBufferFinalizeExp(graph));
    (0..3).for_each(|_| drop(Event(get!(urEnqueueCommandBufferExp(queue.0, graph, 0, null())))));
    queue.finish();
    ok!(urCommandBufferReleaseExp(graph));
}

/// A short kernel every 10 ms or so, and a line when each is done.
pub fn ticks(count: usize) {
    let rig = Rig::new().unwrap();
    let (queue, kernel) = (rig.queue(IN_ORDER), rig.spin(1000).0);
    for _ in 0..count {
        queue.launch(kernel, 1, &[]).wait();
        println!("tick");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A kernel and a line every 10 ms, without end.
pub fn never_waits() {
    let rig = Rig::new().unwrap();
    let (queue, kernel) = (rig.queue(IN_ORDER), rig.spin(0).0);
    loop {
        Launch::new(queue, kernel, &[1]).post();
        println!("tick");
        std::thread::sleep(Duration::from_millis(10));
    }
}
