//! Virtual memory, in the host's pages.

use std::ffi::*;
use std::fs::File;

use urtick_cuda::sys::*;
use urtick_driver::{Address, MemoryKind, Protection, VirtualMemory};

use crate::memory::ALLOCATIONS;
use crate::state::*;

type Handle = CUmemGenericAllocationHandle;

fn check_pages(address: CUdeviceptr, size: usize) -> Result<Address> {
    let [page, _] = ran(engine()?.granularity())?;
    check(size > 0 && (address as usize | size).is_multiple_of(page), CUDA_ERROR_INVALID_VALUE)?;
    Ok(Address(address as usize))
}

fn check_location(CUmemLocation { type_, id }: CUmemLocation) -> Result {
    check(type_ == CU_MEM_LOCATION_TYPE_DEVICE && device(id).is_ok(), CUDA_ERROR_INVALID_VALUE)
}

pub fn cuMemGetAllocationGranularity(
    out: Out<usize>,
    properties: *const CUmemAllocationProp,
    which: c_uint,
) -> Result {
    check_location(read(properties)?.location)?;
    out.put(ran(engine()?.granularity())?[which as usize])
}

pub fn cuMemAddressReserve(
    out: Out<CUdeviceptr>,
    size: usize,
    _: usize,
    hint: CUdeviceptr,
    _: u64,
) -> Result {
    out.put(ran(engine()?.reserve(check_pages(hint, size)?, size))?.0 as CUdeviceptr)
}

pub fn cuMemAddressFree(address: CUdeviceptr, size: usize) -> Result {
    // SAFETY: the driver's caller passes a whole reservation.
    ran(unsafe { engine()?.unreserve(check_pages(address, size)?, size) })
}

pub fn cuMemCreate(
    out: Out<Handle>,
    size: usize,
    properties: *const CUmemAllocationProp,
    _: u64,
) -> Result {
    check_pages(0, size).and(check_location(read(properties)?.location))?;
    out.put(create::<_, ()>(ran(engine()?.create_physical(size))?)? as Handle)
}

pub fn cuMemRelease(handle: Handle) -> Result {
    destroy::<File, ()>(handle as _).map(drop)
}

pub fn cuMemMap(
    address: CUdeviceptr,
    size: usize,
    offset: usize,
    handle: Handle,
    _: u64,
) -> Result {
    let (address, (ordinal, memory)) =
        (check_pages(address, size)?, find::<File, ()>(handle as _)?);
    check(offset == 0, CUDA_ERROR_NOT_SUPPORTED)?;
    check(
        ALLOCATIONS.lock().insert(address.0, (size, MemoryKind::Device, ordinal)).is_none(),
        CUDA_ERROR_INVALID_VALUE,
    )?;
    // SAFETY: the driver's caller passes reserved addresses.
    ran(unsafe { engine()?.map(address, size, &memory, 0) })
}

pub fn cuMemUnmap(address: CUdeviceptr, size: usize) -> Result {
    let mapped = ALLOCATIONS.lock().remove(&(address as usize));
    check(mapped.is_some_and(|(whole, ..)| whole == size), CUDA_ERROR_INVALID_VALUE)?;
    // SAFETY: it is a whole mapping, and the driver's caller is done with it.
    ran(unsafe { engine()?.unmap(Address(address as usize), size) })
}

pub fn cuMemSetAccess(
    address: CUdeviceptr,
    size: usize,
    access: *const CUmemAccessDesc,
    count: usize,
) -> Result {
    let (access, engine) = (read(access)?, engine()?);
    check(count == 1, CUDA_ERROR_NOT_SUPPORTED).and(check_location(access.location))?;
    let protection = match access.flags {
        CU_MEM_ACCESS_FLAGS_PROT_NONE => Protection::NoAccess,
        CU_MEM_ACCESS_FLAGS_PROT_READ => Protection::ReadOnly,
        _ => Protection::ReadWrite,
    };
    // SAFETY: the driver's caller passes mapped addresses.
    ran(unsafe { engine.protect(check_pages(address, size)?, size, engine, protection) })
}
