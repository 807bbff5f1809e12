//! Running commands. Each function that runs one checks how it ended.

use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use super::{NO_CUPTI, folder, scratch, standin_cuda_dir};

/// The beginnings of the names of the variables that would change what a test sees.
const SETTINGS: &[&str] = &[
    "ONEAPI_DEVICE",
    "UR_",
    "SYCL_PI_",
    "PI_",
    "CUDA_LAUNCH_BLOCKING",
    "URTICK_TRACE",
    "URTICK_ONEAPI",
    "URTICK_QUEUED",
    "URTICK_ALLOCATOR",
    "URTICK_DURATIONS",
    "URTICK_TIMER",
    "URTICK_CUPTI",
    "SLURM_",
    "PMI_",
    "OMPI_",
    "I_MPI_",
    "FLUX_",
    "PALS_",
    "NVTX_",
    "KOKKOS_",
    "INTEL_LIBITT",
    "INTEL_ITT",
];

/// What a command has printed.
#[derive(Debug)]
pub struct Printed {
    pub stdout: String,
    pub stderr: String,
}

impl Printed {
    fn of(output: Output) -> Self {
        Self {
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Takes the user's settings out of a command's environment.
pub fn without_settings(command: &mut Command) -> &mut Command {
    for (name, _value) in env::vars_os() {
        if SETTINGS.iter().any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes())) {
            command.env_remove(name);
        }
    }
    command
}

/// The `urtick` command, with a cache of the tests' own and none of the user's settings. CUDA is
/// the stand-in with `cuda_devices` devices and no CUPTI, any real AMD GPU is hidden, and tracing
/// is off.
pub fn urtick(cuda_devices: u32) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_urtick"));
    without_settings(&mut command)
        .env("URTICK_TRACE", "off")
        .env("XDG_CACHE_HOME", scratch())
        .env("LD_LIBRARY_PATH", standin_cuda_dir())
        .envs([NO_CUPTI])
        .env("STANDIN_CUDA_DEVICES", cuda_devices.to_string())
        .env("HIP_VISIBLE_DEVICES", "-1");
    command
}

/// Like [`urtick`], for a program that needs the oneAPI which `cargo xtask e2e` has installed.
pub fn urtick_with_oneapi(cuda_devices: u32) -> Command {
    let libraries = [standin_cuda_dir(), folder("URTICK_TEST_ONEAPI").join("lib")];
    let mut command = urtick(cuda_devices);
    command.env("LD_LIBRARY_PATH", env::join_paths(libraries).unwrap());
    command
}

/// Compiles C `source` in `dir`, and returns the path of the output, which is called `name`. Rust
/// links with `cc`, so every machine that builds the tests has that.
#[track_caller]
pub fn compile_c(dir: &Path, name: &str, source: &str, flags: &[&str]) -> PathBuf {
    fs::write(dir.join("source.c"), source).unwrap();
    let mut compiler = Command::new("cc");
    compiler.current_dir(dir).args(["source.c", "-fPIC", "-o", name, "-L.", "-Wl,--no-as-needed"]);
    succeeds(compiler.args(flags));
    dir.join(name)
}

/// Runs a command that must exit with `code`.
#[track_caller]
pub fn ends_with(code: i32, command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let status = output.status;
    let Printed { stdout, stderr } = Printed::of(output);
    assert_eq!(status.code(), Some(code), "{command:?} ended with {status}\n{stdout}\n{stderr}");
    Printed { stdout, stderr }
}

/// Runs a command that must exit with 0.
#[track_caller]
pub fn succeeds(command: &mut Command) -> Printed {
    ends_with(0, command)
}

/// Runs a command that must exit with 0 and print no error, and returns its standard output.
#[track_caller]
pub fn succeeds_quietly(command: &mut Command) -> String {
    let printed = succeeds(command);
    assert_eq!(printed.stderr, "", "{command:?} printed an error");
    printed.stdout
}

/// Runs a command that must be ended by `signal`.
#[track_caller]
pub fn dies_of(signal: i32, command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let status = output.status;
    let printed = Printed::of(output);
    assert_eq!(status.signal(), Some(signal), "{command:?} ended with {status}\n{printed:?}");
    printed
}

/// What `urtick report --json` says of a trace.
pub fn report(trace: &Path) -> serde_json::Value {
    let json = succeeds(urtick(0).args(["report", "--json"]).arg(trace)).stdout;
    serde_json::from_str(&json).unwrap()
}
