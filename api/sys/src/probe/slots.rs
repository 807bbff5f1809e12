//! Learns which entry point each slot of a loader's tables serves.
//!
//! With one adapter loaded, a loader's entry point passes its arguments to that adapter's slot,
//! and returns its result. So the probe fills each slot with a stub that returns a number of
//! its own, and calls the entry points by name.
//!
//! The loader asks for each table at its place in one `ur_dditable_t`, so the tables' addresses
//! give their order.
//!
//! A libsycl keeps only the entry points that it calls. Its other slots are named by the functions
//! with which the loader would dispatch between several adapters.

use std::collections::{BTreeSet, HashMap};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{mem, ptr};

use super::printer::Cell;
use super::{Loader, unknown};
use crate::*;

/// What the first stub returns. No result code is near it.
const FIRST_NUMBER: u32 = 0x5000_0000;

type Stub = extern "C" fn() -> u32;

extern "C" fn stub<const ROW: u32, const COLUMN: u32>() -> u32 {
    FIRST_NUMBER + ROW * 32 + COLUMN
}

/// Makes a row of stubs for each of the numbers before the semicolon.
macro_rules! stubs {
    ($($row:literal)*; $columns:tt) => { [$(stubs!(@row $row $columns)),*] };
    (@row $row:literal [$($column:literal)*]) => { [$(stub::<$row, $column>),*] };
}
static STUBS: [[Stub; 32]; MAX_SLOTS / 32] = stubs!(
    0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15;
    [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31]
);

/// One of the loader's tables.
#[derive(Clone)]
struct LoaderTable {
    getter: String,
    /// The address of the function that dispatches each slot.
    dispatchers: Vec<usize>,
    /// The index of the stub in its first slot.
    first_stub: usize,
    /// Where the loader had it filled, and for which version of UR. A table whose getter the adapter
    /// lacks is never asked for.
    request: Option<(usize, ur_api_version_t)>,
}

impl LoaderTable {
    fn stubs(&self) -> Range<usize> {
        self.first_stub..self.first_stub + self.dispatchers.len()
    }
}

static TABLES: Mutex<Vec<LoaderTable>> = Mutex::new(Vec::new());

fn tables() -> MutexGuard<'static, Vec<LoaderTable>> {
    TABLES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A table's getter, and the name of the function in each slot, if it is one that some release has.
pub type NamedSlots = (String, Vec<Option<&'static str>>);

/// Learns the loader's tables, in the order of its `ur_dditable_t`.
pub fn learn(loader: &Loader<'_>) -> Result<Vec<NamedSlots>, Refusal> {
    type Init = unsafe extern "C" fn(u32, *mut c_void) -> ur_result_t;
    *tables() = measure_tables(loader)?;
    // SAFETY: `urLoaderInit` has this type in every release.
    let init = unsafe { loader.function::<Init>("urLoaderInit") }.ok_or(Refusal::NoLoader)?;
    // SAFETY: UR allows a call without flags and without a configuration.
    let result = unsafe { init(0, ptr::null_mut()) };
    if result != UR_RESULT_SUCCESS {
        return Err(unknown(format!("its urLoaderInit fails with {result}")));
    }
    let tables = tables().clone();
    let mut names = name_by_dispatchers(loader, &tables);
    names.extend(name_by_calls(loader)?);
    arrange(&tables, &names)
}

/// Asks each of the loader's own getters for its table, while the loader has no adapter.
fn measure_tables(loader: &Loader<'_>) -> Result<Vec<LoaderTable>, Refusal> {
    let mut tables = Vec::new();
    let mut first_stub = 0;
    for (name, offset) in loader.file.functions() {
        if name.starts_with("urGet") && name.ends_with("ProcAddrTable") {
            // SAFETY: a loader's function of such a name is a table's getter.
            let dispatchers = unsafe { ask_for_table(loader.address_of(offset)) };
            if dispatchers.is_empty() {
                return Err(unknown("its version of UR is older than 0.12"));
            }
            let table = LoaderTable { getter: name.into(), dispatchers, first_stub, request: None };
            first_stub = table.stubs().end;
            tables.push(table);
        }
    }
    if first_stub > MAX_SLOTS {
        return Err(unknown(format!("its tables have more than {MAX_SLOTS} slots")));
    }
    Ok(tables)
}

/// The slots that one of a loader's getters writes. It writes none if its UR is an older version.
///
/// # Safety
/// `getter` is the address of a table's getter in a loader.
pub unsafe fn ask_for_table(getter: *const c_void) -> Vec<usize> {
    /// Neither null nor the address of a function.
    const UNWRITTEN: usize = 1;
    // SAFETY: the caller promises that the address is a getter's.
    let getter = unsafe { mem::transmute::<*const c_void, Getter>(getter) };
    let mut slots = vec![UNWRITTEN; MAX_SLOTS];
    // SAFETY: the array has room for the slots of all tables together, and so for any one table.
    unsafe { getter(UR_API_VERSION_CURRENT, slots.as_mut_ptr().cast()) };
    let last_written = slots.iter().rposition(|&slot| slot != UNWRITTEN);
    slots.truncate(last_written.map_or(0, |last| last + 1));
    slots
}

/// Answers the loader's call of one of the adapter's getters.
///
/// # Safety
/// `slots` is the loader's table for `getter`.
pub unsafe fn fill_with_stubs(getter: &str, version: u32, slots: *mut Stub) {
    let mut tables = tables();
    let Some(table) = tables.iter_mut().find(|table| table.getter == getter) else { return };
    table.request = Some((slots.addr(), version));
    let stubs = &STUBS.as_flattened()[table.stubs()];
    // SAFETY: the loader's own getter has written that many slots to a table of this type.
    unsafe { slots.copy_from(stubs.as_ptr(), stubs.len()) };
}

/// Gives each stub the name of its slot's dispatcher, such as `ur_loader::urQueueFinish`, if the
/// file has that among its symbols.
fn name_by_dispatchers(
    loader: &Loader<'_>,
    tables: &[LoaderTable],
) -> HashMap<usize, &'static str> {
    let mut symbols_at: HashMap<usize, Vec<&str>> = HashMap::new();
    for (symbol, offset) in loader.file.functions() {
        if let Some(mangled) = symbol.strip_prefix("_ZN9ur_loader") {
            let name = mangled.trim_start_matches(|character: char| character.is_ascii_digit());
            let length = mangled[..mangled.len() - name.len()].parse().unwrap_or(0);
            let address = loader.address_of(offset).addr();
            symbols_at.entry(address).or_default().extend(name.get(..length));
        }
    }

    let mut names = HashMap::new();
    for (stub, address) in tables.iter().flat_map(|table| table.stubs().zip(&table.dispatchers)) {
        // A linker may have made one function of several.
        if let Some([name]) = symbols_at.get(address).map(Vec::as_slice)
            && let Some(form) = FORMS.iter().find(|form| form.function == *name)
        {
            names.insert(stub, form.function);
        }
    }
    names
}

