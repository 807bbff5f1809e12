//! The ranges of a file, and the work that was launched within them.
//!
//! A file has no order between its sources, so a command may come before the range that it was
//! launched in. All ranges are therefore [loaded](load) and [nested](nest) before the walk. The walk
//! then credits each command to its range, and hands the ranges over last.

mod load;
mod nest;
mod sites;

use std::collections::BTreeMap;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};

use super::submission::Submission;
use super::{Bound, FullSummary, Labels, Lifetime, Role, SiteId, Span};
use crate::range::{Name, NameKind, OTHER_NAMES, State, Trigger};
use crate::record::Work;
pub(crate) use load::MAX_INSTANCES;
pub(crate) use nest::MAX_DEPTH;

/// One instance of a range. A thread's ranges come in the order of their starts, so each comes after
/// those that enclose it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RangeSlice<'a> {
    /// What the range is called. The text may hold any characters: pass it through
    /// [`printable`](super::names::printable).
    pub name: &'a Name,
    /// A number that the name has in all files that are read with the same [`Labels`].
    pub name_id: u32,
    /// Counts the process's instances of the name, from 1.
    pub number: u64,
    /// The thread that began the range.
    pub thread: u32,
    /// Where the program began the range, if that is known.
    pub site: Option<SiteId>,
    /// From the beginning to the end.
    pub span: Span,
    /// How many ranges enclose this one.
    pub depth: u32,
    /// False if the program never ended the range. It then lasts until the thread begins the next
    /// of its name, or else until the trace ends.
    pub has_ended: bool,
    /// The commands that the thread submitted within the range. Batches are not counted.
    pub commands: u64,
    /// The device's time for those commands, whenever they ran.
    pub device_ns: u64,
    /// Whether `device_ns` includes a duration that is only an upper bound.
    pub device_is_upper_bound: bool,
}

/// What is irregular about the ranges of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct IrregularRanges {
    /// Ranges that never ended.
    pub unended: u64,
    /// Ends of ranges that had not begun, as when one thread pushes a range and another pops it.
    pub stray_ends: u64,
    /// Ranges that one thread started and another ended.
    pub cross_thread: u64,
    /// Ranges that are counted as [`OTHER_NAMES`].
    pub beyond_name_limit: u64,
    /// Ranges that the reader leaves out, because there are too many or they are nested too deeply.
    pub left_out: u64,
}

/// A capture that a range or a signal switched on and off.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Capture {
    /// What switched the capture. A range's name may hold any characters.
    #[serde(flatten, serialize_with = "trigger_and_range")]
    pub trigger: Trigger,
    /// How often the capture was switched on.
    pub count: u64,
    /// For how long the capture was on.
    pub total_ns: u64,
}

/// Writes a trigger as two keys, so that the type of neither depends on the trigger's kind.
fn trigger_and_range<S: Serializer>(trigger: &Trigger, serializer: S) -> Result<S::Ok, S::Error> {
    let (kind, range) = match trigger {
        Trigger::Range(selector) => ("range", Some(selector)),
        Trigger::Signal => ("signal", None),
    };
    let mut keys = serializer.serialize_map(Some(2))?;
    keys.serialize_entry("trigger", kind)?;
    keys.serialize_entry("range", &range)?;
    keys.end()
}

/// The `parent` of an instance that no other encloses.
const NO_PARENT: u32 = u32::MAX;
/// The `stack` of an instance whose stack is not known.
const NO_STACK: u32 = u32::MAX;
/// The end of an instance or of a capture that lasts until the trace ends.
const END_OF_TRACE: u64 = u64::MAX;

/// An instance of a range. There can be millions, so the fields are small.
#[derive(Clone, Copy)]
struct Instance {
    span: Span,
    number: u64,
    device_ns: u64,
    commands: u32,
    /// The index, among the thread's instances, of the innermost one that encloses this.
    parent: u32,
    /// An index into [`Ranges::sites`].
    stack: u32,
    /// An index into [`Ranges::names`].
    name: u16,
    state: State,
    device_is_upper_bound: bool,
}

/// All that a file says of ranges.
#[derive(Default)]
pub(super) struct Ranges {
    names: Vec<Name>,
    /// The site of each stack that began a range.
    sites: Vec<Option<SiteId>>,
    /// Each thread's instances. Of two that begin together, the longer comes first.
    threads: BTreeMap<u32, Vec<Instance>>,
    /// The latest time that the file is known to reach.
    latest: u64,
    irregular: IrregularRanges,
    trigger: Option<Trigger>,
    /// When the capture was on.
    captured: Vec<Span>,
}

