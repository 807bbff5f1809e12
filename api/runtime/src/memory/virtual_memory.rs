//! Virtual memory: addresses that are reserved apart from the memory behind them.

use std::collections::BTreeMap;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Protection, Result, ensure, error};

use crate::sync::Mutex;
use crate::{Context, Device};

impl<D: Driver> Device<D> {
    /// The least and the recommended multiple for the addresses and sizes of virtual memory.
    pub fn granularity(&self) -> Result<[usize; 2]> {
        ensure!(
            self.info().can.virtual_memory,
            Unsupported,
            "{} has no virtual memory",
            self.info().name
        );
        self.open()?.granularity()
    }

    fn check_pages(&self, size: usize, positions: [usize; 2]) -> Result<()> {
        let [page, _] = self.granularity()?;
        ensure!(
            size > 0 && size.is_multiple_of(page),
            InvalidSize,
            "{size} bytes are not whole pages of {page}"
        );
        let fits =
            positions.iter().all(|at| at.is_multiple_of(page) && at.checked_add(size).is_some());
        ensure!(fits, InvalidValue, "an address or offset is not that of a page of {page} bytes");
        Ok(())
    }
}

/// Memory of a device that has no address until it is mapped.
pub struct PhysicalMemory<D: Driver> {
    memory: D::Physical,
    device: Arc<Device<D>>,
    size: usize,
}

impl<D: Driver> PhysicalMemory<D> {
    /// Allocates a multiple of the device's granularity.
    pub fn new(context: &Context<D>, device: &Arc<Device<D>>, size: usize) -> Result<Self> {
        context.index_of(device)?;
        device.check_pages(size, [0; 2])?;
        let memory = context.with_room(|| device.driver.create_physical(size))?;
        Ok(Self { memory, device: Arc::clone(device), size })
    }

    /// The device that it is on.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.device
    }

    /// Its size in bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

/// Reserved addresses of a context, and what is mapped at them. Commands name that memory with
/// [`Span::raw`](crate::Span::raw). Dropping this unmaps and frees what is left.
pub struct AddressSpace<D: Driver> {
    context: Arc<Context<D>>,
    state: Mutex<State<D>>,
}

/// Ranges by their first address, each with its size.
type Ranges<T> = BTreeMap<Address, (usize, T)>;

struct State<D: Driver> {
    reserved: Ranges<Arc<Device<D>>>,
    mapped: Ranges<Arc<PhysicalMemory<D>>>,
    /// Each holds up to the next.
    protections: BTreeMap<Address, Protection>,
}

/// The ranges that together hold `size` bytes from `first` on, if there is no gap.
fn covering<T: Clone>(
    ranges: &Ranges<T>,
    first: Address,
    size: usize,
) -> Option<Vec<(Address, usize, T)>> {
    let (mut at, end, mut found) = (first, first.0.checked_add(size)?, Vec::new());
    while at.0 < end {
        let (&begin, (size, value)) = ranges.range(..=at).next_back()?;
        at = Some(begin + *size).filter(|&next| next > at)?;
        found.push((begin, *size, value.clone()));
    }
    Some(found).filter(|found| !found.is_empty())
}

fn not(state: &str, first: Address, size: usize) -> urtick_driver::Error {
    error!(InvalidValue, "the {size} bytes at {:#x} are not {state}", first.0)
}

impl<D: Driver> State<D> {
    fn is_unmapped(&self, first: Address, size: usize) -> bool {
        let last = self.mapped.range(..first + size).next_back();
        last.is_none_or(|(&begin, (size, _))| begin + *size <= first)
    }

    fn protection(&self, address: Address) -> Protection {
        self.protections.range(..=address).next_back().map_or(Protection::NoAccess, |(_, &it)| it)
    }

    fn note(&mut self, first: Address, size: usize, protection: Protection) {
        let behind = self.protection(first + size);
        self.protections.extract_if(first..=first + size, |_, _| true).for_each(drop);
        for (address, protection) in [(first, protection), (first + size, behind)] {
            if self.protection(address) != protection {
                self.protections.insert(address, protection);
            }
        }
    }
}

impl<D: Driver> AddressSpace<D> {
    /// One with no addresses yet.
    pub fn new(context: &Arc<Context<D>>) -> Self {
        let (reserved, mapped, protections) = Default::default();
        Self {
            context: Arc::clone(context),
            state: Mutex::new(State { reserved, mapped, protections }),
        }
    }

