//! Turns a function into scalar machine code through Cranelift.
//!
//! Cranelift's own optimizer stays off: the passes have done its work, and it would undo where they put things.
//! What is decided here is which instructions to select, how to lay out blocks, and what is left to the exits.

mod arithmetic;
mod control;
mod division;
mod exits;
mod layout;
mod lower;
mod machine;
#[cfg(test)]
mod tests;

use std::fmt;

use super::origins::Origins;
use crate::ir::Function;
use crate::platform::executable::Executable;
use crate::subscriber::enter_span;
use crate::target::cpu::Cpu;
use machine::Machine;

#[derive(Clone, Copy)]
pub struct Options {
    /// The widest instructions to use. The caller knows that the machine has them.
    pub cpu: Cpu,
    /// The address of `extern "C" fn(vm, base, exit_context, exit_id, origin, values: *const u64) -> usize`, whose
    /// arguments are all words. An exit returns its result.
    pub on_exit: usize,
    pub exit_context: usize,
    /// The addresses of a word that is tested after each call, and of what is called if it is not zero:
    /// `extern "C" fn(vm, base, exit_context, origin)`.
    pub sample_points: Option<(usize, usize)>,
    /// Whether [`Code::origins`] is wanted.
    pub keeps_origins: bool,
}

/// A compiled function. It must outlive every call to it.
pub struct Code {
    executable: Executable,
    origins: Origins,
    /// The ids of the exits that it can take, in order.
    exits: Vec<u32>,
}

impl Code {
    /// The address of an `extern "C" fn(vm, base, argument_count) -> usize`.
    pub fn entry(&self) -> *const u8 {
        self.executable.as_ptr()
    }

    /// The instructions, and then their constants.
    pub fn bytes(&self) -> &[u8] {
        self.executable.bytes()
    }

    pub fn origins(&self) -> &Origins {
        &self.origins
    }

    pub fn has_exit(&self, id: u32) -> bool {
        self.exits.binary_search(&id).is_ok()
    }
}

/// Why a function was not compiled: it is too large for Cranelift, or the system has no executable memory.
#[derive(Clone, Debug)]
pub struct Error(String);

impl Error {
    fn new(cause: impl fmt::Display) -> Self {
        Self(cause.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Compiles a function that passes [`Function::verify`]. Any thread may call this.
pub fn compile(function: Function, options: &Options) -> Result<Code, Error> {
    let _span = enter_span(|| tracing::debug_span!("generate_code", values = function.value_count()));
    let machine = Machine::get(options.cpu)?;
    let (lowered, exits) = lower::lower(&function, machine, options);
    // Cranelift needs the most memory of all the stages.
    drop(function);
    Ok(Code { exits, ..machine.assemble(lowered)? })
}
