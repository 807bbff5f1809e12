//! The buffers that CUPTI writes records into, and the time during which each could be given one.
//!
//! A record takes its place in a buffer during the call that submits the work. Each thread has one
//! open buffer, which is requested on that thread, within the call that first needs it. A buffer
//! comes back only when all its work is done, so it withholds the calls made while it was open.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use urtick_driver::HostTime;
use urtick_driver::activity::CommandId;

use super::flow::Flow;

/// The end of the window of a buffer that is still open.
const STILL_OPEN: HostTime = HostTime(u64::MAX);

/// How many bytes of returned buffers are kept for reuse.
const MAX_SPARE_BYTES: usize = 3 << 20;

/// Large buffers are lent only while all lent ones take at most the limit divided by this. The rest is for
/// many threads, and for the buffers that a long kernel withholds.
const LARGE_LIMIT_DIVISOR: usize = 4;

thread_local! {
    /// The address of the buffer that this thread requested last, and when it did so.
    static LATEST: Cell<Option<(usize, HostTime)>> = const { Cell::new(None) };
}

/// How much a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum BufferSize {
    /// 64 KiB. CUPTI clears a buffer within the call that needs it, so this suits a slow flow of records.
    Small,
    /// 1 MiB, for a fast flow. Each buffer that fills up stalls the submitting thread, by about 40 µs with
    /// CUPTI 13.0 on an H100's host.
    Large,
    /// One record. No record then waits for another's work, but a launch takes 1.5 µs longer.
    OneRecord,
}

impl BufferSize {
    fn bytes(self) -> usize {
        match self {
            Self::Small => 64 << 10,
            Self::Large => 1 << 20,
            Self::OneRecord => 512,
        }
    }

    /// CUPTI's `maxNumRecords`, for which 0 is as many as fit.
    fn max_records(self) -> usize {
        match self {
            Self::Small | Self::Large => 0,
            Self::OneRecord => 1,
        }
    }
}

/// A buffer, as CUPTI is given it.
pub(super) struct EmptyBuffer {
    pub(super) start: *mut u8,
    pub(super) bytes: usize,
    pub(super) max_records: usize,
}

/// How a buffer came to be requested.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub(super) time: HostTime,
    /// The command that the requesting thread had entered.
    pub(super) command: Option<CommandId>,
}

/// A buffer that CUPTI has.
struct LentBuffer {
    /// Only the capacity is used. The elements' type gives records their alignment.
    memory: Vec<u64>,
    size: BufferSize,
    request: Request,
    /// A time from which the buffer has been given no record, or [`STILL_OPEN`].
    closed: HostTime,
}

/// All of our buffers: those that CUPTI has, and spare ones.
pub(super) struct Buffers {
    /// Whether each record is to have a buffer of its own.
    is_one_record_each: bool,
    flow: Flow,
    /// The size of the latest buffer, and of all spare ones.
    size: BufferSize,
    spare: Vec<Vec<u64>>,
    /// The buffers that CUPTI has, by their addresses.
    lent: BTreeMap<usize, LentBuffer>,
    lent_bytes: usize,
}

impl Buffers {
    pub(super) const fn new() -> Self {
        Self {
            is_one_record_each: false,
            flow: Flow::new(),
            size: BufferSize::Small,
            spare: Vec::new(),
            lent: BTreeMap::new(),
            lent_bytes: 0,
        }
    }

    /// Sets whether each record is to have a buffer of its own, and returns whether that was so.
    pub(super) fn set_one_record_each(&mut self, is_one_record_each: bool) -> bool {
        std::mem::replace(&mut self.is_one_record_each, is_one_record_each)
    }

    fn choose_size(&self, now: HostTime, limit: usize) -> BufferSize {
        let has_room = self.lent_bytes + BufferSize::Large.bytes() <= limit / LARGE_LIMIT_DIVISOR;
        if self.is_one_record_each {
            BufferSize::OneRecord
        } else if self.flow.is_fast(now) && has_room {
            BufferSize::Large
        } else {
            BufferSize::Small
        }
    }

