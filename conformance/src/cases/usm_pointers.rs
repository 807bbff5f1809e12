//! Which pointers USM calls take, what a free waits for, and commands with nothing to do.

use std::thread;
use std::time::Duration;

use super::prelude::*;
use crate::command_buffer::{Graph, GraphOptions, SyncPoint};

cases![
    a_free_waits_for_the_work_on_its_memory,
    a_free_does_not_wait_for_another_device,
    memory_is_used_and_freed_through_another_context,
    memory_outlives_its_context,
    a_bad_free_is_refused_and_frees_nothing,
    a_range_past_the_end_is_refused_in_any_context,
    imported_memory_is_no_allocation,
    a_command_of_no_bytes_passes_its_dependencies_on,
    a_graphs_command_of_no_bytes_passes_its_dependencies_on,
];

const NO_FLAGS: u32 = 0;

/// A program may use a free as its only wait, and then read the results in host memory.
fn a_free_waits_for_the_work_on_its_memory(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let slow = rig.spin_kernel(50 * MILLISECOND);
    for kind in USM_TYPES {
        let memory = rig.unowned_usm(kind, 4);
        queue.launch(slow, 1, &[]);
        let last_use = queue.fill(memory, &[1], 4, &[]);
        ok!(urUSMFree(rig.context, memory));
        assert!(last_use.is_complete(), "kind {kind}");
    }

    // A graph that has used the memory does not put the free off.
    let memory = rig.unowned_usm(UR_USM_TYPE_DEVICE, 4);
    let graph = Graph::new(rig, GraphOptions::IN_ORDER);
    graph.launch(slow, 1, &[]);
    append_fill(graph, memory, 4, &[]);
    graph.finalize();
    let last_use = graph.submit(queue, &[]);
    ok!(urUSMFree(rig.context, memory));
    assert!(last_use.is_complete());
}

fn a_free_does_not_wait_for_another_device(rig: &Rig) {
    let [idle, busy] = rig.pair();
    let allocations = [4, 64 * MIB].map(|size| idle.unowned_usm(UR_USM_TYPE_DEVICE, size));
    let gate = busy.gate();
    busy.queue(IN_ORDER).launch(gate.kernel, 1, &[]);
    for memory in allocations {
        ok!(urUSMFree(idle.context, memory));
    }
    gate.open();
}

fn memory_is_used_and_freed_through_another_context(rig: &Rig) {
    let other = rig.apart();
    let queue = other.queue(IN_ORDER);
    for kind in USM_TYPES {
        let memory = rig.unowned_usm(kind, 64);
        // libsycl takes memory of no known type for the host's, and copies it with the processor.
        assert_eq!(other.usm_type(memory), kind);
        let size =
            info!(usize, urUSMGetMemAllocInfo(other.context, memory, UR_USM_ALLOC_INFO_SIZE));
        assert_eq!(size, 64);

        queue.fill(memory, &[7], 64, &[]);
        enqueue!(urEnqueueUSMPrefetch(queue.0, memory, 64, NO_FLAGS), &[]);
        let mut rows = [0_u8; 8];
        let to = rows.as_mut_ptr().cast();
        enqueue!(urEnqueueUSMMemcpy2D(queue.0, true, to, 4, memory, 32, 4, 2), &[]);
        assert_eq!(rows, [7; 8]);

        ok!(urUSMFree(other.context, memory));
        assert_eq!(rig.usm_type(memory), UR_USM_TYPE_UNKNOWN);
    }

    let memory = rig.unowned_usm(UR_USM_TYPE_DEVICE, 64);
    enqueue!(urEnqueueUSMFreeExp(queue.0, null_mut(), memory), &[]).wait();
    refused!(UR_RESULT_ERROR_INVALID_MEM_OBJECT, urUSMFree(rig.context, memory));
}

fn memory_outlives_its_context(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in USM_TYPES {
        let short_lived = rig.apart();
        let memory = short_lived.unowned_usm(kind, 16 * MIB);
        short_lived.queue(IN_ORDER).fill(memory, &[5], 4, &[]).wait();
        drop(short_lived);

        assert_eq!(rig.usm_type(memory), kind);
        assert_eq!(queue.read::<u8>(memory, 4), [5; 4]);
        ok!(urUSMFree(rig.context, memory));
    }
}

