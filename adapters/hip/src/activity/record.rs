//! One of HIP's records, in our terms.

use std::ffi::{CStr, c_int};
use std::ops::Range;

use urtick_driver::activity::{ActivityKind, KernelActivity, NativeStreamId};
use urtick_driver::vendor::NameCache;
use urtick_driver::{Address, MemoryKind};

use super::graph_end::CLOSING_FILL;
use super::sys::activity_record_t;
use crate::api::Api;
use crate::memory;

// A record's kind is OpenCL's type of command.
const CL_COMMAND_NDRANGE_KERNEL: u32 = 0x11F0;
/// A kernel of a graph whose packets HIP has made beforehand.
const CL_COMMAND_TASK: u32 = 0x11F1;
const CL_COMMAND_READ_BUFFER: u32 = 0x11F3;
const CL_COMMAND_WRITE_BUFFER: u32 = 0x11F4;
const CL_COMMAND_COPY_BUFFER: u32 = 0x11F5;
const CL_COMMAND_READ_IMAGE: u32 = 0x11F6;
const CL_COMMAND_WRITE_IMAGE: u32 = 0x11F7;
const CL_COMMAND_READ_BUFFER_RECT: u32 = 0x1201;
const CL_COMMAND_WRITE_BUFFER_RECT: u32 = 0x1202;
const CL_COMMAND_COPY_BUFFER_RECT: u32 = 0x1203;
const CL_COMMAND_FILL_BUFFER: u32 = 0x1207;
const CL_COMMAND_FILL_IMAGE: u32 = 0x1208;

/// The starts of the names of HIP's own kernels, under which it may report a graph's fills and copies.
const FILL_KERNEL: &[u8] = b"__amd_rocclr_fill";
const COPY_KERNEL: &[u8] = b"__amd_rocclr_copy";

/// `OpId`, from `activity.hpp` in HIP's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operation {
    Dispatch,
    /// A copy or a fill.
    Copy,
    Barrier,
}

impl Operation {
    pub(super) fn of(number: u32) -> Option<Self> {
        [Self::Dispatch, Self::Copy, Self::Barrier].get(number as usize).copied()
    }
}

/// A count for each [`Operation`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Tally {
    pub dispatches: u32,
    pub copies: u32,
    pub barriers: u32,
}

impl Tally {
    pub(super) const ZERO: Self = Self { dispatches: 0, copies: 0, barriers: 0 };

    pub(super) fn count(&mut self, operation: Operation) {
        let count = match operation {
            Operation::Dispatch => &mut self.dispatches,
            Operation::Copy => &mut self.copies,
            Operation::Barrier => &mut self.barriers,
        };
        *count = count.saturating_add(1);
    }

    /// How many more it would take to reach `expected` in each operation.
    pub(super) fn short_of(self, expected: Self) -> u32 {
        expected.dispatches.saturating_sub(self.dispatches)
            + expected.copies.saturating_sub(self.copies)
            + expected.barriers.saturating_sub(self.barriers)
    }
}

/// What a record is of.
#[derive(Clone, Copy, Debug)]
pub(super) enum Work<'a> {
    Kernel(&'a CStr),
    Transfer { command_type: u32, bytes: u64 },
    Barrier,
    Unknown,
}

impl Work<'_> {
    pub(super) fn operation(self) -> Operation {
        match self {
            Self::Kernel(_) | Self::Unknown => Operation::Dispatch,
            Self::Transfer { .. } => Operation::Copy,
            Self::Barrier => Operation::Barrier,
        }
    }
}

/// The fields of an `activity_record_t` that are of use.
#[derive(Clone, Debug)]
pub(super) struct Record<'a> {
    /// The id that the hook gave to the call, or 0.
    pub call_id: u64,
    pub work: Work<'a>,
    /// When the work ran, on HSA's clock or on the host's.
    pub nanos: Range<u64>,
    /// The kernel driver's number for the device, which is not HIP's.
    pub node: c_int,
    pub stream: NativeStreamId,
}

