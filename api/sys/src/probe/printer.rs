//! Has a loader print calls, with the code that it has for its traces.
//!
//! A call is printed as `.hQueue = nullptr, .pDesc = 0x10 ((struct ur_x_t){.stype = UR_..., ...})`.
//! That names each parameter, each field of each struct that is pointed to, and each enumerator.
//!
//! A shared loader exports its printers. One that is built into libsycl has only the C++ functions
//! behind those, which write to a `std::ostream`.

use std::collections::HashMap;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;

use super::vocabulary::FUNCTION_IDS;
use super::{Loader, unknown};
use crate::{Refusal, UR_RESULT_SUCCESS, ur_result_t};

/// The most parameters that a function may have.
const MAX_PARAMETERS: usize = 32;
/// How many structs may be pointed to, one from the other.
const MAX_DEPTH: usize = 4;
const MAX_TEXT_BYTES: usize = 16 << 10;

/// Zeroed memory, with room for any one argument or struct. Zero is a value that can be printed as
/// any type: it makes each pointer null and each array empty.
pub type Cell = [u64; 32];

/// The arguments of a call, and what they point to.
pub struct Arguments {
    pub parameters: [Cell; MAX_PARAMETERS],
    pub pointees: [Cell; MAX_DEPTH],
}

impl Arguments {
    pub const ZERO: Self = Self { parameters: [[0; _]; _], pointees: [[0; _]; _] };
}

/// `urPrintResult`, or with a pointer for `T`, a printer such as `urPrintQueueFinishParams`.
type PrintToBuffer<T> = unsafe extern "C" fn(T, *mut c_char, usize, *mut usize) -> ur_result_t;
/// `ur::extras::printFunctionParams`, which takes a `ur_function_t`.
type PrintCallToStream = unsafe extern "C" fn(*mut c_void, u32, *const c_void) -> ur_result_t;
/// The `operator<<` of `ur_result_t`.
type PrintResultToStream = unsafe extern "C" fn(*mut c_void, ur_result_t) -> *mut c_void;

enum Printers {
    Exported {
        /// The printer of each function's calls, by its name in lower case.
        calls: HashMap<String, PrintToBuffer<*const c_void>>,
        result: PrintToBuffer<ur_result_t>,
    },
    BuiltIn {
        call: PrintCallToStream,
        result: PrintResultToStream,
        /// `std::cout`, which writes into the buffer of C's `stdout`.
        stream: *mut c_void,
    },
}

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    fn __fpending(stream: *mut libc::FILE) -> usize;
    fn __fpurge(stream: *mut libc::FILE);
}

pub struct Printer {
    printers: Printers,
    /// [`MAX_TEXT_BYTES`] that are never freed, and that the loader's text ends up in.
    buffer: *mut c_char,
}

impl Printer {
    pub fn of(loader: &Loader<'_>) -> Result<Self, Refusal> {
        let buffer = vec![0; MAX_TEXT_BYTES].leak().as_mut_ptr();
        let printers = exported_printers(loader).or_else(|| built_in_printers(loader, buffer));
        let printers = printers.ok_or_else(|| unknown("it cannot print its types"))?;
        Ok(Self { printers, buffer })
    }

    /// The names of a function's parameters, if the loader can print the function.
    pub fn parameters(&mut self, function: &str) -> Option<Vec<String>> {
        // SAFETY: zeros can be printed as any type.
        let text = unsafe { self.call(function, &Arguments::ZERO) }?;
        let names = member_names(&text);
        (names.len() <= MAX_PARAMETERS).then(|| names.into_iter().map(String::from).collect())
    }

    /// Prints a call of a function, if the loader has that.
    ///
    /// # Safety
    /// Each pointer in the arguments is null, or points into them.
    pub unsafe fn call(&mut self, function: &str, arguments: *const Arguments) -> Option<String> {
        // A function's `ur_*_params_t` is a pointer to each of its arguments.
        // SAFETY: the caller passes valid arguments, and no reference to them is made.
        let first = unsafe { &raw const (*arguments).parameters }.cast::<Cell>();
        let pointers: [_; MAX_PARAMETERS] = std::array::from_fn(|index| first.wrapping_add(index));
        let pointers = pointers.as_ptr().cast();
        match &self.printers {
            Printers::Exported { calls, .. } => {
                let print = calls.get(&function.to_ascii_lowercase())?;
                // SAFETY: the function's printer reads only the arguments and what they point to.
                unsafe { self.print_to_buffer(*print, pointers) }
            }
            Printers::BuiltIn { call, stream, .. } => {
                // UR keeps a function's id for good. If it did not, the parameters would differ.
                let (_, id) = FUNCTION_IDS.iter().find(|(name, _)| *name == function)?;
                // SAFETY: the stream is `std::cout`, and the printer reads only the arguments.
                let result = unsafe { call(*stream, *id, pointers) };
                let text = self.take_from_stdout();
                (result == UR_RESULT_SUCCESS).then_some(text)
            }
        }
    }

