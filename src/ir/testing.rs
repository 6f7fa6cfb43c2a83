//! For tests: an evaluator that says what a function means, and a generator of random functions.
//!
//! A generated function takes no `vm`. Its `base` is a buffer of [`WORDS`] words, and its third argument is any
//! integer. The buffer's first words are an array's length and a poll word, the array follows, and then come fields.

use super::BinaryOp::*;
use super::*;

pub const WORDS: usize = 32;
const ARRAY: i32 = 16;
const ARRAY_WORDS: u64 = 14;
const FIELDS: i32 = 128;

pub const INTEGERS: [i64; 24] = [
    0,
    1,
    -1,
    2,
    3,
    7,
    -7,
    8,
    10,
    24,
    32,
    63,
    64,
    255,
    1000,
    -1000,
    0xffff,
    0x7fff_ffff,
    0xffff_ffff,
    1 << 32,
    0x1234_5678_9abc_def1,
    i64::MAX - 1,
    i64::MAX,
    i64::MIN,
];
pub const FLOATS: [f64; 16] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    2.0,
    0.5,
    -0.5,
    0.1,
    2.5,
    -2.5,
    4503599627370497.0,
    -1e18,
    1e300,
    5e-324,
    f64::INFINITY,
    f64::NAN,
];

/// How a run ended.
#[derive(Clone, PartialEq, Debug)]
pub enum Outcome {
    Returned(u64),
    Exited { id: u32, origin: u32, values: Vec<u64> },
}

/// The target of every generated call: it changes the first field, and returns a mix of its arguments.
pub extern "C" fn helper(buffer: &mut [u64; WORDS], value: u64) -> u64 {
    let field = &mut buffer[FIELDS as usize / 8];
    *field = field.wrapping_add(value);
    *field ^ 5
}

/// Runs `function` without optimizing or compiling it. Panics on an access outside the buffer.
pub fn evaluate(function: &Function, buffer: &mut [u64; WORDS], argument: u64) -> Outcome {
    let base = buffer.as_ptr() as u64;
    let mut values: Vec<u64> =
        (0..function.value_count()).map(|at| function.as_bits(Value::new(at)).unwrap_or(0)).collect();
    let (mut block, mut args) = (Function::ENTRY, vec![0, base, argument]);
    let exited = |exit: Exit, origin, values: &[u64]| {
        let values = function[exit].values.iter().map(|value| values[value.index()]).collect();
        Outcome::Exited { id: function[exit].id, origin, values }
    };
    loop {
        function[block].params.iter().zip(args).for_each(|(param, arg)| values[param.index()] = arg);
        for &inst in &function[block].insts {
            let get = |value: Value| values[value.index()];
            let bytes = |address: Value, offset: i32, size: u32| {
                let start = get(address).wrapping_sub(base).wrapping_add_signed(offset.into()) as usize;
                start..start + size as usize
            };
            values[inst.index()] = match *function.op(inst) {
                Op::Load { place, .. } => {
                    let range = bytes(place.address, place.offset, place.kind.size());
                    let raw = range.rev().fold(0, |raw, at| raw << 8 | buffer[at / 8] >> (at % 8 * 8) & 0xff);
                    let spare = 64 - place.kind.size() * 8;
                    match place.kind {
                        MemoryKind::F32 => f64::from(f32::from_bits(raw as u32)).to_bits(),
                        kind if kind.is_signed() => ((raw << spare) as i64 >> spare) as u64,
                        _ => raw,
                    }
                }
                Op::Store { place, value } => {
                    let single = u64::from((f64::from_bits(get(value)) as f32).to_bits());
                    let raw = if place.kind == MemoryKind::F32 { single } else { get(value) };
                    for (at, byte) in bytes(place.address, place.offset, place.kind.size()).zip(raw.to_le_bytes()) {
                        buffer[at / 8] = buffer[at / 8] & !(0xff << (at % 8 * 8)) | u64::from(byte) << (at % 8 * 8);
                    }
                    0
                }
                Op::Guard { condition, exit } if get(condition) == 0 => {
                    return exited(exit, function[inst].origin, &values);
                }
                Op::Poll { address, offset, exit } if buffer[bytes(address, offset, 8).start / 8] != 0 => {
                    return exited(exit, function[inst].origin, &values);
                }
                Op::Call(ref call) => helper(buffer, get(call.args[1])),
                Op::ColdCall(ref call) if get(call.condition) != 0 => helper(buffer, get(call.args[1])),
                Op::ColdCall(ref call) => call.otherwise.map_or(0, get),
                ref op => op.evaluate(function.ty(inst), |operand| Some(get(operand))).unwrap_or(0),
            };
        }
        let get = |value: &Value| values[value.index()];
        let edge = match &function[block].terminator {
            Terminator::Unfinished => panic!("reached an unfinished block"),
            Terminator::Jump(edge) => edge,
            Terminator::Branch { condition, if_true, if_false, .. } => {
                if get(condition) != 0 {
                    if_true
                } else {
                    if_false
                }
            }
            Terminator::Switch { value, cases, default } => {
                cases.iter().find(|case| case.0 as u64 == get(value)).map_or(default, |case| &case.1)
            }
            Terminator::Return(value) => return Outcome::Returned(get(value)),
            Terminator::Exit(exit) => return exited(*exit, function[block].origin, &values),
        };
        (block, args) = (edge.block, edge.args.iter().map(get).collect());
    }
}

pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// A buffer and an argument.
    pub fn input(&mut self) -> ([u64; WORDS], u64) {
        let mut word = || if self.below(3) == 0 { self.pick(&INTEGERS) as u64 } else { self.below(12) as u64 };
        let (mut buffer, argument) = (std::array::from_fn(|_| word()), word());
        buffer[..2].copy_from_slice(&[ARRAY_WORDS - self.below(3) as u64 * 4, 0]);
        (buffer, argument)
    }
}

/// Builds structured code over a few variables, as a graph builder would.
struct Generator {
    b: Builder,
    random: Random,
    variables: Vec<Value>,
    /// Loop indices in scope.
    indices: Vec<Value>,
    /// The block after each enclosing loop.
    breaks: Vec<Block>,
    simplify: bool,
}

/// The same function for the same seed, apart from whether the builder may `simplify` its arithmetic.
pub fn generate(seed: u64, simplify: bool) -> Function {
    let mut b = Builder::new();
    let argument = b.entry_params()[2];
    let variables = vec![argument, b.int(0), b.int(3), b.float(1.5), b.float(0.0), b.bool(true)];
    let mut generator = Generator { b, random: Random(seed), variables, indices: vec![], breaks: vec![], simplify };
    (0..6).for_each(|_| generator.statement(3));
    let exit = generator.exit();
    generator.b.exit(exit);
    generator.b.finish()
}

impl Generator {
    fn emit(&mut self, op: Op) -> Value {
        if self.simplify { self.b.emit(op) } else { self.b.append(op) }
    }

    fn binary(&mut self, op: BinaryOp, left: Value, right: i64) -> Value {
        let right = self.b.int(right);
        self.emit(Op::Binary { op, left, right })
    }

    /// Replaces a NaN, whose bits may differ between tiers, before they become visible.
    fn visible(&mut self, value: Value) -> Value {
        if self.b.ty(value) != Type::F64 {
            return value;
        }
        let (condition, if_false) = (self.b.feq(value, value), self.b.float(7.0));
        self.emit(Op::Select { condition, if_true: value, if_false })
    }

    fn exit(&mut self) -> Exit {
        let values = self.variables.clone().into_iter().map(|value| self.visible(value)).collect();
        let id = self.random.below(1000) as u32;
        self.b.create_exit(id, values)
    }

    fn place(&mut self, ty: Type) -> (Place, Value) {
        use MemoryKind::*;
        let base = self.b.entry_params()[1];
        let kinds: &[_] = if ty == Type::F64 { &[F32, F64] } else { &[I8, U8, I16, U16, I32, U32, I64, I64] };
        let (kind, always) = (self.random.pick(kinds), self.b.always());
        if self.random.below(3) > 0 {
            let (offset, class) = (self.random.pick(&[0, 0, 4, 8, 8, 11, 16]), self.random.below(2) as u16);
            let offset = FIELDS + i32::from(class) * 32 + offset;
            return (Place::new(kind, base, offset, Alias::Class(class)), always);
        }
        let index = match (self.indices.last().copied(), self.random.below(8)) {
            (Some(index), choice @ 1..) => {
                let scaled = self.binary(Mul, index, [1, 1, 1, 1, 2, -1, 1 << 62][choice - 1]);
                let addend = self.random.pick(&[0, 0, 1, 5]);
                self.binary(Add, scaled, addend)
            }
            (_, choice) => {
                let any = self.expression(Type::I64, 1);
                self.binary([And, FloorMod, And, Min][choice % 4], any, 7)
            }
        };
        let stated = self.b.load(I64, base, 0, Alias::Immutable, always);
        let length = if self.random.below(3) == 0 { self.b.int(6) } else { stated };
        let (inside, exit) = (self.b.below(index, length), self.exit());
        let (proof, scaled) = (self.b.guard(inside, exit), self.binary(Mul, index, 8));
        (Place::new(kind, self.b.add(base, scaled), ARRAY, Alias::Native), proof)
    }

