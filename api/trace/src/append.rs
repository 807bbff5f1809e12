//! Adds facts to the trace of a process that has ended.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use crate::fact::Fact;
use crate::frame::{self, HEADER};

/// Appends facts to a trace file, as a chunk of the file's first source.
///
/// A file that ends inside a chunk is left alone, because a reader would take the new bytes for the
/// rest of that chunk.
pub fn append_facts(path: &Path, facts: &[Fact]) -> io::Result<()> {
    let mut file = File::options().read(true).append(true).open(path)?;
    let Some(source) = first_source_if_whole(&file)? else {
        return Ok(());
    };
    let mut records = Vec::new();
    for fact in facts {
        frame::encode_fact(fact, &mut records);
    }
    file.write_all(&frame::chunk(source, &records))
}

/// The source of the file's first chunk, if the file consists of whole chunks of today's version.
fn first_source_if_whole(file: &File) -> io::Result<Option<u32>> {
    let size = file.metadata()?.len();
    let mut first_source = None;
    let mut position = 0;
    while position + HEADER as u64 <= size {
        let mut header = [0; HEADER];
        file.read_exact_at(&mut header, position)?;
        let (source, length) = frame::source_and_length(&header);
        if header != frame::header(source, length) {
            return Ok(None);
        }
        first_source.get_or_insert(source);
        position += (HEADER + length) as u64;
    }
    Ok(first_source.filter(|_| position == size))
}
