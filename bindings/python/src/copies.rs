//! Bounds on copying a script's data into Python.
//!
//! A script can name one long string, or one long run of entries, any number of times at almost no cost. So a conversion
//! copies each string once, and takes no more entries in all than the memory limit could hold.

#![expect(unsafe_code)]

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;

use pyo3::prelude::*;
use trufa::{Error, ErrorKind, Scope, Value, ValueKind};

use crate::errors::Outcome;
use crate::lock::UnderGil;
use crate::objects::Origin;
use crate::session::{Session, enter};
use crate::value::ScriptValue;

type Object<'py> = Bound<'py, PyAny>;

/// A shorter string's copy is about the size of any other Python object.
const LONG_STRING: usize = 64;
/// The bytes that a table needs for an entry, so no table within a memory limit has more entries than that allows.
const SMALLEST_ENTRY: usize = 16;

/// The long strings that one conversion has copied, by the address of their bytes.
#[derive(Default)]
pub struct Strings {
    copies: RefCell<BTreeMap<usize, (Value, Py<PyAny>)>>,
    /// Looking for unused copies only when their number has doubled keeps the cost for each constant.
    next_look: Cell<usize>,
}

impl Strings {
    /// Forgets the copies that Python has dropped, so that a loop over many strings does not keep them all.
    fn add(&self, address: usize, string: Value, copy: &Object) {
        let mut copies = self.copies.borrow_mut();
        if copies.len() >= self.next_look.get() {
            // SAFETY: it is a live object, and this thread has the GIL.
            let unused = copies.extract_if(.., |_, (_, copy)| unsafe { pyo3::ffi::Py_REFCNT(copy.as_ptr()) } == 1);
            unused.for_each(|(_, (_, unused))| unused.drop_ref(copy.py()));
            self.next_look.set(2 * copies.len());
        }
        copies.insert(address, (string, copy.clone().unbind()));
    }
}

impl Drop for Strings {
    #[inline]
    fn drop(&mut self) {
        if !self.copies.get_mut().is_empty() {
            // In a quick call, PyO3 would otherwise put these drops off.
            Python::try_attach(|_| self.copies.get_mut().clear());
        }
    }
}

impl<'py> Session<'_, 'py> {
    /// As [`Session::object_for`], for one of many values.
    #[inline]
    pub fn object_among(&mut self, value: Value, strings: &Strings) -> Outcome<Object<'py>> {
        if value.kind() != ValueKind::String || self.bytes(&value)?.len() < LONG_STRING {
            return self.object_for(value);
        }
        let address = self.bytes(&value)?.as_ptr().addr();
        if let Some((_, copy)) = strings.copies.borrow().get(&address).filter(|(string, _)| *string == value) {
            return Ok(copy.bind(self.py).clone());
        }
        self.object_for(value.clone()).inspect(|copy| strings.add(address, value, copy))
    }
}

/// One conversion, over any number of calls.
#[derive(Default)]
#[pyclass(frozen, module = "trufa._trufa")]
pub struct Copier {
    strings: UnderGil<Strings>,
    /// The address of the context that entries were last taken from, and how many.
    taken: UnderGil<Cell<(usize, usize)>>,
}

#[pymethods]
impl Copier {
    #[new]
    fn new() -> Copier {
        Copier::default()
    }

    /// `owner.get_entry(key)`
    fn entry<'py>(&self, owner: &ScriptValue, key: &Object<'py>) -> PyResult<Object<'py>> {
        enter(owner.heap.bind(key.py()), |cx| {
            let key = cx.value_for(key, Origin::Host)?;
            let found = cx.send(&owner.value, |scope| scope.get_entry(&owner.value, key))?;
            cx.object_among(found, self.strings.get(cx.py))
        })
    }

    /// `owner.get_entries()`
    pub fn entries<'py>(&self, py: Python<'py>, owner: &ScriptValue) -> PyResult<Vec<(Object<'py>, Object<'py>)>> {
        let (strings, taken, context) = (self.strings.get(py), self.taken.get(py), owner.heap.as_ptr().addr());
        let before = if taken.get().0 == context { taken.get().1 } else { 0 };
        enter(owner.heap.bind(py), |cx| {
            let mut entries = Vec::new();
            let add = |scope: &mut Scope, key: Value, value: Value| {
                entries.push((key, value));
                // A `__pairs` need never end, and the list is memory that the script makes the host spend.
                let is_over = scope.memory_limit().is_some_and(|limit| before + entries.len() > limit / SMALLEST_ENTRY);
                if is_over { Err(Error::new(ErrorKind::Memory, "not enough memory")) } else { Ok(()) }
            };
            cx.send(&owner.value, |scope| scope.for_each_entry(&owner.value, add))?;
            taken.set((context, before + entries.len()));
            let convert = |(key, value)| Ok((cx.object_among(key, strings)?, cx.object_among(value, strings)?));
            entries.into_iter().map(convert).collect()
        })
    }
}
