//! The host's own types, which scripts read and write in place.
//!
//! A type's [`Layout`] is made once for an engine, and imported into a context when that first meets it. Structs,
//! arrays and numbers become ordinary native types, so plans and the compiler reach them by offsets. Everything else is
//! opaque, and is reached by the projections that `paths` builds.

mod behaviour;
#[allow(missing_docs, reason = "only the macros name its items")]
pub mod derived;
#[cfg(feature = "glam")]
mod glam;
mod import;
#[allow(missing_docs, reason = "only the macros name its items")]
pub(super) mod layout;
mod lists;
mod maps;
pub(super) mod methods;
#[allow(missing_docs, reason = "only the macros name its items")]
mod operations;
mod paths;
#[allow(missing_docs, reason = "only the macros name its items")]
mod proxy;
mod reference;
mod returned;
mod shared;
mod standard;
mod verify;

pub(super) use import::{Imports, refused};
use layout::Layout;
pub use maps::MapKey;
pub use methods::{Class, MethodTable, Methods};
use operations::{Measure, PackedFields};
pub use reference::Referent;

use super::{FromValue, Result, Scope, Value};
use crate::pointer::{Key, KeyKind, Located};
use crate::types::ScalarKind;

/// A Rust type that scripts can reach in place. Derive it with [`#[derive(Foreign)]`](macro@crate::Foreign).
///
/// | Rust | What scripts see |
/// |---|---|
/// | integers, floats, `bool` | a number or a boolean. A store that does not fit is refused |
/// | `String` and other strings, `char` | a copy, as a string |
/// | `Duration` | a number of seconds |
/// | [`Value`] | that value |
/// | a struct or a tuple | a view, whose members are its exported fields |
/// | `[T; N]`, `Vec<T>`, `VecDeque<T>`, `Box<[T]>` | a view of the elements, from index 0 |
/// | `Box<T>`, `Option<T>`, `Rc<T>`, `Arc<T>`, `RefCell<T>`, `Mutex<T>`, `RwLock<T>` | the `T`, or `nil` |
/// | an enum without data | its variant's name |
/// | an enum with data | a view, whose members are `variant` and the current variant's fields |
/// | `HashMap`, `BTreeMap`, `HashSet`, `BTreeSet` | a view that indexes, has a length and works with `pairs` |
///
/// A view names a location, such as `world.entities[3]`, and expires when that no longer exists.
///
/// Each exported field must be `Foreign` too:
///
/// ```compile_fail,E0277
/// #[derive(trufa::Foreign)]
/// struct Logger {
///     file: std::fs::File,
/// }
/// ```
///
/// # Safety
/// Only the derive may implement it. Its hidden items tell the runtime where the type's fields lie.
#[diagnostic::on_unimplemented(
    message = "scripts cannot reach a `{Self}` in place",
    label = "this type is not `Foreign`",
    note = "add `#[derive(trufa::Foreign)]` to it, or hide the field with `#[trufa(skip)]`"
)]
#[expect(unsafe_code)]
pub unsafe trait Foreign: Sized + 'static {
    /// What must outlive a loan of `&'a Self`. It has the lifetime `'a`, except for a [`Value`], which is copied instead.
    #[doc(hidden)]
    type Loan<'a>;

    /// Its kind, if every bit pattern is such a number.
    #[doc(hidden)]
    const NUMBER: Option<ScalarKind> = None;

    #[doc(hidden)]
    fn layout() -> Layout;

    /// Makes one of what a script assigns, as assigning to each of its parts would.
    #[doc(hidden)]
    fn build(value: Value, cx: &mut Scope) -> Result<Self>;

    /// The form in which a map with keys of this type takes them.
    #[doc(hidden)]
    const KEY_KIND: KeyKind = KeyKind::Value;

    #[doc(hidden)]
    const IS_BOX: bool = false;

    /// The key that an integer stands for, if the kind is `Integer`.
    #[doc(hidden)]
    fn from_integer(_key: i64) -> Option<Self> {
        None
    }

    /// The key that a string stands for, if the kind is `Text`.
    #[doc(hidden)]
    fn from_name(_name: &str) -> Option<Self> {
        None
    }

    /// What the layout's step leads to. An enum's key is the index of an exported field of its current variant.
    ///
    /// # Safety
    /// `key` has the form that the layout's shape gives.
    #[doc(hidden)]
    unsafe fn locate(&self, _key: Key) -> Located {
        Located::ABSENT
    }

    /// The index of an enum's current variant.
    #[doc(hidden)]
    fn get_variant(&self) -> usize {
        0
    }

    /// The variant with this index of an enum or an `Option`.
    ///
    /// # Safety
    /// The variant has no hidden field, and `fields` holds a valid value of each of its fields.
    #[doc(hidden)]
    unsafe fn construct(_variant: usize, _fields: &mut PackedFields) -> Self {
        unreachable!("only an enum has variants")
    }

    /// A copy, unless some part is neither `Clone` nor made of exported fields.
    #[doc(hidden)]
    fn duplicate(&self) -> Option<Self> {
        None
    }

    /// Adds the memory that its exported parts own.
    #[doc(hidden)]
    fn measure(&self, _measure: &mut Measure) {}
}

/// Lets containers convert their elements by [`Foreign::build`].
struct Built<T>(T);

impl<T: Foreign> FromValue for Built<T> {
    fn from_value(value: Value, cx: &mut Scope) -> Result<Built<T>> {
        T::build(value, cx).map(Built)
    }
}

/// The host's own types.
impl Scope {
    /// Moves `data` into the context, and gives what a script would get by reading it: a view, for a struct.
    ///
    /// It is dropped once no view of it is left, or with the context.
    #[inline]
    pub fn wrap<T: Foreign + Send>(&mut self, data: T) -> Result<Value> {
        let imported = self.import::<T>()?;
        let view = self.own(imported, data, true)?;
        let value = self.read_place(imported, view)?;
        self.settle().map(|()| value)
    }
}
