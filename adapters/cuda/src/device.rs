//! What a GPU is. None of this needs a context.

use std::ffi::CStr;

use urtick_driver::{DeviceInfo, Result, call, fetch};

use crate::api::Api;
use crate::sys::*;

pub(crate) fn describe(api: &Api, device: CUdevice) -> Result<DeviceInfo> {
    // SAFETY: the answer is an `int`.
    let number =
        |name| unsafe { fetch!(api, cuDeviceGetAttribute(name, device)) }.map(|n| n as u32);
    let size = |name| number(name).map(|value| value as usize);
    let flag = |name| number(name).map(|value| value != 0);
    let shape = |x| Ok::<_, urtick_driver::Error>([size(x)?, size(x + 1)?, size(x + 2)?]);
    let major = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;

    let mut info = DeviceInfo::default();
    let mut name = [0_u8; 256];
    // SAFETY: each answer has the type that the function writes, and the name has room for 255.
    unsafe {
        call!(api, cuDeviceGetName(name.as_mut_ptr().cast(), 255, device))?;
        info.uuid = Some(fetch!(api, cuDeviceGetUuid_v2(device))?.bytes.map(|byte| byte as u8));
        info.global_memory = fetch!(api, cuDeviceTotalMem_v2(device))? as u64;
    }
    info.name = CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into();
    info.architecture = format!("{major}.{minor}");
    info.pci = Some([
        number(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        number(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
        number(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
    ]);
    info.compute_units = number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
    info.clock_mhz = number(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)? / 1000;
    info.memory_bus = Some((
        number(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)? / 1000,
        number(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?,
    ));
    info.max_group_size = size(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
    info.max_group_shape = shape(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?;
    info.max_groups = shape(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?;
    info.sub_group_size = size(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
    info.group_registers = Some(number(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?);
    info.local_memory = size(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?
        .max(size(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?);
    info.constant_memory = number(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY)?.into();
    info.cache_size = number(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into();
    info.cache_line = 128;
    // Every GPU takes 4096 bytes, of which the global offset may need 12 and their padding.
    info.max_argument_bytes = 4080;
    info.can.ecc = flag(CU_DEVICE_ATTRIBUTE_ECC_ENABLED)?;
    info.can.integrated = flag(CU_DEVICE_ATTRIBUTE_INTEGRATED)?;
    info.can.shared_memory = flag(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)?;
    info.can.concurrent_shared_memory = flag(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?;
    info.can.system_memory = flag(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?;
    info.can.host_atomics = flag(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED)?;
    info.can.cooperative_launch = flag(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)?;
    info.can.virtual_memory = flag(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?;
    // Drivers before 11.8 do not know this attribute.
    info.can.cluster_launch = flag(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH).unwrap_or(false);
    info.can.globals = true;
    info.can.fp16 = (major, minor) >= (5, 3);
    info.can.atomic64 = major >= 6;
    info.can.strong_atomics = major >= 7;
    info.can.independent_sub_groups = major >= 7;
    info.can.async_barrier = major >= 8;
    Ok(info)
}
