//! Recognises a loader that is in the process.

use std::ffi::{CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;

use crate::fingerprint;
use crate::{FUNCTION_NAMES, Getter, RELEASES, Release, Table, UR_API_VERSION_CURRENT};

/// The start of glibc's `link_map`.
#[repr(C)]
struct Object {
    base: usize,
    path: *const c_char,
    /// Tags and values, up to a tag of zero.
    dynamic: *const [usize; 2],
}

impl Release {
    /// The release whose loader holds the code at `address`, if that is one that is known.
    ///
    /// This calls the loader's table getters, which call those of its adapters.
    ///
    /// # Safety
    /// The library that holds the address stays loaded during the call.
    pub unsafe fn of_loader(address: *const c_void) -> Option<&'static Self> {
        const RTLD_DL_LINKMAP: c_int = 2;
        let (mut info, mut object) = (MaybeUninit::uninit(), std::ptr::null_mut());
        // SAFETY: `dladdr1` takes any address, and on success gives the library's `link_map`. The
        // library is loaded, so opening it runs none of its code.
        unsafe {
            libc::dladdr1(address, info.as_mut_ptr(), &mut object, RTLD_DL_LINKMAP);
            let object = object.cast::<Object>().as_ref()?;
            let found = fingerprint::of_exports(object.symbol_names()?.split(|&byte| byte == 0));
            let Some(release) = RELEASES.iter().find(|release| release.fingerprint == found) else {
                return Self::built_into(info.assume_init().dli_fbase.cast());
            };
            let library = libc::dlopen(object.path, libc::RTLD_LAZY | libc::RTLD_NOLOAD);
            if library.is_null() {
                return None;
            }
            // Built from source, 2025.3 exports the same names as Intel's package but lacks a slot.
            let agrees = |table: &Table| length(library, table) == Some(table.slots.len());
            let all_agree = release.tables.iter().all(agrees);
            libc::dlclose(library);
            all_agree.then_some(release)
        }
    }

    /// # Safety
    /// `base` is where a loaded library begins.
    unsafe fn built_into(base: *const u8) -> Option<&'static Self> {
        // SAFETY: the library's first page is mapped, as is each segment that its header lists.
        let read = |part: Range<usize>| unsafe {
            std::slice::from_raw_parts(base.add(part.start), part.len())
        };
        let found = fingerprint::of_strings(read(0..4096), read)?;
        RELEASES.iter().find(|release| release.built_in == Some(found))
    }
}

impl Object {
    /// # Safety
    /// This is the `link_map` of a loaded library.
    unsafe fn symbol_names(&self) -> Option<&[u8]> {
        const DT_STRTAB: usize = 5;
        const DT_STRSZ: usize = 10;
        // SAFETY: the section is read only up to its end.
        let entries = (0..).map(|index| unsafe { self.dynamic.add(index).read() });
        let value = |wanted| {
            let mut entries = entries.clone().take_while(|&[tag, _]| tag != 0);
            entries.find_map(|[tag, value]| (tag == wanted).then_some(value))
        };
        let (first, size) = (value(DT_STRTAB)?, value(DT_STRSZ)?);
        // The dynamic linker relocates the entry, unless the section is read-only.
        let first = if first < self.base { self.base + first } else { first };
        // SAFETY: the string table is mapped for as long as the library is.
        Some(unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(first), size) })
    }
}

/// How many slots a loader writes when it is asked for a table.
///
/// # Safety
/// `library` is a loader, opened by `dlopen`.
unsafe fn length(library: *mut c_void, table: &Table) -> Option<usize> {
    const UNWRITTEN: usize = 1;
    let mut room = [UNWRITTEN; FUNCTION_NAMES.len()];
    // SAFETY: a getter has this type, and no one table is as long as all of them.
    unsafe {
        let symbol = libc::dlsym(library, CString::new(table.getter).ok()?.as_ptr());
        let getter = std::mem::transmute::<*mut c_void, Option<Getter>>(symbol)?;
        getter(UR_API_VERSION_CURRENT, room.as_mut_ptr().cast());
    }
    Some(room.iter().rposition(|&slot| slot != UNWRITTEN)? + 1)
}