    /// Gives the calling thread its next buffer, unless more than `limit` bytes would then be lent.
    pub(super) fn lend(&mut self, request: Request, limit: usize) -> Option<EmptyBuffer> {
        self.close_latest(request.time);
        let size = self.choose_size(request.time, limit);
        if size != self.size {
            self.size = size;
            self.spare.clear();
        }
        if self.lent_bytes + size.bytes() > limit {
            return None;
        }
        let mut memory = self.spare.pop().unwrap_or_default();
        memory.try_reserve_exact(size.bytes() / size_of::<u64>()).ok()?;
        let start = memory.as_mut_ptr().cast::<u8>();

        self.lent.insert(start.addr(), LentBuffer { memory, size, request, closed: STILL_OPEN });
        self.lent_bytes += size.bytes();
        LATEST.set(Some((start.addr(), request.time)));
        Some(EmptyBuffer { start, bytes: size.bytes(), max_records: size.max_records() })
    }

    /// Closes the calling thread's previous buffer, if that is still out.
    fn close_latest(&mut self, now: HostTime) {
        let Some((address, requested)) = LATEST.take() else { return };
        // The same memory may have come back, and gone to another thread.
        if let Some(lent) = self.lent.get_mut(&address)
            && lent.request.time == requested
        {
            lent.closed = lent.closed.min(now);
        }
    }

    /// Closes the buffers that were out when a flush began, which has now returned.
    pub(super) fn close_lent_before(&mut self, flush_began: HostTime) {
        let now = HostTime::now();
        for lent in self.lent.values_mut().filter(|lent| lent.request.time < flush_began) {
            lent.closed = lent.closed.min(now);
        }
    }

    /// The request for the buffer at `start`, or `None` if that is not one of ours.
    pub(super) fn request_for(&self, start: *mut u8) -> Option<Request> {
        self.lent.get(&start.addr()).map(|lent| lent.request)
    }

    /// Takes back a buffer whose `valid_bytes` of records have been read.
    pub(super) fn take_back(&mut self, start: *mut u8, valid_bytes: usize, now: HostTime) {
        let Some(lent) = self.lent.remove(&start.addr()) else { return };
        self.flow.count(valid_bytes, now);
        self.lent_bytes -= lent.size.bytes();
        if lent.size == self.size && self.spare.len() * self.size.bytes() < MAX_SPARE_BYTES {
            self.spare.push(lent.memory);
        }
    }

    pub(super) fn are_any_out(&self) -> bool {
        !self.lent.is_empty()
    }

    /// The time during which each buffer that is out was open.
    pub(super) fn windows(&self) -> Vec<Range<HostTime>> {
        self.lent.values().map(|lent| lent.request.time..lent.closed).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMIT: usize = 32 << 20;

    fn lend_at(buffers: &mut Buffers, millis: u64) -> Option<EmptyBuffer> {
        buffers.lend(Request { time: HostTime(millis * 1_000_000), command: None }, LIMIT)
    }

    /// Buffers through which records have come fast, until 1 ms.
    fn busy() -> Buffers {
        let mut buffers = Buffers::new();
        for _ in 0..32 {
            let small = lend_at(&mut buffers, 0).unwrap();
            assert_eq!(small.bytes, 64 << 10);
            buffers.take_back(small.start, small.bytes, HostTime(1_000_000));
        }
        buffers
    }

    #[test]
    fn buffers_are_large_only_while_records_come_fast() {
        let mut buffers = busy();
        let large = lend_at(&mut buffers, 100).unwrap();
        assert_eq!(large.bytes, 1 << 20);
        buffers.take_back(large.start, 1000, HostTime(150_000_000));
        assert_eq!(lend_at(&mut buffers, 1000).unwrap().bytes, 64 << 10);
        assert!(buffers.spare.is_empty());
    }

    #[test]
    fn large_buffers_leave_most_of_the_limit_to_small_ones() {
        let mut buffers = busy();
        let sizes = std::iter::from_fn(|| Some(lend_at(&mut buffers, 2)?.bytes));
        let sizes: Vec<usize> = sizes.collect();
        assert_eq!(sizes.iter().filter(|&&bytes| bytes == 1 << 20).count(), 8);
        assert_eq!(sizes.iter().sum::<usize>(), LIMIT);
    }

    #[test]
    fn prompt_delivery_holds_however_fast_records_come() {
        let mut buffers = busy();
        buffers.set_one_record_each(true);
        assert_eq!(lend_at(&mut buffers, 2).unwrap().max_records, 1);
    }
}
