//! Virtual memory.

use urtick_driver::{Address, Protection, Result, VirtualMemory, call, fetch};

use crate::api::Api;
use crate::sys::*;
use crate::{CudaDriver, pointer};

/// Memory without an address.
pub struct Physical {
    api: &'static Api,
    raw: CUmemGenericAllocationHandle,
}

impl Drop for Physical {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and belongs to no context.
        unsafe { (self.api.cuMemRelease)(self.raw) };
    }
}

impl CudaDriver {
    fn location(&self) -> CUmemLocation {
        CUmemLocation { type_: CU_MEM_LOCATION_TYPE_DEVICE, id: self.device }
    }

    fn physical_properties(&self) -> CUmemAllocationProp {
        CUmemAllocationProp {
            type_: CU_MEM_ALLOCATION_TYPE_PINNED,
            location: self.location(),
            ..Default::default()
        }
    }
}

impl VirtualMemory for CudaDriver {
    type Physical = Physical;

    fn granularity(&self) -> Result<[usize; 2]> {
        let properties = self.physical_properties();
        let ask = |which| {
            // SAFETY: the answer is a size.
            self.with(|api| unsafe {
                fetch!(api, cuMemGetAllocationGranularity(&properties, which))
            })
        };
        Ok([ask(CU_MEM_ALLOC_GRANULARITY_MINIMUM)?, ask(CU_MEM_ALLOC_GRANULARITY_RECOMMENDED)?])
    }

    fn reserve(&self, hint: Address, bytes: usize) -> Result<Address> {
        // SAFETY: the answer is an address.
        let first = self
            .with(|api| unsafe { fetch!(api, cuMemAddressReserve(bytes, 0, pointer(hint), 0)) });
        first.map(|first| Address(first as usize))
    }

    unsafe fn unreserve(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it is a whole reservation.
        self.with(|api| unsafe { call!(api, cuMemAddressFree(pointer(address), bytes)) })
    }

    fn create_physical(&self, bytes: usize) -> Result<Physical> {
        let properties = self.physical_properties();
        // SAFETY: the answer is a handle.
        let raw = self.with(|api| unsafe { fetch!(api, cuMemCreate(bytes, &properties, 0)) })?;
        Ok(Physical { api: self.api, raw })
    }

    unsafe fn map(
        &self,
        address: Address,
        bytes: usize,
        memory: &Physical,
        offset: usize,
    ) -> Result<()> {
        // SAFETY: the addresses are reserved, and the memory is live.
        self.with(|api| unsafe {
            call!(api, cuMemMap(pointer(address), bytes, offset, memory.raw, 0))
        })
    }

    unsafe fn unmap(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it is a whole mapping that nothing uses.
        self.with(|api| unsafe { call!(api, cuMemUnmap(pointer(address), bytes)) })
    }

    unsafe fn protect(
        &self,
        address: Address,
        bytes: usize,
        user: &Self,
        protection: Protection,
    ) -> Result<()> {
        let flags = match protection {
            Protection::NoAccess => CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Protection::ReadOnly => CU_MEM_ACCESS_FLAGS_PROT_READ,
            Protection::ReadWrite => CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        };
        let access = CUmemAccessDesc { location: user.location(), flags };
        // SAFETY: the addresses are mapped, and there is one description.
        self.with(|api| unsafe { call!(api, cuMemSetAccess(pointer(address), bytes, &access, 1)) })
    }
}
