//! Native handles both ways, and native commands.

use std::ffi::c_void;

use super::bad_input::assert_usable;
use super::graph::{Graph, Links};
use super::prelude::*;
use crate::vendor::Vendor;

cases![
    devices_and_contexts_come_back_as_themselves,
    a_native_command_is_ordered_and_timed,
    a_native_command_cannot_wait_for_its_own_queue,
    a_native_command_gets_its_buffers_from_another_device,
    barriers_cover_work_on_a_lent_stream,
    an_adopted_stream_is_a_queue,
    an_event_outlives_the_applications_stream,
    events_order_work_both_ways,
    a_native_command_in_a_graph_may_allocate,
    the_applications_capture_is_not_disturbed,
    a_queues_stream_can_be_captured,
    an_events_handle_stays_its_own,
    native_memory_is_known_and_can_be_a_buffer,
    modules_and_kernels_come_back_and_run,
    a_command_buffer_takes_native_nodes,
];

unsafe extern "C" fn run(data: *mut c_void) {
    // SAFETY: it points to a closure of this type, which outlives the call.
    unsafe { (*data.cast::<&dyn Fn()>())() }
}

unsafe extern "C" fn run_on(_: ur_queue_handle_t, data: *mut c_void) {
    // SAFETY: as above.
    unsafe { run(data) }
}

/// Submits a native command, whose work is given the queue's stream.
fn native(
    queue: Queue,
    buffers: &[ur_mem_handle_t],
    after: &[&Event],
    work: impl Fn(usize),
) -> Event {
    let mut work: &dyn Fn() = &|| work(get!(urQueueGetNativeHandle(queue.0, null_mut())));
    enqueue!(
        urEnqueueNativeCommandExp(
            queue.0,
            Some(run_on),
            (&raw mut work).cast(),
            buffers.len() as u32,
            first(buffers),
            null()
        ),
        after
    )
}

fn devices_and_contexts_come_back_as_themselves(rig: &Rig) {
    let vendor = Vendor::of(rig);
    for &device in &rig.devices {
        let native = get!(urDeviceGetNativeHandle(device));
        let same: ur_device_handle_t =
            get!(urDeviceCreateWithNativeHandle(native, api::adapter(), null()));
        assert_eq!(same, device);
    }
    refused!(
        UR_RESULT_ERROR_INVALID_VALUE,
        urDeviceCreateWithNativeHandle(9999, api::adapter(), null(), &mut null_mut())
    );
    if vendor.is_cuda {
        let native = get!(urContextGetNativeHandle(rig.context));
        let context =
            get!(urContextCreateWithNativeHandle(native, api::adapter(), 0, null(), null()));
        assert_eq!(
            list!(ur_device_handle_t, urContextGetInfo(context, UR_CONTEXT_INFO_DEVICES)),
            [rig.device]
        );
        ok!(urContextRelease(context));
    }
}

/// The work is to wait for a gate, so only times that span it can be right.
fn a_native_command_is_ordered_and_timed(rig: &Rig) {
    rig.warm_clock();
    let (vendor, queue, data) =
        (Vendor::of(rig), rig.queue(PROFILING | OUT_OF_ORDER), rig.upload(&[0_u32; 4]));
    let (gate, mix) = (rig.gate(), rig.kernel(c"mix").pointer(0, data).value(1, 1_u32));
    let (earlier, shut) =
        (queue.launch(mix, 4, &[]), rig.queue(PROFILING).launch(gate.kernel, 1, &[]));
    let command = native(queue, &[], &[&earlier], |stream| {
        vendor.wait(stream, shut.0);
        vendor.fill(stream, data as usize, 5, 2);
    });
    queue.launch(mix, 4, &[&command]);
    let opened = rig.now();
    gate.open();
    let times = command.times().ordered();
    assert!(
        times.start >= earlier.end() && times.end + 50_000 > opened,
        "{times:?}, opened at {opened}"
    );
    assert_eq!(queue.read::<u32>(data, 4), [16, 16, 4, 4]);
}

fn a_native_command_cannot_wait_for_its_own_queue(rig: &Rig) {
    let (_vendor, queue, results) =
        (Vendor::of(rig), rig.queue(IN_ORDER), std::cell::Cell::new([0; 2]));
    native(queue, &[], &[], |_| {
        results.set([
            call!(urQueueFinish(queue.0)),
            call!(urEnqueueEventsWait(queue.0, 0, null(), null_mut())),
        ]);
    });
    assert_eq!(results.get(), [UR_RESULT_ERROR_INVALID_OPERATION; 2]);
    assert_usable(rig, queue);
}

