//! The host's handle to a Lua value.

use std::fmt;
use std::hash::{Hash, Hasher};

use super::roots::Root;
use super::{Error, ErrorKind, Raw, Result, Scope};
use crate::heap::tag;

/// Any Lua value. It keeps the value alive, but not its context.
///
/// Nil, booleans and numbers belong to no context. Any other value works only with the context that made it, and
/// another refuses it with [`ErrorKind::UnsupportedType`]. A value may be cloned and dropped on any thread, before or
/// after its context ends.
///
/// Values compare as `rawequal` does, except that two long strings are equal only if they are one object.
#[derive(Clone)]
pub struct Value {
    /// Never followed without proof that the context at hand owns `root`.
    raw: Raw,
    root: Option<Root>,
}

/// What kind of value a [`Value`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ValueKind {
    /// `nil`, which is also every null pointer.
    Nil,
    /// `true` or `false`.
    Boolean,
    /// A number whose `math.type` is `"integer"`.
    Integer,
    /// A number whose `math.type` is `"float"`.
    Float,
    /// A string of bytes.
    String,
    /// A table.
    Table,
    /// A function, written in Lua or by the host.
    Function,
    /// A coroutine.
    Thread,
    /// An object that scripts cannot see into, such as a file.
    Userdata,
    /// A view of, or a pointer to, memory that has a Rust or C type.
    Native,
    /// What `ffi.typeof` returns.
    NativeType,
}

impl Value {
    /// Sets whether this handle and its clones keep the value alive. The caller must keep it alive while they do not.
    pub(super) fn set_rooted(&self, is_rooted: bool) {
        self.root.iter().for_each(|root| root.set_value(if is_rooted { self.raw } else { Raw::NIL }));
    }

    /// Lua's `nil`.
    pub const NIL: Value = Value { raw: Raw::NIL, root: None };

    /// Whether `raw` means the same in every context.
    #[inline(always)]
    pub(super) fn is_scalar(raw: Raw) -> bool {
        raw.tag() < tag::CTYPE
    }

    #[inline(always)]
    pub(super) fn scalar(raw: Raw) -> Value {
        debug_assert!(Value::is_scalar(raw));
        Value { raw, root: None }
    }

    /// What it names, if that is an object of the context with this number.
    #[inline(always)]
    pub(super) fn object_of(&self, context: u64) -> Option<Raw> {
        (self.root.as_ref()?.context() == context).then_some(self.raw)
    }

    /// What kind of value this is.
    #[inline]
    pub fn kind(&self) -> ValueKind {
        match self.raw.kind() {
            tag::NIL => ValueKind::Nil,
            tag::FALSE | tag::TRUE => ValueKind::Boolean,
            tag::INT => ValueKind::Integer,
            tag::FLOAT => ValueKind::Float,
            tag::STRING => ValueKind::String,
            tag::TABLE => ValueKind::Table,
            tag::FUNCTION => ValueKind::Function,
            tag::THREAD => ValueKind::Thread,
            tag::NATIVE => ValueKind::Native,
            tag::CTYPE => ValueKind::NativeType,
            _ => ValueKind::Userdata,
        }
    }

    /// What Lua's `type` returns for it.
    pub fn type_name(&self) -> &'static str {
        self.raw.type_name()
    }

    /// As `==`, except that two views of one address differ if their types or their loans do, as do `1` and `1.0`.
    pub fn is_identical(&self, other: &Value) -> bool {
        self == other && self.raw.tag() == other.raw.tag()
    }

    /// Whether it is `nil`.
    #[inline]
    pub fn is_nil(&self) -> bool {
        self.raw.is_nil()
    }

    /// Whether it is neither `nil` nor `false`.
    #[inline]
    pub fn is_truthy(&self) -> bool {
        self.raw.is_truthy()
    }

    /// The boolean that it is.
    #[inline]
    pub fn as_bool(&self) -> Option<bool> {
        self.raw.as_bool()
    }

    /// The integer that it is, or that the float equals.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        self.raw.as_whole()
    }

    /// The number that it is, as a float.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        self.raw.as_number()
    }
}

impl Default for Value {
    fn default() -> Value {
        Value::NIL
    }
}

impl From<bool> for Value {
    #[inline]
    fn from(value: bool) -> Value {
        Value::scalar(Raw::bool(value))
    }
}

impl From<i64> for Value {
    #[inline]
    fn from(value: i64) -> Value {
        Value::scalar(Raw::int(value))
    }
}

impl From<f64> for Value {
    #[inline]
    fn from(value: f64) -> Value {
        Value::scalar(Raw::float(value))
    }
}

impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (&self.root, &other.root) {
            (None, None) => self.raw.raw_equals(other.raw),
            (Some(mine), Some(theirs)) => {
                mine.shares_context_with(theirs)
                    && (self.raw.kind(), self.raw.payload()) == (other.raw.kind(), other.raw.payload())
            }
            _ => false,
        }
    }
}

impl Hash for Value {
    fn hash<H: Hasher>(&self, state: &mut H) {
        let payload = self.as_i64().map_or(self.raw.payload(), |whole| whole as u64);
        state.write_u64(if self.root.is_some() || self.raw.is_number() { payload } else { 0 });
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.root {
            None => self.raw.fmt(f),
            Some(_) => write!(f, "{}: {:#x}", self.type_name(), self.raw.payload()),
        }
    }
}

impl Scope {
    /// A handle to a value of this context.
    #[inline(always)]
    pub(super) fn root(&mut self, raw: Raw) -> Value {
        Value { raw, root: (!Value::is_scalar(raw)).then(|| self.state().roots.add(raw)) }
    }

    /// What `value` names, which stays alive as long as `value` does or until the next poll.
    #[inline(always)]
    pub(crate) fn raw(&self, value: &Value) -> Result<Raw> {
        match &value.root {
            Some(root) if !self.shared_state().roots.owns(root) => Err(stranger()),
            _ => Ok(value.raw),
        }
    }
}

#[cold]
fn stranger() -> Error {
    Error::new(ErrorKind::UnsupportedType, "value belongs to another context")
}
