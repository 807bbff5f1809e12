//! Events: the state and the times of a submitted command.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use urtick_driver::{Driver, HostTime, Result, ensure, error};

use crate::queue::{Record, Stamp};

/// How far a command has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The driver has it. A command without times stays so until it is complete.
    Submitted,
    /// The device has begun it.
    Running,
    /// It is done.
    Complete,
}

/// The times of a command: `0 < queued <= submit <= start <= end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When the enqueue call was entered.
    pub queued: HostTime,
    /// When the command was handed to the driver.
    pub submit: HostTime,
    /// When the device began it.
    pub start: HostTime,
    /// When the device ended it. It is also complete then.
    pub end: HostTime,
}

impl Times {
    /// From start to end.
    pub fn duration(&self) -> Duration {
        self.end - self.start
    }
}

/// A submitted command. It may be used from any thread, and may outlive its queue.
///
/// It has times if its queue profiles or it is a tag. A time that is not known yet is waited for,
/// and once read never changes.
pub struct Event<D: Driver> {
    record: Arc<Record<D>>,
    timed: bool,
}

impl<D: Driver> Event<D> {
    pub(crate) fn new(record: Arc<Record<D>>, timed: bool) -> Self {
        Self { record, timed }
    }

    pub(crate) fn record(&self) -> &Arc<Record<D>> {
        &self.record
    }

    pub(crate) fn is(&self, record: &Arc<Record<D>>) -> bool {
        Arc::ptr_eq(&self.record, record)
    }

    /// How far the command has come. This does not block.
    pub fn status(&self) -> Result<Status> {
        let Record { timeline, number, .. } = &*self.record;
        Ok(if timeline.poll(*number)? {
            Status::Complete
        } else if self.timed && timeline.poll_start(*number)? {
            Status::Running
        } else {
            Status::Submitted
        })
    }

    /// Waits until the command is done.
    pub fn wait(&self) -> Result<()> {
        self.record.timeline.wait(self.record.number)
    }

    /// When the enqueue call was entered.
    pub fn queued(&self) -> Result<HostTime> {
        self.time(Stamp::Queued)
    }

    /// When the command was handed to the driver.
    pub fn submit(&self) -> Result<HostTime> {
        self.time(Stamp::Submit)
    }

    /// When the device began the command. This waits for it to begin, not to end.
    pub fn start(&self) -> Result<HostTime> {
        self.time(Stamp::Start)
    }

    /// When the device ended the command.
    pub fn end(&self) -> Result<HostTime> {
        self.time(Stamp::End)
    }

    /// All four times.
    pub fn times(&self) -> Result<Times> {
        let end = self.end()?;
        Ok(Times { queued: self.queued()?, submit: self.submit()?, start: self.start()?, end })
    }

    fn time(&self, stamp: Stamp) -> Result<HostTime> {
        ensure!(self.timed, NotProfiled, "the event has no times: its queue does not profile");
        if let Some(time) = self.record.stamp(stamp) {
            return Ok(time);
        }
        let Record { timeline, number, .. } = &*self.record;
        if stamp == Stamp::End {
            timeline.wait(*number)?;
            timeline.settle(*number)?;
        } else {
            timeline.read_start(*number, true)?;
        }
        let lost = || error!(DeviceLost, "the device failed before the command's time was read");
        self.record.stamp(stamp).ok_or_else(lost)
    }
}

impl<D: Driver> Drop for Event<D> {
    fn drop(&mut self) {
        self.record.wanted.store(false, Relaxed);
    }
}
