//! Other profilers. CUPTI serves one client in a process, and we give way to any other.
//!
//! A client shows itself by holding CUPTI's one subscription. We never hold it for longer than a
//! probe, since PyTorch's profiler gives up on the GPU if it cannot subscribe. Such a profiler
//! replaces our buffer callbacks when it starts, and all that we see is that no buffer comes back.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use urtick_driver::{Error, HostTime, Result, call, error};

use super::library::{self, Cupti};
use super::sys::*;
use super::{search, session};
use crate::quirks::SANITIZER_VARIABLE;

/// Set by Nsight Systems, Nsight Compute and other tools that inject themselves into the driver.
const INJECTION_VARIABLES: [&str; 4] = [
    "CUDA_INJECTION64_PATH",
    "NSYS_PROFILING_SESSION_ID",
    "NV_COMPUTE_PROFILER_PERFWORKS_DIR",
    SANITIZER_VARIABLE,
];

/// How long CUPTI may deliver nothing before we probe, and the first interval between probes.
const FIRST_PROBE_AFTER: Duration = Duration::from_millis(100);
const LONGEST_PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// Set for good once another client has been seen. CUPTI is then left alone.
static HAS_GIVEN_WAY: AtomicBool = AtomicBool::new(false);

/// Whether a tool other than this library may be profiling the process. This loads nothing.
pub(crate) fn has_other_profiler() -> bool {
    if injection_variable().is_some() || has_given_way() {
        return true;
    }
    // A program that links CUPTI has it loaded before us. While we record with it, nobody else does.
    !session::is_recording() && library::count_loaded_by_others() > 0
}

#[inline]
pub(super) fn has_given_way() -> bool {
    HAS_GIVEN_WAY.load(SeqCst)
}

/// Notes for good that CUPTI has another client.
pub(super) fn give_way() {
    HAS_GIVEN_WAY.store(true, SeqCst);
}

/// The error of a source that cannot start.
pub(super) fn held() -> Error {
    error!(Unavailable, "another profiler holds CUPTI: run without it to get activity records")
}

/// The error of a source that had started.
pub(super) fn taken_over() -> Error {
    error!(Unavailable, "another profiler has taken CUPTI over")
}

/// Fails if the process was started by a profiler.
pub(super) fn check_environment() -> Result<()> {
    let Some(variable) = injection_variable() else { return Ok(()) };
    Err(error!(
        Unavailable,
        "another profiler holds CUPTI ({variable} is set): run without it to get activity records"
    ))
}

fn injection_variable() -> Option<&'static str> {
    INJECTION_VARIABLES.into_iter().find(|variable| search::setting(variable).is_some())
}

/// Gives way if another client holds the subscription. Two probes at once would see each other, so
/// the caller holds the session's lock.
pub(super) fn probe(cupti: &Cupti) -> Result<()> {
    /// No callback is ever enabled for our subscription.
    extern "C" fn ignore(
        _: *mut c_void,
        _: CUpti_CallbackDomain,
        _: CUpti_CallbackId,
        _: *const c_void,
    ) {
    }

    if has_given_way() {
        return Ok(());
    }
    let api = &cupti.api;
    let mut subscriber = null_mut();
    // SAFETY: CUPTI only writes a handle, and `ignore` does nothing.
    match unsafe { (api.cuptiSubscribe)(&mut subscriber, Some(ignore), null_mut()) } {
        // SAFETY: `subscriber` is the subscription that was just made.
        CUPTI_SUCCESS => unsafe { call!(api, cuptiUnsubscribe(subscriber)) },
        CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED => {
            give_way();
            Ok(())
        }
        code => Err(api.error("cuptiSubscribe", code)),
    }
}

/// Whether any kind of record is enabled, if CUPTI is new enough to tell. That shows a client that
/// has not subscribed.
pub(super) fn has_enabled_kinds(cupti: &Cupti) -> bool {
    let Some(get_enabled_kinds) = cupti.get_enabled_kinds else { return false };
    let mut count = 0;
    // SAFETY: with no subscriber and no buffer, CUPTI only writes the count over all clients.
    let result = unsafe { get_enabled_kinds(null_mut(), null_mut(), null_mut(), &mut count) };
    result == CUPTI_SUCCESS && count > 0
}

/// When to probe: after a silence, and less often the longer it lasts.
pub(super) struct ProbeSchedule {
    last_probe: HostTime,
}

impl ProbeSchedule {
    pub(super) const fn new() -> Self {
        Self { last_probe: HostTime(0) }
    }

    /// Whether to probe `now`, if CUPTI last called one of our callbacks at `last_heard`.
    pub(super) fn is_due(&mut self, now: HostTime, last_heard: HostTime) -> bool {
        let silence_so_far = self.last_probe - last_heard;
        let interval = silence_so_far.clamp(FIRST_PROBE_AFTER, LONGEST_PROBE_INTERVAL);
        let is_due = now - self.last_probe.max(last_heard) >= interval;
        if is_due {
            self.last_probe = now;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The milliseconds at which probes fall due, if they are asked for every 20 ms.
    fn probes(last_heard_at: impl Fn(u64) -> u64) -> Vec<u64> {
        let time = |millis| HostTime(5_000_000_000) + Duration::from_millis(millis);
        let mut schedule = ProbeSchedule::new();
        let polls = (0..4000).step_by(20);
        polls.filter(|&now| schedule.is_due(time(now), time(last_heard_at(now)))).collect()
    }

    #[test]
    fn probes_back_off_during_a_silence() {
        assert_eq!(probes(|_| 0), [100, 200, 400, 800, 1600, 2600, 3600]);
    }

    #[test]
    fn nothing_is_probed_while_buffers_come() {
        assert_eq!(probes(|now| now.min(3500)), [3600, 3700, 3900]);
    }
}
