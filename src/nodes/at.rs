//! A running node's access to its frame.
//!
//! This module is the boundary of the interpreter's unchecked accesses, and [`At`] is private to `nodes`. The accesses
//! rest on what lowering guarantees: a node's slots lie in its frame, those it reads hold values, and its targets are
//! nodes of the same function. A case passes only slots and targets that it derives from its node's operands.

#![expect(unsafe_code)]

use std::cell::Cell;
use std::marker::PhantomData;
use std::ptr;

use super::kind::{Any, Input, Kind, Profiled, Receiver};
use super::node::Flow;
use super::op::SlotOffset;
use super::{Node, Operand, Owner, Profile, Proto, ProtoRef, Target, Tree, member};
use crate::heap::{Closure, Gc, Heap, Upvalue, Value};
use crate::runtime::link::FunctionSlot;
use crate::runtime::{Vm, if_traced};

/// A running node of kind `K`.
pub(super) struct At<'a, K = Any> {
    pub vm: &'a mut Vm,
    base: *mut Value,
    node: &'a Node,
    kind: PhantomData<K>,
}

impl<'a, K: Kind> At<'a, K> {
    /// # Safety
    /// `node` is of kind `K`, and runs in the frame at `base` for all of `'a`.
    #[inline(always)]
    pub unsafe fn new(vm: &'a mut Vm, base: *mut Value, node: &'a Node) -> Self {
        At { vm, base, node, kind: PhantomData }
    }

