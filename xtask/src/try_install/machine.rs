//! A user's machine, which has the oldest glibc that urtick is packaged for.
//!
//! For this machine's processor it is a sandbox of bubblewrap's, in which no other glibc exists.
//! For the other processor it is qemu-user, which has no other glibc to find.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::conda;
use crate::dist::{Arch, Toolchain};
use crate::sdk::Sdk;

/// The setting that keeps urtick from a real CUPTI, which cannot work with the stand-in driver.
pub const NO_CUPTI: (&str, &str) = ("URTICK_CUPTI", "/nonexistent/libcupti.so");

pub struct Machine<'a> {
    toolchain: &'a Toolchain,
    bubblewrap: PathBuf,
    trial: &'a Path,
    home: PathBuf,
    /// The folder of `libcuda.so.1`.
    driver: &'a Path,
}

impl<'a> Machine<'a> {
    pub fn new(
        sdk: &Sdk,
        toolchain: &'a Toolchain,
        trial: &'a Path,
        driver: &'a Path,
    ) -> Result<Self> {
        let bubblewrap = sdk.root().join("bubblewrap");
        conda::install(&bubblewrap, &["bubblewrap"])?;
        let home = trial.join("home");
        fs::create_dir(&home)?;
        Ok(Self { toolchain, bubblewrap: bubblewrap.join("bin/bwrap"), trial, home, driver })
    }

    pub fn home(&self) -> &Path {
        &self.home
    }

    /// A command that runs a program on the machine. Spaces separate the `arguments`.
    pub fn command(&self, program: &Path, arguments: &str) -> Result<Command> {
        let mut command = if self.toolchain.arch == Arch::HOST {
            self.in_sandbox(program)?
        } else {
            self.toolchain.run_built(program, &[self.driver.to_owned()])?
        };
        command.args(arguments.split_whitespace()).current_dir(&self.home);
        command.env("HOME", &self.home).env_remove("XDG_CACHE_HOME").envs([NO_CUPTI]);
        Ok(command)
    }

    /// The sandbox has the trial's folder, glibc, libstdc++ and libgcc_s.
    fn in_sandbox(&self, program: &Path) -> Result<Command> {
        let sysroot = self.toolchain.sysroot();
        let gcc_libraries = self.toolchain.gcc_libraries()?;
        let mut sandbox = Command::new(&self.bubblewrap);
        sandbox.env_clear().args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
        sandbox.args(["--ro-bind", "/sys", "/sys"]);
        sandbox.arg("--ro-bind").arg(&sysroot).arg(&sysroot);
        for folder in ["/lib", "/lib64"] {
            sandbox.arg("--symlink").arg(sysroot.join("lib64")).arg(folder);
        }
        for name in ["libstdc++.so.6", "libgcc_s.so.1"] {
            sandbox.arg("--ro-bind").arg(gcc_libraries.join(name));
            sandbox.arg(Path::new("/usr/lib64").join(name));
        }
        sandbox.arg("--bind").arg(self.trial).arg(self.trial);
        sandbox.args(["--setenv", "LD_LIBRARY_PATH"]).arg(self.driver);
        sandbox.arg("--").arg(program);
        Ok(sandbox)
    }
}

/// Runs a command, which must succeed and print `expected` on either stream. Returns all it printed.
pub fn printed_by(command: &mut Command, expected: &str) -> Result<String> {
    let output = command.output()?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    ensure!(
        output.status.success() && printed.contains(expected),
        "{command:?} should succeed and print {expected:?}, but ended with {}:\n{printed}",
        output.status
    );
    Ok(printed)
}

/// Like [`printed_by`], and names the program and its arguments if all is well.
pub fn expect_output(command: &mut Command, expected: &str) -> Result<()> {
    printed_by(command, expected)?;
    let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    // The sandbox's own arguments end with the first `--`.
    let is_sandboxed = Path::new(command.get_program()).ends_with("bwrap");
    let first = words.iter().position(|word| is_sandboxed && word == "--").map_or(0, |end| end + 1);
    eprintln!("ok: {}", words[first..].join(" "));
    Ok(())
}
