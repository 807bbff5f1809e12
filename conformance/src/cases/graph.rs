//! Command buffers, which SYCL and the vendors call graphs.

use std::{array, ptr};

use super::prelude::*;
use crate::command_buffer::{CommandHandle, Graph, GraphOptions, NodeOptions, SyncPoint};

cases![
    every_kind_of_command_is_replayed,
    sync_points_order_commands,
    launches_in_flight_have_their_own_times,
    launches_on_several_queues_take_turns,
    an_update_changes_only_later_launches,
    an_update_can_change_the_kernel_and_the_range,
    events_order_commands_outside_the_buffer,
    buffers_come_from_another_device,
    a_released_command_buffer_still_runs,
    mistakes_are_refused,
];

type Update = ur_exp_command_buffer_update_kernel_launch_desc_t;
type PointerUpdate = ur_exp_command_buffer_update_pointer_arg_desc_t;

/// Calls an append function that must succeed. The caller leaves out the last seven parameters: the
/// command waits for no sync point and no event, and has no event or handle of its own.
macro_rules! append {
    ($function:ident($($argument:expr),*)) => {{
        let mut sync_point: SyncPoint = 0;
        ok!($function($($argument,)* 0, null(), 0, null(), &mut sync_point, null_mut(), null_mut()));
    }};
}

/// Appends a launch of one work-item to an updatable graph, and gives its handle for updates.
pub(super) fn updatable_launch(
    graph: Graph,
    kernel: Kernel,
    options: NodeOptions<'_>,
) -> CommandHandle {
    let mut command = null_mut();
    graph.launch_with(kernel, 1, NodeOptions { command_out: &mut command, ..options });
    command
}

/// An update of a one-dimensional launch that changes nothing.
pub(super) fn empty_update(command: CommandHandle) -> Update {
    Update {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC,
        hCommand: command,
        newWorkDim: 1,
        ..Default::default()
    }
}

/// The part of an update that sets a pointer argument. The result refers to `pointer`.
fn pointer_update(index: u32, pointer: &*mut c_void) -> PointerUpdate {
    PointerUpdate {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_POINTER_ARG_DESC,
        argIndex: index,
        pNewPointerArg: ptr::from_ref(pointer).cast(),
        ..Default::default()
    }
}

/// Two launches of one graph, with different inputs, give the results of those inputs.
fn every_kind_of_command_is_replayed(rig: &Rig) {
    let graph = Graph::new(rig, GraphOptions::IN_ORDER);
    let queue = rig.queue(IN_ORDER);
    let input = rig.usm(UR_USM_TYPE_HOST, 8);
    let output = rig.usm(UR_USM_TYPE_HOST, 80);
    append_usm_commands(rig, graph, output);
    append_buffer_commands(rig, graph, input, output.wrapping_byte_add(32));
    graph.finalize();

    for [x, y] in [[10_u32, 20], [30, 40]] {
        queue.fill(input, bytemuck::bytes_of(&[x, y]), 8, &[]);
        graph.submit(queue, &[]);
        let rows = queue.read::<[u32; 4]>(output, 5);
        assert_eq!(rows[..2], [[4, 7, 4, 7], [1, 2, 1, 2]]);
        assert_eq!(rows[2..], [[1, x, y, x], [1, 1, 1, y], [x, x, y, 1]]);
    }
}

/// Appends each kind of command on USM. Together they write `4 7 4 7 1 2 1 2` to `output`.
fn append_usm_commands(rig: &Rig, graph: Graph, output: *mut c_void) {
    const SIZE: usize = 32;
    let memory = rig.usm(UR_USM_TYPE_DEVICE, SIZE);
    let shared = rig.usm(UR_USM_TYPE_SHARED, SIZE);
    let pattern: &'static [u32; 2] = &[1, 2];
    append!(urCommandBufferAppendUSMFillExp(graph.0, memory, pattern.as_ptr().cast(), 8, SIZE));
    graph.launch(rig.mix(memory, 1), 4, &[]);
    append!(urCommandBufferAppendUSMPrefetchExp(graph.0, shared, SIZE, 0));
    append!(urCommandBufferAppendUSMAdviseExp(graph.0, shared, SIZE, UR_USM_ADVICE_FLAG_DEFAULT));
    append!(urCommandBufferAppendUSMMemcpyExp(graph.0, output, memory, SIZE));
}

