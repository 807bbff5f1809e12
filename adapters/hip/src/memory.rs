//! Memory, copies and fills.

use std::ffi::c_int;

use urtick_driver::bindless::{ArrayCopy, Images, SemaphoreAction};
use urtick_driver::vendor::Current;
use urtick_driver::{
    Address, Advice, Fill, Memory, MemoryKind, PeerLink, Region, Result, Rows, StridedFill, Word,
    ask, call, fetch,
};

use crate::api::Api;
use crate::sys::*;
use crate::{HipDriver, quirks};

/// The host, as a location of managed memory. The header defines this with a cast that bindgen does
/// not follow.
const hipCpuDeviceId: c_int = -1;

/// What HIP knows of an address. Pageable memory has the type `hipMemoryTypeUnregistered`, which is
/// also the default that is left if HIP refuses the address.
pub(crate) fn pointer_attributes(api: &Api, address: Address) -> Result<hipPointerAttribute_t> {
    let mut attributes = hipPointerAttribute_t::default();
    // SAFETY: HIP only looks the address up, and `attributes` is a valid place to write to.
    let _is_known = quirks::without_last_error(api, || unsafe {
        ask!(api, hipErrorInvalidValue, hipPointerGetAttributes(&mut attributes, address.as_ptr()))
    })?;
    Ok(attributes)
}

impl Memory for HipDriver {
    /// Only some memory has strided fills, as [`strided_fill_at`](Memory::strided_fill_at) says.
    const STRIDED_FILL: bool = false;

    fn strided_fill_at(&self, address: Address) -> StridedFill {
        quirks::strided_fill_at(self.api(), address)
    }

    fn free_memory(&self) -> Result<u64> {
        self.in_context(quirks::free_memory)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // Unless host memory is coherent, a running kernel need not see what the host writes to it.
        let host_flags = hipHostMallocPortable | hipHostMallocCoherent;
        // SAFETY: each allocator only writes a pointer.
        let pointer = self.in_context(|api| unsafe {
            match kind {
                MemoryKind::Device => fetch!(api, hipMalloc(bytes)),
                MemoryKind::Shared => fetch!(api, hipMallocManaged(bytes, hipMemAttachGlobal)),
                MemoryKind::Host => fetch!(api, hipHostMalloc(bytes, host_flags)),
            }
        })?;
        Ok(Address::of(pointer))
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: the caller promises an unused address that came from the allocator of its kind.
        self.context.to_release(|api| unsafe {
            match kind {
                MemoryKind::Host => call!(api, hipHostFree(address.as_ptr())),
                MemoryKind::Device | MemoryKind::Shared => call!(api, hipFree(address.as_ptr())),
            }
        })?
    }

    unsafe fn copy(
        &self,
        stream: &Self::Stream,
        to: Address,
        from: Address,
        bytes: usize,
    ) -> Result<()> {
        let raw_stream = stream.raw_for_work();
        // SAFETY: the stream is live, and the caller keeps both ranges valid until the copy is done.
        let copy = |api: &Api| unsafe {
            call!(
                api,
                hipMemcpyAsync(to.as_ptr(), from.as_ptr(), bytes, hipMemcpyDefault, raw_stream)
            )
        };
        self.with_copy_recorded(stream, to, from, bytes, || self.in_context(copy))
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let raw_stream = stream.raw_for_work();
        let kind = quirks::pitched_copy_kind(self, rows)?;
        // SAFETY: the stream is live, and the caller keeps all rows valid until the copy is done.
        let copy = |api: &Api| unsafe {
            call!(
                api,
                hipMemcpy2DAsync(
                    rows.to.as_ptr(),
                    rows.to_pitch,
                    rows.from.as_ptr(),
                    rows.from_pitch,
                    rows.width,
                    rows.height,
                    kind,
                    raw_stream
                )
            )
        };
        let bytes = rows.width * rows.height;
        self.with_copy_recorded(stream, rows.to, rows.from, bytes, || self.in_context(copy))
    }

