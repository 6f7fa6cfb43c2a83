//! The limits on types, and the reasons for which one cannot be made.

use std::fmt;

/// A value's tag has 24 bits for its type.
pub(super) const MAX_TYPES: usize = 1 << 24;
/// How deeply types may nest. Code that walks a type recurses this far at most. C compilers promise 63.
const MAX_DEPTH: u8 = 100;
/// No address space is larger, and offsets in bits stay far from overflow.
pub(super) const MAX_SIZE: u64 = 1 << 56;
/// The largest alignment that C compilers accept.
const MAX_ALIGN: u64 = 1 << 28;

/// Why a type cannot be made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum TypeError {
    TooManyTypes,
    TooManyMembers(usize),
    NamesTooLong(usize),
    TooDeep,
    TooLarge,
    BadAlignment(u64),
    Incomplete(String),
    Redefined(String),
    /// The name and its two types, as text.
    ConflictingTypes(String),
    BadBitField(String),
    AmbiguousBitField(String),
    Misplaced(String),
    /// Debug info is missing or damaged, or a declaration disagrees with it.
    DebugInfo(String),
}

impl fmt::Display for TypeError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            TypeError::TooManyTypes => write!(f, "too many C types (limit is {MAX_TYPES})"),
            TypeError::TooManyMembers(limit) => write!(f, "too many members (limit is {limit})"),
            TypeError::NamesTooLong(limit) => write!(f, "names of members are too long (limit is {limit} bytes)"),
            TypeError::TooDeep => write!(f, "type is nested too deeply (limit is {MAX_DEPTH})"),
            TypeError::TooLarge => write!(f, "size of C type is too large"),
            TypeError::BadAlignment(align) => write!(f, "alignment {align} is not a power of two up to {MAX_ALIGN}"),
            TypeError::Incomplete(name) => write!(f, "size of '{name}' is unknown"),
            TypeError::Redefined(name) => write!(f, "attempt to redefine '{name}'"),
            TypeError::ConflictingTypes(details) => write!(f, "conflicting types for {details}"),
            TypeError::BadBitField(name) => write!(f, "bit-field '{name}' has an invalid type or width"),
            TypeError::AmbiguousBitField(name) => {
                write!(f, "GCC and Clang disagree on the alignment of bit-field '{name}'")
            }
            TypeError::Misplaced(name) => write!(f, "member '{name}' lies outside its record"),
            TypeError::DebugInfo(message) => f.write_str(message),
        }
    }
}

impl std::error::Error for TypeError {}

pub(super) fn array_size(stride: u64, count: u64) -> Result<u64, TypeError> {
    stride.checked_mul(count).filter(|&size| size.max(count) <= MAX_SIZE).ok_or(TypeError::TooLarge)
}

pub(super) fn checked_align(align: u64) -> Result<u32, TypeError> {
    if align.is_power_of_two() && align <= MAX_ALIGN { Ok(align as u32) } else { Err(TypeError::BadAlignment(align)) }
}

pub(super) fn one_deeper(depth: u8) -> Result<u8, TypeError> {
    if depth < MAX_DEPTH { Ok(depth + 1) } else { Err(TypeError::TooDeep) }
}
