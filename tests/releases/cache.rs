//! The cache of layouts: that it is used, and that nothing which happens to it gives a wrong layout.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread;

use crate::common::{HOST, named, succeeds};
use crate::loaders::*;

const SERVED: &str = "2026.2 with 1\n";

fn start(loader: &Path, cache: &Path) -> Command {
    let mut command = describing_loader(loader, &[HOST]);
    command.env("XDG_CACHE_HOME", cache);
    command
}

#[track_caller]
fn assert_served(cache: &Path) {
    assert_printed(succeeds(&mut start(&loader_in(&newest_prefix()), cache)), SERVED, "");
}

#[track_caller]
fn only_entry(cache: &Path) -> PathBuf {
    only_file_in(&only_file_in(&cache.join("urtick-loaders")))
}

#[track_caller]
fn only_file_in(folder: &Path) -> PathBuf {
    let entries = fs::read_dir(folder).unwrap();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), 1, "{paths:?}");
    paths.remove(0)
}

fn processes_that_start_at_once_leave_one_entry_which_is_then_used() {
    let cache = tempfile::tempdir().unwrap();
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| assert_served(cache.path()));
        }
    });
    // While the file is open, no new one can have its inode.
    let entry = File::open(only_entry(cache.path())).unwrap();
    assert_served(cache.path());
    let inode = fs::metadata(only_entry(cache.path())).unwrap().ino();
    assert_eq!(inode, entry.metadata().unwrap().ino(), "the entry was written again");
}

fn a_damaged_entry_is_replaced() {
    let cache = tempfile::tempdir().unwrap();
    assert_served(cache.path());
    let entry = only_entry(cache.path());
    let whole = fs::read_to_string(&entry).unwrap();
    let swapped = whole.replace("urAdapterGet urAdapterRelease", "urAdapterRelease urAdapterGet");
    assert_ne!(swapped, whole);
    for damaged in [b"", &whole.as_bytes()[..whole.len() / 2], swapped.as_bytes(), &[0xff; 9000]] {
        fs::write(&entry, damaged).unwrap();
        assert_served(cache.path());
        assert_eq!(fs::read_to_string(&entry).unwrap(), whole);
    }

    fs::remove_file(&entry).unwrap();
    succeeds(Command::new("mkfifo").arg(&entry));
    assert_served(cache.path());
    assert_eq!(fs::read_to_string(&entry).unwrap(), whole);
}

/// Permissions would not stop a test that is run as root, so something else is in the way.
fn a_cache_that_cannot_be_written_is_done_without() {
    let cache = tempfile::tempdir().unwrap();
    assert_served(cache.path());
    let entry = only_entry(cache.path());
    fs::remove_file(&entry).unwrap();
    fs::create_dir(&entry).unwrap();
    assert_served(cache.path());
    assert_eq!(only_entry(cache.path()), entry);

    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    assert_served(not_a_folder.path());

    let mut homeless = start(&loader_in(&newest_prefix()), cache.path());
    assert_printed(succeeds(homeless.env_remove("XDG_CACHE_HOME").env_remove("HOME")), SERVED, "");
}

fn a_loader_that_is_changed_in_place_is_examined_again() {
    let dir = tempfile::tempdir().unwrap();
    let loader = copy_with_changes(&loader_in(&newest_prefix()), &[], dir.path());
    assert_printed(succeeds(&mut start(&loader, dir.path())), SERVED, "");

    // The file keeps its inode, its size, its headers and its time of modification.
    let other_dir = tempfile::tempdir().unwrap();
    let other_field = (".maxPoolableSize = ", ".xxxxxxxxxxxxxxx = ");
    let changed = fs::read(copy_with_changes(&loader, &[other_field], other_dir.path())).unwrap();
    let file = File::options().write(true).open(&loader).unwrap();
    let modified = file.metadata().unwrap().modified().unwrap();
    file.write_all_at(&changed, 0).unwrap();
    file.set_modified(modified).unwrap();

    let line = refusal(&loader, "its ur_usm_pool_limits_desc_t has other fields than urtick knows");
    assert_printed(succeeds(&mut start(&loader, dir.path())), "unknown with 0\n", &line);
}

pub fn tests() -> Vec<(&'static str, fn())> {
    named![fn();
        processes_that_start_at_once_leave_one_entry_which_is_then_used,
        a_damaged_entry_is_replaced,
        a_cache_that_cannot_be_written_is_done_without,
        a_loader_that_is_changed_in_place_is_examined_again,
    ]
}
