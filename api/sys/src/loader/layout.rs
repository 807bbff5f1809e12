//! What the probe learns of a loader, and the one line of text in which it tells that.
//!
//! ```text
//! layout 2026.0;0 1 2 ...;urGetAdapterProcAddrTable urAdapterGet urAdapterRelease ...;...
//! ```
//!
//! The parts are the release, the device queries, and each table's getter with its slots' forms.

use std::fmt::Write as _;

use super::Refusal;
use crate::{FORMS, MAX_SLOTS, Release, Table, ur_device_info_t};

/// What each of the helper's answers begins with. The loader and the dynamic linker may print too.
const ANSWER: &str = "urtick-probe: ";

/// All that is particular to one loader.
#[derive(Debug)]
pub struct Layout {
    /// The release whose types the loader has.
    pub release: &'static Release,
    pub device_queries: Vec<ur_device_info_t>,
    /// Each table's getter and the forms in its slots, in the order of `ur_dditable_t`.
    pub tables: Vec<(String, Vec<usize>)>,
}

impl Layout {
    /// The layout of a release as Intel packages it.
    pub fn of(release: &'static Release) -> Self {
        let tables = release.tables.iter().map(|table| (table.getter.into(), table.slots.into()));
        Self { release, device_queries: release.device_queries.into(), tables: tables.collect() }
    }

    pub fn into_release(self) -> &'static Release {
        let tables = self.tables.into_iter();
        let tables =
            tables.map(|(getter, slots)| Table { getter: getter.leak(), slots: slots.leak() });
        Box::leak(Box::new(Release {
            name: self.release.name,
            bit: self.release.bit,
            tables: tables.collect::<Vec<_>>().leak(),
            device_queries: self.device_queries.leak(),
            constants: self.release.constants.clone(),
        }))
    }

    pub fn to_text(&self) -> String {
        let queries: Vec<String> = self.device_queries.iter().map(u32::to_string).collect();
        let mut text = format!("{};{}", self.release.name, queries.join(" "));
        for (getter, slots) in &self.tables {
            let fields: Vec<&str> = slots.iter().map(|&form| FORMS[form].field).collect();
            let _ = write!(text, ";{getter} {}", fields.join(" "));
        }
        text
    }

    pub fn from_text(text: &str) -> Option<Self> {
        let mut parts = text.split(';');
        let release = Release::named(parts.next()?)?;
        let queries = parts.next()?.split(' ').map(|query| query.parse().ok());
        let device_queries = queries.collect::<Option<_>>()?;

        let mut tables: Vec<(String, Vec<usize>)> = Vec::new();
        for part in parts {
            let (getter, fields) = part.split_once(' ')?;
            let form_named = |field: &str| FORMS.iter().position(|form| form.field == field);
            tables.push((getter.into(), fields.split(' ').map(form_named).collect::<Option<_>>()?));
        }
        let slot_count: usize = tables.iter().map(|(_, slots)| slots.len()).sum();
        (1..=MAX_SLOTS).contains(&slot_count).then_some(Self { release, device_queries, tables })
    }
}

/// The helper's answer, as a line without its end.
pub fn to_answer(outcome: &Result<Layout, Refusal>) -> String {
    match outcome {
        Ok(layout) => format!("{ANSWER}layout {}", layout.to_text()),
        Err(Refusal::NoLoader) => format!("{ANSWER}no loader"),
        Err(Refusal::Stripped) => format!("{ANSWER}no symbols"),
        Err(Refusal::Unknown(cause)) => format!("{ANSWER}unknown {}", cause.replace('\n', " ")),
    }
}

/// Reads a line of the helper's output, if that is its answer.
pub fn from_answer(line: &str) -> Option<Result<Layout, Refusal>> {
    match line.strip_prefix(ANSWER)?.split_once(' ')? {
        ("layout", text) => Layout::from_text(text).map(Ok),
        ("no", "loader") => Some(Err(Refusal::NoLoader)),
        ("no", "symbols") => Some(Err(Refusal::Stripped)),
        ("unknown", cause) => Some(Err(Refusal::Unknown(cause.into()))),
        _ => None,
    }
}
