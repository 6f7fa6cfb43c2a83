//! The System V calling convention of AMD64: where each argument goes, and the routines that cross over.
//!
//! A value of up to 16 bytes travels as one or two *eightbytes*, each in an integer or a vector register. Larger
//! values, misaligned ones, and those for which the registers have run out go on the stack.

#![expect(unsafe_code)]

use std::sync::atomic::AtomicUsize;

use smallvec::SmallVec;

use super::convention::{Assigner, Receiver, Route};
use super::eightbytes::{self, Class, Eightbytes, Rejection};
use super::exception;
use crate::types::{TypeId, Types};

pub const IS_SUPPORTED: bool = true;

/// How values of a type travel.
#[derive(Clone, Copy, Debug)]
pub struct Passing {
    pub size: u64,
    is_overaligned: bool,
    /// None for a value that always travels in memory.
    eightbytes: Option<Eightbytes>,
}

impl Passing {
    pub const INTEGER: Passing = Passing::register(Class::Integer);
    pub const FLOAT: Passing = Passing::register(Class::Vector);

    const fn register(class: Class) -> Passing {
        Passing { size: 8, is_overaligned: false, eightbytes: Some([class, Class::Empty]) }
    }

    pub(super) fn of_record(types: &Types, ty: TypeId, size: u64) -> Option<Passing> {
        let eightbytes = match eightbytes::classify_record(types, ty) {
            Ok(eightbytes) => Some(eightbytes),
            Err(Rejection::Memory) => None,
            Err(Rejection::Unsupported) => return None,
        };
        Some(Passing { size, is_overaligned: size > 0 && types.align_of(ty) == 16, eightbytes })
    }
}

/// The first six words are `rdi`, `rsi`, `rdx`, `rcx`, `r8` and `r9`, and the next eight the low halves of `xmm0` to `xmm7`.
/// After the call, the first two of each kind hold the result: `rax` and `rdx`, and `xmm0` and `xmm1`.
pub mod location {
    pub const FIRST_VECTOR: usize = 6;
    /// A word that means nothing, for an eightbyte of padding. It follows the registers.
    pub const NOWHERE: usize = 14;
    /// In a callback's frame, a word of padding, the frame pointer and the return address come between.
    pub const FIRST_ON_STACK: usize = 18;
}

impl Assigner {
    /// The route of the result, if there is one, and the assigner of the arguments. The address of a result in memory
    /// is passed first, and the callee returns it.
    pub fn start(result: Option<Passing>) -> (Option<Route>, Assigner) {
        match result {
            Some(Passing { eightbytes: None, .. }) => {
                (Some(Route::Address(0)), Assigner { next_integer: 1, ..Assigner::START })
            }
            _ => (result.map(|result| { Assigner::START }.assign(result)), Assigner::START),
        }
    }

    pub fn assign(&mut self, passing: Passing) -> Route {
        let mut after = *self;
        let take = |next: &mut usize| std::mem::replace(next, *next + 1);
        let in_registers = passing.eightbytes.map(|classes| {
            classes.map(|class| match class {
                Class::Empty => location::NOWHERE,
                Class::Vector => take(&mut after.next_vector),
                Class::Integer => take(&mut after.next_integer),
            })
        });
        let has_room = after.next_integer <= location::FIRST_VECTOR && after.next_vector <= location::NOWHERE;
        if let Some(locations) = in_registers.filter(|_| has_room) {
            *self = after;
            return Route::Words(SmallVec::inline_with_length(locations, passing.word_count()));
        }
        let first = self.end.next_multiple_of(if passing.is_overaligned { 2 } else { 1 });
        self.end = first + passing.word_count();
        Route::Words((first..self.end).collect())
    }
}

/// The bytes between one thunk and the next.
pub const THUNK_SIZE: usize = 32;

/// Machine code for a function that calls `receiver` with `context`.
pub fn thunk(receiver: Receiver, context: *const ()) -> [u8; THUNK_SIZE] {
    const MOV_R10: [u8; 2] = [0x49, 0xba];
    const MOV_R11: [u8; 2] = [0x49, 0xbb];
    const MOV_RAX: [u8; 2] = [0x48, 0xb8];
    const JMP_RAX: [u8; 2] = [0xff, 0xe0];
    let operand = |address: *const ()| (address.expose_provenance() as u64).to_le_bytes();
    let (context, receiver, entry) = (operand(context), operand(receiver as _), operand(receive as _));
    let code = [&MOV_R10[..], &context, &MOV_R11, &receiver, &MOV_RAX, &entry, &JMP_RAX].concat();
    code.try_into().expect("three moves of ten bytes and a jump of two")
}

