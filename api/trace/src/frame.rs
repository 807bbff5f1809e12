//! How records lie in a file.
//!
//! A file is a series of chunks, each appended with one write, so that several adapter libraries
//! of one process can share it. A chunk is a header and then records, each with its own checksum.

use crate::record::Record;

/// What every chunk begins with.
pub const MAGIC: [u8; 6] = *b"urtick";
/// The version of the format that is written.
pub const VERSION: u16 = 1;
/// A trace file's extension.
pub const EXTENSION: &str = "urtrace";
/// The bytes of a chunk's header: the magic, the version, the source, and the length of the rest.
pub const HEADER: usize = 16;
/// The bytes of a record's length, and of its checksum.
pub const WORD: usize = 4;
/// The most bytes that a record may have.
pub const MAX_RECORD: usize = 16 << 20;

/// The header of a chunk of `length` bytes from one writer, the `source`.
pub fn header(source: u32, length: usize) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..6].copy_from_slice(&MAGIC);
    header[6..8].copy_from_slice(&VERSION.to_le_bytes());
    header[8..12].copy_from_slice(&source.to_le_bytes());
    header[12..].copy_from_slice(&(length as u32).to_le_bytes());
    header
}

/// Appends a record's length, its bytes and their CRC-32. Returns false if it is too large.
pub fn encode(record: &Record, out: &mut Vec<u8>) -> bool {
    let first = out.len() + WORD;
    out.extend([0; WORD]);
    let encoded = postcard::serialize_with_flavor(record, Append(out, first + MAX_RECORD));
    if encoded.is_err() {
        out.truncate(first - WORD);
        return false;
    }
    let (length, sum) = ((out.len() - first) as u32, crc32fast::hash(&out[first..]));
    out[first - WORD..first].copy_from_slice(&length.to_le_bytes());
    out.extend(sum.to_le_bytes());
    true
}

/// A buffer, and the length that it may reach.
struct Append<'a>(&'a mut Vec<u8>, usize);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.try_extend(&[byte])
    }

    #[inline]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        if self.0.len() + bytes.len() > self.1 {
            return Err(postcard::Error::SerializeBufferFull);
        }
        self.0.extend(bytes.iter().copied());
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
