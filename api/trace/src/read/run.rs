//! Opens the files of a run, and puts them on one time axis.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::File;
use super::names::shell_word;
use super::search::{MAX_RUNS_LISTED, traces_at};
use crate::{Error, Result};

/// The files of one run. Their times are all given on the clock of the first file.
#[derive(Clone, Debug)]
pub struct Run {
    /// The files, sorted by rank and then by process id. There is at least one.
    pub files: Vec<File>,
    /// For each file that was named but is left out of `files`, the reason.
    pub unread: Vec<Error>,
}

impl Run {
    /// Opens each of `paths` that is a file, and all traces in each that is a folder.
    ///
    /// Fails if a folder holds several runs, or if no file can be read.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut run = Self { files: Vec::new(), unread: Vec::new() };
        let mut opened = BTreeSet::new();
        for path in paths {
            run.add(path.as_ref(), &mut opened)?;
        }
        run.leave_out_copies();
        run.files.sort_by_key(|file| (file.process.rank, file.process.pid, file.first_sync.time));

        let Some((reference, others)) = run.files.split_first_mut() else {
            let first_error = run.unread.into_iter().next();
            return Err(first_error.unwrap_or_else(|| Error("no trace was named".into())));
        };
        for file in others {
            file.axis_shift = file.shift_onto(reference);
        }
        Ok(run)
    }

    /// When the earliest process started, on the run's axis. For a file that does not say, this is when
    /// tracing began.
    pub fn origin(&self) -> u64 {
        self.files.iter().map(File::start_on_axis).min().unwrap_or(0)
    }

    /// The size of all files together, in bytes.
    pub fn size(&self) -> u64 {
        self.files.iter().map(|file| file.size).sum()
    }

    /// Fails if any file is a summary, which has no single commands to export.
    pub fn check_exportable(&self) -> Result<()> {
        self.files.iter().try_for_each(File::check_exportable)
    }

    /// Adds a file, or a folder's traces. `opened` has the canonical paths that were tried
    /// already, so that a file that is named twice is read once.
    fn add(&mut self, path: &Path, opened: &mut BTreeSet<PathBuf>) -> Result<()> {
        let first_added = self.files.len();
        for file_path in traces_at(path)? {
            let canonical = file_path.canonicalize().unwrap_or_else(|_| file_path.clone());
            let is_new = opened.insert(canonical);
            if !is_new {
                continue;
            }
            for trace in File::open_all(&file_path) {
                match trace {
                    Ok(file) => self.files.push(file),
                    Err(error) => self.unread.push(error),
                }
            }
        }
        // The runs in one joined file cannot be named apart, so they get only a warning.
        if path.is_dir() { check_one_run(path, &self.files[first_added..]) } else { Ok(()) }
    }

    /// Keeps one file for each process. Of two copies of a trace the larger is kept, because the
    /// smaller may have been taken while the process still ran.
    fn leave_out_copies(&mut self) {
        let mut candidates = std::mem::take(&mut self.files);
        candidates.sort_by_key(|file| Reverse(file.size));

        let mut identities = BTreeSet::new();
        for file in candidates {
            let is_first = identities.insert((file.process.file_name(), file.first_sync.time));
            if is_first {
                self.files.push(file);
            } else {
                self.unread.push(Error(format!("{:?} is a copy of another trace", file.path)));
            }
        }
    }
}

/// Fails if the files of a folder are of several runs. The error says how to name each run.
fn check_one_run(dir: &Path, files: &[File]) -> Result<()> {
    let runs: BTreeSet<&String> = files.iter().map(|file| &file.process.run).collect();
    if runs.len() <= 1 {
        return Ok(());
    }
    let pattern = |run: &&String| format!("{}.*", shell_word(&dir.join(run)));
    let patterns: Vec<String> = runs.iter().take(MAX_RUNS_LISTED).map(pattern).collect();
    Err(Error(format!(
        "{dir:?} holds {} runs: name the files of one, as {}",
        runs.len(),
        patterns.join(" or ")
    )))
}
