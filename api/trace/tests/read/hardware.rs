//! Kernels' occupancy, and devices' power and clocks.

use serde_json::json;
use urtick_trace::fact::{Fact, HardwareFact, Reading, Throttle};
use urtick_trace::read::{Entry, Limit};
use urtick_trace::record::{Device, Kernel, Record, WaitKind, Work};
use urtick_trace::report::{FullFinding, FullReport, Resources};

use crate::facts::{US, blocked, foreign, full_report, interval, recorded, trace_with};
use crate::support::{Exports, place};

/// The tests' GPU, which comes after the nameless device that every test's trace has.
const GPU: u32 = 1;
const UNITS: u32 = 100;
const MANY_GROUPS: u32 = 100_000;

fn launch(groups: u32, size: u32, registers: u32, local_memory: u32) -> Work {
    let (grid, block) = ([groups, 1, 1], [size, 1, 1]);
    Work::Kernel(Kernel { name: 0, grid, block, registers, local_memory })
}

fn hardware(fact: HardwareFact) -> Entry {
    Entry::Fact(Fact::Hardware(fact))
}

fn device(name: &str) -> Entry {
    let device = Device { name: name.into(), compute_units: UNITS, ..Device::default() };
    Entry::Record(Record::Device(Box::new(device)))
}

/// A GPU that runs `work` for 10 ms, while the host waits for that long if it `is_awaited`.
fn run_on(architecture: &str, work: Work, is_awaited: bool) -> Vec<Entry> {
    let mut place = place(1, 1);
    place.track.device = GPU;
    let mut entries = vec![
        device("GPU"),
        hardware(HardwareFact::Architecture(GPU, architecture.into())),
        hardware(HardwareFact::PrivateMemory(0, 48)),
        recorded(work, place, 0..10_000),
    ];
    entries.extend(is_awaited.then(|| blocked(WaitKind::Queue, 0..10_000, &[place])));
    entries
}

fn resources(architecture: &str, work: Work) -> Resources {
    full_report(&run_on(architecture, work, true)).kernels[0].resources.clone().unwrap()
}

fn finding(report: &FullReport, kind: &str) -> Option<FullFinding> {
    report.findings.iter().find(|finding| finding.kind == kind).cloned()
}

/// The numbers of groups are the answers of the occupancy calculator of CUDA 13.0.
#[test]
fn nvidias_occupancy_is_that_of_its_own_calculator() {
    let launches = [
        (32, 256, 0),
        (33, 256, 0),
        (168, 128, 0),
        (16, 32, 0),
        (16, 768, 0),
        (32, 128, 49152),
        (72, 96, 6300),
    ];
    for (architecture, warps, groups_per_unit) in [
        ("7.0", 64, [8, 6, 3, 32, 2, 2, 9]),
        ("7.5", 32, [4, 4, 3, 16, 1, 1, 9]),
        ("8.0", 64, [8, 6, 3, 32, 2, 3, 9]),
        ("8.6", 48, [6, 6, 3, 16, 2, 2, 9]),
        ("9.0", 64, [8, 6, 3, 32, 2, 4, 9]),
        ("12.0", 48, [6, 6, 3, 24, 2, 2, 9]),
    ] {
        for ((registers, size, local), groups) in launches.into_iter().zip(groups_per_unit) {
            let actual = resources(architecture, launch(MANY_GROUPS, size, registers, local));
            let expected = (groups * size / 32) as f32 / warps as f32;
            assert_eq!(actual.occupancy, Some(expected), "{architecture} {actual:?}");
        }
    }
}

/// The numbers of groups are from `cuOccupancyMaxActiveBlocksPerMultiprocessor`, on both sides of steps.
#[test]
fn an_h100s_occupancy_is_that_of_its_driver() {
    for (registers, local, size, groups) in [
        (10, 6272, 32, 32),
        (10, 6273, 32, 31),
        (10, 6273, 33, 31),
        (10, 57344, 128, 4),
        (10, 57345, 128, 3),
        (10, 115712, 64, 2),
        (10, 115713, 64, 1),
        (72, 6273, 32, 28),
        (204, 0, 160, 1),
        (254, 0, 96, 2),
    ] {
        let actual = resources("9.0", launch(MANY_GROUPS, size, registers, local));
        let expected = (groups * size.div_ceil(32)) as f32 / 64.0;
        assert_eq!(actual.occupancy, Some(expected), "{actual:?}");
    }
}

