//! Divides a process's wall time into parts that add up.
//!
//! Each instant goes to exactly one [`Part`]: the first, in the order of that enum, that any thread
//! is in. One order settles both nesting and several threads. A free that waits for the device is
//! blocked, a launch that loads its kernel is a build, and two threads that wait together count
//! once. Adding up the threads instead would give more than the wall time, and following only the
//! main thread would miss all that a program's workers do.

use serde::Serialize;

use super::packed::{PackedSpans, Spans};
use crate::fact::CallKind;
use crate::read::{FullItem, FullSummary, Lifetime, Span, Windows};
use crate::record::WaitKind;

/// One part of a process's wall time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WallPart {
    /// The part's name for the user, such as `host code`.
    pub name: &'static str,
    /// The part's length.
    pub ns: u64,
    #[serde(skip)]
    part: Part,
}

impl WallPart {
    /// Says in a few words what the process does in this part.
    pub fn description(&self) -> &'static str {
        match self.part {
            Part::BeforeSycl => "Loading, and the program's code before it used SYCL",
            Part::SettingUp | Part::TearingDown => {
                "Starting the driver, and making contexts and queues"
            }
            Part::Building => "Loading or compiling kernels",
            Part::Allocating => "Allocating and freeing memory",
            Part::Submitting => "Handing commands to the driver",
            Part::Copying | Part::Blocked => "Host blocked for the device",
            Part::HostCode => "The program's own code, and libsycl's",
            Part::Exit => "Exit handlers, and the driver's shutdown",
            Part::NotRecorded => "The trace has nothing from this time",
        }
    }

    /// Whether this is the part in which the host waits for a device.
    pub fn is_blocked(&self) -> bool {
        self.part == Part::Blocked
    }
}

/// What a process is doing at an instant. Where several apply, the earliest variant counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    BeforeSycl,
    Exit,
    NotRecorded,
    SettingUp,
    Building,
    /// Blocked in a copy of pageable memory.
    Copying,
    Blocked,
    Allocating,
    TearingDown,
    Submitting,
    /// No thread is in any call that the adapter records.
    HostCode,
}

impl Part {
    const ALL: [Self; 11] = [
        Self::BeforeSycl,
        Self::Exit,
        Self::NotRecorded,
        Self::SettingUp,
        Self::Building,
        Self::Copying,
        Self::Blocked,
        Self::Allocating,
        Self::TearingDown,
        Self::Submitting,
        Self::HostCode,
    ];

    /// The rows of the report, in the order in which a typical program first meets them. Parts that
    /// have one name share a row.
    const ROWS: [Self; 9] = [
        Self::BeforeSycl,
        Self::SettingUp,
        Self::Building,
        Self::Allocating,
        Self::Submitting,
        Self::Blocked,
        Self::HostCode,
        Self::Exit,
        Self::NotRecorded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::BeforeSycl => "before SYCL",
            Self::Exit => "exit",
            Self::NotRecorded => "not recorded",
            Self::Building => "builds and JIT",
            Self::SettingUp | Self::TearingDown => "driver start-up",
            Self::Copying | Self::Blocked => "blocked",
            Self::Allocating => "allocation",
            Self::Submitting => "submitting",
            Self::HostCode => "host code",
        }
    }

    fn of_call(kind: CallKind) -> Self {
        match kind {
            CallKind::Build | CallKind::LoadKernel | CallKind::FinalizeGraph => Self::Building,
            CallKind::Discover | CallKind::SetUp => Self::SettingUp,
            CallKind::TearDown => Self::TearingDown,
            CallKind::Allocate | CallKind::Free => Self::Allocating,
        }
    }
}

/// Collects the calls of a process's threads.
#[derive(Default)]
pub(crate) struct HostCalls {
    /// The spans of each [`Part`], at the part's number, in any order.
    spans: [PackedSpans; Part::ALL.len()],
    /// From the earliest time in any item to the latest.
    extent: Option<Span>,
}

impl HostCalls {
    pub fn add(&mut self, item: &FullItem<'_>) {
        match *item {
            FullItem::Slice(ref slice) => {
                slice.span.include_in(&mut self.extent);
                if slice.has_own_call() {
                    self.push(Part::Submitting, slice.call);
                }
            }
            FullItem::Wait { span, kind: WaitKind::Copy, .. } => self.push(Part::Copying, span),
            FullItem::Wait { span, .. } => self.push(Part::Blocked, span),
            FullItem::Memory(ref change) => self.push(Part::Allocating, change.call),
            FullItem::AdapterCall { span, kind, .. } => self.push(Part::of_call(kind), span),
            _ => {}
        }
    }

    fn push(&mut self, part: Part, span: Span) {
        span.include_in(&mut self.extent);
        self.spans[part as usize].push(span);
    }