    fn leaf(&mut self, ty: Type) -> Value {
        let known = self.variables.iter().chain(&self.indices).copied();
        let known: Vec<_> = known.filter(|&value| self.b.ty(value) == ty).collect();
        match (ty, self.random.below(3)) {
            (Type::I64, 0) => self.b.int(self.random.pick(&INTEGERS)),
            (Type::F64, 0) => self.b.float(self.random.pick(&FLOATS)),
            _ => self.random.pick(&known),
        }
    }

    fn expression(&mut self, ty: Type, depth: u32) -> Value {
        use Type::*;
        let Some(depth) = depth.checked_sub(1) else { return self.leaf(ty) };
        let op = match (ty, self.random.below(10)) {
            (_, 0) => return self.leaf(ty),
            (_, 1) => {
                let [condition, if_true, if_false] = [Bool, ty, ty].map(|ty| self.expression(ty, depth));
                Op::Select { condition, if_true, if_false }
            }
            (_, 2 | 3) => {
                let fits = |op: &UnaryOp| op.signature().map_or(ty != F64, |signature| signature.1 == ty);
                let choices: Vec<_> =
                    UnaryOp::ALL.iter().copied().filter(fits).filter(|&op| op != UnaryOp::FloatToInt).collect();
                let op = self.random.pick(&choices);
                let value = self.expression(op.signature().map_or(ty, |signature| signature.0), depth);
                Op::Unary { op, value: self.visible(value) }
            }
            (Bool, 4) => {
                let (left, right) = (self.expression(ty, depth), self.expression(ty, depth));
                Op::Binary { op: self.random.pick(&[And, Or, Xor]), left, right }
            }
            (Bool, _) => {
                let op = self.random.pick(CompareOp::ALL);
                let ty = if op.is_float() { F64 } else { I64 };
                Op::Compare { op, left: self.expression(ty, depth), right: self.leaf(ty) }
            }
            (_, 4 | 5) => {
                let (place, proof) = self.place(ty);
                Op::Load { place, proof }
            }
            (F64, 6) => Op::NumberToFloat { is_int: self.leaf(Bool), payload: self.leaf(I64) },
            _ => {
                let choices: Vec<_> = BinaryOp::ALL.iter().copied().filter(|op| op.is_float() == (ty == F64)).collect();
                let op = self.random.pick(&choices);
                let (left, right) = (self.expression(ty, depth), self.expression(ty, depth / 2));
                let right = if matches!(op, FloorDiv | FloorMod) { self.binary(Or, right, 2) } else { right };
                Op::Binary { op, left, right }
            }
        };
        self.emit(op)
    }

    fn merge_block(&mut self) -> Block {
        let block = self.b.create_block();
        for variable in self.variables.clone() {
            let ty = self.b.ty(variable);
            self.b.add_param(block, ty);
        }
        block
    }

    fn enter(&mut self, block: Block) {
        self.b.switch_to(block);
        self.variables = self.b[block].params[..self.variables.len()].to_vec();
    }

    fn statement(&mut self, depth: u32) {
        let (base, target) = (self.b.entry_params()[1], self.b.int(helper as *const () as i64));
        let writes = AliasSet::NONE.with(Alias::Class(0));
        self.b.set_origin(self.random.below(1000) as u32);
        match self.random.below(if depth == 0 { 14 } else { 24 }) {
            0..8 => {
                let at = self.random.below(self.variables.len());
                let depth = self.random.below(4) as u32;
                self.variables[at] = self.expression(self.b.ty(self.variables[at]), depth);
            }
            8..11 => {
                let ty = self.random.pick(&[Type::I64, Type::I64, Type::F64]);
                let (value, (place, _)) = (self.expression(ty, 2), self.place(ty));
                let value = self.visible(value);
                self.emit(Op::Store { place, value });
            }
            11 => {
                // A number whose kind and payload travel apart.
                let is_int = self.random.below(2) == 0;
                let number = self.expression(if is_int { Type::I64 } else { Type::F64 }, 2);
                let number = self.visible(number);
                self.variables[1] = if is_int { number } else { self.b.float_to_bits(number) };
                self.variables[5] = self.b.bool(is_int);
            }
            12 => {
                self.variables[3] =
                    self.emit(Op::NumberToFloat { is_int: self.variables[5], payload: self.variables[1] })
            }
            13 => {
                let (condition, value) = (self.expression(Type::Bool, 1), self.leaf(Type::I64));
                match self.random.below(4) {
                    0 => self.variables[2] = self.b.call(target, &[base, value], Type::I64, Effects::Writes(writes)),
                    1 => self.variables[2] = self.b.value_or_call(condition, value, target, &[base, value], writes),
                    2 => self.b.call_if(condition, target, &[base, value], writes),
                    _ => {
                        let exit = self.exit();
                        self.b.guard(condition, exit);
                    }
                }
            }
            14..21 => self.choice(depth - 1),
            _ => self.repetition(depth - 1),
        }
    }

