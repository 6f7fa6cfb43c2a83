//! Seeded random kernels with their inputs, for testing a back end against [`Kernel::evaluate`].
//!
//! No result depends on an unspecified value or on a NaN's bits. The arrays that are read lie at the two ends of the
//! memory, so a test can fence it and catch a read beyond them.

use super::{Access, Carried, Id, Kernel, KernelBuilder, Reduction, Rule};
use crate::ir::MemoryKind::{self, *};
use crate::ir::{BinaryOp, CompareOp, Interval, Type, UnaryOp};

pub const MEMORY_BYTES: usize = 1 << 16;

/// Every case can run this many iterations, which is a whole number of any back end's strips.
pub const ITERATIONS: i64 = 128;

pub const KINDS: [MemoryKind; 9] = [I8, U8, I16, U16, I32, U32, I64, F32, F64];

const INTEGERS: [i64; 16] =
    [0, 1, -1, 2, 7, 15, 127, 255, 256, -129, 0x7fff, 0xffff, 0x7fff_ffff, 0xffff_ffff, i64::MIN, i64::MAX];

const FLOATS: [f64; 12] = [0.0, -0.0, 1.0, -1.5, 0.1, 3e9, -4.7e15, 9e18, 1e300, 5e-324, f64::INFINITY, f64::NAN];

/// The SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    pub fn below(&mut self, limit: usize) -> usize {
        (self.bits() % limit as u64) as usize
    }

    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn integer(&mut self) -> i64 {
        if self.one_in(3) { self.pick(&INTEGERS) } else { self.bits() as i64 >> self.below(64) }
    }

    pub fn float(&mut self) -> f64 {
        if self.one_in(4) { self.pick(&FLOATS) } else { (self.bits() as i32) as f64 / 65536.0 }
    }

    /// The bytes of a number of this kind, often an extreme one.
    pub fn element(&mut self, kind: MemoryKind) -> Vec<u8> {
        let bits = match kind {
            F32 => (self.float() as f32).to_bits().into(),
            F64 => self.float().to_bits(),
            _ => self.integer() as u64,
        };
        bits.to_le_bytes()[..kind.size() as usize].to_vec()
    }
}

pub struct Case {
    pub kernel: Kernel,
    pub arguments: Vec<u64>,
    /// For each argument, a range that it lies in.
    pub assumed: Vec<Interval>,
    pub state: Vec<u64>,
    pub memory: Vec<u8>,
}

struct Generator {
    random: Random,
    builder: KernelBuilder,
    base: u64,
    case: Case,
    /// The nodes in scope, by type.
    pool: [Vec<Id>; 3],
    /// The kinds that this case's members have.
    kinds: Vec<MemoryKind>,
}

impl Case {
    /// The memory will lie at the address `base`.
    pub fn new(seed: u64, base: u64) -> Self {
        let mut random = Random(seed);
        let memory = (0..MEMORY_BYTES / 8).flat_map(|_| random.bits().to_le_bytes()).collect();
        let kinds = KINDS[..random.pick(&[2, 4, 6, 9, 9])].to_vec();
        let case = Self { kernel: Kernel::default(), arguments: vec![], assumed: vec![], state: vec![], memory };
        let mut generator =
            Generator { random, builder: KernelBuilder::default(), base, case, pool: Default::default(), kinds };
        generator.kernel();
        Self { kernel: generator.builder.finish(), ..generator.case }
    }
}

impl Generator {
    fn add(&mut self, ty: Type, id: Id) -> Id {
        self.pool[ty as usize].push(id);
        id
    }

    /// Favours recent nodes, which makes long chains.
    fn any(&mut self, ty: Type) -> Id {
        let nodes = &self.pool[ty as usize];
        let recent = if self.random.one_in(2) { nodes.len().saturating_sub(3) } else { 0 };
        match ty {
            Type::I64 if self.random.one_in(6) => self.builder.int(self.random.pick(&INTEGERS)),
            _ => self.random.pick(&nodes[recent..]),
        }
    }

    fn always(&mut self) -> Id {
        self.builder.constant(Type::Bool, 1)
    }

    fn sometimes(&mut self) -> Id {
        if self.random.one_in(2) { self.any(Type::Bool) } else { self.always() }
    }

    fn argument(&mut self, ty: Type, bits: u64, assumed: Interval) -> Id {
        self.case.arguments.push(bits);
        self.case.assumed.push(assumed);
        self.builder.parameter(ty)
    }

