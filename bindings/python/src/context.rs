//! The base class of `trufa.Context`: a Lua heap, its options and its end.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::atomic::AtomicPtr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use trufa::{Context, ContextBuilder, Engine, Gpu, Scope, Tier, Value};

use crate::buffers::Lent;
use crate::convert::with_bytes;
use crate::errors::raise;
use crate::held::{Held, HeldTable};
use crate::lock::UnderGil;
use crate::objects::Origin;
use crate::session::{Door, Shared, State, enter};
use crate::signals::Target;
use crate::value::ScriptValue;

type Object<'py> = Bound<'py, PyAny>;
type Grant = unsafe fn(ContextBuilder) -> ContextBuilder;

const TIERS: [(&str, Tier); 3] =
    [("vector", Tier::Vector), ("scalar", Tier::Scalar), ("interpreter", Tier::Interpreter)];
const GPUS: [(&str, Gpu); 3] = [("off", Gpu::Off), ("auto", Gpu::Auto), ("always", Gpu::Always)];
const GRANTS: [(&str, Grant); 5] = [
    ("files", ContextBuilder::allow_files),
    ("processes", ContextBuilder::allow_processes),
    ("binary_chunks", ContextBuilder::allow_binary_chunks),
    ("debug", ContextBuilder::allow_debug),
    ("native_access", ContextBuilder::allow_native_access),
];

fn choose<T: Copy>(option: &str, choices: &[(&str, T)], given: &str) -> PyResult<T> {
    choices.iter().find(|choice| choice.0 == given).map(|choice| choice.1).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|choice| choice.0).collect();
        PyValueError::new_err(format!("{option} cannot be '{given}'; it is one of {}", names.join(", ")))
    })
}

/// Contexts with the same options share an engine, and so its threads.
fn engine(tier: Tier, threads: usize, gpu: Gpu) -> Engine {
    type Engines = HashMap<(Tier, usize, Gpu), Engine>;
    static ENGINES: Mutex<Option<Engines>> = Mutex::new(None);
    let mut engines = ENGINES.lock().unwrap_or_else(PoisonError::into_inner);
    let engine = engines.get_or_insert_default().entry((tier, threads, gpu));
    engine.or_insert_with(|| Engine::builder().tier(tier).threads(threads).gpu(gpu).build()).clone()
}

pub fn create_weak_table(scope: &mut Scope, mode: &str) -> trufa::Result<Value> {
    let (table, metatable) = (scope.table()?, scope.table_from([("__mode", mode)])?);
    scope.set_metatable(&table, &metatable).map(|()| table)
}

/// One Lua heap. `trufa.Context` adds what is easier said in Python.
#[pyclass(frozen, subclass, module = "trufa._trufa")]
pub struct Heap {
    pub shared: Arc<Shared>,
    /// The `trufa._sandbox.Sandbox`, until the context is closed.
    sandbox: UnderGil<RefCell<Option<Held>>>,
    /// It is reached through the door of `shared`, and only to be dropped through this.
    context: UnderGil<RefCell<Option<Context>>>,
    runs_finalizers: bool,
}

impl Heap {
    /// Only for a session, during which the context is open.
    pub fn sandbox<'py>(&self, py: Python<'py>) -> Object<'py> {
        self.sandbox.get(py).borrow().as_ref().expect("the context is open").get(py)
    }

    /// Frees the heap. No session uses it from now on.
    fn free(&self, py: Python) {
        self.shared.state.get(py).door.set(Door::Closed);
        let context = self.context.get(py).take();
        // Finalizers have had their turn. This keeps any that is left from running here, with the GIL.
        self.shared.target.interrupter.interrupt();
        drop((context, self.sandbox.get(py).take()));
        self.shared.held.sweep(py);
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        Python::try_attach(|py| self.free(py));
    }
}

#[pymethods]
impl Heap {
    #[new]
    fn new(sandbox: &Bound<PyAny>, allow: Vec<String>, tier: &str, threads: usize, gpu: &str) -> PyResult<Heap> {
        let (py, engine) = (sandbox.py(), engine(choose("tier", &TIERS, tier)?, threads, choose("gpu", &GPUS, gpu)?));
        let failed = |error| raise(py, &error);
        if engine.gpu() == Gpu::Always {
            py.detach(|| engine.gpu_device()).map_err(failed)?;
        }
        let mut builder = engine.context();
        for grant in &allow {
            // SAFETY: the host has asked for it, and the manual says what that takes.
            builder = unsafe { choose("allow", &GRANTS, grant)?(builder) };
        }
        let mut context = builder.build();
        let shared = Arc::new(Shared {
            target: Target::new(context.interrupter()),
            thread_state: AtomicPtr::default(),
            held: HeldTable::default(),
            proxies: create_weak_table(&mut context, "v").map_err(failed)?,
            originals: create_weak_table(&mut context, "k").map_err(failed)?,
            state: UnderGil::new(State::new(py, &mut context)),
        });
        let (printer, collector) = (shared.clone(), shared.clone());
        context.around_collections(move |scope, collect| collector.on_script_side(scope, collect));
        context.set_print_with_scope(move |scope, line| printer.print(scope, line));
        Ok(Heap {
            sandbox: UnderGil::new(RefCell::new(Some(Held::object(&shared, sandbox)))),
            shared,
            context: UnderGil::new(RefCell::new(Some(context))),
            runs_finalizers: allow.iter().any(|grant| ["files", "processes", "native_access"].contains(&&**grant)),
        })
    }