fn a_native_command_gets_its_buffers_from_another_device(rig: &Rig) {
    let (vendor, rigs) = (Vendor::of(rig), rig.pair());
    let (buffer, [here, there]) =
        (rigs[0].buffer(&[1_u32; 2]), rigs.each_ref().map(|it| it.queue(IN_ORDER)));
    let mixed = here.launch(rigs[0].kernel(c"mix").buffer(0, buffer).value(1, 1_u32), 2, &[]);
    let fill =
        |stream| vendor.fill(stream, get!(urMemGetNativeHandle(buffer, rigs[1].device)), 9, 1);
    native(there, &[buffer], &[&mixed], fill).wait();
    assert_eq!(here.read_buffer::<u32>(buffer, 2), [9, 4]);

    // Outside of a command, it is asking for the address that moves the data.
    here.launch(rigs[0].kernel(c"mix").buffer(0, buffer).value(1, 0_u32), 2, &[]);
    let address: usize = get!(urMemGetNativeHandle(buffer, rigs[1].device));
    assert_eq!(there.read::<u32>(address as _, 2), [27, 12]);
}

fn barriers_cover_work_on_a_lent_stream(rig: &Rig) {
    let (vendor, queue, data) = (Vendor::of(rig), rig.queue(OUT_OF_ORDER), rig.upload(&[0_u32]));
    let (slow, mix) = (rig.spin(5_000_000).0, rig.kernel(c"mix").pointer(0, data).value(1, 1_u32));
    let (stream, other) = (get!(urQueueGetNativeHandle(queue.0, null_mut())), rig.queue(IN_ORDER));
    // The commands take turns on the queue's streams, so each round meets them differently.
    for round in 0..5 {
        queue.launch(mix, 1, &[&queue.launch(slow, 1, &[])]);
        queue.barrier(&[]);
        vendor.fill(stream, data as usize, 99, 1);
        vendor.wait(stream, other.launch(slow, 1, &[]).0);
        vendor.fill(stream, data as usize, round, 1);
        queue.barrier(&[]);
        queue.launch(mix, 1, &[]);
        assert_eq!(queue.read::<u32>(data, 1), [3 * round + 1]);
    }
}

fn an_adopted_stream_is_a_queue(rig: &Rig) {
    let (vendor, data) = (Vendor::of(rig), rig.upload(&[0_u32]));
    let (stream, mix) = (vendor.stream(), rig.kernel(c"mix").pointer(0, data).value(1, 1_u32));
    // Had the first queue destroyed the stream, the second would fail.
    for owned in [false, true] {
        let mut profiling = queue_properties(PROFILING);
        let (stype, next) =
            (UR_STRUCTURE_TYPE_QUEUE_NATIVE_PROPERTIES, (&raw mut profiling).cast());
        let properties =
            ur_queue_native_properties_t { stype, pNext: next, isNativeHandleOwned: owned };
        let queue = Queue(get!(urQueueCreateWithNativeHandle(
            stream,
            rig.context,
            null_mut(),
            &properties
        )));
        let same: usize = get!(urQueueGetNativeHandle(queue.0, null_mut()));
        assert_eq!(same, stream);
        vendor.fill(stream, data as usize, 2, 1);
        queue.launch(mix, 1, &[]).times().ordered();
        assert_eq!(queue.read::<u32>(data, 1), [7]);
        ok!(urQueueRelease(queue.0));
    }
    let later = rig.queue(PROFILING);
    (0..200).for_each(|_| _ = later.launch(mix, 1, &[]).times().ordered());
}

fn an_event_outlives_the_applications_stream(rig: &Rig) {
    let (vendor, kernel) = (Vendor::of(rig), rig.spin(2_000_000).0);
    let stream = vendor.stream();
    let queue = Queue(get!(urQueueCreateWithNativeHandle(stream, rig.context, rig.device, null())));
    let (event, tag) = (queue.launch(kernel, 1, &[]), queue.tag(&[]));
    ok!(urQueueRelease(queue.0));
    vendor.call(["cuStreamDestroy_v2", "hipStreamDestroy"], &[stream]);
    // Before it uses a slot again, a pool asks every stream whether it is done.
    for _ in 0..3 {
        ok!(urUSMFree(
            rig.context,
            get!(urUSMDeviceAlloc(rig.context, rig.device, null(), null_mut(), 1 << 20))
        ));
    }
    event.wait();
    tag.times().ordered();
}