    #[inline(always)]
    pub fn node(&self) -> &'a Node {
        self.node
    }

    #[inline(always)]
    pub fn base(&self) -> *mut Value {
        self.base
    }

    /// Decodes the node's operation. Its kind is known, so this costs no test.
    #[inline(always)]
    pub fn operands(&self) -> K::Operands {
        // SAFETY: the node was of kind `K` when `self` was constructed, and by the contract of `Kind` it stays so.
        unsafe { K::decode(self.node) }
    }

    /// Returns the same node as one of kind `Other`, if it is that.
    #[inline(always)]
    pub fn try_cast<Other: Kind>(&mut self) -> Option<At<'_, Other>> {
        // SAFETY: the kind is checked first.
        Other::accepts(self.node).then(|| unsafe { self.cast_unchecked() })
    }

    /// # Safety
    /// The node is of kind `Other`.
    #[inline(always)]
    pub unsafe fn cast_unchecked<Other: Kind>(&mut self) -> At<'_, Other> {
        At { vm: self.vm, base: self.base, node: self.node, kind: PhantomData }
    }

    /// As [`At::try_cast`], but panics if the node is not of kind `Other`.
    #[inline(always)]
    pub fn cast<Other: Kind>(&mut self) -> At<'_, Other> {
        self.try_cast().expect("the node is of another kind")
    }

    #[inline(always)]
    pub fn address(&self, slot: impl Into<SlotOffset>) -> *mut Value {
        self.base.cast::<u64>().wrapping_add(slot.into().words()).cast()
    }

    #[inline(always)]
    pub fn get(&self, slot: impl Into<SlotOffset>) -> Value {
        // SAFETY: a node reads only slots of its frame that hold values.
        unsafe { Value::load(self.address(slot)) }
    }

    #[inline(always)]
    pub fn set(&self, slot: impl Into<SlotOffset>, value: Value) {
        // SAFETY: a node writes only slots of its frame.
        unsafe { self.address(slot).write(value) }
    }

    #[inline(always)]
    pub fn payload_of(&self, slot: SlotOffset) -> u64 {
        // SAFETY: a node reads only slots of its frame that hold values.
        unsafe { (*self.address(slot)).payload() }
    }

    /// Slots that hold values. They stay where they are whatever is called.
    #[inline(always)]
    pub fn get_slots(&self, first: impl Into<SlotOffset>, count: u16) -> &'a [Cell<Value>] {
        // SAFETY: a node reads only slots of its frame that hold values, and the frame outlives `'a`.
        unsafe { std::slice::from_raw_parts(self.address(first).cast(), count.into()) }
    }

    /// As [`At::get_slots`] without the cells, together with the parts of the [`Vm`] that cannot write to a slot: the
    /// results and the heap.
    #[inline(always)]
    pub fn split_slots(&mut self, first: impl Into<SlotOffset>, count: u16) -> (&[Value], &mut Vec<Value>, &mut Heap) {
        // SAFETY: as in `get_slots`. While `self` is borrowed, neither this node nor any other code runs in the frame.
        let slots = unsafe { std::slice::from_raw_parts(self.address(first), count.into()) };
        (slots, &mut self.vm.results, &mut self.vm.heap)
    }

    #[inline(always)]
    pub fn operand<const FORM: u8>(&self, operand: Input<FORM>) -> Value {
        match operand.get() {
            Operand::Slot(slot) => self.get(slot),
            // SAFETY: a reference to a value holds one.
            Operand::Constant => unsafe { Value::load(&self.node.constant) },
        }
    }

    /// The operand's payload, if it has this tag. A constant is assumed to.
    #[inline(always)]
    pub fn payload<const FORM: u8>(&self, operand: Input<FORM>, tag: u64) -> Option<u64> {
        match operand.get() {
            // SAFETY: a node reads only slots of its frame that hold values.
            Operand::Slot(slot) => unsafe {
                ((*self.address(slot)).tag() == tag).then(|| (*self.address(slot)).payload())
            },
            Operand::Constant => Some(self.node.constant.payload()),
        }
    }

    #[inline(always)]
    pub fn owner<const FORM: u8>(&self, owner: Receiver<FORM>) -> Value {
        match owner.get() {
            Owner::Slot(slot) => self.get(slot),
            Owner::Upvalue(index) => self.upvalue(index).value(),
        }
    }

    #[inline(always)]
    pub fn function(&self) -> Gc<Closure> {
        // SAFETY: the frame is in progress.
        unsafe { FunctionSlot::get_function(self.base) }
    }

    #[inline(always)]
    pub fn proto(&self) -> ProtoRef {
        // SAFETY: a node runs in a frame of its own function.
        unsafe { Proto::running(self.base) }
    }

    /// The tree that the node is in.
    #[inline(always)]
    pub fn get_tree(&self) -> &'a Tree {
        // SAFETY: the proto owns the node, which outlives `'a`.
        unsafe { self.proto().as_ref_unchecked() }.tree().expect("a running function has a tree")
    }

    #[inline(always)]
    pub fn upvalue(&self, index: u16) -> Gc<Upvalue> {
        // SAFETY: a closure has all the upvalues that its function names.
        unsafe { self.function().get_upvalue_unchecked(index.into()) }
    }

    /// The box of a captured local.
    #[inline(always)]
    pub fn captured(&self, local: SlotOffset) -> Gc<Upvalue> {
        // SAFETY: a captured local's slot holds its box for as long as it is in scope.
        unsafe { Gc::from_address(self.payload_of(local) as usize) }
    }

    /// Saves the frame's state. Do this before anything that can raise, collect or call.
    #[inline(always)]
    pub fn stop(&mut self) -> &mut Vm {
        // SAFETY: this node is running in that frame.
        unsafe { self.vm.stop_at(self.base, ptr::from_ref(self.node).cast()) };
        self.vm
    }

    #[inline(always)]
    pub fn next(&self) -> Flow {
        self.skip(1)
    }

    #[inline(always)]
    pub fn skip(&self, nodes: usize) -> Flow {
        Flow::Next(ptr::from_ref(self.node).wrapping_add(nodes))
    }

    #[inline(always)]
    pub fn target(&self, target: Target) -> *const Node {
        ptr::from_ref(self.node).wrapping_byte_offset(target.0 as isize)
    }

    /// Sets `to`, and goes on.
    #[inline(always)]
    pub fn give(&self, to: SlotOffset, value: Value) -> Flow {
        self.set(to, value);
        self.next()
    }

    #[inline(always)]
    pub fn branch(&self, taken: bool, target: Target) -> Flow {
        if taken {
            // SAFETY: this does nothing. It keeps the branch from becoming a select, which predicts worse.
            unsafe { std::arch::asm!("", options(nomem, nostack, preserves_flags)) };
            return Flow::Next(self.target(target));
        }
        self.next()
    }

    /// Changes the node's profile, and reports a member site's new state. `change` runs no Lua.
    pub fn record(&mut self, change: impl FnOnce(&mut Vm, &mut Profile)) {
        let update = |vm: &mut Vm, profile: &mut Profile| {
            let before = profile.member_state();
            change(vm, profile);
            profile.member_state() != before
        };
        if self.node.update_profile(self.vm, update) {
            if_traced(tracing::Level::DEBUG, || member::report(&self.cast()));
        }
    }
}

impl<'a, K: Kind> At<'a, Profiled<K>> {
    #[inline(always)]
    pub fn profile(&self) -> &Profile {
        // SAFETY: a node of this kind has a profile.
        unsafe { self.node.profile(&self.vm.heap).unwrap_unchecked() }
    }

    /// The profile together with the context, for running an inline cache handler.
    ///
    /// # Safety
    /// The caller runs no Lua with the returned `Vm`.
    #[inline(always)]
    pub unsafe fn split_profile(&mut self) -> (&Profile, &mut Vm) {
        // SAFETY: a node of this kind has a profile. `self` is borrowed and no Lua runs, so the node does not record.
        (unsafe { self.node.get_profile_unchecked().unwrap_unchecked() }, self.vm)
    }
}
