//! Command buffers.

use std::ffi::c_void;

use super::bad_input::assert_usable;
use super::prelude::*;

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

type Point = ur_exp_command_buffer_sync_point_t;
type Handle = ur_exp_command_buffer_command_handle_t;
type Update = ur_exp_command_buffer_update_kernel_launch_desc_t;

#[derive(Clone, Copy)]
pub(super) struct Graph(pub ur_exp_command_buffer_handle_t);

/// Calls an append function with some sync points and no events, and gives its own sync point.
macro_rules! append {
    ($function:ident($($argument:expr),*), $after:expr) => {{
        let (after, mut point): (&[Point], _) = ($after, 0);
        ok!($function($($argument,)* after.len() as u32, first(after), 0, null(), &mut point, null_mut(), null_mut()));
        point
    }};
}

/// What a launch is appended with, beside its kernel and its number of work-items.
#[derive(Clone, Copy, Default)]
pub(super) struct Links<'a> {
    pub after: &'a [Point],
    pub events: &'a [ur_event_handle_t],
    pub alternatives: &'a [ur_kernel_handle_t],
    pub event: *mut ur_event_handle_t,
    pub handle: *mut Handle,
}

impl Graph {
    pub fn unowned(rig: &Rig, updatable: bool, in_order: bool) -> Self {
        let description = ur_exp_command_buffer_desc_t {
            stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_DESC,
            pNext: null(),
            isUpdatable: updatable.into(),
            isInOrder: in_order.into(),
            enableProfiling: 1,
        };
        Self(get!(urCommandBufferCreateExp(rig.context, rig.device, &description)))
    }

    pub fn new(rig: &Rig, updatable: bool, in_order: bool) -> Self {
        let graph = Self::unowned(rig, updatable, in_order);
        rig.later(move || ok!(urCommandBufferReleaseExp(graph.0)));
        graph
    }

    fn try_launch(
        self,
        kernel: Kernel,
        items: usize,
        links: Links<'_>,
        point: &mut Point,
    ) -> ur_result_t {
        let Links { after, events, alternatives, event, handle } = links;
        let [points, waits, others] =
            [after.len(), events.len(), alternatives.len()].map(|it| it as u32);
        let (after, events, alternatives) =
            (first(after), first(events), first(alternatives).cast_mut());
        if has!(urKernelSetArgValue) {
            return call!(urCommandBufferAppendKernelLaunchExp(
                self.0,
                kernel.0,
                1,
                &0,
                &items,
                null(),
                others,
                alternatives,
                points,
                after,
                waits,
                events,
                point,
                event,
                handle
            ));
        }
        kernel.describe(|count, arguments| {
            call!(urCommandBufferAppendKernelLaunchWithArgsExp(
                self.0,
                kernel.0,
                1,
                &0,
                &items,
                null(),
                count,
                arguments,
                others,
                alternatives,
                points,
                after,
                waits,
                events,
                point,
                event,
                handle
            ))
        })
    }

    #[track_caller]
    pub fn launch(self, kernel: Kernel, items: usize, links: Links<'_>) -> Point {
        let mut point = 0;
        api::expect_success(
            "appending a launch",
            self.try_launch(kernel, items, links, &mut point),
        );
        point
    }

    pub fn finalize(self) -> Self {
        ok!(urCommandBufferFinalizeExp(self.0));
        self
    }

    pub fn submit(self, queue: Queue, after: &[&Event]) -> Event {
        enqueue!(urEnqueueCommandBufferExp(queue.0, self.0), after)
    }
}

fn update_of(command: Handle) -> Update {
    let stype = UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_KERNEL_LAUNCH_DESC;
    Update { stype, hCommand: command, newWorkDim: 1, ..Default::default() }
}

fn new_pointer(
    index: u32,
    pointer: &*mut c_void,
) -> ur_exp_command_buffer_update_pointer_arg_desc_t {
    ur_exp_command_buffer_update_pointer_arg_desc_t {
        stype: UR_STRUCTURE_TYPE_EXP_COMMAND_BUFFER_UPDATE_POINTER_ARG_DESC,
        argIndex: index,
        pNewPointerArg: std::ptr::from_ref(pointer).cast(),
        ..Default::default()
    }
}

