//! Turns an entry point's raw C arguments into checked Rust values.
//!
//! A function in `entry` says what it needs by the types of its parameters, much as a web
//! framework's handler does with extractors. Each parameter *takes* one or more C arguments from
//! the front of those that are left:
//!
//! ```text
//! C:     urQueueGetInfo(hQueue,                    propName,   propSize, pPropValue, pPropSizeRet)
//! Rust:  urQueueGetInfo(queue: Borrowed<Queue<D>>, query: u32, reply: Reply)
//! ```
//!
//! If a check fails, such as that for a null pointer, the call fails there and the function does
//! not run. A function whose parameters do not use up exactly the C arguments does not compile.
//!
//! | Piece | Job |
//! |---|---|
//! | [`Named`] | one C argument, with its name for error messages |
//! | [`Next`] | the C arguments as a nested list, `(a, (b, ()))`, whose type has all their types |
//! | [`Take`] | makes one Rust value from the front of the list, and returns the rest |
//! | [`take!`] | implements `Take` for a type |
//! | [`Call`] | takes each of a function's parameters in turn, and then calls the function |
//!
//! A type may implement `Take` for several lists of C types, and the compiler picks the one that
//! fits. That is how one function serves releases of oneAPI whose signatures differ.
//!
//! # UR's contract
//!
//! The `SAFETY` comments of this crate rely on what UR requires of a caller: each pointer is null,
//! or valid during the call for what UR's header says it is, and for as many elements as its count
//! says. Taking a value is where that promise is used, so the functions in `entry` are safe code,
//! except where only they can tell the size of some memory.

mod call;
mod input;
mod output;

pub(crate) use call::Call;
pub(crate) use input::{check_array, find_in_chain};
pub(crate) use output::{ListOut, Out};

use crate::failure::Result;

/// A raw C argument, and its name in UR's header.
#[derive(Clone, Copy)]
pub(crate) struct Named<T> {
    pub value: T,
    pub name: &'static str,
}

impl<T> Named<T> {
    pub fn new(value: T, name: &'static str) -> Self {
        Self { value, name }
    }
}

/// A list of C arguments: one of the type `First`, and then the list `Rest`. `()` ends a list.
pub(crate) type Next<First, Rest> = (Named<First>, Rest);

/// A value that can be made from the front of the argument list `List`.
pub(crate) trait Take<List>: Sized {
    /// What is left of the list.
    type Rest;

    /// # Safety
    /// The arguments keep UR's contract, and the result does not outlive the call.
    unsafe fn take(list: List) -> Result<(Self, Self::Rest)>;
}

/// Implements [`Take`] for a type:
///
/// ```text
/// take!([generics] Type = |argument: CType, ...| body);
/// ```
///
/// In the body each argument is a [`Named<CType>`], and UR's contract holds for it. The body gives
/// the `Type`, and may refuse the call with `?` or `require!`.
macro_rules! take {
    // Builds the type `Next<A, Next<B, Rest>>`.
    (@list $rest:ident;) => { $rest };
    (@list $rest:ident; $first:ty $(, $others:ty)*) => {
        $crate::take::Next<$first, take!(@list $rest; $($others),*)>
    };
    ([$($($generics:tt)+)?] $taken:ty = |$($argument:ident: $type:ty),+| $body:expr) => {
        impl<$($($generics)+,)? Rest> $crate::take::Take<take!(@list Rest; $($type),+)> for $taken {
            type Rest = Rest;

            #[inline(always)]
            unsafe fn take(
                list: take!(@list Rest; $($type),+),
            ) -> $crate::failure::Result<(Self, Rest)> {
                $(let ($argument, list) = list;)+
                Ok(($body, list))
            }
        }
    };
}
pub(crate) use take;
