//! The reply to an info query.

use std::ffi::c_void;

use crate::failure::Result;
use crate::take::{Out, take};
use crate::ur::*;

/// Where the answer to a query goes. Answering consumes it.
pub(crate) struct Info {
    room: usize,
    value: *mut c_void,
    size: Option<Out<usize>>,
}

take!([] Info = |room: usize, value: *mut c_void, size: *mut usize| {
    let has_value = !value.0.is_null();
    require!(has_value || (room.0 == 0 && !size.0.is_null()), UR_RESULT_ERROR_INVALID_NULL_POINTER, "{} is null", value.1);
    // SAFETY: the pointer is null or valid.
    let (size, ()) = unsafe { crate::take::Take::take((size, ()))? };
    Info { room: room.0, value: value.0, size }
});

impl Info {
    /// For a query whose arguments are not the usual ones.
    ///
    /// # Safety
    /// `value` is null, or has `room` bytes.
    pub unsafe fn of_size(room: usize, value: *mut c_void, size: Option<Out<usize>>) -> Self {
        Self { room, value, size }
    }

    pub fn value<T: Copy>(self, value: T) -> Result {
        self.list(&[value])
    }

    /// For a value that opens the device. SYCL asks for the size alone to learn of an aspect.
    pub fn value_with<T: Copy + Default>(
        self,
        value: impl FnOnce() -> urtick_runtime::Result<T>,
    ) -> Result {
        let value = if self.value.is_null() { T::default() } else { value()? };
        self.value(value)
    }

    /// A `ur_bool_t`.
    pub fn flag(self, flag: bool) -> Result {
        self.value(ur_bool_t::from(flag))
    }

    pub fn text(self, text: impl AsRef<[u8]>) -> Result {
        self.list(&[text.as_ref(), b"\0"].concat())
    }

    pub fn list<T: Copy>(self, items: &[T]) -> Result {
        let (room, needed) = (self.room, size_of_val(items));
        if !self.value.is_null() {
            require!(
                room >= needed.max(1),
                UR_RESULT_ERROR_INVALID_SIZE,
                "the answer has {needed} bytes, and propSize is {room}"
            );
            // SAFETY: it was taken from a pointer with `room` bytes, which need not be aligned.
            unsafe { self.value.copy_from_nonoverlapping(items.as_ptr().cast(), needed) };
        }
        self.size.map_or(Ok(()), |size| size.put(needed))
    }

    /// Copies each part to where the caller's array of pointers says, skipping null ones.
    ///
    /// # Safety
    /// The query is one whose pointers have room for these parts.
    pub unsafe fn scatter(self, parts: &[&[u8]]) -> Result {
        let mut places = vec![std::ptr::null_mut::<u8>(); parts.len()];
        if !self.value.is_null() && self.room >= size_of_val(&*places) {
            // SAFETY: the array has a pointer for each part, and the caller answers for those.
            unsafe {
                self.value
                    .copy_to_nonoverlapping(places.as_mut_ptr().cast(), size_of_val(&*places));
                for (place, part) in places.iter().zip(parts).filter(|(it, _)| !it.is_null()) {
                    place.copy_from_nonoverlapping(part.as_ptr(), part.len());
                }
            }
        }
        self.list(&places)
    }
}
