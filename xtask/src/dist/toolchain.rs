//! The compilers that build for glibc 2.28 on either processor, from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs};

use anyhow::{Result, ensure};
use clap::ValueEnum;

use crate::command::{cargo, output_of};
use crate::conda;
use crate::sdk::cache_folder;

/// The oldest glibc that the archive and the wheel run on. RHEL 8 has it.
pub const GLIBC: &str = "2.28";

/// The Rust of conda-forge's that builds for the other processor, unless `rustup target add` has
/// given this Rust the standard library for that.
const CROSS_RUST: &str = "1.94";

/// A processor that urtick is packaged for.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Arch {
    #[value(name = "x86_64", aliases = ["x86-64", "amd64"])]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
}

impl Arch {
    /// This machine's processor.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// The target's name for Rust.
    pub fn target(self) -> String {
        format!("{self}-unknown-linux-gnu")
    }

    /// The target's name for conda-forge's GCC.
    fn gcc_target(self) -> String {
        format!("{self}-conda-linux-gnu")
    }

    /// The target's name in conda-forge's packages.
    fn conda_platform(self) -> &'static str {
        match self {
            Self::X86_64 => "linux-64",
            Self::Aarch64 => "linux-aarch64",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// GCC and glibc for one processor. For another than this machine's, there is also qemu.
pub struct Toolchain {
    pub arch: Arch,
    gcc: PathBuf,
    /// The prefix of another Rust, if this one cannot build for the processor.
    rust: Option<PathBuf>,
    /// The program that emulates a foreign processor.
    qemu: Option<PathBuf>,
}

impl Toolchain {
    /// Installs whatever is missing, beside the SDK's tools.
    pub fn install(arch: Arch) -> Result<Self> {
        let cache = cache_folder()?;
        let platform = arch.conda_platform();
        let gcc = cache.join(format!("gcc-{arch}"));
        let compiler = format!("gxx_impl_{platform}=14");
        conda::install(&gcc, &[&compiler, &format!("sysroot_{platform}={GLIBC}")])?;

        let rust =
            if has_standard_library(arch)? { None } else { Some(install_rust(&cache, arch)?) };
        let qemu = if arch == Arch::HOST { None } else { Some(install_qemu(&cache, arch)?) };
        let toolchain = Self { arch, gcc, rust, qemu };

        // conda-forge's `specs` file would write the prefix into every program's run path.
        let specs = toolchain.gcc_libraries()?.join("specs");
        if specs.exists() {
            fs::remove_file(specs)?;
        }
        Ok(toolchain)
    }

    /// A subcommand of cargo that builds with these tools, to be run in `folder`.
    pub fn cargo(&self, folder: &Path, subcommand: &str) -> Command {
        let mut command = match &self.rust {
            None => cargo(folder),
            Some(rust) => {
                let mut command = Command::new(rust.join("bin/cargo"));
                command.current_dir(folder).env("RUSTC", rust.join("bin/rustc"));
                command
            }
        };
        let target = self.arch.target();
        command.args([subcommand, "--locked", "--target", &target]);
        if self.rust.is_some() {
            command.arg("--ignore-rust-version");
        }

        // Unlike flags, variables also reach the cargo that `build.rs` runs for the adapters.
        let suffix = target.replace('-', "_");
        command
            .env(format!("CARGO_TARGET_{}_LINKER", suffix.to_uppercase()), self.tool("gcc"))
            .env(format!("CC_{suffix}"), self.tool("gcc"))
            .env(format!("CXX_{suffix}"), self.tool("g++"))
            .env(format!("AR_{suffix}"), self.tool("ar"));
        command
    }

    /// A command that runs a program that these tools have built. One for a foreign processor runs
    /// under qemu, as do the programs that it starts, and finds `more_libraries` too.
    pub fn run_built(&self, program: &Path, more_libraries: &[PathBuf]) -> Result<Command> {
        let Some(qemu) = &self.qemu else { return Ok(Command::new(program)) };
        let library_path = [more_libraries, &[self.gcc_libraries()?]].concat();
        let mut command = Command::new(qemu);
        command
            .arg(program)
            .env("QEMU_EXECVE", qemu)
            .env("QEMU_LD_PREFIX", self.sysroot())
            .env("LD_LIBRARY_PATH", env::join_paths(library_path)?);
        Ok(command)
    }

    /// One of GCC's or binutils' programs, such as `readelf`.
    pub fn tool(&self, name: &str) -> PathBuf {
        self.gcc.join(format!("bin/{}-{name}", self.arch.gcc_target()))
    }

    /// A root folder with nothing but glibc.
    pub fn sysroot(&self) -> PathBuf {
        self.gcc.join(self.arch.gcc_target()).join("sysroot")
    }

    /// The folder of libstdc++ and libgcc_s, which is named after GCC's full version.
    pub fn gcc_libraries(&self) -> Result<PathBuf> {
        let versions = self.gcc.join("lib/gcc").join(self.arch.gcc_target());
        let mut folders = fs::read_dir(&versions)?.collect::<Result<Vec<_>, _>>()?;
        ensure!(folders.len() == 1, "{} should hold one version of GCC", versions.display());
        Ok(folders.remove(0).path())
    }
}

fn has_standard_library(arch: Arch) -> Result<bool> {
    let mut rustc = Command::new("rustc");
    let folder = output_of(rustc.args(["--print", "target-libdir", "--target", &arch.target()]))?;
    Ok(Path::new(folder.trim_end()).exists())
}

/// Returns the prefix.
fn install_rust(cache: &Path, arch: Arch) -> Result<PathBuf> {
    let prefix = cache.join(format!("rust-{arch}"));
    let compiler = format!("rust={CROSS_RUST}");
    let [host_std, target_std] =
        [Arch::HOST, arch].map(|arch| format!("rust-std-{}={CROSS_RUST}", arch.target()));
    conda::install(&prefix, &["--no-deps", &compiler, &host_std, &target_std])?;
    Ok(prefix)
}

/// Returns the program. Plain qemu-user could not start a program's children, unless the kernel
/// were set up for it.
fn install_qemu(cache: &Path, arch: Arch) -> Result<PathBuf> {
    let prefix = cache.join(format!("qemu-{arch}"));
    conda::install(&prefix, &[&format!("qemu-execve-{arch}=10")])?;
    Ok(prefix.join(format!("bin/qemu-execve-{arch}")))
}
