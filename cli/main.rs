//! The `urtick` command.

#![forbid(unsafe_code)]

mod backend;
mod cache;
mod capture;
mod demo;
mod devices;
mod doctor;
mod libraries;
mod report;
mod run;
mod stdout;
mod supervise;
mod text;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use clap::{CommandFactory, Parser};

use backend::Backend;

/// Runs SYCL programs on adapters whose event profiling is exact and cheap
#[derive(Parser)]
#[command(name = "urtick", version)]
enum Action {
    /// List each back end's devices, or say why it has none
    Devices,
    /// Check the drivers, oneAPI, other adapters and the clocks, and say what to do about each
    Doctor,
    /// Run and time some copies, kernels and tags
    Demo {
        /// The back end to use [default: the first that has a device]
        #[arg(long, ignore_case = true)]
        backend: Option<Backend>,
    },
    /// Run an unchanged SYCL program on urtick's adapters, trace it, and report where its time went
    Run {
        /// Give the program only this back end [default: all but the host]
        #[arg(long, ignore_case = true)]
        backend: Option<Backend>,
        #[command(flatten)]
        wanted: capture::Wanted,
        /// The program to run, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Say where the time of a traced run went
    Report {
        /// The folder of a run, or trace files
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Print JSON, for scripts
        #[arg(long)]
        json: bool,
        /// Also write a page with a timeline and charts
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Write a trace in another format
    Export {
        /// The folder of a run, or trace files
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The format
        #[arg(long, ignore_case = true)]
        format: report::Format,
        /// The folder for kineto, or the file for csv, where - is the standard output
        #[arg(short, long)]
        output: PathBuf,
    },
    /// Print completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write the adapter libraries into a folder
    Install {
        /// The folder, which is created if need be
        dir: PathBuf,
    },
}

fn main() -> ExitCode {
    if let [_, first, unblock, program, arguments @ ..] = &*Vec::from_iter(std::env::args_os())
        && first == supervise::CHILD
    {
        return match supervise::become_child(&unblock.to_string_lossy()) {
            Ok(()) => run::exec(Command::new(program).args(arguments)),
            Err(cause) => complain(&cause, 125),
        };
    }
    let out = &mut io::LineWriter::new(stdout::Stdout);
    let outcome = match Action::parse() {
        Action::Devices => devices::list(out),
        Action::Demo { backend } => demo::run(backend, out),
        Action::Install { dir } => libraries::install(&dir, out),
        Action::Report { paths, json, html } => report::report(&paths, json, html.as_deref(), out),
        Action::Export { paths, format, output } => report::export(&paths, format, &output),
        Action::Run { backend, wanted, command } => return run::run(backend, wanted, &command),
        Action::Doctor => doctor::run(out),
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Action::command(), "urtick", &mut script);
            out.write_all(&script).map_err(Into::into)
        }
    };
    outcome.map_or_else(|cause| complain(&cause, 1), |()| ExitCode::SUCCESS)
}

fn complain(cause: &anyhow::Error, status: u8) -> ExitCode {
    let _ = writeln!(io::stderr(), "urtick: {cause:#}");
    ExitCode::from(status)
}
