//! Stops the two resize functions that ignore a buffer's exports from moving lent memory.
//!
//! `ndarray.resize(refcheck=False)` refuses an array that has a weak reference. `ctypes.resize` refuses an object whose
//! `_b_needsfree_` is zero.

#![expect(unsafe_code)]

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, VecDeque};
use std::ffi::{CStr, c_int};

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyDict, PyMemoryView, PyType, PyWeakrefReference};
use pyo3::{ffi, intern};
use trufa::GlobalMutex;

use crate::greenlets::get_imported_module;

/// The search for a buffer's owners visits at most this many objects. Real views have a few.
const MAX_OBJECT_COUNT: usize = 64;

/// For each guarded `ctypes` object, by its address: how many guards it has, and the flag that they replaced.
static CTYPES_FLAGS: GlobalMutex<BTreeMap<usize, (usize, c_int)>> = GlobalMutex::new(BTreeMap::new());

/// Prevents a resize until it is dropped.
pub enum ResizeGuard {
    Array(Py<PyWeakrefReference>),
    Ctypes(CtypesGuard),
}

/// It must be dropped before Python's collector clears `object`, which would leak its memory with the flag at zero.
pub struct CtypesGuard {
    pub object: Py<PyAny>,
    flag_offset: usize,
}

impl ResizeGuard {
    /// Guards each object that may own the memory of `buffer`, unless its exports already prevent a resize.
    pub fn acquire_all(buffer: &Bound<PyAny>) -> PyResult<Vec<ResizeGuard>> {
        let (py, mut guards, mut pending) = (buffer.py(), Vec::new(), VecDeque::from([buffer.clone()]));
        for visited_count in 0..MAX_OBJECT_COUNT {
            let Some(object) = pending.pop_front() else { break };
            let is_base = |class: &Bound<PyType>| object.get_type().is_subclass(class).unwrap_or(false);
            if object.is_none() || object.is_exact_instance_of::<PyByteArray>() {
                continue;
            } else if object.is_instance_of::<PyMemoryView>() {
                pending.push_back(object.getattr(intern!(py, "obj"))?);
            } else if get_array_class(py).as_ref().is_some_and(is_base) {
                match object.getattr(intern!(py, "base"))? {
                    base if base.is_none() => {
                        guards.push(ResizeGuard::Array(PyWeakrefReference::new(&object)?.unbind()))
                    }
                    base => pending.push_back(base),
                }
            } else if let Some(class) = get_ctypes_class(py).filter(is_base) {
                let guard = CtypesGuard::acquire(&object, &class);
                // A pointer owns its own word, and keeps its target in `_objects`. NumPy keeps an array in `__keep`.
                if guard.is_none() || visited_count > 0 {
                    for name in [intern!(py, "_b_base_"), intern!(py, "__keep"), intern!(py, "_objects")] {
                        pending.extend(object.getattr_opt(name)?);
                    }
                }
                guards.extend(guard.map(ResizeGuard::Ctypes));
            } else if let Ok(kept) = object.cast_exact::<PyDict>() {
                pending.extend(kept.iter().map(|(_, value)| value).take(MAX_OBJECT_COUNT));
            } else if visited_count > 0 {
                // `as_strided` puts such an object between its result and the array.
                pending.extend(object.getattr_opt(intern!(py, "base"))?);
            }
        }
        Ok(guards)
    }
}

/// `numpy.ndarray`, if the program has imported NumPy.
fn get_array_class(py: Python) -> Option<Bound<PyType>> {
    get_imported_module(intern!(py, "numpy"))?.getattr(intern!(py, "ndarray")).ok()?.cast_into().ok()
}

/// The base class of all `ctypes` data, if the program has imported `ctypes`. The module does not export it.
fn get_ctypes_class(py: Python) -> Option<Bound<PyType>> {
    let array_class = get_imported_module(intern!(py, "_ctypes"))?.getattr(intern!(py, "Array")).ok()?;
    array_class.getattr(intern!(py, "__base__")).ok()?.cast_into().ok()
}

impl CtypesGuard {
    /// `object` is an instance of `class`, the base of all `ctypes` data. None if it does not own its memory.
    fn acquire(object: &Bound<PyAny>, class: &Bound<PyType>) -> Option<CtypesGuard> {
        let (flag_offset, mut flags) = (find_int_member(class, c"_b_needsfree_")?, CTYPES_FLAGS.lock());
        // SAFETY: the class declares an `int` at this offset, and this thread has the GIL.
        let flag = unsafe { object.as_ptr().byte_add(flag_offset).cast::<c_int>().replace(0) };
        let address = object.as_ptr().addr();
        (flag != 0 || flags.contains_key(&address)).then(|| {
            flags.entry(address).or_insert((0, flag)).0 += 1;
            CtypesGuard { object: object.clone().unbind(), flag_offset }
        })
    }
}

impl Drop for CtypesGuard {
    fn drop(&mut self) {
        let (object, mut flags) = (self.object.as_ptr(), CTYPES_FLAGS.lock());
        let Entry::Occupied(mut entry) = flags.entry(object.addr()) else { return };
        entry.get_mut().0 -= 1;
        if entry.get().0 == 0 {
            // SAFETY: `acquire` read the flag here, `object` is alive, and a loan's references are dropped with the GIL.
            unsafe { object.byte_add(self.flag_offset).cast::<c_int>().write(entry.remove().1) };
        }
    }
}

/// The offset of the `int` member `name` in the instances of `class`.
fn find_int_member(class: &Bound<PyType>, name: &CStr) -> Option<usize> {
    // SAFETY: the slot is null or a table that ends in an entry without a name, and that lives as long as the class.
    unsafe {
        let first = ffi::PyType_GetSlot(class.as_type_ptr(), ffi::Py_tp_members).cast::<ffi::PyMemberDef>().as_ref()?;
        let all = (0..).map(|index| &*std::ptr::from_ref(first).add(index));
        let member = all.take_while(|it| !it.name.is_null()).find(|it| CStr::from_ptr(it.name) == name)?;
        (member.type_code == ffi::Py_T_INT).then_some(member.offset as usize)
    }
}
