//! The pattern of a fill.

use super::prelude::*;

/// The bytes that a fill repeats.
#[derive(Clone, Copy)]
pub(crate) struct Pattern<'a>(&'a [u8]);

impl<'a> Pattern<'a> {
    /// # Safety
    /// `first` is null, or has `size` bytes for all of `'a`.
    unsafe fn new(first: Named<*const c_void>, size: usize) -> Result<Self> {
        // SAFETY: the caller promises that the pattern has `size` bytes.
        Ok(Self(unsafe { first.non_null()?.cast::<u8>().slice(size) }?))
    }

    pub fn size(self) -> usize {
        self.0.len()
    }

    /// The pattern's bytes, for a fill of `fill_size` bytes. Fails if the pattern is empty, or
    /// larger than a fill that is not.
    pub fn bytes_to_fill(self, fill_size: usize) -> Result<&'a [u8]> {
        let size = self.size();
        require!(
            size > 0 && (size <= fill_size || fill_size == 0),
            UR_RESULT_ERROR_INVALID_SIZE,
            "a pattern of {size} bytes cannot fill {fill_size}"
        );
        Ok(self.0)
    }
}

// Some of UR's fills pass the pattern before its size, and others after it.
take!(['a] Pattern<'a> = |first: *const c_void, size: usize| {
    // SAFETY: under UR's contract the pattern is null, or has `size` bytes during the call.
    unsafe { Pattern::new(first, size.value) }?
});
take!(['a] Pattern<'a> = |size: usize, first: *const c_void| {
    // SAFETY: under UR's contract the pattern is null, or has `size` bytes during the call.
    unsafe { Pattern::new(first, size.value) }?
});
