//! The commands that a queue or a graph takes.
//!
//! A [`Command`] only names what is to be done. [`prepare`] checks it and finds its addresses, which
//! gives a [`Job`]: something that needs only a stream or a graph.

mod demand;
mod fill;
mod job;
mod prepare;
mod slices;

use std::fmt;

use urtick_driver::bindless::SemaphoreAction;
use urtick_driver::{Driver, Result, ensure, error};

use crate::queue::host_task::HostTask;
use crate::{Argument, ExternalSemaphore, Graph, ImageCopy, Kernel, LaunchOptions, Range, Span};
pub(crate) use job::{Job, enqueue_work};
pub(crate) use prepare::{KeptAlive, Prepared, SubmitContext};

/// Something for a [`Queue`](crate::Queue) to do. It is checked when it is submitted.
pub struct Command<'a, D: Driver>(Kind<'a, D>);

enum Kind<'a, D: Driver> {
    Launch {
        kernel: &'a Kernel<D>,
        range: Range,
        options: LaunchOptions,
        arguments: &'a [Argument<'a, D>],
    },
    Copy {
        to: Span<'a, D>,
        from: Span<'a, D>,
    },
    CopyBox {
        to: (Span<'a, D>, Layout),
        from: (Span<'a, D>, Layout),
        shape: [usize; 3],
    },
    CopyImage(&'a ImageCopy<'a, D>),
    Fill {
        to: Span<'a, D>,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &'a [u8],
    },
    Prefetch {
        span: Span<'a, D>,
        to_host: bool,
    },
    Semaphore(&'a ExternalSemaphore<D>, SemaphoreAction),
    Graph(&'a Graph<D>),
    HostTask(HostTask),
    Native {
        spans: &'a [Span<'a, D>],
        function: &'a dyn Fn(usize),
    },
    NoWork(Role),
}

/// What a command does for the order of its queue, beyond waiting for its wait list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Ordinary,
    Join,
    Barrier,
    Tag,
}

/// How one submitted command is ordered on an out-of-order queue, beyond its wait list.
#[derive(Clone, Copy)]
pub(crate) struct Fencing {
    /// The command waits for all earlier commands.
    pub joins: bool,
    /// All later commands wait for the command.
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
    /// The offset of a box's first byte, and the number of bytes from there to its last.
    #[inline(always)]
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
        let offset_of = |[x, y, z]: [usize; 3]| {
            z.checked_mul(slice_pitch)?.checked_add(y.checked_mul(row_pitch)?)?.checked_add(x)
        };
        match (offset_of(origin), offset_of([width, height - 1, depth - 1])) {
            (Some(offset), Some(size)) => Ok((offset, size)),
            _ => Err(error!(InvalidSize, "a box of {shape:?} at {origin:?} overflows")),
        }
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
        Self(Kind::Launch { kernel, range, options: LaunchOptions::default(), arguments })
    }

    /// A [`launch`](Self::launch) that is cooperative, in clusters or with scratch memory.
    ///
    /// # Safety
    /// As for [`launch`](Self::launch).
    pub unsafe fn launch_with(
        kernel: &'a Kernel<D>,
        range: Range,
        options: LaunchOptions,
        arguments: &'a [Argument<'a, D>],
    ) -> Self {
        Self(Kind::Launch { kernel, range, options, arguments })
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

    /// Copies a box of pixels to, from or between images of the queue's device.
    pub fn copy_image(copy: &'a ImageCopy<'a, D>) -> Self {
        Self(Kind::CopyImage(copy))
    }

    /// Repeats a pattern over a span, whose size is a multiple of the pattern's.
    pub fn fill(to: Span<'a, D>, pattern: &'a [u8]) -> Self {
        Self::fill_rows(to, to.size(), to.size(), 1, pattern)
    }

    /// Repeats a pattern through `height` rows of `width` bytes, which begin `pitch` apart. All the
    /// rows together hold a whole number of patterns.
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

    /// Waits for a semaphore of the queue's device, or signals it.
    pub fn semaphore(semaphore: &'a ExternalSemaphore<D>, action: SemaphoreAction) -> Self {
        Self(Kind::Semaphore(semaphore, action))
    }

    /// Runs a finalized graph of the queue's device, after its previous launch on any queue.
    pub fn graph(graph: &'a Graph<D>) -> Self {
        Self(Kind::Graph(graph))
    }

    /// Runs a function on a thread of the runtime's, in its place on the queue.
    ///
    /// The function may block, submit commands and drop objects. Later commands of its stream wait
    /// for it, so it cannot wait for them, nor for its queue or device: that is an error.
    pub fn host_task(task: impl FnOnce() + Send + 'static) -> Self {
        Self(Kind::HostTask(HostTask::new(task)))
    }

    /// Has `work` put work of its own on the vendor's stream that it is given, with the device
    /// current. The buffers among `spans` are brought to the device first.
    ///
    /// `work` is called during the submission, under no lock. It may block and use any queue.
    ///
    /// # Safety
    /// The work touches only memory that is valid for it until it is done.
    pub unsafe fn native(spans: &'a [Span<'a, D>], work: &'a dyn Fn(usize)) -> Self {
        Self(Kind::Native { spans, function: work })
    }

    /// Does nothing but wait for its wait list.
    pub fn nothing() -> Self {
        Self(Kind::NoWork(Role::Ordinary))
    }

    /// Waits for its wait list or, if that is empty, for all earlier commands of the queue.
    pub fn join() -> Self {
        Self(Kind::NoWork(Role::Join))
    }

    /// A [`join`](Self::join) that all later commands of the queue wait for.
    pub fn barrier() -> Self {
        Self(Kind::NoWork(Role::Barrier))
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
    /// queue.submit(Command::host_task(move || std::thread::sleep(pause)), &[])?;
    /// let after = queue.submit(Command::tag(), &[])?;
    /// assert!(after.end()? - before.end()? > pause / 2);
    /// # Ok::<(), Error>(())
    /// ```
    pub fn tag() -> Self {
        Self(Kind::NoWork(Role::Tag))
    }

    /// Whether submitting the command is sure to make a driver call for its device, after which
    /// [`Device::keep_current`](crate::Device::keep_current) is enough. That holds for a launch, a copy
    /// or a fill that is not empty.
    #[inline]
    pub fn calls_driver(&self) -> bool {
        match self.0 {
            Kind::Launch { ref range, .. } => !range.is_empty(),
            Kind::Copy { to, .. } => to.size() > 0,
            Kind::CopyBox { shape, .. } => !shape.contains(&0),
            Kind::CopyImage(_) => true,
            Kind::Fill { width, height, .. } => width > 0 && height > 0,
            _ => false,
        }
    }

    pub(crate) fn is_tag(&self) -> bool {
        matches!(self.0, Kind::NoWork(Role::Tag))
    }
}

