//! Numbers for the stacks that the application calls an adapter or begins a range with, so that the
//! report can name each call's source line.
//!
//! A thread unwinds a stack once, and [knows it again](known) from then on. A call whose stack is not
//! known and not unwound gets no number: nothing is guessed.

mod known;
mod modules;
mod unwind;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use urtick_trace::Recorder;
use urtick_trace::fact::{self, Fact};

use crate::sync::{Mutex, Rank};
use known::{Key, KnownStacks};
use modules::{Loaded, Modules};
use unwind::Frame;

/// So many new stacks are all unwound. Of the further ones, only one in [`UNWIND_PERIOD`] is, so that
/// a program whose stacks never repeat pays little for each call.
const FREE_UNWINDS: u64 = 4096;
/// This is prime, so that a loop over several new stacks does not always offer the same one.
const UNWIND_PERIOD: u64 = 251;
/// So many of a thread's first stacks do not count as new if the trace has them from another thread.
/// A program that starts a thread for each task would otherwise use [`FREE_UNWINDS`] up.
const FREE_UNWINDS_PER_THREAD: usize = 256;

thread_local! {
    static KNOWN: RefCell<KnownStacks> = const { RefCell::new(KnownStacks::new()) };
}

/// The stacks of one source of a trace.
pub struct TraceStacks {
    /// A number that no other tracer of this library has had.
    tracer: u64,
    /// The most frames of a stack that are recorded and compared, apart from this library's own.
    max_frames: usize,
    /// How many calls had a stack that counts as new.
    new_count: AtomicU64,
    written: Mutex<Written>,
}

/// What the trace has.
#[derive(Default)]
struct Written {
    modules: Modules,
    /// The numbers of the first [`FREE_UNWINDS`] stacks.
    numbers: HashMap<Vec<fact::Frame>, NonZeroU32>,
    last_number: u32,
}

/// The outcome of numbering a stack that has been unwound.
struct Numbered {
    /// `None` for a stack that has nothing to record.
    number: Option<NonZeroU32>,
    was_written_before: bool,
}

impl TraceStacks {
    /// Stacks that are recorded as far as they can be unwound.
    pub(super) fn whole() -> Self {
        Self::of_innermost(usize::MAX)
    }

    /// Stacks that are cut after the innermost `max_frames`. Each frame costs every call a load.
    pub fn of_innermost(max_frames: usize) -> Self {
        static TRACERS: AtomicU64 = AtomicU64::new(0);
        Self {
            tracer: TRACERS.fetch_add(1, Relaxed),
            max_frames,
            new_count: AtomicU64::new(0),
            written: Mutex::new(Rank::Leaf, Written::default()),
        }
    }

    /// The number of the calling thread's stack. A new stack is written to the trace first, so all
    /// calls have to pass the same recorder.
    #[inline]
    pub fn current(&self, recorder: &Recorder) -> Option<NonZeroU32> {
        self.identify(|frames| self.write(frames, recorder))
    }

    /// Gives the number that `number_new` gave for the calling thread's stack, now or earlier. The stack
    /// is what lies above the *boundary*, which is the address of a local variable here.
    // The frames above the boundary have to begin with this function's own.
    #[inline(never)]
    fn identify(&self, number_new: impl FnOnce(&[Frame]) -> Numbered) -> Option<NonZeroU32> {
        let local = 0_u8;
        let boundary = (&raw const local).expose_provenance();
        let key = Key { tracer: self.tracer, boundary };
        // SAFETY: the stacks are this thread's, and the boundary is a variable of this call.
        let find = |known: &RefCell<KnownStacks>| unsafe { known.borrow_mut().find(key) };
        // A thread that is ending has no `KNOWN` any more, and knows no stack.
        if let Ok(Some(number)) = KNOWN.try_with(find) {
            return number;
        }

        let count = self.new_count.fetch_add(1, Relaxed);
        if count >= FREE_UNWINDS && !count.is_multiple_of(UNWIND_PERIOD) {
            return None;
        }
        let frames = self.unwind(boundary);
        let Numbered { number, was_written_before } = number_new(&frames);
        let learnt = KNOWN.try_with(|known| known.borrow_mut().insert(key, &frames, number));
        if was_written_before && learnt.is_ok_and(|count| count <= FREE_UNWINDS_PER_THREAD) {
            self.new_count.fetch_sub(1, Relaxed);
        }
        number
    }

    /// This library's frames above the boundary, and then up to `max_frames` of its callers'.
    #[cold]
    fn unwind(&self, boundary: usize) -> Vec<Frame> {
        let mut frames = unwind::frames_above(boundary);
        if frames.len() > self.max_frames
            && let Some(library) = Loaded::containing(frames[0].return_address)
        {
            let is_own = |frame: &&Frame| library.segment.contains(&frame.return_address);
            let own_count = frames.iter().take_while(is_own).count();
            frames.truncate(own_count + self.max_frames);
        }
        frames
    }

