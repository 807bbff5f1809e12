//! The runtime's own threads, which keep away from the driver once the process exits.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

/// Drivers tear themselves down at exit, and a call into one that is doing so can crash.
static EXITING: AtomicBool = AtomicBool::new(false);
static IN_DRIVER: RwLock<()> = RwLock::new(());

/// What is to be done at exit, once the threads have stopped.
static HOOKS: Mutex<Vec<Box<dyn FnOnce() + Send>>> = Mutex::new(Vec::new());
/// The process that the threads are in. A forked child has none of them, but may find their locks held.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Registered after the driver was loaded, so it runs before the driver's own exit handlers.
extern "C" fn stop_all() {
    if EXITING.swap(true, SeqCst) || OWNER.load(SeqCst) != std::process::id() {
        return;
    }
    drop(IN_DRIVER.try_write_for(Duration::from_secs(1)));
    for hook in std::mem::take(&mut *HOOKS.lock()) {
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(hook));
    }
}

fn register(once: &Once) {
    once.call_once(|| {
        OWNER.store(std::process::id(), SeqCst);
        // SAFETY: the handler is a plain function that does not unwind.
        unsafe { libc::atexit(stop_all) };
    });
}

/// Starts a thread that takes none of the application's signals.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    // Apart from `at_exit`'s, as a device has been opened by now, which may have added handlers.
    static REGISTERED: Once = Once::new();
    register(&REGISTERED);
    urtick_driver::spawn_without_signals(name, work)
}

/// Has something done when the process exits, while the driver still works.
pub(crate) fn at_exit(hook: impl FnOnce() + Send + 'static) {
    static REGISTERED: Once = Once::new();
    register(&REGISTERED);
    HOOKS.lock().push(Box::new(hook));
}

/// Does work that calls the driver, unless the process is exiting.
pub(crate) fn unless_exiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _driver_stays = IN_DRIVER.read();
    (!EXITING.load(SeqCst)).then(work)
}
