//! Signals: the values that packets and the host wait on, with the times of what completed them.

use std::collections::VecDeque;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use urtick_driver::{Address, HostTime};

use crate::sys::*;
use crate::{Answer, OK};

/// The GPUs' clock runs at 25 MHz. Times are nanoseconds of `CLOCK_MONOTONIC`, in such steps.
pub const TICK: u64 = 40;

pub fn now() -> u64 {
    HostTime::now().0 / TICK * TICK
}

/// It begins as `amd_signal_t` does, since HIP may look inside.
#[repr(C, align(64))]
#[derive(Default)]
pub struct Signal {
    kind: i64,
    value: AtomicI64,
    unused: [u64; 2],
    times: [AtomicU64; 2],
    reserved: [u64; 2],
    handlers: Mutex<Vec<Handler>>,
    changed: Condvar,
}

type Callback = extern "C" fn(value: i64, data: usize) -> bool;

struct Handler {
    condition: hsa_signal_condition_t,
    compare: i64,
    callback: Callback,
    data: usize,
}

pub fn holds(condition: hsa_signal_condition_t, value: i64, compare: i64) -> bool {
    match condition {
        HSA_SIGNAL_CONDITION_EQ => value == compare,
        HSA_SIGNAL_CONDITION_NE => value != compare,
        HSA_SIGNAL_CONDITION_LT => value < compare,
        _ => value >= compare,
    }
}

/// Handlers run on one thread of their own, in order. One that returns true stays.
static DUE: LazyLock<Sender<(&'static Signal, Handler)>> = LazyLock::new(|| {
    let (sender, due) = channel::<(&'static Signal, Handler)>();
    thread::spawn(move || {
        for (signal, handler) in due {
            if (handler.callback)(signal.value.load(SeqCst), handler.data) {
                signal.change(|_| {}, Some(handler));
            }
        }
    });
    sender
});

/// Signals are never freed, and are used again only once `REST` more have been destroyed. HIP
/// destroys one as soon as it sees the value, which can be before the thread that wrote that has
/// let go.
static DESTROYED: Mutex<VecDeque<&'static Signal>> = Mutex::new(VecDeque::new());
const REST: usize = 1 << 14;
static LIVE: AtomicI64 = AtomicI64::new(0);

impl Signal {
    pub fn create(value: i64) -> &'static Self {
        let mut destroyed = DESTROYED.lock();
        let rested = (destroyed.len() > REST).then(|| destroyed.pop_front()).flatten();
        drop(destroyed);
        LIVE.fetch_add(1, SeqCst);
        let signal = rested.unwrap_or_else(|| Box::leak(Box::default()));
        *signal.handlers.lock() = Vec::new();
        signal.times.iter().for_each(|time| time.store(0, SeqCst));
        signal.value.store(value, SeqCst);
        signal
    }

    pub fn handle(&'static self) -> hsa_signal_t {
        hsa_signal_t { handle: Address::of(self).0 as u64 }
    }

    pub fn of(signal: hsa_signal_t) -> Option<&'static Self> {
        // SAFETY: a handle is null or came from `handle`.
        unsafe { Address(signal.handle as usize).as_ptr::<Self>().as_ref() }
    }

    fn change(&'static self, edit: impl FnOnce(&AtomicI64), add: Option<Handler>) {
        let mut handlers = self.handlers.lock();
        edit(&self.value);
        handlers.extend(add);
        let value = self.value.load(SeqCst);
        for handler in handlers.extract_if(.., |it| holds(it.condition, value, it.compare)) {
            DUE.send((self, handler)).expect("the handlers' thread never ends");
        }
        self.changed.notify_all();
    }

    /// Waits until `done` is true of the value, or for `patience`, and returns the value.
    pub fn wait(&self, patience: Duration, done: impl Fn(i64) -> bool) -> i64 {
        let deadline = Instant::now() + patience.min(Duration::from_secs(1 << 20));
        let is_pending = |_: &mut Vec<Handler>| !done(self.value.load(SeqCst));
        self.changed.wait_while_until(&mut self.handlers.lock(), is_pending, deadline);
        self.value.load(SeqCst)
    }

    /// Marks the end of the work that began at `start`.
    pub fn complete(&'static self, start: u64, end: u64) {
        self.times[0].store(start, SeqCst);
        self.times[1].store(end, SeqCst);
        hsa_signal_subtract_relaxed(self, 1);
    }
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_create(value: i64, _: u32, _: usize, answer: Answer) -> hsa_status_t {
    answer.put(Signal::create(value).handle())
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_create(
    value: i64,
    _: u32,
    _: usize,
    _: u64,
    answer: Answer,
) -> hsa_status_t {
    hsa_signal_create(value, 0, 0, answer)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t {
    if let Some(signal) = Signal::of(signal) {
        LIVE.fetch_sub(1, SeqCst);
        DESTROYED.lock().push_back(signal);
    }
    OK
}

/// How many signals HIP holds, for tests.
#[unsafe(no_mangle)]
extern "C" fn standin_signals() -> i64 {
    LIVE.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_load_relaxed(signal: &Signal) -> i64 {
    signal.value.load(SeqCst)
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_screlease(signal: &'static Signal, value: i64) {
    signal.change(|it| it.store(value, SeqCst), None);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_store_relaxed(signal: &'static Signal, value: i64) {
    hsa_signal_store_screlease(signal, value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_silent_store_relaxed(signal: &Signal, value: i64) {
    signal.value.store(value, SeqCst);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_add_relaxed(signal: &'static Signal, value: i64) {
    signal.change(|it| _ = it.fetch_add(value, SeqCst), None);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_subtract_relaxed(signal: &'static Signal, value: i64) {
    hsa_signal_add_relaxed(signal, -value);
}

#[unsafe(no_mangle)]
extern "C" fn hsa_signal_wait_scacquire(
    signal: &Signal,
    condition: u32,
    compare: i64,
    nanos: u64,
    _: u32,
) -> i64 {
    signal.wait(Duration::from_nanos(nanos), |value| holds(condition, value, compare))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_signal_async_handler(
    signal: &'static Signal,
    condition: hsa_signal_condition_t,
    compare: i64,
    callback: Callback,
    data: usize,
) -> hsa_status_t {
    signal.change(|_| {}, Some(Handler { condition, compare, callback, data }));
    OK
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_async_copy_time(
    signal: &Signal,
    answer: Answer,
) -> hsa_status_t {
    answer.put(signal.times.each_ref().map(|time| time.load(SeqCst)))
}

#[unsafe(no_mangle)]
extern "C" fn hsa_amd_profiling_get_dispatch_time(
    _: u64,
    signal: &Signal,
    answer: Answer,
) -> hsa_status_t {
    hsa_amd_profiling_get_async_copy_time(signal, answer)
}
