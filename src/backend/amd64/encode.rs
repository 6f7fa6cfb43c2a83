//! Turns a machine's blocks into bytes, and bytes into a listing, through iced-x86.
//!
//! The image is the constant pool followed by the code of an `extern "sysv64" fn(workspace, arguments)`. It runs at any
//! address and keeps its spills in the workspace, so it takes no stack beyond the registers that it saves.

use std::fmt::Write;

use iced_x86::{
    BlockEncoder, BlockEncoderOptions, Code, Decoder, DecoderOptions, Formatter, IcedError, Instruction,
    InstructionBlock, OpKind, Register,
};
use regalloc2 as ra;
use regalloc2::Function as _;

use super::allocate::{CALLEE_SAVED, Graph, SLOT_BYTES};
use super::machine::{Base, End, Flag, Inst, Label, Machine, Operand, Operation, Reg};
use super::{Error, Isa, WIDEST, forms};
use crate::backend::disassembly::formatter;
use crate::backend::origins::{Commentary, Origins};
use crate::ir::HOISTED;
use crate::target::kind::{Kind, RegisterClass};

/// The encoder knows a branch's target by an address given to it. These lie far above the image.
const FIRST_LABEL: u64 = 1 << 30;

pub struct Image {
    pub bytes: Vec<u8>,
    /// Where the code starts.
    pub entry: usize,
    /// The bytes of workspace that it needs.
    pub workspace: usize,
    /// One for each instruction.
    notes: Vec<Note>,
}

/// The virtual register that an instruction defines, and its origin. A move or a jump has neither.
type Note = Option<(Option<Reg>, u32)>;

impl From<IcedError> for Error {
    fn from(error: IcedError) -> Self {
        Self(format!("encoding: {error}"))
    }
}

fn physical(number: usize, kind: Kind) -> Register {
    let number = number as u32;
    match (kind.class(), kind.size()) {
        // The list of byte registers has `ah` to `bh` after the first four.
        (RegisterClass::General, 1) => Register::AL + if number < 4 { number } else { number + 4 },
        (RegisterClass::General, 2) => Register::AX + number,
        (RegisterClass::General, 4) => Register::EAX + number,
        (RegisterClass::General, _) => Register::RAX + number,
        (RegisterClass::Vector, 64) => Register::ZMM0 + number,
        (RegisterClass::Vector, 32) => Register::YMM0 + number,
        (RegisterClass::Vector, _) => Register::XMM0 + number,
        (RegisterClass::Mask, _) => Register::K0 + number,
    }
}

/// An instruction whose operands are being filled in.
struct Draft {
    instruction: Instruction,
    count: u32,
    /// Where the spill slots start in the workspace.
    spills: usize,
}

impl Draft {
    fn push(&mut self, kind: OpKind) -> u32 {
        self.instruction.set_op_kind(self.count, kind);
        self.count += 1;
        self.count - 1
    }

    fn memory(&mut self, base: Register, offset: i32) {
        self.push(OpKind::Memory);
        self.instruction.set_memory_base(base);
        self.instruction.set_memory_displacement64(i64::from(offset) as u64);
        self.instruction.set_memory_displ_size(u32::from(offset != 0 || base == Register::RIP));
    }

    fn allocation(&mut self, allocation: ra::Allocation, kind: Kind) {
        if let Some(slot) = allocation.as_stack() {
            self.memory(Register::RDI, (self.spills + slot.index() * SLOT_BYTES) as i32);
        } else {
            let index = self.push(OpKind::Register);
            self.instruction.set_op_register(index, register(allocation, kind));
        }
    }

    fn immediate(&mut self, kind: OpKind, value: u64) {
        let index = self.push(kind);
        self.instruction.set_immediate_u64(index, value);
    }
}

fn register(allocation: ra::Allocation, kind: Kind) -> Register {
    allocation.as_reg().map_or(Register::None, |reg| physical(reg.hw_enc(), kind))
}

/// A block's instructions, without the jumps that end it.
#[derive(Default)]
struct Body {
    instructions: Vec<(Instruction, Note)>,
}

struct Assembler {
    isa: Isa,
    spills: usize,
}

impl Assembler {
    fn draft(&self, code: Code) -> Draft {
        // `Instruction::with` is only for codes that have no operands, and asserts that in a debug build.
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        Draft { instruction, count: 0, spills: self.spills }
    }

