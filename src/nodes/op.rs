//! What a node does, whatever it has specialized to. An operation never changes once its function is lowered.

use std::fmt;
use std::num::NonZeroU16;

use crate::arithmetic::Operator;
use crate::heap::{Gc, Str};

/// A place in a frame. It holds one more than its offset in words, which an address can undo for free.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot(NonZeroU16);

impl Slot {
    /// One more than the highest index.
    pub const LIMIT: usize = 1 << 15;

    #[inline(always)]
    pub const fn new(index: usize) -> Slot {
        Slot(NonZeroU16::MIN.saturating_add((index * 2) as u16))
    }

    #[inline(always)]
    pub const fn index(self) -> usize {
        self.words() / 2
    }

    #[inline(always)]
    pub const fn words(self) -> usize {
        self.0.get() as usize - 1
    }

    #[inline(always)]
    pub const fn plus(self, slots: usize) -> Slot {
        Slot(self.0.saturating_add((slots * 2) as u16))
    }
}

/// A [`Slot`]'s offset in words, widened so that adding a constant to it folds into an address.
#[derive(Clone, Copy)]
pub(super) struct SlotOffset(usize);

impl SlotOffset {
    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 / 2
    }

    #[inline(always)]
    pub fn words(self) -> usize {
        self.0
    }

    #[inline(always)]
    pub fn plus(self, slots: usize) -> SlotOffset {
        SlotOffset(self.0 + slots * 2)
    }
}

impl From<Slot> for SlotOffset {
    #[inline(always)]
    fn from(slot: Slot) -> SlotOffset {
        SlotOffset(slot.words())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operand {
    /// A local, or the temporary that a child node left.
    Slot(Slot),
    /// The node's one constant.
    Constant,
}

/// Whose member a node reads or writes. A global is a member of the upvalue `_ENV`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Slot(Slot),
    Upvalue(u16),
}

/// Another node of the same function, as a distance in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Target(pub i32);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
#[repr(u8)]
pub enum Comparison {
    Equal,
    Less,
    LessOrEqual,
}

/// Values in consecutive slots. If `spread`, the previous node's results follow them, from `Vm::results`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Run {
    pub first: Slot,
    pub count: u16,
    pub spread: bool,
}

/// How many of a call's values, or of `...`, are kept.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Wanted {
    /// In consecutive slots, made up with nils.
    Exactly(u8),
    /// In `Vm::results`, for the next node.
    All,
}

/// The slots of a `for` loop, from its `state`. A numeric one has the index, the last index (or for floats the limit),
/// the step and the variable. A generic one has the iterator, its state, the control value, the value to close and the
/// variables; over `next` its control value is a position in the table.
pub mod for_slot {
    pub const INDEX: usize = 0;
    pub const LAST: usize = 1;
    pub const STEP: usize = 2;
    pub const VARIABLE: usize = 3;

    pub const ITERATOR: usize = 0;
    pub const SUBJECT: usize = 1;
    pub const CONTROL: usize = 2;
    pub const CLOSING: usize = 3;
    pub const VARIABLES: usize = 4;
}

