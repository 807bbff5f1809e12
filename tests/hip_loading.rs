//! HIP installations that cannot work, or lack something, each as a tiny C library.

mod common;

use std::fs;
use std::path::{Path, PathBuf};

use common::{assert_contains, assert_starts_with, succeeds, succeeds_quietly, urtick};

macro_rules! list_required_functions {
    (required { $($name:ident $_parameters:tt;)* } optional $_optional:tt) => {
        const REQUIRED_FUNCTIONS: &[&str] = &[$(stringify!($name)),*];
    };
}
urtick_hip::hip_functions!(list_required_functions);

/// A HIP library with one device, the functions that the adapter requires, and no optional
/// function.
struct FakeHip {
    /// The minor version is always 2.
    major_version: u32,
    init_result: u32,
    missing_function: Option<&'static str>,
}

const WORKING: FakeHip = FakeHip { major_version: 6, init_result: 0, missing_function: None };

impl FakeHip {
    fn definition(&self, function: &str) -> String {
        let parameters_and_body = match function {
            "hipRuntimeGetVersion" => {
                format!("(int *version) {{ *version = {}0231921; return 0; }}", self.major_version)
            }
            "hipInit" => format!("() {{ return {}; }}", self.init_result),
            "hipGetDeviceCount" => "(int *count) { *count = 1; return 0; }".into(),
            _ => "() { return 0; }".into(),
        };
        format!("int {function}{parameters_and_body}\n")
    }

    fn compile_into(&self, dir: &Path) -> PathBuf {
        let functions =
            REQUIRED_FUNCTIONS.iter().filter(|&&function| Some(function) != self.missing_function);
        let source: String = functions.map(|function| self.definition(function)).collect();
        let library = format!("libamdhip64.so.{}", self.major_version);
        common::compile_c(dir, &library, &source, &["-shared", &format!("-Wl,-soname,{library}")])
    }

    /// What `urtick doctor` prints for this HIP.
    fn diagnosis(&self) -> String {
        let dir = tempfile::tempdir_in(common::scratch()).unwrap();
        let library = self.compile_into(dir.path());
        let output = urtick(0).arg("doctor").env("LD_PRELOAD", library).output().unwrap();
        let words: Vec<_> = str::from_utf8(&output.stdout).unwrap().split_whitespace().collect();
        words.join(" ")
    }

    /// The line that `urtick devices` prints for this HIP. The other back ends must be unharmed.
    fn listing(&self) -> String {
        let dir = tempfile::tempdir_in(common::scratch()).unwrap();
        let library = self.compile_into(dir.path());
        // The adapter prefers a HIP that is in the process to any that is installed.
        let listed = succeeds_quietly(urtick(1).arg("devices").env("LD_PRELOAD", library));
        assert_contains(&listed, "cuda: CUDA");
        assert_contains(&listed, "\nhost: urtick");
        listed.lines().find(|line| line.starts_with("hip: ")).unwrap().into()
    }
}

#[test]
fn hip_5_is_too_old() {
    let missing_function = Some("hipGetDevicePropertiesR0600");
    let listing = FakeHip { major_version: 5, missing_function, ..WORKING }.listing();
    assert_eq!(listing, "hip: none (HIP 5.2 is installed, and urtick needs 6.0 or later)");
}

#[test]
fn hip_6_and_7_need_no_optional_function() {
    assert_eq!(FakeHip { major_version: 6, ..WORKING }.listing(), "hip: HIP 6.2");
    assert_eq!(FakeHip { major_version: 7, ..WORKING }.listing(), "hip: HIP 7.2");
}

#[test]
fn a_trace_gets_markers_if_the_tracer_hook_is_missing_or_of_an_unknown_layout() {
    let without_hook = WORKING.diagnosis();
    assert_contains(&without_hook, "hip: a fine trace gets markers");
    assert_contains(&without_hook, "this HIP has no hipRegisterTracerCallback");
    let too_new = FakeHip { major_version: 7, ..WORKING }.diagnosis();
    assert_contains(&too_new, "the tracer hook of HIP 6.0 to 7.1, and this is HIP 7.2");
}

#[test]
fn both_codes_for_no_device_mean_no_platform() {
    const NO_DEVICE: u32 = 100;
    const INVALID_DEVICE: u32 = 101;
    for init_result in [NO_DEVICE, INVALID_DEVICE] {
        let listing = FakeHip { init_result, ..WORKING }.listing();
        assert_starts_with(&listing, "hip: none (no usable AMD GPU: hipInit failed");
        assert_contains(&listing, &format!("({init_result})"));
    }
}

#[test]
fn a_missing_function_is_named() {
    let listing = FakeHip { missing_function: Some("hipEventQuery"), ..WORKING }.listing();
    assert_starts_with(&listing, "hip: none (HIP 6.2 lacks a function");
    assert_contains(&listing, "hipEventQuery");
}

#[test]
fn the_users_folders_decide_between_installations_and_not_their_versions() {
    let installation = |major_version| {
        let prefix = tempfile::tempdir_in(common::scratch()).unwrap();
        let lib = prefix.path().join("lib");
        fs::create_dir(&lib).unwrap();
        FakeHip { major_version, ..WORKING }.compile_into(&lib);
        (prefix, lib)
    };
    let (_rocm_5, lib_5) = installation(5);
    let (rocm_6, lib_6) = installation(6);
    let (rocm_7, lib_7) = installation(7);

    for (library_path, rocm_path, chosen) in [
        (vec![&lib_6], rocm_7.path(), "6.2"),
        (vec![&lib_6, &lib_7], Path::new(""), "6.2"),
        (vec![&lib_7, &lib_6], rocm_6.path(), "7.2"),
        (vec![], rocm_6.path(), "6.2"),
        (vec![&lib_5], rocm_7.path(), "7.2"),
    ] {
        let library_path = std::env::join_paths(library_path).unwrap();
        let mut command = urtick(0);
        command.arg("devices").env("LD_LIBRARY_PATH", library_path).env("ROCM_PATH", rocm_path);
        assert_contains(&succeeds(&mut command).stdout, &format!("hip: HIP {chosen}\n"));
    }
}
