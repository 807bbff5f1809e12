//! Pools of USM, and allocation in the order of a queue.

use std::collections::BTreeSet;
use std::ffi::c_void;

use super::bad_input::assert_usable;
use super::prelude::*;

cases![
    a_small_free_neither_blocks_nor_spoils_work_in_flight,
    small_allocations_are_used_again_and_never_overlap,
    a_pool_has_its_own_zeroed_memory,
    a_queue_uses_again_what_it_frees,
    a_pool_keeps_its_threshold_and_its_limit,
    a_small_limit_has_room_for_small_sizes,
    a_device_has_a_default_pool_and_a_current_one,
];

const MIB: usize = 1 << 20;

/// A pool of `urUSMPoolCreateExp`, as SYCL makes it.
fn device_pool(rig: &Rig, limit: usize, threshold: usize) -> ur_usm_pool_handle_t {
    let stype = UR_STRUCTURE_TYPE_USM_POOL_LIMITS_DESC;
    let limits = ur_usm_pool_limits_desc_t {
        stype,
        pNext: null(),
        maxPoolableSize: limit,
        minDriverAllocSize: threshold,
    };
    let mut description = ur_usm_pool_desc_t {
        stype: UR_STRUCTURE_TYPE_USM_POOL_DESC,
        pNext: (&raw const limits).cast(),
        flags: UR_USM_POOL_FLAG_USE_NATIVE_MEMORY_POOL_EXP,
    };
    let (context, device) = (rig.context, rig.device);
    let pool = get!(urUSMPoolCreateExp(context, device, &mut description));
    rig.later(move || ok!(urUSMPoolDestroyExp(context, device, pool)));
    pool
}

fn figure(pool: ur_usm_pool_handle_t, name: ur_usm_pool_info_t) -> usize {
    let mut bytes = usize::MAX;
    ok!(urUSMPoolGetInfoExp(pool, name, (&raw mut bytes).cast(), null_mut()));
    bytes
}

fn allocate(queue: Queue, pool: ur_usm_pool_handle_t, size: usize) -> (*mut c_void, Event) {
    let mut memory = null_mut();
    let event =
        get!(urEnqueueUSMDeviceAllocExp(queue.0, pool, size, null(), 0, null(), &mut memory));
    (memory, Event(event))
}

fn free(queue: Queue, memory: *mut c_void, after: &[&Event]) -> Event {
    enqueue!(urEnqueueUSMFreeExp(queue.0, null_mut(), memory), after)
}

fn a_small_free_neither_blocks_nor_spoils_work_in_flight(rig: &Rig) {
    let (held, other, gate) = (rig.queue(IN_ORDER), rig.queue(APART), rig.gate());
    let allocate = || get!(urUSMDeviceAlloc(rig.context, rig.device, null(), null_mut(), 64 << 10));
    let (source, kept) = (allocate(), rig.usm(UR_USM_TYPE_DEVICE, 4));
    other.fill(source, &[7], 4, &[]).wait();
    held.launch(gate.kernel, 1, &[]);
    held.copy(kept, source, 4, &[]);
    ok!(urUSMFree(rig.context, source));
    for _ in 0..20 {
        let memory = allocate();
        other.fill(memory, &[9], 4, &[]).wait();
        ok!(urUSMFree(rig.context, memory));
    }
    gate.open();
    assert_eq!(held.read::<u8>(kept, 4), [7; 4]);
}

fn small_allocations_are_used_again_and_never_overlap(rig: &Rig) {
    let allocate = |size| get!(urUSMDeviceAlloc(rig.context, rig.device, null(), null_mut(), size));
    let mut seen = BTreeSet::new();
    for _ in 0..2000 {
        let sizes = [1, 255, 257, 5000, 5000, 100_000];
        let mut all: [(*mut c_void, _); 6] = sizes.map(|size| (allocate(size), size));
        all.sort();
        assert!(all.is_sorted_by(|a, b| a.0.addr() + a.1 <= b.0.addr()), "{all:?}");
        for (memory, _) in all {
            seen.insert(memory);
            ok!(urUSMFree(rig.context, memory));
        }
    }
    assert!(seen.len() < 2000, "12,000 allocations took {} places", seen.len());
}