fn events_order_work_both_ways(rig: &Rig) {
    let (vendor, data, gate) = (Vendor::of(rig), rig.upload(&[0_u32]), rig.gate());
    let ([before, behind], mix) = (
        [IN_ORDER; 2].map(|it| rig.queue(it)),
        rig.kernel(c"mix").pointer(0, data).value(1, 1_u32),
    );
    let (stream, marker) =
        (vendor.stream(), vendor.create(["cuEventCreate", "hipEventCreateWithFlags"], &[0]));
    behind.launch(mix, 1, &[]).wait();
    vendor.wait(stream, before.launch(gate.kernel, 1, &[]).0);
    vendor.fill(stream, data as usize, 2, 1);
    vendor.call(["cuEventRecord", "hipEventRecord"], &[marker, stream]);
    // As `sycl::make_event` does. On both back ends the program then destroys the event itself.
    let properties =
        ur_event_native_properties_t { isNativeHandleOwned: !vendor.is_cuda, ..Default::default() };
    let adopted = Event(get!(urEventCreateWithNativeHandle(marker, rig.context, &properties)));
    let last = behind.launch(mix, 1, &[&adopted]);
    assert!(![&adopted, &last].iter().any(|it| it.status() == UR_EVENT_STATUS_COMPLETE));
    gate.open();
    adopted.wait();
    assert_eq!(behind.read::<u32>(data, 1), [7]);
    drop(adopted);
    vendor.call(["cuEventSynchronize", "hipEventSynchronize"], &[marker]);
    vendor.call(["cuEventDestroy_v2", "hipEventDestroy"], &[marker]);
    vendor.call(["cuStreamDestroy_v2", "hipStreamDestroy"], &[stream]);
}

fn an_events_handle_stays_its_own(rig: &Rig) {
    let (vendor, queue, gate) = (Vendor::of(rig), rig.queue(IN_ORDER), rig.gate());
    let handle = |event: &Event| -> usize { get!(urEventGetNativeHandle(event.0)) };
    let [early, late] = [(); 2].map(|()| queue.barrier(&[]));
    let asked_early = handle(&early);
    queue.finish();
    let handles = [asked_early, handle(&late)];
    let others = [queue.launch(gate.kernel, 1, &[]), queue.barrier(&[]), queue.barrier(&[])];
    assert!(
        others.iter().all(|it| !handles.contains(&handle(it)))
            && handles == [handle(&early), handle(&late)]
    );
    handles.iter().for_each(|&it| vendor.call(["cuEventQuery", "hipEventQuery"], &[it]));
    gate.open();
}

fn native_memory_is_known_and_can_be_a_buffer(rig: &Rig) {
    let (vendor, queue) = (Vendor::of(rig), rig.queue(IN_ORDER));
    let memory = vendor.create(["cuMemAlloc_v2", "hipMalloc"], &[4096]);
    let inside = (memory + 8) as *const c_void;
    assert_eq!(
        info!(u32, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_TYPE)),
        UR_USM_TYPE_DEVICE
    );
    assert_eq!(
        info!(usize, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_BASE_PTR)),
        memory
    );
    assert_eq!(
        info!(
            ur_device_handle_t,
            urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_DEVICE)
        ),
        rig.device
    );
    queue.fill(memory as _, &[0], 4096, &[]);
    for (owned, expected) in [(false, 1), (true, 4)] {
        let properties =
            ur_mem_native_properties_t { isNativeHandleOwned: owned, ..Default::default() };
        let buffer = get!(urMemBufferCreateWithNativeHandle(memory, rig.context, &properties));
        let same: usize = get!(urMemGetNativeHandle(buffer, rig.device));
        assert_eq!((same, info!(usize, urMemGetInfo(buffer, UR_MEM_INFO_SIZE))), (memory, 4096));
        queue.launch(rig.kernel(c"mix").buffer(0, buffer).value(1, 1_u32), 1, &[]);
        assert_eq!(queue.read::<u32>(memory as _, 1), [expected]);
        ok!(urMemRelease(buffer));
    }
    assert_eq!(
        info!(u32, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_TYPE)),
        UR_USM_TYPE_UNKNOWN
    );
    refused!(
        UR_RESULT_ERROR_INVALID_VALUE,
        urMemBufferCreateWithNativeHandle(memory, rig.context, null(), &mut null_mut())
    );

    let own = get!(urMemGetNativeHandle(rig.buffer(&[5_u32; 64]), rig.device));
    let alias = get!(urMemBufferCreateWithNativeHandle(own, rig.context, null()));
    assert_eq!(
        (info!(usize, urMemGetInfo(alias, UR_MEM_INFO_SIZE)), queue.read_buffer::<u32>(alias, 1)),
        (256, vec![5])
    );
    ok!(urMemRelease(alias));
}

