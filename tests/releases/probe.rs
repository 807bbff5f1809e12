//! What the probe learns of real loaders, of changed copies of them, and of files that are none.

use std::fs;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use urtick_sys::*;

use crate::common::{CUDA, HOST, adapter, assert_contains, folder, named, succeeds};
use crate::loaders::*;

fn probe() -> Probe {
    Probe::new(adapter(HOST))
}

/// Each table's getter, with the form in each slot.
fn layout_of(release: &Release) -> Vec<(&str, Vec<&str>)> {
    let forms_in = |table: &Table| table.slots.iter().map(|&form| FORMS[form].field).collect();
    release.tables.iter().map(|table| (table.getter, forms_in(table))).collect()
}

/// The slots in which two layouts of one length differ, as the form in the first and in the second.
fn differing_slots(first: &Release, second: &Release) -> Vec<(&'static str, &'static str)> {
    assert_eq!(first.slots().count(), second.slots().count());
    let differing = first.slots().zip(second.slots()).filter(|(first, second)| first != second);
    differing.map(|(first, second)| (FORMS[first].field, FORMS[second].field)).collect()
}

fn newest() -> &'static Release {
    RELEASES.last().unwrap()
}

/// Probes a copy of the newest loader, in which strings are changed.
fn probe_changed(changes: &[(&str, &str)]) -> Result<&'static Release, Refusal> {
    let dir = tempfile::tempdir().unwrap();
    probe().of_file(&copy_with_changes(&loader_in(&newest_prefix()), changes, dir.path()))
}

#[track_caller]
fn assert_unknown(outcome: Result<&Release, Refusal>, cause: &str) {
    match outcome.map(|release| release.name) {
        Err(Refusal::Unknown(found)) => assert_contains(&found, cause),
        other => panic!("{other:?} is no refusal because {cause}"),
    }
}

fn what_is_learnt_is_what_the_headers_say() {
    let loaders = prefixes().into_iter().map(|prefix| loader_in(&prefix)).zip(Release::all());
    for (file, release) in loaders.chain([(newest_libsycl(), newest())]) {
        let learnt = probe().of_file(&file).unwrap();
        assert_eq!(learnt.name, release.name, "{file:?}");
        assert_eq!(layout_of(learnt), layout_of(release), "{file:?}");
        let mut queries = release.device_queries.to_vec();
        queries.sort();
        assert_eq!(learnt.device_queries, queries, "{file:?}");
    }
}

fn a_release_is_told_by_the_names_in_its_file() {
    let name_of =
        |file: &Path| Release::of_file(&fs::read(file).unwrap()).map(|release| release.name);
    for (prefix, release) in prefixes().iter().zip(Release::all()) {
        assert_eq!(name_of(&loader_in(prefix)), Some(release.name));
    }
    let dir = tempfile::tempdir().unwrap();
    assert_eq!(name_of(&newest_libsycl()), Some(newest().name));
    assert_eq!(name_of(&copy_stripped(&newest_libsycl(), dir.path())), Some(newest().name));
    assert_eq!(name_of(&loader_in(&folder("URTICK_TEST_UNSUPPORTED"))), None);
    assert_eq!(name_of(&adapter(HOST)), None);
}

/// A loader whose exports have traded names is one whose slots have traded places.
const SWAP: [(&str, &str); 2] =
    [("\0urQueueCreate", "\0urQueueRetain"), ("\0urQueueRetain", "\0urQueueCreate")];

fn swapped_slots_are_found() {
    let learnt = probe_changed(&SWAP).unwrap();
    let expected = [("urQueueCreate", "urQueueRetain"), ("urQueueRetain", "urQueueCreate")];
    assert_eq!(differing_slots(newest(), learnt), expected);
}

fn a_slot_with_an_unknown_name_or_signature_is_unsupported() {
    let changes =
        [("\0urQueueFlush", "\0urQueueXxxxx"), (".minBytesToKeep = ", ".xxxxxxxxxxxxxx = ")];
    let unknown = FORMS[UNKNOWN_FORM].field;
    let expected = [("urQueueFlush", unknown), ("urUSMPoolTrimToExp", unknown)];
    assert_eq!(differing_slots(newest(), probe_changed(&changes).unwrap()), expected);
}

fn other_structs_and_enumerations_are_refused() {
    let other_field = (".maxPoolableSize = ", ".xxxxxxxxxxxxxxx = ");
    assert_unknown(probe_changed(&[other_field]), "its ur_usm_pool_limits_desc_t has other fields");

    // This enumeration is in no call but as the answer to a query.
    let (device, shared) = ("UR_USM_TYPE_DEVICE", "UR_USM_TYPE_SHARED");
    let other_values = [(device, shared), (shared, device)];
    assert_unknown(probe_changed(&other_values), "its UR_USM_TYPE_DEVICE is not that of oneAPI");
}

