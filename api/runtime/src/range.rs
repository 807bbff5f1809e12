//! The range of a kernel launch, and how it is cut into work-groups.

use urtick_driver::{DeviceInfo, Result, ensure, error};

/// The work-group size to aim for. It fills a GPU's multiprocessors for all but the hungriest
/// kernels, and spreads a small range over more of them than the largest size would.
const PREFERRED_GROUP_SIZE: usize = 256;

/// The work-items of a launch, fastest dimension first. A dimension that is not used has size 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    /// Work-items in each dimension. With none, the launch does nothing.
    pub global: [usize; 3],
    /// Work-items of a group, which divide `global`. By default the runtime chooses.
    pub group: Option<[usize; 3]>,
    /// The id of the first work-item.
    pub offset: [usize; 3],
}

impl Range {
    /// `count` work-items in one dimension.
    pub fn linear(count: usize) -> Self {
        Self { global: [count, 1, 1], group: None, offset: [0; 3] }
    }

    /// Whether it has no work-item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.global, [0, _, _] | [_, 0, _] | [_, _, 0])
    }
}

/// What a kernel's source says of its work-groups.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GroupLimits {
    /// The only shape that it runs in.
    pub required: Option<[usize; 3]>,
    /// The largest in each dimension.
    pub max_shape: Option<[usize; 3]>,
    /// The most work-items.
    pub max_size: Option<usize>,
    /// The sub-group size that it was written for.
    pub sub_group_size: Option<u32>,
}

/// The limits of one kernel on one device.
#[derive(Clone, Copy)]
pub(crate) struct Shaper<'a> {
    device: &'a DeviceInfo,
    limits: &'a GroupLimits,
    max_size: usize,
}

impl<'a> Shaper<'a> {
    #[inline(always)]
    pub fn new(device: &'a DeviceInfo, limits: &'a GroupLimits, max_size: usize) -> Self {
        Self { device, limits, max_size: max_size.min(limits.max_size.unwrap_or(usize::MAX)) }
    }

    #[inline(always)]
    fn max_side(self, axis: usize) -> usize {
        let own = self.limits.max_shape.as_ref().map_or(usize::MAX, |shape| shape[axis]);
        own.min(self.device.max_group_shape[axis])
    }

    /// The shape of a work-group, and the number of them, for a range that is not empty.
    #[inline(always)]
    pub fn cut(self, range: &Range) -> Result<([usize; 3], [usize; 3])> {
        let (Self { device, limits, max_size }, global) = (self, &range.global);
        let [x, y, z] = match range.group.as_ref().or(limits.required.as_ref()) {
            Some(&group) => group,
            None if matches!(global, [1, 1, 1]) => [1; 3],
            None => self.choose(global)?,
        };
        if let Some(required) = &limits.required {
            ensure!(
                *required == [x, y, z],
                InvalidGroupSize,
                "a work-group of {:?} is not the {required:?} that the kernel requires",
                [x, y, z]
            );
        }
        let groups = [
            self.count(global, [x, y, z], 0)?,
            self.count(global, [x, y, z], 1)?,
            self.count(global, [x, y, z], 2)?,
        ];
        ensure!(
            x * y * z <= max_size,
            InvalidGroupSize,
            "a work-group of {:?} has more than the {max_size} work-items that the kernel can have",
            [x, y, z]
        );
        let most = &device.max_groups;
        ensure!(
            groups[0] <= most[0] && groups[1] <= most[1] && groups[2] <= most[2],
            InvalidValue,
            "{groups:?} work-groups exceed the device's limit of {most:?}"
        );
        Ok(([x, y, z], groups))
    }

    /// The work-groups in one dimension.
    #[inline(always)]
    fn count(self, global: &[usize; 3], group: [usize; 3], axis: usize) -> Result<usize> {
        if group[axis] == 1 {
            return Ok(global[axis]);
        }
        ensure!(
            global[axis].is_multiple_of(group[axis]),
            InvalidGroupSize,
            "a work-group of {group:?} does not divide the range {global:?}"
        );
        ensure!(
            group[axis] <= self.max_side(axis),
            InvalidGroupSize,
            "a work-group of {group:?} exceeds the limit of {:?}",
            [0, 1, 2].map(|axis| self.max_side(axis))
        );
        Ok(global[axis] / group[axis])
    }

    /// First gives each dimension the least that keeps its number of groups within the device's
    /// limit. Then grows them, the fastest first and in whole sub-groups where the range allows.
    fn choose(self, global: &[usize; 3]) -> Result<[usize; 3]> {
        let divides = |axis: usize| move |size: &usize| global[axis].is_multiple_of(*size);
        // Each step costs divisions, on the path of every launch.
        let used = || (0..3).filter(|&axis| global[axis] > 1);
        let mut group = [1; 3];
        for axis in used().filter(|&axis| global[axis] > self.device.max_groups[axis]) {
            let least = global[axis].div_ceil(self.device.max_groups[axis]);
            group[axis] = (least..=self.max_side(axis)).find(divides(axis)).ok_or_else(|| {
                error!(InvalidValue, "no work-group size brings the range {global:?} within the device's limit of {:?} groups", self.device.max_groups)
            })?;
        }
        for axis in used() {
            let others = group.iter().product::<usize>() / group[axis];
            let most = (PREFERRED_GROUP_SIZE.min(self.max_size) / others)
                .min(self.max_side(axis))
                .min(global[axis]);
            let largest = |step: usize| {
                let sizes = (1..=most / step).rev().map(|count| count * step);
                sizes.take_while(|&size| size > group[axis]).find(divides(axis))
            };
            let step = if axis == 0 { self.device.sub_group_size } else { 1 };
            group[axis] = largest(step).or_else(|| largest(1)).unwrap_or(group[axis]);
        }
        Ok(group)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn group_for(global: [usize; 3]) -> Result<[usize; 3]> {
        let mut device = DeviceInfo::default();
        device.max_group_shape = [1024, 1024, 64];
        device.max_groups = [(1 << 31) - 1, 65535, 65535];
        device.sub_group_size = 32;
        let limits = GroupLimits::default();
        let shaper = Shaper::new(&device, &limits, 1024);
        Ok(shaper.cut(&Range { global, group: None, offset: [0; 3] })?.0)
    }

    #[test]
    fn the_default_group_is_whole_warps_where_it_can_be() {
        assert_eq!(group_for([1 << 25, 1, 1]).unwrap(), [256, 1, 1]);
        assert_eq!(group_for([1_000_000, 1, 1]).unwrap(), [160, 1, 1]);
        assert_eq!(group_for([1000, 1, 1]).unwrap(), [250, 1, 1]);
        assert_eq!(group_for([1009, 1, 1]).unwrap(), [1, 1, 1]);
        assert_eq!(group_for([16, 64, 64]).unwrap(), [16, 16, 1]);
    }

    #[test]
    fn a_tall_range_gets_a_group_tall_enough_for_the_grid() {
        assert_eq!(group_for([1024, 1 << 20, 1]).unwrap(), [8, 32, 1]);
        assert!(group_for([1, 65537, 1]).unwrap_err().to_string().contains("no work-group size"));
    }

    proptest! {
        #[test]
        fn every_range_within_the_grid_gets_a_valid_group(
            global in [1..1_usize << 30, 1..65536_usize, 1..65536_usize],
        ) {
            prop_assert!(group_for(global).unwrap().iter().product::<usize>() <= 256);
        }
    }
}
