//! Graphs that are captured from queues: SYCL's native recording.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rt::Capture;

use super::context::Context;
use super::enqueue::{EnqueueEvents, Submission};
use super::interop::NeedsNativeHandles;
use super::prelude::*;
use super::queue::Queue;
use crate::callback::{Deleters, PlainCallback};

/// A capture, which is empty, under way or ended.
pub(crate) struct Graph<D: Driver> {
    capture: Mutex<Capture<D>>,
    context: Shared<Context<D>>,
    /// This field comes last, so that the deleters run when the rest is gone.
    deleters: Deleters,
}
object!(Graph, ur_exp_graph_handle_t_, UR_RESULT_ERROR_INVALID_GRAPH);

/// An ended capture that is ready to launch.
pub(crate) struct ExecutableGraph<D: Driver> {
    inner: rt::Graph<D>,
    /// Keeps the graph's deleters from running while its work can still be launched.
    _graph: Shared<Graph<D>>,
}
object!(ExecutableGraph, ur_exp_executable_graph_handle_t_, UR_RESULT_ERROR_INVALID_GRAPH);

/// A context's graphs, by the ids of their captures.
pub(crate) struct Graphs<D: Driver>(Mutex<BTreeMap<u64, Weak<Handle<Graph<D>>>>>);

impl<D: Driver> Graphs<D> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }
}

impl<D: Driver> Graph<D> {
    fn new(context: &Shared<Context<D>>) -> Shared<Self> {
        let capture = Capture::new(&context.inner);
        let id = capture.id();
        let graph = Handle::new(Self {
            capture: Mutex::new(capture),
            context: Arc::clone(context),
            deleters: Deleters::new("a graph's destruction callback"),
        });
        context.graphs.0.lock().insert(id, Arc::downgrade(&graph));
        graph
    }

    /// The graph that a queue is being captured into.
    fn capturing(queue: &Queue<D>) -> Result<Shared<Self>> {
        let find = |id| queue.context.graphs.0.lock().get(&id)?.upgrade();
        queue.inner.capture_id().and_then(find).ok_or_else(|| {
            rt::Error::new(rt::ErrorKind::NotCapturing, "the queue is not being captured").into()
        })
    }
}

impl<D: Driver> Drop for Graph<D> {
    fn drop(&mut self) {
        self.context.graphs.0.lock().remove(&self.capture.get_mut().id());
    }
}

/// UR's suite expects this code for a graph that is wrongly empty, or wrongly not.
fn as_invalid_argument(cause: rt::Error) -> Failure {
    Failure::from(cause)
        .replace_code(UR_RESULT_ERROR_INVALID_VALUE, UR_RESULT_ERROR_INVALID_ARGUMENT)
}

// A back end without native handles has no stream capture either.
impl<D: Driver> Api<D> {
    pub fn urGraphCreateExp(
        _: NeedsNativeHandles<D>,
        context: Borrowed<Context<D>>,
        out: Out<ur_exp_graph_handle_t>,
    ) -> Result {
        out.put(Graph::new(&context).into_raw());
        Ok(())
    }

    /// A capture into the graph that is under way ends, and its work is lost.
    pub fn urGraphDestroyExp(_: NeedsNativeHandles<D>, graph: Released<Graph<D>>) -> Result {
        graph.release();
        Ok(())
    }

    pub fn urQueueBeginGraphCaptureExp(
        _: NeedsNativeHandles<D>,
        queue: Borrowed<Queue<D>>,
    ) -> Result {
        let graph = Graph::new(&queue.context);
        graph.capture.lock().begin(&queue.inner)?;
        let abandoned = queue.own_graph.lock().replace(graph);
        drop(abandoned);
        Ok(())
    }

    pub fn urQueueBeginCaptureIntoGraphExp(
        _: NeedsNativeHandles<D>,
        queue: Borrowed<Queue<D>>,
        graph: Borrowed<Graph<D>>,
    ) -> Result {
        graph.capture.lock().begin(&queue.inner).map_err(as_invalid_argument)
    }