fn a_bad_free_is_refused_and_frees_nothing(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_MEM_OBJECT;
    let queue = rig.queue(IN_ORDER);
    let assert_refused = |pointer, cause| {
        refused!(CODE, urUSMFree(rig.context, pointer));
        let message = api::last_error();
        assert!(message.contains(cause), "{message}");
        refused_enqueue!(CODE, urEnqueueUSMFreeExp(queue.0, null_mut(), pointer));
    };

    let mut on_heap = vec![0_u8; 64];
    assert_refused(on_heap.as_mut_ptr().cast(), "never USM");
    for kind in USM_TYPES {
        let memory = rig.unowned_usm(kind, 64);
        assert_refused(memory.wrapping_byte_add(8), "points into the allocation");
        queue.fill(memory, &[1], 64, &[]);
        ok!(urUSMFree(rig.context, memory));
        assert_refused(memory, "freed already");
    }

    // The driver still knows a pool's memory, and the first slot even begins one of its allocations.
    let mut slot = null_mut();
    let no_event = null_mut();
    ok!(urEnqueueUSMDeviceAllocExp(
        queue.0,
        null_mut(),
        64,
        null(),
        0,
        null(),
        &mut slot,
        no_event
    ));
    enqueue!(urEnqueueUSMFreeExp(queue.0, null_mut(), slot), &[]).wait();
    assert_refused(slot, "freed already");
    assert_usable(rig, queue);
}

fn a_range_past_the_end_is_refused_in_any_context(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_INVALID_SIZE;
    let other = rig.apart();
    let memory = rig.usm(UR_USM_TYPE_SHARED, 100).wrapping_byte_add(4);
    let mut on_host = [0_u8; 100];
    let host = on_host.as_mut_ptr().cast();
    for user in [rig, &other] {
        let queue = user.queue(IN_ORDER);
        refused_enqueue!(CODE, urEnqueueUSMMemcpy(queue.0, true, host, memory, 97));
        refused_enqueue!(CODE, urEnqueueUSMFill(queue.0, memory, 1, host, 97));
        refused_enqueue!(CODE, urEnqueueUSMPrefetch(queue.0, memory, 97, NO_FLAGS));
        refused!(CODE, urEnqueueUSMAdvise(queue.0, memory, 97, NO_FLAGS, null_mut()));
        assert_usable(user, queue);
    }
}

/// Importing pins the memory, after which the driver reports it as its own host memory.
fn imported_memory_is_no_allocation(rig: &Rig) {
    let mut on_heap = vec![0_u8; 64 * KIB];
    let memory = on_heap.as_mut_ptr().cast();
    ok!(urUSMImportExp(rig.context, memory, on_heap.len()));
    assert_eq!(rig.usm_type(memory), UR_USM_TYPE_UNKNOWN);
    refused!(UR_RESULT_ERROR_INVALID_MEM_OBJECT, urUSMFree(rig.context, memory));
    ok!(urUSMReleaseExp(rig.context, memory));
}

