//! Programs that call an adapter through its C ABI. A test runs one as a process of its own, by
//! starting the test program again with the program's name in the environment.

mod backend;
mod errors;
mod exits;
mod faults;
mod health;
mod hip_signals;
mod idle;
mod phases;
mod traced;

use std::time::Duration;
use std::{env, process};

use urtick_conformance::api;

use crate::common::named_release;
pub use backend::Backend;

/// Holds the program's name and its argument, with a space between them.
const PROGRAM_VARIABLE: &str = "URTICK_TEST_PROGRAM";
/// Holds the adapter's path.
const ADAPTER_VARIABLE: &str = "URTICK_TEST_ADAPTER";

/// If this process was started as one of the programs, runs that program and exits.
pub fn serve_if_program() {
    let Ok(program) = env::var(PROGRAM_VARIABLE) else { return };
    let words: Vec<_> = program.split(' ').collect();
    if words == ["exit", "releasing-last"] {
        exits::release_after_the_adapters_exit_handler();
    }
    api::load(&env::var_os(ADAPTER_VARIABLE).unwrap(), named_release()).unwrap();
    match words[..] {
        ["mixed"] => traced::mixed(),
        ["graph"] => traced::graph(),
        ["captured-graph"] => traced::captured_graph(),
        ["health"] => health::print_answers(),
        ["ticks", count] => traced::ticks(count.parse().unwrap()),
        ["stalls-after", count] => traced::stalls_after(count.parse().unwrap()),
        ["never-waits"] => traced::never_waits(),
        ["exit", way] => exits::exit(way),
        ["refused-launches", count] => errors::refused_launches(count.parse().unwrap()),
        ["fault", way] => errors::fault(way),
        ["local-memory", bytes] => errors::local_memory(bytes.parse().unwrap()),
        ["map-for-two"] => errors::map_for_two_devices(),
        ["phases"] => phases::phases(),
        ["idle"] => idle::idle(),
        ["never-finishes"] => hip_signals::never_finishes(),
        ["faults"] => faults::fail_each_call_in_turn(),
        ["capture-faults"] => faults::fail_each_call_of_a_capture(),
        ["fault-at-start", calls] => faults::fail_a_call_from_the_start(calls.parse().unwrap()),
        ["soak", commands] => soak(commands.parse().unwrap()),
        _ => panic!("there is no program {program:?}"),
    }
    process::exit(0);
}

fn soak(commands: u64) {
    let outcome = urtick_bench::soak::run(commands, Duration::ZERO).unwrap();
    // The host back end has no driver whose objects could be counted.
    if let Some([most_objects, objects_left]) = outcome.objects {
        assert!(most_objects < 20_000, "{outcome}");
        // With activity records, the poller may have held a few when the first count was taken.
        let may_have_records = match env::var("URTICK_TIMER").as_deref() {
            Ok("markers") => false,
            Ok("activity") => true,
            _ => env::var_os("URTICK_TRACE").is_some(),
        };
        assert!(objects_left == 0 || (may_have_records && objects_left < 0), "{outcome}");
    }
}
