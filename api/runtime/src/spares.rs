//! A device's spare markers and streams.

use std::sync::Arc;

use urtick_driver::{Driver, MarkerKind, Result, StreamKind, Streams, prefetch};

use crate::sync::Mutex;
use crate::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// A marker, shared so that it can be waited on without a lock, and can serve as a base event.
pub(crate) type Marker<D> = Arc<<D as Streams>::Marker>;

/// Markers on their way back to the pool.
pub(crate) type Reached<D> = Vec<(MarkerKind, Marker<D>)>;

/// The most spare markers of one kind: as many as a stream may leave unread, so that a program that
/// reads its events in batches makes none after the first.
const MAX_SPARE_MARKERS: usize = crate::queue::MAX_UNREAD as usize;

pub(crate) struct Spares<D: Driver> {
    markers: Mutex<[Vec<Marker<D>>; 3]>,
    /// Streams are destroyed last, and only when nothing uses the device: a HIP marker keeps a raw pointer to
    /// the stream that it was last recorded on.
    streams: Mutex<Vec<(StreamKind, Arc<D::Stream>)>>,
    streams_made: AtomicUsize,
}

/// A stream that can go back to the pool while this lives on, as events keep a closed queue's parts.
pub(crate) struct Loan<D: Driver> {
    stream: Arc<D::Stream>,
    kind: StreamKind,
    is_owed: AtomicBool,
}

impl<D: Driver> Loan<D> {
    /// One of the application's, which never goes to the pool.
    pub fn foreign(stream: D::Stream) -> Self {
        Self { stream: Arc::new(stream), kind: StreamKind::Null, is_owed: false.into() }
    }
}

impl<D: Driver> std::ops::Deref for Loan<D> {
    type Target = D::Stream;

    #[inline(always)]
    fn deref(&self) -> &D::Stream {
        &self.stream
    }
}

/// Fetches what an `Arc` points to, and its counts, which come before that.
#[inline(always)]
pub(crate) fn prefetch_shared<T>(shared: &Arc<T>) {
    let counts = 2 * size_of::<usize>();
    prefetch(Arc::as_ptr(shared).wrapping_byte_sub(counts), counts + size_of::<T>() + 63);
}

/// Where times are read, the next marker has left this core's cache. It is fetched in two steps, as
/// the driver's handle has to be here before what that leads to can be asked for.
#[inline(always)]
fn pop<D: Driver>(spare: &mut [Vec<Marker<D>>; 3], kind: Option<MarkerKind>) -> Option<Marker<D>> {
    let spare = &mut spare[kind? as usize];
    let marker = spare.pop();
    if let [.., later, _, next] = &spare[..] {
        prefetch_shared(later);
        D::prefetch_marker(next);
    }
    marker
}

impl<D: Driver> Spares<D> {
    pub fn new() -> Self {
        Self { markers: Default::default(), streams: Mutex::default(), streams_made: 0.into() }
    }

    pub fn take_marker(&self, driver: &D, kind: MarkerKind) -> Result<Marker<D>> {
        let spare = self.markers.lock()[kind as usize].pop();
        spare.map_or_else(|| Self::create_marker(driver, kind), Ok)
    }

    /// A command's start and end markers, as far as it needs them, for one taking of the lock.
    #[inline(always)]
    pub fn take_markers(
        &self,
        driver: &D,
        kinds: [Option<MarkerKind>; 2],
    ) -> Result<[Option<Marker<D>>; 2]> {
        let (mut first, mut second) = (None, None);
        if kinds[0].is_some() || kinds[1].is_some() {
            let mut spare = self.markers.lock();
            first = pop::<D>(&mut spare, kinds[0]);
            second = pop::<D>(&mut spare, kinds[1]);
        }
        if let (None, Some(kind)) = (&first, kinds[0]) {
            first = Some(Self::create_marker(driver, kind)?);
        }
        if let (None, Some(kind)) = (&second, kinds[1]) {
            second = Some(Self::create_marker(driver, kind)?);
        }
        Ok([first, second])
    }

    #[cold]
    fn create_marker(driver: &D, kind: MarkerKind) -> Result<Marker<D>> {
        driver.create_marker(kind).map(Arc::new)
    }

    /// Takes back markers that the device has reached. One that is still shared, or that there is
    /// no room for, is destroyed by its last owner.
    pub fn return_markers(&self, markers: &mut Reached<D>) {
        if markers.is_empty() {
            return;
        }
        let mut spare = self.markers.lock();
        let mut surplus = Vec::new();
        for (kind, marker) in markers.drain(..).filter(|(_, it)| Arc::strong_count(it) == 1) {
            let spare = &mut spare[kind as usize];
            if spare.len() < MAX_SPARE_MARKERS { spare.push(marker) } else { surplus.push(marker) }
        }
        // The surplus is destroyed after this.
        drop(spare);
    }

    pub fn take_stream(&self, driver: &D, kind: StreamKind) -> Result<Loan<D>> {
        let loan = |stream| Loan { stream, kind, is_owed: true.into() };
        let mut spare = self.streams.lock();
        if let Some(index) = spare.iter().rposition(|(found, _)| *found == kind) {
            return Ok(loan(spare.swap_remove(index).1));
        }
        drop(spare);
        let stream = driver.create_stream(kind)?;
        self.streams_made.fetch_add(1, Relaxed);
        Ok(loan(Arc::new(stream)))
    }

    /// How many streams the runtime has on the device.
    #[inline]
    pub fn streams_made(&self) -> usize {
        self.streams_made.load(Relaxed)
    }

    pub fn clear(&self) {
        drop(std::mem::take(&mut *self.markers.lock()));
        let streams = std::mem::take(&mut *self.streams.lock());
        self.streams_made.fetch_sub(streams.len(), Relaxed);
    }

    /// Takes a stream back, the first time that it is offered.
    pub fn return_stream(&self, loan: &Loan<D>) {
        if loan.is_owed.swap(false, Relaxed) {
            self.streams.lock().push((loan.kind, Arc::clone(&loan.stream)));
        }
    }
}
