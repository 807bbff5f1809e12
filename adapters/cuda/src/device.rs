//! A GPU's identity, limits and features. None of these queries needs a context.

use std::ffi::CStr;

use urtick_driver::{Capabilities, DeviceInfo, Result, call, fetch};

use crate::api::Api;
use crate::sys::*;

/// Every GPU takes 4096 bytes of arguments, of which the global offset may need 12 and 4 of padding.
const MAX_ARGUMENT_BYTES: usize = 4080;

/// The driver has no attribute for the size of a cache line.
const CACHE_LINE_BYTES: u32 = 128;

pub(crate) fn describe(api: &Api, device: CUdevice) -> Result<DeviceInfo> {
    let gpu = Gpu { api, device };
    let major = gpu.number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?;
    let minor = gpu.number(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?;

    let mut info = DeviceInfo::default();
    info.architecture = format!("{major}.{minor}");
    info.name = gpu.name()?;
    info.uuid = Some(gpu.uuid()?);
    info.global_memory = gpu.total_memory()?;
    info.pci = Some([
        gpu.number(CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID)?,
        gpu.number(CU_DEVICE_ATTRIBUTE_PCI_BUS_ID)?,
        gpu.number(CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID)?,
    ]);
    gpu.read_speeds(&mut info)?;
    gpu.read_limits(&mut info)?;
    info.can = gpu.capabilities(major, minor)?;
    Ok(info)
}

pub(crate) fn read_attribute(api: &Api, device: CUdevice, name: CUdevice_attribute) -> Result<u32> {
    // SAFETY: the driver only writes an `int`.
    let value = unsafe { fetch!(api, cuDeviceGetAttribute(name, device)) }?;
    Ok(value as u32)
}

/// A device to query.
struct Gpu<'a> {
    api: &'a Api,
    device: CUdevice,
}

impl Gpu<'_> {
    fn name(&self) -> Result<String> {
        const MAX_LENGTH: i32 = 255;
        let mut name = [0_u8; MAX_LENGTH as usize + 1];
        let buffer = name.as_mut_ptr().cast();
        // SAFETY: the buffer has room for more than `MAX_LENGTH` bytes.
        unsafe { call!(self.api, cuDeviceGetName(buffer, MAX_LENGTH, self.device)) }?;
        Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into())
    }

    fn uuid(&self) -> Result<[u8; 16]> {
        // SAFETY: the driver only writes a `CUuuid`, which is plain bytes.
        let uuid = unsafe { fetch!(self.api, cuDeviceGetUuid_v2(self.device)) }?;
        Ok(uuid.bytes.map(|byte| byte as u8))
    }

    fn total_memory(&self) -> Result<u64> {
        // SAFETY: the driver only writes a size.
        let bytes = unsafe { fetch!(self.api, cuDeviceTotalMem_v2(self.device)) }?;
        Ok(bytes as u64)
    }

    fn read_speeds(&self, info: &mut DeviceInfo) -> Result<()> {
        info.compute_units = self.number(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?;
        let clock_khz = self.number(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)?;
        let memory_clock_khz = self.number(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE)?;
        let bus_bits = self.number(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)?;
        info.clock_mhz = clock_khz / 1000;
        info.memory_bus = Some((memory_clock_khz / 1000, bus_bits));
        Ok(())
    }

    fn read_limits(&self, info: &mut DeviceInfo) -> Result<()> {
        info.max_group_size = self.size(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK)?;
        info.max_group_shape = self.shape(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X)?;
        info.max_groups = self.shape(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X)?;
        info.sub_group_size = self.size(CU_DEVICE_ATTRIBUTE_WARP_SIZE)?;
        info.group_registers = Some(self.number(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK)?);
        info.registers_limit_groups = true;

        // A launch opts in to the larger amount of shared memory when it needs to.
        let opted_in = self.size(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
        let by_default = self.size(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK)?;
        info.local_memory = opted_in.max(by_default);

        info.constant_memory = self.number(CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY)?.into();
        info.cache_size = self.number(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into();
        info.cache_line = CACHE_LINE_BYTES;
        info.max_argument_bytes = MAX_ARGUMENT_BYTES;
        Ok(())
    }

    /// The features of a GPU whose compute capability is `major.minor`.
    fn capabilities(&self, major: u32, minor: u32) -> Result<Capabilities> {
        let mut can = Capabilities::default();
        can.ecc = self.flag(CU_DEVICE_ATTRIBUTE_ECC_ENABLED)?;
        can.integrated = self.flag(CU_DEVICE_ATTRIBUTE_INTEGRATED)?;
        can.shared_memory = self.flag(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY)?;
        can.concurrent_shared_memory = self.flag(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)?;
        can.system_memory = self.flag(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)?;
        can.host_atomics = self.flag(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED)?;
        can.cooperative_launch = self.flag(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH)?;
        can.virtual_memory = self.flag(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)?;
        // Drivers before CUDA 11.8 have no clusters, and fail when asked for the attribute.
        can.cluster_launch = self.flag(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH).unwrap_or(false);
        // Drivers before CUDA 12.0 lack this attribute, and on Linux have the feature.
        can.inter_process = self.flag(CU_DEVICE_ATTRIBUTE_IPC_EVENT_SUPPORTED).unwrap_or(true);
        can.globals = true;
        can.stream_capture = true;
        can.fp16 = (major, minor) >= (5, 3);
        can.atomic64 = major >= 6;
        can.strong_atomics = major >= 7;
        can.independent_sub_groups = major >= 7;
        can.async_barrier = major >= 8;
        Ok(can)
    }

    fn number(&self, attribute: CUdevice_attribute) -> Result<u32> {
        read_attribute(self.api, self.device, attribute)
    }

    fn size(&self, attribute: CUdevice_attribute) -> Result<usize> {
        Ok(self.number(attribute)? as usize)
    }

    fn flag(&self, attribute: CUdevice_attribute) -> Result<bool> {
        Ok(self.number(attribute)? != 0)
    }

    /// A limit in three dimensions. The attributes for y and z have the numbers after that for x.
    fn shape(&self, x: CUdevice_attribute) -> Result<[usize; 3]> {
        Ok([self.size(x)?, self.size(x + 1)?, self.size(x + 2)?])
    }
}
