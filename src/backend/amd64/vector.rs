//! Operations on a strip's worth of lanes, whatever the instruction set and however many registers they take.
//!
//! Lanes lie in order: part 0 holds the first, from its low end up. Constants and broadcast arguments stay in memory
//! and go into instructions as memory operands, which leaves the registers to what varies.

use hashbrown::HashMap;
use iced_x86::Code;
use smallvec::SmallVec;

use super::forms::{self, Family, Form};
use super::machine::{Machine, Operand, Reg};
use super::plan::Width;
use super::{BLOCK, Isa};
use crate::target::kind::Kind;

/// A number for each lane of the strip.
#[derive(Clone, PartialEq, Debug)]
pub struct Lanes {
    pub width: Width,
    pub parts: SmallVec<Operand, 4>,
}

impl Lanes {
    pub fn new<T: Into<Operand>>(width: Width, parts: impl IntoIterator<Item = T>) -> Self {
        Self { width, parts: parts.into_iter().map(Into::into).collect() }
    }
}

pub struct Vectors {
    pub machine: Machine,
    pub isa: Isa,
    /// How many lanes a strip has.
    pub strip: usize,
    /// The halves that registers were joined from.
    halves: HashMap<usize, [Reg; 2]>,
}

/// Lets an operand stay in its spill slot.
pub fn spillable(operand: Operand) -> Operand {
    match operand {
        Operand::Register(reg) => Operand::Spillable(reg),
        other => other,
    }
}

impl Vectors {
    pub fn new(isa: Isa, strip: usize) -> Self {
        Self { machine: Machine::default(), isa, strip, halves: HashMap::new() }
    }

    pub fn lanes_per_part(&self, width: Width) -> usize {
        self.isa.bytes() / width.bytes()
    }

    pub fn part_count(&self, width: Width) -> usize {
        self.strip / self.lanes_per_part(width)
    }

    pub fn kind(&self, width: Width) -> Kind {
        self.isa.vector([Kind::Word, Kind::Dword, Kind::Qword][width as usize])
    }

    pub fn half_kind(&self) -> Kind {
        if self.isa == Isa::Avx2 { Kind::V128Dword } else { Kind::V256Dword }
    }

    pub fn op(&mut self, form: Form, kind: Kind, operands: &[Operand]) -> Reg {
        self.machine.op(self.isa.pick(form), kind, operands)
    }

    pub fn register(&mut self, operand: Operand) -> Reg {
        match operand {
            Operand::Register(reg) | Operand::Spillable(reg) => reg,
            _ => self.machine.unshared(self.isa.pick(forms::LOAD), self.kind(Width::Qword), &[operand]),
        }
    }

    /// Lanes whose bits are a function of their number.
    pub fn table(&mut self, width: Width, lane: impl Fn(usize) -> i64) -> Lanes {
        let count = self.lanes_per_part(width);
        let parts = (0..self.part_count(width)).map(|part| {
            let numbers = (part * count..(part + 1) * count).map(&lane);
            self.machine.constant(numbers.flat_map(|bits| bits.to_le_bytes().into_iter().take(width.bytes())).collect())
        });
        Lanes::new(width, parts)
    }

    pub fn constant(&mut self, width: Width, bits: i64) -> Lanes {
        self.table(width, |_| bits)
    }

    /// A pattern for [`forms::SHUFFLE_BYTES`] that does the same in each block. `None` gives a zero byte.
    pub fn byte_pattern(&mut self, source: impl Fn(usize) -> Option<usize>) -> Operand {
        self.machine.constant((0..self.isa.bytes()).map(|at| source(at % BLOCK).map_or(0x80, |at| at as u8)).collect())
    }

    pub fn repeat(&self, width: Width, part: impl Into<Operand>) -> Lanes {
        Lanes::new(width, std::iter::repeat_n(part.into(), self.part_count(width)))
    }

    /// The low bits of a general register, in every lane.
    pub fn broadcast(&mut self, width: Width, scalar: Reg) -> Lanes {
        let moved = self.op(forms::FROM_GENERAL, Kind::V128Qword, &[scalar.into()]);
        let spread = self.op(forms::BROADCAST[width as usize], self.kind(width), &[moved.into()]);
        self.repeat(width, spread)
    }

