//! Python's buffers, lent to scripts in place.
//!
//! A loan holds the buffer's export, so the object can be neither freed nor resized under it. `trufa/_layout.py` says
//! what an element is, and the export says where the elements lie.

#![expect(unsafe_code)]

use std::cell::RefCell;
use std::ffi::c_int;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyMemoryView, PyTuple};
use pyo3::{ffi, intern};
use trufa::{Description, Dimension, Error, ErrorKind, Field, NumberKind, RawData, Value};

use crate::errors::{Outcome, refusal_or};
use crate::held::{Held, Reference};
use crate::objects::Origin;
use crate::resize::ResizeGuard;
use crate::session::Session;

pub fn is_buffer(object: &Bound<PyAny>) -> bool {
    // SAFETY: it is a live object.
    unsafe { ffi::PyObject_CheckBuffer(object.as_ptr()) != 0 }
}

pub struct Buffer {
    /// The export. It is boxed since its exporter may point into it.
    view: Box<ffi::Py_buffer>,
    /// What Python's collector must not take for garbage. It is not shown these references.
    pinned: Vec<Py<PyAny>>,
}

impl Buffer {
    fn of(object: &Bound<PyAny>) -> PyResult<Buffer> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: it is a live object, and the view is ours to fill.
        let status: c_int = unsafe { ffi::PyObject_GetBuffer(object.as_ptr(), &mut *view, ffi::PyBUF_STRIDES) };
        if status == 0 { Ok(Buffer { view, pinned: Vec::new() }) } else { Err(PyErr::fetch(object.py())) }
    }

    /// The object that the export keeps alive.
    pub fn exporter(&self) -> Option<&Py<PyAny>> {
        // SAFETY: a `Py` is a transparent pointer that is not null, and this one is owned by the export.
        unsafe { &*(&raw const self.view.obj).cast::<Option<Py<PyAny>>>() }.as_ref()
    }

    /// What keeps the memory in place, in a form that Python's collector may clear in any order. Clearing a `memoryview`
    /// that has an export is fatal before Python 3.13.
    fn into_reference(mut self, py: Python) -> PyResult<Reference> {
        let Some(exporter) = self.exporter().map(|exporter| exporter.bind(py).clone()) else {
            return Ok(Reference::Buffer(self));
        };
        if exporter.is_instance_of::<PyMemoryView>() {
            // A second view holds the memory that lies under the first, and is no export of it.
            return Ok(Reference::Object(PyMemoryView::from(&exporter)?.into_any().unbind()));
        } else if exporter.get_type().name()? == "_buffer_wrapper" {
            // It stands for a class with `__buffer__`, and has an export of the view which that returned.
            let parts: Vec<Bound<PyAny>> = py.import("gc")?.call_method1("get_referents", (exporter,))?.extract()?;
            self.pinned.extend(parts.into_iter().filter(Bound::is_instance_of::<PyMemoryView>).map(Bound::unbind));
        }
        Ok(Reference::Buffer(self))
    }

    fn dimensions(&self) -> Vec<Dimension> {
        let (view, mut dense) = (&self.view, self.view.itemsize);
        let dimension = |axis| {
            // SAFETY: each of these that is there has an entry for each axis. ctypes leaves the strides out.
            let (length, stride) = unsafe {
                let length = if view.shape.is_null() { view.len / view.itemsize.max(1) } else { *view.shape.add(axis) };
                (length, if view.strides.is_null() { dense } else { *view.strides.add(axis) })
            };
            dense = dense.saturating_mul(length);
            Dimension { length: length as usize, stride }
        };
        let mut dimensions: Vec<_> = (0..view.ndim as usize).rev().map(dimension).collect();
        dimensions.reverse();
        dimensions
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the view was filled, and is released once.
        Python::try_attach(|_| unsafe { ffi::PyBuffer_Release(&mut *self.view) });
    }
}

/// A context's type for each layout that it has met, so that equal layouts share compiled code.
pub struct Types {
    indices: Py<PyDict>,
    types: RefCell<Vec<Value>>,
}

impl Types {
    pub fn new(py: Python) -> Types {
        Types { indices: PyDict::new(py).unbind(), types: RefCell::default() }
    }
}

/// How the sandbox hands over a part of a library's object.
#[pyclass(frozen, module = "trufa._trufa")]
pub struct ReadOnly(pub Py<PyAny>);

#[pymethods]
impl ReadOnly {
    #[new]
    fn new(part: Py<PyAny>) -> ReadOnly {
        ReadOnly(part)
    }
}

