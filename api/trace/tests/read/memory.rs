//! Memory in use, what was never freed, allocation in a loop, and whose page faults are whose.

use std::ops::Range;

use proptest::prelude::*;
use urtick_trace::export;
use urtick_trace::fact::PagingKind::{DeviceFaults, HostFaults, ToDevice};
use urtick_trace::fact::{Allocation, Fact, Purpose};
use urtick_trace::read::Entry;
use urtick_trace::record::{Call, Memory, Record, WaitKind, Work};
use urtick_trace::report::{FullReport, Usage};

use crate::facts::{US, blocked, foreign, full_report, line, paging, recorded, trace_with};
use crate::support::{Exports, THREAD, ignore_progress, kernel, open, place};

fn call(micros: Range<u64>) -> Call {
    Call { thread: THREAD, start: micros.start * US, length: (micros.end - micros.start) * US }
}

fn allocated(number: u64, memory: Memory, purpose: Purpose, bytes: u64, at: Range<u64>) -> Entry {
    let call = call(at);
    let allocation = Allocation { number, call, stack: None, device: 0, memory, purpose, bytes };
    Entry::Fact(Fact::Allocation(allocation))
}

fn on_device(number: u64, bytes: u64, at: Range<u64>) -> Entry {
    allocated(number, Memory::Device, Purpose::Usm, bytes, at)
}

fn freed(number: u64, at: Range<u64>) -> Entry {
    Entry::Fact(Fact::Free(number, call(at)))
}

fn heap<'a>(report: &'a FullReport, name: &str) -> &'a Usage {
    let mut heaps = report.processes[0].memory.heaps.iter();
    &heaps.find(|heap| heap.usage.name == name).expect("the report has the heap").usage
}

fn mixed_allocations() -> Vec<Entry> {
    vec![
        on_device(0, 100, 0..1),
        allocated(1, Memory::Device, Purpose::Buffer, 50, 1..2),
        allocated(2, Memory::Pinned, Purpose::Usm, 7, 2..3),
        freed(0, 3..4),
        on_device(3, 30, 4..5),
    ]
}

#[test]
fn each_heap_has_its_peak_and_the_usm_that_was_never_freed() {
    let report = full_report(&mixed_allocations());

    let figures = |usage: &Usage| (usage.peak_bytes, usage.count, usage.never_freed.unwrap().bytes);
    assert_eq!(figures(heap(&report, "device 0")), (150, 3, 30));
    assert_eq!(figures(heap(&report, "pinned host")), (7, 1, 7));
    let device = &report.processes[0].memory.heaps[0];
    assert_eq!(device.peak_at_ns, 2 * US);
    let steps: Vec<_> = device.timeline.iter().map(|step| (step.at_ns / US, step.bytes)).collect();
    assert_eq!(steps, [(1, 100), (2, 150), (4, 50), (5, 80)]);
}

#[test]
fn nothing_is_called_a_leak_if_its_free_may_have_been_dropped() {
    let report = full_report(&[on_device(0, 100, 0..1), Entry::Record(Record::Dropped(1))]);
    assert!(heap(&report, "device 0").never_freed.is_none());
}

#[test]
fn the_exports_have_the_bytes_in_use() {
    let opened = open(&[&trace_with(&mixed_allocations())]).unwrap();
    let Exports { csv: slices, kineto, .. } = Exports::of(&opened.run);
    assert_eq!(slices.lines().count(), 1, "allocations are no slices");

    let mut changes = Vec::new();
    export::memory::write(&opened.run, &ignore_progress, &mut changes).unwrap();
    let mut rows = csv::Reader::from_reader(&changes[..]);
    let column = rows.headers().unwrap().iter().position(|name| name == "in_use_bytes").unwrap();
    let in_use: Vec<String> = rows.records().map(|row| row.unwrap()[column].into()).collect();
    assert_eq!(in_use, ["100", "150", "7", "50", "80"]);

    let kineto: serde_json::Value = serde_json::from_str(&kineto).unwrap();
    let events = kineto["traceEvents"].as_array().unwrap().iter();
    let counters = events.filter(|event| event["name"] == "Memory: device 0");
    let in_use: Vec<_> = counters.map(|event| event["args"]["bytes"].as_u64().unwrap()).collect();
    assert_eq!(in_use, [100, 150, 50, 80]);
}

fn saving_of(report: &FullReport, kind: &str) -> Option<u64> {
    let finding = report.findings.iter().find(|finding| finding.kind == kind)?;
    Some(finding.saving_ns / US)
}

