//! The ranges that have an id, by which any thread may end them.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::Scope;
use crate::open_range::OpenRange;
use crate::output::Output;
use crate::session::LOCK_TIMEOUT;

/// With this many ranges open, the program is taken to have forgotten them, and all are given up as
/// never ended.
const MAX_OPEN: usize = 1 << 16;
/// The most instances in one record.
const MAX_ANNOUNCED: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RangeId {
    pub scope: Scope,
    /// ITT's ids have three words, and the other interfaces' have one.
    pub words: [u64; 3],
}

impl RangeId {
    pub fn new(scope: Scope, id: u64) -> Self {
        Self { scope, words: [id, 0, 0] }
    }
}

/// For each id, the thread that began the range, and the range.
type OpenRanges = FxHashMap<RangeId, (u32, OpenRange)>;

#[derive(Default)]
pub struct Started(Mutex<OpenRanges>);

impl Started {
    /// Adds a range that `thread` has begun. An open range that has the same id will never end.
    pub fn insert(&self, id: RangeId, thread: u32, range: OpenRange, output: &Output) {
        let mut open = self.0.lock();
        if open.len() == MAX_OPEN {
            announce(open.values_mut(), output);
            open.clear();
        }
        if let Some(mut displaced) = open.insert(id, (thread, range)) {
            announce([&mut displaced], output);
        }
    }

    pub fn remove(&self, id: RangeId) -> Option<(u32, OpenRange)> {
        self.0.lock().remove(&id)
    }

    /// Writes the open ranges that the trace does not know yet.
    pub fn announce_all(&self, output: &Output) {
        if let Some(mut open) = self.0.try_lock_for(LOCK_TIMEOUT) {
            announce(open.values_mut(), output);
        }
    }
}

fn announce<'a>(ranges: impl IntoIterator<Item = &'a mut (u32, OpenRange)>, output: &Output) {
    let mut by_thread = FxHashMap::<u32, Vec<_>>::default();
    for (thread, range) in ranges {
        by_thread.entry(*thread).or_default().extend(range.announce());
    }
    for (thread, instances) in by_thread {
        for part in instances.chunks(MAX_ANNOUNCED) {
            output.write_instances(thread, part.to_vec());
        }
    }
}
