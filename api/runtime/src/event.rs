//! Events: the state and the times of a submitted command.

use std::sync::Arc;
use std::time::Duration;

use once_cell::race::OnceBox;
use urtick_driver::{Driver, HostTime, Native, Result, error};
use urtick_trace::record::WaitKind;

use crate::Device;
use crate::lease::Lease;
use crate::queue::{Dependency, Record, Stamp};
use crate::spares::Marker;
use crate::sync::Mutex;
use crate::sync::atomic::Ordering::Relaxed;
use crate::trace::Blocked;
use crate::watcher::{Watch, Watcher};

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
    /// Keeps the marker whose handle was given out from being used again. It is dropped first.
    lent: OnceBox<Marker<D>>,
    source: Source<D>,
}

enum Source<D: Driver> {
    Command {
        record: Arc<Record<D>>,
        timed: bool,
    },
    /// A marker that the application records itself.
    Adopted(Arc<Device<D>>, Marker<D>),
    Reusable(Arc<Reusable<D>>),
}

struct Reusable<D: Driver> {
    /// The command that signalled it last.
    latest: Mutex<Option<Arc<Event<D>>>>,
    device: Lease<D>,
}

impl<D: Driver> Reusable<D> {
    fn latest(&self) -> Option<Arc<Event<D>>> {
        self.latest.lock().clone()
    }
}

impl<D: Driver> Event<D> {
    fn of(source: Source<D>) -> Self {
        Self { source, lent: OnceBox::new() }
    }

    pub(crate) fn new(record: Arc<Record<D>>, timed: bool) -> Self {
        Self::of(Source::Command { record, timed })
    }

    /// An event that stands for whichever command was last [bound](Self::bind) to it. Until then
    /// it is complete. A command that waits for it waits for what it stood for at that time.
    pub fn reusable(device: &Arc<Device<D>>) -> Self {
        let reusable = Reusable { device: Lease::new(device), latest: Mutex::new(None) };
        Self::of(Source::Reusable(Arc::new(reusable)))
    }

    /// Makes a [`reusable`](Self::reusable) event stand for a submitted command.
    pub fn bind(&self, command: Self) -> Result<()> {
        let (Source::Reusable(reusable), Some(_)) = (&self.source, command.record()) else {
            return Err(error!(
                InvalidValue,
                "only a command's event binds, and to a reusable one"
            ));
        };
        let _dropped_unlocked = reusable.latest.lock().replace(Arc::new(command));
        Ok(())
    }

    /// An event, without times, for one of the vendor's own.
    ///
    /// # Safety
    /// `native` is such an event. If it is `owned` it is destroyed when no longer needed, and
    /// otherwise it outlives the result and every graph that waits for it.
    pub unsafe fn adopt(device: &Arc<Device<D>>, native: usize, owned: bool) -> Result<Self> {
        // SAFETY: as the caller promises.
        let marker = unsafe { device.open()?.adopt_marker(native, owned) }?;
        Ok(Self::of(Source::Adopted(Arc::clone(device), Arc::new(marker))))
    }

    /// The vendor's event at the command's end. It is valid for as long as this one is, or for a
    /// reusable one until that is bound again.
    pub fn native(&self) -> Result<usize> {
        let device = self.device();
        let marker = match &self.source {
            Source::Adopted(_, marker) => return device.driver.native(Native::Marker(&**marker)),
            Source::Reusable(reusable) => match reusable.latest() {
                Some(latest) => return latest.native(),
                None => None,
            },
            Source::Command { record, .. } => record.timeline.kept_marker(record.number),
        };
        // A command that has given up its marker is done, and so is the one that stands in.
        let find = || marker.map_or_else(|| device.reached_marker(), Ok).map(Box::new);
        device.driver.native(Native::Marker(&**self.lent.get_or_try_init(find)?))
    }

    /// Another event for the same thing, without its times.
    pub(crate) fn share(&self) -> Self {
        Self::of(match &self.source {
            Source::Command { record, .. } => {
                Source::Command { record: Arc::clone(record), timed: false }
            }
            Source::Adopted(device, marker) => {
                Source::Adopted(Arc::clone(device), Arc::clone(marker))
            }
            Source::Reusable(reusable) => Source::Reusable(Arc::clone(reusable)),
        })
    }

    /// Whether both are one reusable event.
    pub(crate) fn shares_with(&self, other: &Self) -> bool {
        matches!((&self.source, &other.source), (Source::Reusable(a), Source::Reusable(b)) if Arc::ptr_eq(a, b))
    }

