//! Memory, copies and fills.

use std::ffi::c_void;

use urtick_driver::bindless::{ArrayCopy, Images, SemaphoreAction};
use urtick_driver::vendor::Current;
use urtick_driver::{
    Address, Advice, Fill, Memory, MemoryKind, PeerLink, Region, Result, Rows, Word, ask, call,
    fetch,
};

use crate::api::Api;
use crate::sys::*;
use crate::{CudaDriver, device_pointer};

/// The host, as a location of managed memory. The header defines this with a cast that bindgen does
/// not follow.
const CU_DEVICE_CPU: CUdevice = -1;

impl Memory for CudaDriver {
    fn free_memory(&self) -> Result<u64> {
        let mut total = 0;
        // SAFETY: the driver only writes two sizes.
        let free = self.in_context(|api| unsafe { fetch!(api, cuMemGetInfo_v2(&mut total)) })?;
        Ok(free as u64)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        let context = self.context()?;
        let address = context.with(|api| allocate(api, kind, bytes))?;
        for placeholder in &self.placeholders {
            placeholder.note_allocation(context, kind, bytes);
        }
        Ok(address)
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: the caller promises an unused address that came from the allocator of its kind.
        self.context()?.to_release(|api| unsafe { free(api, kind, address) })?
    }

    unsafe fn copy(
        &self,
        stream: &Self::Stream,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps both ranges valid until the copy is done.
        self.in_context(|api| unsafe {
            call!(api, cuMemcpyAsync(device_pointer(to), device_pointer(from), bytes, stream.raw()))
        })
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: device_pointer(rows.from),
            srcPitch: rows.from_pitch,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: device_pointer(rows.to),
            dstPitch: rows.to_pitch,
            WidthInBytes: rows.width,
            Height: rows.height,
            ..Default::default()
        };
        // SAFETY: the stream is live, and the caller keeps all rows valid until the copy is done.
        self.in_context(|api| unsafe { call!(api, cuMemcpy2DAsync_v2(&copy, stream.raw())) })
    }

    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        // SAFETY: the stream is live and its context is current. The caller promises aligned words
        // that stay valid until the fill is done.
        self.in_context(|api| unsafe {
            if fill.has_gaps() {
                fill_strided(api, stream.raw(), fill)
            } else {
                fill_contiguous(api, stream.raw(), fill)
            }
        })
    }

    fn images(&self) -> Option<&dyn Images> {
        Some(self)
    }

    unsafe fn copy_array(&self, stream: &Self::Stream, copy: &ArrayCopy) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps both ends valid until the copy is done.
        unsafe { crate::image::copy(self, stream.raw(), copy) }
    }

    unsafe fn use_semaphore(
        &self,
        stream: &Self::Stream,
        semaphore: Address,
        action: SemaphoreAction,
    ) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the semaphore until the stream has used it.
        unsafe { crate::image::use_semaphore(self, stream.raw(), semaphore, action) }
    }

    fn prefetch(
        &self,
        stream: &Self::Stream,
        address: Address,
        bytes: usize,
        to_host: bool,
    ) -> Result<()> {
        let location = if to_host { CU_DEVICE_CPU } else { self.device };
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.in_context(|api| unsafe {
            call!(api, cuMemPrefetchAsync(device_pointer(address), bytes, location, stream.raw()))
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let location = if advice.is_about_host() { CU_DEVICE_CPU } else { self.device };
        let code = if set { code_to_set(advice) } else { code_to_unset(advice) };
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.in_context(|api| unsafe {
            call!(api, cuMemAdvise(device_pointer(address), bytes, code, location))
        })
    }

    fn region(&self, address: Address) -> Result<Option<Region>> {
        let found = PointerAttributes::of(self.api, address)?;
        if found.memory_type == PointerAttributes::UNKNOWN_MEMORY || found.device != self.device {
            return Ok(None);
        }
        // A placeholder may have the address of memory that was freed, and must not be freed for it.
        if self.placeholders.iter().any(|placeholder| placeholder.is_at(found.range_start)) {
            return Ok(None);
        }
        let kind = if found.is_managed {
            MemoryKind::Shared
        } else if found.memory_type == CU_MEMORYTYPE_HOST {
            MemoryKind::Host
        } else {
            MemoryKind::Device
        };
        Ok(Some(Region { kind, address: found.range_start, size: found.range_size }))
    }

    unsafe fn pin(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the range valid until it is unpinned.
        self.in_context(|api| unsafe {
            call!(api, cuMemHostRegister_v2(address.as_ptr(), bytes, CU_MEMHOSTREGISTER_PORTABLE))
        })
    }

    unsafe fn unpin(&self, address: Address) -> Result<()> {
        // SAFETY: the caller promises that `pin` was given this address.
        self.in_context(|api| unsafe { call!(api, cuMemHostUnregister(address.as_ptr())) })
    }

    fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        // SAFETY: the driver only writes an `int`.
        let attribute = |name| unsafe {
            fetch!(self.api, cuDeviceGetP2PAttribute(name, self.device, peer.device))
        };
        Ok(PeerLink {
            access: attribute(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)? != 0,
            atomics: attribute(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)? != 0,
        })
    }

    /// Access that is already as asked for is no error.
    fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let peer = peer.context()?.raw();
        // SAFETY: the peer's driver keeps its context retained.
        let _changed = self.in_context(|api| unsafe {
            if enabled {
                ask!(api, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(peer, 0))
            } else {
                ask!(api, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, cuCtxDisablePeerAccess(peer))
            }
        })?;
        Ok(())
    }
}

