//! Loads and stores, chosen by kind. A value is 64 bits in registers, whatever it is in memory.
//!
//! The device faults on an address that is not a multiple of the size, so a member that may be misaligned moves in
//! pieces, each as wide as is sure to be aligned.

use super::instruction::{Address, Class, Guard, Instruction, Opcode, Register, Rounding, Suffix};
use super::{Alignment, Entry};
use crate::ir::MemoryKind;
use crate::ir::kernel::Access;

/// The integer kind of `size` bytes.
fn integer(size: u32, is_signed: bool) -> MemoryKind {
    use MemoryKind::*;
    [[U8, I8], [U16, I16], [U32, I32], [I64, I64]][size.ilog2() as usize][usize::from(is_signed)]
}

impl Entry {
    /// The address must be aligned.
    pub(super) fn load(&mut self, guard: Option<Guard>, kind: MemoryKind, from: Address) -> Register {
        let to = self.register(match kind {
            MemoryKind::F32 => Class::Single,
            MemoryKind::F64 => Class::Double,
            _ => Class::Bits64,
        });
        self.emit(guard, Instruction::Load { kind, to, from });
        self.widen(to)
    }

    /// The address must be aligned.
    pub(super) fn store(&mut self, guard: Option<Guard>, kind: MemoryKind, to: Address, value: Register) {
        let from = self.narrow(kind, value);
        self.emit(guard, Instruction::Store { kind, to, from });
    }

    pub(super) fn widen(&mut self, value: Register) -> Register {
        match value.class {
            Class::Single => self.convert(Rounding::Exact, Suffix::F64, Suffix::F32, value),
            _ => value,
        }
    }

    pub(super) fn narrow(&mut self, kind: MemoryKind, value: Register) -> Register {
        match kind {
            MemoryKind::F32 => self.convert(Rounding::Nearest, Suffix::F32, Suffix::F64, value),
            _ => value,
        }
    }

    /// A value of any class, in the low bits of an integer.
    pub(super) fn bits(&mut self, value: Register) -> Register {
        match value.class {
            Class::Bits64 => value,
            Class::Double => self.copy(Class::Bits64, value),
            Class::Predicate => self.compute(Opcode::Select, Suffix::B64, &[1.into(), 0.into(), value.into()]),
            Class::Bits32 | Class::Single => {
                let word = self.copy(Class::Bits32, value);
                self.convert(Rounding::Exact, Suffix::U64, Suffix::U32, word)
            }
        }
    }

    /// Loads the member of the record at `base`, whose address has this alignment.
    pub(super) fn load_member(
        &mut self,
        guard: Option<Guard>,
        Access { kind, offset, .. }: Access,
        base: Register,
        alignment: Alignment,
    ) -> Register {
        let (size, piece) = (kind.size(), alignment.piece(offset, kind.size()));
        let address = |at: u32| Address::Global { base, offset: i64::from(offset) + i64::from(at) };
        if piece == size {
            return self.load(guard, kind, address(0));
        }
        let mut bits = self.load(guard, integer(piece, false), address(0));
        for at in (piece..size).step_by(piece as usize) {
            let part = self.load(guard, integer(piece, kind.is_signed() && at + piece == size), address(at));
            let shifted = self.apply(Opcode::Shl, Suffix::B64, part, i64::from(at * 8));
            bits = self.apply(Opcode::Or, Suffix::B64, bits, shifted);
        }
        match kind {
            MemoryKind::F64 => self.copy(Class::Double, bits),
            MemoryKind::F32 => {
                let word = self.convert(Rounding::Exact, Suffix::U32, Suffix::U64, bits);
                let single = self.copy(Class::Single, word);
                self.widen(single)
            }
            _ => bits,
        }
    }

    pub(super) fn store_member(
        &mut self,
        guard: Option<Guard>,
        Access { kind, offset, .. }: Access,
        base: Register,
        alignment: Alignment,
        value: Register,
    ) {
        let (size, piece) = (kind.size(), alignment.piece(offset, kind.size()));
        let address = |at: u32| Address::Global { base, offset: i64::from(offset) + i64::from(at) };
        if piece == size {
            return self.store(guard, kind, address(0), value);
        }
        let narrowed = self.narrow(kind, value);
        let bits = self.bits(narrowed);
        for at in (0..size).step_by(piece as usize) {
            let part = if at == 0 { bits } else { self.apply(Opcode::Shr, Suffix::U64, bits, i64::from(at * 8)) };
            self.store(guard, integer(piece, false), address(at), part);
        }
    }
}
