//! The checks that need a build of their own.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::sdk::Sdk;
use crate::{run, workspace};

const TARGET: &str = "x86_64-unknown-linux-gnu";
/// Miri of November 2026 refuses the type of pointer that parking_lot passes to `futex`.
const NIGHTLY: &str = "nightly-2026-05-20";

/// Cargo, with a target folder for one kind of build.
fn cargo(program: &str, kind: &str, flags: &str, arguments: &str) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(workspace())
        .args(arguments.split(' '))
        .env_remove("RUSTUP_TOOLCHAIN")
        .env_remove("RUSTC");
    command.env("CARGO_TARGET_DIR", workspace().join("target").join(kind)).env("RUSTFLAGS", flags);
    command
}

pub fn shuttle() -> Result<()> {
    let shuttle = |arguments| run(&mut cargo(env!("CARGO"), "shuttle", "--cfg shuttle", arguments));
    shuttle("clippy --locked -p urtick-runtime --test sim -- -D warnings")?;
    shuttle("test --locked -p urtick-runtime --test sim")
}

pub fn python(sdk: &Sdk) -> Result<()> {
    for arguments in [
        "ruff check --no-cache",
        "ruff format --no-cache --check",
        "mypy --strict --ignore-missing-imports --follow-imports=skip --cache-dir=/dev/null",
    ] {
        run(Command::new(sdk.python().join("bin/python"))
            .current_dir(workspace())
            .arg("-m")
            .args(arguments.split(' '))
            .arg("tests/tools"))?;
    }
    Ok(())
}

/// Miri on the handles, and the sanitizers on the conformance suite.
pub fn sanitize() -> Result<()> {
    let has_miri = Command::new("cargo")
        .args([&format!("+{NIGHTLY}"), "miri", "--version"])
        .output()
        .is_ok_and(|it| it.status.success());
    ensure!(
        has_miri,
        "this needs a nightly toolchain: rustup toolchain install {NIGHTLY} -c miri -c rust-src"
    );
    let mut miri = cargo(
        "cargo",
        "miri",
        "",
        &format!("+{NIGHTLY} miri test -p urtick-ffi -p urtick-bench --lib --test handles"),
    );
    run(miri.env(
        "MIRIFLAGS",
        "-Zmiri-disable-isolation -Zmiri-ignore-leaks -Zmiri-permissive-provenance",
    ))?;
    for sanitizer in ["address", "thread"] {
        // Without its own build of `std`, the thread sanitizer sees none of its locks.
        for filter in ["host-2026.2::", "cuda-standin-fine::"] {
            let mut tests = cargo(
                "cargo",
                sanitizer,
                // The adapters find the sanitizer in the program that loads them.
                &format!("-Zsanitizer={sanitizer} -Clink-arg=-rdynamic"),
                &format!("+{NIGHTLY} test --target {TARGET} --test conformance -- {filter}"),
            );
            tests
                .env("CARGO_UNSTABLE_BUILD_STD", "std")
                // To recognise a loader, all of the caller's constants are read, and the gaps between.
                .env("ASAN_OPTIONS", "detect_leaks=0:allocator_may_return_null=1:report_globals=0");
            run(tests.env("TSAN_OPTIONS", "halt_on_error=1:allocator_may_return_null=1"))?;
        }
    }
    Ok(())
}
