//! Changing the commands of a finalized command buffer.

use rt::{Node, Range};

use super::arguments::{
    ArgumentBuffers, GivenArguments, KernelArgument, RuntimeArguments, StoredArguments,
};
use super::command_buffer::CommandBuffer;
use super::enqueue::WaitList;
use super::event::Event;
use super::kernel::Kernel;
use super::launch::{Dimensions, LaunchRange};
use super::prelude::*;

type LaunchUpdate = ur_exp_command_buffer_update_kernel_launch_desc_t;

const INVALID_COMMAND: ur_result_t = UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_COMMAND_HANDLE_EXP;

/// A command in a command buffer, of which the application has a handle for updating it.
pub(crate) struct RecordedCommand<D: Driver> {
    pub command_buffer: Weak<Handle<CommandBuffer<D>>>,
    pub node: Node,
    pub command_type: ur_command_t,
    /// The length of the command's wait list, which an update cannot change.
    pub wait_count: usize,
    /// Whether the command was appended with an event of its own.
    pub has_event: bool,
    /// Set if the command is a kernel launch.
    pub launch: Option<Mutex<RecordedLaunch<D>>>,
}
object!(RecordedCommand, ur_exp_command_buffer_command_handle_t_, INVALID_COMMAND);

/// The present state of a kernel launch in a command buffer. An update gives only what changes,
/// and the runtime needs the whole launch again.
pub(crate) struct RecordedLaunch<D: Driver> {
    /// The launch's kernel, and then the alternatives that an update may put in its place.
    kernels: Vec<Shared<Kernel<D>>>,
    range: LaunchRange,
    arguments: StoredArguments<D>,
    /// Keeps the buffers among the arguments alive.
    _buffers: ArgumentBuffers<D>,
}

impl<D: Driver> RecordedLaunch<D> {
    /// `kernels` has the launch's kernel first, and then its alternatives.
    pub fn new(
        kernels: Vec<Shared<Kernel<D>>>,
        range: LaunchRange,
        arguments: StoredArguments<D>,
    ) -> Self {
        Self { kernels, range, _buffers: arguments.buffers(), arguments }
    }

