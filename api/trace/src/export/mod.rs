//! A run in other formats.

pub mod csv;
pub mod html;
pub mod kineto;

use crate::Error;

fn unwritten(cause: impl std::fmt::Display) -> Error {
    Error(format!("the output cannot be written: {cause}"))
}
