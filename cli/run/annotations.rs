//! The environment variables that make urtick's library the program's tool for ranges.
//!
//! | Interface | Finds its tool through |
//! |---|---|
//! | NVTX, Kokkos, ITT | a variable that holds one library. If the user has set that, it stays. |
//! | roctx | nothing, so the library is preloaded, and passes each call on |

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use urtick_trace::options::value_of;
use urtick_trace::range::LIBRARY;

use super::{Environment, say};
use crate::program::{Linking, ProgramFile, command_file};

const NVTX: &str = "NVTX_INJECTION64_PATH";
const ITT: &str = "INTEL_LIBITTNOTIFY64";
/// With this set, ITT loads a tool that has a fixed name.
const ITT_GROUPS: &str = "INTEL_ITTNOTIFY_GROUPS";
const KOKKOS: &str = "KOKKOS_TOOLS_LIBS";
/// The only variable that Kokkos knows before 3.7. Later versions print a warning if it is set.
const OLD_KOKKOS: &str = "KOKKOS_PROFILE_LIBRARY";
/// What Kokkos's arguments for a tool begin with.
const KOKKOS_FLAG: &[u8] = b"--kokkos-tools-lib";
/// This exists on a machine with AMD's driver.
const AMD_DRIVER: &str = "/dev/kfd";

/// Attaches the library in `dir` to each interface for which the user has chosen no other tool.
pub fn attach(dir: &Path, command_line: &[OsString], environment: &mut Environment) {
    let library = dir.join(LIBRARY);
    let linked = linked_libraries(&command_line[0]);

    if is_free("NVTX", &[NVTX]) {
        environment.push((NVTX, library.clone().into()));
    }
    if is_free("ITT", &[ITT, ITT_GROUPS]) {
        environment.push((ITT, library.clone().into()));
    }
    // An old Kokkos aborts if an argument and the variable name different tools.
    let has_flag = command_line.iter().any(|word| word.as_bytes().starts_with(KOKKOS_FLAG));
    if is_free("Kokkos", &[KOKKOS, OLD_KOKKOS]) && !has_flag {
        environment.push((KOKKOS, library.clone().into()));
        // Kokkos also aborts if the two variables differ, as they would in a run within a run.
        if linked.iter().any(|path| is_old_kokkos(path)) || value_of(OLD_KOKKOS).is_some() {
            environment.push((OLD_KOKKOS, library.clone().into()));
        }
    }
    // A script hides what its programs link, so with AMD's driver any program may use roctx.
    if linked.iter().any(|path| has_in_name(path, "roctx")) || Path::new(AMD_DRIVER).exists() {
        preload(&library, environment);
    }
}

/// Whether none of an interface's variables names a tool of the user's. Says so if one does.
fn is_free(interface: &str, variables: &[&str]) -> bool {
    let is_users = |variable: &&&str| {
        value_of(variable).is_some_and(|value| !Path::new(&value).ends_with(LIBRARY))
    };
    let Some(variable) = variables.iter().find(is_users) else {
        return true;
    };
    say(&format!("{variable} is set, so {interface} ranges go to that tool and are not traced"));
    false
}

fn preload(library: &Path, environment: &mut Environment) {
    if library.as_os_str().as_bytes().contains(&b' ') {
        say(&format!(
            "roctx ranges are not traced, as LD_PRELOAD cannot hold the space in {library:?}: set \
             XDG_CACHE_HOME to a folder without one"
        ));
        return;
    }
    environment.push(("LD_PRELOAD", append_to_list("LD_PRELOAD", library.as_os_str())));
    // AddressSanitizer refuses to start behind a preloaded library, in case that replaces `malloc`.
    let option = OsStr::new("verify_asan_link_order=0");
    environment.push(("ASAN_OPTIONS", append_to_list("ASAN_OPTIONS", option)));
}

/// The list in `variable`, and then `entry` after a colon.
fn append_to_list(variable: &str, entry: &OsStr) -> OsString {
    let mut entries = Vec::from_iter(value_of(variable));
    entries.push(entry.into());
    entries.join(OsStr::new(":"))
}

/// The shared libraries that a program starts with. A script has none, nor has a file that cannot be
/// run, whose error comes when it is started.
fn linked_libraries(name: &OsStr) -> Vec<PathBuf> {
    let program = command_file(name.as_ref()).and_then(|path| ProgramFile::read_native(&path).ok());
    let linking = program.and_then(|program| Linking::of(&program).ok());
    linking.unwrap_or_default().found
}

fn has_in_name(path: &Path, part: &str) -> bool {
    path.file_name().is_some_and(|name| name.to_string_lossy().contains(part))
}

/// Whether a library is a Kokkos that does not know [`KOKKOS`]. Its file's name has no usable version,
/// since Trilinos gives its own.
fn is_old_kokkos(path: &Path) -> bool {
    let lacks_variable =
        |bytes: Vec<u8>| !bytes.windows(KOKKOS.len()).any(|window| window == KOKKOS.as_bytes());
    has_in_name(path, "kokkoscore") && fs::read(path).is_ok_and(lacks_variable)
}
