//! The names of ranges. Each is written to the trace once, and is found again without a lock.

use std::hash::BuildHasher;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use once_cell::race::OnceRef;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use urtick_trace::range::{self, MAX_NAMES, NameKind, OTHER_NAMES, RangeFact, Selector};

use crate::output::Output;

/// The size of the hash table. It has room for [`MAX_NAMES`] of each kind, and never fills up.
const SLOTS: usize = (3 * MAX_NAMES).next_power_of_two();

/// A name as the program gives it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key<'a> {
    pub kind: NameKind,
    pub domain: &'a [u8],
    pub text: &'a [u8],
}

impl<'a> Key<'a> {
    pub fn phase(domain: &'a [u8], text: &'a [u8]) -> Self {
        Self { kind: NameKind::Phase, domain, text }
    }
}

/// A name that the trace has. Names are never freed.
pub struct Name {
    key: Key<'static>,
    /// The trace's number for the name, which is also its slot in the table.
    pub id: u32,
    /// How many instances have begun.
    count: AtomicU64,
    /// The numbers of the instances within which the capture is on.
    captured: Option<RangeInclusive<u64>>,
}

impl Name {
    /// Counts an instance that begins, and returns its number.
    pub fn next_number(&self) -> u64 {
        self.count.fetch_add(1, Relaxed) + 1
    }

    /// Whether the instance with this number switches the capture on.
    pub fn triggers(&self, number: u64) -> bool {
        self.captured.as_ref().is_some_and(|numbers| numbers.contains(&number))
    }
}

/// How many names of each kind the table has.
#[derive(Default)]
struct Counts {
    phases: usize,
    kernel_labels: usize,
    /// Names that came after their kind was full, but that the capture waits for.
    late_triggers: usize,
}

/// A hash table with linear probing, from which nothing is removed.
pub struct Names {
    slots: Box<[OnceRef<'static, Name>]>,
    /// Held while a name is added.
    counts: Mutex<Counts>,
    capture_range: Option<Selector>,
    other_names: &'static Name,
    output: Output,
}

impl Names {
    pub fn new(capture_range: Option<Selector>, output: Output) -> Self {
        let key = Key::phase(b"", OTHER_NAMES.as_bytes());
        Self {
            slots: (0..SLOTS).map(|_| OnceRef::new()).collect(),
            counts: Mutex::default(),
            capture_range,
            other_names: write_name(key, SLOTS, None, &output),
            output,
        }
    }

    /// The name for a key, or [`OTHER_NAMES`] if there is no room for it.
    pub fn get(&self, key: Key<'_>) -> &'static Name {
        self.find(key).unwrap_or_else(|_| self.add(key))
    }

    /// The name that has an id.
    pub fn with_id(&self, id: u32) -> &'static Name {
        self.slots.get(id as usize).and_then(OnceRef::get).unwrap_or(self.other_names)
    }

    /// The name for a key, or else the free slot that it belongs in.
    fn find(&self, key: Key<'_>) -> Result<&'static Name, usize> {
        let mut slot = FxBuildHasher.hash_one(key) as usize % SLOTS;
        while let Some(name) = self.slots[slot].get() {
            if name.key == key {
                return Ok(name);
            }
            slot = (slot + 1) % SLOTS;
        }
        Err(slot)
    }

    #[cold]
    fn add(&self, key: Key<'_>) -> &'static Name {
        let text = String::from_utf8_lossy(key.text);
        let captured = self.capture_range.as_ref().and_then(|range| range.numbers_of(&text));

        let counts = &mut *self.counts.lock();
        let slot = match self.find(key) {
            Ok(added_meanwhile) => return added_meanwhile,
            Err(slot) => slot,
        };
        let mut count = match key.kind {
            NameKind::KernelLabel => &mut counts.kernel_labels,
            _ => &mut counts.phases,
        };
        if *count == MAX_NAMES && captured.is_some() {
            count = &mut counts.late_triggers;
        }
        if *count == MAX_NAMES {
            return self.other_names;
        }
        *count += 1;
        self.slots[slot].get_or_init(|| write_name(key, slot, captured, &self.output))
    }
}

/// Makes a name, and writes it to the trace.
fn write_name(
    key: Key<'_>,
    id: usize,
    captured: Option<RangeInclusive<u64>>,
    output: &Output,
) -> &'static Name {
    let id = id as u32;
    let Key { kind, domain, text } = key;
    let to_string = |bytes| String::from_utf8_lossy(bytes).into_owned();
    let recorded = range::Name { kind, domain: to_string(domain), text: to_string(text) };
    output.write(RangeFact::Name(id, recorded));

    let key = Key { kind, domain: domain.to_vec().leak(), text: text.to_vec().leak() };
    Box::leak(Box::new(Name { key, id, count: AtomicU64::new(0), captured }))
}
