//! Intel's ITT: tasks, overlapped tasks and regions.
//!
//! Each binary that uses ITT links a static part, which loads the library in `INTEL_LIBITTNOTIFY64`
//! and gives it a list of function pointers to fill. The layouts here are those of `ittnotify.h` and
//! `ittnotify_config.h`.

use std::ffi::{CStr, c_char, c_int, c_long, c_ulong, c_void};
use std::ptr::null;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use crate::names::Key;
use crate::started::RangeId;
use crate::strings::{self, Handles};
use crate::{Interface, Scope, session};

/// The beginning of `__itt_global`, the state of one static part.
#[repr(C)]
struct Global {
    magic: [u8; 8],
    version: [c_ulong; 3],
    api_initialized: c_long,
    mutex_initialized: c_long,
    atomic_counter: c_long,
    mutex: libc::pthread_mutex_t,
    library: *mut c_void,
    error_handler: *mut c_void,
    library_path: *mut c_void,
    /// Ends with an entry that has no name.
    functions: *const Function,
    next: *mut c_void,
    threads: *mut c_void,
    /// The domains that the program has created before the library was loaded.
    domains: *const Domain,
}

/// `__itt_api_info`.
#[repr(C)]
struct Function {
    name: *const c_char,
    pointer: *mut *const c_void,
    initial: *const c_void,
    /// What `pointer` has to be if no tool implements the function.
    unimplemented: *const c_void,
    group: c_int,
}

/// `__itt_domain`.
#[repr(C)]
struct Domain {
    /// The program skips the calls of a domain that has 0 here.
    flags: AtomicI32,
    name: *const c_char,
    reserved: [usize; 3],
    next: *const Domain,
}

/// `__itt_string_handle`.
#[repr(C)]
struct StringHandle {
    text: *const c_char,
    reserved: [usize; 4],
}

// SAFETY: the pointers of the handles that this library makes are null or to texts that never change.
unsafe impl Sync for Domain {}
// SAFETY: the pointer of a handle that this library makes is to a text that never changes.
unsafe impl Sync for StringHandle {}

/// `__itt_id`.
#[repr(C)]
struct Id([u64; 3]);

const ENABLED: i32 = 1;

static DOMAINS: Handles<Domain> = Handles::new(|name| Domain {
    flags: AtomicI32::new(ENABLED),
    name: name.as_ptr(),
    reserved: [0; 3],
    next: null(),
});
static STRINGS: Handles<StringHandle> =
    Handles::new(|text| StringHandle { text: text.as_ptr(), reserved: [0; 4] });

/// Fills the function pointers of one static part, which holds its lock meanwhile.
#[unsafe(no_mangle)]
unsafe extern "C" fn __itt_api_init(global: *const Global, _groups: c_int) {
    // SAFETY: the static part passes its own state, whose list ends with an entry without a name.
    // Each implementation has the signature of the function with its name.
    unsafe {
        let mut function = (*global).functions;
        while !(*function).name.is_null() {
            let implementation = implementation_of(CStr::from_ptr((*function).name));
            *(*function).pointer = implementation.unwrap_or((*function).unimplemented);
            function = function.add(1);
        }
    }
    // Older static parts create their domains disabled.
    // SAFETY: the domains are a linked list, which does not change while the lock is held.
    unsafe {
        let mut next = (*global).domains;
        while let Some(domain) = next.as_ref() {
            domain.flags.store(ENABLED, Relaxed);
            next = domain.next;
        }
    }
}

fn implementation_of(name: &CStr) -> Option<*const c_void> {
    Some(match name.to_bytes() {
        b"__itt_domain_create" => create_domain as _,
        b"__itt_string_handle_create" => create_string as _,
        b"__itt_task_begin" => begin_task as _,
        b"__itt_task_begin_fn" => begin_function as _,
        b"__itt_task_end" => end_task as _,
        b"__itt_task_begin_overlapped" | b"__itt_region_begin" => begin_with_id as _,
        b"__itt_task_end_overlapped" | b"__itt_region_end" => end_with_id as _,
        _ => return None,
    })
}

fn scope(domain: Option<&Domain>) -> Scope {
    Scope::of_domain(Interface::Itt, domain)
}

fn key<'a>(domain: Option<&'a Domain>, name: Option<&'a StringHandle>) -> Key<'a> {
    let domain = domain.map_or(null(), |domain| domain.name);
    let text = name.map_or(null(), |name| name.text);
    // SAFETY: a handle's text is a C string that lives as long as the handle.
    unsafe { Key::phase(strings::read(domain), strings::read(text)) }
}

unsafe extern "C" fn create_domain(name: *const c_char) -> &'static Domain {
    // SAFETY: ITT's caller passes a C string.
    DOMAINS.get(unsafe { strings::read(name) })
}

unsafe extern "C" fn create_string(text: *const c_char) -> &'static StringHandle {
    // SAFETY: ITT's caller passes a C string.
    STRINGS.get(unsafe { strings::read(text) })
}

extern "C" fn begin_task(domain: Option<&Domain>, _: Id, _parent: Id, name: Option<&StringHandle>) {
    session::with(|session| session.push(scope(domain), session.names.get(key(domain, name))));
}

/// A task that is named by a function's address. It is recorded without a name, so that its end does
/// not end the task around it.
extern "C" fn begin_function(domain: Option<&Domain>, id: Id, parent: Id, _: *const c_void) {
    begin_task(domain, id, parent, None);
}

extern "C" fn end_task(domain: Option<&Domain>) {
    session::with(|session| session.pop(scope(domain)));
}

extern "C" fn begin_with_id(domain: Option<&Domain>, id: Id, _: Id, name: Option<&StringHandle>) {
    let id = RangeId { scope: scope(domain), words: id.0 };
    session::with(|session| session.start(id, session.names.get(key(domain, name))));
}

extern "C" fn end_with_id(domain: Option<&Domain>, id: Id) {
    session::with(|session| session.stop(RangeId { scope: scope(domain), words: id.0 }));
}
