//! Memory, copies and fills.

use std::ffi::c_void;

use urtick_driver::vendor::Current;
use urtick_driver::{
    Address, Advice, Fill, Memory, MemoryKind, PeerLink, Region, Result, Rows, Word, ask, call,
    fetch,
};

use crate::sys::*;
use crate::{CudaDriver, pointer};

/// `CU_DEVICE_CPU`, which the header defines with a cast that bindgen does not follow.
const HOST: CUdevice = -1;

impl Memory for CudaDriver {
    fn free_memory(&self) -> Result<u64> {
        // SAFETY: both answers are sizes.
        self.with(|api| unsafe { fetch!(api, cuMemGetInfo_v2(&mut 0)) }).map(|free| free as u64)
    }

    fn allocate(&self, kind: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: each answer is an address.
        let address = self.with(|api| unsafe {
            Ok(match kind {
                MemoryKind::Device => fetch!(api, cuMemAlloc_v2(bytes))? as usize,
                MemoryKind::Shared => {
                    fetch!(api, cuMemAllocManaged(bytes, CU_MEM_ATTACH_GLOBAL))? as usize
                }
                MemoryKind::Host => {
                    fetch!(api, cuMemHostAlloc(bytes, CU_MEMHOSTALLOC_PORTABLE))? as usize
                }
            })
        });
        address.map(Address)
    }

    unsafe fn free(&self, kind: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from the allocator of its kind, and nothing uses it.
        self.context()?.to_release(|api| unsafe {
            match kind {
                MemoryKind::Host => call!(api, cuMemFreeHost(address.as_ptr())),
                _ => call!(api, cuMemFree_v2(pointer(address))),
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
            call!(api, cuMemcpyAsync(pointer(to), pointer(from), bytes, stream.raw()))
        })
    }

    unsafe fn copy_rows(&self, stream: &Self::Stream, rows: &Rows) -> Result<()> {
        let copy = CUDA_MEMCPY2D {
            srcMemoryType: CU_MEMORYTYPE_UNIFIED,
            srcDevice: pointer(rows.from),
            srcPitch: rows.from_pitch,
            dstMemoryType: CU_MEMORYTYPE_UNIFIED,
            dstDevice: pointer(rows.to),
            dstPitch: rows.to_pitch,
            WidthInBytes: rows.width,
            Height: rows.height,
            ..Default::default()
        };
        // SAFETY: the caller keeps all rows valid.
        self.with(|api| unsafe { call!(api, cuMemcpy2DAsync_v2(&copy, stream.raw())) })
    }

    unsafe fn fill(&self, stream: &Self::Stream, fill: &Fill) -> Result<()> {
        let (to, pitch, n, on) = (pointer(fill.to), fill.stride, fill.count, stream.raw());
        // SAFETY: the caller keeps the words valid. A strided fill is `n` rows of one word.
        self.with(|api| unsafe {
            match (fill.word, pitch == fill.word.size()) {
                (Word::U8(word), true) => call!(api, cuMemsetD8Async(to, word, n, on)),
                (Word::U16(word), true) => call!(api, cuMemsetD16Async(to, word, n, on)),
                (Word::U32(word), true) => call!(api, cuMemsetD32Async(to, word, n, on)),
                (Word::U8(word), _) => call!(api, cuMemsetD2D8Async(to, pitch, word, 1, n, on)),
                (Word::U16(word), _) => call!(api, cuMemsetD2D16Async(to, pitch, word, 1, n, on)),
                (Word::U32(word), _) => call!(api, cuMemsetD2D32Async(to, pitch, word, 1, n, on)),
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
        let place = if to_host { HOST } else { self.device };
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.with(|api| unsafe {
            call!(api, cuMemPrefetchAsync(pointer(address), bytes, place, stream.raw()))
        })
    }

    fn advise(&self, address: Address, bytes: usize, advice: Advice, set: bool) -> Result<()> {
        let [on, off] = match advice {
            Advice::ReadMostly => [CU_MEM_ADVISE_SET_READ_MOSTLY, CU_MEM_ADVISE_UNSET_READ_MOSTLY],
            Advice::PreferDevice | Advice::PreferHost => {
                [CU_MEM_ADVISE_SET_PREFERRED_LOCATION, CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION]
            }
            Advice::AccessedByDevice | Advice::AccessedByHost => {
                [CU_MEM_ADVISE_SET_ACCESSED_BY, CU_MEM_ADVISE_UNSET_ACCESSED_BY]
            }
        };
        let (advice, place) =
            (if set { on } else { off }, if advice.is_about_host() { HOST } else { self.device });
        // SAFETY: the driver checks the range, and changes none of its contents.
        self.with(|api| unsafe { call!(api, cuMemAdvise(pointer(address), bytes, advice, place)) })
    }

    fn region(&self, address: Address) -> Result<Option<Region>> {
        let mut names = [
            CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            CU_POINTER_ATTRIBUTE_IS_MANAGED,
            CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
            CU_POINTER_ATTRIBUTE_RANGE_START_ADDR,
            CU_POINTER_ATTRIBUTE_RANGE_SIZE,
        ];
        let mut values = [0_usize; 5];
        let mut places = values.each_mut().map(|value| std::ptr::from_mut(value).cast::<c_void>());
        // SAFETY: each name has a place, and no answer is wider than it. This needs no context, and
        // leaves zeros for memory that is not the driver's.
        unsafe {
            call!(
                self.api,
                cuPointerGetAttributes(
                    5,
                    names.as_mut_ptr(),
                    places.as_mut_ptr(),
                    pointer(address)
                )
            )
        }?;
        let [place, managed, ordinal, first, size] = values;
        let kind = match place as CUmemorytype {
            0 => return Ok(None),
            _ if managed != 0 => MemoryKind::Shared,
            CU_MEMORYTYPE_HOST => MemoryKind::Host,
            _ => MemoryKind::Device,
        };
        Ok((ordinal as CUdevice == self.device).then_some(Region {
            kind,
            address: Address(first),
            size,
        }))
    }

    unsafe fn pin(&self, address: Address, bytes: usize) -> Result<()> {
        // SAFETY: the caller keeps the range valid.
        self.with(|api| unsafe {
            call!(api, cuMemHostRegister_v2(address.as_ptr(), bytes, CU_MEMHOSTREGISTER_PORTABLE))
        })
    }

    unsafe fn unpin(&self, address: Address) -> Result<()> {
        // SAFETY: it is pinned.
        self.with(|api| unsafe { call!(api, cuMemHostUnregister(address.as_ptr())) })
    }

    fn peer_link(&self, peer: &Self) -> Result<PeerLink> {
        // SAFETY: the answer is an `int`.
        let has = |name| unsafe {
            fetch!(self.api, cuDeviceGetP2PAttribute(name, self.device, peer.device))
        };
        Ok(PeerLink {
            access: has(CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED)? != 0,
            atomics: has(CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED)? != 0,
        })
    }

    fn set_peer_access(&self, peer: &Self, enabled: bool) -> Result<()> {
        let peer = peer.context()?.raw();
        // SAFETY: the peer's context is retained.
        let changed = self.with(|api| unsafe {
            if enabled {
                ask!(api, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, cuCtxEnablePeerAccess(peer, 0))
            } else {
                ask!(api, CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, cuCtxDisablePeerAccess(peer))
            }
        });
        changed.map(drop)
    }
}
