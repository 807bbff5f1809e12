//! Checks that a vendor's driver is installed, and finds a GPU that SYCL programs may see.

use urtick_any::{Platform, Settings};
use urtick_trace::Timer;
use urtick_trace::options::value_of;

use super::Diagnosis;
use crate::backend::{BackendChoice, SELECTOR};

/// A back end that drives GPUs.
struct GpuBackend {
    backend: BackendChoice,
    /// What a user with such a GPU has to do if the back end finds no device.
    advice: &'static str,
}

const GPU_BACKENDS: [GpuBackend; 2] = [
    GpuBackend {
        backend: BackendChoice::Cuda,
        advice: "For an NVIDIA GPU, install a driver for CUDA 11.4 or later.",
    },
    GpuBackend {
        backend: BackendChoice::Hip,
        advice: "For an AMD GPU, install ROCm 6.0 or later, and name its folder in ROCM_PATH.",
    },
];

pub fn check() -> Vec<Diagnosis> {
    // With a wrong setting every back end fails, and advice about drivers would mislead.
    if let Err(error) = Settings::from_env() {
        return vec![Diagnosis::problem(error.to_string(), "Change the variable or unset it.")];
    }

    let mut diagnoses = Vec::new();
    let mut with_gpus = Vec::new();
    for GpuBackend { backend, advice } in GPU_BACKENDS {
        match backend.discover_with_timer(Timer::Markers) {
            Ok(platform) => {
                with_gpus.push(backend);
                diagnoses.push(Diagnosis::good(describe(&platform)));
            }
            Err(error) => diagnoses.push(Diagnosis::note(format!("{backend}: {error}"), advice)),
        }
    }
    let selector = value_of(SELECTOR).unwrap_or_default().to_string_lossy().into_owned();
    if with_gpus.is_empty() {
        diagnoses.push(Diagnosis::problem(
            "there is no GPU",
            "Only the host device is left, which runs no SYCL kernels.",
        ));
    } else if with_gpus.iter().all(|&backend| hides_gpus(&selector, backend)) {
        diagnoses.push(Diagnosis::problem(
            format!("{SELECTOR} is {selector:?}, which hides these GPUs"),
            format!("Unset it, or set it to '{}:*'.", with_gpus[0].selector_name()),
        ));
    }
    diagnoses
}

/// Each back end that finds a GPU. [`check`] says why the others find none.
pub fn gpu_platforms() -> impl Iterator<Item = (BackendChoice, Platform)> {
    GPU_BACKENDS.into_iter().filter_map(|GpuBackend { backend, .. }| {
        Some((backend, backend.discover_with_timer(Timer::Markers).ok()?))
    })
}

/// Whether a selector, such as `level_zero:gpu;!*:cpu`, leaves a program none of a back end's GPUs.
/// A term that chooses devices by their numbers is taken to leave some.
fn hides_gpus(selector: &str, backend: BackendChoice) -> bool {
    let selector = selector.to_lowercase().replace(' ', "");
    let (exclusions, inclusions): (Vec<&str>, Vec<&str>) =
        selector.split(';').filter(|term| !term.is_empty()).partition(|term| term.starts_with('!'));
    let names_device = |term: &str, is_sought: fn(&str) -> bool| {
        term.trim_start_matches('!').split_once(':').is_some_and(|(name, devices)| {
            (name == "*" || name == backend.selector_name()) && devices.split(',').any(is_sought)
        })
    };
    let may_be_a_gpu = |device: &str| !["cpu", "fpga"].contains(&device);
    let is_every_gpu = |device: &str| ["*", "gpu"].contains(&device);

    let is_included =
        inclusions.is_empty() || inclusions.iter().any(|term| names_device(term, may_be_a_gpu));
    !is_included || exclusions.iter().any(|term| names_device(term, is_every_gpu))
}

/// The driver's version, and the names of its devices.
fn describe(platform: &Platform) -> String {
    let names: Vec<&str> =
        platform.devices().iter().map(|device| device.info().name.as_str()).collect();
    format!("{}: {}", platform.version(), names.join(", "))
}
