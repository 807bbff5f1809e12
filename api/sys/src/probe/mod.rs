//! The probe: what the helper process does to learn a loader's layout. Only adapters use this.
//!
//! | Module | Learns | By |
//! |---|---|---|
//! | `slots` | which entry point each slot of each table serves | giving the loader numbered stubs, and calling its entry points |
//! | `printer` | each entry point's parameters | having the loader print a call, as it does for a trace |
//! | `types` | which release's enumerations and structs the loader has | having it print calls that hold each of them, along a `route` |
//!
//! A loader that is not what it seems may crash or hang any of that. The application's process then
//! gets no answer, and refuses the loader.

mod packaged;
mod printer;
mod route;
mod slots;
mod types;
mod vocabulary;

use std::ffi::{CStr, CString, c_void};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, io, mem, ptr};

use memmap2::Mmap;

use self::printer::Printer;
pub(crate) use self::slots::ask_for_table;
pub(crate) use self::types::value_of;
use crate::loader::file::LibraryFile;
use crate::loader::helper::{ADAPTER_IN_HELPER, LOADER_VARIABLE};
use crate::loader::layout::{self, Layout};
use crate::loader::loaded::LinkMap;
use crate::{FORMS, Getter, Refusal, UNKNOWN_FORM, ur_api_version_t};

/// The version with which [`start`] calls a getter to run the probe. No release of UR has it.
const RUN_THE_PROBE: ur_api_version_t = u32::from_be_bytes(*b"prob");

/// Set in the helper process, once the probe runs.
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

/// Gives an adapter's library an entry point, so that the dynamic linker can run it as the helper.
///
/// A linker takes `_start` for the entry point unless told otherwise. The symbol is weak, so that
/// in a program the C library's own wins.
#[doc(hidden)]
#[macro_export]
macro_rules! probe_entry {
    () => {
        #[cfg(all(target_arch = "x86_64", not(miri)))]
        $crate::probe_entry!("call {start}");
        #[cfg(all(target_arch = "aarch64", not(miri)))]
        $crate::probe_entry!("bl {start}");
    };
    ($call:literal) => {
        ::core::arch::global_asm!(
            ".pushsection urtick_probe, \"ax\"",
            ".balign 16",
            ".weak _start",
            ".hidden _start",
            "_start:",
            $call,
            ".popsection",
            start = sym $crate::probe::start,
        );
    };
}

/// The helper's `main`.
///
/// The dynamic linker does not take the running program for the library of the same file, so the
/// loader will open a second copy. The probe has to run in that one, whose getters the loader calls.
pub extern "C" fn start() -> ! {
    if let Ok(adapter) = open(ADAPTER_IN_HELPER.as_bytes()) {
        // SAFETY: the handle is open, and the name is a C string.
        let symbol = unsafe { libc::dlsym(adapter, c"urGetPlatformProcAddrTable".as_ptr()) };
        // SAFETY: the symbol is null, or this adapter's getter, which has this type.
        if let Some(getter) = unsafe { mem::transmute::<*mut c_void, Option<Getter>>(symbol) } {
            // SAFETY: given this version, the getter does not use its table.
            unsafe { getter(RUN_THE_PROBE, ptr::null_mut()) };
        }
    }
    exit(1)
}

/// Answers a call of one of the adapter's getters, if this is the helper process. Returns whether
/// it is.
///
/// # Safety
/// `table` is the table that the loader wants `getter` to fill.
pub unsafe fn answer_getter(getter: &str, version: ur_api_version_t, table: *mut c_void) -> bool {
    if IS_RUNNING.load(Relaxed) {
        // SAFETY: the caller promises that this is the getter's table.
        unsafe { slots::fill_with_stubs(getter, version, table.cast()) };
        return true;
    }
    if version == RUN_THE_PROBE
        && let Some(loader) = env::var_os(LOADER_VARIABLE)
    {
        IS_RUNNING.store(true, Relaxed);
        run(loader.as_ref());
    }
    false
}

fn run(loader: &Path) -> ! {
    let no_core = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both calls only change this process's own settings. A crash is an answer here, and
    // should leave no core file. A hung helper should not outlive the application.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &no_core);
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
    }
    let answer = layout::to_answer(&learn(loader));
    // The loader may have left a line unfinished.
    let _ = io::stderr().write_all(format!("\n{answer}\n").as_bytes());
    exit(0)
}

