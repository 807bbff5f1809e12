//! Tests of the reader, the report and the exports, on traces that are written record by record.

mod activity;
mod billing;
mod bounds;
mod damage;
mod diff;
mod empty;
mod exports;
mod facts;
mod filters;
mod findings;
mod gaps;
mod hardware;
mod memory;
mod ranges;
mod ranks;
mod reference;
mod report;
mod sample;
mod sites;
mod slowest;
mod summary;
mod support;
mod timeline;
mod versions;
mod wall;
