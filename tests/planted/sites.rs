//! Where `sites.cpp` launches and allocates, and what is said when its binary cannot tell.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::common::{self, assert_contains, assert_lacks, items, named, succeeds};

const MIB: u64 = 1 << 20;

/// A run of a copy of the program, which a test may then change.
struct Run {
    program: PathBuf,
    trace: PathBuf,
    /// The report that `urtick run` printed.
    text: String,
    _dir: TempDir,
}

impl Run {
    fn new() -> Self {
        let dir = tempfile::tempdir_in(common::scratch()).unwrap();
        let program = dir.path().join("my sites");
        // A child that another test forks would inherit a file that this process is writing.
        succeeds(Command::new("cp").arg(super::program("sites")).arg(&program));
        let trace = dir.path().join("trace");
        let mut run = super::traced(&program, &trace);
        let text = succeeds(run.env("STANDIN_CUDA_ALLOCATION_US", "2000")).stderr;
        Self { program, trace, text, _dir: dir }
    }

    fn output_of(&self, arguments: &[&str]) -> String {
        succeeds(common::urtick(0).args(arguments).arg(&self.trace)).stdout
    }
}

/// The JSON and the text of one run's report.
static REPORT: LazyLock<(Value, String)> = LazyLock::new(|| {
    let run = Run::new();
    (common::report(&run.trace), run.text)
});

fn line_of(mark: &str) -> u64 {
    common::marked_line("planted/sites.cpp", mark)
}

#[track_caller]
fn work<'a>(report: &'a Value, short_name: &str) -> &'a Value {
    let mut lines = items(&report["kernels"]).chain(items(&report["transfers"]));
    lines.find(|line| line["short_name"] == short_name).unwrap_or_else(|| panic!("{report:#}"))
}

/// The line and the count of each site of some work, by line.
fn launches(short_name: &str) -> Vec<(u64, u64)> {
    let mut launches = Vec::new();
    for site in items(&work(&REPORT.0, short_name)["sites"]) {
        assert!(site["file"].as_str().unwrap().ends_with("tests/planted/sites.cpp"), "{site}");
        launches.push((site["line"].as_u64().unwrap(), site["count"].as_u64().unwrap()));
    }
    launches.sort();
    launches
}

fn each_launch_has_its_own_line() {
    assert_eq!(launches("FromTwoLines"), [(line_of("often"), 100), (line_of("once"), 1)]);
    assert_eq!(launches("Memset (Device)")[0], (line_of("memset"), 1));
}

fn a_launch_from_an_inlined_function_has_that_functions_line() {
    let name = "launch_inlined (lambda 1)";
    assert_eq!(launches(name), [(line_of("inlined"), 1)]);
    assert_eq!(work(&REPORT.0, name)["sites"][0]["function"], "launch_inlined");
}

fn a_launch_that_the_scheduler_held_back_has_no_line() {
    assert_eq!(work(&REPORT.0, "HeldBack")["count"], 3);
    assert_eq!(launches("HeldBack"), [(line_of("held"), 1)]);
}

fn allocation_sites() -> impl Iterator<Item = &'static Value> {
    items(&REPORT.0["processes"][0]["memory"]["sites"])
}

/// The memory that a static destructor frees is no leak, nor is the buffer.
fn only_the_leak_was_never_freed() {
    let leaks = allocation_sites().filter(|site| site["never_freed"]["count"] != 0);
    let leaks: Vec<_> = leaks.map(|site| json!([site["line"], site["never_freed"]])).collect();
    assert_eq!(leaks, [json!([line_of("leak"), {"count": 3, "bytes": 15 * MIB}])]);

    let place = format!("  sites.cpp:{} ", line_of("leak"));
    let row = REPORT.1.lines().find(|row| row.starts_with(&place));
    assert!(row.is_some_and(|row| row.ends_with(" 15.0 MiB")), "{}", REPORT.1);
}

fn allocation_in_a_loop_is_named_with_its_line_and_its_size() {
    let site = allocation_sites().find(|site| site["line"] == line_of("loop")).unwrap();
    let figures = json!([site["count"], site["total_bytes"], site["peak_bytes"]]);
    assert_eq!(figures, json!([200, 200 * 16 * MIB, 16 * MIB]));

    let mut findings = items(&REPORT.0["findings"]);
    let finding = findings.find(|finding| finding["kind"] == "allocation-in-loop");
    let finding = finding.unwrap_or_else(|| panic!("{}", REPORT.1));
    assert_eq!(finding["place"], format!("sites.cpp:{}", line_of("loop")));
    assert_contains(finding["text"].as_str().unwrap(), "200 times, 16.0 MiB");
}

fn each_kind_of_memory_has_its_peak() {
    let heaps = items(&REPORT.0["processes"][0]["memory"]["heaps"]);
    let peaks: Vec<_> = heaps.map(|heap| json!([heap["kind"], heap["peak_bytes"]])).collect();
    let expected = json!([["Device", 24 * MIB], ["Managed", 15 * MIB], ["Pinned", MIB]]);
    assert_eq!(json!(peaks), expected);
}

