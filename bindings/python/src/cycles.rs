//! Frees reference cycles that pass through both Python's heap and that of a live context.
//!
//! Neither collector sees such a cycle: a proxy keeps a Python object alive, and that object keeps a script's value
//! rooted. So the Python objects that only proxies reach are found from their reference counts, as Python's collector
//! does, and their references are mirrored as tables. A collection of the context, in which those objects' values are
//! not roots, then shows which proxies are unreachable. Releasing their objects breaks the cycles.

#![expect(unsafe_code)]

use std::collections::{HashMap, HashSet};
use std::ffi::{c_int, c_void};

use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::{PyModule, PyType};
use trufa::Value;

use crate::context::{Heap, create_weak_table};
use crate::errors::Outcome;
use crate::session::Session;
use crate::value::ScriptValue;

/// The first search starts once Python holds this many of a context's values.
pub const MIN_VALUE_COUNT: usize = 256;
/// The next starts after one more value for this many references that the last visited, and for this many bytes of the
/// context. That keeps the cost for each value constant.
const REFERENCES_PER_VALUE: usize = 16;
const BYTES_PER_VALUE: usize = 1024;

/// A Python object that some proxy's object reaches. Nodes are identified by their index.
struct Node {
    object: *mut PyObject,
    /// Its references from anything but other nodes and proxies.
    external_count: isize,
    children: Vec<usize>,
    /// Set if it is a `Value` of this context.
    value: Option<Value>,
}

/// No Python code may run while this is built, and afterwards its objects are only compared.
#[derive(Default)]
struct Graph {
    nodes: Vec<Node>,
    indices: HashMap<*mut PyObject, usize>,
    reference_count: usize,
}

/// The part of a [`Graph`] that only proxies reach, and that leads to a value.
struct Candidates {
    graph: Graph,
    nodes: HashSet<usize>,
    /// The node of each proxy, by its index in the table of held references.
    roots: HashMap<usize, usize>,
}

fn get_referents(object: *mut PyObject) -> Vec<*mut PyObject> {
    /// # Safety
    /// `list` points to a `Vec<*mut PyObject>`.
    unsafe extern "C" fn push(referent: *mut PyObject, list: *mut c_void) -> c_int {
        // SAFETY: the traversal passes on the vector that it was given.
        unsafe { &mut *list.cast::<Vec<*mut PyObject>>() }.push(referent);
        0
    }
    let mut referents = Vec::new();
    // SAFETY: the object is alive and tracked by the collector, so its type has this slot, which runs no Python code.
    unsafe {
        let slot = ffi::PyType_GetSlot(ffi::Py_TYPE(object), ffi::Py_tp_traverse);
        std::mem::transmute::<*mut c_void, ffi::traverseproc>(slot)(object, push, (&raw mut referents).cast());
    }
    referents
}

impl Graph {
    /// Counts one reference to `object` as internal. None if the search does not enter it, which keeps it external.
    fn add_reference(&mut self, heap: &Bound<Heap>, object: *mut PyObject) -> Option<usize> {
        self.reference_count += 1;
        // SAFETY: a live object refers to it.
        let (is_tracked, count, borrowed) = unsafe {
            (ffi::PyObject_GC_IsTracked(object) != 0, ffi::Py_REFCNT(object), Borrowed::from_ptr(heap.py(), object))
        };
        let is_global = borrowed.is_instance_of::<PyType>() || borrowed.is_instance_of::<PyModule>();
        if !is_tracked || is_global || borrowed.is_instance_of::<Heap>() {
            return None;
        }
        let index = *self.indices.entry(object).or_insert_with(|| {
            let wrapper = borrowed.cast::<ScriptValue>().ok().filter(|wrapper| wrapper.get().heap.is(heap));
            let value = wrapper.map(|wrapper| wrapper.get().value.clone());
            self.nodes.push(Node { object, external_count: count, children: Vec::new(), value });
            self.nodes.len() - 1
        });
        self.nodes[index].external_count -= 1;
        Some(index)
    }
}

/// The nodes that `starts` reach, where `get_next` gives the neighbours of each.
fn find_reachable<'a>(starts: impl Iterator<Item = usize>, get_next: impl Fn(usize) -> &'a [usize]) -> HashSet<usize> {
    let mut pending: Vec<usize> = starts.collect();
    let mut reached: HashSet<usize> = pending.iter().copied().collect();
    while let Some(index) = pending.pop() {
        pending.extend(get_next(index).iter().filter(|&&next| reached.insert(next)));
    }
    reached
}

impl Candidates {
    /// `held_indices` are those of the proxies.
    fn find(heap: &Bound<Heap>, held_indices: impl Iterator<Item = usize>) -> Candidates {
        let (mut graph, mut roots) = (Graph::default(), HashMap::new());
        for held_index in held_indices {
            let object = heap.get().shared.held.get(heap.py(), held_index).as_ptr();
            roots.extend(graph.add_reference(heap, object).map(|node| (held_index, node)));
        }
        let mut next = 0;
        while let Some(node) = graph.nodes.get(next) {
            let referents = get_referents(node.object).into_iter();
            graph.nodes[next].children = referents.filter_map(|object| graph.add_reference(heap, object)).collect();
            next += 1;
        }
        let all = || 0..graph.nodes.len();
        let referenced = all().filter(|&index| graph.nodes[index].external_count != 0);
        let external = find_reachable(referenced, |index| &graph.nodes[index].children);
        let mut parents = vec![Vec::new(); graph.nodes.len()];
        all().for_each(|index| graph.nodes[index].children.iter().for_each(|&child| parents[child].push(index)));
        let values = all().filter(|index| graph.nodes[*index].value.is_some() && !external.contains(index));
        let nodes = find_reachable(values, |index| &parents[index]);
        roots.retain(|_, node| nodes.contains(node));
        Candidates { graph, nodes, roots }
    }

