//! The adapter libraries that the command carries, and `urtick install`.

use std::fs::{self, Permissions};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{self, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::NamedTempFile;

use crate::backend::Backend;
use crate::cache;

pub struct Library {
    pub backend: Backend,
    pub file: &'static str,
    bytes: &'static [u8],
}

impl Library {
    /// Whether a file is this very library.
    pub fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|it| it.len() == self.bytes.len() as u64)
            && fs::read(path).is_ok_and(|it| it == self.bytes)
    }
}

macro_rules! library {
    ($backend:ident, $file:literal) => {
        Library {
            backend: Backend::$backend,
            file: $file,
            bytes: include_bytes!(concat!(env!("URTICK_ADAPTERS"), "/", $file)),
        }
    };
}

pub static LIBRARIES: &[Library] = &[
    library!(Cuda, "libur_adapter_cuda.so.0"),
    library!(Hip, "libur_adapter_hip.so.0"),
    library!(Host, "libur_adapter_native_cpu.so.0"),
];

pub fn install(dir: &Path, out: &mut impl Write) -> Result<()> {
    let dir = usable(dir)?;
    fs::create_dir_all(&dir).with_context(|| format!("cannot create {dir:?}"))?;
    write_all(&dir)?;
    for library in LIBRARIES {
        writeln!(out, "wrote {:?}", dir.join(library.file))?;
    }
    let quoted = dir.to_string_lossy().replace('\'', r"'\''");
    writeln!(
        out,
        "\nTo have oneAPI load them:\n\n    export UR_ADAPTERS_SEARCH_PATH='{quoted}'\n"
    )?;
    writeln!(out, "The host device is offered only with ONEAPI_DEVICE_SELECTOR='native_cpu:*'.")?;
    Ok(())
}

/// Unpacks the libraries into the user's cache, and returns their folder. It is named after their
/// contents, so that two versions never share one.
pub fn unpack() -> Result<PathBuf> {
    let mut hasher = DefaultHasher::new();
    LIBRARIES.iter().for_each(|library| library.bytes.hash(&mut hasher));
    cache::prepare(&format!("{:016x}", hasher.finish()), |dir| write_all(&usable(dir)?))
}

/// The absolute path, if it can be named in UR's variables.
fn usable(dir: &Path) -> Result<PathBuf> {
    let dir = path::absolute(dir).with_context(|| format!("{dir:?} is no folder's name"))?;
    let plain = !dir.to_string_lossy().contains(|it: char| ",:;".contains(it) || it.is_control());
    ensure!(
        plain,
        "oneAPI cannot load from {dir:?}: choose a path without commas, colons, semicolons or control characters"
    );
    Ok(dir)
}

/// Each library is renamed into place, so that a program that has the old one loaded, or starts
/// at the same moment, never sees half a file.
fn write_all(dir: &Path) -> Result<()> {
    for library in LIBRARIES {
        let path = dir.join(library.file);
        let write = || -> std::io::Result<()> {
            let mut file = NamedTempFile::new_in(dir)?;
            file.write_all(library.bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(0o755))?;
            file.persist(&path).map(drop).map_err(Into::into)
        };
        let is_sealed =
            path.symlink_metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o022 == 0);
        if !(is_sealed && library.is_at(&path)) {
            write().with_context(|| format!("cannot write {path:?}"))?;
        }
    }
    Ok(())
}