    fn address(&mut self, offset: usize) -> Id {
        self.argument(Type::I64, self.base + offset as u64, Interval::FULL)
    }

    fn with(&mut self, op: BinaryOp, left: Id, right: i64) -> Id {
        let right = self.builder.int(right);
        self.builder.binary(op, left, right)
    }

    /// Replaces a NaN, whose bits may differ between back ends.
    fn definite(&mut self, ty: Type) -> Id {
        let value = self.any(ty);
        if ty != Type::F64 {
            return value;
        }
        let is_number = self.builder.compare(CompareOp::FEq, value, value);
        let marker = self.builder.constant(ty, 0.25f64.to_bits());
        self.builder.select(is_number, value, marker)
    }

    /// The members of an array of records that starts at `start`, or ends at the end of the memory.
    fn array(&mut self, start: Option<usize>) -> Vec<Access> {
        let (mut members, mut end) = (Vec::new(), 0);
        let (same, packed) = (self.random.one_in(2).then(|| self.random.pick(&self.kinds)), self.random.one_in(2));
        for index in 0..self.random.pick(&[1, 1, 2, 3, 4, 7]) {
            let kind = same.unwrap_or_else(|| self.random.pick(&self.kinds));
            end += if index > 0 && self.random.one_in(5) { self.random.below(6) } else { 0 };
            end = if packed { end } else { end.next_multiple_of(kind.size() as usize) };
            members.push((kind, end));
            end += kind.size() as usize;
        }
        let size = end + self.random.pick(&[0, 0, 0, 0, 1, 2, 4, 20]);
        let last = (ITERATIONS as usize - 1) * size;
        let start = start.unwrap_or(MEMORY_BYTES - last - end);
        for (record, &(kind, offset)) in (0..=last).step_by(size).flat_map(|at| members.iter().map(move |it| (at, it)))
        {
            let bytes = self.random.element(kind);
            self.case.memory[start + record + offset..][..bytes.len()].copy_from_slice(&bytes);
        }
        let (first, stride) = if self.random.one_in(8) { (last, -(size as i64)) } else { (0, size as i64) };
        let base = self.address(start + first);
        let address = self.builder.linear(base, stride);
        members.into_iter().map(|(kind, offset)| Access { kind, address, offset: offset as i32 }).collect()
    }

    fn load(&mut self, access: Access, when: Id) {
        let (ty, loaded) = (access.kind.ty(), self.builder.load(access, when));
        let otherwise = self.any(ty);
        let value = if when == self.always() { loaded } else { self.builder.select(when, loaded, otherwise) };
        self.add(ty, value);
    }

    fn kernel(&mut self) {
        let assumed =
            self.random.pick(&[Interval::new(0, 256), Interval::signed(16), Interval::signed(31), Interval::FULL]);
        let bits = [
            self.random.integer().clamp(assumed.low, assumed.high) as u64,
            self.random.float().to_bits(),
            self.random.bits() & 1,
        ];
        for (ty, bits) in [Type::I64, Type::F64, Type::Bool].into_iter().zip(bits) {
            let argument = self.argument(ty, bits, assumed);
            self.add(ty, argument);
        }
        let iteration = self.builder.iteration();
        self.add(Type::I64, iteration);
        let mut members = [self.array(Some(0)), self.array(None)].concat();
        if self.random.one_in(2) {
            members.retain(|_| !self.random.one_in(3));
        }
        let (always, conditional) = (self.always(), self.random.pick(&[0, 0, 1]).min(members.len()));
        members[conditional..].iter().for_each(|&access| self.load(access, always));
        self.statements(&members[..conditional], 0);

        let when = self.sometimes();
        for access in self.array(Some(MEMORY_BYTES / 2)) {
            let value = self.definite(access.kind.ty());
            let when = if self.random.one_in(8) { self.sometimes() } else { when };
            if !self.random.one_in(8) {
                self.builder.store(access, value, when);
            }
        }
        for _ in 0..self.random.below(3) {
            self.reduction();
        }
    }

