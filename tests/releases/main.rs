//! Each release of oneAPI: its real loader with two adapters loaded, and the real libsycl of the
//! oldest and the newest. `probe` and `cache` test how a loader's layout is learnt and kept.
//!
//! `cargo xtask e2e` installs the releases and runs these tests. Otherwise they are skipped.

mod cache;
#[path = "../common/mod.rs"]
mod common;
mod loaders;
mod probe;

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use common::{
    CUDA, HOST, adapter, assert_contains, assert_starts_with, dies_of, ends_with, folder, named,
    succeeds, succeeds_quietly,
};
use libtest_mimic::Trial;
use loaders::*;
use urtick_conformance::Target;
use urtick_sys::*;

fn without_a_loader_the_release_has_to_be_named() {
    let ask = |release_setting| succeeds(&mut describing(&adapter(HOST), release_setting));
    let refused = "UR_RESULT_ERROR_UNSUPPORTED_VERSION, 0 slots\n";
    let no_setting = format!(
        "urtick: the adapter's caller is no Unified Runtime loader: set URTICK_ONEAPI to the release \
         whose headers it was built with, one of {ALL_RELEASES}\n"
    );
    let bad_setting = format!("urtick: URTICK_ONEAPI is \"2027\": use one of {ALL_RELEASES}\n");
    assert_printed(ask(""), refused, &no_setting);
    assert_printed(ask("2026.1"), "UR_RESULT_SUCCESS, 7 slots\n", "");
    assert_printed(ask("2027"), refused, &bad_setting);
}

fn each_loader_is_recognised() {
    for (prefix, release) in prefixes().iter().zip(Release::all()) {
        let ask = |adapters, setting| {
            succeeds(describing_loader(&loader_in(prefix), adapters).env(RELEASE_VARIABLE, setting))
        };
        let name = release.name;
        assert_printed(ask(&[CUDA], ""), &format!("{name} with 1\n"), "");
        assert_printed(ask(&[CUDA, HOST], ""), &format!("{name} with 2\n"), "");
        // A loader that is recognised outranks the setting.
        assert_printed(ask(&[CUDA, HOST], "2026.0"), &format!("{name} with 2\n"), "");
    }
}

/// Checks that each adapter refuses a loader in one line, and that the loader survives it.
#[track_caller]
fn assert_refused(loader: &Path, cause: &str) {
    for adapters in [&[CUDA][..], &[CUDA, HOST]] {
        let printed = succeeds(&mut describing_loader(loader, adapters));
        assert_printed(printed, "unknown with 0\n", &refusal(loader, cause).repeat(adapters.len()));
    }
}

fn an_older_loader_gets_one_line_and_no_platform() {
    let loader = loader_in(&folder("URTICK_TEST_UNSUPPORTED"));
    let cause = "its version of UR is older than 0.12";
    assert_refused(&loader, cause);

    let mut misnamed = describing_loader(&loader, &[CUDA]);
    misnamed.env(RELEASE_VARIABLE, "2025.2");
    assert_printed(succeeds(&mut misnamed), "unknown with 0\n", &refusal(&loader, cause));
}

const RENAMED_QUERY: (&str, &str) = ("UR_DEVICE_INFO_VENDOR_ID", "UR_DEVICE_INFO_XXXXXX_ID");

fn renamed_query_cause(release: &str) -> String {
    format!("its UR_DEVICE_INFO_VENDOR_ID is not that of oneAPI {release}")
}

fn a_loader_with_another_enumerator_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    for (prefix, release) in [(prefixes().remove(0), "2025.2"), (newest_prefix(), "2026.2")] {
        let changed = copy_with_changes(&loader_in(&prefix), &[RENAMED_QUERY], dir.path());
        assert_refused(&changed, &renamed_query_cause(release));
    }
}

/// The command that runs a program on a libsycl like the newest, which has its loader linked in.
fn with_libsycl(libsycl: &Path) -> Command {
    let library_path = [libsycl.parent().unwrap().into(), library_path(&newest_prefix())];
    let mut program = Command::new(folder("URTICK_TEST_NEWEST").join("transfers"));
    program.env("LD_LIBRARY_PATH", library_path.join(OsStr::new(":")));
    program.env("UR_ADAPTERS_FORCE_LOAD", adapter(CUDA));
    program
}

#[track_caller]
fn assert_libsycl_refused(libsycl: &Path, message: &str) {
    // The program does not catch SYCL's exception for a missing device.
    let printed = dies_of(libc::SIGABRT, &mut with_libsycl(libsycl));
    assert_starts_with(&printed.stderr, message);
    assert_contains(&printed.stderr, "No device");
}

