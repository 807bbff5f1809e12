//! Cases that an adapter is known to fail, each with the reason. urtick's adapters have none.

/// A case's name, and why it fails.
pub type Expectation = (&'static str, &'static str);

/// The CUDA adapter of oneapi-src/unified-runtime at 8826ea805.
pub const UPSTREAM_CUDA: &[Expectation] = &[];