fn every_kind_of_command_is_replayed(rig: &Rig) {
    let (graph, queue) = (Graph::new(rig, false, true), rig.queue(IN_ORDER));
    let (usm, shared) = (rig.usm(UR_USM_TYPE_DEVICE, 32), rig.usm(UR_USM_TYPE_SHARED, 32));
    let [a, b] = [(); 2].map(|()| rig.buffer(&[0_u32; 8]));
    let (input, output) = (rig.usm(UR_USM_TYPE_HOST, 8), rig.usm(UR_USM_TYPE_HOST, 80));
    let (pattern, origin) = ([1_u32, 2], ur_rect_offset_t::default());
    let (pattern, column) =
        (pattern.as_ptr().cast(), ur_rect_region_t { width: 4, height: 2, depth: 1 });
    let it = graph.0;

    append!(urCommandBufferAppendUSMFillExp(it, usm, pattern, 8, 32), &[]);
    graph.launch(rig.kernel(c"mix").pointer(0, usm).value(1, 1_u32), 4, Links::default());
    append!(urCommandBufferAppendUSMPrefetchExp(it, shared, 32, 0), &[]);
    append!(urCommandBufferAppendUSMAdviseExp(it, shared, 32, UR_USM_ADVICE_FLAG_DEFAULT), &[]);
    append!(urCommandBufferAppendUSMMemcpyExp(it, output, usm, 32), &[]);

    append!(urCommandBufferAppendMemBufferFillExp(it, a, pattern, 4, 0, 32), &[]);
    append!(urCommandBufferAppendMemBufferWriteExp(it, a, 4, 8, input), &[]);
    append!(urCommandBufferAppendMemBufferCopyExp(it, a, b, 0, 0, 32), &[]);
    let last = ur_rect_offset_t { x: 12, ..origin };
    append!(
        urCommandBufferAppendMemBufferWriteRectExp(
            it, b, last, origin, column, 16, 32, 4, 8, input
        ),
        &[]
    );
    append!(
        urCommandBufferAppendMemBufferCopyRectExp(it, b, a, last, origin, column, 16, 32, 8, 32),
        &[]
    );
    append!(urCommandBufferAppendMemBufferReadExp(it, b, 0, 32, output.wrapping_byte_add(32)), &[]);
    let rows = ur_rect_region_t { width: 8, ..column };
    append!(
        urCommandBufferAppendMemBufferReadRectExp(
            it,
            a,
            origin,
            origin,
            rows,
            8,
            32,
            8,
            16,
            output.wrapping_byte_add(64)
        ),
        &[]
    );
    graph.finalize();

    for [x, y] in [[10_u32, 20], [30, 40]] {
        queue.fill(input, bytemuck::bytes_of(&[x, y]), 8, &[]);
        graph.submit(queue, &[]);
        let expected = [[4, 7, 4, 7], [1, 2, 1, 2], [1, x, y, x], [1, 1, 1, y], [x, x, y, 1]];
        assert_eq!(queue.read::<[u32; 4]>(output, 5), expected);
    }
}

fn sync_points_order_commands(rig: &Rig) {
    let (graph, queue, data) =
        (Graph::new(rig, false, false), rig.queue(IN_ORDER), rig.upload(&[1_u32; 2]));
    let mix = |at: usize, value: u32, items, after: &[Point]| {
        let kernel = rig.kernel(c"mix").pointer(0, data.wrapping_byte_add(4 * at)).value(1, value);
        graph.launch(kernel, items, Links { after, ..Links::default() })
    };
    let slow = graph.launch(rig.spin(5_000_000).0, 1, Links::default());
    let (left, right) = (mix(0, 1, 1, &[slow]), mix(1, 2, 1, &[]));
    mix(0, 100, 2, &[left, right, left]);
    graph.finalize().submit(queue, &[]);
    assert_eq!(queue.read::<u32>(data, 2), [112, 115]);
}

/// intel/llvm#11324
fn launches_in_flight_have_their_own_times(rig: &Rig) {
    const NANOS: u64 = 3_000_000;
    let (graph, queue, gate) = (Graph::new(rig, false, true), rig.queue(PROFILING), rig.gate());
    (0..2).for_each(|_| _ = graph.launch(rig.spin(NANOS).0, 1, Links::default()));
    graph.finalize().submit(queue, &[]).wait();
    let mut before = queue.launch(gate.kernel, 1, &[]);
    let launches = [(); 3].map(|()| graph.submit(queue, &[]));
    gate.open();
    for launch in launches {
        let Times { start, end, .. } = launch.times().ordered();
        assert!(
            start >= before.end() && end - start >= 2 * NANOS - NANOS / 100,
            "{start} to {end}"
        );
        before = launch;
    }
}

fn launches_on_several_queues_take_turns(rig: &Rig) {
    let (graph, data) = (Graph::new(rig, false, true), rig.upload(&[0_u32]));
    graph.launch(rig.spin(1_000_000).0, 1, Links::default());
    graph.launch(rig.kernel(c"mix").pointer(0, data).value(1, 1_u32), 1, Links::default());
    graph.finalize();
    let queues = [rig.queue(PROFILING), rig.queue(PROFILING | OUT_OF_ORDER)];
    let launches = [0, 1, 1, 0].map(|index| graph.submit(queues[index], &[]));
    assert!(
        launches.iter().rev().flat_map(|it| [it.end(), it.start()]).is_sorted_by(|a, b| a >= b)
    );
    assert_eq!(queues[0].read::<u32>(data, 1), [40]);
}

