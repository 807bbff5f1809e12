//! Compares JSON and CSV with the reference's tables of keys and columns.
//!
//! A table describes one kind of object, and a link in the column "Type" leads to the table for a
//! key's value. So each key is looked for by its whole path.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::page::{Page, anchors_in, marked_by};

/// One key or column, as the reference has it.
struct Key<'a> {
    section: &'a str,
    name: &'a str,
    /// The type, without what follows its comma.
    kind: &'a str,
    may_be_null: bool,
    may_be_absent: bool,
    meaning: &'a str,
}

/// The keys of a section, and of those that it includes.
fn keys_of<'a>(page: &'a Page, anchor: &'a str) -> Vec<Key<'a>> {
    let section = page.section(anchor);
    let mut keys = Vec::new();
    for row in &section.rows {
        let (kind, otherwise) = row[1].split_once(", or ").unwrap_or((&row[1], ""));
        keys.extend(marked_by('`', &row[0]).map(|name| Key {
            section: anchor,
            name,
            kind,
            may_be_null: matches!(otherwise, "null" | "empty"),
            may_be_absent: otherwise == "absent",
            meaning: &row[2],
        }));
    }
    keys.extend(section.includes.iter().flat_map(|included| keys_of(page, included)));
    keys
}

pub struct Checker<'a> {
    page: &'a Page,
    /// The section and the name of each key that some output had.
    written: BTreeSet<(&'a str, &'a str)>,
    mismatches: BTreeSet<String>,
}

impl<'a> Checker<'a> {
    pub fn new(page: &'a Page) -> Self {
        Self { page, written: BTreeSet::new(), mismatches: BTreeSet::new() }
    }

    pub fn check_json(&mut self, anchor: &'a str, document: &Value) {
        self.check_object(anchor, document.as_object().unwrap(), anchor);
    }

    pub fn check_csv(&mut self, anchor: &'a str, text: &str) {
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let header = reader.headers().unwrap().clone();
        for row in reader.records() {
            let row = row.unwrap();
            let cells = header.iter().map(String::from).zip(row.iter().map(value_of_cell));
            self.check_object(anchor, &cells.collect(), anchor);
        }
        if !header.iter().eq(keys_of(self.page, anchor).iter().map(|key| key.name)) {
            self.mismatches.insert(format!("{anchor} does not list the header's columns in order"));
        }
    }

    /// Returns all mismatches, with the keys that no output has had.
    pub fn finish(mut self) -> BTreeSet<String> {
        for (anchor, section) in &self.page.0 {
            if !matches!(section.subject.as_str(), "Key" | "Column") {
                continue;
            }
            for Key { section, name, .. } in keys_of(self.page, anchor) {
                if !self.written.contains(&(section, name)) {
                    self.mismatches
                        .insert(format!("#{section} has {name}, which is never written"));
                }
            }
        }
        self.mismatches
    }

    fn check_object(&mut self, anchor: &'a str, object: &Map<String, Value>, path: &str) {
        let keys = keys_of(self.page, anchor);
        for name in object.keys() {
            if keys.iter().all(|key| key.name != name) {
                self.mismatches.insert(format!("{path}.{name} is written, and #{anchor} lacks it"));
            }
        }
        for key in &keys {
            let path = format!("{path}.{}", key.name);
            let Some(value) = object.get(key.name) else {
                if !key.may_be_absent {
                    self.mismatches.insert(format!("{path} is absent, and #{anchor} has it"));
                }
                continue;
            };
            self.written.insert((key.section, key.name));
            if !(value.is_null() && key.may_be_null) {
                self.check_value(key, key.kind, value, &path);
            }
        }
    }

    /// `kind` is the key's type, or that of its elements.
    fn check_value(&mut self, key: &Key<'a>, kind: &'a str, value: &Value, path: &str) {
        if let (Some(kind), Value::Array(elements)) = (kind.strip_prefix("list of "), value) {
            for element in elements {
                self.check_value(key, kind, element, &format!("{path}[]"));
            }
            return;
        }
        if let (true, Value::Object(object)) = (kind.starts_with('['), value) {
            return self.check_object(anchors_in(kind).next().unwrap(), object, path);
        }
        let has_type = match kind {
            "ns" | "ns from the origin" | "ns on the clock" | "bytes" => value.is_u64(),
            "integer" => value.is_u64() || value.is_i64(),
            "fraction" => value.as_f64().is_some_and(|number| (0.0..=1.0).contains(&number)),
            "number" | "GB/s" | "W" | "J" | "MHz" => value.is_number(),
            "boolean" => value.is_boolean(),
            "word" => marked_by('`', key.meaning).any(|word| value == word),
            "text" => value.is_string(),
            "events" => value.is_object(),
            _ => false,
        };
        if !has_type {
            self.mismatches.insert(format!("{path} is {value}, which is not its type: {kind}"));
        }
    }
}

fn value_of_cell(cell: &str) -> Value {
    if cell.is_empty() {
        return Value::Null;
    }
    serde_json::from_str(cell).unwrap_or_else(|_| cell.into())
}
