//! Finds the runs of one side of a comparison.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::read::{Run, traces_at_or_below};
use crate::{Error, Result};

/// The runs of one side of a comparison.
#[derive(Clone, Debug)]
pub struct Runs {
    runs: Vec<Run>,
    /// Why each file that is in none of the runs could not be read.
    pub(super) unread: Vec<Error>,
}

impl Runs {
    /// Opens the runs in `paths`. Each is a trace file, a folder of traces, or a folder of such
    /// folders. The files of one folder that have the same run's name are one run, and a run that is
    /// found twice counts once.
    ///
    /// Fails if a path holds no trace, or if no trace can be read.
    pub fn open(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let mut unread = Vec::new();
        let mut files_by_run = BTreeMap::<(Option<PathBuf>, String), Vec<PathBuf>>::new();
        for path in paths {
            for file in traces_at_or_below(path.as_ref())? {
                let alone = match Run::open(&[&file]) {
                    Ok(alone) => alone,
                    Err(error) => {
                        unread.push(error);
                        continue;
                    }
                };
                unread.extend(alone.unread);
                // A file has several traces if they were joined.
                for trace in alone.files {
                    let key = (file.parent().map(PathBuf::from), trace.process.run);
                    files_by_run.entry(key).or_default().push(file.clone());
                }
            }
        }

        let mut runs = Vec::new();
        let mut seen = BTreeSet::new();
        for ((_, name), files) in &files_by_run {
            let mut run = Run::open(files)?;
            run.files.retain(|file| file.process.run == *name);
            if run.files.is_empty() {
                return Err(Error(format!("{:?} has changed while it was read", files[0])));
            }
            if seen.insert(identity(&run)) {
                runs.push(run);
            }
        }
        if runs.is_empty() {
            let first_error = unread.into_iter().next();
            return Err(first_error.unwrap_or_else(|| Error("no trace was named".into())));
        }
        Ok(Self { runs, unread })
    }

    /// The runs, of which there is at least one.
    pub fn all(&self) -> &[Run] {
        &self.runs
    }

    /// Whether one of these runs, or a copy of it, is also among `others`.
    pub(super) fn overlap(&self, others: &Self) -> bool {
        let own: BTreeSet<_> = self.runs.iter().map(identity).collect();
        others.runs.iter().any(|run| own.contains(&identity(run)))
    }
}

/// What a run has in common with its copies, and with no other run.
fn identity(run: &Run) -> (String, u64) {
    (run.files[0].process.file_name(), run.origin())
}

/// Where the user finds a run: its file if it has only one, and otherwise the files' folder.
pub(super) fn path_of(run: &Run) -> &Path {
    match run.files.as_slice() {
        [only] => &only.path,
        files => files[0].path.parent().unwrap_or(&files[0].path),
    }
}
