//! What a host's `tracing` subscriber sees.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Debug;
use std::sync::{Arc, LazyLock, Mutex};
use std::task::Waker;
use std::thread::ThreadId;
use std::time::Duration;

use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id, Record};
use tracing::{Dispatch, Event, Metadata, Subscriber};
use trufa::{Context, Engine, Scope, Stress, Tier, Value};

/// A span's or an event's fields. Its name is under "message", and the titles of the spans around it under "within".
pub type Fields = BTreeMap<&'static str, String>;

#[derive(Default)]
struct Log {
    /// A span's id is its position here, from 1.
    all: Vec<Fields>,
    entered: HashMap<ThreadId, Vec<u64>>,
    references: HashMap<u64, usize>,
    faults: Vec<String>,
}

impl Log {
    fn stack(&mut self) -> &mut Vec<u64> {
        self.entered.entry(std::thread::current().id()).or_default()
    }
}

fn visitor(fields: &mut Fields) -> impl Visit {
    |field: &Field, value: &dyn Debug| _ = fields.insert(field.name(), format!("{value:?}").trim_matches('"').into())
}

fn title(fields: &Fields) -> &str {
    fields.get("name").or(fields.get("function")).unwrap_or(&fields["message"])
}

#[derive(Clone, Default)]
struct Recorder(Arc<Mutex<Log>>);

impl Recorder {
    fn add(&self, name: &str, record: impl FnOnce(&mut dyn Visit)) -> u64 {
        let log = &mut *self.0.lock().unwrap();
        let within: Vec<&str> = log.stack().clone().iter().map(|&id| title(&log.all[id as usize - 1])).collect();
        let mut fields = Fields::from([("message", name.to_owned()), ("within", within.join(" > "))]);
        record(&mut visitor(&mut fields));
        log.all.push(fields);
        log.all.len() as u64
    }
}

impl Subscriber for Recorder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        matches!(metadata.target(), "trufa" | "host")
    }

    fn new_span(&self, span: &Attributes) -> Id {
        self.clone_span(&Id::from_u64(self.add(span.metadata().name(), |visitor| span.record(visitor))))
    }

    fn event(&self, event: &Event) {
        self.add(event.metadata().name(), |visitor| event.record(visitor));
    }

    fn record(&self, id: &Id, values: &Record) {
        values.record(&mut visitor(&mut self.0.lock().unwrap().all[id.into_u64() as usize - 1]));
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, id: &Id) {
        self.0.lock().unwrap().stack().push(id.into_u64());
    }

    fn exit(&self, id: &Id) {
        let mut log = self.0.lock().unwrap();
        if log.stack().pop() != Some(id.into_u64()) {
            log.faults.push(format!("{id:?} was exited out of order"));
        }
    }

    fn clone_span(&self, id: &Id) -> Id {
        *self.0.lock().unwrap().references.entry(id.into_u64()).or_default() += 1;
        id.clone()
    }

    fn try_close(&self, id: Id) -> bool {
        *self.0.lock().unwrap().references.get_mut(&id.into_u64()).unwrap() -= 1;
        false
    }
}

fn record(body: impl FnOnce()) -> Log {
    record_with(|recorder| recorder, body)
}

fn record_with<S: Subscriber + Send + Sync>(wrap: fn(Recorder) -> S, body: impl FnOnce()) -> Log {
    // While there is only one subscriber, `tracing` lets any thread without it switch a callsite off for all.
    static SECOND: LazyLock<Dispatch> = LazyLock::new(|| Dispatch::new(tracing::subscriber::NoSubscriber::new()));
    LazyLock::force(&SECOND);
    let recorder = Recorder::default();
    tracing::subscriber::with_default(wrap(recorder.clone()), body);
    let log = recorder.0.lock().unwrap();
    Log {
        all: log.all.clone(),
        entered: log.entered.clone(),
        references: log.references.clone(),
        faults: log.faults.clone(),
    }
}

/// Runs `source` as `test.lua`, and returns the spans and events in order.
pub fn recorded(engine: &Engine, source: &str) -> Vec<Fields> {
    record(|| engine.context().build().eval::<()>("test.lua", source).unwrap()).all
}

/// Runs `body` in each tier with a `mark` function, and checks that every span was exited in order and closed. Returns
/// the spans around each call of `mark`.
#[track_caller]
fn marks(trace_functions: bool, body: impl Fn(Context)) -> Vec<String> {
    let [first, second] = [Tier::Interpreter, Tier::Vector].map(|tier| {
        let engine = Engine::builder().tier(tier).stress(Stress { compile: true, ..Stress::default() }).build();
        let log = record(|| {
            let mut cx = engine.context().trace_functions(trace_functions).build();
            let mark = cx.function(|| tracing::info!(target: "host", "mark")).unwrap();
            cx.set_global("mark", mark).unwrap();
            cx.eval::<()>("setup.lua", "span = require('tracing').span").unwrap();
            body(cx);
        });
        assert_eq!(log.faults, [""; 0]);
        assert!(log.entered.values().all(Vec::is_empty) && log.references.values().all(|&count| count == 0));
        Vec::from_iter(
            log.all.iter().filter(|fields| fields["message"] == "mark").map(|fields| fields["within"].clone()),
        )
    });
    assert_eq!(first, second);
    first
}