    /// Calls `use_command` with the launch as a command of the runtime's.
    pub fn with_command<T>(
        &self,
        use_command: impl FnOnce(Command<'_, D>) -> rt::Result<T>,
    ) -> Result<T> {
        let kernel = &self.kernels[0].inner;
        let mut buffers = None;
        let mut arguments = RuntimeArguments::new();
        self.arguments.convert(kernel, &mut buffers, &mut arguments)?;
        // SAFETY: under UR the application answers for the memory that its kernel touches.
        let launch = unsafe { Command::launch(kernel, self.range.range, &arguments) };
        Ok(use_command(launch)?)
    }

    /// The launch as it is after an update.
    ///
    /// # Safety
    /// The update keeps UR's contract.
    unsafe fn updated(&self, update: &LaunchUpdate) -> Result<Self> {
        let mut kernels = self.kernels.clone();
        let keeps_kernel = update.hNewKernel.is_null() || update.hNewKernel == kernels[0].as_raw();
        let mut arguments = if keeps_kernel {
            self.arguments.clone()
        } else {
            kernels.swap(0, self.index_of_alternative(update.hNewKernel)?);
            StoredArguments::snapshot(&kernels[0], GivenArguments::NONE)?
        };
        let dimensions = Dimensions::new(update.newWorkDim)?;
        let kernel = &kernels[0].inner;
        // SAFETY: the caller promises that the update keeps UR's contract.
        let range = unsafe {
            update_buffer_arguments(&mut arguments, kernel, update)?;
            update_pointer_arguments(&mut arguments, kernel, update)?;
            update_value_arguments(&mut arguments, kernel, update)?;
            updated_range(self.range, dimensions, update)?
        };
        Ok(Self::new(kernels, range, arguments))
    }

    fn index_of_alternative(&self, handle: ur_kernel_handle_t) -> Result<usize> {
        let index = self.kernels.iter().position(|kernel| kernel.as_raw() == handle);
        index.ok_or_else(|| {
            failure!(
                UR_RESULT_ERROR_INVALID_VALUE,
                "hNewKernel was not among the command's alternatives"
            )
        })
    }
}

/// # Safety
/// The update keeps UR's contract.
unsafe fn update_buffer_arguments<D: Driver>(
    arguments: &mut StoredArguments<D>,
    kernel: &rt::Kernel<D>,
    update: &LaunchUpdate,
) -> Result {
    let first = Named::new(update.pNewMemObjArgList, "pNewMemObjArgList");
    // SAFETY: under UR's contract the array is null, or has this many elements.
    for change in unsafe { first.slice(update.numNewMemObjArgs as usize) }? {
        let handle = Named::new(change.hNewMemObjArg, "hNewMemObjArg");
        // SAFETY: under UR's contract a handle is null, or live during the call.
        let buffer = unsafe { Borrowed::optional(handle) }?;
        // SAFETY: under UR's contract the properties are null or valid.
        let properties = unsafe { change.pProperties.as_ref() };
        let flags = properties.map_or(0, |properties| properties.memoryAccess);
        arguments.set(kernel, change.argIndex, KernelArgument::buffer(buffer, flags)?)?;
    }
    Ok(())
}

/// # Safety
/// The update keeps UR's contract.
unsafe fn update_pointer_arguments<D: Driver>(
    arguments: &mut StoredArguments<D>,
    kernel: &rt::Kernel<D>,
    update: &LaunchUpdate,
) -> Result {
    let first = Named::new(update.pNewPointerArgList, "pNewPointerArgList");
    // SAFETY: under UR's contract the array is null, or has this many elements.
    for change in unsafe { first.slice(update.numNewPointerArgs as usize) }? {
        // SAFETY: `pNewPointerArg` is not the new pointer. Under UR's contract it is null, or the
        // address at which the new pointer is kept.
        let pointer = unsafe { change.pNewPointerArg.cast::<usize>().as_ref() };
        let bytes = pointer.unwrap_or(&0).to_ne_bytes();
        arguments.set(kernel, change.argIndex, KernelArgument::Value(&bytes))?;
    }
    Ok(())
}

/// # Safety
/// The update keeps UR's contract.
unsafe fn update_value_arguments<D: Driver>(
    arguments: &mut StoredArguments<D>,
    kernel: &rt::Kernel<D>,
    update: &LaunchUpdate,
) -> Result {
    let first = Named::new(update.pNewValueArgList, "pNewValueArgList");
    // SAFETY: under UR's contract the array is null, or has this many elements.
    for change in unsafe { first.slice(update.numNewValueArgs as usize) }? {
        // A size without a value stands for local memory.
        let argument = if change.pNewValueArg.is_null() {
            KernelArgument::Local(change.argSize)
        } else {
            // SAFETY: under UR's contract the value has `argSize` bytes during the call.
            unsafe { KernelArgument::value(Address::of(change.pNewValueArg), change.argSize) }?
        };
        arguments.set(kernel, change.argIndex, argument)?;
    }
    Ok(())
}

/// A launch's range after an update, which leaves out the parts that stay.
///
/// # Safety
/// Each of the update's sizes and offsets is null, or has an element for each of `dimensions`.
unsafe fn updated_range(
    old: LaunchRange,
    dimensions: Dimensions,
    update: &LaunchUpdate,
) -> Result<LaunchRange> {
    // SAFETY: the caller promises that the offset is null, or has enough elements.
    let offset = unsafe { dimensions.read_offsets(update.pNewGlobalWorkOffset) };
    // SAFETY: the caller promises that the global size is null, or has enough elements.
    let global = unsafe { dimensions.read_sizes(update.pNewGlobalWorkSize) };
    // SAFETY: the caller promises that the local size is null, or has enough elements.
    let group = unsafe { dimensions.read_sizes(update.pNewLocalWorkSize) };
    require!(
        dimensions == old.dimensions || (offset.is_some() && global.is_some()),
        UR_RESULT_ERROR_INVALID_VALUE,
        "a change from {} to {} dimensions needs a new offset and size",
        old.dimensions.count(),
        dimensions.count()
    );
    // The old work-group may not divide a new global size, so the runtime then chooses one.
    let old_group = if global.is_none() { old.range.group } else { None };
    let range = Range {
        global: global.unwrap_or(old.range.global),
        group: group.or(old_group),
        offset: offset.unwrap_or(old.range.offset),
    };
    Ok(LaunchRange { dimensions, range })
}

impl<D: Driver> CommandBuffer<D> {
    fn check_updatable(&self) -> Result {
        require!(
            self.is_updatable,
            UR_RESULT_ERROR_INVALID_OPERATION,
            "the command buffer is not updatable"
        );
        require!(
            self.inner.is_finalized(),
            UR_RESULT_ERROR_INVALID_OPERATION,
            "the command buffer is not finalized"
        );
        Ok(())
    }
}

/// Applies one update to the launch that it names.
///
/// # Safety
/// The update keeps UR's contract.
unsafe fn update_launch<D: Driver>(
    command_buffer: &Shared<CommandBuffer<D>>,
    update: &LaunchUpdate,
) -> Result {
    let handle = Named::new(update.hCommand, "hCommand");
    // SAFETY: under UR's contract a handle is null, or live during the call.
    let command = unsafe { Borrowed::<RecordedCommand<D>>::new(handle) }?;
    require!(
        command.command_buffer.as_ptr() == Arc::as_ptr(command_buffer),
        INVALID_COMMAND,
        "hCommand is of another command buffer"
    );
    let Some(launch) = &command.launch else {
        return Err(failure!(INVALID_COMMAND, "hCommand is no kernel launch"));
    };

    let mut current = launch.lock();
    // SAFETY: the caller promises that the update keeps UR's contract.
    let updated = unsafe { current.updated(update) }?;
    let applied = updated.with_command(|launch| command_buffer.inner.update(command.node, launch));
    let left_over = match applied {
        Ok(()) => std::mem::replace(&mut *current, updated),
        Err(_) => updated,
    };
    // The launch that is left over may have the last reference to a buffer, and so to a context,
    // whose deleters must run under no lock.
    drop(current);
    drop(left_over);

    applied.map_err(|failure| {
        failure.replace_code(UR_RESULT_ERROR_INVALID_COMMAND_BUFFER_SYNC_POINT_EXP, INVALID_COMMAND)
    })
}

impl<D: Driver> RecordedCommand<D> {
    /// The command's command buffer. Fails if that is gone, or cannot be updated.
    fn updatable_command_buffer(&self) -> Result<Shared<CommandBuffer<D>>> {
        let Some(command_buffer) = self.command_buffer.upgrade() else {
            return Err(failure!(INVALID_COMMAND, "the command's buffer was released"));
        };
        command_buffer.check_updatable()?;
        Ok(command_buffer)
    }
}

impl<D: Driver> Api<D> {
    pub fn urCommandBufferUpdateKernelLaunchExp(
        command_buffer: Borrowed<CommandBuffer<D>>,
        updates: &[LaunchUpdate],
    ) -> Result {
        require!(!updates.is_empty(), UR_RESULT_ERROR_INVALID_SIZE, "numKernelUpdates is 0");
        command_buffer.check_updatable()?;
        for update in updates {
            // SAFETY: the update is an argument of this call, whose caller keeps UR's contract.
            unsafe { update_launch(&command_buffer, update) }?;
        }
        Ok(())
    }

    pub fn urCommandBufferUpdateSignalEventExp(
        command: Borrowed<RecordedCommand<D>>,
        out: Out<ur_event_handle_t>,
    ) -> Result {
        let command_buffer = command.updatable_command_buffer()?;
        require!(
            command.has_event,
            UR_RESULT_ERROR_INVALID_OPERATION,
            "the command was appended without an event"
        );
        let event = command_buffer.inner.signal(command.node)?;
        out.put(Event::create_without_queue(event, &command_buffer.context, command.command_type));
        Ok(())
    }

    pub fn urCommandBufferUpdateWaitEventsExp(
        command: Borrowed<RecordedCommand<D>>,
        wait_list: WaitList<D>,
    ) -> Result {
        let command_buffer = command.updatable_command_buffer()?;
        let expected = command.wait_count;
        let given = wait_list.len();
        require!(
            given == expected,
            UR_RESULT_ERROR_INVALID_EVENT_WAIT_LIST,
            "the command waits for {expected} events, not {given}"
        );
        Ok(command_buffer.inner.set_events(command.node, &wait_list.events())?)
    }
}
