//! A node, how control passes from one to the next, and the rewriting that all kinds share.
//!
//! A node's function pointer is private to this module, which checks the node's [`Kind`] whenever it installs a case.

#![expect(unsafe_code)]

use std::cell::{Cell, UnsafeCell};
use std::ptr;

use super::at::At;
use super::forms::{run_general_form, specialize};
use super::kind::Kind;
use super::word::Word;
use super::{Op, Profile, Proto, seen};
use crate::heap::{NoGc, Value};
use crate::interop::SiteState;
use crate::runtime::{Raised, Running, Site, Vm, is_traced, outcome};

/// Runs a node, and perhaps those after it. Returns the function's outcome, or the address of the node to run next.
pub type Step = unsafe extern "C" fn(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize;

/// A way to run a node, without and with a sample point after it.
#[derive(Clone, Copy)]
pub(super) struct Exec {
    plain: Step,
    sampled: Step,
    /// Whether both can run a node.
    accepts: fn(&Node) -> bool,
}

impl Exec {
    pub const GENERAL: Exec = Exec { plain: general, sampled: general_sampled, accepts: |_| true };
    /// It goes on recording what it meets.
    pub const UNSETTLED: Exec = Exec { plain: respecialize, sampled: respecialize, accepts: |_| true };
}

/// One cache line.
#[repr(C)]
pub struct Node {
    pub site: Site,
    /// What it has met, as [`seen`] flags.
    pub seen: Cell<u16>,
    /// The cached field of a member node.
    pub(super) field: Cell<u16>,
    exec: Cell<Step>,
    pub op: Op,
    pub constant: Value,
    pub(super) word: Word,
    profile: UnsafeCell<Option<Box<Profile>>>,
}

const _: () = assert!(size_of::<Node>() == 64);

impl Node {
    pub(super) fn new(op: Op, site: Site, constant: Value, tick_period: u32) -> Node {
        let (seen, field, profile) = Default::default();
        Node {
            site,
            seen,
            field,
            exec: Cell::new(respecialize),
            op,
            constant,
            word: Word::new(op, tick_period),
            profile,
        }
    }

    #[inline(always)]
    pub fn has_seen(&self, flags: u16) -> bool {
        self.seen.get() & flags != 0
    }

    #[inline(always)]
    pub fn see(&self, flags: u16) {
        self.seen.set(self.seen.get() | flags);
    }

    /// What it has recorded beyond flags. An update needs `&mut Vm`, which the borrow of `no_gc` excludes.
    #[inline(always)]
    pub fn profile<'a>(&'a self, _no_gc: &'a impl AsRef<NoGc>) -> Option<&'a Profile> {
        // SAFETY: `update_profile` cannot be called while `no_gc` is borrowed.
        unsafe { self.get_profile_unchecked() }
    }

    /// As [`Node::profile`], for a caller that needs `&mut Vm` while it reads the profile.
    ///
    /// # Safety
    /// This node does not run or record while the reference is in use.
    #[inline(always)]
    pub unsafe fn get_profile_unchecked(&self) -> Option<&Profile> {
        // SAFETY: the profile changes only in `update_profile`, which the caller excludes.
        unsafe { (*self.profile.get()).as_deref() }
    }

    /// Once this is true, it stays true.
    #[inline(always)]
    pub(super) fn has_profile(&self) -> bool {
        // SAFETY: the reference ends in this expression.
        unsafe { self.get_profile_unchecked() }.is_some()
    }

    #[cfg(feature = "jit")]
    pub fn get_profile_revision(&self) -> Option<usize> {
        // SAFETY: the reference ends in this expression, which runs no node.
        unsafe { self.get_profile_unchecked() }.map(Profile::revision)
    }

    pub(super) fn get_member_state(&self) -> (SiteState, usize) {
        // SAFETY: the reference ends in this expression, which runs no node.
        unsafe { self.get_profile_unchecked() }.map(Profile::member_state).unwrap_or_default()
    }

    /// Passes the profile to `update`, and creates it first if there is none. The node has an empty profile during
    /// `update`, which could otherwise alias its argument by way of `vm`.
    pub(super) fn update_profile<T>(&self, vm: &mut Vm, update: impl FnOnce(&mut Vm, &mut Profile) -> T) -> T {
        // SAFETY: `vm` is mutably borrowed here, so no reference from `profile` is live, and this one ends in the call.
        let replace = |_: &mut Vm, profile| unsafe {
            std::mem::replace(&mut **(*self.profile.get()).get_or_insert_default(), profile)
        };
        let mut profile = replace(vm, Profile::default());
        let result = update(vm, &mut profile);
        replace(vm, profile);
        result
    }

    /// Makes `step` run in place of the node's case, until it respecializes.
    ///
    /// # Safety
    /// `step` can run any node.
    pub(super) unsafe fn set_trap(&self, step: Step) {
        self.exec.set(step);
    }

    /// Has it record nothing the first time that it runs. Most sites of a large program never run twice, and their
    /// records would be half of its memory.
    pub(super) fn defer_record(&self) {
        self.exec.set(first_run);
    }

    /// Makes it look again at what it meets next, since compiled code found it wrong.
    pub fn resample(&self) {
        self.exec.set(respecialize);
    }
}

/// Where control goes after a node.
#[derive(Clone, Copy)]
pub(super) enum Flow {
    Next(*const Node),
    /// Back to [`run`], with an outcome or the address of a node.
    Leave(usize),
}

impl Flow {
    /// An outcome, or the address of a node.
    pub fn word(self) -> usize {
        match self {
            Flow::Next(next) => next as usize,
            Flow::Leave(word) => word,
        }
    }
}

/// The function that the zero-sized `F` stands for.
#[inline(always)]
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: the type has no bytes, and its one value was given to whoever named it.
    unsafe { std::mem::zeroed() }
}

