//! A `Bool` for each lane: vectors of all ones or all zeros in AVX2, and `k` registers in AVX-512.
//!
//! A mask has a part for each part of the lanes that it selects. Negation is only recorded, since most uses can take
//! either sense. The bits of a `k` register beyond its kind mean nothing.

use iced_x86::Code;
use smallvec::SmallVec;

use super::Isa;
use super::forms::{self, Family, Form};
use super::machine::{Condition, Flag, Operand, Operation, Reg};
use super::plan::Width;
use super::vector::{Lanes, Vectors, spillable};
use crate::target::kind::Kind;

#[derive(Clone, Debug)]
pub struct Mask {
    /// Always in registers.
    pub bits: Lanes,
    pub negated: bool,
}

impl Mask {
    pub fn new(bits: Lanes) -> Self {
        Self { bits, negated: false }
    }

    pub fn not(&self) -> Self {
        Self { bits: self.bits.clone(), negated: !self.negated }
    }

    pub fn width(&self) -> Width {
        self.bits.width
    }
}

impl Vectors {
    pub fn mask_kind(&self, width: Width) -> Kind {
        match self.isa {
            Isa::Avx2 => self.kind(width),
            Isa::Avx512 => Kind::mask(self.lanes_per_part(width)).unwrap_or(Kind::Mask64),
        }
    }

    /// A mask from a general register that holds 0 or 1.
    pub fn uniform_mask(&mut self, width: Width, truth: Reg) -> Mask {
        let ones = self.machine.update(Code::Neg_rm64, &[truth.into()]);
        Mask::new(match self.isa {
            Isa::Avx2 => self.broadcast(width, ones),
            Isa::Avx512 => {
                let mask = self.op(forms::MASK_FROM_BITS, self.mask_kind(width), &[ones.view(Kind::Dword).into()]);
                self.repeat(width, mask)
            }
        })
    }

    /// The result of a comparing instruction, which may take an immediate.
    pub fn compare(&mut self, form: Form, left: &Lanes, right: &Lanes, immediate: &[Operand]) -> Mask {
        let kind = self.mask_kind(left.width);
        Mask::new(self.map([left, right], |this, [left, right]| {
            let operands = [&[this.register(left).into(), spillable(right)], immediate].concat();
            this.op(form, kind, &operands)
        }))
    }

    pub fn less(&mut self, left: &Lanes, right: &Lanes, signed: bool) -> Mask {
        const LESS: Operand = Operand::Byte(1);
        let width = left.width;
        if signed {
            self.compare(forms::GREATER[width as usize], right, left, &[])
        } else if self.isa == Isa::Avx512 {
            self.compare(forms::COMPARE_UNSIGNED[width as usize], left, right, &[LESS])
        } else {
            let [left, right] = [left, right].map(|side| self.with_constant(forms::XOR, side, 1 << (width.bits() - 1)));
            self.less(&left, &right, true)
        }
    }

    fn logic(&mut self, family: Family, left: &Lanes, right: &Lanes) -> Lanes {
        let (form, kind) = (family[left.width as usize], self.mask_kind(left.width));
        self.map([left, right], |this, operands| this.op(form, kind, &operands))
    }

    /// Both masks have one width, here and in the other operations on two.
    pub fn both(&mut self, left: &Mask, right: &Mask) -> Mask {
        match (left.negated, right.negated) {
            (false, false) => Mask::new(self.logic(forms::MASK_AND, &left.bits, &right.bits)),
            (true, false) => Mask::new(self.logic(forms::MASK_AND_NOT, &left.bits, &right.bits)),
            (false, true) => self.both(right, left),
            (true, true) => Mask::new(self.logic(forms::MASK_OR, &left.bits, &right.bits)).not(),
        }
    }

    pub fn either(&mut self, left: &Mask, right: &Mask) -> Mask {
        self.both(&left.not(), &right.not()).not()
    }

    pub fn differ(&mut self, left: &Mask, right: &Mask) -> Mask {
        Mask { bits: self.logic(forms::MASK_XOR, &left.bits, &right.bits), negated: left.negated != right.negated }
    }

    pub fn select_mask(&mut self, condition: &Mask, if_true: &Mask, if_false: &Mask) -> Mask {
        let (taken, other) = (self.both(condition, if_true), self.both(&condition.not(), if_false));
        self.either(&taken, &other)
    }