fn a_pool_has_its_own_zeroed_memory(rig: &Rig) {
    let (context, device, queue) = (rig.context, rig.device, rig.queue(IN_ORDER));
    let flags = UR_USM_POOL_FLAG_ZERO_INITIALIZE_BLOCK;
    let mut description =
        ur_usm_pool_desc_t { stype: UR_STRUCTURE_TYPE_USM_POOL_DESC, pNext: null(), flags };
    let (pool, outside) =
        (get!(urUSMPoolCreate(context, &mut description)), rig.usm(UR_USM_TYPE_DEVICE, 64));
    assert_eq!(
        info!(ur_context_handle_t, urUSMPoolGetInfo(pool, UR_USM_POOL_INFO_CONTEXT)),
        context
    );
    let all: [*mut c_void; 3] = [
        get!(urUSMDeviceAlloc(context, device, null(), pool, 64)),
        get!(urUSMSharedAlloc(context, device, null(), pool, 64)),
        get!(urUSMHostAlloc(context, null(), pool, 64)),
    ];
    for memory in all {
        assert_eq!(
            info!(
                ur_usm_pool_handle_t,
                urUSMGetMemAllocInfo(context, memory, UR_USM_ALLOC_INFO_POOL)
            ),
            pool
        );
        assert!(
            memory.addr() >> 12 != outside.addr() >> 12 && queue.read::<u8>(memory, 64) == [0; 64]
        );
        ok!(urUSMFree(context, memory));
    }
    refused!(
        UR_RESULT_ERROR_INVALID_CONTEXT,
        urUSMHostAlloc(rig.apart().context, null(), pool, 64, &mut null_mut())
    );
    ok!(urUSMPoolRelease(pool));
}

fn a_queue_uses_again_what_it_frees(rig: &Rig) {
    let (pool, gate, results) =
        (device_pool(rig, 0, 0), rig.gate(), rig.usm(UR_USM_TYPE_DEVICE, 8));
    let (queue, other) = (rig.queue(PROFILING | OUT_OF_ORDER), rig.queue(IN_ORDER));
    other.fill(results, &[0], 8, &[]).wait();
    other.copy(results, results.wrapping_byte_add(4), 1, &[]).wait();
    let (mut places, shut) = (BTreeSet::new(), queue.launch(gate.kernel, 1, &[]));
    for round in 0..8 {
        let (memory, allocated) = allocate(queue, pool, 16 * MIB);
        let filled = queue.fill(memory, &[round + 1], 1, &[&allocated, &shut]);
        free(
            queue,
            memory,
            &[&queue.copy(results.wrapping_byte_add(round.into()), memory, 1, &[&filled])],
        );
        places.insert(memory);
    }
    let (apart, _) = allocate(other, pool, 16 * MIB);
    assert!(places.len() == 1 && !places.contains(&apart), "{places:?} and {apart:?}");
    gate.open();
    free(queue, apart, &[]).times().ordered();
    assert_eq!(queue.read::<u8>(results, 8), [1, 2, 3, 4, 5, 6, 7, 8]);

    for (kind, function) in [
        (UR_USM_TYPE_HOST, api::loaded().functions.urEnqueueUSMHostAllocExp),
        (UR_USM_TYPE_SHARED, api::loaded().functions.urEnqueueUSMSharedAllocExp),
    ] {
        let mut memory = null_mut();
        // SAFETY: these are the arguments that UR asks for.
        let result = unsafe {
            function.unwrap()(queue.0, null_mut(), 8, null(), 0, null(), &mut memory, null_mut())
        };
        api::expect_success("an allocation", result);
        assert_eq!(
            info!(u32, urUSMGetMemAllocInfo(rig.context, memory, UR_USM_ALLOC_INFO_TYPE)),
            kind
        );
        ok!(urUSMFree(rig.context, memory));
    }
}

