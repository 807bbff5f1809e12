//! The one function pointer that is HIP's tracer hook, and the profilers that may want it.
//!
//! `hipRegisterTracerCallback` overwrites the pointer without a look, and nothing reads it back. To
//! call that function could therefore silence a profiler. Its body is a single store, so the
//! pointer's address is read from its machine code, and the pointer is only ever exchanged for null.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use urtick_driver::vendor::loaded_libraries;
use urtick_driver::{Address, Result, ensure, error};

use super::hook;
use crate::api::Api;

/// The starts of the file names of AMD's tracing libraries. PyTorch's profiler uses one of them.
const PROFILER_LIBRARIES: [&str; 3] =
    ["libroctracer64", "librocprofiler64", "librocprofiler-sdk.so"];

/// More bytes than any form of `hipRegisterTracerCallback` that [`decode_store`] knows.
const SETTER_BYTES: usize = 16;

/// HIP's pointer to the tracer's function.
#[derive(Clone, Copy)]
pub(super) struct Slot(&'static AtomicPtr<c_void>);

impl Slot {
    pub(super) fn find(api: &Api) -> Result<Self> {
        ensure!(
            cfg!(target_arch = "x86_64"),
            Unsupported,
            "only on x86-64 can urtick tell whether HIP's tracer hook is free"
        );
        let setter = api.symbol(c"hipRegisterTracerCallback")?;
        // SAFETY: code can be read on x86-64, and more of the library follows any one function.
        let code = unsafe { setter.as_ptr::<[u8; SETTER_BYTES]>().read() };
        let pointer = match decode_store(&code) {
            Some(Store::At(offset)) => Address(setter.0.wrapping_add_signed(offset)),
            Some(Store::ThroughPointerAt(offset)) => {
                let entry = Address(setter.0.wrapping_add_signed(offset));
                // SAFETY: the function itself loads a pointer from there.
                Address(unsafe { entry.as_ptr::<usize>().read() })
            }
            None => {
                return Err(error!(
                    Unsupported,
                    "urtick cannot tell whether this HIP's tracer hook is free"
                ));
            }
        };
        // SAFETY: the function stores to that address, which is a `std::atomic` of a pointer. HIP is
        // never unloaded.
        Ok(Self(unsafe { AtomicPtr::from_ptr(pointer.as_ptr()) }))
    }

    /// Puts our function into the hook, unless another is there.
    pub(super) fn take(self) -> Result<()> {
        match self.0.compare_exchange(null_mut(), hook::address(), SeqCst, SeqCst) {
            Err(holder) if holder != hook::address() => {
                Err(error!(Unsupported, "another profiler holds HIP's tracer hook"))
            }
            _ => Ok(()),
        }
    }

    /// Empties the hook, unless another profiler has taken it.
    pub(super) fn release(self) {
        let _ = self.0.compare_exchange(hook::address(), null_mut(), SeqCst, SeqCst);
    }

    pub(super) fn is_ours(self) -> bool {
        self.0.load(SeqCst) == hook::address()
    }

    fn is_anothers(self) -> bool {
        let holder = self.0.load(SeqCst);
        !holder.is_null() && holder != hook::address()
    }
}

/// Where a function stores its argument. Offsets count from the function's first byte.
#[derive(Debug, PartialEq, Eq)]
enum Store {
    At(isize),
    ThroughPointerAt(isize),
}

/// Decodes an x86-64 function that stores its first argument in a global variable and returns.
fn decode_store(code: &[u8]) -> Option<Store> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const MOV_RDI_TO_RELATIVE: [u8; 3] = [0x48, 0x89, 0x3d];
    const LEA_RELATIVE_TO_RAX: [u8; 3] = [0x48, 0x8d, 0x05];
    const MOV_RELATIVE_TO_RAX: [u8; 3] = [0x48, 0x8b, 0x05];
    const MOV_RDI_TO_AT_RAX: [u8; 3] = [0x48, 0x89, 0x38];
    const RET: [u8; 1] = [0xc3];

    let body = code.strip_prefix(&ENDBR64).unwrap_or(code);
    let (&opcode, rest) = body.split_first_chunk::<3>()?;
    let (&displacement, rest) = rest.split_first_chunk::<4>()?;
    // A displacement counts from the end of its instruction.
    let offset = (code.len() - rest.len()) as isize + i32::from_le_bytes(displacement) as isize;
    let (store, rest) = match opcode {
        MOV_RDI_TO_RELATIVE => (Store::At(offset), rest),
        LEA_RELATIVE_TO_RAX => (Store::At(offset), rest.strip_prefix(&MOV_RDI_TO_AT_RAX)?),
        MOV_RELATIVE_TO_RAX => {
            (Store::ThroughPointerAt(offset), rest.strip_prefix(&MOV_RDI_TO_AT_RAX)?)
        }
        _ => return None,
    };
    rest.starts_with(&RET).then_some(store)
}

/// Whether one of AMD's tracing libraries is loaded, or a function other than ours is in the hook.
pub(crate) fn has_other_profiler(api: &Api) -> bool {
    loaded_profiler().is_some() || Slot::find(api).is_ok_and(Slot::is_anothers)
}

/// Fails if a profiler is in the process. It may take the hook at any time, or be timing HSA's queues.
pub(super) fn refuse_loaded_profilers() -> Result<()> {
    match loaded_profiler() {
        Some(library) => Err(error!(Unsupported, "another profiler is loaded: {library}")),
        None => Ok(()),
    }
}

/// The file name of a tracing library that is in the process.
fn loaded_profiler() -> Option<String> {
    let paths = loaded_libraries(&PROFILER_LIBRARIES);
    Some(paths.first()?.file_name()?.to_string_lossy().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_a_store_is_decoded() {
        let direct = [0x48, 0x89, 0x3d, 0x10, 0, 0, 0, 0xc3];
        assert_eq!(decode_store(&direct), Some(Store::At(0x17)));
        let by_address = [0x48, 0x8d, 0x05, 0xf0, 0xff, 0xff, 0xff, 0x48, 0x89, 0x38, 0xc3];
        assert_eq!(decode_store(&by_address), Some(Store::At(-9)));
        let by_table =
            [0xf3, 0x0f, 0x1e, 0xfa, 0x48, 0x8b, 0x05, 1, 0, 0, 0, 0x48, 0x89, 0x38, 0xc3];
        assert_eq!(decode_store(&by_table), Some(Store::ThroughPointerAt(12)));
    }

    #[test]
    fn a_function_that_does_anything_else_is_refused() {
        let store_and_jump = [0x48, 0x89, 0x3d, 0x10, 0, 0, 0, 0xe9];
        let store_of_rsi = [0x48, 0x8d, 0x05, 0x10, 0, 0, 0, 0x48, 0x89, 0x30, 0xc3];
        for code in [&store_and_jump[..], &store_of_rsi, &[0xc3]] {
            assert_eq!(decode_store(code), None);
        }
    }
}
