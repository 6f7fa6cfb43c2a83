//! The native half of the `trufa` package: Python objects over the Rust API, with no rules of their own.
//!
//! Invariants:
//! - A context is used inside a `Session`, by the one thread that holds its lock. Python code may run at any point of
//!   a session and enter the context again, so no reference to the scope is held across a call to Python.
//! - The Lua heap never owns a Python reference. It holds indices into the context's `held` table, which Python's
//!   collector can see, and which is emptied only with the GIL.
//! - What a script may do with a Python object is decided in `trufa/_sandbox.py`.

mod buffers;
mod context;
mod convert;
mod copies;
mod crossing;
mod cycles;
mod errors;
mod export;
mod function;
mod greenlets;
mod held;
mod lock;
mod objects;
mod resize;
mod session;
mod shutdown;
mod signals;
mod value;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _trufa(module: &Bound<PyModule>) -> PyResult<()> {
    lock::require_gil(module.py())?;
    signals::prepare();
    greenlets::prepare(module.py())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<buffers::ReadOnly>()?;
    module.add_class::<context::Heap>()?;
    module.add_class::<copies::Copier>()?;
    module.add_class::<value::ScriptValue>()?;
    module.add_function(wrap_pyfunction!(value::kind_of, module)?)?;
    module.add_function(wrap_pyfunction!(value::type_of, module)?)
}