/// Appends each kind of command on buffers. Together they read the words `x y` at `input`, and write
/// `1 x y x 1 1 1 y x x y 1` to `output`.
fn append_buffer_commands(rig: &Rig, graph: Graph, input: *mut c_void, output: *mut c_void) {
    const SIZE: usize = 32;
    let a = rig.buffer(&[0_u32; 8]);
    let b = rig.buffer(&[0_u32; 8]);
    let origin = ur_rect_offset_t::default();
    let fourth_word = ur_rect_offset_t { x: 12, ..origin };
    let column = ur_rect_region_t { width: 4, height: 2, depth: 1 };
    let square = ur_rect_region_t { width: 8, ..column };
    let one: &'static [u32; 1] = &[1];

    // Both buffers become `1 x y 1 1 1 1 1`.
    append!(urCommandBufferAppendMemBufferFillExp(graph.0, a, one.as_ptr().cast(), 4, 0, SIZE));
    append!(urCommandBufferAppendMemBufferWriteExp(graph.0, a, 4, 8, input));
    append!(urCommandBufferAppendMemBufferCopyExp(graph.0, a, b, 0, 0, SIZE));
    // With `b` as two rows of four words, its last column is written: `1 x y x 1 1 1 y`.
    append!(urCommandBufferAppendMemBufferWriteRectExp(
        graph.0,
        b,
        fourth_word,
        origin,
        column,
        16,
        SIZE,
        4,
        8,
        input
    ));
    // With `a` as rows of two words, that column is copied to its first: `x x y 1 1 1 1 1`.
    append!(urCommandBufferAppendMemBufferCopyRectExp(
        graph.0,
        b,
        a,
        fourth_word,
        origin,
        column,
        16,
        SIZE,
        8,
        SIZE
    ));
    // The output is all of `b`, and then the first two rows of `a`.
    append!(urCommandBufferAppendMemBufferReadExp(graph.0, b, 0, SIZE, output));
    let rest = output.wrapping_byte_add(SIZE);
    append!(urCommandBufferAppendMemBufferReadRectExp(
        graph.0, a, origin, origin, square, 8, SIZE, 8, 16, rest
    ));
}

/// Two branches, one of them slow, work on a word each. The launch that joins them works on both.
fn sync_points_order_commands(rig: &Rig) {
    let graph = Graph::new(rig, GraphOptions::PLAIN);
    let queue = rig.queue(IN_ORDER);
    let words = rig.upload(&[1_u32; 2]);
    let delay = graph.launch(rig.spin_kernel(5 * MILLISECOND), 1, &[]);
    let left = graph.launch(rig.mix(words, 1), 1, &[delay]);
    let right = graph.launch(rig.mix(words.wrapping_byte_add(4), 2), 1, &[]);
    // A list may name a sync point twice.
    graph.launch(rig.mix(words, 100), 2, &[left, right, left]);
    graph.finalize();
    graph.submit(queue, &[]);
    assert_eq!(queue.read::<u32>(words, 2), [112, 115]);
}

/// Three launches of one graph wait behind a gate, so all are in flight at once (intel/llvm#11324).
fn launches_in_flight_have_their_own_times(rig: &Rig) {
    const KERNEL_DURATION: u64 = 3 * MILLISECOND;
    let graph = Graph::new(rig, GraphOptions::IN_ORDER);
    let queue = rig.queue(PROFILING);
    let gate = rig.gate();
    for _ in 0..2 {
        graph.launch(rig.spin_kernel(KERNEL_DURATION), 1, &[]);
    }
    graph.finalize();
    // A graph's first launch may block, so it comes before the gate.
    graph.submit(queue, &[]).wait();

    let mut previous = queue.launch(gate.kernel, 1, &[]);
    let launches: [_; 3] = array::from_fn(|_| graph.submit(queue, &[]));
    gate.open();
    for launch in launches {
        let times = launch.times().ordered();
        assert!(times.start >= previous.end(), "{times:?}");
        assert!(times.duration() >= 2 * KERNEL_DURATION - KERNEL_DURATION / 100, "{times:?}");
        previous = launch;
    }
}

