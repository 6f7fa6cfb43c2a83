//! What the code that the macros write relies on. It is not part of the API.

#![expect(unsafe_code)]

use std::any::TypeId;
use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::marker::PhantomData;

pub use inventory;

use super::Built;
pub use super::layout::{Field, Layout, Shape, ThreadSafety, TypeRef, Variant};
use super::layout::{get_reference, short_name};
pub use super::methods::{Exports, Role, Signature};
pub use super::operations::{Measure, PackedFields};
pub use super::proxy::{Opaque, Proxy, RemoteDefinition};
use super::reference::Operand;
use super::returned::Borrowing;
pub use super::verify::is_stored_as_index;
pub use crate::host::function::direct::Direct;
use crate::host::{Error, ErrorKind, Foreign, FromValue, MethodTable, Methods, Result, Scope, Value, ValueKind};
use crate::interop::VARIANT;
pub use crate::pointer::{Key, KeyKind, Located};

/// Finds out what a type implements: an inherent method applies if its bounds hold, and otherwise [`Fallback`]'s does.
pub struct Probe<T: ?Sized>(pub PhantomData<T>);

pub trait Fallback<T> {
    fn is_send(&self) -> bool {
        false
    }

    fn is_sync(&self) -> bool {
        false
    }

    fn get_type(&self) -> Option<TypeRef> {
        None
    }

    fn get_exports(&self) -> Option<Exports> {
        None
    }

    fn clone_value(&self, _: &T) -> Option<T> {
        None
    }

    fn copy_out(&self, value: Value, cx: &mut Scope) -> Result<T>
    where
        T: Foreign,
    {
        T::build(value, cx)
    }

    fn export_equality<P: Proxy<T>>(&self, _: &mut MethodTable) {}

    fn export_display<P: Proxy<T>>(&self, _: &mut MethodTable) {}

    fn export_debug<P: Proxy<T>>(&self) -> Option<fn(&mut MethodTable)> {
        None
    }

    fn add_hash<P: Proxy<T>>(&self, layout: Layout) -> Layout {
        layout
    }
}

impl<T> Fallback<T> for Probe<T> {}

impl<T: Send> Probe<T> {
    pub fn is_send(&self) -> bool {
        true
    }
}

impl<T: Sync> Probe<T> {
    pub fn is_sync(&self) -> bool {
        true
    }
}

impl<T: Foreign> Probe<T> {
    pub fn get_type(&self) -> Option<TypeRef> {
        Some(TypeRef::of::<T>())
    }
}

impl<T: Methods> Probe<T> {
    pub fn get_exports(&self) -> Option<Exports> {
        Some(Exports::of::<T>())
    }
}

impl<T: Clone> Probe<T> {
    pub fn clone_value(&self, value: &T) -> Option<T> {
        Some(value.clone())
    }
}

impl<T: Foreign + Clone> Probe<T> {
    #[inline]
    pub fn copy_out(&self, value: Value, cx: &mut Scope) -> Result<T> {
        match (value.kind() == ValueKind::Native).then(|| cx.borrow::<T>(&value).cloned()) {
            Some(Ok(copy)) => cx.charge(Measure::of(&copy).bytes).map(|()| copy),
            Some(Err(_)) => cx.copy_or_build(value),
            None => T::build(value, cx),
        }
    }
}

impl<T: PartialEq> Probe<T> {
    pub fn export_equality<P: Proxy<T>>(&self, table: &mut MethodTable) {
        table.operator("eq", |left: Operand<P>, right: Operand<P>| {
            left.0.zip(right.0).is_some_and(|(left, right)| left.get_inner() == right.get_inner())
        });
    }
}

impl<T: Display> Probe<T> {
    pub fn export_display<P: Proxy<T>>(&self, table: &mut MethodTable) {
        table.operator("tostring", |value: &P| value.get_inner().to_string());
    }
}

impl<T: Debug> Probe<T> {
    pub fn export_debug<P: Proxy<T>>(&self) -> Option<fn(&mut MethodTable)> {
        Some(|table| table.operator("tostring", |value: &P| format!("{:?}", value.get_inner())))
    }
}

