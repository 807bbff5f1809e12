//! NVIDIA's NVTX, versions 2 and 3.
//!
//! Each binary that uses NVTX has tables of function pointers of its own. At its first call it loads
//! the library in `NVTX_INJECTION64_PATH`, and has that fill them. A slot that is left alone becomes
//! a no-op. The numbers and layouts here are those of `nvtxTypes.h` and `nvToolsExt.h`.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use libc::wchar_t;

use crate::names::Key;
use crate::started::RangeId;
use crate::strings::{self, Handles};
use crate::{Interface, Scope, session};

const EXPORT_TABLE_CALLBACKS: u32 = 1;
const MODULE_CORE: c_int = 1;
const MODULE_CORE2: c_int = 5;

const MESSAGE_ASCII: i32 = 1;
const MESSAGE_UNICODE: i32 = 2;
const MESSAGE_REGISTERED: i32 = 3;

/// What a push or a pop returns if no tool keeps a stack.
const NO_PUSH_POP_TRACKING: c_int = -2;
/// What a pop returns if no range is open.
const NOTHING_TO_POP: c_int = -1;

/// An entry of a module's table: where the binary keeps one function pointer.
type Slot = *mut *const c_void;

/// `NvtxExportTableCallbacks`.
#[repr(C)]
struct Callbacks {
    struct_size: usize,
    get_module_function_table: unsafe extern "C" fn(c_int, *mut *const Slot, *mut c_uint) -> c_int,
}

/// `nvtxEventAttributes_t`.
#[repr(C)]
struct Attributes {
    version: u16,
    size: u16,
    category: u32,
    color_type: i32,
    color: u32,
    payload_type: i32,
    reserved: i32,
    payload: u64,
    message_type: i32,
    message: *const c_void,
}

/// What the handle of a domain or of a registered string points to.
struct Text(&'static CStr);

/// The handle of a domain. `None` is the default domain.
type Domain = Option<&'static Text>;

static DOMAINS: Handles<Text> = Handles::new(Text);
static REGISTERED: Handles<Text> = Handles::new(Text);
static NEXT_ID: AtomicU64 = AtomicU64::new(1);

/// Fills the tables of one binary. Returns 0 if that fails.
///
/// # Safety
///
/// `get_export_table` is NVTX's function of that name.
#[unsafe(export_name = "InitializeInjectionNvtx2")]
unsafe extern "C" fn initialize(get_export_table: extern "C" fn(u32) -> *const Callbacks) -> c_int {
    let core: &[(usize, *const c_void)] = &[
        (4, start_ex as _),
        (5, start_ascii as _),
        (6, start_wide as _),
        (7, end as _),
        (8, push_ex as _),
        (9, push_ascii as _),
        (10, push_wide as _),
        (11, pop as _),
    ];
    let core2: &[(usize, *const c_void)] = &[
        (2, domain_start as _),
        (3, domain_end as _),
        (4, domain_push as _),
        (5, domain_pop as _),
        (10, register_ascii as _),
        (11, register_wide as _),
        (12, create_domain_ascii as _),
        (13, create_domain_wide as _),
    ];
    // SAFETY: NVTX gives null or the table that was asked for.
    let Some(callbacks) = (unsafe { get_export_table(EXPORT_TABLE_CALLBACKS).as_ref() }) else {
        return 0;
    };
    for (module, functions) in [(MODULE_CORE, core), (MODULE_CORE2, core2)] {
        // SAFETY: each function has the signature of the slot with its number.
        unsafe { fill(callbacks, module, functions) };
    }
    1
}

/// Puts each function into the slot with its number, if the binary's NVTX has that slot.
unsafe fn fill(callbacks: &Callbacks, module: c_int, functions: &[(usize, *const c_void)]) {
    let mut table = std::ptr::null();
    let mut size = 0;
    // SAFETY: the function only writes the table and its size.
    if unsafe { (callbacks.get_module_function_table)(module, &mut table, &mut size) } == 0 {
        return;
    }
    for &(number, function) in functions.iter().filter(|(number, _)| *number < size as usize) {
        // SAFETY: the table has `size` entries, each null or the address of a function pointer.
        if let Some(slot) = unsafe { table.add(number).read().as_mut() } {
            *slot = function;
        }
    }
}

fn scope(domain: Domain) -> Scope {
    Scope::of_domain(Interface::Nvtx, domain)
}

fn key(domain: Domain, text: &[u8]) -> Key<'_> {
    Key::phase(domain.map_or(&[], |domain| domain.0.to_bytes()), text)
}

