//! A device's pools of markers and streams, which are expensive to create.

use std::ops::Deref;
use std::sync::Arc;

use urtick_driver::{Driver, MarkerKind, Result, StreamKind, prefetch};

use super::timeline::MAX_UNSETTLED;
use super::{DeviceTiming, TimingUser};
use crate::sync::{Mutex, Rank};

/// The most pooled markers of one kind. It is as many as a stream may leave unread, so that a
/// program that reads its events in batches creates no markers after the first batch.
const MAX_POOLED_MARKERS: usize = MAX_UNSETTLED as usize;
/// The most markers of one kind that a stream has at hand.
const STASH_SIZE: usize = 16;

/// A native CUDA or HIP event.
///
/// It is kept in an `Arc`, so that it can be waited for without a lock, and can serve two commands
/// or become a base event.
pub(crate) struct Marker<D: Driver> {
    native: D::Marker,
    kind: MarkerKind,
}

impl<D: Driver> Marker<D> {
    /// Wraps an event of the application's. It never enters the pool.
    pub fn adopted(native: D::Marker) -> Arc<Self> {
        Arc::new(Self { native, kind: MarkerKind::Order })
    }
}

impl<D: Driver> Deref for Marker<D> {
    type Target = D::Marker;

    fn deref(&self) -> &D::Marker {
        &self.native
    }
}

pub(super) struct MarkerPool<D: Driver> {
    /// One list for each [`MarkerKind`].
    by_kind: Mutex<[Vec<Arc<Marker<D>>>; 3]>,
}

impl<D: Driver> MarkerPool<D> {
    pub fn new() -> Self {
        Self { by_kind: Mutex::new(Rank::Leaf, Default::default()) }
    }

    pub fn take(&self, driver: &D, kind: MarkerKind) -> Result<Arc<Marker<D>>> {
        let pooled = self.by_kind.lock()[kind as usize].pop();
        match pooled {
            Some(marker) => Ok(marker),
            None => Ok(Arc::new(Marker { native: driver.create_marker(kind)?, kind })),
        }
    }

    /// Takes back markers that the device has reached.
    ///
    /// A marker that is still shared is left to its other owner, who returns or destroys it.
    pub fn give_back(&self, reached: impl IntoIterator<Item = Arc<Marker<D>>>) {
        let mut surplus = Vec::new();
        let mut by_kind = self.by_kind.lock();
        for marker in reached {
            if Arc::strong_count(&marker) > 1 {
                continue;
            }
            let pooled = &mut by_kind[marker.kind as usize];
            if pooled.len() < MAX_POOLED_MARKERS {
                pooled.push(marker);
            } else {
                surplus.push(marker);
            }
        }
        // Destroying a marker calls the driver, so the lock is released first.
        drop(by_kind);
        drop(surplus);
    }

    pub fn clear(&self) {
        let markers = std::mem::take(&mut *self.by_kind.lock());
        drop(markers);
    }
}

/// The markers that one stream has at hand, so that a submission seldom locks the device's pool.
pub(super) struct MarkerStash<D: Driver> {
    by_kind: [Vec<Arc<Marker<D>>>; 3],
}

impl<D: Driver> MarkerStash<D> {
    pub fn new() -> Self {
        Self { by_kind: Default::default() }
    }

    /// Makes sure that a marker of this kind is at hand, so that taking it calls no driver.
    #[inline]
    pub fn reserve(&mut self, timing: &DeviceTiming<D>, kind: MarkerKind) -> Result<()> {
        if self.by_kind[kind as usize].is_empty() { self.refill(timing, kind) } else { Ok(()) }
    }

    #[inline]
    pub fn take(&mut self, timing: &DeviceTiming<D>, kind: MarkerKind) -> Result<Arc<Marker<D>>> {
        self.reserve(timing, kind)?;
        let at_hand = &mut self.by_kind[kind as usize];
        // The thread that read these markers has them in its cache. They are fetched in two steps,
        // because the driver's record can be fetched only once the handle to it has arrived.
        if let [.., next, _] = &at_hand[..] {
            D::prefetch_marker(next);
        }
        if let [.., later, _, _, _] = &at_hand[..] {
            prefetch_arc(later);
        }
        at_hand.pop().map_or_else(|| timing.take_marker(kind), Ok)
    }