/// # Safety
/// `flow` comes from a node of the function that runs at `base`.
#[inline(always)]
unsafe fn follow(vm: &mut Vm, base: *mut Value, flow: Flow) -> usize {
    match flow {
        // An optimized build turns this call into a jump. An unoptimized one would pile up frames.
        // SAFETY: a flow leads to a node of the running function.
        Flow::Next(next) if !cfg!(debug_assertions) => unsafe { (*next).exec.get()(vm, base, next) },
        Flow::Next(next) => next as usize,
        Flow::Leave(word) => word,
    }
}

/// # Safety
/// As for [`general`], and the node is of kind `K`.
unsafe extern "C" fn run_case<
    K: Kind,
    F: Fn(&mut At<K>) -> Option<Flow> + Copy,
    const SETTLED: bool,
    const SAMPLED: bool,
>(
    vm: &mut Vm,
    base: *mut Value,
    node: *const Node,
) -> usize {
    // SAFETY: this is the node's own function, in its own frame.
    unsafe {
        match conjure::<F>()(&mut At::new(vm, base, &*node)) {
            Some(flow) if SAMPLED && vm.has_samples() => past_sample_point(vm, base, node, flow.word()),
            Some(flow) => follow(vm, base, flow),
            None if SETTLED && SAMPLED => general_sampled(vm, base, node),
            None if SETTLED => general(vm, base, node),
            None => respecialize(vm, base, node),
        }
    }
}

pub(super) fn exec_of<K: Kind, F: Fn(&mut At<K>) -> Option<Flow> + Copy, const SETTLED: bool>(_: F) -> Exec {
    Exec { plain: run_case::<K, F, SETTLED, false>, sampled: run_case::<K, F, SETTLED, true>, accepts: K::accepts }
}

/// Gives `node` any samples that wait, unless its frame has ended, and returns `next`.
///
/// # Safety
/// The node has just run in the frame at `base`, and returned `next`.
#[cold]
#[inline(never)]
pub(super) unsafe extern "C" fn past_sample_point(
    vm: &mut Vm,
    base: *mut Value,
    node: *const Node,
    next: usize,
) -> usize {
    if next > outcome::LAST && vm.has_samples() {
        // SAFETY: the caller's promise.
        unsafe {
            let (proto, node) = (Proto::running(base), &*node);
            vm.sample_frame(base, &node.site, Running::Tree, &|vm| node.native_callee(vm, &proto));
        }
    }
    next
}