impl<D: Driver> fmt::Debug for Command<'_, D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::Launch { kernel, range, options, arguments } => f
                .debug_struct("Launch")
                .field("kernel", &kernel.name())
                .field("range", range)
                .field("options", options)
                .field("arguments", arguments)
                .finish(),
            Kind::Copy { to, from } => {
                f.debug_struct("Copy").field("to", to).field("from", from).finish()
            }
            Kind::CopyBox { to, from, shape } => f
                .debug_struct("CopyBox")
                .field("to", to)
                .field("from", from)
                .field("shape", shape)
                .finish(),
            Kind::Fill { to, pitch, width, height, pattern } => f
                .debug_struct("Fill")
                .field("to", to)
                .field("pitch", pitch)
                .field("width", width)
                .field("height", height)
                .field("pattern", pattern)
                .finish(),
            Kind::Prefetch { span, to_host } => {
                f.debug_struct("Prefetch").field("span", span).field("to_host", to_host).finish()
            }
            Kind::CopyImage(copy) => copy.fmt(f),
            Kind::Semaphore(semaphore, action) => {
                f.debug_tuple("Semaphore").field(semaphore).field(action).finish()
            }
            Kind::Graph(graph) => graph.fmt(f),
            Kind::HostTask(_) => f.write_str("HostTask"),
            Kind::Native { spans, .. } => {
                f.debug_struct("Native").field("spans", spans).finish_non_exhaustive()
            }
            Kind::NoWork(Role::Ordinary) => f.write_str("Nothing"),
            Kind::NoWork(role) => role.fmt(f),
        }
    }
}
