//! `urtick run`

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Error, Result};
use urtick_trace::options::value_of;

use crate::backend::Backend;
use crate::capture::{Capture, Wanted};
use crate::libraries::{self, LIBRARIES};
use crate::{complain, supervise};

const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";
const SELECTOR: &str = "ONEAPI_DEVICE_SELECTOR";

/// Runs the program, and ends as it does. With no report to print, this process becomes it.
pub fn run(backend: Option<Backend>, wanted: Wanted, program: &[OsString]) -> ExitCode {
    let run = || {
        let mut command = supervise::command(program)?;
        point_at_adapters(&mut command, backend)?;
        let capture = Capture::prepare(wanted, &mut command)?;
        let Some(capture) = capture.filter(|_| supervise::can_wait()) else {
            let settings = command.get_envs().filter_map(|(name, value)| Some((name, value?)));
            return Ok(exec(Command::new(&program[0]).args(&program[1..]).envs(settings)));
        };
        let status = supervise::run(&mut command)?;
        if let Err(cause) = capture.finish(!matches!(status.code(), Some(126 | 127))) {
            complain(&cause, 0);
        }
        Ok(supervise::end_as(status))
    };
    run().unwrap_or_else(|cause| complain(&cause, 125))
}

/// Becomes the program. It returns only if that fails, with the status that `env` would give.
pub fn exec(command: &mut Command) -> ExitCode {
    let cause = command.exec();
    let status = if cause.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
    complain(&Error::new(cause).context(format!("cannot run {:?}", command.get_program())), status)
}

/// Puts our adapters before the user's own, which are kept.
fn point_at_adapters(command: &mut Command, backend: Option<Backend>) -> Result<()> {
    let dir = libraries::unpack()?;
    command.env(SEARCH_PATH, before(dir.clone().into(), SEARCH_PATH));

    let is_wanted = |it: Backend| backend.map_or(it != Backend::Host, |backend| backend == it);
    let wanted: Vec<_> = LIBRARIES.iter().filter(|library| is_wanted(library.backend)).collect();
    // With this set, the loader does not search.
    if value_of(FORCE_LOAD).is_some() {
        let paths: Vec<_> = wanted.iter().map(|it| dir.join(it.file).into_os_string()).collect();
        command.env(FORCE_LOAD, before(paths.join(OsStr::new(",")), FORCE_LOAD));
    }

    if let Some(name) = backend.map(Backend::selector) {
        let theirs = value_of(SELECTOR).unwrap_or_default();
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

/// `ours`, then the list that is in the variable already.
fn before(ours: OsString, variable: &str) -> OsString {
    [ours].into_iter().chain(value_of(variable)).collect::<Vec<_>>().join(OsStr::new(","))
}
