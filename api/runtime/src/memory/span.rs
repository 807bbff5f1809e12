//! The spans by which commands name memory.

use std::sync::Arc;

use bytemuck::Pod;
use urtick_driver::{Address, Advice, Driver, MemoryKind, Result, ensure};
use urtick_trace::record::Memory;

use crate::trace::memory_of;
use crate::work::{Site, Task};
use crate::{Access, Allocation, Buffer, Command, Context, Device, Event, Queue, Request};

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

    pub(super) fn of_allocation(allocation: &'a Allocation<D>) -> Self {
        Self { place: Place::Allocation(allocation), offset: 0, size: allocation.size() }
    }

    pub(super) fn of_buffer(buffer: &'a Buffer<D>) -> Self {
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

    /// Whether it begins at a multiple of `alignment`, which is at most that of an allocation.
    pub(crate) fn is_aligned(&self, alignment: usize) -> bool {
        let base = match self.place {
            Place::Raw(address) => address.0,
            Place::Allocation(allocation) => allocation.address().0,
            Place::Buffer(buffer) => buffer.misalignment(),
        };
        (base + self.offset).is_multiple_of(alignment)
    }

    /// The address, if this is shared memory whose placement the device lets a program steer.
    pub(crate) fn movable(self, device: &Device<D>) -> Option<Address> {
        let Place::Allocation(allocation) = self.place else { return None };
        (allocation.kind() == MemoryKind::Shared && device.info().can.concurrent_shared_memory)
            .then(|| allocation.address() + self.offset)
    }

    /// What kind of memory it is, to a command at `site`.
    pub(crate) fn memory(self, site: &Site<'_, D>) -> Memory {
        let (memory, owner) = match self.place {
            Place::Buffer(_) => return Memory::Device,
            Place::Allocation(allocation) => (memory_of(allocation.kind()), allocation.device()),
            Place::Raw(address) => {
                let found =
                    site.context.devices().iter().find_map(|it| Some((it.memory_at(address)?, it)));
                found.unwrap_or((Memory::Pageable, site.device))
            }
        };
        if memory == Memory::Device && !Arc::ptr_eq(owner, site.device) {
            Memory::Peer
        } else {
            memory
        }
    }

    /// The address for a command at `site`, which notes what the command depends on.
    pub(crate) fn resolve(self, site: &mut Site<'_, D>, access: Access) -> Result<Address> {
        let base = match self.place {
            Place::Raw(address) => address,
            Place::Allocation(allocation) => {
                site.context.check_same(allocation.context(), "the allocation")?;
                site.hold(allocation);
                allocation.address()
            }
            Place::Buffer(buffer) => buffer.resolve(site, access)?,
        };
        Ok(base + self.offset)
    }
}

impl<D: Driver> Context<D> {
    /// Copies between two spans of one size, neither of a buffer, outside of any queue.
    pub fn copy(&self, to: Span<'_, D>, from: Span<'_, D>) -> Result<()> {
        let owner = |span: Span<'_, D>| match span.place {
            Place::Allocation(allocation) => Some(allocation.device().clone()),
            _ => None,
        };
        let is_plain = [to, from].iter().all(|span| !matches!(span.place, Place::Buffer(_)));
        ensure!(is_plain, InvalidValue, "a buffer is copied only on a queue");
        let device = owner(to).or(owner(from)).unwrap_or_else(|| self.any_device().clone());
        let (copy, mut site) = (Command::copy(to, from), Site::new(self, &device));
        let (memories, mut copy) = (copy.memories(&site), copy.prepare(&mut site)?);
        let work = device.trace.as_ref().and_then(|it| copy.describe(&it.tracer, memories));
        device.run_now(|| work, |stream| copy.issue(&device.driver, stream))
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
