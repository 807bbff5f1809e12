//! What a GPU is.

use std::ffi::{c_char, c_int};
use std::time::Duration;

use urtick_driver::{DeviceInfo, Result, fetch};

use crate::api::Api;
use crate::sys::*;

fn text(characters: &[c_char]) -> String {
    let bytes: Vec<_> = characters.iter().map(|&it| it as u8).take_while(|&it| it != 0).collect();
    String::from_utf8_lossy(&bytes).into()
}

pub(crate) fn describe(api: &Api, ordinal: c_int) -> Result<DeviceInfo> {
    // SAFETY: the answer has the type that the function writes. The name without `R0600` is
    // exported too, but fills HIP 5's struct.
    let it = unsafe { fetch!(api, hipGetDevicePropertiesR0600(ordinal)) }?;
    let attribute = |name| {
        // SAFETY: the answer is an `int`.
        unsafe { api.probe(|| fetch!(api, hipDeviceGetAttribute(name, ordinal))) }.unwrap_or(0)
    };
    let wall_clock_khz = attribute(hipDeviceAttributeWallClockRate);
    let mut info = DeviceInfo::default();
    // Such as `gfx90a:sramecc+:xnack-`, which SYCL parses.
    info.architecture = text(&it.gcnArchName);
    info.name = text(if it.name[0] == 0 { &it.gcnArchName } else { &it.name });
    info.uuid = Some(it.uuid.bytes.map(|byte| byte as u8));
    info.pci = Some([it.pciDomainID, it.pciBusID, it.pciDeviceID].map(|id| id as u32));
    info.compute_units = it.multiProcessorCount as u32;
    info.clock_mhz = it.clockRate as u32 / 1000;
    info.memory_bus = Some((it.memoryClockRate as u32 / 1000, it.memoryBusWidth as u32));
    info.max_group_size = it.maxThreadsPerBlock as usize;
    info.max_group_shape = it.maxThreadsDim.map(|size| size as usize);
    info.max_groups = it.maxGridSize.map(|count| count as usize);
    info.sub_group_size = it.warpSize as usize;
    info.group_registers = Some(it.regsPerBlock as u32);
    info.local_memory = it.sharedMemPerBlock;
    info.global_memory = it.totalGlobalMem as u64;
    info.constant_memory = it.totalConstMem as u64;
    info.cache_size = it.l2CacheSize as u64;
    info.cache_line = 64;
    // Of the 4096 bytes, HIP's hidden arguments take 256 and the global offset 16.
    info.max_argument_bytes = 3824;
    info.timer_resolution =
        (wall_clock_khz > 0).then(|| Duration::from_millis(1) / wall_clock_khz as u32);
    info.can.ecc = it.ECCEnabled != 0;
    info.can.integrated = it.integrated != 0;
    // Where pages cannot migrate, HIP gives pinned host memory instead.
    info.can.shared_memory = true;
    info.can.concurrent_shared_memory = it.concurrentManagedAccess != 0;
    info.can.system_memory = it.pageableMemoryAccess != 0;
    info.can.host_atomics = it.hostNativeAtomicSupported != 0;
    info.can.cooperative_launch = it.cooperativeLaunch != 0;
    info.can.virtual_memory = attribute(hipDeviceAttributeVirtualMemoryManagementSupported) != 0;
    info.can.globals = true;
    info.can.atomic64 = true;
    info.can.fp16 = true;
    Ok(info)
}
