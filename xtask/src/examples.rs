//! Compiles SYCL programs with the stock compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;

use crate::sdk::{HIP_VERSIONS, Sdk};

/// The oldest architecture that CUDA 13 drives. The images carry PTX, which newer GPUs compile.
pub const DEFAULT_ARCH: &str = "sm_75";

/// Compiles those of the programs in `folder` that are out of date, and returns where they are.
pub fn compile(sdk: &Sdk, folder: &str, arch: &str) -> Result<PathBuf> {
    let programs = crate::workspace().join("target/sycl").join(arch);
    fs::create_dir_all(&programs)?;
    let shared = modified(&crate::workspace().join("examples/common.hpp"));
    for entry in fs::read_dir(crate::workspace().join(folder))? {
        let source = entry?.path();
        let program = programs.join(source.file_stem().unwrap_or_default());
        let is_program = source.extension().is_some_and(|extension| extension == "cpp");
        if is_program && modified(&program) < modified(&source).max(shared) {
            eprintln!("compiling {}", source.display());
            crate::run(
                Command::new(sdk.oneapi().join("bin/icpx"))
                    .args(["-O2", "-Wall", "-Werror", "-fsycl"])
                    .args(target_flags(sdk, arch))
                    .arg(&source)
                    .arg("-o")
                    .arg(&program),
            )?;
        }
    }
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
