//! The child processes for which `urtick run` starts its own executable again. The first argument of
//! each is a flag that names its job, and that is not for the user.

use std::ffi::OsString;
use std::process::Command;

/// The command that starts urtick for the job of `flag`.
pub fn command(flag: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg(flag);
    command
}

/// The arguments after `flag`, if this process was started for that job.
pub fn arguments_after(flag: &str) -> Option<Vec<OsString>> {
    let mut arguments = std::env::args_os().skip(1);
    (arguments.next()? == flag).then(|| arguments.collect())
}
