//! The compilers, runtimes and headers that bindings and end-to-end tests need, from conda-forge
//! and PyPI.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::command::run;
use crate::conda::{self, Stamp};
use crate::{pypi, releases};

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
/// The compiler of [`releases::OLDER`], with its runtime. It uses the system's C++ library and
/// linker, and the CUDA tools of [`ONEAPI`].
const OLDER_ONEAPI: &[&str] = &[
    "--no-deps",
    "dpcpp_impl_linux-64=2025.2.0",
    "intel-cmplr-lib-rt=2025.2.0",
    "intel-cmplr-lib-ur=2025.2.0",
    "intel-sycl-rt=2025.2.0",
    "opencl-headers",
];
const CUPTI: &[&str] = &["--no-deps", "cuda-cupti-dev=12.9.79"];
const NVML: &[&str] = &["--no-deps", "cuda-nvml-dev=12.9.79"];
/// NVTX's headers, and ITT's with its static part.
const ANNOTATIONS: &[&str] = &["--no-deps", "cuda-nvtx-dev=12.9", "ittapi-static=3.26.7"];
const CLANG: &[&str] = &["libclang=19", "clang=19"];
const PYTHON: &[&str] = &["python=3.12", "pip"];
const MPICH: &[&str] = &["mpich=4"];
const OPEN_MPI: &[&str] = &["openmpi=5"];
/// Intel's package on PyPI, and the tenth of it that a job on one machine needs.
const INTEL_MPI_VERSION: &str = "2021.19.0";
const INTEL_MPI_FILES: [&str; 4] =
    ["bin/mpiexec", "bin/hydra_bstrap_proxy", "bin/hydra_pmi_proxy", "lib/libmpi.so.12"];
/// The arguments of two runs of `pip install`. Holistic Trace Analysis is installed without its
/// declared dependencies, which include JupyterLab, and it fails under pandas 3. `perfetto` has
/// the schema of Perfetto's traces.
const PYTHON_TOOLS: [&str; 2] = [
    "--no-deps holistictraceanalysis==0.5.0",
    "pandas<3 numpy plotly networkx pydot pyyaml psutil perfetto==0.59.1 ruff==0.14.* mypy==1.18.*",
];
/// The HIP releases that the adapter is tested on, which are all that conda-forge has. The first also
/// serves the compiler.
pub const HIP_VERSIONS: [&str; 3] = ["6.3.3", "6.1.0", "6.0.2"];
/// conda-forge's HIP packages have no headers, but Triton's package has AMD's, of HIP 7.1. The calls
/// and structs that urtick uses are the same from HIP 6.0 on.
const HIP_HEADERS: &[&str] = &["--no-deps", "triton=3.6.0=cuda130py312*"];

/// An installed set of tools, cached in `$URTICK_SDK` or else `~/.cache/urtick-sdk`.
pub struct Sdk {
    root: PathBuf,
}

impl Sdk {
    /// Installs whatever is missing.
    pub fn install() -> Result<Self> {
        let sdk = Self { root: cache_folder()? };
        conda::install(&sdk.oneapi(), ONEAPI)?;
        conda::install(&sdk.older_oneapi(), OLDER_ONEAPI)?;
        conda::install(&sdk.root.join("cupti"), CUPTI)?;
        conda::install(&sdk.root.join("nvml"), NVML)?;
        conda::install(&sdk.annotations(), ANNOTATIONS)?;
        conda::install(&sdk.clang(), CLANG)?;
        for version in HIP_VERSIONS {
            let runtime = format!("hip-runtime-amd={version}");
            conda::install(&sdk.hip(version), &[&runtime, "rocm-device-libs"])?;
        }
        conda::install(&sdk.root.join("triton"), HIP_HEADERS)?;
        conda::install(&sdk.python(), PYTHON)?;
        sdk.install_python_tools()?;
        sdk.install_mpis()?;
        for version in releases::VERSIONS.iter().chain([&releases::OLDER, &releases::UNSUPPORTED]) {
            releases::install(&sdk.python_interpreter(), version, &sdk.release(version))?;
        }
        sdk.link_cuda()?;
        Ok(sdk)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The prefix of the SYCL compiler, its runtime and CUDA's tools.
    pub fn oneapi(&self) -> PathBuf {
        self.root.join("oneapi")
    }

    /// The prefix of the SYCL compiler of oneAPI 2025.2, and its runtime.
    pub fn older_oneapi(&self) -> PathBuf {
        self.root.join("oneapi-2025.2")
    }

    /// The loader, libsycl and headers of one version of oneAPI.
    pub fn release(&self, version: &str) -> PathBuf {
        self.root.join("releases").join(version)
    }

    pub fn python(&self) -> PathBuf {
        self.root.join("python")
    }

    pub fn python_interpreter(&self) -> PathBuf {
        self.python().join("bin/python")
    }

    pub fn mpich(&self) -> PathBuf {
        self.root.join("mpi")
    }

    pub fn open_mpi(&self) -> PathBuf {
        self.root.join("open-mpi")
    }

    pub fn intel_mpi(&self) -> PathBuf {
        self.root.join(format!("intel-mpi-{INTEL_MPI_VERSION}"))
    }

    /// The prefix of the libclang that bindgen uses.
    pub fn clang(&self) -> PathBuf {
        self.root.join("clang")
    }

    /// CUDA's tools, laid out as in NVIDIA's toolkit.
    pub fn cuda(&self) -> PathBuf {
        self.root.join("cuda")
    }

    /// The prefix of NVTX and ITT.
    pub fn annotations(&self) -> PathBuf {
        self.root.join("annotations")
    }

    pub fn cupti_headers(&self) -> PathBuf {
        self.root.join("cupti/targets/x86_64-linux/include")
    }

    pub fn nvml_headers(&self) -> PathBuf {
        self.root.join("nvml/targets/x86_64-linux/include")
    }

    pub fn hip(&self, version: &str) -> PathBuf {
        self.root.join(format!("hip-{version}"))
    }

    pub fn hip_headers(&self) -> PathBuf {
        self.root.join("triton/lib/python3.12/site-packages/triton/backends/amd/include")
    }

    fn install_mpis(&self) -> Result<()> {
        conda::install(&self.mpich(), MPICH)?;
        conda::install(&self.open_mpi(), OPEN_MPI)?;
        let package = format!("impi-rt=={INTEL_MPI_VERSION}");
        let is_needed = |path: &Path| INTEL_MPI_FILES.iter().any(|file| path == Path::new(file));
        pypi::install(&self.python_interpreter(), &[package], &self.intel_mpi(), is_needed)
    }

    fn install_python_tools(&self) -> Result<()> {
        let stamp = Stamp::new(self.python().join(".urtick-tools"), &PYTHON_TOOLS);
        if stamp.is_current() {
            return Ok(());
        }
        for arguments in PYTHON_TOOLS {
            run(Command::new(self.python_interpreter())
                .args(["-m", "pip", "install", "--quiet", "--no-cache-dir"])
                .args(["--no-warn-conflicts", "--root-user-action=ignore"])
                .args(arguments.split(' ')))?;
        }
        stamp.write()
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

/// The folder of all installed tools, as an absolute path.
pub fn cache_folder() -> Result<PathBuf> {
    if let Some(folder) = env::var_os("URTICK_SDK") {
        return Ok(std::path::absolute(folder)?);
    }
    let home = env::home_dir()
        .context("there is no home directory: set URTICK_SDK to a folder for the tools")?;
    Ok(home.join(".cache/urtick-sdk"))
}
