//! Node kinds as types, so that the code of a case can only run on a node whose operands it expects.
//!
//! A kind stands for one variant of [`Op`], and through its parameters for the forms of that variant's operands. A node
//! is checked against a kind once, when a case is installed in it. After that, decoding its operands costs no test.

#![expect(unsafe_code)]

use std::hint::unreachable_unchecked;
use std::marker::PhantomData;

use super::op::SlotOffset;
use super::{Comparison, Node, Op, Operand, Owner, Run, Slot, Target, Wanted};
use crate::arithmetic::Operator;
use crate::heap::{Gc, Str};

/// The forms of an operand or a receiver, as generic parameters.
pub(super) const IN_SLOT: u8 = 0;
pub(super) const CONSTANT: u8 = 1;
pub(super) const UPVALUE: u8 = 1;
/// Decided when the node runs.
pub(super) const EITHER: u8 = 2;

/// A set of nodes, and the operands that each of them has.
///
/// # Safety
/// Once `accepts` has returned `true` for a node, it always does.
pub(super) unsafe trait Kind {
    type Operands;

    /// Whether `node` is of this kind.
    fn accepts(node: &Node) -> bool;

    /// It is separate from `accepts` because the optimizer does not remove the tests behind an unwrapped `Option`.
    ///
    /// # Safety
    /// `node` is of this kind.
    unsafe fn decode(node: &Node) -> Self::Operands;
}

/// Every node.
pub(super) struct Any;

// SAFETY: `accepts` always returns `true`.
unsafe impl Kind for Any {
    type Operands = ();

    #[inline(always)]
    fn accepts(_: &Node) -> bool {
        true
    }

    #[inline(always)]
    unsafe fn decode(_: &Node) {}
}

/// A node of kind `K` that has a profile.
pub(super) struct Profiled<K>(PhantomData<K>);

// SAFETY: a node never loses its profile.
unsafe impl<K: Kind> Kind for Profiled<K> {
    type Operands = K::Operands;

    #[inline(always)]
    fn accepts(node: &Node) -> bool {
        K::accepts(node) && node.has_profile()
    }

    #[inline(always)]
    unsafe fn decode(node: &Node) -> K::Operands {
        // SAFETY: the caller guarantees this kind, which implies `K`.
        unsafe { K::decode(node) }
    }
}

/// An [`Operand`] that is known to have the form `FORM`.
#[derive(Clone, Copy)]
pub(super) struct Input<const FORM: u8>(Operand);

impl<const FORM: u8> Input<FORM> {
    /// Returns the operand. The optimizer knows its variant unless `FORM` is [`EITHER`].
    #[inline(always)]
    pub fn get(self) -> Operand {
        match self.0 {
            Operand::Slot(slot) if FORM != CONSTANT => Operand::Slot(slot),
            Operand::Constant if FORM != IN_SLOT => Operand::Constant,
            // SAFETY: only `decode_field` constructs an `Input`, from an operand of the form `FORM`.
            _ => unsafe { unreachable_unchecked() },
        }
    }
}

/// An [`Owner`] that is known to have the form `FORM`.
#[derive(Clone, Copy)]
pub(super) struct Receiver<const FORM: u8>(Owner);

impl<const FORM: u8> Receiver<FORM> {
    /// Returns the owner. The optimizer knows its variant unless `FORM` is [`EITHER`].
    #[inline(always)]
    pub fn get(self) -> Owner {
        match self.0 {
            Owner::Slot(slot) if FORM != UPVALUE => Owner::Slot(slot),
            Owner::Upvalue(index) if FORM != IN_SLOT => Owner::Upvalue(index),
            // SAFETY: only `decode_field` constructs a `Receiver`, from an owner of the form `FORM`.
            _ => unsafe { unreachable_unchecked() },
        }
    }
}

/// The typed form of a field of an [`Op`] that has the type `Raw`.
trait Field<Raw>: Sized {
    #[inline(always)]
    fn accepts_field(_: Raw) -> bool {
        true
    }

    /// # Safety
    /// `accepts_field` returns `true` for `raw`.
    unsafe fn decode_field(raw: Raw) -> Self;
}

impl<T> Field<T> for T {
    #[inline(always)]
    unsafe fn decode_field(raw: T) -> T {
        raw
    }
}

impl Field<Slot> for SlotOffset {
    #[inline(always)]
    unsafe fn decode_field(slot: Slot) -> SlotOffset {
        slot.into()
    }
}

impl<const FORM: u8> Field<Operand> for Input<FORM> {
    #[inline(always)]
    fn accepts_field(operand: Operand) -> bool {
        matches!((operand, FORM), (Operand::Slot(_), IN_SLOT) | (Operand::Constant, CONSTANT) | (_, EITHER))
    }

    #[inline(always)]
    unsafe fn decode_field(operand: Operand) -> Self {
        Input(operand)
    }
}

