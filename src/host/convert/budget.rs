//! Bounds on copying a script's data into the host's.
//!
//! A small table that holds itself, or holds one large string many times, would otherwise make a conversion recurse or
//! allocate without end.

use crate::host::{Error, ErrorKind, Result, Scope, out_of_memory};
use crate::scarcity::{Point, refuses};

/// How deeply copied tables may nest. Real data stays far below it, and the frames fit in a small thread's stack.
const DEEPEST: u32 = 100;

#[derive(Default)]
pub(in crate::host) struct Budget {
    depth: u32,
    /// What the outermost conversion in progress has copied.
    bytes: usize,
}

struct Nested<'a>(&'a mut Scope);

impl Drop for Nested<'_> {
    fn drop(&mut self) {
        let budget = &mut self.0.state().budget;
        budget.depth -= 1;
        if budget.depth == 0 {
            budget.bytes = 0;
        }
    }
}

impl Scope {
    /// Runs the conversion of a value that holds others.
    pub(in crate::host) fn converting<T>(&mut self, body: impl FnOnce(&mut Scope) -> Result<T>) -> Result<T> {
        if self.state().budget.depth == DEEPEST {
            let message = format_args!("value is nested too deeply (limit is {DEEPEST})");
            return Err(Error::new(ErrorKind::UnsupportedType, message));
        }
        self.state().budget.depth += 1;
        body(Nested(self).0)
    }

    /// Counts part of a copy, which as a whole may be no larger than the memory limit, and heeds a stop.
    pub(in crate::host) fn charge(&mut self, bytes: usize) -> Result<()> {
        let limit = self.vm.heap.limit;
        let budget = &mut self.state().budget;
        // A lone string is no larger than the heap, and the host may read it while a stop is pending.
        if budget.depth == 0 {
            return Ok(());
        }
        budget.bytes = budget.bytes.saturating_add(bytes);
        if budget.bytes > limit || refuses(Point::Limit) {
            return Err(out_of_memory());
        }
        if self.vm.is_stopping() { self.enter(|_| Ok(())) } else { Ok(()) }
    }
}
