//! Finds the times in which one device was idle, and gives each instant of them a cause.
//!
//! The cause is what stood between the device and its next command. Until that command's call
//! began, that is the [`Part`] of the wall time that the host was in. From then on it is the call
//! itself, or else the command's way to the device.
//!
//! All idle time from one *landmark* to the next is one gap. A landmark is a kernel, or a batch or
//! graph that was timed as a whole. Copies and fills are landmarks only on a device that has no
//! others: all of a program's copies share a few labels, so they say little about the place.

use std::cmp::Reverse;

use serde::Serialize;

use super::history::Execution;
use super::wall::{Part, Sweep};
use crate::read::{Bound, Span};

/// Less host code than this before a command is what libsycl takes to submit it.
const MIN_HOST_CODE_NS: u64 = 50_000;

/// The idle time that has one cause.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct IdlePart {
    /// The cause's name for the user, such as `host code`.
    pub name: &'static str,
    /// The idle time.
    pub ns: u64,
}

/// Why a device was idle at an instant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Cause {
    HostCode,
    /// Time before the first kernel, in a trace that does not record builds.
    HostCodeOrBuild,
    Building,
    SettingUp,
    Allocating,
    Submitting,
    Copying,
    HostTask,
    Blocked,
    Queued,
    NotRecorded,
}

impl Cause {
    const ALL: [Self; 11] = [
        Self::HostCode,
        Self::HostCodeOrBuild,
        Self::Building,
        Self::SettingUp,
        Self::Allocating,
        Self::Submitting,
        Self::Copying,
        Self::HostTask,
        Self::Blocked,
        Self::Queued,
        Self::NotRecorded,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::HostCode => Part::HostCode.name(),
            Self::HostCodeOrBuild => "host code or JIT",
            Self::Building => Part::Building.name(),
            Self::SettingUp => Part::SettingUp.name(),
            Self::Allocating => Part::Allocating.name(),
            Self::Submitting => Part::Submitting.name(),
            Self::Copying => "blocking copy",
            Self::HostTask => "host task",
            Self::Blocked => "host still waiting",
            Self::Queued => "latency or dependency",
            Self::NotRecorded => Part::NotRecorded.name(),
        }
    }

    /// The cause while the host is in `part`. `is_submitted` says whether the call of the device's
    /// next command has begun.
    fn of(part: Part, is_submitted: bool) -> Self {
        match part {
            Part::NotRecorded => Self::NotRecorded,
            Part::SettingUp => Self::SettingUp,
            Part::Building => Self::Building,
            Part::Copying => Self::Copying,
            Part::Submitting => Self::Submitting,
            _ if is_submitted => Self::Queued,
            Part::Blocked => Self::Blocked,
            Part::Allocating => Self::Allocating,
            Part::TearingDown => Self::SettingUp,
            Part::BeforeSycl | Part::Exit | Part::HostCode => Self::HostCode,
        }
    }
}

/// Idle time by its cause.
#[derive(Clone, Copy, Default)]
pub(super) struct IdleTimes([u64; Cause::ALL.len()]);

impl IdleTimes {
    pub fn of(&self, cause: Cause) -> u64 {
        self.0[cause as usize]
    }

    pub fn total(&self) -> u64 {
        super::sum(self.0)
    }

    pub fn add_all(&mut self, other: &Self) {
        for (own, other) in self.0.iter_mut().zip(other.0) {
            *own = own.saturating_add(other);
        }
    }

    /// The time in which no thread was in any call that the trace records.
    fn host_code(&self) -> u64 {
        self.of(Cause::HostCode) + self.of(Cause::HostCodeOrBuild)
    }

    /// The causes that have any time, the largest first.
    pub fn parts(&self) -> Vec<IdlePart> {
        let all = Cause::ALL.map(|cause| IdlePart { name: cause.name(), ns: self.of(cause) });
        let mut parts: Vec<IdlePart> = all.into_iter().filter(|part| part.ns > 0).collect();
        parts.sort_by_key(|part| Reverse(part.ns));
        parts
    }
}

/// The idle time between two landmarks.
pub(super) struct Gap {
    pub before: Execution,
    pub after: Execution,
    pub times: IdleTimes,
    /// The host code before those commands that have at least [`MIN_HOST_CODE_NS`] of it.
    pub long_host_code_ns: u64,
}

