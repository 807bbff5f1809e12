//! Compiles the SYCL examples with the stock compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;

use crate::sdk::Sdk;

/// The oldest architecture that CUDA 13 drives. The images carry PTX, which newer GPUs compile.
pub const DEFAULT_ARCH: &str = "sm_75";

/// Compiles the programs that are out of date, and returns the folder that holds them all.
pub fn compile(sdk: &Sdk, arch: &str) -> Result<PathBuf> {
    let sources = crate::workspace().join("examples");
    let programs = crate::workspace().join("target/sycl").join(arch);
    fs::create_dir_all(&programs)?;
    let shared = modified(&sources.join("common.hpp"));
    for entry in fs::read_dir(&sources)? {
        let source = entry?.path();
        let program = programs.join(source.file_stem().unwrap_or_default());
        let is_program = source.extension().is_some_and(|extension| extension == "cpp");
        if is_program && modified(&program) < modified(&source).max(shared) {
            eprintln!("compiling {}", source.display());
            crate::run(
                Command::new(sdk.oneapi().join("bin/icpx"))
                    .args(["-O2", "-Wall", "-Werror", "-Wno-unknown-cuda-version", "-fsycl"])
                    .args(["-fsycl-targets=nvptx64-nvidia-cuda", "-Xsycl-target-backend"])
                    .arg(format!("--cuda-gpu-arch={arch}"))
                    .arg(format!("--cuda-path={}", sdk.cuda().display()))
                    .arg(&source)
                    .arg("-o")
                    .arg(&program),
            )?;
        }
    }
    Ok(programs)
}

fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}
