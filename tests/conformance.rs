//! The conformance suite on each back end. `releases.rs` runs it through the real loaders.

mod common;

use std::process::ExitCode;

use urtick_conformance::Target;
use urtick_sys::RELEASES;

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    let mut targets = Vec::new();
    for (index, release) in RELEASES.iter().enumerate() {
        let mut add = |name: &str, file| {
            let mut target =
                Target::new(&format!("{name}-{}", release.name), common::adapter(file));
            (target.release, target.needs_device) = (release, true);
            target.environment.push(("LD_LIBRARY_PATH", common::standin_cuda_dir().into()));
            targets.push(target);
        };
        add("host", common::HOST);
        // A back end knows of no release, so the first and the last reach all of it.
        if index == 0 || index == RELEASES.len() - 1 {
            add("cuda-standin", common::CUDA);
        }
    }

    // Tracing changes nothing that a program can see.
    let traces = tempfile::tempdir().unwrap();
    for (name, file, level) in
        [("host", common::HOST, "coarse"), ("cuda-standin", common::CUDA, "fine")]
    {
        let mut target = Target::new(&format!("{name}-{level}"), common::adapter(file));
        (target.release, target.needs_device) = (&RELEASES[RELEASES.len() - 1], true);
        target.environment.extend([
            ("LD_LIBRARY_PATH", common::standin_cuda_dir().into()),
            ("URTICK_TRACE", level.into()),
            ("URTICK_TRACE_DIR", traces.path().into()),
        ]);
        targets.push(target);
    }

    // Skipped where there is no such GPU. `hip.rs` runs the suite on HIP over a stand-in.
    let cuda = Target::new("cuda", common::adapter(common::CUDA));
    let hip = Target::new("hip", common::adapter(common::HIP));

    let trials = targets.into_iter().chain([cuda, hip]).flat_map(Target::trials).collect();
    common::run(trials)
}
