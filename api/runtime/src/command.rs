//! The commands that a queue or a graph takes, and their checks.

use urtick_driver::{Driver, Result, Rows, ensure, error};

use crate::trace::Memories;
use crate::work::{Job, Ready, Site};
use crate::{Access, Argument, Graph, Kernel, LaunchOptions, Range, Span};

/// Something for a [`Queue`](crate::Queue) to do. It is checked when it is submitted.
pub struct Command<'a, D: Driver>(Kind<'a, D>);

enum Kind<'a, D: Driver> {
    Launch(&'a Kernel<D>, Range, LaunchOptions, &'a [Argument<'a, D>]),
    Copy { to: Span<'a, D>, from: Span<'a, D> },
    CopyBox { to: (Span<'a, D>, Layout), from: (Span<'a, D>, Layout), shape: [usize; 3] },
    Fill { to: Span<'a, D>, pitch: usize, width: usize, height: usize, pattern: &'a [u8] },
    Prefetch { span: Span<'a, D>, to_host: bool },
    Graph(&'a Graph<D>),
    Call(Box<dyn FnOnce() + Send>),
    Native(&'a [Span<'a, D>], &'a dyn Fn(usize)),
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
        Self(Kind::Launch(kernel, range, LaunchOptions::default(), arguments))
    }

    /// A [`launch`](Self::launch) that is cooperative, in clusters or with scratch memory.
    ///
    /// # Safety
    /// As for that.
    pub unsafe fn launch_with(
        kernel: &'a Kernel<D>,
        range: Range,
        options: LaunchOptions,
        arguments: &'a [Argument<'a, D>],
    ) -> Self {
        Self(Kind::Launch(kernel, range, options, arguments))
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
        Self::fill_rows(to, to.size(), to.size(), 1, pattern)
    }

    /// Repeats a pattern through `height` rows of `width` bytes, which begin `pitch` apart. All of
    /// them together hold a whole number of patterns.
    pub fn fill_rows(
        to: Span<'a, D>,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &'a [u8],
    ) -> Self {
        Self(Kind::Fill { to, pitch, width, height, pattern })
    }

    /// Moves shared memory to the queue's device. Other memory stays where it is.
    pub fn prefetch(span: Span<'a, D>) -> Self {
        Self(Kind::Prefetch { span, to_host: false })
    }

    /// Moves shared memory to the host. Other memory stays where it is.
    pub fn prefetch_to_host(span: Span<'a, D>) -> Self {
        Self(Kind::Prefetch { span, to_host: true })
    }

    /// Runs a finalized graph of the queue's device, after its previous launch on any queue.
    pub fn graph(graph: &'a Graph<D>) -> Self {
        Self(Kind::Graph(graph))
    }

    /// Runs a function on a thread of the driver's. It may use neither the runtime nor the driver.
    pub fn host_task(task: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::Call(Box::new(task)))
    }

    /// Has `work` put work of its own on the vendor's stream that it is given, with the device
    /// current. The buffers among `spans` are brought to the device first. `work` is called during
    /// the submission, and may neither submit to that queue nor wait for it.
    ///
    /// # Safety
    /// The work touches only memory that is valid for it until it is done.
    pub unsafe fn native(spans: &'a [Span<'a, D>], work: &'a dyn Fn(usize)) -> Self {
        Self(Kind::Native(spans, work))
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
    ///
    /// ```
    /// # use urtick_runtime::*;
    /// # let platform = Platform::<urtick_host::HostDriver>::discover()?;
    /// # let context = Context::new(platform.devices())?;
    /// let queue = Queue::new(&context, &platform.devices()[0], QueueOptions::default())?;
    /// let pause = std::time::Duration::from_millis(2);
    /// let before = queue.submit(Command::tag(), &[])?;
    /// queue.post(Command::host_task(move || std::thread::sleep(pause)), &[])?;
    /// let after = queue.submit(Command::tag(), &[])?;
    /// assert!(after.end()? - before.end()? > pause / 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tag() -> Self {
        Self(Kind::Tag)
    }

    #[inline(always)]
    pub(crate) fn is_tag(&self) -> bool {
        matches!(self.0, Kind::Tag)
    }

    /// The kinds of memory of a copy or fill, if there is a trace to put them in.
    #[inline(always)]
    pub(crate) fn memories(&self, site: &Site<'_, D>) -> Memories {
        match self.0 {
            _ if site.device.trace.is_none() => Memories::DEVICE,
            Kind::Copy { to, from } | Kind::CopyBox { to: (to, _), from: (from, _), .. } => {
                Memories { from: from.memory(site), to: to.memory(site) }
            }
            Kind::Fill { to, .. } => Memories { to: to.memory(site), ..Memories::DEVICE },
            _ => Memories::DEVICE,
        }
    }

    /// Checks the command and finds its addresses. This is done outside the queue's lock.
    pub(crate) fn prepare(self, site: &mut Site<'_, D>) -> Result<Ready<'a, D>> {
        let is_tag = self.is_tag();
        let ordering = match self.0 {
            Kind::Order(ordering) => ordering,
            _ => Ordering { joins: is_tag, fences: is_tag },
        };
        let job = match self.0 {
            Kind::Launch(kernel, range, _, arguments) if range.is_empty() => {
                kernel.check_site(site, arguments.len()).map(|_| None)?
            }
            Kind::Launch(kernel, range, options, arguments) => {
                let mut launch = kernel.prepare(site, &range, &options, arguments)?;
                launch.resolve(site)?;
                Some(Job::Launch(launch))
            }
            Kind::Copy { to, from } => {
                let size = to.size();
                ensure!(
                    size == from.size(),
                    InvalidSize,
                    "cannot copy {} bytes into {size}",
                    from.size()
                );
                let from = from.resolve(site, Access::Read)?;
                let to = to.resolve(site, Access::ReadWrite)?;
                (size > 0).then(|| Job::copy(Rows::linear(to, from, size)))
            }
            Kind::CopyBox { to, from, shape } => Some(prepare_box(site, to, from, shape)?),
            Kind::Fill { to, pitch, width, height, pattern } => {
                let (size, length) = (width.saturating_mul(height), pattern.len());
                ensure!(
                    length > 0 && size.is_multiple_of(length),
                    InvalidSize,
                    "a pattern of {length} bytes does not fill {size} bytes evenly"
                );
                let layout = Layout { origin: [0; 3], row_pitch: pitch, slice_pitch: 0 };
                let extent = if size == 0 { 0 } else { layout.extent([width, height, 1])?.1 };
                let to = to.slice(0, extent)?.resolve(site, Access::ReadWrite)?;
                (size > 0).then_some(Job::Fill { to, pitch, width, height, pattern })
            }
            Kind::Prefetch { span, to_host } => {
                let address = span.movable(site.device).filter(|_| span.size() > 0);
                address.map(|address| Job::Prefetch { address, size: span.size(), to_host })
            }
            Kind::Graph(graph) => Some(Job::Graph(graph.prepare(site)?)),
            Kind::Call(task) => Some(Job::Call(Some(task))),
            Kind::Native(spans, work) => {
                spans
                    .iter()
                    .try_for_each(|span| span.resolve(site, Access::ReadWrite).map(drop))?;
                Some(Job::Native(work))
            }
            Kind::Order(_) | Kind::Tag => None,
        };
        Ok(Ready { job, ordering, is_tag })
    }
}

fn prepare_box<'a, D: Driver>(
    site: &mut Site<'_, D>,
    to: (Span<'a, D>, Layout),
    from: (Span<'a, D>, Layout),
    shape: [usize; 3],
) -> Result<Job<'a, D>> {
    let bounded = |(span, layout): (Span<'a, D>, Layout)| {
        layout.extent(shape).and_then(|(offset, size)| span.slice(offset, size))
    };
    let (to_span, from_span) = (bounded(to)?, bounded(from)?);
    let [width, height, depth] = shape;
    let rows = Rows {
        from: from_span.resolve(site, Access::Read)?,
        from_pitch: from.1.row_pitch,
        to: to_span.resolve(site, Access::ReadWrite)?,
        to_pitch: to.1.row_pitch,
        width,
        height,
    };
    let size = width * height * depth;
    Ok(if to_span.size() == size && from_span.size() == size {
        Job::copy(Rows::linear(rows.to, rows.from, size))
    } else {
        Job::Copy { rows, depth, to_pitch: to.1.slice_pitch, from_pitch: from.1.slice_pitch }
    })
}