fn modules_and_kernels_come_back_and_run(rig: &Rig) {
    let (_vendor, queue, data) = (Vendor::of(rig), rig.queue(IN_ORDER), rig.upload(&[0_u32]));
    let unbuilt = rig.try_program(&rig.image(), &[]).unwrap();
    let (module, own) = (get!(urProgramGetNativeHandle(unbuilt)), rig.kernel_of(unbuilt, c"mix"));
    let program = get!(urProgramCreateWithNativeHandle(module, rig.context, null()));
    let function = get!(urKernelGetNativeHandle(own.0));
    let kernels = [
        get!(urKernelCreate(program, c"mix".as_ptr())),
        get!(urKernelCreateWithNativeHandle(function, rig.context, program, null())),
    ];
    for kernel in kernels {
        queue.launch(Kernel::new(kernel).pointer(0, data).value(1, 1_u32), 1, &[]);
        ok!(urKernelRelease(kernel));
    }
    // The module was only lent, so it is still there after this.
    ok!(urProgramRelease(program));
    queue.launch(own.pointer(0, data).value(1, 1_u32), 1, &[]);
    assert_eq!(queue.read::<u32>(data, 1), [13]);
}

fn a_command_buffer_takes_native_nodes(rig: &Rig) {
    let (vendor, queue, data) = (Vendor::of(rig), rig.queue(IN_ORDER), rig.upload(&[1_u32; 2]));
    let ([graph, child, empty], mix) = (
        [(); 3].map(|()| Graph::new(rig, false, false)),
        rig.kernel(c"mix").pointer(0, data).value(1, 1_u32),
    );
    let mut work: &dyn Fn() = &|| {
        // One word of 5, in the order of each vendor's fields.
        let fill = if vendor.is_cuda {
            [data as usize, 4, 5 | 4 << 32, 1, 1, 0]
        } else {
            [data as usize, 4, 1, 4, 5, 1]
        };
        let context = if vendor.is_cuda { get!(urContextGetNativeHandle(rig.context)) } else { 0 };
        let native = get!(urCommandBufferGetNativeHandleExp(child.0));
        vendor.create(
            ["cuGraphAddMemsetNode", "hipGraphAddMemsetNode"],
            &[native, 0, 0, fill.as_ptr() as usize, context],
        );
    };
    let append = |work: *mut &dyn Fn(), child: Graph, after: &[u32]| -> u32 {
        get!(urCommandBufferAppendNativeCommandExp(
            graph.0,
            Some(run),
            work.cast(),
            child.0,
            after.len() as u32,
            after.as_ptr()
        ))
    };
    // The child follows two branches, of which the second is slow.
    let [quick, slow] =
        [0, 5_000_000].map(|nanos| graph.launch(rig.spin(nanos).0, 1, Links::default()));
    let mixed = graph.launch(mix, 2, Links { after: &[slow], ..Links::default() });
    let filled = append(&raw mut work, child, &[quick, mixed]);
    let mut nothing: &dyn Fn() = &|| {};
    let last = append(&raw mut nothing, empty, &[filled]);
    graph.launch(mix, 2, Links { after: &[last], ..Links::default() });
    graph.finalize().submit(queue, &[]);
    assert_eq!(queue.read::<u32>(data, 2), [16, 13]);
}