    fn iter_values(&self) -> impl Iterator<Item = (*mut PyObject, &Value)> {
        let nodes = self.nodes.iter().map(|&index| &self.graph.nodes[index]);
        nodes.filter_map(|node| Some((node.object, node.value.as_ref()?)))
    }
}

impl Session<'_, '_> {
    /// Runs [`Session::collect_cycles`] if Python's values have grown enough since it last ran.
    pub fn collect_cycles_if_due(&mut self) -> Outcome<()> {
        let is_due = self.count_values() >= self.shared.state.get(self.py).next_cycle_search.get();
        if is_due { self.collect_cycles() } else { Ok(()) }
    }

    /// Each `Value` has one reference to its context.
    fn count_values(&self) -> usize {
        // SAFETY: the session keeps the object alive.
        unsafe { ffi::Py_REFCNT(self.heap.as_ptr()) as usize }
    }

    /// Frees the cycles that neither Python nor a script can reach.
    #[cold]
    pub fn collect_cycles(&mut self) -> Outcome<()> {
        // Finalizers may create proxies, which must not start another search.
        let threshold = &self.shared.state.get(self.py).next_cycle_search;
        if threshold.replace(usize::MAX) == usize::MAX {
            return Ok(());
        }
        let released = self.release_cycles();
        let reference_count = released.as_ref().map_or(0, |count| *count);
        let cost = reference_count / REFERENCES_PER_VALUE + self.used_memory() / BYTES_PER_VALUE;
        threshold.set((2 * self.count_values() + cost).max(MIN_VALUE_COUNT));
        released.map(drop)
    }

    /// Returns how many references it visited.
    fn release_cycles(&mut self) -> Outcome<usize> {
        let first = self.find_candidates()?;
        // A script's finalizer may resurrect a proxy, so only a second collection proves that one is unreachable.
        if first.roots.is_empty() || self.find_unreachable_proxies(&first)?.is_empty() {
            return Ok(first.graph.reference_count);
        }
        let second = self.find_candidates()?;
        let unreachable = self.find_unreachable_proxies(&second)?;
        // Other threads have run, and may have followed a weak reference into a cycle.
        let third = self.find_candidates()?;
        let still_internal: HashSet<_> = third.iter_values().map(|(object, _)| object).collect();
        if second.iter_values().all(|(object, _)| still_internal.contains(&object)) {
            drop((first, second));
            self.shared.held.clear_objects(self.py, &unreachable);
            // No weak reference may lead to what is left of a cycle.
            self.py.import("gc")?.call_method0("collect")?;
        }
        Ok(third.graph.reference_count)
    }

    fn list_proxies(&mut self) -> trufa::Result<Vec<(Value, usize)>> {
        let (shared, mut proxies) = (self.shared, Vec::new());
        self.for_each_entry(&shared.originals, |_, proxy, held_index| {
            proxies.push((proxy, held_index));
            Ok(())
        })?;
        Ok(proxies)
    }

    fn find_candidates(&mut self) -> trufa::Result<Candidates> {
        let proxies = self.list_proxies()?;
        Ok(Candidates::find(self.heap, proxies.iter().map(|&(_, held_index)| held_index)))
    }

    /// Returns the held index of each candidate's proxy that no root reaches.
    fn find_unreachable_proxies(&mut self, candidates: &Candidates) -> trufa::Result<Vec<usize>> {
        let (mirrors, survivors) = (create_weak_table(self, "k")?, create_weak_table(self, "v")?);
        let mut tables = HashMap::new();
        for &index in &candidates.nodes {
            tables.insert(index, self.table()?);
        }
        for (&index, table) in &tables {
            let node = &candidates.graph.nodes[index];
            let children = node.children.iter().filter_map(|child| tables.get(child)).chain(&node.value);
            (1_i64..).zip(children).try_for_each(|(position, child)| self.set_entry(table, position, child))?;
        }
        for (proxy, held_index) in self.list_proxies()? {
            if let Some(node) = candidates.roots.get(&held_index) {
                self.set_entry(&mirrors, &proxy, &tables[node])?;
                self.set_entry(&survivors, held_index, &proxy)?;
            }
        }
        drop(tables);
        let values: Vec<&Value> = candidates.iter_values().map(|(_, value)| value).collect();
        self.detached(|scope| scope.collect_garbage_ignoring(&values))?;
        let mut unreachable = Vec::new();
        for (proxy, held_index) in self.list_proxies()? {
            let is_candidate = !self.get_entry::<Value>(&mirrors, &proxy)?.is_nil();
            if is_candidate && self.get_entry::<Value>(&survivors, held_index)?.is_nil() {
                unreachable.push(held_index);
            }
        }
        Ok(unreachable)
    }
}
