//! The conformance suite on each back end. `releases/` runs the suite through the real loaders.

mod common;

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::ptr::null;
use std::time::Duration;

use libtest_mimic::Trial;
use urtick_conformance::rig::PROFILING;
use urtick_conformance::{Target, call, ok};
use urtick_sys::{RELEASE_VARIABLE, RELEASES, Release};

/// Declares the kernel whose times the CUDA stand-in models.
const MODELLED_KERNEL: &[u8] = b".version 7.0\n.entry urtick_spin(.param .u64 nanos)\0";

/// Whether the adapter takes the marker overhead out of a kernel's duration.
///
/// The stand-in puts exactly the kernel's length and its marker overhead between the markers,
/// whatever the load on the machine. A corrected duration keeps at most an eighth of the overhead.
fn durations_are_corrected() -> bool {
    const LENGTH: Duration = Duration::from_micros(10);
    let rig = common::load_adapter(common::CUDA).unwrap();
    let queue = rig.queue(PROFILING);
    let program = rig.try_program(MODELLED_KERNEL, &[]).unwrap();
    ok!(urProgramBuild(rig.context, program, null()));
    let kernel = rig.kernel_of(program, c"urtick_spin");
    let launch = |length: Duration| queue.launch(kernel.value(0, length.as_nanos() as u64), 1, &[]);

    // Behind a first launch, the start marker is modelled too.
    launch(Duration::from_millis(20));
    let times = launch(LENGTH).times();
    Duration::from_nanos(times.end - times.start) < LENGTH + common::standin_marker_overhead() / 2
}

/// A trial that checks which durations the adapter gives in a CUDA target's environment. If the
/// calibration fails, the adapter silently keeps them raw, and the suite would pass all the same.
fn durations_trial(name: &str, target: &Target, expected: &'static str) -> Trial {
    let mut command = Command::new(common::this_program());
    command
        .env(common::JOB_VARIABLE, "tell the durations")
        .env(RELEASE_VARIABLE, target.release.name)
        .envs(target.environment.iter().cloned());
    common::trial(format!("{name}::durations_are_{expected}"), move || {
        assert_eq!(common::succeeds(&mut command).stdout, expected);
    })
}

/// One run of the suite on a device that needs no GPU.
struct Run<'a> {
    name: String,
    adapter: &'static str,
    release: &'static Release,
    /// The level of tracing, and the folder for the trace.
    trace: Option<(&'static str, &'a Path)>,
    /// The value of `URTICK_DURATIONS`, or `None` for the default.
    durations: Option<&'static str>,
    /// The value of `URTICK_TIMER` for a run with the CUPTI stand-in, or `None` for no CUPTI.
    timer_with_cupti: Option<&'static str>,
}

impl Run<'_> {
    fn new(name: String, adapter: &'static str, release: &'static Release) -> Self {
        Self { name, adapter, release, trace: None, durations: None, timer_with_cupti: None }
    }

    fn trials(self) -> Vec<Trial> {
        let mut target = Target::new(&self.name, common::adapter(self.adapter));
        target.release = self.release;
        target.needs_device = true;
        target.environment.push(("LD_LIBRARY_PATH", common::standin_cuda_dir().into()));
        if let Some((level, dir)) = self.trace {
            target.environment.push(("URTICK_TRACE", level.into()));
            target.environment.push(("URTICK_TRACE_DIR", dir.into()));
        }
        if let Some(durations) = self.durations {
            target.environment.push(("URTICK_DURATIONS", durations.into()));
        }
        if let Some(timer) = self.timer_with_cupti {
            target.environment.extend(common::with_standin_cupti());
            target.environment.push(("URTICK_TIMER", timer.into()));
        } else {
            target.environment.push((common::NO_CUPTI.0, common::NO_CUPTI.1.into()));
        }

        let mut trials = Vec::new();
        if self.adapter == common::CUDA && self.timer_with_cupti.is_none() {
            let expected = self.durations.unwrap_or("corrected");
            trials.push(durations_trial(&self.name, &target, expected));
        }
        trials.extend(target.trials());
        trials
    }
}

fn runs(trace_dir: &Path) -> Vec<Run<'_>> {
    let oldest = &RELEASES[0];
    let newest = &RELEASES[RELEASES.len() - 1];
    let mut runs = Vec::new();
    for release in Release::all() {
        runs.push(Run::new(format!("host-{}", release.name), common::HOST, release));
    }
    // A back end knows of no release, so the oldest and the newest reach all of its code.
    for release in [oldest, newest] {
        runs.push(Run::new(format!("cuda-standin-{}", release.name), common::CUDA, release));
    }
    runs.push(Run {
        durations: Some("raw"),
        ..Run::new("cuda-standin-raw".into(), common::CUDA, newest)
    });
    // Tracing changes nothing that a program can see.
    runs.push(Run {
        trace: Some(("coarse", trace_dir)),
        ..Run::new("host-coarse".into(), common::HOST, newest)
    });
    runs.push(Run {
        trace: Some(("fine", trace_dir)),
        ..Run::new("cuda-standin-fine".into(), common::CUDA, newest)
    });
    runs.push(Run {
        trace: Some(("fine", trace_dir)),
        timer_with_cupti: Some("auto"),
        ..Run::new("cupti-standin-fine".into(), common::CUDA, newest)
    });
    // Events keep their contract when their times come from activity records.
    runs.push(Run {
        timer_with_cupti: Some("activity"),
        ..Run::new("cupti-standin-activity".into(), common::CUDA, newest)
    });
    runs
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    if env::var_os(common::JOB_VARIABLE).is_some() {
        print!("{}", if durations_are_corrected() { "corrected" } else { "raw" });
        return ExitCode::SUCCESS;
    }

    let trace_dir = tempfile::tempdir().unwrap();
    let mut trials: Vec<_> = runs(trace_dir.path()).into_iter().flat_map(Run::trials).collect();
    // These are skipped where there is no such GPU. `hip/` runs the suite on HIP over a stand-in.
    trials.extend(Target::new("cuda", common::adapter(common::CUDA)).trials());
    trials.extend(Target::new("hip", common::adapter(common::HIP)).trials());
    common::run(trials)
}