fn a_libsycl_with_another_enumerator_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let changed = copy_with_changes(&newest_libsycl(), &[RENAMED_QUERY], dir.path());
    assert_libsycl_refused(&changed, &refusal(&changed, &renamed_query_cause("2026.2")));
}

fn a_stripped_copy_of_intels_libsycl_is_served() {
    let dir = tempfile::tempdir().unwrap();
    let stripped = copy_stripped(&newest_libsycl(), dir.path());
    assert_contains(&succeeds_quietly(&mut with_libsycl(&stripped)), "the buffer is written back");
}

fn any_other_stripped_libsycl_needs_its_release_named() {
    let dir = tempfile::tempdir().unwrap();
    let changed = copy_with_changes(&newest_libsycl(), &[RENAMED_QUERY], dir.path());
    let stripped = copy_stripped(&changed, &dir.path().join("stripped"));
    let message = format!(
        "urtick: the Unified Runtime loader {stripped:?} is refused, because it is built into a \
         library whose symbols have been stripped: use it unstripped, or set URTICK_ONEAPI to its \
         release, one of {ALL_RELEASES}\n"
    );
    assert_libsycl_refused(&stripped, &message);
    let stdout = succeeds_quietly(with_libsycl(&stripped).env(RELEASE_VARIABLE, "2026.2"));
    assert_contains(&stdout, "the buffer is written back");
}

fn the_doctor_knows_each_release() {
    let doctor = |prefix: &Path| {
        let mut doctor = common::urtick(1);
        doctor.arg("doctor").env("LD_LIBRARY_PATH", library_path(prefix));
        doctor
    };
    for (prefix, release) in prefixes().iter().zip(Release::all()) {
        let findings = succeeds(&mut doctor(prefix)).stdout;
        let dir = prefix.join("lib").canonicalize().unwrap();
        assert_contains(&findings, &format!("ok       oneAPI {} in {dir:?}", release.name));
    }
    let findings = ends_with(1, &mut doctor(&folder("URTICK_TEST_UNSUPPORTED"))).stdout;
    assert_contains(&findings, "has a oneAPI that is not supported");
}

/// Runs a program on the CUDA stand-in and on the host. It must reach its `last_check` and pass
/// all.
fn run_on_the_newest_libsycl(program: &str, last_check: &str) {
    for cuda_devices in [2, 0] {
        let mut run = common::urtick(cuda_devices);
        run.env("LD_LIBRARY_PATH", library_path(&newest_prefix()));
        run.env("ONEAPI_DEVICE_SELECTOR", "cuda:*;native_cpu:*");
        run.args(["run", "--"]).arg(folder("URTICK_TEST_NEWEST").join(program));
        let stdout = succeeds_quietly(&mut run);
        assert_eq!(stdout.starts_with("Stand-in GPU"), cuda_devices > 0, "{stdout}");
        assert_contains(&stdout, last_check);
    }
}

fn transfers_work_on_the_newest_libsycl() {
    run_on_the_newest_libsycl("transfers", "the buffer is written back");
}

fn what_only_the_newest_libsycl_has_works() {
    run_on_the_newest_libsycl("newest", "reusable events time each round");
}

/// Runs an example from oneAPI 2025.2's compiler on that release's runtime, with both adapters
/// loaded and with one, and gives what it has printed each time.
fn run_on_the_oldest_runtime(program: &str) -> [String; 2] {
    let libraries = [common::standin_cuda_dir(), folder("URTICK_TEST_OLDER_ONEAPI").join("lib")];
    let program = folder("URTICK_TEST_OLDER_EXAMPLES").join(program);
    let mut with_both = common::urtick(2);
    with_both
        .env("ONEAPI_DEVICE_SELECTOR", "cuda:*;native_cpu:*")
        .args(["run", "--"])
        .arg(&program);
    let mut alone = Command::new(&program);
    common::without_settings(&mut alone).env("UR_ADAPTERS_FORCE_LOAD", adapter(CUDA));
    [with_both, alone].map(|mut run| {
        let stdout =
            succeeds_quietly(run.env("LD_LIBRARY_PATH", env::join_paths(&libraries).unwrap()));
        assert_starts_with(&stdout, "Stand-in GPU");
        stdout
    })
}

fn programs_from_the_oldest_compiler_run() {
    for stdout in run_on_the_oldest_runtime("transfers") {
        assert_contains(&stdout, "the buffer is written back");
    }
    for stdout in run_on_the_oldest_runtime("profile") {
        assert_contains(&stdout, "ok     the tags enclose the kernel");
    }
}

