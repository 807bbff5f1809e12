//! The commands that a queue takes, and the driver calls that each is made of.

use urtick_driver::{Address, Driver, Result, Rows, ensure, error};

use crate::kernel::ReadyLaunch;
use crate::{Access, Argument, Kernel, Queue, Range, Span, fill};

/// Something for a [`Queue`] to do. It is checked when it is submitted.
pub struct Command<'a, D: Driver>(Kind<'a, D>);

enum Kind<'a, D: Driver> {
    Launch(&'a Kernel<D>, Range, &'a [Argument<'a, D>]),
    Copy { to: Span<'a, D>, from: Span<'a, D> },
    CopyBox { to: (Span<'a, D>, Layout), from: (Span<'a, D>, Layout), shape: [usize; 3] },
    Fill(Span<'a, D>, &'a [u8]),
    Prefetch(Span<'a, D>),
    Order(Ordering),
    Tag,
}

/// How a command is ordered on an out-of-order queue, beyond its wait list.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ordering {
    /// With an empty wait list, it waits for all earlier commands.
    pub joins: bool,
    /// All later commands wait for it.
    pub fences: bool,
}

/// Where a box lies in a span.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The box's first byte, row and slice.
    pub origin: [usize; 3],
    /// Bytes from one row to the next.
    pub row_pitch: usize,
    /// Bytes from one slice to the next.
    pub slice_pitch: usize,
}

impl Layout {
    /// The offset of a box's first byte, and the bytes from there to its last.
    pub fn extent(&self, shape: [usize; 3]) -> Result<(usize, usize)> {
        let Self { origin, row_pitch, slice_pitch } = *self;
        let [width, height, depth] = shape;
        ensure!(!shape.contains(&0), InvalidSize, "a box of {shape:?} is empty");
        let fits = row_pitch >= width && (depth == 1 || slice_pitch / row_pitch >= height);
        ensure!(
            fits,
            InvalidSize,
            "pitches of {row_pitch} and {slice_pitch} are too small for a box of {shape:?}"
        );
        let offset = |[x, y, z]: [usize; 3]| {
            z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)
        };
        let extent = offset(origin).zip(offset([width, height - 1, depth - 1]));
        extent.ok_or_else(|| error!(InvalidSize, "a box of {shape:?} at {origin:?} overflows"))
    }
}

impl<'a, D: Driver> Command<'a, D> {
    /// Runs a kernel over a range.
    ///
    /// # Safety
    /// With these arguments and this range, the kernel touches only memory that is valid for it
    /// until it is done. Spans in the arguments stay valid that long by themselves. The number and
    /// sizes of the arguments are checked only where the driver can tell them.
    pub unsafe fn launch(
        kernel: &'a Kernel<D>,
        range: Range,
        arguments: &'a [Argument<'a, D>],
    ) -> Self {
        Self(Kind::Launch(kernel, range, arguments))
    }

    /// Copies between two spans of one size.
    pub fn copy(to: Span<'a, D>, from: Span<'a, D>) -> Self {
        Self(Kind::Copy { to, from })
    }

    /// Copies a box of `shape`: its bytes in a row, rows in a slice, and slices.
    pub fn copy_box(
        to: (Span<'a, D>, Layout),
        from: (Span<'a, D>, Layout),
        shape: [usize; 3],
    ) -> Self {
        Self(Kind::CopyBox { to, from, shape })
    }

    /// Repeats a pattern over a span, whose size is a multiple of the pattern's.
    pub fn fill(to: Span<'a, D>, pattern: &'a [u8]) -> Self {
        Self(Kind::Fill(to, pattern))
    }

    /// Moves shared memory to the queue's device. Other memory stays where it is.
    pub fn prefetch(span: Span<'a, D>) -> Self {
        Self(Kind::Prefetch(span))
    }

    /// Does nothing but wait for its wait list.
    pub fn nothing() -> Self {
        Self(Kind::Order(Ordering::default()))
    }

    /// Waits for its wait list or, if that is empty, for all earlier commands of the queue.
    pub fn join() -> Self {
        Self(Kind::Order(Ordering { joins: true, fences: false }))
    }

    /// A [`join`](Self::join) that all later commands of the queue wait for.
    pub fn barrier() -> Self {
        Self(Kind::Order(Ordering { joins: true, fences: true }))
    }

    /// A profiling tag: one marker, after all earlier commands of the queue and before all later
    /// ones. Its event has times on any queue, with `queued == submit` and `start == end`.
    pub fn tag() -> Self {
        Self(Kind::Tag)
    }

    pub(crate) fn uses_buffers(&self) -> bool {
        match &self.0 {
            Kind::Launch(_, _, arguments) => arguments
                .iter()
                .any(|it| matches!(it, Argument::Memory(span, _) if span.is_buffer())),
            Kind::Copy { to, from } | Kind::CopyBox { to: (to, _), from: (from, _), .. } => {
                to.is_buffer() || from.is_buffer()
            }
            Kind::Fill(to, _) => to.is_buffer(),
            Kind::Prefetch(_) | Kind::Order(_) | Kind::Tag => false,
        }
    }

    /// Checks the command and finds its addresses. This is done outside the queue's lock.
    pub(crate) fn prepare(self, queue: &Queue<D>) -> Result<Ready<'a, D>> {
        let is_tag = matches!(self.0, Kind::Tag);
        let ordering = match self.0 {
            Kind::Order(ordering) => ordering,
            _ => Ordering { joins: is_tag, fences: is_tag },
        };
        let work = match self.0 {
            Kind::Launch(kernel, range, arguments) => {
                kernel.prepare(queue, &range, arguments)?.map(Work::Launch)
            }
            Kind::Copy { to, from } => {
                let size = to.size();
                ensure!(
                    size == from.size(),
                    InvalidSize,
                    "cannot copy {} bytes into {size}",
                    from.size()
                );
                let from = from.resolve(queue, Access::Read)?;
                let to = to.resolve(queue, Access::ReadWrite)?;
                (size > 0).then_some(Work::Copy { to, from, size })
            }
            Kind::CopyBox { to, from, shape } => Some(prepare_box(queue, to, from, shape)?),
            Kind::Fill(to, pattern) => {
                let (size, length) = (to.size(), pattern.len());
                ensure!(
                    length > 0 && size.is_multiple_of(length),
                    InvalidSize,
                    "a pattern of {length} bytes does not fill {size} bytes evenly"
                );
                let to = to.resolve(queue, Access::ReadWrite)?;
                (size > 0).then_some(Work::Fill { to, size, pattern })
            }
            Kind::Prefetch(span) => {
                let address = span.movable(queue.device()).filter(|_| span.size() > 0);
                address.map(|address| Work::Prefetch(address, span.size()))
            }
            Kind::Order(_) | Kind::Tag => None,
        };
        Ok(Ready { work, ordering, is_tag })
    }
}

