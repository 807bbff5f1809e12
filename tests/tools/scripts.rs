//! Gets JSON from this folder's Python scripts.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::common::{folder, succeeds};

/// What a script prints last, given one path.
pub fn python(script: &str, argument: &Path) -> Value {
    let mut python = Command::new(folder("URTICK_TEST_PYTHON").join("bin/python"));
    python.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/tools").join(script));
    // Otherwise HTA rounds all times to microseconds.
    python.arg(argument).env("HTA_DISABLE_NS_ROUNDING", "1");
    let stdout = succeeds(&mut python).stdout;
    serde_json::from_str(stdout.lines().last().unwrap()).unwrap()
}
