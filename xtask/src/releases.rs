//! The oneAPI releases that urtick serves, and their files from Intel's packages on PyPI.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::pypi;

/// The version of `intel-cmplr-lib-ur` and `intel-sycl-rt` that stands for each release, oldest
/// first. To add a release, add it here and run `cargo xtask bindings`.
pub const VERSIONS: &[&str] = &["2025.3.3", "2026.0.0", "2026.1.2", "2026.2.1"];
/// The last of [`VERSIONS`].
pub const NEWEST: &str = VERSIONS[VERSIONS.len() - 1];
/// The version that stands for the one release before those, which `urtick-sys` lists apart.
pub const OLDER: &str = "2025.2.1";
/// A loader that urtick must refuse, for the tests.
pub const UNSUPPORTED: &str = "2025.1.1";

/// The release that a version belongs to: `2026.1` for `2026.1.2`.
pub fn name(version: &str) -> &str {
    version.rsplit_once('.').map_or(version, |(release, _patch)| release)
}

/// The path of an installed release's `libsycl.so.N`.
pub fn find_libsycl(prefix: &Path) -> Result<PathBuf> {
    for entry in fs::read_dir(prefix.join("lib"))? {
        let path = entry?.path();
        if path.file_stem().is_some_and(|stem| stem == "libsycl.so") {
            return Ok(path);
        }
    }
    bail!("there is no libsycl in {}", prefix.display())
}

/// Unpacks a release's loader into `prefix`, unless that exists. A supported release also gets its
/// headers and libsycl.
pub fn install(python: &Path, version: &str, prefix: &Path) -> Result<()> {
    let mut packages = vec![format!("intel-cmplr-lib-ur=={version}")];
    if version != UNSUPPORTED {
        packages.push(format!("intel-sycl-rt=={version}"));
    }
    pypi::install(python, &packages, prefix, is_needed)
}

/// Whether a file of a prefix is a header, or the loader or libsycl under its soname.
fn is_needed(path: &Path) -> bool {
    let without_version = path.with_extension("");
    path.starts_with("include")
        || without_version == Path::new("lib/libur_loader.so")
        || without_version == Path::new("lib/libsycl.so")
}
