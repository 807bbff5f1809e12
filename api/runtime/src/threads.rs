//! The runtime's own threads, which keep away from the driver once the process exits.

use std::sync::Once;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use parking_lot::RwLock;

/// Drivers tear themselves down at exit, and a call into one that is doing so can crash.
static EXITING: AtomicBool = AtomicBool::new(false);
static IN_DRIVER: RwLock<()> = RwLock::new(());

/// Registered after the driver was loaded, so it runs before the driver's own exit handlers.
extern "C" fn stop_all() {
    EXITING.store(true, SeqCst);
    drop(IN_DRIVER.try_write_for(Duration::from_secs(1)));
}

/// Starts a thread that takes none of the application's signals.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    static AT_EXIT: Once = Once::new();
    // SAFETY: the handler is a plain function that does not unwind.
    AT_EXIT.call_once(|| _ = unsafe { libc::atexit(stop_all) });
    urtick_driver::spawn_without_signals(name, work)
}

/// Does work that calls the driver, unless the process is exiting.
pub(crate) fn unless_exiting<T>(work: impl FnOnce() -> T) -> Option<T> {
    let _driver_stays = IN_DRIVER.read();
    (!EXITING.load(SeqCst)).then(work)
}
