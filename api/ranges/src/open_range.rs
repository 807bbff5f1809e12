//! A range from its beginning to its end, and the records that it becomes.

use std::num::NonZeroU32;

use urtick_driver::HostTime;
use urtick_trace::range::{Instance, InstanceWithStack, State};
use urtick_trace::record::Interval;

/// A range that has begun.
pub struct OpenRange {
    /// The [id](crate::names::Name::id) of the range's name.
    pub name: u32,
    /// Counts the instances of that name, from 1.
    pub number: u64,
    pub start: HostTime,
    /// The number of the call stack that began the range.
    pub stack: Option<NonZeroU32>,
    /// Whether the capture was on when the range began. Otherwise the range is not written.
    pub is_captured: bool,
    /// Whether the range keeps the capture on.
    pub is_trigger: bool,
    /// Whether the trace knows that the range is open.
    pub is_announced: bool,
}

impl OpenRange {
    /// The record of the range as open, which lets the trace of a killed program show where the
    /// program was. Gives `None` if the range is not captured, or has been announced before.
    pub fn announce(&mut self) -> Option<InstanceWithStack> {
        if self.is_announced {
            return None;
        }
        self.is_announced = true;
        self.instance(self.start, State::Open)
    }

    /// The record of the range up to `end`, if the range is captured.
    pub fn instance(&self, end: HostTime, state: State) -> Option<InstanceWithStack> {
        let span = Interval { start: self.start.0, length: end.0.saturating_sub(self.start.0) };
        let instance = Instance { name: self.name, number: self.number, span, state };
        self.is_captured.then_some((instance, self.stack))
    }
}
