//! The oneAPI releases that urtick serves, and their files from Intel's packages on PyPI.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

/// The version of `intel-cmplr-lib-ur` and `intel-sycl-rt` that stands for each release, oldest
/// first. To add a release, add it here and run `cargo xtask bindings`.
pub const VERSIONS: &[&str] = &["2025.3.3", "2026.0.0", "2026.1.2", "2026.2.1"];
/// A loader that urtick must refuse, for the tests.
pub const UNSUPPORTED: &str = "2025.2.2";

/// `2026.1` for `2026.1.2`.
pub fn name(version: &str) -> &str {
    version.rsplit_once('.').map_or(version, |(release, _)| release)
}

/// Unpacks a release's loader into `lib`. A supported one also gets its headers and libsycl.
pub fn install(python: &Path, version: &str, prefix: &Path) -> Result<()> {
    if prefix.exists() {
        return Ok(());
    }
    eprintln!("installing oneAPI {version}'s runtime into {}", prefix.display());
    let parent = prefix.parent().context("a release's folder has a parent")?;
    fs::create_dir_all(parent)?;
    let [wheels, files] = [(); 2].map(|()| tempfile::tempdir_in(parent));
    let (wheels, files) = (wheels?, files?);
    crate::run(
        Command::new(python)
            .args(["-m", "pip", "download", "--quiet", "--no-deps", "--no-cache-dir", "--dest"])
            .arg(wheels.path())
            .arg(format!("intel-cmplr-lib-ur=={version}"))
            .args((version != UNSUPPORTED).then(|| format!("intel-sycl-rt=={version}"))),
    )?;
    for wheel in fs::read_dir(&wheels)? {
        unpack(&wheel?.path(), files.path())?;
    }
    Ok(fs::rename(files.keep(), prefix)?)
}

fn unpack(wheel: &Path, into: &Path) -> Result<()> {
    let mut archive = zip::ZipArchive::new(File::open(wheel)?)?;
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        let Some(path) = entry.enclosed_name().filter(|_| entry.is_file()) else { continue };
        // Files lie under `<package>.data/data`.
        let path: std::path::PathBuf = path.iter().skip(2).collect();
        let stem = path.with_extension("");
        let is_library = ["lib/libur_loader.so", "lib/libsycl.so"].iter().any(|it| stem == **it);
        if is_library || path.starts_with("include") {
            let to = into.join(path);
            fs::create_dir_all(to.parent().unwrap_or(into))?;
            io::copy(&mut entry, &mut File::create(to)?)?;
        }
    }
    Ok(())
}