    /// Reserves addresses, from `hint` on if that is possible and not null.
    pub fn reserve(&self, hint: Address, size: usize) -> Result<Address> {
        let device = self.context.any_device();
        device.check_pages(size, [hint.0, 0])?;
        let first = device.driver.reserve(hint, size)?;
        self.state.lock().reserved.insert(first, (size, Arc::clone(device)));
        Ok(first)
    }

    /// Gives back a whole reservation that has nothing mapped.
    pub fn free(&self, first: Address, size: usize) -> Result<()> {
        let mut state = self.state.lock();
        let found = state.reserved.get(&first).filter(|(whole, _)| *whole == size);
        let (_, device) = found.ok_or_else(|| not("one reservation", first, size))?;
        state.is_unmapped(first, size).then_some(()).ok_or_else(|| not("unmapped", first, size))?;
        // SAFETY: that was checked just now.
        unsafe { device.driver.unreserve(first, size) }?;
        state.reserved.remove(&first);
        Ok(())
    }

    /// Maps `size` bytes of physical memory, from `offset` on, at reserved addresses. CUDA maps
    /// only from an offset of zero.
    pub fn map(
        &self,
        first: Address,
        size: usize,
        memory: &Arc<PhysicalMemory<D>>,
        offset: usize,
        protection: Protection,
    ) -> Result<()> {
        self.context.index_of(&memory.device)?;
        memory.device.check_pages(size, [first.0, offset])?;
        let whole = memory.size;
        ensure!(
            offset + size <= whole,
            InvalidSize,
            "{size} bytes at offset {offset} reach outside the {whole} there are"
        );
        let mut state = self.state.lock();
        covering(&state.reserved, first, size).ok_or_else(|| not("reserved", first, size))?;
        state.is_unmapped(first, size).then_some(()).ok_or_else(|| not("unmapped", first, size))?;
        // SAFETY: that was checked just now.
        unsafe { memory.device.driver.map(first, size, &memory.memory, offset) }?;
        state.mapped.insert(first, (size, Arc::clone(memory)));
        drop(state);
        self.protect(first, size, protection).inspect_err(|_| drop(self.unmap(first, size)))
    }

    /// Undoes one mapping or several that adjoin, once the work on the context's devices is done.
    pub fn unmap(&self, first: Address, size: usize) -> Result<()> {
        self.context.drain();
        let mut state = self.state.lock();
        let is_whole = |found: &Vec<(Address, usize, _)>| {
            found[0].0 == first && found.iter().map(|(_, size, _)| size).sum::<usize>() == size
        };
        let found = covering(&state.mapped, first, size).filter(is_whole);
        for (first, size, memory) in found.ok_or_else(|| not("whole mappings", first, size))? {
            // SAFETY: it is a whole mapping, and the work that could use it is done.
            unsafe { memory.device.driver.unmap(first, size) }?;
            state.mapped.remove(&first);
            state.note(first, size, Protection::NoAccess);
        }
        Ok(())
    }

    /// Sets what may be done with mapped addresses, by their device and its peers in the context.
    pub fn protect(&self, first: Address, size: usize, protection: Protection) -> Result<()> {
        let mut state = self.state.lock();
        for (begin, whole, memory) in
            covering(&state.mapped, first, size).ok_or_else(|| not("mapped", first, size))?
        {
            let (owner, begin, end) =
                (&memory.device, begin.max(first), (begin + whole).min(first + size));
            owner.check_pages(end.0 - begin.0, [begin.0, 0])?;
            for user in self.context.devices() {
                if Arc::ptr_eq(user, owner) || user.peer_link(owner)?.access {
                    // SAFETY: the addresses are mapped.
                    unsafe {
                        owner.driver.protect(begin, end.0 - begin.0, &user.driver, protection)
                    }?;
                }
            }
            state.note(begin, end.0 - begin.0, protection);
        }
        Ok(())
    }

    /// What may be done with the first of some mapped addresses.
    pub fn protection(&self, first: Address, size: usize) -> Result<Protection> {
        let state = self.state.lock();
        covering(&state.mapped, first, size).ok_or_else(|| not("mapped", first, size))?;
        Ok(state.protection(first))
    }
}

impl<D: Driver> Drop for AddressSpace<D> {
    fn drop(&mut self) {
        let state = self.state.get_mut();
        let mapped: Vec<_> = state.mapped.iter().map(|(&first, it)| (first, it.0)).collect();
        let reserved: Vec<_> = state.reserved.iter().map(|(&first, it)| (first, it.0)).collect();
        // These fail only if the device is lost, or its driver has shut down.
        mapped.into_iter().for_each(|(first, size)| drop(self.unmap(first, size)));
        reserved.into_iter().for_each(|(first, size)| drop(self.free(first, size)));
    }
}
