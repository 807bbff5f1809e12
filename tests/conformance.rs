//! The conformance suite on each back end.

mod common;

use std::process::ExitCode;

use libtest_mimic::Arguments;
use urtick_conformance::Target;

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    let mut host = Target::new("host", common::adapter(common::HOST));
    host.needs_device = true;

    let mut standin = Target::new("cuda-standin", common::adapter(common::CUDA));
    standin.needs_device = true;
    standin.environment.push(("LD_LIBRARY_PATH", common::standin_cuda_dir().into()));

    // Skipped where there is no such GPU. `hip.rs` runs the suite on HIP over a stand-in.
    let cuda = Target::new("cuda", common::adapter(common::CUDA));
    let hip = Target::new("hip", common::adapter(common::HIP));

    let trials = [host, standin, cuda, hip].into_iter().flat_map(Target::trials).collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
