//! Graphs.

use std::ffi::CStr;
use std::ptr::null_mut;

use urtick_driver::vendor::{Owned, Placement};
use urtick_driver::{Address, Fill, Graphs, Launch, Result, Rows, Work, call, fetch};

use crate::context::Context;
use crate::sys::*;
use crate::{HipDriver, activity, quirks};

impl Graphs for HipDriver {
    const UPDATES_IN_FLIGHT: bool = quirks::UPDATES_IN_FLIGHT;

    type Graph = Owned<ihipGraph, Context>;
    /// A `hipGraphNode_t`, as an address so that it is `Send`.
    type Node = Address;
    type Executable = Owned<hipGraphExec, Context>;

    fn create_graph(&self) -> Result<Self::Graph> {
        // SAFETY: HIP only writes a graph handle.
        let raw = self.in_context(|api| unsafe { fetch!(api, hipGraphCreate(0)) })?;
        // SAFETY: the graph is new, and `hipGraphDestroy` is its destructor.
        Ok(unsafe { Owned::new(&self.context, raw, self.api().hipGraphDestroy) })
    }

    unsafe fn add_node(
        &self,
        graph: &Self::Graph,
        after: &[Address],
        work: Work<'_, Self>,
    ) -> Result<Address> {
        let mut predecessors: Vec<hipGraphNode_t> =
            after.iter().map(|node| node.as_ptr()).collect();
        if predecessors.len() > 1 && activity::is_recording(self.ordinal()) {
            // SAFETY: the caller promises nodes of this graph.
            predecessors = self.in_context(|api| unsafe {
                quirks::end_branches(api, graph.raw(), &predecessors)
            })?;
        }
        let placement = Placement::behind(graph.raw(), &predecessors);
        // SAFETY: the caller promises nodes of this graph, and work that is sound whenever the
        // graph is launched. `predecessors` outlives the call.
        let node = self.in_context(|_| unsafe { add_work(self, placement, work) })?;
        Ok(Address::of(node))
    }

    fn begin_capture(&self, stream: &Self::Stream) -> Result<()> {
        // SAFETY: `stream` keeps its handle live.
        self.in_context(|api| unsafe {
            call!(api, hipStreamBeginCapture(stream.raw(), hipStreamCaptureModeRelaxed))
        })
    }

    fn end_capture(&self, stream: &Self::Stream) -> Result<Self::Graph> {
        let mut raw = null_mut();
        // SAFETY: `stream` keeps its handle live, and HIP only writes a graph handle.
        self.in_context(|api| unsafe { call!(api, hipStreamEndCapture(stream.raw(), &mut raw)) })?;
        // SAFETY: the graph is new, and `hipGraphDestroy` is its destructor.
        Ok(unsafe { Owned::new(&self.context, raw, self.api().hipGraphDestroy) })
    }

    fn count_nodes(&self, graph: &Self::Graph) -> Result<usize> {
        let mut count = 0;
        // SAFETY: `graph` keeps its handle live. Given no array, HIP only writes the count.
        self.in_context(|api| unsafe {
            call!(api, hipGraphGetNodes(graph.raw(), null_mut(), &mut count))
        })?;
        Ok(count)
    }

    fn write_dot(&self, graph: &Self::Graph, path: &CStr) -> Result<()> {
        // SAFETY: `graph` keeps its handle live, and the path is a C string.
        self.in_context(|api| unsafe {
            call!(api, hipGraphDebugDotPrint(graph.raw(), path.as_ptr(), 0))
        })
    }

    fn instantiate(&self, graph: &Self::Graph) -> Result<Self::Executable> {
        // SAFETY: `graph` keeps its handle live, and HIP only writes another handle.
        let raw = self.in_context(|api| unsafe {
            fetch!(api, hipGraphInstantiateWithFlags(graph.raw(), 0))
        })?;
        // SAFETY: the executable is new, and `hipGraphExecDestroy` is its destructor.
        Ok(unsafe { Owned::new(&self.context, raw, self.api().hipGraphExecDestroy) })
    }

    unsafe fn update_node(
        &self,
        executable: &Self::Executable,
        node: Address,
        function: &Self::Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        let node = node.as_ptr();
        let parameters = kernel_node(*function, launch);
        // SAFETY: the caller promises a node of the executable's graph, and a kernel that is sound
        // whenever the executable is launched. HIP copies the arguments.
        self.in_context(|api| unsafe {
            call!(api, hipGraphExecKernelNodeSetParams(executable.raw(), node, &parameters))
        })
    }

