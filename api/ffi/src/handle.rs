//! UR's handles: an `Arc` whose count is the reference count, with the dispatch table first.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use urtick_runtime::Driver;

use crate::dispatch::{self, Dispatch};
use crate::failure::{Failure, Result};
use crate::take::Named;
use crate::ur::*;

/// What a handle refers to.
pub(crate) trait Object: Send + Sync + 'static {
    type Driver: Driver;
    /// UR's opaque type.
    type Raw;
    /// The code for a handle that is not one of these. It also tells the kinds apart.
    const INVALID: ur_result_t;
}

/// Makes a struct that is generic over its driver an [`Object`].
macro_rules! object {
    ($name:ident, $raw:ty, $invalid:expr) => {
        impl<D: urtick_runtime::Driver> $crate::handle::Object for $name<D> {
            type Driver = D;
            type Raw = $raw;
            const INVALID: $crate::ur::ur_result_t = $invalid;
        }
    };
}
pub(crate) use object;

#[repr(C)]
pub(crate) struct Handle<O> {
    /// With more than one adapter loaded, the loader calls through this word.
    dispatch: &'static Dispatch,
    kind: ur_result_t,
    object: O,
}

/// One reference to a handle.
pub(crate) type Shared<O> = Arc<Handle<O>>;

impl<O: Object> Handle<O> {
    fn of(object: O) -> Self {
        Self { dispatch: dispatch::table::<O::Driver>(), kind: O::INVALID, object }
    }

    pub fn new(object: O) -> Shared<O> {
        Arc::new(Self::of(object))
    }

    /// As [`create`](Self::create), for a kind whose release is [`crate::recycle::release`].
    #[inline]
    pub fn recycled(object: O) -> *mut O::Raw {
        crate::recycle::new(Self::of(object)).hand_over()
    }

    /// A new handle, whose one reference is the application's.
    pub fn create(object: O) -> *mut O::Raw {
        Self::new(object).hand_over()
    }

    /// Gives this reference to the application.
    pub fn hand_over(self: Arc<Self>) -> *mut O::Raw {
        Arc::into_raw(self).cast_mut().cast()
    }

    /// The handle as C knows it, without a new reference.
    pub fn raw(self: &Arc<Self>) -> *mut O::Raw {
        Arc::as_ptr(self).cast_mut().cast()
    }
}

impl<O> Deref for Handle<O> {
    type Target = O;

    fn deref(&self) -> &O {
        &self.object
    }
}

#[cold]
fn refusal(name: &str, is_null: bool, is_ours: bool, invalid: ur_result_t) -> Failure {
    match (is_null, is_ours) {
        (true, _) => failure!(UR_RESULT_ERROR_INVALID_NULL_HANDLE, "{name} is null"),
        (_, false) => failure!(invalid, "{name} belongs to another adapter"),
        _ => failure!(invalid, "{name} is another kind of handle"),
    }
}

/// A handle that the caller lends for the length of a call. Borrowing it costs no atomic.
pub(crate) struct Lent<'a, O>(ManuallyDrop<Shared<O>>, PhantomData<&'a O>);

impl<O: Object> Lent<'_, O> {
    /// # Safety
    /// The pointer is null, or a live handle of any kind and adapter.
    #[inline(always)]
    pub unsafe fn new(Named(raw, name): Named<*mut O::Raw>) -> Result<Self> {
        let handle = raw.cast_const().cast::<Handle<O>>();
        // SAFETY: every adapter's handles begin with their table, and ours go on with their kind.
        // One that passes both checks came from an `Arc` of this type.
        unsafe {
            let is_ours =
                !raw.is_null() && std::ptr::eq((*handle).dispatch, dispatch::table::<O::Driver>());
            if is_ours && (*handle).kind == O::INVALID {
                return Ok(Self(ManuallyDrop::new(Arc::from_raw(handle)), PhantomData));
            }
            Err(refusal(name, raw.is_null(), is_ours, O::INVALID))
        }
    }

    /// A reference of our own.
    pub fn share(&self) -> Shared<O> {
        Arc::clone(&self.0)
    }

    /// Gives the application another reference.
    pub fn retain(self) -> Result {
        std::mem::forget(self.share());
        Ok(())
    }

    pub fn count(&self) -> u32 {
        Arc::strong_count(&self.0) as u32
    }

    /// # Safety
    /// The application gives up a reference that it has.
    pub unsafe fn into_owned(self) -> Shared<O> {
        ManuallyDrop::into_inner(self.0)
    }
}

impl<O> Deref for Lent<'_, O> {
    type Target = Shared<O>;

    fn deref(&self) -> &Shared<O> {
        &self.0
    }
}

/// A reference that the application gives up: the argument of a release.
pub(crate) struct Released<O>(pub Shared<O>);

impl<O> Released<O> {
    pub fn release(self) -> Result {
        drop(self.0);
        Ok(())
    }
}
