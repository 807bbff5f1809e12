//! Every output puts the same slices on the same rows at the same times, and the report has their sums.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Read;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::DeflateDecoder;
use serde_json::Value;

use crate::common::{STORED_TRACE, STORED_V2_TRACE, items, report, succeeds, urtick};
use crate::scripts::python;
use crate::{page_traces, perfetto, stepped_run};

/// A slice on a device, as every output has it. Times are nanoseconds on the run's axis.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Slice {
    /// Such as `rank 1` or `process 4711`.
    process: String,
    device: u64,
    row: String,
    start: u64,
    end: u64,
}

type CsvRow = HashMap<String, String>;

pub fn streams_and_times_agree_among_all_outputs() {
    let dir = tempfile::tempdir().unwrap();
    let two_ranks = dir.path().join("trace");
    stepped_run::write(&two_ranks);

    // Between them, the stored traces have graphs, two devices, paging and native commands.
    for trace in [&two_ranks, Path::new(STORED_TRACE), Path::new(STORED_V2_TRACE)] {
        let report = report(trace);
        let csv = csv_rows(trace);
        let expected = sorted(csv.iter().map(slice_of_csv).collect());
        assert!(expected.len() > 10);

        let export = perfetto::decoded_export(trace);
        assert_eq!(sorted(slices_of_perfetto(&export)), expected, "Perfetto, {trace:?}");
        assert_eq!(sorted(slices_of_kineto(trace, &csv)), expected, "Kineto, {trace:?}");
        assert_eq!(sorted(slices_of_page(trace, &report)), expected, "the page, {trace:?}");
        assert_eq!(totals_of_perfetto(&export), totals_of_report(&report), "{trace:?}");
        check_devices(&report, &csv);
    }
}

pub fn every_export_has_the_line_that_began_a_range() {
    let dir = tempfile::tempdir().unwrap();
    let trace = page_traces::write_range_with_line(dir.path());
    let export = |format| {
        succeeds(urtick(0).args(["export", "--format", format, "-o", "-"]).arg(&trace)).stdout
    };

    let kineto: Value = serde_json::from_str(&export("kineto")).unwrap();
    let perfetto = perfetto::decoded_export(&trace);
    for events in [&kineto["traceEvents"], &perfetto["slices"]] {
        let arguments = &items(events).find(|event| event["name"] == "step").unwrap()["args"];
        assert_eq!((text(&arguments["function"]), integer(&arguments["line"])), ("relax", 2));
        assert!(text(&arguments["file"]).ends_with("solver.c"), "{arguments}");
    }
    let csv = export("ranges");
    assert!(csv.trim_end().ends_with("solver.c,2"), "{csv}");
}