fn launches_on_several_queues_take_turns(rig: &Rig) {
    let graph = Graph::new(rig, GraphOptions::IN_ORDER);
    let data = rig.upload(&[0_u32]);
    graph.launch(rig.spin_kernel(MILLISECOND), 1, &[]);
    graph.launch(rig.mix(data, 1), 1, &[]);
    graph.finalize();
    let in_order = rig.queue(PROFILING);
    let out_of_order = rig.queue(PROFILING | OUT_OF_ORDER);
    let launches =
        [in_order, out_of_order, out_of_order, in_order].map(|queue| graph.submit(queue, &[]));

    // The times are read from the last to the first, and must hold in that order of reading too.
    let mut times = Vec::new();
    for launch in launches.iter().rev() {
        times.push(launch.end());
        times.push(launch.start());
    }
    times.reverse();
    assert!(times.is_sorted(), "{times:?}");
    assert_eq!(in_order.read::<u32>(data, 1), [mixed([1; 4])]);
}

/// A slow kernel keeps each launch in flight during the update that follows it.
fn an_update_changes_only_later_launches(rig: &Rig) {
    let graph = Graph::new(rig, GraphOptions { updatable: true, in_order: true });
    let queue = rig.queue(IN_ORDER);
    let first_memory = rig.upload(&[1_u32]);
    let second_memory = rig.upload(&[2_u32]);
    let buffer = rig.buffer(&[3_u32]);
    let mix = rig.mix(first_memory, 10);
    graph.launch(rig.spin_kernel(5 * MILLISECOND), 1, &[]);
    let command = updatable_launch(graph, mix, NodeOptions::default());
    // The graph has copied the kernel's arguments, so this change does not reach the graph.
    mix.value(1, 999_u32);
    graph.finalize();
    graph.submit(queue, &[]);

    let new_pointer = pointer_update(0, &second_memory);
    let update =
        Update { numNewPointerArgs: 1, pNewPointerArgList: &new_pointer, ..empty_update(command) };
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 1, &update));
    graph.submit(queue, &[]);

    let new_buffer = ur_exp_command_buffer_update_memobj_arg_desc_t {
        argIndex: 0,
        hNewMemObjArg: buffer,
        ..Default::default()
    };
    let addend = 20_u32;
    let new_addend = ur_exp_command_buffer_update_value_arg_desc_t {
        argIndex: 1,
        argSize: 4,
        pNewValueArg: (&raw const addend).cast(),
        ..Default::default()
    };
    let updates = [
        Update { numNewMemObjArgs: 1, pNewMemObjArgList: &new_buffer, ..empty_update(command) },
        Update { numNewValueArgs: 1, pNewValueArgList: &new_addend, ..empty_update(command) },
    ];
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 2, updates.as_ptr()));
    graph.submit(queue, &[]);

    assert_eq!(queue.read::<u32>(first_memory, 1), [13]);
    assert_eq!(queue.read::<u32>(second_memory, 1), [16]);
    assert_eq!(queue.read_buffer::<u32>(buffer, 1), [29]);
}

fn an_update_can_change_the_kernel_and_the_range(rig: &Rig) {
    let graph = Graph::new(rig, GraphOptions::UPDATABLE);
    let queue = rig.queue(IN_ORDER);
    let out = rig.upload(&[0_u32; 32]);
    let ids = rig.kernel(c"ids");
    let options = NodeOptions { alternatives: &[ids.0], ..NodeOptions::default() };
    let command = updatable_launch(graph, rig.mix(out, 1), options);
    graph.finalize();

    let new_pointer = pointer_update(0, &out);
    let mut offset = [10, 20];
    let mut global = [4, 2];
    let mut group = [2, 1];
    let update = Update {
        hNewKernel: ids.0,
        numNewPointerArgs: 1,
        pNewPointerArgList: &new_pointer,
        newWorkDim: 2,
        pNewGlobalWorkOffset: offset.as_mut_ptr(),
        pNewGlobalWorkSize: global.as_mut_ptr(),
        pNewLocalWorkSize: group.as_mut_ptr(),
        ..empty_update(command)
    };
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 1, &update));
    graph.submit(queue, &[]);
    let entries = queue.read::<[u32; 4]>(out, 8);
    assert_eq!(entries[7], [13, 21, 0, 2]);
}

