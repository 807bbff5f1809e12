//! Finds the file that a command's name stands for.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access};

/// The file that a shell would try to run: `name` itself if it has a slash, and else one on the `PATH`.
pub fn command_file(name: &Path) -> Option<PathBuf> {
    if name.as_os_str().as_bytes().contains(&b'/') {
        return Some(name.into());
    }
    search(&env::var_os("PATH")?, name)
}

/// The first executable file called `name` in a list of folders, or else the first such file at all.
fn search(folders: &OsStr, name: &Path) -> Option<PathBuf> {
    let candidates = env::split_paths(folders).map(|folder| folder.join(name));
    let mut files = candidates.filter(|path| path.is_file()).peekable();
    let first = files.peek().cloned();
    files.find(|path| is_executable(path)).or(first)
}

pub(super) fn is_executable(path: &Path) -> bool {
    access(path, AccessFlags::X_OK).is_ok()
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_file_that_cannot_be_executed_hides_no_program_behind_it() {
        let dirs = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let folders = env::join_paths(dirs.iter().map(|dir| dir.path())).unwrap();
        let [first, second] = dirs.each_ref().map(|dir| dir.path().join("app"));
        let found = || search(&folders, Path::new("app"));
        assert_eq!(found(), None);

        fs::write(&first, "").unwrap();
        fs::write(&second, "").unwrap();
        assert_eq!(found(), Some(first));

        fs::set_permissions(&second, Permissions::from_mode(0o755)).unwrap();
        assert_eq!(found(), Some(second));
    }
}
