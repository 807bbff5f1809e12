//! HIP installations that cannot work, or lack something, as tiny C libraries.

mod common;

use std::fs;
use std::process::Command;

use common::{ends_with, urtick};

macro_rules! names {
    (required { $($name:ident $_parameters:tt;)* } optional $_optional:tt) => {
        const REQUIRED: &[&str] = &[$(stringify!($name)),*];
    };
}
urtick_hip::hip_functions!(names);

/// What `urtick devices` says of a HIP that has every required function but `missing`, no optional
/// one, and one device. `hipInit` gives `init`.
fn listed(major: u32, init: u32, missing: &str) -> String {
    let body = |name: &str| match name {
        "hipRuntimeGetVersion" => {
            format!("(int *version) {{ *version = {major}0231921; return 0; }}")
        }
        "hipInit" => format!("() {{ return {init}; }}"),
        "hipGetDeviceCount" => "(int *count) { *count = 1; return 0; }".into(),
        _ => "() { return 0; }".into(),
    };
    let functions = REQUIRED.iter().filter(|&&name| name != missing);
    let source: String = functions.map(|name| format!("int {name}{}\n", body(name))).collect();
    let dir = tempfile::tempdir_in(common::scratch()).unwrap();
    fs::write(dir.path().join("hip.c"), source).unwrap();
    let library = format!("libamdhip64.so.{major}");
    let soname = format!("-Wl,-soname,{library}");
    // Rust links with `cc`, so it is there.
    ends_with(
        0,
        Command::new("cc")
            .current_dir(&dir)
            .args(["-shared", "-fPIC", "hip.c", &soname, "-o", &library]),
    );

    // A copy that is in the process comes before any that is installed.
    let (out, err) =
        ends_with(0, urtick(1).arg("devices").env("LD_PRELOAD", dir.path().join(library)));
    assert!(
        out.contains("cuda: CUDA") && out.contains("\nhost: urtick") && err.is_empty(),
        "{out}{err}"
    );
    out.lines().find(|line| line.starts_with("hip: ")).unwrap().into()
}

#[test]
fn hip_5_is_too_old() {
    let expected = "hip: none (HIP 5.2 is installed, and urtick needs 6.0 or later)";
    assert_eq!(listed(5, 0, "hipGetDevicePropertiesR0600"), expected);
}

#[test]
fn hip_6_and_7_need_no_optional_function() {
    assert_eq!([6, 7].map(|major| listed(major, 0, "")), ["hip: HIP 6.2", "hip: HIP 7.2"]);
}

#[test]
fn both_codes_for_no_device_mean_no_platform() {
    for code in [100, 101] {
        let line = listed(6, code, "");
        assert!(
            line.starts_with("hip: none (no usable AMD GPU: hipInit failed")
                && line.contains(&format!("({code})")),
            "{line}"
        );
    }
}

#[test]
fn a_missing_function_is_named() {
    let line = listed(6, 0, "hipEventQuery");
    assert!(
        line.starts_with("hip: none (HIP 6.2 lacks a function") && line.contains("hipEventQuery"),
        "{line}"
    );
}
