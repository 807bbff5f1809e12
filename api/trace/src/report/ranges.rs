//! The report's table of the program's own phases: a tree with a line for each name in each parent.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::sites::{self, SiteTally};
use super::{LaunchSite, percentile};
use crate::range::{MAX_NAMES, Name, NameKind, OTHER_NAMES};
use crate::read::{RangeSlice, SiteId, Sites};

/// With this many lines, each further name in a parent goes to that parent's [`OTHER_NAMES`].
const MAX_LINES: usize = 5 * MAX_NAMES;
/// Stands for the id of [`OTHER_NAMES`] in the key of such a line.
const OTHER_NAMES_ID: u32 = u32::MAX;

/// All instances of one name that lie in the same ranges. All figures include the ranges inside.
///
/// A summary has only the ended instances' times on the host, so its other figures are `None`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RangeLine {
    /// The program's name for the range. It may hold any characters.
    pub name: String,
    /// The NVTX or ITT domain, if the range has one.
    pub domain: Option<String>,
    /// Whether the range is a phase or the label of a kernel.
    pub kind: NameKind,
    /// The index of the line of the enclosing range.
    pub parent: Option<usize>,
    /// How many ranges enclose this one.
    pub depth: u32,
    /// The number of instances.
    pub count: u64,
    /// How many of the instances never ended.
    pub unended_count: Option<u64>,
    /// The sum of the instances' times on the host, from beginning to end.
    pub host_ns: u64,
    /// The median of those times. For an even count, the lower of the middle two.
    pub median_ns: u64,
    /// The number of commands that were submitted within the instances. Batches are not counted.
    pub commands: Option<u64>,
    /// The device's time for those commands, whenever they ran.
    pub device_ns: Option<u64>,
    /// Whether `device_ns` includes a duration that is only an upper bound.
    pub device_is_upper_bound: bool,
    /// The places that began the instances, by falling time on the host.
    pub sites: Vec<LaunchSite>,
    /// The instance that took the most time, on the host or on the device. One that never ended is
    /// chosen only if none ended.
    pub slowest: SlowestRange,
    /// The index of each process that has instances, with its part of `host_ns`.
    #[serde(skip)]
    pub(super) host_ns_by_process: Vec<(usize, u64)>,
}

/// The slowest instance of a [`RangeLine`].
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SlowestRange {
    /// Counts the process's instances of the name, from 1.
    pub number: u64,
    /// The index of its process in the report.
    pub process: usize,
    /// When it began, counted from the report's origin.
    pub start_ns: u64,
    /// Its time on the host.
    pub host_ns: u64,
    /// The device's time for the commands that it submitted. A summary does not have it.
    pub device_ns: Option<u64>,
    /// The index in [`RangeLine::sites`] of the place that began it, if that is known.
    pub site: Option<usize>,
}

impl RangeLine {
    /// The name, after its domain if it has one. The text may hold any characters.
    pub fn title(&self) -> String {
        let domain = self.domain.clone().unwrap_or_default();
        Name { kind: self.kind, domain, text: self.name.clone() }.to_string()
    }

    /// Where the slowest instance was begun, such as `solver.cpp:12`, with `+2` if the range has two
    /// other places. This is safe to print.
    pub fn place(&self) -> Option<String> {
        sites::place(&self.sites, self.slowest.site?, self.count)
    }

    /// Whether the instances are known to have submitted any command.
    pub fn has_commands(&self) -> bool {
        self.commands.is_some_and(|count| count > 0)
    }

    /// The longer of the host's time and the device's, by which lines are ranked.
    pub fn weight_ns(&self) -> u64 {
        self.host_ns.max(self.device_ns.unwrap_or(0))
    }
}

impl SlowestRange {
    /// The longer of the host's time and the device's, by which the instance was chosen.
    pub fn weight_ns(&self) -> u64 {
        self.host_ns.max(self.device_ns.unwrap_or(0))
    }
}

/// A line that is still being counted. Its `parent` is an index into [`RangeTable::nodes`].
struct Node {
    line: RangeLine,
    slowest_has_ended: bool,
    slowest_site: Option<SiteId>,
    sites: SiteTally,
    host_times: Vec<u64>,
}

#[derive(Default)]
pub(super) struct RangeTable {
    nodes: Vec<Node>,
    /// The index of each node, by the index of its parent and by the id of its name.
    indices: FxHashMap<(Option<usize>, u32), usize>,
    /// The nodes of the latest range and of those around it, the outermost first.
    path: Vec<usize>,
}

