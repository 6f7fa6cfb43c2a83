//! `tracing` spans around code that can yield.
//!
//! Such a span belongs to its thread of Lua rather than to a native frame. It is exited while the thread is suspended,
//! and closed with the thread if that never goes on, so a subscriber sees every entry matched on one system thread.

use tracing::Level;
use tracing::level_filters::{LevelFilter, STATIC_MAX_LEVEL};

use super::Vm;
use super::native_stack::on_guarded_stack;
use crate::heap::{Closure, Gc, Heap};
use crate::subscriber::{Span, catch_panic};

/// Whether any subscriber might want spans of `level`. It is one load and one comparison.
#[inline(always)]
pub fn is_traced(level: Level) -> bool {
    level <= STATIC_MAX_LEVEL && level <= LevelFilter::current()
}

/// Runs `body`, which calls the subscriber, if one might want `level`. Whatever can run on a coroutine's small stack
/// reports through this, since a subscriber is the host's code.
#[inline(always)]
pub fn if_traced<T>(level: Level, body: impl FnOnce() -> T) -> Option<T> {
    is_traced(level).then(|| on_guarded_stack(|| catch_panic(body))).flatten()
}

/// The fields `function`, `file` and `line` of a span about a function. One that is not written in Lua has none.
pub fn definition_of(function: Option<Gc<Closure>>, heap: &Heap) -> (Option<&str>, Option<&str>, Option<u32>) {
    let script = function.and_then(|function| function.script(heap));
    (script.map(|it| it.name()), script.map(|it| it.chunk()), script.map(|it| it.first_line()))
}

impl Vm {
    /// Runs `body`, which may yield, inside a span of the level `INFO`.
    pub fn in_span<T>(&mut self, make: impl FnOnce(&Vm) -> tracing::Span, body: impl FnOnce(&mut Vm) -> T) -> T {
        let entered =
            if_traced(Level::INFO, || Some(Span::new(|| make(self))).filter(Span::is_enabled).inspect(Span::enter));
        let Some(span) = entered.flatten() else { return body(self) };
        self.state_mut().spans.push(span);
        let result = body(self);
        on_guarded_stack(|| drop(self.state_mut().spans.pop().inspect(Span::exit)));
        result
    }

    /// Runs `suspend` outside the running thread's spans.
    #[cold]
    #[inline(never)]
    pub(super) fn outside_spans(&mut self, suspend: fn(&mut Vm)) {
        on_guarded_stack(|| self.state().spans.iter().rev().for_each(Span::exit));
        suspend(self);
        on_guarded_stack(|| self.state().spans.iter().for_each(Span::enter));
    }

    /// The chunk and the line of the newest frame that is written in Lua.
    pub fn script_line(&self) -> (Option<&str>, Option<u32>) {
        let newest = self.iter_frames(self.thread).find_map(|frame| Some((frame.get_script()?.chunk(), frame.line())));
        newest.map_or((None, None), |(chunk, line)| (Some(chunk), line))
    }
}