    /// A fill with gaps is of single bytes, and each is a row to HIP.
    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        let stream = stream.raw_for_work();
        let to = fill.to.as_ptr();
        let count = fill.count;
        // SAFETY: the stream is live, and the caller promises aligned words that stay valid until
        // the fill is done.
        self.in_context(|api| unsafe {
            match fill.word {
                Word::U8(byte) if fill.has_gaps() => {
                    call!(api, hipMemset2DAsync(to, fill.stride, byte.into(), 1, count, stream))
                }
                Word::U8(word) => call!(api, hipMemsetD8Async(to, word, count, stream)),
                Word::U16(word) => call!(api, hipMemsetD16Async(to, word, count, stream)),
                Word::U32(word) => call!(api, hipMemsetD32Async(to, word as i32, count, stream)),
            }
        })
    }

    fn images(&self) -> Option<&dyn Images> {
        Some(self)
    }

    unsafe fn copy_array(&self, stream: &Self::Stream, copy: &ArrayCopy) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps both ends valid until the copy is done.
        unsafe { crate::image::copy(self, stream.raw_for_work(), copy) }
    }

    unsafe fn use_semaphore(
        &self,
        stream: &Self::Stream,
        semaphore: Address,
        action: SemaphoreAction,
    ) -> Result<()> {
        // SAFETY: the stream is live, and the caller keeps the semaphore until the stream has used it.
        unsafe { crate::image::use_semaphore(self, stream.raw_for_work(), semaphore, action) }
    }

    fn prefetch(
        &self,
        stream: &Self::Stream,
        address: Address,
        bytes: usize,
        to_host: bool,
    ) -> Result<()> {
        let location = if to_host { hipCpuDeviceId } else { self.ordinal() };
        // SAFETY: HIP checks the range, and changes none of its contents.
        self.in_context(|api| unsafe {
            call!(
                api,
                hipMemPrefetchAsync?(address.as_ptr(), bytes, location, stream.raw_for_work())
            )
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let location = if advice.is_about_host() { hipCpuDeviceId } else { self.ordinal() };
        let code = if set { code_to_set(advice) } else { code_to_unset(advice) };
        // SAFETY: HIP checks the range, and changes none of its contents.
        self.in_context(|api| unsafe {
            call!(api, hipMemAdvise?(address.as_ptr(), bytes, code, location))
        })
    }

    fn set_coarse_grained(&self, address: Address, bytes: usize, coarse: bool) -> Result<()> {
        let code = if coarse { hipMemAdviseSetCoarseGrain } else { hipMemAdviseUnsetCoarseGrain };
        // SAFETY: HIP checks the range, and changes none of its contents.
        self.in_context(|api| unsafe {
            call!(api, hipMemAdvise?(address.as_ptr(), bytes, code, self.ordinal()))
        })
    }

    fn region(&self, address: Address) -> Result<Option<Region>> {
        let attributes = pointer_attributes(self.api(), address)?;
        if attributes.device != self.ordinal() {
            return Ok(None);
        }
        let Some(kind) = memory_kind(&attributes) else { return Ok(None) };
        let (first, size) = quirks::allocation_range(self.api(), address)?;
        Ok(Some(Region { kind, address: first, size }))
    }

    unsafe fn pin(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the range valid until it is unpinned.
        self.in_context(|api| unsafe {
            call!(api, hipHostRegister(address.as_ptr(), bytes, hipHostRegisterPortable))
        })
    }

    unsafe fn unpin(&self, address: Address) -> Result<()> {
        // SAFETY: the caller promises that `pin` was given this address.
        self.in_context(|api| unsafe { call!(api, hipHostUnregister(address.as_ptr())) })
    }

    fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        let api = self.api();
        let own = self.ordinal();
        let peer = peer.ordinal();
        // SAFETY: HIP only writes an `int`.
        let access = unsafe { fetch!(api, hipDeviceCanAccessPeer(own, peer)) }?;
        if access == 0 {
            return Ok(PeerLink { access: false, atomics: false });
        }
        let attribute = hipDevP2PAttrNativeAtomicSupported;
        // SAFETY: HIP only writes an `int`.
        let atomics = unsafe { fetch!(api, hipDeviceGetP2PAttribute(attribute, own, peer)) }?;
        Ok(PeerLink { access: true, atomics: atomics != 0 })
    }

    /// Access that is already as asked for is no error.
    fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let peer = peer.ordinal();
        let _changed = self.in_context(|api| {
            // SAFETY: neither function takes a pointer.
            quirks::without_last_error(api, || unsafe {
                if enabled {
                    ask!(api, hipErrorPeerAccessAlreadyEnabled, hipDeviceEnablePeerAccess(peer, 0))
                } else {
                    ask!(api, hipErrorPeerAccessNotEnabled, hipDeviceDisablePeerAccess(peer))
                }
            })
        })?;
        Ok(())
    }
}

/// The kind of an allocation of HIP's, or `None` for any other memory.
pub(crate) fn memory_kind(attributes: &hipPointerAttribute_t) -> Option<MemoryKind> {
    if attributes.isManaged != 0 {
        return Some(MemoryKind::Shared);
    }
    match attributes.type_ {
        hipMemoryTypeHost => Some(MemoryKind::Host),
        hipMemoryTypeDevice => Some(MemoryKind::Device),
        _ => None,
    }
}

fn code_to_set(advice: Advice) -> hipMemoryAdvise {
    match advice {
        Advice::ReadMostly => hipMemAdviseSetReadMostly,
        Advice::PreferDevice | Advice::PreferHost => hipMemAdviseSetPreferredLocation,
        Advice::AccessedByDevice | Advice::AccessedByHost => hipMemAdviseSetAccessedBy,
    }
}

fn code_to_unset(advice: Advice) -> hipMemoryAdvise {
    match advice {
        Advice::ReadMostly => hipMemAdviseUnsetReadMostly,
        Advice::PreferDevice | Advice::PreferHost => hipMemAdviseUnsetPreferredLocation,
        Advice::AccessedByDevice | Advice::AccessedByHost => hipMemAdviseUnsetAccessedBy,
    }
}
