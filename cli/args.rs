//! The command line. The doc comments in this file are the text of `--help`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Parser, ValueEnum};
use nix::sys::signal::Signal;
use urtick_trace::options::{Choice, parse_time};
use urtick_trace::process::RankSet;
use urtick_trace::range::Selector;
use urtick_trace::{Clock, FullLevel, Timer};

use crate::backend::BackendChoice;
use crate::diff::DiffFlags;
use crate::export::StepFlags;
use crate::filter::FilterFlags;
use crate::report::ReportFlags;

/// The end of `--help` and of the manual page.
const FIRST_STEPS: &str = "To begin, `urtick doctor ./app` says whether a SYCL program will run,\n\
    and `urtick run -- ./app` runs it and prints the report.\n\n\
    The manual starts at README.md, which is at the top of the source and of the archive,\n\
    and in share/doc/urtick of the environment that has the wheel.";

// The first line of `--help` and of the manual page is the package's description.
#[derive(Parser)]
#[command(name = "urtick", version, about, after_help = FIRST_STEPS)]
pub enum Action {
    /// List each back end's devices, or say why it has none
    Devices,
    /// Check the drivers, oneAPI, other adapters, the clocks and the timers, and say what to do about each
    Doctor {
        /// Also say whether this SYCL program or library will run, without starting it
        program: Option<PathBuf>,
    },
    /// Run and time some copies, kernels and tags
    Demo {
        /// The back end to use [default: the first that has a device]
        #[arg(long, ignore_case = true)]
        backend: Option<BackendChoice>,
    },
    /// Run an unchanged SYCL program on urtick's adapters, trace it, and report where its time went
    Run {
        /// Give the program only this back end [default: all but the host]
        #[arg(long, ignore_case = true)]
        backend: Option<BackendChoice>,
        #[command(flatten)]
        trace_flags: TraceFlags,
        /// The program to run, and its arguments
        #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
        command: Vec<OsString>,
    },
    /// Say where the time of a traced run went
    Report(ReportFlags),
    /// Say what changed between runs, and fail on a regression
    Diff(DiffFlags),
    /// Write a trace in another format
    Export {
        /// The folder of a run, or trace files
        #[arg(required = true, value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// The format
        #[arg(long, ignore_case = true)]
        format: ExportFormat,
        /// The folder for kineto, or else the file, where - is the standard output
        #[arg(short, long)]
        output: PathBuf,
        #[command(flatten)]
        steps: StepFlags,
        #[command(flatten)]
        filter: FilterFlags,
    },
    /// Print the source of a small SYCL program to try urtick on
    Example,
    /// Write the manual pages into a folder
    Man {
        /// The folder, such as ~/.local/share/man/man1, which is created if need be
        dir: PathBuf,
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

/// The flags of `urtick run` that set up the timer and the trace. Each overrides an environment variable.
#[derive(Args)]
pub struct TraceFlags {
    /// How much to trace. A summary keeps only totals, for long jobs [default: fine]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = choice_parser::<FullLevel>())]
    pub trace: Option<FullLevel>,
    /// Where times on the device come from: markers on the stream, or the device's own activity
    /// records, which are exact on a shared GPU and show libraries' work [default: auto]
    #[arg(long, ignore_case = true, value_parser = choice_parser::<Timer>())]
    pub timer: Option<Timer>,
    /// The folder for the trace [default: a new urtick-trace-N]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Trace only these ranks of a job, such as 0,4-7. The others run untraced [default: all]
    #[arg(long, value_name = "RANKS", value_parser = RankSet::parse, allow_negative_numbers = true)]
    pub ranks: Option<RankSet>,
    /// The trace's clock [default: monotonic]
    #[arg(long, ignore_case = true, value_parser = choice_parser::<Clock>())]
    pub clock: Option<Clock>,
    /// Begin the capture this long after the program first uses SYCL, such as 2s or 500ms
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub delay: Option<Duration>,
    /// End the capture this long after it began
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    pub duration: Option<Duration>,
    /// Capture only within the ranges of this name, or within some of them, as in step#7 or step#7-9
    #[arg(long, value_name = "NAME", value_parser = Selector::parse)]
    #[arg(conflicts_with_all = ["delay", "duration", "capture_signal", "no_ranges"])]
    pub capture_range: Option<Selector>,
    /// Start and stop the capture each time that urtick gets this signal: USR1 or USR2
    #[arg(long, value_name = "SIGNAL", value_parser = parse_signal)]
    #[arg(conflicts_with_all = ["delay", "duration"])]
    pub capture_signal: Option<Signal>,
    /// Do not record the program's NVTX, Kokkos, ITT and roctx ranges
    #[arg(long)]
    pub no_ranges: bool,
}

/// The formats of `urtick export`.
#[derive(Clone, Copy, ValueEnum)]
pub enum ExportFormat {
    /// One file with all processes, for ui.perfetto.dev and its SQL
    Perfetto,
    /// A Chrome JSON file for each process, for Holistic Trace Analysis
    Kineto,
    /// A row for each command
    Csv,
    /// CSV with a row for each allocation and each free
    Memory,
    /// CSV with a row for each range
    Ranges,
    /// CSV with a row for each reading of a device's power and clock
    Sensors,
}

/// A parser for a [`Choice`], which also tells the help and the completions of the valid names.
pub fn choice_parser<T: Choice + Send + Sync>() -> impl TypedValueParser<Value = T> {
    let names = T::ALL.iter().map(|&(_, name)| name);
    PossibleValuesParser::new(names).try_map(|name| T::parse(&name))
}

/// Parses the name of a signal that is the user's to define, with or without `SIG`.
fn parse_signal(text: &str) -> Result<Signal, &'static str> {
    match text.trim().to_ascii_uppercase().trim_start_matches("SIG") {
        "USR1" => Ok(Signal::SIGUSR1),
        "USR2" => Ok(Signal::SIGUSR2),
        _ => Err("use USR1 or USR2"),
    }
}
