//! The devices, the objects that live on them, and the counters that tests read.

use std::any::Any;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use urtick_cuda::sys::*;
use urtick_driver::Driver;
use urtick_host::HostDriver;

pub type Result<T = ()> = std::result::Result<T, CUresult>;

pub fn check(condition: bool, otherwise: CUresult) -> Result {
    if condition { Ok(()) } else { Err(otherwise) }
}

/// Where a function puts an answer.
pub struct Out<T>(*mut T);

impl<T> Out<T> {
    pub fn put(self, value: T) -> Result {
        check(!self.0.is_null(), CUDA_ERROR_INVALID_VALUE)?;
        // SAFETY: the driver's caller passes a valid pointer.
        unsafe { self.0.write(value) };
        Ok(())
    }
}

/// What a function here takes for a raw argument: that itself, or an [`Out`].
pub trait Argument<Raw> {
    fn from_raw(raw: Raw) -> Self;
}

impl<T> Argument<T> for T {
    fn from_raw(raw: T) -> T {
        raw
    }
}

impl<T> Argument<*mut T> for Out<T> {
    fn from_raw(raw: *mut T) -> Self {
        Self(raw)
    }
}

pub struct Device {
    pub engine: HostDriver,
    /// References to its primary context, whose handle is its ordinal plus one.
    pub retained: AtomicUsize,
    /// Whether a kernel has failed an assertion, which every wait and query then reports.
    pub asserted: AtomicBool,
    /// The devices whose memory it may use.
    pub peers: Mutex<BTreeSet<usize>>,
    pub null_stream: OnceLock<Arc<urtick_host::Stream>>,
}

pub static DEVICES: OnceLock<Vec<Device>> = OnceLock::new();

thread_local! {
    pub static CURRENT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn devices() -> Result<&'static [Device]> {
    DEVICES.get().map(Vec::as_slice).ok_or(CUDA_ERROR_NOT_INITIALIZED)
}

pub fn device(ordinal: CUdevice) -> Result<&'static Device> {
    devices()?.get(ordinal as usize).ok_or(CUDA_ERROR_INVALID_DEVICE)
}

/// The device of the thread's current context.
pub fn current() -> Result<(usize, &'static Device)> {
    let ordinal = CURRENT.get().ok_or(CUDA_ERROR_INVALID_CONTEXT)?;
    let device = device(ordinal as CUdevice)?;
    check(device.retained.load(SeqCst) > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED)?;
    Ok((ordinal, device))
}

pub fn engine() -> Result<&'static HostDriver> {
    Ok(&current()?.1.engine)
}

/// The engine, for a wait or a query.
pub fn sound_engine() -> Result<&'static HostDriver> {
    check(!current()?.1.asserted.load(SeqCst), CUDA_ERROR_ASSERT).and_then(|()| engine())
}

/// What a pointer from the driver's caller points to.
pub fn read<T: Copy>(pointer: *const T) -> Result<T> {
    // SAFETY: the driver's caller passes a valid pointer, or null.
    unsafe { pointer.as_ref() }.copied().ok_or(CUDA_ERROR_INVALID_VALUE)
}

pub fn new_device() -> Device {
    let engine = HostDriver::discover().expect("there is a host").devices.remove(0);
    let (retained, asserted, peers, null_stream) = Default::default();
    Device { engine, retained, asserted, peers, null_stream }
}

/// Each with the ordinal of its device. Handles are never used twice.
type Objects = HashMap<usize, (usize, Arc<dyn Any + Send + Sync>)>;
static OBJECTS: LazyLock<Mutex<Objects>> = LazyLock::new(Mutex::default);

pub fn create<T: Any + Send + Sync, Raw>(object: T) -> Result<*mut Raw> {
    static NEXT: AtomicUsize = AtomicUsize::new(0x1000);
    let handle = NEXT.fetch_add(16, SeqCst);
    OBJECTS.lock().insert(handle, (current()?.0, Arc::new(object)));
    Ok(handle as *mut Raw)
}

/// An object of any context, with the ordinal of its device.
pub fn find<T: Any + Send + Sync, Raw>(handle: *mut Raw) -> Result<(usize, Arc<T>)> {
    check(!handle.is_null(), CUDA_ERROR_INVALID_HANDLE)?;
    let (ordinal, object) =
        OBJECTS.lock().get(&(handle as usize)).cloned().expect("a dead handle was used");
    Ok((ordinal, object.downcast().expect("a handle of another kind was used")))
}

/// An object of the current context.
pub fn own<T: Any + Send + Sync, Raw>(handle: *mut Raw) -> Result<Arc<T>> {
    let (ordinal, object) = find(handle)?;
    check(ordinal == current()?.0, CUDA_ERROR_INVALID_HANDLE).map(|()| object)
}

pub fn destroy<T: Any + Send + Sync, Raw>(handle: *mut Raw) -> Result<Arc<T>> {
    let (_, object) = find(handle)?;
    OBJECTS.lock().remove(&(handle as usize));
    Ok(object)
}

static COUNTS: Mutex<BTreeMap<&str, usize>> = Mutex::new(BTreeMap::new());

pub fn count(what: &'static str) {
    *COUNTS.lock().entry(what).or_default() += 1;
}

pub fn counted(what: &str) -> usize {
    match what {
        "contexts" => {
            devices().unwrap_or_default().iter().filter(|it| it.retained.load(SeqCst) > 0).count()
        }
        "objects" => OBJECTS.lock().len(),
        "allocations" => crate::memory::ALLOCATIONS.lock().len(),
        _ => COUNTS.lock().get(what).copied().unwrap_or(0),
    }
}

/// The host back end fails only when the machine runs out of memory or threads.
pub fn ran<T>(result: urtick_driver::Result<T>) -> Result<T> {
    result.map_err(|_| CUDA_ERROR_OUT_OF_MEMORY)
}
