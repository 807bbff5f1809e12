//! The setups that a program is measured in, and one run of a program in one of them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use tempfile::TempDir;
use urtick_bench::cupti::Activity;
use urtick_bench::cupti_client;

/// How long one of the project's own programs may take, beyond any time that it is told to run for.
pub const TIME_LIMIT: Duration = Duration::from_secs(15);

/// The bare CUPTI client's file, in a process's folder.
const CUPTI_RECORDS: &str = "cupti.csv";
/// The most lines of a failed program's output that its error quotes.
const QUOTED_LINES: usize = 4;

/// An adapter and its settings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, ValueEnum)]
pub enum Setup {
    /// The adapter of --upstream
    Upstream,
    /// urtick with its default settings
    Untraced,
    /// urtick with its default settings, under a bare CUPTI client
    Cupti,
    /// A fine trace by markers
    Markers,
    /// A fine trace by activity records
    Activity,
    /// A coarse trace
    Coarse,
    /// No trace, and events that are timed by markers
    MarkerEvents,
    /// No trace, and events that are timed by activity records
    ActivityEvents,
}

impl Setup {
    pub fn name(self) -> &'static str {
        match self {
            Self::Upstream => "upstream",
            Self::Untraced => "untraced",
            Self::Cupti => "CUPTI",
            Self::Markers => "markers",
            Self::Activity => "activity",
            Self::Coarse => "coarse",
            Self::MarkerEvents => "marker events",
            Self::ActivityEvents => "activity events",
        }
    }

    fn trace_level(self) -> &'static str {
        match self {
            Self::Markers | Self::Activity => "fine",
            Self::Coarse => "coarse",
            _ => "off",
        }
    }

    /// Activity records are asked for by name, so that a run fails where `auto` would use markers.
    fn timer(self) -> &'static str {
        match self {
            Self::Markers | Self::MarkerEvents => "markers",
            Self::Activity | Self::ActivityEvents => "activity",
            _ => "auto",
        }
    }
}

/// The adapters that are measured.
#[derive(clap::Args)]
pub struct Libraries {
    /// urtick's libur_adapter_cuda.so.0
    #[arg(long)]
    adapter: PathBuf,
    /// The adapter to compare it with
    #[arg(long)]
    upstream: Option<PathBuf>,
}

impl Libraries {
    pub fn check(&self) -> Result<()> {
        for path in std::iter::once(&self.adapter).chain(&self.upstream) {
            path.metadata().with_context(|| format!("cannot read {path:?}"))?;
        }
        Ok(())
    }

    /// Whether the command line has given all that a setup needs.
    pub fn offer(&self, setup: Setup) -> bool {
        setup != Setup::Upstream || self.upstream.is_some()
    }

    /// Gives a command a setup's environment, and returns the new folder that its process writes to.
    pub fn configure(&self, command: &mut Command, setup: Setup) -> Result<Folder> {
        let folder = Folder { setup, dir: tempfile::tempdir()? };
        let adapter = match setup {
            Setup::Upstream => self.upstream.as_ref().context("it needs --upstream")?,
            _ => &self.adapter,
        };
        command
            .env("UR_ADAPTERS_FORCE_LOAD", absolute(adapter)?)
            .env("URTICK_TIMER", setup.timer())
            .env("URTICK_TRACE", setup.trace_level())
            .env("URTICK_TRACE_CLOCK", "monotonic")
            .env("URTICK_TRACE_DIR", folder.path());
        if setup == Setup::Cupti {
            command
                .env("CUDA_INJECTION64_PATH", beside_this_program(cupti_client::LIBRARY)?)
                .env(cupti_client::OUTPUT_VARIABLE, folder.path().join(CUPTI_RECORDS));
        }
        Ok(folder)
    }

    /// Runs a program to its end. One that takes longer than `limit` is killed with its children.
    pub fn run(
        &self,
        setup: Setup,
        limit: Duration,
        program: &Path,
        arguments: &[impl AsRef<OsStr>],
    ) -> Result<Finished> {
        let mut command = Command::new("timeout");
        command.args(["--verbose", "--kill-after=1"]).arg(limit.as_secs().to_string());
        command.arg(program).args(arguments);
        let folder = self.configure(&mut command, setup)?;

        let began = Instant::now();
        let stdout = output_of(&mut command).with_context(|| format!("{}", program.display()))?;
        let wall_time = began.elapsed();
        folder.check()?;
        Ok(Finished { stdout, wall_time, folder })
    }
}

/// Where a process writes its trace or its CUPTI records. Dropping it removes them.
pub struct Folder {
    setup: Setup,
    dir: TempDir,
}

impl Folder {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    /// Fails if a process that has used the GPU was not traced as its setup says.
    pub fn check(&self) -> Result<()> {
        let is_traced = self.setup == Setup::Cupti || self.setup.trace_level() != "off";
        let has_files = self.path().read_dir()?.next().is_some();
        ensure!(has_files || !is_traced, "the program ran, but was not traced");
        Ok(())
    }

    /// What the bare CUPTI client has recorded, in the order of the calls.
    pub fn cupti_records(&self) -> Result<Vec<Activity>> {
        cupti_client::read_records(&self.path().join(CUPTI_RECORDS))
    }
}

/// What a program has left behind.
pub struct Finished {
    pub stdout: String,
    pub wall_time: Duration,
    pub folder: Folder,
}

/// The path of another file that cargo has built with this program.
pub fn beside_this_program(name: &str) -> Result<PathBuf> {
    let path = std::env::current_exe()?.with_file_name(name);
    ensure!(path.exists(), "there is no {path:?}: copy it from cargo's target folder");
    Ok(path)
}

/// A command's standard output. If the command fails, the error quotes its last messages.
pub fn output_of(command: &mut Command) -> Result<String> {
    let output = command.output();
    let output = output.with_context(|| format!("cannot start {:?}", command.get_program()))?;
    if !output.status.success() {
        let messages = if output.stderr.is_empty() { &output.stdout } else { &output.stderr };
        let messages = String::from_utf8_lossy(messages);
        let lines: Vec<&str> = messages.lines().collect();
        let last_lines = &lines[lines.len().saturating_sub(QUOTED_LINES)..];
        bail!("{}: {last_lines:?}", output.status);
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