impl Ranges {
    /// Credits a command to the innermost range that its thread was in, and names its kernel after
    /// the Kokkos label around it.
    pub fn credit(&mut self, submission: &mut Submission, labels: &mut Labels) {
        self.latest = self.latest.max(submission.call.end).max(submission.whole.span.end);
        // A batch has the call of its first command only.
        if matches!(submission.whole.work, Work::Batch(_)) {
            return;
        }
        let Some(instances) = self.threads.get_mut(&submission.thread) else {
            return;
        };
        // The call's own ends may be TSC stamps, which the conversion moves a little.
        let time = submission.call.middle();
        let Some(innermost) = nest::innermost_at(instances, time) else {
            return;
        };
        instances[innermost].add_command(submission);

        if matches!(submission.whole.work, Work::Kernel(_)) {
            let enclosing = nest::with_ancestors(instances, innermost);
            let mut names = enclosing.map(|index| &self.names[usize::from(instances[index].name)]);
            if let Some(name) =
                names.find(|name| name.kind == NameKind::KernelLabel && !name.text.is_empty())
            {
                submission.whole.label = labels.for_renamed(submission.whole.label, &name.text);
            }
        }
    }

    /// Hands over every range, and tells the summary what was irregular and when the capture was on.
    pub fn finish(
        mut self,
        labels: &mut Labels,
        summary: &mut FullSummary,
        mut consume: impl FnMut(RangeSlice<'_>, &Labels),
    ) {
        self.latest = self.latest.max(summary.lifetime.traced.map_or(0, |traced| traced.end));
        let name_ids: Vec<u32> = self.names.iter().map(|name| labels.range_id(name)).collect();
        for (thread, mut instances) in std::mem::take(&mut self.threads) {
            nest::credit_parents(&mut instances);
            for (index, instance) in instances.iter().enumerate() {
                let name = &self.names[usize::from(instance.name)];
                self.irregular.unended += u64::from(instance.state == State::Open);
                self.irregular.cross_thread +=
                    u64::from(instance.state == State::EndedOnOtherThread);
                self.irregular.beyond_name_limit += u64::from(name.text == OTHER_NAMES);
                let range = RangeSlice {
                    name,
                    name_id: name_ids[usize::from(instance.name)],
                    number: instance.number,
                    thread,
                    site: self.sites.get(instance.stack as usize).copied().flatten(),
                    span: self.within_trace(instance.span),
                    depth: nest::with_ancestors(&instances, index).count() as u32 - 1,
                    has_ended: instance.state != State::Open,
                    commands: instance.commands.into(),
                    device_ns: instance.device_ns,
                    device_is_upper_bound: instance.device_is_upper_bound,
                };
                consume(range, labels);
            }
        }
        summary.irregular_ranges = self.irregular;
        summary.capture = self.capture();
        if summary.capture.is_some() {
            self.add_pauses(&mut summary.lifetime);
        }
    }

    /// Notes the times in which the capture was off.
    fn add_pauses(&self, lifetime: &mut Lifetime) {
        let began = lifetime.traced.map_or(0, |traced| traced.start);
        lifetime.pauses.push((began, true));
        for on in &self.captured {
            lifetime.pauses.push((on.start, false));
            if on.end != END_OF_TRACE {
                lifetime.pauses.push((on.end, true));
            }
        }
    }

    fn capture(&self) -> Option<Capture> {
        let lengths = self.captured.iter().map(|&span| self.within_trace(span).length());
        Some(Capture {
            trigger: self.trigger.clone()?,
            count: self.captured.len() as u64,
            total_ns: lengths.fold(0, u64::saturating_add),
        })
    }

    fn within_trace(&self, span: Span) -> Span {
        Span { end: span.end.min(self.latest), ..span }
    }
}

impl Instance {
    fn add_command(&mut self, submission: &Submission) {
        self.commands = self.commands.saturating_add(1);
        // An envelope's nodes have its time.
        let whole = (submission.key.role != Role::Envelope).then_some(&submission.whole);
        for slice in whole.into_iter().chain(&submission.nodes) {
            if slice.bound != Some(Bound::HostTime) {
                self.device_ns = self.device_ns.saturating_add(slice.span.length());
                self.device_is_upper_bound |= slice.bound.is_some();
            }
        }
    }
}
