//! The procedure call standard of AArch64: where each argument goes, and the two routines that cross over.
//!
//! A struct of up to four floats of one type travels in a vector register for each. Any other travels in one or two
//! integer registers, or beyond 16 bytes as the address of a copy. Once a kind of register runs out, it is used no more.

#![expect(unsafe_code)]

use std::sync::atomic::AtomicUsize;

use super::convention::{Assigner, MAX_PART_COUNT, Receiver, Route};
use crate::types::{ArrayLength, RecordKind, TypeId, TypeKind, Types};

/// Apple's systems pack the arguments on the stack, and put all those after `...` there.
pub const IS_SUPPORTED: bool = !cfg!(target_vendor = "apple");

/// The most members that a homogeneous aggregate has, and the size of the largest.
const MOST_MEMBERS: u64 = 4;
const LARGEST_MEMBER: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Class {
    Integer,
    /// Floats of this many bytes each.
    Floats(u64),
    Indirect,
}

/// How values of a type travel.
#[derive(Clone, Copy, Debug)]
pub struct Passing {
    pub size: u64,
    /// A member is aligned to 16. An attribute on the whole does not count.
    is_overaligned: bool,
    class: Class,
}

/// What all the members of a homogeneous aggregate are.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Float(u64),
    /// A `long double` or a vector, of this size.
    Wide(u64),
}

impl Passing {
    pub const INTEGER: Passing = Passing { size: 8, is_overaligned: false, class: Class::Integer };
    pub const FLOAT: Passing = Passing { class: Class::Floats(8), ..Passing::INTEGER };

    pub(super) fn of_record(types: &Types, ty: TypeId, size: u64) -> Option<Passing> {
        let mut survey = Survey { types, base: None, parts: 0 };
        let members = (size <= MOST_MEMBERS * LARGEST_MEMBER).then(|| survey.members(ty)).flatten();
        let class = match survey.base.filter(|_| members.is_some_and(|count| (1..=MOST_MEMBERS).contains(&count))) {
            _ if survey.parts >= MAX_PART_COUNT => return None,
            Some(Base::Wide(_)) => return None,
            Some(Base::Float(size)) => Class::Floats(size),
            None if size > 16 => Class::Indirect,
            None => Class::Integer,
        };
        Some(Passing { size, is_overaligned: class != Class::Indirect && types.record(ty)?.member_align >= 16, class })
    }
}

struct Survey<'a> {
    types: &'a Types,
    base: Option<Base>,
    parts: u32,
}

impl Survey<'_> {
    /// How many members of one base type make up all of `ty`, if some do.
    fn members(&mut self, ty: TypeId) -> Option<u64> {
        let (types, size) = (self.types, self.types.size_of(ty)?);
        self.parts += 1;
        let count = match types.kind(ty) {
            _ if self.parts >= MAX_PART_COUNT => return None,
            _ if types.is_vector(ty) => self.one(Base::Wide(size))?,
            TypeKind::Array { element, length: ArrayLength::Fixed(count @ 1..) } => count * self.members(element)?,
            TypeKind::Record(_) => {
                let record = types.record(ty).filter(|record| record.bit_fields.iter().all(|it| it.width == 0))?;
                let is_union = record.kind == RecordKind::Union;
                record.fields.iter().try_fold(0, |total: u64, field| {
                    let count = self.members(field.member.ty)?;
                    Some(if is_union { total.max(count) } else { total + count })
                })?
            }
            // The other opaque types are floats.
            TypeKind::Opaque(_) if !types.name_of(ty).contains("int128") => self.one(Base::Wide(size))?,
            _ => self.one(types.scalar_of(ty).filter(|scalar| scalar.kind.is_float()).map(|_| Base::Float(size))?)?,
        };
        let each = self.base.map_or(0, |(Base::Float(size) | Base::Wide(size))| size);
        (count * each == size).then_some(count)
    }

    fn one(&mut self, base: Base) -> Option<u64> {
        (*self.base.get_or_insert(base) == base).then_some(1)
    }
}

/// The first eight words are `x0` to `x7`, the next eight the low halves of `v0` to `v7`, and then comes `x8`. After the
/// call, the first two integer and the first four vector registers hold the result.
pub mod location {
    pub const FIRST_VECTOR: usize = 8;
    pub const RESULT_ADDRESS: usize = 16;
    /// A word that means nothing. It follows the registers.
    pub const NOWHERE: usize = 17;
    /// In a callback's frame, the frame pointer and the return address come between.
    pub const FIRST_ON_STACK: usize = 20;
}

impl Assigner {
    /// The route of the result, if there is one, and the assigner of the arguments.
    pub fn start(result: Option<Passing>) -> (Option<Route>, Assigner) {
        let route = result.map(|result| match result.class {
            Class::Indirect => Route::Address(location::RESULT_ADDRESS),
            _ => { Assigner::START }.assign(result),
        });
        (route, Assigner::START)
    }

