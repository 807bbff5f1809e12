//! The faults of HIP's copies, fills and questions about memory.

use urtick_driver::{Address, Result, Rows, StridedFill, ask, fetch};

use super::without_last_error;
use crate::HipDriver;
use crate::api::{Api, Version};
use crate::memory::pointer_attributes;
use crate::sys::*;

/// Which fills of the memory at an address should have gaps. Without them, the runtime writes a wide
/// pattern once and doubles it by copies.
///
/// | Memory | Function | Fault | So |
/// |---|---|---|---|
/// | managed | `hipMemcpyAsync` | Between two such ranges, the call waits for the stream and copies on the host. | strided bytes |
/// | pinned | `hipMemset2DAsync` | The call ignores the pitch. | copies |
/// | device | | | copies, since strided bytes go over the whole range once for each byte |
///
/// Both faults were seen in 6.3.3.
pub(crate) fn strided_fill_at(api: &Api, address: Address) -> StridedFill {
    match pointer_attributes(api, address) {
        Ok(attributes) if attributes.isManaged != 0 => StridedFill::Bytes,
        _ => StridedFill::Never,
    }
}

/// The kind to give a copy of rows.
///
/// - **Function:** `hipMemcpy2DAsync` and `hipGraphAddMemcpyNode`, with `hipMemcpyDefault`.
/// - **Fault:** an address's offset in its allocation is added twice.
/// - **When:** the memory is pinned or managed. Seen in 6.0.2, and not in 6.1.0.
///
/// HIP treats any memory that it knows as device memory in such a copy, so that is what it is told.
pub(crate) fn pitched_copy_kind(driver: &HipDriver, rows: &Rows) -> Result<hipMemcpyKind> {
    if driver.version >= Version::new(6, 1) {
        return Ok(hipMemcpyDefault);
    }
    let is_known = |address| {
        let attributes = pointer_attributes(driver.api(), address)?;
        Ok(attributes.type_ != hipMemoryTypeUnregistered)
    };
    Ok(match (is_known(rows.from)?, is_known(rows.to)?) {
        (true, true) => hipMemcpyDeviceToDevice,
        (true, false) => hipMemcpyDeviceToHost,
        (false, true) => hipMemcpyHostToDevice,
        (false, false) => hipMemcpyHostToHost,
    })
}

/// Splits the address of the linear end of a copy with an array into a pointer and an offset.
///
/// - **Function:** `hipDrvMemcpy3DAsync`, between an array and device memory.
/// - **Fault:** the pointer's offset in its allocation is ignored.
/// - **When:** seen in 6.0.2, and not in 6.1.0.
pub(crate) fn split_linear_end(driver: &HipDriver, first: Address) -> Result<(Address, usize)> {
    if driver.version >= Version::new(6, 1)
        || pointer_attributes(driver.api(), first)?.type_ == hipMemoryTypeUnregistered
    {
        return Ok((first, 0));
    }
    // HIP gives null for memory that was only pinned, and gets that memory's offset right.
    let (base, _) = allocation_range(driver.api(), first)?;
    Ok(if base.0 == 0 { (first, 0) } else { (base, first.0 - base.0) })
}

/// The free bytes of the current device. If HIP cannot tell, that is 0, as with upstream's adapter.
///
/// - **Function:** `hipMemGetInfo`.
/// - **Fault:** the call fails with `hipErrorInvalidValue`.
/// - **When:** HSA does not know how much is free, which upstream's adapter reports of gfx1031.
pub(crate) fn free_memory(api: &Api) -> Result<u64> {
    let mut free = 0;
    let mut total = 0;
    // SAFETY: HIP only writes two sizes.
    let is_known = without_last_error(api, || unsafe {
        ask!(api, hipErrorInvalidValue, hipMemGetInfo(&mut free, &mut total))
    })?;
    Ok(if is_known { free as u64 } else { 0 })
}

/// The first byte and the size of the allocation that an address lies in.
///
/// - **Function:** `hipPointerGetAttribute`, asked for the range's size.
/// - **Fault:** the call writes only 32 bits. `hipMemGetAddressRange` gives the whole size.
/// - **When:** the allocation has 4 GiB or more. Seen in 6.3.3.
pub(crate) fn allocation_range(api: &Api, address: Address) -> Result<(Address, usize)> {
    let mut size = 0;
    // SAFETY: HIP only looks the address up, and writes an address and a size.
    let first = unsafe { fetch!(api, hipMemGetAddressRange(&mut size, address.as_ptr())) }?;
    Ok((Address::of(first), size))
}
