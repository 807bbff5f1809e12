//! Records, and how they are written into a buffer.

use std::collections::BTreeSet;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use urtick_cuda::cupti::sys::*;
use urtick_driver::{HostTime, MemoryKind};

use crate::launch::Shape;

/// How far the records' clock is ahead of `CLOCK_REALTIME` at first, in nanoseconds, and how fast it
/// gains. Both are as measured on GPUs.
const CLOCK_ERROR: u64 = 140_000;
const DRIFT_PPM: i64 = 22;

/// A kind of record that no CUPTI has.
const UNKNOWN_KIND: CUpti_ActivityKind = 9999;

/// A kernel, copy or fill. A kind of memory is `None` for pageable memory.
#[derive(Clone, Copy)]
pub enum Work {
    Kernel { name: &'static CStr, shape: Shape },
    Copy { bytes: usize, from: CopyMemory, to: CopyMemory },
    Fill { bytes: usize, to: Option<MemoryKind> },
}

/// The memory at one end of a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CopyMemory {
    /// Memory with addresses, whose kind is `None` if it is pageable.
    Linear(Option<MemoryKind>),
    Array,
}

impl CopyMemory {
    fn kind(self) -> CUpti_ActivityMemoryKind {
        match self {
            Self::Linear(kind) => memory_kind(kind),
            Self::Array => CUPTI_ACTIVITY_MEMORY_KIND_ARRAY,
        }
    }
}

impl Work {
    /// A kernel, with a copy of its name that outlives its module.
    pub fn kernel(name: &CStr, shape: Shape) -> Self {
        static NAMES: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
        let mut names = NAMES.lock();
        let name = names.get(name).copied().unwrap_or_else(|| Box::leak(name.into()));
        names.insert(name);
        Self::Kernel { name, shape }
    }

    pub(super) fn kind(&self) -> CUpti_ActivityKind {
        match self {
            Self::Kernel { .. } => CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
            Self::Copy { .. } => CUPTI_ACTIVITY_KIND_MEMCPY,
            Self::Fill { .. } => CUPTI_ACTIVITY_KIND_MEMSET,
        }
    }

    pub(super) fn name_ends_with(&self, suffix: &str) -> bool {
        matches!(self, Self::Kernel { name, .. } if name.to_bytes().ends_with(suffix.as_bytes()))
    }
}

/// When work truly ran.
#[derive(Default)]
pub struct Times {
    start: OnceLock<HostTime>,
    end: OnceLock<HostTime>,
}

impl Times {
    pub fn known(span: Range<HostTime>) -> Self {
        Self { start: span.start.into(), end: span.end.into() }
    }

    pub fn start_now(&self) {
        self.start.get_or_init(HostTime::now);
    }

    pub fn end_now(&self) {
        self.end.get_or_init(HostTime::now);
    }

    /// `None` until the work is done.
    fn span(&self) -> Option<Range<HostTime>> {
        let end = *self.end.get().filter(|&&end| end <= HostTime::now())?;
        Some(*self.start.get()?..end)
    }
}

/// Where and when work was submitted.
pub struct Submitted {
    pub device: u32,
    pub context: u32,
    pub stream: u32,
    pub correlation: u32,
    pub times: Arc<Times>,
}

pub enum Record {
    Work(Work, Submitted),
    Call { correlation: u32, id: CUpti_CallbackId },
    ExternalId { correlation: u32, kind: CUpti_ExternalCorrelationKind, id: u64 },
    Paging(CUpti_ActivityUnifiedMemoryCounter2),
}

/// A time on the records' clock.
fn timestamp(time: HostTime) -> u64 {
    /// One moment on `CLOCK_MONOTONIC` and on `CLOCK_REALTIME`.
    static ORIGIN: LazyLock<(HostTime, u64)> = LazyLock::new(|| {
        let real_time = SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970");
        (HostTime::now(), real_time.as_nanos() as u64)
    });
    let (monotonic, real_time) = *ORIGIN;
    let elapsed = time.0 as i64 - monotonic.0 as i64;
    (real_time + CLOCK_ERROR).wrapping_add_signed(elapsed + elapsed * DRIFT_PPM / 1_000_000)
}

/// One record of each kind of paging, during `span`.
pub fn paging(device: u32, span: &Range<HostTime>) -> Vec<Record> {
    const HOST: u32 = 0;
    const PROGRAM_COUNTER: u64 = 0x7f00_dead_beef;
    let end = timestamp(span.end);
    let record = |counter, value, from, to, end| {
        Record::Paging(CUpti_ActivityUnifiedMemoryCounter2 {
            kind: CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
            counterKind: counter,
            value,
            start: timestamp(span.start),
            end,
            srcId: from,
            dstId: to,
            ..Default::default()
        })
    };
    vec![
        record(CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT, 3, device, 0, end),
        record(
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD,
            8192,
            HOST,
            device,
            end,
        ),
        record(
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT,
            PROGRAM_COUNTER,
            0,
            0,
            0,
        ),
        record(
            CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH,
            4096,
            device,
            HOST,
            end,
        ),
    ]
}