    /// The registers of a mask, with any negation carried out.
    pub fn mask_parts(&mut self, mask: &Mask) -> SmallVec<Reg, 4> {
        let width = mask.width();
        let bits = match (mask.negated, self.isa) {
            (false, _) => mask.bits.clone(),
            (true, Isa::Avx2) => self.with_constant(forms::XOR, &mask.bits, -1),
            (true, Isa::Avx512) => self.map([&mask.bits], |this, operands| {
                this.op(forms::MASK_NOT[width as usize], this.mask_kind(width), &operands)
            }),
        };
        bits.parts.iter().map(|&part| self.register(part)).collect()
    }

    pub fn resize_mask(&mut self, mask: &Mask, width: Width) -> Mask {
        let mut bits = mask.bits.clone();
        while bits.width != width {
            let next = if bits.width < width { bits.width.wider() } else { bits.width.narrower() };
            let kind = self.mask_kind(next);
            bits = match (self.isa, bits.width < width) {
                (Isa::Avx2, false) if next == Width::Word => self.pack(forms::PACK_SIGNED, &bits, &[]),
                (Isa::Avx2, _) => self.resize(&bits, next, true),
                (Isa::Avx512, false) => {
                    let form = forms::MASK_JOIN[bits.width as usize];
                    Lanes::new(next, bits.parts.chunks(2).map(|pair| self.op(form, kind, &[pair[1], pair[0]])))
                }
                (Isa::Avx512, true) => {
                    let count = Operand::Byte(self.lanes_per_part(next) as u8);
                    let halves = bits.parts.iter().flat_map(|&part| {
                        [self.register(part).view(kind), self.op(forms::MASK_SHIFT_RIGHT, kind, &[part, count])]
                    });
                    Lanes::new(next, halves)
                }
            };
        }
        Mask { bits, negated: mask.negated }
    }

    /// A general register with a part's bits. [`bits_per_lane`](Self::bits_per_lane) of them stand for each lane.
    pub fn mask_bits(&mut self, width: Width, part: Reg) -> Reg {
        self.op(forms::MASK_TO_BITS[width as usize], Kind::Dword, &[part.into()]).view(Kind::Qword)
    }

    pub fn bits_per_lane(&self, width: Width) -> usize {
        if (self.isa, width) == (Isa::Avx2, Width::Word) { 2 } else { 1 }
    }

    /// Holds if any lane is set.
    pub fn any(&mut self, mask: &Mask) -> Condition {
        let width = mask.width();
        let part = |operand: &Operand| Mask { bits: Lanes::new(width, [*operand]), negated: mask.negated };
        let merged =
            mask.bits.parts[1..].iter().fold(part(&mask.bits.parts[0]), |sum, next| self.either(&sum, &part(next)));
        let merged = self.mask_parts(&merged)[0];
        match self.isa {
            Isa::Avx2 => Condition::nonzero(self.mask_bits(width, merged)),
            Isa::Avx512 => {
                Condition::new(self.isa.pick(forms::MASK_TEST[width as usize]), merged, merged, Flag::NotEqual)
            }
        }
    }

    pub fn select(&mut self, mask: &Mask, if_true: &Lanes, if_false: &Lanes) -> Lanes {
        let width = if_true.width;
        let (set, clear) = if mask.negated { (if_false, if_true) } else { (if_true, if_false) };
        let (code, kind) = (self.isa.pick(forms::BLEND[width as usize]), self.kind(width));
        self.map([clear, set, &mask.bits], |this, [clear, set, mask]| {
            let (clear, mask) = (this.register(clear).into(), this.register(mask));
            match this.isa {
                Isa::Avx2 => this.machine.op(code, kind, &[clear, spillable(set), mask.into()]),
                Isa::Avx512 => {
                    this.machine.compute(kind, Operation::new(code, &[clear, spillable(set)]).masked(mask, false))
                }
            }
        })
    }

    /// `value` where the mask is set, and zero elsewhere.
    pub fn keep(&mut self, mask: &Mask, value: &Lanes) -> Lanes {
        let width = value.width;
        if self.isa == Isa::Avx2 {
            return self.binary(if mask.negated { forms::AND_NOT } else { forms::AND }, &mask.bits, value);
        }
        let (code, kind) = (self.isa.pick(forms::LOAD_MASKED[width as usize]), self.kind(width));
        let parts = Lanes::new(width, self.mask_parts(mask));
        self.map([value, &parts], |this, [value, mask]| {
            let operation = Operation::new(code, &[value]).masked(this.register(mask), true);
            this.machine.compute(kind, operation)
        })
    }
}