    /// Applies `each` to the matching parts of `inputs`. Parts that repeat are computed once.
    pub fn map<const N: usize>(
        &mut self,
        inputs: [&Lanes; N],
        mut each: impl FnMut(&mut Self, [Operand; N]) -> Reg,
    ) -> Lanes {
        let mut last: Option<([Operand; N], Reg)> = None;
        let parts = (0..inputs[0].parts.len()).map(|part| {
            let operands = inputs.map(|lanes| lanes.parts[part]);
            let result = last.filter(|last| last.0 == operands).map_or_else(|| each(self, operands), |last| last.1);
            last = Some((operands, result));
            result
        });
        Lanes::new(inputs[0].width, parts)
    }

    /// An instruction with one source, and perhaps an immediate.
    pub fn unary(&mut self, form: Form, value: &Lanes, immediate: Option<u8>) -> Lanes {
        let kind = self.kind(value.width);
        self.map([value], |this, [value]| match immediate {
            Some(immediate) => {
                let value = this.register(value);
                this.op(form, kind, &[value.into(), Operand::Byte(immediate)])
            }
            None => this.op(form, kind, &[spillable(value)]),
        })
    }

    pub fn binary(&mut self, form: Form, left: &Lanes, right: &Lanes) -> Lanes {
        let kind = self.kind(left.width);
        self.map([left, right], |this, [left, right]| {
            let left = this.register(left);
            this.op(form, kind, &[left.into(), spillable(right)])
        })
    }

    pub fn commutative(&mut self, form: Form, left: &Lanes, right: &Lanes) -> Lanes {
        match left.parts[0] {
            Operand::Memory(..) => self.binary(form, right, left),
            _ => self.binary(form, left, right),
        }
    }

    pub fn with_constant(&mut self, form: Form, left: &Lanes, bits: i64) -> Lanes {
        let right = self.constant(left.width, bits);
        self.binary(form, left, &right)
    }

    pub fn add(&mut self, left: &Lanes, right: &Lanes) -> Lanes {
        self.commutative(forms::ADD[left.width as usize], left, right)
    }

    pub fn subtract(&mut self, left: &Lanes, right: &Lanes) -> Lanes {
        self.binary(forms::SUBTRACT[left.width as usize], left, right)
    }

    /// A count beyond the width shifts everything out.
    pub fn shift(&mut self, family: Family, value: &Lanes, count: u32) -> Lanes {
        if count == 0 { value.clone() } else { self.unary(family[value.width as usize], value, Some(count as u8)) }
    }

    pub fn shift_signed(&mut self, value: &Lanes, count: u32) -> Lanes {
        if self.isa.has(forms::SHIFT_SIGNED[value.width as usize]) {
            return self.shift(forms::SHIFT_SIGNED, value, count);
        }
        // Flipping the sign bit makes the number unsigned, at an offset that the shift scales.
        let raised = self.with_constant(forms::XOR, value, i64::MIN);
        let shifted = self.shift(forms::SHIFT_RIGHT, &raised, count);
        self.with_constant(forms::ADD[Width::Qword as usize], &shifted, i64::MIN >> count)
    }

    /// Moves `bits` bits from position `from` to the bottom of each lane, and extends them.
    pub fn extract(&mut self, value: &Lanes, from: u32, bits: u32, signed: bool) -> Lanes {
        let above = value.width.bits() - from - bits;
        if signed {
            let raised = self.shift(forms::SHIFT_LEFT, value, above);
            return self.shift_signed(&raised, above + from);
        }
        self.move_bits(value, from, bits, 0)
    }

    /// Moves `bits` bits from position `from` to position `to` of each lane, and clears the others.
    pub fn move_bits(&mut self, value: &Lanes, from: u32, bits: u32, to: u32) -> Lanes {
        let (size, element) = (value.width.bits(), value.width.bytes());
        let shift_clears = from + bits == size && to == 0 || from == 0 && to + bits == size;
        if !shift_clears && from != to && (from | bits | to).is_multiple_of(8) {
            let [from, count, to] = [from, bits, to].map(|bits| bits as usize / 8);
            let pattern = self.byte_pattern(|at| (to..to + count).contains(&(at % element)).then(|| at + from - to));
            let pattern = self.repeat(value.width, pattern);
            return self.binary(forms::SHUFFLE_BYTES, value, &pattern);
        }
        let moved = match from > to {
            true => self.shift(forms::SHIFT_RIGHT, value, from - to),
            false => self.shift(forms::SHIFT_LEFT, value, to - from),
        };
        if shift_clears { moved } else { self.with_constant(forms::AND, &moved, ((1 << bits) - 1) << to) }
    }

