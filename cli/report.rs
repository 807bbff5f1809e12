//! `urtick report` and `urtick export`

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use urtick_trace::export::{csv, html, kineto};
use urtick_trace::frame::EXTENSION;
use urtick_trace::read::{Progress, Run};
use urtick_trace::report::Report;

use crate::stdout::Stdout;
use crate::text;

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    /// A Chrome JSON file for each process, for Perfetto and Holistic Trace Analysis
    Kineto,
    /// A row for each command
    Csv,
}

/// Shows a bar on a terminal, if reading the run takes long.
pub fn with_progress<T>(run: &Run, read: impl FnOnce(Progress<'_>) -> T) -> T {
    let style =
        ProgressStyle::with_template("reading the trace {wide_bar} {percent}%, {eta} to go");
    let bar = ProgressBar::with_draw_target(Some(run.size()), ProgressDrawTarget::hidden());
    bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
    let outcome = read(&|bytes| {
        if bar.is_hidden() && bar.elapsed() > Duration::from_millis(300) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        bar.inc(bytes);
    });
    bar.finish_and_clear();
    outcome
}

pub fn report(
    paths: &[PathBuf],
    json: bool,
    page: Option<&Path>,
    out: &mut impl Write,
) -> Result<()> {
    let run = Run::open(paths)?;
    let report = with_progress(&run, |progress| match page {
        Some(path) => write_file(&run, path, |file| html::write(&run, progress, file)),
        None => Ok(Report::of(&run, progress)?),
    })?;
    if page.is_some_and(is_stdout) {
        return Ok(());
    } else if json {
        return Ok(writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?);
    }
    text::write(&report, terminal_size::terminal_size_of(io::stdout()), &mut *out)?;
    Ok(page.map_or(Ok(()), |path| writeln!(out, "\nwrote {path:?}"))?)
}

pub fn export(paths: &[PathBuf], format: Format, output: &Path) -> Result<()> {
    let run = Run::open(paths)?;
    let summaries = with_progress(&run, |progress| match format {
        Format::Csv => write_file(&run, output, |file| csv::write(&run, progress, file)),
        Format::Kineto => {
            let paths = Vec::from_iter(
                run.files
                    .iter()
                    .map(|it| output.join(it.process.file_name()).with_extension("json")),
            );
            check_folder(output, &paths)?;
            let each = |(file, path): (_, PathBuf)| {
                write_file(&run, &path, |out| kineto::write(&run, file, progress, out))
            };
            run.files.iter().zip(paths).map(each).collect()
        }
    })?;
    Ok(run.warnings(&summaries).iter().try_for_each(|it| writeln!(io::stderr(), "urtick: {it}"))?)
}

/// Holistic Trace Analysis takes all that is in a folder for one run.
fn check_folder(dir: &Path, own: &[PathBuf]) -> Result<()> {
    if let Some(pair) = own.windows(2).find(|pair| pair[0] == pair[1]) {
        bail!("two of the traces are of one process, and both would become {:?}", pair[0]);
    }
    let entries = fs::create_dir_all(dir)
        .and_then(|()| fs::read_dir(dir))
        .with_context(|| format!("cannot write into {dir:?}"))?;
    for entry in entries {
        let path = entry?.path();
        let is_other = path.extension().is_some_and(|it| it == "json") && !own.contains(&path);
        ensure!(!is_other, "{dir:?} holds {path:?}, which is not of this run: name another folder");
    }
    Ok(())
}

fn is_stdout(path: &Path) -> bool {
    ["-", "/dev/stdout"].map(Path::new).contains(&path)
}

/// A file is replaced only by one that is whole. A pipe or a device is written as it is.
fn write_file<T>(
    run: &Run,
    path: &Path,
    write: impl FnOnce(BufWriter<&mut dyn Write>) -> urtick_trace::Result<T>,
) -> Result<T> {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_read = |own| run.files.iter().any(|file| identity(&file.path) == Some(own));
    ensure!(
        path.extension().is_none_or(|it| it != EXTENSION) && !identity(path).is_some_and(is_read),
        "{path:?} is the name of a trace: choose another for the output"
    );
    let written = || -> Result<T> {
        if is_stdout(path) {
            return Ok(write(BufWriter::new(&mut Stdout))?);
        }
        if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
            return Ok(write(BufWriter::new(&mut File::create(path)?))?);
        }
        let dir = path.parent().filter(|it| *it != Path::new("")).unwrap_or(Path::new("."));
        let file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(dir)?;
        let outcome = write(BufWriter::new(&mut file.as_file()))?;
        file.persist(path)?;
        Ok(outcome)
    };
    written().with_context(|| format!("cannot write {path:?}"))
}