    unsafe fn update_marker(
        &self,
        executable: &Self::Executable,
        node: Address,
        marker: &Self::Marker,
    ) -> Result<()> {
        let node = node.as_ptr();
        // SAFETY: the caller promises a node of the executable's graph, and keeps the event alive
        // for as long as it may be recorded.
        self.in_context(|api| unsafe {
            call!(api, hipGraphExecEventRecordNodeSetEvent(executable.raw(), node, marker.raw()))
        })
    }

    unsafe fn launch_graph(
        &self,
        stream: &Self::Stream,
        executable: &Self::Executable,
    ) -> Result<()> {
        // SAFETY: the executable and the stream are live, and the caller keeps all that the nodes
        // use valid until the launch is done.
        self.in_context(|api| unsafe {
            call!(api, hipGraphLaunch(executable.raw(), stream.raw_for_work()))
        })
    }
}

/// Adds the node for one piece of work.
///
/// # Safety
/// The placement's graph and nodes are live. The work is sound whenever the graph is launched.
unsafe fn add_work(
    driver: &HipDriver,
    placement: Placement<hipGraph_t, hipGraphNode_t>,
    work: Work<'_, HipDriver>,
) -> Result<hipGraphNode_t> {
    let api = driver.api();
    let Placement { graph, after, count } = placement;
    // SAFETY: the caller promises a live graph and nodes, and sound work. HIP copies each node's
    // parameters, and a kernel's arguments, before it returns.
    unsafe {
        match work {
            Work::Nothing => fetch!(api, hipGraphAddEmptyNode(graph, after, count)),
            Work::Marker(marker) => {
                fetch!(api, hipGraphAddEventRecordNode(graph, after, count, marker.raw()))
            }
            Work::Copy(row) if row.height == 1 => {
                let to = row.to.as_ptr();
                let from = row.from.as_ptr();
                let kind = hipMemcpyDefault;
                fetch!(api, hipGraphAddMemcpyNode1D(graph, after, count, to, from, row.width, kind))
            }
            Work::Copy(rows) => {
                quirks::check_pitched_copy_node(api, &rows)?;
                let parameters = pitched_copy_node(rows, quirks::pitched_copy_kind(driver, &rows)?);
                fetch!(api, hipGraphAddMemcpyNode(graph, after, count, &parameters))
            }
            Work::Fill(fill) => {
                fetch!(api, hipGraphAddMemsetNode(graph, after, count, &fill_node(fill)))
            }
            Work::Launch(function, launch) => {
                let parameters = kernel_node(*function, &launch);
                fetch!(api, hipGraphAddKernelNode(graph, after, count, &parameters))
            }
            Work::Graph(child) => quirks::add_child_graph(api, placement, child.raw()),
        }
    }
}

fn kernel_node(function: Address, launch: &Launch<'_>) -> hipKernelNodeParams {
    let dimensions = |[x, y, z]: [u32; 3]| dim3 { x, y, z };
    hipKernelNodeParams {
        func: function.as_ptr(),
        gridDim: dimensions(launch.groups),
        blockDim: dimensions(launch.group_shape),
        sharedMemBytes: launch.local_memory,
        kernelParams: launch.kernel_params(),
        extra: null_mut(),
    }
}

fn pitched_copy_node(rows: Rows, kind: hipMemcpyKind) -> hipMemcpy3DParms {
    let pitched = |first: Address, pitch| hipPitchedPtr {
        ptr: first.as_ptr(),
        pitch,
        xsize: rows.width,
        ysize: rows.height,
    };
    hipMemcpy3DParms {
        srcPtr: pitched(rows.from, rows.from_pitch),
        dstPtr: pitched(rows.to, rows.to_pitch),
        extent: hipExtent { width: rows.width, height: rows.height, depth: 1 },
        kind,
        ..Default::default()
    }
}

fn fill_node(fill: Fill) -> hipMemsetParams {
    let (width, height) = fill.width_and_height();
    hipMemsetParams {
        dst: fill.to.as_ptr(),
        value: fill.word.value(),
        elementSize: fill.word.size() as u32,
        pitch: fill.stride * width,
        width,
        height,
    }
}
