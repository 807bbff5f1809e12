//! The work of a checked command, and the driver calls that it is made of.

use std::sync::Arc;

use urtick_driver::bindless::SemaphoreAction;
use urtick_driver::{Address, Driver, Result, Rows, Work, error};

use super::fill::{self, Area, Pass};
use crate::kernel::PreparedLaunch;
use crate::queue::KernelNames;
use crate::queue::host_task::HostTask;
use crate::queue::observe::Observer;
use crate::queue::observe::facts::{Memories, Operation};
use crate::timing::{Content, RecordedWork};
use crate::{ExternalSemaphore, Graph, ImageCopy};

/// Work that needs only a stream or a graph. Every range in it lies inside a span that was checked.
// A tag of its own is quicker to test than one that is folded into a field.
#[repr(u8)]
pub(crate) enum Job<'a, D: Driver> {
    Launch(PreparedLaunch<'a, D>),
    /// A copy of `depth` slices of rows.
    Copy {
        first_slice: Rows,
        depth: usize,
        to_slice_pitch: usize,
        from_slice_pitch: usize,
    },
    /// A copy with an image, and the address of its other end if that is linear memory.
    CopyImage(&'a ImageCopy<'a, D>, Address),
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
    Semaphore(&'a ExternalSemaphore<D>, SemaphoreAction),
    Graph(&'a Graph<D>),
    HostTask(&'a HostTask),
    /// A function that is given the vendor's stream.
    Native(&'a dyn Fn(usize)),
}

impl<D: Driver> Job<'_, D> {
    /// A copy of one slice.
    pub fn copy(rows: Rows) -> Self {
        Self::Copy { first_slice: rows, depth: 1, to_slice_pitch: 0, from_slice_pitch: 0 }
    }

    /// Whether the job is a copy or a fill.
    pub fn is_transfer(&self) -> bool {
        matches!(self, Self::Copy { .. } | Self::CopyImage(..) | Self::Fill { .. })
    }

    /// Puts a job on a stream, unless it is a graph or a function of the application's.
    #[inline]
    pub fn issue(&self, driver: &D, stream: &D::Stream) -> Result<()> {
        let Self::Launch(launch) = self else { return self.issue_other(driver, stream) };
        // SAFETY: programs are kept for the work that was submitted before they are dropped, and the
        // caller of `Command::launch` answers for the memory that the kernel touches.
        launch
            .with_arguments(|function, launch| unsafe { driver.launch(stream, function, &launch) })
    }

    /// Issues a job that is no launch.
    #[inline(never)]
    fn issue_other(&self, driver: &D, stream: &D::Stream) -> Result<()> {
        match *self {
            Self::Prefetch { address, size, to_host } => {
                driver.prefetch(stream, address, size, to_host)
            }
            // SAFETY: the copy's boxes and its images' device have been checked. Images and memory are
            // kept for the work that was submitted before they are dropped.
            Self::CopyImage(copy, address) => unsafe {
                driver.copy_array(stream, &copy.for_driver(address))
            },
            // SAFETY: the semaphore's device has been checked, and whoever imported it promised to
            // keep it until its commands are done.
            Self::Semaphore(semaphore, action) => unsafe {
                driver.use_semaphore(stream, semaphore.raw, action)
            },
            // SAFETY: the job's ranges lie inside spans, and a fill's words are aligned. Memory is kept for
            // the work that was submitted before its drop, and the caller of `Span::raw` answers for other
            // memory.
            _ => self.for_each_step(driver, |step| unsafe { enqueue_work(driver, stream, step) }),
        }
    }

    /// Calls `take` with each driver call's worth of the job's work, in order.
    pub fn for_each_step(
        &self,
        driver: &D,
        mut take: impl FnMut(Work<'_, D>) -> Result<()>,
    ) -> Result<()> {
        match *self {
            Self::Launch(ref launch) => {
                launch.with_arguments(|function, launch| take(Work::Launch(function, launch)))
            }
            Self::Copy { first_slice, depth, to_slice_pitch, from_slice_pitch } => {
                for slice in 0..depth {
                    let to = first_slice.to + slice * to_slice_pitch;
                    let from = first_slice.from + slice * from_slice_pitch;
                    take(Work::Copy(Rows { to, from, ..first_slice }))?;
                }
                Ok(())
            }
            Self::Fill { to, pitch, width, height, pattern } => {
                let area = Area { first: to, pitch, width, height };
                let strided = || driver.strided_fill_at(to);
                fill::for_each_pass(area, pattern, &strided, |pass| match pass {
                    Pass::Fill(fill) => take(Work::Fill(fill)),
                    Pass::Copy(rows) => take(Work::Copy(rows)),
                })
            }
            // A prefetch is a hint, for which graphs have no node.
            Self::Prefetch { .. } => Ok(()),
            Self::CopyImage(..) | Self::Semaphore(..) => {
                Err(error!(InvalidValue, "a graph has no node for an image's copy or a semaphore"))
            }
            Self::Graph(_) | Self::HostTask(_) | Self::Native(_) => Err(error!(
                InvalidValue,
                "a graph has only kernels, copies, fills and other graphs"
            )),
        }
    }

    /// How many driver calls a kernel, a copy or a fill is made of.
    pub fn call_count(&self, driver: &D) -> u32 {
        if matches!(self, Self::CopyImage(..)) {
            return 1;
        }
        let mut count = 0;
        let counted = self.for_each_step(driver, |_| {
            count += 1;
            Ok(())
        });
        counted.map_or(0, |()| count)
    }

    /// What the job is to the timing layer. A kernel is only device work here: it is
    /// [`Content::OneKernel`] if its submission knows that nothing else lies between its markers.
    pub fn content(&self) -> Content {
        match self {
            Self::Launch(_) | Self::Graph(_) => Content::DeviceWork,
            Self::Copy { depth: 1, .. } | Self::CopyImage(..) => Content::OneCopy,
            // A wider pattern may take one call too, but only its passes would tell.
            Self::Fill { to, pitch, width, height, pattern }
                if matches!(pattern.len(), 1 | 2 | 4)
                    && to.0.is_multiple_of(pattern.len())
                    && (pitch == width || *height == 1) =>
            {
                Content::OneCopy
            }
            Self::Copy { .. } | Self::Fill { .. } => Content::Copies,
            Self::HostTask(_) | Self::Native(_) => Content::HostCode,
            Self::Prefetch { .. } | Self::Semaphore(..) => Content::Other,
        }
    }

    /// What activity records the job has. Drivers make none of prefetches, semaphores and host
    /// functions.
    pub fn recorded_work(&self) -> Option<RecordedWork> {
        match self {
            Self::Launch(_) => Some(RecordedWork::OneKernel),
            Self::Copy { .. } | Self::CopyImage(..) | Self::Fill { .. } => {
                Some(RecordedWork::OtherTransfers)
            }
            Self::Graph(_) => Some(RecordedWork::Graph),
            Self::Native(_) => Some(RecordedWork::Native),
            Self::Prefetch { .. } | Self::Semaphore(..) | Self::HostTask(_) => None,
        }
    }

    /// The application's kernels that the job launches, if it is a launch or a graph.
    #[inline]
    pub fn kernel_names(&self) -> Option<&Arc<KernelNames>> {
        match self {
            Self::Launch(launch) => Some(launch.kernel_names()),
            Self::Graph(graph) => Some(&graph.kernel_names),
            _ => None,
        }
    }

    /// What the job is to an observer.
    #[inline(always)]
    pub fn describe(&self, observer: &dyn Observer, Memories { from, to }: Memories) -> Operation {
        match *self {
            Self::Launch(ref launch) => Operation::Kernel(launch.describe(observer)),
            Self::Copy { first_slice: Rows { width, height, .. }, depth, .. } => {
                Operation::Copy { bytes: width * height * depth, from, to }
            }
            Self::CopyImage(copy, _) => Operation::Copy { bytes: copy.size(), from, to },
            Self::Fill { width, height, .. } => Operation::Fill { bytes: width * height, to },
            Self::Prefetch { size, to_host, .. } => Operation::Prefetch { bytes: size, to_host },
            Self::Graph(graph) => Operation::Graph { nodes: graph.node_count() },
            Self::Semaphore(_, action) => {
                Operation::Semaphore { is_wait: matches!(action, SemaphoreAction::Wait(_)) }
            }
            Self::HostTask(_) => Operation::HostTask,
            Self::Native(_) => Operation::Native,
        }
    }
}

/// Makes the one driver call that puts `work` on a stream.
///
/// # Safety
/// Everything that the work uses stays valid until it is done, and a fill's words are aligned.
#[inline]
pub(crate) unsafe fn enqueue_work<D: Driver>(
    driver: &D,
    stream: &D::Stream,
    work: Work<'_, D>,
) -> Result<()> {
    // SAFETY: these calls ask only that what they use stays valid and aligned, as the caller promises.
    unsafe {
        match work {
            Work::Launch(function, launch) => driver.launch(stream, function, &launch),
            Work::Copy(Rows { to, from, width, height: 1, .. }) => {
                driver.copy(stream, to, from, width)
            }
            Work::Copy(rows) => driver.copy_rows(stream, &rows),
            Work::Fill(fill) => driver.fill(stream, &fill),
            Work::Nothing | Work::Marker(_) | Work::Graph(_) => {
                Err(error!(InvalidValue, "this kind of work exists only as a node of a graph"))
            }
        }
    }
}