/// The body of a routine that catches C++ exceptions. `$body` runs in a frame that `rbp` points to, and must return.
///
/// After an exception, `$landing_pad` restores the callee-saved registers and loads the address of `has_thrown` into
/// `rdi`. The routine then returns an unspecified result.
macro_rules! catching_asm {
    ($name:literal, [$($body:literal,)*], [$($landing_pad:literal,)*], $($operands:tt)*) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            // Local labels with the encoding `pcrel | sdata4` need no dynamic relocations.
            concat!(".cfi_personality 0x1b, .Ltrufa_personality_", $name),
            concat!(".cfi_lsda 0x1b, .Ltrufa_landing_pad_", $name),
            "push rbp",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            $($body,)*
            concat!(".Ltrufa_landing_pad_", $name, ":"),
            $($landing_pad,)*
            "leave",
            "jmp {finish_catch}",
            ".cfi_endproc",
            concat!(".Ltrufa_personality_", $name, ":"),
            "jmp {handle_unwind}",
            finish_catch = sym exception::finish_catch,
            handle_unwind = sym exception::handle_unwind,
            $($operands)*
        )
    };
}

/// Calls `function` with `words`, of which `count` go on the stack, and leaves its result in them. Sets `has_thrown`
/// instead if the function throws a C++ exception.
///
/// # Safety
/// `function` is a C function that takes those arguments.
#[unsafe(naked)]
pub unsafe extern "C" fn invoke(words: *mut u64, function: u64, count: usize, has_thrown: &AtomicUsize) {
    catching_asm!("invoke", [
        "push rbx",
        ".cfi_offset rbx, -24",
        "push rcx",
        "mov rbx, rdi",
        "mov r11, rsi",
        // Pad so that the stack is aligned to 16 once the words are on it.
        "test dl, 1",
        "jz 3f",
        "push rax",
        "jmp 3f",
        "2: push qword ptr [rbx + {stack} + 8 * rdx]",
        "3: sub rdx, 1",
        "jae 2b",
        "mov rdi, [rbx]",
        "mov rsi, [rbx + 8]",
        "mov rdx, [rbx + 16]",
        "mov rcx, [rbx + 24]",
        "mov r8, [rbx + 32]",
        "mov r9, [rbx + 40]",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq xmm\\n, qword ptr [rbx + 48 + 8 * \\n]",
        ".endr",
        // A variadic function reads in `al` at most how many vector registers are in use.
        "mov eax, 8",
        "call r11",
        "mov [rbx], rax",
        "mov [rbx + 8], rdx",
        "movq qword ptr [rbx + 48], xmm0",
        "movq qword ptr [rbx + 56], xmm1",
        "mov rbx, [rbp - 8]",
        "leave",
        "ret",
    ], [
        "mov rbx, [rbp - 8]",
        "mov rdi, [rbp - 16]",
    ], stack = const 8 * location::FIRST_ON_STACK)
}

/// Calls a C function for compiled code, and catches its C++ exceptions as [`invoke`] does.
///
/// The function's register arguments are passed through. The stack arguments are the function, the address of
/// `has_thrown`, the number of the function's own stack arguments, and those.
///
/// # Safety
/// Only compiled code may call it, with those arguments.
#[cfg(feature = "jit")]
#[unsafe(naked)]
pub unsafe extern "C" fn forward_call() {
    catching_asm!(
        "forward_call",
        [
            "mov r11, [rbp + 32]",
            "test r11, r11",
            "jnz 3f",
            "2: call qword ptr [rbp + 16]",
            "leave",
            "ret",
            // Pad so that the stack is aligned to 16 once the arguments are on it.
            "3: test r11b, 1",
            "jz 4f",
            "push rax",
            "4: push qword ptr [rbp + 32 + 8 * r11]",
            "sub r11, 1",
            "jnz 4b",
            "jmp 2b",
        ],
        ["mov rdi, [rbp + 24]",],
    )
}

/// Where thunks jump to, with the context in `r10` and the receiver in `r11`.
///
/// # Safety
/// Only a thunk may jump here.
#[unsafe(naked)]
unsafe extern "C" fn receive() {
    std::arch::naked_asm!(
        "push rbp",
        "mov rbp, rsp",
        "sub rsp, {size}",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movq qword ptr [rsp + 48 + 8 * \\n], xmm\\n",
        ".endr",
        "mov rdi, r10",
        "mov rsi, rsp",
        "call r11",
        "mov rax, [rsp]",
        "mov rdx, [rsp + 8]",
        "movq xmm0, qword ptr [rsp + 48]",
        "movq xmm1, qword ptr [rsp + 56]",
        "leave",
        "ret",
        size = const 8 * (location::FIRST_ON_STACK - 2),
    )
}
