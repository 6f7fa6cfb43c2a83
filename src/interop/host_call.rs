//! What the compiler needs to call a host's function directly, with unboxed arguments and no frame.
//!
//! Such a function takes no `Scope`, so it cannot run a script or collect. Its entry is
//! `extern "C" fn(callable, result_address, arguments...) -> u64`, and each argument is one word.

#![expect(unsafe_code)]

use std::any::Any;
use std::cell::Cell;
use std::ptr::NonNull;

use super::Cause;
use crate::heap::{Closure, Gc, Opaque, Value};
use crate::pointer::{Located, RegionId};
use crate::runtime::{Body, Vm};
use crate::types::{ScalarKind, TypeId};

/// How a parameter or a result travels in a word.
#[derive(Clone, Copy, Debug)]
pub enum Passing {
    /// No result.
    Nothing,
    /// An integer that fits the kind, the bits of an `f64`, or 0 or 1 for Lua's truth.
    Scalar(ScalarKind),
    /// An integer from 0.
    Size,
    /// A result that is a scalar if the word at `result_address` is not zero, and otherwise nil.
    OptionalScalar(ScalarKind),
    /// The index of a variant of this fieldless enum.
    Variant(TypeId),
    /// The address of a Lua string that is UTF-8.
    Text,
    /// A plain struct: its bytes if they fit in the word, and otherwise their address. If `accepts_number`, a number
    /// stands for each of its fields.
    Value {
        ty: TypeId,
        accepts_number: bool,
    },
    Reference {
        ty: TypeId,
        is_exclusive: bool,
    },
    /// A result that borrows from the first argument: its address, or zero for nil if it `is_optional`. The word at
    /// `result_address` is its element count.
    Borrowed {
        view: BorrowedView,
        is_optional: bool,
    },
}

/// Creates the region of a reference that a method has returned, or gives none if there is no memory. It takes the
/// method's arguments, the reference, and whether the receiver was `&mut`. No container may have changed since the call,
/// except through that reference.
pub type CreateRegionFunction = unsafe fn(&mut Vm, &[Value], Located, bool) -> Option<RegionId>;

/// What a method's reference becomes.
#[derive(Clone, Copy, Debug)]
pub struct BorrowedView {
    /// The type of the value or the slice, without `const`.
    pub ty: TypeId,
    pub is_writable: bool,
    pub create_region: CreateRegionFunction,
}

/// The other fields determine the function.
impl PartialEq for BorrowedView {
    fn eq(&self, other: &BorrowedView) -> bool {
        (self.ty, self.is_writable) == (other.ty, other.is_writable)
    }
}

pub struct DirectSignature {
    pub entry: *const (),
    pub parameters: Vec<Passing>,
    pub result: Passing,
}

/// The start of the body of a function of the kind [`NativeKind::Host`](crate::runtime::NativeKind::Host).
#[repr(C)]
pub struct HostCallable {
    pub body: Body,
    /// None if the function cannot be called directly, or the context has not met its types.
    pub describe: fn(&Vm) -> Option<DirectSignature>,
    /// How messages name it. It lives as long as the context.
    cause: NonNull<Cause>,
    /// The error or the panic of a direct call, in a word that is otherwise zero. Compiled code then exits to the start of
    /// the node, and the interpreter's call reports this failure instead of running the function again.
    pub failure: Cell<Option<Box<Box<dyn Any + Send>>>>,
}

impl HostCallable {
    /// # Safety
    /// `cause` lives as long as the context.
    pub unsafe fn new(body: Body, describe: fn(&Vm) -> Option<DirectSignature>, cause: NonNull<Cause>) -> Self {
        HostCallable { body, describe, cause, failure: Cell::new(None) }
    }

    #[inline(always)]
    pub fn get_cause(&self) -> NonNull<Cause> {
        self.cause
    }

    /// The body of `function`, if that is a host's function.
    pub fn find(function: Gc<Closure>) -> Option<Gc<Opaque<HostCallable>>> {
        // SAFETY: only the host layer uses that kind, for bodies that are `repr(C)` and start with a `HostCallable`.
        function.is_host_function().then(|| unsafe { function.body.cast() })
    }

    /// The name of a method, an accessor or an operator. None for a function that belongs to no type.
    #[cfg(feature = "jit")]
    pub fn get_name(&self) -> Option<&str> {
        // SAFETY: the cause lives as long as the context.
        Some(&*unsafe { self.cause.as_ref() }.0).filter(|&name| name != Cause::UNNAMED_FUNCTION.0)
    }
}
