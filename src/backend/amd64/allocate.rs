//! Gives virtual registers real ones, through regalloc2.
//!
//! regalloc2 has three classes. Its floats are our vectors, and its vectors are our masks.

use regalloc2 as ra;

use super::machine::{Action, End, Inst, Machine, Operand, Operation, Reg};
use super::{Error, Isa};
use crate::target::kind::RegisterClass;

/// Spill slots are counted in units of this many bytes.
pub const SLOT_BYTES: usize = 8;

/// `rax`, `rcx`, `rdx` and `r8` to `r11`. `rdi` and `rsi` hold the workspace and the arguments.
const SCRATCH: [usize; 7] = [0, 1, 2, 8, 9, 10, 11];

/// `rbx`, `rbp` and `r12` to `r15`.
pub const CALLEE_SAVED: [usize; 6] = [3, 5, 12, 13, 14, 15];

/// A machine's blocks in their order, each ending in an instruction for its [`End`].
///
/// An instruction's operands are its result, and then the registers that its test and its operation read, in order.
pub struct Graph<'a> {
    machine: &'a Machine,
    isa: Isa,
    ranges: Vec<ra::InstRange>,
    successors: Vec<Vec<ra::Block>>,
    predecessors: Vec<Vec<ra::Block>>,
    params: Vec<Vec<ra::VReg>>,
    args: Vec<Vec<ra::VReg>>,
    operands: Vec<Vec<ra::Operand>>,
    ends: Vec<Option<&'a End>>,
}

fn virtual_register(reg: Reg) -> ra::VReg {
    let class = match reg.kind.class() {
        RegisterClass::General => ra::RegClass::Int,
        RegisterClass::Vector => ra::RegClass::Float,
        RegisterClass::Mask => ra::RegClass::Vector,
    };
    ra::VReg::new(reg.number, class)
}

fn uses(operation: &Operation) -> impl Iterator<Item = ra::Operand> {
    let operands = operation.operands.iter().copied().chain(operation.mask.map(|mask| mask.0.into()));
    operands.filter_map(|operand| match operand {
        Operand::Spillable(reg) => Some(ra::Operand::any_use(virtual_register(reg))),
        _ => operand.register().map(|reg| ra::Operand::reg_use(virtual_register(reg))),
    })
}

fn operands(Inst { action: Action { test, operation, in_place }, result, .. }: &Inst) -> Vec<ra::Operand> {
    let tested: Vec<ra::Operand> = test.iter().flat_map(uses).collect();
    let result = result.map(virtual_register).map(|result| match in_place {
        true => ra::Operand::reg_reuse_def(result, 1 + tested.len()),
        false => ra::Operand::reg_def(result),
    });
    result.into_iter().chain(tested).chain(uses(operation)).collect()
}

impl<'a> Graph<'a> {
    pub fn new(machine: &'a Machine, isa: Isa) -> Self {
        let mut positions = vec![ra::Block::invalid(); machine.blocks.len()];
        for (position, label) in machine.order.iter().enumerate() {
            positions[label.0] = ra::Block::new(position);
        }
        let mut graph = Self {
            machine,
            isa,
            ranges: Vec::new(),
            successors: Vec::new(),
            predecessors: vec![Vec::new(); machine.order.len()],
            params: Vec::new(),
            args: Vec::new(),
            operands: Vec::new(),
            ends: Vec::new(),
        };
        let registers = |regs: &[Reg]| regs.iter().copied().map(virtual_register).collect::<Vec<_>>();
        for label in &machine.order {
            let block = &machine.blocks[label.0];
            let first = ra::Inst::new(graph.operands.len());
            graph.operands.extend(block.insts.iter().map(operands));
            let (targets, args, tested) = match &block.end {
                End::Jump(target, args) => (vec![*target], registers(args), Vec::new()),
                End::Branch { condition, taken, otherwise } => {
                    (vec![*taken, *otherwise], Vec::new(), uses(&condition.test).collect())
                }
                End::Return => Default::default(),
            };
            graph.ends.resize(graph.operands.len(), None);
            graph.ends.push(Some(&block.end));
            graph.operands.push(tested);
            graph.ranges.push(ra::InstRange::new(first, ra::Inst::new(graph.operands.len())));
            for target in &targets {
                graph.predecessors[positions[target.0].index()].push(positions[label.0]);
            }
            graph.successors.push(targets.iter().map(|target| positions[target.0]).collect());
            graph.params.push(registers(&block.params));
            graph.args.push(args);
        }
        graph
    }

    pub fn allocate(&self) -> Result<ra::Output, Error> {
        let set = |class, numbers: &mut dyn Iterator<Item = usize>| -> ra::PRegSet {
            numbers.map(|number| ra::PReg::new(number, class)).collect()
        };
        let environment = ra::MachineEnv {
            preferred_regs_by_class: [
                set(ra::RegClass::Int, &mut SCRATCH.into_iter()),
                set(ra::RegClass::Float, &mut (0..self.isa.vector_registers())),
                // `k0` cannot mask an instruction.
                set(ra::RegClass::Vector, &mut (1..8)),
            ],
            non_preferred_regs_by_class: [
                set(ra::RegClass::Int, &mut CALLEE_SAVED.into_iter()),
                ra::PRegSet::empty(),
                ra::PRegSet::empty(),
            ],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options = ra::RegallocOptions { validate_ssa: cfg!(debug_assertions), ..Default::default() };
        ra::run(self, &environment, &options).map_err(|error| Error(format!("register allocation: {error}")))
    }
}

impl ra::Function for Graph<'_> {
    fn num_insts(&self) -> usize {
        self.operands.len()
    }

    fn num_blocks(&self) -> usize {
        self.ranges.len()
    }

    fn entry_block(&self) -> ra::Block {
        ra::Block::new(0)
    }

    fn block_insns(&self, block: ra::Block) -> ra::InstRange {
        self.ranges[block.index()]
    }

    fn block_succs(&self, block: ra::Block) -> &[ra::Block] {
        &self.successors[block.index()]
    }

    fn block_preds(&self, block: ra::Block) -> &[ra::Block] {
        &self.predecessors[block.index()]
    }

    fn block_params(&self, block: ra::Block) -> &[ra::VReg] {
        &self.params[block.index()]
    }

    fn is_ret(&self, inst: ra::Inst) -> bool {
        matches!(self.ends[inst.index()], Some(End::Return))
    }

    fn is_branch(&self, inst: ra::Inst) -> bool {
        matches!(self.ends[inst.index()], Some(End::Jump(..) | End::Branch { .. }))
    }

    fn branch_blockparams(&self, block: ra::Block, _: ra::Inst, _: usize) -> &[ra::VReg] {
        &self.args[block.index()]
    }

    fn inst_operands(&self, inst: ra::Inst) -> &[ra::Operand] {
        &self.operands[inst.index()]
    }

    fn inst_clobbers(&self, _: ra::Inst) -> ra::PRegSet {
        ra::PRegSet::empty()
    }

    fn num_vregs(&self) -> usize {
        self.machine.registers
    }

    fn spillslot_size(&self, class: ra::RegClass) -> usize {
        if class == ra::RegClass::Float { self.isa.bytes() / SLOT_BYTES } else { 1 }
    }

    fn is_block_cold(&self, block: ra::Block) -> bool {
        self.machine.blocks[self.machine.order[block.index()].0].aside
    }
}
