//! Runs the program as a child, so that the program behaves as if the user had started it.
//!
//! The child needs two things set up between `fork` and `exec`: its original signal mask, and a
//! signal for the death of its parent. `Command::pre_exec` could do that, but is unsafe. So urtick
//! starts its own executable again, which sets up both and then becomes the program:
//!
//! ```text
//! urtick run -- PROGRAM ARGS                  waits, and passes signals on
//! └─ urtick --become SIGNALS PROGRAM ARGS     unblocks SIGNALS, then executes PROGRAM
//! ```

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::{Context, Result};
use nix::sys::signal::{SigSet, SigmaskHow, Signal, kill, raise};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

use super::switch::Switch;
use super::{Environment, exec, forbid_core_file, monotonic_ns, own_child};
use crate::exit;

/// The first argument of an urtick that is to become the program.
const BECOME_FLAG: &str = "--become";

/// The signals that urtick passes on to the program.
const FORWARDED_SIGNALS: [Signal; 8] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGXCPU,
];

/// Linux's `si_code` for a signal that the kernel sent, as it does for a terminal's Ctrl-C.
const SI_KERNEL: i32 = 0x80;

/// A program that has ended.
pub struct Ended {
    pub status: ExitStatus,
    pub pid: u32,
    /// When the program was started, and when it was gone, on `CLOCK_MONOTONIC`.
    pub spawned_ns: u64,
    pub reaped_ns: u64,
}

/// Whether this process can get a child's exit status. If this process was started with `SIGCHLD`
/// ignored, the kernel discards the statuses of its children.
pub fn can_wait_for_child() -> bool {
    !crate::signals::is_ignored(Signal::SIGCHLD)
}

/// Runs the program, passes signals on to it, and returns once it has ended. The signal
/// of a `switch` is not passed on.
pub fn run_to_end(
    command_line: &[OsString],
    environment: Environment,
    switch: Option<Switch>,
) -> Result<Ended> {
    // The signals are blocked before the child exists, so that none is lost in between.
    let forwarded = SigSet::from_iter(FORWARDED_SIGNALS);
    let original_mask = forwarded.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
    let signals = SignalFd::with_flags(&forwarded, SfdFlags::SFD_CLOEXEC)?;

    // The switch's signal stays blocked in the program, which it would kill if a whole job got it.
    let switch_signal = switch.as_ref().map(|switch| switch.signal);
    if let Some(switch) = &switch {
        switch.explain();
    }
    let newly_blocked: Vec<&str> = FORWARDED_SIGNALS
        .into_iter()
        .filter(|&signal| !original_mask.contains(signal) && Some(signal) != switch_signal)
        .map(Signal::as_str)
        .collect();
    let spawned_ns = monotonic_ns()?;
    let mut child = own_child::command(BECOME_FLAG)
        .arg(newly_blocked.join(","))
        .args(command_line)
        .envs(environment)
        .spawn()
        .context("cannot start a process")?;

    let pid = Pid::from_raw(child.id() as i32);
    std::thread::spawn(move || forward_signals(signals, pid, switch));
    let status = child.wait()?;
    let reaped_ns = monotonic_ns()?;
    original_mask.thread_set_mask()?;
    Ok(Ended { status, pid: child.id(), spawned_ns, reaped_ns })
}

fn forward_signals(signals: SignalFd, child: Pid, mut switch: Option<Switch>) {
    for info in signals {
        let Ok(signal) = Signal::try_from(info.ssi_signo as i32) else {
            continue;
        };
        if let Some(switch) = switch.as_mut().filter(|switch| switch.signal == signal) {
            switch.toggle();
            continue;
        }
        // A terminal sends its signals to the whole process group, so the program has them already.
        let is_from_terminal =
            info.ssi_code == SI_KERNEL && matches!(signal, Signal::SIGINT | Signal::SIGQUIT);
        if !is_from_terminal {
            // This fails only if the program has ended meanwhile.
            let _ = kill(child, signal);
        }
    }
}

/// If this process is the child of a [`run_to_end`], becomes the program, and returns a status only
/// if that fails. In any other process, returns `None`.
pub fn become_program_if_asked() -> Option<ExitCode> {
    let arguments = own_child::arguments_after(BECOME_FLAG)?;
    let (signal_names, command_line) = arguments.split_first()?;
    if command_line.is_empty() {
        return None;
    }
    let status = match set_up_child(&signal_names.to_string_lossy()) {
        // The parent has already put its variables into this process's environment.
        Ok(()) => exec(command_line, Environment::new()),
        Err(error) => exit::fail(&error, exit::RUN_FAILED),
    };
    Some(status)
}

/// Makes this process die with its parent, and unblocks the signals in a list such as
/// `SIGHUP,SIGINT`.
fn set_up_child(signal_names: &str) -> Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let signals: SigSet = signal_names.split(',').filter_map(|name| name.parse().ok()).collect();
    signals.thread_unblock()?;
    Ok(())
}

/// Ends this process as the program ended. If a signal killed the program, the same signal kills
/// this process. Otherwise, or if this process survives the signal, returns an exit status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal_number) = status.signal() else {
        return ExitCode::from(status.code().map_or(exit::FAILURE, |code| code as u8));
    };
    if let Ok(signal) = Signal::try_from(signal_number) {
        // If this fails, the status below still tells of the signal.
        let _ = die_of(signal);
    }
    // This is how a shell reports a death by a signal.
    ExitCode::from((128 + signal_number) as u8)
}

fn die_of(signal: Signal) -> nix::Result<()> {
    forbid_core_file()?;
    SigSet::from(signal).thread_unblock()?;
    raise(signal)?;
    // Rust's handler for stack overflows takes the first SIGSEGV, and restores the default action.
    raise(signal)
}
