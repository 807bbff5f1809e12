//! Keeps the memory of released events for the next, so that submitting allocates nothing.

use std::any::TypeId;
use std::cell::RefCell;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// The most that a thread keeps.
const MAX_SPARES: usize = 128;

type Free = unsafe fn(*const ());

/// Each is an `Arc<MaybeUninit<T>>` that nothing else refers to, all of one `T`.
struct Spares {
    all: Vec<*const ()>,
    of: Option<(TypeId, Free)>,
}

impl Drop for Spares {
    fn drop(&mut self) {
        if let Some((_, free)) = self.of {
            // SAFETY: it is the function for their type.
            self.all.drain(..).for_each(|spare| unsafe { free(spare) });
        }
    }
}

thread_local! {
    static SPARES: RefCell<Spares> = const { RefCell::new(Spares { all: Vec::new(), of: None }) };
}

/// # Safety
/// It is one of the spares, and `T` is their type.
unsafe fn free<T>(spare: *const ()) {
    // SAFETY: as the caller promises.
    drop(unsafe { Arc::from_raw(spare.cast::<MaybeUninit<T>>()) });
}

/// `Arc::new`, in spare memory if there is any.
#[inline(always)]
pub(crate) fn new<T: 'static>(value: T) -> Arc<T> {
    let take = |spares: &RefCell<Spares>| {
        let spares = &mut *spares.borrow_mut();
        spares.of.filter(|of| of.0 == TypeId::of::<T>()).and_then(|_| spares.all.pop())
    };
    let Ok(Some(spare)) = SPARES.try_with(take) else { return Arc::new(value) };
    // SAFETY: it is room for a `T` that nothing else refers to, in an `Arc` of the same layout.
    unsafe {
        spare.cast::<T>().cast_mut().write(value);
        Arc::from_raw(spare.cast())
    }
}

/// Drops a reference. If it was the last, the memory is kept.
#[inline]
pub(crate) fn release<T: 'static>(mut shared: Arc<T>) {
    if Arc::get_mut(&mut shared).is_none() {
        return;
    }
    let spare = Arc::into_raw(shared);
    // SAFETY: this is the only reference, and from here on the memory counts as empty.
    unsafe { spare.cast_mut().drop_in_place() };
    let keep = |spares: &RefCell<Spares>| {
        let Spares { all, of } = &mut *spares.borrow_mut();
        let fits = of.get_or_insert((TypeId::of::<T>(), free::<T>)).0 == TypeId::of::<T>()
            && all.len() < MAX_SPARES;
        all.extend(fits.then_some(spare.cast()));
        fits
    };
    if SPARES.try_with(keep) != Ok(true) {
        // SAFETY: it would have been a spare of this type.
        unsafe { free::<T>(spare.cast()) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_is_used_again_only_after_its_last_reference_and_for_its_own_type() {
        let content = Arc::new(());
        let first = new(Arc::clone(&content));
        let address = Arc::as_ptr(&first);
        release(Arc::clone(&first));
        assert_eq!(Arc::strong_count(&content), 2);
        release(first);
        assert_eq!(Arc::strong_count(&content), 1);

        let other = new([7_u64; 40]);
        release(Arc::clone(&other));
        assert_eq!(*other, [7; 40]);
        release(other);
        assert_eq!(Arc::as_ptr(&new(content)), address);
    }
}
