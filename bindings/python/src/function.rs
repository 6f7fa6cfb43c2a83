//! The subclass of `Value` for functions, which Python calls without making a tuple of the arguments.
//!
//! PyO3 has no vectorcall for classes, so the subclass is made by hand. The protocol joined the stable ABI in 3.12, and
//! is the same in 3.11.

#![expect(unsafe_code)]

use std::ffi::{c_int, c_uint};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

use pyo3::exceptions::{PySystemError, PyTypeError};
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::crossing::drop_now;
use crate::value::ScriptValue;

const HAVE_VECTORCALL: c_uint = 1 << 11;
/// The top bit of the count of arguments is a flag.
const COUNT_MASK: usize = usize::MAX >> 1;

pub type Vectorcall = unsafe extern "C" fn(*mut PyObject, *const *mut PyObject, usize, *mut PyObject) -> *mut PyObject;

/// # Safety
/// Python calls it, by the protocol, on a `Value`.
pub unsafe extern "C" fn call(
    callee: *mut PyObject,
    arguments: *const *mut PyObject,
    count: usize,
    keywords: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: the caller has the GIL.
    let py = unsafe { Python::assume_attached() };
    let called = catch_unwind(AssertUnwindSafe(|| {
        // SAFETY: the caller keeps the callee, that many arguments and any tuple of keywords alive.
        let (callee, arguments, has_keywords) = unsafe {
            let arguments = (0..count & COUNT_MASK).map(|index| Borrowed::from_ptr(py, *arguments.add(index)));
            let has_keywords = !keywords.is_null() && ffi::PyTuple_Size(keywords) > 0;
            (Borrowed::from_ptr(py, callee).cast_unchecked::<ScriptValue>(), arguments, has_keywords)
        };
        if has_keywords {
            return fail(py, PyTypeError::new_err("a script's function takes no keyword arguments"));
        }
        callee.get().call(py, arguments).map_or_else(|exception| fail(py, exception), Bound::into_ptr)
    }));
    called.unwrap_or_else(|_| fail(py, PySystemError::new_err("internal error in Trufa; see stderr for details")))
}

#[cold]
fn fail(py: Python, exception: PyErr) -> *mut PyObject {
    drop_now(py, ());
    exception.restore(py);
    ptr::null_mut()
}

/// `sample` shows where in an instance Python finds [`call`].
fn make_class(sample: &Bound<ScriptValue>) -> PyResult<Py<PyAny>> {
    let offset = (&raw const sample.get().vectorcall).addr() - sample.as_ptr().addr();
    let member = ffi::PyMemberDef {
        name: c"__vectorcalloffset__".as_ptr(),
        type_code: ffi::Py_T_PYSSIZET,
        offset: offset as isize,
        flags: ffi::Py_READONLY,
        doc: ptr::null(),
    };
    let mut members = [member, ffi::PyMemberDef::default()];
    let members = ffi::PyType_Slot { slot: ffi::Py_tp_members, pfunc: members.as_mut_ptr().cast() };
    let mut slots = [members, ffi::PyType_Slot::default()];
    let mut spec = ffi::PyType_Spec {
        name: c"trufa.Value".as_ptr(),
        basicsize: sample.get_type().getattr("__basicsize__")?.extract::<c_int>()?,
        itemsize: 0,
        flags: ffi::Py_TPFLAGS_DEFAULT as c_uint | HAVE_VECTORCALL,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: both lists end with zeros, and Python copies them. The result is a new reference or null.
    let class = unsafe {
        Bound::from_owned_ptr_or_err(sample.py(), ffi::PyType_FromSpecWithBases(&mut spec, sample.get_type().as_ptr()))
    };
    class.map(Bound::unbind)
}

/// Makes a `Value` that no one else has seen yet an instance of the subclass.
pub fn make_quick_to_call(value: &Bound<ScriptValue>) -> PyResult<()> {
    static CLASS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let class = CLASS.get_or_try_init(value.py(), || make_class(value))?.bind(value.py()).clone();
    // SAFETY: this is what assigning `__class__` does: the layouts are the same, and an instance owns its class.
    unsafe { ffi::Py_DECREF(ptr::replace(&raw mut (*value.as_ptr()).ob_type, class.into_ptr().cast()).cast()) };
    Ok(())
}
