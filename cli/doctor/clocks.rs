//! Checks the host's clock, and how closely each GPU's clock can be tied to the host's.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use urtick_any::{Command, Context, Device, Queue, QueueOptions};

use super::Diagnosis;
use super::drivers::gpu_platforms;

const CLOCK_SOURCE_FILE: &str = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
/// A device whose times are this uncertain, or more, gets a note.
const HIGH_UNCERTAINTY: Duration = Duration::from_micros(50);
/// How many tags are timed on a device before its clock is judged.
const TAGS: usize = 10;

pub fn check() -> Vec<Diagnosis> {
    let mut diagnoses = vec![check_clock_source()];
    if cfg!(target_arch = "x86_64") {
        diagnoses.push(check_tsc());
    }
    for (backend, platform) in gpu_platforms() {
        for (index, device) in platform.devices().iter().enumerate() {
            let name = format!("{backend}:{index}");
            diagnoses.push(match check_device_clock(&name, device) {
                Ok(diagnosis) => diagnosis,
                Err(error) => Diagnosis::problem(
                    format!("{name}: {error}"),
                    "Check the device with the vendor's own tools.",
                ),
            });
        }
    }
    diagnoses
}

fn check_clock_source() -> Diagnosis {
    let source = fs::read_to_string(CLOCK_SOURCE_FILE).unwrap_or_default();
    match source.trim() {
        "" => Diagnosis::note(
            "the host's clock source is not known",
            "If profiling is slow, look at what clock_gettime costs here.",
        ),
        slow @ ("hpet" | "acpi_pm" | "jiffies") => Diagnosis::note(
            format!("the host's clock source is {slow}, which is slow to read"),
            "Boot with clocksource=tsc if the processor allows.",
        ),
        fast => Diagnosis::good(format!("the host's clock source is {fast}")),
    }
}

fn check_tsc() -> Diagnosis {
    let cpu_info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    if cpu_info.contains(" nonstop_tsc") {
        return Diagnosis::good("the TSC is invariant");
    }
    Diagnosis::note(
        "the TSC is not invariant",
        "Use another clock than --clock tsc, which would fall back to monotonic.",
    )
}

/// Times a few tags, which makes the runtime sample the device's clock, and judges the result.
fn check_device_clock(name: &str, device: &Arc<Device>) -> urtick_any::Result<Diagnosis> {
    let context = Context::new(std::slice::from_ref(device))?;
    let mut options = QueueOptions::default();
    options.profiling = true;
    let queue = Queue::new(&context, device, options)?;
    for _ in 0..TAGS {
        let tag = queue.submit(Command::tag(), &[])?;
        tag.end()?;
    }

    let stats = device.clock_stats();
    let resolution = device.timer_resolution()?;
    let durations = match stats.marker_overhead {
        Some(overhead) => format!("markers add {overhead:.1?}, which is taken out"),
        None => "durations are raw".into(),
    };
    let text = format!(
        "{name} steps by {resolution:?}, within {:.1?} of the host's; {durations}",
        stats.uncertainty
    );

    if stats.uncertainty < HIGH_UNCERTAINTY {
        return Ok(Diagnosis::good(text));
    }
    Ok(Diagnosis::note(
        text,
        "Another program may be using the GPU or the processor. Durations are not affected.",
    ))
}