    pub fn assign(&mut self, passing: Passing) -> Route {
        let locations = self.take(passing);
        match passing.class {
            Class::Indirect => Route::Address(locations.start),
            Class::Floats(4) if locations.start < location::FIRST_ON_STACK => Route::Halves(locations),
            _ => Route::Words(locations.collect()),
        }
    }

    fn take(&mut self, passing: Passing) -> std::ops::Range<usize> {
        let alignment = if passing.is_overaligned { 2 } else { 1 };
        let words = if passing.class == Class::Indirect { 1 } else { passing.word_count() };
        let (first, count, next, limit) = match passing.class {
            Class::Floats(each) => {
                (self.next_vector, (passing.size / each) as usize, &mut self.next_vector, location::RESULT_ADDRESS)
            }
            _ if words == 0 => return 0..0,
            _ => (self.next_integer.next_multiple_of(alignment), words, &mut self.next_integer, location::FIRST_VECTOR),
        };
        *next = limit.min(first + count);
        if first + count <= limit {
            return first..first + count;
        }
        let first = self.end.next_multiple_of(alignment);
        self.end = first + words;
        first..self.end
    }
}

/// The bytes between one thunk and the next.
pub const THUNK_SIZE: usize = 64;

/// Machine code for a function that calls `receiver` with `context`.
pub fn thunk(receiver: Receiver, context: *const ()) -> [u8; THUNK_SIZE] {
    const BR_X16: u32 = 0xd61f_0200;
    // The addresses follow the four instructions, and each load counts words from itself.
    let load = |position: u32, register: u32| 0x5800_0000 | (4 + position) << 5 | register;
    let instructions = [load(0, 9), load(1, 10), load(2, 16), BR_X16].map(u32::to_le_bytes);
    let addresses = [context, receiver as _, receive as _].map(|it| (it.expose_provenance() as u64).to_le_bytes());
    let mut code = [instructions.as_flattened(), addresses.as_flattened()].concat();
    code.resize(THUNK_SIZE, 0);
    code.try_into().expect("it has that size")
}

/// Calls `function` with `words`, of which `count` go on the stack, and leaves its result in them. It does not catch
/// C++ exceptions, so it never sets `has_thrown`.
///
/// # Safety
/// `function` is a C function that takes those arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn invoke(words: *mut u64, function: u64, count: usize, has_thrown: &AtomicUsize) {
    std::arch::naked_asm!(
        "stp x29, x30, [sp, #-32]!",
        "mov x29, sp",
        "str x19, [sp, #16]",
        "mov x19, x0",
        "mov x16, x1",
        // The stack stays aligned to 16, and is filled from its top so that a guard page is not stepped over.
        "sub x9, sp, x2, lsl #3",
        "and x9, x9, #-16",
        "mov sp, x9",
        "add x10, x19, #{stack}",
        "b 3f",
        "2: ldr x11, [x10, x2, lsl #3]",
        "str x11, [x9, x2, lsl #3]",
        "3: subs x2, x2, #1",
        "b.hs 2b",
        "ldp x0, x1, [x19]",
        "ldp x2, x3, [x19, #16]",
        "ldp x4, x5, [x19, #32]",
        "ldp x6, x7, [x19, #48]",
        "ldp d0, d1, [x19, #64]",
        "ldp d2, d3, [x19, #80]",
        "ldp d4, d5, [x19, #96]",
        "ldp d6, d7, [x19, #112]",
        "ldr x8, [x19, #128]",
        "blr x16",
        "stp x0, x1, [x19]",
        "stp d0, d1, [x19, #64]",
        "stp d2, d3, [x19, #80]",
        "mov sp, x29",
        "ldr x19, [sp, #16]",
        "ldp x29, x30, [sp], #32",
        "ret",
        stack = const 8 * location::FIRST_ON_STACK,
    )
}

/// Where thunks jump to, with the context in `x9` and the receiver in `x10`.
///
/// # Safety
/// Only a thunk may jump here.
#[unsafe(naked)]
unsafe extern "C" fn receive() {
    std::arch::naked_asm!(
        // `bti c`, which processors without it ignore.
        "hint #34",
        "stp x29, x30, [sp, #-16]!",
        "mov x29, sp",
        "sub sp, sp, #{size}",
        "stp x0, x1, [sp]",
        "stp x2, x3, [sp, #16]",
        "stp x4, x5, [sp, #32]",
        "stp x6, x7, [sp, #48]",
        "stp d0, d1, [sp, #64]",
        "stp d2, d3, [sp, #80]",
        "stp d4, d5, [sp, #96]",
        "stp d6, d7, [sp, #112]",
        "str x8, [sp, #128]",
        "mov x0, x9",
        "mov x1, sp",
        "blr x10",
        "ldp x0, x1, [sp]",
        "ldp d0, d1, [sp, #64]",
        "ldp d2, d3, [sp, #80]",
        "mov sp, x29",
        "ldp x29, x30, [sp], #16",
        "ret",
        size = const 8 * (location::FIRST_ON_STACK - 2),
    )
}
