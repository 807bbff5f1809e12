//! Where the adapter libraries are unpacked: a folder that only this user can write, and from which
//! code may run.

use std::fs::{self, DirBuilder};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, iter};

use anyhow::{Result, bail, ensure};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::geteuid;

/// The places to try, best first.
fn places() -> impl Iterator<Item = PathBuf> {
    let named = |name| env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")));
    let own = [cache, named("XDG_RUNTIME_DIR")].into_iter().flatten().map(|it| it.join("urtick"));
    own.chain(iter::once(env::temp_dir().join(format!("urtick-{}", geteuid()))))
}

/// Has `fill` write into the first folder of this name that will do, and returns that.
pub fn prepare(name: &str, fill: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
    let mut refusals = String::new();
    for place in places() {
        match create(&place.join(name)).and_then(|dir| fill(&dir).map(|()| dir)) {
            Ok(dir) => return Ok(dir),
            Err(why) => refusals += &format!("\n  {place:?}: {why:#}"),
        }
    }
    bail!(
        "there is nowhere to unpack the adapters: set XDG_CACHE_HOME to a folder of your own from which programs can run{refusals}"
    )
}

/// The result has no links in it, so that what is checked is what is loaded.
fn create(dir: &Path) -> Result<PathBuf> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let dir = dir.canonicalize()?;
    ensure!(
        !statvfs(&dir)?.flags().contains(FsFlags::ST_NOEXEC),
        "its file system is mounted noexec"
    );
    for (folder, depth) in dir.ancestors().zip(0..) {
        let about = fs::metadata(folder)?;
        let (is_mine, is_sticky) = (about.uid() == geteuid().as_raw(), about.mode() & 0o1000 != 0);
        // Above our own two, a folder is as the site made it: root's, a group's, or in a container anyone's.
        let is_safe = if depth < 2 {
            is_mine && about.mode() & 0o022 == 0
        } else {
            is_sticky || about.mode() & 0o002 == 0
        };
        ensure!(is_safe, "others can write to {folder:?}");
    }
    Ok(dir)
}
