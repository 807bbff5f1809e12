//! Buffers.

use super::prelude::*;

cases![
    ranges_are_written_copied_and_filled,
    boxes_are_written_copied_and_read,
    a_sub_buffer_is_a_window,
    a_map_reads_and_an_unmap_writes,
    a_map_uses_the_host_pointer,
    a_buffer_follows_its_commands_between_devices,
    a_transfer_between_devices_waits_on_the_device,
    a_map_of_pinned_memory_does_not_block,
];

fn ranges_are_written_copied_and_filled(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let (first, second) = (rig.buffer(&[1_u16; 8]), rig.buffer(&[2_u16; 8]));
    assert_eq!(info!(usize, urMemGetInfo(first, UR_MEM_INFO_SIZE)), 16);
    let (written, pattern) = ([7_u16, 8], [5_u16, 6]);
    enqueue!(urEnqueueMemBufferWrite(queue.0, first, false, 2, 4, written.as_ptr().cast()), &[]);
    enqueue!(urEnqueueMemBufferCopy(queue.0, first, second, 2, 0, 6), &[]);
    enqueue!(urEnqueueMemBufferFill(queue.0, second, pattern.as_ptr().cast(), 4, 8, 8), &[]);
    // An empty accessor
    enqueue!(urEnqueueMemBufferFill(queue.0, second, pattern.as_ptr().cast(), 4, 0, 0), &[]);
    assert_eq!(queue.read_buffer::<u16>(second, 8), [7, 8, 1, 2, 5, 6, 5, 6]);
}

fn boxes_are_written_copied_and_read(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let at = |x, y, z| ur_rect_offset_t { x, y, z };
    let region = ur_rect_region_t { width: 2, height: 2, depth: 2 };
    let (cube, flat) = (rig.buffer(&[0_u8; 64]), rig.buffer(&[0_u8; 8]));
    let mut from: Vec<u8> = (0..27).collect();
    enqueue!(
        urEnqueueMemBufferWriteRect(
            queue.0,
            cube,
            true,
            at(1, 2, 0),
            at(1, 1, 1),
            region,
            4,
            16,
            3,
            9,
            from.as_mut_ptr().cast()
        ),
        &[]
    );
    enqueue!(
        urEnqueueMemBufferCopyRect(
            queue.0,
            cube,
            flat,
            at(1, 2, 0),
            at(0, 0, 0),
            region,
            4,
            16,
            0,
            0
        ),
        &[]
    );
    assert_eq!(queue.read_buffer::<u8>(flat, 8), [13, 14, 16, 17, 22, 23, 25, 26]);
    let whole = queue.read_buffer::<u8>(cube, 64);
    assert_eq!((whole[9], whole[30], whole.iter().filter(|&&byte| byte != 0).count()), (13, 26, 8));

    let mut back = [0_u8; 12];
    enqueue!(
        urEnqueueMemBufferReadRect(
            queue.0,
            cube,
            true,
            at(1, 2, 0),
            at(1, 0, 0),
            region,
            4,
            16,
            3,
            6,
            back.as_mut_ptr().cast()
        ),
        &[]
    );
    assert_eq!(back, [0, 13, 14, 0, 16, 17, 0, 22, 23, 0, 25, 26]);
}

fn a_sub_buffer_is_a_window(rig: &Rig) {
    let (queue, whole) = (rig.queue(IN_ORDER), rig.buffer(&[1_u32; 768]));
    let region = ur_buffer_region_t {
        stype: UR_STRUCTURE_TYPE_BUFFER_REGION,
        pNext: null(),
        origin: 1024,
        size: 1024,
    };
    let part = get!(urMemBufferPartition(
        whole,
        UR_MEM_FLAG_READ_WRITE,
        UR_BUFFER_CREATE_TYPE_REGION,
        &region
    ));
    queue.launch(rig.kernel(c"mix").buffer(0, part).value(1, 1_u32), 256, &[]).wait();
    ok!(urMemRelease(part));
    assert!(queue.read_buffer::<u32>(whole, 768) == [[1; 256], [4; 256], [1; 256]].concat());
}

fn map(queue: Queue, buffer: ur_mem_handle_t, flags: u32) -> *mut [u8; 2] {
    let mapped: *mut std::ffi::c_void =
        get!(urEnqueueMemBufferMap(queue.0, buffer, true, flags, 1, 2, 0, null(), null_mut()));
    mapped.cast()
}

fn a_map_reads_and_an_unmap_writes(rig: &Rig) {
    let (queue, buffer) = (rig.queue(IN_ORDER), rig.buffer(&[1_u8, 2, 3, 4]));
    let mapped = map(queue, buffer, UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE);
    // SAFETY: these two bytes are mapped.
    assert_eq!(unsafe { mapped.replace([8, 9]) }, [2, 3]);
    enqueue!(urEnqueueMemUnmap(queue.0, buffer, mapped.cast()), &[]);
    assert_eq!(queue.read_buffer::<u8>(buffer, 4), [1, 8, 9, 4]);
}

