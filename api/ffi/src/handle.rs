//! UR's handles.
//!
//! A handle is the pointer of an `Arc<Handle<O>>`, whose strong count is UR's reference count. An
//! entry point receives one in one of three ways:
//!
//! | Parameter | Meaning |
//! |---|---|
//! | [`Borrowed<O>`] | the application keeps its reference for the length of the call |
//! | [`Handles<O>`] | an array of borrowed handles |
//! | [`Released<O>`] | the application gives its reference up |
//!
//! An object that needs another to stay alive holds a [`Shared<O>`].

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use urtick_runtime::Driver;

use crate::dispatch::{self, DispatchTable};
use crate::failure::Result;
use crate::recycle;
use crate::take::{Named, take};
use crate::ur::*;

/// A kind of object that a handle can refer to: a queue, an event, and so on.
pub(crate) trait Object: Send + Sync + 'static {
    type Driver: Driver;
    /// The opaque type that UR's handle points to, such as `ur_queue_handle_t_`.
    type Raw;
    /// The result code for a handle that is not of this kind.
    const INVALID: ur_result_t;
    /// What each handle of this kind stores, to tell the kinds apart. Some kinds share their code.
    const TAG: u32;
}

/// The tag of the kind with this name: the name's FNV-1a hash.
pub(crate) const fn tag_of(name: &str) -> u32 {
    let mut hash: u32 = 0x811c_9dc5;
    let mut rest = name.as_bytes();
    while let [byte, later @ ..] = rest {
        hash = (hash ^ *byte as u32).wrapping_mul(0x0100_0193);
        rest = later;
    }
    hash
}

/// Implements [`Object`] for a struct that is generic over its driver.
macro_rules! object {
    ($name:ident, $raw:ty, $invalid:expr) => {
        impl<D: urtick_runtime::Driver> $crate::handle::Object for $name<D> {
            type Driver = D;
            type Raw = $raw;
            const INVALID: $crate::ur::ur_result_t = $invalid;
            const TAG: u32 = $crate::handle::tag_of(stringify!($name));
        }
    };
}
pub(crate) use object;

/// What a UR handle points to.
#[repr(C)]
pub(crate) struct Handle<O> {
    /// Must come first: with more than one adapter loaded, the loader calls through this word.
    dispatch: &'static DispatchTable,
    /// [`Object::TAG`] of the object's kind.
    kind: u32,
    object: O,
}

/// One counted reference to a handle.
pub(crate) type Shared<O> = Arc<Handle<O>>;

impl<O: Object> Handle<O> {
    #[inline(always)]
    fn wrap(object: O) -> Self {
        Self { dispatch: dispatch::table::<O::Driver>(), kind: O::TAG, object }
    }

    /// Makes a handle whose one reference is the caller's.
    pub fn new(object: O) -> Shared<O> {
        Arc::new(Self::wrap(object))
    }

    /// Makes a handle whose one reference is the application's.
    pub fn create(object: O) -> *mut O::Raw {
        Self::new(object).into_raw()
    }

    /// Like [`create`](Self::create), but reuses memory that [`Released::recycle`] has kept.
    #[inline]
    pub fn create_recycled(object: O) -> *mut O::Raw {
        recycle::new(Self::wrap(object)).into_raw()
    }

    /// Gives this reference to the application.
    pub fn into_raw(self: Arc<Self>) -> *mut O::Raw {
        Arc::into_raw(self).cast_mut().cast()
    }

    /// The handle as C knows it, without a new reference.
    pub fn as_raw(self: &Arc<Self>) -> *mut O::Raw {
        Arc::as_ptr(self).cast_mut().cast()
    }
}

impl<O> Deref for Handle<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.object
    }
}

/// A handle that the application keeps alive for the length of a call. Borrowing one leaves the
/// reference count alone, and so costs no atomic operation.
pub(crate) struct Borrowed<'a, O> {
    /// The application's reference, which must not be dropped here.
    reference: ManuallyDrop<Shared<O>>,
    call: PhantomData<&'a O>,
}

impl<'a, O: Object> Borrowed<'a, O> {
    /// Checks that a handle is not null, is this adapter's, and is of the kind `O`.
    ///
    /// # Safety
    /// The pointer is null, or a handle of any kind and adapter that lives for `'a`.
    #[inline]
    pub unsafe fn new(raw: Named<*mut O::Raw>) -> Result<Self> {
        let name = raw.name;
        let handle = raw.value.cast_const().cast::<Handle<O>>();
        require!(!handle.is_null(), UR_RESULT_ERROR_INVALID_NULL_HANDLE, "{name} is null");

        // SAFETY: the handle is live, and every adapter's handles begin with a table's address.
        let table = unsafe { (*handle).dispatch };
        let is_ours = std::ptr::eq(table, dispatch::table::<O::Driver>());
        require!(is_ours, O::INVALID, "{name} belongs to another adapter");

        // SAFETY: the handle is this adapter's, so its kind follows the table's address.
        let kind = unsafe { (*handle).kind };
        require!(kind == O::TAG, O::INVALID, "{name} is another kind of handle");

        // SAFETY: the handle is live for `'a`, and has passed all three checks.
        Ok(unsafe { Self::new_unchecked(raw.value) })
    }