    /// Takes some of the pool's markers, or else creates one.
    #[cold]
    fn refill(&mut self, timing: &DeviceTiming<D>, kind: MarkerKind) -> Result<()> {
        let at_hand = &mut self.by_kind[kind as usize];
        let mut by_kind = timing.markers.by_kind.lock();
        let pooled = &mut by_kind[kind as usize];
        at_hand.extend(pooled.drain(pooled.len().saturating_sub(STASH_SIZE)..));
        drop(by_kind);
        if at_hand.is_empty() {
            at_hand.push(timing.take_marker(kind)?);
        }
        Ok(())
    }

    pub fn return_to_pool(&mut self, timing: &DeviceTiming<D>) {
        timing.markers.give_back(std::mem::take(&mut self.by_kind).into_iter().flatten());
    }
}

/// Fetches an `Arc`'s value into the cache, together with the two counts that lie before it.
pub(super) fn prefetch_arc<T>(shared: &Arc<T>) {
    let counts = 2 * size_of::<usize>();
    prefetch(Arc::as_ptr(shared).wrapping_byte_sub(counts), counts + size_of::<T>());
}

/// Streams are destroyed only when the device has no user left, and after all markers: a HIP event
/// keeps a raw pointer to the stream that it was last recorded on.
pub(super) struct StreamPool<D: Driver> {
    idle: Mutex<Vec<(StreamKind, Arc<D::Stream>)>>,
    /// The streams that take no work any more, and are never handed out again.
    retired: Mutex<Vec<Arc<D::Stream>>>,
}

impl<D: Driver> StreamPool<D> {
    pub fn new() -> Self {
        let retired = Mutex::new(Rank::Leaf, Vec::new());
        Self { idle: Mutex::new(Rank::Leaf, Vec::new()), retired }
    }

    fn take(&self, driver: &D, kind: StreamKind) -> Result<Arc<D::Stream>> {
        let mut idle = self.idle.lock();
        if let Some(index) = idle.iter().rposition(|(idle_kind, _)| *idle_kind == kind) {
            let (_, stream) = idle.swap_remove(index);
            return Ok(stream);
        }
        drop(idle);
        let stream = driver.create_stream(kind)?;
        Ok(Arc::new(stream))
    }

    pub fn clear(&self) {
        let streams = std::mem::take(&mut *self.idle.lock());
        let retired = std::mem::take(&mut *self.retired.lock());
        drop((streams, retired));
    }

    fn give_back(&self, kind: StreamKind, stream: &Arc<D::Stream>) {
        let is_retired = self.retired.lock().iter().any(|retired| Arc::ptr_eq(retired, stream));
        if !is_retired {
            self.idle.lock().push((kind, Arc::clone(stream)));
        }
    }
}

impl<D: Driver> DeviceTiming<D> {
    /// Keeps a stream from later queues, once its present queue has given it back.
    pub fn retire_stream(&self, stream: &Arc<D::Stream>) {
        self.streams.retired.lock().push(Arc::clone(stream));
    }
}

/// A stream that goes back to its device's pool when dropped.
pub(crate) struct PooledStream<D: Driver> {
    native: Arc<D::Stream>,
    kind: StreamKind,
    timing: TimingUser<D>,
}

impl<D: Driver> PooledStream<D> {
    /// Whether the stream is neither the null stream nor synchronised with it.
    pub(super) fn is_independent(&self) -> bool {
        matches!(self.kind, StreamKind::Work(_))
    }

    pub(super) fn take(timing: TimingUser<D>, kind: StreamKind) -> Result<Self> {
        let native = timing.streams.take(&timing.driver, kind)?;
        Ok(Self { native, kind, timing })
    }
}

impl<D: Driver> Deref for PooledStream<D> {
    type Target = Arc<D::Stream>;

    fn deref(&self) -> &Arc<D::Stream> {
        &self.native
    }
}

impl<D: Driver> Drop for PooledStream<D> {
    fn drop(&mut self) {
        self.timing.streams.give_back(self.kind, &self.native);
    }
}
