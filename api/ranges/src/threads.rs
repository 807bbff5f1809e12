//! Each thread's ranges: a stack of those that it has pushed, and a list of those that have ended.
//!
//! A thread's log has a lock of its own, which only the writing thread ever contends for. The log is
//! not a `thread_local` with a destructor, since the main thread's would be gone by the time that
//! the program's static destructors end their ranges.

use std::cell::Cell;
use std::ffi::c_void;
use std::io;

use parking_lot::{Mutex, MutexGuard};
use urtick_trace::range::InstanceWithStack;

use crate::Scope;
use crate::open_range::OpenRange;
use crate::output::Output;
use crate::session::{self, LOCK_TIMEOUT};

/// With this many ranges on a stack, the program is taken to have forgotten its pops, and the outer
/// half is given up as never ended.
const MAX_PUSHED: usize = 4096;
/// With this many instances in its list, a thread hands them to the trace's writer itself.
const MAX_GATHERED: usize = 256;

thread_local! {
    static CURRENT_LOG: Cell<Option<&'static Mutex<Log>>> = const { Cell::new(None) };
}

struct Pushed {
    scope: Scope,
    /// How many ranges of the same scope enclose this one.
    level: u32,
    range: OpenRange,
}

/// One thread's ranges.
#[derive(Default)]
pub struct Log {
    thread: u32,
    /// The open ranges of all scopes, the outermost first.
    stack: Vec<Pushed>,
    /// What is still to be written.
    gathered: Vec<InstanceWithStack>,
}

impl Log {
    /// Returns how many ranges of the scope enclose the new one.
    pub fn push(&mut self, scope: Scope, range: OpenRange, output: &Output) -> u32 {
        if self.stack.len() == MAX_PUSHED {
            self.write(output);
            self.stack.drain(..MAX_PUSHED / 2);
        }
        let enclosing = self.stack.iter().rfind(|pushed| pushed.scope == scope);
        let level = enclosing.map_or(0, |pushed| pushed.level.saturating_add(1));
        self.stack.push(Pushed { scope, level, range });
        level
    }

    /// Takes the innermost range of a scope off the stack, and returns its level and the range.
    pub fn pop(&mut self, scope: Scope) -> Option<(u32, OpenRange)> {
        let index = self.stack.iter().rposition(|pushed| pushed.scope == scope)?;
        let Pushed { level, range, .. } = self.stack.remove(index);
        Some((level, range))
    }

    /// Adds a range that has ended.
    pub fn add(&mut self, instance: InstanceWithStack, output: &Output) {
        self.gathered.push(instance);
        if self.gathered.len() >= MAX_GATHERED {
            self.write_gathered(output);
        }
    }

    /// Writes the ended ranges, and the open ones that the trace does not know yet.
    fn write(&mut self, output: &Output) {
        self.gathered.extend(self.stack.iter_mut().filter_map(|pushed| pushed.range.announce()));
        if !self.gathered.is_empty() {
            self.write_gathered(output);
        }
    }

    fn write_gathered(&mut self, output: &Output) {
        let gathered = std::mem::replace(&mut self.gathered, Vec::with_capacity(MAX_GATHERED));
        output.write_instances(self.thread, gathered);
    }
}

#[derive(Default)]
struct Logs {
    all: Vec<&'static Mutex<Log>>,
    /// The logs of threads that have ended, for new threads to use.
    free: Vec<&'static Mutex<Log>>,
}

/// The logs of all threads.
pub struct Threads {
    logs: Mutex<Logs>,
    /// A key whose destructor tells of a thread's end.
    exit_key: libc::pthread_key_t,
    output: Output,
}

impl Threads {
    pub fn new(output: Output) -> io::Result<Self> {
        let mut exit_key = 0;
        // SAFETY: the call writes only the key, and the library is never unloaded.
        match unsafe { libc::pthread_key_create(&mut exit_key, Some(on_thread_exit)) } {
            0 => Ok(Self { logs: Mutex::default(), exit_key, output }),
            code => Err(io::Error::from_raw_os_error(code)),
        }
    }

    /// Locks the calling thread's log.
    pub fn current(&self) -> MutexGuard<'static, Log> {
        CURRENT_LOG.get().unwrap_or_else(|| self.assign_log()).lock()
    }

    /// Writes what all threads have gathered.
    pub fn write_all(&self) {
        let all = self.logs.try_lock_for(LOCK_TIMEOUT).map(|logs| logs.all.clone());
        for log in all.unwrap_or_default() {
            if let Some(mut log) = log.try_lock_for(LOCK_TIMEOUT) {
                log.write(&self.output);
            }
        }
    }

    #[cold]
    fn assign_log(&self) -> &'static Mutex<Log> {
        let mut logs = self.logs.lock();
        let log = logs.free.pop().unwrap_or_else(|| {
            let log = Box::leak(Box::default());
            logs.all.push(log);
            log
        });
        drop(logs);

        log.lock().thread = urtick_driver::thread_id();
        CURRENT_LOG.set(Some(log));
        // SAFETY: the key is valid. Its value is never read: it only has to be other than null.
        unsafe { libc::pthread_setspecific(self.exit_key, std::ptr::dangling()) };
        log
    }

    /// Writes the calling thread's ranges, of which the open ones will never end, and frees its log.
    fn release_log(&self) {
        let Some(log) = CURRENT_LOG.take() else { return };
        let mut last_state = std::mem::take(&mut *log.lock());
        last_state.write(&self.output);
        self.logs.lock().free.push(log);
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    session::with(|session| session.threads.release_log());
}
