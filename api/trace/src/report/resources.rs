//! What each kernel takes of its device, and the finding about kernels that leave most of it empty.

use serde::Serialize;

use super::findings::TimelineTarget;
use super::{FullFinding, FullLine, bytes, time};
use crate::read::{Footprint, Limit, Occupancy};
use crate::record::Kernel;

/// The most shapes of launch that are told apart for one kernel. Launches of others are left out.
const MAX_SHAPES: usize = 64;
/// Below this part of a device's work-items, few kernels can hide their memory's latency.
const LOW_OCCUPANCY: f64 = 0.25;
/// No more work-items in flight make a kernel much shorter than this.
const SHORTEST_KERNEL_NS: u64 = 10_000;

/// What a kernel takes of its device, in the shape of launch that has the most time.
///
/// The first four figures are `None` if the kernel's records lack them, as a library's can on AMD.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Resources {
    /// The work-items of a group.
    pub group_size: Option<u64>,
    /// The groups of the longest launch.
    pub groups: Option<u64>,
    /// The registers of each work-item. The host has none.
    pub registers: Option<u32>,
    /// The bytes of local memory of each group, which CUDA calls shared memory.
    pub local_memory: Option<u32>,
    /// The bytes that each work-item keeps outside of registers, which CUDA calls local memory: its
    /// spills and the arrays on its stack. The drivers do not tell those two apart.
    pub private_memory: Option<u32>,
    /// The theoretical occupancy, from 0 to 1.
    pub occupancy: Option<f32>,
    /// What limits `occupancy`, unless that is 1.
    pub occupancy_limit: Option<Limit>,
    /// The occupancy of the whole device that `groups` are enough for.
    pub grid_occupancy: Option<f32>,
    /// The shape's part of the kernel's time, from 0 to 1.
    pub shape_share: f64,
}

/// Launches with one block, and with grids within a factor of two.
struct Shape {
    /// The block, the registers, the local memory and the binary logarithm of the grid.
    key: ([u32; 3], u32, u32, Option<u32>),
    /// The longest of the launches.
    longest: Kernel,
    longest_ns: u64,
    footprint: Footprint,
    total_ns: u64,
    /// The time that the launches took beyond [`SHORTEST_KERNEL_NS`] each.
    reducible_ns: u64,
}

/// Why a launch has few work-items on the device at once.
#[derive(Clone, Copy, PartialEq)]
enum Shortfall {
    FewGroups,
    Limit(Limit),
}

/// Running totals for the launches of one kernel.
#[derive(Default)]
pub(super) struct ShapeTally {
    shapes: Vec<Shape>,
    total_ns: u64,
}

impl ShapeTally {
    /// Counts `count` launches that took `nanos` together.
    pub fn add(&mut self, kernel: Kernel, footprint: Footprint, count: u64, nanos: u64) {
        self.total_ns = self.total_ns.saturating_add(nanos);
        let grid_class = kernel.groups().checked_ilog2();
        let key = (kernel.block, kernel.registers, kernel.local_memory, grid_class);
        let known = self.shapes.iter().position(|shape| shape.key == key);
        let index = known.unwrap_or(self.shapes.len());
        if index == MAX_SHAPES {
            return;
        }
        if known.is_none() {
            self.shapes.push(Shape {
                key,
                longest: kernel,
                longest_ns: 0,
                footprint,
                total_ns: 0,
                reducible_ns: 0,
            });
        }

        let shape = &mut self.shapes[index];
        let each_ns = nanos / count;
        if each_ns > shape.longest_ns {
            shape.longest = kernel;
            shape.longest_ns = each_ns;
            shape.footprint = footprint;
        }
        shape.total_ns = shape.total_ns.saturating_add(nanos);
        let reducible_ns = nanos.saturating_sub(count.saturating_mul(SHORTEST_KERNEL_NS));
        shape.reducible_ns = shape.reducible_ns.saturating_add(reducible_ns);
    }

    pub fn resources(&self) -> Option<Resources> {
        let shape = self.shapes.iter().max_by_key(|shape| shape.total_ns)?;
        let kernel = shape.longest;
        let occupancy = shape.footprint.occupancy;
        // A record has zeros for what it lacks, and no launch has groups without work-items.
        let has_sizes = kernel.group_size() > 0;
        Some(Resources {
            group_size: has_sizes.then(|| kernel.group_size()),
            groups: has_sizes.then(|| kernel.groups()),
            registers: (kernel.registers > 0).then_some(kernel.registers),
            local_memory: has_sizes.then_some(kernel.local_memory),
            private_memory: shape.footprint.private_memory,
            occupancy: occupancy.map(|it| it.theoretical),
            occupancy_limit: occupancy.and_then(|it| it.limit),
            grid_occupancy: occupancy.map(|it| it.with_grid),
            shape_share: shape.total_ns as f64 / self.total_ns.max(1) as f64,
        })
    }