fn an_update_changes_only_later_launches(rig: &Rig) {
    let (graph, queue, mut handle) = (Graph::new(rig, true, true), rig.queue(IN_ORDER), null_mut());
    let (old, new, buffer) = (rig.upload(&[1_u32]), rig.upload(&[2_u32]), rig.buffer(&[3_u32]));
    let mix = rig.kernel(c"mix").pointer(0, old).value(1, 10_u32);
    graph.launch(rig.spin(5_000_000).0, 1, Links::default());
    graph.launch(mix, 1, Links { handle: &mut handle, ..Links::default() });
    // The command has arguments of its own.
    mix.value(1, 999_u32);
    graph.finalize().submit(queue, &[]);

    let pointer = new_pointer(0, &new);
    ok!(urCommandBufferUpdateKernelLaunchExp(
        graph.0,
        1,
        &Update { numNewPointerArgs: 1, pNewPointerArgList: &pointer, ..update_of(handle) }
    ));
    graph.submit(queue, &[]);

    let memory = ur_exp_command_buffer_update_memobj_arg_desc_t {
        hNewMemObjArg: buffer,
        ..Default::default()
    };
    let value = ur_exp_command_buffer_update_value_arg_desc_t {
        argIndex: 1,
        argSize: 4,
        pNewValueArg: std::ptr::from_ref(&20_u32).cast(),
        ..Default::default()
    };
    let updates = [
        Update { numNewMemObjArgs: 1, pNewMemObjArgList: &memory, ..update_of(handle) },
        Update { numNewValueArgs: 1, pNewValueArgList: &value, ..update_of(handle) },
    ];
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 2, updates.as_ptr()));
    graph.submit(queue, &[]);
    assert_eq!(
        [queue.read::<u32>(old, 1), queue.read(new, 1), queue.read_buffer(buffer, 1)],
        [[13], [16], [29]]
    );
}

fn an_update_can_change_the_kernel_and_the_range(rig: &Rig) {
    let (graph, queue, mut handle) =
        (Graph::new(rig, true, false), rig.queue(IN_ORDER), null_mut());
    let (out, ids) = (rig.upload(&[0_u32; 32]), rig.kernel(c"ids"));
    let mix = rig.kernel(c"mix").pointer(0, out).value(1, 1_u32);
    graph.launch(mix, 1, Links { alternatives: &[ids.0], handle: &mut handle, ..Links::default() });
    graph.finalize();
    let update = Update {
        hNewKernel: ids.0,
        numNewPointerArgs: 1,
        pNewPointerArgList: &new_pointer(0, &out),
        newWorkDim: 2,
        pNewGlobalWorkOffset: [10, 20].as_ptr().cast_mut(),
        pNewGlobalWorkSize: [4, 2].as_ptr().cast_mut(),
        pNewLocalWorkSize: [2, 1].as_ptr().cast_mut(),
        ..update_of(handle)
    };
    ok!(urCommandBufferUpdateKernelLaunchExp(graph.0, 1, &update));
    graph.submit(queue, &[]);
    assert_eq!(queue.read::<[u32; 4]>(out, 8)[7], [13, 21, 0, 2]);
}

fn events_order_commands_outside_the_buffer(rig: &Rig) {
    rig.needs(
        UR_DEVICE_INFO_COMMAND_BUFFER_EVENT_SUPPORT_EXP,
        "its command buffers have no events",
    );
    let (graph, data, [before, during, behind]) =
        (Graph::new(rig, true, false), rig.upload(&[0_u32]), [IN_ORDER; 3].map(|it| rig.queue(it)));
    let (slow, mix) = (rig.spin(5_000_000).0, rig.kernel(c"mix").pointer(0, data));
    let prepare = || {
        before.launch(slow, 1, &[]);
        before.launch(mix.value(1, 1_u32), 1, &[])
    };
    let (prepared, mut handle, mut inner, mut outer) =
        (prepare(), null_mut(), null_mut(), null_mut());
    graph.launch(
        mix.value(1, 2_u32),
        1,
        Links { events: &[prepared.0], event: &mut inner, handle: &mut handle, ..Links::default() },
    );
    graph.launch(
        mix.value(1, 0_u32),
        1,
        Links { events: &[inner], event: &mut outer, ..Links::default() },
    );
    let (_inner, outer) = (Event(inner), Event(outer));
    outer.wait();
    graph.finalize().submit(during, &[]);
    behind.launch(mix.value(1, 5_u32), 1, &[&outer]);
    assert_eq!(behind.read::<u32>(data, 1), [50]);

    let prepared = prepare();
    ok!(urCommandBufferUpdateWaitEventsExp(handle, 1, &prepared.0));
    let renewed = Event(get!(urCommandBufferUpdateSignalEventExp(handle)));
    graph.submit(during, &[]);
    behind.barrier(&[&renewed, &outer]);
    assert_eq!(behind.read::<u32>(data, 1), [1365]);
    refused!(
        UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST,
        urCommandBufferUpdateWaitEventsExp(handle, 0, null())
    );
}

