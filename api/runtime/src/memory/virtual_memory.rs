//! Virtual memory: addresses that are reserved apart from the memory behind them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Error, Protection, Result, ensure, error};

use super::physical::{PhysicalMemory, check_pages};
use crate::device::drop_when_idle;
use crate::queue::observe::{CallKind, SlowCall};
use crate::sync::{Mutex, Rank};
use crate::{Context, Device};

/// The size of the smallest page of any host, in which reservations are counted.
const HOST_PAGE: usize = 4096;

/// Reserved addresses of a context, and what is mapped at them. Commands name that memory with
/// [`Span::raw`](crate::Span::raw). Dropping this unmaps and frees what is left.
pub struct AddressSpace<D: Driver> {
    context: Arc<Context<D>>,
    state: Mutex<State<D>>,
}

/// A range of addresses, and what it belongs to.
#[derive(Clone)]
struct Extent<T> {
    first: Address,
    size: usize,
    owner: T,
}

impl<T> Extent<T> {
    fn end(&self) -> Address {
        self.first + self.size
    }
}

/// Extents that do not overlap, by their first addresses.
type Extents<T> = BTreeMap<Address, Extent<T>>;

/// The extents that together hold `size` bytes from `first` on, if they leave no gap.
fn covering<T: Clone>(extents: &Extents<T>, first: Address, size: usize) -> Option<Vec<Extent<T>>> {
    let end = Address(first.0.checked_add(size)?);
    let mut found = Vec::new();
    let mut next = first;
    while next < end {
        let (_, extent) = extents.range(..=next).next_back()?;
        if extent.end() <= next {
            return None;
        }
        next = extent.end();
        found.push(extent.clone());
    }
    if found.is_empty() { None } else { Some(found) }
}

fn can_reach<D: Driver>(user: &Arc<Device<D>>, owner: &Arc<Device<D>>) -> Result<bool> {
    Ok(Arc::ptr_eq(user, owner) || user.peer_link(owner)?.access)
}

/// The error for addresses that are not in the `expected` state.
fn range_is_not(expected: &str, first: Address, size: usize) -> Error {
    error!(InvalidValue, "the {size} bytes at {:#x} are not {expected}", first.0)
}

/// What the driver was asked for to make a reservation.
struct Reserved<D: Driver> {
    device: Arc<Device<D>>,
    /// The reservation's size, rounded up to the device's granularity.
    size: usize,
}

struct State<D: Driver> {
    reservations: Extents<Arc<Reserved<D>>>,
    mappings: Extents<Arc<PhysicalMemory<D>>>,
    /// Each protection holds from its address up to the next entry's.
    protections: BTreeMap<Address, Protection>,
}

impl<D: Driver> State<D> {
    fn empty() -> Self {
        Self {
            reservations: Extents::new(),
            mappings: Extents::new(),
            protections: BTreeMap::new(),
        }
    }

    fn check_unmapped(&self, first: Address, size: usize) -> Result<()> {
        match self.mappings.range(..first + size).next_back() {
            Some((_, mapping)) if mapping.end() > first => {
                Err(range_is_not("unmapped", first, size))
            }
            _ => Ok(()),
        }
    }

    fn mappings_of(
        &self,
        first: Address,
        size: usize,
    ) -> Result<Vec<Extent<Arc<PhysicalMemory<D>>>>> {
        covering(&self.mappings, first, size).ok_or_else(|| range_is_not("mapped", first, size))
    }

    fn protection(&self, address: Address) -> Protection {
        let last_change = self.protections.range(..=address).next_back();
        last_change.map_or(Protection::NoAccess, |(_, &protection)| protection)
    }

    fn set_protection(&mut self, first: Address, size: usize, protection: Protection) {
        let end = first + size;
        let protection_behind = self.protection(end);
        self.protections.extract_if(first..=end, |_, _| true).for_each(drop);
        for (address, protection) in [(first, protection), (end, protection_behind)] {
            if self.protection(address) != protection {
                self.protections.insert(address, protection);
            }
        }
    }
}

/// Unmaps and frees what is left. [`AddressSpace`] has waited for the work on the context's devices.
impl<D: Driver> Drop for State<D> {
    fn drop(&mut self) {
        // These calls fail only if the device is lost, or its driver has shut down.
        for Extent { first, size, owner: memory } in self.mappings.values() {
            let _call = SlowCall::begin(memory.device(), CallKind::Free);
            // SAFETY: the extent is one whole mapping, and no work uses it any more.
            let _ = unsafe { memory.device().driver.unmap(*first, *size) };
        }
        for Extent { first, owner, .. } in self.reservations.values() {
            // SAFETY: the extent is one whole reservation, and all mappings are gone.
            let _ = unsafe { owner.device.driver.unreserve(*first, owner.size) };
        }
    }
}

impl<D: Driver> AddressSpace<D> {
    /// An address space with no addresses yet.
    pub fn new(context: &Arc<Context<D>>) -> Self {
        Self { context: Arc::clone(context), state: Mutex::new(Rank::AddressSpace, State::empty()) }
    }

    /// Reserves addresses in whole pages of the host's, from `hint` on if that is possible and not
    /// null. Only whole granules of the device can be mapped there.
    pub fn reserve(&self, hint: Address, size: usize) -> Result<Address> {
        let device = self.context.any_device();
        let [granule, _] = device.granularity()?;
        check_pages(HOST_PAGE, size, &[hint.0])?;
        let Some(rounded) = size.checked_next_multiple_of(granule) else {
            return Err(error!(InvalidSize, "no address space has {size} bytes"));
        };
        let hint = Address(hint.0.checked_next_multiple_of(granule).unwrap_or(0));
        let _call = SlowCall::begin(device, CallKind::Allocate);
        let first = device.driver.reserve(hint, rounded)?;
        let owner = Arc::new(Reserved { device: Arc::clone(device), size: rounded });
        let reservation = Extent { first, size, owner };
        self.state.lock().reservations.insert(first, reservation);
        Ok(first)
    }