fn prepare_box<'a, D: Driver>(
    queue: &Queue<D>,
    to: (Span<'a, D>, Layout),
    from: (Span<'a, D>, Layout),
    shape: [usize; 3],
) -> Result<Work<'a, D>> {
    let bounded = |(span, layout): (Span<'a, D>, Layout)| {
        layout.extent(shape).and_then(|(offset, size)| span.slice(offset, size))
    };
    let (to_span, from_span) = (bounded(to)?, bounded(from)?);
    let [width, height, depth] = shape;
    let rows = Rows {
        from: from_span.resolve(queue, Access::Read)?,
        from_pitch: from.1.row_pitch,
        to: to_span.resolve(queue, Access::ReadWrite)?,
        to_pitch: to.1.row_pitch,
        width,
        height,
    };
    let size = width * height * depth;
    Ok(if to_span.size() == size && from_span.size() == size {
        Work::Copy { to: rows.to, from: rows.from, size }
    } else {
        Work::CopySlices { rows, depth, to_pitch: to.1.slice_pitch, from_pitch: from.1.slice_pitch }
    })
}

/// A command that is checked, and needs only a stream.
pub(crate) struct Ready<'a, D: Driver> {
    work: Option<Work<'a, D>>,
    pub ordering: Ordering,
    pub is_tag: bool,
}

enum Work<'a, D: Driver> {
    Launch(ReadyLaunch<'a, D>),
    Copy { to: Address, from: Address, size: usize },
    CopySlices { rows: Rows, depth: usize, to_pitch: usize, from_pitch: usize },
    Fill { to: Address, size: usize, pattern: &'a [u8] },
    Prefetch(Address, usize),
}

impl<D: Driver> Ready<'_, D> {
    pub fn does_work(&self) -> bool {
        self.work.is_some()
    }

    pub fn issue(&self, driver: &D, stream: &D::Stream) -> Result<()> {
        let Some(work) = &self.work else { return Ok(()) };
        // SAFETY: `prepare` kept every range inside a span. The memory of a span waits for this
        // work before it is freed, or the caller of `Span::raw` answers for it. `fill::passes`
        // aligns its words.
        unsafe {
            match *work {
                Work::Launch(ref launch) => launch.issue(driver, stream),
                Work::Copy { to, from, size } => driver.copy(stream, to, from, size),
                Work::CopySlices { rows, depth, to_pitch, from_pitch } => (0..depth)
                    .map(|z| Rows {
                        to: rows.to + z * to_pitch,
                        from: rows.from + z * from_pitch,
                        ..rows
                    })
                    .try_for_each(|rows| driver.copy_rows(stream, &rows)),
                Work::Fill { to, size, pattern } => {
                    fill::passes(to, size, pattern, D::STRIDED_FILL).try_for_each(|pass| match pass
                    {
                        fill::Pass::Fill(fill) => driver.fill(stream, &fill),
                        fill::Pass::Copy { to, from, size } => driver.copy(stream, to, from, size),
                    })
                }
                Work::Prefetch(address, size) => driver.prefetch(stream, address, size),
            }
        }
    }
}
