//! The soak, as a program for any adapter.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Error, Result};
use clap::Parser;
use urtick_conformance::api;

/// Loads an adapter from 8 threads, and checks its times and its memory
#[derive(Parser)]
struct Arguments {
    /// The adapter: a libur_adapter_*.so file
    adapter: PathBuf,
    /// The least number of commands
    #[arg(long, default_value_t = 10_000_000)]
    commands: u64,
    /// The least number of seconds
    #[arg(long, default_value_t = 0)]
    seconds: u64,
}

fn main() -> Result<()> {
    let (Arguments { adapter, commands, seconds }, release) =
        (Arguments::parse(), &urtick_sys::RELEASES[0]);
    for (name, value) in [(urtick_sys::RELEASE_VARIABLE, release.name), api::EVERY_DEVICE] {
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var(name, value) };
    }
    api::load(std::path::absolute(adapter)?.as_os_str(), release).map_err(Error::msg)?;
    println!(
        "{}",
        urtick_bench::soak::run(commands, Duration::from_secs(seconds)).map_err(Error::msg)?
    );
    Ok(())
}