/// Allocates memory in the current context.
pub(crate) fn allocate(api: &Api, kind: MemoryKind, bytes: usize) -> Result<Address> {
    // SAFETY: each allocator only writes an address.
    let address = unsafe {
        match kind {
            MemoryKind::Device => fetch!(api, cuMemAlloc_v2(bytes))? as usize,
            MemoryKind::Shared => {
                fetch!(api, cuMemAllocManaged(bytes, CU_MEM_ATTACH_GLOBAL))? as usize
            }
            MemoryKind::Host => {
                fetch!(api, cuMemHostAlloc(bytes, CU_MEMHOSTALLOC_PORTABLE))? as usize
            }
        }
    };
    Ok(Address(address))
}

/// Frees memory. The driver first waits for the device's streams.
///
/// # Safety
/// The address came from the allocator of its kind, and no later work uses it.
pub(crate) unsafe fn free(api: &Api, kind: MemoryKind, address: Address) -> Result<()> {
    // SAFETY: the caller promises an address that came from the allocator of its kind.
    unsafe {
        match kind {
            MemoryKind::Host => call!(api, cuMemFreeHost(address.as_ptr())),
            MemoryKind::Device | MemoryKind::Shared => {
                call!(api, cuMemFree_v2(device_pointer(address)))
            }
        }
    }
}

/// Enqueues a fill with no gaps between its words.
///
/// # Safety
/// The stream is live, and its context is current. The words are aligned, and stay valid until the
/// fill is done.
unsafe fn fill_contiguous(api: &Api, stream: CUstream, fill: &Fill) -> Result<()> {
    let to = device_pointer(fill.to);
    // SAFETY: the caller promises a live stream and valid words.
    unsafe {
        match fill.word {
            Word::U8(word) => call!(api, cuMemsetD8Async(to, word, fill.count, stream)),
            Word::U16(word) => call!(api, cuMemsetD16Async(to, word, fill.count, stream)),
            Word::U32(word) => call!(api, cuMemsetD32Async(to, word, fill.count, stream)),
        }
    }
}

/// Enqueues a fill with gaps, as a 2D fill whose rows are one word wide.
///
/// # Safety
/// The stream is live, and its context is current. The words are aligned, and stay valid until the
/// fill is done.
unsafe fn fill_strided(api: &Api, stream: CUstream, fill: &Fill) -> Result<()> {
    let to = device_pointer(fill.to);
    let pitch = fill.stride;
    let rows = fill.count;
    // SAFETY: the caller promises a live stream and valid words, and each row is one of those words.
    unsafe {
        match fill.word {
            Word::U8(word) => call!(api, cuMemsetD2D8Async(to, pitch, word, 1, rows, stream)),
            Word::U16(word) => call!(api, cuMemsetD2D16Async(to, pitch, word, 1, rows, stream)),
            Word::U32(word) => call!(api, cuMemsetD2D32Async(to, pitch, word, 1, rows, stream)),
        }
    }
}

fn code_to_set(advice: Advice) -> CUmem_advise {
    match advice {
        Advice::ReadMostly => CU_MEM_ADVISE_SET_READ_MOSTLY,
        Advice::PreferDevice | Advice::PreferHost => CU_MEM_ADVISE_SET_PREFERRED_LOCATION,
        Advice::AccessedByDevice | Advice::AccessedByHost => CU_MEM_ADVISE_SET_ACCESSED_BY,
    }
}

fn code_to_unset(advice: Advice) -> CUmem_advise {
    match advice {
        Advice::ReadMostly => CU_MEM_ADVISE_UNSET_READ_MOSTLY,
        Advice::PreferDevice | Advice::PreferHost => CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION,
        Advice::AccessedByDevice | Advice::AccessedByHost => CU_MEM_ADVISE_UNSET_ACCESSED_BY,
    }
}

/// What the driver knows of an address.
struct PointerAttributes {
    memory_type: CUmemorytype,
    is_managed: bool,
    device: CUdevice,
    range_start: Address,
    range_size: usize,
}

impl PointerAttributes {
    /// The `memory_type` of memory that is not the driver's.
    const UNKNOWN_MEMORY: CUmemorytype = 0;

    /// Asks the driver, which needs no context for this.
    fn of(api: &Api, address: Address) -> Result<Self> {
        let mut names = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        // A narrower value lands in the low bytes of its word, since the host is little-endian.
        let mut values = [0_usize; 5];
        let mut outputs = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        let count = names.len() as u32;
        let pointer = device_pointer(address);
        // SAFETY: each name has an output, and none of these attributes is wider than a `usize`.
        unsafe {
            call!(
                api,
                cuPointerGetAttributes(count, names.as_mut_ptr(), outputs.as_mut_ptr(), pointer)
            )
        }?;

        let [memory_type, is_managed, device, range_start, range_size] = values;
        Ok(Self {
            memory_type: memory_type as CUmemorytype,
            is_managed: is_managed != 0,
            device: device as CUdevice,
            range_start: Address(range_start),
            range_size,
        })
    }
}
