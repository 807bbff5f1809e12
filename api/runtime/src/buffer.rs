//! Buffers: memory that follows the commands from device to device.

use std::sync::Arc;

use parking_lot::Mutex;
use urtick_driver::{Address, Driver, MemoryKind, Result, ensure};

use crate::{Access, Allocation, Context, Queue, Span};

/// Memory of a context, with a copy on each device that uses it.
///
/// A command on a device whose copy is out of date waits, as it is submitted, for the device that
/// has the data and for the transfer. Dropping a buffer waits as dropping an [`Allocation`] does.
pub struct Buffer<D: Driver> {
    context: Arc<Context<D>>,
    size: usize,
    state: Mutex<State<D>>,
}

struct State<D: Driver> {
    /// By the device's place in the context.
    copies: Vec<Option<Allocation<D>>>,
    /// Which copies hold the data.
    current: Vec<usize>,
    /// The data, while no device has it.
    initial: Option<Vec<u8>>,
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

    fn create(context: &Arc<Context<D>>, size: usize, data: Option<&[u8]>) -> Result<Self> {
        let devices = context.devices();
        let most = devices.iter().map(|device| device.info().global_memory).max().unwrap_or(0);
        ensure!(
            (1..=most).contains(&(size as u64)),
            InvalidSize,
            "a buffer cannot have {size} bytes: the size must be from 1 to {most}"
        );
        let copies = devices.iter().map(|_| None).collect();
        let state = Mutex::new(State { copies, current: Vec::new(), initial: None });
        let buffer = Self { context: Arc::clone(context), size, state };
        if devices.len() == 1 {
            buffer.bring(&mut buffer.state.lock(), 0, data)?;
        } else {
            buffer.state.lock().initial = data.map(<[u8]>::to_vec);
        }
        Ok(buffer)
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }

    /// All of it, for a command.
    pub fn span(&self) -> Span<'_, D> {
        Span::of_buffer(self)
    }

    /// The address of an up-to-date copy on the queue's device.
    pub(crate) fn acquire(&self, queue: &Queue<D>, access: Access) -> Result<Address> {
        queue.context().check_same(&self.context, "the buffer")?;
        let index = self.context.index_of(queue.device())?;
        let mut state = self.state.lock();
        let initial = state.initial.take();
        let brought = self.bring(&mut state, index, initial.as_deref());
        if brought.is_err() {
            state.initial = initial;
        } else if access == Access::ReadWrite {
            state.current.retain(|&current| current == index);
        }
        brought
    }

    fn bring(&self, state: &mut State<D>, index: usize, initial: Option<&[u8]>) -> Result<Address> {
        let device = &self.context.devices()[index];
        let allocate = || Allocation::new(&self.context, device, MemoryKind::Device, self.size);
        let copy = state.copies[index].take().map_or_else(allocate, Ok)?;
        let to = state.copies[index].insert(copy).address();
        if state.current.contains(&index) {
            return Ok(to);
        }
        let holder = state.current.first().and_then(|&holder| state.copies[holder].as_ref());
        holder.map_or(Ok(()), |holder| holder.device().driver.synchronize())?;
        let initial = initial.map(|data| Address::of(data.as_ptr()));
        if let Some(from) = holder.map(Allocation::address).or(initial) {
            // SAFETY: every copy, and the initial data, has the buffer's size and is borrowed here.
            unsafe { device.copy_now(to, from, self.size) }?;
        }
        state.current.push(index);
        Ok(to)
    }
}
