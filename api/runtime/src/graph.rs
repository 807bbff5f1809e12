//! Graphs: commands that are recorded once, as a graph of the driver's, and launched many times.

use std::sync::Arc;

use urtick_driver::{Driver, Native, Result, Work, ensure, error};
use urtick_trace::{Level, record};

use crate::queue::{Dependency, Record};
use crate::sync::{Mutex, MutexGuard};
use crate::trace::{Lap, NodeTimes};
use crate::work::{Held, Job, Site};
use crate::{Access, Buffer, Command, Context, Device, Event};

/// A command of a [`Graph`]: its place among them, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node(pub u32);

/// Commands for one device and the order between them: add them, [`finalize`](Self::finalize), and
/// submit [`Command::graph`]. Each launch is one command, with times of its own.
///
/// It keeps the memory and programs of its commands alive. Dropping it waits for its last launch.
///
/// ```
/// # use urtick_runtime::*;
/// # let platform = Platform::<urtick_host::HostDriver>::discover()?;
/// # let (context, device) = (Context::new(platform.devices())?, &platform.devices()[0]);
/// let [first, second] = [(); 2].map(|()| Allocation::new(&context, device, MemoryKind::Device, 4));
/// let (first, second) = (first?, second?);
/// let graph = Graph::new(&context, device, false)?;
/// let filled = graph.add(Command::fill(first.span(), &[1]), &[], &[])?;
/// graph.add(Command::copy(second.span(), first.span()), &[filled], &[])?;
/// graph.finalize()?;
///
/// let (queue, mut bytes) = (Queue::new(&context, device, QueueOptions::default())?, [0_u8; 4]);
/// queue.post(Command::graph(&graph), &[])?;
/// queue.read(&mut bytes, second.span(), &[])?;
/// assert_eq!(bytes, [1; 4]);
/// # Ok::<(), Error>(())
/// ```
pub struct Graph<D: Driver> {
    state: Mutex<State<D>>,
    graph: D::Graph,
    context: Arc<Context<D>>,
    device: Arc<Device<D>>,
    in_order: bool,
}

struct State<D: Driver> {
    executable: Option<D::Executable>,
    nodes: Vec<Recorded<D>>,
    /// The nodes that have events or buffers, so that a launch need not look at the others.
    attended: Vec<usize>,
    last_launch: Option<Arc<Record<D>>>,
    /// Whether another graph has taken its nodes.
    is_child: bool,
    /// In a fine trace.
    times: Option<NodeTimes<D>>,
}

struct Recorded<D: Driver> {
    /// The last of the driver's nodes that it is made of.
    last: D::Node,
    /// The one that launches its kernel.
    launch: Option<D::Node>,
    uses: Uses<D>,
    waits: Vec<Event<D>>,
    signal: Option<Event<D>>,
}

struct Uses<D: Driver> {
    /// What it is, if it is traced.
    work: Option<record::Work>,
    held: Vec<Held>,
    buffers: Vec<(Buffer<D>, Access)>,
}

impl<D: Driver> Graph<D> {
    /// An empty graph. In one that is `in_order`, each command follows the one added before it.
    pub fn new(context: &Arc<Context<D>>, device: &Arc<Device<D>>, in_order: bool) -> Result<Self> {
        context.index_of(device)?;
        let graph = device.open()?.create_graph()?;
        let (executable, nodes, attended, last_launch, is_child) = Default::default();
        let times = device
            .trace
            .as_ref()
            .filter(|it| it.tracer.level == Level::Fine)
            .map(|_| NodeTimes::new());
        let state = Mutex::new(State { executable, nodes, attended, last_launch, is_child, times });
        Ok(Self {
            state,
            graph,
            context: Arc::clone(context),
            device: Arc::clone(device),
            in_order,
        })
    }

    /// The device that it is for.
    pub fn device(&self) -> &Arc<Device<D>> {
        &self.device
    }

    /// The vendor's graph, to which the application may add nodes of its own until it is finalized.
    pub fn native(&self) -> Result<usize> {
        self.state.lock().check_own()?;
        self.device.driver.native(Native::Graph(&self.graph))
    }