    fn statements(&mut self, members: &[Access], depth: usize) {
        let has_floats = self.kinds.contains(&F64);
        for _ in 0..self.random.pick(&[2, 6, 12, 30]) / (depth + 1) {
            match self.random.below(100) {
                0..50 => self.integer_operation(),
                50..66 => self.condition(),
                66..68 if depth < 2 => self.long_branch(),
                68..90 if has_floats => self.float_operation(),
                90..93 => self.lookup(),
                93..96 if !members.is_empty() => {
                    let (access, when) = (self.random.pick(members), self.sometimes());
                    self.load(access, when);
                }
                96..99 if depth < 2 => self.inner_loop(members, depth),
                99 => {
                    let (value, rare) = (self.any(Type::I64), self.builder.int(77));
                    let low = self.with(BinaryOp::And, value, 127);
                    let when = self.builder.compare(CompareOp::Eq, low, rare);
                    self.builder.fail(when);
                }
                _ => {}
            }
        }
    }

    /// An operation whose operand and result have type `ty`.
    fn pick_unary(&mut self, ty: Type) -> UnaryOp {
        let has_type = |op: &UnaryOp| op.signature().unwrap_or((Type::I64, Type::I64)) == (ty, ty);
        self.random.pick(&UnaryOp::ALL.iter().copied().filter(has_type).collect::<Vec<_>>())
    }

    fn integer_operation(&mut self) {
        use {BinaryOp::*, UnaryOp::*};
        let (left, right, condition) = (self.any(Type::I64), self.any(Type::I64), self.any(Type::Bool));
        let result = match self.random.below(20) {
            0..3 => {
                let op = self.pick_unary(Type::I64);
                self.builder.unary(op, left)
            }
            3..7 => {
                let (op, count) =
                    (self.random.pick(&[Shl, Shr, Sar]), self.random.pick(&[1, 4, 8, 8, 15, 16, 28, 32, 63]));
                self.with(op, left, count)
            }
            7 => {
                let (op, mask) = (self.random.pick(&[Shl, Shr, Sar]), self.random.pick(&[7, 31, -1]));
                let count = self.with(And, right, mask);
                self.builder.binary(op, left, count)
            }
            8 => {
                let bits = self.random.pick(&[1, 1, 14, 14, 40, 64]);
                let [left, right] = [left, right].map(|side| self.with(Sar, side, 64 - bits));
                let divisor = self.with(Or, right, 1);
                self.builder.binary(self.random.pick(&[FloorDiv, FloorMod]), left, divisor)
            }
            9 => self.builder.unary(BoolToInt, condition),
            10..12 => self.builder.select(condition, left, right),
            _ => self.builder.binary(self.random.pick(&[Add, Sub, Mul, Mul, Min, Max, And, Or, Xor]), left, right),
        };
        self.add(Type::I64, result);
    }

    fn float_operation(&mut self) {
        use {BinaryOp::*, UnaryOp::*};
        let (left, right, integer) = (self.any(Type::F64), self.any(Type::F64), self.any(Type::I64));
        let (ty, result) = match self.random.below(12) {
            0..3 => {
                let op = self.pick_unary(Type::F64);
                (Type::F64, self.builder.unary(op, left))
            }
            3..5 => (Type::F64, self.builder.unary(self.random.pick(&[IntToFloat, IntToFloat, BitsToFloat]), integer)),
            5 => {
                let value = self.definite(Type::F64);
                (Type::I64, self.builder.unary(FloatToBits, value))
            }
            6 => {
                let (size, limit) =
                    (self.builder.unary(FAbs, left), self.builder.constant(Type::F64, 9.1e18f64.to_bits()));
                let (fits, whole) =
                    (self.builder.compare(CompareOp::FLt, size, limit), self.builder.unary(FloatToInt, left));
                (Type::I64, self.builder.select(fits, whole, integer))
            }
            7 => {
                let (a, b) = self.random.pick(&[(left, right), (right, left)]);
                let condition = self.builder.compare(self.random.pick(&[CompareOp::FLt, CompareOp::FLe]), a, b);
                (Type::F64, self.builder.select(condition, left, right))
            }
            _ => (Type::F64, self.builder.binary(self.random.pick(&[FAdd, FSub, FMul, FDiv]), left, right)),
        };
        self.add(ty, result);
    }