/// Goes through one device's executions in the order of their starts.
pub(super) struct GapFinder<'a> {
    host: Sweep<'a>,
    /// Until this time, what looks like host code may be a build that the trace does not record.
    unrecorded_builds_until: u64,
    /// The latest landmark, or before the first of them, the device's first execution.
    landmark: Execution,
    /// The execution that was added last.
    latest: Execution,
    /// The latest end of an execution that counts as the device's time.
    busy_until: u64,
    /// The latest end of an execution that is largely the host's time.
    host_time_until: u64,
    /// The cause of the idle time during that execution.
    host_time_cause: Cause,
    /// The idle time from `landmark` to the start of `latest`.
    times: IdleTimes,
    long_host_code_ns: u64,
}

impl<'a> GapFinder<'a> {
    /// `first` is the device's first execution, which is then to be [added](Self::add) like the rest.
    pub fn new(host: Sweep<'a>, first: &Execution, unrecorded_builds_until: u64) -> Self {
        Self {
            host,
            unrecorded_builds_until,
            landmark: *first,
            latest: *first,
            busy_until: 0,
            host_time_until: 0,
            host_time_cause: Cause::HostTask,
            times: IdleTimes::default(),
            long_host_code_ns: 0,
        }
    }

    /// Takes the next execution, tells `on_idle` of each piece of idle time before that, and returns
    /// the gap that the execution ends, if any.
    pub fn add(
        &mut self,
        next: &Execution,
        is_landmark: bool,
        is_transfer: bool,
        on_idle: impl FnMut(Cause, Span),
    ) -> Option<Gap> {
        self.account_until(next.span.start, next.submitted, on_idle);
        self.latest = *next;
        if next.bound != Some(Bound::HostTime) {
            self.busy_until = self.busy_until.max(next.span.end);
        } else if next.span.end > self.host_time_until {
            self.host_time_until = next.span.end;
            self.host_time_cause = if is_transfer { Cause::Copying } else { Cause::HostTask };
        }
        if is_landmark { self.end_gap() } else { None }
    }

    /// Returns the gap from the last landmark to the device's last execution, if any.
    pub fn finish(mut self, on_idle: impl FnMut(Cause, Span)) -> Option<Gap> {
        self.account_until(self.host_time_until, 0, on_idle);
        self.end_gap()
    }

    fn end_gap(&mut self) -> Option<Gap> {
        let before = std::mem::replace(&mut self.landmark, self.latest);
        let times = std::mem::take(&mut self.times);
        let long_host_code_ns = std::mem::take(&mut self.long_host_code_ns);
        (times.total() > 0).then_some(Gap { before, after: self.latest, times, long_host_code_ns })
    }

    /// Gives causes to the idle time from the start of the latest execution until `end`. The call of
    /// the command that starts then began at `submitted`.
    fn account_until(&mut self, end: u64, submitted: u64, mut on_idle: impl FnMut(Cause, Span)) {
        let start = self.latest.span.start.max(self.busy_until);
        if start >= end {
            return;
        }
        let earlier_host_code_ns = self.times.host_code();
        let mut add = |cause, piece: Span| {
            let may_be_build =
                cause == Cause::HostCode && piece.start < self.unrecorded_builds_until;
            let cause = if may_be_build { Cause::HostCodeOrBuild } else { cause };
            self.times.0[cause as usize] += piece.length();
            on_idle(cause, piece);
        };
        let empty_from = self.host_time_until.clamp(start, end);
        if start < empty_from {
            add(self.host_time_cause, Span { start, end: empty_from });
        }

        let submitted = submitted.clamp(empty_from, end);
        for (start, end, is_submitted) in [(empty_from, submitted, false), (submitted, end, true)] {
            self.host.divide(Span { start, end }, |part, piece| {
                add(Cause::of(part, is_submitted), piece)
            });
        }

        let host_code_ns = self.times.host_code() - earlier_host_code_ns;
        if host_code_ns >= MIN_HOST_CODE_NS {
            self.long_host_code_ns += host_code_ns;
        }
    }
}
