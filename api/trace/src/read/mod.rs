//! Reads the files of a run, and gives their contents on one time axis.
//!
//! [`Run::open`] finds the files and aligns their clocks. [`File::walk_full`] then turns one
//! file's [`Entries`] into [`FullItem`]s, of which the main kind is the [`FullSlice`]: one piece of
//! work on a device, with a [`Label`] that names it and a [`Row`] of the timeline that it is drawn on.
//! [`Run::select`] narrows all that to a part of the run.
//!
//! Programs may match on all variants, and name all fields, of the types on the left. So those
//! never change, and hold only what version 1 of the format can say. The types on the right grow.
//!
//! | Fixed | Extensible |
//! |---|---|
//! | [`Records`], of [`Record`](crate::record::Record)s | [`Entries`], of [`Entry`]s |
//! | [`File::walk`] | [`File::walk_full`] |
//! | [`Item`], [`Slice`] | [`FullItem`], [`FullSlice`] |
//! | [`Summary`] | [`FullSummary`] |

mod archives;
mod entries;
mod file;
mod filter;
mod full_item;
mod full_summary;
mod hardware;
mod item;
mod joined;
mod layout;
mod lifetime;
mod memory;
pub mod names;
mod occupancy;
mod ranges;
mod records;
mod reorder;
mod run;
mod search;
mod selection;
mod sites;
mod slices;
mod source;
mod submission;
mod timebase;
mod titles;
mod totals;
mod walk;
mod warnings;

pub use entries::{Entries, Entry};
pub use file::{File, Summary};
pub use filter::Filter;
pub(crate) use filter::matching_name;
pub use full_item::{Bound, FullItem, FullSlice, PagingSlice};
pub use full_summary::{DeviceTimer, DeviceTiming, FullSummary, UnusableRecords};
pub use hardware::{DeviceReading, Footprint};
pub(crate) use item::bandwidth;
pub use item::{Item, Point, Slice, Span};
pub use layout::{Origin, Role, Row};
pub use lifetime::Lifetime;
pub use memory::{Heap, MemoryChange};
pub use names::{Class, Label, Labels};
pub use occupancy::{Limit, Occupancy};
pub use ranges::{Capture, IrregularRanges, RangeSlice};
pub(crate) use ranges::{MAX_DEPTH as MAX_RANGE_DEPTH, MAX_INSTANCES as MAX_RANGE_INSTANCES};
pub use records::Records;
pub(crate) use reorder::MAX_TIMER_SKEW_NS;
pub use run::Run;
pub(crate) use search::traces_at_or_below;
pub(crate) use selection::{ChosenPart, Contents, Windows};
pub use sites::{Site, SiteId, Sites};
pub(crate) use titles::title_of_ranks;
pub(crate) use totals::ProcessTotals;
pub use totals::SummedWork;

/// A callback that a reader calls now and then with the number of bytes read since the last call.
pub type Progress<'a> = &'a dyn Fn(u64);
