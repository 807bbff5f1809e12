//! One page with the report and a timeline, which needs no other file.

use std::collections::BTreeMap;
use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::unwritten;
use crate::Result;
use crate::read::names::{printable, shorten};
use crate::read::{Item, Progress, Role, Run, Span};
use crate::record::{WaitKind, Work};
use crate::report::{Report, bytes};

/// The timeline has the first so many slices, calls and waits, in equal parts for the processes.
const MAX_MARKS: usize = 6_000_000;
/// Beyond so many different launches and sizes, a slice has only its name.
const MAX_DETAILS: usize = 100_000;

/// Something on the timeline.
struct Mark {
    span: Span,
    /// 0 for a wait, and otherwise one more than the label.
    label: u32,
    detail: u32,
    queued: u64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lane {
    Calls(u32),
    Waits(u32),
    Device(u32),
}

#[derive(Default)]
struct Timeline {
    /// By the file's place in the run.
    lanes: BTreeMap<(usize, Lane), Vec<Mark>>,
    details: FxHashMap<Work, u32>,
    counts: Vec<usize>,
    left_out: u64,
}

impl Timeline {
    fn add(&mut self, file: usize, item: &Item<'_>) {
        let (mut marks, room) = (0, MAX_MARKS / self.counts.len());
        let mut push = |lane, mark| {
            marks += 1;
            self.lanes.entry((file, lane)).or_default().push(mark);
        };
        match *item {
            Item::Slice(_) if self.counts[file] >= room => self.left_out += 1,
            Item::Slice(slice) => {
                let next = self.details.len() + 1;
                let new = || (next <= MAX_DETAILS).then_some(next as u32);
                let detail = self
                    .details
                    .get(&slice.work)
                    .copied()
                    .or_else(|| new().inspect(|&id| _ = self.details.insert(slice.work, id)));
                let (label, detail) = (slice.label + 1, detail.unwrap_or(0));
                push(
                    Lane::Device(slice.row.id),
                    Mark { span: slice.span, label, detail, queued: slice.queued() },
                );
                if slice.row.role != Role::Node {
                    push(
                        Lane::Calls(slice.thread),
                        Mark { span: slice.call, label, detail: 0, queued: 0 },
                    );
                }
            }
            Item::Wait(thread, span, kind, _)
                if kind != WaitKind::Copy && self.counts[file] < room =>
            {
                push(Lane::Waits(thread), Mark { span, label: 0, detail: 0, queued: 0 });
            }
            _ => {}
        }
        self.counts[file] += marks;
    }
}

/// Five varints for each mark: how much later it starts than the last, its length, and the rest.
fn pack(mut marks: Vec<Mark>, origin: u64) -> String {
    marks.sort_by_key(|mark| mark.span);
    let (mut packed, mut last) = (Vec::new(), origin);
    for Mark { span, label, detail, queued } in marks {
        for mut number in
            [span.start.saturating_sub(last), span.length(), label.into(), detail.into(), queued]
        {
            while number >= 0x80 {
                packed.push(number as u8 | 0x80);
                number >>= 7;
            }
            packed.push(number as u8);
        }
        last = last.max(span.start);
    }
    BASE64_STANDARD.encode(packed)
}

fn describe(work: Work) -> Value {
    let text = match work {
        Work::Kernel(it) => format!(
            "grid {:?}, block {:?}, {} registers, {} local memory",
            it.grid,
            it.block,
            it.registers,
            bytes(it.local_memory.into())
        ),
        Work::Graph(count) | Work::Batch(count) => format!("{count} commands"),
        _ => work.bytes().map(bytes).unwrap_or_default(),
    };
    json!([text, work.bytes()])
}

/// Reads a run and writes its page.
pub fn write(run: &Run, progress: Progress<'_>, mut out: impl Write) -> Result<Report> {
    let mut timeline = Timeline { counts: vec![0; run.files.len()], ..Timeline::default() };
    let (report, labels) = Report::with(run, progress, |file, item, _| timeline.add(file, item))?;

    let mut lanes = Vec::new();
    for ((file, lane), marks) in timeline.lanes {
        let process = &report.processes[file];
        let (order, group, title) = match lane {
            Lane::Calls(thread) => {
                (Ok((thread, 0)), "host".into(), format!("thread {thread} calls"))
            }
            Lane::Waits(thread) => {
                (Ok((thread, 1)), "host".into(), format!("thread {thread} waits"))
            }
            Lane::Device(id) => {
                let row = &process.summary.rows[id as usize];
                let device = printable(&process.summary.devices[row.track.device as usize].name);
                (Err(row.order()), format!("{device} ({})", row.track.device), row.title())
            }
        };
        let group = format!("{}: {group}", process.title);
        let lane = json!({"group": group, "title": title, "host": order.is_ok(), "count": marks.len(), "marks": pack(marks, report.origin_ns)});
        lanes.push(((file, order), lane));
    }
    lanes.sort_by(|a, b| a.0.cmp(&b.0));
    let mut details = vec![json!(["", null]); timeline.details.len() + 1];
    timeline.details.into_iter().for_each(|(work, id)| details[id as usize] = describe(work));
    let names = Vec::from_iter(labels.all.iter().map(|label| &*label.name));
    let named =
        labels.all.iter().zip(shorten(&names, 56)).map(
            |(label, short)| json!({"name": label.name, "symbol": label.symbol, "short": short}),
        );
    let data = json!({
        "report": report,
        "labels": Vec::from_iter(named),
        "details": details,
        "leftOut": timeline.left_out,
        "lanes": Vec::from_iter(lanes.into_iter().map(|(_, lane)| lane)),
    });
    // No text in it can then end the element, or open a comment.
    let data = data.to_string().replace('<', "\\u003c");
    let (head, style) = (include_str!("page/page.html"), include_str!("page/page.css"));
    let script = [
        include_str!("page/common.js"),
        include_str!("page/timeline.js"),
        include_str!("page/report.js"),
    ]
    .concat();
    write!(out, "{head}<style>\n{style}</style>\n<script id=\"data\" type=\"application/json\">{data}</script>\n<script>\n{script}</script>\n")
        .and_then(|()| out.flush())
        .map_err(unwritten)?;
    Ok(report)
}
