//! The release archive, and a trial of both ways to install.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::sdk::Sdk;
use crate::{examples, run, workspace};

const NAME: &str = concat!("urtick-", env!("CARGO_PKG_VERSION"), "-linux-x86_64");

/// Builds the checkout at `source` in `target`, and returns where its archive is.
pub fn archive(source: &Path, target: &Path, profile: &str) -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    run(cargo
        .current_dir(source)
        .args([
            "build",
            "--locked",
            "-p",
            "urtick",
            "-p",
            "urtick-conformance",
            "--profile",
            profile,
            "--target-dir",
        ])
        .arg(target))?;
    let (built, staging) =
        (target.join(if profile == "dev" { "debug" } else { profile }), tempfile::tempdir()?);
    let root = staging.path().join(NAME);
    ["bin", "completions"].iter().try_for_each(|folder| fs::create_dir_all(root.join(folder)))?;
    for program in ["urtick", "urtick-conformance"] {
        fs::copy(built.join(program), root.join("bin").join(program))?;
    }
    let urtick = || Command::new(root.join("bin/urtick"));
    ensure!(
        urtick().arg("install").arg(root.join("lib")).output()?.status.success(),
        "the libraries were not written"
    );
    for (shell, file) in [("bash", "urtick.bash"), ("zsh", "_urtick"), ("fish", "urtick.fish")] {
        fs::write(
            root.join("completions").join(file),
            urtick().args(["completions", shell]).output()?.stdout,
        )?;
    }
    run(Command::new("cp")
        .current_dir(source)
        .args(["-r", "README.md", "LICENSE-APACHE", "LICENSE-MIT", "docs"])
        .arg(&root))?;
    let archive = target.join(format!("{NAME}.tar.gz"));
    run(Command::new("tar")
        .args(["--owner=0", "--group=0", "-czf"])
        .arg(&archive)
        .arg("-C")
        .arg(staging.path())
        .arg(NAME))?;
    Ok(archive)
}

/// Installs the last commit both ways, removes the checkout and its build, and uses each result.
/// The builds are not optimised, which would only take longer.
pub fn try_out(sdk: &Sdk) -> Result<()> {
    let (place, program) = (
        tempfile::tempdir()?,
        examples::compile(sdk, "examples", examples::DEFAULT_ARCH)?.join("transfers"),
    );
    let [checkout, target, home] = ["checkout", "target", "home"].map(|it| place.path().join(it));
    run(Command::new("git").args(["clone", "--quiet"]).args([&workspace(), &checkout]))?;
    run(Command::new("git").current_dir(&checkout).args(["checkout", "--quiet", "-B", "trial"]))?;
    let url =
        format!("file://{}", checkout.to_str().context("the temporary folder has a plain name")?);
    let mut install = Command::new(env!("CARGO"));
    install.current_dir(place.path()).args([
        "install",
        "--locked",
        "--debug",
        "--git",
        &url,
        "urtick",
        "--target-dir",
    ]);
    run(install.arg(&target).arg("--root").arg(place.path().join("installed")))?;
    run(Command::new("tar")
        .arg("-xzf")
        .arg(archive(&checkout, &target, "dev")?)
        .arg("-C")
        .arg(place.path()))?;
    [&checkout, &target].into_iter().try_for_each(fs::remove_dir_all)?;
    fs::create_dir(&home)?;
    fs::copy(program, home.join("app"))?;

    let says = |file: &str, arguments: &str, expected: &str| {
        let mut command = Command::new(place.path().join(file));
        command.current_dir(&home).args(arguments.split(' ')).env_clear().env("HOME", &home);
        let output = command.env("LD_LIBRARY_PATH", sdk.oneapi().join("lib")).output()?;
        let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(
            output.status.success() && said.contains(expected),
            "{file} {arguments} says:\n{said}"
        );
        eprintln!("ok: {file} {arguments}");
        Ok(())
    };
    for root in ["installed", NAME] {
        says(&format!("{root}/bin/urtick"), "demo --backend host", "results are right")?;
        says(&format!("{root}/bin/urtick"), "run --backend host -- ./app", "Memcpy HtoD")?;
    }
    says(
        &format!("{NAME}/bin/urtick-conformance"),
        &format!("../{NAME}/lib/libur_adapter_native_cpu.so.0 -- usm::"),
        "test result: ok",
    )
}
