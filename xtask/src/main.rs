//! The project's chores: `cargo xtask --help`.

mod bindings;
mod examples;
mod sdk;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Parser;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Install oneAPI, the CUDA tools, HIP and libclang, and print where they are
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
    /// Run the end-to-end tests, on the real libsycl, loader and HIP runtime
    E2e,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let sdk = sdk::Sdk::install()?;
    match task {
        Task::Sdk => println!("{}", sdk.root().display()),
        Task::Bindings { check } => bindings::generate(&sdk, check)?,
        Task::Examples { arch } => {
            println!("{}", examples::compile(&sdk, "examples", &arch)?.display())
        }
        Task::E2e => run(Command::new(env!("CARGO"))
            .current_dir(workspace())
            .args(["test", "--workspace", "--test", "sycl", "--test", "hip"])
            .env("URTICK_TEST_ONEAPI", sdk.oneapi())
            .env(
                "URTICK_TEST_EXAMPLES",
                examples::compile(&sdk, "examples", examples::DEFAULT_ARCH)?,
            )
            .env("URTICK_TEST_HIP", std::env::join_paths(sdk::HIP_VERSIONS.map(|it| sdk.hip(it)))?)
            .env("URTICK_TEST_GFX90A", examples::compile(&sdk, "tests", "gfx90a")?))?,
    }
    Ok(())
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