fn buffers_come_from_another_device(rig: &Rig) {
    let rigs = rig.pair();
    let (buffer, [here, there]) =
        (rigs[0].buffer(&[1_u32]), rigs.each_ref().map(|it| it.queue(IN_ORDER)));
    let graph = Graph::new(&rigs[1], false, false);
    graph.launch(rigs[1].kernel(c"mix").buffer(0, buffer).value(1, 0_u32), 1, Links::default());
    graph.finalize();
    let (mix, mut last) =
        (rigs[0].kernel(c"mix").buffer(0, buffer).value(1, 1_u32), here.barrier(&[]));
    for _ in 0..2 {
        last = graph.submit(there, &[&here.launch(mix, 1, &[&last])]);
    }
    last.wait();
    assert_eq!(here.read_buffer::<u32>(buffer, 1), [111]);
    refused!(
        UR_RESULT_ERROR_INVALID_DEVICE,
        urEnqueueCommandBufferExp(here.0, graph.0, 0, null(), null_mut())
    );
}

fn a_released_command_buffer_still_runs(rig: &Rig) {
    let (graph, queue, data) =
        (Graph::unowned(rig, false, true), rig.queue(PROFILING), rig.upload(&[1_u32]));
    graph.launch(rig.spin(5_000_000).0, 1, Links::default());
    graph.launch(rig.kernel(c"mix").pointer(0, data).value(1, 1_u32), 1, Links::default());
    let launch = graph.finalize().submit(queue, &[]);
    ok!(urCommandBufferReleaseExp(graph.0));
    launch.times().ordered();
    assert_eq!(queue.read::<u32>(data, 1), [4]);
    Graph::new(rig, false, false).finalize().submit(queue, &[]).times().ordered();
}

fn mistakes_are_refused(rig: &Rig) {
    const OPERATION: ur_result_t = UR_RESULT_ERROR_INVALID_OPERATION;
    const VALUE: ur_result_t = UR_RESULT_ERROR_INVALID_VALUE;
    let (fixed, open, queue) =
        (Graph::new(rig, false, false), Graph::new(rig, true, false), rig.queue(IN_ORDER));
    let (kernel, mut handle) = (rig.spin(0).0, null_mut());
    let refuses = |code, graph: Graph, links| {
        api::expect_refusal("appending a launch", code, || {
            graph.try_launch(kernel, 1, links, &mut 0)
        })
    };
    refuses(
        UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP,
        open,
        Links { after: &[77], ..Links::default() },
    );
    let itself = [kernel.0];
    refuses(VALUE, open, Links { alternatives: &itself, ..Links::default() });
    refuses(OPERATION, fixed, Links { handle: &mut handle, ..Links::default() });
    open.launch(kernel, 1, Links { handle: &mut handle, ..Links::default() });

    refused!(OPERATION, urEnqueueCommandBufferExp(queue.0, open.0, 0, null(), null_mut()));
    refused!(OPERATION, urCommandBufferUpdateKernelLaunchExp(open.0, 1, &update_of(handle)));
    refuses(OPERATION, open.finalize(), Links::default());
    refused!(OPERATION, urCommandBufferFinalizeExp(open.0));
    refused!(
        OPERATION,
        urCommandBufferUpdateKernelLaunchExp(fixed.finalize().0, 1, &update_of(handle))
    );
    refused!(OPERATION, urCommandBufferUpdateSignalEventExp(handle, &mut null_mut()));
    for (code, update) in [
        (VALUE, Update { hNewKernel: rig.kernel(c"ids").0, ..update_of(handle) }),
        (VALUE, Update { newWorkDim: 2, ..update_of(handle) }),
        (UR_RESULT_ERROR_INVALID_WORK_DIMENSION, Update { newWorkDim: 4, ..update_of(handle) }),
        (
            UR_RESULT_ERROR_INVALID_WORK_GROUP_SIZE,
            Update { pNewLocalWorkSize: &mut 3, ..update_of(handle) },
        ),
    ] {
        refused!(code, urCommandBufferUpdateKernelLaunchExp(open.0, 1, &update));
    }
    let other = Graph::new(rig, true, false).finalize();
    refused!(
        UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP,
        urCommandBufferUpdateKernelLaunchExp(other.0, 1, &update_of(handle))
    );
    open.submit(queue, &[]);
    assert_usable(rig, queue);
}
