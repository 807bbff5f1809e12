//! A trial of each way to install: `cargo install`, the archive and the wheel.
//!
//! The last commit is installed into a folder, and the checkout and its build are removed before
//! anything is run. The builds are not optimised, which would only take longer.

mod machine;
mod start;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use self::machine::{Machine, expect_output};
use crate::command::{git, run};
use crate::dist::{Arch, Build, GLIBC, PROGRAMS, Profile, Staged, Toolchain};
use crate::sdk::Sdk;
use crate::workspace;

/// The name of the example's kernel, which a report on it has to show.
const KERNEL: &str = "Diffuse";
/// The setting that shortens the example, whose default suits a real GPU.
const FEW_STEPS: (&str, &str) = ("HEAT_STEPS", "100");

/// The prefixes that the trial has installed urtick under, and the folder of the stand-in driver.
struct Installed {
    /// `None` for a foreign processor, for which nobody would use `cargo install`.
    by_cargo: Option<PathBuf>,
    archive: PathBuf,
    wheel: PathBuf,
    wheel_file: PathBuf,
    driver: PathBuf,
}

impl Installed {
    /// The command of each installation.
    fn commands(&self) -> impl Iterator<Item = PathBuf> {
        let prefixes = self.by_cargo.iter().chain([&self.archive, &self.wheel]);
        prefixes.map(|prefix| prefix.join("bin/urtick"))
    }
}

pub fn try_each_way(sdk: &Sdk, arch: Arch) -> Result<()> {
    let toolchain = Toolchain::install(arch)?;
    // On the SDK's file system, the first steps' packages are only links to those in conda's cache.
    let trial = tempfile::tempdir_in(sdk.root())?;
    let installed = install_last_commit(sdk, &toolchain, trial.path())?;
    let machine = Machine::new(sdk, &toolchain, trial.path(), &installed.driver)?;

    let glibc = toolchain.sysroot().join("usr/bin/getconf");
    expect_output(&mut machine.command(&glibc, "GNU_LIBC_VERSION")?, GLIBC)?;
    for urtick in installed.commands() {
        for backend in ["host", "cuda"] {
            let arguments = format!("demo --backend {backend}");
            expect_output(&mut machine.command(&urtick, &arguments)?, "results are right")?;
        }
    }
    for prefix in [&installed.archive, &installed.wheel] {
        let page = fs::read_to_string(prefix.join("share/man/man1/urtick-run.1"))?;
        ensure!(page.contains(r"\-\-backend"), "urtick-run.1 lacks the flags:\n{page}");
    }
    try_conformance_suite(&machine, &installed)?;

    // oneAPI is packaged for x86-64 alone.
    if arch == Arch::X86_64 && arch == Arch::HOST {
        let example = start::follow_the_manual(machine.home(), &installed)?;
        try_sycl_program(sdk, &machine, &installed, &example)
    } else {
        eprintln!("skipped: the SYCL program, because there is no oneAPI that runs on {arch} here");
        Ok(())
    }
}

/// Leaves only the installations and the stand-in driver in `trial`.
fn install_last_commit(sdk: &Sdk, toolchain: &Toolchain, trial: &Path) -> Result<Installed> {
    let checkout = trial.join("checkout");
    let target = trial.join("target");
    run(git(trial).args(["clone", "--quiet"]).arg(workspace()).arg(&checkout))?;
    run(git(&checkout).args(["checkout", "--quiet", "-B", "trial"]))?;

    let build = Build { toolchain, checkout: &checkout, target: &target, profile: Profile::Dev };
    let by_cargo = (toolchain.arch == Arch::HOST).then(|| trial.join("by-cargo"));
    if let Some(prefix) = &by_cargo {
        install_with_cargo(&build, prefix)?;
    }

    let staged = build.stage()?;
    run(Command::new("tar").arg("-xzf").arg(staged.write_archive()?).arg("-C").arg(trial))?;
    let wheel = trial.join("python");
    let written = staged.write_wheel()?;
    let wheel_file = trial.join(written.strip_prefix(&target)?);
    fs::rename(written, &wheel_file)?;
    install_wheel(sdk, toolchain.arch, &staged, &wheel_file, &wheel)?;

    // Beside the programs, the stand-in gets the dependencies that they were compiled with.
    let built = build.compile(&[&PROGRAMS[..], &["urtick-standin-cuda"]].concat())?;
    let driver = trial.join("driver");
    fs::create_dir(&driver)?;
    fs::copy(built.join("liburtick_standin_cuda.so"), driver.join("libcuda.so.1"))?;

    fs::remove_dir_all(checkout)?;
    fs::remove_dir_all(target)?;
    Ok(Installed { by_cargo, archive: trial.join(staged.name()), wheel, wheel_file, driver })
}

