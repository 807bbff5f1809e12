//! The HIP adapter on AMD's real `libamdhip64`, over a stand-in for the HSA library beneath it.
//!
//! `cargo xtask e2e` installs HIP and oneAPI and runs this. Otherwise it is skipped.

mod common;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use common::{ends_with, folder};
use libloading::Library;
use libtest_mimic::Trial;
use urtick_conformance::{Target, hiprtc};
use urtick_hip::HipDriver;
use urtick_runtime::{Context, Platform, Queue};
use urtick_sys::RELEASES;

/// Makes this program do one job, in a process that has HIP's environment.
const JOB: &str = "URTICK_TEST_JOB";
const KERNEL_NANOS: u64 = 200_000_000;

#[derive(Clone)]
struct Hip {
    version: String,
    prefix: PathBuf,
}

fn compiled_kernels() -> PathBuf {
    common::scratch().join("conformance-gfx90a.co")
}

impl Hip {
    fn environment(&self) -> Vec<(&'static str, OsString)> {
        common::standin_hip(&self.prefix)
    }

    fn urtick(&self) -> Command {
        let mut command = common::urtick(0);
        command.env_remove("HIP_VISIBLE_DEVICES").envs(self.environment());
        command
    }

    fn job(&self, name: &str) {
        ends_with(
            0,
            Command::new(env::current_exe().unwrap()).envs(self.environment()).env(JOB, name),
        );
    }

    fn run(&self, program: &Path) -> Command {
        let mut command = self.urtick();
        command.args(["run", "--backend", "hip", "--"]).arg(program);
        command
    }
}

fn devices_lists_the_gpus_or_says_that_there_is_none(hip: &Hip) {
    let (out, _) = ends_with(0, hip.urtick().arg("devices"));
    assert!(out.contains(&format!("hip: HIP {}\n", &hip.version[..3])), "{out}");
    assert!(
        out.contains("  1: Stand-in AMD GPU 2 (gfx90a:sramecc+:xnack-), 104 compute units"),
        "{out}"
    );
    let (out, _) = ends_with(0, hip.urtick().arg("devices").env("STANDIN_HSA_DEVICES", "0"));
    assert!(
        out.contains("hip: none (no usable AMD GPU") && out.contains("\nhost: urtick"),
        "{out}"
    );
}

fn sycl_sees_the_architecture_and_the_wavefront(hip: &Hip) {
    let (out, _) =
        ends_with(0, hip.run(&folder("URTICK_TEST_ONEAPI").join("bin/sycl-ls")).arg("--verbose"));
    assert!(out.contains("[hip:gpu] AMD HIP BACKEND, Stand-in AMD GPU 2"), "{out}");
    assert!(
        out.contains(": gfx90a:sramecc+:xnack-\n") && out.contains("sub_group_sizes: 64\n"),
        "{out}"
    );
}

fn sycl_transfers_work_and_keep_their_order(hip: &Hip) {
    let examples = folder("URTICK_TEST_EXAMPLES");
    assert!(
        ends_with(0, &mut hip.run(&examples.join("transfers"))).0.starts_with("Stand-in AMD GPU")
    );
    ends_with(0, hip.run(&examples.join("ordering")).args(["20000", "--no-kernels"]));
}

fn a_sycl_kernel_is_dispatched_and_timed(hip: &Hip) {
    let log = tempfile::NamedTempFile::new().unwrap();
    let mut run = hip.run(&folder("URTICK_TEST_GFX90A").join("dispatch"));
    run.env("STANDIN_HSA_LOG", log.path())
        .env("STANDIN_HSA_KERNEL_US", (KERNEL_NANOS / 1000).to_string());
    let (out, _) = ends_with(0, &mut run);
    let numbers = |text: &str| -> Vec<u64> {
        text.split([' ', ',', '[', ']']).filter_map(|it| it.parse().ok()).collect()
    };
    let printed: HashMap<_, _> =
        out.lines().map(|line| (line.split(' ').next().unwrap(), numbers(line))).collect();

    // The packets of the hardware queue that the kernel went to.
    let log = fs::read_to_string(log.path()).unwrap();
    let queue =
        log.lines().find(|line| line.contains("Shaped")).unwrap().split('|').next().unwrap();
    let packets =
        log.lines().map(|line| Vec::from_iter(line.split('|'))).filter(|it| it[0] == queue);
    let packets: Vec<_> = packets.collect();
    let at = packets.iter().position(|packet| packet[1].contains("Shaped")).unwrap();

    // SYCL's last dimension is the GPU's first.
    let [_, name, grid, group, local, arguments] = packets[at][..] else { panic!("{log}") };
    assert!(name.ends_with("_with_offset"), "{name}");
    assert_eq!([grid, group, local], ["[128, 6, 1]", "[64, 2, 1]", "832"]);
    // In words of 4 bytes: each local accessor is its offset and three sizes. Then come the pointer,
    // the value and the global offset.
    let (arguments, pointer) = (numbers(arguments), printed["out"][0]);
    assert_eq!([0, 2, 8, 10].map(|index| arguments[index]), [0, 3, 32, 100]);
    assert_eq!(arguments[16..22], [pointer & 0xffff_ffff, pointer >> 32, 0xC0_FFEE, 77, 1000, 0]);

    // The start marker has no fence, and the end marker one of system scope.
    let [before, after] = [at - 1, at + 1].map(|index| &packets[index]);
    assert_eq!([before[1], before[2], after[1], after[2]], ["barrier", "0", "barrier", "2"]);
    let truth = [before, after].map(|packet| packet[3].parse::<u64>().unwrap());
    let [_, _, _, start, end] = printed["shaped"][..] else { panic!("{out}") };
    // The clock has been sampled some thirty times by now, each within about 20 µs.
    let errors = [
        start.abs_diff(truth[0]),
        end.abs_diff(truth[1]),
        (end - start).abs_diff(truth[1] - truth[0]),
    ];
    assert!(errors.iter().all(|&error| error <= 100_000), "{start} and {end} are not {truth:?}");
    assert!(truth[1] - truth[0] >= KERNEL_NANOS);

    // intel/llvm#12904
    for command in ["behind", "tag-behind", "beside", "tag-beside"] {
        let [called, returned, submit, ..] = printed[command][..] else { panic!("{out}") };
        assert!(
            [called, submit, returned, end].is_sorted(),
            "{command}: {:?}, and the kernel ends at {end}",
            printed[command]
        );
    }
}

