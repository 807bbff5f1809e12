//! Reads the records in a buffer.
//!
//! Each kind is read as the oldest struct that CUPTI 12 has for it. Later versions, up to 13.2 at
//! least, only add fields at the end.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use urtick_driver::activity::{
    Activity, ActivityKind, CommandId, KernelActivity, Paging, PagingKind,
};
use urtick_driver::vendor::NameCache;
use urtick_driver::{HostTime, MemoryKind};

use super::commands::ID_KIND;
use super::library::Cupti;
use super::streams;
use super::sys::*;

/// How many calls' commands are remembered from one buffer to the next.
const MAX_REMEMBERED_CALLS: usize = 4096;

/// One buffer's records, each with its device.
#[derive(Default)]
pub(super) struct BufferRecords {
    pub(super) activities: Vec<(u32, Activity)>,
    pub(super) paging: Vec<(Option<u32>, Paging)>,
    pub(super) unknown: u64,
}

impl BufferRecords {
    /// Whether the buffer had nothing but the records of calls.
    pub(super) fn is_empty(&self) -> bool {
        self.activities.is_empty() && self.paging.is_empty() && self.unknown == 0
    }
}

/// A record, in our terms.
enum Parsed {
    Work {
        device: u32,
        activity: Activity,
    },
    Paging {
        device: Option<u32>,
        paging: Paging,
    },
    /// A call into the driver or the runtime, and its command if the record gives that.
    Call {
        sequence: u64,
        command: Option<CommandId>,
    },
}

/// The fields that the records of kernels, copies and fills have in common.
struct WorkFields {
    device: u32,
    context: u32,
    stream: u32,
    correlation: u32,
    start: u64,
    end: u64,
}

/// The [`WorkFields`] of a record. This is a macro because the records' types share no trait.
macro_rules! work_fields {
    ($record:expr) => {
        WorkFields {
            device: $record.deviceId,
            context: $record.contextId,
            stream: $record.streamId,
            correlation: $record.correlationId,
            start: $record.start,
            end: $record.end,
        }
    };
}

/// What is kept from one buffer to the next.
#[derive(Default)]
pub(super) struct Reader {
    sequences: Sequences,
    /// The commands of the latest calls, by sequence number.
    commands: BTreeMap<u64, CommandId>,
    names: NameCache,
}

impl Reader {
    /// Reads a buffer that was requested within the command `requested_in`.
    ///
    /// A call's command is in a record of its own, ahead of the work's. For a buffer's first call
    /// that record may be in an earlier buffer, which is still withheld. But that is the call that
    /// requested the buffer, so its command is `requested_in`, and no record need wait for its id.
    ///
    /// # Safety
    /// `start` is a buffer that CUPTI has filled with `valid_bytes` of records.
    pub(super) unsafe fn read(
        &mut self,
        cupti: &Cupti,
        start: *mut u8,
        valid_bytes: usize,
        mut requested_in: Option<CommandId>,
    ) -> BufferRecords {
        let mut contents = BufferRecords::default();
        if valid_bytes == 0 {
            return contents;
        }
        let mut record = std::ptr::null_mut();
        loop {
            // SAFETY: the caller vouches for the buffer, and `record` is null or its latest record.
            match unsafe { (cupti.api.cuptiActivityGetNextRecord)(start, valid_bytes, &mut record) }
            {
                CUPTI_SUCCESS => {}
                CUPTI_ERROR_MAX_LIMIT_REACHED => break,
                // A record that CUPTI cannot step over hides the rest.
                _ => {
                    contents.unknown += 1;
                    break;
                }
            }
            let room = (start.addr() + valid_bytes).saturating_sub(record.addr());
            // SAFETY: CUPTI has pointed `record` at a record, `room` bytes from the records' end.
            let parsed = unsafe { self.parse(record, room, cupti.clock_offset) };
            let first_command = requested_in.take();
            match parsed {
                Some(Parsed::Work { device, mut activity }) => {
                    activity.command = self.command_of(activity.sequence, first_command);
                    contents.activities.push((device, activity));
                }
                Some(Parsed::Call { sequence, command }) => {
                    self.command_of(sequence, command.or(first_command));
                }
                Some(Parsed::Paging { device, paging }) => contents.paging.push((device, paging)),
                None => contents.unknown += 1,
            }
        }
        while self.commands.len() > MAX_REMEMBERED_CALLS {
            self.commands.pop_first();
        }
        contents
    }