    /// Adds a kernel, copy, fill, prefetch or [`Command::nothing`] that follows `after`.
    ///
    /// The memory of a [`Span::raw`](crate::Span::raw) has to be valid for every launch. A whole
    /// launch waits for `events`, as they are when it is submitted; but one that is the
    /// [`signal`](Self::signal) of a node of this graph is waited for as that node is.
    pub fn add(
        &self,
        command: Command<'_, D>,
        after: &[Node],
        events: &[&Event<D>],
    ) -> Result<Node> {
        let (job, uses) = self.prepare_node(command)?;
        let is_launch = matches!(job, Some(Job::Launch(_)));
        let steps = |take: &mut dyn FnMut(Work<'_, D>) -> Result<()>| {
            job.as_ref().map_or(Ok(()), |job| job.steps(take))
        };
        self.append(after, events, uses, is_launch, steps)
    }

    /// Adds all that another graph has, as one command that follows `after`. The child must not be
    /// finalized, and is used up.
    pub fn add_graph(&self, child: &Self, after: &[Node]) -> Result<Node> {
        self.context.check_same(&child.context, "the child graph")?;
        let is_other = !std::ptr::eq(self, child) && Arc::ptr_eq(&self.device, &child.device);
        ensure!(is_other, InvalidValue, "a child must be another graph of the same device");
        let mut uses =
            Uses { work: Some(record::Work::Native), held: Vec::new(), buffers: Vec::new() };
        let mut events = Vec::new();
        let mut state = child.state.lock();
        state.check_recording()?;
        uses.held.extend(state.times.as_ref().map(|it| Arc::new(it.markers()) as Held));
        for node in &state.nodes {
            uses.held.extend_from_slice(&node.uses.held);
            uses.buffers.extend_from_slice(&node.uses.buffers);
            events.extend(
                node.waits.iter().filter(|it| state.signaller(it).is_none()).map(Event::share),
            );
        }
        self.append(after, &Vec::from_iter(&events), uses, false, |take| {
            take(Work::Graph(&child.graph)).inspect(|()| state.is_child = true)
        })
    }

    /// A reusable event that stands for the latest launch of the graph, and so is done no earlier
    /// than the node.
    pub fn signal(&self, node: Node) -> Result<Event<D>> {
        let mut state = self.state.lock();
        let signal = &mut state.node(node)?.signal;
        let event = signal.get_or_insert_with(|| Event::reusable(&self.device)).share();
        state.attend(node);
        Ok(event)
    }

    /// Ends the recording, and makes it ready to launch.
    pub fn finalize(&self) -> Result<()> {
        let mut state = self.state.lock();
        state.check_recording()?;
        state.executable = Some(self.device.driver.instantiate(&self.graph)?);
        Ok(())
    }

    /// Whether it is finalized.
    pub fn is_finalized(&self) -> bool {
        self.state.lock().executable.is_some()
    }

    /// Gives a kernel's node another launch, of any kernel, from the graph's next launch on.
    /// Neither range may be empty. On HIP this waits for the launches so far.
    pub fn update(&self, node: Node, launch: Command<'_, D>) -> Result<()> {
        let (job, uses) = self.prepare_node(launch)?;
        let mut state = self.state.lock();
        let (Some(Job::Launch(launch)), Some(last)) = (job, state.node(node)?.launch) else {
            return Err(error!(
                InvalidNode,
                "only a launch of some work-items can be updated, and only to another"
            ));
        };
        if !D::UPDATES_IN_FLIGHT {
            state.wait()?;
        }
        let (driver, executable) = (&self.device.driver, state.executable()?);
        // SAFETY: the node is this graph's, and the graph holds what the launch uses.
        launch.with(|function, launch| unsafe {
            driver.update_node(executable, last, function, &launch)
        })?;

        state.times.iter_mut().zip(uses.work).for_each(|(times, work)| times.update(node.0, work));
        // What is dropped here is kept for the work so far, as ever.
        let _dropped_unlocked = std::mem::replace(&mut state.node(node)?.uses, uses);
        state.attend(node);
        drop(state);
        Ok(())
    }

