//! How records lie in a file.
//!
//! A file is a series of chunks. Each chunk is appended with one write, so that several adapter
//! libraries of one process can share the file. A library that writes chunks is a *source*.
//!
//! ```text
//! chunk  = magic (6 bytes) | version (2) | source (4) | length of the records (4) | record...
//! record = length of the body (4) | body | CRC-32 of the body (4)
//! ```
//!
//! Integers are little-endian. A body is the postcard encoding of a [`Record`], or a [`fact`].

use std::path::Path;

use postcard::Deserializer;
use serde::{Deserialize, Serialize};

use crate::fact::{self, Fact};
use crate::record::Record;

/// The bytes that every chunk begins with.
pub const MAGIC: [u8; 6] = *b"urtick";
/// The version of the format that is written.
pub const VERSION: u16 = 2;
/// A trace file's extension.
pub const EXTENSION: &str = "urtrace";
/// The size in bytes of a chunk's header: the magic, the version, the source and the length.
pub const HEADER: usize = 16;
/// The size in bytes of a record's length field, and also of its checksum.
pub const WORD: usize = 4;
/// The largest size in bytes of a record's body.
pub const MAX_RECORD: usize = 16 << 20;

/// Whether a path has the [`EXTENSION`] of a trace.
pub fn is_named_like_trace(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == EXTENSION)
}

/// Makes the header of a chunk in which `source` writes `length` bytes of records.
pub fn header(source: u32, length: usize) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..6].copy_from_slice(&MAGIC);
    header[6..8].copy_from_slice(&VERSION.to_le_bytes());
    header[8..12].copy_from_slice(&source.to_le_bytes());
    header[12..].copy_from_slice(&(length as u32).to_le_bytes());
    header
}

/// Makes a whole chunk of records that are encoded already.
pub(crate) fn chunk(source: u32, records: &[u8]) -> Vec<u8> {
    [&header(source, records.len())[..], records].concat()
}

/// The source and the length of the records in a chunk's header.
pub(crate) fn source_and_length(header: &[u8; HEADER]) -> (u32, usize) {
    let [.., s0, s1, s2, s3, l0, l1, l2, l3] = *header;
    (u32::from_le_bytes([s0, s1, s2, s3]), u32::from_le_bytes([l0, l1, l2, l3]) as usize)
}

/// What a record's body holds.
pub(crate) enum Body {
    Record(Record),
    Fact(Fact),
}

/// Decodes a body, and gives what it holds to one of two functions. A record is large, so that saves
/// moving it from one enum into another.
#[inline]
pub(crate) fn decode<T>(
    body: &[u8],
    of_record: impl FnOnce(Record) -> T,
    of_fact: impl FnOnce(Fact) -> T,
) -> postcard::Result<T> {
    let (tag, after_tag) = postcard::take_from_bytes::<u32>(body)?;
    if tag == fact::TAG {
        Fact::deserialize(&mut Deserializer::from_bytes(after_tag)).map(of_fact)
    } else {
        Record::deserialize(&mut Deserializer::from_bytes(body)).map(of_record)
    }
}

/// Decodes records that have not left this process, and so need no check.
pub(crate) fn decode_own(mut records: &[u8]) -> impl Iterator<Item = Body> {
    std::iter::from_fn(move || {
        let (length, rest) = records.split_first_chunk::<WORD>()?;
        let (body, rest) = rest.split_at_checked(u32::from_le_bytes(*length) as usize)?;
        records = rest.get(WORD..)?;
        decode(body, Body::Record, Body::Fact).ok()
    })
}

/// Appends a record to `out`: its length, its body and the body's checksum.
///
/// Returns false, and leaves `out` as it was, if the body is larger than [`MAX_RECORD`].
pub fn encode(record: &Record, out: &mut Vec<u8>) -> bool {
    encode_body(record, out)
}

/// Appends a fact to `out`, as [`encode`] does a record.
pub fn encode_fact(fact: &Fact, out: &mut Vec<u8>) -> bool {
    encode_body(&(fact::TAG, fact), out)
}

fn encode_body(record: &impl Serialize, out: &mut Vec<u8>) -> bool {
    let record_start = out.len();
    let body_start = record_start + WORD;

    // The length is known only after the body is encoded, so a placeholder goes first.
    out.extend([0; WORD]);
    let sink = BoundedSink { buffer: out, max_length: body_start + MAX_RECORD };
    if postcard::serialize_with_flavor(record, sink).is_err() {
        out.truncate(record_start);
        return false;
    }

    let body = &out[body_start..];
    let length = body.len() as u32;
    let checksum = crc32fast::hash(body);
    out[record_start..body_start].copy_from_slice(&length.to_le_bytes());
    out.extend(checksum.to_le_bytes());
    true
}

/// Lets postcard append to an existing buffer, and fails before the buffer outgrows `max_length`.
struct BoundedSink<'a> {
    buffer: &'a mut Vec<u8>,
    max_length: usize,
}

impl postcard::ser_flavors::Flavor for BoundedSink<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if self.buffer.len() + bytes.len() > self.max_length {
            return Err(postcard::Error::SerializeBufferFull);
        }
        self.buffer.extend(bytes.iter().copied());
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