/// Each command waits for the one before it, and the first for a gate. If one of them dropped its
/// wait list, the last would complete while the gate is shut.
fn a_command_of_no_bytes_passes_its_dependencies_on(rig: &Rig) {
    let queue = rig.queue(OUT_OF_ORDER | PROFILING);
    let memory = rig.usm(UR_USM_TYPE_SHARED, 64);
    let buffer = rig.buffer(&[0_u8; 64]);
    let flags = UR_MEM_FLAG_READ_WRITE;
    let region = buffer_region(8, 0);
    let empty_part =
        get!(urMemBufferPartition(buffer, flags, UR_BUFFER_CREATE_TYPE_REGION, &region));
    rig.later(move || ok!(urMemRelease(empty_part)));
    let mut on_host = [1_u8; 64];
    let host: *mut c_void = on_host.as_mut_ptr().cast();
    let origin = ur_rect_offset_t::default();
    let no_rows = ur_rect_region_t { width: 8, height: 0, depth: 1 };
    let no_columns = ur_rect_region_t { width: 0, height: 2, depth: 1 };
    let gate = rig.gate();
    let held = rig.queue(IN_ORDER).launch(gate.kernel, 1, &[]);

    let q = queue.0;
    let last = enqueue!(urEnqueueUSMPrefetch(q, memory, 0, NO_FLAGS), &[&held]);
    let last = enqueue!(urEnqueueUSMMemcpy(q, false, memory, host, 0), &[&last]);
    let last = enqueue!(urEnqueueUSMFill(q, memory, 4, host, 0), &[&last]);
    let last = enqueue!(urEnqueueUSMMemcpy2D(q, false, memory, 8, host, 8, 0, 2), &[&last]);
    let last = enqueue!(urEnqueueUSMFill2D(q, memory, 8, 1, host, 8, 0), &[&last]);
    let last = enqueue!(urEnqueueMemBufferWrite(q, empty_part, false, 0, 0, host), &[&last]);
    let last = enqueue!(
        urEnqueueMemBufferReadRect(q, buffer, false, origin, origin, no_rows, 8, 0, 8, 0, host),
        &[&last]
    );
    let last = enqueue!(
        urEnqueueMemBufferWriteRect(q, buffer, false, origin, origin, no_columns, 0, 0, 0, 0, host),
        &[&last]
    );
    let last = enqueue!(
        urEnqueueMemBufferCopyRect(q, buffer, buffer, origin, origin, no_rows, 0, 0, 0, 0),
        &[&last]
    );
    // Give commands that wait for nothing the time to complete.
    thread::sleep(Duration::from_millis(50));
    assert!(!last.is_complete());
    gate.open();
    last.times().ordered();
    assert!(held.is_complete());

    Event(get!(urEnqueueUSMAdvise(q, memory, 0, UR_USM_ADVICE_FLAG_SET_READ_MOSTLY))).wait();
    if has!(urUSMContextMemcpyExp) {
        ok!(urUSMContextMemcpyExp(rig.context, memory, host, 0));
    }
    assert_eq!(on_host, [1; 64]);
}

/// Appends a command to a graph, after the sync points `$after`, and gives its sync point.
macro_rules! append {
    ($function:ident($($argument:expr),*), $after:expr) => {{
        let after: &[SyncPoint] = $after;
        let mut sync_point = 0;
        ok!($function(
            $($argument,)*
            after.len() as u32,
            crate::launch::first(after),
            0,
            null(),
            &mut sync_point,
            null_mut(),
            null_mut()
        ));
        sync_point
    }};
}

fn append_fill(graph: Graph, memory: *mut c_void, size: usize, after: &[SyncPoint]) -> SyncPoint {
    let pattern = [9_u8; 4];
    let bytes = pattern.as_ptr().cast();
    append!(urCommandBufferAppendUSMFillExp(graph.0, memory, bytes, pattern.len(), size), after)
}

/// The two kernels give this result only in their order, and only empty commands link them.
fn a_graphs_command_of_no_bytes_passes_its_dependencies_on(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let word = rig.upload(&[0_u32]);
    let other = rig.upload(&[0_u32]);
    let graph = Graph::new(rig, GraphOptions::PLAIN);

    let last = graph.launch(rig.spin_kernel(5 * MILLISECOND), 1, &[]);
    let last = graph.launch(rig.mix(word, 1), 1, &[last]);
    let last = append!(urCommandBufferAppendUSMMemcpyExp(graph.0, word, other, 0), &[last]);
    let last = append_fill(graph, word, 0, &[last]);
    let last = append!(urCommandBufferAppendUSMPrefetchExp(graph.0, word, 0, NO_FLAGS), &[last]);
    let last = append!(urCommandBufferAppendUSMAdviseExp(graph.0, word, 0, NO_FLAGS), &[last]);
    graph.launch(rig.mix(word, 2), 1, &[last]);
    graph.finalize();
    graph.submit(queue, &[]);
    assert_eq!(queue.read::<u32>(word, 1), [mixed([1, 2])]);
}
