//! Where the command's results go: the standard output, or a file that the user names.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use urtick_trace::frame::{MAGIC, is_named_like_trace};
use urtick_trace::read::Run;

use crate::staging::Staging;

/// The standard output, unbuffered. If its reader has seen enough and closes the pipe, as `head`
/// does, the command ends quietly and with success.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match nix::unistd::write(io::stdout(), bytes) {
            Ok(written) => Ok(written),
            Err(nix::Error::EPIPE) => std::process::exit(0),
            Err(error) => Err(error.into()),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Whether an output's path stands for the standard output.
pub fn is_stdout(path: &Path) -> bool {
    path == Path::new("-") || path == Path::new("/dev/stdout")
}

/// Has `write` write something that is made from `run` to `path`.
///
/// | `path` is | What happens |
/// |---|---|
/// | named like a trace, or a file of `run` | it is refused |
/// | `-` or `/dev/stdout` | the standard output is written |
/// | a pipe, a device or a link | it is written in place |
/// | a regular file, or new | it is replaced once the new contents are whole |
pub fn write_file<T>(
    run: &Run,
    path: &Path,
    write: impl FnOnce(BufWriter<&mut dyn Write>) -> urtick_trace::Result<T>,
) -> Result<T> {
    let staging = Staging::begin();
    let outcome = write_staged(&staging, run, path, write)?;
    staging.commit()?;
    Ok(outcome)
}

/// Like [`write_file`], but a regular file is replaced only when `staging` is committed.
pub fn write_staged<T>(
    staging: &Staging,
    run: &Run,
    path: &Path,
    write: impl FnOnce(BufWriter<&mut dyn Write>) -> urtick_trace::Result<T>,
) -> Result<T> {
    ensure!(
        !is_named_like_trace(path) && !is_input(run, path),
        "{path:?} is the name of a trace: choose another for the output"
    );

    let write_buffered = |out: &mut dyn Write| -> Result<T> { Ok(write(BufWriter::new(out))?) };
    let outcome = if is_stdout(path) {
        write_buffered(&mut Stdout)
    } else if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
        write_in_place(path, write_buffered)
    } else {
        staging.write(path, |file| write_buffered(file))
    };
    outcome.with_context(|| format!("cannot write {path:?}"))
}

/// Whether `path` leads to one of the run's files, through any symbolic or hard links.
fn is_input(run: &Run, path: &Path) -> bool {
    // An export can have an output for each of thousands of inputs, so few are compared with all.
    if !begins_like_trace(path) {
        return false;
    }
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    let output = identity(path);
    run.files.iter().any(|file| identity(&file.path) == output)
}

fn begins_like_trace(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    // Opening a pipe could block.
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC
}

fn write_in_place<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut file = File::create(path)?;
    write(&mut file)
}
