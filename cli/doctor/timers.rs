//! Says which timer a fine trace will get on each GPU, and why.

use urtick_any::Settings;
use urtick_trace::Timer;
use urtick_trace::options::variable;

use super::Diagnosis;
use super::drivers::gpu_platforms;
use crate::backend::BackendChoice;

const WHAT_MARKERS_LACK: &str =
    "Markers give only upper bounds on a shared GPU, and do not see libraries' kernels.";

pub fn check() -> Vec<Diagnosis> {
    // The section on drivers has already said if a setting is wrong.
    let Ok(settings) = Settings::from_env() else {
        return Vec::new();
    };
    let backends: Vec<BackendChoice> = gpu_platforms().map(|(backend, _)| backend).collect();
    backends.into_iter().flat_map(|backend| check_backend(backend, settings.timer)).collect()
}

fn check_backend(backend: BackendChoice, wanted: Timer) -> Vec<Diagnosis> {
    let setting = variable::TIMER;
    if wanted == Timer::Markers {
        let text = format!("{backend}: a fine trace gets markers, as {setting} asks");
        return vec![Diagnosis::note(text, WHAT_MARKERS_LACK)];
    }

    match backend.discover_with_timer(Timer::Activity) {
        Ok(platform) => {
            let mut diagnoses = Vec::new();
            for (index, device) in platform.devices().iter().enumerate() {
                let source = device.timer().detail;
                diagnoses.push(Diagnosis::good(format!(
                    "{backend}:{index}: a fine trace gets activity records ({source})"
                )));
            }
            diagnoses
        }
        Err(error) if wanted == Timer::Activity => vec![Diagnosis::problem(
            format!("{backend}: {setting} is activity, but {error}"),
            "Mend that, or unset the variable to fall back to markers.",
        )],
        Err(error) => vec![Diagnosis::note(
            format!("{backend}: a fine trace gets markers, as {error}"),
            WHAT_MARKERS_LACK,
        )],
    }
}