/// Calls `work` with an event's message, which is empty if there is none.
///
/// # Safety
///
/// `attributes` is null, or filled in as NVTX demands.
unsafe fn with_message<T>(attributes: *const Attributes, work: impl FnOnce(&[u8]) -> T) -> T {
    // SAFETY: every version of the struct begins with `version` and `size`.
    if attributes.is_null() || usize::from(unsafe { (*attributes).size }) < size_of::<Attributes>()
    {
        return work(&[]);
    }
    // SAFETY: the struct is whole, and `message_type` says what `message` points to.
    unsafe {
        let Attributes { message_type, message, .. } = *attributes;
        match message_type {
            MESSAGE_ASCII => work(strings::read(message.cast())),
            MESSAGE_UNICODE => work(&strings::read_wide(message.cast())),
            MESSAGE_REGISTERED => {
                work(message.cast::<Text>().as_ref().map_or(&[], |text| text.0.to_bytes()))
            }
            _ => work(&[]),
        }
    }
}

fn push_text(domain: Domain, text: &[u8]) -> c_int {
    let level =
        session::with(|session| session.push(scope(domain), session.names.get(key(domain, text))));
    level.map_or(NO_PUSH_POP_TRACKING, |level| level as c_int)
}

fn start_text(domain: Domain, text: &[u8]) -> u64 {
    let id = NEXT_ID.fetch_add(1, Relaxed);
    // Ids are unique across domains, so an end need not name the right one.
    let range_id = RangeId::new(scope(None), id);
    session::with(|session| session.start(range_id, session.names.get(key(domain, text))));
    id
}

/// `nvtxRangePushA`. The benchmark calls it.
///
/// # Safety
///
/// `message` is null or a C string.
pub unsafe extern "C" fn push_ascii(message: *const c_char) -> c_int {
    // SAFETY: the caller vouches for the string.
    push_text(None, unsafe { strings::read(message) })
}

unsafe extern "C" fn push_wide(message: *const wchar_t) -> c_int {
    // SAFETY: NVTX's caller passes a wide string.
    push_text(None, &unsafe { strings::read_wide(message) })
}

unsafe extern "C" fn push_ex(attributes: *const Attributes) -> c_int {
    // SAFETY: NVTX's caller passes valid attributes.
    unsafe { domain_push(None, attributes) }
}

unsafe extern "C" fn domain_push(domain: Domain, attributes: *const Attributes) -> c_int {
    // SAFETY: NVTX's caller passes valid attributes.
    unsafe { with_message(attributes, |text| push_text(domain, text)) }
}

/// `nvtxRangePop`. The benchmark calls it.
pub extern "C" fn pop() -> c_int {
    domain_pop(None)
}

extern "C" fn domain_pop(domain: Domain) -> c_int {
    match session::with(|session| session.pop(scope(domain))) {
        Some(level) => level.map_or(NOTHING_TO_POP, |level| level as c_int),
        None => NO_PUSH_POP_TRACKING,
    }
}

unsafe extern "C" fn start_ascii(message: *const c_char) -> u64 {
    // SAFETY: NVTX's caller passes a C string.
    start_text(None, unsafe { strings::read(message) })
}

unsafe extern "C" fn start_wide(message: *const wchar_t) -> u64 {
    // SAFETY: NVTX's caller passes a wide string.
    start_text(None, &unsafe { strings::read_wide(message) })
}

unsafe extern "C" fn start_ex(attributes: *const Attributes) -> u64 {
    // SAFETY: NVTX's caller passes valid attributes.
    unsafe { domain_start(None, attributes) }
}

unsafe extern "C" fn domain_start(domain: Domain, attributes: *const Attributes) -> u64 {
    // SAFETY: NVTX's caller passes valid attributes.
    unsafe { with_message(attributes, |text| start_text(domain, text)) }
}

extern "C" fn end(id: u64) {
    // NVTX reserves 0 for "no range", and programs end that freely.
    if id != 0 {
        session::with(|session| session.stop(RangeId::new(scope(None), id)));
    }
}

extern "C" fn domain_end(_: Domain, id: u64) {
    end(id);
}

unsafe extern "C" fn register_ascii(_: Domain, text: *const c_char) -> &'static Text {
    // SAFETY: NVTX's caller passes a C string.
    REGISTERED.get(unsafe { strings::read(text) })
}

unsafe extern "C" fn register_wide(_: Domain, text: *const wchar_t) -> &'static Text {
    // SAFETY: NVTX's caller passes a wide string.
    REGISTERED.get(&unsafe { strings::read_wide(text) })
}

unsafe extern "C" fn create_domain_ascii(name: *const c_char) -> &'static Text {
    // SAFETY: NVTX's caller passes a C string.
    DOMAINS.get(unsafe { strings::read(name) })
}

unsafe extern "C" fn create_domain_wide(name: *const wchar_t) -> &'static Text {
    // SAFETY: NVTX's caller passes a wide string.
    DOMAINS.get(&unsafe { strings::read_wide(name) })
}
