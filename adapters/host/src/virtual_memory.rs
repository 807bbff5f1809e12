//! Virtual memory: anonymous files, mapped into reserved pages.

use std::ffi::c_int;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd};

use libc::{MAP_ANONYMOUS, MAP_FIXED, MAP_NORESERVE, MAP_PRIVATE, MAP_SHARED, PROT_NONE};
use urtick_driver::{Address, Protection, Result, VirtualMemory, error};

use crate::{HostDriver, device};

const RESERVED: c_int = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

fn check(succeeded: bool, function: &str) -> Result<()> {
    let failure = || error!(OutOfHostMemory, "{function} failed: {}", io::Error::last_os_error());
    succeeded.then_some(()).ok_or_else(failure)
}

/// Maps pages with no access.
///
/// # Safety
/// With `MAP_FIXED`, the addresses are ours to replace.
unsafe fn map(
    at: Address,
    bytes: usize,
    flags: c_int,
    file: c_int,
    offset: usize,
) -> Result<Address> {
    // SAFETY: as the caller promises.
    let first = unsafe { libc::mmap(at.as_ptr(), bytes, PROT_NONE, flags, file, offset as i64) };
    check(first != libc::MAP_FAILED, "mmap").map(|()| Address::of(first))
}

impl VirtualMemory for HostDriver {
    type Physical = File;

    fn granularity(&self) -> Result<[usize; 2]> {
        Ok([device::page_size(); 2])
    }

    fn reserve(&self, hint: Address, bytes: usize) -> Result<Address> {
        // SAFETY: a hint replaces nothing.
        unsafe { map(hint, bytes, RESERVED, -1, 0) }
    }

    unsafe fn unreserve(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: it is a reservation of ours.
        check(unsafe { libc::munmap(address.as_ptr(), bytes) } == 0, "munmap")
    }

    fn create_physical(&self, bytes: usize) -> Result<File> {
        // SAFETY: the name is a C string, and the descriptor is new.
        let file = unsafe {
            let descriptor = libc::memfd_create(c"urtick".as_ptr(), libc::MFD_CLOEXEC);
            check(descriptor >= 0, "memfd_create").map(|()| File::from_raw_fd(descriptor))?
        };
        check(file.set_len(bytes as u64).is_ok(), "ftruncate").map(|()| file)
    }

    unsafe fn map(
        &self,
        address: Address,
        bytes: usize,
        memory: &File,
        offset: usize,
    ) -> Result<()> {
        // SAFETY: the addresses are reserved.
        unsafe { map(address, bytes, MAP_SHARED | MAP_FIXED, memory.as_raw_fd(), offset) }.map(drop)
    }

    unsafe fn unmap(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the addresses are a mapping of ours. They stay reserved.
        unsafe { map(address, bytes, RESERVED | MAP_FIXED, -1, 0) }.map(drop)
    }

    unsafe fn protect(
        &self,
        address: Address,
        bytes: usize,
        _: &Self,
        protection: Protection,
    ) -> Result<()> {
        let flags = match protection {
            Protection::NoAccess => PROT_NONE,
            Protection::ReadOnly => libc::PROT_READ,
            Protection::ReadWrite => libc::PROT_READ | libc::PROT_WRITE,
        };
        // SAFETY: the addresses are a mapping of ours.
        check(unsafe { libc::mprotect(address.as_ptr(), bytes, flags) } == 0, "mprotect")
    }
}