    /// Takes an allocation for each register that `operation` reads.
    fn operation(
        &self,
        operation: &Operation,
        result: Option<(ra::Allocation, Kind)>,
        allocations: &mut impl Iterator<Item = ra::Allocation>,
    ) -> Instruction {
        let mut next = || allocations.next().unwrap_or_else(ra::Allocation::none);
        let mut draft = self.draft(operation.code);
        if let Some((allocation, kind)) = result {
            draft.allocation(allocation, kind);
        }
        for &operand in &operation.operands {
            match operand {
                Operand::Register(reg) | Operand::Spillable(reg) => draft.allocation(next(), reg.kind),
                Operand::Memory(Base::Register(_), offset) => draft.memory(register(next(), Kind::Qword), offset),
                Operand::Memory(Base::Workspace, offset) => draft.memory(Register::RDI, offset),
                Operand::Memory(Base::Arguments, offset) => draft.memory(Register::RSI, offset),
                Operand::Memory(Base::Pool, offset) => draft.memory(Register::RIP, offset),
                Operand::Byte(value) => draft.immediate(OpKind::Immediate8, value.into()),
                Operand::Int(value) => draft.immediate(OpKind::Immediate32to64, i64::from(value) as u64),
                Operand::Wide(value) => draft.immediate(OpKind::Immediate64, value),
            }
        }
        if let Some((mask, zeroing)) = operation.mask {
            draft.instruction.set_op_mask(register(next(), mask.kind));
            draft.instruction.set_zeroing_masking(zeroing);
        }
        draft.instruction
    }

    fn inst(&self, inst: &Inst, allocations: &[ra::Allocation], body: &mut Body) {
        let mut allocations = allocations.iter().copied();
        let result = inst.result.and_then(|reg| Some((allocations.next()?, reg.kind)));
        if let Some(test) = &inst.action.test {
            body.instructions.push((self.operation(test, None, &mut allocations), None));
        }
        let result = result.filter(|_| !inst.action.in_place);
        body.instructions
            .push((self.operation(&inst.action.operation, result, &mut allocations), Some((inst.result, inst.origin))));
    }

    fn copy(&self, from: ra::Allocation, to: ra::Allocation) -> Instruction {
        let (kind, load, store) = match from.as_reg().or(to.as_reg()).map(ra::PReg::class) {
            Some(ra::RegClass::Float) => {
                (self.isa.vector(Kind::Qword), self.isa.pick(forms::LOAD), self.isa.pick(forms::STORE))
            }
            Some(ra::RegClass::Vector) => (Kind::Mask64, Code::VEX_Kmovq_kr_km64, Code::VEX_Kmovq_m64_kr),
            _ => (Kind::Qword, Code::Mov_r64_rm64, Code::Mov_rm64_r64),
        };
        let mut draft = self.draft(if to.is_stack() { store } else { load });
        draft.allocation(to, kind);
        draft.allocation(from, kind);
        draft.instruction
    }

    /// The bodies of the blocks, by label.
    fn bodies(&self, machine: &Machine, graph: &Graph, output: &ra::Output) -> Vec<Body> {
        let mut bodies: Vec<Body> = machine.blocks.iter().map(|_| Body::default()).collect();
        for (position, label) in machine.order.iter().enumerate() {
            let (block, body) = (&machine.blocks[label.0], &mut bodies[label.0]);
            let first = graph.block_insns(ra::Block::new(position)).first().index();
            for step in output.block_insts_and_edits(graph, ra::Block::new(position)) {
                match step {
                    ra::InstOrEdit::Edit(&ra::Edit::Move { from, to }) => {
                        body.instructions.push((self.copy(from, to), None));
                    }
                    ra::InstOrEdit::Inst(inst) => {
                        let allocations = output.inst_allocs(inst);
                        if let Some(inst) = block.insts.get(inst.index() - first) {
                            self.inst(inst, allocations, body);
                        } else if let End::Branch { condition, .. } = &block.end {
                            let test = self.operation(&condition.test, None, &mut allocations.iter().copied());
                            body.instructions.push((test, None));
                        }
                    }
                }
            }
        }
        bodies
    }
}