    /// The finding about the kernel of `line`, if its occupancy is low. `awaited_ns` is how long the
    /// host waited for the kernel.
    pub fn finding(&self, line: &FullLine, awaited_ns: u64) -> Option<FullFinding> {
        // A library's authors have chosen its shapes, and the user cannot change them.
        if line.foreign_count > 0 || line.native_count > 0 {
            return None;
        }
        let worst = self.shapes.iter().max_by_key(|shape| shape.saving_ns())?;
        let (cause, in_flight) = worst.diagnose()?;
        let alike = |shape: &&Shape| shape.diagnose().is_some_and(|(other, _)| other == cause);
        let saving_ns = super::sum(self.shapes.iter().filter(alike).map(Shape::saving_ns));
        let low_ns = super::sum(self.shapes.iter().filter(alike).map(|shape| shape.total_ns));
        let awaited = (awaited_ns as f64 / self.total_ns.max(1) as f64).min(1.0);

        let (reason, advice) = worst.explain(cause)?;
        let seen = format!(
            "{} ran for {} with only {:.1}% of the work-items that the device can hold: {reason}.",
            line.short_name,
            time(low_ns),
            100.0 * in_flight,
        );
        // Time that is not billed to the kernel counts against it twice. It did not hold the host up,
        // and it may have been shared with kernels that filled the rest of the device.
        let saving_ns = (saving_ns as f64 * awaited * awaited) as u64;
        let place = line.place().unwrap_or_else(|| line.short_name.clone());
        let finding = FullFinding::new("low-occupancy", saving_ns, &seen, advice);
        Some(finding.at(Some(place)).about(TimelineTarget::Kernel(line.short_name.clone())))
    }
}

impl Shape {
    /// If the launches have too few work-items in flight: why, and their part of the device's most.
    fn diagnose(&self) -> Option<(Shortfall, f64)> {
        let Occupancy { theoretical, with_grid, lanes, limit, .. } = self.footprint.occupancy?;
        let in_flight = f64::from(with_grid * lanes);
        if in_flight >= LOW_OCCUPANCY {
            return None;
        }
        // Each factor is a part of the device that is kept. The smallest is the cause.
        let factors = [
            (with_grid / theoretical, Shortfall::FewGroups),
            (lanes, Shortfall::Limit(Limit::GroupSize)),
            (theoretical, Shortfall::Limit(limit.unwrap_or(Limit::GroupSize))),
        ];
        let (_, cause) = factors.into_iter().min_by(|left, right| left.0.total_cmp(&right.0))?;
        Some((cause, in_flight))
    }

    /// A kernel that waits for latencies gets faster in step with its work-items in flight, and one
    /// that is bound by arithmetic or bandwidth does not. A trace cannot tell which, so only a part of
    /// that gain is promised: least where more work-items cost spills or reuse.
    fn saving_ns(&self) -> u64 {
        let Some((cause, in_flight)) = self.diagnose() else { return 0 };
        let promised = match cause {
            Shortfall::FewGroups | Shortfall::Limit(Limit::GroupSize) => 0.5,
            Shortfall::Limit(Limit::Registers | Limit::LocalMemory) => 0.25,
        };
        (self.reducible_ns as f64 * (1.0 - in_flight / LOW_OCCUPANCY) * promised) as u64
    }

    /// What the cause is in this shape, and what to do.
    fn explain(&self, cause: Shortfall) -> Option<(String, &'static str)> {
        let kernel = self.longest;
        let units = self.footprint.occupancy?.units;
        let groups = kernel.groups();
        let size = kernel.group_size();
        Some(match cause {
            Shortfall::FewGroups => (
                format!("its grid is {groups} × {size} work-items, for {units} compute units"),
                "Spread its work over more work-items, or run several launches at once.",
            ),
            Shortfall::Limit(Limit::GroupSize) => (
                format!("its groups have a size of {size}"),
                "Give it groups of 128 or 256 work-items.",
            ),
            Shortfall::Limit(Limit::Registers) => (
                format!("each takes {} registers", kernel.registers),
                "If it waits for memory, split it or unroll it less, so that it needs fewer.",
            ),
            Shortfall::Limit(Limit::LocalMemory) => (
                format!(
                    "each group of {size} takes {} of local memory",
                    bytes(kernel.local_memory.into())
                ),
                "If it waits for memory, use smaller tiles, or more work-items for each tile.",
            ),
        })
    }
}