fn the_applications_current_device_is_kept(hip: &Hip) {
    hip.job("current device");
}

fn use_one_device_while_another_is_current() {
    // SAFETY: it is HIP, and these are the functions' types.
    unsafe {
        let library = Library::new("libamdhip64.so.6").unwrap();
        let set = library.get::<unsafe extern "C" fn(i32) -> u32>(b"hipSetDevice").unwrap();
        let get = library.get::<unsafe extern "C" fn(&mut i32) -> u32>(b"hipGetDevice").unwrap();
        let platform = Platform::<HipDriver>::discover().unwrap();
        let context = Context::new(platform.devices()).unwrap();
        for (theirs, ours) in [(0, 1), (1, 0)] {
            assert_eq!(set(theirs), 0);
            let queue =
                Queue::new(&context, &platform.devices()[ours], Default::default()).unwrap();
            queue.submit(urtick_runtime::Command::tag(), &[]).unwrap().times().unwrap();
            let mut current = -1;
            assert_eq!((get(&mut current), current), (0, theirs));
        }
    }
}

fn the_demo_runs(hip: &Hip) {
    let (out, _) = ends_with(0, hip.urtick().arg("demo"));
    assert!(
        out.contains("(hip)")
            && out.contains("results are right")
            && out.contains("steps of 40 ns"),
        "{out}"
    );
}

fn trials(all: &[Hip]) -> Vec<Trial> {
    // conda-forge's hiprtc works only in the first, so that compiles for all.
    all[0].job("compile");

    let mut trials = Vec::new();
    for (index, hip) in all.iter().enumerate() {
        let prefix = format!("hip-{}", hip.version);
        let mut target = Target::new(&prefix, common::adapter(common::HIP));
        target.needs_device = true;
        // The newest release has every feature, and the oldest is the SYCL programs' here too.
        target.release = &RELEASES[if index == 0 { RELEASES.len() - 1 } else { 0 }];
        target.environment.extend(hip.environment());
        target
            .environment
            .extend((index > 0).then(|| (hiprtc::CODE_VARIABLE, compiled_kernels().into())));
        trials.extend(target.trials());

        let mut add = |name: &str, test: fn(&Hip)| {
            let hip = hip.clone();
            trials.push(Trial::test(format!("{prefix}::{name}"), move || {
                test(&hip);
                Ok(())
            }));
        };
        macro_rules! add {
            ($($test:ident),*) => { $(add(stringify!($test), $test);)* };
        }
        add!(
            devices_lists_the_gpus_or_says_that_there_is_none,
            sycl_sees_the_architecture_and_the_wavefront,
            the_applications_current_device_is_kept,
            sycl_transfers_work_and_keep_their_order,
            a_sycl_kernel_is_dispatched_and_timed
        );
        if index == 0 {
            add!(the_demo_runs);
        }
    }
    trials
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    if let Ok(job) = env::var(JOB) {
        match &*job {
            "compile" => {
                fs::write(compiled_kernels(), hiprtc::compile("6", "gfx90a", 40).unwrap()).unwrap()
            }
            _ => use_one_device_while_another_is_current(),
        }
        return ExitCode::SUCCESS;
    }
    let hip = |prefix: PathBuf| {
        let version = prefix.to_str().unwrap().rsplit_once("hip-").unwrap().1.into();
        Hip { version, prefix }
    };
    let trials = match env::var_os("URTICK_TEST_HIP") {
        Some(prefixes) => trials(&Vec::from_iter(env::split_paths(&prefixes).map(hip))),
        None => vec![common::skipped("hip_over_a_stand_in", "HIP")],
    };
    common::run(trials)
}
