//! The compilers, runtimes and headers that bindings and end-to-end tests need, from conda-forge
//! and PyPI.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::releases;

const ONEAPI: &[&str] = &[
    "dpcpp_linux-64=2025.3.2",
    "cuda-version=12.9",
    "cuda-nvcc-tools",
    "cuda-nvvm-tools",
    "cuda-nvvm-impl",
    "cuda-nvcc-dev_linux-64",
    "cuda-crt-dev_linux-64",
    "cuda-cudart-dev",
    "cuda-driver-dev",
];
const CLANG: &[&str] = &["libclang=19", "clang=19"];
const PYTHON: &[&str] = &["python=3.12", "pip"];
const MPI: &[&str] = &["mpich=4"];
/// Holistic Trace Analysis is installed without its own list, which has JupyterLab. It fails under pandas 3.
const PYTHON_TOOLS: [&str; 2] = [
    "--no-deps holistictraceanalysis==0.5.0",
    "pandas<3 numpy plotly networkx pydot pyyaml psutil ruff==0.14.* mypy==1.18.*",
];
/// The HIP releases that the adapter is tested on. The first also serves the compiler.
pub const HIP_VERSIONS: [&str; 2] = ["6.3.3", "6.1.0"];
/// conda-forge's HIP packages have no HIP headers. Triton's has AMD's, of HIP 7.1, whose calls and
/// structs that we use are the same from 6.0 on.
const HIP_HEADERS: &[&str] = &["--no-deps", "triton=3.6.0=cuda130py312*"];

/// An installed set of tools, cached in `$URTICK_SDK` or else `~/.cache/urtick-sdk`.
pub struct Sdk {
    root: PathBuf,
}

impl Sdk {
    /// Installs whatever is missing.
    pub fn install() -> Result<Self> {
        let root = env::var_os("URTICK_SDK")
            .map(PathBuf::from)
            .or_else(|| Some(env::home_dir()?.join(".cache/urtick-sdk")))
            .context("there is no home directory: set URTICK_SDK to a folder for the tools")?;
        let sdk = Self { root: std::path::absolute(root)? };
        install_packages(&sdk.oneapi(), ONEAPI)?;
        install_packages(&sdk.clang(), CLANG)?;
        for version in HIP_VERSIONS {
            let runtime = format!("hip-runtime-amd={version}");
            install_packages(&sdk.hip(version), &[&runtime, "rocm-device-libs"])?;
        }
        install_packages(&sdk.root.join("triton"), HIP_HEADERS)?;
        install_packages(&sdk.python(), PYTHON)?;
        sdk.install_python_tools()?;
        install_packages(&sdk.mpi(), MPI)?;
        for version in releases::VERSIONS.iter().chain([&releases::UNSUPPORTED]) {
            releases::install(&sdk.python().join("bin/python"), version, &sdk.release(version))?;
        }
        sdk.link_cuda()?;
        Ok(sdk)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn oneapi(&self) -> PathBuf {
        self.root.join("oneapi")
    }

    /// The loader, libsycl and headers of one version of oneAPI.
    pub fn release(&self, version: &str) -> PathBuf {
        self.root.join("releases").join(version)
    }

    pub fn python(&self) -> PathBuf {
        self.root.join("python")
    }

    pub fn mpi(&self) -> PathBuf {
        self.root.join("mpi")
    }

    pub fn clang(&self) -> PathBuf {
        self.root.join("clang")
    }

    pub fn cuda(&self) -> PathBuf {
        self.root.join("cuda")
    }

    pub fn hip(&self, version: &str) -> PathBuf {
        self.root.join(format!("hip-{version}"))
    }

    pub fn hip_headers(&self) -> PathBuf {
        self.root.join("triton/lib/python3.12/site-packages/triton/backends/amd/include")
    }

    fn install_python_tools(&self) -> Result<()> {
        let (stamp, wanted) = (self.python().join(".urtick-tools"), PYTHON_TOOLS.join("\n"));
        if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
            return Ok(());
        }
        for packages in PYTHON_TOOLS {
            let mut pip = Command::new(self.python().join("bin/python"));
            crate::run(pip.args("-m pip install --quiet --no-cache-dir --no-warn-conflicts --root-user-action=ignore".split(' ')).args(packages.split(' ')))?;
        }
        Ok(fs::write(stamp, wanted)?)
    }

    /// `--cuda-path` wants the toolkit's own layout, which conda spreads over two folders.
    fn link_cuda(&self) -> Result<()> {
        fs::create_dir_all(self.cuda())?;
        for (name, target) in [
            ("bin", "bin"),
            ("nvvm", "nvvm"),
            ("include", "targets/x86_64-linux/include"),
            ("lib64", "targets/x86_64-linux/lib"),
        ] {
            let link = self.cuda().join(name);
            if !link.is_symlink() {
                symlink(self.oneapi().join(target), link)?;
            }
        }
        Ok(())
    }
}

fn install_packages(prefix: &Path, packages: &[&str]) -> Result<()> {
    let stamp = prefix.join(".urtick-packages");
    let wanted = packages.join("\n");
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == wanted) {
        return Ok(());
    }
    let installer = ["micromamba", "mamba", "conda"]
        .into_iter()
        .find(|name| Command::new(name).arg("--version").output().is_ok())
        .context("installing oneAPI needs micromamba, mamba or conda on the PATH")?;
    eprintln!("installing {} into {}", packages.join(" "), prefix.display());
    if prefix.join("conda-meta").exists() {
        fs::remove_dir_all(prefix)?;
    }
    crate::run(
        Command::new(installer)
            .args(["create", "--yes", "--quiet", "--override-channels", "-c", "conda-forge", "-p"])
            .arg(prefix)
            .args(packages),
    )?;
    Ok(fs::write(stamp, wanted)?)
}
