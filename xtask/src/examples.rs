//! Compiles SYCL programs with the stock compiler.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::sdk::{HIP_VERSIONS, Sdk};

/// The oldest architecture that CUDA 13 drives. The images carry PTX, which newer GPUs compile.
pub const DEFAULT_ARCH: &str = "sm_75";

/// Compiles those of the programs in `folder` that are out of date, and returns where they are.
pub fn compile(sdk: &Sdk, folder: &str, arch: &str) -> Result<PathBuf> {
    let flags = [vec!["-fsycl".into()], target_flags(sdk, arch)].concat();
    let sources = fs::read_dir(crate::workspace().join(folder))?.map(|entry| Ok(entry?.path()));
    build(sdk, sources.collect::<Result<_>>()?, arch, &flags)
}

/// Likewise for the programs without kernels, against the libsycl of a version of oneAPI. No later
/// compiler is packaged, but to host code SYCL is only a library.
pub fn compile_for(sdk: &Sdk, version: &str) -> Result<PathBuf> {
    let prefix = sdk.release(version);
    let is_libsycl = |path: &PathBuf| path.with_extension("").ends_with("libsycl.so");
    let mut libraries = fs::read_dir(prefix.join("lib"))?.flatten().map(|entry| entry.path());
    let flags = [
        "-DSYCL_DISABLE_FSYCL_SYCLHPP_WARNING".into(),
        // Its own headers use what they deprecate.
        "-Wno-deprecated-declarations".into(),
        format!("-isystem{}", prefix.join("include").display()),
        libraries.find(is_libsycl).context("there is no libsycl")?.display().to_string(),
        "-Wl,--allow-shlib-undefined,--enable-new-dtags".into(),
    ];
    let sources = ["examples/transfers.cpp", "tests/newest/newest.cpp"];
    build(sdk, sources.map(|it| crate::workspace().join(it)).into(), version, &flags)
}

fn build(sdk: &Sdk, sources: Vec<PathBuf>, folder: &str, flags: &[String]) -> Result<PathBuf> {
    let programs = crate::workspace().join("target/sycl").join(folder);
    fs::create_dir_all(&programs)?;
    let shared = modified(&crate::workspace().join("examples/common.hpp"));
    let compile = |source: &PathBuf| -> Result<()> {
        let program = programs.join(source.file_stem().unwrap_or_default());
        let is_program = source.extension().is_some_and(|extension| extension == "cpp");
        if is_program && modified(&program) < modified(source).max(shared) {
            eprintln!("compiling {}", source.display());
            let mut compiler = Command::new(sdk.oneapi().join("bin/icpx"));
            crate::run(
                compiler
                    .args(["-O2", "-Wall", "-Werror"])
                    .arg(source)
                    .args(flags)
                    .arg("-o")
                    .arg(&program),
            )?;
        }
        Ok(())
    };
    let share = sources.len().div_ceil(thread::available_parallelism()?.get()).max(1);
    thread::scope(|scope| {
        let each =
            sources.chunks(share).map(|some| scope.spawn(|| some.iter().try_for_each(compile)));
        let all = Vec::from_iter(each);
        all.into_iter().try_for_each(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })?;
    Ok(programs)
}

fn target_flags(sdk: &Sdk, arch: &str) -> Vec<String> {
    if arch.starts_with("gfx") {
        let bitcode = sdk.hip(HIP_VERSIONS[0]).join("lib/amdgcn/bitcode");
        vec![
            format!("-fsycl-targets=amd_gpu_{arch}"),
            format!("--rocm-device-lib-path={}", bitcode.display()),
            // HIP before 6.2 refuses the default, 6.
            "-mcode-object-version=5".into(),
        ]
    } else {
        vec![
            "-fsycl-targets=nvptx64-nvidia-cuda".into(),
            "-Xsycl-target-backend".into(),
            format!("--cuda-gpu-arch={arch}"),
            format!("--cuda-path={}", sdk.cuda().display()),
            "-Wno-unknown-cuda-version".into(),
        ]
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
