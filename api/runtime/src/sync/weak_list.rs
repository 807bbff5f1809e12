//! A list of objects that does not keep them alive.

use std::sync::{Arc, Weak};

use super::{Mutex, Rank};

pub(crate) struct WeakList<T>(Mutex<Vec<Weak<T>>>);

impl<T> WeakList<T> {
    pub fn new() -> Self {
        Self(Mutex::new(Rank::Leaf, Vec::new()))
    }

    /// Adds an object. Dropped ones are swept out whenever the list would have to grow.
    pub fn add(&self, object: &Arc<T>) {
        let mut list = self.0.lock();
        if list.len() == list.capacity() {
            list.retain(|object| object.strong_count() > 0);
        }
        list.push(Arc::downgrade(object));
    }

    /// The objects that still exist, in the order in which they were added.
    pub fn live(&self) -> Vec<Arc<T>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}