    /// Compiles Lua source to a function, without running it. Messages refer to it as `name`.
    #[pyo3(signature = (source, name = "script"))]
    fn load<'py>(this: &Bound<'py, Self>, source: &Object<'py>, name: &str) -> PyResult<Object<'py>> {
        let source = with_bytes(source, <[u8]>::to_vec)?;
        let source = source.ok_or_else(|| PyTypeError::new_err("the source must be str or bytes"))?;
        enter(this, |cx| {
            let source = source.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&source);
            let function = cx.detached(|scope| scope.load(name, source))?;
            cx.object_for(function)
        })
    }

    /// Compiles a file to a function, whether or not scripts may read files.
    fn load_file<'py>(this: &Bound<'py, Self>, path: PathBuf) -> PyResult<Object<'py>> {
        enter(this, |cx| {
            let function = cx.detached(|scope| scope.load_file(path))?;
            cx.object_for(function)
        })
    }

    /// The table of globals.
    #[getter]
    fn globals<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        enter(this, |cx| {
            let globals = cx.globals();
            cx.object_for(globals)
        })
    }

    /// Has `require(name)` give `module`.
    fn add_module<'py>(this: &Bound<'py, Self>, name: &str, module: &Object<'py>) -> PyResult<()> {
        enter(this, |cx| {
            let module = cx.value_for(module, Origin::Host)?;
            Ok(cx.detached(|scope| scope.add_module(name, module))?)
        })
    }

    fn _new_table<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        enter(this, |cx| {
            let table = cx.table()?;
            cx.object_for(table)
        })
    }

    fn _lend<'py>(this: &Bound<'py, Self>, buffer: &Object<'py>) -> PyResult<Object<'py>> {
        enter(this, |cx| match cx.lend_buffer(buffer, Origin::Host)? {
            Lent::View(view, _) => cx.object_for(view),
            Lent::Number(_) => Err(PyTypeError::new_err("a NumPy scalar cannot be lent").into()),
        })
    }

    fn _end_loan(this: &Bound<Self>, view: &Bound<ScriptValue>) -> PyResult<()> {
        // Ctrl-C must not leave it open, and a context that is closed has ended it.
        let ended = |cx: &mut Scope| cx.end_loan(&view.get().value);
        let first = enter(this, |cx| Ok(ended(cx)?));
        if this.get().closed(this.py()) { Ok(()) } else { first.inspect_err(|_| _ = enter(this, |cx| Ok(ended(cx)?))) }
    }

    /// The seconds that each call from Python may take, or `None`.
    #[getter]
    fn timeout(&self, py: Python) -> Option<f64> {
        self.shared.state.get(py).timeout.get().map(|timeout| timeout.as_secs_f64())
    }

    #[setter]
    fn set_timeout(&self, py: Python, seconds: Option<f64>) -> PyResult<()> {
        if seconds.is_some_and(|seconds| seconds.is_nan() || seconds < 0.0) {
            return Err(PyValueError::new_err("timeout must be None or at least 0"));
        }
        self.shared.state.get(py).timeout.set(seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()));
        Ok(())
    }

    /// The bytes at which scripts fail with `MemoryLimitError`, or `None`. Python's own memory is not counted.
    #[getter]
    fn memory_limit(this: &Bound<Self>) -> PyResult<Option<usize>> {
        enter(this, |cx| Ok(cx.memory_limit()))
    }

    #[setter]
    fn set_memory_limit(this: &Bound<Self>, bytes: Option<usize>) -> PyResult<()> {
        enter(this, |cx| {
            cx.set_memory_limit(bytes);
            Ok(())
        })
    }

    /// The bytes that count against the memory limit.
    #[getter]
    fn used_memory(this: &Bound<Self>) -> PyResult<usize> {
        enter(this, |cx| Ok(cx.used_memory()))
    }

    /// Stops the running call with `ScriptInterruptedError`, or the next one if none is running. Any thread may call it.
    fn interrupt(&self) {
        self.shared.target.interrupter.interrupt();
    }

    /// Frees all that scripts cannot reach, and so releases the Python objects and buffers that they have dropped.
    /// That includes cycles of Python objects and script values.
    fn collect_garbage(this: &Bound<Self>) -> PyResult<()> {
        enter(this, |cx| {
            cx.collect_cycles()?;
            cx.ask(pyo3::intern!(cx.py, "release_library_parts"), ())?;
            Ok(cx.detached(Scope::collect_garbage)?)
        })
    }

    /// What each hot loop has become, and what kept it from more.
    fn explain(this: &Bound<Self>) -> PyResult<String> {
        enter(this, |cx| Ok(cx.detached(|scope| Ok(scope.explain().to_string()))?))
    }

    /// Whether it has been closed.
    #[getter]
    fn closed(&self, py: Python) -> bool {
        matches!(self.shared.state.get(py).door.get(), Door::Closed)
    }

    /// Frees the heap and releases all that its scripts hold. Buffers that were taken from it stay valid.
    fn close(this: &Bound<Self>) -> PyResult<()> {
        let (py, heap) = (this.py(), this.get());
        if heap.closed(py) {
            return Ok(());
        }
        enter(this, |cx| {
            if !cx.is_outermost {
                return Err(PyRuntimeError::new_err("a context cannot be closed while it is running").into());
            } else if heap.runs_finalizers {
                // Only a stop gets past a finalizer, and then the rest are not wanted.
                _ = cx.detached(Scope::finalize);
            }
            heap.free(py);
            Ok(())
        })
    }

    /// For `__del__`, which Python calls while all that the finalizers could reach is still whole.
    fn _finalize(this: &Bound<Self>) {
        if this.get().runs_finalizers && !this.get().closed(this.py()) {
            _ = enter(this, |cx| Ok(cx.detached(Scope::finalize)?));
        }
        this.get().shared.held.clear_resize_guards(this.py());
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        self.shared.held.traverse(&visit)
    }

    fn __clear__(&self, py: Python) {
        self.free(py);
    }
}
