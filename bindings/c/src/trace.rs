//! Forwards the runtime's spans and events to the host's callback.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, c_char, c_void};
use std::fmt;
use std::ops::DerefMut;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{OnceLock, PoisonError, RwLock};

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::Interest;
use tracing::{Event, Level, Metadata, Subscriber};
use trufa::{GlobalMutex, PerProcess};

use crate::arguments::{UserData, c_text};
use crate::status::{Failure, Status, TRUFA_BUSY, TRUFA_INVALID_ARGUMENT, guarded};

/// A span starts on the calling thread.
pub const TRUFA_TRACE_BEGIN: u32 = 0;
/// It ends, on the same thread. Spans nest.
pub const TRUFA_TRACE_END: u32 = 1;
/// Something happens that takes no time.
pub const TRUFA_TRACE_EVENT: u32 = 2;

pub const TRUFA_LEVEL_INFO: u32 = 1;
pub const TRUFA_LEVEL_DEBUG: u32 = 2;
pub const TRUFA_LEVEL_TRACE: u32 = 3;

/// One fact about a span or an event, as text.
#[repr(C)]
pub struct TraceField {
    name: *const c_char,
    value: *const c_char,
}

/// What a trufa_tracer is told. All of it is the library's, and lasts until the tracer returns.
#[repr(C)]
pub struct Trace {
    /// One of TRUFA_TRACE_*.
    phase: u32,
    /// One of TRUFA_LEVEL_*.
    level: u32,
    /// The same for a span's beginning and its end, and 0 for an event.
    span: u64,
    name: *const c_char,
    fields: *const TraceField,
    field_count: usize,
}

/// Receives spans and events, from any thread and from several at once. It may call only trufa_interrupt().
pub type Tracer = Option<unsafe extern "C" fn(data: *mut c_void, trace: *const Trace)>;

static TRACER: GlobalMutex<Option<(Tracer, UserData)>> = GlobalMutex::new(None);
/// It is held for reading during each call of the tracer, so that none outlasts its replacement.
static CALLS: PerProcess<RwLock<()>> = PerProcess::new();
/// Zero while there is no tracer.
static MOST_DETAIL: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_IN_TRACER: Cell<bool> = const { Cell::new(false) };
}

fn level_of(metadata: &Metadata) -> u32 {
    match *metadata.level() {
        Level::TRACE => TRUFA_LEVEL_TRACE,
        Level::DEBUG => TRUFA_LEVEL_DEBUG,
        _ => TRUFA_LEVEL_INFO,
    }
}

#[derive(Clone, Default)]
struct Fields(Vec<(CString, CString)>);

impl Visit for Fields {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.push((c_text(field.name()), c_text(value)));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

fn forward(phase: u32, span: u64, metadata: &Metadata, fields: &Fields) {
    if IS_IN_TRACER.replace(true) {
        return;
    }
    let _call = CALLS.get_or_init(RwLock::default).read().unwrap_or_else(PoisonError::into_inner);
    let current = TRACER.lock().as_ref().map(|(tracer, data)| (*tracer, data.get()));
    if let Some((Some(tracer), data)) = current {
        let (name, level) = (c_text(metadata.name()), level_of(metadata));
        let field = |(name, value): &(CString, CString)| TraceField { name: name.as_ptr(), value: value.as_ptr() };
        let fields: Vec<_> = fields.0.iter().map(field).collect();
        let trace =
            Trace { phase, level, span, name: name.as_ptr(), fields: fields.as_ptr(), field_count: fields.len() };
        // SAFETY: the host passed a function that takes these, on any thread.
        unsafe { tracer(data, &trace) };
    }
    IS_IN_TRACER.set(false);
}

#[derive(Clone)]
struct OpenSpan {
    metadata: &'static Metadata<'static>,
    fields: Fields,
    handles: usize,
}

#[derive(Default)]
struct Forwarder {
    spans: GlobalMutex<BTreeMap<u64, OpenSpan>>,
    made: AtomicU64,
}

impl Forwarder {
    fn spans(&self) -> impl DerefMut<Target = BTreeMap<u64, OpenSpan>> {
        self.spans.lock()
    }

    fn forward_span(&self, phase: u32, id: &Id) {
        let span = self.spans().get(&id.into_u64()).cloned();
        span.inspect(|span| forward(phase, id.into_u64(), span.metadata, &span.fields));
    }
}

impl Subscriber for Forwarder {
    fn register_callsite(&self, metadata: &'static Metadata<'static>) -> Interest {
        if metadata.target() == "trufa" { Interest::sometimes() } else { Interest::never() }
    }

    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.target() == "trufa" && level_of(metadata) <= MOST_DETAIL.load(Ordering::Relaxed)
    }

    fn new_span(&self, attributes: &Attributes) -> Id {
        let (id, mut fields) = (self.made.fetch_add(1, Ordering::Relaxed) + 1, Fields::default());
        attributes.record(&mut fields);
        self.spans().insert(id, OpenSpan { metadata: attributes.metadata(), fields, handles: 1 });
        Id::from_u64(id)
    }

    fn record(&self, id: &Id, values: &Record) {
        self.spans().entry(id.into_u64()).and_modify(|span| values.record(&mut span.fields));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, event: &Event) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        forward(TRUFA_TRACE_EVENT, 0, event.metadata(), &fields);
    }

    fn enter(&self, id: &Id) {
        self.forward_span(TRUFA_TRACE_BEGIN, id);
    }

    fn exit(&self, id: &Id) {
        self.forward_span(TRUFA_TRACE_END, id);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.spans().entry(id.into_u64()).and_modify(|span| span.handles += 1);
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        let mut spans = self.spans();
        let is_last = spans.get_mut(&id.into_u64()).is_some_and(|span| {
            span.handles -= 1;
            span.handles == 0
        });
        is_last && spans.remove(&id.into_u64()).is_some()
    }
}

/// Sends the spans and events of every context, up to `level`, to `tracer`. Null turns that off.
/// `data` stays the caller's. Once this returns, the tracer that it replaced is not running and will not be called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trufa_set_tracer(tracer: Tracer, data: *mut c_void, level: u32) -> Status {
    static IS_INSTALLED: OnceLock<bool> = OnceLock::new();
    guarded(|| {
        let level = if tracer.is_some() { level } else { 0 };
        if tracer.is_some() && !(TRUFA_LEVEL_INFO..=TRUFA_LEVEL_TRACE).contains(&level) {
            return Err(Failure::new(TRUFA_INVALID_ARGUMENT, "unknown value for 'level'"));
        } else if IS_IN_TRACER.get() {
            return Err(Failure::new(TRUFA_BUSY, "a tracer cannot replace itself"));
        }
        let _calls = CALLS.get_or_init(RwLock::default).write().unwrap_or_else(PoisonError::into_inner);
        let mut current = TRACER.lock();
        if !IS_INSTALLED.get_or_init(|| tracing::subscriber::set_global_default(Forwarder::default()).is_ok()) {
            return Err(Failure::new(TRUFA_BUSY, "other Rust code in this program already receives the spans"));
        }
        // SAFETY: there is no destructor.
        *current = Some((tracer, unsafe { UserData::new(data, None) }));
        MOST_DETAIL.store(level, Ordering::Relaxed);
        Ok(())
    })
}
