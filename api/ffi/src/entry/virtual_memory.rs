//! Virtual memory, and the physical memory that is mapped to it.

use rt::Protection;

use super::context::Context;
use super::device::Device;
use super::prelude::*;

pub(crate) struct Physical<D: Driver> {
    inner: Arc<rt::PhysicalMemory<D>>,
    context: Shared<Context<D>>,
    flags: ur_physical_mem_flags_t,
}
object!(Physical, ur_physical_mem_handle_t_, UR_RESULT_ERROR_INVALID_MEM_OBJECT);

/// The most permissive first.
const PROTECTIONS: [(Protection, ur_virtual_mem_access_flags_t); 3] = [
    (Protection::ReadWrite, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_WRITE),
    (Protection::ReadOnly, UR_VIRTUAL_MEM_ACCESS_FLAG_READ_ONLY),
    (Protection::NoAccess, UR_VIRTUAL_MEM_ACCESS_FLAG_NONE),
];

take!([] Protection = |flags: ur_virtual_mem_access_flags_t| {
    check_flags("access flags", flags.0, UR_VIRTUAL_MEM_ACCESS_FLAGS_MASK)?;
    PROTECTIONS.iter().find(|(_, flag)| flags.0 & flag != 0).map_or(Protection::NoAccess, |it| it.0)
});

impl<D: Driver> Api<D> {
    pub fn urVirtualMemGranularityGetInfo(
        context: Lent<Context<D>>,
        device: Option<Lent<Device<D>>>,
        _: usize,
        name: u32,
        info: Info,
    ) -> Result {
        let [least, recommended] =
            device.as_ref().map_or(context.inner.any_device(), |it| it.inner()).granularity()?;
        match name {
            UR_VIRTUAL_MEM_GRANULARITY_INFO_MINIMUM => info.value(least),
            UR_VIRTUAL_MEM_GRANULARITY_INFO_RECOMMENDED => info.value(recommended),
            _ => Err(Failure::unknown("granularity query", name)),
        }
    }

    pub fn urVirtualMemReserve(
        context: Lent<Context<D>>,
        hint: Option<Address>,
        size: usize,
        out: Out<*mut c_void>,
    ) -> Result {
        out.put(context.addresses.reserve(hint.unwrap_or_default(), size)?.as_ptr())
    }

    pub fn urVirtualMemFree(context: Lent<Context<D>>, first: Address, size: usize) -> Result {
        Ok(context.addresses.free(first, size)?)
    }

    pub fn urVirtualMemMap(
        context: Lent<Context<D>>,
        first: Address,
        size: usize,
        memory: Lent<Physical<D>>,
        offset: usize,
        protection: Protection,
    ) -> Result {
        Ok(context.addresses.map(first, size, &memory.inner, offset, protection)?)
    }

    pub fn urVirtualMemUnmap(context: Lent<Context<D>>, first: Address, size: usize) -> Result {
        Ok(context.addresses.unmap(first, size)?)
    }

    pub fn urVirtualMemSetAccess(
        context: Lent<Context<D>>,
        first: Address,
        size: usize,
        protection: Protection,
    ) -> Result {
        Ok(context.addresses.protect(first, size, protection)?)
    }

    pub fn urVirtualMemGetInfo(
        context: Lent<Context<D>>,
        first: Address,
        size: usize,
        name: u32,
        info: Info,
    ) -> Result {
        if name != UR_VIRTUAL_MEM_INFO_ACCESS_MODE {
            return Err(Failure::unknown("virtual memory query", name));
        }
        let protection = context.addresses.protection(first, size)?;
        info.value(PROTECTIONS.iter().find(|it| it.0 == protection).map_or(0, |it| it.1))
    }

    pub fn urPhysicalMemCreate(
        context: Lent<Context<D>>,
        device: Lent<Device<D>>,
        size: usize,
        properties: Option<&ur_physical_mem_properties_t>,
        out: Out<ur_physical_mem_handle_t>,
    ) -> Result {
        let (flags, constants) = (properties.map_or(0, |it| it.flags), &release().constants);
        check_flags(
            "physical memory flags",
            flags,
            constants.UR_PHYSICAL_MEM_FLAGS_MASK.unwrap_or(0),
        )?;
        // The flag for other processes only permits. It is asking for a handle that is refused.
        let inner = Arc::new(rt::PhysicalMemory::new(&context.inner, device.inner(), size)?);
        out.put(Handle::create(Physical { inner, context: context.share(), flags }))
    }

    pub fn urPhysicalMemRetain(memory: Lent<Physical<D>>) -> Result {
        memory.retain()
    }

    pub fn urPhysicalMemRelease(memory: Released<Physical<D>>) -> Result {
        memory.release()
    }

    pub fn urPhysicalMemGetInfo(memory: Lent<Physical<D>>, name: u32, info: Info) -> Result {
        match name {
            UR_PHYSICAL_MEM_INFO_CONTEXT => info.value(memory.context.raw()),
            UR_PHYSICAL_MEM_INFO_DEVICE => info.value(Device::handle_of(memory.inner.device())),
            UR_PHYSICAL_MEM_INFO_SIZE => info.value(memory.inner.size()),
            UR_PHYSICAL_MEM_INFO_PROPERTIES => info.value(ur_physical_mem_properties_t {
                stype: UR_STRUCTURE_TYPE_PHYSICAL_MEM_PROPERTIES,
                pNext: std::ptr::null_mut(),
                flags: memory.flags,
            }),
            UR_PHYSICAL_MEM_INFO_REFERENCE_COUNT => info.value(memory.count()),
            _ => Err(Failure::unknown("physical memory query", name)),
        }
    }
}
