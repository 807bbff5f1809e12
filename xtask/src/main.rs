//! The project's chores: `cargo xtask --help`.

mod bindings;
mod checks;
mod dist;
mod examples;
mod releases;
mod sdk;

use std::env::join_paths;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the release archive, and print where it is
    Dist,
    /// Run the runtime's threads under shuttle
    Shuttle,
    /// Run Miri and the address and thread sanitizers, which need a nightly toolchain
    Sanitize,
    #[command(flatten)]
    WithSdk(SdkTask),
}

/// Those that first install the tools.
#[derive(Subcommand)]
enum SdkTask {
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

    /// Install the last commit with cargo and from an archive, and try both with the checkout gone
    TryInstall,
    /// Run ruff and mypy
    Python,
}

fn main() -> Result<()> {
    match Task::parse() {
        Task::Dist => dist::archive(&workspace(), &workspace().join("target"), "release")
            .map(|it| println!("{}", it.display())),
        Task::Shuttle => checks::shuttle(),
        Task::Sanitize => checks::sanitize(),
        Task::WithSdk(task) => with_sdk(task, sdk::Sdk::install()?),
    }
}

fn with_sdk(task: SdkTask, sdk: sdk::Sdk) -> Result<()> {
    match task {
        SdkTask::TryInstall => dist::try_out(&sdk)?,
        SdkTask::Python => checks::python(&sdk)?,
        SdkTask::Sdk => println!("{}", sdk.root().display()),
        SdkTask::Bindings { check } => bindings::generate(&sdk, check)?,
        SdkTask::Examples { arch } => {
            println!("{}", examples::compile(&sdk, "examples", &arch)?.display())
        }
        SdkTask::E2e { arguments } => {
            let newest = releases::VERSIONS[releases::VERSIONS.len() - 1];
            run(tests(&sdk, &["sycl", "hip", "releases", "support", "process", "tools"])?
                .args(["--no-fail-fast", "--"])
                .args(arguments)
                .env(
                    "URTICK_TEST_EXAMPLES",
                    examples::compile(&sdk, "examples", examples::DEFAULT_ARCH)?,
                )
                .env("URTICK_TEST_GFX90A", examples::compile(&sdk, "tests", "gfx90a")?)
                .env("URTICK_TEST_NEWEST", examples::compile_for(&sdk, newest)?))?
        }
        SdkTask::Support => run(tests(&sdk, &["support"])?.env("URTICK_TEST_WRITE", "1"))?,
    }
    Ok(())
}

/// `cargo test` for some of the programs in `tests/`, told where the tools are.
fn tests(sdk: &sdk::Sdk, names: &[&str]) -> Result<Command> {
    let mut command = Command::new(env!("CARGO"));
    command
        .current_dir(workspace())
        .args(["test", "--workspace"])
        .args(names.iter().flat_map(|name| ["--test", name]))
        .env("URTICK_TEST_ONEAPI", sdk.oneapi())
        .env("URTICK_TEST_MPI", sdk.mpi())
        .env("URTICK_TEST_PYTHON", sdk.python())
        .env("URTICK_TEST_HIP", join_paths(sdk::HIP_VERSIONS.map(|it| sdk.hip(it)))?)
        .env(
            "URTICK_TEST_RELEASES",
            join_paths(releases::VERSIONS.iter().map(|it| sdk.release(it)))?,
        )
        .env("URTICK_TEST_UNSUPPORTED", sdk.release(releases::UNSUPPORTED));
    Ok(command)
}

fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Runs a command with its output on stderr, so that stdout holds only a task's answer.
fn run(command: &mut Command) -> Result<()> {
    let status = command.stdout(std::io::stderr()).status();
    let status = status.with_context(|| format!("cannot start {command:?}"))?;
    ensure!(status.success(), "{command:?} ended with {status}");
    Ok(())
}
