//! The checks that `cargo test` and clippy do not make: shuttle, the sanitizers, Python's linters.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::command::{cargo, run, succeeds};
use crate::sdk::Sdk;
use crate::workspace;

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// The nightly is pinned, because Miri of November 2026 refuses the type of pointer that
/// parking_lot passes to `futex`.
const NIGHTLY: &str = "nightly-2026-05-20";

/// Lints and runs the runtime's simulation with shuttle's threads and locks.
pub fn shuttle() -> Result<()> {
    const SIMULATION: [&str; 5] = ["--locked", "-p", "urtick-runtime", "--test", "sim"];
    let shuttle_cargo = || with_own_build(cargo(&workspace()), "shuttle", "--cfg shuttle");
    run(shuttle_cargo().arg("clippy").args(SIMULATION).args(["--", "-D", "warnings"]))?;
    run(shuttle_cargo().arg("test").args(SIMULATION))
}

/// Runs ruff and mypy on the tests' Python scripts.
pub fn python(sdk: &Sdk) -> Result<()> {
    for tool_and_options in [
        "ruff check --no-cache",
        "ruff format --no-cache --check",
        "mypy --strict --ignore-missing-imports --follow-imports=skip --cache-dir=/dev/null",
    ] {
        run(Command::new(sdk.python_interpreter())
            .current_dir(workspace())
            .arg("-m")
            .args(tool_and_options.split(' '))
            .arg("tests/tools"))?;
    }
    Ok(())
}

/// Runs Miri on the handles, and the sanitizers on the conformance suite.
pub fn sanitize() -> Result<()> {
    ensure!(
        succeeds(nightly_cargo().args(["miri", "--version"])),
        "this needs a nightly toolchain: rustup toolchain install {NIGHTLY} -c miri -c rust-src"
    );
    miri()?;
    for sanitizer in ["address", "thread"] {
        for filter in ["host-2026.2::", "cuda-standin-fine::"] {
            conformance_under(sanitizer, filter)?;
        }
    }
    Ok(())
}

fn miri() -> Result<()> {
    let flags = "-Zmiri-disable-isolation -Zmiri-ignore-leaks -Zmiri-permissive-provenance";
    run(with_own_build(nightly_cargo(), "miri", "")
        .args(["miri", "test", "-p", "urtick-ffi", "-p", "urtick-bench"])
        .args(["--lib", "--test", "handles"])
        .env("MIRIFLAGS", flags))
}

/// Runs the conformance cases whose names contain `filter` under a sanitizer.
fn conformance_under(sanitizer: &str, filter: &str) -> Result<()> {
    // `-rdynamic` lets the adapters find the sanitizer's runtime in the program that loads them.
    let rustflags = format!("-Zsanitizer={sanitizer} -Clink-arg=-rdynamic");
    run(with_own_build(nightly_cargo(), sanitizer, &rustflags)
        .args(["test", "--target", TARGET, "--test", "conformance", "--", filter])
        // Without its own build of `std`, the thread sanitizer sees none of the locks in it.
        .env("CARGO_UNSTABLE_BUILD_STD", "std")
        .env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1")
        .env("TSAN_OPTIONS", "halt_on_error=1:allocator_may_return_null=1"))
}

/// The nightly's cargo, through rustup's proxy on the `PATH`.
fn nightly_cargo() -> Command {
    let mut command = Command::new("cargo");
    command.current_dir(workspace()).arg(format!("+{NIGHTLY}"));
    command
}

/// Gives cargo other compiler flags, and a folder under `target` to go with them. In the usual
/// folder, changing the flags would rebuild everything each time.
fn with_own_build(mut cargo: Command, folder: &str, rustflags: &str) -> Command {
    cargo
        .env_remove("RUSTUP_TOOLCHAIN")
        .env_remove("RUSTC")
        .env("CARGO_TARGET_DIR", workspace().join("target").join(folder))
        .env("RUSTFLAGS", rustflags);
    cargo
}