    /// The low or the high half of a part.
    pub fn half(&mut self, part: Operand, index: usize) -> Operand {
        match part {
            Operand::Register(reg) | Operand::Spillable(reg) => match (self.halves.get(&reg.number), index) {
                (Some(halves), _) => halves[index].into(),
                (None, 0) => reg.view(self.half_kind()).into(),
                (None, _) => self.op(forms::EXTRACT_HALF, self.half_kind(), &[part, Operand::Byte(1)]).into(),
            },
            Operand::Memory(base, offset) => base.at(offset + (index * self.isa.bytes() / 2) as i32),
            immediate => immediate,
        }
    }

    pub fn join(&mut self, low: Reg, high: Reg) -> Reg {
        let kind = self.kind(Width::Dword);
        let joined = self.op(forms::INSERT_HALF, kind, &[low.view(kind).into(), high.into(), Operand::Byte(1)]);
        self.halves.insert(joined.number, [low, high]);
        joined
    }

    /// One block of 128 bits.
    pub fn block(&mut self, part: Reg, index: usize) -> Reg {
        let block = match (self.isa, index) {
            (Isa::Avx2, _) => self.half(part.into(), index).register().unwrap_or(part),
            (Isa::Avx512, 0) => part,
            _ => self.op(forms::EXTRACT_BLOCK, Kind::V128Dword, &[part.into(), Operand::Byte(index as u8)]),
        };
        block.view(Kind::V128Dword)
    }

    /// Doubles the width with an instruction that fills a register from half of one.
    pub fn expand(&mut self, form: Form, value: &Lanes) -> Lanes {
        let width = value.width.wider();
        let mut parts = SmallVec::new();
        for (&part, index) in value.parts.iter().flat_map(|part| [(part, 0), (part, 1)]) {
            let half = self.half(part, index);
            parts.push(self.op(form, self.kind(width), &[half]).into());
        }
        Lanes { width, parts }
    }

    /// Halves the width with an instruction that fills half a register from a whole one.
    pub fn contract(&mut self, form: Form, value: &Lanes) -> Lanes {
        let parts = value.parts.chunks(2).map(|pair| {
            let [low, high] = [pair[0], pair[1]].map(|part| {
                let part = self.register(part);
                self.op(form, self.half_kind(), &[part.into()])
            });
            self.join(low, high)
        });
        Lanes::new(value.width.narrower(), parts)
    }

    /// Halves the width with an AVX2 instruction that packs each block of two registers.
    pub fn pack(&mut self, form: Form, value: &Lanes, immediate: &[Operand]) -> Lanes {
        let width = value.width.narrower();
        let parts = value.parts.chunks(2).map(|pair| {
            let operands = [&[self.register(pair[0]).into(), pair[1]], immediate].concat();
            let packed = self.op(form, self.kind(width), &operands);
            self.op(forms::PERMUTE_QWORDS, self.kind(width), &[packed.into(), Operand::Byte(0b11_01_10_00)])
        });
        Lanes::new(width, parts)
    }

    /// Truncates, or extends with or without the sign.
    pub fn resize(&mut self, value: &Lanes, width: Width, signed: bool) -> Lanes {
        let mut value = value.clone();
        while value.width < width {
            let family = if signed { forms::SIGN_EXTEND } else { forms::ZERO_EXTEND };
            value = self.expand(family[value.width.wider() as usize], &value);
        }
        while value.width > width {
            value = match (self.isa, value.width) {
                (Isa::Avx512, wide) => self.contract(forms::TRUNCATE[wide as usize], &value),
                (Isa::Avx2, Width::Qword) => self.pack(forms::SHUFFLE_DWORDS, &value, &[Operand::Byte(0b10_00_10_00)]),
                (Isa::Avx2, _) => {
                    let words = self.with_constant(forms::AND, &value, 0xffff);
                    self.pack(forms::PACK_UNSIGNED, &words, &[])
                }
            };
        }
        value
    }

    /// A shuffle on whole registers, or in AVX2 on single blocks.
    pub fn shuffle(&mut self, form: Form, first: Reg, rest: &[Operand]) -> Reg {
        let code = self.isa.pick(form);
        let narrow = forms::ON_ONE_BLOCK.iter().find(|codes| codes.0 == code).map_or(Code::INVALID, |codes| codes.1);
        let operands = [&[first.into()], rest].concat();
        self.machine.op(if first.kind.size() == BLOCK { narrow } else { code }, first.kind, &operands)
    }
}
