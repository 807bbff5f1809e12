//! How much of a device a piece of work takes while it runs.

/// The share of a resource that leaves none of it to other work.
pub(super) const FULL: u32 = 4096;
/// A kernel that takes this share counts as filling the device. Little could run beside it.
const NEARLY_FULL: u32 = FULL * 15 / 16;
/// A transfer of this size keeps a copy engine for a few microseconds.
const LARGE_TRANSFER: usize = 128 << 10;
/// A fill or copy of this size in the device's own memory keeps the compute units as long.
const LARGE_IN_DEVICE: usize = 4 << 20;

/// A part of a device that work on different streams has to share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Resource {
    ComputeUnits,
    /// All copy engines as one, because a copy's direction is not looked up.
    CopyEngines,
}

impl Resource {
    pub const ALL: [Self; 2] = [Self::ComputeUnits, Self::CopyEngines];
}

/// A piece of work's share of each [`Resource`], out of [`FULL`]. Work that needs a resource at all
/// has a share of at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Demand {
    compute: u16,
    copy: u16,
}

impl Demand {
    /// The demand of work that needs nothing of the device, or that is not weighed.
    pub const NONE: Self = Self { compute: 0, copy: 0 };
    /// The demand of work that could be anything, such as a graph or a native command.
    pub const WHOLE_DEVICE: Self = Self { compute: FULL as u16, copy: FULL as u16 };

    /// A kernel of so many work-groups, of which the device holds `capacity` at once.
    pub fn of_kernel(groups: u64, capacity: u64) -> Self {
        let share = share(groups, capacity);
        let is_nearly_full = u32::from(share) >= NEARLY_FULL;
        Self { compute: if is_nearly_full { FULL as u16 } else { share }, copy: 0 }
    }

    /// A copy to or from another memory than the device's.
    pub fn of_transfer(bytes: usize) -> Self {
        Self { compute: 0, copy: share(bytes as u64, LARGE_TRANSFER as u64) }
    }

    /// A fill, or a copy within the device's memory. Drivers run those as kernels.
    pub fn of_work_in_device_memory(bytes: usize) -> Self {
        Self { compute: share(bytes as u64, LARGE_IN_DEVICE as u64), copy: 0 }
    }

    /// The demand of this work and `other`, one after the other.
    pub fn max(self, other: Self) -> Self {
        Self { compute: self.compute.max(other.compute), copy: self.copy.max(other.copy) }
    }

    pub fn fills_compute_units(self) -> bool {
        u32::from(self.compute) == FULL
    }

    /// Whether so many pieces of such work leave no compute unit to another.
    pub fn fills_compute_units_in_numbers(self, count: usize) -> bool {
        usize::from(self.compute) * count >= FULL as usize
    }

    pub fn fills_copy_engines(self) -> bool {
        u32::from(self.copy) == FULL
    }

    /// The resource that the work needs, if it needs just one.
    pub(super) fn only_resource(self) -> Option<Resource> {
        match (self.compute, self.copy) {
            (1.., 0) => Some(Resource::ComputeUnits),
            (0, 1..) => Some(Resource::CopyEngines),
            _ => None,
        }
    }

    pub(super) fn of(self, resource: Resource) -> u32 {
        match resource {
            Resource::ComputeUnits => self.compute.into(),
            Resource::CopyEngines => self.copy.into(),
        }
    }
}

fn share(part: u64, whole: u64) -> u16 {
    if part >= whole { FULL as u16 } else { (part * u64::from(FULL) / whole).max(1) as u16 }
}
