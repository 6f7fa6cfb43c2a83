//! The description of a runtime helper, derived from its Rust type.

use crate::heap::table_layout::SlotAddress;
use crate::heap::{Gc, ShapeRef};
use crate::ir::{Alias, AliasSet, Effects, Type};
use crate::pointer::{LocateFunction, Located};

/// A Rust type that the C calling convention passes in a register.
pub trait AbiType {
    /// The IR type of that register.
    const TYPE: Type;
}

macro_rules! implement_abi_type {
    ($ir_type:ident: $($(<$parameter:ident>)? for $ty:ty),*) => {
        $(impl$(<$parameter>)? AbiType for $ty {
            const TYPE: Type = Type::$ir_type;
        })*
    };
}

implement_abi_type!(F64: for f64);
implement_abi_type!(I64: for i64, for u64, for usize, for ShapeRef, for LocateFunction, for Option<SlotAddress>);
implement_abi_type!(I64: <T> for &T, <T> for &mut T, <T> for *const T, <T> for *mut T);
implement_abi_type!(I64: <T> for Gc<T>, <T> for Option<Gc<T>>);
// It is returned in two registers, and compiled code reads only the first, which is the address.
implement_abi_type!(I64: for Located);

/// How much a helper can allocate or copy, which determines the safepoint polls that its caller needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Allocation {
    None,
    /// An enclosing loop must poll for the collector.
    Bounded,
    /// The size is known only at run time, so a recursion must also poll before it returns.
    Unbounded,
}

/// A function of `PARAMETER_COUNT` parameters that compiled code can call.
#[derive(Clone, Copy)]
pub struct Helper<const PARAMETER_COUNT: usize> {
    pub address: *const (),
    pub parameters: [Type; PARAMETER_COUNT],
    pub result: Type,
    pub effects: Effects,
    pub allocation: Allocation,
    /// Whether it is pure only until one of the host's containers changes. A call then gets the epoch as an extra
    /// argument, which the function ignores.
    pub reads_containers: bool,
}

impl<const PARAMETER_COUNT: usize> Helper<PARAMETER_COUNT> {
    pub(super) const fn pure(self) -> Self {
        Self { effects: Effects::Pure, ..self }
    }

    pub(super) const fn pure_within_epoch(self) -> Self {
        Self { reads_containers: true, ..self.pure() }
    }

    pub(super) const fn read_only(self) -> Self {
        Self { effects: Effects::Reads, ..self }
    }

    /// Declares that it reads anything, and writes `aliases` among the memory that compiled code loads.
    pub(super) const fn writes(self, aliases: &[Alias]) -> Self {
        self.writes_set(crate::compiler::alias::create_set(aliases))
    }

    pub(super) const fn writes_set(self, aliases: AliasSet) -> Self {
        Self { effects: Effects::Writes(aliases), ..self }
    }

    /// Declares that it can collect, raise an error or run a script, which is also the default.
    pub(super) const fn is_safepoint(self) -> Self {
        Self { effects: Effects::Anything, ..self }
    }

    pub(super) const fn allocates(self, allocation: Allocation) -> Self {
        Self { allocation, ..self }
    }
}

/// The [`Helper`] for a function or a function pointer. It does not compile unless that has the given signature.
macro_rules! declare_helper {
    ($function:expr, fn($($parameter:ty),*) $(-> $result:ty)?) => {{
        let function: unsafe extern "C" fn($($parameter),*) $(-> $result)? = $function;
        Helper {
            address: function as *const (),
            parameters: [$(<$parameter as AbiType>::TYPE),*],
            result: [$(<$result as AbiType>::TYPE,)? Type::Void][0],
            effects: Effects::Anything,
            allocation: Allocation::None,
            reads_containers: false,
        }
    }};
}

/// Declares a constant for each row, which is `NAME = function, signature, effects;`.
macro_rules! declare_helpers {
    ($($name:ident = $function:expr, fn($($parameter:ty),*) $(-> $result:ty)?, $($effect:ident $arguments:tt).+;)*) => {
        $(
            pub const $name: Helper<{ [$(stringify!($parameter)),*].len() }> =
                declare_helper!($function, fn($($parameter),*) $(-> $result)?)$(.$effect $arguments)+;
        )*
    };
}

pub(super) use {declare_helper, declare_helpers};