fn all_outputs_have_the_same_short_name_and_line() {
    let run = Run::new();
    let (name, line) = ("launch_inlined (lambda 1)", line_of("inlined"));

    let is_its_row =
        |row: &str| row.starts_with(name) && row.contains(&format!("sites.cpp:{line}"));
    assert!(run.text.lines().any(is_its_row), "{}", run.text);
    assert_lacks(&run.text, "{lambda");
    assert_contains(&run.output_of(&["report", "--full-names"]), "launch_inlined(sycl::");
    assert_contains(&run.output_of(&["report", "--html", "-"]), &format!(r#""short":"{name}""#));

    let csv = run.output_of(&["export", "--format", "csv", "-o", "-"]);
    let row = csv.lines().find(|row| row.contains(name)).unwrap();
    assert_contains(row, &format!("sites.cpp,{line},"));

    let memory = run.output_of(&["export", "--format", "memory", "-o", "-"]);
    let leaked = format!("sites.cpp,{}", line_of("leak"));
    assert_eq!(memory.lines().filter(|row| row.ends_with(&leaked)).count(), 3);

    let folder = run.trace.with_extension("kineto");
    run.output_of(&["export", "--format", "kineto", "-o", folder.to_str().unwrap()]);
    let file = fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let kineto: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let event = items(&kineto["traceEvents"]).find(|event| event["args"]["short name"] == name);
    assert_eq!(event.unwrap()["args"]["line"], line);
}

/// Checks that a report has one note on source lines, with `cause`, and no line at all.
#[track_caller]
fn report_without_lines(run: &Run, cause: &str) -> Value {
    let report = common::report(&run.trace);
    let notes = items(&report["notes"]).map(|note| note.as_str().unwrap());
    let notes: Vec<&str> = notes.filter(|note| note.contains("Source lines")).collect();
    assert!(
        matches!(notes[..], [note] if note.contains(&format!("my sites {cause}"))),
        "{notes:?}"
    );
    assert_lacks(&report.to_string(), "sites.cpp");
    assert_eq!(work(&report, "FromTwoLines")["count"], 101);
    report
}

/// Changes a program's build id, as building it from other sources does.
fn change_build_id(program: &Path) {
    const NOTE_HEADER: &[u8] = b"\x14\0\0\0\x03\0\0\0GNU\0";
    let mut bytes = fs::read(program).unwrap();
    let header = bytes.windows(NOTE_HEADER.len()).position(|window| window == NOTE_HEADER);
    bytes[header.unwrap() + NOTE_HEADER.len()] ^= 1;
    fs::write(program, bytes).unwrap();
}

fn a_binary_that_was_rebuilt_stripped_or_moved_gives_one_note_and_no_line() {
    let run = Run::new();
    let sites_in = |report: Value| work(&report, "FromTwoLines")["sites"].clone();

    change_build_id(&run.program);
    assert_eq!(sites_in(report_without_lines(&run, "has changed")), json!([]));
    change_build_id(&run.program);

    succeeds(Command::new("strip").arg("--strip-debug").arg(&run.program));
    let sites = sites_in(report_without_lines(&run, "has no debug info"));
    assert_eq!(json!([sites[0]["function"], sites[0]["count"]]), json!(["main", 101]));

    succeeds(Command::new("strip").arg(&run.program));
    assert_eq!(sites_in(report_without_lines(&run, "is stripped")), json!([]));

    fs::rename(&run.program, run.program.with_extension("moved")).unwrap();
    assert_eq!(sites_in(report_without_lines(&run, "has been moved")), json!([]));
}

fn a_copy_beside_the_trace_gives_the_lines_if_it_is_what_ran() {
    let run = Run::new();
    let sites_now = || work(&common::report(&run.trace), "FromTwoLines")["sites"].clone();
    let sites = sites_now();
    let copy = run.trace.join("my sites");
    fs::copy(&run.program, &copy).unwrap();

    change_build_id(&run.program);
    assert_eq!(sites_now(), sites);
    fs::remove_file(&run.program).unwrap();
    assert_eq!(sites_now(), sites);

    change_build_id(&copy);
    let report = report_without_lines(&run, "has been moved");
    assert_contains(&report["notes"].to_string(), "folder does not match the run");
}

pub fn tests() -> Vec<(&'static str, fn())> {
    named![fn();
        each_launch_has_its_own_line,
        a_launch_from_an_inlined_function_has_that_functions_line,
        a_launch_that_the_scheduler_held_back_has_no_line,
        only_the_leak_was_never_freed,
        allocation_in_a_loop_is_named_with_its_line_and_its_size,
        each_kind_of_memory_has_its_peak,
        all_outputs_have_the_same_short_name_and_line,
        a_binary_that_was_rebuilt_stripped_or_moved_gives_one_note_and_no_line,
        a_copy_beside_the_trace_gives_the_lines_if_it_is_what_ran,
    ]
}
