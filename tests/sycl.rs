//! End to end: SYCL programs through the real libsycl and loader, with both adapters loaded.
//!
//! `cargo xtask e2e` installs oneAPI, compiles the examples and runs this. Otherwise it is skipped.
//! CUDA is the stand-in, which runs no GPU code, so these tests check no kernel's results.

mod common;

use std::env;

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use common::ends_with;

use libtest_mimic::{Completion, Trial};

/// Makes the loader open both adapters. The GPU outranks the host in SYCL's default selector.
const BOTH: &str = "cuda:*;native_cpu:*";

struct Kit {
    oneapi: PathBuf,
    examples: PathBuf,
}

impl Kit {
    fn run(&self, cuda_devices: u32, options: &[&str], program: &str) -> Command {
        let folder =
            if program == "sycl-ls" { self.oneapi.join("bin") } else { self.examples.clone() };
        let libraries = env::join_paths([common::standin_cuda_dir(), self.oneapi.join("lib")]);
        let mut command = common::urtick(cuda_devices);
        command.env("LD_LIBRARY_PATH", libraries.unwrap());
        command.arg("run").args(options).arg("--").arg(folder.join(program));
        command
    }

    /// Runs a program that must succeed and print no error, with both adapters loaded.
    fn passes(&self, cuda_devices: u32, program: &str, arguments: &[&str]) -> String {
        let mut command = self.run(cuda_devices, &[], program);
        let (out, err) = ends_with(0, command.args(arguments).env("ONEAPI_DEVICE_SELECTOR", BOTH));
        assert_eq!(err, "");
        out
    }
}

fn sycl_ls_lists_both_adapters(kit: &Kit) {
    let (out, _) = ends_with(0, kit.run(2, &[], "sycl-ls").env("ONEAPI_DEVICE_SELECTOR", BOTH));
    assert_eq!(out.matches("[cuda:gpu] NVIDIA CUDA BACKEND, Stand-in GPU").count(), 2, "{out}");
    assert!(out.contains("[native_cpu:cpu] urtick host"), "{out}");
}

/// This asks for nearly every device query, and every aspect.
fn sycl_ls_describes_the_devices(kit: &Kit) {
    let mut command = kit.run(1, &[], "sycl-ls");
    let (out, _) = ends_with(0, command.arg("--verbose").env("ONEAPI_DEVICE_SELECTOR", BOTH));
    assert_eq!(out.matches("ext_oneapi_queue_profiling_tag").count(), 2, "{out}");
    assert!(out.contains("nvidia_gpu_sm_90"), "{out}");
}

fn the_host_is_offered_only_when_asked_for(kit: &Kit) {
    let (out, _) = ends_with(0, &mut kit.run(1, &[], "sycl-ls"));
    assert!(out.contains("[cuda:gpu]") && !out.contains("native_cpu"), "{out}");
    let (out, _) = ends_with(0, &mut kit.run(1, &["--backend", "host"], "transfers"));
    assert!(!out.contains("Stand-in") && out.contains("ok     a host task"), "{out}");
}

fn without_a_gpu_the_other_adapter_works(kit: &Kit) {
    let out = kit.passes(0, "transfers", &[]);
    assert!(!out.contains("Stand-in") && out.contains("ok     a host task"), "{out}");
}

fn transfers_work_on_cuda(kit: &Kit) {
    assert!(kit.passes(2, "transfers", &[]).starts_with("Stand-in GPU"));
}

fn a_compiled_kernel_is_launched_and_timed(kit: &Kit) {
    assert!(kit.passes(2, "profile", &[]).contains("ok     the tags enclose the kernel"));
}

fn no_ordering_rule_is_broken(kit: &Kit) {
    assert!(kit.passes(2, "ordering", &["100000"]).starts_with("100000 commands"));
    assert!(kit.passes(0, "ordering", &["100000", "--no-kernels"]).starts_with("100000 commands"));
}

fn a_bad_setting_gets_one_line(kit: &Kit) {
    let (out, err) =
        ends_with(0, kit.run(1, &["--backend", "cuda"], "sycl-ls").env("URTICK_QUEUED", "later"));
    assert_eq!(
        err.matches("urtick: URTICK_QUEUED is \"later\": use host or stream\n").count(),
        1,
        "{err}"
    );
    assert!(!out.contains("[cuda:gpu]"), "{out}");
}

/// These run to their end without an exception. Their kernels' results are checked only on a GPU.
fn graphs_interop_and_extensions_are_accepted(kit: &Kit) {
    for (program, last) in
        [("graph", "each launch"), ("interop", "cuBLAS"), ("extensions", "a linked")]
    {
        let output = kit.run(2, &[], program).env("ONEAPI_DEVICE_SELECTOR", BOTH).output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
        assert!(err.is_empty() && out.lines().last().unwrap().contains(last), "{out}{err}");
    }
}

fn main() -> ExitCode {
    let trial = |name: &str, test: fn(&Kit)| {
        Trial::ignorable_test(name, move || {
            let folder = |name| env::var_os(name).map(PathBuf::from);
            let Some((oneapi, examples)) =
                folder("URTICK_TEST_ONEAPI").zip(folder("URTICK_TEST_EXAMPLES"))
            else {
                return Ok(Completion::ignored_with(
                    "skipped: it needs oneAPI; run `cargo xtask e2e`",
                ));
            };
            test(&Kit { oneapi, examples });
            Ok(Completion::Completed)
        })
    };
    macro_rules! trials {
        ($($test:ident),*) => { vec![$(trial(stringify!($test), $test)),*] };
    }
    let trials = trials![
        sycl_ls_lists_both_adapters,
        sycl_ls_describes_the_devices,
        the_host_is_offered_only_when_asked_for,
        without_a_gpu_the_other_adapter_works,
        transfers_work_on_cuda,
        a_compiled_kernel_is_launched_and_timed,
        no_ordering_rule_is_broken,
        a_bad_setting_gets_one_line,
        graphs_interop_and_extensions_are_accepted
    ];
    common::run(trials)
}
