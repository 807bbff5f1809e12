//! `urtick doctor`: checks the machine, and says what to do about each thing that is amiss.
//!
//! Each section of the output has a module, whose `check` returns that section's diagnoses.

mod adapters;
mod clocks;
mod drivers;
mod oneapi;
mod program;
mod timers;

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, ensure};

/// The result of one check.
enum Diagnosis {
    /// All is well.
    Good { text: String },
    /// Something is worth knowing, but SYCL programs can run.
    Note { text: String, advice: String },
    /// A note that leaves open whether the program will run.
    Doubt { text: String, advice: String },
    /// SYCL programs cannot run on urtick until this is mended.
    Problem { text: String, advice: String },
}

impl Diagnosis {
    fn good(text: impl Into<String>) -> Self {
        Self::Good { text: text.into() }
    }

    fn note(text: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Note { text: text.into(), advice: advice.into() }
    }

    fn doubt(text: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Doubt { text: text.into(), advice: advice.into() }
    }

    fn problem(text: impl Into<String>, advice: impl Into<String>) -> Self {
        Self::Problem { text: text.into(), advice: advice.into() }
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Good { text } => writeln!(out, "  ok       {text}"),
            Self::Note { text, advice } | Self::Doubt { text, advice } => {
                writeln!(out, "  note     {text}\n           {advice}")
            }
            Self::Problem { text, advice } => {
                writeln!(out, "  PROBLEM  {text}\n           {advice}")
            }
        }
    }
}

/// Prints every diagnosis, and fails if any of them is a problem.
pub fn run(program: Option<&Path>, out: &mut impl Write) -> Result<()> {
    let library_folders = oneapi::library_folders();
    // A program has its own oneAPI, so the machine's others do not matter to it.
    let runtime = match program {
        Some(program) => ("Program", program::check(program)?),
        None => ("oneAPI", oneapi::check(&library_folders)),
    };
    let sections = [
        ("Drivers", drivers::check()),
        runtime,
        ("Adapters", adapters::check(&library_folders)),
        ("Clocks", clocks::check()),
        ("Timers", timers::check()),
    ];

    let mut problems = 0;
    let mut is_in_doubt = false;
    for (title, diagnoses) in sections {
        if !diagnoses.is_empty() {
            writeln!(out, "{title}")?;
        }
        for diagnosis in diagnoses {
            diagnosis.write(out)?;
            match diagnosis {
                Diagnosis::Problem { .. } => problems += 1,
                Diagnosis::Doubt { .. } => is_in_doubt = true,
                Diagnosis::Good { .. } | Diagnosis::Note { .. } => {}
            }
        }
    }
    let subject = program.map_or("SYCL programs".into(), |program| format!("{program:?}"));
    ensure!(problems == 0, "{problems} of these will keep {subject} from running on urtick");
    if is_in_doubt {
        writeln!(out, "\n{subject} may run on urtick, but the notes say what is not certain.")?;
    } else if program.is_some() {
        writeln!(out, "\n{subject} will run on urtick.")?;
    }
    Ok(())
}