    fn condition(&mut self) {
        use CompareOp::*;
        let [a, b, c] = [(); 3].map(|_| self.any(Type::Bool));
        let result = match self.random.below(10) {
            0 => self.builder.unary(UnaryOp::Not, a),
            1 => self.builder.select(a, b, c),
            2..4 => self.builder.binary(self.random.pick(&[BinaryOp::And, BinaryOp::Or, BinaryOp::Xor]), a, b),
            choice => {
                let (ty, ops) = match choice {
                    4 | 5 if self.kinds.contains(&F64) => (Type::F64, &[FEq, FNe, FLt, FLe][..]),
                    _ => (Type::I64, &[Eq, Ne, Lt, Le, Below, BelowEq][..]),
                };
                let (left, right) = (self.any(ty), self.any(ty));
                self.builder.compare(self.random.pick(ops), left, right)
            }
        };
        self.add(Type::Bool, result);
    }

    /// Much work whose results are seldom chosen.
    fn long_branch(&mut self) {
        let (value, rare, outer) = (self.any(Type::I64), self.builder.int(3), self.pool.clone());
        let low = self.with(BinaryOp::And, value, 15);
        let condition = self.builder.compare(self.random.pick(&[CompareOp::Eq, CompareOp::Ne]), low, rare);
        let mut total = value;
        for _ in 0..15 {
            self.integer_operation();
            let term = self.any(Type::I64);
            total = self.builder.binary(BinaryOp::Xor, total, term);
        }
        self.pool = outer;
        let (first, second) = self.random.pick(&[(total, value), (value, total)]);
        let chosen = self.builder.select(condition, first, second);
        self.add(Type::I64, chosen);
    }

    /// Reads a table at a computed index. Where the load is off, the index may be wild.
    fn lookup(&mut self) {
        let (index, when, table) = (self.any(Type::I64), self.sometimes(), self.address(MEMORY_BYTES / 4));
        let inside = self.with(BinaryOp::And, index, 1023);
        let index = self.builder.select(when, inside, index);
        let address = self.builder.binary(BinaryOp::Add, table, index);
        let kind = self.random.pick(&self.kinds);
        self.load(Access { kind, address, offset: 3 }, when);
    }

    fn inner_loop(&mut self, members: &[Access], depth: usize) {
        let (enter, limit, zero) = (self.sometimes(), self.any(Type::I64), self.builder.int(0));
        let limit = self.with(BinaryOp::And, limit, 7);
        let types = [Type::I64, Type::F64, Type::Bool];
        let (initial, outer) = (types.map(|ty| self.any(ty)), self.pool.clone());
        self.builder.open_loop();
        let [ids @ .., counter] = [Type::I64, Type::F64, Type::Bool, Type::I64].map(|ty| {
            let id = self.builder.carried(ty);
            self.add(ty, id)
        });
        self.statements(members, depth + 1);
        let next = self.with(BinaryOp::Add, counter, 1);
        let (more, willing) = (self.builder.compare(CompareOp::Lt, counter, limit), self.sometimes());
        let repeat = self.builder.binary(BinaryOp::And, more, willing);
        let mut carried = vec![Carried { id: counter, initial: zero, next, last: Some(limit) }];
        for ((id, initial), ty) in ids.into_iter().zip(initial).zip(types) {
            carried.push(Carried { id, initial, next: self.any(ty), last: None });
        }
        let values = types.map(|ty| self.any(ty));
        let results = self.builder.close_loop(enter, carried, repeat, &values);
        self.pool = outer;
        for ((result, initial), ty) in results.into_iter().zip(initial).zip(types) {
            let value = self.builder.select(enter, result, initial);
            self.add(ty, value);
        }
    }

    fn reduction(&mut self) {
        use {BinaryOp::*, CompareOp::*};
        let (integer, when) = (self.any(Type::I64), self.sometimes());
        if self.random.one_in(2) {
            self.case.state.push(self.random.integer() as u64);
            let op = self.random.pick(&[Add, Add, Add, And, Or, Xor, Min, Max]);
            return self.builder.reduce(Reduction::Fold { op, value: integer });
        }
        let op = self.random.pick(&[Some(Lt), Some(Le), Some(FLt), Some(FLe), None]);
        let rule = op.map(|op| Rule { op, is_minimum: self.random.one_in(2) });
        let (key, best) = match op {
            Some(FLt | FLe) => (self.any(Type::F64), self.random.float().to_bits()),
            _ => (self.any(Type::I64), self.random.integer() as u64),
        };
        self.case.state.extend([best, 5, 0]);
        self.builder.reduce(Reduction::Pick { when, rule, values: vec![key, integer] });
    }
}
