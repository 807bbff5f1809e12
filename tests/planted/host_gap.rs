//! The host code that `host_gap.cpp` keeps the device waiting for.

use serde_json::Value;

use crate::common::{self, assert_contains, named, succeeds};

fn a_host_gap_is_the_first_finding_with_its_lines_and_its_size() {
    let dir = tempfile::tempdir_in(common::scratch()).unwrap();
    let trace = dir.path().join("trace");

    let printed = succeeds(&mut super::traced(&super::program("host_gap"), &trace));

    let measured: Vec<u64> =
        printed.stdout.split_whitespace().map(|nanos| nanos.parse().unwrap()).collect();
    let (steps, &[main_ns]) = measured.as_chunks::<2>() else { panic!("{measured:?}") };
    let work_ns: u64 = steps.iter().map(|[work_ns, _]| work_ns).sum();
    let steps_ns: u64 = steps.iter().map(|[_, step_ns]| step_ns).sum();

    let report = common::report(&trace);
    let [before, after] =
        ["before", "after"].map(|mark| common::marked_line("planted/host_gap.cpp", mark));
    let place = format!("host_gap.cpp:{before} to host_gap.cpp:{after}");
    let at_place = |list: &str| -> &Value {
        let found = common::items(&report[list]).find(|item| item["place"] == place);
        found.unwrap_or_else(|| panic!("{report:#}"))
    };
    let (gap, finding) = (at_place("gaps"), at_place("findings"));
    assert_eq!(finding["kind"], "host-gap");
    assert_eq!((&gap["after"]["site"]["line"], &gap["count"]), (&after.into(), &5.into()));

    let within_5_percent = 0.95 * work_ns as f64..1.05 * steps_ns as f64;
    let saving_ns = finding["saving_ns"].as_f64().unwrap();
    assert!(within_5_percent.contains(&saving_ns), "{measured:?} {finding:#}");

    // Only the fourth step is as long as the longest work, unless the machine held another up.
    let [_, longest_gaps_step_ns] = steps[gap["max_number"].as_u64().unwrap() as usize - 1];
    assert!(steps.iter().all(|&[work_ns, _]| work_ns <= longest_gaps_step_ns), "{gap:#}");

    // Nothing else can have cost more, if all else took less than the finding saves.
    if ((main_ns - work_ns) as f64) < saving_ns {
        assert_eq!((&report["gaps"][0], &report["findings"][0]), (gap, finding));
        assert_contains(&printed.stderr, &place);
    } else {
        println!("skipped the check of the order: the machine held the program up, {measured:?}");
    }
}

pub fn tests() -> Vec<(&'static str, fn())> {
    named![fn(); a_host_gap_is_the_first_finding_with_its_lines_and_its_size]
}
