//! The faults of HIP's graphs.

use std::ptr::null_mut;

use urtick_driver::vendor::Placement;
use urtick_driver::{Address, Result, Rows, call, ensure, fetch};

use crate::api::Api;
use crate::memory;
use crate::sys::*;

/// The runtime has to wait for an executable's launches before it updates a node.
///
/// - **Function:** `hipGraphExecKernelNodeSetParams`.
/// - **Fault:** HIP does not promise that a pending launch keeps its arguments.
/// - **When:** a launch of the executable has not finished.
pub(crate) const UPDATES_IN_FLIGHT: bool = false;

/// Refuses a copy of several rows that a graph's node would get wrong.
///
/// - **Function:** `hipGraphAddMemcpyNode`.
/// - **Fault:** the node ignores the pitches.
/// - **When:** both sides are pageable host memory. In the source of 6.2.2.
pub(crate) fn check_pitched_copy_node(api: &Api, rows: &Rows) -> Result<()> {
    let is_pageable = |address: Address| {
        let attributes = memory::pointer_attributes(api, address);
        attributes.is_ok_and(|attributes| attributes.type_ == hipMemoryTypeUnregistered)
    };
    ensure!(
        !(is_pageable(rows.to) && is_pageable(rows.from)),
        Unsupported,
        "on HIP a graph cannot copy rows from pageable memory to pageable memory"
    );
    Ok(())
}

/// Puts an empty node behind each of the branches that a new node is to join, and gives those nodes.
/// An empty node ends its stream's batch, so that the branch's activity records come with the launch.
///
/// - **Function:** `hipGraphLaunch`.
/// - **Fault:** a branch runs on a stream of HIP's own, and nothing ends the batch there. Its records
///   come only when the executable is destroyed, or the device is synchronised.
/// - **When:** the branch is joined before the graph's end. Seen in 6.3.3.
///
/// # Safety
/// The graph and its nodes `branches` are live.
pub(crate) unsafe fn end_branches(
    api: &Api,
    graph: hipGraph_t,
    branches: &[hipGraphNode_t],
) -> Result<Vec<hipGraphNode_t>> {
    // SAFETY: the caller promises a live graph and nodes.
    let end =
        |branch: &hipGraphNode_t| unsafe { fetch!(api, hipGraphAddEmptyNode(graph, branch, 1)) };
    branches.iter().map(end).collect()
}

/// Adds a child graph behind an empty node that joins its predecessors. An empty child is left out,
/// and the joining node stands for it.
///
/// - **Function:** `hipGraphAddChildGraphNode`.
/// - **Fault:** the child waits for only one branch before it, and HIP crashes on an empty child.
/// - **When:** the node has several predecessors, or the child has no nodes. In the source of 6.2.2.
///
/// # Safety
/// The placement's graph and nodes, and the child, are live.
pub(crate) unsafe fn add_child_graph(
    api: &Api,
    placement: Placement<hipGraph_t, hipGraphNode_t>,
    child: hipGraph_t,
) -> Result<hipGraphNode_t> {
    let Placement { graph, after, count } = placement;
    // SAFETY: the caller promises a live graph and nodes.
    let join = unsafe { fetch!(api, hipGraphAddEmptyNode(graph, after, count)) }?;

    let mut child_nodes = 0;
    // SAFETY: the caller promises a live child. Given no array, HIP only writes the count.
    unsafe { call!(api, hipGraphGetNodes(child, null_mut(), &mut child_nodes)) }?;
    if child_nodes == 0 {
        return Ok(join);
    }
    // SAFETY: the caller promises that both graphs are live, and `join` is one node of the parent.
    unsafe { fetch!(api, hipGraphAddChildGraphNode(graph, &join, 1, child)) }
}
