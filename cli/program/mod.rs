//! Learns what the user's program is and which libraries it would get, without starting it.

mod file;
mod linking;
mod search;

pub use file::{DAMAGED, ProgramFile};
pub use linking::{Linking, is_one_of};
pub use search::command_file;
