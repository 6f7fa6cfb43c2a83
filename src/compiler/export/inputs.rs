//! Expresses what a loop needs from outside in terms of *inputs*: the variables, upvalues and fields that C will pass.
//!
//! Each input has one type, so its tag is a constant, and checks of types fold away.

use std::collections::BTreeSet;
use std::mem::offset_of;

use hashbrown::HashMap;

use crate::compiler::alias::REGION;
use crate::compiler::code::variables::{HeldWord, Sort, Variable};
use crate::compiler::code::{Layout, Origin};
use crate::ir::kernel::{Access, Id, KernelBuilder};
use crate::ir::{Alias, BinaryOp, CompareOp, Function, HOISTED, Op, Place, Type, UnaryOp, Value};
use crate::nodes::{self, Owner, naming};
use crate::pointer::Region;
use crate::vectorizer::UNBOUNDED_LENGTH;

/// Far deeper than what a loop computes ahead of itself, and shallow enough for the stack.
const DEEPEST: u32 = 200;

/// What the script holds a value in.
pub struct Holder {
    pub name: String,
    pub about: String,
    pub sort: Sort,
    /// It says where the loop starts or ends, so what came before the loop says nothing of it.
    pub is_range: bool,
}

/// Something about a holder's value. The order is that of the parameters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Aspect {
    Value,
    Length,
    Start,
    Size,
}

/// A holder's number, and what about it.
pub type Input = (usize, Aspect);

/// Why a value cannot be expressed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Obstacle {
    /// It comes from the runtime's own memory, as a table's shape does.
    Runtime,
    Unnamed,
}

#[derive(Clone, Copy)]
enum Meaning {
    Constant(u64),
    /// An input's bits, plus a constant.
    Input(Input, i64),
    /// The tag of a boolean holder.
    BoolTag(usize),
    /// The value's own operation, on operands that have meanings.
    Computed,
}

pub struct Inputs<'a> {
    /// The function as it was built, and as it is now.
    built: &'a Function,
    function: &'a Function,
    layout: &'a Layout,
    /// The loop's own origin.
    origin: &'a Origin,
    pub holders: Vec<Holder>,
    meanings: HashMap<Value, Result<Meaning, Obstacle>>,
    /// The holder that each tag or region belongs to.
    owners: HashMap<Value, usize>,
    /// The holders that are upvalues or parts of tables, by the origin and the class of their loads.
    loaded: HashMap<(u32, u16), usize>,
}

/// The float that `value` is the bits of, or else itself.
pub fn without_cast(function: &Function, value: Value) -> Value {
    if let Op::Unary { op: UnaryOp::FloatToBits, value } = *function.op(value) { value } else { value }
}

impl<'a> Inputs<'a> {
    pub fn new(built: &'a Function, function: &'a Function, layout: &'a Layout, origin: &'a Origin) -> Self {
        let (holders, meanings, owners, loaded) = Default::default();
        Self { built, function, layout, origin, holders, meanings, owners, loaded }
    }

    /// Whether what has this origin came from the loop.
    pub fn is_inside(&self, origin: u32) -> bool {
        let loops = &self.layout.origins[(origin & !HOISTED) as usize].around.loops;
        self.origin.around.loops.last().is_some_and(|own| loops.contains(own))
    }

    /// Makes a variable a holder, unless an earlier one has its value. `listed` is what the loop's exit lists.
    pub fn add_variable(
        &mut self,
        variable: &Variable,
        listed: &[Value],
        (name, about): (String, String),
        is_range: bool,
    ) {
        let sort = variable.sort.unwrap_or_else(|| self.layout.names.sort(&[variable.payload]));
        let (holder, tag) = (self.holders.len(), listed[variable.listed.tag]);
        let (payload, detail) = (listed[variable.listed.payload], variable.listed.detail.map(|at| listed[at]));
        self.holders.push(Holder { name, about, sort, is_range });
        let input = (holder, Aspect::Value);
        self.define(tag, self.tag_of(holder));
        match sort {
            Sort::Bool => detail.into_iter().for_each(|truth| self.define(truth, Meaning::Input(input, 0))),
            Sort::Other(_) if !self.function.is_constant(payload) => {
                _ = self.meanings.entry(payload).or_insert(Err(Obstacle::Runtime))
            }
            Sort::Other(_) => {}
            _ => self.define(without_cast(self.function, payload), Meaning::Input(input, 0)),
        }
        if matches!(sort, Sort::Native(_)) {
            [tag].into_iter().chain(detail).for_each(|part| _ = self.owners.entry(part).or_insert(holder));
        }
    }

