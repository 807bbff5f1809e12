//! A queue's streams in the application's hands: native commands, and streams lent or taken in.

use std::cell::Cell;
use std::sync::Arc;

use urtick_driver::{Address, Driver, Native, Result, StreamKind, ensure};

use super::{Lane, NullStream, Order, Queue, QueueOptions};
use crate::sync::MutexGuard;
use crate::{Context, Device};

thread_local! {
    /// The queue and the lane whose native command this thread is in.
    static INSIDE: Cell<Option<(Address, usize)>> = const { Cell::new(None) };
}

pub(crate) fn in_native_command() -> bool {
    INSIDE.get().is_some()
}

/// Marks the thread as in a native command until it is dropped.
pub(super) struct Inside(Option<(Address, usize)>);

impl Drop for Inside {
    fn drop(&mut self) {
        INSIDE.set(self.0);
    }
}

impl<D: Driver> Queue<D> {
    /// An in-order queue on one of the vendor's own streams. Only `options.profiling` counts.
    ///
    /// # Safety
    /// `native` is a stream. If it is `owned` it is destroyed with the result, and otherwise it
    /// lives until the result is [closed](Self::close) or dropped.
    pub unsafe fn adopt(
        context: &Arc<Context<D>>,
        device: &Arc<Device<D>>,
        options: QueueOptions,
        native: usize,
        owned: bool,
    ) -> Result<Self> {
        context.index_of(device)?;
        // SAFETY: as the caller promises.
        let (stream, kind) = unsafe { device.open()?.adopt_stream(native, owned) }?;
        let null_stream = match kind {
            StreamKind::Null => NullStream::Used,
            StreamKind::Blocking(_) => NullStream::Synchronized,
            _ => NullStream::Independent,
        };
        let options =
            QueueOptions { profiling: options.profiling, null_stream, ..QueueOptions::default() };
        let queue =
            Self::of(context, device, options, |timeline| [Lane::on(timeline(), stream)].into());
        queue.native().map(|_| queue)
    }

    /// One of the vendor's streams, valid for as long as the queue. In a native command of this
    /// queue it is that command's. Otherwise it is the queue's first: work that is put on it follows
    /// the queue's barriers, and later barriers and [`finish`](Self::finish) wait for it.
    pub fn native(&self) -> Result<usize> {
        let index = match self.lane_of_native_command() {
            Some(index) => index,
            None => self.expose(&mut self.order.lock()).map(|()| 0)?,
        };
        self.device.driver.native(Native::Stream(self.lanes[index].stream()?))
    }

    /// The queue's lock, which a native command of its own would wait for in vain.
    #[inline(always)]
    pub(super) fn lock(&self) -> Result<MutexGuard<'_, Order<D>>> {
        self.order.try_lock().map(Ok).unwrap_or_else(|| {
            let is_free = self.lane_of_native_command().is_none();
            ensure!(
                is_free,
                InvalidOperation,
                "a native command cannot submit to its own queue or wait for it"
            );
            Ok(self.order.lock())
        })
    }

    pub(super) fn enter_native_command(&self, lane: usize) -> Inside {
        Inside(INSIDE.replace(Some((Address::of(self), lane))))
    }

    fn lane_of_native_command(&self) -> Option<usize> {
        INSIDE.get().filter(|&(queue, _)| queue == Address::of(self)).map(|(_, lane)| lane)
    }
}
