//! The Perfetto export, decoded with Perfetto's published schema and not with our own types.
//!
//! Perfetto's trace processor is in no package registry that these tests install from.

use std::path::Path;

use serde_json::{Value, json};

use crate::common::{items, report, succeeds, urtick};
use crate::scripts::python;
use crate::stepped_run::{self, ALLOCATED_BYTES, LIBRARY_KERNEL, ORIGIN_NS, STEPS};

/// The slices and the counters of a trace's export, as `perfetto_decode.py` gives them.
pub fn decoded_export(trace: &Path) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    succeeds(urtick(0).args(["export", "--format", "perfetto", "-o"]).arg(file.path()).arg(trace));
    python("perfetto_decode.py", file.path())
}

/// The microseconds from the origin of the stepped run.
fn micros(time: &Value) -> u64 {
    (time.as_u64().unwrap() - ORIGIN_NS) / 1000
}

pub fn perfetto_has_both_ranks_with_flows_ranges_and_counters() {
    let dir = tempfile::tempdir().unwrap();
    let trace = dir.path().join("trace");
    stepped_run::write(&trace);
    let export = decoded_export(&trace);

    // The ranks have one process id, under which Perfetto would merge them.
    for (process, pid) in [("stepped (rank 0)", 4711), ("stepped (rank 1)", 5_000_001)] {
        let slices: Vec<&Value> = items(&export["slices"]).filter(|it| it["pid"] == pid).collect();
        assert!(slices.iter().all(|slice| slice["process"] == process));
        check_flows(&slices, &export);
        check_host_of_first_step(&slices);
        check_arguments(&slices);

        let counters = items(&export["counters"]).filter(|counter| counter["pid"] == pid);
        let counters: Value = counters
            .map(|it| json!([it["group"], it["track"], micros(&it["time"]), it["value"]]))
            .collect();
        let expected = json!([
            ["", "Memory: device 0", 200, ALLOCATED_BYTES as f64],
            ["device 0: GPU", "Power", 1000, 350.25],
            ["device 0: GPU", "Clock", 1000, 1980.0],
        ]);
        assert_eq!(counters, expected);
    }

    let waits = items(&export["slices"]).filter(|slice| slice["category"] == "wait");
    let blocked: u64 = waits.map(|wait| micros(&wait["end"]) - micros(&wait["start"])).sum();
    let report = report(&trace);
    let reported = items(&report["processes"]).map(|it| it["blocked_ns"].as_u64().unwrap());
    assert_eq!(blocked * 1000, reported.sum::<u64>());
}

/// Each command's arrow comes from its own call.
fn check_flows(slices: &[&Value], export: &Value) {
    let mut count = 0;
    for slice in slices.iter().filter(|slice| slice.get("flow_from").is_some()) {
        let call = &export["slices"][slice["flow_from"].as_u64().unwrap() as usize];
        let expected_start = match slice["name"].as_str().unwrap() {
            "first" => 10,
            "aside" => 20,
            "second" => 30,
            "last" => 700,
            _ => 710,
        };
        let step_start = micros(&slice["start"]) / 1000 * 1000;
        assert_eq!(micros(&call["start"]), step_start + expected_start);
        assert_eq!(call["pid"], slice["pid"]);
        count += 1;
    }
    assert_eq!(count, 5 * STEPS);
}

/// The calls touch and are not read in their order, and two ranges only overlap.
fn check_host_of_first_step(slices: &[&Value]) {
    let on_host = slices.iter().filter(|slice| slice["group"] == "");
    let in_step = on_host.filter(|slice| micros(&slice["start"]) / 1000 == 1);
    let found: Value = in_step
        .map(|it| {
            let (start, end) = (micros(&it["start"]) - 1000, micros(&it["end"]) - 1000);
            json!([it["track"], it["name"], start, end, it["depth"]])
        })
        .collect();
    let [ranges, calls, waits] = ["ranges", "calls", "waits"].map(|it| format!("thread 4712 {it}"));
    let expected = json!([
        [ranges, "step", 0, 900, 0],
        [ranges, "solve", 0, 545, 1],
        [calls, "Submit a kernel", 10, 20, 0],
        [calls, "Submit a kernel", 20, 30, 0],
        [calls, "Submit a kernel", 30, 40, 0],
        [waits, "Wait for events", 50, 540, 0],
        [ranges, "save", 542, 600, 0],
        [calls, "Submit a kernel", 700, 710, 0],
        [waits, "Blocking copy", 710, 800, 0],
        [calls, "Submit a copy", 710, 800, 0],
    ]);
    assert_eq!(found, expected);
}

fn check_arguments(slices: &[&Value]) {
    let first_with =
        |key: &str| &slices.iter().find(|slice| slice["args"].get(key).is_some()).unwrap()["args"];
    let kernel = json!({
        "kind": "kernel", "device": 0, "queue": 1,
        "grid": [8, 2, 1], "block": [64, 1, 1], "registers": 32, "local_memory": 0,
    });
    assert_eq!(*first_with("grid"), kernel);
    let copy = json!({"kind": "copy", "device": 0, "queue": 1, "bytes": 3000, "gb_per_s": 0.2});
    assert_eq!(*first_with("bytes"), copy);
    assert_eq!(first_with("origin")["full_name"], LIBRARY_KERNEL);
    assert_eq!(first_with("number")["commands"], 5);
}