    /// The optimizer sees through `x + 1`, so an `x` that has no name is expressed through a variable that is `x + 1`.
    pub fn add_neighbours(&mut self, payloads: impl Iterator<Item = Value>) {
        for payload in payloads {
            if let Some(&Ok(Meaning::Input(input, 0))) = self.meanings.get(&payload)
                && let Some((near, offset)) = self.function.as_binary_imm(payload, BinaryOp::Add)
                && !self.can_express(near)
            {
                self.define(near, Meaning::Input(input, offset.wrapping_neg()));
            }
        }
    }

    /// Whether `value` follows from the holders so far, without reading memory.
    pub fn can_express(&mut self, value: Value) -> bool {
        let known = self.meanings.clone();
        let can = self.needs(value).is_ok_and(|needs| !needs.reads_memory);
        self.meanings = known;
        can
    }

    fn define(&mut self, value: Value, meaning: Meaning) {
        if !self.function.is_constant(value) {
            self.meanings.entry(value).or_insert(Ok(meaning));
        }
    }

    fn tag_of(&self, holder: usize) -> Meaning {
        match self.holders[holder].sort {
            Sort::Bool => Meaning::BoolTag(holder),
            sort => Meaning::Constant(sort.tag()),
        }
    }

    fn meaning(&mut self, value: Value, depth: u32) -> Result<Meaning, Obstacle> {
        if let Some(&known) = self.meanings.get(&value) {
            return known;
        }
        let meaning = if depth < DEEPEST { self.find_meaning(value, depth + 1) } else { Err(Obstacle::Unnamed) };
        self.meanings.insert(value, meaning);
        meaning
    }

    fn find_meaning(&mut self, value: Value, depth: u32) -> Result<Meaning, Obstacle> {
        let (function, op) = (self.function, self.function.op(value));
        let is_region = |value| matches!(function.op(value), Op::Load { place: Place { alias: REGION, .. }, .. });
        match *op {
            Op::Load { place, .. } => return self.load(value, place, depth),
            // What C passes has bounds, and no lanes read ahead.
            Op::Compare { op: CompareOp::Below, left, right }
                if is_region(left) && function.as_int(right) == Some(UNBOUNDED_LENGTH) =>
            {
                return Ok(Meaning::Constant(1));
            }
            Op::Constant(_) | Op::Unary { .. } | Op::Binary { .. } | Op::Compare { .. } | Op::Copy { .. } => {}
            Op::Select { .. } | Op::NumberToFloat { .. } | Op::LoopMore { .. } => {}
            _ => return Err(Obstacle::Unnamed),
        }
        let mut constants = HashMap::new();
        for operand in operands(op) {
            if let Meaning::Constant(bits) = self.meaning(operand, depth)? {
                constants.insert(operand, bits);
            }
        }
        let folded = op.evaluate(function.ty(value), |operand| constants.get(&operand).copied());
        Ok(folded.map_or(Meaning::Computed, Meaning::Constant))
    }

