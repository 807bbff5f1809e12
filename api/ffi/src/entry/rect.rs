//! Copies and fills of rectangles and boxes.

use rt::{Layout, Span};

use super::buffer::Buffer;
use super::enqueue::{Events, Target};
use super::prelude::*;
use super::usm::Pattern;

/// A box, and where it lies in the two memories that a call names, in their order.
pub(crate) struct Rect {
    shape: [usize; 3],
    first: Layout,
    second: Layout,
}

take!([] Rect = |
    first: ur_rect_offset_t, second: ur_rect_offset_t, region: ur_rect_region_t,
    first_row: usize, first_slice: usize, second_row: usize, second_slice: usize
| {
    let shape = [region.0.width, region.0.height, region.0.depth].map(|size| size as usize);
    Rect {
        shape,
        first: layout(first.0, shape, first_row.0, first_slice.0)?,
        second: layout(second.0, shape, second_row.0, second_slice.0)?,
    }
});

/// A pitch of 0 means that there is no gap.
fn layout(origin: ur_rect_offset_t, shape: [usize; 3], row: usize, slice: usize) -> Result<Layout> {
    let row_pitch = if row == 0 { shape[0] } else { row };
    let least = row_pitch.saturating_mul(shape[1]);
    let slice_pitch = if slice == 0 { least } else { slice };
    let whole = slice_pitch >= least && slice_pitch.is_multiple_of(row_pitch);
    require!(
        whole,
        UR_RESULT_ERROR_INVALID_SIZE,
        "a slice pitch of {slice_pitch} is not {} or more whole rows of {row_pitch}",
        shape[1]
    );
    Ok(Layout {
        origin: [origin.x, origin.y, origin.z].map(|at| at as usize),
        row_pitch,
        slice_pitch,
    })
}

impl Rect {
    /// # Safety
    /// As for [`Span::raw`].
    pub unsafe fn read<'a, D: Driver>(
        &self,
        from: &'a Buffer<D>,
        to: Address,
    ) -> Result<Command<'a, D>> {
        // SAFETY: as the caller promises.
        Ok(Command::copy_box(unsafe { self.on_host(to) }?, (from.span()?, self.first), self.shape))
    }

    /// # Safety
    /// As for [`Span::raw`].
    pub unsafe fn write<'a, D: Driver>(
        &self,
        to: &'a Buffer<D>,
        from: Address,
    ) -> Result<Command<'a, D>> {
        // SAFETY: as the caller promises.
        Ok(Command::copy_box((to.span()?, self.first), unsafe { self.on_host(from) }?, self.shape))
    }

    pub fn copy<'a, D: Driver>(
        &self,
        from: &'a Buffer<D>,
        to: &'a Buffer<D>,
    ) -> Result<Command<'a, D>> {
        Ok(Command::copy_box((to.span()?, self.second), (from.span()?, self.first), self.shape))
    }

    /// The box in the application's memory, which is always the second.
    ///
    /// # Safety
    /// As for [`Span::raw`].
    unsafe fn on_host<'a, D: Driver>(&self, address: Address) -> Result<(Span<'a, D>, Layout)> {
        let (offset, size) = self.second.extent(self.shape)?;
        // SAFETY: as the caller promises.
        Ok((unsafe { Span::raw(address, offset.saturating_add(size)) }, self.second))
    }
}

/// The first of some rows, and their pitch.
pub(crate) struct Pitched(Address, usize);

take!([T,] Pitched = |first: *const T, pitch: usize| Pitched(crate::take::address(first)?, pitch.0));
take!([T,] Pitched = |first: *mut T, pitch: usize| Pitched(crate::take::address(first.constant())?, pitch.0));

impl<D: Driver> Api<D> {
    pub fn urEnqueueMemBufferReadRect(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        blocking: bool,
        rect: Rect,
        to: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        let copy = unsafe { rect.read(&buffer, to) }?;
        target.enqueue(UR_COMMAND_MEM_BUFFER_READ_RECT, copy, events.blocking(blocking))
    }

    pub fn urEnqueueMemBufferWriteRect(
        target: Target<D>,
        buffer: Lent<Buffer<D>>,
        blocking: bool,
        rect: Rect,
        from: Address,
        events: Events<D>,
    ) -> Result {
        // SAFETY: UR has the application keep its memory valid until the command is done.
        let copy = unsafe { rect.write(&buffer, from) }?;
        target.enqueue(UR_COMMAND_MEM_BUFFER_WRITE_RECT, copy, events.blocking(blocking))
    }

    pub fn urEnqueueMemBufferCopyRect(
        target: Target<D>,
        from: Lent<Buffer<D>>,
        to: Lent<Buffer<D>>,
        rect: Rect,
        events: Events<D>,
    ) -> Result {
        target.enqueue(UR_COMMAND_MEM_BUFFER_COPY_RECT, rect.copy(&from, &to)?, events)
    }

    pub fn urEnqueueUSMFill2D(
        target: Target<D>,
        Pitched(first, row_pitch): Pitched,
        pattern: Pattern,
        width: usize,
        height: usize,
        events: Events<D>,
    ) -> Result {
        let (to, length) = (target.locate(first), pattern.0.len());
        require!(
            length.is_power_of_two(),
            UR_RESULT_ERROR_INVALID_SIZE,
            "the pattern's size, {length}, must be a power of two"
        );
        let (_, size) =
            Layout { origin: [0; 3], row_pitch, slice_pitch: 0 }.extent([width, height, 1])?;
        // SAFETY: UR has the application keep the memory valid until the command is done.
        let fill = Command::fill_rows(
            unsafe { to.span(size) }?,
            row_pitch,
            width,
            height,
            pattern.within(size)?,
        );
        target.enqueue(UR_COMMAND_USM_FILL_2D, fill, events)
    }

    pub fn urEnqueueUSMMemcpy2D(
        target: Target<D>,
        blocking: bool,
        to: Pitched,
        from: Pitched,
        width: usize,
        height: usize,
        events: Events<D>,
    ) -> Result {
        let shape = [width, height, 1];
        let sides = [to, from].map(|Pitched(first, row_pitch)| {
            (target.locate(first), Layout { origin: [0; 3], row_pitch, slice_pitch: 0 })
        });
        let [to, from] = sides.each_ref().map(|(pointer, layout)| -> Result<_> {
            // SAFETY: UR has the application keep both valid until the command is done.
            Ok((unsafe { pointer.span(layout.extent(shape)?.1) }?, *layout))
        });
        target.enqueue(
            UR_COMMAND_USM_MEMCPY_2D,
            Command::copy_box(to?, from?, shape),
            events.blocking(blocking),
        )
    }
}
