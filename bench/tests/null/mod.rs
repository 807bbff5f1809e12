//! The whole adapter over a driver that does nothing, so that all that is left is our own cost.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ffi::CStr;
use std::sync::atomic::{AtomicIsize, AtomicU64, Ordering::Relaxed};

use urtick_bench::adapter::Adapter;
use urtick_bench::works::{Mode, Side};
use urtick_conformance::api;
use urtick_driver::*;

pub struct Null(DeviceInfo);

// SAFETY: it runs nothing.
unsafe impl Driver for Null {
    const BACKEND: Backend = Backend::Cuda;

    fn discover() -> Result<Discovery<Self>> {
        let mut info = DeviceInfo::default();
        (info.max_group_shape, info.max_groups, info.max_group_size, info.sub_group_size) =
            ([1024; 3], [65535; 3], 1024, 32);
        Ok(Discovery { version: "null".into(), devices: vec![Self(info)] })
    }
    fn info(&self) -> &DeviceInfo {
        &self.0
    }
    fn open(&self) -> Result<()> {
        Ok(())
    }
    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// A marker is the time at which it was first read since it was recorded.
impl Streams for Null {
    type Stream = ();
    type Marker = AtomicU64;

    fn create_stream(&self, _: StreamKind) -> Result<()> {
        Ok(())
    }
    fn stream_done(&self, (): &()) -> Result<bool> {
        Ok(true)
    }
    fn synchronize_stream(&self, (): &()) -> Result<()> {
        Ok(())
    }
    fn create_marker(&self, _: MarkerKind) -> Result<AtomicU64> {
        Ok(0.into())
    }
    fn record(&self, (): &(), marker: &AtomicU64) -> Result<()> {
        marker.store(0, Relaxed);
        Ok(())
    }
    fn enqueue_wait(&self, (): &(), _: &AtomicU64) -> Result<()> {
        Ok(())
    }
    fn marker_done(&self, _: &AtomicU64) -> Result<bool> {
        Ok(true)
    }
    fn synchronize_marker(&self, _: &AtomicU64) -> Result<()> {
        Ok(())
    }
    fn elapsed(&self, from: &AtomicU64, to: &AtomicU64) -> Result<Option<Millis>> {
        let time = |it: &AtomicU64| {
            it.fetch_update(Relaxed, Relaxed, |old| (old == 0).then(|| HostTime::now().0))
                .map_or_else(|old| old, |_| it.load(Relaxed)) as i64
        };
        Ok(Some(Millis::from_nanos(-time(from) + time(to))))
    }
}

impl Kernels for Null {
    const OFFSET_TWIN: bool = false;

    type Module = ();
    type Function = ();

    fn check_image(_: &[u8]) -> Result<()> {
        Ok(())
    }
    fn load_module(&self, _: &[u8], _: &str) -> Result<()> {
        Ok(())
    }
    fn function(&self, (): &(), _: &CStr) -> Result<Option<((), FunctionInfo)>> {
        let mut info = FunctionInfo::default();
        info.max_group_size = 1024;
        Ok(Some(((), info)))
    }
    unsafe fn launch(&self, (): &(), (): &(), launch: &Launch<'_>) -> Result<()> {
        std::hint::black_box(launch);
        Ok(())
    }
    fn builtin_image(&self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

impl Memory for Null {}
impl Interop for Null {}

impl VirtualMemory for Null {
    type Physical = ();
}

impl Graphs for Null {
    type Graph = ();
    type Node = ();
    type Executable = ();
}

/// Counts the bytes that are held, and each thread's allocations.
struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;
static HELD: AtomicIsize = AtomicIsize::new(0);
thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

/// As glibc's allocator takes them.
fn footprint(layout: Layout) -> isize {
    (layout.size() + 8).next_multiple_of(16).max(32) as isize
}

// SAFETY: it passes every call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.fetch_add(footprint(layout), Relaxed);
        // SAFETY: the promise is passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD.fetch_sub(footprint(layout), Relaxed);
        // SAFETY: the promise is passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// [`load`]s the adapter as the oldest release.
pub fn adapter() -> Adapter {
    load(&urtick_sys::RELEASES[0]);
    Adapter::new().unwrap()
}

/// Call it once, before any other thread uses the environment.
pub fn load(release: &'static urtick_sys::Release) {
    // SAFETY: as the caller is told. Each getter is given room for its own table.
    let loaded = unsafe {
        std::env::set_var(urtick_sys::RELEASE_VARIABLE, release.name);
        api::ask(release, |getter, slots| {
            Ok(urtick_ffi::fill_table::<Null>(getter, urtick_sys::UR_API_VERSION_CURRENT, slots))
        })
    };
    api::keep(loaded.unwrap()).unwrap();
}

/// The allocations of 100,000 submissions, after as many to warm up.
pub fn allocations(adapter: &Adapter, profiling: bool, mode: Mode) -> usize {
    let queue = adapter.queue(profiling);
    allocations_of(|| adapter.submit(queue, mode, 100_000))
}

/// The allocations of some work when it is done for the second time.
pub fn allocations_of(work: impl Fn()) -> usize {
    let counts = [(); 2].map(|()| {
        work();
        ALLOCATIONS.get()
    });
    counts[1] - counts[0]
}

/// The bytes that are held for each of so many profiled events, and those that stay once they are released.
pub fn bytes(adapter: &Adapter, count: usize) -> (isize, isize) {
    let (queue, mut events) = (adapter.queue(true), Vec::with_capacity(count));
    let before = HELD.load(Relaxed);
    events.resize_with(count, || adapter.event(queue));
    events[count - 1].end();
    let each = (HELD.load(Relaxed) - before) / count as isize;
    events.clear();
    adapter.finish(queue);
    // The keeper gives the last of it back, once it has seen the queue idle.
    let left = || HELD.load(Relaxed) - before;
    (0..50)
        .take_while(|_| left() > 2 << 20)
        .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(100)));
    (each, left())
}
