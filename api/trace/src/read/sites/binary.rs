//! Looks addresses up in the file of a program or a library, if that is still the one that ran.

use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use addr2line::Loader;
use object::{Object, ObjectSymbol, ReadCache, SymbolKind};

use crate::fact::FileStamp;

/// What the trace says of a module's file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Identity {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
    pub file_stamp: Option<FileStamp>,
}

/// Why a file gives no source line, the gravest cause first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    /// What ran is neither in its place nor in the trace's folder. `copy` is `None` if that folder has
    /// no copy.
    Lost {
        original: Mismatch,
        copy: Option<Mismatch>,
    },
    Stripped,
    NoDebugInfo,
}

/// Why a path does not give the file that ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mismatch {
    Unreadable,
    Changed,
}

/// A call in the source code. One address has several if functions were inlined.
#[derive(Debug, Default)]
pub(super) struct SourceFrame {
    /// The calling function's symbol. Some debug info has only its plain name.
    pub symbol: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

pub(super) struct Binary {
    path: PathBuf,
    /// The addresses and the symbol of each function, sorted by address.
    functions: Vec<(Range<u64>, Box<str>)>,
    /// Read on first need. `Some(None)` if it cannot be read. A `Loader` is not `Sync`, and the mutex
    /// keeps the public `Labels` so.
    debug_info: Option<Option<Mutex<Loader>>>,
}

impl Binary {
    /// Opens the file where it was in the run, or else a copy of it in `trace_dir`.
    pub fn open(identity: &Identity, trace_dir: &Path) -> Result<Self, Lack> {
        Self::open_at(&identity.path, identity).or_else(|original| {
            let path = copy_in(trace_dir, &identity.path);
            let path = path.ok_or(Lack::Lost { original, copy: None })?;
            Self::open_at(&path, identity).map_err(|copy| Lack::Lost { original, copy: Some(copy) })
        })
    }

    fn open_at(path: &Path, identity: &Identity) -> Result<Self, Mismatch> {
        // Opening a pipe or a device that a trace names could block.
        let metadata = fs::metadata(path).map_err(|_| Mismatch::Unreadable)?;
        if !metadata.is_file() {
            return Err(Mismatch::Unreadable);
        }
        let cache = ReadCache::new(File::open(path).map_err(|_| Mismatch::Unreadable)?);
        let object = object::File::parse(&cache).map_err(|_| Mismatch::Changed)?;
        let is_same_file = if identity.build_id.is_empty() {
            identity
                .file_stamp
                .is_some_and(|recorded| stamp_matches(FileStamp::from(&metadata), recorded))
        } else {
            object.build_id() == Ok(Some(&identity.build_id))
        };
        if !is_same_file {
            return Err(Mismatch::Changed);
        }

        let mut functions = Vec::new();
        for symbol in object.symbols().chain(object.dynamic_symbols()) {
            if symbol.kind() == SymbolKind::Text
                && symbol.size() > 0
                && let Ok(name) = symbol.name()
            {
                let start = symbol.address();
                functions.push((start..start.saturating_add(symbol.size()), name.into()));
            }
        }
        functions.sort_by_key(|(addresses, _)| addresses.start);
        Ok(Self { path: path.into(), functions, debug_info: None })
    }

    /// The symbol of the function that has an address. The nearest symbol will not do: a stripped
    /// library still has those of the functions that it exports.
    pub fn symbol_at(&self, address: u64) -> Option<&str> {
        let after = self.functions.partition_point(|(addresses, _)| addresses.start <= address);
        let (addresses, symbol) = self.functions[..after].last()?;
        addresses.contains(&address).then_some(symbol)
    }

    /// The calls at an address, the innermost first. Without debug info that is only the function.
    pub fn frames_at(&mut self, address: u64) -> Vec<SourceFrame> {
        let mut frames = self.debug_frames_at(address).unwrap_or_default();
        if let Some(symbol) = self.symbol_at(address) {
            if frames.is_empty() {
                frames.push(SourceFrame::default());
            }
            // The symbol table has the namespaces that debug info for lines alone leaves out.
            if let Some(outermost) = frames.last_mut() {
                outermost.symbol = Some(symbol.into());
            }
        }
        frames
    }

    fn debug_frames_at(&mut self, address: u64) -> Option<Vec<SourceFrame>> {
        let load = || Loader::new(&self.path).ok().map(Mutex::new);
        let loader = self.debug_info.get_or_insert_with(load).as_mut()?.get_mut().ok()?;
        let mut found = loader.find_frames(address).ok()?;
        let mut frames = Vec::new();
        while let Some(frame) = found.next().ok()? {
            let symbol = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            frames.push(SourceFrame {
                symbol: symbol.map(String::from),
                file: frame.location.as_ref().and_then(|location| location.file).map(String::from),
                // A compiler gives line 0 to one call that it has made of those of several lines.
                line: frame.location.and_then(|location| location.line).filter(|&line| line > 0),
            });
        }
        Some(frames)
    }
}

/// The file in `dir` that has the name of `original`, unless that is `original` itself.
fn copy_in(dir: &Path, original: &Path) -> Option<PathBuf> {
    let copy = dir.join(original.file_name()?);
    let target = copy.canonicalize().ok()?;
    (original.canonicalize().ok() != Some(target)).then_some(copy)
}

/// Whether a file has the recorded size and time. If either time has no fraction, only the seconds
/// are compared: `tar`, `scp -p` and some file systems keep no more.
fn stamp_matches(file: FileStamp, recorded: FileStamp) -> bool {
    let in_whole_seconds =
        |stamp: FileStamp| FileStamp { modified: (stamp.modified.0, 0), ..stamp };
    file == recorded || file == in_whole_seconds(recorded) || in_whole_seconds(file) == recorded
}
