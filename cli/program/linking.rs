//! Asks the dynamic linker which libraries a program would get, as `ldd` does.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::file::ProgramFile;

/// What would come of loading a program in this environment.
#[derive(Default)]
pub struct Linking {
    /// The libraries' files, in the order of loading.
    pub found: Vec<PathBuf>,
    /// The names of the libraries that are not found.
    pub missing: Vec<String>,
    /// The first other reason why it cannot be loaded, such as too old a glibc.
    pub complaint: Option<String>,
}

impl Linking {
    pub fn of(program: &ProgramFile) -> Result<Self> {
        let mut linking = Self::default();
        if program.is_static {
            return Ok(linking);
        }

        // The linker that the program names could be anything, so urtick's own is the one to run.
        // With this variable it lists the libraries, and runs no code of theirs or the program's.
        let linker = ProgramFile::own()?.interpreter.context("urtick has no dynamic linker")?;
        let mut command = Command::new(&linker);
        let output = command.arg(&program.path).env("LD_TRACE_LOADED_OBJECTS", "1").output();
        let output = output.with_context(|| format!("cannot start {linker:?}"))?;

        for line in String::from_utf8_lossy(&output.stdout).lines() {
            linking.add(line.trim_start());
        }
        let errors = String::from_utf8_lossy(&output.stderr);
        let is_fatal = |line: &&str| !output.status.success() || line.contains(": version `");
        linking.complaint = errors.lines().find(is_fatal).map(String::from);
        if !output.status.success() {
            linking.complaint.get_or_insert_with(|| output.status.to_string());
        }
        if let Some(interpreter) = program.interpreter.as_ref().filter(|path| !path.exists()) {
            linking.missing.push(interpreter.to_string_lossy().into());
        }
        Ok(linking)
    }

    /// Takes in a line of the linker's: `name => not found`, `name => path (0x…)` or `path (0x…)`.
    fn add(&mut self, line: &str) {
        if let Some(name) = line.strip_suffix(" => not found") {
            if !self.missing.iter().any(|missing| missing == name) {
                self.missing.push(name.into());
            }
        } else if let Some((library, _address)) = line.rsplit_once(" (0x") {
            let path = library.split_once(" => ").map_or(library, |(_name, path)| path);
            self.found.push(path.into());
        }
    }

    /// The first library that was found which has one of `names`, with any version after it.
    pub fn find(&self, names: &[&str]) -> Option<&PathBuf> {
        self.found.iter().find(|path| is_one_of(path, names))
    }

    /// Whether a library is not found which has one of `names`, with any version after it.
    pub fn misses(&self, names: &[&str]) -> bool {
        self.missing.iter().any(|missing| is_one_of(missing.as_ref(), names))
    }
}

/// Whether a library's file has one of `names`, with any version after it.
pub fn is_one_of(library: &Path, names: &[&str]) -> bool {
    let file_name = library.file_name().unwrap_or_default().to_string_lossy();
    names.iter().any(|name| file_name.starts_with(name))
}
