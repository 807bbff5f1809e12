//! Buffers: memory that follows the commands from device to device.

use std::sync::Arc;

use urtick_driver::{ALLOCATION_ALIGNMENT, Address, Driver, MemoryKind, Result, Rows, ensure};
use urtick_trace::record::Memory;

use crate::queue::{Record, in_native_command};
use crate::sync::{Mutex, MutexGuard, OnceCell};
use crate::work::Site;
use crate::{Access, Allocation, Context, Device, Span};

/// Memory of a context, with a copy on each device that uses it. A clone is the same memory.
///
/// A command on a device whose copy is out of date waits for the commands that have used the
/// buffer, and begins with the transfer. Its submission does not block.
pub struct Buffer<D: Driver>(Arc<Shared<D>>);

struct Shared<D: Driver> {
    context: Arc<Context<D>>,
    size: usize,
    /// By the device's place in the context. A copy never moves.
    copies: Vec<OnceCell<Allocation<D>>>,
    /// The data, while no device has it, and then the device that it went to.
    initial: Mutex<Option<Vec<u8>>>,
    first_holder: OnceCell<usize>,
    /// Held from when a command finds the buffer until it is on its stream.
    state: Mutex<State<D>>,
}

struct State<D: Driver> {
    /// The copies that hold the data, each with the command that brings it.
    holders: Vec<(usize, Option<Arc<Record<D>>>)>,
    /// The last command of each stream that uses any copy.
    users: Vec<Arc<Record<D>>>,
}

impl<D: Driver> Clone for Buffer<D> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<D: Driver> Buffer<D> {
    /// A buffer of `size` unspecified bytes.
    pub fn new(context: &Arc<Context<D>>, size: usize) -> Result<Self> {
        Self::create(context, size, None)
    }

    /// A buffer that begins as a copy of `data`.
    pub fn with_data(context: &Arc<Context<D>>, data: &[u8]) -> Result<Self> {
        Self::create(context, data.len(), Some(data))
    }

    /// A buffer whose copy on the allocation's device is that allocation.
    pub fn over(context: &Arc<Context<D>>, allocation: Allocation<D>) -> Result<Self> {
        context.check_same(allocation.context(), "the allocation")?;
        let (index, buffer) =
            (context.index_of(allocation.device())?, Self::empty(context, allocation.size()));
        buffer.0.copies[index].get_or_init(|| allocation);
        buffer.0.first_holder.get_or_init(|| index);
        Ok(buffer)
    }

    fn create(context: &Arc<Context<D>>, size: usize, data: Option<&[u8]>) -> Result<Self> {
        let devices = context.devices();
        let most = devices.iter().map(|device| device.info().global_memory).max().unwrap_or(0);
        ensure!(
            (1..=most).contains(&(size as u64)),
            InvalidSize,
            "a buffer cannot have {size} bytes: the size must be from 1 to {most}"
        );
        let buffer = Self::empty(context, size);
        if devices.len() == 1 {
            let copy = buffer.allocate(0, data)?;
            buffer.0.copies[0].get_or_init(|| copy);
        } else {
            *buffer.0.initial.lock() = data.map(<[u8]>::to_vec);
        }
        Ok(buffer)
    }

    fn empty(context: &Arc<Context<D>>, size: usize) -> Self {
        let copies = context.devices().iter().map(|_| OnceCell::new()).collect();
        let state = Mutex::new(State { holders: Vec::new(), users: Vec::new() });
        let (initial, first_holder) = Default::default();
        Self(Arc::new(Shared {
            context: Arc::clone(context),
            size,
            copies,
            initial,
            first_holder,
            state,
        }))
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// All of it, for a command.
    pub fn span(&self) -> Span<'_, D> {
        Span::of_buffer(self)
    }

    /// The address of its copy on a device, for work outside the runtime that may write it. This
    /// waits for a transfer if one is needed. In a native command, it is the command's spans that
    /// say what to transfer.
    pub fn native(&self, device: &Arc<Device<D>>) -> Result<Address> {
        let mut site = Site::new(&self.0.context, device);
        let address = self.resolve(&mut site, Access::ReadWrite)?;
        if !in_native_command()
            && let Some(migration) = Migration::plan(&site)?
        {
            migration.after.iter().try_for_each(|it| it.timeline.wait(it.number))?;
            for copy in &migration.copies {
                // SAFETY: both are whole copies of this buffer.
                unsafe { device.copy_now(copy.to, (copy.from, Memory::Peer), copy.width) }?;
            }
            migration.commit(None);
        }
        Ok(address)
    }

