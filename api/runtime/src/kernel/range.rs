//! The range of a kernel launch, and how it is cut into work-groups.

use urtick_driver::{DeviceInfo, Error, ErrorKind, FunctionInfo, Result, ensure, error};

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

    /// Whether the range has no work-item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.global, [0, _, _] | [_, 0, _] | [_, _, 0])
    }
}

/// What a kernel's source says of its work-groups.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct GroupLimits {
    /// The only shape that the kernel runs in.
    pub required: Option<[usize; 3]>,
    /// The largest work-group in each dimension.
    pub max_shape: Option<[usize; 3]>,
    /// The most work-items in a work-group.
    pub max_size: Option<usize>,
    /// The sub-group size that the kernel was written for.
    pub sub_group_size: Option<u32>,
}

/// A range that has been cut into work-groups.
pub(super) struct Grid {
    /// The work-items of one group in each dimension.
    pub group_shape: [usize; 3],
    /// The number of groups in each dimension.
    pub groups: [usize; 3],
}

/// The limits on the work-groups of one kernel on one device.
#[derive(Clone, Copy)]
pub(super) struct GroupRules<'a> {
    device: &'a DeviceInfo,
    limits: &'a GroupLimits,
    function: &'a FunctionInfo,
    /// The most work-items in a group, by the driver's limit for the kernel and by its source.
    max_size: usize,
}

impl<'a> GroupRules<'a> {
    #[inline]
    pub fn new(
        device: &'a DeviceInfo,
        limits: &'a GroupLimits,
        function: &'a FunctionInfo,
    ) -> Self {
        let max_size = function.max_group_size.min(limits.max_size.unwrap_or(usize::MAX));
        Self { device, limits, function, max_size }
    }

    /// Cuts a range that is not empty into work-groups.
    #[inline(always)]
    pub fn grid(self, range: &Range) -> Result<Grid> {
        let global = range.global;
        let shape = match range.group.or(self.limits.required) {
            Some(shape) => shape,
            None if matches!(global, [1, 1, 1]) => [1; 3],
            None => self.choose_shape(global)?,
        };
        if let Some(required) = self.limits.required {
            ensure!(
                shape == required,
                InvalidGroupSize,
                "a work-group of {shape:?} is not the {required:?} that the kernel requires"
            );
        }
        let mut groups = [0; 3];
        for (axis, count) in groups.iter_mut().enumerate() {
            *count = self.count_groups(global, shape, axis)?;
        }
        if shape.iter().product::<usize>() > self.max_size {
            return Err(self.too_large(shape));
        }
        let max_groups = &self.device.max_groups;
        ensure!(
            groups.iter().zip(max_groups).all(|(count, max)| count <= max),
            InvalidValue,
            "{groups:?} work-groups exceed the device's limit of {max_groups:?}"
        );
        Ok(Grid { group_shape: shape, groups })
    }

    /// The error for a work-group of more than `max_size` work-items, which says what sets that limit.
    #[cold]
    fn too_large(self, shape: [usize; 3]) -> Error {
        let Self { device, limits, function, max_size } = self;
        let size: usize = shape.iter().product();
        let message = format!(
            "a work-group of {shape:?} has more than the {max_size} work-items that the kernel can have"
        );
        if limits.max_size.is_some_and(|declared| size > declared) {
            return error!(InvalidGroupSize, "{message}, by an attribute in its source");
        }
        let available = device.group_registers.filter(|_| device.registers_limit_groups);
        let Some(available) = available else {
            return Error::new(ErrorKind::InvalidGroupSize, message);
        };
        let each = function.registers;
        // Registers are given out in blocks, so a group can lack them although the product would fit.
        let lacks_registers = size <= device.max_group_size
            || size.saturating_mul(each as usize) > available as usize;
        if !lacks_registers {
            return error!(InvalidGroupSize, "{message}, which is the device's limit");
        }
        error!(
            OutOfResources,
            "{message}: each takes {each} registers, and the device's work-groups have at most \
             {available} registers and {} work-items",
            device.max_group_size
        )
    }

    /// The most work-items that a group can have in one dimension.
    #[inline]
    fn max_side(self, axis: usize) -> usize {
        let kernels_own = self.limits.max_shape.map_or(usize::MAX, |shape| shape[axis]);
        kernels_own.min(self.device.max_group_shape[axis])
    }

    /// The number of work-groups in one dimension.
    #[inline]
    fn count_groups(self, global: [usize; 3], shape: [usize; 3], axis: usize) -> Result<usize> {
        if shape[axis] == 1 {
            return Ok(global[axis]);
        }
        let count = global[axis].checked_div(shape[axis]).unwrap_or(0);
        ensure!(
            count * shape[axis] == global[axis],
            InvalidGroupSize,
            "a work-group of {shape:?} does not divide the range {global:?}"
        );
        ensure!(
            shape[axis] <= self.max_side(axis),
            InvalidGroupSize,
            "a work-group of {shape:?} exceeds the limit of {:?}",
            [0, 1, 2].map(|axis| self.max_side(axis))
        );
        Ok(count)
    }

