//! Traces that are written record by record, and what is made of them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use proptest::prelude::*;
use serde_json::{Value, json};
use urtick_trace::export::{csv, html, kineto};
use urtick_trace::frame::{self, HEADER};
use urtick_trace::read::{Item, Labels, Run, Span};
use urtick_trace::record::*;
use urtick_trace::report::Report;

fn place(queue: u32, number: u64) -> Place {
    Place { track: Track { device: 0, queue, lane: 0 }, number }
}

fn kernel(name: u32) -> Work {
    Work::Kernel(Kernel { name, ..Kernel::default() })
}

fn command(work: Work, place: Place, call: u64, [start, end]: [u64; 2]) -> Record {
    let ran = [(place, Interval { start, length: end - start })].into();
    Record::Command(Command {
        call: Call { thread: 7, start: call, length: 0 },
        work,
        ran,
        nodes: Vec::new(),
    })
}

fn wait(thread: u32, [start, end]: [u64; 2], after: &[Place]) -> Record {
    Record::Wait(Wait {
        call: Call { thread, start, length: end - start },
        kind: WaitKind::Event,
        after: after.into(),
    })
}

/// A whole file, whose kernels are named by their numbers.
fn file(process: Process, first: Sync, records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    let head =
        [Record::Process(process.into()), Record::Sync(first), Record::Device(Default::default())];
    let names = (0..4).map(|id| Record::Name(id, id.to_string()));
    let mut bytes = Vec::new();
    head.into_iter()
        .chain(names)
        .chain(records)
        .chain([Record::End(0)])
        .for_each(|it| assert!(frame::encode(&it, &mut bytes)));
    [&frame::header(1, bytes.len())[..], &bytes].concat()
}

fn plain(records: impl IntoIterator<Item = Record>) -> Vec<u8> {
    file(Process::default(), Sync::default(), records)
}

fn open<T>(files: &[&[u8]], read: impl FnOnce(Run) -> T) -> Result<T, String> {
    let dir = tempfile::tempdir().unwrap();
    files.iter().zip(0..).for_each(|(bytes, index)| {
        std::fs::write(dir.path().join(format!("{index}.urtrace")), bytes).unwrap()
    });
    Run::open(&[dir.path()]).map(read).map_err(|why| why.0)
}

fn report(files: &[&[u8]]) -> Result<Report, String> {
    open(files, |run| Report::of(&run, &|_| {}).unwrap())
}

/// The CSV, the Kineto file and the page.
fn exports(bytes: &[u8]) -> Result<[String; 3], String> {
    open(&[bytes], |run| {
        let mut out: [Vec<u8>; 3] = Default::default();
        csv::write(&run, &|_| {}, &mut out[0]).unwrap();
        kineto::write(&run, &run.files[0], &|_| {}, &mut out[1]).unwrap();
        html::write(&run, &|_| {}, &mut out[2]).unwrap();
        out.map(|it| String::from_utf8(it).unwrap())
    })
}

/// A command of a made-up run. Times are in units of 12 ns, which up to four slices share evenly.
#[derive(Clone, Debug)]
struct Made {
    queue: u32,
    /// One without a name is a barrier.
    name: Option<u32>,
    span: [u64; 2],
    after: Vec<usize>,
}

fn schedule() -> impl Strategy<Value = Vec<Made>> {
    let one = (
        0..4_u32,
        prop::option::weighted(0.8, 0..4_u32),
        0..6_u64,
        0..20_u64,
        prop::option::of(any::<prop::sample::Index>()),
    );
    prop::collection::vec(one, 1..30).prop_map(|wanted| {
        let mut all: Vec<Made> = Vec::new();
        for (queue, name, gap, length, other) in wanted {
            let other = other.filter(|_| !all.is_empty()).map(|it| it.index(all.len()));
            let after = Vec::from_iter(
                all.iter().rposition(|it| it.queue == queue).into_iter().chain(other),
            );
            let start = after.iter().map(|&it| all[it].span[1]).max().unwrap_or(1) + gap;
            all.push(Made {
                queue,
                name,
                span: [start, start + name.map_or(0, |_| length)],
                after,
            });
        }
        all
    })
}

