//! AMD64 instructions over virtual registers, in SSA with block parameters.
//!
//! Instructions without an effect are shared when they are equal, and dropped when they are unused, so lowering may
//! ask for the same thing twice and for more than it needs. That includes loads: memory that is read this way must not
//! change between two equal loads in one [`Scope`]. No edge is critical, as the register allocator requires.

use std::fmt;

use hashbrown::HashMap;
use iced_x86::Code;
use smallvec::SmallVec;

use crate::target::kind::Kind;

/// A virtual register, seen as one kind. A smaller kind of the same class names its low part.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub struct Reg {
    pub number: usize,
    pub kind: Kind,
}

impl Reg {
    pub fn view(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}{}", self.kind, self.number)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Base {
    Register(Reg),
    /// The block of memory that a run has to itself, aligned for any vector.
    Workspace,
    Arguments,
    /// The constants ahead of the code.
    Pool,
}

impl Base {
    pub fn at(self, offset: i32) -> Operand {
        Operand::Memory(self, offset)
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Operand {
    Register(Reg),
    /// A register in a place that takes memory too, so it need not be reloaded if it was spilled.
    Spillable(Reg),
    Memory(Base, i32),
    Byte(u8),
    /// Extended to 64 bits.
    Int(i32),
    Wide(u64),
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Register(reg)
    }
}

impl Operand {
    pub fn register(self) -> Option<Reg> {
        match self {
            Self::Register(reg) | Self::Spillable(reg) | Self::Memory(Base::Register(reg), _) => Some(reg),
            _ => None,
        }
    }
}

/// An opcode with the operands that it reads.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Operation {
    pub code: Code,
    pub operands: SmallVec<Operand, 3>,
    /// An AVX-512 mask, and whether the lanes that it turns off become zero.
    pub mask: Option<(Reg, bool)>,
}

impl Operation {
    pub fn new(code: Code, operands: &[Operand]) -> Self {
        Self { code, operands: operands.into(), mask: None }
    }

    pub fn masked(self, mask: Reg, zeroing: bool) -> Self {
        Self { mask: Some((mask, zeroing)), ..self }
    }
}

/// A state of the flags. Each is listed next to its opposite.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Flag {
    Equal,
    NotEqual,
    Less,
    NotLess,
    Below,
    NotBelow,
}

impl Flag {
    pub fn opposite(self) -> Self {
        use Flag::*;
        [NotEqual, Equal, NotLess, Less, NotBelow, Below][self as usize]
    }

    pub fn jump(self) -> Code {
        use Code::*;
        [Je_rel32_64, Jne_rel32_64, Jl_rel32_64, Jge_rel32_64, Jb_rel32_64, Jae_rel32_64][self as usize]
    }

    fn set(self) -> Code {
        use Code::*;
        [Sete_rm8, Setne_rm8, Setl_rm8, Setge_rm8, Setb_rm8, Setae_rm8][self as usize]
    }

    fn conditional_move(self) -> Code {
        use Code::*;
        [Cmove_r64_rm64, Cmovne_r64_rm64, Cmovl_r64_rm64, Cmovge_r64_rm64, Cmovb_r64_rm64, Cmovae_r64_rm64]
            [self as usize]
    }
}

/// Holds if `test` leaves the flags as `flag`.
#[derive(Clone, Debug)]
pub struct Condition {
    pub test: Operation,
    pub flag: Flag,
}

impl Condition {
    pub fn new(code: Code, left: impl Into<Operand>, right: impl Into<Operand>, flag: Flag) -> Self {
        Self { test: Operation::new(code, &[left.into(), right.into()]), flag }
    }

    pub fn nonzero(reg: Reg) -> Self {
        Self::new(Code::Test_rm64_r64, reg, reg, Flag::NotEqual)
    }

    pub fn opposite(self) -> Self {
        Self { flag: self.flag.opposite(), ..self }
    }
}

