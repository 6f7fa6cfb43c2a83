//! Projections: how to get from a container, such as a `Vec` or an enum, to the memory that it holds.
//!
//! A projection is plain data. [`Projection::apply`] executes it, and the compiler lowers the same steps to loads and
//! direct calls.

#![expect(unsafe_code)]

use std::any::Any;
use std::cell::Cell;

use super::{RegionId, load_bits};
use crate::types::TypeId;

/// The result of a step. The address is zero if the container holds nothing there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Located {
    /// Where the target starts.
    pub address: u64,
    /// The number of elements or bytes of a sequence or a string. Otherwise 1.
    pub count: u64,
}

impl Located {
    /// The container holds nothing there.
    pub const ABSENT: Located = Located { address: 0, count: 0 };
    /// The host's `Hash`, `Eq` or `Ord` panicked.
    pub const PANICKED: Located = Located { address: u64::MAX, count: 0 };

    /// One value, or [`Located::ABSENT`].
    #[inline(always)]
    pub fn from_reference<T>(target: Option<&T>) -> Located {
        target
            .map_or(Located::ABSENT, |target| Located { count: 1, ..Located::from_slice(std::slice::from_ref(target)) })
    }

    /// The elements of a sequence, or the bytes of a string.
    #[inline(always)]
    pub fn from_slice<T>(elements: &[T]) -> Located {
        Located { address: elements.as_ptr().expose_provenance() as u64, count: elements.len() as u64 }
    }
}

/// The key of an entry: an integer, the address and length of a string, or the address of a Rust value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Key(pub u64, pub u64);

/// Which of its forms a [`Key`] has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyKind {
    /// The first word is the integer.
    Integer,
    /// The words are the address and the length of the bytes.
    Text,
    /// The first word is the address of a Rust value.
    Value,
}

/// Takes a container's address and the words of a [`Key`]. It has no side effects, and does not unwind.
pub type LocateFunction = unsafe extern "C" fn(u64, u64, u64) -> Located;

/// Takes a container's address, and returns a variant's index or an element count. It has no side effects.
pub type QueryFunction = unsafe extern "C" fn(u64) -> u64;

/// Takes the address of a `RefCell` or a lock, whether access is exclusive, and a callback that returns whether it may
/// keep waiting for another thread. Returns the address of the contents and their guard.
pub type AcquireFunction = unsafe fn(u64, bool, &dyn Fn() -> bool) -> Option<(u64, Box<dyn Any>)>;

/// How to read the index of an enum's current variant.
#[derive(Clone, Copy, Debug)]
pub enum Discriminant {
    /// The enum is one byte, which was verified to be the index for every variant.
    Byte,
    Call(QueryFunction),
}

impl Discriminant {
    /// # Safety
    /// `address` holds a readable, aligned value of the enum.
    #[inline(always)]
    pub unsafe fn read(self, address: u64) -> usize {
        // SAFETY: the caller guarantees the value at `address`.
        unsafe {
            match self {
                Discriminant::Byte => load_bits(address, 1, false) as usize,
                Discriminant::Call(function) => function(address) as usize,
            }
        }
    }
}

/// Where one variant has a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldOffset {
    Missing,
    /// Stable Rust gives the offset only from a value, and none has been seen. This is the field's index in the variant.
    Unknown(u32),
    Known(u32),
}

/// The fields of an enum's variants that share a name and a type.
#[derive(Clone, Debug)]
pub struct VariantField {
    pub discriminant: Discriminant,
    /// Takes the field's index as its key.
    pub locate: LocateFunction,
    /// By variant index.
    pub offsets: Box<[Cell<FieldOffset>]>,
}

/// One indirection.
#[derive(Clone, Debug)]
pub enum Step {
    /// Loads a pointer that is never null: a `Box`.
    Pointer,
    /// Stays at the same address if the word there is not zero: an `Option<Box<T>>`.
    NonNull,
    /// Moves by `payload_offset` if the first byte is not zero: an `Option` whose layout was verified.
    Tag {
        payload_offset: u32,
    },
    /// Loads a pointer and a length from offsets that were verified.
    Slice {
        pointer_offset: u32,
        length_offset: u32,
    },
    Call {
        locate: LocateFunction,
        is_optional: bool,
    },
    /// Looks up the key. A missing one is an error if `is_required`, and otherwise nil.
    Entry {
        locate: LocateFunction,
        is_required: bool,
    },
    Field(VariantField),
    Acquire(AcquireFunction),
}

