//! Takes a file apart into records.

use std::fs::File;
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;

use crate::frame::{HEADER, MAGIC, MAX_RECORD, VERSION, WORD};
use crate::record::Record;
use crate::{Error, Result};

/// The records of a file, each with its source. An error ends them, and reads as what follows the
/// file's name in a sentence.
pub struct Records {
    input: BufReader<std::io::Take<File>>,
    size: u64,
    at: u64,
    source: u32,
    /// Where the present chunk ends.
    chunk_end: u64,
    bytes: Vec<u8>,
}

impl Records {
    /// Opens a file. What is appended to it afterwards is not read.
    pub fn open(path: &Path) -> Result<Self> {
        let cannot = |cause| Error(format!("cannot read {path:?}: {cause}"));
        let about = path.metadata().map_err(cannot)?;
        if !about.is_file() {
            return Err(Error(format!("{path:?} is not a regular file")));
        }
        let (file, size) = (File::open(path).map_err(cannot)?, about.len());
        Ok(Self {
            input: BufReader::with_capacity(1 << 16, file.take(size)),
            size,
            at: 0,
            source: 0,
            chunk_end: 0,
            bytes: Vec::new(),
        })
    }

    /// The file's size.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// How much of it has been read.
    pub fn position(&self) -> u64 {
        self.at
    }

    fn read(&mut self, length: usize) -> Result<&[u8]> {
        self.bytes.resize(length, 0);
        self.input.read_exact(&mut self.bytes).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => Error(format!("is cut short at byte {}", self.size)),
            _ => Error(format!("cannot be read: {cause}")),
        })?;
        self.at += length as u64;
        Ok(&self.bytes)
    }

    fn chunk(&mut self) -> Result<()> {
        let (at, rest) = (self.at, (self.size - self.at).min(MAGIC.len() as u64) as usize);
        if self.read(rest)? != &MAGIC[..rest] {
            return Err(if at == 0 { Error("is not an urtick trace".into()) } else { damaged(at) });
        }
        let header = self.read(HEADER - MAGIC.len())?;
        let (version, source, length) =
            (u16::from_le_bytes([header[0], header[1]]), word(&header[2..]), word(&header[6..]));
        if version > VERSION {
            return Err(Error(format!(
                "is of format version {version}, and this urtick reads up to {VERSION}: use a newer one"
            )));
        }
        (self.source, self.chunk_end) = (source, self.at + u64::from(length));
        if version == 0 || length == 0 { Err(damaged(at)) } else { Ok(()) }
    }

    fn record(&mut self) -> Result<(u32, Record)> {
        if self.at == self.chunk_end {
            self.chunk()?;
        }
        let (at, length) = (self.at, word(self.read(WORD)?) as usize);
        if length > MAX_RECORD || self.at + (length + WORD) as u64 > self.chunk_end {
            return Err(damaged(at));
        }
        let (bytes, sum) = self.read(length + WORD)?.split_at(length);
        let record =
            (crc32fast::hash(bytes) == word(sum)).then(|| postcard::from_bytes(bytes).ok());
        Ok((self.source, record.flatten().ok_or_else(|| damaged(at))?))
    }
}

fn word(bytes: &[u8]) -> u32 {
    u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
}

pub(super) fn damaged(at: u64) -> Error {
    Error(format!("is damaged at byte {at}"))
}

impl Iterator for Records {
    type Item = Result<(u32, Record)>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_over = self.at == self.size && self.at == self.chunk_end;
        (!is_over).then(|| {
            self.record().inspect_err(|_| (self.at, self.chunk_end) = (self.size, self.size))
        })
    }
}