/// A producer queue, a graph and a consumer queue mix one word, ordered only by the events that the
/// graph's two commands wait for and signal.
fn events_order_commands_outside_the_buffer(rig: &Rig) {
    rig.needs(
        UR_DEVICE_INFO_COMMAND_BUFFER_EVENT_SUPPORT_EXP,
        "its command buffers have no events",
    );
    let graph = Graph::new(rig, GraphOptions::UPDATABLE);
    let data = rig.upload(&[0_u32]);
    let producer = rig.queue(IN_ORDER);
    let graph_queue = rig.queue(IN_ORDER);
    let consumer = rig.queue(IN_ORDER);
    let slow = rig.spin_kernel(5 * MILLISECOND);
    let mix = rig.kernel(c"mix").pointer(0, data);
    let produce_slowly = || {
        producer.launch(slow, 1, &[]);
        producer.launch(mix.value(1, 1_u32), 1, &[])
    };

    let produced = produce_slowly();
    let mut event = null_mut();
    let options =
        NodeOptions { wait_list: &[produced.0], event_out: &mut event, ..NodeOptions::default() };
    let first_command = updatable_launch(graph, mix.value(1, 2_u32), options);
    let first_done = Event(event);
    let options =
        NodeOptions { wait_list: &[first_done.0], event_out: &mut event, ..NodeOptions::default() };
    graph.launch_with(mix.value(1, 0_u32), 1, options);
    let second_done = Event(event);
    // Until the graph is launched, its events count as complete.
    second_done.wait();

    graph.finalize();
    graph.submit(graph_queue, &[]);
    consumer.launch(mix.value(1, 5_u32), 1, &[&second_done]);
    assert_eq!(consumer.read::<u32>(data, 1), [mixed([1, 2, 0, 5])]);

    // For a second launch, the first command gets a new event to wait for and a new one to signal.
    let produced_again = produce_slowly();
    ok!(urCommandBufferUpdateWaitEventsExp(first_command, 1, &produced_again.0));
    let first_done_again = Event(get!(urCommandBufferUpdateSignalEventExp(first_command)));
    graph.submit(graph_queue, &[]);
    consumer.barrier(&[&first_done_again, &second_done]);
    assert_eq!(consumer.read::<u32>(data, 1), [mixed([1, 2, 0, 5, 1, 2, 0])]);

    // An update cannot change the length of a wait list.
    refused!(
        UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST,
        urCommandBufferUpdateWaitEventsExp(first_command, 0, null())
    );
}

fn buffers_come_from_another_device(rig: &Rig) {
    let rigs = rig.pair();
    let [first, second] = &rigs;
    let buffer = first.buffer(&[1_u32]);
    let first_queue = first.queue(IN_ORDER);
    let second_queue = second.queue(IN_ORDER);
    let graph = Graph::new(second, GraphOptions::PLAIN);
    graph.launch(second.mix_buffer(buffer, 0), 1, &[]);
    graph.finalize();

    let mix = first.mix_buffer(buffer, 1);
    let mut last = first_queue.barrier(&[]);
    for _ in 0..2 {
        let on_first = first_queue.launch(mix, 1, &[&last]);
        last = graph.submit(second_queue, &[&on_first]);
    }
    last.wait();
    assert_eq!(first_queue.read_buffer::<u32>(buffer, 1), [111]);
    refused_enqueue!(
        UR_RESULT_ERROR_INVALID_DEVICE,
        urEnqueueCommandBufferExp(first_queue.0, graph.0)
    );
}

