//! Where the tests find what was built or installed for them.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

// The adapters' file names.
pub const CUDA: &str = "libur_adapter_cuda.so.0";
pub const HIP: &str = "libur_adapter_hip.so.0";
pub const HOST: &str = "libur_adapter_native_cpu.so.0";

/// A trace of version 1, with graphs.
pub const STORED_TRACE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/api/trace/tests/v1.urtrace");
/// A trace of version 2, with libraries' work, paging and upper bounds.
pub const STORED_V2_TRACE: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/api/trace/tests/v2.urtrace");

pub fn adapter(file: &str) -> PathBuf {
    Path::new(env!("URTICK_ADAPTERS")).join(file)
}

/// A folder under `target`, which outlives the test run.
pub fn scratch() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

/// The folder that `cargo xtask e2e` names in a variable.
pub fn folder(variable: &str) -> PathBuf {
    env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// Makes a test program do one job in place of its tests. Each program says what the value is.
pub const JOB_VARIABLE: &str = "URTICK_TEST_JOB";

/// The running test program, which many tests start again as a child with a job.
pub fn this_program() -> PathBuf {
    env::current_exe().unwrap()
}

/// The library of the package `urtick-standin-<name>`.
pub fn standin(name: &str) -> PathBuf {
    this_program().with_file_name(format!("liburtick_standin_{name}.so"))
}

/// A folder for `LD_LIBRARY_PATH`, in which `library` has the file name `alias`.
pub fn alias_dir(library: &Path, alias: &str) -> PathBuf {
    let dir = library.with_extension(format!("as-{alias}"));
    fs::create_dir_all(&dir).unwrap();
    // The link is relative, so that it holds when the target folder is moved.
    let target = Path::new("..").join(library.file_name().unwrap());
    if let Err(error) = symlink(target, dir.join(alias)) {
        // Another test may have been first.
        assert_eq!(error.kind(), ErrorKind::AlreadyExists, "{error}");
    }
    dir
}

/// A folder for `LD_LIBRARY_PATH`, in which the CUDA stand-in is `libcuda.so.1`.
pub fn standin_cuda_dir() -> PathBuf {
    alias_dir(&standin("cuda"), "libcuda.so.1")
}

/// The CUPTI stand-in, under the file name by which the adapter knows CUPTI.
pub fn standin_cupti() -> PathBuf {
    alias_dir(&standin("cupti"), "libcupti.so").join("libcupti.so")
}

/// The setting that keeps the adapter from the machine's CUPTI, which cannot work with the stand-in
/// driver.
pub const NO_CUPTI: (&str, &str) = ("URTICK_CUPTI", "/nonexistent/libcupti.so");

/// The environment in which the CUDA stand-in is a driver for CUDA 13, with its CUPTI.
pub fn with_standin_cupti() -> [(&'static str, OsString); 2] {
    [("URTICK_CUPTI", standin_cupti().into()), ("STANDIN_CUDA_VERSION", "13000".into())]
}

/// An installation of AMD's HIP runtime.
#[derive(Clone)]
pub struct HipRuntime {
    pub prefix: PathBuf,
    pub version: String,
}

impl HipRuntime {
    /// Those that `cargo xtask e2e` has installed, newest first. Otherwise there are none.
    pub fn installed() -> Vec<Self> {
        let Some(prefixes) = env::var_os("URTICK_TEST_HIP") else { return Vec::new() };
        env::split_paths(&prefixes).map(Self::in_prefix).collect()
    }

    fn in_prefix(prefix: PathBuf) -> Self {
        let name = prefix.file_name().unwrap().to_str().unwrap();
        let version = name.strip_prefix("hip-").expect("the folder is hip-<version>").to_owned();
        Self { prefix, version }
    }

    pub fn library_dirs(&self) -> Vec<PathBuf> {
        vec![self.prefix.join("lib"), folder("URTICK_TEST_ONEAPI").join("lib")]
    }

    /// The environment in which this runtime runs over the HSA stand-in.
    pub fn environment(&self) -> Vec<(&'static str, OsString)> {
        vec![
            ("LD_PRELOAD", standin("hsa").into()),
            ("LD_LIBRARY_PATH", env::join_paths(self.library_dirs()).unwrap()),
            ("STANDIN_HSA_HIP", self.version.clone().into()),
        ]
    }
}
