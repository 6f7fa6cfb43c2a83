//! Foreign types and their layout, whether C declarations, debug info or the host described them.
//!
//! A context has one [`Types`] table. Types are only ever added to it, and a complete type never changes, so a
//! [`TypeId`] is all that a cache or compiled code needs to guard. Nothing here touches the memory that types describe.

mod c;
mod compatibility;
mod constants;
mod display;
mod dwarf;
mod kind;
mod layout;
mod limits;
mod names;
mod qualifiers;
mod record;
mod report;
mod scalar;
mod table;

pub use c::{DeclarationError, Parameter};
pub use kind::{ArrayLength, Content, Signature, TypeId, TypeKind};
pub use layout::{FieldDeclaration, RecordAttributes};
pub use limits::TypeError;
pub use names::Declared;
pub use qualifiers::Qualifiers;
pub use record::{BitFieldSpan, BitRange, Field, Member, Record, RecordBody, RecordKind};
pub use scalar::{Scalar, ScalarKind};
pub use table::Types;

/// The stack size in bytes that the parser and the reader of debug info need at most, in a build without optimization.
pub const PARSER_STACK: usize = 1 << 20;
