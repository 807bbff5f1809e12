//! The project's chores: `cargo xtask --help`.

mod annotated;
mod bench_host;
mod bindings;
mod checks;
mod command;
mod conda;
mod dist;
mod e2e;
mod examples;
mod history;
mod pypi;
mod releases;
mod sdk;
mod semver;
mod try_install;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;

use crate::sdk::Sdk;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the release archive, and print where it is
    Dist(dist::Arguments),
    /// Build the wheel, and print where it is
    Wheel(dist::Arguments),
    /// Run the runtime's threads under shuttle
    Shuttle,
    /// Run Miri and the address and thread sanitizers, which need a nightly toolchain
    Sanitize,
    /// Check that the libraries' Rust API keeps all that the last release had
    Semver,
    /// Measure the host's cost of each call, in turns with the crates of another commit
    BenchHost(bench_host::Arguments),
    /// Install oneAPI and the other tools of the end-to-end tests, and print where they are
    Sdk,
    /// Generate the UR and vendor bindings from the packaged headers
    Bindings {
        /// Write nothing, and fail if the committed bindings are out of date
        #[arg(long)]
        check: bool,
    },
    /// Compile the SYCL programs in examples/, and print where they are
    Examples {
        /// The GPU architecture to compile for, such as sm_90 or gfx90a
        #[arg(long, default_value = examples::DEFAULT_ARCH)]
        arch: String,
    },
    /// Run the end-to-end tests, on the real libsycl, loaders and HIP runtime
    E2e {
        /// Arguments for the tests, such as a filter
        arguments: Vec<String>,
    },
    /// Write docs/support.md from what the adapters say
    Support,
    /// Install the last commit with cargo, an archive and a wheel, and try each with the checkout gone
    TryInstall(dist::Arguments),
    /// Run ruff and mypy
    Python,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Dist(arguments) => print_path(&dist::stage_release(arguments.arch)?.write_archive()?),
        Task::Wheel(arguments) => print_path(&dist::stage_release(arguments.arch)?.write_wheel()?),
        Task::Shuttle => checks::shuttle()?,
        Task::Sanitize => checks::sanitize()?,
        Task::Semver => semver::check()?,
        Task::BenchHost(arguments) => bench_host::compare(&arguments)?,
        Task::Sdk => print_path(Sdk::install()?.root()),
        Task::Bindings { check: true } => bindings::check(&Sdk::install()?)?,
        Task::Bindings { check: false } => bindings::write(&Sdk::install()?)?,
        Task::Examples { arch } => {
            print_path(&examples::compile_folder(&Sdk::install()?, "examples", &arch)?);
        }
        Task::E2e { arguments } => e2e::run_tests(&Sdk::install()?, &arguments)?,
        Task::Support => e2e::write_support_page(&Sdk::install()?)?,
        Task::TryInstall(arguments) => try_install::try_each_way(&Sdk::install()?, arguments.arch)?,
        Task::Python => checks::python(&Sdk::install()?)?,
    }
    Ok(())
}

/// The root of the checkout.
fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

fn print_path(path: &Path) {
    println!("{}", path.display());
}
