//! Traces and the real tools around them: MPI launchers, Holistic Trace Analysis, Perfetto's schema
//! and a browser.
//!
//! `cargo xtask e2e` installs all but the browser and runs these tests. Otherwise they are skipped.

mod agreement;
mod browser;
#[path = "../common/mod.rs"]
mod common;
mod hta;
mod launchers;
mod page_traces;
mod perfetto;
#[allow(dead_code, reason = "only one of the back ends is used here")]
#[path = "../programs/mod.rs"]
mod programs;
mod scripts;
mod stepped_run;

use std::env;
use std::process::ExitCode;

use agreement::*;
use hta::*;
use perfetto::*;

fn main() -> ExitCode {
    launchers::join_mpi_if_rank();
    programs::serve_if_program();
    if env::var_os("URTICK_TEST_MPI").is_none() {
        return common::run(vec![common::skipped("real_tools", "MPI and HTA")]);
    }
    let tests = common::named![fn();
        two_ranks_are_reported_and_hta_agrees,
        hta_counts_libraries_work_and_no_host_time,
        hta_finds_the_steps_and_their_critical_paths,
        perfetto_has_both_ranks_with_flows_ranges_and_counters,
        streams_and_times_agree_among_all_outputs,
        every_export_has_the_line_that_began_a_range,
    ];
    let mut trials = launchers::trials();
    trials.extend(tests.into_iter().map(|(name, test)| common::trial(name, test)));
    trials.push(browser::trial());
    common::run(trials)
}
