//! Where CUDA's driver does not do the obvious thing: each function, its fault, and when it shows.

use std::ptr::{null, null_mut};

use urtick_driver::vendor::{Owned, Placement};
use urtick_driver::{Result, Rows, call, fetch};

use crate::api::Api;
use crate::context::Context;
use crate::sys::*;

/// `compute-sanitizer` 12.9 and 13.2 set this for the program that they start.
pub(crate) const SANITIZER_VARIABLE: &str = "NV_SANITIZER_INJECTION_PORT_BASE";

/// How much to prefetch from the address that a `CUevent` is.
///
/// - **Function:** `cuEventRecord`.
/// - **Fault:** the call misses the cache on the driver's record of the event, which the handle
///   points to. Prefetching this much took 0.2 µs off a launch, on an H100's host.
/// - **When:** another thread has read the event since this thread last used it.
pub(crate) const EVENT_RECORD_BYTES: usize = 512;

/// The faster of the driver's two functions for the time between events.
///
/// - **Function:** `cuEventElapsedTime`.
/// - **Fault:** the call also looks for faults of pending work, which takes 3 µs on an H200.
///   `cuEventElapsedTime_v2` does not, and takes 0.2 µs.
/// - **When:** the GPU is busy. Drivers before CUDA 12.8 have only the slow function.
pub(crate) fn elapsed_time_function(
    api: &Api,
) -> unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult {
    api.cuEventElapsedTime_v2.unwrap_or(api.cuEventElapsedTime)
}

/// The copy as a graph's node has to be given it: with pitches of zero if it is a single row.
///
/// - **Function:** `cuGraphAddMemcpyNode`.
/// - **Fault:** a pitch has an upper limit that the width of a row does not have.
/// - **When:** a large contiguous copy is given as one row, whose pitch is its width.
pub(crate) fn without_needless_pitches(rows: Rows) -> Rows {
    if rows.height == 1 { Rows { to_pitch: 0, from_pitch: 0, ..rows } } else { rows }
}

/// Adds a child graph as one node: a copy of the child if possible, or else the child itself, which
/// the parent then owns.
///
/// - **Function:** `cuGraphAddChildGraphNode`.
/// - **Fault:** the call copies the child, and fails if that cannot be copied.
/// - **When:** the child allocates memory or has conditional nodes. From CUDA 12.9 on,
///   `cuGraphAddNode_v2` can move such a child.
///
/// # Safety
/// The placement's graph and nodes are live, and their context is current.
pub(crate) unsafe fn add_child_graph(
    api: &Api,
    placement: Placement<CUgraph, CUgraphNode>,
    child: &Owned<CUgraph_st, Context>,
) -> Result<CUgraphNode> {
    let Placement { graph, after, count } = placement;
    // SAFETY: the caller promises a live graph and nodes, and `child` keeps the child live.
    let copied = unsafe { fetch!(api, cuGraphAddChildGraphNode(graph, after, count, child.raw())) };
    let Err(cannot_copy) = copied else { return copied };

    let mut parameters =
        CUgraphNodeParams { type_: CU_GRAPH_NODE_TYPE_GRAPH, ..Default::default() };
    parameters.__bindgen_anon_1.graph.graph = child.raw();
    parameters.__bindgen_anon_1.graph.ownership = CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE;
    let mut node = null_mut();
    // SAFETY: the graph, its nodes and the child are live. If the parent takes the child over,
    // `child` gives up destroying it below.
    let moved = unsafe {
        call!(api, cuGraphAddNode_v2?(&mut node, graph, after, null(), count, &mut parameters))
    };
    if moved.is_err() {
        // The first error names the cause. The second may only say that the driver is old.
        return Err(cannot_copy);
    }
    child.give_up();
    Ok(node)
}

/// The size of each of a kernel's parameters, if the driver can tell.
///
/// - **Function:** `cuFuncGetParamInfo`.
/// - **Fault:** the call describes one parameter, and does not say how many there are. The count is
///   the first index that it refuses with `CUDA_ERROR_INVALID_VALUE`.
/// - **When:** always. Drivers before CUDA 12.4 lack the function.
///
/// `compute-sanitizer` would report that refusal as an error of the application's, once for each
/// kernel. So under it the driver is not asked.
///
/// # Safety
/// `function` is a live kernel of the current context.
pub(crate) unsafe fn parameter_sizes(api: &Api, function: CUfunction) -> Option<Vec<usize>> {
    if std::env::var_os(SANITIZER_VARIABLE).is_some() {
        return None;
    }
    let get_param_info = api.cuFuncGetParamInfo?;
    let mut sizes = Vec::new();
    loop {
        let mut offset = 0;
        let mut size = 0;
        // SAFETY: the caller promises a live kernel, and both outputs are valid places to write to.
        match unsafe { get_param_info(function, sizes.len(), &mut offset, &mut size) } {
            CUDA_SUCCESS => sizes.push(size),
            CUDA_ERROR_INVALID_VALUE => return Some(sizes),
            _ => return None,
        }
    }
}
