//! `urBindlessImagesImageCopyExp`, whose ends are image memory or linear memory.
//!
//! | | oneAPI 2025.3 | From 2026.0 on |
//! |---|---|---|
//! | A region's x and width count | pixels | bytes |
//! | Which ends are image memory | is not said | is an argument |

use rt::bindless::ImageShape;
use rt::{Image, ImageCopy, Layout, Pixels};

use super::description::Description;
use super::{Bindless, BorrowedImage, image_failure, is_usm, no_image};
use crate::entry::enqueue::{EnqueueEvents, Submission};
use crate::entry::prelude::*;
use crate::entry::usm_pointer::UsmPointer;

/// A copy's two ends, as the application gave them.
pub(crate) struct Ends<'a> {
    from: (Address, Description<'a>),
    to: (Address, Description<'a>),
}

take!(['a] Ends<'a> = |
    from: *const c_void,
    to: *mut c_void,
    from_desc: *const ur_image_desc_t,
    to_desc: *const ur_image_desc_t,
    from_format: *const ur_image_format_t,
    to_format: *const ur_image_format_t
| {
    let describe = |desc: Named<*const _>, format: Named<*const _>| -> Result<_> {
        // SAFETY: under UR's contract each pointer is null, or valid during the call.
        unsafe { Ok(Description { raw: desc.reference()?, raw_format: format.reference()? }) }
    };
    Ends {
        from: (from.address()?, describe(from_desc, from_format)?),
        to: (to.cast_const().address()?, describe(to_desc, to_format)?),
    }
});

/// What the application says of the memory at one end.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Declared {
    Image,
    Linear,
    /// Image memory or USM.
    OnDevice,
}

/// The arguments that a copy ends with, in either release's form.
pub(crate) struct CopyTail<'a, D: Driver> {
    from: Declared,
    to: Declared,
    counts_pixels: bool,
    events: EnqueueEvents<'a, D>,
}

