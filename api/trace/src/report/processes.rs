//! The report's part on each process and on the devices that the process used.

use std::ops::Deref;

use serde::Serialize;

use super::busy::{self, BusyTimes};
use super::gaps::DeviceGaps;
use super::history::History;
use super::idle::IdlePart;
use super::power::Power;
use super::wall::{HostTimeline, Part, WallPart};
use super::{MemoryReport, sum};
use crate::Timer;
use crate::read::{DeviceTimer, File, FullSummary, Span};

/// One process of a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FullProcess {
    /// The process's name for the user, such as `rank 3` or `process 4711`.
    pub title: String,
    /// The process's rank, if an MPI launcher started it.
    pub rank: Option<u32>,
    /// The process id.
    pub pid: u32,
    /// The name of the machine.
    pub host: String,
    /// The program's file name.
    pub program: String,
    /// The time from the process's start to its end, or as much of that as the trace knows.
    pub wall_ns: u64,
    /// Whether the trace has the process's start and its real end. If not, the truth is more.
    pub wall_is_complete: bool,
    /// The parts of `wall_ns`, which add up to it.
    pub wall: Vec<WallPart>,
    /// The devices that did any work for the process.
    pub devices: Vec<FullDevice>,
    /// The time that the process's threads were blocked, summed over the threads.
    pub blocked_ns: u64,
    /// The memory that the process allocated.
    pub memory: MemoryReport,
    /// How complete and how exact the process's trace is.
    #[serde(flatten)]
    pub summary: FullSummary,
    /// The host code before the first work of any device.
    #[serde(skip)]
    pub(super) host_code_before_work_ns: u64,
    /// The host code after the last work of any device.
    #[serde(skip)]
    pub(super) host_code_after_work_ns: u64,
}

/// One device, as one process used it: its times, and how far they can be trusted.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FullDevice {
    /// The device's name and times.
    #[serde(flatten)]
    pub basic: DeviceReport,
    /// The timers that the trace names for the device, in the order of their use.
    pub timers: Vec<DeviceTimer>,
    /// The least that the true busy time can be: the time in which a slice with exact times ran.
    pub min_busy_ns: u64,
    /// The most that it can be. Beyond [`DeviceReport::busy_ns`], this has the pageable copies and
    /// native commands that are largely the host's time. If activity records gave no time, it has
    /// all idle time too, since their work may have run at any time.
    pub max_busy_ns: u64,
    /// The busy time's fraction of the time from the first slice to the last. `None` if the device
    /// ran batches, whose idle gaps are not known.
    #[serde(rename = "use")]
    pub use_fraction: Option<f64>,
    /// The parts of [`DeviceReport::idle_ns`] by their cause, the largest first.
    pub idle: Vec<IdlePart>,
    /// The device's power, energy and clocks, if it has sensors that were read.
    pub power: Option<Power>,
}

impl Deref for FullDevice {
    type Target = DeviceReport;

    fn deref(&self) -> &DeviceReport {
        &self.basic
    }
}

impl FullDevice {
    /// Gives `None` if the device did no work.
    fn new(
        id: usize,
        busy: &BusyTimes,
        gaps: &DeviceGaps,
        summary: &FullSummary,
        origin_ns: u64,
    ) -> Option<Self> {
        let active = busy.active_span()?;
        let busy_ns = busy.busy_ns();
        // The time between two chosen ranges is neither busy nor idle.
        let is_narrowed = summary.is_narrowed_in_time();
        let idle_ns = if is_narrowed { gaps.idle.total() } else { active.length() - busy_ns };
        let active_ns = busy_ns.saturating_add(idle_ns);
        let fraction = busy_ns as f64 / active_ns.max(1) as f64;
        let timers = &summary.timings[id].timers;
        // The trace does not say which of the process's devices the unusable records were of.
        let may_lack_work = summary.has_unusable_records()
            && timers.iter().any(|used| used.timer == Timer::Activity);
        Some(Self {
            basic: DeviceReport {
                id,
                name: summary.devices[id].name.clone(),
                first_ns: active.start.saturating_sub(origin_ns),
                last_ns: active.end.saturating_sub(origin_ns),
                busy_ns,
                idle_ns,
                kernel_ns: busy.kernel_ns(),
            },
            timers: timers.clone(),
            min_busy_ns: busy.min_busy_ns(),
            max_busy_ns: if may_lack_work { active_ns } else { busy.max_busy_ns() },
            use_fraction: (!busy.has_batches).then_some(fraction),
            idle: gaps.idle.parts(),
            power: None,
        })
    }

