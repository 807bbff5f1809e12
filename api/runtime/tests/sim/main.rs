//! The timing contract, tested in virtual time over a simulated driver.

// Under shuttle only its own tests run, and they use a part of the bench.
#![cfg_attr(shuttle, allow(dead_code))]

mod bench;
#[cfg(not(shuttle))]
mod calibration;
#[cfg(not(shuttle))]
mod costs;
mod driver;
#[cfg(not(shuttle))]
mod faults;
mod graphs;
#[cfg(shuttle)]
mod interleavings;
#[cfg(not(shuttle))]
mod properties;
#[cfg(not(shuttle))]
mod scenarios;
#[cfg(not(shuttle))]
mod traces;
