//! The environment variables that make oneAPI's loader use urtick's adapters.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use urtick_trace::options::value_of;

use super::Environment;
use crate::backend::{BackendChoice, SELECTOR};
use crate::libraries::{self, FORCE_LOAD, LIBRARIES, SEARCH_PATH};

/// Unpacks urtick's adapters, and has them loaded in place of any others of their names. With a
/// `backend`, the program sees only the devices of that back end. Returns the libraries' folder.
pub fn point_at_adapters(
    backend: Option<BackendChoice>,
    environment: &mut Environment,
) -> Result<PathBuf> {
    let dir = libraries::unpack()?;
    let mut search_path = vec![dir.clone().into_os_string()];
    search_path.extend(value_of(SEARCH_PATH));
    environment.push((SEARCH_PATH, search_path.join(OsStr::new(","))));

    // A loader that is given adapters to load ignores the search path, so it is given ours too.
    if let Some(users_list) = value_of(FORCE_LOAD) {
        environment.push((FORCE_LOAD, forced_adapters(&dir, backend, &users_list)));
    }

    if let Some(backend) = backend {
        let users_selector = value_of(SELECTOR).unwrap_or_default();
        let selector = narrow_selector(&users_selector.to_string_lossy(), backend.selector_name());
        environment.push((SELECTOR, selector.into()));
    }
    Ok(dir)
}

/// The list of our adapters in `dir`, followed by those of `users_list` that they do not replace.
///
/// With two adapters for one back end, the program would see each GPU twice and might choose the
/// untraced one. Two copies of urtick's would also take each other's activity records.
fn forced_adapters(dir: &Path, backend: Option<BackendChoice>, users_list: &OsStr) -> OsString {
    let is_wanted = |offered| match backend {
        Some(backend) => offered == backend,
        None => offered != BackendChoice::Host,
    };
    let wanted = LIBRARIES.iter().filter(|library| library.backend.is_some_and(is_wanted));
    let ours: Vec<PathBuf> = wanted.map(|library| dir.join(library.file_name)).collect();

    // The prefix leaves out the `.so` and any version after it.
    let is_replaced = |path: &Path| ours.iter().any(|our| our.file_prefix() == path.file_prefix());
    let users = users_list.as_bytes().split(|&byte| byte == b',').map(OsStr::from_bytes);
    let mut list: Vec<&OsStr> = ours.iter().map(|path| path.as_os_str()).collect();
    list.extend(users.filter(|path| !is_replaced(Path::new(path))));
    list.join(OsStr::new(","))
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
