//! The standard output.

use std::io::{self, Write};

/// A reader such as `head` that has seen enough ends the command.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match nix::unistd::write(io::stdout(), bytes) {
            Err(nix::Error::EPIPE) => std::process::exit(0),
            outcome => Ok(outcome?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
