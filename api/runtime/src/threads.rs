//! The runtime's own threads, which keep away from the driver once the process exits.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Once, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use urtick_driver::{Driver, StreamKind, spawn_without_signals};

use crate::Device;

/// A value with a cache line of its own, so that writing it slows no thread that uses its neighbours.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Padded<T>(pub T);

/// Drivers tear themselves down at exit, and a call into one that is doing so can crash.
static EXITING: AtomicBool = AtomicBool::new(false);
static FORKED: AtomicBool = AtomicBool::new(false);
static IN_DRIVER: RwLock<()> = RwLock::new(());

/// What is to be done at exit, once the threads have stopped.
static HOOKS: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());

/// Registered after the driver was loaded, so it runs before the driver's own exit handlers.
extern "C" fn stop_all() {
    if EXITING.swap(true, SeqCst) {
        return;
    }
    drop(IN_DRIVER.try_write_for(Duration::from_secs(1)));
    for hook in std::mem::take(&mut *HOOKS.lock()) {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(hook));
    }
}

/// A forked child has none of the threads, may find their locks held, and cannot use the driver.
extern "C" fn stop_child() {
    FORKED.store(true, SeqCst);
    EXITING.store(true, SeqCst);
}

/// Whether the process has begun to exit, or is a forked child of the one that found the devices.
///
/// Dropping an object may then wait for work that nobody needs, or call a driver that is gone. A
/// layer above the runtime does better to [forget](std::mem::forget) it.
#[inline]
pub fn is_exiting() -> bool {
    EXITING.load(SeqCst)
}

/// Whether the process is a forked child of the one that found the devices. It may not use them, nor
/// any object of the runtime: a call could wait for ever.
pub fn is_forked() -> bool {
    FORKED.load(SeqCst)
}

fn register(once: &Once) {
    if cfg!(miri) {
        return;
    }
    // SAFETY: the handlers are plain functions that do not unwind.
    once.call_once(|| unsafe {
        libc::atexit(stop_all);
        libc::pthread_atfork(None, None, Some(stop_child));
    });
}

/// Call it once a driver is loaded.
pub(crate) fn watch_for_exit() {
    static REGISTERED: Once = Once::new();
    register(&REGISTERED);
}

/// Starts a thread that takes none of the application's signals.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // Once more, as a device has been opened by now, which may have added handlers.
    static REGISTERED: Once = Once::new();
    register(&REGISTERED);
    crate::sync::spawn(name, work)
}

/// Has something done when the process exits, while the driver still works.
pub(crate) fn at_exit(hook: impl FnOnce() + Send + 'static) {
    HOOKS.lock().push(Box::new(hook));
}

/// Does work that calls the driver, unless the process is exiting.
pub(crate) fn unless_exiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _driver_stays = IN_DRIVER.read();
    (!EXITING.load(SeqCst)).then(work)
}

/// Waits, for a second at most, until the driver's thread has come to a host task on an idle stream.
/// A program that destroys its streams waits for that thread too, but ours are kept for use again.
pub(crate) fn let_driver_catch_up<D: Driver>(device: Arc<Device<D>>) {
    let (tell, told) = mpsc::channel();
    let ask = move || {
        let stream = device.spares.take_stream(&device.driver, StreamKind::Profiling);
        let task = Box::new(move || _ = tell.send(()));
        let _ = stream.as_ref().map(|stream| device.driver.enqueue_call(stream, task));
        // The end of a thread calls the driver.
        loop {
            thread::park();
        }
    };
    if spawn_without_signals("urtick-exit", ask).is_ok()
        && told.recv_timeout(Duration::from_secs(1)).is_ok()
    {
        // For the task's own end.
        thread::sleep(Duration::from_millis(2));
    }
}
