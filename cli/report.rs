//! `urtick report`: says where the time of a traced run went, as text, as JSON or as a page. The doc
//! comments of the flags are the text of `--help`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use urtick_trace::export::html;
use urtick_trace::report::FullReport;

use crate::filter::FilterFlags;
use crate::output;
use crate::progress::with_progress_bar;
use crate::text::{self, Detail};

#[derive(Args)]
pub struct ReportFlags {
    /// The folder of a run, or trace files
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print every table and note, and not only a screen of the main ones
    #[arg(long)]
    all: bool,
    /// Print JSON, for scripts
    #[arg(long)]
    json: bool,
    /// Also write a page with a timeline and charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also list each kernel's whole name, and all the places that launched it
    #[arg(long)]
    full_names: bool,
    #[command(flatten)]
    filter: FilterFlags,
}

pub fn run(flags: &ReportFlags, out: &mut impl Write) -> Result<()> {
    let run = &flags.filter.open(&flags.paths)?;
    let page_path = flags.html.as_deref();
    let report = with_progress_bar(run, |progress| match page_path {
        Some(path) => output::write_file(run, path, |file| html::write_full(run, progress, file)),
        None => Ok(FullReport::of(run, progress)?),
    })?;

    // Anything more on the standard output would become part of the page.
    if page_path.is_some_and(output::is_stdout) {
        return Ok(());
    }
    if flags.json {
        writeln!(out, "{}", serde_json::to_string_pretty(&report)?)?;
        return Ok(());
    }
    let detail = if flags.all { Detail::All } else { Detail::Brief };
    text::write_report(&report, detail, text::width_of(io::stdout()), &mut *out)?;
    if flags.full_names {
        text::write_full_names(&report, &mut *out)?;
    }
    if let Some(path) = page_path {
        writeln!(out, "\nwrote {path:?}")?;
    }
    Ok(())
}
