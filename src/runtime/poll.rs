//! Polls: where running code stops for the collector, finalizers, and the host.

use tracing::field::Empty;
use tracing::{Level, debug_span};

use super::{ErrorKind, Handler, Raised, Result, Vm, is_traced};
use crate::heap::{Attention, Event, Heap, Marker, Value};
use crate::scarcity::{Point, refuses};
use crate::subscriber::enter_span;

impl Vm {
    /// Does whatever was asked for. It can collect, and run finalizers.
    #[inline(always)]
    pub fn poll(&mut self) -> Result<()> {
        if self.heap.attention.pending() == 0 { Ok(()) } else { self.attend() }
    }

    /// Polls after a call has returned. `first` stays alive, and so does [`Vm::results`] if `has_results`.
    #[inline]
    pub fn poll_with_results(&mut self, first: Value, has_results: bool) -> Result<()> {
        if self.heap.attention.pending() == 0 {
            return Ok(());
        }
        self.keeping(&[first], |vm| if has_results { vm.keeping_results(Vm::attend) } else { vm.attend() })
    }

    /// Polls while `error` propagates. It stays alive, and keeps its kind even if a finalizer raises another.
    pub fn poll_with_error(&mut self, error: Value) -> Result<()> {
        let kind = self.kind_of(error);
        self.poll_with_results(error, false)?;
        self.last_error = (error, kind);
        Ok(())
    }

    #[cold]
    #[inline(never)]
    fn attend(&mut self) -> Result<()> {
        self.check_stop()?;
        if self.heap.attention.pending() & Attention::COLLECT == 0 {
            return Ok(());
        }
        if self.heap.is_step_due() {
            self.collecting(Heap::collect_step)?;
        }
        let is_refused = refuses(Point::Limit);
        if is_refused || self.heap.is_over_limit() || !self.heap.check_headroom() {
            self.collect_all()?;
            if is_refused || self.heap.is_over_limit() || !self.heap.check_headroom() {
                return Err(self.out_of_memory());
            }
        }
        self.run_finalizers()
    }

    /// A sweep drops the host's values, so it needs the stack that host code does.
    fn collecting<T>(&mut self, work: impl FnOnce(&mut Heap, &dyn Fn(&mut Marker)) -> T) -> Result<T> {
        self.with_native_stack(Vm::HOST_STACK, |vm| {
            let (file, line) = if is_traced(Level::DEBUG) { vm.script_line() } else { (None, None) };
            let bytes = vm.heap.total_bytes();
            let span = enter_span(|| debug_span!(target: "trufa", "collect", file, line, bytes, generation = Empty));
            let result = vm.serving("(collector)", |vm| {
                let (heap, roots) = vm.heap_and_roots();
                work(heap, &roots)
            });
            span.record("generation", if vm.heap.collected_young() { "young" } else { "all" });
            Ok(result)
        })
    }

    /// Whether the host has asked for a stop.
    #[inline(always)]
    pub fn is_stopping(&self) -> bool {
        self.heap.attention.is_stopping()
    }

    /// Raises if the host has asked for a stop. It never collects, so a long native loop can call it freely.
    #[inline(always)]
    pub fn check_stop(&mut self) -> Result<()> {
        if self.is_stopping() { Err(self.raise_stop()) } else { Ok(()) }
    }

    /// Raises for the stop that the host has asked for.
    #[cold]
    pub fn raise_stop(&mut self) -> Raised {
        if self.heap.attention.pending() & Attention::LASTING == 0 {
            self.heap.attention.clear(Attention::BREAK);
            return self.fail_as(ErrorKind::Interrupted, "interrupted!");
        }
        let (kind, message) = match self.heap.attention.pending() & Attention::INTERRUPT {
            0 => (ErrorKind::Timeout, "deadline exceeded"),
            _ => (ErrorKind::Interrupted, "interrupted!"),
        };
        if self.kind_of(self.error) == kind && self.traceback.is_some() {
            return Raised;
        }
        let raised = self.fail_as(kind, message);
        self.traceback = Some(self.format_traceback(self.thread, 0));
        raised
    }

    /// Frees all that is unreachable, and runs the finalizers that are due.
    pub fn collect_all(&mut self) -> Result<()> {
        self.trim_slots();
        self.count_kept();
        self.results = Vec::new();
        self.collect_without_finalizing()?;
        self.check_stop()?;
        self.run_finalizers()
    }

    /// Runs a full collection, and leaves the objects that are due for finalization in their queue.
    pub fn collect_without_finalizing(&mut self) -> Result<()> {
        self.collecting(Heap::collect_all)
    }

    /// Does the work that allocating `debt` bytes calls for, and returns whether that ended a collection.
    pub fn collect_slice(&mut self, debt: usize) -> Result<bool> {
        let ended = self.collecting(|heap, roots| heap.collect_slice(roots, debt))?;
        self.run_finalizers()?;
        Ok(ended)
    }

    pub fn is_finalizing(&self) -> bool {
        self.finalizing
    }

    /// Runs every finalizer, as `lua5.4` does at its exit.
    pub fn finalize_everything(&mut self) -> Result<()> {
        self.heap.doom_everything();
        self.run_finalizers()
    }

    pub fn run_finalizers(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.finalizing, true) {
            return Ok(());
        }
        let mut result = Ok(());
        while result.is_ok()
            && let Some((value, finalizer)) = self.heap.next_to_finalize()
        {
            let finalizer = finalizer.unwrap_or_else(|| self.metamethod(value, Event::Gc));
            if finalizer.is_nil() {
                continue;
            }
            let ran = self.without_yield(|vm| vm.protect(Handler::None, |vm| vm.call_finalizer(finalizer, value)));
            result = ran.map(|ran| {
                if let Err(error) = ran {
                    let text = error
                        .as_string()
                        .map_or(&b"error object is not a string"[..], |text| text.as_bytes(&self.heap));
                    let warning = [b"error in __gc (", text, b")"].concat();
                    (self.warn)(self, &warning);
                }
            });
            // A compiled finalizer that neither calls nor allocates has no poll of its own.
            result = result.and_then(|()| self.check_stop());
        }
        self.finalizing = false;
        result
    }
}