    /// A call's command, which from now on is `learned` unless it was known.
    fn command_of(&mut self, sequence: u64, learned: Option<CommandId>) -> Option<CommandId> {
        match learned {
            Some(learned) => Some(*self.commands.entry(sequence).or_insert(learned)),
            None => self.commands.get(&sequence).copied(),
        }
    }

    /// Gives `None` for a record of an unknown kind or shape.
    ///
    /// # Safety
    /// `record` is one of CUPTI's records, and `room` bytes can be read there.
    unsafe fn parse(
        &mut self,
        record: *const CUpti_Activity,
        room: usize,
        clock_offset: u64,
    ) -> Option<Parsed> {
        // SAFETY: the caller vouches for the record, and each arm reads it as the struct of its
        // kind. CUPTI keeps a kernel's name alive for as long as records may point to it.
        let (fields, kind) = unsafe {
            match view::<CUpti_Activity>(record, room)?.kind {
                CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL => {
                    let record: &CUpti_ActivityKernel9 = view(record, room)?;
                    let name =
                        if record.name.is_null() { c"" } else { CStr::from_ptr(record.name) };
                    (work_fields!(record), kernel(record, self.names.intern(name)))
                }
                CUPTI_ACTIVITY_KIND_MEMCPY => {
                    let record: &CUpti_ActivityMemcpy5 = view(record, room)?;
                    let kind = copy(record.bytes, record.srcKind, record.dstKind, false);
                    (work_fields!(record), kind)
                }
                CUPTI_ACTIVITY_KIND_MEMCPY2 => {
                    let record: &CUpti_ActivityMemcpyPtoP4 = view(record, room)?;
                    let is_to_peer = record.dstDeviceId != record.deviceId;
                    let kind = copy(record.bytes, record.srcKind, record.dstKind, is_to_peer);
                    (work_fields!(record), kind)
                }
                CUPTI_ACTIVITY_KIND_MEMSET => {
                    let record: &CUpti_ActivityMemset4 = view(record, room)?;
                    // Pageable memory cannot be filled, but a graph's fill may name no kind.
                    let to = memory_kind(record.memoryKind.into()).or(Some(MemoryKind::Device));
                    (work_fields!(record), ActivityKind::Fill { bytes: record.bytes, to })
                }
                CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION => {
                    let record: &CUpti_ActivityExternalCorrelation = view(record, room)?;
                    let sequence = self.sequences.extend(record.correlationId);
                    let is_ours = record.externalKind == ID_KIND && record.externalId != 0;
                    let command = is_ours.then_some(CommandId(record.externalId));
                    return Some(Parsed::Call { sequence, command });
                }
                CUPTI_ACTIVITY_KIND_DRIVER
                | CUPTI_ACTIVITY_KIND_RUNTIME
                | CUPTI_ACTIVITY_KIND_INTERNAL_LAUNCH_API => {
                    let record: &CUpti_ActivityAPI = view(record, room)?;
                    let sequence = self.sequences.extend(record.correlationId);
                    return Some(Parsed::Call { sequence, command: None });
                }
                CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER => {
                    return paging(view(record, room)?, clock_offset);
                }
                _ => return None,
            }
        };
        let activity = Activity {
            kind,
            ran: span(fields.start, fields.end, clock_offset),
            stream: streams::number(fields.context, fields.stream),
            sequence: self.sequences.extend(fields.correlation),
            command: None,
        };
        Some(Parsed::Work { device: fields.device, activity })
    }
}

/// The record as a `T`, unless it is misaligned or cut short.
///
/// # Safety
/// `room` bytes can be read at `record`, and they begin with a `T` if there are enough of them.
unsafe fn view<'a, T>(record: *const CUpti_Activity, room: usize) -> Option<&'a T> {
    let record = record.cast::<T>();
    if room < size_of::<T>() || !record.is_aligned() {
        return None;
    }
    // SAFETY: the pointer is aligned, and the caller vouches for what is there.
    unsafe { record.as_ref() }
}

fn kernel(record: &CUpti_ActivityKernel9, name: Arc<CStr>) -> ActivityKind {
    let count = |number: i32| u32::try_from(number).unwrap_or(0);
    ActivityKind::Kernel(KernelActivity {
        name,
        groups: [record.gridX, record.gridY, record.gridZ].map(count),
        group_shape: [record.blockX, record.blockY, record.blockZ].map(count),
        registers: record.registersPerThread.into(),
        local_memory: count(record.staticSharedMemory) + count(record.dynamicSharedMemory),
    })
}

