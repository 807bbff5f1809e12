//! Adds commands to a graph.

use std::sync::Arc;

use urtick_driver::{Driver, Result, Work, ensure};

use super::{Graph, Node, RecordedNode, State, Uses};
use crate::command::{Job, Role, SubmitContext};
use crate::memory::BufferUses;
use crate::queue::observe::facts::Operation;
use crate::queue::observe::{CallKind, SlowCall};
use crate::sync::atomic::Ordering::Relaxed;
use crate::timing::Content;
use crate::{Command, Event};

/// What a new command of a graph is made of.
enum Body<'a, 'b, D: Driver> {
    Nothing,
    Job(&'a Job<'b, D>),
    /// All the nodes of another graph.
    Child(&'a D::Graph),
}

/// The driver's nodes of one command, which are added one behind the other.
struct Chain<'a, D: Driver> {
    graph: &'a Graph<D>,
    /// The nodes that the next node has to follow.
    after: Vec<D::Node>,
    /// The chain's last node so far.
    last: Option<D::Node>,
}

impl<D: Driver> Chain<'_, D> {
    fn add(&mut self, work: Work<'_, D>) -> Result<D::Node> {
        if let Work::Launch(_, launch) = &work {
            ensure!(
                !launch.cooperative && launch.cluster.is_none(),
                Unsupported,
                "a graph has no cooperative or cluster launches"
            );
        }
        let Graph { device, native, .. } = self.graph;
        let _call = SlowCall::begin(device, CallKind::BuildGraph);
        // SAFETY: the nodes in `after` are this graph's, and the graph keeps all that the work uses.
        let node = unsafe { device.driver.add_node(native, &self.after, work) }?;
        self.after = vec![node];
        self.last = Some(node);
        Ok(node)
    }

    fn add_body(&mut self, body: &Body<'_, '_, D>) -> Result<()> {
        match *body {
            Body::Nothing => Ok(()),
            Body::Job(job) => {
                let graph = self.graph;
                job.for_each_step(&graph.device.driver, |step| self.add(step).map(drop))
            }
            Body::Child(child) => self.add(Work::Graph(child)).map(drop),
        }
    }
}

/// The outcome of adding a command of which at least one node is in the driver's graph.
struct Appended {
    node: Node,
    /// An error if only a part of the command could be added.
    outcome: Result<()>,
}

impl<D: Driver> Graph<D> {
    /// Adds a kernel, copy, fill, prefetch or [`Command::nothing`] that follows `after`.
    ///
    /// The memory of a [`Span::raw`](crate::Span::raw) has to be valid for every launch. A whole
    /// launch waits for `events`, as they are when it is submitted. But an event that is the
    /// [`signal`](Self::signal) of a node of this graph is waited for as that node is.
    pub fn add(
        &self,
        command: Command<'_, D>,
        after: &[Node],
        events: &[&Event<D>],
    ) -> Result<Node> {
        let (job, uses) = self.prepare_node(&command)?;
        let body = job.as_ref().map_or(Body::Nothing, Body::Job);
        let appended = self.append(&body, uses, after, events)?;
        appended.outcome.map(|()| appended.node)
    }

    /// Adds all that another graph has, as one command that follows `after`. The child must not be
    /// finalized, and is used up.
    pub fn add_graph(&self, child: &Self, after: &[Node]) -> Result<Node> {
        self.context.check_same(&child.context, "the child graph")?;
        let is_other = !std::ptr::eq(self, child) && Arc::ptr_eq(&self.device, &child.device);
        ensure!(is_other, InvalidValue, "a child must be another graph of the same device");

        // The child is claimed first, so that no two graphs are ever locked at once.
        let (uses, events) = child.claim_as_child()?;
        let events: Vec<_> = events.iter().collect();
        match self.append(&Body::Child(&*child.native), uses, after, &events) {
            Ok(appended) => appended.outcome.map(|()| appended.node),
            Err(cause) => {
                child.state.lock().is_child = false;
                Err(cause)
            }
        }
    }