fn a_loader_that_prints_structs_in_another_style_is_refused() {
    let mut bytes = fs::read(loader_in(&newest_prefix())).unwrap();
    for start in 0..bytes.len() {
        if bytes[start] == b'(' && bytes[start..].starts_with(b"(struct ur_") {
            bytes[start] = b'[';
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    assert_unknown(probe().of_file(file.path()), "it does not print its structs");
}

fn a_truncated_loader_is_refused() {
    let bytes = fs::read(loader_in(&newest_prefix())).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    for length in [0, 10, 4096, bytes.len() / 2, bytes.len() - 1] {
        fs::write(&file, &bytes[..length]).unwrap();
        assert_unknown(probe().of_file(file.path()), "it is not a whole library");
    }
}

/// Batch systems and MPI libraries do such things to a process.
fn the_applications_habits_do_not_reach_the_probe() {
    let cache = tempfile::tempdir().unwrap();
    let mut command = describing_loader(&loader_in(&newest_prefix()), &[CUDA]);
    command.env("XDG_CACHE_HOME", cache.path()).env("UR_ENABLE_LOADER_INTERCEPT", "1");
    command.env("UR_ENABLE_LAYERS", "UR_LAYER_PARAMETER_VALIDATION");
    let ignore_children_and_close_input = || {
        // SAFETY: both calls are safe between `fork` and `exec`, and change only the child.
        unsafe {
            libc::signal(libc::SIGCHLD, libc::SIG_IGN);
            libc::close(libc::STDIN_FILENO);
        }
        Ok(())
    };
    // SAFETY: the closure makes only calls that are safe between `fork` and `exec`.
    unsafe { command.pre_exec(ignore_children_and_close_input) };
    assert_printed(succeeds(&mut command), "2026.2 with 1\n", "");
}

/// As after `LD_LIBRARY_PATH=lib ./app`, with an application that then goes to its data's folder.
/// This loader needs Intel's maths libraries, which are found by a relative path too.
fn libraries_are_found_after_a_change_of_the_working_folder() {
    let dir = tempfile::tempdir().unwrap();
    symlink(prefixes()[1].join("lib"), dir.path().join("lib")).unwrap();
    symlink(folder("URTICK_TEST_ONEAPI").join("lib"), dir.path().join("maths")).unwrap();
    let mut command = describing_loader(&loader_in(Path::new(".")), &[HOST]);
    command.current_dir(&dir).env("LD_LIBRARY_PATH", "maths").env("XDG_CACHE_HOME", dir.path());
    assert_printed(succeeds(command.env(LATER_FOLDER_VARIABLE, "/")), "2025.3 with 1\n", "");
}

fn a_foreign_file_is_refused() {
    assert_eq!(probe().of_file(&adapter(CUDA)).err(), Some(Refusal::NoLoader));
    assert_unknown(probe().of_file(Path::new(file!())), "it is not a whole library");
    assert_unknown(probe().of_file(Path::new("missing")), "it cannot be read");
    // Only an adapter is ever run as the helper.
    let by_a_program = Probe::new(crate::common::this_program()).of_file(&adapter(CUDA));
    assert_unknown(by_a_program, "is not one of urtick's adapters");
}

/// Compiles `broken_loader.cpp` into `dir`.
fn broken_loader(fault: &str, dir: &Path) -> PathBuf {
    let loader = dir.join("libur_loader.so.0");
    let mut compile = Command::new("c++");
    compile.args(["-shared", "-fPIC", &format!("-DFAULT={fault}"), "-o"]).arg(&loader);
    succeeds(compile.arg("tests/releases/broken_loader.cpp").arg("-ldl"));
    loader
}

fn a_probe_that_dies_ends_in_a_refusal() {
    let dir = tempfile::tempdir().unwrap();
    for (fault, cause) in [
        ("abort()", "ended with signal: 6 (SIGABRT)"),
        (r#"puts("goodbye"); exit(0)"#, r#"ended with exit status: 0 after "goodbye""#),
        (r#"for (;;) puts("again")"#, "failed: it prints without end"),
    ] {
        let loader = broken_loader(fault, dir.path());
        let printed =
            succeeds(describing(&loader, "").env("UR_ADAPTERS_FORCE_LOAD", adapter(HOST)));
        let line = refusal(&loader, &format!("the process that examines it {cause}"));
        assert_printed(printed, "unknown with 0\n", &line);
    }
}

/// Without a fault, this loader is examined as far as the calls of all its entry points.
fn an_entry_point_may_read_a_struct_that_is_passed_by_its_address() {
    let dir = tempfile::tempdir().unwrap();
    let outcome = probe().of_file(&broken_loader("return 0", dir.path()));
    assert_unknown(outcome, "its urAdapterGet does not call the adapter");
}

fn a_probe_that_hangs_ends_in_a_refusal() {
    let dir = tempfile::tempdir().unwrap();
    let mut impatient = probe();
    impatient.patience = Duration::from_millis(500);
    let outcome = impatient.of_file(&broken_loader("for (;;) pause()", dir.path()));
    assert_unknown(outcome, "gave no answer in 500ms");
}

pub fn tests() -> Vec<(&'static str, fn())> {
    named![fn();
        a_foreign_file_is_refused,
        a_probe_that_dies_ends_in_a_refusal,
        an_entry_point_may_read_a_struct_that_is_passed_by_its_address,
        a_probe_that_hangs_ends_in_a_refusal,
    ]
}

pub fn tests_with_oneapi() -> Vec<(&'static str, fn())> {
    named![fn();
        what_is_learnt_is_what_the_headers_say,
        a_release_is_told_by_the_names_in_its_file,
        swapped_slots_are_found,
        a_slot_with_an_unknown_name_or_signature_is_unsupported,
        other_structs_and_enumerations_are_refused,
        a_loader_that_prints_structs_in_another_style_is_refused,
        a_truncated_loader_is_refused,
        libraries_are_found_after_a_change_of_the_working_folder,
        the_applications_habits_do_not_reach_the_probe,
    ]
}
