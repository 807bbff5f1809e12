//! A `Driver` in virtual time. Every driver call takes a little of that time, and nothing else
//! does.
//!
//! Work is scheduled as it is enqueued, so the true time of every kernel and marker is known at
//! once. The simulator knows nothing of how the runtime corrects durations: what a marker adds to
//! one follows from the costs in [`Hardware`].

mod driver;
mod graphs;
mod hardware;
mod memory;
mod schedule;
mod time;
mod world;

pub use driver::{LOCAL_MEMORY, Sim};
pub use hardware::{CAPACITY, CallTimes, FREE_MARKERS, H200, Hardware, SHARED, STEADY, WorkCosts};
pub use memory::PAGE;
pub use schedule::{Execution, Operation};
pub use time::{DAY, HOUR, Interval, MICRO, MILLI, Nanos, SECOND, Spread};
pub use world::{Call, Moment, Trigger, World};
