//! Finds the release whose enumerations and structs a loader has.
//!
//! A loader may have more or fewer of them than a release, as one does that was built between two
//! releases. But nothing may have another meaning:
//!
//! | The loader | So |
//! |---|---|
//! | prints one of the release's values by another name | it does not have that release's types |
//! | has one of the release's names among its strings, and does not print it for the release's value | the same |
//! | has a known struct among its strings, and does not print it with the known fields | it has no release's types |
//! | has fewer than half of the known structs among its strings | the same |
//!
//! Of the releases that are left, the one with the fewest enumerators too many or too few is taken.

use std::collections::{BTreeMap, BTreeSet};

use super::printer::{Printer, leading_name, member_names};
use super::route::Route;
use super::unknown;
use super::vocabulary::{ENUMERATIONS, STRUCTURES};
use crate::loader::file::LibraryFile;
use crate::{Refusal, Release, ur_device_info_t};

pub struct Enumeration {
    pub name: &'static str,
    /// `None` for `ur_result_t`, which has a printer of its own.
    pub route: Option<Route>,
    /// Each enumerator's name and value, and the bits of the releases in which it has both.
    pub enumerators: &'static [(&'static str, u32, u32)],
}

pub struct Structure {
    pub name: &'static str,
    pub route: Route,
    pub fields: &'static [&'static str],
}

const DEVICE_QUERIES: &str = "ur_device_info_t";

/// What the loader calls each value of an enumeration, for those that it has.
type Names = BTreeMap<u32, String>;

/// A release's value of an enumerator.
pub fn value_of(enumerator: &str, release: &Release) -> Option<u32> {
    let mut all = ENUMERATIONS.iter().flat_map(|enumeration| enumeration.enumerators);
    let found = all.find(|(name, _, releases)| releases & release.bit != 0 && *name == enumerator);
    found.map(|&(_, value, _)| value)
}

/// Gives the release whose types the loader has, and the device queries of both.
pub fn learn(
    file: &LibraryFile<'_>,
    printer: &mut Printer,
) -> Result<(&'static Release, Vec<ur_device_info_t>), Refusal> {
    check_structures(file, printer)?;

    let names: Vec<Names> =
        ENUMERATIONS.iter().map(|enumeration| print_values(enumeration, printer)).collect();
    let comparisons = Release::all().map(|release| (compare(release, &names, file), release));
    let (closest, release) = comparisons
        .min_by_key(|(comparison, _)| (comparison.conflicts.len(), comparison.differences))
        .expect("there are releases");
    if let Some(enumerator) = closest.conflicts.first() {
        let release = release.name;
        return Err(unknown(format!("its {enumerator} is not that of oneAPI {release}")));
    }

    let of_enumerations = ENUMERATIONS.iter().zip(names);
    let queries = of_enumerations.filter(|(enumeration, _)| enumeration.name == DEVICE_QUERIES);
    let mut queries: BTreeSet<_> = queries.flat_map(|(_, names)| names.into_keys()).collect();
    if queries.is_empty() {
        return Err(unknown("it cannot print its types"));
    }
    // A deprecated query is not printed.
    queries.extend(release.device_queries);
    Ok((release, queries.into_iter().collect()))
}

fn check_structures(file: &LibraryFile<'_>, printer: &mut Printer) -> Result<(), Refusal> {
    let mut checked = 0;
    for structure in STRUCTURES {
        let name = structure.name;
        let opening = format!("(struct {name}){{");
        if !file.has_string(&opening) {
            continue;
        }
        if !has_known_fields(structure, &opening, printer) {
            return Err(unknown(format!("its {name} has other fields than urtick knows")));
        }
        checked += 1;
    }
    // A loader that prints structs in another style would otherwise pass with none of them checked.
    if checked < STRUCTURES.len() / 2 {
        return Err(unknown("it does not print its structs as urtick knows them"));
    }
    Ok(())
}

fn has_known_fields(structure: &Structure, opening: &str, printer: &mut Printer) -> bool {
    let route = &structure.route;
    let parameters = printer.parameters(route.function).unwrap_or_default();
    let text = route.print(printer, &parameters, None).unwrap_or_default();
    text.split_once(opening).is_some_and(|(_, fields)| member_names(fields) == structure.fields)
}

/// Has the loader print each value that an enumeration has in any release.
fn print_values(enumeration: &Enumeration, printer: &mut Printer) -> Names {
    let mut values: BTreeSet<u32> =
        enumeration.enumerators.iter().map(|&(_, value, _)| value).collect();
    // A query that the loader knows is answered as unsupported, and any other as invalid, for which
    // libsycl throws. So new ones are looked for: they follow others, or begin an extension's block.
    let seeks_new_values = enumeration.name == DEVICE_QUERIES;
    if seeks_new_values {
        let blocks = (0..0x2_0000).step_by(0x1000);
        values.extend(blocks.flat_map(|block| (block..block + 0x100).step_by(0x10)));
    }

    let route = enumeration.route.as_ref();
    let parameters = route.and_then(|route| printer.parameters(route.function)).unwrap_or_default();
    let mut names = Names::new();
    while let Some(value) = values.pop_first() {
        let text = match route {
            Some(route) => route.print(printer, &parameters, Some(value)),
            None => printer.result(value),
        };
        if let Some(name) = text.as_deref().and_then(enumerator_in) {
            names.insert(value, name.into());
            if seeks_new_values {
                values.extend(value + 1..value + 0x10);
            }
        }
    }
    names
}

/// The enumerator in the printing of one value, such as `0x10 (UR_BACKEND_CUDA), .next = ...`.
fn enumerator_in(text: &str) -> Option<&str> {
    let value = text.split([',', '}']).next()?;
    Some(leading_name(&value[value.find("UR_")?..]))
}

/// How a loader's enumerators stand to a release's.
#[derive(Default)]
struct Comparison {
    /// The release's enumerators that the loader has otherwise.
    conflicts: Vec<&'static str>,
    /// How many known enumerators only one of the two has.
    differences: usize,
}

fn compare(release: &Release, names: &[Names], file: &LibraryFile<'_>) -> Comparison {
    let mut comparison = Comparison::default();
    for (enumeration, names) in ENUMERATIONS.iter().zip(names) {
        for &(name, value, releases) in enumeration.enumerators {
            let printed = names.get(&value);
            let is_in_loader = printed.is_some_and(|printed| printed == name);
            let is_in_release = releases & release.bit != 0;
            if is_in_release && !is_in_loader && (printed.is_some() || file.has_string(name)) {
                comparison.conflicts.push(name);
            } else if is_in_release != is_in_loader {
                comparison.differences += 1;
            }
        }
    }
    comparison
}
