//! A command that is on a stream.

use std::sync::Arc;

use urtick_driver::{Driver, HostTime, Result};

use super::observe::{Blocked, WaitKind};
use super::{Dependency, QueueCore, host_task};
use crate::timing::{Accuracy, TimeKind, TimelinePoint};
use crate::{Device, Status};

/// A submitted command that has an end marker. Events, graphs, buffers and pools refer to commands
/// by this.
pub(crate) struct SubmittedCommand<D: Driver> {
    pub point: Arc<TimelinePoint<D>>,
    /// Whether the command's event was made with times.
    pub is_profiled: bool,
    pub(super) queue: Arc<QueueCore<D>>,
}

impl<D: Driver> Clone for SubmittedCommand<D> {
    fn clone(&self) -> Self {
        Self::new(&self.queue, Arc::clone(&self.point), self.is_profiled)
    }
}

impl<D: Driver> SubmittedCommand<D> {
    pub(super) fn new(
        queue: &Arc<QueueCore<D>>,
        point: Arc<TimelinePoint<D>>,
        is_profiled: bool,
    ) -> Self {
        Self { point, is_profiled, queue: Arc::clone(queue) }
    }

    pub fn device(&self) -> &Arc<Device<D>> {
        &self.queue.device
    }

    pub fn as_dependency(&self) -> Dependency<D> {
        Dependency::Command(Arc::clone(&self.point))
    }

    /// Whether the host has already seen the command done. This does not ask the device.
    pub fn is_finished(&self) -> bool {
        self.point.is_finished()
    }

    /// Like [`is_finished`](Self::is_finished), but false for a command that was given up on because its
    /// queue could not be waited for, and that may still be running.
    pub fn was_seen_done(&self) -> bool {
        self.is_finished() && self.query_done().unwrap_or(false)
    }

    /// Whether the command is done. This asks the device if need be, but does not block.
    pub fn query_done(&self) -> Result<bool> {
        self.point.query_done()
    }

    pub fn status(&self) -> Result<Status> {
        if self.query_done()? {
            return Ok(Status::Complete);
        }
        let timeline = &self.point.timeline;
        let number = self.point.number;
        // A start marker that was recorded only for an observer must not change the answer.
        let is_running = if self.is_profiled {
            timeline.has_started(number)
        } else {
            timeline.has_reached(number)
        };
        Ok(if is_running? { Status::Running } else { Status::Submitted })
    }

    /// Waits until the command is done.
    pub fn wait(&self) -> Result<()> {
        self.queue.end_batch_before_wait();
        let _blocked = self.begin_wait()?;
        self.point.wait()
    }

    /// One of the command's times, waiting until it is known. The command must be profiled.
    pub fn time(&self, kind: TimeKind) -> Result<HostTime> {
        if let Some(time) = self.point.time(kind) {
            return Ok(time);
        }
        if kind == TimeKind::End {
            self.queue.end_batch_before_wait();
        }
        let _blocked = self.begin_wait()?;
        self.point.wait_for_time(kind)
    }

    /// Whether the duration is the command's own, waiting until that is known. The command must be
    /// profiled.
    pub fn accuracy(&self) -> Result<Accuracy> {
        self.time(TimeKind::End)?;
        Ok(self.point.accuracy())
    }

    /// Checks that this thread may wait for the command, and tells the observer that it does.
    fn begin_wait(&self) -> Result<Option<Blocked<'_, D>>> {
        if self.is_finished() {
            return Ok(None);
        }
        host_task::check_may_wait_for_command(&self.point)?;
        Ok(Blocked::begin(self.device(), WaitKind::Event, || self.point.position()))
    }
}
