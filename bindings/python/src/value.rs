//! A script's value as a Python object.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_int;
use std::hash::{DefaultHasher, Hash, Hasher};

use pyo3::exceptions::{PyAttributeError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyRange, PyString, PyTuple};
use pyo3::{PyTraverseError, PyVisit, ffi};
use trufa::{Error, ErrorKind, Value, ValueKind, Variadic};

use crate::context::Heap;
use crate::copies::Copier;
use crate::errors::Outcome;
use crate::function::{self, Vectorcall};
use crate::objects::Origin;
use crate::session::{Session, enter};

type Object<'py> = Bound<'py, PyAny>;

/// The methods below, which hide a script's members of the same names.
const METHODS: [&str; 9] = [
    "get_member",
    "set_member",
    "has_member",
    "remove_member",
    "invoke_member",
    "member_names",
    "get_member_pointer",
    "get_entry",
    "get_entries",
];

thread_local! {
    /// PyO3 answers an `AttributeError` from `__getattribute__` by calling `__getattr__`, which raises it again.
    static NOT_FOUND: Cell<Option<PyErr>> = const { Cell::new(None) };
}

/// A table, function, coroutine or native data of a script's. It keeps its context alive.
#[pyclass(frozen, mapping, subclass, weakref, name = "Value", module = "trufa")]
pub struct ScriptValue {
    pub heap: Py<Heap>,
    pub value: Value,
    /// Python reads it from the instances that are functions.
    pub vectorcall: Vectorcall,
}

#[inline(always)]
fn is_pythons(name: &str) -> bool {
    (name.starts_with("__") && name.ends_with("__")) || (name.len() >= "get_entry".len() && METHODS.contains(&name))
}

impl ScriptValue {
    pub fn wrap<'py>(heap: &Bound<'py, Heap>, value: Value) -> PyResult<Object<'py>> {
        let is_function = value.kind() == ValueKind::Function;
        let object =
            Bound::new(heap.py(), ScriptValue { heap: heap.clone().unbind(), value, vectorcall: function::call })?;
        if is_function {
            function::make_quick_to_call(&object)?;
        }
        Ok(object.into_any())
    }

    #[inline(always)]
    pub fn call<'a, 'py>(
        &self,
        py: Python<'py>,
        arguments: impl Iterator<Item = Borrowed<'a, 'py, PyAny>>,
    ) -> PyResult<Object<'py>> {
        self.enter(
            py,
            #[inline(always)]
            |cx| {
                cx.call_script(
                    arguments,
                    #[inline(always)]
                    |scope, arguments, results| scope.call_with(&self.value, arguments, |result| results.push(result)),
                )
            },
        )
    }

    #[inline(always)]
    fn enter<'py, T>(&self, py: Python<'py>, body: impl FnOnce(&mut Session<'_, 'py>) -> Outcome<T>) -> PyResult<T> {
        enter(self.heap.bind(py), body)
    }

    /// Sends a message whose answer needs no conversion.
    fn ask<T: Send>(
        &self,
        py: Python,
        message: impl FnOnce(&mut trufa::Scope, &Value) -> trufa::Result<T> + Send,
    ) -> PyResult<T> {
        self.enter(py, |cx| Ok(cx.send(&self.value, |scope| message(scope, &self.value))?))
    }

    #[inline(always)]
    fn member<'py>(&self, py: Python<'py>, name: &str, default: Option<Object<'py>>) -> PyResult<Object<'py>> {
        self.enter(
            py,
            #[inline(always)]
            |cx| match cx.peek_member(&self.value, name) {
                Some(found) => cx.object_for(found),
                None => self.look_up(cx, name, default),
            },
        )
    }

    /// Whatever has no such member, or no members at all, is an `AttributeError`.
    #[inline(never)]
    fn look_up<'py>(
        &self,
        cx: &mut Session<'_, 'py>,
        name: &str,
        default: Option<Object<'py>>,
    ) -> Outcome<Object<'py>> {
        let (owner, missing) = (&self.value, |message| Error::new(ErrorKind::UnknownIdentifier, message));
        let error = match cx.send(owner, |scope| scope.get_member::<Value>(owner, name)) {
            Ok(found) if !found.is_nil() || owner.kind() == ValueKind::Native => return cx.object_for(found),
            Ok(_) => missing(format!("{} has no member '{name}'", cx.type_of(owner))),
            Err(error) if error.traceback().is_some() => return Err(error.into()),
            Err(error) if matches!(error.kind(), ErrorKind::UnknownIdentifier | ErrorKind::UnsupportedMessage) => {
                missing(error.message().into_owned())
            }
            Err(error) => return Err(error.into()),
        };
        default.ok_or_else(|| error.into())
    }

    fn entry<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        self.enter(key.py(), |cx| {
            let key = cx.value_for(key, Origin::Host)?;
            let found = cx.send(&self.value, |scope| scope.get_entry(&self.value, key))?;
            cx.object_for(found)
        })
    }
}

