//! The `urtick` command. [`args`] defines the command line, and each subcommand has a module.

#![forbid(unsafe_code)]

mod args;
mod backend;
mod cache;
mod demo;
mod devices;
mod diff;
mod doctor;
mod exit;
mod export;
mod filter;
mod install;
mod libraries;
mod manual;
mod output;
mod program;
mod progress;
mod report;
mod run;
mod signals;
mod staging;
mod text;

use std::io::{LineWriter, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use args::Action;

/// The source that `urtick example` prints.
const EXAMPLE: &[u8] = include_bytes!("../examples/start/heat.cpp");

fn main() -> ExitCode {
    // `urtick run` starts this executable again, with arguments that are not for the user.
    if let Some(status) = run::serve_if_child() {
        return status;
    }

    let out = &mut LineWriter::new(output::Stdout);
    let outcome = match Action::parse() {
        Action::Run { backend, trace_flags, command } => {
            // The exit status is the program's own.
            return run::run(backend, trace_flags, &command);
        }
        Action::Report(flags) => report::run(&flags, out),
        Action::Diff(flags) => return diff::run(&flags),
        Action::Export { paths, format, output, steps, filter } => {
            filter.open(&paths).and_then(|run| export::run(&run, format, &steps, &output))
        }
        Action::Devices => devices::run(out),
        Action::Doctor { program } => doctor::run(program.as_deref(), out),
        Action::Demo { backend } => demo::run(backend, out),
        Action::Install { dir } => install::run(&dir, out),
        Action::Example => out.write_all(EXAMPLE).map_err(Into::into),
        Action::Man { dir } => manual::run(&dir, out),
        Action::Completions { shell } => write_completions(shell, out),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => exit::fail(&error, exit::FAILURE),
    }
}

fn write_completions(shell: Shell, out: &mut impl Write) -> Result<()> {
    // `generate` panics if a write fails, so it is given a buffer.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Action::command(), "urtick", &mut script);
    out.write_all(&script)?;
    Ok(())
}