fn a_pool_keeps_its_threshold_and_its_limit(rig: &Rig) {
    let (pool, queue) = (device_pool(rig, 64 * MIB, 20 * MIB), rig.queue(IN_ORDER));
    let figures = || {
        [
            UR_USM_POOL_INFO_RESERVED_CURRENT_EXP,
            UR_USM_POOL_INFO_RESERVED_HIGH_EXP,
            UR_USM_POOL_INFO_USED_CURRENT_EXP,
            UR_USM_POOL_INFO_USED_HIGH_EXP,
        ]
        .map(|name| figure(pool, name) / MIB)
    };
    let all = [(); 4].map(|()| allocate(queue, pool, 16 * MIB).0);
    assert_eq!(figures(), [64; 4]);
    refused!(
        UR_RESULT_ERROR_OUT_OF_DEVICE_MEMORY,
        urEnqueueUSMDeviceAllocExp(
            queue.0,
            pool,
            MIB,
            null(),
            0,
            null(),
            &mut null_mut(),
            null_mut()
        )
    );
    let (nothing, event) = allocate(queue, pool, 0);
    assert!(nothing.is_null());
    free(queue, nothing, &[&event]).wait();
    all.iter().for_each(|&memory| drop(free(queue, memory, &[])));
    refused!(
        UR_RESULT_ERROR_INVALID_MEM_OBJECT,
        urEnqueueUSMFreeExp(queue.0, pool, all[0], 0, null(), null_mut())
    );
    queue.finish();
    assert_eq!(figures(), [16, 64, 0, 64]);

    // What it keeps gives way to a size that it has not.
    free(queue, allocate(queue, pool, 60 * MIB).0, &[]);
    ok!(urUSMPoolTrimToExp(rig.context, rig.device, pool, 0));
    for name in [
        UR_USM_POOL_INFO_RESERVED_HIGH_EXP,
        UR_USM_POOL_INFO_USED_HIGH_EXP,
        UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP,
    ] {
        ok!(urUSMPoolSetInfoExp(pool, name, [0_usize].as_mut_ptr().cast(), 8));
    }
    assert_eq!((figures(), figure(pool, UR_USM_POOL_INFO_RELEASE_THRESHOLD_EXP)), ([0; 4], 0));
    assert_usable(rig, queue);
}

fn a_small_limit_has_room_for_small_sizes(rig: &Rig) {
    let (pool, queue) = (device_pool(rig, 128 << 10, 0), rig.queue(IN_ORDER));
    let all = [1, 2, 3, 4, 5, 6, 7, 8].map(|size| allocate(queue, pool, size << 10).0);
    assert!(figure(pool, UR_USM_POOL_INFO_RESERVED_HIGH_EXP) <= 128 << 10);
    all.iter().for_each(|&memory| drop(free(queue, memory, &[])));
}

fn a_device_has_a_default_pool_and_a_current_one(rig: &Rig) {
    let (context, device, queue, own) =
        (rig.context, rig.device, rig.queue(IN_ORDER), device_pool(rig, 0, 0));
    let default = get!(urUSMPoolGetDefaultDevicePoolExp(context, device));
    for pool in [default, own, default] {
        ok!(urUSMPoolSetDevicePoolExp(context, device, pool));
        let (current, (memory, _)): (ur_usm_pool_handle_t, _) =
            (get!(urUSMPoolGetDevicePoolExp(context, device)), allocate(queue, null_mut(), 100));
        assert_eq!((current, figure(pool, UR_USM_POOL_INFO_USED_CURRENT_EXP)), (pool, 100));
        free(queue, memory, &[]);
    }
    refused!(UR_RESULT_ERROR_INVALID_VALUE, urUSMPoolDestroyExp(context, device, default));
}