/// With several adapters this libsycl crashes on one that has only failed to fill its tables.
fn the_oldest_libsycl_survives_a_refusal() {
    let runtime = folder("URTICK_TEST_OLDER_ONEAPI");
    let dir = tempfile::tempdir().unwrap();
    let lib = dir.path().join("lib");
    fs::create_dir(&lib).unwrap();
    // libsycl opens the loader that is beside it.
    copy_with_changes(&runtime.join("lib/libsycl.so.8"), &[], &lib);
    copy_with_changes(&loader_in(&runtime), &[RENAMED_QUERY], &lib);

    let mut program = Command::new(folder("URTICK_TEST_OLDER_EXAMPLES").join("transfers"));
    common::without_settings(&mut program);
    program.env("LD_LIBRARY_PATH", env::join_paths([lib, runtime.join("lib")]).unwrap());
    let adapters = [CUDA, HOST].map(|file| adapter(file).into_os_string());
    program.env("UR_ADAPTERS_FORCE_LOAD", adapters.join(OsStr::new(",")));
    // The program does not catch SYCL's exception for a missing device.
    let stderr = dies_of(libc::SIGABRT, &mut program).stderr;
    let (before_exception, exception) = stderr.split_once("terminate called").unwrap();
    assert_eq!(before_exception.lines().count(), 2, "{stderr}");
    assert_eq!(before_exception.matches(&renamed_query_cause("2025.2")).count(), 2, "{stderr}");
    assert_contains(exception, "No device");
}

/// The conformance suite through each loader, on each of two adapters with the other loaded beside
/// it. For the host the loader is stripped.
fn suite_trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for (prefix, release) in prefixes().iter().zip(Release::all()) {
        let packaged = loader_in(prefix);
        let stripped =
            copy_stripped(&packaged, &common::scratch().join("stripped").join(release.name));
        let mut runs = vec![
            ("cuda-standin", &packaged, CUDA, vec![adapter(HOST)]),
            ("host-stripped", &stripped, HOST, vec![adapter(CUDA)]),
        ];
        // With two adapters this loader has handles of its own, for which some cases are skipped.
        if release.name == "2025.2" {
            runs.push(("cuda-standin-alone", &packaged, CUDA, Vec::new()));
        }
        for (run, loader, tested, beside) in runs {
            let mut target =
                Target::new(&format!("loader-{}::{run}", release.name), adapter(tested));
            target.loader = Some((loader.clone(), beside));
            target.needs_device = true;
            target.environment.push(("LD_LIBRARY_PATH", library_path(prefix)));
            trials.extend(target.trials());
        }
    }
    trials
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    if let Some(library) = env::var_os(common::JOB_VARIABLE) {
        describe_library(&library);
        return ExitCode::SUCCESS;
    }

    // The probes that this process runs itself need Intel's maths libraries, and a cache.
    if env::var_os("URTICK_TEST_RELEASES").is_some() {
        // SAFETY: no other thread has been started.
        unsafe { env::set_var("LD_LIBRARY_PATH", library_path(&newest_prefix())) };
    }
    // SAFETY: no other thread has been started.
    unsafe { env::set_var("XDG_CACHE_HOME", common::scratch()) };

    let mut tests = named![fn(); without_a_loader_the_release_has_to_be_named];
    tests.extend(probe::tests());
    let mut trials = Vec::new();
    if env::var_os("URTICK_TEST_RELEASES").is_some() {
        trials.extend(suite_trials());
        tests.extend(named![fn();
            the_doctor_knows_each_release,
            each_loader_is_recognised,
            an_older_loader_gets_one_line_and_no_platform,
            a_loader_with_another_enumerator_is_refused,
            a_libsycl_with_another_enumerator_is_refused,
            a_stripped_copy_of_intels_libsycl_is_served,
            any_other_stripped_libsycl_needs_its_release_named,
            programs_from_the_oldest_compiler_run,
            the_oldest_libsycl_survives_a_refusal,
            transfers_work_on_the_newest_libsycl,
            what_only_the_newest_libsycl_has_works,
        ]);
        tests.extend(probe::tests_with_oneapi());
        tests.extend(cache::tests());
    } else {
        trials.push(common::skipped("the_real_loaders", "oneAPI"));
    }
    trials.extend(tests.into_iter().map(|(name, test)| common::trial(name, test)));
    common::run(trials)
}