#[pymethods]
impl ScriptValue {
    /// `value.name`, whatever the name. With a default, a missing member is not an error.
    #[pyo3(signature = (name, /, *default))]
    fn get_member<'py>(&self, name: &str, default: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        match default.len() {
            0 => self.member(default.py(), name, None),
            1 => self.member(default.py(), name, Some(default.get_item(0)?)),
            _ => Err(PyTypeError::new_err("get_member takes a name and at most one default")),
        }
    }

    /// `value.name = new`, whatever the name.
    #[pyo3(signature = (name, new, /))]
    fn set_member(&self, name: &str, new: &Bound<PyAny>) -> PyResult<()> {
        self.enter(new.py(), |cx| {
            let new = cx.value_for(new, Origin::Host)?;
            Ok(cx.send(&self.value, |scope| scope.set_member(&self.value, name, new))?)
        })
    }

    /// Whether it has that member. A table's nil is not one.
    #[pyo3(signature = (name, /))]
    fn has_member(&self, py: Python, name: &str) -> PyResult<bool> {
        self.ask(py, |scope, owner| scope.has_member(owner, name))
    }

    /// Removes a member from a table.
    #[pyo3(signature = (name, /))]
    fn remove_member(&self, py: Python, name: &str) -> PyResult<()> {
        self.ask(py, |scope, owner| scope.remove_member(owner, name))
    }

    /// The names of a struct's members, or a table's string keys.
    fn member_names(&self, py: Python) -> PyResult<Vec<String>> {
        self.ask(py, |scope, owner| scope.member_names(owner))
    }

    /// `value:name(...)`
    #[pyo3(signature = (name, /, *arguments))]
    fn invoke_member<'py>(&self, name: &str, arguments: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        self.enter(arguments.py(), |cx| {
            cx.call_script(arguments.iter_borrowed(), |scope, arguments, results| {
                let Variadic(all) = scope.invoke_member(&self.value, name, Variadic(arguments.iter().collect()))?;
                all.into_iter().for_each(|result| results.push(result));
                Ok(())
            })
        })
    }

    /// A pointer to a member of a struct. Its item 0 is the member.
    #[pyo3(signature = (name, /))]
    fn get_member_pointer<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Object<'py>> {
        self.enter(py, |cx| {
            let pointer = cx.get_member_pointer(&self.value, name)?;
            cx.object_for(pointer)
        })
    }

    /// `value[key]`, or `None` where a table has nothing.
    #[pyo3(signature = (key, /))]
    fn get_entry<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        self.entry(key)
    }

    /// A list of the keys and values that `pairs` gives, or of a struct's members.
    fn get_entries<'py>(&self, py: Python<'py>) -> PyResult<Vec<(Object<'py>, Object<'py>)>> {
        Copier::default().entries(py, self)
    }

    fn __getattribute__<'py>(this: &Bound<'py, Self>, name: &Bound<'py, PyString>) -> PyResult<Object<'py>> {
        let (py, text) = (this.py(), name.to_str()?);
        let found = match is_pythons(text) {
            // SAFETY: both are live objects, and the result is a new reference or null.
            true => unsafe {
                Bound::from_owned_ptr_or_err(py, ffi::PyObject_GenericGetAttr(this.as_ptr(), name.as_ptr()))
            },
            false => this.get().member(py, text, None),
        };
        found.inspect_err(|exception| {
            if exception.is_instance_of::<PyAttributeError>(py) {
                NOT_FOUND.set(Some(exception.clone_ref(py)));
            }
        })
    }

    fn __getattr__(&self, name: &str) -> PyResult<()> {
        Err(NOT_FOUND.take().unwrap_or_else(|| PyAttributeError::new_err(name.to_owned())))
    }

    fn __setattr__(&self, name: &str, new: &Bound<PyAny>) -> PyResult<()> {
        self.set_member(name, new)
    }

    fn __delattr__(&self, py: Python, name: &str) -> PyResult<()> {
        self.remove_member(py, name)
    }

    fn __dir__(&self, py: Python) -> Vec<String> {
        self.member_names(py).unwrap_or_default().into_iter().chain(METHODS.map(String::from)).collect()
    }

    fn __getitem__<'py>(&self, key: &Object<'py>) -> PyResult<Object<'py>> {
        match self.entry(key)? {
            found if found.is_none() && self.value.kind() == ValueKind::Table => {
                let error = Error::new(ErrorKind::InvalidIndex, format_args!("table has no entry {}", key.repr()?));
                Err(crate::errors::raise(key.py(), &error))
            }
            found => Ok(found),
        }
    }

    fn __setitem__<'py>(&self, key: &Object<'py>, new: &Object<'py>) -> PyResult<()> {
        self.enter(key.py(), |cx| {
            let (key, new) = (cx.value_for(key, Origin::Host)?, cx.value_for(new, Origin::Host)?);
            Ok(cx.send(&self.value, |scope| scope.set_entry(&self.value, key, new))?)
        })
    }

    fn __delitem__(&self, key: &Bound<PyAny>) -> PyResult<()> {
        self.__setitem__(key, key.py().None().bind(key.py()))
    }

    fn __len__(&self, py: Python) -> PyResult<usize> {
        let indices = self.ask(py, |scope, array| scope.element_indices(array))?;
        Ok(indices.end.saturating_sub(indices.start).max(0) as usize)
    }

    /// The elements if there are any, and otherwise the keys.
    fn __iter__<'py>(this: &Bound<'py, Self>) -> PyResult<Object<'py>> {
        let py = this.py();
        let indices = this.get().ask(py, |scope, array| match scope.element_indices(array) {
            Err(error) if error.kind() == ErrorKind::UnsupportedMessage && error.traceback().is_none() => Ok(0..0),
            indices => indices,
        })?;
        if indices.is_empty() {
            let keys = this.get().get_entries(py)?.into_iter().map(|(key, _)| key);
            return Ok(PyTuple::new(py, keys)?.try_iter()?.into_any());
        }
        let indices = PyRange::new(py, indices.start as isize, indices.end as isize)?;
        let entry = Bound::new(py, Copier::default())?.getattr("entry")?;
        let owners = py.import("itertools")?.call_method1("repeat", (this,))?;
        py.import("builtins")?.call_method1("map", (entry, owners, indices))
    }

    fn __bool__(&self) -> bool {
        true
    }

    #[pyo3(signature = (*arguments))]
    fn __call__<'py>(&self, arguments: &Bound<'py, PyTuple>) -> PyResult<Object<'py>> {
        self.call(arguments.py(), arguments.iter_borrowed())
    }

    fn __eq__(&self, other: &Bound<Self>) -> bool {
        self.value == other.get().value
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.value.hash(&mut hasher);
        hasher.finish()
    }

    fn __str__(&self, py: Python) -> PyResult<String> {
        self.enter(py, |cx| Ok(cx.detached(|scope| scope.to_string(&self.value))?))
    }

    fn __repr__(&self) -> String {
        format!("<trufa.Value {:?}>", self.value)
    }

    fn __reduce__(&self) -> PyResult<()> {
        let advice = "pickle trufa.to_python(value) for its data, or a trufa.Script for code";
        Err(PyTypeError::new_err(format!("a script's {} belongs to its context; {advice}", self.value.type_name())))
    }

    /// NumPy asks this only of what it could not take as a buffer.
    #[pyo3(signature = (*arguments, **options))]
    fn __array__<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Object<'py>> {
        let data = this.py().import("trufa")?.call_method1("to_python", (this,))?;
        if data.is(this) {
            return Err(PyTypeError::new_err(format!("a script's {} is not an array", this.get().value.type_name())));
        }
        let arguments: Vec<_> = [data].into_iter().chain(arguments).collect();
        this.py().import("numpy")?.call_method("array", PyTuple::new(this.py(), arguments)?, options)
    }

    /// # Safety
    /// `view` may be written, as Python's buffer protocol promises.
    unsafe fn __getbuffer__(this: Bound<Self>, view: *mut ffi::Py_buffer, flags: c_int) -> PyResult<()> {
        let mut filled = ffi::Py_buffer::new();
        let exported = this.get().enter(this.py(), |cx| cx.export(&this.get().value, &mut filled, flags));
        match exported {
            Ok(()) => filled.obj = this.into_ptr(),
            // SAFETY: it was filled, and then Ctrl-C came.
            Err(_) if !filled.internal.is_null() => unsafe { crate::export::release(&mut filled) },
            Err(_) => {}
        }
        // SAFETY: Python passes a view to fill, whose `obj` must be null after a failure.
        unsafe { view.write(filled) };
        exported
    }

    /// # Safety
    /// `view` was filled by `__getbuffer__`, and is released once.
    unsafe fn __releasebuffer__(&self, py: Python, view: *mut ffi::Py_buffer) {
        // SAFETY: Python passes a view that `__getbuffer__` filled, once.
        unsafe { crate::export::release(&mut *view) };
        self.heap.get().shared.held.sweep(py);
    }

    fn __traverse__(&self, visit: PyVisit) -> Result<(), PyTraverseError> {
        visit.call(&self.heap)
    }
}

/// What Lua's `type` gives for a value, or `ctype` for a native type.
#[pyfunction]
pub fn kind_of(value: &Bound<ScriptValue>) -> &'static str {
    let value = &value.get().value;
    if value.kind() == ValueKind::NativeType { "ctype" } else { value.type_name() }
}

/// The name of a value's type, such as `table` or `struct Particle [?]`.
#[pyfunction]
pub fn type_of(value: &Bound<ScriptValue>) -> PyResult<String> {
    value.get().enter(value.py(), |cx| Ok(cx.type_of(&value.get().value)))
}