    fn load(&mut self, value: Value, place: Place, depth: u32) -> Result<Meaning, Obstacle> {
        let origin = self.function[value].origin & !HOISTED;
        if place.alias == Alias::Native {
            // What was read before the loop may have been overwritten since.
            self.is_inside(origin).then_some(()).ok_or(Obstacle::Unnamed)?;
            return self.meaning(place.address, depth).map(|_| Meaning::Computed);
        } else if place.alias == REGION {
            let aspect = match place.offset as usize {
                offset if offset == offset_of!(Region, count) => Aspect::Length,
                offset if offset == offset_of!(Region, start) => Aspect::Start,
                offset if offset == offset_of!(Region, len) => Aspect::Size,
                _ => return Ok(Meaning::Constant((Region::READ | Region::WRITE).into())),
            };
            return Ok(Meaning::Input((self.owner(place.address, depth).ok_or(Obstacle::Unnamed)?, aspect), 0));
        }
        let word = HeldWord::of(place.alias).ok_or(Obstacle::Runtime)?;
        let holder = self.holder_of_load(origin, word);
        match self.holders[holder].sort {
            _ if word.is_tag => Ok(self.tag_of(holder)),
            Sort::Other(_) | Sort::Bool => Err(Obstacle::Runtime),
            _ => Ok(Meaning::Input((holder, Aspect::Value), 0)),
        }
    }

    /// The holder whose region lies at `address`.
    fn owner(&mut self, address: Value, depth: u32) -> Option<usize> {
        let deeper = match *self.function.op(address) {
            Op::Load { place, .. } if !self.owners.contains_key(&address) => {
                let word = HeldWord::of(place.alias)?;
                Some(self.holder_of_load(self.function[address].origin & !HOISTED, word))
            }
            Op::Binary { left, right, .. } if depth < DEEPEST && self.function.is_constant(right) => {
                self.owner(left, depth + 1)
            }
            // One operand is the table of regions.
            Op::Binary { op: BinaryOp::Add, left, right } if depth < DEEPEST => {
                [left, right].into_iter().find_map(|operand| self.owner(operand, depth + DEEPEST / 8))
            }
            _ => None,
        };
        deeper.or(self.owners.get(&address).copied())
    }

    fn holder_of_load(&mut self, origin: u32, word: HeldWord) -> usize {
        if let Some(&holder) = self.loaded.get(&(origin, word.class)) {
            return holder;
        }
        let is_payload = |&value: &Value| match *self.built.op(value) {
            Op::Load { place, .. } if self.built[value].origin == origin => {
                HeldWord::of(place.alias).is_some_and(|other| other.class == word.class && !other.is_tag)
            }
            _ => false,
        };
        let mut payloads: Vec<Value> = (0..self.built.value_count()).map(Value::new).filter(is_payload).collect();
        // A field's value is checked after the ways to find it have joined.
        for block in self.built.blocks() {
            for edge in self.built[block].terminator.edges() {
                let passed = edge.args.iter().position(|argument| payloads.contains(argument));
                payloads.extend(passed.and_then(|position| self.built[edge.block].params.get(position)));
            }
        }
        let (name, about) = describe_load(&self.layout.origins[origin as usize], word);
        self.holders.push(Holder { name, about, sort: self.layout.names.sort(&payloads), is_range: false });
        self.loaded.insert((origin, word.class), self.holders.len() - 1);
        self.holders.len() - 1
    }

    pub fn needs(&mut self, value: Value) -> Result<Needs, Obstacle> {
        let (mut needs, mut seen, mut pending) = (Needs::default(), BTreeSet::new(), vec![value]);
        needs.is_false = matches!(self.meaning(value, 0)?, Meaning::Constant(0));
        while let Some(value) = pending.pop() {
            match self.meaning(value, 0)? {
                Meaning::Input(input, _) => _ = needs.inputs.insert(input),
                Meaning::BoolTag(holder) => _ = needs.inputs.insert((holder, Aspect::Value)),
                Meaning::Computed if seen.insert(value) => {
                    needs.reads_memory |= matches!(self.function.op(value), Op::Load { .. });
                    pending.extend(operands(self.function.op(value)));
                }
                _ => {}
            }
        }
        Ok(needs)
    }
}

#[derive(Default)]
pub struct Needs {
    pub inputs: BTreeSet<Input>,
    pub reads_memory: bool,
    /// It is a condition that never holds for inputs of these types.
    pub is_false: bool,
}

