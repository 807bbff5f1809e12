//! Arguments that a call reads: numbers, addresses, structures, strings and arrays.
//!
//! A parameter of type `T` refuses a null pointer, and one of type `Option<T>` accepts it.

use std::ffi::{CStr, c_char, c_void};

use urtick_runtime::Address;

use super::{Named, take};
use crate::failure::{Failure, Result};
use crate::ur::*;

impl<T> Named<*const T> {
    /// The address, which may not be null. The pointer is not followed.
    #[inline]
    pub fn address(self) -> Result<Address> {
        self.optional_address().ok_or_else(|| Failure::null_pointer(self.name))
    }

    /// Refuses a null pointer, for an array that UR requires even if it is empty.
    #[inline]
    pub fn non_null(self) -> Result<Self> {
        if self.value.is_null() { Err(Failure::null_pointer(self.name)) } else { Ok(self) }
    }

    #[inline]
    pub fn optional_address(self) -> Option<Address> {
        if self.value.is_null() { None } else { Some(Address::of(self.value)) }
    }

    /// The value that is pointed to. The pointer may not be null.
    ///
    /// # Safety
    /// The pointer is null, or valid for `'a`.
    #[inline]
    pub unsafe fn reference<'a>(self) -> Result<&'a T> {
        // SAFETY: the caller promises that a pointer which is not null is valid.
        unsafe { self.value.as_ref() }.ok_or_else(|| Failure::null_pointer(self.name))
    }

    /// The array that begins here. The pointer may be null only if `count` is 0.
    ///
    /// # Safety
    /// The pointer is null, or has `count` elements for all of `'a`.
    #[inline]
    pub unsafe fn slice<'a>(self, count: usize) -> Result<&'a [T]> {
        if count == 0 {
            return Ok(&[]);
        }
        let name = self.name;
        let max_count = isize::MAX as usize / size_of::<T>();
        require!(
            count <= max_count,
            UR_RESULT_ERROR_INVALID_SIZE,
            "{name} cannot have {count} elements"
        );
        if self.value.is_null() {
            return Err(Failure::null_pointer(name));
        }
        // SAFETY: the pointer is not null, so it has `count` elements, and their size fits `isize`.
        Ok(unsafe { std::slice::from_raw_parts(self.value, count) })
    }

    pub fn cast<U>(self) -> Named<*const U> {
        Named::new(self.value.cast(), self.name)
    }
}

impl<T> Named<*mut T> {
    /// For a pointer that UR's header declares as mutable, though the call only reads through it.
    pub fn cast_const(self) -> Named<*const T> {
        Named::new(self.value.cast_const(), self.name)
    }
}

impl Named<*const c_char> {
    /// The string, which may not be null.
    ///
    /// # Safety
    /// The pointer is null, or a C string for all of `'a`.
    pub unsafe fn c_str<'a>(self) -> Result<&'a CStr> {
        // SAFETY: the caller promises that a pointer which is not null is a C string.
        unsafe { self.optional_c_str() }.ok_or_else(|| Failure::null_pointer(self.name))
    }

    /// # Safety
    /// The pointer is null, or a C string for all of `'a`.
    pub unsafe fn optional_c_str<'a>(self) -> Option<&'a CStr> {
        if self.value.is_null() {
            return None;
        }
        // SAFETY: the caller promises that a pointer which is not null is a C string.
        Some(unsafe { CStr::from_ptr(self.value) })
    }
}

take!([] u32 = |number: u32| number.value);
take!([] usize = |number: usize| number.value);
take!([] bool = |flag: bool| flag.value);

take!([T] Address = |pointer: *const T| pointer.address()?);
take!([T] Address = |pointer: *mut T| pointer.cast_const().address()?);
take!([T] Option<Address> = |pointer: *const T| pointer.optional_address());
take!([T] Option<Address> = |pointer: *mut T| pointer.cast_const().optional_address());

take!(['a, T] &'a T = |pointer: *const T| {
    // SAFETY: under UR's contract the pointer is null, or valid during the call.
    unsafe { pointer.reference() }?
});
take!(['a, T] &'a T = |pointer: *mut T| {
    // SAFETY: under UR's contract the pointer is null, or valid during the call.
    unsafe { pointer.cast_const().reference() }?
});
take!(['a, T] Option<&'a T> = |pointer: *const T| {
    // SAFETY: under UR's contract the pointer is null, or valid during the call.
    unsafe { pointer.value.as_ref() }
});

take!(['a] &'a CStr = |text: *const c_char| {
    // SAFETY: under UR's contract the pointer is null, or a C string during the call.
    unsafe { text.c_str() }?
});

take!(['a, T] &'a [T] = |count: u32, first: *const T| {
    // SAFETY: under UR's contract the pointer is null, or has `count` elements.
    unsafe { first.slice(count.value as usize) }?
});
take!(['a, T] &'a [T] = |count: u32, first: *mut T| {
    // SAFETY: under UR's contract the pointer is null, or has `count` elements.
    unsafe { first.cast_const().slice(count.value as usize) }?
});

/// Fails with `code` unless an array's pointer is null exactly when its count is 0.
#[inline]
pub(crate) fn check_array<T>(
    count: Named<u32>,
    first: Named<*const T>,
    code: ur_result_t,
) -> Result {
    require!(
        first.value.is_null() == (count.value == 0),
        code,
        "{} does not go with a {} of {}",
        first.name,
        count.name,
        count.value
    );
    Ok(())
}

/// Finds the structure whose `stype` is `wanted` in a `pNext` chain.
///
/// # Safety
/// `next` is null, or begins a chain that is valid for `'a`. `T` is the structure of `wanted`.
pub(crate) unsafe fn find_in_chain<'a, T>(
    mut next: *const c_void,
    wanted: ur_structure_type_t,
) -> Option<&'a T> {
    loop {
        // SAFETY: every structure of a chain begins with the fields of `ur_base_desc_t`.
        let header = unsafe { next.cast::<ur_base_desc_t>().as_ref() }?;
        if header.stype == wanted {
            // SAFETY: the caller promises that a structure with this `stype` is a `T`.
            return unsafe { next.cast::<T>().as_ref() };
        }
        next = header.pNext;
    }
}
