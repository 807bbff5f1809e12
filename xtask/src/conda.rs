//! Installs packages from conda-forge, each list into an environment of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{run, succeeds};

/// Makes `prefix` a conda environment of exactly these packages, unless it is one already.
pub fn install(prefix: &Path, packages: &[&str]) -> Result<()> {
    let stamp = Stamp::new(prefix.join(".urtick-packages"), packages);
    if stamp.is_current() {
        return Ok(());
    }
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|installer| succeeds(Command::new(installer).arg("--version")))
        .context("installing from conda-forge needs micromamba, mamba or conda on the PATH")?;
    eprintln!("installing {} into {}", packages.join(" "), prefix.display());
    if prefix.join("conda-meta").exists() {
        fs::remove_dir_all(prefix)?;
    }
    run(Command::new(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"])
        .arg(prefix)
        .args(packages))?;
    stamp.write()
}

/// A file that lists what an install has put in place. It is written last, so that an install is
/// repeated if it was interrupted or its list has changed.
pub struct Stamp {
    path: PathBuf,
    wanted: String,
}

impl Stamp {
    pub fn new(path: PathBuf, packages: &[&str]) -> Self {
        Self { path, wanted: packages.join("\n") }
    }

    pub fn is_current(&self) -> bool {
        fs::read_to_string(&self.path).is_ok_and(|installed| installed == self.wanted)
    }

    pub fn write(self) -> Result<()> {
        Ok(fs::write(self.path, self.wanted)?)
    }
}
