//! Replaces one source's chunk in a summary's file.
//!
//! The new file is written beside the old one and then renamed, so that a reader, or a kill, finds a
//! whole summary at any moment. The process's other sources do the same, each under the file's lock.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::frame::{self, HEADER, MAGIC};

/// Makes `records` the only chunk of `source`, and keeps the chunks of the other sources.
pub(super) fn replace_chunk(path: &Path, source: u32, records: &[u8]) -> io::Result<()> {
    let mut file = open_locked(path)?;
    let outcome = replace_locked(&mut file, path, source, records);
    // Closing would not unlock the file while a forked child has its descriptor.
    let _ = file.unlock();
    outcome
}

fn open_locked(path: &Path) -> io::Result<File> {
    loop {
        let file = File::options().read(true).append(true).create(true).open(path)?;
        // Some parallel file systems have no locks. Two sources can then undo each other's latest
        // chunk until the next is written, which is better than no summary.
        if file.lock().is_err() {
            return Ok(file);
        }
        // The source that held the lock may have put another file in this one's place.
        if file.metadata()?.ino() == fs::metadata(path)?.ino() {
            return Ok(file);
        }
    }
}

fn replace_locked(file: &mut File, path: &Path, source: u32, records: &[u8]) -> io::Result<()> {
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    let own_chunk = frame::chunk(source, records);

    // The chunks keep their order, since a file's times count from the start of its first source.
    let mut chunks = chunks_of(&old);
    match chunks.iter_mut().find(|(id, _)| *id == source) {
        Some((_, chunk)) => *chunk = &own_chunk,
        None => chunks.push((source, &own_chunk)),
    }
    let chunks: Vec<&[u8]> = chunks.into_iter().map(|(_, chunk)| chunk).collect();

    let draft = path.with_extension(format!("{source:08x}.draft"));
    let outcome = fs::write(&draft, chunks.concat()).and_then(|()| fs::rename(&draft, path));
    if outcome.is_err() {
        let _ = fs::remove_file(&draft);
    }
    outcome
}

/// The source and the bytes of each whole chunk that a file begins with.
fn chunks_of(mut bytes: &[u8]) -> Vec<(u32, &[u8])> {
    let mut chunks = Vec::new();
    while let Some(header) = bytes.first_chunk::<HEADER>()
        && header.starts_with(&MAGIC)
    {
        let (source, length) = frame::source_and_length(header);
        let Some((chunk, rest)) = bytes.split_at_checked(HEADER + length) else { break };
        chunks.push((source, chunk));
        bytes = rest;
    }
    chunks
}
