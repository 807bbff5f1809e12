//! Finds the trace files that a path stands for.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::archives::packed_traces_in;
use super::names::shell_word;
use crate::frame::EXTENSION;
use crate::process::traces_in;
use crate::{Error, Result};

/// The most runs that an error lists for the user to choose from.
pub(super) const MAX_RUNS_LISTED: usize = 8;
/// How many levels of folders are searched for runs, below one that the user names.
const MAX_SEARCH_DEPTH: u32 = 2;

/// The traces in `path` if it is a folder, and otherwise `path` itself. Fails if there are none.
pub(super) fn traces_at(path: &Path) -> Result<Vec<PathBuf>> {
    let traces = file_or_traces(path, 0)?;
    if traces.is_empty() { Err(no_trace_in(path)) } else { Ok(traces) }
}

/// Like [`traces_at`], but a folder without traces stands for the runs in the folders below it.
pub(crate) fn traces_at_or_below(path: &Path) -> Result<Vec<PathBuf>> {
    let traces = file_or_traces(path, MAX_SEARCH_DEPTH)?;
    if traces.is_empty() {
        return Err(Error(format!(
            "{path:?} holds no trace: there is no .{EXTENSION} file in it or in its folders"
        )));
    }
    Ok(traces)
}

fn file_or_traces(path: &Path, depth: u32) -> Result<Vec<PathBuf>> {
    let cannot_read = |cause| Error(format!("cannot read {path:?}: {cause}"));

    if !path.metadata().map_err(cannot_read)?.is_dir() {
        return Ok(vec![path.into()]);
    }
    search_traces(path, depth).map_err(cannot_read)
}

/// The traces in `dir`. If it has none, those up to `depth` levels below it.
fn search_traces(dir: &Path, depth: u32) -> io::Result<Vec<PathBuf>> {
    let mut traces: Vec<PathBuf> = traces_in(dir)?.iter().map(|name| dir.join(name)).collect();
    // Opening these fails, with the advice to unpack them.
    traces.extend(packed_traces_in(dir));
    if !traces.is_empty() || depth == 0 {
        return Ok(traces);
    }
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() {
            traces.extend(search_traces(&path, depth - 1)?);
        }
    }
    Ok(traces)
}

/// The error for a folder without traces of its own. It names the folders below that have some.
fn no_trace_in(dir: &Path) -> Error {
    let below = search_traces(dir, MAX_SEARCH_DEPTH).unwrap_or_default();
    let folders: BTreeSet<&Path> = below.iter().filter_map(|trace| trace.parent()).collect();
    if folders.is_empty() {
        return Error(format!("{dir:?} holds no trace: there is no .{EXTENSION} file in it"));
    }
    let listed: Vec<String> = folders.into_iter().take(MAX_RUNS_LISTED).map(shell_word).collect();
    Error(format!(
        "{dir:?} has its traces in folders below it: name that of one run, as {}",
        listed.join(" or ")
    ))
}