    /// Adds the parts that are no calls, once the whole file is read.
    pub fn finish(mut self, summary: &FullSummary) -> HostTimeline {
        let life = &summary.lifetime;
        if let Some(extent) = summary.part.extent {
            extent.include_in(&mut self.extent);
        }
        let first_call = self.extent.map(|extent| extent.start);
        let instants = [life.first_use, life.exiting].into_iter().flatten();
        for span in life.traced.into_iter().chain(instants.map(Span::instant)) {
            span.include_in(&mut self.extent);
        }
        let seen = self.extent.unwrap_or_default();
        let start = life.started.map_or(seen.start, |started| started.min(seen.start));
        let end = life.ended.map_or(seen.end, |ended| ended.max(seen.end));

        // Ranges can begin a trace long before SYCL is used, or in a process that never uses it.
        let without_milestone = if summary.devices.is_empty() { end } else { seen.start };
        self.push(Part::BeforeSycl, between(start, life.first_use.unwrap_or(without_milestone)));
        match life.exiting {
            Some(exiting) => self.push(Part::Exit, between(exiting, end)),
            None => self.push(Part::NotRecorded, between(seen.end, end)),
        }
        if life.first_use.is_none() {
            // An older adapter did not record its slow calls, most of which come before any command.
            self.push(Part::NotRecorded, between(seen.start, first_call.unwrap_or(seen.end)));
        }
        for pause in pauses(life, end) {
            self.push(Part::NotRecorded, pause);
        }

        let spans = self.spans.map(PackedSpans::into_sorted);
        HostTimeline { wall: between(start, end), spans, windows: summary.part.windows.clone() }
    }
}

/// The span from `start` to `end`, which is empty if `end` comes first.
fn between(start: u64, end: u64) -> Span {
    Span { start, end: end.max(start) }
}

/// The times in which the capture was paused. A pause that is never resumed lasts until `end`.
fn pauses(life: &Lifetime, end: u64) -> Vec<Span> {
    let mut changes = life.pauses.clone();
    changes.sort_by_key(|&(time, _)| time);
    let mut pauses = Vec::new();
    let mut paused_since = None;
    for (time, is_pause) in changes {
        if is_pause {
            paused_since.get_or_insert(time);
        } else if let Some(since) = paused_since.take() {
            pauses.push(between(since, time));
        }
    }
    pauses.extend(paused_since.map(|since| between(since, end)));
    pauses
}

/// What a process was doing at each instant of its life.
pub(crate) struct HostTimeline {
    /// From the process's start to its end, or as much of that as the trace knows.
    pub(super) wall: Span,
    /// If there are any, the only times that count.
    windows: Option<Windows>,
    /// The spans of each [`Part`], at the part's number, sorted by their starts.
    spans: [PackedSpans; Part::ALL.len()],
}

impl HostTimeline {
    /// The parts of the wall time, which add up to it. Parts of no length are included.
    pub fn parts(&self) -> Vec<WallPart> {
        let mut lengths = [0; Part::ALL.len()];
        self.sweep().divide(self.wall, |part, span| lengths[part as usize] += span.length());
        let row = |part: Part| {
            let name = part.name();
            let parts = Part::ALL.into_iter().filter(|other| other.name() == name);
            WallPart { name, ns: parts.map(|other| lengths[other as usize]).sum(), part }
        };
        Part::ROWS.map(row).into()
    }

    /// The host code before `work` begins, and that after it ends.
    pub(super) fn host_code_around(&self, work: Span) -> [u64; 2] {
        let mut sweep = self.sweep();
        [between(self.wall.start, work.start), between(work.end, self.wall.end)].map(|span| {
            let mut host_code_ns = 0;
            sweep.divide(span, |part, piece| {
                if part == Part::HostCode {
                    host_code_ns += piece.length();
                }
            });
            host_code_ns
        })
    }

    /// Whether only times count that the trace reaches beyond, on both sides.
    pub fn is_inner_part(&self) -> bool {
        self.windows.as_ref().is_some_and(|windows| windows.lie_within(self.wall))
    }

    pub(super) fn sweep(&self) -> Sweep<'_> {
        let mut upcoming = Vec::new();
        for (part, spans) in Part::ALL.into_iter().zip(&self.spans) {
            let mut later = spans.iter();
            upcoming.extend(later.next().map(|first| Upcoming { part, first, later }));
        }
        Sweep { upcoming, windows: self.windows.as_ref() }
    }
}

/// The spans of one [`Part`], from the first that was not over at the latest instant visited.
struct Upcoming<'a> {
    part: Part,
    first: Span,
    later: Spans<'a>,
}

/// What follows the last span of a part.
const NEVER: Span = Span { start: u64::MAX, end: u64::MAX };

/// A pass over a [`HostTimeline`] that only moves forward in time.
pub(super) struct Sweep<'a> {
    /// The parts that have any spans, in the order of their precedence.
    upcoming: Vec<Upcoming<'a>>,
    windows: Option<&'a Windows>,
}

impl Sweep<'_> {
    /// Calls `add` with the part and the span of each piece of `span`. The span must not begin
    /// before the end of the previous one.
    pub fn divide(&mut self, span: Span, mut add: impl FnMut(Part, Span)) {
        let Some(windows) = self.windows else {
            self.divide_all_of(span, add);
            return;
        };
        for piece in windows.pieces_of(span) {
            self.divide_all_of(piece, &mut add);
        }
    }

    fn divide_all_of(&mut self, span: Span, mut add: impl FnMut(Part, Span)) {
        let mut now = span.start;
        while now < span.end {
            let (part, until) = self.part_at(now);
            let until = until.min(span.end);
            add(part, Span { start: now, end: until });
            now = until;
        }
    }

    /// The part that an instant belongs to, and a later time until which that holds.
    fn part_at(&mut self, now: u64) -> (Part, u64) {
        let mut next_start = u64::MAX;
        for Upcoming { part, first, later } in &mut self.upcoming {
            while first.end <= now {
                *first = later.next().unwrap_or(NEVER);
            }
            if first.start <= now {
                return (*part, first.end.min(next_start));
            }
            next_start = next_start.min(first.start);
        }
        (Part::HostCode, next_start)
    }
}
