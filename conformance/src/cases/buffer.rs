//! Buffers.

use super::prelude::*;

cases![
    ranges_are_written_copied_and_filled,
    boxes_are_written_copied_and_read,
    a_sub_buffer_is_a_window,
    a_map_reads_and_an_unmap_writes,
    a_map_uses_the_host_pointer,
    a_buffer_follows_its_commands_between_devices,
];

fn ranges_are_written_copied_and_filled(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let (first, second) = (rig.buffer(&[1_u16; 8]), rig.buffer(&[2_u16; 8]));
    assert_eq!(info!(usize, urMemGetInfo(first, UR_MEM_INFO_SIZE)), 16);
    let (written, pattern) = ([7_u16, 8], [5_u16, 6]);
    enqueue!(urEnqueueMemBufferWrite(queue.0, first, false, 2, 4, written.as_ptr().cast()), &[]);
    enqueue!(urEnqueueMemBufferCopy(queue.0, first, second, 2, 0, 6), &[]);
    enqueue!(urEnqueueMemBufferFill(queue.0, second, pattern.as_ptr().cast(), 4, 8, 8), &[]);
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
