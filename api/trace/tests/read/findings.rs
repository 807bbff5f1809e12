//! Each finding is made where it applies, and only there.

use urtick_trace::record::{Memory, Record, Work};

use crate::support::{THREAD, command, kernel, place, report, trace, wait};

/// A program that submits the same command 100 times to one queue.
struct Loop {
    work: Work,
    /// The nanoseconds from one call to the next.
    period: u64,
    /// The nanoseconds from a call to the start of its command.
    queued: u64,
    /// The nanoseconds that a command runs.
    duration: u64,
    /// Whether the host waits for each command.
    waits: bool,
}

/// Small kernels that each start as soon as they are launched.
fn tight_loop() -> Loop {
    Loop { work: kernel(0), period: 5000, queued: 1000, duration: 2000, waits: false }
}

/// Copies of 1 MiB to the device, at 5 GB/s.
fn uploads_from(memory: Memory) -> Loop {
    let work = Work::Copy(1 << 20, memory, Memory::Device);
    Loop { work, period: 230_000, queued: 25_000, duration: 200_000, waits: false }
}

impl Loop {
    fn findings(&self) -> Vec<&'static str> {
        self.findings_of_rounds(100)
    }

    fn findings_of_rounds(&self, rounds: u64) -> Vec<&'static str> {
        let mut records = Vec::new();
        for number in 1..=rounds {
            let place = place(1, number);
            let call_time = number * self.period;
            let start = call_time + self.queued;
            let end = start + self.duration;
            records.push(command(self.work, place, call_time, start..end));
            if self.waits {
                records.push(wait(THREAD, call_time..end, &[place]));
            }
        }
        findings_of(records)
    }
}

fn findings_of(records: Vec<Record>) -> Vec<&'static str> {
    let findings = report(&[&trace(records)]).findings;
    findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn kernels_that_start_as_they_are_launched_are_launch_bound() {
    assert_eq!(tight_loop().findings(), ["launch-bound"]);
}

#[test]
fn a_wait_after_every_launch_is_reported_in_place_of_launch_bound() {
    let waiting_loop = Loop { waits: true, ..tight_loop() };
    assert_eq!(waiting_loop.findings(), ["wait-after-launch"]);
}

#[test]
fn a_device_with_a_backlog_gets_no_finding() {
    let with_backlog = Loop { queued: 900_000, ..tight_loop() };
    assert!(with_backlog.findings().is_empty());

    // With more kernels queued behind the awaited one, the device does not idle during a wait.
    let with_backlog_and_waits = Loop { waits: true, ..with_backlog };
    assert!(with_backlog_and_waits.findings().is_empty());
}

#[test]
fn pageable_copies_are_reported_and_pinned_ones_are_not() {
    assert_eq!(uploads_from(Memory::Pageable).findings(), ["pageable-copies"]);
    assert!(uploads_from(Memory::Pinned).findings().is_empty());
}

#[test]
fn a_pageable_copy_is_reported_only_if_an_array_has_to_be_copied_twice() {
    let slow = Loop { period: 2_030_000, duration: 2_000_000, ..uploads_from(Memory::Pageable) };
    assert!(slow.findings_of_rounds(1).is_empty());
    assert!(slow.findings_of_rounds(8).is_empty());
    assert_eq!(slow.findings_of_rounds(9), ["pageable-copies"]);
}

#[test]
fn slow_first_copies_do_not_make_pinning_worth_more() {
    // Pinned memory is taken to need 50 µs for this size.
    let work = Work::Copy(1_000_000, Memory::Device, Memory::Pageable);
    let copies = (1..=40).map(|number| {
        let start = number * 1_000_000;
        let duration = if number <= 8 { 900_000 } else { 40_000 };
        command(work, place(1, number), start, start..start + duration)
    });
    assert!(!findings_of(copies.collect()).contains(&"pageable-copies"));
}

#[test]
fn a_wait_after_every_launch_is_found_across_streams() {
    // The program uses two streams in turn. Its file has each stream's commands together, as a real
    // file does, and so is not in the order of time.
    let mut records = Vec::new();
    for queue in [1, 2] {
        for number in 1..=50 {
            let place = place(queue, number);
            let call_time = (2 * number + u64::from(queue)) * 5000;
            let end = call_time + 3000;
            records.push(command(kernel(0), place, call_time, call_time + 1000..end));
            records.push(wait(THREAD, call_time..end, &[place]));
        }
    }

    assert_eq!(findings_of(records), ["wait-after-launch"]);
}

#[test]
fn the_finding_on_pageable_copies_gives_the_count_that_their_table_has() {
    let copies = (1..=36).map(|number| {
        let bytes = if number % 2 == 0 { 1 << 20 } else { 8 };
        let start = number * 300_000;
        let work = Work::Copy(bytes, Memory::Pageable, Memory::Device);
        command(work, place(1, number), start, start..start + 200_000)
    });

    let report = report(&[&trace(copies)]);

    assert_eq!(report.transfers[0].count, 36);
    let text = &report.findings.iter().find(|it| it.kind == "pageable-copies").unwrap().text;
    assert!(text.starts_with("Of 36 copies to or from pageable memory, 18 large ones"), "{text}");
}

#[test]
fn pageable_copies_that_are_all_large_are_counted_once() {
    let copies = (1..=36).map(|number| {
        let start = number * 300_000;
        let work = Work::Copy(1 << 20, Memory::Pageable, Memory::Device);
        command(work, place(1, number), start, start..start + 200_000)
    });

    let text = &report(&[&trace(copies)]).findings[0].text;

    assert!(text.starts_with("The 36 copies to or from pageable memory moved 36.0 MiB"), "{text}");
}