proptest! {
    /// The rule, followed instant by instant.
    #[test]
    fn waits_are_billed_to_what_they_were_for(all in schedule(), waits in prop::collection::vec((any::<[prop::sample::Index; 2]>(), 0..200_u64, 0..5_u64), 1..6)) {
        let (at, nanos) = (|index: usize| place(all[index].queue, index as u64), |span: [u64; 2]| span.map(|it| 12 * it));
        let (mut records, mut expected, mut total) = (Vec::new(), BTreeMap::new(), 0);
        for (index, it) in all.iter().enumerate() {
            records.extend(it.name.map(|name| command(kernel(name), at(index), 0, nanos(it.span))));
            let others = it.after.iter().filter(|&&other| all[other].queue != it.queue);
            records.extend(others.map(|&other| Record::Edge(Edge { place: at(index), done: 12 * it.span[1], after: at(other) })));
        }
        for ((targets, length, late), thread) in waits.into_iter().zip(0..) {
            let targets = targets.map(|it| it.index(all.len()));
            let end = targets.iter().map(|&it| all[it].span[1]).max().unwrap() + late;
            let span = [end.saturating_sub(length), end];
            records.push(wait(thread, nanos(span), &targets.map(at)));
            total += 12 * (span[1] - span[0]);

            let mut awaited = vec![false; all.len()];
            targets.iter().for_each(|&it| awaited[it] = true);
            (0..all.len()).rev().for_each(|index| all[index].after.iter().for_each(|&it| awaited[it] |= awaited[index]));
            for now in span[0]..span[1] {
                let running = Vec::from_iter(all.iter().zip(&awaited).filter(|(it, awaited)| **awaited && (it.span[0]..it.span[1]).contains(&now)));
                running.iter().for_each(|(it, _)| *expected.entry(it.name.unwrap().to_string()).or_default() += 12 / running.len() as u64);
            }
        }
        let waits = report(&[&plain(records)]).unwrap().waits;
        prop_assert_eq!(&BTreeMap::from_iter(waits.rows.into_iter().map(|it| (it.name, it.blocked_ns))), &expected);
        prop_assert_eq!((waits.total_ns, waits.unexplained_ns), (total, total - expected.values().sum::<u64>()));
    }

    #[test]
    fn damage_costs_only_what_follows_it(at in any::<prop::sample::Index>(), flip in 0..=255_u8) {
        let each = |number| command(kernel(0), place(1, number), 200, [1000 + number, 1001 + number]);
        let (mut bytes, mut one) = (plain((1..=20).map(each)), Vec::new());
        frame::encode(&each(1), &mut one);
        let first = plain([]).len() - 10;
        let at = first + at.index(20 * one.len());
        if flip == 0 { bytes.truncate(at) } else { bytes[at] ^= flip }
        let report = report(&[&bytes]).unwrap();
        prop_assert_eq!(report.kernels.first().map_or(0, |it| it.count as usize), (at - first) / one.len());
        prop_assert!(["is cut short at byte", "is damaged at byte"].iter().any(|it| report.warnings[0].contains(it)), "{:?}", report.warnings);
    }

    /// Checksums keep random damage from most of the reader. These records have right ones.
    #[test]
    fn no_record_makes_a_reader_fail(
        clock in prop::sample::select(&[urtick_trace::Clock::Realtime, urtick_trace::Clock::Tsc][..]),
        records in prop::collection::vec((0..9_u8, prop::array::uniform6(prop_oneof![0..3_u64, any::<u64>(), Just(u64::MAX)])), 0..24),
    ) {
        let record = |(kind, [a, b, c, d, e, f]): (u8, [u64; 6])| {
            let (at, call, span) = (place(a as u32 % 3, b), Call { thread: a as u32, start: c, length: d }, Interval { start: e, length: f });
            let ran = |work, count, nodes| Record::Command(Command { call, work, ran: [(at, span), (place(9, c), Interval { start: d, length: e })][..count].into(), nodes });
            match kind {
                0 => ran(kernel(a as u32), 1, Vec::new()),
                1 => ran(Work::Copy(a, Memory::Pageable, Memory::Peer), 1, Vec::new()),
                2 => ran(Work::Batch(a), 2, Vec::new()),
                3 => ran(Work::Graph(a), 1, vec![(Work::Fill(b, Memory::Device), Interval { start: c, length: d }), (Work::Native, span)]),
                4 => Record::Wait(Wait { call, kind: WaitKind::Queue, after: [at, place(9, e)][..f as usize % 3].into() }),
                5 => Record::Edge(Edge { place: at, done: c, after: place(d as u32 % 3, e) }),
                6 => Record::Sync(Sync { time: a, clock: b, realtime: c, doubt: d }),
                7 => Record::Health(Health { device: a as u32 % 2, uncertainty: b, corrections: c }),
                _ => Record::Dropped(a),
            }
        };
        let bytes = file(Process { clock, rank: Some(0), ..Process::default() }, Sync::default(), records.into_iter().map(record));
        prop_assert!(serde_json::from_str::<Value>(&exports(&bytes).unwrap()[1]).is_ok());
    }

    #[test]
    fn no_bytes_make_a_reader_fail(changes in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let mut bytes = std::fs::read(stored("urtrace")).unwrap();
        changes.iter().for_each(|(at, byte)| *at.get_mut(&mut bytes) = *byte);
        prop_assert!(exports(&bytes).is_ok() || report(&[&bytes]).unwrap_err().contains("0.urtrace\" is"));
    }
}

