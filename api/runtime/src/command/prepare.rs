//! Checks a command and finds its addresses. This happens before the queue is locked.
//!
//! It blocks in one case: the first use of a buffer on a device allocates its copy there, and uploads
//! its initial data.

use std::sync::Arc;

use urtick_driver::{Driver, Result, Rows, ensure, on_cold_path};

use super::{Command, Fencing, Job, Kind, Layout, Role, slices};
use crate::kernel::PreparedLaunch;
use crate::memory::BufferUses;
use crate::queue::observe::facts::Memories;
use crate::{Access, Context, Device, Graph, Span};

/// An object that a graph keeps alive.
pub(crate) type KeptAlive = Arc<dyn Send + Sync>;

/// Where a command is to run, and what preparing it has found that it uses.
pub(crate) struct SubmitContext<'a, D: Driver> {
    pub context: &'a Context<D>,
    pub device: &'a Arc<Device<D>>,
    /// The buffers that may have to be brought from another device.
    pub buffers: BufferUses<D>,
    /// Set for a graph, whose commands run long after they are prepared: all that the command uses.
    pub kept_alive: Option<Vec<KeptAlive>>,
}

impl<'a, D: Driver> SubmitContext<'a, D> {
    pub fn new(context: &'a Context<D>, device: &'a Arc<Device<D>>) -> Self {
        Self { context, device, buffers: BufferUses::new(), kept_alive: None }
    }

    /// Keeps an object alive for as long as the graph, if the command is for a graph.
    #[inline(always)]
    pub fn keep_alive(&mut self, object: &(impl Clone + Send + Sync + 'static)) {
        if let Some(kept_alive) = &mut self.kept_alive {
            on_cold_path(|| kept_alive.push(Arc::new(object.clone())));
        }
    }
}

/// A command that has been checked.
pub(crate) struct Prepared<'a, D: Driver> {
    /// `None` if the command does no work.
    pub job: Option<Job<'a, D>>,
    pub role: Role,
    /// Where a copy's or a fill's memory lives. It is looked up only for an observer.
    pub memories: Memories,
}

impl<'a, D: Driver> Prepared<'a, D> {
    pub fn transfer(job: Job<'a, D>, memories: Memories) -> Self {
        Self { job: Some(job), role: Role::Ordinary, memories }
    }

    pub fn is_tag(&self) -> bool {
        self.role == Role::Tag
    }

    /// How the command is ordered, given whether it has a wait list.
    pub fn fencing(&self, has_wait_list: bool) -> Fencing {
        match self.role {
            Role::Ordinary => Fencing { joins: false, fences: false },
            Role::Join => Fencing { joins: !has_wait_list, fences: false },
            Role::Barrier => Fencing { joins: !has_wait_list, fences: true },
            Role::Tag => Fencing { joins: true, fences: true },
        }
    }

    /// The graph that the command launches.
    pub fn graph(&self) -> Option<&'a Graph<D>> {
        match self.job {
            Some(Job::Graph(graph)) => Some(graph),
            _ => None,
        }
    }
}

impl<D: Driver> Command<'_, D> {
    /// Checks the command, finds its addresses, and notes in `submit_context` what it uses.
    #[inline(always)]
    pub(crate) fn prepare<'a>(
        &'a self,
        submit_context: &mut SubmitContext<'a, D>,
    ) -> Result<Prepared<'a, D>> {
        let is_observed = submit_context.device.observer.is_some();
        // A launch has no memories to look up, and is saved the call.
        let may_move_memory = !matches!(self.0, Kind::Launch { .. });
        let memories = if is_observed && may_move_memory {
            self.memories(submit_context)
        } else {
            Memories::DEVICE
        };
        let mut role = Role::Ordinary;
        let job = match self.0 {
            Kind::Launch { kernel, ref range, arguments, .. } if range.is_empty() => {
                kernel.check_launch(submit_context, arguments.len())?;
                None
            }
            Kind::Launch { kernel, ref range, ref options, arguments } => Some(Job::Launch(
                PreparedLaunch::new(submit_context, kernel, range, options, arguments)?,
            )),
            Kind::Copy { to, from } => prepare_copy(submit_context, to, from)?,
            Kind::CopyBox { to, from, shape } => {
                Some(prepare_box(submit_context, to, from, shape)?)
            }
            Kind::Fill { to, pitch, width, height, pattern } => {
                prepare_fill(submit_context, to, pitch, [width, height], pattern)?
            }
            Kind::Prefetch { span, to_host } => {
                let address = span.steerable_address(submit_context.device);
                address.map(|address| Job::Prefetch { address, size: span.size(), to_host })
            }
            Kind::CopyImage(copy) => Some(Job::CopyImage(copy, copy.prepare(submit_context)?)),
            Kind::Semaphore(semaphore, action) => {
                submit_context.device.check_same(semaphore.device(), "the semaphore")?;
                Some(Job::Semaphore(semaphore, action))
            }
            Kind::Graph(graph) => {
                graph.check_launch(submit_context)?;
                Some(Job::Graph(graph))
            }
            Kind::HostTask(ref task) => Some(Job::HostTask(task)),
            Kind::Native { spans, function } => {
                for span in spans {
                    span.note_use(submit_context, Access::ReadWrite)?;
                }
                Some(Job::Native(function))
            }
            Kind::NoWork(own_role) => {
                role = own_role;
                None
            }
        };
        Ok(Prepared { job, role, memories })
    }

    fn memories(&self, submit_context: &SubmitContext<'_, D>) -> Memories {
        match self.0 {
            Kind::Copy { to, from } | Kind::CopyBox { to: (to, _), from: (from, _), .. } => {
                Memories { from: from.residence(submit_context), to: to.residence(submit_context) }
            }
            Kind::Fill { to, .. } => {
                Memories { to: to.residence(submit_context), ..Memories::DEVICE }
            }
            Kind::CopyImage(copy) => copy.memories(submit_context),
            _ => Memories::DEVICE,
        }
    }
}