impl<'a> Record<'a> {
    /// # Safety
    /// HIP has filled in the record.
    pub(super) unsafe fn read(raw: &'a activity_record_t) -> Self {
        // SAFETY: these are the members of the unions that HIP writes for its operations.
        let (times, place) = unsafe {
            (raw.__bindgen_anon_1.__bindgen_anon_1, raw.__bindgen_anon_2.__bindgen_anon_1)
        };
        // SAFETY: both members are plain data of one size, and HIP zeroes them if it has neither.
        let (name, bytes) =
            unsafe { (raw.__bindgen_anon_3.kernel_name, raw.__bindgen_anon_3.bytes) };

        let has_name = matches!(raw.kind, CL_COMMAND_NDRANGE_KERNEL | CL_COMMAND_TASK);
        let work = match Operation::of(raw.op) {
            _ if times.correlation_id & CLOSING_FILL != 0 => Work::Barrier,
            Some(Operation::Dispatch) if has_name && !name.is_null() => {
                // SAFETY: a kernel's name is a C string that outlives its record.
                Work::Kernel(unsafe { CStr::from_ptr(name) })
            }
            Some(Operation::Copy) => Work::Transfer { command_type: raw.kind, bytes: bytes as u64 },
            Some(Operation::Barrier) => Work::Barrier,
            Some(Operation::Dispatch) | None => Work::Unknown,
        };
        Self {
            call_id: times.correlation_id & !CLOSING_FILL,
            work,
            nanos: times.begin_ns..times.end_ns,
            node: place.device_id,
            stream: NativeStreamId(place.queue_id as u32),
        }
    }
}

/// The memory at one end of a copy or fill.
#[derive(Clone, Copy, Debug)]
pub(super) struct Endpoint {
    /// `None` for pageable memory.
    pub kind: Option<MemoryKind>,
    ordinal: c_int,
}

impl Endpoint {
    pub(super) fn at(api: &Api, address: Address) -> Self {
        let attributes = memory::pointer_attributes(api, address).unwrap_or_default();
        Self { kind: memory::memory_kind(&attributes), ordinal: attributes.device }
    }
}

/// A copy or fill, as far as its call's arguments tell.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Transfer {
    pub to: Option<Endpoint>,
    pub from: Option<Endpoint>,
    pub bytes: Option<u64>,
}

impl Transfer {
    /// Describes a copy or fill. An end that the call did not tell of is taken from the type of
    /// command, which does not tell pinned from pageable memory.
    fn describe(self, command_type: u32, bytes: u64) -> ActivityKind {
        let (likely_from, likely_to) = match command_type {
            CL_COMMAND_READ_BUFFER | CL_COMMAND_READ_BUFFER_RECT | CL_COMMAND_READ_IMAGE => {
                (MemoryKind::Device, MemoryKind::Host)
            }
            CL_COMMAND_WRITE_BUFFER | CL_COMMAND_WRITE_BUFFER_RECT | CL_COMMAND_WRITE_IMAGE => {
                (MemoryKind::Host, MemoryKind::Device)
            }
            _ => (MemoryKind::Device, MemoryKind::Device),
        };
        let from = self.from.map_or(Some(likely_from), |end| end.kind);
        let to = self.to.map_or(Some(likely_to), |end| end.kind);
        if matches!(command_type, CL_COMMAND_FILL_BUFFER | CL_COMMAND_FILL_IMAGE) {
            return ActivityKind::Fill { bytes, to };
        }
        // HIP relabels a copy to or from pinned memory as a read or a write, and then takes its size
        // from the wrong field. In the source of 6.2.2, and seen in 6.1.0 and 6.3.3.
        let has_size = matches!(command_type, CL_COMMAND_COPY_BUFFER | CL_COMMAND_COPY_BUFFER_RECT);
        let bytes = if has_size { bytes } else { self.bytes.unwrap_or(0) };
        ActivityKind::Copy { bytes, from, to, is_to_peer: self.is_between_devices() }
    }

    fn is_between_devices(self) -> bool {
        let (Some(from), Some(to)) = (self.from, self.to) else { return false };
        [from.kind, to.kind] == [Some(MemoryKind::Device); 2] && from.ordinal != to.ordinal
    }
}

/// Turns work into [`ActivityKind`]s, which share their kernels' names.
#[derive(Default)]
pub(super) struct Describer {
    names: NameCache,
}

impl Describer {
    /// Gives `None` for what is no kernel, copy or fill.
    pub(super) fn describe(&mut self, work: Work<'_>, transfer: Transfer) -> Option<ActivityKind> {
        let kind = match work {
            Work::Kernel(name) if name.to_bytes().starts_with(FILL_KERNEL) => {
                transfer.describe(CL_COMMAND_FILL_BUFFER, 0)
            }
            Work::Kernel(name) if name.to_bytes().starts_with(COPY_KERNEL) => {
                transfer.describe(CL_COMMAND_TASK, 0)
            }
            Work::Kernel(name) => ActivityKind::Kernel(KernelActivity {
                name: self.names.intern(name),
                groups: [0; 3],
                group_shape: [0; 3],
                registers: 0,
                local_memory: 0,
            }),
            Work::Transfer { command_type, bytes } => transfer.describe(command_type, bytes),
            Work::Barrier | Work::Unknown => return None,
        };
        Some(kind)
    }
}
