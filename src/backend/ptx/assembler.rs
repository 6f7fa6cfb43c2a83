//! Collects instructions into entries, and entries into a module. Registers are virtual: the driver allocates them.

use std::fmt::{self, Display, Formatter};

use super::device::THREADS_PER_BLOCK;
use super::instruction::{Address, Class, Guard, Instruction, Label, Opcode, Operand, Parameter, Register};
use super::instruction::{Rounding, Suffix};
use crate::ir::MemoryKind;

/// Threads of one warp make progress on their own from this architecture on, which waiting for a failure relies on.
const HEADER: &str = ".version 6.0\n.target sm_70\n.address_size 64";

/// A function that the host can launch.
pub struct Entry {
    pub name: &'static str,
    /// Those that it reads, in the order that it takes them.
    pub parameters: Vec<(Parameter, MemoryKind)>,
    registers: [u32; Class::ALL.len()],
    labels: u32,
    code: Vec<(Option<Guard>, Instruction)>,
}

/// It displays as PTX.
pub struct Module {
    pub run: Entry,
    /// Copies staged stores to their places, if those are on the device.
    pub commit: Option<Entry>,
}

impl Register {
    pub(super) fn holds(self) -> Option<Guard> {
        Some(Guard { predicate: self, value: true })
    }

    pub(super) fn fails(self) -> Option<Guard> {
        Some(Guard { predicate: self, value: false })
    }
}

impl Entry {
    pub(super) fn new(name: &'static str) -> Self {
        Self { name, parameters: Vec::new(), registers: Default::default(), labels: 0, code: Vec::new() }
    }

    pub(super) fn register(&mut self, class: Class) -> Register {
        self.registers[class as usize] += 1;
        Register { class, number: self.registers[class as usize] - 1 }
    }

    pub(super) fn label(&mut self) -> Label {
        self.labels += 1;
        Label(self.labels - 1)
    }

    pub(super) fn emit(&mut self, guard: Option<Guard>, instruction: Instruction) {
        self.code.push((guard, instruction));
    }

    pub(super) fn bind(&mut self, label: Label) {
        self.emit(None, Instruction::Label(label));
    }

    pub(super) fn branch(&mut self, guard: Option<Guard>, label: Label) {
        self.emit(guard, Instruction::Branch(label));
    }

    /// Returns a new register with the result.
    pub(super) fn compute(&mut self, opcode: Opcode, suffix: Suffix, sources: &[Operand]) -> Register {
        use Opcode::*;
        let is_test = matches!(opcode, SetEq | SetNe | SetLt | SetLe | SetUnorderedOrNe);
        let to = self.register(if is_test { Class::Predicate } else { class_of(suffix) });
        self.emit(None, Instruction::Compute { opcode, suffix, to, sources: sources.into() });
        to
    }

    pub(super) fn apply(
        &mut self,
        opcode: Opcode,
        suffix: Suffix,
        left: impl Into<Operand>,
        right: impl Into<Operand>,
    ) -> Register {
        self.compute(opcode, suffix, &[left.into(), right.into()])
    }

    /// `left * right + addend`, in 64 bits.
    pub(super) fn scale(&mut self, left: Register, right: impl Into<Operand>, addend: Register) -> Register {
        self.compute(Opcode::MulAdd, Suffix::S64, &[left.into(), right.into(), addend.into()])
    }

    pub(super) fn assign(&mut self, guard: Option<Guard>, to: Register, from: impl Into<Operand>) {
        // A move between classes keeps the bits, and has to be untyped.
        let (suffix, from) = match (to.class, from.into()) {
            (Class::Single, from @ Operand::Register(_)) => (Suffix::B32, from),
            (Class::Double, from @ Operand::Register(_)) => (Suffix::B64, from),
            (class, from) => (class.suffix(), from),
        };
        self.emit(guard, Instruction::Compute { opcode: Opcode::Move, suffix, to, sources: [from][..].into() });
    }

    /// A new register with the same bits.
    pub(super) fn copy(&mut self, class: Class, from: impl Into<Operand>) -> Register {
        let to = self.register(class);
        self.assign(None, to, from);
        to
    }

    pub(super) fn convert(&mut self, rounding: Rounding, to: Suffix, from: Suffix, value: Register) -> Register {
        let result = self.register(class_of(to));
        self.emit(None, Instruction::Convert { rounding, to: (to, result), from: (from, value) });
        result
    }

    /// Declares a parameter, if this is its first use, and loads it.
    pub(super) fn parameter_of(&mut self, parameter: Parameter, kind: MemoryKind) -> Register {
        if !self.parameters.contains(&(parameter, kind)) {
            self.parameters.push((parameter, kind));
        }
        self.load(None, kind, Address::Parameter(parameter))
    }

    pub(super) fn parameter(&mut self, parameter: Parameter) -> Register {
        self.parameter_of(parameter, MemoryKind::I64)
    }
}

fn class_of(suffix: Suffix) -> Class {
    match suffix {
        Suffix::Pred => Class::Predicate,
        Suffix::B64 | Suffix::S64 | Suffix::U64 => Class::Bits64,
        Suffix::F32 => Class::Single,
        Suffix::F64 => Class::Double,
        _ => Class::Bits32,
    }
}

impl Display for Entry {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let declare = |&(name, kind): &(Parameter, MemoryKind)| format!("    .param {} {name}", Suffix::from(kind));
        let parameters: Vec<String> = self.parameters.iter().map(declare).collect();
        writeln!(f, ".visible .entry {}(\n{}\n)", self.name, parameters.join(",\n"))?;
        writeln!(f, ".maxntid {THREADS_PER_BLOCK}\n{{")?;
        for (class, count) in Class::ALL.into_iter().zip(self.registers).filter(|&(_, count)| count > 0) {
            writeln!(f, "    .reg {} {class}<{count}>;", class.suffix())?;
        }
        for (guard, instruction) in &self.code {
            match (guard, instruction) {
                (_, Instruction::Label(_)) => writeln!(f, "{instruction}")?,
                (Some(guard), _) => writeln!(f, "    {guard} {instruction}")?,
                (None, _) => writeln!(f, "    {instruction}")?,
            }
        }
        writeln!(f, "}}")
    }
}

impl Display for Module {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{HEADER}")?;
        [&self.run].into_iter().chain(&self.commit).try_for_each(|entry| write!(f, "\n{entry}"))
    }
}
