//! `urtick run`: runs an unchanged program on urtick's adapters, and reports on its trace.
//!
//! 1. [`settings`] checks the variables that no flag overrides.
//! 2. [`loader`] points oneAPI at the adapters, through the program's environment.
//! 3. [`timer`] adds the timer to that environment, and checks that it can be had.
//! 4. [`capture`] adds the trace's settings, and prepares a [`folder`] if this is one of the chosen
//!    [`ranks`]. [`annotations`] has the program's ranges recorded, and a [`switch`] lets a signal
//!    start and stop the capture.
//! 5. [`supervise`] runs the program to its end. The [`closing`] report is printed, and urtick then
//!    ends as the program did.
//!
//! If there will be no report to print, urtick skips the last step and becomes the program.

mod annotations;
mod capture;
mod closing;
mod folder;
mod loader;
mod own_child;
mod ranks;
mod settings;
mod supervise;
mod switch;
mod timer;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Error, Result, ensure};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::time::{ClockId, clock_gettime};
use urtick_trace::options::setting;

use crate::args::TraceFlags;
use crate::backend::BackendChoice;
use crate::exit;
use capture::{Capture, Tracing};
use ranks::RankRole;
use switch::Switch;

/// The environment variables that urtick sets for the program, on top of those that it inherits.
type Environment = Vec<(&'static str, OsString)>;

/// Whether [`say`] prints. This is set once, from the process's [`RankRole`].
static PRINTS: AtomicBool = AtomicBool::new(true);

/// Runs a program, and returns the status to exit with. `command_line` is the program and then its
/// arguments, and is not empty.
pub fn run(
    backend: Option<BackendChoice>,
    trace_flags: TraceFlags,
    command_line: &[OsString],
) -> ExitCode {
    match try_run(backend, trace_flags, command_line) {
        Ok(status) => status,
        Err(error) => exit::fail(&error, exit::RUN_FAILED),
    }
}

/// If `urtick run` has started this process, does what it was started for and returns the status to
/// exit with. In any other process, returns `None`.
pub fn serve_if_child() -> Option<ExitCode> {
    supervise::become_program_if_asked()
        .or_else(timer::try_activity_if_asked)
        .or_else(closing::report_if_asked)
}

fn try_run(
    backend: Option<BackendChoice>,
    trace_flags: TraceFlags,
    command_line: &[OsString],
) -> Result<ExitCode> {
    settings::check()?;
    let mut environment = Environment::new();
    let library_dir = loader::point_at_adapters(backend, &mut environment)?;
    timer::choose(trace_flags.timer, backend, &mut environment)?;
    let TraceFlags { capture_signal, no_ranges, .. } = trace_flags;
    let can_supervise = supervise::can_wait_for_child();
    ensure!(
        can_supervise || capture_signal.is_none(),
        "--capture-signal cannot work while SIGCHLD is ignored, as urtick then becomes the program"
    );
    let role = RankRole::choose(trace_flags.ranks.clone(), &mut environment)?;
    PRINTS.store(role.prints, Ordering::Relaxed);
    let capture = match Capture::prepare(trace_flags, role, &mut environment)? {
        Tracing::On(capture) => capture,
        Tracing::OnOtherRanks => {
            // The launcher sends the capture's signal to all ranks, and it would kill this one.
            SigSet::from_iter(capture_signal).thread_block()?;
            return Ok(exec(command_line, environment));
        }
        Tracing::Off => {
            ensure!(
                capture_signal.is_none(),
                "--capture-signal cannot work while tracing is off, as urtick then becomes the \
                 program"
            );
            return Ok(exec(command_line, environment));
        }
    };
    if !no_ranges {
        annotations::attach(&library_dir, command_line, &mut environment);
    }
    if !can_supervise {
        return Ok(exec(command_line, environment));
    }

    let switch = capture_signal.map(|signal| Switch::new(signal, &mut environment)).transpose()?;
    let ended = supervise::run_to_end(command_line, environment, switch)?;
    // Nothing from here on may hide the program's own status. With this signal blocked, a write beyond
    // the limit on a file's size is an error, and does not kill.
    let _ = SigSet::from(Signal::SIGXFSZ).thread_block();
    if let Err(error) = capture.finish(&ended, was_started(ended.status)) {
        exit::print_error(&error);
    }
    Ok(supervise::end_like(ended.status))
}

/// The present on `CLOCK_MONOTONIC`, which the program reads too.
fn monotonic_ns() -> Result<u64> {
    Ok(Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC)?).as_nanos() as u64)
}

/// Keeps this process from writing a core file, which could overwrite the program's.
fn forbid_core_file() -> nix::Result<()> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)
}

/// Tells the user something, on the standard error. Of a job's ranks, only one does.
fn say(message: &str) {
    if PRINTS.load(Ordering::Relaxed) {
        // The run goes on if the standard error is closed.
        let _ = writeln!(io::stderr(), "urtick: {message}");
    }
}

/// The flag's value if the flag was given, and otherwise the variable's. A variable that a flag
/// overrides is not parsed, so a wrong value in it does no harm.
fn flag_or_variable<T>(
    flag: Option<T>,
    variable: &str,
    parse: fn(&str) -> urtick_trace::Result<T>,
) -> Result<Option<T>> {
    match flag {
        Some(value) => Ok(Some(value)),
        None => Ok(setting(variable, parse)?),
    }
}

/// Whether the child got as far as the program, and did not end with a failure of [`exec`].
fn was_started(status: ExitStatus) -> bool {
    let exec_failures = [exit::CANNOT_EXECUTE, exit::NOT_FOUND];
    !exec_failures.iter().any(|&code| status.code() == Some(code.into()))
}

/// Replaces this process with a program. Returns only if that fails, with the status to exit with.
fn exec(command_line: &[OsString], environment: Environment) -> ExitCode {
    let program = &command_line[0];
    let cause = Command::new(program).args(&command_line[1..]).envs(environment).exec();

    let status = match cause.kind() {
        io::ErrorKind::NotFound => exit::NOT_FOUND,
        _ => exit::CANNOT_EXECUTE,
    };
    let error = Error::new(cause).context(format!("cannot run {program:?}"));
    exit::fail(&error, status)
}
