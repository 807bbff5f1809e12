//! Lays out a work-group's local memory: the scratch memory, and then each local argument.

use urtick_driver::{Driver, Result, ensure};

use super::{Argument, Function, Kernel, LaunchOptions};
use crate::Device;

/// The alignment of SYCL's widest type, a vector of 16 doubles.
const MAX_ALIGNMENT: usize = 128;

/// A user's limit on the local memory that a launch may ask for, beyond what its kernel declares.
#[derive(Clone, Debug)]
pub(crate) struct LocalMemoryCap {
    pub bytes: usize,
    /// The name of the setting, for the error of a launch that exceeds the limit.
    pub set_by: String,
}

/// How local arguments are aligned. UR gives only an argument's size, and not its type.
#[derive(Clone, Copy)]
pub(super) enum Alignment {
    /// An argument that has room for the widest type is aligned for that type, as upstream's adapters
    /// align it. Kernels rely on this when they carve several arrays out of one array of bytes.
    Widest,
    /// Each argument is aligned for its own elements, whose alignment divides its size. This is for a
    /// launch that would not fit otherwise.
    Elements,
}

pub(super) struct LocalMemory {
    /// The bytes laid out so far. It is `usize::MAX` after an overflow.
    pub used: usize,
    pub alignment: Alignment,
}

impl LocalMemory {
    pub fn new(scratch: usize, alignment: Alignment) -> Self {
        Self { used: scratch, alignment }
    }

    /// Lays out a launch's scratch memory and all of its local arguments.
    fn of<D: Driver>(scratch: usize, arguments: &[Argument<'_, D>], alignment: Alignment) -> Self {
        let mut memory = Self::new(scratch, alignment);
        for argument in arguments {
            if let Argument::Local(size) = *argument {
                memory.add_argument(size);
            }
        }
        memory
    }

    /// Adds an argument of `size` bytes, which is not zero, and returns its offset.
    pub fn add_argument(&mut self, size: usize) -> usize {
        let alignment = match self.alignment {
            Alignment::Widest if size >= MAX_ALIGNMENT => MAX_ALIGNMENT,
            _ => (1 << size.trailing_zeros()).min(MAX_ALIGNMENT),
        };
        let offset = self.used.checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        self.used = offset.saturating_add(size);
        offset
    }
}

impl<D: Driver> Kernel<D> {
    /// Lays out a launch's local memory so that it fits the device and the user's limit, or fails. The
    /// arguments get the widest alignment if there is room for that.
    #[inline(never)]
    pub(super) fn fit_local_memory(
        &self,
        device: &Device<D>,
        function: &Function<D>,
        options: &LaunchOptions,
        arguments: &[Argument<'_, D>],
    ) -> Result<LocalMemory> {
        let available = device.info().local_memory;
        let with_declared = |bytes: usize| bytes.saturating_add(function.info.local_memory);
        let mut memory = LocalMemory::of(options.scratch, arguments, Alignment::Widest);
        if with_declared(memory.used) > available || memory.used > device.local_memory() {
            memory = LocalMemory::of(options.scratch, arguments, Alignment::Elements);
        }
        let name = &self.name;
        let asked = memory.used;
        let needed = with_declared(asked);
        ensure!(
            needed <= available,
            OutOfResources,
            "{name:?} needs {needed} bytes of local memory, and the device has {available}"
        );
        if let Some(LocalMemoryCap { bytes, set_by }) = &device.local_memory_limit {
            ensure!(
                asked <= *bytes,
                OutOfResources,
                "{name:?} asks for {asked} bytes of local memory, and {set_by} allows {bytes}"
            );
        }
        Ok(memory)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offsets(alignment: Alignment) -> [usize; 4] {
        let mut memory = LocalMemory::new(3, alignment);
        [4, 1004, 24, 256].map(|size| memory.add_argument(size))
    }

    #[test]
    fn a_large_argument_is_aligned_for_any_type_unless_room_is_short() {
        assert_eq!(offsets(Alignment::Widest), [4, 128, 1136, 1280]);
        assert_eq!(offsets(Alignment::Elements), [4, 8, 1016, 1152]);
    }
}