/// Why a projection has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Miss {
    /// An `Option` is `None`, or a map lacks the key.
    Nil,
    /// The variant lacks the field, or the index is out of bounds.
    Invalid,
    /// A `RefCell` or a lock could not be acquired.
    Borrowed,
    Panicked,
}

/// The steps from a container to one target. It lives as long as its context.
#[derive(Debug)]
pub struct Projection {
    pub container: TypeId,
    pub container_size: u64,
    pub container_align: u64,
    pub steps: Box<[Step]>,
    /// The unqualified type that each step is applied to.
    pub step_types: Box<[TypeId]>,
    /// The type of a view of the target.
    pub target: TypeId,
    /// The size of the target, or of each of its elements.
    pub stride: u64,
    pub is_plain: bool,
    pub is_writable: bool,
    pub key_kind: Option<KeyKind>,
    /// The name of the variant's field, or empty.
    pub field_name: &'static str,
    /// The region that was last created with it, which is reused while it applies.
    pub last_region: Cell<RegionId>,
}

impl Step {
    /// Whether it can give [`Miss::Nil`].
    pub fn is_optional(&self) -> bool {
        match *self {
            Step::NonNull | Step::Tag { .. } => true,
            Step::Call { is_optional, .. } => is_optional,
            Step::Entry { is_required, .. } => !is_required,
            Step::Pointer | Step::Slice { .. } | Step::Field(_) | Step::Acquire(_) => false,
        }
    }
}

impl VariantField {
    /// # Safety
    /// `address` holds a readable, aligned value of the enum.
    #[inline]
    pub unsafe fn find_offset(&self, address: u64) -> Option<u64> {
        // SAFETY: the caller guarantees the value at `address`.
        let offset = &self.offsets[unsafe { self.discriminant.read(address) }];
        match offset.get() {
            FieldOffset::Known(offset) => Some(offset.into()),
            FieldOffset::Missing => None,
            FieldOffset::Unknown(index) => {
                // SAFETY: the caller guarantees the value, whose current variant has a field with this index.
                let distance = unsafe { (self.locate)(address, index.into(), 0) }.address - address;
                offset.set(u32::try_from(distance).map_or(offset.get(), FieldOffset::Known));
                Some(distance)
            }
        }
    }
}

impl Projection {
    /// Executes the first `step_count` steps. `acquire` executes a [`Step::Acquire`] at an address.
    ///
    /// # Safety
    /// `container` holds a readable, aligned value of the container's type, and `key` has the form of `key_kind`.
    #[inline]
    pub unsafe fn apply(
        &self,
        step_count: usize,
        container: u64,
        key: Key,
        mut acquire: impl FnMut(AcquireFunction, u64) -> Option<u64>,
    ) -> Result<Located, Miss> {
        let mut located = Located { address: container, count: 1 };
        for step in &self.steps[..step_count] {
            let address = located.address;
            // SAFETY: each step is applied to a value of the type that it was created for, and reads only that value.
            unsafe {
                let load_word = |offset: u32| load_bits(address + u64::from(offset), 8, false);
                match *step {
                    Step::Pointer => located.address = load_word(0),
                    Step::NonNull if load_word(0) == 0 => return Err(Miss::Nil),
                    Step::NonNull => {}
                    Step::Tag { .. } if load_bits(address, 1, false) == 0 => return Err(Miss::Nil),
                    Step::Tag { payload_offset } => located.address += u64::from(payload_offset),
                    Step::Slice { pointer_offset, length_offset } => {
                        located = Located { address: load_word(pointer_offset), count: load_word(length_offset) };
                    }
                    Step::Call { locate, .. } | Step::Entry { locate, .. } => {
                        located = match locate(address, key.0, key.1) {
                            Located::ABSENT if step.is_optional() => return Err(Miss::Nil),
                            Located::ABSENT => return Err(Miss::Invalid),
                            Located::PANICKED => return Err(Miss::Panicked),
                            found => found,
                        }
                    }
                    Step::Field(ref field) => located.address += field.find_offset(address).ok_or(Miss::Invalid)?,
                    Step::Acquire(function) => located.address = acquire(function, address).ok_or(Miss::Borrowed)?,
                }
            }
        }
        Ok(located)
    }
}
