//! The spans by which commands name memory.

use std::fmt;
use std::sync::Arc;

use urtick_driver::{Address, Advice, Driver, MemoryKind, Region, Result, ensure, error};

use crate::command::SubmitContext;
use crate::queue::observe::facts::Residence;
use crate::{Access, Allocation, Buffer, Device};

/// A range of bytes for a command to use.
pub struct Span<'a, D: Driver> {
    base: Base<'a, D>,
    offset: usize,
    size: usize,
}

/// The memory that a span is a part of.
enum Base<'a, D: Driver> {
    /// Memory that the span does not keep alive, and its kind if that is known.
    Raw(Address, Option<MemoryKind>),
    Allocation(&'a Allocation<D>),
    Buffer(&'a Buffer<D>),
}

// Deriving `Copy` and `Clone` would ask for `D: Copy`.
impl<D: Driver> Copy for Base<'_, D> {}
impl<D: Driver> Clone for Base<'_, D> {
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
    /// Until every command that is given the span is done, the bytes stay valid for what the command
    /// does with them, and no Rust reference conflicts with that.
    pub unsafe fn raw(address: Address, size: usize) -> Self {
        Self { base: Base::Raw(address, None), offset: 0, size }
    }

    /// Like [`raw`](Self::raw), for all of an allocation of the driver's. Its kind is known, so that
    /// shared memory can be prefetched and given advice.
    ///
    /// # Safety
    /// As for [`raw`](Self::raw).
    pub unsafe fn of_region(region: Region) -> Self {
        Self { base: Base::Raw(region.address, Some(region.kind)), offset: 0, size: region.size }
    }

    pub(super) fn of_allocation(allocation: &'a Allocation<D>) -> Self {
        Self { base: Base::Allocation(allocation), offset: 0, size: allocation.size() }
    }

    pub(super) fn of_buffer(buffer: &'a Buffer<D>) -> Self {
        Self { base: Base::Buffer(buffer), offset: 0, size: buffer.size() }
    }

    /// The size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The `size` bytes from `offset` on.
    pub fn slice(self, offset: usize, size: usize) -> Result<Self> {
        let available = self.size;
        let fits = offset.checked_add(size).is_some_and(|end| end <= available);
        ensure!(
            fits,
            InvalidSize,
            "{size} bytes at offset {offset} reach outside the {available} there are"
        );
        Ok(Self { offset: self.offset + offset, size, ..self })
    }

    /// Gives advice on shared memory, or with `set` false takes it back. Other memory ignores advice.
    pub fn advise(self, device: &Device<D>, advice: Advice, set: bool) -> Result<()> {
        match self.steerable_address(device) {
            Some(address) => device.open()?.advise(address, self.size, advice, set),
            None => Ok(()),
        }
    }

    /// Makes shared memory coherent with the host only between commands, or with `coarse` false at
    /// all times again. An AMD MI200's floating-point atomics work only on coarse-grained memory.
    /// Other memory, and devices that have no such choice, ignore this.
    pub fn set_coarse_grained(self, device: &Device<D>, coarse: bool) -> Result<()> {
        match self.steerable_address(device) {
            Some(address) => device.open()?.set_coarse_grained(address, self.size, coarse),
            None => Ok(()),
        }
    }

    /// Whether the span begins at a multiple of `alignment`, which is at most that of an allocation.
    pub(crate) fn is_aligned(&self, alignment: usize) -> bool {
        let base = match self.base {
            Base::Raw(address, _) => address.0,
            Base::Allocation(allocation) => allocation.address().0,
            Base::Buffer(buffer) => buffer.misalignment(),
        };
        (base + self.offset).is_multiple_of(alignment)
    }

    /// The span's address, if it holds shared memory that a program can prefetch or give advice on.
    pub(crate) fn steerable_address(self, device: &Device<D>) -> Option<Address> {
        let (first, kind) = match self.base {
            Base::Raw(address, kind) => (address, kind?),
            Base::Allocation(allocation) => (allocation.address(), allocation.kind()),
            Base::Buffer(_) => return None,
        };
        let is_shared = kind == MemoryKind::Shared;
        let is_steerable = is_shared && self.size > 0 && device.info().can.concurrent_shared_memory;
        is_steerable.then(|| first + self.offset)
    }

    /// Where the span's memory lives, as seen from the device of a submission.
    pub(crate) fn residence(self, submit_context: &SubmitContext<'_, D>) -> Residence {
        let (residence, owner) = match self.base {
            Base::Buffer(_) => return Residence::Device,
            Base::Allocation(allocation) => (allocation.kind().into(), allocation.device()),
            Base::Raw(address, kind) => {
                let mut devices = submit_context.context.devices().iter();
                match devices.find_map(|device| Some((residence_at(device, address)?, device))) {
                    Some(found) => found,
                    None => return kind.map_or(Residence::Pageable, Residence::from),
                }
            }
        };
        let is_on_other_device =
            residence == Residence::Device && !Arc::ptr_eq(owner, submit_context.device);
        if is_on_other_device { Residence::Peer } else { residence }
    }

    /// Checks that a command may use the span, and notes in `submit_context` that it does. A buffer
    /// gets a copy on the command's device if it has none.
    #[inline(always)]
    pub(crate) fn note_use(
        self,
        submit_context: &mut SubmitContext<'_, D>,
        access: Access,
    ) -> Result<()> {
        match self.base {
            Base::Raw(..) => {}
            Base::Allocation(allocation) => {
                submit_context.context.check_same(allocation.context(), "the allocation")?;
                submit_context.keep_alive(allocation);
                allocation.note_user(submit_context.device);
            }
            Base::Buffer(buffer) => buffer.note_use(submit_context, access)?,
        }
        Ok(())
    }

    /// The span's address on a device, after [`note_use`](Self::note_use) for that device.
    #[inline(always)]
    pub(crate) fn address_on(self, device: &Device<D>) -> Result<Address> {
        let base = match self.base {
            Base::Raw(address, _) => address,
            Base::Allocation(allocation) => allocation.address(),
            Base::Buffer(buffer) => buffer.address_on(buffer.0.context.index_of(device)?)?,
        };
        Ok(base + self.offset)
    }

    /// The address that the span has on every device, which a buffer's lacks.
    pub(crate) fn fixed_address(self) -> Result<Address> {
        match self.base {
            Base::Raw(address, _) => Ok(address + self.offset),
            Base::Allocation(allocation) => Ok(allocation.address() + self.offset),
            Base::Buffer(_) => Err(error!(InvalidValue, "a buffer has no fixed address: use USM")),
        }
    }

    /// Notes that a command uses the span, and returns the address at which the command finds it.
    #[inline(always)]
    pub(crate) fn address_for(
        self,
        submit_context: &mut SubmitContext<'_, D>,
        access: Access,
    ) -> Result<Address> {
        self.note_use(submit_context, access)?;
        self.address_on(submit_context.device)
    }

    pub(super) fn is_of_buffer(self) -> bool {
        matches!(self.base, Base::Buffer(_))
    }

    /// The device that the span's memory was allocated for, if the span is of an allocation.
    pub(super) fn device(self) -> Option<&'a Arc<Device<D>>> {
        match self.base {
            Base::Allocation(allocation) => Some(allocation.device()),
            Base::Raw(..) | Base::Buffer(_) => None,
        }
    }
}

/// Where the memory at an address lives, if the driver has allocated or pinned it for this device.
pub(super) fn residence_at<D: Driver>(device: &Device<D>, address: Address) -> Option<Residence> {
    let region = device.driver.region(address).ok()??;
    Some(region.kind.into())
}

impl<D: Driver> fmt::Debug for Span<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let base: &dyn fmt::Debug = match &self.base {
            Base::Raw(address, _) => address,
            Base::Allocation(allocation) => allocation,
            Base::Buffer(buffer) => buffer,
        };
        f.debug_struct("Span")
            .field("of", base)
            .field("offset", &self.offset)
            .field("size", &self.size)
            .finish()
    }
}
