//! The adapter, its platform, devices and contexts, and what all handles have in common.

use std::ffi::c_void;

use super::prelude::*;

cases![
    every_slot_is_filled,
    handles_lead_to_the_whole_table,
    the_platform_describes_itself,
    devices_are_listed_by_type,
    the_device_has_sane_limits,
    every_required_device_query_is_answered,
    a_context_knows_its_devices,
    device_queries_are_the_releases_own,
    what_is_not_supported_is_said_to_be_so,
    a_contexts_deleters_run_when_it_goes,
    references_are_counted,
    the_image_for_the_device_is_selected,
];

fn addresses(slots: &[Slot]) -> Vec<usize> {
    slots.iter().map(|slot| slot.map_or(0, |function| function as usize)).collect()
}

/// The loader answers `UNINITIALIZED` for a null slot, which tells a user nothing.
fn every_slot_is_filled(_: &Rig) {
    let empty = api::loaded().table.iter().filter(|slot| slot.is_none()).count();
    assert_eq!(empty, 0, "some slots are null");
}

/// The loader calls through this word, but only when two adapters are loaded.
fn handles_lead_to_the_whole_table(rig: &Rig) {
    let (queue, buffer) = (rig.queue(IN_ORDER), rig.buffer(&[0_u8]));
    let event = queue.barrier(&[]);
    let handles: [*mut c_void; 9] = [
        api::adapter().cast(),
        rig.platform.cast(),
        rig.device.cast(),
        rig.context.cast(),
        queue.0.cast(),
        event.0.cast(),
        buffer.cast(),
        rig.program().cast(),
        rig.kernel(c"mix").0.cast(),
    ];
    let table = &api::loaded().table;
    for (index, handle) in handles.into_iter().enumerate() {
        // SAFETY: UR has every handle begin with a pointer to its adapter's table.
        let own =
            unsafe { std::slice::from_raw_parts(handle.cast::<*const Slot>().read(), table.len()) };
        let same = addresses(own) == addresses(table);
        assert!(same, "the table of handle {index} is not what the getters gave");
    }
}

fn the_platform_describes_itself(rig: &Rig) {
    for name in [UR_PLATFORM_INFO_NAME, UR_PLATFORM_INFO_VENDOR_NAME, UR_PLATFORM_INFO_VERSION] {
        assert_ne!(text!(urPlatformGetInfo(rig.platform, name)), "");
    }
    assert_eq!(
        info!(u32, urAdapterGetInfo(api::adapter(), UR_ADAPTER_INFO_BACKEND)),
        rig.backend()
    );
    assert_eq!(
        info!(ur_adapter_handle_t, urPlatformGetInfo(rig.platform, UR_PLATFORM_INFO_ADAPTER)),
        api::adapter()
    );
    let version: u32 = get!(urPlatformGetApiVersion(rig.platform));
    assert_eq!(version, UR_API_VERSION_0_12);
}

fn devices_are_listed_by_type(rig: &Rig) {
    let own = info!(u32, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_TYPE));
    for kind in [UR_DEVICE_TYPE_GPU, UR_DEVICE_TYPE_CPU, UR_DEVICE_TYPE_FPGA] {
        let count: u32 = get!(urDeviceGet(rig.platform, kind, 0, null_mut()));
        assert_eq!(count as usize, if kind == own { rig.devices.len() } else { 0 });
    }
    assert_eq!(
        info!(ur_platform_handle_t, urDeviceGetInfo(rig.device, UR_DEVICE_INFO_PLATFORM)),
        rig.platform
    );
}

fn the_device_has_sane_limits(rig: &Rig) {
    let device = rig.device;
    assert_ne!(text!(urDeviceGetInfo(device, UR_DEVICE_INFO_NAME)), "");
    assert!(info!(u32, urDeviceGetInfo(device, UR_DEVICE_INFO_MAX_COMPUTE_UNITS)) > 0);
    let group = info!(usize, urDeviceGetInfo(device, UR_DEVICE_INFO_MAX_WORK_GROUP_SIZE));
    let shape = info!([usize; 3], urDeviceGetInfo(device, UR_DEVICE_INFO_MAX_WORK_ITEM_SIZES));
    assert!(shape.iter().all(|size| (1..=group).contains(size)), "{shape:?} and {group}");
    let memory = info!(u64, urDeviceGetInfo(device, UR_DEVICE_INFO_GLOBAL_MEM_SIZE));
    for name in [UR_DEVICE_INFO_MAX_MEM_ALLOC_SIZE, UR_DEVICE_INFO_GLOBAL_MEM_FREE] {
        assert!((1..=memory).contains(&info!(u64, urDeviceGetInfo(device, name))));
    }
    assert!(info!(u64, urDeviceGetInfo(device, UR_DEVICE_INFO_LOCAL_MEM_SIZE)) >= 32 << 10);
    assert_eq!(
        info!(u8, urDeviceGetInfo(device, UR_DEVICE_INFO_TIMESTAMP_RECORDING_SUPPORT_EXP)),
        1
    );
}