    fn choice(&mut self, depth: u32) {
        let arms: Vec<_> = (0..self.random.pick(&[2, 2, 2, 2, 2, 2, 3, 9])).map(|_| self.b.create_block()).collect();
        if let [if_true, if_false] = arms[..] {
            let hint = self.random.pick(&[Hint::Unknown, Hint::Unlikely, Hint::Unpredictable, Hint::Unpredictable]);
            let condition = self.expression(Type::Bool, 2);
            self.b.branch(condition, if_true, if_false, hint);
        } else {
            let value = self.leaf(Type::I64);
            self.b.switch(value, (0..).zip(arms[1..].iter().map(|&arm| arm.into())).collect(), arms[0]);
        }
        let (after, before) = (self.merge_block(), self.variables.clone());
        for (position, &arm) in arms.iter().enumerate() {
            self.b.switch_to(arm);
            self.variables.clone_from(&before);
            (0..self.random.below(3)).for_each(|_| self.statement(if arms.len() > 2 { 0 } else { depth }));
            let leaves = self.breaks.last().filter(|_| position > 0 && self.random.below(8) == 0);
            self.b.jump(leaves.copied().unwrap_or(after), &self.variables);
        }
        self.enter(after);
    }

    /// A counted loop, tested at the bottom by `LoopMore` or at the top by a comparison.
    fn repetition(&mut self, depth: u32) {
        let [first, count] = [3, 7].map(|mask| {
            let any = self.leaf(Type::I64);
            self.binary(And, any, mask)
        });
        let (stride, counted) = (self.random.pick(&[1, 1, 1, 2, -1]), self.random.below(3) > 0);
        let (step, span) = (self.b.int(stride), self.binary(Mul, count, stride));
        let last = self.b.add(first, span);
        let (header, after, exit) = (self.merge_block(), self.merge_block(), self.exit());
        let index = self.b.add_param(header, Type::I64);
        self.b.mark_loop_entry(exit, self.random.below(4) > 0);
        self.b.jump(header, &[&self.variables[..], &[first]].concat());
        self.enter(header);
        if !counted {
            let (body, op) = (self.b.create_block(), self.random.pick(&[CompareOp::Lt, CompareOp::Le]));
            let more = if stride > 0 { self.b.compare(op, index, last) } else { self.b.compare(op, last, index) };
            self.b.branch(more, body, Edge::new(after, &self.variables), Hint::Likely);
            self.b.switch_to(body);
        }
        self.indices.push(index);
        self.breaks.push(after);
        (0..=self.random.below(4)).for_each(|_| self.statement(depth));
        self.indices.pop();
        self.breaks.pop();
        let (base, exit) = (self.b.entry_params()[1], self.exit());
        self.b.poll(base, 8, exit);
        let again = Edge::new(header, &[&self.variables[..], &[self.b.add(index, step)]].concat());
        let more = if counted { self.b.loop_more(index, last, step) } else { self.b.bool(true) };
        self.b.branch(more, again, Edge::new(after, &self.variables), Hint::Likely);
        self.enter(after);
    }
}

#[test]
fn simplifying_keeps_the_meaning() {
    for seed in 0..2000 {
        let [plain, simplified] = [false, true].map(|simplify| generate(seed, simplify));
        assert_eq!((plain.verify(), simplified.verify()), (Ok(()), Ok(())), "seed {seed}");
        let mut random = Random(seed);
        for (buffer, argument) in (0..4).map(|_| random.input()) {
            let (mut left, mut right) = (buffer, buffer);
            let outcomes = (evaluate(&plain, &mut left, argument), evaluate(&simplified, &mut right, argument));
            assert_eq!((outcomes.0, left), (outcomes.1, right), "seed {seed}\n{plain}\n{simplified}");
        }
    }
}
