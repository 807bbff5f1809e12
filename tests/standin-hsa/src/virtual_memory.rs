//! Virtual memory, in the host's pages. Whatever is mapped can be read and written.

use std::fs::File;
use std::sync::LazyLock;

use urtick_driver::{Address, Driver, Protection, Result, VirtualMemory};
use urtick_host::HostDriver;

use crate::sys::*;
use crate::{Answer, OK};

static HOST: LazyLock<HostDriver> =
    LazyLock::new(|| HostDriver::discover().expect("there is a host").devices.remove(0));

fn status(result: Result<()>) -> hsa_status_t {
    result.map_or(HSA_STATUS_ERROR, |()| OK)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_reserve(
    answer: Answer,
    size: usize,
    hint: usize,
) -> hsa_status_t {
    HOST.reserve(Address(hint), size).map_or(HSA_STATUS_ERROR, |first| answer.put(first.0))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_address_free(first: usize, size: usize) -> hsa_status_t {
    // SAFETY: HIP passes a whole reservation.
    status(unsafe { HOST.unreserve(Address(first), size) })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_create(
    _pool: u64,
    size: usize,
    _kind: u32,
    _flags: u64,
    answer: Answer,
) -> hsa_status_t {
    HOST.create_physical(size).map_or(HSA_STATUS_ERROR, |file| answer.put(Box::new(file)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_handle_release(_memory: Box<File>) -> hsa_status_t {
    OK
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_map(
    first: usize,
    size: usize,
    offset: usize,
    memory: &File,
) -> hsa_status_t {
    // SAFETY: HIP passes reserved addresses.
    status(unsafe {
        HOST.map(Address(first), size, memory, offset)
            .and_then(|()| HOST.protect(Address(first), size, &HOST, Protection::ReadWrite))
    })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_unmap(first: usize, size: usize) -> hsa_status_t {
    // SAFETY: HIP passes a whole mapping.
    status(unsafe { HOST.unmap(Address(first), size) })
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_vmem_set_access() -> hsa_status_t {
    OK
}