fn every_required_device_query_is_answered(rig: &Rig) {
    let is_optional = |name| {
        matches!(
            name,
            UR_DEVICE_INFO_DEVICE_ID
                | UR_DEVICE_INFO_MEMORY_CLOCK_RATE
                | UR_DEVICE_INFO_UUID..=UR_DEVICE_INFO_MAX_MEMORY_BANDWIDTH
                | UR_DEVICE_INFO_BFLOAT16
                | UR_DEVICE_INFO_MEMORY_BUS_WIDTH
                | UR_DEVICE_INFO_MAX_REGISTERS_PER_WORK_GROUP
                | UR_DEVICE_INFO_IP_VERSION
                | UR_DEVICE_INFO_COMPONENT_DEVICES
                | UR_DEVICE_INFO_COMPOSITE_DEVICE
                | UR_DEVICE_INFO_CURRENT_CLOCK_THROTTLE_REASONS..=UR_DEVICE_INFO_MAX_POWER_LIMIT
                | UR_DEVICE_INFO_LUID
                | UR_DEVICE_INFO_NODE_MASK
        )
    };
    let names = 0..=UR_DEVICE_INFO_NODE_MASK;
    let answers =
        |name| call!(urDeviceGetInfo(rig.device, name, 0, null_mut(), &mut 0)) == UR_RESULT_SUCCESS;
    let missing: Vec<_> = names.filter(|&name| !is_optional(name) && !answers(name)).collect();
    assert_eq!(missing, [], "these queries have no answer");
}

fn a_context_knows_its_devices(rig: &Rig) {
    let context = get!(urContextCreate(rig.devices.len() as u32, rig.devices.as_ptr(), null()));
    assert_eq!(
        list!(ur_device_handle_t, urContextGetInfo(context, UR_CONTEXT_INFO_DEVICES)),
        rig.devices
    );
    assert_eq!(
        info!(u32, urContextGetInfo(context, UR_CONTEXT_INFO_NUM_DEVICES)) as usize,
        rig.devices.len()
    );
    ok!(urContextRelease(context));
}

fn references_are_counted(rig: &Rig) {
    macro_rules! counted {
        ($handle:expr, $retain:ident, $release:ident, $query:ident, $name:ident) => {
            let handle = $handle;
            let before = info!(u32, $query(handle, $name));
            ok!($retain(handle));
            assert_eq!(info!(u32, $query(handle, $name)), before + 1, stringify!($retain));
            ok!($release(handle));
            assert_eq!(info!(u32, $query(handle, $name)), before, stringify!($release));
        };
    }
    let queue = rig.queue(IN_ORDER);
    let event = queue.barrier(&[]);
    counted!(
        api::adapter(),
        urAdapterRetain,
        urAdapterRelease,
        urAdapterGetInfo,
        UR_ADAPTER_INFO_REFERENCE_COUNT
    );
    counted!(
        rig.context,
        urContextRetain,
        urContextRelease,
        urContextGetInfo,
        UR_CONTEXT_INFO_REFERENCE_COUNT
    );
    counted!(queue.0, urQueueRetain, urQueueRelease, urQueueGetInfo, UR_QUEUE_INFO_REFERENCE_COUNT);
    counted!(event.0, urEventRetain, urEventRelease, urEventGetInfo, UR_EVENT_INFO_REFERENCE_COUNT);
    counted!(
        rig.buffer(&[0_u8]),
        urMemRetain,
        urMemRelease,
        urMemGetInfo,
        UR_MEM_INFO_REFERENCE_COUNT
    );
    counted!(
        rig.program(),
        urProgramRetain,
        urProgramRelease,
        urProgramGetInfo,
        UR_PROGRAM_INFO_REFERENCE_COUNT
    );
    counted!(
        rig.kernel(c"mix").0,
        urKernelRetain,
        urKernelRelease,
        urKernelGetInfo,
        UR_KERNEL_INFO_REFERENCE_COUNT
    );
}

