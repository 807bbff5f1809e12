//! Memory, and the work that moves it.

use crate::bindless::{ArrayCopy, Images, SemaphoreAction};
use crate::{Address, Advice, Fill, MemoryKind, Result, Rows, Streams, unsupported};

/// The alignment of every allocation, in bytes.
pub const ALLOCATION_ALIGNMENT: usize = 256;

/// An allocation that the vendor's library knows, whoever made it.
#[derive(Clone, Copy, Debug)]
pub struct Region {
    /// Where the allocation lives.
    pub kind: MemoryKind,
    /// The allocation's first byte. For memory that was pinned and not allocated, HIP gives null.
    pub address: Address,
    /// The allocation's size in bytes.
    pub size: usize,
}

impl Region {
    /// Whether an address is one of the allocation's bytes.
    pub fn contains(&self, address: Address) -> bool {
        address.0.checked_sub(self.address.0).is_some_and(|offset| offset < self.size)
    }

    /// Whether two allocations have a byte in common.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.contains(other.address) || other.contains(self.address)
    }
}

/// What one device can do with another's memory.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerLink {
    /// The device's kernels can use the peer's memory, once
    /// [`set_peer_access`](Memory::set_peer_access) has enabled that.
    pub access: bool,
    /// Atomics on the peer's memory are atomic between the two devices.
    pub atomics: bool,
}

/// Which words a [`Fill`] may write with gaps between them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StridedFill {
    /// No fill may have gaps.
    Never,
    /// Only single bytes.
    Bytes,
    /// Words of any size.
    Words,
}

/// The part of a [`Driver`](crate::Driver) that allocates, copies and fills.
pub trait Memory: Streams {
    /// The default answer of [`has_strided_fill`](Self::has_strided_fill).
    const STRIDED_FILL: bool = true;

    /// Whether a [`Fill`] on this device may have gaps between its words.
    fn has_strided_fill(&self) -> bool {
        Self::STRIDED_FILL
    }

    /// Which fills of the memory at an address may have gaps. A back end implements this if the
    /// answer depends on the kind of memory, or on the size of the word.
    fn strided_fill_at(&self, _address: Address) -> StridedFill {
        if self.has_strided_fill() { StridedFill::Words } else { StridedFill::Never }
    }

    /// The bytes of device memory that are free.
    fn free_memory(&self) -> Result<u64> {
        unsupported("memory")
    }

    /// Allocates `bytes`, which is not zero, aligned to [`ALLOCATION_ALIGNMENT`].
    fn allocate(&self, _kind: MemoryKind, _bytes: usize) -> Result<Address> {
        unsupported("memory")
    }

    /// Frees memory.
    ///
    /// # Safety
    /// `address` came from [`allocate`](Self::allocate) with this kind, and nothing uses it.
    unsafe fn free(&self, _kind: MemoryKind, _address: Address) -> Result<()> {
        unsupported("memory")
    }

    /// Enqueues a copy between any two kinds of memory.
    ///
    /// # Safety
    /// Both ranges stay valid until the copy is done.
    unsafe fn copy(
        &self,
        _stream: &Self::Stream,
        _to: Address,
        _from: Address,
        _bytes: usize,
    ) -> Result<()> {
        unsupported("memory")
    }

    /// Enqueues a copy of rows.
    ///
    /// # Safety
    /// All rows of both ranges stay valid until the copy is done.
    unsafe fn copy_rows(&self, _stream: &Self::Stream, _rows: &Rows) -> Result<()> {
        unsupported("memory")
    }

    /// Enqueues a fill.
    ///
    /// # Safety
    /// The words are aligned, and stay valid until the fill is done.
    unsafe fn fill(&self, _stream: &Self::Stream, _fill: &Fill) -> Result<()> {
        unsupported("memory")
    }

    /// The device's calls for images and external objects, if the back end has any.
    fn images(&self) -> Option<&dyn Images> {
        None
    }

    /// Enqueues a copy to, from or between arrays.
    ///
    /// # Safety
    /// The arrays are this device's. Both boxes lie within their memory, which stays valid until the
    /// copy is done.
    unsafe fn copy_array(&self, _stream: &Self::Stream, _copy: &ArrayCopy) -> Result<()> {
        unsupported("images")
    }

    /// Enqueues a wait for an external semaphore, or its signal.
    ///
    /// # Safety
    /// The semaphore is this device's, and stays live until the stream has passed this point.
    unsafe fn use_semaphore(
        &self,
        _stream: &Self::Stream,
        _semaphore: Address,
        _action: SemaphoreAction,
    ) -> Result<()> {
        unsupported("external semaphores")
    }

    /// Enqueues a move of shared memory to this device, or to the host.
    fn prefetch(
        &self,
        _stream: &Self::Stream,
        _address: Address,
        _bytes: usize,
        _to_host: bool,
    ) -> Result<()> {
        unsupported("memory")
    }

    /// Gives advice on shared memory, or takes the advice back if `set` is false.
    fn advise(&self, _address: Address, _bytes: usize, _advice: Advice, _set: bool) -> Result<()> {
        unsupported("memory")
    }

    /// Makes shared memory coarse-grained, or fine-grained again. Coarse-grained memory is coherent
    /// with the host only between commands. By default this does nothing, as few devices differ.
    fn set_coarse_grained(&self, _address: Address, _bytes: usize, _coarse: bool) -> Result<()> {
        Ok(())
    }

    /// The allocation that an address lies in, if the allocation was made for this device. Asking
    /// opens no device.
    fn region(&self, _address: Address) -> Result<Option<Region>> {
        Ok(None)
    }

    /// Pins the application's own memory, which makes copies faster.
    ///
    /// # Safety
    /// The range stays valid until it is unpinned.
    unsafe fn pin(&self, _address: Address, _bytes: usize) -> Result<()> {
        Ok(())
    }

    /// Undoes [`pin`](Self::pin).
    ///
    /// # Safety
    /// [`pin`](Self::pin) was given this address. HIP would free any other allocation that it finds
    /// there.
    unsafe fn unpin(&self, _address: Address) -> Result<()> {
        Ok(())
    }

    /// What this device can do with another's memory.
    fn peer_link(&self, _peer: &Self) -> Result<PeerLink> {
        Ok(PeerLink::default())
    }

    /// Lets this device's kernels use another's memory, or stops them.
    fn set_peer_access(&self, _peer: &Self, _enabled: bool) -> Result<()> {
        unsupported("peer access")
    }
}
