//! The timing contract, tested in virtual time over a simulated driver.
//!
//! `simulator` is the device, and `support` puts the real runtime on top of it. The other modules
//! are tests. Most run twice: with corrected durations, which is the default, and with raw ones.

// Under shuttle only `interleavings` runs, which uses a part of the simulator and the support.
#![cfg_attr(shuttle, allow(dead_code, unused_imports))]

/// Makes two tests of a function that takes a `Durations`: `corrected` and `raw`.
macro_rules! test_in_both_modes {
    ($test:ident) => {
        mod $test {
            #[test]
            fn corrected() {
                super::$test(urtick_runtime::Durations::Corrected);
            }

            #[test]
            fn raw() {
                super::$test(urtick_runtime::Durations::Raw);
            }
        }
    };
}

mod simulator;
mod support;

#[cfg(not(shuttle))]
mod blocked_threads;
#[cfg(not(shuttle))]
mod calibration;
#[cfg(not(shuttle))]
mod contention;
#[cfg(not(shuttle))]
mod costs;
#[cfg(not(shuttle))]
mod deferred_markers;
#[cfg(not(shuttle))]
mod faults;
#[cfg(not(shuttle))]
mod hold_ups;
#[cfg(not(shuttle))]
mod host_tasks;
#[cfg(not(shuttle))]
mod independence;
#[cfg(shuttle)]
mod interleavings;
#[cfg(not(shuttle))]
mod local_memory;
#[cfg(not(shuttle))]
mod memory;
#[cfg(not(shuttle))]
mod native_commands;
#[cfg(not(shuttle))]
mod pools;
#[cfg(not(shuttle))]
mod properties;
#[cfg(not(shuttle))]
mod realism;
#[cfg(not(shuttle))]
mod scenarios;
#[cfg(not(shuttle))]
mod traces;