/// # Safety
/// As for [`general`].
unsafe extern "C" fn general_sampled(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    // SAFETY: this is the node's own function, in its own frame.
    unsafe {
        let next = general(vm, base, node);
        if vm.has_samples() { past_sample_point(vm, base, node, next) } else { next }
    }
}

/// A case that has the node respecialize when it does not apply. It has no effect before it knows that it does.
macro_rules! case {
    ($case:expr) => {
        $crate::nodes::node::case!($case, false)
    };
    ($case:expr, $settled:literal) => {
        $crate::nodes::node::exec_of::<_, _, $settled>(
            #[inline(always)]
            |at: &mut $crate::nodes::at::At<_>| $case(at).into(),
        )
    };
}

/// A case that leaves what it does not cover to the general form, and stays.
macro_rules! settled {
    ($case:expr) => {
        $crate::nodes::node::case!($case, true)
    };
}
pub(super) use {case, settled};

/// Runs one node, whatever it meets, and returns an outcome or the address of the next.
///
/// # Safety
/// `base` is a frame of the node's function, whose slots below the node's `top` hold values.
#[inline(never)]
pub unsafe extern "C" fn general(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    // SAFETY: the caller guarantees that `node` is about to run in the frame at `base`.
    let at = &mut unsafe { At::new(vm, base, &*node) };
    // Whatever can take time in proportion to its operands comes here, and any number of nodes may lie between ticks.
    let flow = if at.vm.is_stopping() { Err(at.stop().raise_stop()) } else { run_general_form(at) };
    match flow {
        Ok(flow) => flow.word(),
        Err(Raised) => outcome::ERROR,
    }
}

/// Runs the general form, and leaves the node as if it had not run. Reports want every record.
///
/// # Safety
/// As for [`general`].
unsafe extern "C" fn first_run(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    let run: Step = if vm.is_sampled() || is_traced(tracing::Level::DEBUG) { respecialize } else { general };
    // SAFETY: the caller's promise.
    unsafe {
        (*node).resample();
        run(vm, base, node)
    }
}

/// Records what the node meets, rewrites it, and runs its general form.
///
/// # Safety
/// As for [`general`].
#[inline(never)]
pub(super) unsafe extern "C" fn respecialize(vm: &mut Vm, base: *mut Value, node: *const Node) -> usize {
    // SAFETY: this is the node's own function, in its own frame.
    let node = unsafe { &*node };
    // SAFETY: as above.
    let at = &mut unsafe { At::new(vm, base, node) };
    node.see(seen::EXECUTED);
    let exec = specialize(at);
    assert!((exec.accepts)(node), "the chosen case is for another kind of node");
    let is_sampled =
        at.vm.is_sampled() && at.proto().tree().is_some_and(|it| it.is_sample_point(it.index_of(&node.site)));
    node.exec.set(if is_sampled { exec.sampled } else { exec.plain });
    // Any other node may end its function, whose tree can then be collected.
    let is_branch = matches!(node.op, Op::Test { .. } | Op::Compare { .. });
    // SAFETY: as above.
    let next = unsafe { general_sampled(vm, base, node) };
    if is_branch && next > outcome::LAST {
        node.note_branch(next != ptr::from_ref(node).wrapping_add(1) as usize);
    }
    next
}

/// Runs a frame from the node at `next` until its function ends, and returns the outcome. `next` may be one already.
///
/// # Safety
/// As for [`general`].
#[inline(always)]
pub unsafe fn run(vm: &mut Vm, base: *mut Value, mut next: usize) -> usize {
    while next > outcome::LAST {
        let node = next as *const Node;
        // SAFETY: the caller's promise, which each node keeps for its successor.
        next = unsafe { (*node).exec.get()(vm, base, node) };
    }
    next
}
