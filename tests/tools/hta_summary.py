"""Prints what Holistic Trace Analysis makes of a folder of Kineto traces, as JSON."""

import json
import sys
from typing import Any

from hta.trace_analysis import TraceAnalysis


def summarise(folder: str) -> dict[str, Any]:
    analysis = TraceAnalysis(trace_dir=folder)
    ranks = sorted(analysis.t.traces)
    _, kernels = analysis.get_gpu_kernel_breakdown(
        visualize=False, duration_ratio=1.0, include_memory_kernels=True
    )
    launches = analysis.get_cuda_kernel_launch_stats(ranks=ranks, visualize=False)
    rates = analysis.get_memory_bw_summary(ranks=ranks)
    tables = {
        "kernels": kernels,
        "temporal": analysis.get_temporal_breakdown(visualize=False),
        "launches": launches[0],
        "bandwidth": rates["memory_bw_gbps"].reset_index(),
    }
    summary = {
        name: json.loads(table.to_json(orient="records"))
        for name, table in tables.items()
    }
    return {"ranks": ranks, **summary}


if __name__ == "__main__":
    print(json.dumps(summarise(sys.argv[1])))
