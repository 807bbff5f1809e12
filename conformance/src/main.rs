//! Runs the suite on one adapter library. It needs no Rust, and no oneAPI.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::{Parser, ValueEnum};
use urtick_conformance::{Target, expectations};
use urtick_sys::{RELEASES, Release};

/// Tests a Unified Runtime adapter through its C ABI
#[derive(Parser)]
#[command(name = "urtick-conformance", version)]
struct Options {
    /// The adapter: a libur_adapter_*.so file
    adapter: PathBuf,
    /// The release of oneAPI whose tables to ask for
    #[arg(long, default_value = RELEASES[0].name, value_parser = PossibleValuesParser::new(RELEASES.iter().map(|it| it.name)))]
    release: String,
    /// Call the adapter through this libur_loader.so, in the form of that one's release
    #[arg(long, conflicts_with = "release")]
    loader: Option<PathBuf>,
    /// Have the loader load another adapter too, which makes it dispatch by handle
    #[arg(long, requires = "loader")]
    beside: Vec<PathBuf>,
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
    let Options { adapter, release, loader, beside, expect, harness } = Options::parse();
    let mut target = match adapter.canonicalize() {
        Ok(library) => Target::new("adapter", library),
        Err(cause) => {
            eprintln!("urtick-conformance: cannot open {adapter:?}: {cause}");
            return ExitCode::from(2);
        }
    };
    target.release = Release::named(&release).unwrap_or(target.release);
    target.loader = loader.map(|loader| (loader, beside));
    if let Some(Known::UpstreamCuda) = expect {
        target.expected_failures = expectations::UPSTREAM_CUDA;
    }
    let name = "urtick-conformance ADAPTER --".to_owned();
    let mut arguments = libtest_mimic::Arguments::from_iter([name].into_iter().chain(harness));
    arguments.test_threads = Some(1);
    libtest_mimic::run(&arguments, target.trials()).exit_code()
}