take!(['a, D: Driver] CopyTail<'a, D> = |
    direction: ur_exp_image_copy_flags_t,
    count: u32,
    first: *const ur_event_handle_t,
    event_out: *mut ur_event_handle_t
| {
    let (from, to) = ends_of_direction(direction.value)?;
    // SAFETY: the arguments keep UR's contract during the call.
    let (events, ()) = unsafe { crate::take::Take::take((count, (first, (event_out, ())))) }?;
    CopyTail { from, to, counts_pixels: true, events }
});
take!(['a, D: Driver] CopyTail<'a, D> = |
    direction: ur_exp_image_copy_flags_t,
    kinds: ur_exp_image_copy_input_types_t,
    count: u32,
    first: *const ur_event_handle_t,
    event_out: *mut ur_event_handle_t
| {
    ends_of_direction(direction.value)?;
    let (from, to) = match kinds.value {
        UR_EXP_IMAGE_COPY_INPUT_TYPES_MEM_TO_IMAGE => (Declared::Linear, Declared::Image),
        UR_EXP_IMAGE_COPY_INPUT_TYPES_IMAGE_TO_MEM => (Declared::Image, Declared::Linear),
        UR_EXP_IMAGE_COPY_INPUT_TYPES_MEM_TO_MEM => (Declared::Linear, Declared::Linear),
        UR_EXP_IMAGE_COPY_INPUT_TYPES_IMAGE_TO_IMAGE => (Declared::Image, Declared::Image),
        other => return Err(Failure::unknown("pair of a copy's input types", other)),
    };
    // SAFETY: the arguments keep UR's contract during the call.
    let (events, ()) = unsafe { crate::take::Take::take((count, (first, (event_out, ())))) }?;
    CopyTail { from, to, counts_pixels: false, events }
});

/// What a direction says of the source and of the destination.
fn ends_of_direction(direction: ur_exp_image_copy_flags_t) -> Result<(Declared, Declared)> {
    check_flags("image copy flags", direction, UR_EXP_IMAGE_COPY_FLAGS_MASK)?;
    match direction {
        UR_EXP_IMAGE_COPY_FLAG_HOST_TO_DEVICE => Ok((Declared::Linear, Declared::OnDevice)),
        UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_HOST => Ok((Declared::OnDevice, Declared::Linear)),
        UR_EXP_IMAGE_COPY_FLAG_DEVICE_TO_DEVICE => Ok((Declared::OnDevice, Declared::OnDevice)),
        UR_EXP_IMAGE_COPY_FLAG_HOST_TO_HOST => Ok((Declared::Linear, Declared::Linear)),
        _ => Err(failure!(UR_RESULT_ERROR_INVALID_VALUE, "{direction:#x} is not one direction")),
    }
}

/// A box in bytes, rows and slices.
#[derive(Clone, Copy)]
struct ByteBox {
    origin: [usize; 3],
    shape: [usize; 3],
}

/// The memory at one end of a copy.
enum Memory<D: Driver> {
    Image(BorrowedImage<D>),
    Linear(UsmPointer<D>),
}

impl<D: Driver> Memory<D> {
    /// Looks an end up. An image's handle stands for that image, whatever the application has declared.
    ///
    /// # Safety
    /// The result is used only during the submission's call.
    #[inline(always)]
    unsafe fn find(
        submission: &Submission<D>,
        (address, description): (Address, Description),
        declared: Declared,
    ) -> Result<Self> {
        // SAFETY: the caller promises to use the image only during the call.
        let image = || unsafe { Bindless::get().borrow_image(address.0) }.map(Self::Image);
        // The likelier table comes first. No address is in both.
        if declared == Declared::Linear {
            let pointer = submission.locate(address);
            if pointer.is_in_allocation() {
                return Ok(Self::Linear(pointer));
            }
            return Ok(image().unwrap_or(Self::Linear(pointer)));
        }
        if let Some(image) = image() {
            return Ok(image);
        }
        if declared == Declared::OnDevice && is_linear_on_device::<D>(address, description)? {
            return Ok(Self::Linear(submission.locate(address)));
        }
        Err(no_image(address.0))
    }

    /// The memory as the end of a copy of `region`.
    ///
    /// # Safety
    /// Linear memory is valid in the region until the copy is done.
    #[inline(always)]
    unsafe fn pixels(&self, description: Description, region: ByteBox) -> Result<Pixels<'_, D>> {
        match self {
            Self::Image(image) => {
                let [x, y, z] = region.origin;
                Ok(Pixels::Image(image, [whole_pixels(x, image)?, y, z]))
            }
            Self::Linear(pointer) => {
                let layout = layout_of(description, region)?;
                // SAFETY: a copy uses only the region, which the caller promises to stay valid.
                Ok(Pixels::Span(unsafe { pointer.rest() }?, layout))
            }
        }
    }
}

/// Whether an address that is no image's handle is linear memory that the device can use.
fn is_linear_on_device<D: Driver>(address: Address, description: Description) -> Result<bool> {
    // Pitched memory may be the program's own, which a GPU with system memory can use.
    let is_pitched = description.shape()? == ImageShape::D2 && description.raw.rowPitch > 0;
    Ok(is_pitched || is_usm::<D>(address)?)
}

/// Where a box lies in linear memory of a description.
#[inline(always)]
fn layout_of(description: Description, ByteBox { origin, shape }: ByteBox) -> Result<Layout> {
    let [x, y, z] = origin;
    let [width, height, depth] = shape;
    let row_end = x.saturating_add(width);
    let is_in_first_row = (y, z, height, depth) == (0, 0, 1, 1);
    // libsycl need not say how long the only row is.
    let row_pitch = if is_in_first_row { row_end } else { description.row_pitch()? };
    let slice_pitch = match description.raw.slicePitch {
        0 => row_pitch.saturating_mul(description.raw.height.max(1)),
        pitch => pitch,
    };
    let is_in_first_slice = (z, depth) == (0, 1);
    let fits_slice = y.saturating_add(height).saturating_mul(row_pitch) <= slice_pitch;
    require!(
        row_end <= row_pitch && (is_in_first_slice || fits_slice),
        UR_RESULT_ERROR_INVALID_IMAGE_SIZE,
        "a region of {shape:?} at {origin:?}, in bytes, rows and slices, reaches outside rows of \
         {row_pitch} bytes or slices of {slice_pitch}"
    );
    Ok(Layout { origin, row_pitch, slice_pitch })
}

#[inline(always)]
fn whole_pixels<D: Driver>(bytes: usize, image: &Image<D>) -> Result<usize> {
    let size = image.desc().format.size();
    require!(
        bytes.is_multiple_of(size),
        UR_RESULT_ERROR_INVALID_IMAGE_SIZE,
        "a region's {bytes} bytes are not whole pixels of {size}"
    );
    Ok(bytes / size)
}

impl<D: Driver> Api<D> {
    pub fn urBindlessImagesImageCopyExp(
        submission: Submission<D>,
        ends: Ends,
        region: &ur_exp_image_copy_region_t,
        tail: CopyTail<D>,
    ) -> Result {
        copy(submission, ends, region, tail).map_err(image_failure)
    }
}

#[inline(always)]
fn copy<D: Driver>(
    submission: Submission<D>,
    ends: Ends,
    region: &ur_exp_image_copy_region_t,
    tail: CopyTail<D>,
) -> Result {
    let from_size = ends.from.1.format()?.size();
    let to_size = ends.to.1.format()?.size();
    require!(
        from_size == to_size,
        UR_RESULT_ERROR_INVALID_ARGUMENT,
        "cannot copy pixels of {from_size} bytes into pixels of {to_size}"
    );
    let unit = if tail.counts_pixels { from_size } else { 1 };
    let in_bytes = |x: u64| (x as usize).saturating_mul(unit);
    // libsycl gives 0 for a side that the image lacks.
    let ur_rect_region_t { width, height, depth } = region.copyExtent;
    let shape = [in_bytes(width), height.max(1) as usize, depth.max(1) as usize];
    let box_at = |ur_rect_offset_t { x, y, z }| ByteBox {
        origin: [in_bytes(x), y as usize, z as usize],
        shape,
    };

    // SAFETY: the source is used only during this call.
    let from_memory = unsafe { Memory::find(&submission, ends.from, tail.from) }?;
    // SAFETY: the destination is used only during this call.
    let to_memory = unsafe { Memory::find(&submission, ends.to, tail.to) }?;
    // SAFETY: UR has the application keep the source until the copy is done.
    let from = unsafe { from_memory.pixels(ends.from.1, box_at(region.srcOffset)) }?;
    // SAFETY: UR has the application keep the destination until the copy is done.
    let to = unsafe { to_memory.pixels(ends.to.1, box_at(region.dstOffset)) }?;
    match (&to, &from) {
        (&Pixels::Span(to, to_layout), &Pixels::Span(from, from_layout)) => {
            let command = Command::copy_box((to, to_layout), (from, from_layout), shape);
            submission.enqueue(UR_COMMAND_MEM_IMAGE_COPY, command, tail.events)
        }
        (Pixels::Image(image, _), _) | (_, Pixels::Image(image, _)) => {
            let extent = [whole_pixels(shape[0], image)?, shape[1], shape[2]];
            let image_copy = ImageCopy::new(to, from, extent)?;
            let command = Command::copy_image(&image_copy);
            submission.enqueue_inlined(UR_COMMAND_MEM_IMAGE_COPY, command, tail.events)
        }
    }
}
