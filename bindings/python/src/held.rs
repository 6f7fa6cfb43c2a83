//! The Python references that a context's scripts keep alive.
//!
//! Lua's collector runs without the GIL and at moments when no Python code may, so it only notes what it has let go.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::buffers::Buffer;
use crate::crossing::drop_now;
use crate::lock::UnderGil;
use crate::resize::ResizeGuard;
use crate::session::Shared;

pub enum Reference {
    Object(Py<PyAny>),
    Buffer(Buffer),
    ResizeGuard(ResizeGuard),
}

#[derive(Default)]
struct Slots {
    references: Vec<Option<Reference>>,
    free: Vec<usize>,
}

#[derive(Default)]
pub struct HeldTable {
    slots: UnderGil<RefCell<Slots>>,
    released: Mutex<Vec<usize>>,
    has_released: AtomicBool,
}

/// Keeps one reference in a context's table. It may be dropped without the GIL.
pub struct Held {
    pub shared: Arc<Shared>,
    pub index: usize,
}

impl Held {
    pub fn new(py: Python, shared: &Arc<Shared>, reference: Reference) -> Held {
        let mut slots = shared.held.slots.get(py).borrow_mut();
        let index = slots.free.pop().unwrap_or(slots.references.len());
        if index == slots.references.len() {
            slots.references.push(None);
        }
        slots.references[index] = Some(reference);
        Held { shared: shared.clone(), index }
    }

    pub fn object(shared: &Arc<Shared>, object: &Bound<PyAny>) -> Held {
        Held::new(object.py(), shared, Reference::Object(object.clone().unbind()))
    }

    pub fn get<'py>(&self, py: Python<'py>) -> Bound<'py, PyAny> {
        self.shared.held.get(py, self.index)
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        let table = &self.shared.held;
        table.released.lock().unwrap_or_else(PoisonError::into_inner).push(self.index);
        table.has_released.store(true, Ordering::Release);
    }
}

impl HeldTable {
    /// The object at the index of a live [`Held`].
    pub fn get<'py>(&self, py: Python<'py>, index: usize) -> Bound<'py, PyAny> {
        match &self.slots.get(py).borrow().references[index] {
            Some(Reference::Object(object)) => object.bind(py).clone(),
            _ => unreachable!("a held object stays until it is released"),
        }
    }

    /// Replaces the objects at `indices` with `None`, which can run any Python code.
    pub fn clear_objects(&self, py: Python, indices: &[usize]) {
        let mut slots = self.slots.get(py).borrow_mut();
        let clear = |&index: &usize| slots.references[index].replace(Reference::Object(py.None()));
        let references: Vec<_> = indices.iter().map(clear).collect();
        drop(slots);
        drop_now(py, references);
    }

    /// Drops every resize guard, since the context is about to be freed.
    pub fn clear_resize_guards(&self, py: Python) {
        let slots = self.slots.get(py).borrow();
        let is_guard = |&index: &usize| matches!(slots.references[index], Some(Reference::ResizeGuard(_)));
        let indices: Vec<usize> = (0..slots.references.len()).filter(is_guard).collect();
        drop(slots);
        self.clear_objects(py, &indices);
    }

    /// Drops what has been released, which can run any Python code.
    #[inline(always)]
    pub fn sweep(&self, py: Python) {
        if self.has_released.load(Ordering::Acquire) {
            self.drop_released(py);
        }
    }

    #[cold]
    fn drop_released(&self, py: Python) {
        self.has_released.swap(false, Ordering::AcqRel);
        let released = std::mem::take(&mut *self.released.lock().unwrap_or_else(PoisonError::into_inner));
        let mut slots = self.slots.get(py).borrow_mut();
        let references: Vec<_> = released.iter().map(|&index| slots.references[index].take()).collect();
        slots.free.extend(released);
        drop(slots);
        drop_now(py, references);
    }

    pub fn traverse(&self, visit: &PyVisit) -> Result<(), PyTraverseError> {
        let Ok(slots) = self.slots.get_in_traversal(visit).try_borrow() else { return Ok(()) };
        slots.references.iter().flatten().try_for_each(|reference| match reference {
            Reference::Object(object) => visit.call(object),
            Reference::Buffer(buffer) => visit.call(buffer.exporter()),
            Reference::ResizeGuard(ResizeGuard::Ctypes(guard)) => visit.call(&guard.object),
            Reference::ResizeGuard(ResizeGuard::Array(reference)) => visit.call(reference),
        })
    }
}
