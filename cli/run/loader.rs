//! The environment variables that make oneAPI's loader use urtick's adapters.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use anyhow::Result;
use urtick_trace::options::value_of;

use super::Environment;
use crate::backend::{BackendChoice, SELECTOR};
use crate::libraries::{self, FORCE_LOAD, LIBRARIES, SEARCH_PATH};

/// Unpacks urtick's adapters, and puts them before the user's own, which are kept. With a
/// `backend`, the program sees only the devices of that back end. Returns the libraries' folder.
pub fn point_at_adapters(
    backend: Option<BackendChoice>,
    environment: &mut Environment,
) -> Result<PathBuf> {
    let dir = libraries::unpack()?;
    environment.push((SEARCH_PATH, prepend_to_list(SEARCH_PATH, vec![dir.clone().into()])));

    // A loader that is given adapters to load ignores the search path, so it is given ours too.
    if value_of(FORCE_LOAD).is_some() {
        let mut paths = Vec::new();
        for library in LIBRARIES {
            let is_wanted = library.backend.is_some_and(|offered| match backend {
                Some(backend) => offered == backend,
                None => offered != BackendChoice::Host,
            });
            if is_wanted {
                paths.push(dir.join(library.file_name).into());
            }
        }
        environment.push((FORCE_LOAD, prepend_to_list(FORCE_LOAD, paths)));
    }

    if let Some(backend) = backend {
        let users_selector = value_of(SELECTOR).unwrap_or_default();
        let selector = narrow_selector(&users_selector.to_string_lossy(), backend.selector_name());
        environment.push((SELECTOR, selector.into()));
    }
    Ok(dir)
}

/// Joins `entries`, and then the list that is already in `variable`, with commas.
fn prepend_to_list(variable: &str, mut entries: Vec<OsString>) -> OsString {
    if let Some(existing) = value_of(variable) {
        entries.push(existing);
    }
    entries.join(OsStr::new(","))
}

/// Narrows the user's selector to one back end.
///
/// A selector is a list of terms such as `cuda:0,1;!*:cpu`. The result keeps the user's choice of
/// that back end's devices, or has all of them if the user chose none. It also keeps every
/// exclusion, which is a term that begins with `!`.
fn narrow_selector(selector: &str, backend: &str) -> String {
    let mut inclusions = Vec::new();
    let mut exclusions = Vec::new();
    for term in selector.split(';').map(str::trim) {
        if term.starts_with('!') {
            exclusions.push(term.to_owned());
        } else if let Some((name, devices)) = term.split_once(':')
            && (name == "*" || name.eq_ignore_ascii_case(backend))
        {
            inclusions.push(format!("{backend}:{devices}"));
        }
    }
    if inclusions.is_empty() {
        inclusions.push(format!("{backend}:*"));
    }
    [inclusions, exclusions].concat().join(";")
}
