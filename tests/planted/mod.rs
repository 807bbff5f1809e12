//! SYCL programs with planted faults, which the report has to name with their lines.
//!
//! `cargo xtask e2e` compiles the programs of this folder as a release build with debug info.

mod host_gap;
mod sites;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::common::{self, folder};

/// The program that was compiled from `<name>.cpp`.
fn program(name: &str) -> PathBuf {
    folder("URTICK_TEST_PLANTED").join(name)
}

/// `urtick run` of a program, with a fine trace into the folder `trace`.
fn traced(program: &Path, trace: &Path) -> Command {
    let mut command = common::urtick_with_oneapi(1);
    command.args(["run", "--trace", "fine", "-o"]).arg(trace).arg("--").arg(program);
    command
}

pub fn tests() -> Vec<(&'static str, fn())> {
    [host_gap::tests(), sites::tests()].concat()
}
