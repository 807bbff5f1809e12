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

/// The end of the window of a buffer that is still open.
const STILL_OPEN: HostTime = HostTime(u64::MAX);

/// How many bytes of returned buffers are kept for reuse.
const MAX_SPARE_BYTES: usize = 2 << 20;

thread_local! {
    /// The address of the buffer that this thread requested last, and when it did so.
    static LATEST: Cell<Option<(usize, HostTime)>> = const { Cell::new(None) };
}

/// How much a buffer holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BufferSize {
    /// 64 KiB. With 16 KiB a launch took 0.2 µs longer on an H100, and with 4 MiB it was no faster.
    Large,
    /// One record. No record then waits for another's work, but a launch takes 1.5 µs longer.
    OneRecord,
}

impl BufferSize {
    fn bytes(self) -> usize {
        match self {
            Self::Large => 64 << 10,
            Self::OneRecord => 512,
        }
    }

    /// CUPTI's `maxNumRecords`, for which 0 is as many as fit.
    fn max_records(self) -> usize {
        match self {
            Self::Large => 0,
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
    /// The size of the next buffer, and of all spare ones.
    size: BufferSize,
    spare: Vec<Vec<u64>>,
    /// The buffers that CUPTI has, by their addresses.
    lent: BTreeMap<usize, LentBuffer>,
    lent_bytes: usize,
}

impl Buffers {
    pub(super) const fn new() -> Self {
        Self { size: BufferSize::Large, spare: Vec::new(), lent: BTreeMap::new(), lent_bytes: 0 }
    }

    /// Sets the size of the buffers to come, and gives the previous one.
    pub(super) fn set_size(&mut self, size: BufferSize) -> BufferSize {
        if size != self.size {
            self.spare.clear();
        }
        std::mem::replace(&mut self.size, size)
    }

    /// Gives the calling thread its next buffer, unless more than `limit` bytes would then be lent.
    pub(super) fn lend(&mut self, request: Request, limit: usize) -> Option<EmptyBuffer> {
        self.close_latest(request.time);
        let size = self.size;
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

    /// Takes back a buffer whose records have been read.
    pub(super) fn take_back(&mut self, start: *mut u8) {
        let Some(lent) = self.lent.remove(&start.addr()) else { return };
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
