//! Stays beside a program until it ends, as unnoticed as can be.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Error, Result};
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

/// The first argument of a process that is to [`become_child`].
pub const CHILD: &str = "--become";

/// The signals that are passed on.
fn watched() -> SigSet {
    use Signal::*;
    SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU])
}

/// A command that starts this one again, which is to become the program. That is what lets the
/// program begin with the signal mask that it would have had, and end if this process is killed.
pub fn command(program: &[OsString]) -> Result<Command> {
    let (blocked, mut command) = (SigSet::thread_get_mask()?, Command::new("/proc/self/exe"));
    let unblock =
        Vec::from_iter(watched().iter().filter(|&it| !blocked.contains(it)).map(Signal::as_str));
    command.args([CHILD, &unblock.join(",")]).args(program);
    Ok(command)
}

pub fn become_child(unblock: &str) -> Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    Ok(SigSet::from_iter(unblock.split(',').filter_map(|name| name.parse().ok()))
        .thread_unblock()?)
}

/// Whether a child's status can be had. It cannot if `SIGCHLD` has been left ignored.
pub fn can_wait() -> bool {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status
        .lines()
        .find_map(|it| u64::from_str_radix(it.strip_prefix("SigIgn:")?.trim(), 16).ok());
    ignored.is_none_or(|mask| mask & 1 << (Signal::SIGCHLD as u32 - 1) == 0)
}

/// Runs a [`command`] to its end.
pub fn run(command: &mut Command) -> Result<ExitStatus> {
    const FROM_THE_KERNEL: i32 = 0x80;
    let before = watched().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&watched(), SfdFlags::SFD_CLOEXEC)?;
    let mut child =
        command.spawn().map_err(|cause| Error::new(cause).context("cannot start a process"))?;
    let pid = Pid::from_raw(child.id() as i32);
    std::thread::spawn(move || {
        for signal in signals {
            let name = Signal::try_from(signal.ssi_signo as i32).ok();
            // A terminal sends its signals to the program as well.
            if signal.ssi_code != FROM_THE_KERNEL
                || !matches!(name, Some(Signal::SIGINT | Signal::SIGQUIT))
            {
                let _ = kill(pid, name);
            }
        }
    });
    let status = child.wait()?;
    before.thread_set_mask()?;
    Ok(status)
}

/// Ends as the program did.
pub fn end_as(status: ExitStatus) -> ExitCode {
    if let Some(signal) = status.signal().and_then(|it| Signal::try_from(it).ok()) {
        // The program's core file stays the only one. Rust's own handler takes the first SIGSEGV.
        let _ = setrlimit(Resource::RLIMIT_CORE, 0, 0)
            .and_then(|()| raise(signal))
            .and_then(|()| raise(signal));
    }
    ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}
