//! Finds builds that take so long that the driver must have compiled the program.

use super::findings::TimelineTarget;
use super::history::History;
use super::wall::Part;
use super::{FullFinding, FullProcess, time};
use crate::fact::CallKind;
use crate::read::{FullItem, Labels, Span};

/// A build that takes less than this only loads code, or finds it in the driver's cache.
const MIN_COMPILING_NS: u64 = 50_000_000;
/// What loading a program is taken to cost when nothing has to be compiled.
const LOADING_NS: u64 = 10_000_000;

pub(super) const COMPILE_AHEAD: &str = "Compile for this GPU, with -Xsycl-target-backend \
    --cuda-gpu-arch=sm_NN, or let the driver keep its cache (CUDA_CACHE_PATH, CUDA_CACHE_DISABLE).";
/// Only NVIDIA's driver compiles. A slow build elsewhere is the loading of much code.
const LOAD_LESS: &str = "Load only the kernels that run, with -fsycl-device-code-split=per_kernel.";

/// A run's longest build, which is placed by the first kernel that was launched after it.
struct LongestBuild {
    nanos: u64,
    kernel: String,
    place: String,
}

/// The slow builds of a run.
#[derive(Default)]
pub(super) struct SlowBuilds {
    count: u64,
    total_ns: u64,
    saving_ns: u64,
    is_on_cuda: bool,
    longest: Option<LongestBuild>,
    /// The current file's longest build, and what all of its slow builds could save.
    longest_in_file: Option<Span>,
    saving_in_file_ns: u64,
}

impl SlowBuilds {
    pub fn add(&mut self, item: &FullItem<'_>) {
        let FullItem::AdapterCall { span, kind: CallKind::Build | CallKind::LoadKernel, .. } =
            *item
        else {
            return;
        };
        if span.length() < MIN_COMPILING_NS {
            return;
        }
        self.count += 1;
        self.total_ns = self.total_ns.saturating_add(span.length());
        self.saving_in_file_ns = self.saving_in_file_ns.saturating_add(span.length() - LOADING_NS);
        if self.longest_in_file.is_none_or(|longest| span.length() > longest.length()) {
            self.longest_in_file = Some(span);
        }
    }

    pub fn end_file(&mut self, process: &FullProcess, history: &History, labels: &Labels) {
        let saving_ns = std::mem::take(&mut self.saving_in_file_ns);
        let Some(build) = self.longest_in_file.take() else {
            return;
        };
        // Threads may have built at once, or while a device was busy.
        let saving_ns = saving_ns.min(process.wall_part(Part::Building)).min(process.slack_ns());
        self.saving_ns = self.saving_ns.saturating_add(saving_ns);
        self.is_on_cuda |= process.summary.has_cuda_device();

        let executions = history.streams.iter().flat_map(|stream| &stream.executions);
        let later_kernels = executions.filter(|it| it.is_kernel && it.span.start >= build.end);
        if let Some(kernel) =
            later_kernels.min_by_key(|kernel| kernel.submitted.abs_diff(build.end))
            && self.longest.as_ref().is_none_or(|longest| build.length() > longest.nanos)
        {
            let name = labels.short_name(kernel.label).to_owned();
            let site = kernel.site.map(|site| labels.sites.get(site).to_string());
            let place = site.unwrap_or_else(|| name.clone());
            self.longest = Some(LongestBuild { nanos: build.length(), kernel: name, place });
        }
    }

    pub fn finding(self) -> FullFinding {
        let mut seen = match self.count {
            1 => format!("A build took {}", time(self.total_ns)),
            count => format!("{count} builds took {}", time(self.total_ns)),
        };
        if let Some(LongestBuild { kernel, .. }) = &self.longest {
            let which = if self.count == 1 { "" } else { " the longest" };
            seen += &format!(",{which} before the launch of {kernel}");
        }
        let (why, advice) = if self.is_on_cuda {
            (": the driver compiled PTX (JIT).", COMPILE_AHEAD)
        } else {
            (".", LOAD_LESS)
        };
        let place = self.longest.map(|longest| longest.place);
        FullFinding::new("jit", self.saving_ns, &(seen + why), advice)
            .at(place)
            .about(TimelineTarget::Builds(MIN_COMPILING_NS))
    }
}