fn sorted(mut slices: Vec<Slice>) -> Vec<Slice> {
    slices.sort();
    slices
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn integer(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

/// What stands in the last brackets of a title such as `app (rank 1)`.
fn in_brackets(title: &str) -> &str {
    title.rsplit_once('(').unwrap().1.trim_end_matches(')')
}

fn csv_rows(trace: &Path) -> Vec<CsvRow> {
    let file = tempfile::NamedTempFile::new().unwrap();
    succeeds(urtick(0).args(["export", "--format", "csv", "-o"]).arg(file.path()).arg(trace));
    serde_json::from_value(python("read_csv.py", file.path())).unwrap()
}

fn slice_of_csv(row: &CsvRow) -> Slice {
    if row["origin"] == "adapter" && row["queue"] != "0" {
        let stream = format!("queue {} stream {}", row["queue"], row["stream"]);
        assert!(row["row_name"].starts_with(&stream), "{row:?}");
    }
    let process = match &*row["rank"] {
        "" => format!("process {}", row["pid"]),
        rank => format!("rank {rank}"),
    };
    let [device, start, end] =
        ["device", "start_ns", "end_ns"].map(|key| row[key].parse().unwrap());
    Slice { process, device, row: row["row_name"].clone(), start, end }
}

fn slices_of_perfetto(export: &Value) -> Vec<Slice> {
    let on_devices = items(&export["slices"]).filter(|slice| slice["group"] != "");
    let convert = |slice: &Value| {
        let device = integer(&slice["args"]["device"]);
        assert!(text(&slice["group"]).starts_with(&format!("device {device}: ")), "{slice}");
        Slice {
            process: in_brackets(text(&slice["process"])).into(),
            device,
            row: text(&slice["track"]).into(),
            start: integer(&slice["start"]),
            end: integer(&slice["end"]),
        }
    };
    on_devices.map(convert).collect()
}

/// Also checks that each event's `stream` and `correlation` are the CSV's `row` and `correlation`.
fn slices_of_kineto(trace: &Path, csv: &[CsvRow]) -> Vec<Slice> {
    let dir = tempfile::tempdir().unwrap();
    succeeds(urtick(0).args(["export", "--format", "kineto", "-o"]).arg(dir.path()).arg(trace));

    let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1e3).round() as u64;
    let mut slices = Vec::new();
    for file in fs::read_dir(&dir).unwrap() {
        let json: Value = serde_json::from_slice(&fs::read(file.unwrap().path()).unwrap()).unwrap();
        let events = &json["traceEvents"];
        for event in items(events).filter(|event| event["args"].get("device").is_some()) {
            let names_row = |other: &&Value| {
                let is_same_row = other["pid"] == event["pid"] && other["tid"] == event["tid"];
                is_same_row && other["name"] == "thread_name"
            };
            let start = integer(&json["baseTimeNanoseconds"]) + nanos(&event["ts"]);
            let slice = Slice {
                process: in_brackets(text(&events[0]["args"]["name"])).into(),
                device: integer(&event["pid"]),
                row: text(&items(events).find(names_row).unwrap()["args"]["name"]).into(),
                start,
                end: start + nanos(&event["dur"]),
            };
            if let Some(stream) = event["args"].get("stream") {
                let row = csv.iter().find(|row| slice_of_csv(row) == slice).expect("a CSV row");
                assert_eq!(stream.to_string(), row["row"]);
                assert_eq!(event["args"]["correlation"].to_string(), row["correlation"]);
            }
            slices.push(slice);
        }
    }
    slices
}

fn slices_of_page(trace: &Path, report: &Value) -> Vec<Slice> {
    let html = succeeds(urtick(0).arg("report").arg(trace).args(["--html", "-"])).stdout;
    let script = |id: &str| {
        let (_, rest) = html.split_once(&format!(r#"<script id="{id}""#)).unwrap();
        rest.split_once('>').unwrap().1.split_once("</script>").unwrap().0
    };
    let data: Value = serde_json::from_str(script("data")).unwrap();
    let deflated = BASE64_STANDARD.decode(script("columns").trim()).unwrap();
    let mut columns = Vec::new();
    DeflateDecoder::new(&deflated[..]).read_to_end(&mut columns).unwrap();

    let mut slices = Vec::new();
    for (packed, process) in items(&data["timeline"]["processes"]).zip(items(&report["processes"]))
    {
        let rows = items(&packed["rows"]);
        for row in rows.filter(|row| row["role"] == "slices" || row["role"] == "paging") {
            let marks = &row["marks"];
            let column = |name| varints(&columns[integer(&marks["offsets"][name]) as usize..]);
            let times = column("gap").zip(column("length")).take(integer(&marks["count"]) as usize);
            let mut end = integer(&report["origin_ns"]);
            for (gap, length) in times {
                // A gap is in zigzag encoding, and counts from the end of the mark before.
                let start =
                    if gap.is_multiple_of(2) { end + gap / 2 } else { end - gap.div_ceil(2) };
                end = start + length;
                slices.push(Slice {
                    process: text(&process["title"]).into(),
                    device: integer(&row["device"]),
                    row: text(&row["title"]).into(),
                    start,
                    end,
                });
            }
        }
    }
    slices
}

fn varints(bytes: &[u8]) -> impl Iterator<Item = u64> {
    let numbers = bytes.split_inclusive(|byte| byte & 0x80 == 0);
    numbers.map(|digits| digits.iter().rfold(0, |sum, byte| sum << 7 | u64::from(byte & 0x7f)))
}

/// The count, the total and the device's time for each short name.
type Totals<'a> = BTreeMap<&'a str, [u64; 3]>;

fn totals_of_perfetto(export: &Value) -> Totals<'_> {
    let mut totals = Totals::new();
    for slice in items(&export["slices"]).filter(|slice| slice["args"].get("kind").is_some()) {
        let duration = integer(&slice["end"]) - integer(&slice["start"]);
        let [count, total, device] = totals.entry(text(&slice["name"])).or_default();
        *count += 1;
        *total += duration;
        if slice["category"] == "device" {
            *device += duration;
        }
    }
    totals
}

fn totals_of_report(report: &Value) -> Totals<'_> {
    let lines = ["kernels", "transfers", "others"].into_iter().flat_map(|key| items(&report[key]));
    let figures = |line: &Value| ["count", "total_ns", "device_ns"].map(|key| integer(&line[key]));
    lines.map(|line| (text(&line["short_name"]), figures(line))).collect()
}

/// Each device's busy time is the union of the CSV's slices that count as its time.
fn check_devices(report: &Value, csv: &[CsvRow]) {
    let counted =
        sorted(csv.iter().filter(|row| row["device_ns"] != "0").map(slice_of_csv).collect());
    for process in items(&report["processes"]) {
        for device in items(&process["devices"]) {
            let own = counted
                .iter()
                .filter(|it| process["title"] == it.process && device["id"] == it.device);
            let mut spans: Vec<(u64, u64)> = own.map(|slice| (slice.start, slice.end)).collect();
            spans.sort_unstable();

            let mut busy = 0;
            let mut last_end = 0;
            for &(start, end) in &spans {
                busy += end.saturating_sub(start.max(last_end));
                last_end = last_end.max(end);
            }
            assert_eq!(integer(&device["busy_ns"]), busy, "{device}");
            assert_eq!(integer(&report["origin_ns"]) + integer(&device["first_ns"]), spans[0].0);
        }
    }
}
