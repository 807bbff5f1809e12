//! The kernel that every back end brings, for demonstrations and self-checks.

use std::sync::Arc;

use urtick_driver::{Driver, Result, ensure};

use crate::{Access, Argument, Command, Event, Kernel, Program, Queue, Range, Span};

/// `y = a * x + y` over `f32`. As its code is known, launching it is safe.
pub struct Saxpy<D: Driver>(Kernel<D>);

impl<D: Driver> Saxpy<D> {
    /// Builds it for the queue's context and device.
    pub fn new(queue: &Queue<D>) -> Result<Self> {
        let device = queue.device();
        let program = Program::new(queue.context(), &[(device, &device.driver.builtin_image()?)])?;
        program.build(device, "")?;
        Kernel::new(&Arc::new(program), c"saxpy").map(Self)
    }

    /// Submits it over two spans of as many aligned `f32`.
    pub fn submit(
        &self,
        queue: &Queue<D>,
        a: f32,
        x: Span<'_, D>,
        y: Span<'_, D>,
        after: &[&Event<D>],
    ) -> Result<Event<D>> {
        let size = y.size();
        let whole =
            x.size() == size && size.is_multiple_of(4) && x.is_aligned(4) && y.is_aligned(4);
        ensure!(whole, InvalidSize, "saxpy needs two spans of as many aligned f32");
        let a = a.to_ne_bytes();
        let arguments = [
            Argument::Value(&a),
            Argument::Memory(x, Access::Read),
            Argument::Memory(y, Access::ReadWrite),
        ];
        // SAFETY: work-item `i` touches element `i` of each span, as `Driver` promises, and there
        // are as many work-items as elements.
        let launch = unsafe { Command::launch(&self.0, Range::linear(size / 4), &arguments) };
        queue.submit(launch, after)
    }
}