    pub fn urQueueEndGraphCaptureExp(
        _: NeedsNativeHandles<D>,
        queue: Borrowed<Queue<D>>,
        out: Out<ur_exp_graph_handle_t>,
    ) -> Result {
        let graph = Graph::capturing(&queue)?;
        graph.capture.lock().end(&queue.inner)?;
        // The application has a reference already, unless the queue has made the graph.
        let own_graph = queue.own_graph.lock().take_if(|own| Arc::ptr_eq(own, &graph));
        out.put(own_graph.map_or(graph.as_raw(), Handle::into_raw));
        Ok(())
    }

    /// libsycl asks this on any back end. A capture that the application has begun through the
    /// vendor's API does not count, because it has no graph of UR's.
    pub fn urQueueIsGraphCaptureEnabledExp(queue: Borrowed<Queue<D>>, out: Out<bool>) -> Result {
        out.put(queue.inner.capture_id().is_some());
        Ok(())
    }

    pub fn urQueueGetGraphExp(
        _: NeedsNativeHandles<D>,
        queue: Borrowed<Queue<D>>,
        out: Out<ur_exp_graph_handle_t>,
    ) -> Result {
        out.put(std::ptr::null_mut());
        let graph = Graph::capturing(&queue)
            .map_err(|failure| failure.with_code(UR_RESULT_ERROR_INVALID_OPERATION))?;
        out.put(graph.as_raw());
        Ok(())
    }

    pub fn urGraphIsEmptyExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        out: Out<bool>,
    ) -> Result {
        out.put(graph.capture.lock().is_empty());
        Ok(())
    }

    pub fn urGraphGetIdExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        out: Out<u64>,
    ) -> Result {
        out.put(graph.capture.lock().id());
        Ok(())
    }

    pub fn urGraphSetDestructionCallbackExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        callback: PlainCallback,
    ) -> Result {
        graph.deleters.add(callback);
        Ok(())
    }

    pub fn urGraphDumpContentsExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        path: &CStr,
    ) -> Result {
        let written = graph.capture.lock().write_dot(Path::new(OsStr::from_bytes(path.to_bytes())));
        // UR has no code for a file that cannot be written, and its suite expects this one.
        written.map_err(|cause| {
            Failure::from(cause)
                .replace_code(UR_RESULT_ERROR_INVALID_VALUE, UR_RESULT_ERROR_UNKNOWN)
        })
    }

    /// The driver makes its graph when the capture ends. Until then there is no handle.
    pub fn urGraphGetNativeHandleExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        out: Out<usize>,
    ) -> Result {
        let native = graph.capture.lock().native();
        let no_handle = |cause| Failure::from(cause).with_code(UR_RESULT_ERROR_UNSUPPORTED_FEATURE);
        out.put(native.map_err(no_handle)?);
        Ok(())
    }

    pub fn urGraphInstantiateGraphExp(
        _: NeedsNativeHandles<D>,
        graph: Borrowed<Graph<D>>,
        out: Out<ur_exp_executable_graph_handle_t>,
    ) -> Result {
        let inner = graph.capture.lock().instantiate().map_err(as_invalid_argument)?;
        out.put(Handle::create(ExecutableGraph { inner, _graph: graph.to_shared() }));
        Ok(())
    }

    /// Waits for the executable's last launch.
    pub fn urGraphExecutableGraphDestroyExp(
        _: NeedsNativeHandles<D>,
        executable: Released<ExecutableGraph<D>>,
    ) -> Result {
        executable.release();
        Ok(())
    }

    pub fn urGraphExecutableGraphGetNativeHandleExp(
        _: NeedsNativeHandles<D>,
        executable: Borrowed<ExecutableGraph<D>>,
        out: Out<usize>,
    ) -> Result {
        out.put(executable.inner.native_executable()?);
        Ok(())
    }

    pub fn urEnqueueGraphExp(
        _: NeedsNativeHandles<D>,
        submission: Submission<D>,
        executable: Borrowed<ExecutableGraph<D>>,
        events: EnqueueEvents<D>,
    ) -> Result {
        submission.enqueue(UR_COMMAND_ENQUEUE_GRAPH_EXP, Command::graph(&executable.inner), events)
    }
}
