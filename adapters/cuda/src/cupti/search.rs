//! Where CUPTI may be.

use std::env;
use std::path::PathBuf;

use urtick_driver::vendor::loaded_libraries;

/// The folders of a CUDA toolkit that may hold CUPTI, as patterns.
const IN_TOOLKIT: [&str; 4] = ["lib64", "lib", "extras/CUPTI/lib64", "targets/*/lib"];

/// The folders under a Python prefix into which NVIDIA's wheels put CUPTI, as patterns.
const IN_PYTHON: [&str; 2] =
    ["lib*/python3*/*-packages/nvidia/cu13/lib", "lib*/python3*/*-packages/nvidia/cuda_cupti/lib"];

/// The files of every CUPTI that the process has loaded.
pub(super) fn in_process() -> Vec<PathBuf> {
    loaded_libraries(&["libcupti"])
}

/// What to hand to `dlopen` for CUPTI of a major version, in order: its bare name, for the library
/// path, and then the files in toolkits and in wheels. Folders are read only when they are reached.
pub(super) fn installed(major: u32) -> impl Iterator<Item = PathBuf> {
    let name = format!("libcupti.so.{major}");
    let in_toolkits = files_under(toolkits(), &IN_TOOLKIT, name.clone());
    let in_wheels = files_under(python_prefixes(), &IN_PYTHON, name.clone());
    [PathBuf::from(name)].into_iter().chain(in_toolkits).chain(in_wheels)
}

fn toolkits() -> Vec<PathBuf> {
    let usual = Some("/usr/local/cuda".into());
    let toolkits = [setting("CUDA_HOME"), setting("CUDA_PATH"), usual, setting("CONDA_PREFIX")];
    toolkits.into_iter().flatten().collect()
}

fn python_prefixes() -> Vec<PathBuf> {
    let users = env::home_dir().map(|home| home.join(".local"));
    let prefixes = [setting("VIRTUAL_ENV"), setting("CONDA_PREFIX"), prefix_of_python(), users];
    prefixes.into_iter().flatten().collect()
}

/// The folder above the `bin` that holds the first `python3` on the `PATH`. A relative folder of the
/// `PATH` is passed over, so that no library is loaded from wherever the program happens to run.
fn prefix_of_python() -> Option<PathBuf> {
    let path = env::var_os("PATH")?;
    let bin = env::split_paths(&path).find(|bin| bin.is_absolute() && bin.join("python3").exists());
    Some(bin?.parent()?.to_owned())
}

/// The path in an environment variable, unless that is unset or empty.
pub(super) fn setting(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// The files called `name` in the folders under `prefixes` that match one of `patterns`.
fn files_under(
    prefixes: Vec<PathBuf>,
    patterns: &'static [&str],
    name: String,
) -> impl Iterator<Item = PathBuf> {
    prefixes.into_iter().flat_map(move |prefix| {
        let prefix = glob::Pattern::escape(&prefix.to_string_lossy());
        let patterns = patterns.iter().map(|folder| format!("{prefix}/{folder}/{name}"));
        let matches = patterns.filter_map(|pattern| glob::glob(&pattern).ok());
        matches.flatten().filter_map(Result::ok).collect::<Vec<_>>()
    })
}
