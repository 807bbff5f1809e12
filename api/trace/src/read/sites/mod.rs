//! Finds the place in the application's source code that a recorded stack came from.
//!
//! The place is that of the innermost frame, inlined or not, that is the [application's own](rules).
//! A frame that cannot be looked up ends the search, since the next one would be the wrong place.

mod binary;
mod rules;

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fmt;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::names::{function_name, printable};
use crate::fact::{Module, Stack};
use binary::{Binary, Identity, Lack, Mismatch, SourceFrame};
use rules::Owner;

/// The most files that are opened for one run.
const MAX_BINARIES: usize = 256;
/// A module whose path and build id are longer than this is no real one. Each frame hashes them.
const MAX_IDENTITY_BYTES: usize = 5000;
/// The most of the application's frames that are looked up for one range's stack.
const MAX_OWN_FRAMES: usize = 4;
/// The most files that the note names.
const MAX_FILES_NAMED: usize = 3;

/// A place in the application's source code. The text in it may hold any characters.
///
/// It displays as `file.cpp:12`, or without a line as `function()`, and is then safe to print.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[non_exhaustive]
pub struct Site {
    /// The function, without its parameters.
    pub function: Option<String>,
    /// The path of the source file, as the compiler knew it.
    pub file: Option<String>,
    /// The line in that file, from 1.
    pub line: Option<u32>,
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file_name = self.file.as_deref().and_then(|path| path.rsplit('/').next());
        match (file_name, self.line, &self.function) {
            (Some(name), Some(line), _) => write!(f, "{}:{line}", printable(name)),
            (_, _, Some(function)) => write!(f, "{}()", printable(function)),
            (name, ..) => f.write_str(&printable(name.unwrap_or("?"))),
        }
    }
}

/// Names a [`Site`] among a run's [`Sites`]. All calls from one place have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SiteId(u32);

/// What a stack says of the calls that were made with it.
#[derive(Clone, Copy, Default)]
struct Caller {
    site: Option<SiteId>,
    /// Whether a command that comes with the stack was submitted at `site`.
    submits_commands: bool,
}

/// The modules and stacks of one source, by the source's numbers for them.
#[derive(Default)]
pub(super) struct SourceStacks {
    /// Each module's file, and its load address.
    modules: FxHashMap<u32, (Identity, u64)>,
    callers: FxHashMap<u32, Caller>,
}

impl SourceStacks {
    pub fn add_module(&mut self, module: Module) {
        let Module { number, path, load_address, build_id, file_stamp } = module;
        if path.len() + build_id.len() > MAX_IDENTITY_BYTES {
            return;
        }
        // Each machine's copy of one build has a stamp of its own, and need not be opened again.
        let file_stamp = file_stamp.filter(|_| build_id.is_empty());
        let identity = Identity { path: OsStr::from_bytes(&path).into(), build_id, file_stamp };
        self.modules.insert(number, (identity, load_address));
    }

    pub fn add_stack(&mut self, stack: &Stack, sites: &mut Sites) {
        let caller = sites.find_caller(self.calls_of(stack)).unwrap_or_default();
        self.callers.insert(stack.number, caller);
    }

    /// The stack's place, and then the places from which the application came to that.
    pub fn site_and_callers(&self, stack: &Stack, sites: &mut Sites) -> Vec<SiteId> {
        let mut found = Vec::new();
        for (identity, address) in self.calls_of(stack) {
            match rules::owner_of(&identity.path) {
                Owner::System => break,
                Owner::Library | Owner::Sycl => {}
                Owner::Application => {
                    let Ok(frames) = sites.own_frames_at(identity, address) else { break };
                    found.extend(frames.into_iter().map(|frame| sites.add(frame)));
                }
            }
            if found.len() >= MAX_OWN_FRAMES {
                break;
            }
        }
        found
    }

    /// The file of each call, and the call's address in that file. The innermost comes first.
    fn calls_of<'a>(&'a self, stack: &'a Stack) -> impl Iterator<Item = (&'a Identity, u64)> {
        // A return address is that of the next instruction, which may belong to another line.
        stack.frames.iter().map_while(|frame| {
            let (identity, load_address) = self.modules.get(&frame.module)?;
            Some((identity, frame.return_address.wrapping_sub(*load_address).wrapping_sub(1)))
        })
    }

    /// Where the application made a call that libsycl passes on at once.
    pub fn site_of_call(&self, stack: u32) -> Option<SiteId> {
        self.callers.get(&stack)?.site
    }

    /// Where a command was submitted, given the stack with which it reached the adapter.
    pub fn site_of_command(&self, stack: u32) -> Option<SiteId> {
        self.callers.get(&stack).filter(|caller| caller.submits_commands)?.site
    }
}

/// The places that a run's calls came from. Reading a file adds to them.
#[derive(Default)]
pub struct Sites {
    all: Vec<Site>,
    ids: FxHashMap<Site, SiteId>,
    binaries: FxHashMap<Identity, Result<Binary, Lack>>,
    /// The files that did not give a line that was asked of them.
    lacks: BTreeMap<PathBuf, Lack>,
    /// The folder of the trace that is being read.
    trace_dir: PathBuf,
}

impl Sites {
    /// The site that has an id of this run's.
    pub fn get(&self, id: SiteId) -> &Site {
        &self.all[id.0 as usize]
    }