/// With the packages' toolchain and target folder, the dependencies are compiled only once.
fn install_with_cargo(build: &Build, prefix: &Path) -> Result<()> {
    let checkout = build.checkout.to_str().context("the trial's folder has no UTF-8 name")?;
    run(build
        .toolchain
        .cargo(build.checkout, "install")
        .args(["--debug", "urtick", "--git", &format!("file://{checkout}")])
        .arg("--target-dir")
        .arg(build.target)
        .arg("--root")
        .arg(prefix))
}

/// Installs the wheel into a new virtual environment at `prefix`. A wheel for another processor can
/// only be installed into a plain folder.
fn install_wheel(
    sdk: &Sdk,
    arch: Arch,
    staged: &Staged,
    wheel: &Path,
    prefix: &Path,
) -> Result<()> {
    if arch == Arch::HOST {
        let mut venv = Command::new(sdk.python_interpreter());
        run(venv.args(["-m", "venv", "--without-pip"]).arg(prefix))?;
        run(&mut pip_install(sdk, &["--python".as_ref(), prefix.as_os_str()], wheel))
    } else {
        let mut pip = pip_install(sdk, &[], wheel);
        run(pip.args(["--no-deps", "--platform", &staged.platform_tag(), "--target"]).arg(prefix))
    }
}

/// `pip install` of a wheel, with pip's own `options` before the subcommand.
fn pip_install(sdk: &Sdk, options: &[&OsStr], wheel: &Path) -> Command {
    let mut pip = Command::new(sdk.python_interpreter());
    pip.args(["-m", "pip"]).args(options);
    pip.args(["install", "--quiet", "--no-index", "--root-user-action=ignore"]).arg(wheel);
    pip
}

/// Runs a part of the archive's suite on the archive's libraries.
fn try_conformance_suite(machine: &Machine, installed: &Installed) -> Result<()> {
    let suite = installed.archive.join("bin/urtick-conformance");
    for adapter in ["libur_adapter_native_cpu.so.0", "libur_adapter_cuda.so.0"] {
        let mut command = machine.command(&suite, "")?;
        command.arg(installed.archive.join("lib").join(adapter)).args(["--", "usm::"]);
        expect_output(&mut command, "test result: ok")?;
    }
    Ok(())
}

/// Profiles the example with each installation, and runs it without `urtick run` once the wheel is
/// installed beside its oneAPI.
fn try_sycl_program(
    sdk: &Sdk,
    machine: &Machine,
    installed: &Installed,
    example: &Path,
) -> Result<()> {
    for urtick in installed.commands() {
        let mut command = machine.command(&urtick, "run --")?;
        expect_output(command.arg(example).envs([FEW_STEPS]), KERNEL)?;
    }

    // Nothing tells the loader of the adapters but that they lie beside it.
    let oneapi = machine.home().join(start::ONEAPI_PREFIX);
    run(pip_install(sdk, &[], &installed.wheel_file).arg("--prefix").arg(oneapi))?;
    expect_output(machine.command(example, "")?.envs([FEW_STEPS]), "Stand-in GPU")
}
