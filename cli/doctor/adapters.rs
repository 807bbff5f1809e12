//! Checks that urtick's adapters can be unpacked, and whether other adapters would be loaded first.

use std::path::PathBuf;

use urtick_trace::options::value_of;

use super::Diagnosis;
use crate::libraries::{self, FORCE_LOAD, LIBRARIES, Library, SEARCH_PATH};

pub fn check(library_folders: &[PathBuf]) -> Vec<Diagnosis> {
    let mut diagnoses = vec![check_unpacking()];

    for path in paths_in(FORCE_LOAD) {
        let is_ours = LIBRARIES.iter().any(|library| library.matches(&path));
        if !is_ours {
            diagnoses.push(Diagnosis::note(
                format!("{FORCE_LOAD} names another adapter, {path:?}"),
                "Unset it: without `urtick run` it shadows urtick's.",
            ));
        }
    }

    let mut searched_folders = paths_in(SEARCH_PATH);
    searched_folders.extend_from_slice(library_folders);
    for library in LIBRARIES.iter().filter(|library| library.backend.is_some()) {
        if let Some(diagnosis) = check_first_found(library, &searched_folders) {
            diagnoses.push(diagnosis);
        }
    }
    diagnoses
}

fn check_unpacking() -> Diagnosis {
    match libraries::unpack() {
        Ok(dir) => Diagnosis::good(format!("`urtick run` loads them from {dir:?}")),
        Err(error) => {
            Diagnosis::problem(error.to_string(), "Or write them somewhere with `urtick install`.")
        }
    }
}

/// Checks the file that UR's loader would find under a library's name without `urtick run`. Gives
/// `None` if the loader would find no such file.
fn check_first_found(library: &Library, searched_folders: &[PathBuf]) -> Option<Diagnosis> {
    let mut candidates = searched_folders.iter().map(|folder| folder.join(library.file_name));
    let path = candidates.find(|path| path.exists())?;
    if library.matches(&path) {
        return Some(Diagnosis::good(format!("{path:?} is this urtick's")));
    }
    Some(Diagnosis::note(
        format!("{path:?} is another adapter or another version, and shadows ours"),
        "Use `urtick run`, or put the folder of `urtick install` first in UR_ADAPTERS_SEARCH_PATH.",
    ))
}

/// The paths in one of UR's variables, which commas separate.
fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = value_of(variable).unwrap_or_default();
    let value = value.to_string_lossy();
    value.split(',').filter(|path| !path.is_empty()).map(PathBuf::from).collect()
}