#[test]
fn the_limit_is_named() {
    for (architecture, size, registers, local, occupancy, limit) in [
        ("9.0", 256, 32, 0, 1.0, None),
        ("9.0", 256, 33, 0, 0.75, Some(Limit::Registers)),
        ("9.0", 32, 16, 0, 0.5, Some(Limit::GroupSize)),
        ("9.0", 768, 16, 0, 0.75, Some(Limit::GroupSize)),
        ("9.0", 128, 32, 49152, 0.25, Some(Limit::LocalMemory)),
        ("gfx90a:sramecc+:xnack-", 64, 64, 0, 1.0, None),
        ("gfx90a:sramecc+:xnack-", 256, 128, 0, 0.5, Some(Limit::Registers)),
        ("gfx942", 256, 32, 32768, 0.25, Some(Limit::LocalMemory)),
    ] {
        let actual = resources(architecture, launch(MANY_GROUPS, size, registers, local));
        assert_eq!((actual.occupancy, actual.occupancy_limit), (Some(occupancy), limit));
    }
}

#[test]
fn what_is_not_known_has_no_occupancy() {
    for (architecture, work) in [
        ("99.0", launch(1, 32, 16, 0)),
        ("x86_64", launch(1, 32, 16, 0)),
        ("9.0", launch(0, 0, 16, 0)),
        ("9.0", launch(1, 32, 0, 0)),
        ("9.0", launch(u32::MAX, u32::MAX, u32::MAX, u32::MAX)),
    ] {
        assert_eq!(resources(architecture, work).occupancy, None, "{architecture} {work:?}");
    }
}

#[test]
fn what_a_record_lacks_is_null_and_a_real_zero_is_not() {
    let figures = |work| {
        let resources = json!(resources("9.0", work));
        json!(["groups", "group_size", "registers", "local_memory"].map(|key| &resources[key]))
    };
    assert_eq!(figures(launch(0, 0, 0, 0)), json!([null, null, null, null]));
    assert_eq!(figures(launch(4, 32, 0, 0)), json!([4, 32, null, 0]));
    assert_eq!(figures(launch(0, 32, 16, 0)), json!([0, 32, 16, 0]));
}

#[test]
fn an_older_trace_of_a_known_product_has_occupancy() {
    let mut entries = run_on("", launch(MANY_GROUPS, 256, 64, 0), true);
    entries.splice(..3, [device("NVIDIA H100 80GB HBM3")]);
    let resources = full_report(&entries).kernels[0].resources.clone().unwrap();
    assert_eq!((resources.occupancy, resources.private_memory), (Some(0.5), None));
}

