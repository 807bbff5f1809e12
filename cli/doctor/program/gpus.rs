//! Holds the device code of a program and its libraries against the GPUs that are present.

use std::collections::BTreeSet;
use std::path::PathBuf;

use urtick_cuda::targets::{Target, parse_version};

use super::device_code::{DeviceCode, FileWithCode};
use crate::backend::BackendChoice;
use crate::doctor::Diagnosis;
use crate::doctor::drivers::gpu_platforms;
use crate::program::ProgramFile;

/// A model of GPU that is present.
#[derive(PartialEq)]
struct Gpu {
    backend: BackendChoice,
    name: String,
    /// Such as `9.0` or `gfx90a:sramecc+:xnack-`.
    architecture: String,
    /// Such as `CUDA 12.9`.
    driver: String,
}

/// How a file's code would run on a GPU.
enum Fit {
    MachineCode,
    /// The driver compiles PTX.
    Compiled,
    /// There is code for the vendor's GPUs, which does not say for which.
    Unknown,
    /// There is suitable PTX, but only a driver for this version of CUDA compiles it.
    NeedsCuda(u64, u64),
    None,
}

impl Fit {
    fn may_run(&self) -> bool {
        matches!(self, Self::MachineCode | Self::Compiled | Self::Unknown)
    }
}

pub fn check(program: &FileWithCode, libraries: &[PathBuf]) -> Vec<Diagnosis> {
    // A library that the dynamic linker has loaded but that cannot be read is the vDSO.
    let read = |path: &PathBuf| FileWithCode::of(&ProgramFile::read(path).ok()?).ok();
    let libraries: Vec<FileWithCode> = libraries.iter().filter_map(read).collect();
    let mut files: Vec<&FileWithCode> = [program].into_iter().chain(&libraries).collect();
    files.retain(|file| !file.device_code.is_empty());
    if files.is_empty() {
        return vec![Diagnosis::doubt(
            "no kernels were found in it",
            "Any that it loads or compiles while it runs are not checked.",
        )];
    }

    let gpus = present_gpus();
    let may_run = |file: &FileWithCode| gpus.iter().any(|gpu| gpu.fit(&file.device_code).may_run());
    let mut diagnoses = Vec::new();
    for file in &files {
        // A program need not use a library's kernels, unless it has no others to use.
        let is_program = file.path == program.path;
        let is_fatal = if is_program { !may_run(file) } else { !files.iter().any(|f| may_run(f)) };

        let owner = if is_program { "it".into() } else { format!("{:?}", file.path) };
        let targets = file.device_code.describe();
        diagnoses.push(Diagnosis::good(format!("{owner} has kernels for {targets}")));
        diagnoses.extend(gpus.iter().map(|gpu| gpu.diagnose(&file.device_code, is_fatal)));
    }
    diagnoses
}

/// Each model of GPU that is present, once.
fn present_gpus() -> Vec<Gpu> {
    let mut gpus = Vec::new();
    for (backend, platform) in gpu_platforms() {
        for device in platform.devices() {
            let gpu = Gpu {
                backend,
                name: device.info().name.clone(),
                architecture: device.info().architecture.clone(),
                driver: platform.version().into(),
            };
            if !gpus.contains(&gpu) {
                gpus.push(gpu);
            }
        }
    }
    gpus
}

impl Gpu {
    fn fit(&self, code: &DeviceCode) -> Fit {
        match (self.backend, &code.nvidia, &code.amd) {
            (BackendChoice::Cuda, Some(targets), _) => self.fit_nvidia(targets),
            (BackendChoice::Hip, _, Some(targets)) => self.fit_amd(targets),
            _ => Fit::None,
        }
    }

    fn fit_nvidia(&self, targets: &BTreeSet<Target>) -> Fit {
        let driver = self.driver.strip_prefix("CUDA ").and_then(parse_version);
        let suitable = targets.iter().filter(|target| target.suits(&self.architecture));
        // Machine code needs no version, which is the least.
        match suitable.map(|target| target.ptx_needs_cuda).min() {
            Some(None) => Fit::MachineCode,
            Some(needed) if needed <= driver => Fit::Compiled,
            Some(Some((major, minor))) => Fit::NeedsCuda(major, minor),
            None if targets.is_empty() => Fit::Unknown,
            None => Fit::None,
        }
    }

    fn fit_amd(&self, targets: &BTreeSet<String>) -> Fit {
        if targets.iter().any(|target| urtick_hip::binary::runs_on(target, &self.architecture)) {
            Fit::MachineCode
        } else if urtick_hip::binary::is_undecided(targets) {
            Fit::Unknown
        } else {
            Fit::None
        }
    }

    /// The GPU's architecture as a compiler names it, such as `sm_90` or `gfx90a`.
    fn target(&self) -> String {
        match self.backend {
            BackendChoice::Cuda => format!("sm_{}", self.architecture.replace('.', "")),
            _ => self.architecture.split(':').next().unwrap_or_default().into(),
        }
    }

    fn diagnose(&self, code: &DeviceCode, is_fatal: bool) -> Diagnosis {
        let target = self.target();
        let gpu = format!("{} ({target})", self.name);
        let flags = match self.backend {
            BackendChoice::Cuda => format!(
                "-fsycl-targets=nvptx64-nvidia-cuda -Xsycl-target-backend --cuda-gpu-arch={target}"
            ),
            _ => format!("-fsycl-targets=amd_gpu_{target}"),
        };
        let failure = if is_fatal { Diagnosis::problem } else { Diagnosis::note };
        let is_mixed = self.backend == BackendChoice::Cuda && code.has_mixed_nvidia_binaries;
        match self.fit(code) {
            Fit::MachineCode | Fit::Compiled if is_mixed => Diagnosis::doubt(
                format!(
                    "they may not run on {gpu}, or only once the driver has compiled them: on \
                     NVIDIA's GPUs, the binary of any of their architectures may be loaded"
                ),
                format!("Compile for one architecture, with {flags}."),
            ),
            Fit::MachineCode => Diagnosis::good(format!("they run on {gpu}")),
            Fit::Compiled => Diagnosis::note(
                format!("they run on {gpu}, once the driver has compiled their PTX"),
                format!("To save that time, compile with {flags}."),
            ),
            Fit::Unknown => Diagnosis::doubt(
                format!(
                    "they may not run on {gpu}: they are compressed, or name no one architecture"
                ),
                format!("If they do not, compile with {flags}."),
            ),
            Fit::NeedsCuda(major, minor) => failure(
                format!(
                    "they do not run on {gpu}: their PTX needs a driver for CUDA {major}.{minor}, \
                     and this one is for {}",
                    self.driver
                ),
                format!("Update the driver, or compile with {flags}."),
            ),
            Fit::None => {
                failure(format!("they do not run on {gpu}"), format!("Compile with {flags}."))
            }
        }
    }
}