fn the_image_for_the_device_is_selected(rig: &Rig) {
    let binaries =
        [c"spir64", c"nvptx64", c"amdgcn", c"urtick_host"].map(|target| ur_device_binary_t {
            stype: UR_STRUCTURE_TYPE_DEVICE_BINARY,
            pNext: null(),
            pDeviceTargetSpec: target.as_ptr(),
        });
    let index: u32 = get!(urDeviceSelectBinary(rig.device, binaries.as_ptr(), 4));
    let backends = [UR_BACKEND_OPENCL, UR_BACKEND_CUDA, UR_BACKEND_HIP, UR_BACKEND_NATIVE_CPU];
    assert_eq!(backends[index as usize], rig.backend());
    assert_eq!(
        call!(urDeviceSelectBinary(rig.device, binaries.as_ptr(), 1, &mut 0)),
        UR_RESULT_ERROR_INVALID_BINARY
    );
}

/// Number 133 is one query in 2026.1 and another in 2026.2.
fn device_queries_are_the_releases_own(rig: &Rig) {
    let own = api::loaded().release;
    for &name in RELEASES.iter().flat_map(|release| release.device_queries) {
        let result = call!(urDeviceGetInfo(rig.device, name, 0, null_mut(), &mut 0));
        assert_eq!(
            result == UR_RESULT_ERROR_INVALID_ENUMERATION,
            !own.device_queries.contains(&name),
            "{name}"
        );
    }
    if let Some(name) = own.constants.UR_DEVICE_INFO_XE_STACK_COUNT {
        refused!(
            UR_RESULT_ERROR_UNSUPPORTED_ENUMERATION,
            urDeviceGetInfo(rig.device, name, 0, null_mut(), &mut 0)
        );
    }
    if let Some(name) = own.constants.UR_DEVICE_INFO_MAX_WORK_GROUPS {
        let sides =
            info!([usize; 3], urDeviceGetInfo(rig.device, UR_DEVICE_INFO_MAX_WORK_GROUPS_3D));
        assert_eq!(
            info!(usize, urDeviceGetInfo(rig.device, name)),
            sides.into_iter().fold(1, usize::saturating_mul)
        );
    }
}

fn what_is_not_supported_is_said_to_be_so(rig: &Rig) {
    const CODE: ur_result_t = UR_RESULT_ERROR_UNSUPPORTED_FEATURE;
    let (context, says) = (rig.context, |name| info!(u8, urDeviceGetInfo(rig.device, name)) != 0);
    assert!(
        !says(UR_DEVICE_INFO_IMAGE_SUPPORT) && !says(UR_DEVICE_INFO_BINDLESS_IMAGES_SUPPORT_EXP)
    );
    refused!(CODE, urSamplerCreate(context, &Default::default(), &mut null_mut()));
    refused!(
        CODE,
        urMemImageCreate(
            context,
            1,
            &Default::default(),
            &Default::default(),
            null_mut(),
            &mut null_mut()
        )
    );
    if has!(urGraphCreateExp) {
        assert!(
            !says(UR_DEVICE_INFO_IPC_MEMORY_SUPPORT_EXP)
                && !says(UR_DEVICE_INFO_GRAPH_RECORD_AND_REPLAY_SUPPORT_EXP)
        );
        refused!(CODE, urGraphCreateExp(context, &mut null_mut()));
        refused!(CODE, urIPCGetMemHandleExp(context, rig.upload(&[0_u8]), &mut null_mut(), &mut 0));
    }
}

fn a_contexts_deleters_run_when_it_goes(rig: &Rig) {
    extern "C" fn count(calls: *mut c_void) {
        // SAFETY: it is the counter below.
        unsafe { *calls.cast::<u32>() += 1 };
    }
    let (calls, context) =
        (std::cell::Cell::new(0_u32), get!(urContextCreate(1, &rig.device, null())));
    (0..2).for_each(|_| {
        ok!(urContextSetExtendedDeleter(context, Some(count), calls.as_ptr().cast()))
    });
    assert_eq!(calls.get(), 0);
    ok!(urContextRelease(context));
    assert_eq!(calls.get(), 2);
}
