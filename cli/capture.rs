//! The trace of `urtick run`: its settings, its folder, and the report at its end.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{fs, path};

use anyhow::{Context, Result, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use urtick_trace::options::{Choice, parse_time, setting, value_of, variable};
use urtick_trace::process::traces_in;
use urtick_trace::read::Run;
use urtick_trace::read::names::shell_word;
use urtick_trace::record::Process;
use urtick_trace::report::Report;
use urtick_trace::{Clock, Level};

use crate::{report, text};

/// Each of these has a variable, which it overrides.
#[derive(Args)]
pub struct Wanted {
    /// How much to trace [default: fine]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = choice::<Level>())]
    trace: Option<Level>,
    /// The folder for the trace [default: a new urtick-trace-N]
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// The trace's clock [default: monotonic]
    #[arg(long, ignore_case = true, value_parser = choice::<Clock>())]
    clock: Option<Clock>,
    /// Begin the capture this long after the program first uses SYCL, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    delay: Option<Duration>,
    /// End the capture this long after it began
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    duration: Option<Duration>,
}

/// A parser whose values the help and the completions know.
fn choice<T: Choice + Send + Sync>() -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(T::ALL.iter().map(|it| it.1)).try_map(|name| T::parse(&name))
}

/// A trace that is about to be made.
pub struct Capture {
    /// As the user knows it.
    dir: PathBuf,
    is_new: bool,
    process: Process,
}

impl Capture {
    /// Makes the folder ready and tells the program of it. There is none if the level is off.
    pub fn prepare(wanted: Wanted, command: &mut Command) -> Result<Option<Self>> {
        fn chosen<T>(
            flag: Option<T>,
            name: &str,
            parse: fn(&str) -> urtick_trace::Result<T>,
        ) -> Result<Option<T>> {
            Ok(if flag.is_some() { flag } else { setting(name, parse)? })
        }
        let level = chosen(wanted.trace, variable::LEVEL, Level::parse)?.unwrap_or(Level::Fine);
        command.env(variable::LEVEL, level.name());
        if level == Level::Off {
            return Ok(None);
        }
        let clock = chosen(wanted.clock, variable::CLOCK, Clock::parse)?;
        command.env(variable::CLOCK, clock.unwrap_or_default().name());
        for (flag, name) in [(wanted.delay, variable::DELAY), (wanted.duration, variable::DURATION)]
        {
            command.envs(
                chosen(flag, name, parse_time)?.map(|time| (name, time.as_secs_f64().to_string())),
            );
        }

        let process = Process::current();
        let named = wanted.output.or_else(|| value_of(variable::DIR).map(PathBuf::from));
        let is_new = named.is_none() && process.rank.is_none();
        let dir = match named {
            Some(dir) => dir,
            None if is_new => new_folder().context(
                "cannot create a folder for the trace here: name one with -o, or use --trace off",
            )?,
            None => format!("urtick-trace-{}", process.run).into(),
        };
        check(&dir, &process)?;
        command.env(variable::DIR, path::absolute(&dir)?).env(variable::RUN, &process.run);
        Ok(Some(Self { dir, is_new, process }))
    }

    /// Prints the report, or a hint if the program `was_started`. Of several ranks only the first does.
    pub fn finish(self, was_started: bool) -> Result<()> {
        let (dir, prefix, err) = (&self.dir, self.process.file_prefix(), &mut io::stderr().lock());
        let names = traces_in(dir).with_context(|| format!("cannot read {dir:?}"))?;
        let files = Vec::from_iter(
            names.iter().filter(|it| it.starts_with(&prefix)).map(|it| dir.join(it)),
        );
        if files.is_empty() && self.is_new {
            let _ = fs::remove_dir(dir);
        }
        if (files.is_empty() && !was_started) || self.process.rank.is_some_and(|rank| rank > 0) {
            return Ok(());
        } else if files.is_empty() {
            let who = if self.process.rank.is_some() { "rank 0" } else { "the program" };
            let hint = format!(
                "urtick: there is no trace, as {who} made no call to urtick's adapters. Check that it is a SYCL \
                program, that `urtick devices` lists a GPU, and that ONEAPI_DEVICE_SELECTOR allows it."
            );
            return Ok(writeln!(err, "{hint}")?);
        }
        let mut run = Run::open(&files)?;
        // The other ranks are not missing.
        run.files.iter_mut().for_each(|file| file.process.ranks = None);
        let report = report::with_progress(&run, |progress| Report::of(&run, progress))?;
        writeln!(err)?;
        text::write(&report, terminal_size::terminal_size_of(io::stderr()), &mut *err)?;
        let whose = if self.process.rank.is_some() {
            "This is rank 0. For all ranks"
        } else {
            "For a timeline"
        };
        Ok(writeln!(err, "\n{whose}: urtick report {} --html report.html", shell_word(dir))?)
    }
}

fn new_folder() -> io::Result<PathBuf> {
    let mut number = 0_u64;
    loop {
        number += 1;
        let dir = PathBuf::from(format!("urtick-trace-{number}"));
        match fs::create_dir(&dir) {
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => {}
            outcome => return outcome.map(|()| dir),
        }
    }
}

/// The folder has to take a file, and may hold only the traces of this run's other ranks.
fn check(dir: &Path, process: &Process) -> Result<()> {
    let tried = fs::create_dir_all(dir)
        .and_then(|()| tempfile::tempfile_in(dir))
        .and_then(|_| traces_in(dir));
    let names = tried.with_context(|| format!("cannot write a trace into {dir:?}"))?;
    let (run, own) = (format!("{}.", process.run), process.file_prefix());
    if let Some(name) = names.iter().find(|name| !name.starts_with(&run) || name.starts_with(&own))
    {
        let ranks = if process.rank.is_some() {
            ". If it is another rank's, give all ranks one URTICK_TRACE_RUN"
        } else {
            ""
        };
        bail!(
            "{dir:?} holds the trace of an earlier run, {name:?}: name another folder with -o, or remove it{ranks}"
        );
    }
    Ok(())
}
