//! `liburtick_ranges.so`: records the ranges with which a program marks its phases.
//!
//! The library is a tool for four interfaces. It needs no device and no SYCL: it is one more source
//! in the process's trace file, and does nothing until the program begins a range.
//!
//! | Module | Job |
//! |---|---|
//! | [`nvtx`], `kokkos`, `itt`, `roctx` | each interface's C functions |
//! | `session` | begins and ends ranges, and has them written |
//! | `open_range`, `output` | a range that has begun, and the trace that it is written to |
//! | `threads` | each thread's stack of pushed ranges, and its ended ones |
//! | `started` | the ranges that any thread may end |
//! | `names`, `strings` | bounded tables of the program's texts |
//! | `gate` | whether the capture is on, which the adapters ask too |

mod gate;
mod itt;
mod kokkos;
mod names;
pub mod nvtx;
mod open_range;
mod output;
mod roctx;
mod session;
mod started;
mod strings;
mod threads;

/// The interface through which a range came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Interface {
    Nvtx,
    KokkosRegion,
    KokkosKernel,
    Itt,
    Roctx,
}

/// What keeps one party's ranges apart from another's: a pop or a stop ends a range of its own scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Scope {
    interface: Interface,
    /// The address of the domain's handle, or 0.
    domain: usize,
}

impl Scope {
    const fn without_domain(interface: Interface) -> Self {
        Self { interface, domain: 0 }
    }

    /// The scope of a domain's handle. `None` is the interface's default domain.
    fn of_domain<T>(interface: Interface, handle: Option<&T>) -> Self {
        Self { interface, domain: handle.map_or(0, |handle| std::ptr::from_ref(handle).addr()) }
    }
}
