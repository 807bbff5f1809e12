//! Where the tests find what was built for them.

// Each test program uses a part of this.
#![allow(dead_code)]

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use libtest_mimic::{Completion, Trial};

pub const CUDA: &str = "libur_adapter_cuda.so.0";
pub const HIP: &str = "libur_adapter_hip.so.0";
pub const HOST: &str = "libur_adapter_native_cpu.so.0";

pub fn adapter(file: &str) -> PathBuf {
    Path::new(env!("URTICK_ADAPTERS")).join(file)
}

pub fn scratch() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

pub fn standin_cuda() -> PathBuf {
    env::current_exe().unwrap().with_file_name("liburtick_standin_cuda.so")
}

/// A folder for `LD_LIBRARY_PATH`, in which the stand-in is `libcuda.so.1`.
pub fn standin_cuda_dir() -> PathBuf {
    let dir = standin_cuda().with_extension("dir");
    fs::create_dir_all(&dir).unwrap();
    // Another test may be first.
    let _ = std::os::unix::fs::symlink(standin_cuda(), dir.join("libcuda.so.1"));
    dir
}

/// A folder that `cargo xtask e2e` names.
pub fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap().into()
}

/// The environment for the HIP runtime in `prefix`, whose name ends in its version, over the stand-in.
pub fn standin_hip(prefix: &Path) -> Vec<(&'static str, OsString)> {
    let standin = env::current_exe().unwrap().with_file_name("liburtick_standin_hsa.so");
    let libraries = [prefix, &folder("URTICK_TEST_ONEAPI")].map(|it| it.join("lib"));
    vec![
        ("LD_PRELOAD", standin.into()),
        ("LD_LIBRARY_PATH", env::join_paths(libraries).unwrap()),
        ("STANDIN_HSA_HIP", prefix.to_str().unwrap().rsplit_once("hip-").unwrap().1.into()),
    ]
}

/// Takes the user's settings out of a command's environment.
pub fn without_settings(command: &mut Command) -> &mut Command {
    let prefixes = [
        "ONEAPI_DEVICE",
        "UR_ADAPTERS",
        "URTICK_TRACE",
        "URTICK_ONEAPI",
        "URTICK_QUEUED",
        "URTICK_DURATIONS",
        "SLURM_",
        "PMI_",
        "OMPI_",
    ];
    let names = env::vars_os().map(|it| it.0).filter(|name| {
        prefixes.iter().any(|it| name.as_encoded_bytes().starts_with(it.as_bytes()))
    });
    names.fold(command, Command::env_remove)
}

/// What `urtick report --json` says.
pub fn report(path: &Path) -> serde_json::Value {
    serde_json::from_str(&ends_with(0, urtick(0).args(["report", "--json"]).arg(path)).0).unwrap()
}

/// A trial of a function that passes by returning.
pub fn trial(name: impl Into<String>, test: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        test();
        Ok(())
    })
}

/// One that stands for those that only `cargo xtask e2e` can run.
pub fn skipped(name: &str, needs: &'static str) -> Trial {
    Trial::ignorable_test(name, move || {
        Ok(Completion::ignored_with(format!("skipped: it needs {needs}; run `cargo xtask e2e`")))
    })
}

/// The command, with a cache of the tests' own and none of the user's settings. CUDA is the
/// stand-in, with this many devices, and any real AMD GPU is hidden. It traces only when told to.
pub fn urtick(cuda_devices: u32) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_urtick"));
    without_settings(&mut command);
    command.env("URTICK_TRACE", "off");
    command.env("XDG_CACHE_HOME", scratch()).env("LD_LIBRARY_PATH", standin_cuda_dir());
    command.env("STANDIN_CUDA_DEVICES", cuda_devices.to_string()).env("HIP_VISIBLE_DEVICES", "-1");
    command
}

/// Runs a command that must end with `status`, and returns its standard output and error.
#[track_caller]
pub fn ends_with(status: i32, command: &mut Command) -> (String, String) {
    let Output { status: ended, stdout, stderr } = command.output().unwrap();
    let (out, err) = (String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap());
    assert_eq!(ended.code(), Some(status), "{command:?} ended with {ended}\n{out}\n{err}");
    (out, err)
}

/// Runs trials. A target of the suite runs one case at a time, so those of several take turns.
pub fn run(mut trials: Vec<libtest_mimic::Trial>) -> std::process::ExitCode {
    trials.sort_by_cached_key(|it| it.name().rsplit("::").next().map(String::from));
    libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials).exit_code()
}