impl<T: Hash + Eq> Probe<T> {
    pub fn add_hash<P: Proxy<T>>(&self, mut layout: Layout) -> Layout {
        // SAFETY: the caller guarantees the value at `address`.
        layout.operations.hash =
            Some(|address, encoder| unsafe { get_reference::<P>(address) }.get_inner().hash(encoder));
        layout
    }
}

/// A method's result whose type has a reference in it. Its inherent `detach` applies if that can become a view.
pub struct MethodResult<R>(pub R);

impl<R: Borrowing> MethodResult<R> {
    /// # Safety
    /// As for `Borrowing::detach`.
    pub unsafe fn detach(self, is_receiver_exclusive: bool) -> R::Detached {
        // SAFETY: the caller's guarantee is the same.
        unsafe { self.0.detach(is_receiver_exclusive) }
    }
}

pub trait CopyResult {
    type Owned;

    /// # Safety
    /// There is no requirement. It is `unsafe` because the inherent method is.
    unsafe fn detach(self, is_receiver_exclusive: bool) -> Self::Owned;
}

impl<R: ToOwned + ?Sized> CopyResult for MethodResult<&R> {
    type Owned = R::Owned;

    unsafe fn detach(self, _: bool) -> R::Owned {
        self.0.to_owned()
    }
}

/// One `#[trufa::methods]` block of a type that has no parameters.
pub struct MethodBlock {
    pub ty: TypeId,
    pub exports: Exports,
}

inventory::collect!(MethodBlock);

/// The exports of every block of `T`, after those of its own `impl Methods`.
pub fn collect_exports<T: Foreign>(own: Option<Exports>) -> Vec<Exports> {
    let blocks = inventory::iter::<MethodBlock>.into_iter().filter(|block| block.ty == TypeId::of::<T>());
    let mut exports: Vec<Exports> = blocks.map(|block| block.exports).collect();
    exports.sort_by_key(|exports| exports.signatures.first().map(|signature| signature.name));
    own.into_iter().chain(exports).collect()
}

/// What a derived type implements of `Send` or `Sync`, from what could be proved of the type and of its hidden fields.
pub fn get_thread_safety(is_proved: bool, are_hidden_fields_proved: bool) -> ThreadSafety {
    match (is_proved, are_hidden_fields_proved) {
        (true, _) => ThreadSafety::Yes,
        (false, true) => ThreadSafety::LikeParts,
        (false, false) => ThreadSafety::No,
    }
}

/// Runs `build` if `value` is a table or a view, whose members it takes.
pub fn from_members<T>(value: &Value, cx: &mut Scope, build: impl FnOnce(&mut Scope) -> Result<T>) -> Result<T> {
    if !matches!(value.kind(), ValueKind::Table | ValueKind::Native) {
        return Err(Error::expected(&short_name::<T>(), value));
    }
    cx.converting(|cx| cx.charge(size_of::<T>()).and_then(|()| build(cx)))
}

pub fn member<T: Foreign>(owner: &Value, name: &str, cx: &mut Scope) -> Result<T> {
    let built = cx.get_member::<Value>(owner, name).and_then(|member| Built::from_value(member, cx));
    built.map(|Built(member)| member).map_err(|error| error.within(format_args!("member '{name}'")))
}

/// Which of `names` a string is, or the `variant` of a table or a view.
pub fn variant_of<T>(value: &Value, names: &[&str], cx: &mut Scope) -> Result<usize> {
    let name = match value.kind() {
        ValueKind::String => value.clone(),
        _ => from_members(value, cx, |cx| cx.get_member::<Value>(value, VARIANT))
            .map_err(|error| if error.is_plain() { Error::expected(&short_name::<T>(), value) } else { error })?,
    };
    let name = cx.str(&name)?;
    names.iter().position(|known| *known == name).ok_or_else(|| {
        let message = format_args!("{} has no variant '{name}' (it has {})", short_name::<T>(), names.join(", "));
        Error::new(ErrorKind::UnsupportedType, message)
    })
}

/// For a type or a variant that has hidden or read-only fields.
pub fn only_the_host<T>(value: &Value) -> Error {
    let (name, got) = (short_name::<T>(), value.type_name());
    Error::new(ErrorKind::UnsupportedType, format_args!("cannot make a '{name}' of a {got} value; only the host can"))
}