#[test]
fn the_report_and_the_exports_have_a_kernels_resources() {
    let entries = run_on("9.0", launch(200, 256, 64, 512), true);
    let line = json!(full_report(&entries).kernels[0]);
    let keys = ["registers", "local_memory", "private_memory", "occupancy", "grid_occupancy"];
    assert_eq!(json!(keys.map(|key| &line[key])), json!([64, 512, 48, 0.5, 0.25]));
    assert_eq!(line["occupancy_limit"], "registers");

    let exports = Exports::of_trace(&trace_with(&entries));
    assert!(exports.csv.contains(",48,0.5,registers,0.25"), "{}", exports.csv);
    assert!(exports.kineto.contains(r#""est. achieved occupancy %":25"#), "{}", exports.kineto);
}

#[test]
fn a_limit_has_one_word_in_the_csv_and_among_an_events_arguments() {
    for (work, word) in
        [(launch(200, 32, 16, 0), "group_size"), (launch(200, 256, 32, 64 << 10), "local_memory")]
    {
        let exports = Exports::of_trace(&trace_with(&run_on("9.0", work, true)));
        assert!(exports.csv.lines().last().unwrap().contains(word), "{}", exports.csv);
        let argument = format!(r#""occupancy limit":"{word}""#);
        assert!(exports.kineto.contains(&argument), "{}", exports.kineto);
    }
}

#[test]
fn low_occupancy_is_a_finding_with_its_cause() {
    for (work, cause, saving_us) in [
        (launch(25, 256, 32, 0), "its grid is 25 × 256 work-items, for 100 compute units", 4370),
        (launch(MANY_GROUPS, 4, 32, 0), "its groups have a size of 4", 3746),
        (launch(MANY_GROUPS, 256, 255, 0), "each takes 255 registers", 1248),
        (launch(MANY_GROUPS, 128, 32, 100 << 10), "takes 100 KiB of local memory", 1248),
    ] {
        let found = finding(&full_report(&run_on("9.0", work, true)), "low-occupancy").unwrap();
        assert!(found.text.contains(cause), "{}", found.text);
        assert_eq!(found.saving_ns / US, saving_us, "{cause}");
    }
}

#[test]
fn low_occupancy_is_no_finding_where_raising_it_cannot_help() {
    let tiny = launch(1, 32, 16, 0);
    let mut of_library = run_on("9.0", tiny, true);
    of_library.push(foreign(tiny, None, 0..1));
    for entries in [
        run_on("9.0", launch(MANY_GROUPS, 256, 128, 0), true),
        run_on("9.0", tiny, false),
        of_library,
    ] {
        assert!(finding(&full_report(&entries), "low-occupancy").is_none());
    }
}

/// A run on a GPU that has two readings of 5 ms each, the second with `throttle`.
fn run_with(throttle: Throttle, energies: [Option<(u64, u64)>; 2]) -> Vec<Entry> {
    let mut entries = run_on("9.0", launch(MANY_GROUPS, 256, 32, 0), true);
    let readings = [(0..5000, 300, 2000, Throttle::None), (5000..10_000, 700, 1000, throttle)];
    for ((span, watts, clock_mhz, throttle), energy) in readings.into_iter().zip(energies) {
        let reading = Reading {
            power_mw: Some(1000 * watts),
            power_limit_mw: Some(700_000),
            energy,
            clock_mhz: Some(clock_mhz),
            max_clock_mhz: Some(2000),
            memory_clock_mhz: None,
            throttle: Some(throttle),
        };
        entries.push(hardware(HardwareFact::Reading(GPU, interval(span), reading)));
    }
    entries
}

fn report_with(throttle: Throttle, energies: [Option<(u64, u64)>; 2]) -> FullReport {
    full_report(&run_with(throttle, energies))
}

#[test]
fn readings_are_exported_apart_from_the_commands() {
    let exports = Exports::of_trace(&trace_with(&run_with(Throttle::Power, [None; 2])));
    let rows: Vec<_> = exports.sensors.lines().skip(1).collect();
    assert!(rows.len() == 2 && rows[1].contains(",700.0,,,1000,"), "{rows:?}");
    assert!(exports.csv.lines().skip(1).all(|row| row.contains(",kernel,")), "{}", exports.csv);
}

#[test]
fn an_exported_energy_comes_with_the_time_that_it_covers() {
    let entries = run_with(Throttle::None, [None, Some((5000, 10_000 * US))]);
    let sensors = Exports::of_trace(&trace_with(&entries)).sensors;
    assert!(sensors.contains(",5000000,10000000,700.0,5.0,10000000,"), "{sensors}");
}

#[test]
fn energy_comes_from_the_counter_or_else_from_the_power() {
    let counted = |millijoules, micros: u64| Some((millijoules, micros * US));
    for (energies, joules) in [
        ([counted(3000, 5000), counted(3000, 5000)], 6.0),
        ([None, counted(6000, 10_000)], 6.0),
        ([None, counted(16_000, 20_000)], 8.0),
        ([counted(3000, 5000), None], 6.5),
        ([None, None], 5.0),
    ] {
        let report = report_with(Throttle::None, energies);
        let power = report.processes[0].devices[0].power.as_ref().unwrap();
        assert_eq!((power.energy_j, power.mean_w), (Some(joules), Some(100.0 * joules)));
        assert_eq!((power.max_w, power.mean_clock_mhz), (Some(700.0), Some(1500.0)));
        assert_eq!((power.throttled_ns, power.memory_clock_mhz), (Some(0), None));
    }
}

#[test]
fn a_low_clock_is_a_finding_only_if_the_device_was_throttled() {
    assert!(finding(&report_with(Throttle::None, [None; 2]), "throttling").is_none());

    let found = finding(&report_with(Throttle::Power, [None; 2]), "throttling").unwrap();
    assert!(found.text.contains("at its limit of 700 W, and ran at 1000 of 2000 MHz"));
    // Half of the kernel ran at half the rate, and half of that loss is promised.
    assert_eq!(found.saving_ns, 1250 * US);
}