/// The operands that are there at run time.
fn operands(op: &Op) -> Vec<Value> {
    let mut operands = Vec::new();
    match *op {
        Op::Load { place, .. } => operands.push(place.address),
        _ => op.for_each_operand(|operand| operands.push(operand)),
    }
    operands
}

/// A name for the upvalue, field or element that a node reads, and what it is in words.
fn describe_load(origin: &Origin, word: HeldWord) -> (String, String) {
    use nodes::Op::{GetCaptured, GetMember, GetUpvalue, SetMember};
    let proto = &origin.proto;
    let (role, name) = match origin.node().op {
        GetUpvalue { index, .. }
        | GetMember { owner: Owner::Upvalue(index), .. }
        | SetMember { owner: Owner::Upvalue(index), .. }
            if word.is_upvalue =>
        {
            ("upvalue", naming::upvalue(proto, index).map(|name| name.text.into_owned()))
        }
        GetCaptured { local, .. } => {
            let name = naming::local(proto, origin.node, local.index());
            ("local", name.map(|name| String::from_utf8_lossy(name).into_owned()))
        }
        GetMember { name, .. } => ("field or global", Some(name.to_string())),
        _ => ("element", None),
    };
    let name = name.unwrap_or(role.into());
    let about = format!("the {role} `{}` that line {} reads", name.escape_debug(), origin.line());
    (name, about)
}

/// Builds the nodes of values whose needs are known.
pub struct Setup<'a, 'b> {
    pub inputs: &'b Inputs<'a>,
    pub builder: KernelBuilder,
    /// The node of each input, and its type.
    pub parameters: HashMap<Input, (Id, Type)>,
    pub nodes: HashMap<Value, Id>,
}

impl Setup<'_, '_> {
    pub fn node(&mut self, value: Value) -> Id {
        if let Some(&id) = self.nodes.get(&value) {
            return id;
        }
        let ty = self.inputs.function.ty(value);
        let id = match self.inputs.meanings[&value] {
            Ok(Meaning::Constant(bits)) => self.builder.constant(ty, bits),
            Ok(Meaning::Input(input, offset)) => match (self.parameters[&input], ty) {
                ((id, Type::F64), Type::I64) => self.builder.unary(UnaryOp::FloatToBits, id),
                ((id, Type::I64), Type::F64) => self.builder.unary(UnaryOp::BitsToFloat, id),
                ((id, _), _) if offset == 0 => id,
                ((id, _), _) => self.plus(id, offset),
            },
            Ok(Meaning::BoolTag(holder)) => {
                let truth = self.builder.unary(UnaryOp::BoolToInt, self.parameters[&(holder, Aspect::Value)].0);
                self.plus(truth, Sort::Bool.tag() as i64)
            }
            _ => self.compute(self.inputs.function.op(value)),
        };
        self.nodes.insert(value, id);
        id
    }

    pub fn plus(&mut self, id: Id, amount: i64) -> Id {
        let amount = self.builder.int(amount);
        self.builder.binary(BinaryOp::Add, id, amount)
    }

    fn compute(&mut self, op: &Op) -> Id {
        let ids: Vec<Id> = operands(op).into_iter().map(|operand| self.node(operand)).collect();
        match *op {
            Op::Unary { op, .. } => self.builder.unary(op, ids[0]),
            Op::Binary { op, .. } => self.builder.binary(op, ids[0], ids[1]),
            Op::Compare { op, .. } => self.builder.compare(op, ids[0], ids[1]),
            Op::LoopMore { .. } => self.builder.compare(CompareOp::Ne, ids[0], ids[1]),
            Op::Select { .. } => self.builder.select(ids[0], ids[1], ids[2]),
            Op::NumberToFloat { .. } => self.builder.number_to_float(ids[0], ids[1]),
            Op::Load { place: Place { kind, offset, .. }, .. } => {
                let always = self.builder.constant(Type::Bool, 1);
                self.builder.load(Access { kind, address: ids[0], offset }, always)
            }
            _ => ids[0],
        }
    }
}
