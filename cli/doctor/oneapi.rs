//! Finds the machine's oneAPI runtimes, and checks that urtick serves their releases.

use std::path::{Path, PathBuf};
use std::{env, fs};

use urtick_sys::{Probe, RELEASE_VARIABLE, Refusal, Release};
use urtick_trace::options::value_of;

use super::Diagnosis;
use crate::libraries::{self, LIBRARIES};

/// The variables that can name the prefix under which oneAPI is installed.
const PREFIX_VARIABLES: [&str; 3] = ["CMPLR_ROOT", "CONDA_PREFIX", "VIRTUAL_ENV"];
/// The prefixes under which oneAPI is usually installed.
const USUAL_PREFIXES: [&str; 3] = ["/opt/intel/oneapi/compiler/latest", "/usr/local", "/usr"];

/// The existing folders in which a program would look for oneAPI, in order and each once.
pub fn library_folders() -> Vec<PathBuf> {
    let library_path = value_of("LD_LIBRARY_PATH").unwrap_or_default();
    let mut candidates: Vec<PathBuf> = env::split_paths(&library_path).collect();
    let named_prefixes = PREFIX_VARIABLES.into_iter().filter_map(value_of).map(PathBuf::from);
    for prefix in named_prefixes.chain(USUAL_PREFIXES.map(PathBuf::from)) {
        candidates.extend(["lib", "lib64"].map(|folder| prefix.join(folder)));
    }

    let mut folders = Vec::new();
    for candidate in candidates {
        if let Ok(folder) = candidate.canonicalize()
            && !folders.contains(&folder)
        {
            folders.push(folder);
        }
    }
    folders
}

pub fn check(library_folders: &[PathBuf]) -> Vec<Diagnosis> {
    let Some(probe) = probe() else { return Vec::new() };

    let mut diagnoses = Vec::new();
    for folder in library_folders {
        let libraries = runtime_libraries(folder);
        if libraries.is_empty() {
            continue;
        }
        let is_first = diagnoses.is_empty();
        diagnoses.push(match release_of(&probe, &libraries) {
            Ok(release) => Diagnosis::good(format!("oneAPI {} in {folder:?}", release.name)),
            // The first runtime is the one that programs get by default.
            Err(refusal) if is_first => Diagnosis::problem(
                unsupported(folder, &refusal),
                advice(&refusal, "Put one of those first in LD_LIBRARY_PATH"),
            ),
            Err(refusal) => Diagnosis::note(
                unsupported(folder, &refusal),
                "Programs that are linked to that one will find no device.",
            ),
        });
    }
    if diagnoses.is_empty() {
        diagnoses.push(Diagnosis::note(
            "no oneAPI runtime was found",
            "Source oneAPI's setvars.sh, unless your programs carry their own.",
        ));
    }
    diagnoses
}

/// Checks the libraries that one program gets: its libsycl, and then UR's loader if it has one.
pub fn check_of_program(libraries: &[PathBuf]) -> Option<Diagnosis> {
    let libsycl = libraries.first()?;
    Some(match release_of(&probe()?, libraries) {
        Ok(release) => Diagnosis::good(format!("it uses oneAPI {}: {libsycl:?}", release.name)),
        Err(refusal) => Diagnosis::problem(
            unsupported(libsycl, &refusal),
            advice(&refusal, "Build it with one of those"),
        ),
    })
}

/// Only an adapter can examine a loader. The adapters' own section says why they are missing.
fn probe() -> Option<Probe> {
    let adapters = libraries::unpack().ok()?;
    Some(Probe::new(adapters.join(LIBRARIES[0].file_name)))
}

/// The files in a folder that can tell a oneAPI release: libsycl, and then UR's loader.
fn runtime_libraries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut libraries = Vec::new();

    // The file is `libsycl.so.N`, and of several the one whose name sorts last is taken.
    let is_libsycl = |path: &PathBuf| path.file_stem() == Some("libsycl.so".as_ref());
    let paths = entries.flatten().map(|entry| entry.path());
    if let Some(libsycl) = paths.filter(|path| is_libsycl(path) && path.is_file()).max() {
        libraries.push(libsycl);
    }

    let loader = folder.join("libur_loader.so.0");
    if loader.is_file() {
        libraries.push(loader);
    }
    libraries
}

/// The release as which an adapter serves the first of the libraries that has a loader in it.
fn release_of(probe: &Probe, libraries: &[PathBuf]) -> Result<&'static Release, Refusal> {
    let mut outcomes = libraries.iter().map(|library| probe.of_file(library));
    let of_loader = outcomes.find(|outcome| !matches!(outcome, Err(Refusal::NoLoader)));
    match of_loader.unwrap_or(Err(Refusal::NoLoader)) {
        Err(Refusal::Stripped) => Release::from_env().ok().flatten().ok_or(Refusal::Stripped),
        outcome => outcome,
    }
}

fn unsupported(place: &Path, refusal: &Refusal) -> String {
    let cause = match refusal {
        Refusal::NoLoader => "it has no Unified Runtime loader".into(),
        Refusal::Stripped => "its libsycl has been stripped of its symbols".into(),
        other => other.to_string(),
    };
    let names = Release::names();
    format!("{place:?} has a oneAPI that is not supported, because {cause}: urtick serves {names}")
}

/// What to do about a refusal. `switch` says how to get one of the releases that are served.
fn advice(refusal: &Refusal, switch: &str) -> String {
    match refusal {
        Refusal::Stripped => {
            format!("Set {RELEASE_VARIABLE} to its release, if it is one of those.")
        }
        _ => format!("{switch}, or use a newer urtick."),
    }
}
