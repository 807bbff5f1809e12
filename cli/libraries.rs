//! The libraries that `build.rs` embeds in the command, and how they are written to disk.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::backend::BackendChoice;
use crate::cache;

/// The variable with the folders in which UR's loader looks for adapters, separated by commas.
pub const SEARCH_PATH: &str = "UR_ADAPTERS_SEARCH_PATH";
/// The variable with the adapters that UR's loader is to load, separated by commas. If it is set,
/// the loader does not search.
pub const FORCE_LOAD: &str = "UR_ADAPTERS_FORCE_LOAD";

/// An embedded library.
pub struct Library {
    /// `None` for the library that records ranges, which is no adapter.
    pub backend: Option<BackendChoice>,
    /// For an adapter, the file name that UR's loader looks for.
    pub file_name: &'static str,
    bytes: &'static [u8],
}

/// Embeds a library. This has to be a macro, because `include_bytes!` needs a literal path.
macro_rules! embedded_library {
    ($backend:expr, $file_name:literal) => {
        Library {
            backend: $backend,
            file_name: $file_name,
            bytes: include_bytes!(concat!(env!("URTICK_ADAPTERS"), "/", $file_name)),
        }
    };
}

pub static LIBRARIES: &[Library] = &[
    embedded_library!(Some(BackendChoice::Cuda), "libur_adapter_cuda.so.0"),
    embedded_library!(Some(BackendChoice::Hip), "libur_adapter_hip.so.0"),
    embedded_library!(Some(BackendChoice::Host), "libur_adapter_native_cpu.so.0"),
    embedded_library!(None, "liburtick_ranges.so"),
];

impl Library {
    /// Whether the file at `path` has exactly this library's bytes.
    pub fn matches(&self, path: &Path) -> bool {
        let size = self.bytes.len() as u64;
        let has_same_size = path.metadata().is_ok_and(|metadata| metadata.len() == size);
        has_same_size && fs::read(path).is_ok_and(|bytes| bytes == self.bytes)
    }

    /// Whether the file at `path` can stay: it is this library, is no link, and only its owner can
    /// change it.
    fn is_installed_at(&self, path: &Path) -> bool {
        let Ok(metadata) = path.symlink_metadata() else {
            return false;
        };
        let is_protected = metadata.mode() & cache::WRITABLE_BY_GROUP_OR_ANYONE == 0;
        metadata.is_file() && is_protected && self.matches(path)
    }

    /// Writes the library to a temporary file and renames that into place. So a program that has
    /// the old file loaded, or that starts at the same moment, never sees half a library.
    fn write_into(&self, dir: &Path) -> io::Result<()> {
        let mut file = NamedTempFile::new_in(dir)?;
        file.write_all(self.bytes)?;
        file.as_file().set_permissions(Permissions::from_mode(0o755))?;

        // A good copy that another rank has written meanwhile has to stay. On NFS, replacing it would
        // take it from under the programs on other machines that have it mapped.
        let path = dir.join(self.file_name);
        if let Err(refused) = file.persist_noclobber(&path)
            && !self.is_installed_at(&path)
        {
            refused.file.persist(path)?;
        }
        Ok(())
    }
}

/// Writes into `dir` each library that is not already there.
pub fn write_all(dir: &Path) -> Result<()> {
    for library in LIBRARIES {
        let path = dir.join(library.file_name);
        if !library.is_installed_at(&path) {
            library.write_into(dir).with_context(|| format!("cannot write {path:?}"))?;
        }
    }
    Ok(())
}

/// Unpacks the libraries into the user's cache, and returns their folder. The folder is named after
/// the libraries' contents, so that two versions of urtick never share one.
pub fn unpack() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    for library in LIBRARIES {
        library.bytes.hash(&mut hasher);
    }
    let folder_name = format!("{:016x}", hasher.finish());
    cache::prepare(&folder_name, |dir| write_all(&loadable_path(dir)?))
}

/// Makes a folder's path absolute, and checks that UR's variables can hold it.
pub fn loadable_path(dir: &Path) -> Result<PathBuf> {
    let dir = path::absolute(dir).with_context(|| format!("{dir:?} is no folder's name"))?;
    let is_forbidden = |character: char| ",:;".contains(character) || character.is_control();
    ensure!(
        !dir.to_string_lossy().contains(is_forbidden),
        "oneAPI cannot load from {dir:?}: choose a path without commas, colons, semicolons or \
         control characters"
    );
    Ok(dir)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_that_another_rank_has_written_meanwhile_stays() {
        let dir = tempfile::tempdir().unwrap();
        let library = Library { backend: None, file_name: "library", bytes: b"code" };
        let inode = || dir.path().join(library.file_name).metadata().unwrap().ino();
        library.write_into(dir.path()).unwrap();
        let first = inode();
        library.write_into(dir.path()).unwrap();
        assert_eq!(inode(), first);
        assert_eq!(fs::read_dir(&dir).unwrap().count(), 1);
    }
}