fn copy(bytes: u64, from: u8, to: u8, is_to_peer: bool) -> ActivityKind {
    let from = memory_kind(from.into());
    let to = memory_kind(to.into());
    ActivityKind::Copy { bytes, from, to, is_to_peer }
}

fn memory_kind(kind: CUpti_ActivityMemoryKind) -> Option<MemoryKind> {
    match kind {
        CUPTI_ACTIVITY_MEMORY_KIND_PINNED => Some(MemoryKind::Host),
        CUPTI_ACTIVITY_MEMORY_KIND_DEVICE
        | CUPTI_ACTIVITY_MEMORY_KIND_DEVICE_STATIC
        | CUPTI_ACTIVITY_MEMORY_KIND_ARRAY => Some(MemoryKind::Device),
        CUPTI_ACTIVITY_MEMORY_KIND_MANAGED | CUPTI_ACTIVITY_MEMORY_KIND_MANAGED_STATIC => {
            Some(MemoryKind::Shared)
        }
        _ => None,
    }
}

fn paging(record: &CUpti_ActivityUnifiedMemoryCounter2, clock_offset: u64) -> Option<Parsed> {
    let (kind, device, amount, end) = match record.counterKind {
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_HTOD => {
            (PagingKind::ToDevice, Some(record.dstId), record.value, record.end)
        }
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_BYTES_TRANSFER_DTOH => {
            (PagingKind::ToHost, Some(record.srcId), record.value, record.end)
        }
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_GPU_PAGE_FAULT => {
            (PagingKind::DeviceFaults, Some(record.srcId), record.value, record.end)
        }
        // This record is of one fault. It has no end, and its value is a program counter.
        CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_CPU_PAGE_FAULT_COUNT => {
            (PagingKind::HostFaults, None, 1, record.start)
        }
        _ => return None,
    };
    let span = span(record.start, end, clock_offset)?;
    Some(Parsed::Paging { device, paging: Paging { kind, span, amount } })
}

/// A record's times on `CLOCK_MONOTONIC`. CUPTI leaves a time that it does not have at 0.
fn span(start: u64, end: u64, clock_offset: u64) -> Option<Range<HostTime>> {
    let on_host = |time: u64| {
        let nanos = time.wrapping_sub(clock_offset);
        // A time from before the machine started is on some other clock.
        (time != 0 && nanos.cast_signed() >= 0).then_some(HostTime(nanos))
    };
    let span = on_host(start)?..on_host(end)?;
    (span.start <= span.end).then_some(span)
}

/// Extends CUPTI's correlation ids, which wrap around after 2³² calls, to 64 bits.
#[derive(Default)]
struct Sequences {
    highest: Option<u64>,
}

impl Sequences {
    /// The number nearest to the highest so far whose low half is `correlation`.
    fn extend(&mut self, correlation: u32) -> u64 {
        // Counting begins at 2³², because a record from before the last wrap-around may yet come.
        let highest = self.highest.unwrap_or(1 << 32 | u64::from(correlation));
        let ahead = correlation.wrapping_sub(highest as u32).cast_signed();
        let sequence = highest.wrapping_add_signed(ahead.into());
        self.highest = Some(highest.max(sequence));
        sequence
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sequences_keep_their_order_across_a_wrap() {
        let mut sequences = Sequences::default();
        let first = sequences.extend(1);
        let from_first = [u32::MAX, 2, 1 << 31, u32::MAX - 1, 0, u32::MAX, 1]
            .map(|correlation| sequences.extend(correlation) as i64 - first as i64 + 1);
        let lap = 1 << 32;
        assert_eq!(from_first, [-1, 2, lap / 2, lap - 2, lap, lap - 1, lap + 1]);
    }

    #[test]
    fn only_two_times_in_order_make_a_span() {
        assert_eq!(span(1005, 1007, 1000), Some(HostTime(5)..HostTime(7)));
        assert_eq!(span(1005, 1005, 1000), Some(HostTime(5)..HostTime(5)));
        for (start, end) in [(0, 0), (0, 1007), (1005, 0), (1007, 1005), (5, 7)] {
            assert_eq!(span(start, end, 1000), None, "{start} to {end}");
        }
    }
}