    /// Makes the graph refuse all use. Returns what its nodes use, and the events of other graphs and
    /// queues that they wait for.
    fn claim_as_child(&self) -> Result<(Uses<D>, Vec<Event<D>>)> {
        let mut state = self.state.lock();
        state.check_recording()?;
        state.is_child = true;

        let operation = Some(Operation::Native);
        let mut uses = Uses { operation, kept_alive: Vec::new(), buffers: BufferUses::new() };
        if let Some(timed) = &state.node_timing {
            uses.kept_alive.push(Arc::new(timed.markers.original_markers()));
        }
        let mut events = Vec::new();
        for node in &state.nodes {
            uses.kept_alive.extend_from_slice(&node.uses.kept_alive);
            uses.buffers.add_all(&node.uses.buffers);
            let outside =
                node.waits.iter().filter(|event| state.node_that_signals(event).is_none());
            events.extend(outside.map(Event::share));
        }
        Ok((uses, events))
    }

    /// Checks a command, and finds what the graph has to keep for it.
    pub(super) fn prepare_node<'a>(
        &'a self,
        command: &'a Command<'a, D>,
    ) -> Result<(Option<Job<'a, D>>, Uses<D>)> {
        let mut submit_context = SubmitContext::new(&self.context, &self.device);
        submit_context.kept_alive = Some(Vec::new());
        let prepared = command.prepare(&mut submit_context)?;
        ensure!(prepared.role == Role::Ordinary, InvalidValue, "a graph has no barriers or tags");
        let operation = match (&prepared.job, &self.device.observer) {
            (Some(Job::Prefetch { .. }), _) => None,
            (Some(job), Some(observer)) => Some(job.describe(observer.as_ref(), prepared.memories)),
            _ => None,
        };
        if let Some(Job::Launch(launch)) = &prepared.job {
            self.kernel_names.add(launch.kernel_name());
        }
        let kept_alive = submit_context.kept_alive.unwrap_or_default();
        Ok((prepared.job, Uses { operation, kept_alive, buffers: submit_context.buffers }))
    }

    /// Adds the driver's nodes of one command. After an error, none of its work is in the graph.
    fn append(
        &self,
        body: &Body<'_, '_, D>,
        uses: Uses<D>,
        after: &[Node],
        events: &[&Event<D>],
    ) -> Result<Appended> {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        state.check_recording()?;
        let mut chain = Chain { graph: self, after: Vec::new(), last: None };
        let mut timed_predecessors = Vec::new();
        for predecessor in self.predecessors(state, after, events) {
            let predecessor = state.node(predecessor)?;
            chain.after.push(predecessor.last);
            timed_predecessors.push(predecessor.timed_index);
        }

        let mut timed = None;
        if let (Some(node_timing), Some(operation)) = (&mut state.node_timing, uses.operation) {
            let markers = &mut node_timing.markers;
            let start =
                markers.begin_timed_node(&self.native, &mut chain.after, &timed_predecessors)?;
            timed = Some((node_timing, operation, start));
        }

        // If only a part of the command gets into the driver's graph, the command is recorded all the
        // same, so that the graph keeps what that part uses.
        let outcome = chain.add_body(body);
        let last_work = match chain.last {
            Some(last) => last,
            None => outcome.clone().and_then(|()| chain.add(Work::Nothing))?,
        };

        let mut last = last_work;
        let mut timed_index = None;
        if let Some((node_timing, operation, start)) = timed {
            let content = if let Body::Job(job) = body { job.content() } else { Content::Other };
            // The work is in the graph by now, and a caller that was told of a failure would add it
            // again. So a command whose end marker cannot be added only goes without times.
            let ended = node_timing.markers.end_timed_node(&self.native, start, last_work, content);
            if let Ok((end_marker, number)) = ended {
                Arc::make_mut(&mut node_timing.operations).push(operation);
                last = end_marker;
                timed_index = Some(number);
            }
        }

        let node = Node(state.nodes.len() as u32);
        let kernel = matches!(body, Body::Job(Job::Launch(_))).then_some(last_work);
        let waits = events.iter().map(|event| event.share()).collect();
        state.nodes.push(RecordedNode { last, kernel, timed_index, uses, waits, signal: None });
        state.note_needs(node);
        self.node_count.store(state.nodes.len(), Relaxed);
        Ok(Appended { node, outcome })
    }

    /// The nodes that a new node follows, each once.
    fn predecessors(&self, state: &State<D>, after: &[Node], events: &[&Event<D>]) -> Vec<Node> {
        if self.in_order {
            let previous = (state.nodes.len() as u32).checked_sub(1);
            return previous.map(Node).into_iter().collect();
        }
        let mut nodes = after.to_vec();
        nodes.extend(events.iter().filter_map(|event| state.node_that_signals(event)));
        nodes.sort_unstable_by_key(|node| node.0);
        nodes.dedup();
        nodes
    }
}
