//! Virtual memory.

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, Protection, Result, VirtualMemory, call, fetch};

use crate::HipDriver;
use crate::context::Context;
use crate::sys::*;

type Physical = Owned<ihipMemGenericAllocationHandle, Context>;

impl HipDriver {
    fn location(&self) -> hipMemLocation {
        hipMemLocation { type_: hipMemLocationTypeDevice, id: self.context.ordinal }
    }

    fn physical_properties(&self) -> hipMemAllocationProp {
        hipMemAllocationProp {
            type_: hipMemAllocationTypePinned,
            location: self.location(),
            ..Default::default()
        }
    }
}

impl VirtualMemory for HipDriver {
    type Physical = Physical;

    fn granularity(&self) -> Result<[usize; 2]> {
        let properties = self.physical_properties();
        let ask = |which| {
            // SAFETY: the answer is a size.
            self.with(|api| unsafe {
                fetch!(api, hipMemGetAllocationGranularity(&properties, which))
            })
        };
        Ok([ask(hipMemAllocationGranularityMinimum)?, ask(hipMemAllocationGranularityRecommended)?])
    }

    fn reserve(&self, hint: Address, bytes: usize) -> Result<Address> {
        // SAFETY: the answer is an address.
        let first = self
            .with(|api| unsafe { fetch!(api, hipMemAddressReserve(bytes, 0, hint.as_ptr(), 0)) });
        first.map(|first| Address::of(first))
    }

    unsafe fn unreserve(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it is a whole reservation.
        self.with(|api| unsafe { call!(api, hipMemAddressFree(address.as_ptr(), bytes)) })
    }

    fn create_physical(&self, bytes: usize) -> Result<Physical> {
        let properties = self.physical_properties();
        // SAFETY: the handle is new, and `hipMemRelease` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(
                &self.context,
                fetch!(api, hipMemCreate(bytes, &properties, 0))?,
                api.hipMemRelease,
            ))
        })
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
            call!(api, hipMemMap(address.as_ptr(), bytes, offset, memory.raw(), 0))
        })
    }

    unsafe fn unmap(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it is a whole mapping that nothing uses.
        self.with(|api| unsafe { call!(api, hipMemUnmap(address.as_ptr(), bytes)) })
    }

    unsafe fn protect(
        &self,
        address: Address,
        bytes: usize,
        user: &Self,
        protection: Protection,
    ) -> Result<()> {
        let flags = match protection {
            Protection::NoAccess => hipMemAccessFlagsProtNone,
            Protection::ReadOnly => hipMemAccessFlagsProtRead,
            Protection::ReadWrite => hipMemAccessFlagsProtReadWrite,
        };
        let access = hipMemAccessDesc { location: user.location(), flags };
        // SAFETY: the addresses are mapped, and there is one description.
        self.with(|api| unsafe { call!(api, hipMemSetAccess(address.as_ptr(), bytes, &access, 1)) })
    }
}