fn prepare_copy<'a, D: Driver>(
    submit_context: &mut SubmitContext<'_, D>,
    to: Span<'a, D>,
    from: Span<'a, D>,
) -> Result<Option<Job<'a, D>>> {
    let size = to.size();
    ensure!(size == from.size(), InvalidSize, "cannot copy {} bytes into {size}", from.size());
    let from = from.address_for(submit_context, Access::Read)?;
    let to = to.address_for(submit_context, Access::ReadWrite)?;
    Ok((size > 0).then(|| Job::copy(Rows::linear(to, from, size))))
}

fn prepare_box<'a, D: Driver>(
    submit_context: &mut SubmitContext<'_, D>,
    (to, to_layout): (Span<'a, D>, Layout),
    (from, from_layout): (Span<'a, D>, Layout),
    shape: [usize; 3],
) -> Result<Job<'a, D>> {
    let narrow_to_box = |span: Span<'a, D>, layout: Layout| {
        let (offset, size) = layout.extent(shape)?;
        span.slice(offset, size)
    };
    let to = narrow_to_box(to, to_layout)?;
    let from = narrow_to_box(from, from_layout)?;
    let from_address = from.address_for(submit_context, Access::Read)?;
    let to_address = to.address_for(submit_context, Access::ReadWrite)?;

    let [width, height, depth] = shape;
    let size = width * height * depth;
    let has_no_gaps = to.size() == size && from.size() == size;
    if has_no_gaps {
        return Ok(Job::copy(Rows::linear(to_address, from_address, size)));
    }
    let first_slice = Rows {
        from: from_address,
        from_pitch: from_layout.row_pitch,
        to: to_address,
        to_pitch: to_layout.row_pitch,
        width,
        height,
    };
    let to_slice_pitch = to_layout.slice_pitch;
    let from_slice_pitch = from_layout.slice_pitch;
    Ok(match slices::as_one_slice(first_slice, depth, to_slice_pitch, from_slice_pitch) {
        Some(rows) => Job::copy(rows),
        None => Job::Copy { first_slice, depth, to_slice_pitch, from_slice_pitch },
    })
}

fn prepare_fill<'a, D: Driver>(
    submit_context: &mut SubmitContext<'_, D>,
    to: Span<'a, D>,
    pitch: usize,
    [width, height]: [usize; 2],
    pattern: &'a [u8],
) -> Result<Option<Job<'a, D>>> {
    let size = width.saturating_mul(height);
    let length = pattern.len();
    ensure!(
        length > 0 && size.is_multiple_of(length),
        InvalidSize,
        "a pattern of {length} bytes does not fill {size} bytes evenly"
    );
    let layout = Layout { origin: [0; 3], row_pitch: pitch, slice_pitch: 0 };
    let (_, extent) = if size == 0 { (0, 0) } else { layout.extent([width, height, 1])? };
    let to = to.slice(0, extent)?.address_for(submit_context, Access::ReadWrite)?;
    Ok((size > 0).then_some(Job::Fill { to, pitch, width, height, pattern }))
}
