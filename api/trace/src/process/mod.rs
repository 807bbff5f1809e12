//! Which run and rank a process belongs to, and the name of the process's trace file.

mod procfs;
mod rank;
mod rank_set;

use std::fs;
use std::path::Path;

use crate::frame::{EXTENSION, is_named_like_trace};
use crate::options::{value_of, variable};
use crate::record::Process;
pub use rank::Rank;
pub use rank_set::RankSet;

/// The most characters that a run's or a host's name may add to a file's name.
const MAX_NAME_PART: usize = 64;

impl Process {
    /// Describes this process. Every adapter library in the process gets the same answer, so they
    /// all append to one file.
    pub fn current() -> Self {
        let pid = std::process::id();
        let rank = Rank::current();
        let executable = std::env::current_exe().unwrap_or_default();
        Self {
            run: run_name(pid, rank.as_ref()),
            host: procfs::kernel_value("hostname"),
            boot: procfs::kernel_value("random/boot_id"),
            pid,
            rank: rank.as_ref().map(|rank| rank.rank),
            ranks: rank.as_ref().and_then(|rank| rank.ranks),
            program: executable.file_name().unwrap_or_default().to_string_lossy().into(),
            ..Self::default()
        }
    }

    /// This process, as a part of a later run of the same job. The job's second run has `number` 2.
    #[must_use]
    pub fn in_later_run(&self, number: u64) -> Self {
        Self { run: file_name_part(&format!("{}-{number}", self.run)), ..self.clone() }
    }

    /// The prefix of the names of this rank's files, `RUN.rankN.`. A process without a rank gets
    /// the prefix of the whole run's files, `RUN.`.
    pub fn file_prefix(&self) -> String {
        match self.rank {
            Some(rank) => format!("{}.rank{rank}.", self.run),
            None => format!("{}.", self.run),
        }
    }

    /// The name of this process's file, `RUN.[rankN.]HOST.PID.urtrace`.
    pub fn file_name(&self) -> String {
        let prefix = self.file_prefix();
        let host = file_name_part(&self.host);
        format!("{prefix}{host}.{}.{EXTENSION}", self.pid)
    }
}

/// When this process was created, in the system's clock ticks since the machine's boot.
pub fn own_start_ticks() -> Option<u64> {
    procfs::own_start_time()?.parse().ok()
}

/// Names the run: as the user asks, or else after the launcher's job, or else after this process.
fn run_name(pid: u32, rank: Option<&Rank>) -> String {
    if let Some(name) = value_of(variable::RUN) {
        return file_name_part(&name.to_string_lossy());
    }
    if let Some(job) = rank.and_then(|rank| rank.job.clone()) {
        return job;
    }
    // The start time tells this process from an earlier one that had the same id.
    let start_time = procfs::own_start_time().unwrap_or_default();
    format!("{pid}-{start_time}")
}

/// Makes text fit to be one part of a file's name: keeps its last [`MAX_NAME_PART`] characters,
/// and replaces all but ASCII letters, digits and `_` with `-`.
fn file_name_part(text: &str) -> String {
    let excess = text.chars().count().saturating_sub(MAX_NAME_PART);
    let mut part = String::new();
    for character in text.chars().skip(excess) {
        let is_allowed = character.is_ascii_alphanumeric() || character == '_';
        part.push(if is_allowed { character } else { '-' });
    }
    part
}

/// Lists the names of the trace files in a folder, sorted. Names that are not UTF-8 are skipped.
pub fn traces_in(dir: &Path) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let Ok(name) = entry?.file_name().into_string() else {
            continue;
        };
        if is_named_like_trace(Path::new(&name)) {
            names.push(name);
        }
    }
    names.sort_unstable();
    Ok(names)
}
