//! Passes the choice of a timer on to the program, and refuses activity records that cannot be had.
//!
//! An adapter that cannot start its timer offers no platform, and oneAPI may then run the program on
//! another device. So urtick tries the timer first. It does so in a child process, to keep the
//! drivers, their threads and their memory out of the process that stays beside the program:
//!
//! ```text
//! urtick --try-activity BACKEND...     prints why a back end has no activity records, or nothing
//! ```

use std::io::{self, Read, Write};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use urtick_any::ErrorKind;
use urtick_trace::Timer;
use urtick_trace::options::{Choice, variable};

use super::{Environment, flag_or_variable, own_child};
use crate::backend::BackendChoice;
use crate::exit;

/// The first argument of an urtick that is to try the activity timer.
const TRY_FLAG: &str = "--try-activity";

/// Adds the timer to the program's environment, if the flag or the variable names one. The timer
/// also serves events, so it is passed on even if tracing is off.
pub fn choose(
    flag: Option<Timer>,
    backend: Option<BackendChoice>,
    environment: &mut Environment,
) -> Result<()> {
    let Some(timer) = flag_or_variable(flag, variable::TIMER, Timer::parse)? else {
        return Ok(());
    };
    if timer == Timer::Activity {
        let backends = match backend {
            Some(backend) => vec![backend],
            None => vec![BackendChoice::Cuda, BackendChoice::Hip],
        };
        let refusal = try_in_child(&backends).context("cannot try the activity timer")?;
        ensure!(refusal.is_empty(), "{refusal}. With --timer auto, markers are used instead.");
    }
    environment.push((variable::TIMER, timer.name().into()));
    Ok(())
}

/// Why one of `backends` has no activity records. Empty if none has refused.
fn try_in_child(backends: &[BackendChoice]) -> io::Result<String> {
    let mut child = own_child::command(TRY_FLAG)
        .args(backends.iter().map(BackendChoice::to_string))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut printed = String::new();
    if let Some(mut stdout) = child.stdout.take() {
        stdout.read_to_string(&mut printed)?;
    }
    // The status says nothing more, and with `SIGCHLD` ignored there is none.
    let _ = child.wait();

    // A driver, or a tool that is injected into it, may print to the standard output too.
    let refusal = printed.lines().find_map(|line| line.strip_prefix(TRY_FLAG));
    Ok(refusal.unwrap_or_default().trim().into())
}

/// If this process is the child of a [`try_in_child`], does its job and returns the status to exit
/// with. In any other process, returns `None`.
pub fn try_activity_if_asked() -> Option<ExitCode> {
    let names = own_child::arguments_after(TRY_FLAG)?;
    let backends =
        names.iter().filter_map(|name| BackendChoice::from_str(name.to_str()?, true).ok());
    for backend in backends {
        match backend.discover_with_timer(Timer::Activity) {
            Ok(_platform) => {}
            // The program may be a launcher, whose ranks have their GPUs on other machines.
            Err(error) if error.kind() == ErrorKind::Unavailable => {}
            Err(error) => {
                // If the parent is gone, nobody is left to tell.
                let _ = writeln!(io::stdout(), "\n{TRY_FLAG} {backend}: {error}");
                return Some(ExitCode::from(exit::FAILURE));
            }
        }
    }
    Some(ExitCode::SUCCESS)
}
