//! A command that is checked and has its addresses, and the driver calls that it is made of.

use std::sync::Arc;

use urtick_driver::{Address, Driver, Native, Result, Rows, Work, error};
use urtick_trace::record;

use crate::command::Ordering;
use crate::graph::Launching;
use crate::kernel::ReadyLaunch;
use crate::trace::{Memories, Tracer};
use crate::{Access, Buffer, Context, Device, fill};

/// Something that a graph keeps alive.
pub(crate) type Held = Arc<dyn Send + Sync>;

/// Where a command is to run, and what preparing it has found that it uses.
pub(crate) struct Site<'a, D: Driver> {
    pub context: &'a Context<D>,
    pub device: &'a Arc<Device<D>>,
    /// The buffers that may have to be brought from another device, in the order of their keys.
    pub buffers: Vec<(Buffer<D>, Access)>,
    /// For a graph, whose commands run long after they are prepared: all that they use.
    pub held: Option<Vec<Held>>,
}

impl<'a, D: Driver> Site<'a, D> {
    #[inline]
    pub fn new(context: &'a Context<D>, device: &'a Arc<Device<D>>) -> Self {
        Self { context, device, buffers: Vec::new(), held: None }
    }

    #[inline(always)]
    pub fn hold(&mut self, object: &(impl Clone + Send + Sync + 'static)) {
        if let Some(held) = &mut self.held {
            held.push(Arc::new(object.clone()));
        }
    }

    pub fn add_buffer(&mut self, buffer: &Buffer<D>, access: Access) {
        match self.buffers.binary_search_by_key(&buffer.key(), |(known, _)| known.key()) {
            Ok(at) => self.buffers[at].1 = access.max(self.buffers[at].1),
            Err(at) => self.buffers.insert(at, (buffer.clone(), access)),
        }
    }
}

/// A command that needs only a stream, or a graph.
pub(crate) struct Ready<'a, D: Driver> {
    pub job: Option<Job<'a, D>>,
    pub ordering: Ordering,
    pub is_tag: bool,
}

pub(crate) enum Job<'a, D: Driver> {
    Launch(ReadyLaunch<'a, D>),
    /// `depth` copies of rows, with the bytes from each to the next.
    Copy {
        rows: Rows,
        depth: usize,
        to_pitch: usize,
        from_pitch: usize,
    },
    Fill {
        to: Address,
        pitch: usize,
        width: usize,
        height: usize,
        pattern: &'a [u8],
    },
    Prefetch {
        address: Address,
        size: usize,
        to_host: bool,
    },
    Graph(Launching<'a, D>),
    Call(Option<Box<dyn FnOnce() + Send>>),
    Native(&'a dyn Fn(usize)),
}

impl<D: Driver> Job<'_, D> {
    pub fn copy(rows: Rows) -> Self {
        Self::Copy { rows, depth: 1, to_pitch: 0, from_pitch: 0 }
    }

    /// Hands over, in order, the work that it is made of. That is sound to enqueue for as long as
    /// what the command's site noted is alive: `prepare` kept every range inside a span, and
    /// `fill::passes` aligns its words.
    #[inline(always)]
    pub fn steps(&self, mut take: impl FnMut(Work<'_, D>) -> Result<()>) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                launch.with(|function, launch| take(Work::Launch(function, launch)))
            }
            Self::Copy { rows, depth, to_pitch, from_pitch } => (0..depth).try_for_each(|z| {
                take(Work::Copy(Rows {
                    to: rows.to + z * to_pitch,
                    from: rows.from + z * from_pitch,
                    ..rows
                }))
            }),
            Self::Fill { to, pitch, width, height, pattern } => {
                fill::rows(to, pitch, width, height, pattern, D::STRIDED_FILL, |pass| {
                    take(match pass {
                        fill::Pass::Fill(fill) => Work::Fill(fill),
                        fill::Pass::Copy(rows) => Work::Copy(rows),
                    })
                })
            }
            // It is a hint, which graphs have no node for.
            Self::Prefetch { .. } => Ok(()),
            Self::Graph(_) | Self::Call(_) | Self::Native(_) => Err(error!(
                InvalidValue,
                "a graph has only kernels, copies, fills and other graphs"
            )),
        }
    }
}

/// The sorts of work that a queue treats differently.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Kernel,
    /// A copy or a fill.
    Transfer,
    Graph,
    Native,
    Other,
}