/// Calls each entry point that some release has, and gives its name to the stub that answers.
fn name_by_calls(loader: &Loader<'_>) -> Result<HashMap<usize, &'static str>, Refusal> {
    let functions: BTreeSet<&str> = FORMS.iter().map(|form| form.function).collect();
    let mut names = HashMap::new();
    for function in functions {
        let Some(result) = call_entry_point(loader, function) else { continue };
        if let Some(stub) = result.checked_sub(FIRST_NUMBER)
            && let Some(other) = names.insert(stub as usize, function)
        {
            return Err(unknown(format!("its {function} and {other} share a slot")));
        }
    }
    if !names.values().any(|&function| function == "urAdapterGet") {
        return Err(unknown("its urAdapterGet does not call the adapter"));
    }
    Ok(names)
}

/// Calls an entry point, if the loader has it. Every argument is the address of zeroed memory, since
/// an entry point may follow one before it calls the adapter. A few clear an output. On aarch64 a
/// struct such as `ur_rect_region_t` is passed by its address, and the entry point copies it.
#[rustfmt::skip]
fn call_entry_point(loader: &Loader<'_>, function: &str) -> Option<u32> {
    type Word = *mut Cell;
    type EntryPoint = unsafe extern "C" fn(
        Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
        Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
    ) -> u32;
    let mut zeros: Cell = [0; _];
    let z = &raw mut zeros;
    // SAFETY: a C function ignores further arguments, and the stub that it calls reads none. A cell
    // has room for any one argument or struct.
    unsafe {
        let entry_point = loader.function::<EntryPoint>(function)?;
        Some(entry_point(z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z, z))
    }
}

/// Puts the tables in order. Those that were not asked for must fill the gaps between the others
/// exactly, or the start of the whole would not be certain.
fn arrange(
    tables: &[LoaderTable],
    names: &HashMap<usize, &'static str>,
) -> Result<Vec<NamedSlots>, Refusal> {
    let mut requested: Vec<_> =
        tables.iter().filter_map(|table| Some((table.request?, table))).collect();
    requested.sort_by_key(|&(request, _)| request);
    let total_length: usize = tables.iter().map(|table| table.dispatchers.len()).sum();
    let misplaced = || unknown("its tables do not lie one after another");

    let mut arranged = Vec::new();
    let mut next = 0;
    for &((address, version), table) in &requested {
        if version != UR_API_VERSION_CURRENT {
            let (major, minor) = (version >> 16, version & 0xffff);
            return Err(unknown(format!("its version of UR is {major}.{minor}, not 0.12")));
        }
        let ((first_address, _), _) = requested[0];
        let start = (address - first_address) / size_of::<Slot>();
        if !(next..total_length).contains(&start) {
            return Err(misplaced());
        }
        if start > next {
            arranged.push((String::new(), vec![None; start - next]));
        }
        arranged.push((
            table.getter.clone(),
            table.stubs().map(|stub| names.get(&stub).copied()).collect(),
        ));
        next = start + table.dispatchers.len();
    }
    if next != total_length {
        return Err(misplaced());
    }
    Ok(arranged)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tables of two slots each, which the loader has asked for at these slots of the whole.
    fn tables_at(starts: &[Option<usize>]) -> Vec<LoaderTable> {
        let table = |(index, start): (usize, &Option<usize>)| LoaderTable {
            getter: format!("getter{index}"),
            dispatchers: vec![0; 2],
            first_stub: 2 * index,
            request: start.map(|start| (4096 + 8 * start, UR_API_VERSION_CURRENT)),
        };
        starts.iter().enumerate().map(table).collect()
    }

    #[test]
    fn an_unknown_table_is_a_gap_between_the_others() {
        let names = HashMap::from([(1, "last"), (4, "first")]);
        let arranged = arrange(&tables_at(&[Some(4), None, Some(0)]), &names).unwrap();
        let expected = [
            ("getter2".into(), vec![Some("first"), None]),
            (String::new(), vec![None, None]),
            ("getter0".into(), vec![None, Some("last")]),
        ];
        assert_eq!(arranged, expected);
    }

    #[test]
    fn tables_whose_places_are_not_certain_are_refused() {
        let unknown_at_an_end = [Some(0), Some(2), None];
        let overlapping = [Some(0), Some(1), Some(4)];
        let apart = [Some(0), Some(2), Some(1000)];
        for starts in [unknown_at_an_end, overlapping, apart] {
            assert!(arrange(&tables_at(&starts), &HashMap::new()).is_err(), "{starts:?}");
        }
    }
}
