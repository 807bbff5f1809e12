//! `urtick run`

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, io};

use anyhow::{Error, Result};

use crate::backend::Backend;
use crate::libraries::{self, LIBRARIES};

const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";
const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";

/// Becomes the program, which so has this process's streams, signals and exit status. It returns
/// only if that fails, with the status that `env` would give.
pub fn exec(backend: Option<Backend>, program: &OsStr, arguments: &[OsString]) -> (u8, Error) {
    let mut command = Command::new(program);
    if let Err(cause) = point_at_adapters(&mut command, backend) {
        return (125, cause);
    }
    let cause = command.args(arguments).exec();
    let status = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    (status, Error::new(cause).context(format!("cannot run {program:?}")))
}

/// Puts our adapters before the user's own, which are kept.
fn point_at_adapters(command: &mut Command, backend: Option<Backend>) -> Result<()> {
    let dir = libraries::unpack()?;
    command.env(SEARCH_PATH, before(dir.clone().into(), SEARCH_PATH));

    let is_wanted = |it: Backend| backend.map_or(it != Backend::Host, |backend| backend == it);
    let wanted: Vec<_> = LIBRARIES.iter().filter(|library| is_wanted(library.backend)).collect();
    // With this set, the loader does not search.
    if setting(FORCE_LOAD).is_some() {
        let paths: Vec<_> = wanted.iter().map(|it| dir.join(it.file).into_os_string()).collect();
        command.env(FORCE_LOAD, before(paths.join(OsStr::new(",")), FORCE_LOAD));
    }

    if let Some(name) = backend.map(Backend::selector) {
        let theirs = setting(SELECTOR).unwrap_or_default();
        command.env(SELECTOR, narrow(&theirs.to_string_lossy(), name));
    }
    Ok(())
}

/// A selector for one back end, which keeps what the user's own says of that one's devices.
fn narrow(selector: &str, backend: &str) -> String {
    let terms = || selector.split(';').map(str::trim);
    let ours = terms().filter_map(|term| term.split_once(':'));
    let ours = ours.filter(|(name, _)| *name == "*" || name.eq_ignore_ascii_case(backend));
    let mut kept: Vec<_> = ours.map(|(_, devices)| format!("{backend}:{devices}")).collect();
    if kept.is_empty() {
        kept.push(format!("{backend}:*"));
    }
    kept.extend(terms().filter(|term| term.starts_with('!')).map(Into::into));
    kept.join(";")
}

fn setting(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

/// `ours`, then the list that is in the variable already.
fn before(ours: OsString, variable: &str) -> OsString {
    [ours].into_iter().chain(setting(variable)).collect::<Vec<_>>().join(OsStr::new(","))
}
