//! Keeps a loader's layout between runs, in a folder of its own under `~/.cache/urtick-loaders`.
//!
//! The file there has three lines: what it was learnt from, the layout, and a checksum of those two.
//! A file that is stale or damaged counts as missing, and one that cannot be written is done without.
//!
//! Of the processes that start at once, one runs the probe while the others wait for its result.
//! They agree on that by a lock on the folder. The lock only saves work: a process that cannot lock
//! runs the probe too, and renames a whole file of its own into place.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use super::Refusal;
use super::layout::Layout;

/// The name of the file in an entry's folder.
const FILE_NAME: &str = "layout";
/// How much of a library is compared. Its start has its headers, build id and exported symbols.
const CHECKED_BYTES: u64 = 32 << 10;
/// More than any layout takes.
const MAX_ENTRY_BYTES: u64 = 64 << 10;

/// The place in the cache for what one adapter has learnt of one loader.
pub struct Entry {
    folder: PathBuf,
    /// The identities of both files. Another build of the adapter may know other releases.
    origin: String,
}

impl Entry {
    /// Gives `None` if the user has no cache folder, or one of the files cannot be read.
    pub fn new(loader: &Path, adapter: &Path) -> Option<Self> {
        let mut name = DefaultHasher::new();
        (loader, adapter).hash(&mut name);
        let origin = format!("{} {}", identity(loader).ok()?, identity(adapter).ok()?);
        Some(Self { folder: cache_folder()?.join(format!("{:016x}.d", name.finish())), origin })
    }

    /// Gives the stored layout, or else stores what `learn` gives. If another process is learning
    /// the layout, this first waits for that, for at most `patience`.
    pub fn get_or_learn(
        &self,
        patience: Duration,
        learn: impl FnOnce() -> Result<Layout, Refusal>,
    ) -> Result<Layout, Refusal> {
        if let Some(layout) = self.read() {
            return Ok(layout);
        }
        let _ = DirBuilder::new().recursive(true).mode(0o700).create(&self.folder);
        let _lock = FolderLock::take_or_wait(&self.folder, patience);
        if let Some(layout) = self.read() {
            return Ok(layout);
        }
        learn().inspect(|layout| self.write(layout))
    }

    fn read(&self) -> Option<Layout> {
        let mut text = String::new();
        let file = open(&self.folder.join(FILE_NAME)).ok()?;
        file.take(MAX_ENTRY_BYTES).read_to_string(&mut text).ok()?;
        let layout = text.lines().nth(1)?;
        if text != self.contents(layout) {
            return None;
        }
        Layout::from_text(layout)
    }

    fn write(&self, layout: &Layout) {
        // A process id is not unique among the machines that share a folder.
        let unique = RandomState::new().hash_one(process::id());
        let draft = self.folder.join(format!("{unique:016x}"));
        if self.write_through(&draft, layout).is_err() {
            let _ = fs::remove_file(draft);
        }
    }

    fn write_through(&self, draft: &Path, layout: &Layout) -> io::Result<()> {
        File::create_new(draft)?.write_all(self.contents(&layout.to_text()).as_bytes())?;
        fs::rename(draft, self.folder.join(FILE_NAME))
    }

    fn contents(&self, layout: &str) -> String {
        let checked = format!("{}\n{layout}\n", self.origin);
        format!("{checked}{:08x}\n", crc32fast::hash(checked.as_bytes()))
    }
}

/// An exclusive `flock` on a folder.
struct FolderLock(File);

impl FolderLock {
    /// Takes the lock if it is free. If it is held, waits until it is given up, and does not take it:
    /// should the holder have stored nothing, the waiters then run their probes side by side.
    fn take_or_wait(folder: &Path, patience: Duration) -> Option<Self> {
        let folder = open(folder).ok()?;
        if folder.try_lock().is_ok() {
            return Some(Self(folder));
        }
        // A call that blocks would wait for ever for a holder that a debugger has stopped. The pauses
        // grow, so that a thousand waiters leave the processors to the holder.
        let start = Instant::now();
        while let Err(TryLockError::WouldBlock) = folder.try_lock_shared()
            && start.elapsed() < patience
        {
            thread::sleep((start.elapsed() / 4).max(Duration::from_millis(10)));
        }
        None
    }
}

impl Drop for FolderLock {
    /// Closing the folder is not enough, because a child that was forked meanwhile has it open too.
    fn drop(&mut self) {
        let _ = self.0.unlock();
    }
}

fn cache_folder() -> Option<PathBuf> {
    let path_in =
        |variable| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = path_in("XDG_CACHE_HOME").or_else(|| Some(path_in("HOME")?.join(".cache")))?;
    Some(caches.join("urtick-loaders"))
}

/// A text that changes when a file does. Any write moves the file's change time, which a user
/// cannot set. The checksum is for images and stores whose files all have one time. The device's
/// number is left out, because each machine that mounts a file system has its own for it.
fn identity(path: &Path) -> io::Result<String> {
    let file = open(path)?;
    let status = file.metadata()?;
    let mut start = Vec::with_capacity(CHECKED_BYTES as usize);
    file.take(CHECKED_BYTES).read_to_end(&mut start)?;
    Ok(format!(
        "{},{},{}.{},{}.{},{:08x}",
        status.ino(),
        status.size(),
        status.mtime(),
        status.mtime_nsec(),
        status.ctime(),
        status.ctime_nsec(),
        crc32fast::hash(&start)
    ))
}

/// Opens a file, without waiting for a writer if it turns out to be a pipe.
fn open(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

    use super::*;
    use crate::RELEASES;

    const PATIENCE: Duration = Duration::from_secs(60);

    fn entry_in(cache: &Path) -> Entry {
        Entry { folder: cache.join("entry"), origin: "origin".into() }
    }

    fn layout() -> Layout {
        Layout::of(&RELEASES[0])
    }

    #[test]
    fn of_those_that_start_at_once_only_one_learns() {
        const STARTS: usize = 32;
        let cache = tempfile::tempdir().unwrap();
        let all_are_ready = Barrier::new(STARTS);
        let probes = AtomicUsize::new(0);
        let learn = || {
            probes.fetch_add(1, Relaxed);
            thread::sleep(Duration::from_millis(50));
            Ok(layout())
        };
        thread::scope(|scope| {
            for _ in 0..STARTS {
                scope.spawn(|| {
                    all_are_ready.wait();
                    let got = entry_in(cache.path()).get_or_learn(PATIENCE, learn).unwrap();
                    assert_eq!(got.to_text(), layout().to_text());
                });
            }
        });
        assert_eq!(probes.into_inner(), 1);
    }

    #[test]
    fn a_holder_that_never_ends_is_not_waited_for_beyond_the_patience() {
        let cache = tempfile::tempdir().unwrap();
        let entry = entry_in(cache.path());
        fs::create_dir(&entry.folder).unwrap();
        let _held = FolderLock::take_or_wait(&entry.folder, PATIENCE).unwrap();

        entry.get_or_learn(Duration::from_millis(20), || Ok(layout())).unwrap();
        assert_eq!(entry.read().unwrap().to_text(), layout().to_text());
    }
}
