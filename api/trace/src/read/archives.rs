//! Recognises traces that were compressed or archived, and says how to unpack them.
//!
//! The reader takes several passes over a file and skips parts of it, so it needs the plain bytes.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::frame::is_named_like_trace;

struct Format {
    name: &'static str,
    /// The bytes that tell the format, and their offset in a file.
    magic: &'static [u8],
    offset: u64,
    unpacker: &'static str,
}

const FORMATS: [Format; 7] = [
    Format { name: "gzip", magic: b"\x1f\x8b", offset: 0, unpacker: "gunzip" },
    Format { name: "zstd", magic: b"\x28\xb5\x2f\xfd", offset: 0, unpacker: "unzstd" },
    Format { name: "xz", magic: b"\xfd7zXZ", offset: 0, unpacker: "unxz" },
    Format { name: "bzip2", magic: b"BZh", offset: 0, unpacker: "bunzip2" },
    Format { name: "lz4", magic: b"\x04\x22\x4d\x18", offset: 0, unpacker: "unlz4" },
    Format { name: "zip", magic: b"PK\x03\x04", offset: 0, unpacker: "unzip" },
    Format { name: "tar", magic: b"ustar", offset: 257, unpacker: "tar -xf" },
];

/// If the file is packed, says so in words that follow the file's name.
pub(super) fn advice(path: &Path) -> Option<String> {
    // Opening a pipe could block.
    let file = path.is_file().then(|| fs::File::open(path))?.ok()?;
    let format = FORMATS.iter().find(|format| {
        let mut bytes = vec![0; format.magic.len()];
        file.read_exact_at(&mut bytes, format.offset).is_ok() && bytes == format.magic
    })?;
    let name = path.file_name()?.to_string_lossy();
    let has_tar_inside = name.contains(".tar.") || name.ends_with(".tgz");
    let unpacker = if has_tar_inside { "tar -xf" } else { format.unpacker };
    Some(format!("is packed with {}: unpack it first, with `{unpacker}`", format.name))
}

/// The packed traces in a folder, such as `a.urtrace.gz`, that do not also lie there unpacked.
pub(super) fn packed_traces_in(dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| {
        let unpacked = path.with_extension("");
        is_named_like_trace(&unpacked) && !unpacked.exists() && advice(path).is_some()
    });
    paths.sort_unstable();
    paths
}