impl RangeTable {
    /// Counts a range of the report's process at index `process`.
    pub fn add(&mut self, range: &RangeSlice<'_>, process: usize, origin_ns: u64) {
        let instance = SlowestRange {
            number: range.number,
            process,
            start_ns: range.span.start.saturating_sub(origin_ns),
            host_ns: range.span.length(),
            device_ns: Some(range.device_ns),
            site: None,
        };
        self.path.truncate(range.depth as usize);
        let index = self.node_for(range, instance);
        self.path.push(index);
        self.nodes[index].add(range, instance);
    }

    fn node_for(&mut self, range: &RangeSlice<'_>, instance: SlowestRange) -> usize {
        let parent = self.path.last().copied();
        if let Some(&index) = self.indices.get(&(parent, range.name_id)) {
            return index;
        }
        let (name_id, name) = if self.nodes.len() < MAX_LINES {
            (range.name_id, range.name.clone())
        } else {
            (OTHER_NAMES_ID, Name { text: OTHER_NAMES.into(), ..Name::default() })
        };
        *self.indices.entry((parent, name_id)).or_insert_with(|| {
            self.nodes.push(Node::new(name, parent, range, instance));
            self.nodes.len() - 1
        })
    }

    /// Lists each line before those inside it. Lines with one parent come by falling time.
    pub fn into_lines(mut self, sites: &Sites) -> Vec<RangeLine> {
        let mut by_weight: Vec<usize> = (0..self.nodes.len()).collect();
        by_weight.sort_by_key(|&index| Reverse(self.nodes[index].line.weight_ns()));
        let mut children = FxHashMap::<Option<usize>, Vec<usize>>::default();
        for index in by_weight {
            children.entry(self.nodes[index].line.parent).or_default().push(index);
        }

        let mut lines = Vec::new();
        // Each node that is still to be listed, with the index of its parent's line.
        let mut pending: Vec<(usize, Option<usize>)> = Vec::new();
        let roots = children.remove(&None).unwrap_or_default();
        pending.extend(roots.into_iter().rev().map(|root| (root, None)));
        while let Some((index, parent)) = pending.pop() {
            let inner = children.remove(&Some(index)).unwrap_or_default();
            pending.extend(inner.into_iter().rev().map(|child| (child, Some(lines.len()))));
            lines.push(RangeLine { parent, ..self.nodes[index].finish(sites) });
        }
        lines
    }
}

impl Node {
    fn new(
        name: Name,
        parent: Option<usize>,
        first: &RangeSlice<'_>,
        slowest: SlowestRange,
    ) -> Self {
        let line = RangeLine {
            name: name.text,
            domain: (!name.domain.is_empty()).then_some(name.domain),
            kind: name.kind,
            parent,
            depth: first.depth,
            count: 0,
            unended_count: Some(0),
            host_ns: 0,
            median_ns: 0,
            commands: Some(0),
            device_ns: Some(0),
            device_is_upper_bound: false,
            sites: Vec::new(),
            slowest,
            host_ns_by_process: Vec::new(),
        };
        Self {
            line,
            slowest_has_ended: first.has_ended,
            slowest_site: first.site,
            sites: SiteTally::default(),
            host_times: Vec::new(),
        }
    }

    fn add(&mut self, range: &RangeSlice<'_>, instance: SlowestRange) {
        let line = &mut self.line;
        line.count += 1;
        add_to(&mut line.unended_count, u64::from(!range.has_ended));
        line.host_ns = line.host_ns.saturating_add(instance.host_ns);
        add_to(&mut line.commands, range.commands);
        add_to(&mut line.device_ns, range.device_ns);
        line.device_is_upper_bound |= range.device_is_upper_bound;
        match line.host_ns_by_process.last_mut() {
            Some((process, nanos)) if *process == instance.process => {
                *nanos = nanos.saturating_add(instance.host_ns);
            }
            _ => line.host_ns_by_process.push((instance.process, instance.host_ns)),
        }
        self.host_times.push(instance.host_ns);
        self.sites.add(range.site, instance.host_ns);

        let to_beat = (self.slowest_has_ended, line.slowest.weight_ns());
        if (range.has_ended, instance.weight_ns()) > to_beat {
            line.slowest = instance;
            self.slowest_has_ended = range.has_ended;
            self.slowest_site = range.site;
        }
    }

    /// The line, with the figures that need all instances.
    fn finish(&mut self, all_sites: &Sites) -> RangeLine {
        let sites = self.sites.lines(all_sites);
        let of_slowest = self.slowest_site.map(|id| all_sites.get(id));
        let site = sites.iter().position(|line| Some(&line.site) == of_slowest);
        let slowest = SlowestRange { site, ..self.line.slowest };
        // A node has at least the instance that it was made for.
        let median_ns = percentile(&mut self.host_times, 50);
        RangeLine { median_ns, sites, slowest, ..self.line.clone() }
    }
}

fn add_to(total: &mut Option<u64>, more: u64) {
    *total = total.map(|known| known.saturating_add(more));
}
