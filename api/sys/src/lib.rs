//! The C types and dispatch tables of oneAPI's Unified Runtime (UR), for each supported release.
//!
//! The releases all call themselves "0.12", yet differ in their tables, signatures and constants.
//! What has one form in every release that has it stands here once. The rest is a [`Release`]'s.
//!
//! [`functions!`] hands every form of every entry point to another macro, and [`getters!`] the name
//! of every table's getter. A form's field has the function's name, followed by the release that
//! brought it if it is not the first:
//!
//! ```text
//! functions!(callback)
//! callback! { urProgramBuildExp_2026_0 = urProgramBuildExp(name: Type, ...); ... }
//! ```

mod fingerprint;
mod functions;
mod loader;
mod releases;
mod types;

use std::ffi::*;

pub use releases::{Constants, RELEASES};
pub use types::*;

/// Names the release to serve when the caller is no loader that is known, as `2026.1` does.
pub const RELEASE_VARIABLE: &str = "URTICK_ONEAPI";

/// The ABI of one release of oneAPI, as Intel packages it.
#[derive(Debug)]
pub struct Release {
    /// Such as `2026.1`.
    pub name: &'static str,
    fingerprint: u64,
    /// That of its libsycl, if the loader is built into that.
    built_in: Option<u64>,
    /// The parts of `ur_dditable_t`, to which the first word of every handle points, in order.
    pub tables: &'static [Table],
    /// The values of its `ur_device_info_t`.
    pub device_queries: &'static [ur_device_info_t],
    /// Its value of each constant that is not the same in all releases, if it has one.
    pub constants: Constants,
}

/// One of the tables that the loader asks an adapter for.
#[derive(Debug)]
pub struct Table {
    /// The exported function that fills it.
    pub getter: &'static str,
    /// The function in each slot, as its place in [`Functions`] and [`FUNCTION_NAMES`].
    pub slots: &'static [usize],
}

/// The type of a table's getter.
pub type Getter = unsafe extern "C" fn(ur_api_version_t, *mut c_void) -> ur_result_t;

impl Release {
    /// The release of this name.
    pub fn named(name: &str) -> Option<&'static Self> {
        RELEASES.iter().find(|release| release.name == name)
    }

    /// The release of a loader, or of a libsycl that has one built in, given the bytes of its file.
    /// Unlike [`of_loader`](Self::of_loader) this cannot tell a 2025.3 that was built from source.
    pub fn of_file(bytes: &[u8]) -> Option<&'static Self> {
        let exports = fingerprint::dynamic_names(bytes)
            .map(|names| fingerprint::of_exports(names.split(|&byte| byte == 0)));
        let strings = fingerprint::of_strings(bytes, |part| bytes.get(part).unwrap_or_default());
        RELEASES.iter().find(|it| {
            Some(it.fingerprint) == exports || (strings.is_some() && it.built_in == strings)
        })
    }

    /// The slots of all its tables, in order.
    pub fn slots(&self) -> impl Iterator<Item = usize> {
        self.tables.iter().flat_map(|table| table.slots).copied()
    }

    /// Its functions, given what is in each of its slots. The others are null.
    pub fn functions(&self, slots: impl IntoIterator<Item = Slot>) -> Functions {
        let mut all = [None; FUNCTION_NAMES.len()];
        self.slots().zip(slots).for_each(|(index, slot)| all[index] = slot);
        // SAFETY: the struct is so many optional function pointers. Calling one is unsafe.
        unsafe { std::mem::transmute::<[Slot; FUNCTION_NAMES.len()], Functions>(all) }
    }
}

macro_rules! declare {
    ($($field:ident = $name:ident($($parameter:ident: $type:ty),*);)*) => {
        /// Every form of every entry point.
        #[repr(C)]
        #[derive(Clone, Copy, Default)]
        #[allow(missing_docs, non_snake_case)]
        pub struct Functions {
            $(pub $field: Option<unsafe extern "C" fn($($parameter: $type),*) -> ur_result_t>,)*
        }

        /// UR's name for each field of [`Functions`].
        pub const FUNCTION_NAMES: &[&str] = &[$(stringify!($name)),*];
    };
}
functions!(declare);

/// An entry point of any signature. It has to be given its own again before it is called.
pub type Slot = Option<unsafe extern "C" fn()>;

impl Functions {
    /// The fields, in order.
    pub fn slots(self) -> [Slot; FUNCTION_NAMES.len()] {
        // SAFETY: the struct is so many optional function pointers.
        unsafe { std::mem::transmute(self) }
    }
}
