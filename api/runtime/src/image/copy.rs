//! Copies to, from and between images.

use std::fmt;

use urtick_driver::bindless::{ArrayCopy, CopyEnd};
use urtick_driver::{Address, Driver, Result, ensure, error};

use super::Image;
use crate::command::SubmitContext;
use crate::queue::observe::facts::{Memories, Residence};
use crate::{Access, Layout, Span};

/// One end of an [`ImageCopy`].
pub enum Pixels<'a, D: Driver> {
    /// An image that is no mipmap, and the box's first pixel, row, and slice, layer or face.
    Image(&'a Image<D>, [usize; 3]),
    /// Linear memory, and where the box lies in it. The slice pitch is a multiple of the row pitch.
    Span(Span<'a, D>, Layout),
}

/// A copy of a box of pixels, with an image at one end or at both. It is submitted as
/// [`Command::copy_image`](crate::Command::copy_image).
pub struct ImageCopy<'a, D: Driver> {
    /// A span has been narrowed to the box, and its layout's origin is of no more use.
    to: Pixels<'a, D>,
    from: Pixels<'a, D>,
    /// The box's bytes in a row, rows in a slice, and slices.
    shape: [usize; 3],
}

impl<'a, D: Driver> ImageCopy<'a, D> {
    /// Checks that a box of `extent` pixels, rows and slices lies within both ends. Bytes are copied
    /// as they are, so two images need pixels of one size, and not of one format.
    #[inline(always)]
    pub fn new(mut to: Pixels<'a, D>, mut from: Pixels<'a, D>, extent: [usize; 3]) -> Result<Self> {
        let pixel_size = match (to.pixel_size(), from.pixel_size()) {
            (Some(to), Some(from)) if to != from => {
                return Err(error!(
                    InvalidValue,
                    "cannot copy pixels of {from} bytes into pixels of {to}"
                ));
            }
            (Some(size), _) | (_, Some(size)) => size,
            (None, None) => {
                return Err(error!(InvalidValue, "neither end of the copy is an image"));
            }
        };
        ensure!(!extent.contains(&0), InvalidSize, "a region of {extent:?} pixels is empty");
        let [width, height, depth] = extent;
        let shape = [width.saturating_mul(pixel_size), height, depth];
        from.narrow(extent, shape, "source")?;
        to.narrow(extent, shape, "destination")?;
        Ok(Self { to, from, shape })
    }

    /// The number of bytes that are copied.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// Checks the copy for a submission. Returns the address of its span, or null if it has none.
    #[inline(always)]
    pub(crate) fn prepare(&self, submit_context: &mut SubmitContext<'_, D>) -> Result<Address> {
        let mut address = Address::default();
        for (end, access) in [(&self.from, Access::Read), (&self.to, Access::ReadWrite)] {
            match *end {
                Pixels::Image(image, _) => {
                    submit_context.device.check_same(image.device(), "the image")?;
                }
                Pixels::Span(span, _) => address = span.address_for(submit_context, access)?,
            }
        }
        Ok(address)
    }

    pub(crate) fn memories(&self, submit_context: &SubmitContext<'_, D>) -> Memories {
        let residence = |end: &Pixels<'_, D>| match end {
            Pixels::Image(..) => Residence::Device,
            Pixels::Span(span, _) => span.residence(submit_context),
        };
        Memories { from: residence(&self.from), to: residence(&self.to) }
    }

    /// Whether the copy is between two images.
    pub(crate) fn has_no_span(&self) -> bool {
        matches!((&self.to, &self.from), (Pixels::Image(..), Pixels::Image(..)))
    }

    /// The copy as the driver takes it, given the address that [`prepare`](Self::prepare) found.
    pub(crate) fn for_driver(&self, address: Address) -> ArrayCopy {
        let [_, height, depth] = self.shape;
        let convert = |end: &Pixels<'_, D>| match *end {
            Pixels::Image(image, [x, y, z]) => CopyEnd::Array {
                raw: image.0.array.raw,
                origin: [x * image.desc().format.size(), y, z],
            },
            Pixels::Span(_, Layout { row_pitch, slice_pitch, .. }) => {
                let rows = if depth == 1 { height } else { slice_pitch / row_pitch };
                CopyEnd::Linear { first: address, pitch: row_pitch, rows }
            }
        };
        ArrayCopy { to: convert(&self.to), from: convert(&self.from), shape: self.shape }
    }
}

impl<D: Driver> Pixels<'_, D> {
    fn pixel_size(&self) -> Option<usize> {
        match self {
            Self::Image(image, _) => Some(image.desc().format.size()),
            Self::Span(..) => None,
        }
    }

    /// Checks that the end has the box, which is `extent` in pixels and `shape` in bytes, and cuts a
    /// span down to it. `role` names the end.
    #[inline(always)]
    fn narrow(&mut self, extent: [usize; 3], shape: [usize; 3], role: &str) -> Result<()> {
        match *self {
            Self::Image(image, origin) => {
                let whole = image.desc().extent;
                let is_mipmap = image.desc().is_mipmap();
                ensure!(!is_mipmap, InvalidValue, "the {role} is a mipmap: copy one of its levels");
                let fits = |axis: usize| origin[axis].saturating_add(extent[axis]) <= whole[axis];
                ensure!(
                    fits(0) && fits(1) && fits(2),
                    InvalidSize,
                    "a region of {extent:?} pixels at {origin:?} reaches outside the {role}, \
                     which has {whole:?}"
                );
            }
            Self::Span(ref mut span, layout) => {
                let (offset, size) = layout.extent(shape)?;
                let Layout { row_pitch, slice_pitch, .. } = layout;
                ensure!(
                    shape[2] == 1 || slice_pitch.is_multiple_of(row_pitch),
                    InvalidSize,
                    "the {role}'s slices of {slice_pitch} bytes are not whole rows of {row_pitch}"
                );
                *span = span.slice(offset, size)?;
            }
        }
        Ok(())
    }
}

impl<D: Driver> fmt::Debug for Pixels<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Image(image, origin) => {
                f.debug_tuple("Image").field(image).field(origin).finish()
            }
            Self::Span(span, layout) => f.debug_tuple("Span").field(span).field(layout).finish(),
        }
    }
}

impl<D: Driver> fmt::Debug for ImageCopy<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ImageCopy")
            .field("to", &self.to)
            .field("from", &self.from)
            .field("shape", &self.shape)
            .finish()
    }
}
