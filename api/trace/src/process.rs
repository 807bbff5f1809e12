//! Which process this is: its run, its rank, and so the name of its file.

use std::fs;
use std::path::Path;

use crate::frame::EXTENSION;
use crate::options::{value_of, variable};
use crate::record::Process;

/// The variables in which a launcher gives the rank, the count of ranks and the job. Slurm comes
/// last, since the others can run inside it.
const LAUNCHERS: &[(&str, &str, &[&str])] = &[
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", &["PMIX_NAMESPACE"]),
    ("PALS_RANKID", "PMI_SIZE", &["PALS_APID"]),
    ("PMI_RANK", "PMI_SIZE", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", &["SLURM_JOB_ID", "SLURM_STEP_ID"]),
];

/// A process's part in a parallel job.
#[derive(Clone, Debug, PartialEq)]
pub struct Rank {
    /// Its rank.
    pub rank: u32,
    /// How many ranks there are.
    pub ranks: Option<u32>,
    /// What names the job in all of them.
    pub job: Option<String>,
}

impl Rank {
    /// This process's, if a launcher started it.
    pub fn current() -> Option<Self> {
        Self::from(|name| Some(value_of(name)?.to_string_lossy().into()), hydra_job)
    }

    fn from(
        variable: impl Fn(&str) -> Option<String>,
        hydra_job: fn() -> Option<String>,
    ) -> Option<Self> {
        let number = |name| variable(name)?.parse().ok();
        LAUNCHERS.iter().find_map(|&(rank, ranks, job)| {
            // A batch script and an interactive shell have Slurm's rank too, and can start many runs.
            let found =
                number(rank).filter(|_| rank != "SLURM_PROCID" || number(ranks) > Some(1))?;
            let job: Option<Vec<_>> = job.iter().map(|name| variable(name)).collect();
            // Inside Slurm, Hydra's ranks can be of different steps, and two jobs of one.
            let own = (rank == "PMI_RANK").then(hydra_job).flatten();
            let job = own.or(job.map(|parts| plain(&parts.join("-"))));
            Some(Self { rank: found, ranks: number(ranks), job })
        })
    }
}

/// The launcher of MPICH and Intel MPI names no job, but gives each machine's proxy the same port.
fn hydra_job() -> Option<String> {
    let ancestors = std::iter::successors(status("self", PARENT), |pid| status(pid, PARENT));
    ancestors.take(8).find_map(|pid| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let mut words =
            line.split('\0').skip_while(|it| !["--control-port", "--upstream-port"].contains(it));
        Some(plain(words.nth(1)?))
    })
}

/// Fields of `/proc/<pid>/stat`, counted from the one after the name.
const PARENT: usize = 1;
const START_TIME: usize = 19;

fn status(pid: &str, field: usize) -> Option<String> {
    let line = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    Some(line.rsplit_once(')')?.1.split_whitespace().nth(field)?.into())
}

/// Text that can be one part of a file's name.
fn plain(text: &str) -> String {
    let keep = |it: char| if it.is_ascii_alphanumeric() || it == '_' { it } else { '-' };
    let start = text.chars().count().saturating_sub(64);
    text.chars().skip(start).map(keep).collect()
}

impl Process {
    /// This process. Every library in it finds the same.
    pub fn current() -> Self {
        let kernel = |name| {
            fs::read_to_string(format!("/proc/sys/kernel/{name}"))
                .unwrap_or_default()
                .trim()
                .to_owned()
        };
        let (pid, rank) = (std::process::id(), Rank::current());
        let named = value_of(variable::RUN).map(|run| plain(&run.to_string_lossy()));
        let own = || format!("{pid}-{}", status("self", START_TIME).unwrap_or_default());
        let program = std::env::current_exe().unwrap_or_default();
        Self {
            run: named.or_else(|| rank.clone()?.job).unwrap_or_else(own),
            host: kernel("hostname"),
            boot: kernel("random/boot_id"),
            pid,
            rank: rank.as_ref().map(|it| it.rank),
            ranks: rank.and_then(|it| it.ranks),
            program: program.file_name().unwrap_or_default().to_string_lossy().into(),
            ..Self::default()
        }
    }

    /// What the names of this rank's files begin with, or without a rank those of the whole run.
    pub fn file_prefix(&self) -> String {
        format!("{}.{}", self.run, self.rank.map(|rank| format!("rank{rank}.")).unwrap_or_default())
    }

    /// The name of this process's file.
    pub fn file_name(&self) -> String {
        format!("{}{}.{}.{EXTENSION}", self.file_prefix(), plain(&self.host), self.pid)
    }
}

/// The names of the trace files in a folder, in order.
pub fn traces_in(dir: &Path) -> std::io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in fs::read_dir(dir)? {
        let name = entry?.file_name().into_string().ok();
        names.extend(
            name.filter(|name| Path::new(name).extension().is_some_and(|it| it == EXTENSION)),
        );
    }
    names.sort_unstable();
    Ok(names)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(environment: &str) -> Option<(u32, Option<u32>, Option<String>)> {
        let variable = |name: &str| {
            environment
                .split(' ')
                .find_map(|it| Some(it.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        Rank::from(variable, || Some("port".into())).map(|it| (it.rank, it.ranks, it.job))
    }

    #[test]
    fn each_launcher_gives_the_rank_and_the_job() {
        let script = "SLURM_PROCID=0 SLURM_JOB_ID=7";
        assert_eq!(rank(script), None);
        assert_eq!(
            rank("SLURM_PROCID=3 SLURM_JOB_ID=7 SLURM_STEP_ID=1 SLURM_STEP_NUM_TASKS=4"),
            Some((3, Some(4), Some("7-1".into())))
        );
        assert_eq!(
            rank(&format!("{script} OMPI_COMM_WORLD_RANK=1 PMIX_NAMESPACE=../a@1")),
            Some((1, None, Some("---a-1".into())))
        );
        let shell = format!("{script} SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1");
        assert_eq!(rank(&shell), None);
        assert_eq!(
            rank(&format!("{shell} PMI_RANK=1 PMI_SIZE=2")),
            Some((1, Some(2), Some("port".into())))
        );
    }
}