fn stored(extension: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/v1").with_extension(extension)
}

/// Whatever a later report adds, it has to say all that this one did.
#[test]
fn a_trace_of_version_1_gives_its_report() {
    fn holds(now: &Value, then: &Value) -> bool {
        match (now, then) {
            (_, Value::Object(then)) => then.iter().all(|(key, value)| holds(&now[key], value)),
            (Value::Array(now), Value::Array(then)) => {
                now.len() == then.len() && now.iter().zip(then).all(|(a, b)| holds(a, b))
            }
            (Value::Number(now), Value::Number(then)) if then.is_f64() => {
                now.as_f64().map(|it| it as f32) == then.as_f64().map(|it| it as f32)
            }
            _ => now == then,
        }
    }
    let now = json!(Report::of(&Run::open(&[stored("urtrace")]).unwrap(), &|_| {}).unwrap());
    assert!(
        holds(&now, &serde_json::from_slice(&std::fs::read(stored("json")).unwrap()).unwrap()),
        "{now:#}"
    );
}

#[test]
fn a_file_that_is_no_trace_of_ours_gets_its_cause() {
    let newer = [b"urtick\x02\0", &plain([])[8..]].concat();
    let cases: [(&[u8], _); 4] = [
        (b"", "is empty"),
        (b"{\"traceEvents\": []}", "is not an urtick trace"),
        (&newer, "format version 2"),
        (&newer[..HEADER - 3], "is cut short"),
    ];
    for (bytes, cause) in cases {
        assert!(report(&[bytes]).unwrap_err().contains(cause), "{cause}");
        assert!(report(&[bytes, &plain([])]).unwrap().warnings[0].contains(cause), "{cause}");
    }
    let other = file(Process { run: "other".into(), ..Process::default() }, Sync::default(), []);
    assert!(report(&[&plain([]), &other]).unwrap_err().contains("holds 2 runs"));
}

/// roctracer#104 and kineto#1380
#[test]
fn slices_neither_overlap_nor_precede_their_calls_and_none_is_lost() {
    let given = [
        (0, [100, 10_000]),
        (0, [9973, 20_000]),
        (0, [12_000, 13_000]),
        (0, [15_000, 30_000]),
        (40_010, [40_000, 41_000]),
    ];
    let bytes = plain(given.map(|(call, span)| command(kernel(0), place(1, 1), call, span)));
    let mut slices = Vec::new();
    let take = |item: Item<'_>, _: &Labels| {
        slices.extend(if let Item::Slice(it) = item { Some((it.row.level, it.span)) } else { None })
    };
    let summary =
        open(&[&bytes], |run| run.files[0].walk(&mut Labels::default(), &|_| {}, take).unwrap())
            .unwrap();
    let expected = [
        (0, 100, 10_000),
        (0, 10_000, 20_000),
        (1, 12_000, 13_000),
        (1, 15_000, 30_000),
        (0, 40_010, 41_010),
    ];
    assert_eq!(
        (slices, summary.corrections),
        (expected.map(|(row, start, end)| (row, Span { start, end })).into(), 2)
    );
}

