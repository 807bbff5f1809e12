//! What the test programs share: where their inputs are, how they run commands, and their trials.

// Each test program uses only a part of this module.
#![allow(dead_code, unused_imports, unused_macros)]

mod adapters;
mod command;
mod paths;
mod rows;
mod trials;

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use libloading::Library;
use nix::time::{ClockId, clock_gettime};
use serde_json::Value;

pub use adapters::*;
pub use command::*;
pub use paths::*;
pub use rows::*;
pub use trials::*;

/// Waits for a state that another thread or process brings about, and returns whether it came. The
/// deadline is so long that it tells only a hang from a slow machine.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        thread::sleep(Duration::from_millis(5));
    }
    true
}

/// The time on a clock, in nanoseconds.
pub fn nanos_on(clock: ClockId) -> u64 {
    Duration::from(clock_gettime(clock).unwrap()).as_nanos() as u64
}

/// The items of a JSON array.
#[track_caller]
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// The number of the line that ends with the comment `// <mark>`, in a source file under `tests`.
pub fn marked_line(file: &str, mark: &str) -> u64 {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(file);
    let source = fs::read_to_string(path).unwrap();
    let index = source.lines().position(|line| line.ends_with(&format!("// {mark}")));
    index.expect("a line has the mark") as u64 + 1
}

/// What a pair of markers adds to a kernel's duration on the CUDA stand-in.
pub fn standin_marker_overhead() -> Duration {
    // SAFETY: the stand-in is built from this repository, and has no initialisers.
    let library = unsafe { Library::new(standin("cuda")) }.unwrap();
    // SAFETY: the stand-in defines the function with this type.
    let nanos = unsafe { library.get::<extern "C" fn() -> u64>(b"standin_marker_overhead") };
    Duration::from_nanos(nanos.unwrap()())
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is missing from:\n{text}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} should not be in:\n{text}");
}

#[track_caller]
pub fn assert_starts_with(text: &str, start: &str) {
    assert!(text.starts_with(start), "{start:?} is not the start of:\n{text}");
}
