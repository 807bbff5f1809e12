//! USM and buffers as the vendor's library sees them, and the vendor's memory as UR sees it.

use std::collections::BTreeSet;

use crate::cases::prelude::*;
use crate::vendor::{CaptureMode, Vendor};

cases![
    an_allocation_is_one_to_the_driver_too,
    a_free_waits_for_the_applications_stream,
    giving_memory_up_spoils_no_capture,
    the_vendors_memory_is_freed,
    usm_that_the_vendor_has_freed_spoils_no_later_allocation,
    the_vendors_shared_memory_takes_hints,
];

/// A buffer that the caller releases, and its memory on the rig's device.
fn unowned_buffer(rig: &Rig, size: usize) -> (ur_mem_handle_t, *mut c_void) {
    let buffer = get!(urMemBufferCreate(rig.context, UR_MEM_FLAG_READ_WRITE, size, null()));
    let memory: usize = get!(urMemGetNativeHandle(buffer, rig.device));
    (buffer, memory as *mut c_void)
}

/// An IPC handle stands for the range that the driver reports, and its checkers guard that range.
fn an_allocation_is_one_to_the_driver_too(rig: &Rig) {
    let vendor = Vendor::of(rig);
    for size in [4, 4, 100, 4 * KIB + 4, MIB, 5 * MIB + 4] {
        let memory = rig.usm(UR_USM_TYPE_DEVICE, size);
        assert_eq!(vendor.address_range(memory.wrapping_byte_add(size - 1)), (memory, size));

        let (buffer, memory) = unowned_buffer(rig, size);
        rig.later(move || ok!(urMemRelease(buffer)));
        assert_eq!(vendor.address_range(memory), (memory, size));
    }
}

/// Memory that is handed out again while the stream still writes to it would be overwritten.
fn a_free_waits_for_the_applications_stream(rig: &Rig) {
    let vendor = Vendor::of(rig);
    let stream = vendor.create_stream();
    let written = vendor.create_event();
    let write_late = |memory| {
        vendor.pause(stream);
        vendor.fill(stream, memory, 1, 1);
        vendor.record_event(written, stream);
    };

    for kind in USM_TYPES {
        // With a neighbour, a driver keeps the pages of the memory that is freed.
        let _neighbour = rig.usm(kind, 4 * KIB);
        let memory = rig.unowned_usm(kind, 4 * KIB);
        write_late(memory);
        ok!(urUSMFree(rig.context, memory));
        vendor.assert_event_is_complete(written);
    }

    let (buffer, memory) = unowned_buffer(rig, 4 * KIB);
    write_late(memory);
    ok!(urMemRelease(buffer));
    vendor.assert_event_is_complete(written);

    vendor.destroy_event(written);
    vendor.destroy_stream(stream);
}

/// The queue has work that nobody has waited for, so each of these calls has a reason to wait.
fn giving_memory_up_spoils_no_capture(rig: &Rig) {
    let vendor = Vendor::of(rig);
    let queue = rig.queue(IN_ORDER);
    let short = rig.spin_kernel(0);
    let data = rig.upload(&[0_u32]);
    let pool = get!(urUSMPoolGetDefaultDevicePoolExp(rig.context, rig.device));
    let stream = vendor.create_stream();
    let mut on_heap = vec![0_u8; 64 * KIB];
    let imported = on_heap.as_mut_ptr().cast();
    let submit_work = || Launch::new(queue, short, &[1]).post();
    queue.launch(short, 1, &[]).wait();

    for mode in [CaptureMode::Relaxed, CaptureMode::ThreadLocal, CaptureMode::Global] {
        vendor.begin_capture_in(mode, stream);
        vendor.fill(stream, data, 1, 1);

        for kind in USM_TYPES {
            for size in [4, 16 * MIB] {
                let memory = rig.unowned_usm(kind, size);
                submit_work();
                ok!(urUSMFree(rig.context, memory));
            }
        }

        let mut pooled = null_mut();
        let no_event = null_mut();
        ok!(urEnqueueUSMDeviceAllocExp(queue.0, pool, 4, null(), 0, null(), &mut pooled, no_event));
        submit_work();
        ok!(urUSMFree(rig.context, pooled));
        ok!(urUSMPoolTrimToExp(rig.context, rig.device, pool, 0));

        ok!(urUSMImportExp(rig.context, imported, on_heap.len()));
        submit_work();
        ok!(urUSMReleaseExp(rig.context, imported));

        let graph = vendor.end_capture(stream);
        assert_eq!(vendor.count_nodes(graph), 1, "{mode:?}");
        vendor.destroy_graph(graph);
    }
    vendor.destroy_stream(stream);
}