    /// Gives back a whole reservation that has nothing mapped.
    pub fn free(&self, first: Address, size: usize) -> Result<()> {
        let mut state = self.state.lock();
        let reservation = state.reservations.get(&first).filter(|extent| extent.size == size);
        let reservation =
            reservation.ok_or_else(|| range_is_not("one reservation", first, size))?;
        state.check_unmapped(first, size)?;
        let reserved = &reservation.owner;
        // SAFETY: the addresses are one whole reservation with nothing mapped, as was just checked.
        unsafe { reserved.device.driver.unreserve(first, reserved.size) }?;
        state.reservations.remove(&first);
        Ok(())
    }

    /// Maps `size` bytes of physical memory, from `offset` on, at reserved addresses. CUDA maps only
    /// from an offset of zero.
    pub fn map(
        &self,
        first: Address,
        size: usize,
        memory: &Arc<PhysicalMemory<D>>,
        offset: usize,
        protection: Protection,
    ) -> Result<()> {
        self.context.index_of(memory.device())?;
        memory.device().check_pages(size, &[first.0, offset])?;
        let available = memory.size();
        ensure!(
            offset + size <= available,
            InvalidSize,
            "{size} bytes at offset {offset} reach outside the {available} there are"
        );
        let mut state = self.state.lock();
        if covering(&state.reservations, first, size).is_none() {
            return Err(range_is_not("reserved", first, size));
        }
        state.check_unmapped(first, size)?;
        let _call = SlowCall::begin(memory.device(), CallKind::Allocate);
        // SAFETY: the addresses are reserved and unmapped, and the memory is large enough, as was
        // just checked.
        unsafe { memory.device().driver.map(first, size, &memory.native, offset) }?;
        state.mappings.insert(first, Extent { first, size, owner: Arc::clone(memory) });
        drop(state);

        let protected = self.protect(first, size, protection);
        if protected.is_err() {
            // The caller is told of the first error.
            let _ = self.unmap(first, size);
        }
        protected
    }

    /// Undoes one mapping or several that adjoin, once the work on the context's devices is done. If
    /// that work cannot be waited for, nothing is unmapped.
    pub fn unmap(&self, first: Address, size: usize) -> Result<()> {
        self.context.drain()?;
        let mut state = self.state.lock();
        let mappings = covering(&state.mappings, first, size).unwrap_or_default();
        let starts_at_first = mappings.first().is_some_and(|mapping| mapping.first == first);
        let covered: usize = mappings.iter().map(|mapping| mapping.size).sum();
        if !starts_at_first || covered != size {
            return Err(range_is_not("whole mappings", first, size));
        }
        for Extent { first, size, owner: memory } in mappings {
            // SAFETY: the extent is one whole mapping, and the work that could use it is done.
            unsafe { memory.device().driver.unmap(first, size) }?;
            state.mappings.remove(&first);
            state.set_protection(first, size, Protection::NoAccess);
        }
        Ok(())
    }

    /// Sets what may be done with mapped addresses, by their device and by its peers in the context.
    /// [`check_reach`](Self::check_reach) tells whether that leaves a device out.
    pub fn protect(&self, first: Address, size: usize, protection: Protection) -> Result<()> {
        let mut state = self.state.lock();
        for mapping in state.mappings_of(first, size)? {
            let owner = mapping.owner.device();
            let part_first = mapping.first.max(first);
            let part_size = mapping.end().min(first + size).0 - part_first.0;
            owner.check_pages(part_size, &[part_first.0])?;
            let _call = SlowCall::begin(owner, CallKind::Allocate);
            for user in self.context.devices() {
                if can_reach(user, owner)? {
                    // SAFETY: the addresses lie within a mapping of the owner's.
                    unsafe {
                        owner.driver.protect(part_first, part_size, &user.driver, protection)
                    }?;
                }
            }
            state.set_protection(part_first, part_size, protection);
        }
        Ok(())
    }

    /// Fails if a device of the context cannot use some mapped addresses, whatever their protection.
    pub fn check_reach(&self, first: Address, size: usize) -> Result<()> {
        let mappings = self.state.lock().mappings_of(first, size)?;
        for mapping in mappings {
            let owner = mapping.owner.device();
            for (index, user) in self.context.devices().iter().enumerate() {
                let user_name = &user.info().name;
                let owner_name = &owner.info().name;
                ensure!(
                    can_reach(user, owner)?,
                    Unsupported,
                    "the context's device {index}, {user_name}, has no peer access to {owner_name}, \
                     and faults if it uses that device's virtual memory"
                );
            }
        }
        Ok(())
    }

    /// What may be done with the first of some mapped addresses.
    pub fn protection(&self, first: Address, size: usize) -> Result<Protection> {
        let state = self.state.lock();
        state.mappings_of(first, size)?;
        Ok(state.protection(first))
    }
}

impl<D: Driver> Drop for AddressSpace<D> {
    fn drop(&mut self) {
        let state = std::mem::replace(self.state.get_mut(), State::empty());
        if !state.mappings.is_empty() {
            drop_when_idle(self.context.devices(), state);
        }
    }
}

impl<D: Driver> fmt::Debug for AddressSpace<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = self.state.lock();
        f.debug_struct("AddressSpace")
            .field("reservations", &state.reservations.len())
            .field("mappings", &state.mappings.len())
            .finish_non_exhaustive()
    }
}