fn a_released_command_buffer_still_runs(rig: &Rig) {
    let graph = Graph::unowned(rig, GraphOptions::IN_ORDER);
    let queue = rig.queue(PROFILING);
    let data = rig.upload(&[1_u32]);
    graph.launch(rig.spin_kernel(5 * MILLISECOND), 1, &[]);
    graph.launch(rig.mix(data, 1), 1, &[]);
    graph.finalize();
    let launch = graph.submit(queue, &[]);
    graph.release();
    launch.times().ordered();
    assert_eq!(queue.read::<u32>(data, 1), [4]);

    // A graph without commands can be launched, and has times too.
    let empty = Graph::new(rig, GraphOptions::PLAIN);
    empty.finalize();
    empty.submit(queue, &[]).times().ordered();
}

fn mistakes_are_refused(rig: &Rig) {
    const INVALID_OPERATION: ur_result_t = UR_RESULT_ERROR_INVALID_OPERATION;
    let fixed = Graph::new(rig, GraphOptions::PLAIN);
    let updatable = Graph::new(rig, GraphOptions::UPDATABLE);
    let queue = rig.queue(IN_ORDER);
    let kernel = rig.spin_kernel(0);
    let plain = NodeOptions::default();

    let unknown_sync_point = NodeOptions { after: &[77], ..plain };
    let code = UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP;
    updatable.refuses_launch(code, kernel, unknown_sync_point);
    let own_alternative = NodeOptions { alternatives: &[kernel.0], ..plain };
    updatable.refuses_launch(UR_RESULT_ERROR_INVALID_VALUE, kernel, own_alternative);
    let mut no_command = null_mut();
    let wants_handle = NodeOptions { command_out: &mut no_command, ..plain };
    fixed.refuses_launch(INVALID_OPERATION, kernel, wants_handle);
    let command = updatable_launch(updatable, kernel, plain);
    let update = empty_update(command);

    // Until it is finalized, a graph can be neither launched nor updated.
    refused_enqueue!(INVALID_OPERATION, urEnqueueCommandBufferExp(queue.0, updatable.0));
    refused!(INVALID_OPERATION, urCommandBufferUpdateKernelLaunchExp(updatable.0, 1, &update));

    // Once finalized, a graph can be neither appended to nor finalized again.
    updatable.finalize();
    updatable.refuses_launch(INVALID_OPERATION, kernel, plain);
    refused!(INVALID_OPERATION, urCommandBufferFinalizeExp(updatable.0));

    fixed.finalize();
    refused!(INVALID_OPERATION, urCommandBufferUpdateKernelLaunchExp(fixed.0, 1, &update));
    // The command was appended without an event, so it has none to replace.
    refused!(INVALID_OPERATION, urCommandBufferUpdateSignalEventExp(command, &mut null_mut()));
    assert_bad_updates_are_refused(rig, updatable, command);

    updatable.submit(queue, &[]);
    assert_usable(rig, queue);
}

/// `command` is a launch of one work-item, without alternative kernels, in the finalized `graph`.
fn assert_bad_updates_are_refused(rig: &Rig, graph: Graph, command: CommandHandle) {
    let update = empty_update(command);
    let mut group_size = 3;
    let no_alternative = Update { hNewKernel: rig.kernel(c"ids").0, ..update };
    let dimensions_without_range = Update { newWorkDim: 2, ..update };
    let four_dimensions = Update { newWorkDim: 4, ..update };
    let group_larger_than_range = Update { pNewLocalWorkSize: &mut group_size, ..update };
    for (code, bad_update) in [
        (UR_RESULT_ERROR_INVALID_VALUE, no_alternative),
        (UR_RESULT_ERROR_INVALID_VALUE, dimensions_without_range),
        (UR_RESULT_ERROR_INVALID_WORK_DIMENSION, four_dimensions),
        (UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE, group_larger_than_range),
    ] {
        refused!(code, urCommandBufferUpdateKernelLaunchExp(graph.0, 1, &bad_update));
    }

    let other_graph = Graph::new(rig, GraphOptions::UPDATABLE);
    other_graph.finalize();
    refused!(
        UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP,
        urCommandBufferUpdateKernelLaunchExp(other_graph.0, 1, &update)
    );
}