pub fn size_of_kind(kind: CUpti_ActivityKind) -> usize {
    match kind {
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL | UNKNOWN_KIND => size_of::<CUpti_ActivityKernel9>(),
        CUPTI_ACTIVITY_KIND_MEMCPY => size_of::<CUpti_ActivityMemcpy5>(),
        CUPTI_ACTIVITY_KIND_MEMSET => size_of::<CUpti_ActivityMemset4>(),
        CUPTI_ACTIVITY_KIND_DRIVER => size_of::<CUpti_ActivityAPI>(),
        CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION => size_of::<CUpti_ActivityExternalCorrelation>(),
        CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
            size_of::<CUpti_ActivityUnifiedMemoryCounter2>()
        }
        _ => panic!("a buffer has been overwritten: there is no record of kind {kind}"),
    }
}

impl Record {
    fn kind(&self) -> CUpti_ActivityKind {
        match self {
            Self::Work(work, _) if work.name_ends_with("_unknown") => UNKNOWN_KIND,
            Self::Work(work, _) => work.kind(),
            Self::Call { .. } => CUPTI_ACTIVITY_KIND_DRIVER,
            Self::ExternalId { .. } => CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
            Self::Paging(_) => CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
        }
    }

    pub fn size(&self) -> usize {
        size_of_kind(self.kind())
    }

    pub fn is_complete(&self) -> bool {
        match self {
            Self::Work(_, submitted) => submitted.times.span().is_some(),
            _ => true,
        }
    }

    /// # Safety
    /// `place` is aligned to 8 bytes, and has room for [`size`](Self::size) bytes.
    pub unsafe fn write(&self, place: *mut u8) {
        let kind = self.kind();
        // SAFETY: the caller vouches for `place`, and each arm writes the struct of its kind.
        unsafe {
            match *self {
                Self::Work(work, ref submitted) => write_work(place, kind, work, submitted),
                Self::Call { correlation, id } => {
                    let record = CUpti_ActivityAPI {
                        kind,
                        cbid: id,
                        correlationId: correlation,
                        ..Default::default()
                    };
                    put(place, record);
                }
                Self::ExternalId { correlation, kind: id_kind, id } => {
                    let record = CUpti_ActivityExternalCorrelation {
                        kind,
                        externalKind: id_kind,
                        externalId: id,
                        correlationId: correlation,
                        ..Default::default()
                    };
                    put(place, record);
                }
                Self::Paging(record) => put(place, record),
            }
        }
    }
}

/// # Safety
/// `place` is aligned for a `T`, and has room for one.
unsafe fn put<T>(place: *mut u8, record: T) {
    // SAFETY: the caller vouches for `place`.
    unsafe { place.cast::<T>().write(record) };
}

/// # Safety
/// `place` is aligned to 8 bytes, and has room for a record of `kind`.
unsafe fn write_work(place: *mut u8, kind: CUpti_ActivityKind, work: Work, submitted: &Submitted) {
    let (start, end) = match submitted.times.span() {
        Some(span) if work.name_ends_with("_incomplete") => (timestamp(span.start), 0),
        Some(span) => (timestamp(span.start), timestamp(span.end)),
        None => (0, 0),
    };
    /// Writes a struct with the fields that all three have, and some of its own.
    macro_rules! put_work {
        ($type:ident { $($field:ident: $value:expr),* $(,)? }) => {{
            let record = $type {
                kind,
                start,
                end,
                deviceId: submitted.device,
                contextId: submitted.context,
                streamId: submitted.stream,
                correlationId: submitted.correlation,
                $($field: $value,)*
                ..Default::default()
            };
            // SAFETY: the caller vouches for `place`, and the struct is that of `kind`.
            unsafe { put(place, record) }
        }};
    }
    match work {
        Work::Kernel { name, shape } => put_work!(CUpti_ActivityKernel9 {
            name: name.as_ptr(),
            gridX: shape.grid[0] as i32,
            gridY: shape.grid[1] as i32,
            gridZ: shape.grid[2] as i32,
            blockX: shape.block[0] as i32,
            blockY: shape.block[1] as i32,
            blockZ: shape.block[2] as i32,
            dynamicSharedMemory: shape.shared_memory as i32,
            registersPerThread: 16,
        }),
        Work::Copy { bytes, from, to } => put_work!(CUpti_ActivityMemcpy5 {
            bytes: bytes as u64,
            srcKind: from.kind() as u8,
            dstKind: to.kind() as u8,
        }),
        Work::Fill { bytes, to } => put_work!(CUpti_ActivityMemset4 {
            bytes: bytes as u64,
            memoryKind: memory_kind(to) as u16,
        }),
    }
}

fn memory_kind(kind: Option<MemoryKind>) -> CUpti_ActivityMemoryKind {
    match kind {
        None => CUPTI_ACTIVITY_MEMORY_KIND_PAGEABLE,
        Some(MemoryKind::Host) => CUPTI_ACTIVITY_MEMORY_KIND_PINNED,
        Some(MemoryKind::Device) => CUPTI_ACTIVITY_MEMORY_KIND_DEVICE,
        Some(MemoryKind::Shared) => CUPTI_ACTIVITY_MEMORY_KIND_MANAGED,
    }
}