/// What an instruction does, apart from naming its result.
#[derive(Clone, PartialEq, Eq, Hash, Debug)]
pub struct Action {
    /// Sets the flags just ahead of `operation`.
    pub test: Option<Operation>,
    pub operation: Operation,
    /// The result takes the place of the first operand, rather than standing ahead of it.
    pub in_place: bool,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub action: Action,
    /// An instruction without a result has an effect.
    pub result: Option<Reg>,
    pub origin: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Label(pub usize);

#[derive(Clone, Default, Debug)]
pub enum End {
    Jump(Label, Vec<Reg>),
    /// Neither target has parameters or another predecessor.
    Branch {
        condition: Condition,
        taken: Label,
        otherwise: Label,
    },
    #[default]
    Return,
}

#[derive(Clone, Default, Debug)]
pub struct Block {
    pub params: Vec<Reg>,
    pub insts: Vec<Inst>,
    pub end: End,
    /// It is laid out after all the others.
    pub aside: bool,
}

/// Marks the start of code that later code may not have passed through.
pub struct Scope(usize);

pub struct Machine {
    pub blocks: Vec<Block>,
    /// The blocks in the order they were filled. The first is the prologue.
    pub order: Vec<Label>,
    pub registers: usize,
    pub pool: Vec<u8>,
    /// The bytes of the workspace that are spoken for.
    pub workspace: usize,
    /// The origin of the instructions that are made next.
    pub origin: u32,
    current: Label,
    shared: HashMap<(Action, Kind), Reg>,
    history: Vec<(Action, Kind)>,
    pooled: HashMap<Vec<u8>, i32>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            blocks: vec![Block::default()],
            order: vec![Label(0)],
            registers: 0,
            pool: Vec::new(),
            workspace: 0,
            origin: 0,
            current: Label(0),
            shared: HashMap::new(),
            history: Vec::new(),
            pooled: HashMap::new(),
        }
    }
}

impl Machine {
    fn register(&mut self, kind: Kind) -> Reg {
        self.registers += 1;
        Reg { number: self.registers - 1, kind }
    }

    fn append(&mut self, action: Action, kind: Kind) -> Reg {
        let result = self.register(kind);
        self.blocks[self.current.0].insts.push(Inst { action, result: Some(result), origin: self.origin });
        result
    }

    fn share(&mut self, action: Action, kind: Kind) -> Reg {
        let key = (action, kind);
        if let Some(&reg) = self.shared.get(&key) {
            return reg;
        }
        let result = self.append(key.0.clone(), kind);
        self.shared.insert(key.clone(), result);
        self.history.push(key);
        result
    }

    pub fn compute(&mut self, kind: Kind, operation: Operation) -> Reg {
        self.share(Action { test: None, operation, in_place: false }, kind)
    }

    pub fn op(&mut self, code: Code, kind: Kind, operands: &[Operand]) -> Reg {
        self.compute(kind, Operation::new(code, operands))
    }

    /// Like [`op`](Self::op), for what is cheaper to repeat than to keep in a register.
    pub fn unshared(&mut self, code: Code, kind: Kind, operands: &[Operand]) -> Reg {
        self.append(Action { test: None, operation: Operation::new(code, operands), in_place: false }, kind)
    }

    /// An instruction that overwrites its first operand.
    pub fn update(&mut self, code: Code, operands: &[Operand]) -> Reg {
        self.share(Action { test: None, operation: Operation::new(code, operands), in_place: true }, Kind::Qword)
    }

    pub fn effect(&mut self, operation: Operation) {
        let action = Action { test: None, operation, in_place: false };
        self.blocks[self.current.0].insts.push(Inst { action, result: None, origin: self.origin });
    }

    /// 1 or 0.
    pub fn truth(&mut self, condition: Condition) -> Reg {
        let operation = Operation::new(condition.flag.set(), &[]);
        let byte = self.share(Action { test: Some(condition.test), operation, in_place: false }, Kind::Byte);
        self.op(Code::Movzx_r64_rm8, Kind::Qword, &[byte.into()])
    }

    pub fn choose(&mut self, condition: Condition, if_true: Reg, if_false: Reg) -> Reg {
        let operation = Operation::new(condition.flag.conditional_move(), &[if_false.into(), if_true.into()]);
        self.share(Action { test: Some(condition.test), operation, in_place: true }, Kind::Qword)
    }

    pub fn integer(&mut self, value: i64) -> Reg {
        match i32::try_from(value) {
            Ok(small) => self.unshared(Code::Mov_rm64_imm32, Kind::Qword, &[Operand::Int(small)]),
            Err(_) => self.unshared(Code::Mov_r64_imm64, Kind::Qword, &[Operand::Wide(value as u64)]),
        }
    }

