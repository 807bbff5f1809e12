//! Unified shared memory.

use super::prelude::*;

cases![
    copies_go_between_all_kinds,
    fills_repeat_any_pattern_at_any_offset,
    rows_are_copied_with_their_pitches,
    an_allocation_describes_itself,
    allocations_are_aligned_as_asked,
    an_allocation_may_exceed_4_gib,
    the_host_uses_shared_memory,
    prefetch_and_advice_keep_the_data,
    a_2d_fill_goes_on_from_row_to_row,
    shared_memory_is_prefetched_to_the_host,
    a_context_copies_without_a_queue,
    imported_memory_is_copied,
    a_kernel_reaches_a_peers_memory,
];

const KINDS: [ur_usm_type_t; 3] = [UR_USM_TYPE_DEVICE, UR_USM_TYPE_HOST, UR_USM_TYPE_SHARED];

fn copies_go_between_all_kinds(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let mut data: Vec<u32> = (0..10_001).collect();
    let size = size_of_val(&*data);
    for (from, to) in KINDS.into_iter().flat_map(|from| KINDS.map(|to| (from, to))) {
        let (first, second) = (rig.usm(from, size), rig.usm(to, size));
        data.rotate_left(1);
        queue.copy(first, data.as_ptr().cast(), size, &[]);
        queue.copy(second, first, size, &[]);
        assert!(queue.read::<u32>(second, data.len()) == data, "from kind {from} to kind {to}");
    }
}

fn fills_repeat_any_pattern_at_any_offset(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in KINDS {
        let memory = rig.usm(kind, 2048);
        for (length, offset) in
            [(1, 3), (2, 2), (3, 1), (4, 4), (6, 2), (8, 8), (12, 4), (128, 0), (4, 1)]
        {
            let pattern: Vec<u8> = (1..=length).collect();
            let size = 9 * pattern.len();
            queue.fill(memory, &[0], 2048, &[]);
            queue.fill(memory.wrapping_byte_add(offset), &pattern, size, &[]);
            let expected =
                [vec![0; offset], pattern.repeat(9), vec![0; 2048 - offset - size]].concat();
            assert!(
                queue.read::<u8>(memory, 2048) == expected,
                "{length} bytes at {offset} in kind {kind}"
            );
        }
    }
}

fn rows_are_copied_with_their_pitches(rig: &Rig) {
    let (queue, from): (_, Vec<u8>) = (rig.queue(IN_ORDER), (1..=15).collect());
    let to = rig.upload(&[0_u8; 12]);
    enqueue!(urEnqueueUSMMemcpy2D(queue.0, false, to, 4, from.as_ptr().cast(), 5, 2, 3), &[]);
    assert_eq!(queue.read::<u8>(to, 12), [1, 2, 0, 0, 6, 7, 0, 0, 11, 12, 0, 0]);
}

fn an_allocation_describes_itself(rig: &Rig) {
    for kind in KINDS {
        let memory = rig.usm(kind, 1 << 22);
        let inside = memory.wrapping_byte_add(1000);
        assert_eq!(
            info!(u32, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_TYPE)),
            kind
        );
        assert_eq!(
            info!(usize, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_BASE_PTR)),
            memory as usize
        );
        assert_eq!(
            info!(usize, urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_SIZE)),
            1 << 22
        );
        assert_eq!(
            info!(
                ur_device_handle_t,
                urUSMGetMemAllocInfo(rig.context, inside, UR_USM_ALLOC_INFO_DEVICE)
            ),
            rig.device
        );
    }
    let own = std::ptr::from_ref(rig).cast();
    assert_eq!(
        info!(u32, urUSMGetMemAllocInfo(rig.context, own, UR_USM_ALLOC_INFO_TYPE)),
        UR_USM_TYPE_UNKNOWN
    );
}

fn allocations_are_aligned_as_asked(rig: &Rig) {
    let allocations = [8, 256, 4096, 4096, 1 << 16].map(|align| {
        let wanted =
            ur_usm_desc_t { stype: UR_STRUCTURE_TYPE_USM_DESC, align, ..Default::default() };
        let memory: *mut std::ffi::c_void =
            get!(urUSMDeviceAlloc(rig.context, rig.device, &wanted, null_mut(), 24));
        assert_eq!(memory as usize % align as usize, 0);
        memory
    });
    allocations.into_iter().for_each(|memory| ok!(urUSMFree(rig.context, memory)));
}

fn an_allocation_may_exceed_4_gib(rig: &Rig) {
    const SIZE: usize = (4 << 30) + 4096;
    if info!(u64, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_GLOBAL_MEM_SIZE)) < 2 * SIZE as u64 {
        skip("the device has too little memory");
    }
    let (queue, memory) = (rig.queue(IN_ORDER), rig.usm(UR_USM_TYPE_DEVICE, SIZE));
    let end = memory.wrapping_byte_add(SIZE - 8192);
    assert!(info!(usize, urUSMGetMemAllocInfo(rig.context, end, UR_USM_ALLOC_INFO_SIZE)) >= SIZE);
    queue.fill(end, &[7], 8192, &[]);
    enqueue!(urEnqueueUSMPrefetch(queue.0, end, 8192, UR_USM_MIGRATION_FLAG_DEFAULT), &[]);
    assert!(queue.read::<u8>(end, 8192) == [7; 8192]);
}

fn the_host_uses_shared_memory(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in [UR_USM_TYPE_HOST, UR_USM_TYPE_SHARED] {
        let word = rig.usm(kind, 4).cast::<u32>();
        // SAFETY: both kinds are the host's to use while no command does.
        unsafe {
            word.write(5);
            queue.launch(rig.kernel(c"mix").pointer(0, word.cast()).value(1, 2_u32), 1, &[]).wait();
            assert_eq!(word.read(), 17);
        }
    }
}

