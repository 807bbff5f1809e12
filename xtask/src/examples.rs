//! Compiles SYCL programs with the stock compiler.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::command::run;
use crate::sdk::{HIP_VERSIONS, Sdk};
use crate::{releases, workspace};

/// The oldest architecture that CUDA 13 drives. The binaries carry PTX, which newer GPUs compile.
pub const DEFAULT_ARCH: &str = "sm_75";

/// The programs that have no kernels.
const HOST_ONLY_SOURCES: [&str; 2] = ["examples/transfers.cpp", "tests/newest/newest.cpp"];

/// The programs that oneAPI 2025.2's compiler builds too.
const OLDER_COMPILER_SOURCES: [&str; 2] = ["examples/profile.cpp", "examples/transfers.cpp"];

/// Compiles the C++ files of a folder for a GPU architecture, and returns the programs' folder.
/// For AMD, `arch` may be a list with commas.
pub fn compile_folder(sdk: &Sdk, folder: &str, arch: &str) -> Result<PathBuf> {
    let sources = files_of_type(folder, "cpp")?;
    Build::new(sdk, arch, sycl_flags(sdk, arch)).compile_outdated(&sources)
}

/// Compiles some of the examples with the compiler of oneAPI 2025.2, and returns their folder.
pub fn compile_with_older_compiler(sdk: &Sdk, arch: &str) -> Result<PathBuf> {
    let flags = sycl_flags(sdk, arch);
    let compiler = sdk.older_oneapi().join("bin/icpx");
    let build = Build { compiler, ..Build::new(sdk, &format!("2025.2-{arch}"), flags) };
    build.compile_outdated(&OLDER_COMPILER_SOURCES.map(|source| workspace().join(source)))
}

/// Compiles the programs with planted faults as a release build with debug info, and returns their
/// folder.
pub fn compile_planted(sdk: &Sdk) -> Result<PathBuf> {
    let sources = files_of_type("tests/planted", "cpp")?;
    let mut flags = sycl_flags(sdk, DEFAULT_ARCH);
    flags.extend(["-g", "-DNDEBUG", "-Wl,--build-id=sha1"].map(String::from));
    Build::new(sdk, "planted", flags).compile_outdated(&sources)
}

/// Compiles the programs that have no kernels against the libsycl of a version of oneAPI, and
/// returns their folder. No compiler after 2025.3 is packaged, but to host code SYCL is only a library.
pub fn compile_host_only(sdk: &Sdk, version: &str) -> Result<PathBuf> {
    let prefix = sdk.release(version);
    let flags = vec![
        "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING".into(),
        // SYCL's own headers use what they deprecate.
        "-Wno-deprecated-declarations".into(),
        format!("-isystem{}", prefix.join("include").display()),
        releases::find_libsycl(&prefix)?.display().to_string(),
        "-Wl,--allow-shlib-undefined,--enable-new-dtags".into(),
    ];
    let sources = HOST_ONLY_SOURCES.map(|source| workspace().join(source));
    Build::new(sdk, version, flags).compile_outdated(&sources)
}

/// The flags that compile SYCL for a GPU architecture.
pub fn sycl_flags(sdk: &Sdk, arch: &str) -> Vec<String> {
    if arch.starts_with("gfx") {
        let bitcode = sdk.hip(HIP_VERSIONS[0]).join("lib/amdgcn/bitcode");
        let targets: Vec<_> = arch.split(',').map(|arch| format!("amd_gpu_{arch}")).collect();
        vec![
            "-fsycl".into(),
            format!("-fsycl-targets={}", targets.join(",")),
            format!("--rocm-device-lib-path={}", bitcode.display()),
            // HIP before 6.2 refuses the default version, 6.
            "-mcode-object-version=5".into(),
        ]
    } else {
        vec![
            "-fsycl".into(),
            "-fsycl-targets=nvptx64-nvidia-cuda".into(),
            "-Xsycl-target-backend".into(),
            format!("--cuda-gpu-arch={arch}"),
            format!("--cuda-path={}", sdk.cuda().display()),
            "-Wno-unknown-cuda-version".into(),
        ]
    }
}

/// One set of compiler flags, and the folder for the programs that are built with it.
struct Build {
    compiler: PathBuf,
    flags: Vec<String>,
    folder: PathBuf,
}

impl Build {
    fn new(sdk: &Sdk, name: &str, flags: Vec<String>) -> Self {
        let compiler = sdk.oneapi().join("bin/icpx");
        let folder = workspace().join("target/sycl").join(name);
        Self { compiler, flags, folder }
    }

    /// Compiles the sources whose programs are out of date, with a thread for each processor.
    /// Returns the programs' folder.
    fn compile_outdated(self, sources: &[PathBuf]) -> Result<PathBuf> {
        fs::create_dir_all(&self.folder)?;
        let processors = thread::available_parallelism()?.get();
        let sources_per_thread = sources.len().div_ceil(processors).max(1);
        thread::scope(|scope| -> Result<()> {
            let mut threads = Vec::new();
            for chunk in sources.chunks(sources_per_thread) {
                threads.push(scope.spawn(|| self.compile_in_turn(chunk)));
            }
            for thread in threads {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            }
            Ok(())
        })?;
        Ok(self.folder)
    }

    fn compile_in_turn(&self, sources: &[PathBuf]) -> Result<()> {
        for source in sources {
            let program = self.folder.join(source.file_stem().context("a source has no name")?);
            if is_outdated(&program, source)? {
                eprintln!("compiling {}", source.display());
                run(Command::new(&self.compiler)
                    .args(["-O2", "-Wall", "-Werror"])
                    .arg(source)
                    .args(&self.flags)
                    .arg("-o")
                    .arg(&program))?;
            }
        }
        Ok(())
    }
}

/// Whether a program is missing, or older than its source or one of the examples' headers.
fn is_outdated(program: &Path, source: &Path) -> Result<bool> {
    let mut inputs = files_of_type("examples", "hpp")?;
    inputs.push(source.into());
    Ok(inputs.iter().any(|input| modified(program) < modified(input)))
}

/// The files with an extension in a folder of the workspace.
fn files_of_type(folder: &str, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(workspace().join(folder))? {
        let path = entry?.path();
        if path.extension().is_some_and(|found| found == extension) {
            files.push(path);
        }
    }
    Ok(files)
}

/// When a file was last changed. A missing file gives `None`, which is less than any time.
pub fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
