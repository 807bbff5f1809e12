//! Divides the slices of one label, or the instances of one range, among the places that they came from.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::read::{Site, SiteId, Sites};

/// The slices of one label that were submitted from one place, or the instances of one range that
/// were begun there.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchSite {
    /// The place.
    #[serde(flatten)]
    pub site: Site,
    /// The number of slices or instances.
    pub count: u64,
    /// The sum of their durations.
    pub total_ns: u64,
}

#[derive(Default)]
struct Totals {
    count: u64,
    nanos: u64,
}

/// Running totals for each site.
#[derive(Default)]
pub(super) struct SiteTally(BTreeMap<SiteId, Totals>);

impl SiteTally {
    pub fn add(&mut self, site: Option<SiteId>, nanos: u64) {
        if let Some(site) = site {
            let totals = self.0.entry(site).or_default();
            totals.count += 1;
            totals.nanos = totals.nanos.saturating_add(nanos);
        }
    }

    /// The sites, by falling time.
    pub fn lines(&self, sites: &Sites) -> Vec<LaunchSite> {
        let mut lines = Vec::new();
        for (&id, totals) in &self.0 {
            let site = sites.get(id).clone();
            lines.push(LaunchSite { site, count: totals.count, total_ns: totals.nanos });
        }
        lines.sort_by_key(|line| Reverse(line.total_ns));
        lines
    }
}

/// The sites of the commands that a finding is about.
#[derive(Default)]
pub(super) struct FindingSites {
    tally: SiteTally,
    /// The commands, with those whose site is not known.
    count: u64,
}

impl FindingSites {
    /// Adds a command that cost `nanos`.
    pub fn add(&mut self, site: Option<SiteId>, nanos: u64) {
        self.tally.add(site, nanos);
        self.count += 1;
    }

    /// The site that cost the most, as [`place`] writes it.
    pub fn place(&self, sites: &Sites) -> Option<String> {
        place(&self.tally.lines(sites), 0, self.count)
    }
}

/// One of `sites` as text, with how many others there are, and whether any of `count` slices or
/// instances has no site. The text is safe to print.
pub(super) fn place(sites: &[LaunchSite], shown: usize, count: u64) -> Option<String> {
    let site = &sites.get(shown)?.site;
    let known: u64 = sites.iter().map(|site| site.count).sum();
    Some(match (sites.len() - 1, known < count) {
        (0, false) => site.to_string(),
        (0, true) => format!("{site} +?"),
        (others, false) => format!("{site} +{others}"),
        (others, true) => format!("{site} +{others}?"),
    })
}
