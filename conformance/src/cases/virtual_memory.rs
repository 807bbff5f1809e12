//! Virtual memory.

use std::ffi::c_void;

use super::prelude::*;

cases![
    memory_keeps_its_data_at_another_address,
    access_is_kept_for_each_mapping,
    mistakes_are_refused
];

const READ_WRITE: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE;

/// The size of a page, three reserved ones, and two of physical memory.
fn pages(rig: &Rig) -> (usize, [*mut c_void; 3], [ur_physical_mem_handle_t; 2]) {
    rig.needs(UR_DEVICE_INFO_VIRTUAL_MEMORY_SUPPORT, "the device has no virtual memory");
    let context = rig.context;
    let page = info!(
        usize,
        urVirtualMemGranularityGetInfo(
            context,
            rig.device,
            1,
            UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM
        )
    );
    let reserved: *mut c_void = get!(urVirtualMemReserve(context, null(), 3 * page));
    let physical = [(); 2].map(|()| get!(urPhysicalMemCreate(context, rig.device, page, null())));
    rig.later(move || {
        ok!(urVirtualMemFree(context, reserved, 3 * page));
        physical.iter().for_each(|&memory| ok!(urPhysicalMemRelease(memory)));
    });
    (page, [0, 1, 2].map(|index| reserved.wrapping_byte_add(index * page)), physical)
}

fn memory_keeps_its_data_at_another_address(rig: &Rig) {
    let ((page, at, physical), context, queue) = (pages(rig), rig.context, rig.queue(IN_ORDER));
    assert_eq!(info!(usize, urPhysicalMemGetInfo(physical[0], UR_PHYSICAL_MEM_INFO_SIZE)), page);
    for index in 0..2 {
        ok!(urVirtualMemMap(context, at[index], page, physical[index], 0, READ_WRITE));
        queue.fill(at[index], &(index as u32).to_ne_bytes(), page, &[]);
    }
    // One launch across both, and an unmap that has to wait for it.
    queue.launch(rig.spin(5_000_000).0, 1, &[]);
    queue.launch(rig.kernel(c"mix").pointer(0, at[0]).value(1, 5_u32), page / 2, &[]);
    ok!(urVirtualMemUnmap(context, at[0], 2 * page));
    for (memory, expected) in physical.into_iter().zip([5, 8]) {
        ok!(urVirtualMemMap(context, at[2], page, memory, 0, READ_WRITE));
        assert!(queue.read::<u32>(at[2], page / 4) == vec![expected; page / 4]);
        ok!(urVirtualMemUnmap(context, at[2], page));
    }
}

fn access_is_kept_for_each_mapping(rig: &Rig) {
    const READ_ONLY: u32 = UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY;
    let ((page, at, physical), context) = (pages(rig), rig.context);
    let modes = || {
        [0, 1].map(|index| {
            info!(
                u32,
                urVirtualMemGetInfo(context, at[index], page, UR_VIRTUAL_MEM_INFO_ACCESS_MODE)
            )
        })
    };
    ok!(urVirtualMemMap(context, at[0], page, physical[0], 0, UR_VIRTUAL_MEM_ACCESS_FLAG_NONE));
    ok!(urVirtualMemMap(context, at[1], page, physical[1], 0, READ_ONLY));
    assert_eq!(modes(), [UR_VIRTUAL_MEM_ACCESS_FLAG_NONE, READ_ONLY]);
    ok!(urVirtualMemSetAccess(context, at[0], 2 * page, READ_WRITE));
    ok!(urVirtualMemSetAccess(context, at[0], page, READ_ONLY));
    assert_eq!(modes(), [READ_ONLY, READ_WRITE]);
    ok!(urVirtualMemUnmap(context, at[0], 2 * page));
}

fn mistakes_are_refused(rig: &Rig) {
    const VALUE: ur_result_t = UR_RESULT_ERROR_INVALID_VALUE;
    const SIZE: ur_result_t = UR_RESULT_ERROR_INVALID_SIZE;
    let ((page, at, [memory, _]), context) = (pages(rig), rig.context);
    refused!(SIZE, urPhysicalMemCreate(context, rig.device, page + 1, null(), &mut null_mut()));
    refused!(SIZE, urVirtualMemMap(context, at[0], 2 * page, memory, 0, READ_WRITE));
    refused!(
        VALUE,
        urVirtualMemMap(context, at[2].wrapping_byte_add(page), page, memory, 0, READ_WRITE)
    );
    refused!(
        UR_RESULT_ERROR_INVALID_ENUMERATION,
        urVirtualMemMap(context, at[0], page, memory, 0, 1 << 9)
    );
    ok!(urVirtualMemMap(context, at[1], page, memory, 0, READ_WRITE));
    refused!(VALUE, urVirtualMemMap(context, at[1], page, memory, 0, READ_WRITE));
    refused!(VALUE, urVirtualMemFree(context, at[0], 3 * page));
    refused!(VALUE, urVirtualMemUnmap(context, at[1], 2 * page));
    refused!(VALUE, urVirtualMemSetAccess(context, at[0], 2 * page, READ_WRITE));
    ok!(urVirtualMemUnmap(context, at[1], page));
}
