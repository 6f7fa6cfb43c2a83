//! Batches and copies have spans, at the loop's line.

use std::sync::{Arc, Mutex};

use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::NoSubscriber;
use tracing::{Dispatch, Event, Metadata, Subscriber};

use super::driver;
use crate::backend::ptx::simulator::Simulator;
use crate::{Engine, Gpu, Stress};

#[derive(Clone, Default)]
struct Opened(Arc<Mutex<Vec<String>>>);

impl Subscriber for Opened {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.name().starts_with("gpu_")
    }

    fn new_span(&self, span: &Attributes) -> Id {
        self.0.lock().unwrap().push(format!("{} {}", span.metadata().name(), span.values()));
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn a_batch_and_its_copies_have_spans() {
    // While there is only one subscriber, `tracing` lets any thread without it switch a callsite off for all.
    let (_second, opened) = (Dispatch::new(NoSubscriber::new()), Opened::default());
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).gpu(Gpu::Always);
    let mut cx = engine.driver(driver(&Simulator::default())).build().context().build();
    let source = "local a = require('ffi').new('double[?]', 99)\n for i = 0, 98 do a[i] = a[i] + i end";
    tracing::subscriber::with_default(opened.clone(), || cx.eval::<()>("test.lua", source)).unwrap();
    let opened = opened.0.lock().unwrap();
    for wanted in ["gpu_batch", "to device", "to host"] {
        assert!(opened.iter().any(|span| span.contains(wanted) && span.contains("line: 2")), "{opened:?}");
    }
}