fn prefetch_and_advice_keep_the_data(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in KINDS {
        let memory = rig.usm(kind, 4096);
        queue.copy(memory, [9_u8; 4096].as_ptr().cast(), 4096, &[]).wait();
        for advice in [
            UR_USM_ADVICE_FLAG_SET_READ_MOSTLY,
            UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST,
            UR_USM_ADVICE_FLAG_DEFAULT,
        ] {
            Event(get!(urEnqueueUSMAdvise(queue.0, memory, 4096, advice))).wait();
        }
        enqueue!(urEnqueueUSMPrefetch(queue.0, memory, 4096, UR_USM_MIGRATION_FLAG_DEFAULT), &[])
            .wait();
        assert!(queue.read::<u8>(memory, 4096) == [9; 4096]);
    }
}

fn a_2d_fill_goes_on_from_row_to_row(rig: &Rig) {
    let (queue, memory) = (rig.queue(PROFILING), rig.usm(UR_USM_TYPE_DEVICE, 1024));
    for (pitch, width, height, length) in
        [(32, 16, 7, 8), (11, 6, 8, 4), (5, 3, 16, 16), (8, 8, 3, 2), (9, 5, 1, 1)]
    {
        let pattern = Vec::from_iter(1..=length as u8);
        queue.fill(memory, &[0], 1024, &[]);
        enqueue!(
            urEnqueueUSMFill2D(
                queue.0,
                memory,
                pitch,
                length,
                pattern.as_ptr().cast(),
                width,
                height
            ),
            &[]
        )
        .times()
        .ordered();
        let byte = |at: usize| {
            if at % pitch < width && at / pitch < height {
                pattern[(at / pitch * width + at % pitch) % length]
            } else {
                0
            }
        };
        assert_eq!(
            queue.read::<u8>(memory, 1024),
            Vec::from_iter((0..1024).map(byte)),
            "{width} by {height}"
        );
    }
    for (pitch, length, width, height) in
        [(4, 1, 5, 2), (8, 3, 6, 2), (8, 4, 3, 3), (8, 1, 8, 0), (512, 1, 8, 3)]
    {
        refused!(
            UR_RESULT_ERROR_INVALID_SIZE,
            urEnqueueUSMFill2D(
                queue.0,
                memory,
                pitch,
                length,
                [0_u32].as_ptr().cast(),
                width,
                height,
                0,
                null(),
                null_mut()
            )
        );
    }
}

fn shared_memory_is_prefetched_to_the_host(rig: &Rig) {
    let (queue, memory) = (rig.queue(PROFILING), rig.usm(UR_USM_TYPE_SHARED, 4096));
    let Some(flag) = api::loaded().release.constants.UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST else {
        return refused!(
            UR_RESULT_ERROR_INVALID_ENUMERATION,
            urEnqueueUSMPrefetch(queue.0, memory, 4096, 2, 0, null(), null_mut())
        );
    };
    queue.fill(memory, &[3], 4096, &[]);
    enqueue!(urEnqueueUSMPrefetch(queue.0, memory, 4096, flag), &[]).times().ordered();
    // SAFETY: the commands are done, and shared memory is the host's to read.
    assert_eq!(unsafe { memory.cast::<u8>().add(4095).read() }, 3);
}

fn a_context_copies_without_a_queue(rig: &Rig) {
    let (from, to, mut back) =
        (rig.upload(&[1_u8, 2, 3]), rig.usm(UR_USM_TYPE_DEVICE, 3), [0_u8; 3]);
    ok!(urUSMContextMemcpyExp(rig.context, to, from, 3));
    ok!(urUSMContextMemcpyExp(rig.context, back.as_mut_ptr().cast(), to, 3));
    assert_eq!(back, [1, 2, 3]);
    refused!(UR_RESULT_ERROR_INVALID_SIZE, urUSMContextMemcpyExp(rig.context, to, from, 4));
}

fn imported_memory_is_copied(rig: &Rig) {
    let (queue, from, mut own) =
        (rig.queue(IN_ORDER), rig.upload(&[5_u8; 1 << 16]), vec![0_u8; 1 << 16]);
    let to = own.as_mut_ptr().cast();
    (0..2).for_each(|_| ok!(urUSMImportExp(rig.context, to, 1 << 16)));
    queue.copy(to, from, 1 << 16, &[]).wait();
    (0..2).for_each(|_| ok!(urUSMReleaseExp(rig.context, to)));
    assert!(own == [5; 1 << 16]);
}

fn a_kernel_reaches_a_peers_memory(rig: &Rig) {
    let [here, there] = rig.pair();
    refused!(UR_RESULT_ERROR_INVALID_DEVICE, urUsmP2PEnablePeerAccessExp(here.device, here.device));
    if info!(
        i32,
        urUsmP2PPeerAccessGetInfoExp(
            here.device,
            there.device,
            UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT
        )
    ) == 0
    {
        skip("the devices are not peers");
    }
    let (queue, memory) = (here.queue(IN_ORDER), there.upload(&[1_u32]));
    (0..2).for_each(|_| ok!(urUsmP2PEnablePeerAccessExp(here.device, there.device)));
    queue.launch(here.kernel(c"mix").pointer(0, memory).value(1, 1_u32), 1, &[]).wait();
    ok!(urUsmP2PDisablePeerAccessExp(here.device, there.device));
    assert_eq!(queue.read::<u32>(memory, 1), [4]);
}
