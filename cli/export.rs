//! `urtick export`: writes a trace in a format for other tools.

use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use urtick_trace::export::kineto::{self, Steps};
use urtick_trace::export::{csv, empty, memory, perfetto, ranges, sensors};
use urtick_trace::range::Selector;
use urtick_trace::read::{FullSummary, Labels, Progress, Run};

use crate::args::ExportFormat;
use crate::output::{is_stdout, write_file, write_staged};
use crate::progress::with_progress_bar;
use crate::staging::Staging;

/// The flags that choose HTA's steps. The doc comments of the fields are the text of `--help`.
#[derive(Args)]
pub struct StepFlags {
    /// For kineto, the ranges that are the program's steps [default: those of its main loop]
    #[arg(long, value_name = "NAME", value_parser = Selector::parse)]
    step: Option<Selector>,
    /// For kineto, make the whole program one step
    #[arg(long, conflicts_with = "step")]
    no_steps: bool,
}

impl StepFlags {
    fn steps_of(&self, run: &Run) -> Result<Steps> {
        Ok(with_progress_bar(run, |progress| match &self.step {
            Some(selector) => Steps::chosen(run, selector, progress),
            None if self.no_steps => Ok(Steps::default()),
            None => Steps::find(run, progress),
        })?)
    }
}

pub fn run(run: &Run, format: ExportFormat, step_flags: &StepFlags, output: &Path) -> Result<()> {
    run.check_exportable()?;
    check_output(run, format, output)?;
    let steps = match format {
        ExportFormat::Kineto => step_flags.steps_of(run)?,
        _ if step_flags.step.is_some() => bail!("only --format kineto has steps: leave out --step"),
        _ => Steps::default(),
    };

    let summaries = with_progress_bar(run, |progress| match format {
        ExportFormat::Perfetto => {
            write_file(run, output, |out| perfetto::write(run, progress, out))
        }
        ExportFormat::Csv => write_file(run, output, |out| csv::write_full(run, progress, out)),
        ExportFormat::Memory => write_file(run, output, |out| memory::write(run, progress, out)),
        ExportFormat::Ranges => write_file(run, output, |out| ranges::write(run, progress, out)),
        ExportFormat::Sensors => write_file(run, output, |out| sensors::write(run, progress, out)),
        ExportFormat::Kineto => write_kineto(run, &steps, output, progress),
    })?;
    if let (Some(found), None) = (steps.selector(), &step_flags.step) {
        let name = found.to_string();
        writeln!(
            io::stderr(),
            "urtick: HTA's steps are the ranges {name:?}: --step NAME or --no-steps changes that"
        )?;
    }
    let why_empty = match format {
        ExportFormat::Perfetto | ExportFormat::Kineto => None,
        ExportFormat::Csv => empty::why_no_slices(&summaries),
        ExportFormat::Memory => empty::why_no_memory(run, &summaries),
        ExportFormat::Ranges => empty::why_no_ranges(run, &summaries),
        ExportFormat::Sensors => empty::why_no_readings(run, &summaries),
    };
    for warning in why_empty.into_iter().chain(run.full_warnings(&summaries)) {
        writeln!(io::stderr(), "urtick: {warning}")?;
    }
    Ok(())
}

/// Fails if the standard output is to get an export that it cannot take.
fn check_output(run: &Run, format: ExportFormat, output: &Path) -> Result<()> {
    match format {
        _ if !is_stdout(output) => Ok(()),
        ExportFormat::Perfetto if io::stdout().is_terminal() => {
            bail!("a Perfetto trace is binary, and the standard output is a terminal: name a file")
        }
        ExportFormat::Kineto if run.files.len() > 1 => bail!(
            "the run has {} processes, and kineto needs a file for each: name a folder, or use \
             --format perfetto",
            run.files.len()
        ),
        _ => Ok(()),
    }
}

/// Writes a JSON file for each of the run's processes, and returns the summaries of their traces.
/// `output` is their folder, or the standard output for a single process.
fn write_kineto(
    run: &Run,
    steps: &Steps,
    output: &Path,
    progress: Progress<'_>,
) -> Result<Vec<FullSummary>> {
    let staging = Staging::begin();
    let paths = if is_stdout(output) {
        vec![output.into()]
    } else {
        prepare_folder(&staging, run, output)?
    };

    let mut labels = Labels::default();
    let mut summaries = Vec::new();
    for (file, path) in run.files.iter().zip(&paths) {
        let summary = write_staged(&staging, run, path, |out| {
            kineto::write_full(run, file, &mut labels, steps, progress, out)
        })?;
        summaries.push(summary);
    }
    staging.commit()?;
    Ok(summaries)
}

/// Creates the folder, and returns the path in it for each process. Fails if the folder holds another
/// JSON file, because Holistic Trace Analysis takes all of those for one run.
fn prepare_folder(staging: &Staging, run: &Run, dir: &Path) -> Result<Vec<PathBuf>> {
    let mut own_paths = Vec::new();
    for file in &run.files {
        own_paths.push(dir.join(file.process.file_name()).with_extension("json"));
    }
    // The files are sorted by rank and process id, so two traces of one process are neighbours.
    for pair in own_paths.windows(2) {
        ensure!(
            pair[0] != pair[1],
            "two of the traces are of one process, and both would become {:?}",
            pair[0]
        );
    }

    let cannot_write = || format!("cannot write into {dir:?}");
    staging.create_folder(dir).with_context(cannot_write)?;
    for entry in fs::read_dir(dir).with_context(cannot_write)? {
        let path = entry?.path();
        let is_json = path.extension().is_some_and(|extension| extension == "json");
        ensure!(
            !is_json || own_paths.contains(&path),
            "{dir:?} holds {path:?}, which is not of this run: name another folder"
        );
    }
    Ok(own_paths)
}