    /// Chooses a work-group for a launch that names none.
    ///
    /// Each dimension first gets the least that keeps its number of groups within the device's limit.
    /// Then they grow, the fastest first, and in whole sub-groups where the range allows. A
    /// group grows beyond the preferred size only if it would otherwise not fill one sub-group.
    fn choose_shape(self, global: [usize; 3]) -> Result<[usize; 3]> {
        let max_groups = self.device.max_groups;
        let divides = |axis: usize| move |size: &usize| global[axis].is_multiple_of(*size);
        // Each dimension costs divisions on the path of every launch, so unused ones are skipped.
        let used_axes = || (0..3).filter(|&axis| global[axis] > 1);

        let mut shape = [1; 3];
        for axis in used_axes().filter(|&axis| global[axis] > max_groups[axis]) {
            let least = global[axis].div_ceil(max_groups[axis]);
            let Some(size) = (least..=self.max_side(axis)).find(divides(axis)) else {
                return Err(error!(
                    InvalidValue,
                    "no work-group size brings the range {global:?} within the device's limit of \
                     {max_groups:?} groups"
                ));
            };
            shape[axis] = size;
        }
        for axis in used_axes() {
            let other_axes = shape.iter().product::<usize>() / shape[axis];
            let room = PREFERRED_GROUP_SIZE.min(self.max_size) / other_axes;
            let largest = room.min(self.max_side(axis)).min(global[axis]);
            let largest_divisor_in_steps_of = |step: usize| {
                let sizes = (1..=largest / step).rev().map(|count| count * step);
                sizes.take_while(|&size| size > shape[axis]).find(divides(axis))
            };
            let step = if axis == 0 { self.device.sub_group_size } else { 1 };
            let size = largest_divisor_in_steps_of(step).or_else(|| largest_divisor_in_steps_of(1));
            shape[axis] = size.unwrap_or(shape[axis]);

            if shape[axis] * other_axes < self.device.sub_group_size {
                let limit = (self.max_size / other_axes).min(self.max_side(axis));
                shape[axis] = large_divisor(global[axis], largest, limit).unwrap_or(shape[axis]);
            }
        }
        Ok(shape)
    }
}

/// The largest divisor of `items` that is above `floor` and at most `limit`, if one is found quickly.
///
/// The search goes through the numbers of groups and not their sizes, as a short range has few of them.
fn large_divisor(items: usize, floor: usize, limit: usize) -> Option<usize> {
    const MAX_TRIES: usize = 64;
    if limit <= floor {
        return None;
    }
    let counts = items.div_ceil(limit)..=items / (floor + 1);
    let count = counts.take(MAX_TRIES).find(|&count| items.is_multiple_of(count))?;
    Some(items / count)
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
        let range = Range { global, group: None, offset: [0; 3] };
        let mut function = FunctionInfo::default();
        function.max_group_size = 1024;
        Ok(GroupRules::new(&device, &limits, &function).grid(&range)?.group_shape)
    }

    #[test]
    fn the_default_group_is_whole_warps_where_it_can_be() {
        assert_eq!(group_for([1 << 25, 1, 1]).unwrap(), [256, 1, 1]);
        assert_eq!(group_for([1_000_000, 1, 1]).unwrap(), [160, 1, 1]);
        assert_eq!(group_for([1000, 1, 1]).unwrap(), [250, 1, 1]);
        assert_eq!(group_for([16, 64, 64]).unwrap(), [16, 16, 1]);
    }

    #[test]
    fn a_range_without_small_divisors_gets_a_large_group() {
        assert_eq!(group_for([1009, 1, 1]).unwrap(), [1009, 1, 1]);
        assert_eq!(group_for([1009, 1009, 1]).unwrap(), [1009, 1, 1]);
        assert_eq!(group_for([4 * 257, 1000, 1]).unwrap(), [514, 1, 1]);
        assert_eq!(group_for([3, 331, 1]).unwrap(), [3, 331, 1]);
        assert_eq!(group_for([1031, 1, 1]).unwrap(), [1, 1, 1]);
    }

    #[test]
    fn a_tall_range_gets_a_group_tall_enough_for_the_grid() {
        assert_eq!(group_for([1024, 1 << 20, 1]).unwrap(), [8, 32, 1]);
        assert!(group_for([1, 65537, 1]).unwrap_err().to_string().contains("no work-group size"));
    }

    #[test]
    fn a_group_that_is_too_large_is_told_what_limits_it() {
        let refusal = |registers_limit_groups, registers, max_group_size, declared, shape| {
            let mut device = DeviceInfo::default();
            device.max_group_size = 1024;
            device.max_group_shape = [1024, 1024, 64];
            device.group_registers = Some(65536);
            device.registers_limit_groups = registers_limit_groups;
            let mut function = FunctionInfo::default();
            function.registers = registers;
            function.max_group_size = max_group_size;
            let limits = GroupLimits { max_size: declared, ..GroupLimits::default() };
            let range = Range { global: shape, group: Some(shape), offset: [0; 3] };
            GroupRules::new(&device, &limits, &function).grid(&range).err().unwrap()
        };
        for (error, kind, cause) in [
            (
                refusal(true, 128, 512, None, [1024, 1, 1]),
                ErrorKind::OutOfResources,
                "128 registers",
            ),
            (refusal(true, 65, 896, None, [1000, 1, 1]), ErrorKind::OutOfResources, "65 registers"),
            (
                refusal(true, 16, 1024, None, [1024, 8, 1]),
                ErrorKind::OutOfResources,
                "16 registers",
            ),
            (
                refusal(true, 16, 1024, None, [1024, 2, 1]),
                ErrorKind::InvalidGroupSize,
                "device's limit",
            ),
            (
                refusal(true, 16, 64, Some(64), [128, 1, 1]),
                ErrorKind::InvalidGroupSize,
                "attribute",
            ),
            (refusal(false, 128, 256, None, [1024, 1, 1]), ErrorKind::InvalidGroupSize, "the 256"),
        ] {
            assert!(error.kind() == kind && error.to_string().contains(cause), "{error:?}");
        }
    }

    proptest! {
        #[test]
        fn every_range_within_the_grid_gets_a_valid_group(
            global in [1..1_usize << 30, 1..65536_usize, 1..65536_usize],
        ) {
            prop_assert!(group_for(global).unwrap().iter().product::<usize>() <= 1024);
        }
    }
}
