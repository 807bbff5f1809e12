//! Learns the [`Release`] of a loader, as seen from the application's process.
//!
//! The work is done by `crate::probe`, in a helper process, because it means calling functions of a
//! library that is not yet known. `helper` starts that process, `layout` is its answer, and `cache`
//! keeps the answer for the next start.

mod cache;
pub(crate) mod file;
pub(crate) mod helper;
pub(crate) mod layout;
pub(crate) mod loaded;

use std::collections::BTreeSet;
use std::ffi::c_void;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::cache::Entry;
use self::file::LibraryFile;
use self::loaded::LoadedLibrary;
use crate::{FORMS, Release, UNKNOWN_FORM, probe};

/// Why a library cannot be served.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Refusal {
    /// The library has no loader of UR's in it.
    NoLoader,
    /// The loader is built into a library that has no symbol table, so nothing in it can be called.
    Stripped,
    /// The library is or may be a loader, but its layout is unknown. The text says why, as a clause.
    Unknown(String),
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoLoader => formatter.write_str("it is no Unified Runtime loader"),
            Self::Stripped => {
                formatter.write_str("it is built into a library whose symbols have been stripped")
            }
            Self::Unknown(cause) => formatter.write_str(cause),
        }
    }
}

impl std::error::Error for Refusal {}

/// A way to learn a loader's tables, signatures and types from the loader.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Probe {
    /// The file of one of urtick's adapters, which is also the helper's program.
    pub adapter: PathBuf,
    /// How long the helper may take, and how long that of another process is waited for before that.
    pub patience: Duration,
}

impl Probe {
    /// A probe that runs the file of one of urtick's adapters.
    pub fn new(adapter: impl Into<PathBuf>) -> Self {
        Self { adapter: adapter.into(), patience: Duration::from_secs(30) }
    }

    /// Learns the release of the loader in a file: a `libur_loader.so`, or a libsycl that has the
    /// loader built in. Each success leaks some kilobytes.
    pub fn of_file(&self, loader: &Path) -> Result<&'static Release, Refusal> {
        let learn = || helper::ask(self, loader);
        let layout = match Entry::new(loader, &self.adapter) {
            Some(entry) => entry.get_or_learn(self.patience, learn)?,
            None => learn()?,
        };
        Ok(layout.into_release())
    }

    /// Learns the release of the loader that holds the code at `address`.
    ///
    /// # Safety
    /// The library that holds the address stays loaded during the call.
    pub unsafe fn of_loaded(&self, address: *const c_void) -> Result<&'static Release, Refusal> {
        // SAFETY: the caller keeps the library loaded for longer than `library` lives.
        let library = unsafe { LoadedLibrary::containing(address) }.ok_or(Refusal::NoLoader)?;
        if !library.matches_its_file() {
            return Err(Refusal::Unknown("its file has changed since it was loaded".into()));
        }
        self.of_file(&library.path)
    }
}

impl Release {
    /// The release of the loader that holds the code at `address`, if that can be served.
    ///
    /// If one of urtick's adapters is loaded, this is [`Probe::of_loaded`]. Otherwise it is
    /// [`of_file`](Self::of_file), with a check of the length of each table. That calls the loader's
    /// table getters, which call those of its adapters.
    ///
    /// # Safety
    /// The library that holds the address stays loaded during the call.
    pub unsafe fn of_loader(address: *const c_void) -> Option<&'static Self> {
        if let Some(adapter) = loaded::paths().into_iter().find(|path| file::is_helper(path)) {
            // SAFETY: the caller keeps the library loaded.
            return unsafe { Probe::new(adapter).of_loaded(address) }.ok();
        }
        // SAFETY: the caller keeps the library loaded for longer than `library` lives.
        let library = unsafe { LoadedLibrary::containing(address) }?;
        let bytes = std::fs::read(&library.path).ok().filter(|_| library.matches_its_file())?;
        let file = LibraryFile::parse(&bytes).ok()?;
        let release = Self::with_names_of(&file)?;
        let has_same_tables = release.tables.iter().all(|table| {
            // A libsycl may have been stripped of the names of its getters.
            file.function(table.getter).is_none_or(|offset| {
                // SAFETY: the file is the loaded library's, and has a table's getter at the offset.
                let slots = unsafe { probe::ask_for_table(library.address_of(offset)) };
                slots.len() == table.slots.len()
            })
        });
        has_same_tables.then_some(release)
    }

    /// The release that has exactly the entry points of a loader, or of a libsycl that has one built
    /// in, given the bytes of its file. Names do not prove a layout: [`Probe`] learns that.
    pub fn of_file(bytes: &[u8]) -> Option<&'static Self> {
        Self::with_names_of(&LibraryFile::parse(bytes).ok()?)
    }

    fn with_names_of(file: &LibraryFile<'_>) -> Option<&'static Self> {
        let entry_points = file.entry_points();
        Self::all().find(|release| {
            let known_forms = release.slots().filter(|&form| form != UNKNOWN_FORM);
            let functions: BTreeSet<&str> = known_forms.map(|form| FORMS[form].function).collect();
            file.has_loader() && functions == entry_points
        })
    }
}