    /// Prints a result code.
    pub fn result(&mut self, code: ur_result_t) -> Option<String> {
        match &self.printers {
            // SAFETY: the printer takes any number.
            Printers::Exported { result, .. } => unsafe { self.print_to_buffer(*result, code) },
            Printers::BuiltIn { result, stream, .. } => {
                // SAFETY: the stream is `std::cout`, and the printer takes any number.
                unsafe { result(*stream, code) };
                Some(self.take_from_stdout())
            }
        }
    }

    /// # Safety
    /// `print` can print `value`.
    unsafe fn print_to_buffer<T>(&self, print: PrintToBuffer<T>, value: T) -> Option<String> {
        // SAFETY: the buffer has the size that the printer is told.
        let result = unsafe { print(value, self.buffer, MAX_TEXT_BYTES, ptr::null_mut()) };
        if result != UR_RESULT_SUCCESS {
            return None;
        }
        // SAFETY: a printer that succeeds has written a C string.
        Some(unsafe { CStr::from_ptr(self.buffer) }.to_string_lossy().into())
    }

    fn take_from_stdout(&self) -> String {
        // SAFETY: `stdout` has the buffer for its own, and what is pending is at the buffer's start.
        unsafe {
            let pending = std::slice::from_raw_parts(self.buffer.cast(), __fpending(stdout));
            let text = String::from_utf8_lossy(pending).into();
            __fpurge(stdout);
            text
        }
    }
}

fn exported_printers(loader: &Loader<'_>) -> Option<Printers> {
    let mut calls = HashMap::new();
    for (name, _) in loader.file.functions() {
        // The printer of `urEnqueueUSMFill2D` is `urPrintEnqueueUsmFill_2dParams`.
        if let Some(call) =
            name.strip_prefix("urPrint").and_then(|name| name.strip_suffix("Params"))
        {
            // SAFETY: a printer of this name has this type. `urPrintFunctionParams` has another, and
            // is never looked up.
            let printer = unsafe { loader.function(name) }?;
            calls.insert(format!("ur{}", call.to_ascii_lowercase().replace('_', "")), printer);
        }
    }
    // SAFETY: `urPrintResult` has this type in every release.
    Some(Printers::Exported { calls, result: unsafe { loader.function("urPrintResult") }? })
}

fn built_in_printers(loader: &Loader<'_>, buffer: *mut c_char) -> Option<Printers> {
    // SAFETY: each mangled name spells the type that it is given here. The buffer is never freed.
    unsafe {
        let call = loader.function("_ZN2ur6extras19printFunctionParamsERSo13ur_function_tPKv")?;
        let result = loader.function("_ZlsRSo11ur_result_t")?;
        let stream = libc::dlsym(loader.handle, c"_ZSt4cout".as_ptr());
        let is_buffered = libc::setvbuf(stdout, buffer, libc::_IOFBF, MAX_TEXT_BYTES) == 0;
        (is_buffered && !stream.is_null()).then_some(Printers::BuiltIn { call, result, stream })
    }
}

/// The names in a printed list of parameters or fields, up to the brace that closes the list.
pub fn member_names(text: &str) -> Vec<&str> {
    let mut names = Vec::new();
    let mut depth = 0_usize;
    for (index, character) in text.char_indices() {
        match character {
            // A union whose tag is not valid is printed without its closing brace.
            '{' if text[index..].starts_with("{<unknown>") => {}
            '{' => depth += 1,
            '}' if depth == 0 => break,
            '}' => depth -= 1,
            '.' if depth == 0 => {
                let name = leading_name(&text[index + 1..]);
                if text[index + 1 + name.len()..].starts_with(" = ") {
                    names.push(name);
                }
            }
            _ => {}
        }
    }
    names
}

/// The C identifier that a text begins with.
pub fn leading_name(text: &str) -> &str {
    let is_part = |character: char| character.is_ascii_alphanumeric() || character == '_';
    text.split(|character| !is_part(character)).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_outermost_members_are_named() {
        let text = ".a = 0.5, .b = (struct s){.x = 0, .y = {1, 2}}, .c = {<unknown>}), .outer = 0";
        assert_eq!(member_names(text), ["a", "b", "c"]);
    }
}
