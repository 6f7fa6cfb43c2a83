//! Which greenlet is running, in a program that uses them. This package never imports them itself.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};

static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
static GETCURRENT: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
/// How many modules there were at the last look. Comparing that is all that a program without greenlets pays.
static MODULES_SEEN: AtomicUsize = AtomicUsize::new(0);

/// The address of a greenlet. None is a thread's first, from before there could be another.
#[derive(Clone, Copy, Default)]
pub struct Greenlet(Option<usize>);

pub fn prepare(py: Python) -> PyResult<()> {
    _ = MODULES.set(py, py.import("sys")?.getattr("modules")?.cast_into::<PyDict>()?.unbind());
    Ok(())
}

/// The module `name`, if the program has imported it.
pub fn get_imported_module<'py>(name: &Bound<'py, PyString>) -> Option<Bound<'py, PyAny>> {
    MODULES.get(name.py())?.bind(name.py()).get_item(name).ok()?.filter(|module| !module.is_none())
}

#[cold]
fn look(py: Python<'_>) -> Option<&Py<PyAny>> {
    let modules = MODULES.get(py)?.bind(py);
    MODULES_SEEN.store(modules.len(), Relaxed);
    let module = modules.get_item(intern!(py, "greenlet._greenlet")).ok()??;
    _ = GETCURRENT.set(py, module.getattr("getcurrent").ok()?.unbind());
    GETCURRENT.get(py)
}

impl Greenlet {
    /// It can run Python code, since greenlets are freed at such moments.
    #[inline(always)]
    pub fn current(py: Python) -> Greenlet {
        let has_imported = || MODULES.get(py).is_some_and(|all| all.bind(py).len() != MODULES_SEEN.load(Relaxed));
        let getcurrent = GETCURRENT.get(py).or_else(|| if has_imported() { look(py) } else { None });
        Greenlet(getcurrent.and_then(|getcurrent| getcurrent.bind(py).call0().ok()).map(|found| found.as_ptr().addr()))
    }

    pub fn is_current(self, py: Python) -> bool {
        let getcurrent = GETCURRENT.get(py).or_else(|| look(py));
        let Some(current) = getcurrent.and_then(|getcurrent| getcurrent.bind(py).call0().ok()) else { return true };
        match self.0 {
            Some(address) => address == current.as_ptr().addr(),
            None => current.getattr(intern!(py, "parent")).is_ok_and(|parent| parent.is_none()),
        }
    }
}
