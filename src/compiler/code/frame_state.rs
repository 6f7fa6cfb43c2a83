//! Frame states: how to rebuild the interpreter's frames, and the virtual objects in them, at a deoptimization.

use std::rc::Rc;
use std::sync::atomic::AtomicUsize;

use crate::heap::{ShapeRef, table_layout};
use crate::interop::{BorrowedView, ConstructPlan, HostCallable, PathRef};
use crate::nodes::{Node, ProtoRef};
use crate::types::TypeId;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Guard,
    Poll,
    Invalidated,
    /// The unit holds one loop, and that has ended.
    End,
    /// A direct call of this function has failed, and repeating the node reports that.
    HostFailure(*const HostCallable),
    /// A direct call of a C function has thrown and set this word, and repeating the node raises the error.
    CppException(*const AtomicUsize),
    Stress,
}

#[derive(Clone, Copy)]
pub enum Word {
    /// Its halves, since aligning it would take a third of every plan.
    Constant([u32; 2]),
    /// An index into the values that the exit saved.
    Saved(u32),
}

impl Word {
    pub fn constant(bits: u64) -> Word {
        Word::Constant([bits as u32, (bits >> 32) as u32])
    }
}

#[derive(Clone, Copy)]
pub enum Source {
    Value {
        tag: Word,
        payload: Word,
    },
    /// An index into [`FrameState::objects`].
    Object(u32),
    /// The same, as a function that the node at this address is calling.
    Linked(u32, Word),
}

/// What a virtual object is, and what its fields are.
#[derive(Clone, PartialEq)]
pub enum Form {
    /// The metatable or nil, the elements, and then the shape's fields.
    Table { shape: ShapeRef, elements: usize },
    /// The upvalues.
    Closure(ProtoRef),
    /// The value.
    Upvalue,
    /// The plan's fields, as they would be loaded.
    Struct(Rc<ConstructPlan>),
    /// Its bytes, as one integer.
    Packed(Rc<ConstructPlan>),
    /// The struct that it is a part of.
    View { ty: TypeId, offset: u64 },
    /// The array and the index. `length` is none if the array's length can change.
    Element { ty: TypeId, stride: u64, length: Option<u64> },
    /// The host's container, and the key if the path takes one.
    Projected(PathRef),
    /// The address and the count of a reference that a method has returned, as integers, and then that method's receiver and
    /// other arguments.
    Borrowed(Rc<BorrowedPlan>),
    /// The address and the length of a host's string, as integers.
    Text,
}

impl Form {
    pub fn is_view(&self) -> bool {
        matches!(self, Form::View { .. } | Form::Element { .. } | Form::Projected(_) | Form::Borrowed(_))
    }

    /// Whether it is created from its fields, which therefore cannot hold it.
    pub fn is_derived(&self) -> bool {
        self.is_view() || *self == Form::Text
    }

    /// How many fields a table has room for in its own cell.
    pub fn field_capacity(shape: ShapeRef, elements: usize) -> usize {
        shape.expected_len().min(table_layout::MAX_INLINE_VALUES - elements)
    }
}

pub struct ObjectDescriptor {
    pub form: Form,
    pub fields: Vec<Source>,
}

pub struct FrameDescriptor {
    /// In slots from the root's base.
    pub base: usize,
    /// Where its arguments were passed, which for a vararg function is before that.
    pub called_at: usize,
    /// Where the innermost frame goes on, and where each other one is calling.
    pub node: *const Node,
    /// The base of the `pcall` or `xpcall` that called it, whose frame has only its own arguments.
    pub protected_by: Option<usize>,
}

pub struct FrameState {
    pub cause: Cause,
    /// The root comes first.
    pub frames: Box<[FrameDescriptor]>,
    /// Each slot's position and contents. A function's has its link for a tag.
    pub slots: Box<[(u32, Source)]>,
    pub results: Option<Box<[Source]>>,
    pub objects: Box<[ObjectDescriptor]>,
}

/// A reference that a direct call returns.
#[derive(PartialEq)]
pub struct BorrowedPlan {
    /// The type of its view.
    pub ty: TypeId,
    pub view: BorrowedView,
    pub is_receiver_exclusive: bool,
}
