//! The wall time of a known program, against the program's own readings of the clock and the test's.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use nix::time::ClockId;
use serde_json::Value;
use urtick_trace::process::own_start_ticks;

use crate::common::{items, nanos_on, report, succeeds};
use crate::programs::Backend;

/// How far the system's account of a process's start may be from the truth.
const HALF_A_TICK_NS: u64 = 5_000_000;

/// A traced run of the program `phases`.
struct Phases {
    /// The time from before the command was started until after it had ended.
    outside_ns: u64,
    marks: HashMap<String, u64>,
    report: Value,
}

impl Phases {
    fn run(command: &mut Command, dir: &Path) -> Self {
        let began = nanos_on(ClockId::CLOCK_MONOTONIC);
        let printed = succeeds(command).stdout;
        let outside_ns = nanos_on(ClockId::CLOCK_MONOTONIC) - began;
        let marks = printed.lines().filter_map(|line| line.split_once(' '));
        let marks = marks.map(|(word, time)| (word.into(), time.parse().unwrap())).collect();
        Self { outside_ns, marks, report: report(dir) }
    }

    fn between(&self, first: &str, second: &str) -> u64 {
        self.marks[second] - self.marks[first]
    }

    fn process(&self) -> &Value {
        &self.report["processes"][0]
    }

    fn wall_ns(&self) -> u64 {
        self.process()["wall_ns"].as_u64().unwrap()
    }

    fn parts(&self) -> HashMap<&str, u64> {
        let parts = items(&self.process()["wall"]);
        parts.map(|part| (part["name"].as_str().unwrap(), part["ns"].as_u64().unwrap())).collect()
    }
}

pub fn the_wall_time_runs_from_the_start_to_the_real_end(backend: &Backend, dir: &Path) {
    let supervised = dir.join("supervised");
    let run = Phases::run(&mut backend.urtick_run("phases", &supervised, &[]), &supervised);
    let (parts, process) = (run.parts(), run.process());
    let inside_ns = run.between("before-began", "exit-ended");
    assert!((inside_ns..=run.outside_ns).contains(&run.wall_ns()), "{process:#}");
    assert_eq!(process["wall_is_complete"], true);
    assert_eq!(parts.values().sum::<u64>(), run.wall_ns());
    for (part, pause) in [("before SYCL", "before"), ("host code", "gap"), ("exit", "exit")] {
        let paused_ns = run.between(&format!("{pause}-began"), &format!("{pause}-ended"));
        assert!(parts[part] >= paused_ns, "{part}: {process:#}");
    }
    for part in ["driver start-up", "allocation", "submitting", "blocked"] {
        assert!(parts[part] > 0, "{part}: {process:#}");
    }
    // The host back end has nothing to build.
    assert!(parts["builds and JIT"] > 0 || !backend.has_driver(), "{process:#}");
    assert_eq!(parts["not recorded"], 0);

    // Without `urtick run`, the start is the system's account, and the end of the exit is missing.
    let alone = dir.join("alone");
    let run = Phases::run(&mut backend.tracing_command("phases", "fine", &alone), &alone);
    let process = run.process();
    // Some sandboxes give no account, and the wall time then begins with the first use of SYCL.
    let has_account = own_start_ticks().is_some_and(|ticks| ticks > 0);
    let first_mark = if has_account { "before-began" } else { "gap-began" };
    let least_ns = run.between(first_mark, "gap-ended") - HALF_A_TICK_NS;
    let most_ns = run.outside_ns - run.between("exit-began", "exit-ended") + HALF_A_TICK_NS;
    assert!((least_ns..=most_ns).contains(&run.wall_ns()), "{process:#}");
    assert_eq!(process["wall_is_complete"], false);
}
