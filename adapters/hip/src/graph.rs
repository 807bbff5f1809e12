//! Graphs.

use std::ptr::{null, null_mut};

use urtick_driver::vendor::Owned;
use urtick_driver::{Address, Fill, Graphs, Launch, Result, Rows, Work, call, ensure, fetch};

use crate::context::Context;
use crate::sys::*;
use crate::{HipDriver, memory};

fn kernel_node(function: Address, launch: &Launch<'_>) -> hipKernelNodeParams {
    let dimensions = |[x, y, z]: [u32; 3]| dim3 { x, y, z };
    hipKernelNodeParams {
        func: function.as_ptr(),
        gridDim: dimensions(launch.groups),
        blockDim: dimensions(launch.group_shape),
        sharedMemBytes: launch.local_memory,
        kernelParams: launch.arguments.as_ptr().cast_mut().cast(),
        extra: null_mut(),
    }
}

fn rows_node(Rows { to, to_pitch, from, from_pitch, width, height }: Rows) -> hipMemcpy3DParms {
    let pitched = |first: Address, pitch| hipPitchedPtr {
        ptr: first.as_ptr(),
        pitch,
        xsize: width,
        ysize: height,
    };
    hipMemcpy3DParms {
        srcPtr: pitched(from, from_pitch),
        dstPtr: pitched(to, to_pitch),
        extent: hipExtent { width, height, depth: 1 },
        kind: hipMemcpyDefault,
        ..Default::default()
    }
}

fn fill_node(Fill { to, word, stride, count: width }: Fill) -> hipMemsetParams {
    let (dst, pitch, value) = (to.as_ptr(), stride * width, word.value());
    hipMemsetParams { dst, pitch, value, elementSize: word.size() as u32, width, height: 1 }
}

impl Graphs for HipDriver {
    /// HIP does not promise that a pending launch keeps its arguments.
    const UPDATES_IN_FLIGHT: bool = false;

    type Graph = Owned<ihipGraph, Context>;
    type Node = Address;
    type Executable = Owned<hipGraphExec, Context>;

    fn create_graph(&self) -> Result<Self::Graph> {
        // SAFETY: the graph is new, and `hipGraphDestroy` is its destructor.
        self.with(|api| unsafe {
            Ok(Owned::new(&self.context, fetch!(api, hipGraphCreate(0))?, api.hipGraphDestroy))
        })
    }

    unsafe fn add_node(
        &self,
        graph: &Self::Graph,
        after: &[Address],
        work: Work<'_, Self>,
    ) -> Result<Address> {
        let nodes: Vec<_> = after.iter().map(|node| node.as_ptr()).collect();
        let (graph, count) = (graph.raw(), nodes.len());
        let after = if count == 0 { null() } else { nodes.as_ptr() };
        // SAFETY: the nodes are the graph's, and the caller answers for the work, which is copied.
        let node = self.with(|api| unsafe {
            match work {
                Work::Nothing => fetch!(api, hipGraphAddEmptyNode(graph, after, count)),
                Work::Marker(marker) => {
                    fetch!(api, hipGraphAddEventRecordNode(graph, after, count, marker.raw()))
                }
                Work::Copy(Rows { to, from, width, height: 1, .. }) => {
                    let (to, from) = (to.as_ptr(), from.as_ptr());
                    fetch!(
                        api,
                        hipGraphAddMemcpyNode1D(
                            graph,
                            after,
                            count,
                            to,
                            from,
                            width,
                            hipMemcpyDefault
                        )
                    )
                }
                Work::Copy(rows) => {
                    // Such a node ignores the pitches (6.2.2's source).
                    let is_pageable = |it| {
                        memory::attributes(api, it)
                            .is_ok_and(|it| it.type_ == hipMemoryTypeUnregistered)
                    };
                    ensure!(
                        !(is_pageable(rows.to) && is_pageable(rows.from)),
                        Unsupported,
                        "on HIP a graph cannot copy rows from pageable memory to pageable memory"
                    );
                    fetch!(api, hipGraphAddMemcpyNode(graph, after, count, &rows_node(rows)))
                }
                Work::Fill(fill) => {
                    fetch!(api, hipGraphAddMemsetNode(graph, after, count, &fill_node(fill)))
                }
                Work::Launch(&function, launch) => fetch!(
                    api,
                    hipGraphAddKernelNode(graph, after, count, &kernel_node(function, &launch))
                ),
                // HIP lets a child wait for only one branch, and crashes on an empty one (6.2.2's source).
                Work::Graph(child) => {
                    let (joined, mut size) =
                        (fetch!(api, hipGraphAddEmptyNode(graph, after, count))?, 0);
                    call!(api, hipGraphGetNodes(child.raw(), null_mut(), &mut size))?;
                    if size == 0 {
                        Ok(joined)
                    } else {
                        fetch!(api, hipGraphAddChildGraphNode(graph, &joined, 1, child.raw()))
                    }
                }
            }
        });
        node.map(|node| Address::of(node))
    }

    fn instantiate(&self, graph: &Self::Graph) -> Result<Self::Executable> {
        // SAFETY: the graph is live. The result is new, and `hipGraphExecDestroy` is its destructor.
        self.with(|api| unsafe {
            let raw = fetch!(api, hipGraphInstantiateWithFlags(graph.raw(), 0))?;
            Ok(Owned::new(&self.context, raw, api.hipGraphExecDestroy))
        })
    }

    unsafe fn update_node(
        &self,
        executable: &Self::Executable,
        node: Address,
        function: &Self::Function,
        launch: &Launch<'_>,
    ) -> Result<()> {
        // SAFETY: the node is the executable's, and the caller answers for the kernel.
        self.with(|api| unsafe {
            let launch = kernel_node(*function, launch);
            call!(api, hipGraphExecKernelNodeSetParams(executable.raw(), node.as_ptr(), &launch))
        })
    }

    unsafe fn update_marker(
        &self,
        executable: &Self::Executable,
        node: Address,
        marker: &Self::Marker,
    ) -> Result<()> {
        // SAFETY: the node is the executable's, and the caller keeps the event.
        self.with(|api| unsafe {
            call!(
                api,
                hipGraphExecEventRecordNodeSetEvent(executable.raw(), node.as_ptr(), marker.raw())
            )
        })
    }

    unsafe fn launch_graph(
        &self,
        stream: &Self::Stream,
        executable: &Self::Executable,
    ) -> Result<()> {
        // SAFETY: both are live, and the caller answers for the work.
        self.with(|api| unsafe { call!(api, hipGraphLaunch(executable.raw(), stream.for_work())) })
    }
}
