//! Chooses the site of each stack that began a range.
//!
//! Many programs begin all their ranges in one wrapper, whose line says nothing. So a range's site is
//! the innermost of the application's own frames that leads to ranges of only one name. If there is
//! none, as for a loop over a table of phases, it is the innermost of them all.

use rustc_hash::FxHashMap;

use crate::read::SiteId;

/// The names of the ranges that were begun through a stack or a site.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Begun {
    Nothing,
    Only(u16),
    Several,
}

impl Begun {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, begun) | (begun, Self::Nothing) => begun,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}

struct Stack {
    /// The sites of the application's own frames, the innermost first.
    sites: Vec<SiteId>,
    begun: Begun,
}

/// The stacks that began a file's ranges.
#[derive(Default)]
pub(super) struct Stacks(Vec<Stack>);

impl Stacks {
    /// Adds a stack, and returns its index.
    pub fn add(&mut self, sites: Vec<SiteId>) -> u32 {
        self.0.push(Stack { sites, begun: Begun::Nothing });
        self.0.len() as u32 - 1
    }

    /// Notes that a stack began a range of this name.
    pub fn note_range(&mut self, index: u32, name: u16) {
        let stack = &mut self.0[index as usize];
        stack.begun = stack.begun.and(Begun::Only(name));
    }

    /// The site of each stack, at the stack's index.
    pub fn into_sites(self) -> Vec<Option<SiteId>> {
        let mut begun_through = FxHashMap::<SiteId, Begun>::default();
        for stack in &self.0 {
            for &site in &stack.sites {
                let begun = begun_through.entry(site).or_insert(Begun::Nothing);
                *begun = begun.and(stack.begun);
            }
        }
        let site_of = |stack: &Stack| {
            let telling = stack.sites.iter().find(|site| begun_through[site] != Begun::Several);
            telling.or(stack.sites.first()).copied()
        };
        self.0.iter().map(site_of).collect()
    }
}