#[test]
fn spans_nest_under_the_hosts_own() {
    let marks = marks(false, |mut cx| {
        let again = cx.function(|cx: &mut Scope, callback: Value| cx.call::<()>(&callback, ())).unwrap();
        cx.set_global("again", again).unwrap();
        let source = "local game = {}
                      local function later() mark() end
                      function game:update() return span('physics', function(a, b) again(later) return b, a end, 1, 2) end
                      return game";
        let game: Value = cx.eval("test.lua", source).unwrap();
        let frame = tracing::info_span!(target: "host", "frame");
        assert_eq!(frame.in_scope(|| cx.invoke_member::<(i64, i64)>(&game, "update", ())).unwrap(), (2, 1));
    });
    assert_eq!(marks, ["frame > game:update > physics > later"]);
}

#[test]
fn errors_and_stops_leave_no_span_open() {
    let marks = marks(false, |mut cx| {
        let source = "span('outer', function() assert(not pcall(span, 'inner', error)) mark() error 'no' end)";
        cx.eval::<()>("test.lua", source).unwrap_err();
        let endless = "span('a', coroutine.wrap(function() span('b', function() while true do end end) end))";
        cx.with_timeout(Duration::from_millis(20), |cx| cx.eval::<()>("test.lua", endless)).unwrap_err();
        let message = cx.eval::<()>("test.lua", "mark() span('x')").unwrap_err().to_string();
        assert!(message.contains("bad argument #2 to 'span'"), "{message}");
    });
    assert_eq!(marks, ["main chunk > outer", "main chunk"]);
}

#[test]
fn a_yield_leaves_its_spans_and_a_resume_enters_them_on_any_thread() {
    let marks = marks(false, |mut cx| {
        let source = "local function work() span('job', function() while true do mark() coroutine.yield() end end) end
                      resume = coroutine.wrap(work)
                      span('first', resume) mark()
                      local closed, lost = coroutine.create(work), coroutine.wrap(work)
                      coroutine.resume(closed) coroutine.close(closed) lost()";
        cx.eval::<()>("test.lua", source).unwrap();
        cx.collect_garbage().unwrap();
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let elsewhere = || cx.eval::<()>("test.lua", "span('second', resume)").unwrap();
        std::thread::scope(|scope| _ = scope.spawn(|| tracing::dispatcher::with_default(&dispatch, elsewhere)));
    });
    let in_job = "main chunk > job";
    assert_eq!(marks, ["main chunk > first > job", "main chunk", in_job, in_job, "main chunk > second > job"]);
}

#[test]
fn an_async_call_is_one_span_that_is_entered_for_each_poll() {
    let marks = marks(false, |mut cx| {
        let never = cx.async_function(std::future::pending::<()>).unwrap();
        let source = "local never = ... span('task', function() mark() coroutine.yield() mark() never() end)";
        let task = cx.load("test.lua", source).unwrap();
        let mut call = Box::pin(cx.call_async::<()>(&task, never));
        for _ in 0..2 {
            assert!(call.as_mut().poll(&mut std::task::Context::from_waker(Waker::noop())).is_pending());
            tracing::info!(target: "host", "mark");
        }
    });
    assert_eq!(marks, ["main chunk > task", "", "main chunk > task", ""]);
}

#[test]
fn each_function_has_a_span_on_request() {
    let source = "local function leaf(...) mark() coroutine.yield(...) end
                  local function tail() return leaf(1) end
                  local function branch() tail() end
                  local function dive(n) if n > 0 then dive(n - 1) end end
                  for _ = 1, 20 do coroutine.wrap(branch)() pcall(branch) end dive(300)";
    let run = |mut cx: Context| cx.eval::<()>("test.lua", source).unwrap();
    assert_eq!(marks(false, run), ["main chunk"; 40]);
    assert_eq!(marks(true, run), ["main chunk > main chunk > branch > leaf"; 40]);
}

#[test]
fn a_function_is_named_by_its_definition() {
    let source = "local a = { b = { c = {} }, field = function() end }
                  local named = function() end
                  function a.b.c:method() end
                  function global() end
                  local function inner() a.b.late = function() end end
                  for _, f in ipairs { a.field, named, a.b.c.method, global, inner, function() end } do f() end
                  a.b.late()";
    let log = record(|| Context::builder().trace_functions(true).build().eval::<()>("test.lua", source).unwrap());
    let names: Vec<&str> = log.all.iter().filter(|fields| fields["message"] == "function").map(title).collect();
    assert_eq!(names, ["main chunk", "field", "named", "a.b.c:method", "global", "inner", "anonymous", "a.b.late"]);
}