/// What a queue has to know of a command. Any is a [`Ready`]. Kernels and tags, whose cost counts
/// most, also have types of their own, for which the queue's code is compiled without the rest.
pub(crate) trait Task<'a, D: Driver> {
    /// There is none if it only orders other commands.
    fn class(&self) -> Option<Class>;
    fn describe(&self, tracer: &Tracer, memories: Memories) -> Option<record::Work>;
    fn issue(&mut self, driver: &D, stream: &D::Stream) -> Result<()>;

    fn is_tag(&self) -> bool {
        false
    }
    fn ordering(&self) -> Ordering {
        Ordering { joins: self.is_tag(), fences: self.is_tag() }
    }
    fn graph(&mut self) -> Option<&mut Launching<'a, D>> {
        None
    }
}

impl<'a, D: Driver> Task<'a, D> for Ready<'a, D> {
    fn class(&self) -> Option<Class> {
        self.job.as_ref().map(|job| match job {
            Job::Launch(_) => Class::Kernel,
            Job::Copy { .. } | Job::Fill { .. } => Class::Transfer,
            Job::Graph(_) => Class::Graph,
            Job::Native(_) => Class::Native,
            Job::Prefetch { .. } | Job::Call(_) => Class::Other,
        })
    }

    fn describe(&self, tracer: &Tracer, memories: Memories) -> Option<record::Work> {
        self.job.as_ref().map(|job| job.describe(tracer, memories))
    }

    fn is_tag(&self) -> bool {
        self.is_tag
    }

    fn ordering(&self) -> Ordering {
        self.ordering
    }

    fn graph(&mut self) -> Option<&mut Launching<'a, D>> {
        if let Some(Job::Graph(graph)) = &mut self.job { Some(graph) } else { None }
    }

    fn issue(&mut self, driver: &D, stream: &D::Stream) -> Result<()> {
        match &mut self.job {
            None => Ok(()),
            Some(Job::Prefetch { address, size, to_host }) => {
                driver.prefetch(stream, *address, *size, *to_host)
            }
            Some(Job::Graph(graph)) => graph.issue(driver, stream),
            Some(Job::Call(call)) => {
                call.take().map_or(Ok(()), |call| driver.enqueue_call(stream, call))
            }
            Some(Job::Native(work)) => {
                let native = driver.native(Native::Stream(stream))?;
                driver.as_current(&|| work(native))
            }
            // SAFETY: memory and programs are kept for the work that was submitted before they are
            // dropped, or the caller of `Span::raw` answers for them.
            Some(job) => job.steps(|work| unsafe { enqueue(driver, stream, work) }),
        }
    }
}

impl<'a, D: Driver> Task<'a, D> for ReadyLaunch<'a, D> {
    fn class(&self) -> Option<Class> {
        Some(Class::Kernel)
    }

    fn describe(&self, tracer: &Tracer, _: Memories) -> Option<record::Work> {
        Some(record::Work::Kernel(self.record(tracer)))
    }

    #[inline(always)]
    fn issue(&mut self, driver: &D, stream: &D::Stream) -> Result<()> {
        // SAFETY: as for any job.
        self.with(|function, launch| unsafe { driver.launch(stream, function, &launch) })
    }
}

pub(crate) struct Tag;

impl<D: Driver> Task<'_, D> for Tag {
    fn class(&self) -> Option<Class> {
        None
    }

    fn describe(&self, _: &Tracer, _: Memories) -> Option<record::Work> {
        None
    }

    fn issue(&mut self, _: &D, _: &D::Stream) -> Result<()> {
        Ok(())
    }

    fn is_tag(&self) -> bool {
        true
    }
}

/// # Safety
/// All that the work uses stays valid until it is done.
#[inline(always)]
pub(crate) unsafe fn enqueue<D: Driver>(
    driver: &D,
    stream: &D::Stream,
    work: Work<'_, D>,
) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        match work {
            Work::Launch(function, launch) => driver.launch(stream, function, &launch),
            Work::Copy(Rows { to, from, width, height: 1, .. }) => {
                driver.copy(stream, to, from, width)
            }
            Work::Copy(rows) => driver.copy_rows(stream, &rows),
            Work::Fill(fill) => driver.fill(stream, &fill),
            Work::Nothing => Ok(()),
            Work::Marker(marker) => driver.record(stream, marker),
            Work::Graph(_) => Err(error!(InvalidValue, "only a finalized graph can be launched")),
        }
    }
}
