//! Each release of oneAPI: its real loader with two adapters loaded, and the newest's real libsycl.
//!
//! `cargo xtask e2e` installs them and runs this. Otherwise it is skipped.

mod common;

use std::ffi::{OsString, c_void};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::ptr::null_mut;
use std::{env, fs};

use common::{CUDA, HOST, adapter, ends_with, folder, trial};
use libloading::Library;
use libtest_mimic::Trial;
use urtick_conformance::Target;
use urtick_sys::*;

/// Makes this program say what a loader, or an adapter without one, has to offer.
const JOB: &str = "URTICK_TEST_JOB";
const UNKNOWN: &str = "urtick: this Unified Runtime loader is unknown: the supported ones are those of oneAPI 2025.3, 2026.0, 2026.1, 2026.2\n";

fn loader(prefix: &Path) -> PathBuf {
    prefix.join("lib/libur_loader.so.0")
}

/// The loaders need Intel's maths libraries, which any release's will do for.
fn library_path(prefix: &Path) -> OsString {
    let all =
        [common::standin_cuda_dir(), prefix.join("lib"), folder("URTICK_TEST_ONEAPI").join("lib")];
    env::join_paths(all).unwrap()
}

/// Prints a loader's release and how many adapters it has, or whether an adapter gives a table.
fn describe(path: &OsString) {
    // SAFETY: it is a loader or an adapter, and these functions are the same in every release.
    unsafe {
        let library = Library::new(path).unwrap();
        if let Ok(init) =
            library.get::<unsafe extern "C" fn(u32, *mut c_void) -> u32>(b"urLoaderInit")
        {
            let (_, mut count) = (init(0, null_mut()), 0);
            library
                .get::<unsafe extern "C" fn(u32, *mut c_void, &mut u32) -> u32>(b"urAdapterGet")
                .unwrap()(0, null_mut(), &mut count);
            println!(
                "{} with {count}",
                Release::of_loader(*init as _).map_or("unknown", |it| it.name)
            );
        } else {
            let (getter, mut table) =
                (library.get::<Getter>(b"urGetAdapterProcAddrTable").unwrap(), [0_usize; 64]);
            let results =
                [(); 2].map(|()| getter(UR_API_VERSION_CURRENT, table.as_mut_ptr().cast()));
            println!(
                "{}, {} slots",
                result_name(results[1]).unwrap(),
                table.iter().filter(|&&it| it != 0).count()
            );
        }
        std::mem::forget(library);
    }
}

fn job(library: &Path, setting: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(JOB, library).env(RELEASE_VARIABLE, setting);
    command
}

/// What the loader says with our CUDA adapter, and beside that the host's if `both`.
fn ask(prefix: &Path, loader: &Path, both: bool, setting: &str) -> (String, String) {
    let adapters = [adapter(CUDA), adapter(HOST)].map(OsString::from);
    let mut command = job(loader, setting);
    command.env("UR_ADAPTERS_FORCE_LOAD", adapters[..1 + usize::from(both)].join(",".as_ref()));
    ends_with(0, command.env("LD_LIBRARY_PATH", library_path(prefix)))
}

fn without_a_loader_the_release_has_to_be_named() {
    let ask = |setting| ends_with(0, &mut job(&adapter(HOST), setting));
    let refused = "UR_RESULT_ERROR_UNSUPPORTED_VERSION, 0 slots\n";
    assert_eq!(ask(""), (refused.into(), UNKNOWN.into()));
    assert_eq!(ask("2026.1"), ("UR_RESULT_SUCCESS, 7 slots\n".into(), String::new()));
    let (out, err) = ask("2027");
    assert_eq!(
        (&*out, &*err),
        (refused, "urtick: URTICK_ONEAPI is \"2027\": use one of 2025.3, 2026.0, 2026.1, 2026.2\n")
    );
}

fn each_loader_is_recognised(prefixes: &[PathBuf]) {
    assert_eq!(prefixes.len(), RELEASES.len());
    for (prefix, release) in prefixes.iter().zip(RELEASES) {
        // What the loader is outranks what the setting says.
        for (both, setting, count) in [(false, "", 1), (true, "", 2), (true, "2026.0", 2)] {
            assert_eq!(
                ask(prefix, &loader(prefix), both, setting),
                (format!("{} with {count}\n", release.name), String::new())
            );
        }
    }
}

fn an_older_loader_gets_one_line_and_no_adapter() {
    let prefix = folder("URTICK_TEST_UNSUPPORTED");
    assert_eq!(
        ask(&prefix, &loader(&prefix), false, ""),
        ("unknown with 0\n".into(), UNKNOWN.into())
    );
}

/// A copy of a library with one of UR's names changed, which stands for a later release.
fn change(library: &Path, name: &[u8], copy: &Path) {
    let mut bytes = fs::read(library).unwrap();
    let at = bytes.windows(name.len()).position(|it| it == name).unwrap();
    bytes[at + 8] = b'X';
    fs::create_dir_all(copy.parent().unwrap()).unwrap();
    fs::write(copy, bytes).unwrap();
}

