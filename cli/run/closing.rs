//! The report that `urtick run` prints when its program has ended.
//!
//! A large trace can exhaust the memory, which aborts a process or has it killed. That must not
//! replace the program's exit status, so the report is made in a process of its own:
//!
//! ```text
//! urtick --closing-report DIR PREFIX     reports on the traces in DIR whose names have the prefix
//! ```

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use nix::sys::signal::Signal;
use urtick_trace::FullLevel;
use urtick_trace::process::Rank;
use urtick_trace::read::Run;
use urtick_trace::read::names::shell_word;
use urtick_trace::report::FullReport;

use super::folder::traces_with_prefix;
use super::{forbid_core_file, own_child};
use crate::progress::with_progress_bar;
use crate::{exit, text};

/// The first argument of an urtick that is to print a closing report.
const REPORT_FLAG: &str = "--closing-report";

/// Prints the report on the standard error. The error says how to get the report later.
pub fn print_report(dir: &Path, prefix: &str) -> Result<()> {
    let later = format!("The trace is kept: urtick report {}", shell_word(dir));
    let status = own_child::command(REPORT_FLAG)
        .arg(dir)
        .arg(prefix)
        .stdin(Stdio::null())
        .status()
        .with_context(|| format!("cannot start the report. {later}"))?;
    // A child that exits has named its own failure.
    ensure!(
        status.code().is_some(),
        "the report ended with {status}, as it does if memory runs out. {later}"
    );
    Ok(())
}

/// If this process is the child of a [`print_report`], does its job and returns the status to exit
/// with. In any other process, returns `None`.
pub fn report_if_asked() -> Option<ExitCode> {
    let arguments = own_child::arguments_after(REPORT_FLAG)?;
    let [dir, prefix] = arguments.as_slice() else {
        return None;
    };
    Some(match report(Path::new(dir), &prefix.to_string_lossy()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::fail(&error, exit::FAILURE),
    })
}

fn report(dir: &Path, prefix: &str) -> Result<()> {
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    forbid_core_file()?;
    // If the machine's memory runs out, Linux is to kill this process and no other rank. The report
    // is worth trying where that cannot be arranged.
    let _ = fs::write("/proc/self/oom_score_adj", "1000");

    let mut run = Run::open(&traces_with_prefix(dir, prefix)?)?;
    let own_rank = Rank::current();
    if own_rank.is_some() {
        // The other ranks are left out on purpose, so the report must not warn of them.
        for file in &mut run.files {
            file.process.ranks = None;
        }
    }
    let report = with_progress_bar(&run, |progress| FullReport::of(&run, progress))?;

    let out = &mut io::stderr().lock();
    writeln!(out)?;
    text::write_report(&report, text::Detail::Brief, text::width_of(io::stderr()), &mut *out)?;
    let dir = shell_word(dir);
    match own_rank {
        Some(Rank { rank, .. }) => {
            writeln!(out, "\nThis is rank {rank}. For all ranks: urtick report {dir}")?;
        }
        None => {
            let page = if report.level == FullLevel::Summary { "page" } else { "timeline" };
            writeln!(out, "\nFor a {page}: urtick report {dir} --html report.html")?;
        }
    }
    Ok(())
}
