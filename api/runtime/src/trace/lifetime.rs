//! Writes the moments from which a report works out the process's wall time.

use urtick_driver::{HostTime, read_clock};
use urtick_trace::fact::{CallKind, Fact, Milestone};
use urtick_trace::process::own_start_ticks;
use urtick_trace::record::{Call, Sync};
use urtick_trace::{Level, Options};

use super::Tracer;
use super::host_clock::HostClock;
use crate::queue::observe::facts::Stamp;

const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// The moment at which a trace begins. That is before the driver is loaded, and so before it is known
/// whether there are devices to trace.
pub(crate) struct Beginning {
    pub(super) sync: Sync,
    stamp: Stamp,
}

impl Beginning {
    /// Returns `None` if tracing is off.
    pub fn now(options: &Options) -> Option<Self> {
        if options.level == Level::Off {
            return None;
        }
        let clock = HostClock::choose(options.clock_in_use());
        let sync = clock.sync();
        Some(Self { sync, stamp: clock.stamp(HostTime(sync.time)) })
    }

    /// This moment on a driver's clock, which reads `now` at present and may be a simulated one.
    pub(super) fn on_clock_of(&self, now: HostTime) -> HostTime {
        let elapsed_ns = HostTime::now().0.saturating_sub(self.sync.time);
        HostTime(now.0.saturating_sub(elapsed_ns))
    }
}

impl Tracer {
    pub(super) fn write_milestone(&self, milestone: Milestone, time: HostTime) {
        self.recorder.push_fact(&Fact::Milestone(milestone, time.0));
    }

    /// Writes when the process began, and that the time since `beginning` went to finding devices.
    pub fn write_start_up(&self, beginning: &Beginning) {
        let first_use = HostTime(beginning.sync.time);
        if let Some(created) = process_creation() {
            self.write_milestone(Milestone::Created, created.min(first_use));
        }
        self.write_milestone(Milestone::FirstUse, first_use);

        let now = HostTime::now();
        let start = beginning.stamp.0;
        let length = self.clock.stamp(now).0.saturating_sub(start);
        let call = Call { thread: urtick_driver::thread_id(), start, length };
        self.recorder.push_fact(&Fact::AdapterCall(call, CallKind::Discover));

        if self.window.start > now {
            self.write_milestone(Milestone::CapturePaused, now);
            self.write_milestone(Milestone::CaptureResumed, self.window.start);
        }
        if self.window.end.0 < u64::MAX {
            self.write_milestone(Milestone::CapturePaused, self.window.end);
        }
    }
}

/// When the process was created. The system rounds that down to a tick, of which this is the middle.
fn process_creation() -> Option<HostTime> {
    // Some sandboxes say 0 for every process.
    let ticks = own_start_ticks().filter(|&ticks| ticks > 0)?;
    // SAFETY: `sysconf` only reads a setting.
    let ticks_per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    let tick_ns = NANOS_PER_SECOND.checked_div(u64::try_from(ticks_per_second).ok()?)?;
    let since_boot_ns = ticks.checked_mul(tick_ns)?.checked_add(tick_ns / 2)?;

    let age_ns = read_clock(libc::CLOCK_BOOTTIME).saturating_sub(since_boot_ns);
    HostTime::now().0.checked_sub(age_ns).map(HostTime)
}
