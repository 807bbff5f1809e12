//! Threads that an application does not notice.

use std::mem::MaybeUninit;
use std::{io, ptr, thread};

/// Starts a detached thread with all signals blocked, so that it takes none of the application's.
pub fn spawn_without_signals(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let spawn = || thread::Builder::new().name(name.into()).spawn(work).map(drop);
    if cfg!(miri) {
        return spawn();
    }
    let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: `sigfillset` initialises `all`, and `pthread_sigmask` then `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    // A new thread inherits the mask of the one that starts it.
    let spawned = spawn();
    // SAFETY: `before` was initialised above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned
}
