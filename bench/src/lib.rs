//! The contestants of the benchmark and the works that they do, and the soak.

#![allow(missing_docs)]

pub mod adapter;
pub mod bare;
pub mod cupti;
pub mod soak;
pub mod works;
