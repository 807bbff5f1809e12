//! Simulated devices under the real runtime.

use std::sync::Arc;
use std::time::Duration;

use urtick_driver::Discovery;
use urtick_runtime::*;

use crate::driver::{Hardware, Sim, World};

pub const MICRO: u64 = 1000;
pub const MILLI: u64 = 1_000_000;
pub const SECOND: Duration = Duration::from_secs(1);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(24 * 3600);

pub struct Bench {
    pub world: Arc<World>,
    pub context: Arc<Context<Sim>>,
    kernel: Kernel<Sim>,
}

/// An event, and when its command truly started and ended.
pub struct Timed {
    pub event: Event<Sim>,
    pub start: u64,
    pub end: u64,
}

impl Timed {
    /// How far the reported start and end are from the truth.
    pub fn errors(&self) -> [i64; 2] {
        let Times { start, end, .. } = self.event.times().unwrap();
        [start.0 as i64 - self.start as i64, end.0 as i64 - self.end as i64]
    }
}

impl Bench {
    pub fn new(hardware: &[Hardware]) -> Self {
        Self::with(hardware, |_| {})
    }

    pub fn with(hardware: &[Hardware], adjust: impl FnOnce(&mut Settings)) -> Self {
        let world = Arc::new(World::default());
        world.sleep(SECOND);
        let mut info = DeviceInfo::default();
        (info.max_group_shape, info.max_groups, info.sub_group_size) = ([1; 3], [1; 3], 1);
        info.global_memory = 1 << 30;
        let sim = |(index, &hardware)| Sim {
            world: Arc::clone(&world),
            index,
            hardware,
            info: info.clone(),
        };
        let discovery = Discovery {
            version: "sim".into(),
            devices: hardware.iter().enumerate().map(sim).collect(),
        };
        let mut settings = Settings::default();
        (settings.keeper_thread, settings.durations) = (false, Durations::Raw);
        adjust(&mut settings);

        let platform = Platform::new(discovery, &settings).unwrap();
        let context = Context::new(platform.devices()).unwrap();
        let images: Vec<_> = platform.devices().iter().map(|device| (device, &[][..])).collect();
        let program = Arc::new(Program::new(&context, &images).unwrap());
        for device in platform.devices() {
            // Shuttle runs the keeper as a thread.
            if cfg!(not(shuttle)) {
                world.keep(device);
            }
            program.build(device, "").unwrap();
        }
        Self { world, context, kernel: Kernel::new(&program, c"spin").unwrap() }
    }

    pub fn device(&self, index: usize) -> &Arc<Device<Sim>> {
        &self.context.devices()[index]
    }

    pub fn queue(&self, device: usize, out_of_order: bool, profiling: bool) -> Queue<Sim> {
        let mut options = QueueOptions::default();
        (options.out_of_order, options.profiling) = (out_of_order, profiling);
        Queue::new(&self.context, self.device(device), options).unwrap()
    }

    /// Gives `submit` a kernel that runs for `nanos`.
    pub fn kernel<T>(&self, nanos: u64, submit: impl FnOnce(Command<'_, Sim>) -> T) -> T {
        let bytes = nanos.to_ne_bytes();
        let arguments = [Argument::Value(&bytes)];
        // SAFETY: a simulated kernel touches no memory.
        submit(unsafe { Command::launch(&self.kernel, Range::linear(1), &arguments) })
    }

    /// Submits the same by `Queue::launch`, as the C entry points do.
    pub fn launch(
        &self,
        queue: &Queue<Sim>,
        nanos: u64,
        request: Request<'_, Sim>,
    ) -> Option<Event<Sim>> {
        let bytes = nanos.to_ne_bytes();
        let (range, arguments) = (Range::linear(1), [Argument::Value(&bytes)]);
        // SAFETY: a simulated kernel touches no memory.
        unsafe { queue.launch(&self.kernel, &range, &Default::default(), &arguments, request) }
            .unwrap()
    }

    /// A finalized graph of two kernels, each of which runs for `nanos`.
    pub fn graph(&self, nanos: u64) -> Graph<Sim> {
        let graph = Graph::new(&self.context, self.device(0), true).unwrap();
        (0..2).for_each(|_| _ = self.kernel(nanos, |kernel| graph.add(kernel, &[], &[])).unwrap());
        graph.finalize().unwrap();
        graph
    }

    /// Launches a kernel on a queue that profiles.
    pub fn spin(&self, queue: &Queue<Sim>, nanos: u64, after: &[&Event<Sim>]) -> Timed {
        let mut request = Request::after(after);
        request.event = true;
        self.timed(self.launch(queue, nanos, request).unwrap(), 2)
    }

    pub fn tag(&self, queue: &Queue<Sim>) -> Timed {
        self.timed(queue.submit(Command::tag(), &[]).unwrap(), 1)
    }

    /// The truth about the command just submitted, which has this many markers.
    pub fn timed(&self, event: Event<Sim>, markers: usize) -> Timed {
        let (before, end) = self.world.state().recorded;
        Timed { event, start: if markers == 2 { before } else { end }, end }
    }
}
