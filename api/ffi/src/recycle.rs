//! Keeps the memory of released event handles for new ones, so that submitting allocates nothing.
//!
//! Each thread has one free list, for the first type that the thread recycles. A `thread_local!`
//! cannot be generic, so the list erases that type and remembers its id.

use std::any::TypeId;
use std::cell::RefCell;
use std::hint::cold_path;
use std::mem::MaybeUninit;
use std::sync::Arc;

/// The most blocks that one thread keeps.
const MAX_BLOCKS: usize = 128;

/// The pointer of an `Arc<MaybeUninit<T>>` that nothing else refers to, with `T` erased.
type Block = *const ();

#[derive(Clone, Copy)]
struct BlockType {
    id: TypeId,
    deallocate: unsafe fn(Block),
}

struct FreeList {
    blocks: Vec<Block>,
    /// The `T` of all the blocks. Set when the first one is kept.
    block_type: Option<BlockType>,
}

thread_local! {
    static FREE_LIST: RefCell<FreeList> =
        const { RefCell::new(FreeList { blocks: Vec::new(), block_type: None }) };
}

impl FreeList {
    /// Takes a block for a `T`, if there is one.
    #[inline]
    fn pop<T: 'static>(&mut self) -> Option<Block> {
        if self.block_type?.id != TypeId::of::<T>() {
            return None;
        }
        self.blocks.pop()
    }

    /// Keeps a block for a `T`, unless the list is full or is for another type. Returns whether the
    /// block was kept.
    #[inline]
    fn push<T: 'static>(&mut self, block: Block) -> bool {
        let own_type = BlockType { id: TypeId::of::<T>(), deallocate: deallocate::<T> };
        let list_type = self.block_type.get_or_insert(own_type);
        if list_type.id != own_type.id || self.blocks.len() >= MAX_BLOCKS {
            cold_path();
            return false;
        }
        self.blocks.push(block);
        true
    }
}

impl Drop for FreeList {
    fn drop(&mut self) {
        let Some(block_type) = self.block_type else { return };
        for block in self.blocks.drain(..) {
            // SAFETY: every block of the list is of this type, and only the list refers to it.
            unsafe { (block_type.deallocate)(block) };
        }
    }
}

/// # Safety
/// `block` is a [`Block`] for a `T`, and is not used again.
unsafe fn deallocate<T>(block: Block) {
    // SAFETY: the caller gives up the only reference to an `Arc<MaybeUninit<T>>`.
    drop(unsafe { Arc::from_raw(block.cast::<MaybeUninit<T>>()) });
}

/// Like `Arc::new`, but in a kept block if the thread has one.
#[inline(always)]
pub(crate) fn new<T: 'static>(value: T) -> Arc<T> {
    let popped = FREE_LIST.try_with(|list| list.borrow_mut().pop::<T>());
    let Ok(Some(block)) = popped else {
        cold_path();
        return Arc::new(value);
    };
    let place = block.cast::<T>();
    // SAFETY: the block is room for a `T` that nothing else refers to.
    unsafe { place.cast_mut().write(value) };
    // SAFETY: the block now holds a `T`, and `Arc<T>` has the layout of `Arc<MaybeUninit<T>>`.
    unsafe { Arc::from_raw(place) }
}

/// Drops a reference. If that was the last one, the value is dropped and its memory is kept.
#[inline]
pub(crate) fn drop_reference<T: 'static>(mut reference: Arc<T>) {
    let is_last = Arc::get_mut(&mut reference).is_some();
    if !is_last {
        return;
    }
    let value = Arc::into_raw(reference);
    // SAFETY: no other reference exists, and from here on the memory is treated as uninitialised.
    unsafe { value.cast_mut().drop_in_place() };
    let block: Block = value.cast();
    let was_kept = FREE_LIST.try_with(|list| list.borrow_mut().push::<T>(block));
    if was_kept != Ok(true) {
        cold_path();
        // SAFETY: the block is for a `T`, and the list did not take it.
        unsafe { deallocate::<T>(block) };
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
        drop_reference(Arc::clone(&first));
        assert_eq!(Arc::strong_count(&content), 2);
        drop_reference(first);
        assert_eq!(Arc::strong_count(&content), 1);

        let other = new([7_u64; 40]);
        drop_reference(Arc::clone(&other));
        assert_eq!(*other, [7; 40]);
        drop_reference(other);
        assert_eq!(Arc::as_ptr(&new(content)), address);
    }
}