fn a_loader_that_differs_by_one_name_is_refused(prefix: &Path) {
    let changed = common::scratch().join("libur_loader_changed.so");
    change(&loader(prefix), b"\0urPrintDeviceInfo\0", &changed);
    assert_eq!(ask(prefix, &changed, false, ""), ("unknown with 0\n".into(), UNKNOWN.into()));
    assert_eq!(ask(prefix, &changed, true, ""), ("unknown with 0\n".into(), UNKNOWN.repeat(2)));

    let later = common::scratch().join("later");
    change(
        &prefix.join("lib/libsycl.so.9"),
        b"\0UR_DEVICE_INFO_VENDOR\0",
        &later.join("lib/libsycl.so.9"),
    );
    let mut run = Command::new(folder("URTICK_TEST_NEWEST").join("newest"));
    run.env("LD_LIBRARY_PATH", library_path(&later)).env("UR_ADAPTERS_FORCE_LOAD", adapter(CUDA));
    let err = String::from_utf8(run.output().unwrap().stderr).unwrap();
    assert!(err.starts_with(UNKNOWN) && err.contains("No device"), "{err}");
}

fn the_doctor_knows_each_release(prefixes: &[PathBuf]) {
    let doctor = |status, prefix: &Path| {
        ends_with(
            status,
            common::urtick(1).arg("doctor").env("LD_LIBRARY_PATH", library_path(prefix)),
        )
        .0
    };
    for (prefix, release) in prefixes.iter().zip(RELEASES) {
        let out = doctor(0, prefix);
        assert!(
            out.contains(&format!(
                "ok       oneAPI {} in {:?}",
                release.name,
                prefix.join("lib").canonicalize().unwrap()
            )),
            "{out}"
        );
    }
    assert!(
        doctor(1, &folder("URTICK_TEST_UNSUPPORTED"))
            .contains("has a oneAPI that is not supported")
    );
}

fn programs_run_on_the_newest_libsycl(prefix: &Path) {
    for (program, last) in [("transfers", "a host task"), ("newest", "each round")] {
        for (devices, name) in [(2, "Stand-in GPU"), (0, "")] {
            let mut run = common::urtick(devices);
            run.env("LD_LIBRARY_PATH", library_path(prefix))
                .env("ONEAPI_DEVICE_SELECTOR", "cuda:*;native_cpu:*");
            let (out, err) = ends_with(
                0,
                run.args(["run", "--"]).arg(folder("URTICK_TEST_NEWEST").join(program)),
            );
            assert!(out.starts_with(name) && out.contains(last) && err.is_empty(), "{out}{err}");
        }
    }
}

fn trials(prefixes: Vec<PathBuf>) -> Vec<Trial> {
    let mut trials = Vec::new();
    for (prefix, release) in prefixes.iter().zip(RELEASES) {
        for (name, file, beside) in [("cuda-standin", CUDA, HOST), ("host", HOST, CUDA)] {
            let mut target =
                Target::new(&format!("loader-{}::{name}", release.name), adapter(file));
            target.loader = Some((loader(prefix), vec![adapter(beside)]));
            target.needs_device = true;
            target.environment.push(("LD_LIBRARY_PATH", library_path(prefix)));
            trials.extend(target.trials());
        }
    }
    let [newest, again] = [(); 2].map(|()| prefixes[prefixes.len() - 1].clone());
    let all = prefixes.clone();
    trials
        .push(trial("the_doctor_knows_each_release", move || the_doctor_knows_each_release(&all)));
    trials.extend([
        trial("each_loader_is_recognised", move || each_loader_is_recognised(&prefixes)),
        trial(
            "an_older_loader_gets_one_line_and_no_adapter",
            an_older_loader_gets_one_line_and_no_adapter,
        ),
        trial("a_loader_that_differs_by_one_name_is_refused", move || {
            a_loader_that_differs_by_one_name_is_refused(&newest)
        }),
        trial("programs_run_on_the_newest_libsycl", move || {
            programs_run_on_the_newest_libsycl(&again)
        }),
    ]);
    trials
}

fn main() -> ExitCode {
    urtick_conformance::serve_if_worker();
    if let Some(library) = env::var_os(JOB) {
        describe(&library);
        return ExitCode::SUCCESS;
    }
    let mut trials = match env::var_os("URTICK_TEST_RELEASES") {
        Some(prefixes) => trials(env::split_paths(&prefixes).collect()),
        None => vec![common::skipped("the_real_loaders", "oneAPI")],
    };
    trials.push(trial(
        "without_a_loader_the_release_has_to_be_named",
        without_a_loader_the_release_has_to_be_named,
    ));
    common::run(trials)
}