    /// Replaces the events that a node waits for, from the graph's next launch on.
    pub fn set_events(&self, node: Node, events: &[&Event<D>]) -> Result<()> {
        let mut state = self.state.lock();
        for event in events {
            let is_known = state.node(node)?.waits.iter().any(|known| known.shares_with(event));
            ensure!(
                is_known || state.signaller(event).is_none(),
                InvalidValue,
                "the order among a graph's own nodes cannot change"
            );
        }
        state.node(node)?.waits = events.iter().map(|event| event.share()).collect();
        state.attend(node);
        Ok(())
    }

    fn prepare_node<'a>(&self, command: Command<'a, D>) -> Result<(Option<Job<'a, D>>, Uses<D>)> {
        let mut site = Site { held: Some(Vec::new()), ..Site::new(&self.context, &self.device) };
        let (memories, ready) = (command.memories(&site), command.prepare(&mut site)?);
        ensure!(!ready.ordering.joins, InvalidValue, "a graph has no barriers or tags");
        let job = ready.job.as_ref().filter(|job| !matches!(job, Job::Prefetch { .. }));
        let work =
            self.device.trace.as_ref().zip(job).map(|(it, job)| job.describe(&it.tracer, memories));
        Ok((ready.job, Uses { work, held: site.held.unwrap_or_default(), buffers: site.buffers }))
    }

    /// Adds the driver's nodes of one command, as a chain.
    fn append(
        &self,
        after: &[Node],
        events: &[&Event<D>],
        uses: Uses<D>,
        is_launch: bool,
        steps: impl FnOnce(&mut dyn FnMut(Work<'_, D>) -> Result<()>) -> Result<()>,
    ) -> Result<Node> {
        let mut state = self.state.lock();
        state.check_recording()?;
        let node = Node(state.nodes.len() as u32);
        let mut after: Vec<_> = if self.in_order {
            node.0.checked_sub(1).into_iter().collect()
        } else {
            let signallers = events.iter().filter_map(|event| state.signaller(event));
            after.iter().copied().chain(signallers).map(|node| node.0).collect()
        };
        after.sort_unstable();
        after.dedup();
        let only = if let [only] = *after { Some(only) } else { None };
        let mut after: Vec<_> =
            after.into_iter().map(|it| Ok(state.node(Node(it))?.last)).collect::<Result<_>>()?;

        let (device, timed) = (&*self.device, state.times.as_mut().zip(uses.work));
        let start = timed
            .map(|(times, work)| {
                Ok((node.0, work, times.start(device, &self.graph, &mut after, only)?))
            })
            .transpose()?;

        let mut last = None;
        let mut take = |work: Work<'_, D>| {
            if let Work::Launch(_, launch) = &work {
                ensure!(
                    !launch.cooperative && launch.cluster.is_none(),
                    Unsupported,
                    "a graph has no cooperative or cluster launches"
                );
            }
            // SAFETY: the nodes are this graph's, and it holds what the work uses.
            unsafe { self.device.driver.add_node(&self.graph, &after, work) }
                .inspect(|&added| after = vec![added])
        };
        let added = steps(&mut |work| take(work).map(|added| last = Some(added)));
        // Part of a command that has failed may be in the driver's graph, so it is held too.
        let last = match last {
            Some(last) => last,
            None => added.clone().and_then(|()| take(Work::Nothing))?,
        };
        let (launch, timed) = (is_launch.then_some(last), state.times.as_mut().zip(start));
        let ended =
            timed.map_or(Ok(last), |(times, start)| times.end(device, &self.graph, last, start));
        let (last, waits) =
            (ended.clone().unwrap_or(last), events.iter().map(|event| event.share()).collect());
        state.nodes.push(Recorded { last, launch, uses, waits, signal: None });
        state.attend(node);
        added.and(ended).map(|_| node)
    }

    /// Locks the graph for a launch at `site`, and notes its buffers there.
    pub(crate) fn prepare(&self, site: &mut Site<'_, D>) -> Result<Launching<'_, D>> {
        site.context.check_same(&self.context, "the graph")?;
        ensure!(
            Arc::ptr_eq(site.device, &self.device),
            InvalidDevice,
            "the graph is for another device"
        );
        let state = self.state.lock();
        state.executable()?;
        let buffers = state.attended().flat_map(|node| &node.uses.buffers);
        buffers.for_each(|(buffer, access)| site.add_buffer(buffer, *access));
        Ok(Launching(state))
    }
}

impl<D: Driver> State<D> {
    fn node(&mut self, Node(index): Node) -> Result<&mut Recorded<D>> {
        self.nodes
            .get_mut(index as usize)
            .ok_or_else(|| error!(InvalidNode, "the graph has no node {index}"))
    }

    fn check_own(&self) -> Result<()> {
        ensure!(!self.is_child, InvalidOperation, "the graph has become part of another");
        Ok(())
    }

    fn check_recording(&self) -> Result<()> {
        ensure!(self.executable.is_none(), InvalidOperation, "the graph is finalized");
        self.check_own()
    }

    fn executable(&self) -> Result<&D::Executable> {
        self.executable
            .as_ref()
            .ok_or_else(|| error!(InvalidOperation, "the graph is not finalized"))
    }

    fn attend(&mut self, Node(index): Node) {
        let Recorded { uses, waits, signal, .. } = &self.nodes[index as usize];
        let needs_it = !uses.buffers.is_empty() || !waits.is_empty() || signal.is_some();
        if let (true, Err(at)) = (needs_it, self.attended.binary_search(&(index as usize))) {
            self.attended.insert(at, index as usize);
        }
    }

    fn attended(&self) -> impl Iterator<Item = &Recorded<D>> {
        self.attended.iter().map(|&index| &self.nodes[index])
    }

    /// The node that this event is the signal of.
    fn signaller(&self, event: &Event<D>) -> Option<Node> {
        let signals = |&&index: &&usize| {
            self.nodes[index].signal.as_ref().is_some_and(|it| it.shares_with(event))
        };
        self.attended.iter().find(signals).map(|&index| Node(index as u32))
    }

    fn wait(&self) -> Result<()> {
        self.last_launch.as_ref().map_or(Ok(()), |last| last.timeline.wait(last.number))
    }
}

impl<D: Driver> Drop for Graph<D> {
    fn drop(&mut self) {
        // If this fails the device runs nothing more.
        let _ = self.state.get_mut().wait();
    }
}

/// A finalized graph, locked until its launch is on a stream.
pub(crate) struct Launching<'a, D: Driver>(MutexGuard<'a, State<D>>);