fn the_vendors_memory_is_freed(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_MEM_OBJECT;
    let vendor = Vendor::of(rig);
    let queue = rig.queue(IN_ORDER);
    for kind in USM_TYPES {
        let memory = vendor.allocate_kind(kind, 256);
        assert_eq!(rig.usm_type(memory), kind);
        refused!(CODE, urUSMFree(rig.context, memory.wrapping_byte_add(8)));
        let last_use = queue.fill(memory, &[1], 256, &[]);
        ok!(urUSMFree(rig.context, memory));
        assert!(last_use.is_complete());
        assert_eq!(rig.usm_type(memory), UR_USM_TYPE_UNKNOWN);
        refused!(CODE, urUSMFree(rig.context, memory));
    }

    let memory = vendor.allocate_kind(UR_USM_TYPE_DEVICE, 256);
    enqueue!(urEnqueueUSMFreeExp(queue.0, null_mut(), memory), &[]).wait();
    assert_eq!(rig.usm_type(memory), UR_USM_TYPE_UNKNOWN);

    // The memory may be of a device that the context does not have.
    if let [_, second_device, ..] = rig.devices[..] {
        let memory = vendor.allocate_kind(UR_USM_TYPE_DEVICE, 256);
        let context = get!(urContextCreate(1, &second_device, null()));
        ok!(urUSMFree(context, memory));
        ok!(urContextRelease(context));
        assert_eq!(rig.usm_type(memory), UR_USM_TYPE_UNKNOWN);
    }
    assert_usable(rig, queue);
}

/// Code that is half ported allocates with SYCL and frees with `cudaFree`. The adapter learns of that only
/// when the driver gives it the address again, through the same context or another.
fn usm_that_the_vendor_has_freed_spoils_no_later_allocation(rig: &Rig) {
    const ROUNDS: usize = 30;
    let vendor = Vendor::of(rig);
    let rigs = [rig.apart(), rig.apart()];
    let queue = rig.queue(IN_ORDER);
    let mut addresses = BTreeSet::new();
    let mut allocate = |round: usize| {
        let size = MIB + round % 2 * 4;
        let memory = rigs[round / 3 % 2].unowned_usm(UR_USM_TYPE_DEVICE, size);
        addresses.insert(memory);
        assert_eq!(vendor.address_range(memory), (memory, size));
        queue.fill(memory, &[round as u8], size, &[]).wait();
        assert_eq!(queue.read::<u8>(memory.wrapping_byte_add(size - 1), 1), [round as u8]);
        memory
    };

    for round in 0..ROUNDS {
        vendor.free(allocate(round));
    }
    let last = allocate(ROUNDS);
    ok!(urUSMFree(rig.context, last));
    assert_eq!(rig.usm_type(last), UR_USM_TYPE_UNKNOWN);
    // No later case is to find the addresses that were not given again.
    for &address in addresses.iter().filter(|&&address| !vendor.is_allocated(address)) {
        let _ = call!(urUSMFree(rig.context, address));
    }
    if addresses.len() > ROUNDS {
        skip("the driver gave no address twice");
    }
}

fn the_vendors_shared_memory_takes_hints(rig: &Rig) {
    const SIZE: usize = 2 * MIB;
    let vendor = Vendor::of(rig);
    if !vendor.is_cuda {
        skip("only CUDA's stand-in remembers hints");
    }
    let queue = rig.queue(IN_ORDER);
    let other = rig.apart();
    let ordinal: usize = get!(urDeviceGetNativeHandle(rig.device));
    let of_vendor = vendor.allocate_kind(UR_USM_TYPE_SHARED, SIZE);
    let of_other_context = other.unowned_usm(UR_USM_TYPE_SHARED, SIZE);

    for memory in [of_vendor, of_other_context] {
        let flags = UR_USM_MIGRATION_FLAG_DEFAULT;
        enqueue!(urEnqueueUSMPrefetch(queue.0, memory, SIZE, flags), &[]).wait();
        assert_eq!(vendor.last_prefetch_location(memory, SIZE), ordinal as i32);

        let advice = UR_USM_ADVICE_FLAG_SET_READ_MOSTLY;
        Event(get!(urEnqueueUSMAdvise(queue.0, memory, SIZE, advice))).wait();
        assert!(vendor.is_read_mostly(memory, SIZE));

        let too_long = SIZE + 1;
        refused_enqueue!(
            UR_RESULT_ERROR_INVALID_SIZE,
            urEnqueueUSMPrefetch(queue.0, memory, too_long, flags)
        );
        ok!(urUSMFree(rig.context, memory));
    }
}
