//! Unified shared memory (USM).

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

/// The pattern 1, 2, 3 and so on, of `length` bytes.
fn counting_pattern(length: usize) -> Vec<u8> {
    (1..=length as u8).collect()
}

fn copies_go_between_all_kinds(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    let mut data: Vec<u32> = (0..10_001).collect();
    let size = size_of_val(data.as_slice());
    for from_kind in USM_TYPES {
        for to_kind in USM_TYPES {
            let from = rig.usm(from_kind, size);
            let to = rig.usm(to_kind, size);
            // Each pair gets other contents, so that stale memory cannot pass.
            data.rotate_left(1);
            queue.copy(from, data.as_ptr().cast(), size, &[]);
            queue.copy(to, from, size, &[]);
            let copied = queue.read::<u32>(to, data.len());
            assert!(copied == data, "from kind {from_kind} to kind {to_kind}");
        }
    }
}

fn fills_repeat_any_pattern_at_any_offset(rig: &Rig) {
    const SIZE: usize = 2048;
    let lengths_and_offsets =
        [(1, 3), (2, 2), (3, 1), (4, 4), (6, 2), (8, 8), (12, 4), (128, 0), (4, 1)];
    let queue = rig.queue(IN_ORDER);
    for kind in USM_TYPES {
        let memory = rig.usm(kind, SIZE);
        for (length, offset) in lengths_and_offsets {
            let pattern = counting_pattern(length);
            let filled = pattern.repeat(9);
            queue.fill(memory, &[0], SIZE, &[]);
            queue.fill(memory.wrapping_byte_add(offset), &pattern, filled.len(), &[]);

            let mut expected = vec![0; SIZE];
            expected[offset..offset + filled.len()].copy_from_slice(&filled);
            let actual = queue.read::<u8>(memory, SIZE);
            assert!(actual == expected, "{length} bytes at {offset} in kind {kind}");
        }
    }
}

fn rows_are_copied_with_their_pitches(rig: &Rig) {
    const FROM_PITCH: usize = 5;
    const TO_PITCH: usize = 4;
    const WIDTH: usize = 2;
    const HEIGHT: usize = 3;
    let queue = rig.queue(IN_ORDER);
    let source = counting_pattern(FROM_PITCH * HEIGHT);
    let from = source.as_ptr().cast();
    let to = rig.upload(&[0_u8; TO_PITCH * HEIGHT]);
    enqueue!(
        urEnqueueUSMMemcpy2D(queue.0, false, to, TO_PITCH, from, FROM_PITCH, WIDTH, HEIGHT),
        &[]
    );
    assert_eq!(queue.read::<u8>(to, TO_PITCH * HEIGHT), [1, 2, 0, 0, 6, 7, 0, 0, 11, 12, 0, 0]);
}

fn an_allocation_describes_itself(rig: &Rig) {
    const SIZE: usize = 4 * MIB;
    let context = rig.context;
    for kind in USM_TYPES {
        let memory = rig.usm(kind, SIZE);
        let inside = memory.wrapping_byte_add(1000);
        assert_eq!(rig.usm_type(inside), kind);
        let base = info!(usize, urUSMGetMemAllocInfo(context, inside, UR_USM_ALLOC_INFO_BASE_PTR));
        assert_eq!(base, memory as usize);
        let size = info!(usize, urUSMGetMemAllocInfo(context, inside, UR_USM_ALLOC_INFO_SIZE));
        assert_eq!(size, SIZE);
        let device = info!(
            ur_device_handle_t,
            urUSMGetMemAllocInfo(context, inside, UR_USM_ALLOC_INFO_DEVICE)
        );
        assert_eq!(device, rig.device);
    }
    let not_usm = std::ptr::from_ref(rig).cast();
    assert_eq!(rig.usm_type(not_usm), UR_USM_TYPE_UNKNOWN);
}

fn allocations_are_aligned_as_asked(rig: &Rig) {
    // The allocations are live together, so the two of one alignment cannot be at one address.
    let mut allocations = Vec::new();
    for align in [8, 256, 4096, 4096, 1 << 16] {
        let description =
            ur_usm_desc_t { stype: UR_STRUCTURE_TYPE_USM_DESC, align, ..Default::default() };
        let memory: *mut c_void =
            get!(urUSMDeviceAlloc(rig.context, rig.device, &description, null_mut(), 24));
        assert_eq!(memory as usize % align as usize, 0);
        allocations.push(memory);
    }
    for memory in allocations {
        ok!(urUSMFree(rig.context, memory));
    }
}

