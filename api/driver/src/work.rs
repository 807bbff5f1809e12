//! The arguments of driver calls.

use std::ffi::c_void;

use crate::Address;

/// Which work the device should prefer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Priority {
    /// The device's lowest priority.
    Low,
    /// The driver's default priority.
    #[default]
    Normal,
    /// The device's highest priority.
    High,
}

impl Priority {
    /// The driver's number for this priority, given its numbers for the lowest and the highest.
    pub fn within(self, low: i32, high: i32) -> i32 {
        match self {
            Self::Low => low,
            Self::Normal => 0,
            Self::High => high,
        }
    }
}

/// What a stream is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamKind {
    /// A stream for commands that does not synchronise with the null stream.
    Work(Priority),
    /// A stream for commands that are ordered with those on the null stream.
    Blocking(Priority),
    /// The null stream itself.
    Null,
    /// A stream for markers only, which the device should reach as promptly as it can.
    Profiling,
}

/// What a marker is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerKind {
    /// A marker to wait on, which need not have a time.
    Order,
    /// A marker to read a time from. Reaching it need not make earlier writes visible to the host.
    Time,
    /// A marker both to wait on and to read a time from.
    TimedOrder,
}

/// Where memory lives, as in SYCL's unified shared memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum MemoryKind {
    /// On one device, out of the host's reach.
    Device,
    /// On the host, pinned, within every device's reach.
    Host,
    /// Moved to the host or the device that uses it: what the vendors call managed memory.
    Shared,
}

/// A hint on how shared memory will be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    /// The memory is seldom written.
    ReadMostly,
    /// The memory is best kept on the device.
    PreferDevice,
    /// The memory is best kept on the host.
    PreferHost,
    /// The device should keep the memory mapped.
    AccessedByDevice,
    /// The host should keep the memory mapped.
    AccessedByHost,
}

impl Advice {
    /// Whether the location that the advice names is the host.
    pub fn is_about_host(self) -> bool {
        matches!(self, Self::PreferHost | Self::AccessedByHost)
    }
}

/// A copy of `height` rows of `width` bytes.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The first row to write.
    pub to: Address,
    /// Bytes from one written row to the next.
    pub to_pitch: usize,
    /// The first row to read.
    pub from: Address,
    /// Bytes from one read row to the next.
    pub from_pitch: usize,
    /// Bytes in a row.
    pub width: usize,
    /// The number of rows.
    pub height: usize,
}

impl Rows {
    /// A copy of `width` contiguous bytes, as a single row.
    pub fn linear(to: Address, from: Address, width: usize) -> Self {
        Self { to, to_pitch: width, from, from_pitch: width, width, height: 1 }
    }
}

/// A value that drivers can fill memory with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Word {
    /// One byte.
    U8(u8),
    /// Two bytes.
    U16(u16),
    /// Four bytes.
    U32(u32),
}

impl Word {
    /// The word, extended with zeros to 32 bits.
    pub fn value(self) -> u32 {
        match self {
            Self::U8(word) => word.into(),
            Self::U16(word) => word.into(),
            Self::U32(word) => word,
        }
    }

    /// The word's size in bytes.
    pub fn size(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }
}

/// A fill that writes one word `count` times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fill {
    /// Where the first word goes.
    pub to: Address,
    /// The word to write.
    pub word: Word,
    /// Bytes from one word to the next: a multiple of the word's size.
    pub stride: usize,
    /// How many words are written.
    pub count: usize,
}

impl Fill {
    /// Whether there are bytes between the words, which the fill leaves as they are.
    #[inline]
    pub fn has_gaps(&self) -> bool {
        self.stride != self.word.size()
    }

    /// The fill as a rectangle: words in a row, and rows. With gaps, each word is a row.
    pub fn width_and_height(&self) -> (usize, usize) {
        if self.has_gaps() { (1, self.count) } else { (self.count, 1) }
    }
}

/// A kernel launch, already checked against the device's and the kernel's limits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Launch<'a> {
    /// Work-groups in each dimension.
    pub groups: [u32; 3],
    /// Work-items of a group in each dimension.
    pub group_shape: [u32; 3],
    /// The global id of the first work-item. A driver that
    /// [needs the offset variant](crate::Kernels::needs_offset_variant) ignores this field, and finds
    /// the offset among the arguments.
    pub offset: [usize; 3],
    /// Bytes of local memory, beyond what the kernel declares.
    pub local_memory: u32,
    /// Whether all work-groups must run at once.
    pub cooperative: bool,
    /// Work-groups of a cluster in each dimension.
    pub cluster: Option<[u32; 3]>,
    /// A pointer to each argument's value, valid during the call. If the back end cannot tell the
    /// kernel's parameters, a spare pointer may follow.
    pub arguments: &'a [*const c_void],
}

impl Launch<'_> {
    /// The arguments as CUDA's and HIP's `kernelParams`. The type is mutable, but the drivers only read
    /// through it.
    #[inline]
    pub fn kernel_params(&self) -> *mut *mut c_void {
        self.arguments.as_ptr().cast_mut().cast()
    }
}