/// Puts the bodies in order and joins them with jumps, leaving out blocks that only jump.
fn link(machine: &Machine, bodies: &[Body], saved: &[Register]) -> Result<Body, Error> {
    let forward = |label: Label| match machine.blocks[label.0].end {
        End::Jump(target, _) if label.0 != 0 && bodies[label.0].instructions.is_empty() => Some(target),
        _ => None,
    };
    let resolve = |label| std::iter::successors(Some(label), |&label| forward(label)).last().unwrap_or(label);
    let address = |label: Label| FIRST_LABEL + label.0 as u64;
    let mut layout: Vec<Label> = machine.order.iter().copied().filter(|&label| forward(label).is_none()).collect();
    layout.sort_by_key(|label| machine.blocks[label.0].aside);

    let mut code = Vec::new();
    for &reg in saved {
        code.push((Instruction::with1(Code::Push_r64, reg)?, None));
    }
    for (position, &label) in layout.iter().enumerate() {
        let (start, next) = (code.len(), layout.get(position + 1).copied());
        code.extend(&bodies[label.0].instructions);
        let mut jumps: Vec<(Option<Flag>, Label)> = Vec::new();
        match &machine.blocks[label.0].end {
            End::Jump(target, _) => jumps.push((None, resolve(*target))),
            End::Branch { condition, taken, otherwise } if Some(resolve(*taken)) == next => {
                jumps.push((Some(condition.flag.opposite()), resolve(*otherwise)));
            }
            End::Branch { condition, taken, otherwise } => {
                jumps.extend([(Some(condition.flag), resolve(*taken)), (None, resolve(*otherwise))]);
            }
            End::Return => {
                for &reg in saved.iter().rev() {
                    code.push((Instruction::with1(Code::Pop_r64, reg)?, None));
                }
                code.extend([Code::VEX_Vzeroupper, Code::Retnq].map(|code| (Instruction::with(code), None)));
            }
        }
        for (flag, target) in jumps.into_iter().filter(|&(flag, target)| flag.is_some() || Some(target) != next) {
            code.push((Instruction::with_branch(flag.map_or(Code::Jmp_rel32_64, Flag::jump), address(target))?, None));
        }
        if let Some((first, _)) = code.get_mut(start) {
            first.set_ip(address(label));
        }
    }
    Ok(Body { instructions: code })
}

impl Image {
    pub fn new(machine: &Machine, isa: Isa) -> Result<Self, Error> {
        let graph = Graph::new(machine, isa);
        let output = graph.allocate()?;
        let assembler = Assembler { isa, spills: machine.workspace.next_multiple_of(WIDEST) };
        let bodies = assembler.bodies(machine, &graph, &output);

        let moved = output.edits.iter().map(|&(_, ra::Edit::Move { to, .. })| to);
        let used: ra::PRegSet = output.allocs.iter().copied().chain(moved).filter_map(|at| at.as_reg()).collect();
        let saved = CALLEE_SAVED.into_iter().filter(|&number| used.contains(ra::PReg::new(number, ra::RegClass::Int)));
        let saved: Vec<Register> = saved.map(|number| physical(number, Kind::Qword)).collect();
        let (instructions, notes): (Vec<_>, Vec<_>) = link(machine, &bodies, &saved)?.instructions.into_iter().unzip();

        // The image is encoded as if it lay at address 0, where an offset into the pool is an address.
        let mut bytes = machine.pool.clone();
        let entry = bytes.len().next_multiple_of(WIDEST) + WIDEST;
        bytes.resize(entry, 0);
        let block = InstructionBlock::new(&instructions, entry as u64);
        bytes.extend(BlockEncoder::encode(64, block, BlockEncoderOptions::NONE)?.code_buffer);
        Ok(Self { bytes, entry, workspace: assembler.spills + output.num_spillslots * SLOT_BYTES, notes })
    }

    fn instructions(&self) -> impl Iterator<Item = (Instruction, Note)> {
        let decoder = Decoder::with_ip(64, &self.bytes[self.entry..], self.entry as u64, DecoderOptions::NONE);
        decoder.into_iter().zip(self.notes.iter().copied())
    }

    /// By offsets from the entry.
    pub fn origins(&self) -> Origins {
        self.instructions().filter_map(|(it, note)| Some((it.ip32() - self.entry as u32, note?.1))).collect()
    }

    /// The code in Intel syntax. After each instruction stands its result, as its kind's letter and a number.
    pub fn listing(&self, lines: &[String]) -> String {
        let (mut formatter, mut commentary) = (formatter(), Commentary::new(lines));
        let mut listing = String::new();
        for (instruction, note) in self.instructions() {
            commentary.write(note.map(|note| note.1 & !HOISTED), &mut listing);
            let mut text = String::new();
            formatter.format(&instruction, &mut text);
            let _ = match note.and_then(|note| note.0) {
                Some(result) => writeln!(listing, "{:5x}:  {text:<52} ; {result}", instruction.ip()),
                None => writeln!(listing, "{:5x}:  {text}", instruction.ip()),
            };
        }
        listing
    }
}
