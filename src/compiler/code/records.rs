//! What the compiler remembers of one function: how hot its entries are, and where speculation has failed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use hashbrown::{HashMap, HashSet};

use super::{CompiledCode, Origin};
use crate::heap::{Gc, Heap, Kind, Value, tag};
use crate::nodes::{Op, ProtoRef};
use crate::runtime::Vm;

/// The size of all the graphs that a function gets on credit, which is far more than most ever need.
const CREDIT: usize = 100_000;
/// Up to this, its loops are still compiled, each on its own.
const CREDIT_FOR_LOOPS: usize = 5 * CREDIT;

/// The table or the closure that type feedback has recorded at the address `observed`, if it is still alive.
#[expect(unsafe_code)]
pub fn recall_value(vm: &Vm, observed: usize, kind: Kind) -> Option<Value> {
    let tag = match kind {
        Kind::Table => tag::TABLE,
        Kind::Closure => tag::FUNCTION,
        _ => return None,
    };
    // SAFETY: `recall` returns only a live object of that kind.
    vm.heap.recall(observed, kind).map(|object| unsafe { Value::from_words(tag, object.address() as u64) })
}

/// A function's start, or a loop's header.
#[derive(Default)]
pub struct EntryPoint {
    /// Ticks since it has needed new code.
    pub ticks: u32,
    pub compilations: u32,
    pub unit: Option<Rc<CompiledCode>>,
    /// What is being compiled to take its place.
    pub successor: Option<Rc<CompiledCode>>,
}

/// What a method has had as `self`, in the calls that ticked.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum Receiver {
    #[default]
    Unknown,
    /// One table, as the heap observes it.
    One(usize),
    Several,
}

#[derive(Default)]
pub struct Records {
    pub receiver: Cell<Receiver>,
    /// By the header's node, or none for the start.
    pub entry_points: RefCell<HashMap<Option<usize>, EntryPoint>>,
    pub units: RefCell<Vec<Rc<CompiledCode>>>,
    failures: RefCell<HashMap<(usize, bool), u8>>,
    /// The back edges of loops from which a guard was moved that then failed for no other reason.
    unhoistable: RefCell<HashSet<usize>>,
    /// Where it has found a view stale, so that its code resolves views again: the last nodes of outermost loops, and 0
    /// for the code outside them.
    pub stale_scopes: RefCell<HashSet<u32>>,
    /// The back edges of loops that proved not worth unrolling.
    pub rolled: RefCell<HashSet<usize>>,
    /// The size of the graphs built for it, less one for each tick since. Each of its loops can take in all the others,
    /// so without this the time to compile it would grow with the square of their number.
    debt: Cell<usize>,
}

impl Records {
    pub fn of(proto: &ProtoRef) -> &Records {
        let data = proto.compiler_data.get_or_init(|| Rc::new(Records::default()));
        data.downcast_ref().expect("only the compiler keeps data in a function")
    }

    pub fn note_receiver(&self, heap: &mut Heap, receiver: Value) {
        self.receiver.set(match (self.receiver.get(), receiver.as_table().map(Gc::erase)) {
            (Receiver::Unknown, Some(table)) => Receiver::One(heap.observe(table)),
            (Receiver::One(known), Some(table)) if heap.recall(known, Kind::Table) == Some(table) => {
                Receiver::One(known)
            }
            _ => Receiver::Several,
        });
    }

    pub fn spend(&self, graph_size: usize) {
        self.debt.set(self.debt.get() + graph_size);
    }

    /// Counts a tick, and returns whether the function has run long enough to be worth another graph.
    pub fn earn(&self, is_for_loop: bool) -> bool {
        self.debt.set(self.debt.get().saturating_sub(1));
        self.debt.get() <= if is_for_loop { CREDIT_FOR_LOOPS } else { CREDIT }
    }

    /// Whether a loop's graph must end with the loop, instead of going on through the rest of the function.
    pub fn confines_loops(&self) -> bool {
        self.debt.get() > CREDIT
    }

    pub fn failures(&self, node: usize, is_entry: bool) -> u8 {
        self.failures.borrow().get(&(node, is_entry)).copied().unwrap_or(0)
    }

    pub fn may_hoist(&self, edge: usize) -> bool {
        !self.unhoistable.borrow().contains(&edge)
    }

    /// Makes sure that the next compilation does not fail in the same way. If the node has learnt something since, that
    /// may be enough; if not, it must speculate less.
    pub fn blame(origin: &Origin, was_hoisted: bool) {
        if let Some(scope) = origin.view_scope {
            Records::of(&origin.proto).stale_scopes.borrow_mut().insert(scope);
            return;
        }
        let has_learnt = origin.current_fingerprint() != origin.fingerprint;
        let forbid = |&(proto, edge): &(ProtoRef, usize)| Records::of(&proto).unhoistable.borrow_mut().insert(edge);
        // A call learns only of more callees, and has room for only so many.
        let is_news = has_learnt && (origin.fingerprint == 0 || matches!(origin.node().op, Op::Call { .. }));
        if (is_news && !origin.is_entry) || (was_hoisted && !has_learnt && origin.around.loops.iter().any(forbid)) {
            return;
        }
        let mut failures = Records::of(&origin.proto).failures.borrow_mut();
        let count = failures.entry((origin.node, origin.is_entry)).or_default();
        *count = origin.failures.saturating_add(if has_learnt { 1 } else { 2 }).max(*count);
    }
}
