//! The `urtick` command, as a user runs it.

#[path = "../common/mod.rs"]
mod common;
mod devices;
mod diff;
mod doctor;
mod filters;
mod install;
mod ranks;
mod reports;
mod run;
mod timers;
mod tracing;

use std::process::Command;

use common::{succeeds, urtick};

/// The command's own path, for the tests that start it from a shell or as the program of `urtick
/// run`.
const URTICK: &str = env!("CARGO_BIN_EXE_urtick");

#[test]
fn completions_know_the_commands() {
    let completions = succeeds(urtick(0).args(["completions", "bash"])).stdout;
    let complete =
        "COMP_WORDS=(urtick rep) COMP_CWORD=1; _urtick urtick rep urtick; echo $COMPREPLY";
    let script = format!("{completions}\n{complete}");
    assert_eq!(succeeds(Command::new("bash").args(["-c", &script])).stdout, "report\n");
}

#[test]
fn the_help_begins_with_the_packages_description() {
    let help = succeeds(urtick(0).arg("--help")).stdout;
    common::assert_starts_with(&help, env!("CARGO_PKG_DESCRIPTION"));
}

#[test]
fn each_command_has_a_manual_page_with_its_flags() {
    let dir = tempfile::tempdir().unwrap();
    let pages = dir.path().join("man1");
    succeeds(urtick(0).arg("man").arg(&pages));
    let page = |name: &str| std::fs::read_to_string(pages.join(name)).unwrap();
    common::assert_contains(&page("urtick.1"), r"urtick\-doctor(1)");
    common::assert_contains(&page("urtick.1"), "share/doc/urtick");
    common::assert_contains(&page("urtick-run.1"), r"\-\-capture\-range");

    let refused = common::ends_with(1, urtick(0).arg("man").arg(pages.join("urtick.1")));
    common::assert_contains(&refused.stderr, "cannot create");
}
