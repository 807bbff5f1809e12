//! The contestants of the benchmark, and the works that they do.

#![allow(missing_docs)]

pub mod adapter;
pub mod bare;
pub mod cupti;
pub mod works;
