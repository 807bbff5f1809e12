//! The stacks that one thread has unwound, by which it knows them again without unwinding.
//!
//! Unwinding finds where on the stack each return address lies. A later call has the same stack if
//! it is as deep, and those words hold the same addresses: that is one load for each frame.
//!
//! The rejected alternative is to unwind for a few launches of each kernel, and to assume that the
//! others came from the same lines. A kernel with several launch sites would then get wrong ones.

use std::cmp::Ordering;
use std::num::NonZeroU32;

use super::unwind::{Frame, compare_with_stack};

/// With this many stacks known, all are forgotten, and are unwound again as they come.
const MAX_STACKS: usize = 4096;
/// The most stacks that are compared one by one after a binary search has failed. A recursive program
/// can have thousands of one depth, and each call with an unknown stack would pay for them all.
const MAX_SCANNED: usize = 64;

/// What two calls must have in common before their frames are compared.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key {
    /// Tells the tracers of one library apart. Each numbers its stacks by itself.
    pub tracer: u64,
    /// The address of a local variable below the frames.
    pub boundary: usize,
}

struct Known {
    key: Key,
    frames: Vec<Frame>,
    /// `None` for a stack that has nothing to record.
    id: Option<NonZeroU32>,
    /// The index of the stack that followed this one last time. Programs loop, so it is tried first.
    /// It is only a guess, and an insertion may make it a bad one.
    successor: usize,
}

pub(super) struct KnownStacks {
    /// Sorted by key, and then by frames.
    all: Vec<Known>,
    /// The index of the stack that was found last.
    latest: usize,
    inserted_count: usize,
}

impl KnownStacks {
    pub const fn new() -> Self {
        Self { all: Vec::new(), latest: 0, inserted_count: 0 }
    }

    /// What was inserted for the stack that the thread has now, if anything was.
    ///
    /// # Safety
    /// All frames were inserted by this thread, and the key's boundary is in its current stack.
    pub unsafe fn find(&mut self, key: Key) -> Option<Option<NonZeroU32>> {
        let compare = |known: &Known| {
            // SAFETY: with an equal key, this thread read the frames above the same boundary.
            known.key.cmp(&key).then_with(|| unsafe { compare_with_stack(&known.frames) })
        };
        let guess = self.all.get(self.latest)?.successor;
        let is_right = self.all.get(guess).is_some_and(|known| compare(known).is_eq());
        let index = if is_right { guess } else { self.search(key, compare)? };

        self.all[self.latest].successor = index;
        self.latest = index;
        Some(self.all[index].id)
    }

    fn search(&self, key: Key, compare: impl Fn(&Known) -> Ordering) -> Option<usize> {
        if let Ok(index) = self.all.binary_search_by(&compare) {
            return Some(index);
        }
        // A frame of varying size, as after `alloca`, moves the slots above it. Stacks that differ in
        // that way have no order that a binary search could follow.
        let first = self.all.partition_point(|known| known.key < key);
        let as_deep = self.all[first..].iter().take_while(|known| known.key == key);
        Some(first + as_deep.take(MAX_SCANNED).position(|known| compare(known).is_eq())?)
    }

    /// Returns how many stacks the thread has ever inserted.
    pub fn insert(&mut self, key: Key, frames: &[Frame], id: Option<NonZeroU32>) -> usize {
        if self.all.len() == MAX_STACKS {
            self.all.clear();
        }
        let comes_before = |known: &Known| (known.key, &known.frames[..]) < (key, frames);
        self.latest = self.all.partition_point(comes_before);
        self.all.insert(self.latest, Known { key, frames: frames.into(), id, successor: 0 });
        self.inserted_count += 1;
        self.inserted_count
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn an_unknown_stack_is_compared_with_few_of_the_known_ones() {
        let key = Key { tracer: 0, boundary: 0 };
        let mut known = KnownStacks::new();
        for _ in 0..1000 {
            known.insert(key, &[], None);
        }

        let comparisons = Cell::new(0);
        let found = known.search(key, |_| {
            comparisons.set(comparisons.get() + 1);
            Ordering::Less
        });
        assert_eq!(found, None);
        assert!(comparisons.get() < 100, "{comparisons:?}");
    }
}
