//! Borrows a reference-counted object from a table, for the length of one call.
//!
//! A call finds USM and images in tables, whose locks it must not hold in the driver. A clone would
//! cost two atomic operations, or 25 ns on a Xeon. But UR has the application keep what it passes to a
//! call until that returns, so the table's own reference is enough, as it is for a
//! [`Borrowed`](crate::handle::Borrowed) handle.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;

use urtick_runtime::{Allocation, Driver, Image};

/// A type that is nothing but an `Arc`.
///
/// # Safety
/// A bitwise copy of a value can be used through `&Self` for as long as the value or a clone of it lives.
pub(crate) unsafe trait CountedReference {}

// SAFETY: an `Allocation`'s one field is an `Arc`.
unsafe impl<D: Driver> CountedReference for Allocation<D> {}
// SAFETY: an `Image`'s one field is an `Arc`.
unsafe impl<D: Driver> CountedReference for Image<D> {}

/// A copy of a counted reference, which leaves the count alone.
pub(crate) struct Uncounted<'a, T> {
    copy: ManuallyDrop<T>,
    call: PhantomData<&'a T>,
}

impl<T: CountedReference> Uncounted<'_, T> {
    /// # Safety
    /// `counted` or a clone of it lives for as long as the result is used. It may be moved meanwhile.
    #[inline]
    pub unsafe fn new(counted: &T) -> Self {
        const { assert!(size_of::<T>() == size_of::<usize>()) };
        // SAFETY: the copy is never dropped, and the caller keeps the object that it points to alive.
        let copy = ManuallyDrop::new(unsafe { std::ptr::read(counted) });
        Self { copy, call: PhantomData }
    }
}

impl<T> Deref for Uncounted<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.copy
    }
}
