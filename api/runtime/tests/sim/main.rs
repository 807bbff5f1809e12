//! The timing contract, tested in virtual time over a simulated driver.

mod bench;
mod costs;
mod driver;
mod faults;
mod properties;
mod scenarios;