    /// Like [`new`](Self::new), for a handle that may be null.
    ///
    /// # Safety
    /// The pointer is null, or a handle of any kind and adapter that lives for `'a`.
    #[inline]
    pub unsafe fn optional(raw: Named<*mut O::Raw>) -> Result<Option<Self>> {
        if raw.value.is_null() {
            return Ok(None);
        }
        // SAFETY: the caller promises that a pointer which is not null is a live handle.
        Ok(Some(unsafe { Self::new(raw) }?))
    }

    /// # Safety
    /// The pointer is a handle of this adapter and of the kind `O`, and lives for `'a`.
    #[inline]
    unsafe fn new_unchecked(raw: *mut O::Raw) -> Self {
        // SAFETY: such a handle is the pointer of an `Arc<Handle<O>>`. The `Arc` made here is not
        // dropped, so the count stays right.
        let reference = unsafe { Arc::from_raw(raw.cast_const().cast::<Handle<O>>()) };
        Self { reference: ManuallyDrop::new(reference), call: PhantomData }
    }

    /// The object, for as long as the call lasts. `Deref` gives it only for as long as `self`.
    #[inline]
    pub fn object(&self) -> &'a O {
        // SAFETY: the application keeps the handle alive for `'a`.
        let handle = unsafe { &*Arc::as_ptr(&self.reference) };
        &handle.object
    }

    /// A counted reference of the adapter's own.
    pub fn to_shared(&self) -> Shared<O> {
        Arc::clone(&self.reference)
    }

    /// Gives the application one more reference.
    pub fn retain(&self) {
        std::mem::forget(self.to_shared());
    }

    pub fn reference_count(&self) -> u32 {
        Arc::strong_count(&self.reference) as u32
    }

    /// Takes over one of the application's references.
    ///
    /// # Safety
    /// The application has a counted reference, and is giving it up.
    pub unsafe fn into_released(self) -> Released<O> {
        Released(ManuallyDrop::into_inner(self.reference))
    }
}

impl<O> Deref for Borrowed<'_, O> {
    type Target = Shared<O>;

    fn deref(&self) -> &Shared<O> {
        &self.reference
    }
}

take!(['a, O: Object] Borrowed<'a, O> = |handle: *mut O::Raw| {
    // SAFETY: under UR's contract a handle is null, or live during the call.
    unsafe { Borrowed::new(handle) }?
});
take!(['a, O: Object] Option<Borrowed<'a, O>> = |handle: *mut O::Raw| {
    // SAFETY: under UR's contract a handle is null, or live during the call.
    unsafe { Borrowed::optional(handle) }?
});

/// A reference that the application gives up: the argument of a `ur*Release`.
pub(crate) struct Released<O>(Shared<O>);

impl<O: Object> Released<O> {
    /// Drops the reference, and with the last one the object.
    pub fn release(self) {
        drop(self.0);
    }

    /// Like [`release`](Self::release), but keeps the memory for [`Handle::create_recycled`].
    #[inline]
    pub fn recycle(self) {
        recycle::drop_reference(self.0);
    }
}

impl<O> Deref for Released<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.0
    }
}

take!([O: Object] Released<O> = |handle: *mut O::Raw| {
    // SAFETY: under UR's contract a handle is null, or live during the call. Only a release has a
    // parameter of this type, and with that call the application gives up a reference.
    unsafe { Borrowed::<O>::new(handle)?.into_released() }
});

/// The application's array of handles, every one of which has been checked. Nothing is copied.
pub(crate) struct Handles<'a, O: Object> {
    /// A raw slice, because an application may have a call's new event written over an element of
    /// the call's wait list.
    array: *const [*mut O::Raw],
    call: PhantomData<&'a O>,
}

impl<'a, O: Object> Handles<'a, O> {
    pub const EMPTY: Self = Self { array: &[], call: PhantomData };

    /// Checks an array whose pointer may be null if it has no elements.
    ///
    /// # Safety
    /// `first` is null, or has `count` elements. Each is null, or a handle that lives for `'a`.
    #[inline]
    pub unsafe fn new(count: u32, first: Named<*const *mut O::Raw>) -> Result<Self> {
        // SAFETY: the caller promises that the array has `count` elements.
        let array = unsafe { first.slice(count as usize) }?;
        for &raw in array {
            // SAFETY: the caller promises that each element is null or a live handle.
            unsafe { Borrowed::<O>::new(Named::new(raw, first.name)) }?;
        }
        Ok(Self { array, call: PhantomData })
    }

    pub fn len(&self) -> usize {
        self.array.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, index: usize) -> Borrowed<'a, O> {
        assert!(index < self.len());
        // SAFETY: the index is within the array, and `new` has checked every element.
        unsafe { Borrowed::new_unchecked(self.array.cast::<*mut O::Raw>().add(index).read()) }
    }

    #[inline]
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Borrowed<'a, O>> {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The objects, for as long as the call lasts.
    #[inline]
    pub fn objects(&self) -> impl ExactSizeIterator<Item = &'a O> {
        self.iter().map(|handle| handle.object())
    }
}

// As a parameter of an entry point, an array may not be null even if it is empty.
take!(['a, O: Object] Handles<'a, O> = |count: u32, first: *const *mut O::Raw| {
    // SAFETY: under UR's contract the array has `count` handles, each null or live.
    unsafe { Handles::new(count.value, first.non_null()?) }?
});
take!(['a, O: Object] Handles<'a, O> = |count: u32, first: *mut *mut O::Raw| {
    // SAFETY: under UR's contract the array has `count` handles, each null or live.
    unsafe { Handles::new(count.value, first.cast_const().non_null()?) }?
});
