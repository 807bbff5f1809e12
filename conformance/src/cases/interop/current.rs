//! The CUDA context or HIP device that a call leaves current, on which programs rely when they go on
//! to call the vendor's library.

use std::thread;

use crate::cases::prelude::*;
use crate::vendor::Vendor;

cases![
    a_new_thread_can_use_a_queues_device,
    a_submission_without_work_makes_its_device_current,
    the_last_device_used_stays_current
];

/// What [`Vendor::current`] gives while the rig's device is current.
fn handle_when_current(rig: &Rig, vendor: &Vendor) -> usize {
    if vendor.is_cuda {
        get!(urContextGetNativeHandle(rig.context))
    } else {
        get!(urDeviceGetNativeHandle(rig.device))
    }
}

/// A new thread has no CUDA context, and HIP's first device.
fn a_new_thread_can_use_a_queues_device(rig: &Rig) {
    let vendor = Vendor::of(rig);
    let rig = rig.on_device(rig.devices[rig.devices.len() - 1]);
    let expected = handle_when_current(&rig, &vendor);
    let queue = rig.queue(IN_ORDER);
    assert_eq!(vendor.current(), expected, "after making a queue");

    // The stream exists by now, so that giving it out again needs no driver call.
    queue.native_stream();
    let queue = queue.0 as usize;
    let on_new_thread = || {
        Queue(queue as ur_queue_handle_t).native_stream();
        vendor.current()
    };
    assert_eq!(thread::scope(|scope| scope.spawn(on_new_thread).join().unwrap()), expected);
}

/// Without an event, such a command needs no driver call.
fn a_submission_without_work_makes_its_device_current(rig: &Rig) {
    let vendor = Vendor::of(rig);
    let rig = rig.on_device(rig.devices[rig.devices.len() - 1]);
    let expected = handle_when_current(&rig, &vendor);
    let queue = rig.queue(IN_ORDER).0 as usize;
    let kernel = rig.spin_kernel(0).0 as usize;
    let data = rig.upload(&[0_u32; 2]) as usize;

    let copy = |size| {
        let to = (data + 4) as *mut c_void;
        ok!(urEnqueueUSMMemcpy(queue as _, false, to, data as _, size, 0, null(), null_mut()));
    };
    let fill = |size| {
        let pattern = std::ptr::from_ref(&0_u8).cast();
        ok!(urEnqueueUSMFill(queue as _, data as _, 1, pattern, size, 0, null(), null_mut()));
    };
    let launch = |size| Launch::new(Queue(queue as _), Kernel(kernel as _), &[size]).post();
    let commands: [(&str, &(dyn Fn(usize) + Sync)); 3] =
        [("copy", &copy), ("fill", &fill), ("launch", &launch)];
    for (name, submit) in commands {
        for size in [0, 4] {
            let on_new_thread = || {
                submit(size);
                vendor.current()
            };
            let current = thread::scope(|scope| scope.spawn(on_new_thread).join().unwrap());
            assert_eq!(current, expected, "after a {name} of size {size} on a new thread");
        }
    }
    Queue(queue as ur_queue_handle_t).finish();
}

fn the_last_device_used_stays_current(rig: &Rig) {
    let vendor = Vendor::of(rig);
    let [_, second_device, ..] = rig.devices[..] else { skip("it needs two devices") };
    let second = rig.on_device(second_device);
    let queue = second.queue(PROFILING);
    let data = second.upload(&[0_u32]);
    let spare = second.upload(&[0_u32]);
    let mix = second.mix(data, 1);
    let finished = queue.launch(mix, 1, &[]);
    finished.wait();

    let calls: [(&str, &dyn Fn()); 11] = [
        ("making a queue", &|| _ = second.queue(IN_ORDER)),
        ("asking for its stream", &|| _ = queue.native_stream()),
        ("a launch", &|| Launch::new(queue, mix, &[1]).post()),
        ("a fill", &|| drop(queue.fill(data, &[0], 4, &[]))),
        ("a copy", &|| drop(queue.copy(spare, data, 4, &[]))),
        ("a barrier", &|| drop(queue.barrier(&[]))),
        ("a wait for a queue", &|| queue.finish()),
        ("a wait for an event", &|| finished.wait()),
        ("a device allocation", &|| _ = second.usm(UR_USM_TYPE_DEVICE, 4)),
        ("a shared allocation", &|| _ = second.usm(UR_USM_TYPE_SHARED, 4)),
        ("a build", &|| _ = second.build(&[])),
    ];
    for (name, call) in calls {
        vendor.make_current(rig);
        call();
        assert_eq!(vendor.current(), handle_when_current(&second, &vendor), "after {name}");
    }

    // A query of another device's work changes nothing.
    let pending = queue.launch(mix, 1, &[]);
    vendor.make_current(rig);
    pending.times().ordered();
    assert_eq!(vendor.current(), handle_when_current(rig, &vendor));
}