fn an_allocation_may_exceed_4_gib(rig: &Rig) {
    const SIZE: usize = 4096 * MIB + 4 * KIB;
    /// The bytes at the allocation's end that the case uses. They straddle the offset of 4 GiB.
    const TAIL: usize = 8 * KIB;
    let global_memory = info!(u64, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_GLOBAL_MEM_SIZE));
    if global_memory < 2 * SIZE as u64 {
        skip("the device has too little memory");
    }
    let queue = rig.queue(IN_ORDER);
    let memory = rig.usm(UR_USM_TYPE_DEVICE, SIZE);
    let tail = memory.wrapping_byte_add(SIZE - TAIL);
    assert!(info!(usize, urUSMGetMemAllocInfo(rig.context, tail, UR_USM_ALLOC_INFO_SIZE)) >= SIZE);

    queue.fill(tail, &[7], TAIL, &[]);
    enqueue!(urEnqueueUSMPrefetch(queue.0, tail, TAIL, UR_USM_MIGRATION_FLAG_DEFAULT), &[]);
    assert!(queue.read::<u8>(tail, TAIL) == [7; TAIL]);
}

fn the_host_uses_shared_memory(rig: &Rig) {
    let queue = rig.queue(IN_ORDER);
    for kind in [UR_USM_TYPE_HOST, UR_USM_TYPE_SHARED] {
        let word = rig.usm(kind, 4).cast::<u32>();
        // SAFETY: the host may write host and shared USM, and no command uses this word yet.
        unsafe { word.write(5) };
        queue.launch(rig.mix(word.cast(), 2), 1, &[]).wait();
        // SAFETY: the host may read host and shared USM, and the launch is complete.
        assert_eq!(unsafe { word.read() }, 17);
    }
}

fn prefetch_and_advice_keep_the_data(rig: &Rig) {
    const SIZE: usize = 4 * KIB;
    let data = [9_u8; SIZE];
    let queue = rig.queue(IN_ORDER);
    for kind in USM_TYPES {
        let memory = rig.usm(kind, SIZE);
        queue.copy(memory, data.as_ptr().cast(), SIZE, &[]).wait();
        for advice in [
            UR_USM_ADVICE_FLAG_SET_READ_MOSTLY,
            UR_USM_ADVICE_FLAG_SET_PREFERRED_LOCATION_HOST,
            UR_USM_ADVICE_FLAG_DEFAULT,
        ] {
            let advised = Event(get!(urEnqueueUSMAdvise(queue.0, memory, SIZE, advice)));
            advised.wait();
        }
        let flags = UR_USM_MIGRATION_FLAG_DEFAULT;
        enqueue!(urEnqueueUSMPrefetch(queue.0, memory, SIZE, flags), &[]).wait();
        assert!(queue.read::<u8>(memory, SIZE) == data);
    }
}

/// The shape of a 2D fill. All but `height` are in bytes.
#[derive(Clone, Copy, Debug)]
struct Fill2d {
    pitch: usize,
    width: usize,
    height: usize,
    pattern_size: usize,
}

impl Fill2d {
    /// What `size` zero bytes hold after the fill.
    fn expected(self, pattern: &[u8], size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        for row in 0..self.height {
            for column in 0..self.width {
                let filled_before = row * self.width + column;
                bytes[row * self.pitch + column] = pattern[filled_before % pattern.len()];
            }
        }
        bytes
    }
}

/// A pattern that does not end with a row goes on in the next row.
fn a_2d_fill_goes_on_from_row_to_row(rig: &Rig) {
    const SIZE: usize = 1024;
    let queue = rig.queue(PROFILING);
    let memory = rig.usm(UR_USM_TYPE_DEVICE, SIZE);

    for fill in [
        Fill2d { pitch: 32, width: 16, height: 7, pattern_size: 8 },
        Fill2d { pitch: 11, width: 6, height: 8, pattern_size: 4 },
        Fill2d { pitch: 5, width: 3, height: 16, pattern_size: 16 },
        Fill2d { pitch: 8, width: 8, height: 3, pattern_size: 2 },
        Fill2d { pitch: 9, width: 5, height: 1, pattern_size: 1 },
    ] {
        let Fill2d { pitch, width, height, pattern_size } = fill;
        let pattern = counting_pattern(pattern_size);
        let bytes = pattern.as_ptr().cast();
        queue.fill(memory, &[0], SIZE, &[]);
        let event = enqueue!(
            urEnqueueUSMFill2D(queue.0, memory, pitch, pattern_size, bytes, width, height),
            &[]
        );
        event.times().ordered();
        assert_eq!(queue.read::<u8>(memory, SIZE), fill.expected(&pattern, SIZE), "{fill:?}");
    }

    let pattern = [0_u8; 4];
    for Fill2d { pitch, width, height, pattern_size } in [
        // A row is wider than the pitch.
        Fill2d { pitch: 4, width: 5, height: 2, pattern_size: 1 },
        // The pattern's size is no power of two.
        Fill2d { pitch: 8, width: 6, height: 2, pattern_size: 3 },
        // The area is no multiple of the pattern.
        Fill2d { pitch: 8, width: 3, height: 3, pattern_size: 4 },
        // The last row lies outside the allocation.
        Fill2d { pitch: 512, width: 8, height: 3, pattern_size: 1 },
    ] {
        let bytes = pattern.as_ptr().cast();
        refused_enqueue!(
            UR_RESULT_ERROR_INVALID_SIZE,
            urEnqueueUSMFill2D(queue.0, memory, pitch, pattern_size, bytes, width, height)
        );
    }
}

