//! Which kernels may have caused the loss of a device.
//!
//! A driver reports a kernel's fault in whichever call comes next, and does not name the kernel. So
//! each stream remembers the last launch of its latest kernels. Those that the host has not seen
//! finish include the one at fault.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use urtick_driver::{Driver, Error, ErrorKind};

use super::QueueCore;
use crate::sync::{Mutex, Rank};
use crate::timing::{Stream, WorkId};

/// How many different kernels and graphs a stream remembers. Each launch searches them.
const REMEMBERED: usize = 16;
/// How long to try for a queue's lock, which a thread that is blocked in the driver may hold.
const LOCK_TIMEOUT: Duration = Duration::from_millis(100);

/// The loss of a device, as after a kernel's access to an illegal address.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fault {
    /// The driver's error.
    pub cause: Error,
    /// The kernels that were launched, alone or in a graph, and had not been seen to finish.
    pub kernels: Vec<CString>,
    /// Whether there may have been more such kernels than were remembered.
    pub has_more_kernels: bool,
}

impl Fault {
    /// Asks the driver whether the device of some queues is lost, and if so describes that.
    pub(crate) fn find<D: Driver>(queues: &[Arc<QueueCore<D>>]) -> Option<Self> {
        let mut errors = queues.iter().filter_map(|queue| queue.are_streams_done().err());
        let cause = errors.find(|error| error.kind() == ErrorKind::DeviceLost)?;

        let mut fault = Self { cause, kernels: Vec::new(), has_more_kernels: false };
        for queue in queues {
            let Some(state) = queue.state.try_lock_for(LOCK_TIMEOUT) else {
                fault.has_more_kernels = true;
                continue;
            };
            for (launches, stream) in state.launches.iter().zip(&queue.streams) {
                launches.add_unfinished(stream, &mut fault);
            }
        }
        Some(fault)
    }
}

/// The name of a kernel, or the names of all that a graph has been given. They outlive the kernel or
/// the graph for as long as a stream remembers its launch.
pub(crate) struct KernelNames(Mutex<BTreeSet<CString>>);

impl KernelNames {
    pub fn empty() -> Arc<Self> {
        Arc::new(Self(Mutex::new(Rank::Leaf, BTreeSet::new())))
    }

    pub fn of(name: &CStr) -> Arc<Self> {
        Arc::new(Self(Mutex::new(Rank::Leaf, BTreeSet::from([name.into()]))))
    }

    pub fn add(&self, name: &CStr) {
        let mut names = self.0.lock();
        if !names.contains(name) {
            names.insert(name.into());
        }
    }
}

/// The last launch of each of a stream's latest kernels and graphs.
#[derive(Default)]
pub(super) struct RecentLaunches {
    launches: SmallVec<[(Arc<KernelNames>, WorkId); REMEMBERED]>,
    /// The index of the launch that is the next to make room.
    next_to_forget: usize,
    /// The latest of the launches that have made room.
    last_forgotten: Option<WorkId>,
}

impl RecentLaunches {
    /// Notes that `work` is a launch. For a kernel that is remembered, this touches no shared memory.
    #[inline]
    pub fn note(&mut self, names: &Arc<KernelNames>, work: WorkId) {
        match self.launches.iter_mut().find(|(known, _)| Arc::ptr_eq(known, names)) {
            Some((_, last_launch)) => *last_launch = work,
            None => self.add(Arc::clone(names), work),
        }
    }

    #[cold]
    fn add(&mut self, names: Arc<KernelNames>, work: WorkId) {
        if self.launches.len() < REMEMBERED {
            self.launches.push((names, work));
            return;
        }
        let slot = &mut self.launches[self.next_to_forget];
        let (_, forgotten) = std::mem::replace(slot, (names, work));
        if self.last_forgotten.is_none_or(|last| last.serial < forgotten.serial) {
            self.last_forgotten = Some(forgotten);
        }
        self.next_to_forget = (self.next_to_forget + 1) % REMEMBERED;
    }

    fn add_unfinished<D: Driver>(&self, stream: &Stream<D>, fault: &mut Fault) {
        let mut unfinished: Vec<_> =
            self.launches.iter().filter(|(_, work)| !stream.was_seen_done(*work)).collect();
        unfinished.sort_by_key(|(_, work)| work.serial);
        for (names, _) in unfinished {
            for name in names.0.lock().iter() {
                if fault.kernels.contains(name) {
                    continue;
                }
                if fault.kernels.len() < REMEMBERED {
                    fault.kernels.push(name.clone());
                } else {
                    fault.has_more_kernels = true;
                }
            }
        }
        if self.last_forgotten.is_some_and(|work| !stream.was_seen_done(work)) {
            fault.has_more_kernels = true;
        }
    }
}
