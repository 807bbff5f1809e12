//! The reply to a `ur*GetInfo` query.

use std::ffi::c_void;

use crate::failure::{Failure, Result};
use crate::take::{Out, take};
use crate::ur::*;

/// Where the answer to a query goes. The caller may ask for the value, for its size, or for both.
/// Answering consumes the reply.
pub(crate) struct Reply {
    /// The caller's buffer for the value, which may be null and need not be aligned.
    buffer: *mut c_void,
    /// The buffer's size in bytes.
    capacity: usize,
    /// Where the answer's size goes.
    size_out: Option<Out<usize>>,
}

take!([] Reply = |capacity: usize, buffer: *mut c_void, size_out: *mut usize| {
    let asks_for_size_alone = capacity.value == 0 && !size_out.value.is_null();
    if buffer.value.is_null() && !asks_for_size_alone {
        return Err(Failure::null_pointer(buffer.name));
    }
    // SAFETY: under UR's contract each pointer is null or writable, the buffer for its capacity.
    unsafe { Reply::new(capacity.value, buffer.value, Out::optional(size_out)) }
});

/// The reply to a query whose caller does not say how large its buffer is.
pub(crate) struct UnsizedReply(pub Reply);

take!([] UnsizedReply = |buffer: *mut c_void, size_out: *mut usize| {
    // SAFETY: under UR's contract each pointer is null or writable, and the buffer has the size of the
    // query's type. A reply writes only that much.
    UnsizedReply(unsafe { Reply::new(usize::MAX, buffer.value, Out::optional(size_out)) })
});

impl Reply {
    /// Makes a reply without checking the arguments, for a query that has rules of its own.
    ///
    /// # Safety
    /// `buffer` is null, or has `capacity` writable bytes until the reply is used.
    pub unsafe fn new(capacity: usize, buffer: *mut c_void, size_out: Option<Out<usize>>) -> Self {
        Self { buffer, capacity, size_out }
    }

    /// Whether the caller has given no place for either the value or its size.
    pub fn is_unwanted(&self) -> bool {
        self.buffer.is_null() && self.size_out.is_none()
    }

    pub fn value<T: Copy>(self, value: T) -> Result {
        self.list(&[value])
    }

    /// Answers with a value that is computed only if the caller wants more than its size. Use this
    /// for a value that opens the device: SYCL asks for the size alone to learn of an aspect.
    pub fn lazy_value<T: Copy + Default>(
        self,
        compute: impl FnOnce() -> urtick_runtime::Result<T>,
    ) -> Result {
        let value = if self.buffer.is_null() { T::default() } else { compute()? };
        self.value(value)
    }

    /// Answers with a `ur_bool_t`.
    pub fn flag(self, flag: bool) -> Result {
        self.value(ur_bool_t::from(flag))
    }

    /// Answers with a C string.
    pub fn text(self, text: impl AsRef<[u8]>) -> Result {
        self.list(&[text.as_ref(), b"\0"].concat())
    }

    pub fn list<T: Copy>(self, items: &[T]) -> Result {
        let capacity = self.capacity;
        let size = size_of_val(items);
        if !self.buffer.is_null() {
            require!(
                capacity >= size.max(1),
                UR_RESULT_ERROR_INVALID_SIZE,
                "the answer has {size} bytes, and propSize is {capacity}"
            );
            // SAFETY: the buffer has at least `size` bytes, and a copy of bytes needs no alignment.
            unsafe { self.buffer.copy_from_nonoverlapping(items.as_ptr().cast(), size) };
        }
        if let Some(size_out) = self.size_out {
            size_out.put(size);
        }
        Ok(())
    }

    /// Answers a query whose buffer holds one pointer for each part, by copying each part to where
    /// its pointer says. A part whose pointer is null is skipped.
    ///
    /// # Safety
    /// Each pointer in the caller's buffer is null, or has room for its part.
    pub unsafe fn scatter(self, parts: &[&[u8]]) -> Result {
        let mut destinations = vec![std::ptr::null_mut::<u8>(); parts.len()];
        let size = size_of_val(destinations.as_slice());
        if !self.buffer.is_null() && self.capacity >= size {
            // SAFETY: the buffer and the vector both have at least `size` bytes.
            unsafe { self.buffer.copy_to_nonoverlapping(destinations.as_mut_ptr().cast(), size) };
        }
        for (destination, part) in destinations.iter().zip(parts) {
            if !destination.is_null() {
                // SAFETY: the caller promises that the pointer has room for the part.
                unsafe { destination.copy_from_nonoverlapping(part.as_ptr(), part.len()) };
            }
        }
        // The pointers are the answer proper. This checks the capacity, and reports their size.
        self.list(&destinations)
    }
}
