//! What the interpreter asks of a compiler, if there is one.

use super::{Entry, Explanation, Vm};
use crate::heap::{Closure, Gc};

/// Long enough that ticks cost nothing, and short enough that a stop or a collection waits only microseconds.
pub(super) const TICK_PERIOD: u32 = 128;

/// Both ticks come with `vm.frame` at the running function, once for every [`Vm::tick_period`] calls or iterations.
///
/// # Safety
/// The code that [`Compiler::loop_tick`] returns can run the frame from `header`, within the returned number of slots.
#[expect(unsafe_code)]
pub unsafe trait Compiler {
    /// May change the entry of the function's body.
    fn function_tick(&self, vm: &mut Vm, function: Gc<Closure>);

    /// Code to enter at the node `header` with the running frame, if there is some yet, and the slots that it needs.
    /// It returns an outcome, or the node at which to go on.
    fn loop_tick(&self, vm: &mut Vm, function: Gc<Closure>, header: usize) -> Option<(Entry, usize)>;

    /// Waits for compilations in progress, and reports on all so far.
    fn explain(&self, vm: &mut Vm) -> Explanation;

    /// Invalidates all compiled code, after a change that no assumption covers.
    fn discard_all(&self);

    /// As [`Compiler::discard_all`] when sampling starts or stops or a first table is frozen, which is not held
    /// against the code.
    fn recompile_all(&self);
}

impl Vm {
    /// Call this before changing a closure's upvalue from outside. Only the first call costs any compiled code.
    pub fn distrust_upvalues(&mut self) {
        if !std::mem::replace(&mut self.upvalues_change, true) {
            self.discard_compiled_code();
        }
    }

    /// Call this after changing what scripts cannot: a local from outside, or a shared metatable.
    pub fn discard_compiled_code(&self) {
        if let Some(compiler) = &self.compiler {
            compiler.discard_all();
        }
    }
}
