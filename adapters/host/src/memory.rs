//! Memory, copies and fills.

use std::ffi::c_void;

use urtick_driver::{
    ALLOCATION_ALIGNMENT, Address, Advice, Fill, Memory, MemoryKind, Result, Rows, Word, ensure,
};

use crate::{HostDriver, Stream, device};

impl Memory for HostDriver {
    fn free_memory(&self) -> Result<u64> {
        Ok(device::free_memory())
    }

    /// The memory is zeroed, so that reading it is never undefined. What `calloc` gave is kept in
    /// the word before it.
    fn allocate(&self, _: MemoryKind, bytes: usize) -> Result<Address> {
        // SAFETY: `calloc` takes any size.
        let block = unsafe { libc::calloc(1, bytes.saturating_add(ALLOCATION_ALIGNMENT)) };
        ensure!(!block.is_null(), OutOfHostMemory, "the host has no room for {bytes} bytes");
        let address = Address((Address::of(block).0 + 1).next_multiple_of(ALLOCATION_ALIGNMENT));
        // SAFETY: the block is aligned to a word at least, so there is one before `address`.
        unsafe { address.as_ptr::<*mut c_void>().sub(1).write(block) };
        Ok(address)
    }

    unsafe fn free(&self, _: MemoryKind, address: Address) -> Result<()> {
        // SAFETY: it came from `allocate`, and nothing uses it.
        unsafe { libc::free(address.as_ptr::<*mut c_void>().sub(1).read()) };
        Ok(())
    }

    unsafe fn copy(&self, stream: &Stream, to: Address, from: Address, bytes: usize) -> Result<()> {
        // SAFETY: the promise is passed on.
        unsafe { self.copy_rows(stream, &Rows::linear(to, from, bytes)) }
    }

    unsafe fn copy_rows(&self, stream: &Stream, &rows: &Rows) -> Result<()> {
        // SAFETY: all rows stay valid until this has run.
        stream.push(move || unsafe { copy(&rows) })
    }

    unsafe fn fill(&self, stream: &Stream, &words: &Fill) -> Result<()> {
        // SAFETY: the words are aligned, and stay valid until this has run.
        stream.push(move || unsafe { fill(&words) })
    }

    /// There is one memory, so everything is where it is needed already.
    fn prefetch(&self, _: &Stream, _: Address, _: usize, _: bool) -> Result<()> {
        Ok(())
    }

    fn advise(&self, _: Address, _: usize, _: Advice, _: bool) -> Result<()> {
        Ok(())
    }
}

/// # Safety
/// All rows are valid.
pub(crate) unsafe fn copy(rows: &Rows) {
    for row in 0..rows.height {
        let (to, from) = (rows.to + row * rows.to_pitch, rows.from + row * rows.from_pitch);
        // SAFETY: as the caller promises.
        unsafe { std::ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), rows.width) };
    }
}

/// # Safety
/// The words are aligned and valid to write.
pub(crate) unsafe fn fill(fill: &Fill) {
    // SAFETY: as the caller promises.
    unsafe {
        match fill.word {
            Word::U8(word) => write_words(fill, word),
            Word::U16(word) => write_words(fill, word),
            Word::U32(word) => write_words(fill, word),
        }
    }
}

/// # Safety
/// The words of `fill` are of type `T`, aligned and valid to write.
unsafe fn write_words<T: Copy>(fill: &Fill, word: T) {
    // SAFETY: as the caller promises.
    let write = |address: Address| unsafe { address.as_ptr::<T>().write(word) };
    if fill.stride == size_of::<T>() {
        // With a constant stride this is vectorised.
        (0..fill.count).for_each(|index| write(fill.to + index * size_of::<T>()));
    } else {
        (0..fill.count).for_each(|index| write(fill.to + index * fill.stride));
    }
}
