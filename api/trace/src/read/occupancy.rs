//! How many of a launch's work-groups fit on one compute unit at once, and what stops more.
//!
//! NVIDIA's multiprocessors and AMD's compute units follow one model with different numbers: a few
//! schedulers, each with its own registers and slots for sub-groups, and local memory in common.
//! Asking the driver would cost a call for each shape of launch, would not name the limit, and would
//! not work for libraries' kernels or older traces.

use serde::Serialize;

use crate::record::Kernel;

/// What keeps more work-groups off a compute unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Limit {
    /// The groups are so small that the unit's slots for groups run out, or so large that a further
    /// one does not fit.
    GroupSize,
    /// The registers of each work-item.
    Registers,
    /// The local memory of each group, which CUDA calls shared memory.
    LocalMemory,
}

impl Limit {
    /// One word for the limit, as in the report's JSON and in the exports.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::GroupSize => "group_size",
            Self::Registers => "registers",
            Self::LocalMemory => "local_memory",
        }
    }

    /// The limit's name for the user.
    pub fn title(self) -> &'static str {
        match self {
            Self::GroupSize => "group size",
            Self::Registers => "registers",
            Self::LocalMemory => "local memory",
        }
    }
}

/// How full a launch can make a device. The fractions are from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Occupancy {
    /// How many of the launch's groups one compute unit holds at once.
    pub groups_per_unit: u32,
    /// The device's number of compute units.
    pub units: u32,
    /// The part of a unit's slots for sub-groups that those groups take.
    pub theoretical: f32,
    /// The same over the whole device, with no more groups than the launch has.
    pub with_grid: f32,
    /// The part of its sub-groups' lanes that a group has work-items for.
    pub lanes: f32,
    /// What limits `theoretical`, unless that is 1.
    pub limit: Option<Limit>,
}

/// The resources of one compute unit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Unit {
    /// The work-items of a sub-group.
    lanes: u64,
    schedulers: u64,
    sub_groups_per_scheduler: u64,
    /// The registers that one scheduler has for each lane.
    registers: u64,
    /// A work-item's registers are rounded up to a multiple of this.
    register_step: u64,
    max_groups: u64,
    /// On AMD, `max_groups` counts barriers, and a group of one sub-group needs none.
    counts_only_barriers: bool,
    local_memory: u64,
    /// A group's local memory is rounded up to a multiple of this.
    local_memory_step: u64,
    /// The local memory that the driver adds to each group's.
    reserved_local_memory: u64,
}

impl Unit {
    /// The unit of an architecture such as `9.0` or `gfx90a:xnack-`, if that is known.
    pub fn of_architecture(architecture: &str) -> Option<Self> {
        let name = architecture.split(':').next()?;
        Self::of_nvidia(name).or_else(|| Self::of_amd(name))
    }

    /// For a trace that does not name the architecture, the unit of a well-known product.
    pub fn of_product(name: &str) -> Option<Self> {
        name.split([' ', '-']).find_map(|word| match word {
            "V100" => Self::of_nvidia("7.0"),
            "A100" => Self::of_nvidia("8.0"),
            "H100" | "H200" | "GH200" => Self::of_nvidia("9.0"),
            _ => None,
        })
    }

    fn of_nvidia(capability: &str) -> Option<Self> {
        let (warps, max_groups, shared_kib) = match capability {
            "5.0" | "5.3" | "6.0" | "6.2" => (64, 32, 64),
            "5.2" | "6.1" | "7.0" | "7.2" => (64, 32, 96),
            "7.5" => (32, 16, 64),
            "8.0" => (64, 32, 164),
            "8.6" => (48, 16, 100),
            "8.7" => (48, 16, 164),
            "8.9" | "12.0" | "12.1" => (48, 24, 100),
            "9.0" | "10.0" | "10.3" => (64, 32, 228),
            "10.1" | "11.0" => (48, 24, 228),
            _ => return None,
        };
        let is_before_ampere = capability.starts_with(['5', '6', '7']);
        let schedulers = if capability == "6.0" { 2 } else { 4 };
        Some(Self {
            lanes: 32,
            schedulers,
            sub_groups_per_scheduler: warps / schedulers,
            registers: 2048 / schedulers,
            register_step: 8,
            max_groups,
            counts_only_barriers: false,
            local_memory: shared_kib << 10,
            local_memory_step: if is_before_ampere { 256 } else { 128 },
            reserved_local_memory: if is_before_ampere { 0 } else { 1024 },
        })
    }

    /// On RDNA the unit is a workgroup processor, as it is for HIP. Scalar registers are not counted.
    fn of_amd(processor: &str) -> Option<Self> {
        let (lanes, waves, registers, register_step, local_kib) = match processor {
            "gfx900" | "gfx906" | "gfx908" => (64, 10, 256, 4, 64),
            "gfx90a" | "gfx940" | "gfx941" | "gfx942" => (64, 8, 512, 8, 64),
            "gfx1030" | "gfx1031" | "gfx1032" | "gfx1102" | "gfx1103" => (32, 16, 1024, 16, 128),
            "gfx1100" | "gfx1101" | "gfx1200" | "gfx1201" => (32, 16, 1536, 24, 128),
            _ => return None,
        };
        Some(Self {
            lanes,
            schedulers: 4,
            sub_groups_per_scheduler: waves,
            registers,
            register_step,
            max_groups: if lanes == 64 { 16 } else { 32 },
            counts_only_barriers: true,
            local_memory: local_kib << 10,
            local_memory_step: 512,
            reserved_local_memory: 0,
        })
    }

    /// The occupancy of a launch on a device with `units` of these. `None` if the launch's record
    /// lacks its sizes or registers, or if by this model the launch cannot have run.
    pub fn occupancy(&self, kernel: &Kernel, units: u32) -> Option<Occupancy> {
        let items = kernel.group_size();
        let groups = kernel.groups();
        if items == 0 || groups == 0 || kernel.registers == 0 || units == 0 {
            return None;
        }
        let sub_groups = items.div_ceil(self.lanes);
        let slots = self.schedulers * self.sub_groups_per_scheduler;

        let is_uncounted = self.counts_only_barriers && sub_groups == 1;
        let by_size = if is_uncounted { slots } else { self.max_groups.min(slots / sub_groups) };
        let registers = u64::from(kernel.registers).next_multiple_of(self.register_step);
        let by_registers = self.registers / registers * self.schedulers / sub_groups;
        let local_memory = u64::from(kernel.local_memory) + self.reserved_local_memory;
        let local_memory = local_memory.next_multiple_of(self.local_memory_step);
        let by_local_memory = self.local_memory.checked_div(local_memory).unwrap_or(u64::MAX);

        // Of equal limits the first is named: fewer registers gain nothing while the size holds.
        let limits = [
            (by_size, Limit::GroupSize),
            (by_registers, Limit::Registers),
            (by_local_memory, Limit::LocalMemory),
        ];
        let (per_unit, limit) = limits.into_iter().min_by_key(|&(groups, _)| groups)?;
        if per_unit == 0 {
            return None;
        }
        let theoretical = (per_unit * sub_groups) as f32 / slots as f32;
        let capacity = per_unit * u64::from(units);
        Some(Occupancy {
            groups_per_unit: per_unit as u32,
            units,
            theoretical,
            with_grid: theoretical * (groups.min(capacity) as f32 / capacity as f32),
            lanes: items as f32 / (sub_groups * self.lanes) as f32,
            limit: (per_unit * sub_groups < slots).then_some(limit),
        })
    }
}
