//! The categories, arguments and counters of the Perfetto and Kineto files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

use flate2::read::ZlibDecoder;
use prost::Message;
use serde_json::Value;
use urtick_trace::export::perfetto;

use super::job::Job;
use super::page::{Page, marked_by};
use crate::support::{Exports, ignore_progress};

/// The columns of the reference's tables that have each format's names.
const PERFETTO: usize = 0;
const KINETO: usize = 1;

/// An event's category, and the names of its arguments.
type Event = (String, Vec<String>);

/// Asserts that events have the categories of a column, and that each sort of event, such as "work",
/// has the arguments that the reference gives it.
#[track_caller]
fn assert_described(column: usize, events: &[Event]) {
    let page = Page::read();
    let mut sorts = BTreeMap::new();
    for row in &page.section("categories").rows {
        let sort = marked_by('*', &row[2]).next().unwrap();
        for category in marked_by('`', &row[column]) {
            sorts.entry(category).or_insert(sort);
        }
    }
    let categories = BTreeSet::from_iter(events.iter().map(|(category, _)| category.as_str()));
    assert_eq!(categories, sorts.keys().copied().collect(), "written, and in the reference");

    let mut described = BTreeSet::new();
    for row in &page.section("arguments").rows {
        for sort in row[2].split(", ") {
            described.extend(marked_by('`', &row[column]).map(|name| (sort, name)));
        }
    }
    let mut written = BTreeSet::new();
    for (category, names) in events {
        // In Kineto, paging shares its category with work.
        let is_paging = names.iter().any(|name| name == "paging_ns");
        let sort = if is_paging { "paging" } else { sorts[category.as_str()] };
        written.extend(names.iter().map(|name| (sort, name.as_str())));
    }
    let differences = [&written - &described, &described - &written];
    assert_eq!(differences, [const { BTreeSet::new() }; 2], "only written, and only described");
}

#[test]
fn the_reference_has_exactly_kinetos_categories_arguments_and_counters() {
    let document: Value = serde_json::from_str(&Exports::of(&Job::new().run).kineto).unwrap();
    let with_phase = |phase: &'static str| {
        document["traceEvents"].as_array().unwrap().iter().filter(move |event| event["ph"] == phase)
    };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let arguments =
        |event: &Value| Vec::from_iter(event["args"].as_object().unwrap().keys().cloned());

    let events = with_phase("X").map(|event| (text(&event["cat"]), arguments(event)));
    assert_described(KINETO, &events.collect::<Vec<_>>());

    let mut written = BTreeSet::new();
    for counter in with_phase("C") {
        let name = text(&counter["name"]);
        let without_heap = name.split_inclusive(": ").next().unwrap();
        written.insert([without_heap.to_owned(), arguments(counter).join(" ")]);
    }
    let first_code = |cell: &str| marked_by('`', cell).next().unwrap().to_owned();
    let page = Page::read();
    let described = page.section("counters").rows.iter();
    assert_eq!(written, described.map(|row| [first_code(&row[0]), first_code(&row[2])]).collect());
}

#[test]
fn the_reference_has_exactly_perfettos_categories_and_arguments() {
    let mut file = Vec::new();
    perfetto::write(&Job::new().run, &ignore_progress, &mut file).unwrap();
    let mut packets = Vec::new();
    for chunk in Trace::decode(&file[..]).unwrap().packets {
        ZlibDecoder::new(&chunk.compressed_packets[..]).read_to_end(&mut packets).unwrap();
    }

    let mut categories = BTreeMap::new();
    let mut names = BTreeMap::new();
    let mut events = Vec::new();
    for packet in Trace::decode(&packets[..]).unwrap().packets {
        let new = packet.interned_data.unwrap_or_default();
        categories.extend(new.categories.into_iter().map(|it| (it.id, it.text)));
        names.extend(new.argument_names.into_iter().map(|it| (it.id, it.text)));
        if let Some(TrackEvent { category: Some(category), arguments }) = packet.event {
            let arguments = arguments.iter().map(|argument| names[&argument.name].clone());
            events.push((categories[&category].clone(), arguments.collect()));
        }
    }
    assert_described(PERFETTO, &events);
}

/// This and the messages below have those fields of `perfetto_trace.proto` that lead to the names.
#[derive(Message)]
struct Trace {
    #[prost(message, repeated, tag = 1)]
    packets: Vec<Packet>,
}

#[derive(Message)]
struct Packet {
    #[prost(message, optional, tag = 11)]
    event: Option<TrackEvent>,
    #[prost(message, optional, tag = 12)]
    interned_data: Option<InternedData>,
    #[prost(bytes = "vec", tag = 50)]
    compressed_packets: Vec<u8>,
}

#[derive(Message)]
struct TrackEvent {
    #[prost(uint64, optional, tag = 3)]
    category: Option<u64>,
    #[prost(message, repeated, tag = 4)]
    arguments: Vec<Argument>,
}

#[derive(Message)]
struct Argument {
    #[prost(uint64, tag = 1)]
    name: u64,
}

#[derive(Message)]
struct InternedData {
    #[prost(message, repeated, tag = 1)]
    categories: Vec<InternedText>,
    #[prost(message, repeated, tag = 3)]
    argument_names: Vec<InternedText>,
}

#[derive(Message)]
struct InternedText {
    #[prost(uint64, tag = 1)]
    id: u64,
    #[prost(string, tag = 2)]
    text: String,
}