    /// Whether the device may have been busy for less than [`DeviceReport::busy_ns`].
    pub fn may_be_less_busy(&self) -> bool {
        self.min_busy_ns < self.busy_ns
    }

    /// Whether the device may have been busy for more than [`DeviceReport::busy_ns`].
    pub fn may_be_more_busy(&self) -> bool {
        self.max_busy_ns > self.busy_ns
    }
}

/// The times of one device, as one process used it.
#[derive(Clone, Debug, Serialize)]
pub struct DeviceReport {
    /// The device's number in the process.
    pub id: usize,
    /// The product name.
    pub name: String,
    /// The start of the device's first slice, counted from the report's origin.
    pub first_ns: u64,
    /// The end of the device's last slice, counted from the report's origin.
    pub last_ns: u64,
    /// The time between `first_ns` and `last_ns` in which the device ran any slice. Slices that
    /// are largely the host's time do not count, and upper bounds count in full.
    pub busy_ns: u64,
    /// The rest of the time between `first_ns` and `last_ns`.
    pub idle_ns: u64,
    /// The time in which the device ran at least one kernel.
    pub kernel_ns: u64,
}

impl FullProcess {
    pub(super) fn new(
        file: &File,
        summary: FullSummary,
        history: &History,
        host: &HostTimeline,
        gaps: &[DeviceGaps],
        origin_ns: u64,
    ) -> Self {
        let busy_times = busy::of_devices(history, &summary);
        let mut devices = Vec::new();
        for (id, busy) in busy_times.iter().enumerate() {
            devices.extend(FullDevice::new(id, busy, &gaps[id], &summary, origin_ns));
        }

        let has_both_ends = summary.lifetime.started.is_some() && summary.lifetime.ended.is_some();
        let wall = host.parts();
        let work = busy_times.iter().filter_map(BusyTimes::active_span).reduce(Span::hull);
        let [host_code_before_work_ns, host_code_after_work_ns] =
            work.map_or([0; 2], |work| host.host_code_around(work));
        Self {
            title: file.title(),
            rank: file.process.rank,
            pid: file.process.pid,
            host: file.process.host.clone(),
            program: file.process.program.clone(),
            wall_ns: wall.iter().map(|part| part.ns).sum(),
            wall_is_complete: has_both_ends || host.is_inner_part(),
            wall,
            devices,
            blocked_ns: history.blocked_ns,
            memory: MemoryReport::default(),
            summary,
            host_code_before_work_ns,
            host_code_after_work_ns,
        }
    }

    /// The length of one part of the wall time.
    pub(super) fn wall_part(&self, part: Part) -> u64 {
        self.wall.iter().find(|row| row.name == part.name()).map_or(0, |row| row.ns)
    }

    /// The sum of the devices' busy times.
    pub(super) fn busy_ns(&self) -> u64 {
        sum(self.devices.iter().map(|device| device.busy_ns))
    }

    /// The most that a change on the host can save: the wall time beyond the busiest device's work.
    pub(super) fn slack_ns(&self) -> u64 {
        let busiest_ns = self.devices.iter().map(|device| device.busy_ns).max();
        self.wall_ns.saturating_sub(busiest_ns.unwrap_or(0))
    }

    /// Whether any device ran batches, whose idle gaps are not known.
    pub(super) fn has_batches(&self) -> bool {
        self.devices.iter().any(|device| device.use_fraction.is_none())
    }

    /// Whether commands from the middle of the run may be missing from the trace.
    pub(crate) fn lacks_commands(&self) -> bool {
        // A graph that was timed as a whole lacks its nodes, but not their time.
        self.summary.dropped > self.summary.whole_graph_commands
            || self.summary.has_unusable_records()
    }
}