#[test]
fn a_loop_could_save_all_but_one_allocation_and_none_of_its_waits_for_the_device() {
    let turn = |number: u64| {
        let at = |micros: Range<u64>| 100 * number + micros.start..100 * number + micros.end;
        let wait = blocked(WaitKind::Device, at(20..90), &[]);
        [on_device(number, 1 << 20, at(0..10)), wait, freed(number, at(20..100))]
    };
    let report = full_report(&(0..20).flat_map(turn).collect::<Vec<_>>());
    assert_eq!(saving_of(&report, "allocation-in-loop"), Some(19 * 20));
}

#[test]
fn a_loop_cannot_save_what_held_a_few_of_its_calls_up() {
    let turn = |number: u64| {
        let start = 400 * number;
        let length = if number == 3 { 350 } else { 16 };
        [on_device(number, 1 << 20, start..start + length), freed(number, start + 360..start + 376)]
    };
    let report = full_report(&(0..20).flat_map(turn).collect::<Vec<_>>());
    let saving = saving_of(&report, "allocation-in-loop").unwrap();
    // The median is known to one part in 32.
    assert!(saving.abs_diff(19 * 32) <= 19, "{saving}");
}

#[test]
fn allocations_that_are_all_in_use_at_once_are_no_loop() {
    let allocations = (0..20).map(|number| on_device(number, 1 << 20, number..number + 1));
    let frees = (0..20).map(|number| freed(number, 20 + number..21 + number));
    let report = full_report(&allocations.chain(frees).collect::<Vec<_>>());
    assert_eq!(saving_of(&report, "allocation-in-loop"), None);
}

#[test]
fn paging_is_shared_among_the_work_that_ran_meanwhile() {
    let report = full_report(&[
        recorded(kernel(0), place(1, 1), 0..130),
        foreign(kernel(1), None, 190..300),
        recorded(Work::Prefetch(1 << 20, false), place(1, 2), 400..500),
        recorded(kernel(2), place(1, 3), 600..700),
        paging(DeviceFaults, 10..50, 20, 5),
        paging(DeviceFaults, 100..200, 40, 8),
        paging(ToDevice, 200..250, 50, 4096),
        paging(ToDevice, 410..490, 80, 1 << 20),
        paging(HostFaults, 610..620, 0, 99),
    ]);

    let billed = |name| {
        let paging = report.kernels.iter().find(|line| line.name == name).unwrap().paging?;
        Some((paging.faults, paging.fault_ns / US, paging.migrated_bytes))
    };
    assert_eq!(billed("0"), Some((5 + 6, 20 + 30, 0)));
    assert_eq!(billed("1"), Some((2, 10, 4096)));
    assert_eq!(billed("2"), None);
    assert_eq!(line(&report, "Prefetch").paging.unwrap().migrated_bytes, 1 << 20);
}

#[test]
fn faults_on_first_touch_come_first_and_migrations_lower_the_saving() {
    let mut entries =
        vec![recorded(kernel(0), place(1, 1), 0..1000), paging(DeviceFaults, 0..950, 900, 512)];
    let report = full_report(&entries);
    let first = &report.findings[0];
    assert_eq!((first.kind, first.saving_ns), ("page-faults", 900 * US));
    assert!(
        first.text.contains("512 page faults") && first.text.contains("first time"),
        "{first:?}"
    );

    entries.push(paging(ToDevice, 0..950, 300, 1_200_000));
    assert_eq!(saving_of(&full_report(&entries), "page-faults"), Some(800));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(16))]

    #[test]
    fn a_timeline_is_bounded_and_keeps_the_peak_and_the_end(
        sizes in prop::collection::vec(1_u64..1 << 40, 1..400),
    ) {
        // Each allocation is freed after the next is made.
        let mut entries = Vec::new();
        for (number, &bytes) in (0..).zip(&sizes) {
            entries.push(on_device(number, bytes, 2 * number..2 * number));
            let time = 2 * number + 1;
            entries.extend(number.checked_sub(1).map(|previous| freed(previous, time..time)));
        }
        let peak = sizes.windows(2).map(|pair| pair[0] + pair[1]).max().unwrap_or(sizes[0]);

        let report = full_report(&entries);

        let heap = &report.processes[0].memory.heaps[0];
        prop_assert_eq!(heap.usage.peak_bytes, peak);
        prop_assert!(heap.timeline.len() <= 256);
        prop_assert_eq!(heap.timeline.iter().map(|step| step.max_bytes).max(), Some(peak));
        prop_assert_eq!(heap.timeline.last().map(|step| step.bytes), sizes.last().copied());
    }
}