#[derive(Clone, Copy)]
pub enum Op {
    Move {
        to: Slot,
        from: Operand,
    },
    LoadNil {
        first: Slot,
        count: u16,
    },
    GetUpvalue {
        to: Slot,
        index: u16,
    },
    SetUpvalue {
        index: u16,
        from: Operand,
    },
    /// Replaces a new local's value with a box that holds it, since a closure will share it.
    Capture {
        local: Slot,
    },
    GetCaptured {
        to: Slot,
        local: Slot,
        assigned: bool,
    },
    SetCaptured {
        local: Slot,
        from: Operand,
    },
    /// With `method`, the owner is copied to the slot after `to`.
    GetMember {
        to: Slot,
        owner: Owner,
        method: bool,
        name: Gc<Str>,
    },
    SetMember {
        owner: Owner,
        from: Operand,
        name: Gc<Str>,
    },
    GetIndex {
        to: Slot,
        owner: Slot,
        key: Operand,
    },
    SetIndex {
        owner: Slot,
        key: Operand,
        from: Operand,
    },
    /// A unary operator has its operand on both sides.
    Arith {
        operator: Operator,
        to: Slot,
        left: Operand,
        right: Operand,
    },
    /// Comes before the stores of a multiple assignment, for a `value` that goes into `owner` after another store. If both
    /// are native data, and `value` is a view of a Rust value, it becomes a copy, which that other store cannot change.
    ///
    /// If `is_swap`, the assignment is `a, b = b, a` and the other value is in the next slot. Then the two may be exchanged
    /// at once instead, which leaves the stores nothing to do.
    Snapshot {
        value: Slot,
        owner: Owner,
        is_swap: bool,
        /// The name or the key that the value is stored under.
        key: Operand,
    },
    Not {
        to: Slot,
        from: Slot,
    },
    Length {
        to: Slot,
        from: Slot,
    },
    Concat {
        to: Slot,
        first: Slot,
        count: u16,
    },
    /// A table with the constructor's names as nil fields. The node holds their shape.
    NewTable {
        to: Slot,
        elements: u32,
    },
    /// Builds a whole constant table, by its number in the tree's source.
    Data {
        to: Slot,
        index: u32,
    },
    /// Fills one of its constructor's fields.
    InitField {
        table: Slot,
        field: u16,
        from: Operand,
    },
    InitElements {
        table: Slot,
        values: Run,
        first_index: u32,
    },
    /// With `captured`, `to` gets a box that holds the closure, which may capture it.
    Closure {
        to: Slot,
        inner: u32,
        captured: bool,
    },
    Vararg {
        to: Slot,
        wanted: Wanted,
    },
    /// The arguments follow the callee, and the results replace it. A tail call is followed by a `Return` of its
    /// results, which runs when the callee could not take the frame's place.
    Call {
        callee: Slot,
        arguments: Run,
        wanted: Wanted,
    },
    Return {
        values: Run,
    },
    /// Goes forward.
    Jump {
        target: Target,
    },
    /// Goes back, counts an iteration, and polls.
    Repeat {
        target: Target,
    },
    /// Jumps if the value's truth is `when`.
    Test {
        value: Slot,
        when: bool,
        target: Target,
    },
    Compare {
        comparison: Comparison,
        when: bool,
        left: Operand,
        right: Operand,
        target: Target,
    },
    /// Checks a numeric `for`, and goes to `exit` if its body does not run at all.
    ForEnter {
        state: Slot,
        exit: Target,
    },
    /// Steps a numeric `for`, and repeats unless it is done.
    ForStep {
        state: Slot,
        target: Target,
    },
    IterateEnter {
        state: Slot,
    },
    /// Calls the iterator for `count` variables. Where it knows the iterator it also does the next node's work.
    Iterate {
        state: Slot,
        count: u8,
        exit: Target,
    },
    /// Leaves if the first variable is nil, and otherwise makes it the control value.
    IterateTest {
        state: Slot,
        exit: Target,
    },
    /// Starts a to-be-closed variable.
    Open {
        local: Slot,
    },
    /// Ends one. With `spread`, results are waiting for a `Return`.
    Close {
        local: Slot,
        spread: bool,
    },
}

impl Op {
    pub fn target_mut(&mut self) -> Option<&mut Target> {
        match self {
            Op::Jump { target }
            | Op::Repeat { target }
            | Op::Test { target, .. }
            | Op::Compare { target, .. }
            | Op::ForStep { target, .. }
            | Op::ForEnter { exit: target, .. }
            | Op::Iterate { exit: target, .. }
            | Op::IterateTest { exit: target, .. } => Some(target),
            _ => None,
        }
    }

    pub fn target(mut self) -> Option<Target> {
        self.target_mut().copied()
    }

    /// Whether the next node can run after this one.
    pub fn falls_through(self) -> bool {
        !matches!(self, Op::Jump { .. } | Op::Repeat { .. } | Op::Return { .. })
    }

    /// Whether the previous node's results are waiting in `Vm::results` when this one starts.
    pub fn takes_results(self) -> bool {
        match self {
            Op::Call { arguments: run, .. } | Op::Return { values: run } | Op::InitElements { values: run, .. } => {
                run.spread
            }
            Op::Close { spread, .. } => spread,
            _ => false,
        }
    }