/// kineto#993 and kineto#1455
#[test]
fn bandwidth_is_of_the_slices_own_duration_or_left_out() {
    let copy = |bytes, span| {
        command(Work::Copy(bytes, Memory::Pinned, Memory::Device), place(1, 1), 0, span)
    };
    let [_, kineto, _] = exports(&plain([
        copy(1_000_000_000, [0, 100_000_000]),
        copy(8, [200_000_000; 2]),
        copy(0, [300_000_000, 300_000_001]),
    ]))
    .unwrap();
    let events = serde_json::from_str::<Value>(&kineto).unwrap();
    let copies =
        events["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "gpu_memcpy");
    assert_eq!(
        Vec::from_iter(copies.map(|it| it["args"].get("memory bandwidth (GB/s)").cloned())),
        [Some(json!(10.0)), None, Some(json!(0.0))]
    );
}

#[test]
fn names_stay_text() {
    let name = "=1+1,\"</script><!--\u{1b}[2J\n";
    let [csv, kineto, page] =
        exports(&plain([Record::Name(9, name.into()), command(kernel(9), place(1, 1), 0, [1, 2])]))
            .unwrap();
    assert!(
        csv.lines().count() == 2 && csv.contains(r#","'=1+1,""</script><!--\u{1b}[2J\n","#),
        "{csv}"
    );
    assert_eq!(serde_json::from_str::<Value>(&kineto).unwrap()["traceEvents"][1]["name"], name);
    assert_eq!((page.matches("</script>").count(), page.contains("<!--")), (2, false));
}

#[test]
fn the_figures_of_a_kernel() {
    let each = |index: u64| {
        command(kernel(1), place(1, index), index * 1000 - 7, [index * 1000, index * 1001])
    };
    let report = report(&[&plain((1..=100).map(each).chain([command(
        kernel(2),
        place(2, 1),
        0,
        [1000, 6050],
    )]))])
    .unwrap();
    let it = report.kernels.iter().find(|it| it.name == "1").unwrap();
    assert_eq!(
        [
            it.count,
            it.total_ns,
            it.mean_ns,
            it.median_ns,
            it.p95_ns,
            it.min_ns,
            it.max_ns,
            it.queued_ns
        ],
        [100, 5050, 50, 50, 95, 1, 100, 700]
    );
    let device = &report.processes[0].devices[0];
    assert_eq!(
        (it.share, device.busy_ns, device.busy_ns + device.idle_ns),
        (Some(0.5), 10_100 - 21, 99_100)
    );
}

#[test]
fn ranks_on_two_machines_share_an_axis_and_show_their_imbalance() {
    let rank = |rank: u32, uptime: u64, length: u64| {
        let process = Process {
            rank: Some(rank),
            ranks: Some(3),
            boot: rank.to_string(),
            ..Process::default()
        };
        let first = Sync {
            time: uptime,
            clock: uptime,
            realtime: 1_000_000 + u64::from(rank) * 50,
            doubt: 0,
        };
        file(
            process,
            first,
            [command(kernel(0), place(1, 1), uptime, [uptime + 10, uptime + 10 + length])],
        )
    };
    let report = report(&[&rank(1, 900_000, 300), &rank(0, 5000, 100)]).unwrap();
    assert_eq!(Vec::from_iter(report.processes.iter().map(|it| it.devices[0].first_ns)), [10, 60]);
    let busy = report.imbalance.unwrap().busy;
    assert_eq!(
        (busy.ratio, &*busy.slowest, &*report.warnings[0]),
        (1.5, "rank 1", "These are the traces of 2 of 3 ranks.")
    );
}

#[test]
fn each_finding_comes_only_where_it_applies() {
    let findings = |work, period: u64, delay: u64, waits: bool| {
        let each = |number: u64| {
            let (at, call) = (place(1, number), number * period);
            [
                Some(command(work, at, call, [call + delay, call + delay + 2000])),
                waits.then(|| wait(7, [call, call + delay + 2000], &[at])),
            ]
        };
        Vec::from_iter(
            report(&[&plain((1..=100).flat_map(each).flatten())])
                .unwrap()
                .findings
                .into_iter()
                .map(|it| it.kind),
        )
    };
    assert_eq!(findings(kernel(0), 5000, 1000, false), ["launch-bound"]);
    assert_eq!(findings(kernel(0), 5000, 1000, true), ["wait-after-launch"]);
    assert_eq!(
        findings(Work::Copy(1 << 20, Memory::Pageable, Memory::Device), 1_000_000, 1000, false),
        ["pageable-copies"]
    );
    assert!(findings(kernel(0), 5000, 900_000, false).is_empty());
    // With kernels still ahead of the one that is waited for, the device does not idle.
    assert!(findings(kernel(0), 5000, 900_000, true).is_empty());
    assert!(
        findings(Work::Copy(1 << 20, Memory::Pinned, Memory::Device), 1_000_000, 1000, false)
            .is_empty()
    );
}

#[test]
fn a_wait_after_every_launch_is_found_across_streams() {
    let each = |(stream, number): (u32, u64)| {
        let (at, call) = (place(stream, number), (2 * number + u64::from(stream)) * 5000);
        [
            command(kernel(0), at, call, [call + 1000, call + 3000]),
            wait(7, [call, call + 3000], &[at]),
        ]
    };
    // A file has each stream's commands together, and not in the order of time.
    let commands = [1, 2].into_iter().flat_map(|stream| (1..=50).map(move |it| (stream, it)));

    let report = report(&[&plain(commands.flat_map(each))]).unwrap();
    assert_eq!(report.findings[0].kind, "wait-after-launch");
}
