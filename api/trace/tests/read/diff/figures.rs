//! The rows of a comparison, and how they are written.

use super::*;

const FIRST: &str = "f()::{lambda()#1}";
const SECOND: &str = "f()::{lambda()#2}";
const THIRD: &str = "f()::{lambda()#3}";

#[test]
fn changes_come_largest_first_with_what_is_new_or_gone() {
    let before = app(&[("a", 1, 1000), ("b", 1, 1000), ("old", 1, 300), ("steady", 1, 5000)]);
    let mut after = app(&[("a", 1, 1200), ("b", 1, 400), ("young", 1, 50), ("steady", 1, 5010)]);
    after.start_up += 500_000;
    after.upload = 150;
    after.step = 500;
    after.bytes = 900;

    let diff = diff(&[before], &[after]);

    let kernels = [
        ("b", Status::Less, -600),
        ("old", Status::Gone, -300),
        ("a", Status::More, 200),
        ("young", Status::New, 50),
        ("steady", Status::Noise, 10),
    ];
    assert_eq!(changes(&diff.kernels), kernels);
    let totals = [
        ("wall time", Status::More, 500_000),
        ("working time", Status::Same, 0),
        ("all device work", Status::Less, -590),
        ("all kernels", Status::Less, -640),
    ];
    assert_eq!(changes(&diff.totals), totals);
    assert_eq!(diff.totals[1].median_before(), 100_000 * US);
    assert_eq!(changes(&diff.wall)[0], ("driver start-up", Status::More, 500_000));
    assert_eq!(changes(&diff.transfers), [("Memcpy HtoD (Pinned -> Device)", Status::More, 50)]);
    assert_eq!(
        changes(&diff.ranges),
        [("step", Status::More, 450), ("step > inner", Status::Same, 0)]
    );
    assert_eq!(diff.range_work[0].change, -590_000);
    assert_eq!((diff.memory[0].status, diff.memory[0].change), (Status::Less, -100));
}

#[test]
fn a_renumbered_lambda_is_compared_with_itself_even_if_it_is_chosen_by_name() {
    let dir = write_sides(
        &[app(&[(FIRST, 16, 100), (SECOND, 24, 1000)])],
        &[app(&[(FIRST, 8, 5), (SECOND, 16, 100), (THIRD, 32, 1100)])],
    );
    let all = diff_in(&dir, &gate()).unwrap();
    let expected = [
        ("f (lambda 3)", Status::More, 100),
        ("f (lambda 1)", Status::New, 5),
        ("f (lambda 2)", Status::Same, 0),
    ];
    assert_eq!(changes(&all.kernels), expected);
    assert_eq!(all.kernels[0].before.as_ref().unwrap().names, [SECOND]);

    let mut options = gate();
    options.filter.kernels = vec!["LAMBDA 3".into()];
    let chosen = diff_in(&dir, &options).unwrap();
    assert_eq!(changes(&chosen.kernels), expected[..1]);
    assert_eq!(failures(&chosen), ["f (lambda 3)"]);

    options.filter.kernels = vec!["g".into()];
    assert!(diff_in(&dir, &options).unwrap_err().0.contains(r#"neither side has a kernel "g""#));
}

#[test]
fn a_kernel_can_be_chosen_by_its_symbol() {
    let side = [app(&[("_ZTS5Solve", 16, 100), ("_ZTS6Solver", 24, 200), ("_ZTS3Mix", 8, 5)])];
    let dir = write_sides(&side, &side);
    let chosen_by = |text: &str| -> Vec<String> {
        let mut options = Options::default();
        options.filter.kernels = vec![text.into()];
        diff_in(&dir, &options).unwrap().kernels.into_iter().map(|row| row.name).collect()
    };
    assert_eq!(chosen_by("_ZTS5Solve"), ["Solve"]);
    assert_eq!(chosen_by("zts6"), ["Solver"]);
}

#[test]
fn lambdas_that_cannot_be_told_apart_are_one_sum() {
    let diff = diff(
        &[app(&[(FIRST, 16, 100), (SECOND, 16, 1000)])],
        &[app(&[(FIRST, 16, 1), (SECOND, 16, 100), (THIRD, 16, 1000)])],
    );
    assert_eq!(changes(&diff.kernels), [("f (lambda 1) and others", Status::Noise, 1)]);
    assert_warns(&diff, "3 of the kernels after cannot be told apart");
}

#[test]
fn markdown_lists_only_failures_and_has_no_empty_column() {
    let mut text = Vec::new();
    markdown::write(&diff(&[solver(500)], &[solver(600)]), 8, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();

    let items: Vec<&str> = text.lines().filter(|line| line.starts_with("- ")).collect();
    assert_eq!(items, ["- `solve`: **+20.0%, from 500 us to 600 us**"]);
    assert!(text.contains("\n| Total | Before | After |"), "{text}");
    assert!(text.contains("\n| Kernel | Count | Before | After |"), "{text}");
}

#[test]
fn a_note_says_when_copies_are_not_in_the_sum_of_the_devices_work() {
    let has_note = |diff: &Diff| diff.notes.iter().any(|note| note.contains("leaves such copies"));
    let trace = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/v2.urtrace"));

    assert!(has_note(&diff_of(trace, trace, &gate()).unwrap()));
    assert!(!has_note(&diff(&[solver(500)], &[solver(500)])));
}

#[test]
fn names_stay_text_in_markdown_and_on_the_page() {
    let hostile = |micros| App { device: "<i>`", ..app(&[("<i>|\"`@all\n# x", 1, micros)]) };
    let diff = diff(&[App { device: "H100", ..hostile(100) }], &[hostile(200)]);

    let mut text = Vec::new();
    markdown::write(&diff, 8, &mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    assert!(text.contains(r#"| `` <i>\|"`@all\n# x `` | 1 | 100 us | 200 us |"#), "{text}");
    for line in text.lines().filter(|line| line.contains("<i>")) {
        let mut outside_code = line.split("``").step_by(2);
        assert!(outside_code.all(|part| !part.contains("<i>")), "{line}");
    }

    let mut page = Vec::new();
    html::write(&diff, &mut page).unwrap();
    let page = String::from_utf8(page).unwrap();
    assert!(page.contains(r#"title="&lt;i>|&quot;`@all\n# x""#), "{page}");
    assert!(!page.contains("<i>"));
}
