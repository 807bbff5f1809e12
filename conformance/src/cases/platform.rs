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
    references_are_counted,
    the_image_for_the_device_is_selected,
];

/// # Safety
/// The pointer is to a whole table.
unsafe fn slots<'a>(table: *const Dispatch) -> &'a [usize] {
    // SAFETY: a table is an array of pointers.
    unsafe { std::slice::from_raw_parts(table.cast(), size_of::<Dispatch>() / size_of::<usize>()) }
}

/// The loader answers `UNINITIALIZED` for a null slot, which tells a user nothing.
fn every_slot_is_filled(_: &Rig) {
    // SAFETY: it is our own.
    let empty = unsafe { slots(api::dispatch()) }.iter().filter(|&&slot| slot == 0).count();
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
    for (index, handle) in handles.into_iter().enumerate() {
        // SAFETY: UR has every handle begin with a pointer to its adapter's table.
        let same =
            unsafe { slots(handle.cast::<*const Dispatch>().read()) == slots(api::dispatch()) };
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
