//! Unified shared memory, and the spans by which commands name memory.

use std::sync::Arc;

use bytemuck::Pod;
use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Advice, Driver, ErrorKind, MemoryKind, Result, ensure,
};

use crate::{Access, Buffer, Command, Context, Device, Event, Queue, Request};

/// Device, host or shared memory at a fixed address: SYCL's USM.
///
/// Dropping it waits for the work on the context's devices.
pub struct Allocation<D: Driver> {
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    kind: MemoryKind,
    /// What the driver gave, which lies before `address` if that needed more alignment.
    base: Address,
    address: Address,
    size: usize,
}

impl<D: Driver> Allocation<D> {
    /// Allocates `size` bytes, aligned to 256.
    pub fn new(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
    ) -> Result<Self> {
        Self::aligned(context, device, kind, size, 1)
    }

    /// Allocates `size` bytes, aligned to a power of two.
    pub fn aligned(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        kind: MemoryKind,
        size: usize,
        alignment: usize,
    ) -> Result<Self> {
        context.index_of(device)?;
        ensure!(
            alignment.is_power_of_two(),
            InvalidValue,
            "alignment {alignment} is no power of two"
        );
        let info = device.info();
        let most = if kind == MemoryKind::Device { info.global_memory } else { i64::MAX as u64 };
        ensure!(
            (1..=most).contains(&(size as u64)),
            InvalidSize,
            "cannot allocate {size} bytes: the size must be from 1 to {most}"
        );
        let supported = kind != MemoryKind::Shared || info.can.shared_memory;
        ensure!(supported, Unsupported, "{} has no shared memory", info.name);

        let padding = alignment.saturating_sub(ALLOCATION_ALIGNMENT);
        let base =
            device.open()?.allocate(kind, size.saturating_add(padding)).map_err(|cause| {
                // GPU drivers have one code for running out of any memory.
                match (cause.kind(), kind) {
                    (ErrorKind::OutOfDeviceMemory, MemoryKind::Host) => cause
                        .explain(ErrorKind::OutOfHostMemory, "cannot pin that much host memory"),
                    _ => cause,
                }
            })?;
        let address = Address(base.0.next_multiple_of(alignment));
        let (context, device) = (Arc::clone(context), Arc::clone(device));
        Ok(Self { context, device, kind, base, address, size })
    }

    /// Its first byte.
    pub fn address(&self) -> Address {
        self.address
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// Where it lives.
    pub fn kind(&self) -> MemoryKind {
        self.kind
    }

    /// The device that it was allocated for.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.device
    }

    /// All of it, for a command.
    pub fn span(&self) -> Span<'_, D> {
        Span { place: Place::Allocation(self), offset: 0, size: self.size }
    }
}

impl<D: Driver> Drop for Allocation<D> {
    fn drop(&mut self) {
        // If that fails the device is lost, or its driver has shut down and freed everything.
        if self.context.drain().is_ok() {
            // SAFETY: `base` came from this driver with this kind, and no work is left to use it.
            let _ = unsafe { self.device.driver.free(self.kind, self.base) };
        }
    }
}

enum Place<'a, D: Driver> {
    Raw(Address),
    Allocation(&'a Allocation<D>),
    Buffer(&'a Buffer<D>),
}

/// A range of bytes for a command to use.
pub struct Span<'a, D: Driver> {
    place: Place<'a, D>,
    offset: usize,
    size: usize,
}

// Derived, these would ask for `D: Copy`.
impl<D: Driver> Copy for Place<'_, D> {}
impl<D: Driver> Clone for Place<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}
impl<D: Driver> Copy for Span<'_, D> {}
impl<D: Driver> Clone for Span<'_, D> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, D: Driver> Span<'a, D> {
    /// Memory that the runtime does not own, such as the program's own.
    ///
    /// # Safety
    /// Until every command that is given the span is done, the bytes stay valid for what it does
    /// with them, and no Rust reference conflicts with that.
    pub unsafe fn raw(address: Address, size: usize) -> Self {
        Self { place: Place::Raw(address), offset: 0, size }
    }

    pub(crate) fn of_buffer(buffer: &'a Buffer<D>) -> Self {
        Self { place: Place::Buffer(buffer), offset: 0, size: buffer.size() }
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The `size` bytes from `offset` on.
    pub fn slice(self, offset: usize, size: usize) -> Result<Self> {
        let fits = offset.checked_add(size).is_some_and(|end| end <= self.size);
        ensure!(
            fits,
            InvalidSize,
            "{size} bytes at offset {offset} reach outside the {} there are",
            self.size
        );
        Ok(Self { offset: self.offset + offset, size, ..self })
    }

    /// Gives advice on shared memory, or with `set` false takes it back. Other memory ignores it.
    pub fn advise(self, device: &Device<D>, advice: Advice, set: bool) -> Result<()> {
        let address = self.movable(device).filter(|_| self.size > 0);
        address.map_or(Ok(()), |address| device.open()?.advise(address, self.size, advice, set))
    }

    pub(crate) fn is_buffer(&self) -> bool {
        matches!(self.place, Place::Buffer(_))
    }

    /// Whether it begins at a multiple of `alignment`, which is at most that of an allocation.
    pub(crate) fn is_aligned(&self, alignment: usize) -> bool {
        let base = if let Place::Raw(address) = self.place { address.0 } else { 0 };
        (base + self.offset).is_multiple_of(alignment)
    }

    /// The address, if this is shared memory whose placement the device lets a program steer.
    pub(crate) fn movable(self, device: &Device<D>) -> Option<Address> {
        let Place::Allocation(allocation) = self.place else { return None };
        (allocation.kind == MemoryKind::Shared && device.info().can.concurrent_shared_memory)
            .then(|| allocation.address + self.offset)
    }

    /// The address for a command on `queue`. A buffer is brought to the queue's device first.
    pub(crate) fn resolve(self, queue: &Queue<D>, access: Access) -> Result<Address> {
        let base = match self.place {
            Place::Raw(address) => address,
            Place::Allocation(allocation) => {
                queue.context().check_same(&allocation.context, "the allocation")?;
                allocation.address
            }
            Place::Buffer(buffer) => buffer.acquire(queue, access)?,
        };
        Ok(base + self.offset)
    }
}

impl<D: Driver> Queue<D> {
    /// Copies from the program's own memory into a span of the same size, and waits for it.
    pub fn write<T: Pod>(
        &self,
        to: Span<'_, D>,
        from: &[T],
        after: &[&Event<D>],
    ) -> Result<Event<D>> {
        // SAFETY: the copy only reads the slice, and is over before the borrow is.
        let from = unsafe { Span::raw(Address::of(from.as_ptr()), size_of_val(from)) };
        self.submit_and_wait(Command::copy(to, from), after)
    }

    /// Copies a span into as much of the program's own memory, and waits for it.
    pub fn read<T: Pod>(
        &self,
        to: &mut [T],
        from: Span<'_, D>,
        after: &[&Event<D>],
    ) -> Result<Event<D>> {
        // SAFETY: any bytes are a valid `T`, and the copy is over before the borrow is.
        let to = unsafe { Span::raw(Address::of(to.as_mut_ptr()), size_of_val(to)) };
        self.submit_and_wait(Command::copy(to, from), after)
    }

    fn submit_and_wait(&self, command: Command<'_, D>, after: &[&Event<D>]) -> Result<Event<D>> {
        self.enqueue_for_event(command, Request { blocking: true, ..Request::after(after) })
    }
}
