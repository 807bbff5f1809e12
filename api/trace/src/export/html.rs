//! A run as one web page, with the report and a timeline. The page needs no other file.
//!
//! The page is the files in `page/`, one JSON object that `page/model/types.d.ts` describes, and the
//! deflated columns of the timeline. Nothing is bundled or compiled: an import map gives the browser
//! each module as a `data:` URL.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::timeline::Timeline;
use super::write_error;
use crate::Result;
use crate::read::{Class, Labels, Progress, Run};
use crate::report::{FullReport, Report};

const MARKUP: &str = include_str!("page/page.html");
const STYLE: &str = concat!(
    include_str!("page/base.css"),
    include_str!("page/page.css"),
    include_str!("page/timeline.css"),
);

/// Pairs the name by which each module is imported with the module's source.
macro_rules! modules {
    ($($path:literal,)*) => { &[$(($path, include_str!($path))),*] };
}

const MODULES: &[(&str, &str)] = modules![
    "page/dom.js",
    "page/figures/flame.js",
    "page/figures/gaps.js",
    "page/figures/hardware.js",
    "page/figures/parts.js",
    "page/figures/processes.js",
    "page/figures/ranges.js",
    "page/figures/stretch.js",
    "page/figures/work.js",
    "page/format.js",
    "page/main.js",
    "page/model/address.js",
    "page/model/colours.js",
    "page/model/data.js",
    "page/model/marks.js",
    "page/model/query.js",
    "page/model/rows.js",
    "page/model/state.js",
    "page/numbers.js",
    "page/panels/bandwidth.js",
    "page/panels/devices.js",
    "page/panels/findings.js",
    "page/panels/flame.js",
    "page/panels/gaps.js",
    "page/panels/heading.js",
    "page/panels/memory.js",
    "page/panels/overview.js",
    "page/panels/ranges.js",
    "page/panels/ranks.js",
    "page/panels/selection.js",
    "page/panels/table.js",
    "page/panels/tabs.js",
    "page/panels/work.js",
    "page/timeline/actions.js",
    "page/timeline/bars.js",
    "page/timeline/canvas.js",
    "page/timeline/counters.js",
    "page/timeline/describe.js",
    "page/timeline/details.js",
    "page/timeline/drag.js",
    "page/timeline/keys.js",
    "page/timeline/layout.js",
    "page/timeline/minimap.js",
    "page/timeline/plot.js",
    "page/timeline/pointer.js",
    "page/timeline/ruler.js",
    "page/timeline/toolbar.js",
];

/// Like [`write_full`], but returns only the basic part of the report.
pub fn write(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<Report> {
    write_full(run, progress, out).map(Report::from)
}

/// Reads a run, writes its page, and returns its report.
pub fn write_full(run: &Run, progress: Progress<'_>, out: impl Write) -> Result<FullReport> {
    let mut timeline = Timeline::new(run.files.len());
    let (report, labels) = FullReport::with_observer(run, progress, |file_index, item| {
        timeline.add(file_index, item)
    })?;

    let timeline = timeline.pack(&report, &labels).map_err(write_error)?;
    let targets: Vec<_> = report.findings.iter().map(|finding| &finding.target).collect();
    let data = json!({
        "report": report,
        "labels": labels_json(&labels),
        "targets": targets,
        "timeline": timeline.json,
    });
    write_page(&data, &timeline.columns, out).map_err(write_error)?;
    Ok(report)
}

fn labels_json(labels: &Labels) -> Vec<Value> {
    let mut entries = Vec::new();
    for (index, label) in (0..).zip(&labels.all) {
        let short = labels.short_name(index);
        let table = match label.class {
            Class::Kernel => "kernels",
            Class::Transfer => "transfers",
            Class::Other => "others",
        };
        entries.push(
            json!({"name": label.name, "symbol": label.symbol, "short": short, "table": table}),
        );
    }
    entries
}

fn import_map() -> Value {
    let entry = |&(name, source): &(&'static str, &str)| {
        // The browser's debugger shows the module under the name in this comment.
        let source = BASE64_STANDARD.encode(format!("{source}//# sourceURL={name}\n"));
        (name, format!("data:text/javascript;base64,{source}"))
    };
    let imports: Value = MODULES.iter().map(entry).collect();
    json!({"imports": imports})
}

fn write_page(data: &Value, columns: &[u8], mut out: impl Write) -> io::Result<()> {
    // Without a `<`, no name from the trace can end the script element or open a comment.
    let data = data.to_string().replace('<', "\\u003c");
    let columns = BASE64_STANDARD.encode(columns);

    write!(out, "{MARKUP}")?;
    writeln!(out, "<style>\n{STYLE}</style>")?;
    writeln!(out, r#"<script type="importmap">{}</script>"#, import_map())?;
    writeln!(out, r#"<script id="data" type="application/json">{data}</script>"#)?;
    writeln!(out, "<script id=\"columns\" type=\"text/plain\">{columns}\n</script>")?;
    writeln!(out, r#"<script type="module">import "page/main.js";</script>"#)?;
    out.flush()
}