    /// Writes a stack, unless another thread has written the same.
    #[cold]
    fn write(&self, frames: &[Frame], recorder: &Recorder) -> Numbered {
        let frames = self.callers_among(frames, recorder).unwrap_or_default();
        let mut written = self.written.lock();
        let known = written.numbers.get(&frames).copied();
        if known.is_some() || frames.is_empty() {
            return Numbered { number: known, was_written_before: known.is_some() };
        }

        written.last_number = written.last_number.wrapping_add(1);
        let number = NonZeroU32::new(written.last_number);
        if let Some(number) = number {
            if written.numbers.len() < FREE_UNWINDS as usize {
                written.numbers.insert(frames.clone(), number);
            }
            recorder.push_fact(&Fact::Stack(fact::Stack { number: number.get(), frames }));
        }
        Numbered { number, was_written_before: false }
    }

    /// The frames that lie outside the module of the first, which is this library. So a program that
    /// has the runtime linked in has none of its own frames recorded. New modules are written.
    fn callers_among(&self, frames: &[Frame], recorder: &Recorder) -> Option<Vec<fact::Frame>> {
        let library = Loaded::containing(frames.first()?.return_address)?;
        let mut module = library.clone();
        let mut callers = Vec::new();
        for &Frame { return_address, .. } in frames {
            if !module.segment.contains(&return_address) {
                let Some(next) = Loaded::containing(return_address) else { break };
                module = next;
            }
            if module != library {
                let module = self.written.lock().modules.number_of(&module, recorder);
                callers.push(fact::Frame { module, return_address: return_address as u64 });
            }
        }
        Some(callers)
    }
}

impl fmt::Debug for TraceStacks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TraceStacks").field("max_frames", &self.max_frames).finish_non_exhaustive()
    }
}

#[cfg(all(test, target_arch = "x86_64", not(miri), not(shuttle)))]
mod tests {
    use std::cell::Cell;
    use std::hint::black_box;

    use super::*;

    /// Numbers stacks as a tracer does, and counts how many were unwound.
    struct Numbering {
        stacks: TraceStacks,
        unwinds: Cell<u32>,
    }

    impl Numbering {
        fn new() -> Self {
            Self { stacks: TraceStacks::whole(), unwinds: Cell::new(0) }
        }

        #[inline(never)]
        fn here(&self) -> Option<u32> {
            let id = self.stacks.identify(|_| {
                self.unwinds.set(self.unwinds.get() + 1);
                Numbered { number: NonZeroU32::new(self.unwinds.get()), was_written_before: false }
            });
            black_box(id).map(NonZeroU32::get)
        }

        /// Calls `here` through `depth` functions, each one of two as a bit of `path` says.
        #[inline(never)]
        fn along(&self, path: u32, depth: u32) -> Option<u32> {
            match (depth, path % 2) {
                (0, _) => self.here(),
                (_, 0) => self.through::<0>(path / 2, depth - 1),
                _ => self.through::<1>(path / 2, depth - 1),
            }
        }

        /// Two functions that an optimiser cannot merge.
        #[inline(never)]
        fn through<const BIT: u8>(&self, path: u32, depth: u32) -> Option<u32> {
            black_box((self.along(path, depth), BIT)).0
        }
    }

    #[test]
    fn stacks_that_differ_in_any_one_frame_are_unwound_once_and_never_confused() {
        let numbering = Numbering::new();
        for round in 0..black_box(3 * 64) {
            let path = round % 64;
            assert_eq!(numbering.along(path, 6), Some(path + 1));
        }
        assert_eq!(numbering.unwinds.get(), 64);
    }

    #[test]
    fn stacks_that_never_repeat_are_seldom_unwound_and_the_others_get_no_number() {
        let numbering = Numbering::new();
        let calls = FREE_UNWINDS + 4 * UNWIND_PERIOD;
        let ids: Vec<u32> =
            (0..calls as u32).filter_map(|path| numbering.along(path, 13)).collect();
        assert_eq!(ids, Vec::from_iter(1..=FREE_UNWINDS as u32 + 4));
    }

    /// The frames outside the test's own binary are those with which the C library starts a thread.
    #[test]
    fn a_thread_for_each_task_writes_its_stack_once_and_never_loses_it() {
        let folder = tempfile::tempdir().unwrap();
        let recorder = Recorder::create(folder.path(), &Default::default()).unwrap();
        let stacks = TraceStacks::whole();
        for _ in 0..FREE_UNWINDS + UNWIND_PERIOD {
            let task = || stacks.current(&recorder);
            let number = std::thread::scope(|scope| scope.spawn(task).join().unwrap());
            assert_eq!(number, NonZeroU32::new(1));
        }
    }

    #[test]
    fn each_tracer_numbers_a_stack_by_itself() {
        let tracers = [Numbering::new(), Numbering::new()];
        for round in 0..black_box(4) {
            assert_eq!(tracers[round % 2].here(), Some(1));
        }
        assert!(tracers.iter().all(|tracer| tracer.unwinds.get() == 1));
    }
}