#[test]
#[cfg(feature = "jit")]
fn each_stage_is_reported_with_its_place() {
    let engine = Engine::builder().stress(trufa::Stress { compile: true, ..Default::default() }).build();
    let source = "local function twice(p)
                    return p.x * 2
                  end
                  for i = 1, 9 do twice { x = i < 7 and i or 0.5 } end
                  collectgarbage()
                  local a = require('ffi').new('int[99]') for i = 0, 98 do a[i] = i end
                  for i = 1, 9 do a[0] = a[0] + math.random(1) end
                  limit = 'a' local function get() return limit end get() get() get() get() limit = 'b'";
    let all = recorded(&engine, source);
    let has = |wanted: &[(&str, &str)]| {
        all.iter().any(|fields| wanted.iter().all(|(name, value)| fields.get(name).is_some_and(|v| v == value)))
    };
    assert!(has(&[("message", "load"), ("file", "test.lua")]), "{all:?}");
    assert!(has(&[("message", "specialize"), ("file", "test.lua"), ("line", "2"), ("member", "x")]), "{all:?}");
    assert!(has(&[("message", "compile"), ("function", "twice"), ("line", "1")]), "{all:?}");
    assert!(has(&[("message", "deoptimize"), ("file", "test.lua"), ("line", "2")]), "{all:?}");
    assert!(has(&[("message", "collect"), ("line", "5"), ("generation", "all")]), "{all:?}");
    assert!(has(&[("message", "specialize"), ("state", "Cached"), ("types", "{x}")]), "{all:?}");
    assert!(has(&[("message", "call"), ("function", "main chunk"), ("file", "test.lua")]), "{all:?}");
    assert!(has(&[("message", "invalidate"), ("function", "get"), ("line", "8")]), "{all:?}");
    if engine.cpu() > trufa::Cpu::Baseline {
        assert!(
            has(&[("message", "kernel"), ("file", "test.lua"), ("line", "6"), ("within", "main chunk")]),
            "{all:?}"
        );
        assert!(has(&[("message", "stay_scalar"), ("file", "test.lua"), ("line", "7")]), "{all:?}");
    }
}

/// Takes more stack in each call than a coroutine's own has left.
struct Greedy(Recorder);

impl Greedy {
    #[inline(never)]
    fn recorder(&self) -> &Recorder {
        std::hint::black_box(&mut [0xAA_u8; 200 << 10]);
        &self.0
    }
}

impl Subscriber for Greedy {
    fn enabled(&self, metadata: &Metadata) -> bool {
        self.recorder().enabled(metadata)
    }

    fn new_span(&self, span: &Attributes) -> Id {
        self.recorder().new_span(span)
    }

    fn event(&self, event: &Event) {
        self.recorder().event(event);
    }

    fn record(&self, id: &Id, values: &Record) {
        self.recorder().record(id, values);
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, id: &Id) {
        self.recorder().enter(id);
    }

    fn exit(&self, id: &Id) {
        self.recorder().exit(id);
    }

    fn clone_span(&self, id: &Id) -> Id {
        self.recorder().clone_span(id)
    }

    fn try_close(&self, id: Id) -> bool {
        self.recorder().try_close(id)
    }
}

#[test]
fn a_subscriber_does_not_overrun_a_coroutines_stack() {
    // Each coroutine reports from another depth, while its neighbours in the slab are suspended.
    let source = "local span, threads, total = require('tracing').span, {}, 0
        local work = [[
          local function twice(p) return p.x * 2 end
          for i = 1, 9 do twice { x = i < 7 and i or 0.5 } end
          local a = require('ffi').new('int[99]') for i = 0, 98 do a[i] = i end
          limit = 'a' local function get() return limit end get() get() get() get() limit = 'b'
          coroutine.yield() return 1]]
        local function descend(depth)
          if depth == 0 then return span('deep', load(work)) + 0 end
          return select(2, assert(pcall(descend, depth - 1))) + 0
        end
        for i = 1, 48 do threads[i] = coroutine.wrap(function() coroutine.yield() return descend(i * 8) end) threads[i]() end
        for _, resume in ipairs(threads) do resume() end
        for _, resume in ipairs(threads) do total = total + resume() end
        return total";
    for tier in [Tier::Interpreter, Tier::Vector] {
        let engine = Engine::builder().tier(tier).stress(Stress { compile: true, ..Stress::default() }).build();
        let log = record_with(Greedy, || {
            assert_eq!(engine.context().build().eval::<i64>("test.lua", source).unwrap(), 48);
        });
        assert_eq!(log.all.iter().filter(|fields| title(fields) == "deep").count(), 48);
    }
}