    pub(crate) fn record(&self) -> Option<&Arc<Record<D>>> {
        if let Source::Command { record, .. } = &self.source { Some(record) } else { None }
    }

    /// What a command that is submitted now has to wait for.
    pub(crate) fn dependency(&self) -> Option<Dependency<D>> {
        match &self.source {
            Source::Command { record, .. } => Some(Dependency::Command(Arc::clone(record))),
            Source::Adopted(_, marker) => Some(Dependency::Marker(Arc::clone(marker))),
            Source::Reusable(reusable) => reusable.latest()?.dependency(),
        }
    }

    fn device(&self) -> &Arc<Device<D>> {
        match &self.source {
            Source::Command { record, .. } => &record.timeline.device,
            Source::Adopted(device, _) => device,
            Source::Reusable(reusable) => &reusable.device.0,
        }
    }

    /// How far the command has come. This does not block.
    pub fn status(&self) -> Result<Status> {
        let complete_if = |done| if done { Status::Complete } else { Status::Submitted };
        match &self.source {
            Source::Command { record, .. } => {
                let done = record.timeline.poll(record.number)?;
                // A start marker that is only the tracer's may not show.
                let runs =
                    !done && record.is_profiled && record.timeline.poll_start(record.number)?;
                Ok(if runs { Status::Running } else { complete_if(done) })
            }
            Source::Adopted(device, marker) => device.driver.marker_done(marker).map(complete_if),
            Source::Reusable(reusable) => {
                reusable.latest().map_or(Ok(Status::Complete), |it| it.status())
            }
        }
    }

    /// A command that has failed will get no further, so it counts as having reached any status.
    pub(crate) fn has_reached(&self, status: Status) -> bool {
        self.status().map_or(true, |now| now >= status)
    }

    /// Waits until the command is done.
    pub fn wait(&self) -> Result<()> {
        match &self.source {
            Source::Command { record, .. } => record.timeline.wait(record.number),
            Source::Adopted(device, marker) => {
                let _blocked = Blocked::begin(device, WaitKind::Event, || None);
                device.driver.synchronize_marker(marker)
            }
            Source::Reusable(reusable) => reusable.latest().map_or(Ok(()), |it| it.wait()),
        }
    }

    /// Waits until all of the commands are done.
    pub fn wait_all(events: &[&Self]) -> Result<()> {
        let pending = || events.iter().filter_map(|it| it.record()).filter(|it| !it.is_finished());
        let places = || pending().filter_map(|it| it.timeline.place(it.number));
        let _blocked = pending()
            .next()
            .and_then(|it| Blocked::begin(&it.timeline.device, WaitKind::Event, places));
        // The last is most often the latest, and then the others need no call.
        events.iter().rev().try_for_each(|event| event.wait())
    }

    /// Calls back once the command has reached a status, or failed: at once if it has already, and
    /// otherwise from a thread of the device's, under no lock. The callback may use the runtime.
    pub fn on_status(
        &self,
        status: Status,
        callback: impl FnOnce() + Send + 'static,
    ) -> Result<()> {
        if self.has_reached(status) {
            callback();
            return Ok(());
        }
        if let Source::Reusable(reusable) = &self.source
            && let Some(latest) = reusable.latest()
        {
            return latest.on_status(status, callback);
        }
        Watcher::add(
            self.device(),
            Watch { event: self.share(), status, callback: Box::new(callback) },
        )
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
        let untimed = |why| Err(error!(NotProfiled, "the event has no times: {why}"));
        let record = match &self.source {
            Source::Command { record, timed: true } => record,
            Source::Command { .. } => return untimed("its queue does not profile"),
            Source::Adopted(..) => return untimed("it is the application's own"),
            Source::Reusable(reusable) => {
                return reusable
                    .latest()
                    .map_or_else(|| untimed("it has not been signalled"), |it| it.time(stamp));
            }
        };
        if let Some(time) = record.stamp(stamp) {
            return Ok(time);
        }
        let Record { timeline, number, .. } = &**record;
        if stamp == Stamp::End {
            timeline.wait(*number)?;
            timeline.settle(*number)?;
        } else {
            let _blocked = timeline.blocked(*number);
            timeline.read_start(*number, true)?;
        }
        let lost = || error!(DeviceLost, "the device failed before the command's time was read");
        record.stamp(stamp).ok_or_else(lost)
    }
}

impl<D: Driver> Drop for Event<D> {
    fn drop(&mut self) {
        if let Source::Command { record, timed: true } = &self.source {
            record.wanted.store(false, Relaxed);
        }
    }
}
