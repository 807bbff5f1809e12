//! Reads the sections and tables of `docs/reference.md`.

use std::collections::BTreeMap;
use std::fs;

/// The sections, by the anchors with which links name them.
pub struct Page(pub BTreeMap<String, Section>);

/// What stands under one heading.
#[derive(Default)]
pub struct Section {
    /// The anchors of the sections whose keys this one has too.
    pub includes: Vec<String>,
    /// The first cell of the table's header.
    pub subject: String,
    /// The cells of the table's other rows.
    pub rows: Vec<Vec<String>>,
}

impl Page {
    pub fn read() -> Self {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
        let text = fs::read_to_string(path).unwrap();
        let mut sections = BTreeMap::new();
        for part in text.split("\n#").skip(1) {
            let (heading, body) = part.split_once('\n').unwrap();
            let anchor = heading.trim_matches(['#', ' ']).to_lowercase().replace(' ', "-");
            let earlier = sections.insert(anchor, Section::parse(body));
            assert!(earlier.is_none(), "two sections have the heading {heading}");
        }
        Self(sections)
    }

    pub fn section(&self, anchor: &str) -> &Section {
        self.0.get(anchor).unwrap_or_else(|| panic!("the reference has no section #{anchor}"))
    }
}

impl Section {
    fn parse(body: &str) -> Self {
        let mut section = Self::default();
        for line in body.lines() {
            if line.starts_with("It also has the keys of") {
                section.includes.extend(anchors_in(line).map(String::from));
            }
            let Some(row) = line.strip_prefix("| ") else { continue };
            let cells: Vec<String> = row.split('|').map(|cell| cell.trim().into()).collect();
            if section.subject.is_empty() {
                section.subject.clone_from(&cells[0]);
            } else {
                section.rows.push(cells);
            }
        }
        section
    }
}

/// The texts that stand between two of `mark`, such as code between backticks.
pub fn marked_by(mark: char, text: &str) -> impl Iterator<Item = &str> {
    text.split(mark).skip(1).step_by(2)
}

/// The anchors of a text's links to the same page.
pub fn anchors_in(text: &str) -> impl Iterator<Item = &str> {
    text.split("](#").skip(1).filter_map(|rest| rest.split(')').next())
}
