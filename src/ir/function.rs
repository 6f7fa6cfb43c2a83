//! Functions, blocks, edges and exits.
//!
//! Every instruction is named by the [`Value`] it defines. Constants belong to no block and are shared, so two
//! constants are equal only if they are the same value. An instruction that is in no block's list is dead.

use std::ops::{Index, IndexMut};

use hashbrown::HashMap;
use smallvec::SmallVec;

use super::Op;

/// Set in the origin of a guard that was moved out of its loop.
pub const HOISTED: u32 = 1 << 31;

macro_rules! index {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $field:ident: $data:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }

        impl Index<$name> for Function {
            type Output = $data;

            fn index(&self, index: $name) -> &$data {
                &self.$field[index.index()]
            }
        }

        impl IndexMut<$name> for Function {
            fn index_mut(&mut self, index: $name) -> &mut $data {
                &mut self.$field[index.index()]
            }
        }
    };
}

index!(
    /// An instruction, a constant or a block parameter.
    Value, "v", values: Inst
);
index!(
    /// A basic block.
    Block, "b", blocks: BlockData
);
index!(
    /// A way back to the interpreter, which many guards may share.
    Exit, "exit", exits: ExitData
);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug)]
pub enum Type {
    I64,
    F64,
    Bool,
    /// Evidence that a check has passed. It has no run-time form.
    Token,
    /// The type of an instruction without a result.
    Void,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    pub ty: Type,
    /// Where the instruction came from. Only its maker knows what this means, apart from [`HOISTED`].
    pub origin: u32,
}

#[derive(Clone, Default, Debug)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Value>,
    pub terminator: Terminator,
    /// The origin of the terminator.
    pub origin: u32,
    /// The block seldom runs.
    pub cold: bool,
}

/// Taking an exit hands `id` and the raw bits of `values` to the function's exit handler, and returns its result.
/// The order and count of the values never change, and each is available wherever the exit is named.
#[derive(Clone, Debug)]
pub struct ExitData {
    pub id: u32,
    pub values: Vec<Value>,
}

/// A transfer of control, with one argument for each parameter of its block.
#[derive(Clone, PartialEq, Eq, Debug)]
pub struct Edge {
    pub block: Block,
    pub args: Vec<Value>,
}

impl Edge {
    pub fn new(block: Block, args: &[Value]) -> Self {
        Self { block, args: args.to_vec() }
    }
}

impl From<Block> for Edge {
    fn from(block: Block) -> Self {
        Self::new(block, &[])
    }
}

/// What is known of how often a branch's condition holds.
#[derive(Clone, Copy, PartialEq, Eq, Default, Debug)]
pub enum Hint {
    #[default]
    Unknown,
    Likely,
    Unlikely,
    Unpredictable,
}

impl Hint {
    /// The hint for the opposite condition.
    pub fn negated(self) -> Self {
        match self {
            Self::Likely => Self::Unlikely,
            Self::Unlikely => Self::Likely,
            other => other,
        }
    }
}

#[derive(Clone, Default, Debug)]
pub enum Terminator {
    /// The block is still being built, or was removed. No reachable block of a finished function ends in this.
    #[default]
    Unfinished,
    Jump(Edge),
    Branch {
        condition: Value,
        if_true: Edge,
        if_false: Edge,
        hint: Hint,
    },
    /// The cases are distinct, and the likeliest come first.
    Switch {
        value: Value,
        cases: Vec<(i64, Edge)>,
        default: Edge,
    },
    Return(Value),
    Exit(Exit),
}

impl Terminator {
    #[inline]
    pub fn edges(&self) -> SmallVec<&Edge, 2> {
        match self {
            Self::Jump(edge) => SmallVec::inline_with_length([edge; 2], 1),
            Self::Branch { if_true, if_false, .. } => SmallVec::inline([if_true, if_false]),
            Self::Switch { cases, default, .. } => cases.iter().map(|case| &case.1).chain([default]).collect(),
            Self::Unfinished | Self::Return(_) | Self::Exit(_) => SmallVec::new(),
        }
    }

    pub fn edges_mut(&mut self) -> SmallVec<&mut Edge, 2> {
        match self {
            Self::Jump(edge) => [edge].into_iter().collect(),
            Self::Branch { if_true, if_false, .. } => SmallVec::inline([if_true, if_false]),
            Self::Switch { cases, default, .. } => cases.iter_mut().map(|case| &mut case.1).chain([default]).collect(),
            Self::Unfinished | Self::Return(_) | Self::Exit(_) => SmallVec::new(),
        }
    }

    /// The edge that a branch or a switch takes when its operand has these bits.
    pub fn edge_for(&self, bits: u64) -> Option<&Edge> {
        match self {
            Self::Branch { if_true, if_false, .. } => Some(if bits != 0 { if_true } else { if_false }),
            Self::Switch { cases, default, .. } => {
                Some(cases.iter().find(|case| case.0 as u64 == bits).map_or(default, |case| &case.1))
            }
            _ => None,
        }
    }

    /// The value that is tested or returned.
    pub fn operand(&self) -> Option<Value> {
        match *self {
            Self::Branch { condition: value, .. } | Self::Switch { value, .. } | Self::Return(value) => Some(value),
            _ => None,
        }
    }

    pub fn exit(&self) -> Option<Exit> {
        match *self {
            Self::Exit(exit) => Some(exit),
            _ => None,
        }
    }

    /// Visits the operand and every edge's arguments.
    pub fn for_each_operand(&self, mut visit: impl FnMut(Value)) {
        self.operand().into_iter().for_each(&mut visit);
        self.edges().iter().for_each(|edge| edge.args.iter().for_each(|&arg| visit(arg)));
    }