    /// Only memory that was adopted can be less aligned than an allocation.
    pub(super) fn misalignment(&self) -> usize {
        let copies = self.0.copies.iter().filter_map(|copy| copy.get());
        copies.fold(0, |bits, copy| bits | copy.address().0) % ALLOCATION_ALIGNMENT
    }

    /// The command may be of another context, as long as the buffer's has its device.
    pub(super) fn resolve(&self, site: &mut Site<'_, D>, access: Access) -> Result<Address> {
        site.hold(self);
        if self.0.copies.len() > 1 {
            site.add_buffer(self, access);
        }
        self.address(self.0.context.index_of(site.device)?)
    }

    /// Tells buffers apart, and gives the order in which they are locked.
    pub(crate) fn key(&self) -> Address {
        Address::of(Arc::as_ptr(&self.0))
    }

    fn address(&self, index: usize) -> Result<Address> {
        let create = || {
            let mut initial = self.0.initial.lock();
            let copy = self.allocate(index, initial.as_deref())?;
            if initial.take().is_some() {
                self.0.first_holder.get_or_init(|| index);
            }
            Ok(copy)
        };
        self.0.copies[index].get_or_try_init(create).map(Allocation::address)
    }

    fn allocate(&self, index: usize, data: Option<&[u8]>) -> Result<Allocation<D>> {
        let Shared { context, size, .. } = &*self.0;
        let device = &context.devices()[index];
        let copy = Allocation::new(context, device, MemoryKind::Device, *size)?;
        if let Some(data) = data {
            // SAFETY: both have the buffer's size, and are borrowed here.
            unsafe {
                device.copy_now(
                    copy.address(),
                    (Address::of(data.as_ptr()), Memory::Pageable),
                    *size,
                )
            }?;
        }
        Ok(copy)
    }
}

/// What a command needs so that its buffers are up to date on its device. They stay locked while
/// this lives.
pub(crate) struct Migration<'a, D: Driver> {
    pub after: Vec<Arc<Record<D>>>,
    pub copies: Vec<Rows>,
    /// Each buffer, the place of the command's device in its context, and what is done with it.
    buffers: Vec<(MutexGuard<'a, State<D>>, usize, Access)>,
}

impl<'a, D: Driver> Migration<'a, D> {
    /// There is none for a command without buffers that can move.
    #[inline(always)]
    pub fn plan(site: &'a Site<'_, D>) -> Result<Option<Self>> {
        if site.buffers.is_empty() { Ok(None) } else { Self::plan_for(site).map(Some) }
    }

    #[inline(never)]
    fn plan_for(site: &'a Site<'_, D>) -> Result<Self> {
        // Its own queue is locked, which another thread may be waiting for with these buffers.
        ensure!(
            !in_native_command(),
            InvalidOperation,
            "a native command cannot submit work on buffers of several devices"
        );
        let (mut after, mut copies, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        for (buffer, access) in &site.buffers {
            let (device, mut state) =
                (buffer.0.context.index_of(site.device)?, buffer.0.state.lock());
            let State { holders, users } = &mut *state;
            if holders.is_empty() {
                holders.extend(buffer.0.first_holder.get().map(|&first| (first, None)));
            }
            if let Some((_, arrival)) = holders.iter().find(|(holder, _)| *holder == device) {
                after.extend(arrival.clone());
            } else if let Some(&(holder, _)) = holders.first() {
                // Those that write the source, and those that still use the old data here.
                after.extend_from_slice(users);
                copies.push(Rows::linear(
                    buffer.address(device)?,
                    buffer.address(holder)?,
                    buffer.size(),
                ));
            }
            buffers.push((state, device, *access));
        }
        Ok(Self { after, copies, buffers })
    }

    /// Notes that the copies are made, or that `command` makes them and uses the buffers.
    pub fn commit(self, command: Option<&Arc<Record<D>>>) {
        for (mut state, device, access) in self.buffers {
            let State { holders, users } = &mut *state;
            if holders.iter().all(|(holder, _)| *holder != device) {
                holders.push((device, command.filter(|_| !holders.is_empty()).cloned()));
            }
            if access == Access::ReadWrite {
                holders.retain(|(holder, _)| *holder == device);
            }
            if let Some(command) = command {
                users.retain(|it| {
                    !it.is_finished() && !Arc::ptr_eq(&it.timeline, &command.timeline)
                });
                users.push(Arc::clone(command));
            }
        }
    }
}
