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
pub(crate) struct Shaper<'a> {
    device: &'a DeviceInfo,
    required: Option<[usize; 3]>,
    max_shape: [usize; 3],
    max_size: usize,
}

impl<'a> Shaper<'a> {
    #[inline(always)]
    pub fn new(device: &'a DeviceInfo, limits: &GroupLimits, max_size: usize) -> Self {
        let own = limits.max_shape.unwrap_or([usize::MAX; 3]);
        Self {
            device,
            required: limits.required,
            max_shape: [0, 1, 2].map(|axis| own[axis].min(device.max_group_shape[axis])),
            max_size: max_size.min(limits.max_size.unwrap_or(usize::MAX)),
        }
    }

    /// The shape of a work-group, and the number of them, for a range that is not empty.
    #[inline(always)]
    pub fn cut(&self, range: &Range) -> Result<([usize; 3], [usize; 3])> {
        let Self { device, required, max_shape, max_size } = *self;
        let global = range.global;
        let group = match range.group.or(required) {
            Some(group) => group,
            None => self.choose(global)?,
        };
        let refuse = |why: String| Err(error!(InvalidGroupSize, "a work-group of {group:?} {why}"));
        if let Some(required) = required.filter(|&required| required != group) {
            return refuse(format!("is not the {required:?} that the kernel requires"));
        }
        let mut groups = global;
        for axis in (0..3).filter(|&axis| group[axis] != 1) {
            if !global[axis].is_multiple_of(group[axis]) {
                return refuse(format!("does not divide the range {global:?}"));
            }
            if group[axis] > max_shape[axis] {
                return refuse(format!("exceeds the limit of {max_shape:?}"));
            }
            groups[axis] /= group[axis];
        }
        if group.iter().product::<usize>() > max_size {
            return refuse(format!(
                "has more than the {max_size} work-items that the kernel can have"
            ));
        }
        let fits = (0..3).all(|axis| groups[axis] <= device.max_groups[axis]);
        ensure!(
            fits,
            InvalidValue,
            "{groups:?} work-groups exceed the device's limit of {:?}",
            device.max_groups
        );
        Ok((group, groups))
    }

    /// First gives each dimension the least that keeps its number of groups within the device's
    /// limit. Then grows them, the fastest first and in whole sub-groups where the range allows.
    #[inline]
    fn choose(&self, global: [usize; 3]) -> Result<[usize; 3]> {
        let divides = |axis: usize| move |size: &usize| global[axis].is_multiple_of(*size);
        // Each step costs divisions, on the path of every launch.
        let used = || (0..3).filter(|&axis| global[axis] > 1);
        let mut group = [1; 3];
        for axis in used().filter(|&axis| global[axis] > self.device.max_groups[axis]) {
            let least = global[axis].div_ceil(self.device.max_groups[axis]);
            group[axis] = (least..=self.max_shape[axis]).find(divides(axis)).ok_or_else(|| {
                error!(InvalidValue, "no work-group size brings the range {global:?} within the device's limit of {:?} groups", self.device.max_groups)
            })?;
        }
        for axis in used() {
            let others = group.iter().product::<usize>() / group[axis];
            let most = (PREFERRED_GROUP_SIZE.min(self.max_size) / others)
                .min(self.max_shape[axis])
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
        let shaper = Shaper::new(&device, &GroupLimits::default(), 1024);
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