/// As a captured call of a library that uses `cudaMallocAsync` does.
fn a_native_command_in_a_graph_may_allocate(rig: &Rig) {
    let (vendor, queue) = (Vendor::of(rig), rig.queue(IN_ORDER));
    if !vendor.is_cuda
        || !vendor.has("cuGraphAddMemAllocNode")
        || vendor.create(["cuDriverGetVersion", ""], &[]) < 12090
    {
        skip("this needs NVIDIA's driver for CUDA 12.9 or later");
    }
    let [graph, child] = [(); 2].map(|()| Graph::unowned(rig, false, false));
    let mut work: &dyn Fn() = &|| {
        let native = get!(urCommandBufferGetNativeHandleExp(child.0));
        let device: usize = get!(urDeviceGetNativeHandle(rig.device));
        // A `CUDA_MEM_ALLOC_NODE_PARAMS` for 4096 bytes on the device. The address comes last.
        let mut wanted = [0; 15];
        (wanted[0], wanted[1], wanted[13]) = (1, 1 | device << 32, 4096);
        let first = vendor
            .create(["cuGraphAddMemAllocNode", ""], &[native, 0, 0, wanted.as_mut_ptr() as usize]);
        vendor.create(
            ["cuGraphAddMemFreeNode", ""],
            &[native, &raw const first as usize, 1, wanted[14]],
        );
    };
    let _: u32 = get!(urCommandBufferAppendNativeCommandExp(
        graph.0,
        Some(run),
        (&raw mut work).cast(),
        child.0,
        0,
        null()
    ));
    ok!(urCommandBufferReleaseExp(child.0));
    let graph = graph.finalize();
    (0..2).for_each(|_| graph.submit(queue, &[]).wait());
    ok!(urCommandBufferReleaseExp(graph.0));
}

/// In the strictest mode a wait or query from any thread spoils a capture. Meanwhile a timed
/// command runs and ends, with a callback, so an adapter's own threads have work to do, and so many
/// follow it that submission looks for markers to use again.
fn the_applications_capture_is_not_disturbed(rig: &Rig) {
    extern "C" fn nothing(_: ur_event_handle_t, _: ur_execution_info_t, _: *mut c_void) {}
    let (vendor, queue, data) = (Vendor::of(rig), rig.queue(PROFILING), rig.upload(&[0_u32]));
    if !vendor.is_cuda || !vendor.has("cuStreamBeginCapture_v2") {
        skip("this needs NVIDIA's driver");
    }
    let short = rig.spin(0).0;
    let (stream, event, mut graph) =
        (vendor.stream(), queue.launch(rig.spin(100_000_000).0, 1, &[]), 0_usize);
    call!(urEventSetCallback(event.0, UR_EXECUTION_INFO_COMPLETE, Some(nothing), null_mut()));
    vendor.call(["cuStreamBeginCapture_v2", ""], &[stream, 0]);
    vendor.fill(stream, data as usize, 1, 1);
    (0..200).for_each(|_| drop(queue.launch(short, 1, &[])));
    std::thread::sleep(std::time::Duration::from_millis(2500));
    vendor.call(["cuStreamEndCapture", ""], &[stream, (&raw mut graph).expose_provenance()]);
    vendor.call(["cuGraphDestroy", ""], &[graph]);
    vendor.call(["cuStreamDestroy_v2", ""], &[stream]);
    event.times().ordered();
}

/// The graph has the queue's commands, and nothing of the adapter's own. A command from before ends
/// during the capture, so an adapter's own threads have a reason to ask about that stream.
fn a_queues_stream_can_be_captured(rig: &Rig) {
    let (vendor, queue, kernel) = (Vendor::of(rig), rig.queue(PROFILING), rig.spin(0).0);
    if vendor.is_cuda && !vendor.has("cuStreamBeginCapture_v2") {
        skip("this needs NVIDIA's driver");
    }
    let stream = get!(urQueueGetNativeHandle(queue.0, null_mut()));
    let before = queue.launch(rig.spin(50_000_000).0, 1, &[]);
    let [mut graph, mut nodes] = [0_usize; 2];
    vendor.call(["cuStreamBeginCapture_v2", "hipStreamBeginCapture"], &[stream, 0]);
    std::thread::sleep(std::time::Duration::from_millis(100));
    for _ in 0..150 {
        Launch::new(queue, kernel, &[1]).post();
        queue.launch(kernel, 1, &[]);
    }
    std::thread::sleep(std::time::Duration::from_millis(300));
    vendor.call(
        ["cuStreamEndCapture", "hipStreamEndCapture"],
        &[stream, (&raw mut graph).expose_provenance()],
    );
    vendor.call(
        ["cuGraphGetNodes", "hipGraphGetNodes"],
        &[graph, 0, (&raw mut nodes).expose_provenance()],
    );
    vendor.call(["cuGraphDestroy", "hipGraphDestroy"], &[graph]);
    assert_eq!(nodes, 300);
    let after = queue.launch(kernel, 1, &[]).times().ordered();
    assert!(before.times().ordered().end <= after.start);
}
