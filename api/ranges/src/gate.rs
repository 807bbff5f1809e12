//! Whether the capture is on. A range or a signal may switch it, and a delay and a duration limit it.
//!
//! The adapters of the process load this library to ask, so that all sources agree.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use urtick_driver::HostTime;
use urtick_trace::Options;
use urtick_trace::range::{RangeFact, Trigger};
use urtick_trace::switches::Switches;

use crate::output::Output;
use crate::session::{self, LOCK_TIMEOUT};

/// The times that the delay and the duration leave. They count from the start of the first adapter.
static WINDOW: OnceLock<Range<HostTime>> = OnceLock::new();

/// Called by an adapter that has a delay or a duration, with their times on `CLOCK_MONOTONIC`.
#[unsafe(no_mangle)]
extern "C" fn urtick_ranges_set_window(start: u64, end: u64) {
    WINDOW.get_or_init(|| HostTime(start)..HostTime(end));
}

/// Tells an adapter whether a range or a signal had the capture on, at a time on `CLOCK_MONOTONIC`.
#[unsafe(no_mangle)]
extern "C" fn urtick_ranges_is_switched_on(time: u64) -> bool {
    session::with(|session| session.gate.is_switched_on(HostTime(time))).unwrap_or(false)
}

pub struct Gate {
    /// `None` if nothing switches the capture, which is then always on.
    switches: Option<&'static Switches>,
    /// How many of the ranges that keep the capture on are open. Held while they switch it.
    open_triggers: Mutex<u64>,
    /// How many switches the trace has. Changed only under `writing`.
    switches_written: AtomicU64,
    writing: Mutex<()>,
    has_delay: bool,
    created: HostTime,
    output: Output,
}

impl Gate {
    pub fn new(options: &Options, output: Output) -> io::Result<Self> {
        let mut switches = None;
        if let Some(range) = &options.range {
            switches = Some(&*Box::leak(Box::default()));
            output.write(RangeFact::Trigger(Trigger::Range(range.to_string())));
        } else if let Some(path) = &options.switch_file {
            let with_path = |cause| io::Error::other(format!("cannot map {path:?}: {cause}"));
            switches = Some(map_switches(path).map_err(with_path)?);
            output.write(RangeFact::Trigger(Trigger::Signal));
        }
        Ok(Self {
            switches,
            open_triggers: Mutex::new(0),
            switches_written: AtomicU64::new(0),
            writing: Mutex::new(()),
            has_delay: !options.delay.is_zero(),
            created: HostTime::now(),
            output,
        })
    }

    /// Whether a range that begins at this time belongs in the trace.
    pub fn records_range_at(&self, time: HostTime) -> bool {
        let is_in_window = WINDOW.get().map_or(!self.has_delay, |window| window.contains(&time));
        is_in_window && self.is_switched_on(time)
    }

    /// Notes the beginning of a range that keeps the capture on, and returns the time of that.
    pub fn enter_trigger(&self) -> HostTime {
        let mut open_triggers = self.open_triggers.lock();
        let now = HostTime::now();
        *open_triggers += 1;
        if *open_triggers == 1 {
            self.switch(now);
        }
        now
    }

    pub fn leave_trigger(&self) {
        let mut open_triggers = self.open_triggers.lock();
        *open_triggers -= 1;
        if *open_triggers == 0 {
            self.switch(HostTime::now());
        }
    }

    /// Writes the switches that the trace does not have yet.
    pub fn write_switches(&self) {
        let Some(switches) = self.switches else { return };
        if switches.count() == self.switches_written.load(Relaxed) {
            return;
        }
        let Some(_writing) = self.writing.try_lock_for(LOCK_TIMEOUT) else { return };
        let count = switches.count();
        let already_written = self.switches_written.swap(count, Relaxed);
        for time in switches.times(already_written, count) {
            // A signal may have come before this process existed.
            self.output.write(RangeFact::Switch(time.max(self.created.0)));
        }
    }

    fn switch(&self, now: HostTime) {
        if let Some(switches) = self.switches {
            switches.add(now.0);
            self.write_switches();
        }
    }

    fn is_switched_on(&self, time: HostTime) -> bool {
        let Some(switches) = self.switches else { return true };
        // Nothing tells this process of a signal, so its switch is written when it is first seen.
        self.write_switches();
        switches.is_on_at(time.0)
    }
}

/// Maps the file in which `urtick run` notes each signal.
fn map_switches(path: &Path) -> io::Result<&'static Switches> {
    let size = size_of::<Switches>();
    let file = File::options().read(true).write(true).open(path)?;
    if file.metadata()?.len() != size as u64 {
        return Err(io::Error::other("`urtick run` did not make it"));
    }
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new mapping at an address of the kernel's choice disturbs no other memory.
    let address = unsafe {
        libc::mmap(std::ptr::null_mut(), size, access, libc::MAP_SHARED, file.as_raw_fd(), 0)
    };
    if address == libc::MAP_FAILED {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the mapping is aligned to a page, has the size of `Switches` and is never removed. Any
    // bytes are valid for its atomics.
    Ok(unsafe { &*address.cast::<Switches>() })
}
