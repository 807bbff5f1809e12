//! A heap's use over time, in a bounded number of steps that keep every peak.

use serde::Serialize;

/// The most steps of one timeline.
const MAX_STEPS: usize = 256;

/// One allocation or free, or several that followed each other closely.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct MemoryStep {
    /// When the first of them happened, counted from the report's origin.
    pub at_ns: u64,
    /// The bytes in use after the last, and so until the next step.
    pub bytes: u64,
    /// The most bytes in use after any of them.
    pub max_bytes: u64,
}

#[derive(Default)]
pub(super) struct HeapTimeline {
    pub steps: Vec<MemoryStep>,
    /// Changes are one step if their times differ only in so many of the lowest bits.
    merged_bits: u32,
}

impl HeapTimeline {
    pub fn add(&mut self, at_ns: u64, bytes: u64) {
        // Threads write their changes in an order that can differ a little from their times'.
        let at_ns = self.steps.last().map_or(at_ns, |last| last.at_ns.max(at_ns));
        self.push(MemoryStep { at_ns, bytes, max_bytes: bytes });
        while self.steps.len() > MAX_STEPS {
            self.merged_bits += 1;
            for step in std::mem::take(&mut self.steps) {
                self.push(step);
            }
        }
    }

    fn push(&mut self, step: MemoryStep) {
        match self.steps.last_mut() {
            Some(last) if last.at_ns >> self.merged_bits == step.at_ns >> self.merged_bits => {
                last.bytes = step.bytes;
                last.max_bytes = last.max_bytes.max(step.max_bytes);
            }
            _ => self.steps.push(step),
        }
    }
}