fn shared_memory_is_prefetched_to_the_host(rig: &Rig) {
    const SIZE: usize = 4 * KIB;
    let queue = rig.queue(PROFILING);
    let memory = rig.usm(UR_USM_TYPE_SHARED, SIZE);
    let Some(to_host) = api::loaded().release.constants.UR_USM_MIGRATION_FLAG_DEVICE_TO_HOST else {
        // A release without the flag must refuse the value that later releases give it.
        let flag_of_later_releases = 2;
        refused_enqueue!(
            UR_RESULT_ERROR_INVALID_ENUMERATION,
            urEnqueueUSMPrefetch(queue.0, memory, SIZE, flag_of_later_releases)
        );
        return;
    };

    queue.fill(memory, &[3], SIZE, &[]);
    let prefetch = enqueue!(urEnqueueUSMPrefetch(queue.0, memory, SIZE, to_host), &[]);
    prefetch.times().ordered();
    // SAFETY: the host may read shared USM, and the last command has an end time, so all are done.
    let last_byte = unsafe { memory.cast::<u8>().add(SIZE - 1).read() };
    assert_eq!(last_byte, 3);
}

fn a_context_copies_without_a_queue(rig: &Rig) {
    needs!(urUSMContextMemcpyExp);
    let from = rig.upload(&[1_u8, 2, 3]);
    let to = rig.usm(UR_USM_TYPE_DEVICE, 3);
    let mut on_host = [0_u8; 3];
    ok!(urUSMContextMemcpyExp(rig.context, to, from, 3));
    ok!(urUSMContextMemcpyExp(rig.context, on_host.as_mut_ptr().cast(), to, 3));
    assert_eq!(on_host, [1, 2, 3]);
    refused!(UR_RESULT_ERROR_INVALID_SIZE, urUSMContextMemcpyExp(rig.context, to, from, 4));
}

/// Importing and releasing are each done twice, since a repeated call must succeed too.
fn imported_memory_is_copied(rig: &Rig) {
    const SIZE: usize = 64 * KIB;
    let queue = rig.queue(IN_ORDER);
    let from = rig.upload(&[5_u8; SIZE]);
    let mut on_host = vec![0_u8; SIZE];
    let to = on_host.as_mut_ptr().cast();
    for _ in 0..2 {
        ok!(urUSMImportExp(rig.context, to, SIZE));
    }
    queue.copy(to, from, SIZE, &[]).wait();
    for _ in 0..2 {
        ok!(urUSMReleaseExp(rig.context, to));
    }
    assert!(on_host == [5; SIZE]);
}

fn a_kernel_reaches_a_peers_memory(rig: &Rig) {
    let [local, peer] = rig.pair();
    refused!(
        UR_RESULT_ERROR_INVALID_DEVICE,
        urUsmP2PEnablePeerAccessExp(local.device, local.device)
    );
    let query = UR_EXP_PEER_INFO_UR_PEER_ACCESS_SUPPORT;
    let are_peers = info!(i32, urUsmP2PPeerAccessGetInfoExp(local.device, peer.device, query)) != 0;
    if !are_peers {
        skip("the devices are not peers");
    }

    let queue = local.queue(IN_ORDER);
    let peer_memory = peer.upload(&[1_u32]);
    // Enabling access a second time must succeed too.
    for _ in 0..2 {
        ok!(urUsmP2PEnablePeerAccessExp(local.device, peer.device));
    }
    queue.launch(local.mix(peer_memory, 1), 1, &[]).wait();
    ok!(urUsmP2PDisablePeerAccessExp(local.device, peer.device));
    assert_eq!(queue.read::<u32>(peer_memory, 1), [4]);
}