impl<D: Driver> Launching<'_, D> {
    /// The signal of one of its own nodes stands for its last launch, which it waits for anyway.
    pub fn dependencies(&self) -> impl Iterator<Item = Dependency<D>> {
        let events = self.0.attended().flat_map(|node| &node.waits).filter_map(Event::dependency);
        events.chain(self.0.last_launch.clone().map(Dependency::Command))
    }

    pub fn len(&self) -> usize {
        self.0.nodes.len()
    }

    /// In a fine trace, this has to come before each launch. One that is captured has no lap.
    pub fn next_lap(
        &mut self,
        device: &Arc<Device<D>>,
        is_captured: bool,
    ) -> Result<Option<Lap<D>>> {
        let State { times, executable, .. } = &mut *self.0;
        match times.as_mut().zip(executable.as_ref()) {
            Some((times, it)) if is_captured => times.unbind(device, it).map(|()| None),
            Some((times, it)) => times.next_lap(device, it).map(Some),
            None => Ok(None),
        }
    }

    pub fn issue(&self, driver: &D, stream: &D::Stream) -> Result<()> {
        // SAFETY: the graph holds what its nodes use, and waits for this launch when dropped.
        unsafe { driver.launch_graph(stream, self.0.executable()?) }
    }

    pub fn launched(mut self, record: &Arc<Record<D>>) -> Result<()> {
        self.0.last_launch = Some(Arc::clone(record));
        let mut signals = self.0.attended().filter_map(|node| node.signal.as_ref());
        signals.try_for_each(|signal| signal.bind(Event::new(Arc::clone(record), false)))
    }
}