fn a_map_uses_the_host_pointer(rig: &Rig) {
    let (queue, mut own) = (rig.queue(IN_ORDER), [1_u8, 2, 3, 4]);
    let properties = buffer_properties(own.as_mut_ptr().cast());
    let buffer = get!(urMemBufferCreate(rig.context, UR_MEM_FLAG_USE_HOST_POINTER, 4, &properties));
    enqueue!(urEnqueueMemBufferWrite(queue.0, buffer, true, 2, 1, [7_u8].as_ptr().cast()), &[]);
    let mapped = map(queue, buffer, UR_MAP_FLAG_READ);
    assert_eq!(mapped as usize, properties.pHost as usize + 1);
    // SAFETY: these two bytes are mapped.
    assert_eq!(unsafe { mapped.read() }, [2, 7]);
    enqueue!(urEnqueueMemUnmap(queue.0, buffer, mapped.cast()), &[]).wait();
    ok!(urMemRelease(buffer));
}

fn a_buffer_follows_its_commands_between_devices(rig: &Rig) {
    let rigs = rig.pair();
    let (buffer, queues) =
        (rigs[0].buffer(&[1_u32; 64]), rigs.each_ref().map(|it| it.queue(IN_ORDER)));
    let mut last = queues[0].barrier(&[]);
    for side in [1, 0, 0, 1] {
        let mix = rigs[side].kernel(c"mix").buffer(0, buffer).value(1, side as u32);
        last = queues[side].launch(mix, 64, &[&last]);
    }
    last.wait();
    for queue in queues {
        assert_eq!(queue.read_buffer::<u32>(buffer, 64), [109; 64]);
    }
}

/// Nothing but the buffer orders the two halves, and the second reader follows the transfer.
fn a_transfer_between_devices_waits_on_the_device(rig: &Rig) {
    let rigs = rig.pair();
    let (buffer, gate, copy) =
        (rigs[0].buffer(&[1_u32; 128]), rigs[0].gate(), rigs[1].buffer(&[0_u32; 128]));
    let [low, high] = [0, 256].map(|origin| {
        let region = ur_buffer_region_t {
            stype: UR_STRUCTURE_TYPE_BUFFER_REGION,
            pNext: null(),
            origin,
            size: 256,
        };
        let half = get!(urMemBufferPartition(
            buffer,
            UR_MEM_FLAG_READ_WRITE,
            UR_BUFFER_CREATE_TYPE_REGION,
            &region
        ));
        rigs[0].later(move || ok!(urMemRelease(half)));
        half
    });
    let [here, there, beside] = [0, 1, 1].map(|side| rigs[side].queue(PROFILING));
    let [on_low, on_high] = [(0, low), (1, high)]
        .map(|(side, half)| rigs[side].kernel(c"mix").buffer(0, half).value(1, side as u32));
    here.read_buffer::<u32>(buffer, 1);
    beside.read_buffer::<u32>(copy, 1);

    here.launch(gate.kernel, 1, &[]);
    let written = here.launch(on_low, 64, &[]);
    let moved = there.launch(on_high, 64, &[]);
    let read = enqueue!(urEnqueueMemBufferCopy(beside.0, buffer, copy, 0, 0, 256), &[]);
    gate.open();
    assert!([written.end(), moved.times().ordered().start, moved.end(), read.start()].is_sorted());
    assert_eq!(beside.read_buffer::<u32>(copy, 64), [3; 64]);
    assert_eq!(here.read_buffer::<u32>(buffer, 128), [[3; 64], [4; 64]].concat());
}

fn a_map_of_pinned_memory_does_not_block(rig: &Rig) {
    let (queue, gate, mix, mut mapped) =
        (rig.queue(IN_ORDER), rig.gate(), rig.kernel(c"mix"), null_mut());
    let flags = UR_MEM_FLAG_ALLOC_HOST_POINTER | UR_MEM_FLAG_ALLOC_COPY_HOST_POINTER;
    let buffer = get!(urMemBufferCreate(
        rig.context,
        flags,
        4,
        &buffer_properties([2_u32].as_mut_ptr().cast())
    ));
    queue.launch(mix.buffer(0, buffer).value(1, 1_u32), 1, &[]).wait();
    queue.launch(gate.kernel, 1, &[]);
    ok!(urEnqueueMemBufferMap(
        queue.0,
        buffer,
        false,
        UR_MAP_FLAG_READ | UR_MAP_FLAG_WRITE,
        0,
        4,
        0,
        null(),
        null_mut(),
        &mut mapped
    ));
    gate.open();
    queue.finish();
    // SAFETY: the map is done.
    unsafe { *mapped.cast::<u32>() *= 2 };
    enqueue!(urEnqueueMemUnmap(queue.0, buffer, mapped), &[]);
    assert_eq!(queue.read_buffer::<u32>(buffer, 1), [14]);
    ok!(urMemRelease(buffer));
}
