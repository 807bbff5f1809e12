//! Runs the suite on one adapter library. It needs no Rust, and no oneAPI.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, ValueEnum};
use urtick_conformance::{Target, expectations};

/// Tests a Unified Runtime adapter for oneAPI 2025.3 through its C ABI
#[derive(Parser)]
#[command(name = "urtick-conformance", version)]
struct Options {
    /// The adapter: a libur_adapter_*.so file
    adapter: PathBuf,
    /// Expect the failures that are known for another's adapter
    #[arg(long)]
    expect: Option<Known>,
    /// Arguments as for `cargo test`, such as a filter or --list
    #[arg(last = true)]
    harness: Vec<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Known {
    /// The CUDA adapter of oneapi-src/unified-runtime at 8826ea805
    UpstreamCuda,
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    let Options { adapter, expect, harness } = Options::parse();
    let mut target = match adapter.canonicalize() {
        Ok(library) => Target::new("adapter", library),
        Err(cause) => {
            eprintln!("urtick-conformance: cannot open {adapter:?}: {cause}");
            return ExitCode::from(2);
        }
    };
    if let Some(Known::UpstreamCuda) = expect {
        target.expected_failures = expectations::UPSTREAM_CUDA;
    }
    let name = "urtick-conformance ADAPTER --".to_owned();
    let mut arguments = libtest_mimic::Arguments::from_iter([name].into_iter().chain(harness));
    arguments.test_threads = Some(1);
    libtest_mimic::run(&arguments, target.trials()).exit_code()
}