impl<const FORM: u8> Field<Owner> for Receiver<FORM> {
    #[inline(always)]
    fn accepts_field(owner: Owner) -> bool {
        matches!((owner, FORM), (Owner::Slot(_), IN_SLOT) | (Owner::Upvalue(_), UPVALUE) | (_, EITHER))
    }

    #[inline(always)]
    unsafe fn decode_field(owner: Owner) -> Self {
        Receiver(owner)
    }
}

/// Defines a kind for each named variant of [`Op`], with the fields that its cases read.
macro_rules! kinds {
    ($($name:ident $(<$($form:ident),*>)? { $($field:ident: $ty:ty),* })*) => {$(
        pub(super) struct $name $(<$(const $form: u8 = EITHER),*>)? {
            $(pub $field: $ty),*
        }

        // SAFETY: `accepts` reads only the operation, which never changes once its function is lowered.
        unsafe impl $(<$(const $form: u8),*>)? Kind for $name $(<$($form),*>)? {
            type Operands = Self;

            #[inline(always)]
            fn accepts(node: &Node) -> bool {
                let Op::$name { $($field,)* .. } = node.op else { return false };
                $(<$ty>::accepts_field($field))&&*
            }

            #[inline(always)]
            unsafe fn decode(node: &Node) -> Self {
                // SAFETY: the caller guarantees that `accepts` returns `true` for `node`.
                unsafe {
                    let Op::$name { $($field,)* .. } = node.op else { unreachable_unchecked() };
                    Self { $($field: Field::decode_field($field)),* }
                }
            }
        }
    )*};
}

kinds! {
    Move<FROM> { to: SlotOffset, from: Input<FROM> }
    LoadNil { first: SlotOffset, count: u16 }
    GetUpvalue { to: SlotOffset, index: u16 }
    SetUpvalue { index: u16, from: Input<EITHER> }
    Capture { local: SlotOffset }
    GetCaptured { to: SlotOffset, local: SlotOffset }
    SetCaptured { local: SlotOffset, from: Input<EITHER> }
    GetMember<OWNER> { to: SlotOffset, owner: Receiver<OWNER>, method: bool, name: Gc<Str> }
    SetMember<OWNER, FROM> { owner: Receiver<OWNER>, from: Input<FROM>, name: Gc<Str> }
    GetIndex<KEY> { to: SlotOffset, owner: SlotOffset, key: Input<KEY> }
    SetIndex<KEY, FROM> { owner: SlotOffset, key: Input<KEY>, from: Input<FROM> }
    Arith<LEFT, RIGHT> { operator: Operator, to: SlotOffset, left: Input<LEFT>, right: Input<RIGHT> }
    Snapshot { value: SlotOffset, owner: Receiver<EITHER>, is_swap: bool, key: Input<EITHER> }
    Not { to: SlotOffset, from: SlotOffset }
    Length { to: SlotOffset, from: SlotOffset }
    Concat { to: SlotOffset, first: SlotOffset, count: u16 }
    NewTable { to: SlotOffset, elements: u32 }
    Data { to: SlotOffset, index: u32 }
    InitField<FROM> { table: SlotOffset, field: u16, from: Input<FROM> }
    InitElements { table: SlotOffset, values: Run, first_index: u32 }
    Closure { to: SlotOffset, inner: u32, captured: bool }
    Vararg { to: SlotOffset, wanted: Wanted }
    Call { callee: SlotOffset, arguments: Run }
    Return { values: Run }
    Jump { target: Target }
    Repeat { target: Target }
    Test { value: SlotOffset, when: bool, target: Target }
    Compare<LEFT, RIGHT> { comparison: Comparison, when: bool, left: Input<LEFT>, right: Input<RIGHT>, target: Target }
    ForEnter { state: SlotOffset, exit: Target }
    ForStep { state: SlotOffset, target: Target }
    IterateEnter { state: SlotOffset }
    Iterate { state: SlotOffset, count: u8, exit: Target }
    IterateTest { state: SlotOffset, exit: Target }
    Open { local: SlotOffset }
    Close { local: SlotOffset, spread: bool }
}

/// A kind of node that ends a loop's iteration.
pub(super) trait BackEdge: Kind {}

impl BackEdge for Repeat {}
impl BackEdge for ForStep {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::heap::Value;
    use crate::runtime::Site;

    #[test]
    fn a_kind_rejects_another_operation_another_form_and_a_missing_profile() {
        let op = Op::Move { to: Slot::new(3), from: Operand::Constant };
        let node = Node::new(op, Site::new(0, 0), Value::NIL, 1);
        assert!(Move::<CONSTANT>::accepts(&node));
        // SAFETY: the kind has just been checked.
        assert_eq!(unsafe { Move::<CONSTANT>::decode(&node) }.to.index(), 3);
        assert!(Move::<EITHER>::accepts(&node));
        assert!(!Move::<IN_SLOT>::accepts(&node));
        assert!(!Jump::accepts(&node));
        assert!(!Profiled::<Move>::accepts(&node));
    }
}