    pub fn constant(&mut self, bytes: Vec<u8>) -> Operand {
        let pool = &mut self.pool;
        Base::Pool.at(*self.pooled.entry(bytes).or_insert_with_key(|bytes| {
            pool.extend(bytes);
            (pool.len() - bytes.len()) as i32
        }))
    }

    /// The offset of `size` new bytes of the workspace.
    pub fn reserve(&mut self, size: usize) -> i32 {
        let start = self.workspace.next_multiple_of(size.next_power_of_two().min(super::WIDEST));
        self.workspace = start + size;
        start as i32
    }

    pub fn scope(&self) -> Scope {
        Scope(self.history.len())
    }

    /// Stops sharing what was computed since `scope` began.
    pub fn leave(&mut self, scope: Scope) {
        for key in self.history.drain(scope.0..) {
            self.shared.remove(&key);
        }
    }

    /// Goes back to appending to a block, and returns the one that was being filled. Only unshared instructions may
    /// go into an earlier block.
    pub fn resume(&mut self, label: Label) -> Label {
        std::mem::replace(&mut self.current, label)
    }

    pub fn block(&mut self, kinds: impl IntoIterator<Item = Kind>) -> Label {
        let params = kinds.into_iter().map(|kind| self.register(kind)).collect();
        self.blocks.push(Block { params, ..Block::default() });
        Label(self.blocks.len() - 1)
    }

    /// Starts filling a block, and returns its parameters.
    pub fn enter(&mut self, label: Label) -> Vec<Reg> {
        self.current = label;
        self.order.push(label);
        self.blocks[label.0].params.clone()
    }

    pub fn jump(&mut self, target: Label, args: &[Reg]) {
        self.blocks[self.current.0].end = End::Jump(target, args.to_vec());
    }

    pub fn is_target(&self, label: Label) -> bool {
        self.blocks.iter().any(|block| matches!(block.end, End::Jump(target, _) if target == label))
    }

    /// Jumps to `target` if `condition` holds, and otherwise goes on.
    pub fn jump_if(&mut self, condition: Condition, target: Label, args: &[Reg]) {
        let (taken, otherwise) = (self.block([]), self.block([]));
        self.blocks[self.current.0].end = End::Branch { condition, taken, otherwise };
        self.blocks[taken.0].aside = true;
        self.enter(taken);
        self.jump(target, args);
        self.enter(otherwise);
    }

    /// Drops the instructions and parameters that nothing with an effect depends on.
    pub fn prune(&mut self) {
        let mut inputs: Vec<SmallVec<usize, 4>> = vec![SmallVec::new(); self.registers];
        let mut pending = Vec::new();
        for block in &self.blocks {
            for inst in &block.insts {
                let read = inst.action.reads();
                match inst.result {
                    Some(result) => inputs[result.number].extend(read),
                    None => pending.extend(read),
                }
            }
            match &block.end {
                End::Jump(target, args) => {
                    for (param, arg) in self.blocks[target.0].params.iter().zip(args) {
                        inputs[param.number].push(arg.number);
                    }
                }
                End::Branch { condition, .. } => pending.extend(condition.test.reads()),
                End::Return => {}
            }
        }
        let mut live = vec![false; self.registers];
        while let Some(number) = pending.pop() {
            if !std::mem::replace(&mut live[number], true) {
                pending.extend(&inputs[number]);
            }
        }
        let params: Vec<Vec<Reg>> = self.blocks.iter().map(|block| block.params.clone()).collect();
        for block in &mut self.blocks {
            block.params.retain(|param| live[param.number]);
            block.insts.retain(|inst| inst.result.is_none_or(|result| live[result.number]));
            if let End::Jump(target, args) = &mut block.end {
                let mut kept = params[target.0].iter().map(|param| live[param.number]);
                args.retain(|_| kept.next() == Some(true));
            }
        }
    }
}

impl Action {
    /// The numbers of the registers that it reads.
    pub fn reads(&self) -> impl Iterator<Item = usize> {
        self.test.iter().chain([&self.operation]).flat_map(Operation::reads)
    }
}

impl Operation {
    fn reads(&self) -> impl Iterator<Item = usize> {
        let registers = self.operands.iter().filter_map(|operand| operand.register());
        registers.chain(self.mask.map(|mask| mask.0)).map(|reg| reg.number)
    }
}
