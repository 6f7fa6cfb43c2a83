//! What the host's calling convention decides, and what all conventions share.
//!
//! A call's arguments are one run of words: the registers, and then the stack. A *location* is an index into it.

#![expect(unsafe_code)]

use smallvec::SmallVec;

#[cfg(target_arch = "aarch64")]
use super::aapcs64 as host;
#[cfg(target_arch = "x86_64")]
use super::sysv as host;
use crate::types::{TypeId, TypeKind, Types};
pub use host::{IS_SUPPORTED, Passing, THUNK_SIZE, invoke, location, thunk};

/// A struct that is passed by value is copied to the stack, which has this much room to spare.
const LARGEST_VALUE: u64 = 64 << 10;
/// A union of unions can have far more members than bytes, and classifying visits each.
pub const MAX_PART_COUNT: u32 = 4096;

/// What a thunk calls, with the words of the call. It leaves the result in them.
pub type Receiver = unsafe extern "C" fn(context: *const (), words: *mut u64);

impl Passing {
    /// None for a type that cannot be passed: an incomplete one, a vector, `long double`, or one that is very large.
    #[inline]
    pub fn of(types: &Types, ty: TypeId) -> Option<Passing> {
        match (types.scalar_of(ty), types.kind(ty)) {
            (Some(scalar), _) if scalar.kind.is_float() => Some(Passing::FLOAT),
            (Some(_), _) | (_, TypeKind::Pointer(_) | TypeKind::Reference(_)) => Some(Passing::INTEGER),
            (_, TypeKind::Record(_)) if types.align_of(ty) <= 16 => {
                Passing::of_record(types, ty, types.size_of(ty).filter(|&size| size <= LARGEST_VALUE)?)
            }
            _ => None,
        }
    }

    pub fn word_count(self) -> usize {
        self.size.div_ceil(8) as usize
    }
}

/// Hands out locations to the arguments of one call in order.
#[derive(Clone, Copy, Debug)]
pub struct Assigner {
    pub(super) next_integer: usize,
    pub(super) next_vector: usize,
    /// How many words the arguments so far take.
    pub end: usize,
}

impl Assigner {
    pub(super) const START: Assigner =
        Assigner { next_integer: 0, next_vector: location::FIRST_VECTOR, end: location::FIRST_ON_STACK };
}

/// How a value's eightbytes lie among the words of a call.
pub enum Route {
    /// Each in a word.
    Words(SmallVec<usize, 2>),
    /// Each half in a word.
    #[cfg(target_arch = "aarch64")]
    Halves(std::ops::Range<usize>),
    /// In memory of the caller's, whose address is in this word.
    Address(usize),
}

impl Route {
    /// Puts the eightbyte at `index` in its place, unless that is in memory.
    #[inline]
    pub fn put(&self, words: &mut [u64], index: usize, eightbyte: u64) {
        match self {
            Route::Words(locations) => words[locations[index]] = eightbyte,
            #[cfg(target_arch = "aarch64")]
            Route::Halves(locations) => {
                for (location, half) in locations.clone().skip(2 * index).zip([eightbyte, eightbyte >> 32]) {
                    words[location] = half;
                }
            }
            Route::Address(_) => {}
        }
    }

    /// The eightbyte at `index` of a value of `size` bytes, where `word` gives the word at a location.
    ///
    /// # Safety
    /// An address among the words is that of such a value.
    #[inline]
    pub unsafe fn get(&self, word: impl Fn(usize) -> u64, index: usize, size: u64) -> u64 {
        match self {
            Route::Words(locations) => word(locations[index]),
            #[cfg(target_arch = "aarch64")]
            Route::Halves(locations) => {
                let halves = locations.clone().skip(2 * index).take(2);
                halves.rfold(0, |high, location| high << 32 | word(location) & u64::from(u32::MAX))
            }
            Route::Address(location) => {
                let (start, mut bytes) = (std::ptr::with_exposed_provenance::<u8>(word(*location) as usize), [0; 8]);
                // SAFETY: the caller's promise, and this stops at the value's end.
                unsafe { start.add(8 * index).copy_to(bytes.as_mut_ptr(), (size as usize - 8 * index).min(8)) };
                u64::from_ne_bytes(bytes)
            }
        }
    }
}
