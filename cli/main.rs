//! The `urtick` command.

#![forbid(unsafe_code)]

mod backend;
mod demo;
mod devices;
mod libraries;
mod run;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

use backend::Backend;

/// Runs SYCL programs on adapters whose event profiling is exact and cheap
#[derive(Parser)]
#[command(name = "urtick", version)]
enum Action {
    /// List each back end's devices, or say why it has none
    Devices,
    /// Run and time some copies, kernels and tags
    Demo {
        /// The back end to use [default: the first that has a device]
        #[arg(long)]
        backend: Option<Backend>,
    },
    /// Run an unchanged SYCL program on urtick's adapters
    Run {
        /// Give the program only this back end [default: all but the host]
        #[arg(long)]
        backend: Option<Backend>,
        /// The program to run, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Write the adapter libraries into a folder
    Install {
        /// The folder, which is created if need be
        dir: PathBuf,
    },
}

fn main() -> ExitCode {
    let out = &mut io::stdout().lock();
    let outcome = match Action::parse() {
        Action::Devices => devices::list(out),
        Action::Demo { backend } => demo::run(backend, out),
        Action::Install { dir } => libraries::install(&dir, out),
        Action::Run { backend, command } => {
            let (status, cause) = run::exec(backend, &command[0], &command[1..]);
            return complain(&cause, status);
        }
    };
    match outcome {
        Err(cause) if !is_closed_pipe(&cause) => complain(&cause, 1),
        _ => ExitCode::SUCCESS,
    }
}

fn complain(cause: &anyhow::Error, status: u8) -> ExitCode {
    let _ = writeln!(io::stderr(), "urtick: {cause:#}");
    ExitCode::from(status)
}

/// A reader such as `head` has seen enough.
fn is_closed_pipe(cause: &anyhow::Error) -> bool {
    cause.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}