pub enum Lent {
    /// A view, and the bytes of its elements.
    View(Value, usize),
    /// NumPy's scalars are buffers too, and are copied.
    Number(Value),
}

type Layout<'py> = Bound<'py, PyAny>;

impl<'py> Session<'_, 'py> {
    fn type_for(&mut self, layout: &Layout<'py>) -> Outcome<Value> {
        let Types { indices, types } = &self.shared.state.get(self.py).types;
        if let Some(index) = indices.bind(self.py).get_item(layout)? {
            let index: usize = index.extract()?;
            return Ok(types.borrow()[index].clone());
        }
        let description = self.description_of(layout)?;
        let ty = self.define_type(&description)?;
        let index = types.borrow().len();
        types.borrow_mut().push(ty.clone());
        indices.bind(self.py).set_item(layout, index)?;
        Ok(ty)
    }

    fn description_of(&mut self, layout: &Layout<'py>) -> Outcome<Description> {
        if let Ok((element, length)) = layout.extract::<(Layout, usize)>() {
            return Ok(Description::Array { element: self.type_for(&element)?, length });
        } else if let Ok((kind, size, is_swapped)) = layout.extract::<(char, usize, bool)>() {
            let kind = match kind {
                'i' => NumberKind::Signed,
                'u' => NumberKind::Unsigned,
                'f' => NumberKind::Float,
                _ => NumberKind::Boolean,
            };
            return Ok(Description::Number { kind, size, is_swapped });
        }
        let (name, size, fields): (String, usize, Vec<Layout>) = layout.extract()?;
        let field = |field: &Layout<'py>| {
            let (name, layout, offset, bits): (String, Layout, usize, Option<(u32, u32)>) = field.extract()?;
            let bits = bits.map(|(low, width)| low..low.saturating_add(width));
            Ok(Field { name, ty: self.type_for(&layout)?, offset, bits, is_readonly: false })
        };
        Ok(Description::Struct { name, size, fields: fields.iter().map(field).collect::<Outcome<_>>()? })
    }

    /// Lends a buffer until `end_loan`, or until scripts drop it.
    pub fn lend_buffer(&mut self, object: &Bound<'py, PyAny>, origin: Origin<'_, 'py>) -> Outcome<Lent> {
        static ELEMENT_OF: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let py = self.py;
        let layout = ELEMENT_OF.import(py, "trufa._layout", "element_of")?.call1((object,));
        let layout = layout.map_err(|exception| refusal_or(py, exception))?;
        if !layout.is_instance_of::<PyTuple>() {
            return self.value_for(&layout, Origin::Host).map(Lent::Number);
        }
        let may_write = match origin {
            Origin::Host | Origin::Script => true,
            Origin::Library => false,
            Origin::Attribute(owner, name) => self.ask(intern!(py, "may_write"), (owner, name))?.is_truthy()?,
        };
        let (element, buffer) = (self.type_for(&layout)?, Buffer::of(object)?);
        let (size, view) = (self.size_of(&element)?, &buffer.view);
        if size != view.itemsize as usize {
            let message = format_args!("the buffer's items have {} bytes, but its format has {size}", view.itemsize);
            return Err(Error::new(ErrorKind::UnsupportedType, message).into());
        }
        let (start, is_writable, bytes) = (view.buf.cast(), may_write && view.readonly == 0, view.len as usize);
        let data = RawData { element, start, dimensions: buffer.dimensions(), is_writable };
        let (guards, export) = (ResizeGuard::acquire_all(object)?, buffer.into_reference(py)?);
        let references = guards.into_iter().map(Reference::ResizeGuard).chain([export]);
        let held: Vec<Held> = references.map(|reference| Held::new(py, self.shared, reference)).collect();
        // SAFETY: the exporter vouches for these elements until the reference is released, which is after `held` is dropped.
        Ok(Lent::View(unsafe { self.lend_raw(&data, held) }?, bytes))
    }

    /// Lends a buffer until scripts drop it. Memory that only they may come to keep alive hastens their collector.
    pub fn lend_for_good(&mut self, object: &Bound<'py, PyAny>, origin: Origin<'_, 'py>) -> Outcome<Value> {
        // SAFETY: it is a live object.
        let is_fresh = unsafe { ffi::Py_REFCNT(object.as_ptr()) } == 1;
        match self.lend_buffer(object, origin)? {
            Lent::View(view, bytes) if is_fresh || matches!(origin, Origin::Host) => {
                Ok(self.detached(|scope| scope.add_pressure(bytes)).map(|()| view)?)
            }
            Lent::View(value, _) | Lent::Number(value) => Ok(value),
        }
    }
}
