//! Memory, copies and fills.

use urtick_driver::vendor::Current;
use urtick_driver::{
    Address, Advice, Fill, Memory, MemoryKind, PeerLink, Region, Result, Rows, Word, ask, call,
    fetch,
};

use crate::HipDriver;
use crate::api::Api;
use crate::sys::*;

/// `hipCpuDeviceId`, which the header defines with a cast that bindgen does not follow.
const HOST: i32 = -1;

/// What HIP knows of an address: of pageable memory, that its type is `Unregistered`.
pub(crate) fn attributes(api: &Api, address: Address) -> Result<hipPointerAttribute_t> {
    let mut found = Default::default();
    // SAFETY: HIP only looks the address up, and the answer has the type that it writes.
    api.probe(|| unsafe {
        ask!(api, hipErrorInvalidValue, hipPointerGetAttributes(&mut found, address.as_ptr()))
    })?;
    Ok(found)
}

impl Memory for HipDriver {
    /// On pinned memory `hipMemset2DAsync` ignores the pitch (seen in 6.3.3).
    const STRIDED_FILL: bool = false;

    fn free_memory(&self) -> Result<u64> {
        // SAFETY: both answers are sizes.
        self.with(|api| unsafe { fetch!(api, hipMemGetInfo(&mut 0)) }).map(|free| free as u64)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: each answer is a pointer.
        let pointer = self.with(|api| unsafe {
            match kind {
                MemoryKind::Device => fetch!(api, hipMalloc(bytes)),
                MemoryKind::Shared => fetch!(api, hipMallocManaged(bytes, hipMemAttachGlobal)),
                // Unless it is coherent, a running kernel need not see what the host writes.
                MemoryKind::Host => {
                    fetch!(api, hipHostMalloc(bytes, hipHostMallocPortable | hipHostMallocCoherent))
                }
            }
        });
        pointer.map(|pointer| Address::of(pointer))
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from the allocator of its kind, and nothing uses it.
        self.context.to_release(|api| unsafe {
            match kind {
                MemoryKind::Host => call!(api, hipHostFree(address.as_ptr())),
                _ => call!(api, hipFree(address.as_ptr())),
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
        // SAFETY: the caller keeps both ranges valid.
        self.with(|api| unsafe {
            call!(
                api,
                hipMemcpyAsync(
                    to.as_ptr(),
                    from.as_ptr(),
                    bytes,
                    hipMemcpyDefault,
                    stream.for_work()
                )
            )
        })
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let Rows { to, to_pitch, from, from_pitch, width, height } = *rows;
        let (to, from, on) = (to.as_ptr(), from.as_ptr(), stream.for_work());
        // SAFETY: the caller keeps all rows valid.
        self.with(|api| unsafe {
            call!(
                api,
                hipMemcpy2DAsync(
                    to,
                    to_pitch,
                    from,
                    from_pitch,
                    width,
                    height,
                    hipMemcpyDefault,
                    on
                )
            )
        })
    }

    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        let (to, count, on) = (fill.to.as_ptr(), fill.count, stream.for_work());
        // SAFETY: the caller keeps the words valid.
        self.with(|api| unsafe {
            match fill.word {
                Word::U8(word) => call!(api, hipMemsetD8Async(to, word, count, on)),
                Word::U16(word) => call!(api, hipMemsetD16Async(to, word, count, on)),
                Word::U32(word) => call!(api, hipMemsetD32Async(to, word as i32, count, on)),
            }
        })
    }

    fn prefetch(
        &self,
        stream: &Self::Stream,
        address: Address,
        bytes: usize,
        to_host: bool,
    ) -> Result<()> {
        let place = if to_host { HOST } else { self.context.ordinal };
        // SAFETY: HIP checks the range, and changes none of its contents.
        self.with(|api| unsafe {
            call!(api, hipMemPrefetchAsync?(address.as_ptr(), bytes, place, stream.for_work()))
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let [on, off] = match advice {
            Advice::ReadMostly => [hipMemAdviseSetReadMostly, hipMemAdviseUnsetReadMostly],
            Advice::PreferDevice | Advice::PreferHost => {
                [hipMemAdviseSetPreferredLocation, hipMemAdviseUnsetPreferredLocation]
            }
            Advice::AccessedByDevice | Advice::AccessedByHost => {
                [hipMemAdviseSetAccessedBy, hipMemAdviseUnsetAccessedBy]
            }
        };
        let place = if advice.is_about_host() { HOST } else { self.context.ordinal };
        let advice = if set { on } else { off };
        // SAFETY: HIP checks the range, and changes none of its contents.
        self.with(|api| unsafe {
            call!(api, hipMemAdvise?(address.as_ptr(), bytes, advice, place))
        })
    }

    fn region(&self, address: Address) -> Result<Option<Region>> {
        let (api, it) = (self.context.api, attributes(self.context.api, address)?);
        let kind = match it.type_ {
            _ if it.device != self.context.ordinal => return Ok(None),
            _ if it.isManaged != 0 => MemoryKind::Shared,
            hipMemoryTypeHost => MemoryKind::Host,
            hipMemoryTypeDevice => MemoryKind::Device,
            _ => return Ok(None),
        };
        let mut size = 0;
        // SAFETY: the answers are an address and a size. The pointer attribute for the size has
        // only 32 bits (seen in 6.3.3).
        let first = unsafe { fetch!(api, hipMemGetAddressRange(&mut size, address.as_ptr())) }?;
        Ok(Some(Region { kind, address: Address::of(first), size }))
    }

    unsafe fn pin(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the range valid.
        self.with(|api| unsafe {
            call!(api, hipHostRegister(address.as_ptr(), bytes, hipHostRegisterPortable))
        })
    }

    unsafe fn unpin(&self, address: Address) -> Result<()> {
        // SAFETY: it is pinned.
        self.with(|api| unsafe { call!(api, hipHostUnregister(address.as_ptr())) })
    }

    fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        let (api, own, peer) = (self.context.api, self.context.ordinal, peer.context.ordinal);
        // SAFETY: the answers are `int`s.
        unsafe {
            let access = fetch!(api, hipDeviceCanAccessPeer(own, peer))? != 0;
            let atomics = access
                && fetch!(
                    api,
                    hipDeviceGetP2PAttribute(hipDevP2PAttrNativeAtomicSupported, own, peer)
                )? != 0;
            Ok(PeerLink { access, atomics })
        }
    }

    fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let peer = peer.context.ordinal;
        // SAFETY: these take no pointer.
        let change = |api: &Api| unsafe {
            if enabled {
                ask!(api, hipErrorPeerAccessAlreadyEnabled, hipDeviceEnablePeerAccess(peer, 0))
            } else {
                ask!(api, hipErrorPeerAccessNotEnabled, hipDeviceDisablePeerAccess(peer))
            }
        };
        self.with(|api| api.probe(|| change(api))).map(drop)
    }
}