    /// The indices of the slots that it may write.
    pub fn writes(self) -> std::ops::Range<usize> {
        let (first, count) = match self {
            Op::Move { to, .. }
            | Op::GetUpvalue { to, .. }
            | Op::Capture { local: to }
            | Op::GetCaptured { to, .. }
            | Op::GetIndex { to, .. }
            | Op::Arith { to, .. }
            | Op::Not { to, .. }
            | Op::Length { to, .. }
            | Op::Concat { to, .. }
            | Op::NewTable { to, .. }
            | Op::Data { to, .. }
            | Op::Closure { to, .. } => (to, 1),
            Op::GetMember { to, method, .. } => (to, 1 + usize::from(method)),
            Op::Snapshot { value, is_swap, .. } => (value, 1 + usize::from(is_swap)),
            Op::LoadNil { first, count } => (first, count.into()),
            Op::Vararg { to, wanted: Wanted::Exactly(count) }
            | Op::Call { callee: to, wanted: Wanted::Exactly(count), .. } => (to, count.into()),
            Op::ForEnter { state, .. } | Op::ForStep { state, .. } => (state, for_slot::VARIABLE + 1),
            Op::IterateEnter { state } | Op::IterateTest { state, .. } => (state.plus(for_slot::CONTROL), 1),
            Op::Iterate { state, count, .. } => (state.plus(for_slot::CONTROL), 2 + usize::from(count)),
            _ => (Slot::new(0), 0),
        };
        first.index()..first.index() + count
    }

    /// The indices of the slots that it reads, but for those that a `Closure` captures.
    pub fn reads(self) -> impl Iterator<Item = usize> {
        let span = |first: Slot, count: usize| first.index()..first.index() + count;
        let one = |slot: Slot| span(slot, 1);
        let operand = |operand| if let Operand::Slot(slot) = operand { one(slot) } else { 0..0 };
        let owned = |owner| if let Owner::Slot(slot) = owner { one(slot) } else { 0..0 };
        let run = |run: Run| span(run.first, run.count.into());
        let [a, b, c] = match self {
            Op::Move { from, .. } | Op::SetUpvalue { from, .. } => [operand(from), 0..0, 0..0],
            Op::Capture { local } | Op::GetCaptured { local, .. } | Op::Open { local } | Op::Close { local, .. } => {
                [one(local), 0..0, 0..0]
            }
            Op::SetCaptured { local: slot, from } | Op::InitField { table: slot, from, .. } => {
                [one(slot), operand(from), 0..0]
            }
            Op::Snapshot { value, owner, is_swap, key, .. } => {
                [span(value, 1 + usize::from(is_swap)), owned(owner), operand(key)]
            }
            Op::GetMember { owner, .. } => [owned(owner), 0..0, 0..0],
            Op::SetMember { owner, from, .. } => [owned(owner), operand(from), 0..0],
            Op::GetIndex { owner, key, .. } => [one(owner), operand(key), 0..0],
            Op::SetIndex { owner, key, from } => [one(owner), operand(key), operand(from)],
            Op::Arith { left, right, .. } | Op::Compare { left, right, .. } => [operand(left), operand(right), 0..0],
            Op::Not { from, .. } | Op::Length { from, .. } | Op::Test { value: from, .. } => [one(from), 0..0, 0..0],
            Op::Concat { first, count, .. } => [span(first, count.into()), 0..0, 0..0],
            Op::InitElements { table: slot, values, .. } | Op::Call { callee: slot, arguments: values, .. } => {
                [one(slot), run(values), 0..0]
            }
            Op::Return { values } => [run(values), 0..0, 0..0],
            Op::ForEnter { state, .. } | Op::ForStep { state, .. } | Op::Iterate { state, .. } => {
                [span(state, 3), 0..0, 0..0]
            }
            Op::IterateEnter { state } => [span(state, for_slot::VARIABLES), 0..0, 0..0],
            Op::IterateTest { state, .. } => [one(state.plus(for_slot::VARIABLES)), 0..0, 0..0],
            _ => [0..0, 0..0, 0..0],
        };
        a.chain(b).chain(c)
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "s{}", self.index())
    }
}