fn learn(path: &Path) -> Result<Layout, Refusal> {
    let bytes = map(path).map_err(|cause| unknown(format!("it cannot be read: {cause}")))?;
    let file = LibraryFile::parse(&bytes)
        .map_err(|cause| unknown(format!("it is not a whole library for this machine: {cause}")))?;
    if file.function("urLoaderInit").is_none() {
        if !file.has_loader() {
            return Err(Refusal::NoLoader);
        }
        return packaged::layout_of(&file).ok_or(Refusal::Stripped);
    }
    let loader = Loader::open(path, file)?;

    let functions = slots::learn(&loader)?;
    let mut printer = Printer::of(&loader)?;
    let (release, device_queries) = types::learn(&loader.file, &mut printer)?;

    let mut tables = Vec::new();
    for (getter, functions) in functions {
        let form_of = |function: Option<&str>| find_form(function?, &mut printer);
        let forms = functions.into_iter().map(form_of).map(|form| form.unwrap_or(UNKNOWN_FORM));
        tables.push((getter, forms.collect()));
    }
    Ok(Layout { release, device_queries, tables })
}

/// Maps a file. A loader has some 25 MB, of which the probe needs a tenth, and which all helpers on a
/// machine can share.
fn map(path: &Path) -> io::Result<Mmap> {
    // SAFETY: nothing here writes to the file. If another process does, only the helper is harmed, as
    // it would be anyway once it has loaded the same file.
    unsafe { Mmap::map(&File::open(path)?) }
}

/// The form of a function that has the parameters which the loader prints for it.
fn find_form(function: &str, printer: &mut Printer) -> Option<usize> {
    let parameters = printer.parameters(function)?;
    FORMS.iter().position(|form| form.function == function && form.parameters == parameters)
}

/// The loader under examination. It is never unloaded.
struct Loader<'a> {
    file: LibraryFile<'a>,
    handle: *mut c_void,
    load_bias: usize,
}

impl<'a> Loader<'a> {
    fn open(path: &Path, file: LibraryFile<'a>) -> Result<Self, Refusal> {
        let handle = open(path.as_os_str().as_bytes())?;
        let mut link_map: *const LinkMap = ptr::null();
        // SAFETY: the handle is open, and this request writes one pointer.
        unsafe { libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut link_map).cast()) };
        // SAFETY: the pointer is still null, or is the `link_map` of a library that stays loaded.
        let link_map = unsafe { link_map.as_ref() }.ok_or(Refusal::NoLoader)?;
        Ok(Self { file, handle, load_bias: link_map.load_bias })
    }

    fn address_of(&self, offset: usize) -> *const c_void {
        ptr::with_exposed_provenance(self.load_bias + offset)
    }

    /// Finds a function by its name in the file.
    ///
    /// # Safety
    /// `F` is a function pointer, as which the function may be called.
    unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        let address = self.address_of(self.file.function(name)?);
        // SAFETY: the caller promises that `F` is a pointer to this function.
        Some(unsafe { mem::transmute_copy(&address) })
    }
}

fn open(path: &[u8]) -> Result<*mut c_void, Refusal> {
    let path = CString::new(path).map_err(|cause| unknown(cause.to_string()))?;
    // A loader calls its own getters by name, and the running program exports the same names.
    let flags = libc::RTLD_LAZY | libc::RTLD_DEEPBIND;
    // SAFETY: the path is a C string. The library's initialisers run in the helper, which is there
    // to bear what they may do.
    let handle = unsafe { libc::dlopen(path.as_ptr(), flags) };
    if handle.is_null() {
        // SAFETY: after a `dlopen` that has failed, `dlerror` gives a C string.
        let cause = unsafe { CStr::from_ptr(libc::dlerror()) };
        return Err(unknown(format!("it cannot be loaded: {cause:?}")));
    }
    Ok(handle)
}

fn unknown(cause: impl Into<String>) -> Refusal {
    Refusal::Unknown(cause.into())
}

/// Ends the helper without the loader's destructors, which would call the stubs.
fn exit(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