    /// Replaces the operand and every edge's arguments.
    pub fn map_operands(&mut self, mut map: impl FnMut(Value) -> Value) {
        if let Self::Branch { condition: value, .. } | Self::Switch { value, .. } | Self::Return(value) = self {
            *value = map(*value);
        }
        self.edges_mut().into_iter().flat_map(|edge| &mut edge.args).for_each(|arg| *arg = map(*arg));
    }
}

/// The body of an `extern "C" fn(vm, base, argument_count) -> usize`.
#[derive(Clone, Default, Debug)]
pub struct Function {
    values: Vec<Inst>,
    blocks: Vec<BlockData>,
    exits: Vec<ExitData>,
    constants: HashMap<(Type, u64), Value>,
}

impl Function {
    /// The first block. No edge leads to it, and its parameters are the function's.
    pub const ENTRY: Block = Block(0);

    /// An upper bound on the indices of values.
    pub fn value_count(&self) -> usize {
        self.values.len()
    }

    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    pub fn exit_count(&self) -> usize {
        self.exits.len()
    }

    /// Every block, reachable or not.
    pub fn blocks(&self) -> impl Iterator<Item = Block> + use<> {
        (0..self.blocks.len()).map(Block::new)
    }

    pub fn exits(&self) -> impl Iterator<Item = Exit> + use<> {
        (0..self.exits.len()).map(Exit::new)
    }

    pub fn create_block(&mut self) -> Block {
        self.blocks.push(BlockData::default());
        Block::new(self.blocks.len() - 1)
    }

    /// Appends a parameter. Every edge to the block needs a matching argument before the function is finished.
    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.push_value(Inst { op: Op::Param, ty, origin: 0 });
        self[block].params.push(value);
        value
    }

    /// Appends an argument to each edge from `from` to `to`.
    pub fn add_argument(&mut self, from: Block, to: Block, value: Value) {
        for edge in self[from].terminator.edges_mut().into_iter().filter(|edge| edge.block == to) {
            edge.args.push(value);
        }
    }

    /// Empties a block that is about to be filled again, and returns what it held.
    pub fn take_insts(&mut self, block: Block) -> Vec<Value> {
        let room = Vec::with_capacity(self[block].insts.len() + 1);
        std::mem::replace(&mut self[block].insts, room)
    }

    pub fn create_exit(&mut self, id: u32, values: Vec<Value>) -> Exit {
        self.exits.push(ExitData { id, values });
        Exit::new(self.exits.len() - 1)
    }

    /// Makes an instruction that is in no block yet.
    pub fn create(&mut self, op: Op, origin: u32) -> Value {
        let ty = op.result_type(self);
        self.push_value(Inst { op, ty, origin })
    }

    fn push_value(&mut self, inst: Inst) -> Value {
        self.values.push(inst);
        Value::new(self.values.len() - 1)
    }

    /// The constant of type `ty` with these raw bits.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        *self.constants.entry((ty, bits)).or_insert_with(|| {
            self.values.push(Inst { op: Op::Constant(bits), ty, origin: 0 });
            Value::new(self.values.len() - 1)
        })
    }

    pub fn int(&mut self, value: i64) -> Value {
        self.constant(Type::I64, value as u64)
    }

    pub fn float(&mut self, value: f64) -> Value {
        self.constant(Type::F64, value.to_bits())
    }

    pub fn bool(&mut self, value: bool) -> Value {
        self.constant(Type::Bool, value.into())
    }

    /// The token that is available everywhere.
    pub fn always(&mut self) -> Value {
        self.constant(Type::Token, 0)
    }

    pub fn op(&self, value: Value) -> &Op {
        &self[value].op
    }

    pub fn ty(&self, value: Value) -> Type {
        self[value].ty
    }

    /// The raw bits of a constant of any type.
    pub fn as_bits(&self, value: Value) -> Option<u64> {
        match self[value].op {
            Op::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    pub fn is_constant(&self, value: Value) -> bool {
        self.as_bits(value).is_some()
    }

    pub fn as_int(&self, value: Value) -> Option<i64> {
        self.as_bits(value).filter(|_| self.ty(value) == Type::I64).map(|bits| bits as i64)
    }

    pub fn as_float(&self, value: Value) -> Option<f64> {
        self.as_bits(value).filter(|_| self.ty(value) == Type::F64).map(f64::from_bits)
    }

    pub fn as_bool(&self, value: Value) -> Option<bool> {
        self.as_bits(value).filter(|_| self.ty(value) == Type::Bool).map(|bits| bits != 0)
    }

    /// Visits every value that a block's instructions, terminator and exits name.
    pub fn for_each_use(&self, block: Block, mut visit: impl FnMut(Value)) {
        let (data, mut last) = (&self[block], None);
        data.insts.iter().for_each(|&inst| self.op(inst).for_each_operand(&mut visit));
        data.terminator.for_each_operand(&mut visit);
        for exit in data.insts.iter().filter_map(|&inst| self.op(inst).exit()).chain(data.terminator.exit()) {
            if last.replace(exit) != Some(exit) {
                self[exit].values.iter().for_each(|&value| visit(value));
            }
        }
    }

    /// The `LoopEntry` marker that ends `block`, as its exit and whether guards may move there.
    pub fn loop_entry(&self, block: Block) -> Option<(Exit, bool)> {
        let mut ops = self[block].insts.iter().rev().map(|&inst| self.op(inst));
        match *ops.find(|op| op.has_effect() && !matches!(op, Op::Guard { .. }))? {
            Op::LoopEntry { exit, speculate } => Some((exit, speculate)),
            _ => None,
        }
    }
}
