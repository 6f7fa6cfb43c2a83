//! Calls into the `tracing` subscriber, which is the host's code and may panic.
//!
//! A panic cannot unwind through a script's frames. So the panic hook reports it, the span or event is lost, and the
//! script continues.

use std::panic::{AssertUnwindSafe, catch_unwind};

/// Runs `body`, and returns `None` if it panics.
pub fn catch_panic<T>(body: impl FnOnce() -> T) -> Option<T> {
    // Dropping a payload can panic again, so the second payload is leaked.
    let drop_payload = |payload| std::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(payload))));
    catch_unwind(AssertUnwindSafe(body)).map_err(drop_payload).ok()
}

/// A `tracing` span whose operations never unwind.
#[derive(Default)]
pub struct Span(Option<tracing::Span>);

impl Span {
    #[inline]
    pub fn new(create: impl FnOnce() -> tracing::Span) -> Span {
        Span(catch_panic(create).filter(|span| !span.is_none()))
    }

    pub fn is_enabled(&self) -> bool {
        self.0.as_ref().is_some_and(|span| !span.is_disabled())
    }

    pub fn get_id(&self) -> Option<tracing::Id> {
        self.0.as_ref()?.id()
    }

    #[inline]
    fn apply(&self, operation: impl FnOnce(&tracing::Span)) {
        if let Some(span) = &self.0 {
            catch_panic(|| operation(span));
        }
    }

    pub fn enter(&self) {
        self.apply(|span| _ = span.with_subscriber(|(id, subscriber)| subscriber.enter(id)));
    }

    pub fn exit(&self) {
        self.apply(|span| _ = span.with_subscriber(|(id, subscriber)| subscriber.exit(id)));
    }

    /// Enters the span until the guard is dropped.
    pub fn enter_scope(&self) -> Entered<&Span> {
        self.enter();
        Entered(self)
    }
}

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        if let Some(span) = self.0.take() {
            catch_panic(|| drop(span));
        }
    }
}

/// Exits its span when it is dropped.
pub struct Entered<S: std::borrow::Borrow<Span> = Span>(S);

impl Entered {
    pub fn record(&self, field: &str, value: &str) {
        self.0.apply(|span| _ = span.record(field, value));
    }
}

impl<S: std::borrow::Borrow<Span>> Drop for Entered<S> {
    fn drop(&mut self) {
        self.0.borrow().exit();
    }
}

/// Creates a span with `create`, and enters it until the guard is dropped.
#[inline]
pub fn enter_span(create: impl FnOnce() -> tracing::Span) -> Entered {
    let span = Span::new(create);
    span.enter();
    Entered(span)
}
