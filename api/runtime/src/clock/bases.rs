//! The base events that markers are measured from.
//!
//! Each has its place on the device's clock in whole nanoseconds, so no `f32` ever has to span
//! more than the distance to the nearest.

use super::DeviceTime;

/// At one for every 400 ms of activity, these reach back far beyond the keeper's patience.
const MAX_BASES: usize = 64;

pub(crate) struct Bases<M> {
    all: Vec<(M, DeviceTime)>,
    /// The one last used. Markers are mostly read in order, so it is mostly within reach.
    current: usize,
    moves: u64,
}

impl<M: Clone> Bases<M> {
    pub fn new() -> Self {
        Self { all: Vec::new(), current: 0, moves: 0 }
    }

    pub fn clear(&mut self) {
        (self.all, self.current) = (Vec::new(), 0);
    }

    pub fn moves(&self) -> u64 {
        self.moves
    }

    /// The base to try first. The first marker ever read defines the device's time zero.
    pub fn current_or_begin(&mut self, marker: &M) -> (M, DeviceTime) {
        if self.all.is_empty() {
            self.all.push((marker.clone(), DeviceTime(0)));
        }
        self.all[self.current].clone()
    }

    pub fn choose_nearest(&mut self, time: DeviceTime) -> (M, DeviceTime) {
        self.current = self.distances(time).min().map_or(0, |(_, index)| index);
        self.all[self.current].clone()
    }

    /// Adds a base, and returns the one that had to make room.
    pub fn add(&mut self, marker: M, time: DeviceTime) -> Option<M> {
        let farthest = self.distances(time).max().filter(|_| self.all.len() >= MAX_BASES);
        let evicted = farthest.map(|(_, index)| self.all.swap_remove(index).0);
        self.current = self.all.len();
        self.all.push((marker, time));
        self.moves += 1;
        evicted
    }

    fn distances(&self, time: DeviceTime) -> impl Iterator<Item = (u64, usize)> {
        self.all.iter().map(move |(_, at)| at.0.abs_diff(time.0)).zip(0..)
    }
}