    /// Has a file that was moved or rebuilt looked for in the folder of `trace`.
    pub(super) fn look_beside(&mut self, trace: &Path) {
        self.trace_dir = trace.parent().unwrap_or(trace).into();
    }

    /// A note, safe to print, on the files that did not give their source lines.
    pub fn note(&self) -> Option<String> {
        let mut causes = Vec::new();
        for (path, lack) in self.lacks.iter().take(MAX_FILES_NAMED) {
            causes.push(format!("{} {}", printable(&path.to_string_lossy()), describe(*lack)));
        }
        if self.lacks.len() > MAX_FILES_NAMED {
            causes.push(format!("and {} more files", self.lacks.len() - MAX_FILES_NAMED));
        }
        let lacks_copy = |lack: &Lack| matches!(lack, Lack::Lost { copy: None, .. });
        let has_wrong_copy = |lack: &Lack| matches!(lack, Lack::Lost { copy: Some(_), .. });
        let advice = if self.lacks.values().any(lacks_copy) {
            " If you have what ran, copy it into the trace's folder with `cp -p`."
        } else if self.lacks.values().any(has_wrong_copy) {
            " If you have what ran, replace the copy with it, using `cp -p`."
        } else {
            ""
        };
        let causes = causes.join("; ");
        (!causes.is_empty()).then(|| format!("Source lines are missing: {causes}.{advice}"))
    }

    /// Searches calls, the innermost first. Each is a file and an address in that file.
    fn find_caller<'a>(
        &mut self,
        calls: impl Iterator<Item = (&'a Identity, u64)>,
    ) -> Option<Caller> {
        let mut sycl_calls = Vec::new();
        for (identity, address) in calls {
            match rules::owner_of(&identity.path) {
                Owner::System => return None,
                Owner::Library => {}
                Owner::Sycl => sycl_calls.push((identity, address)),
                Owner::Application => {
                    let frames = self.own_frames_at(identity, address);
                    let frames = frames.map_err(|lack| self.note_lack(identity, lack)).ok()?;
                    let Some(own) = frames.into_iter().next() else { continue };
                    if own.file.is_none() {
                        self.note_lack(identity, Lack::NoDebugInfo);
                    }
                    let site = Some(self.add(own));
                    return Some(Caller { site, submits_commands: self.submits(&sycl_calls) });
                }
            }
        }
        None
    }

    /// The calls at an address that are the application's own, the innermost first.
    fn own_frames_at(
        &mut self,
        identity: &Identity,
        address: u64,
    ) -> Result<Vec<SourceFrame>, Lack> {
        let mut frames = self.binary(identity)?.frames_at(address);
        if frames.is_empty() {
            return Err(Lack::Stripped);
        }
        frames.retain(|frame| !rules::is_library_code(frame));
        Ok(frames)
    }

    /// Whether these calls within libsycl send their caller's command. A program that uses Unified
    /// Runtime directly has none.
    fn submits(&mut self, sycl_calls: &[(&Identity, u64)]) -> bool {
        let mut symbols = Vec::new();
        for &(identity, address) in sycl_calls {
            match self.binary(identity) {
                Ok(binary) => symbols.extend(binary.symbol_at(address).map(String::from)),
                Err(lack) => self.note_lack(identity, lack),
            }
        }
        sycl_calls.is_empty() || rules::sends_callers_command(&symbols)
    }

    /// Opens a file if that has not been tried yet.
    fn binary(&mut self, identity: &Identity) -> Result<&mut Binary, Lack> {
        if self.binaries.len() < MAX_BINARIES && !self.binaries.contains_key(identity) {
            self.binaries.insert(identity.clone(), Binary::open(identity, &self.trace_dir));
        }
        let beyond_limit = Lack::Lost { original: Mismatch::Unreadable, copy: None };
        let opened = self.binaries.get_mut(identity).ok_or(beyond_limit)?;
        opened.as_mut().map_err(|lack| *lack)
    }

    /// Notes why a file gave no line. Of several causes, the gravest is kept.
    fn note_lack(&mut self, identity: &Identity, lack: Lack) {
        let noted = self.lacks.entry(identity.path.clone()).or_insert(lack);
        *noted = lack.min(*noted);
    }

    fn add(&mut self, frame: SourceFrame) -> SiteId {
        let SourceFrame { symbol, file, line } = frame;
        let site = Site { function: symbol.as_deref().map(function_name), file, line };
        *self.ids.entry(site).or_insert_with_key(|site| {
            self.all.push(site.clone());
            SiteId(self.all.len() as u32 - 1)
        })
    }
}

/// What the note says after a file's path.
fn describe(lack: Lack) -> String {
    match lack {
        Lack::Lost { original, copy } => {
            let of_original = match original {
                Mismatch::Unreadable => "has been moved, or cannot be read",
                Mismatch::Changed => "has changed since the run",
            };
            let of_copy = match copy {
                None => "",
                Some(Mismatch::Unreadable) => ", and its copy in the trace's folder cannot be read",
                Some(Mismatch::Changed) => {
                    ", and its copy in the trace's folder does not match the run"
                }
            };
            format!("{of_original}{of_copy}")
        }
        Lack::Stripped => "is stripped".into(),
        Lack::NoDebugInfo => "has no debug info (compile with -g)".into(),
    }
}

impl fmt::Debug for Sites {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sites").field("all", &self.all).finish_non_exhaustive()
    }
}
