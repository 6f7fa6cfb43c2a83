//! Emits instructions at the end of a block, simplifying each one first.
//!
//! A method that returns a value may return a constant or an older value and emit nothing. Blocks can be made ahead
//! and filled in any order. The builder derefs to its [`Function`], which makes blocks, parameters, exits and constants.

use std::ops::{Deref, DerefMut};

use super::{
    Alias, AliasSet, BinaryOp, Block, Call, ColdCall, CompareOp, Edge, Effects, Exit, Function, Hint, MemoryKind, Op,
    Place, Terminator, Type, UnaryOp, Value,
};

/// How many more bits of fraction an `f64` has than an `f32`, and how much larger its exponent's bias is.
const SINGLE_SHIFT: i64 = 52 - 23;
const SINGLE_BIAS_GAP: u64 = 1023 - 127;

#[derive(Clone)]
pub struct Builder {
    function: Function,
    block: Block,
    origin: u32,
}

impl Deref for Builder {
    type Target = Function;

    fn deref(&self) -> &Function {
        &self.function
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Function {
        &mut self.function
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

macro_rules! shorthands {
    ($emit:ident $operands:tt $kind:ident: $($name:ident = $op:ident),*) => {
        $(shorthands!(@one $emit $operands $name $kind $op);)*
    };
    (@one $emit:ident ($($operand:ident),*) $name:ident $kind:ident $op:ident) => {
        pub fn $name(&mut self, $($operand: Value),*) -> Value {
            self.$emit($kind::$op, $($operand),*)
        }
    };
}

impl Builder {
    /// Starts a function, at its entry block.
    pub fn new() -> Self {
        let mut function = Function::default();
        let entry = function.create_block();
        for _ in 0..3 {
            function.add_param(entry, Type::I64);
        }
        Self::resume(function)
    }

    /// Goes on editing `function`.
    pub fn resume(function: Function) -> Self {
        Self { function, block: Function::ENTRY, origin: 0 }
    }

    pub fn finish(self) -> Function {
        self.function
    }

    /// `vm`, `base` and `argument_count`.
    pub fn entry_params(&self) -> [Value; 3] {
        std::array::from_fn(|index| self[Function::ENTRY].params[index])
    }

    /// The block being filled.
    pub fn block(&self) -> Block {
        self.block
    }

    /// Appends to `block` from now on. If it has a terminator, new instructions go before that.
    pub fn switch_to(&mut self, block: Block) {
        self.block = block;
    }

    pub fn set_cold(&mut self, block: Block) {
        self[block].cold = true;
    }

    pub fn origin(&self) -> u32 {
        self.origin
    }

    /// Gives later instructions this origin.
    pub fn set_origin(&mut self, origin: u32) {
        self.origin = origin;
    }

    /// Appends `op`, or something simpler with the same result.
    pub fn emit(&mut self, op: Op) -> Value {
        self.simplify(&op).unwrap_or_else(|| self.append(op))
    }

    /// Appends `op` as it is.
    pub fn append(&mut self, op: Op) -> Value {
        let value = self.function.create(op, self.origin);
        self.function[self.block].insts.push(value);
        value
    }

    pub fn unary(&mut self, op: UnaryOp, value: Value) -> Value {
        self.emit(Op::Unary { op, value })
    }

    pub fn binary(&mut self, op: BinaryOp, left: Value, right: Value) -> Value {
        self.emit(Op::Binary { op, left, right })
    }

    pub fn compare(&mut self, op: CompareOp, left: Value, right: Value) -> Value {
        self.emit(Op::Compare { op, left, right })
    }

    /// `left op right` for a constant `right`.
    pub fn binary_imm(&mut self, op: BinaryOp, left: Value, right: i64) -> Value {
        let right = self.int(right);
        self.binary(op, left, right)
    }

    /// `left op right` for a constant `right`.
    pub fn compare_imm(&mut self, op: CompareOp, left: Value, right: i64) -> Value {
        let right = self.int(right);
        self.compare(op, left, right)
    }

    shorthands!(unary(value) UnaryOp: neg = Neg, not = Not, abs = Abs, byte_swap = ByteSwap, fneg = FNeg, fabs = FAbs,
        sqrt = Sqrt, floor = Floor, ceil = Ceil, round_to_f32 = RoundToF32, int_to_float = IntToFloat,
        float_to_int = FloatToInt, float_to_bits = FloatToBits, bits_to_float = BitsToFloat, bool_to_int = BoolToInt);
    shorthands!(binary(left, right) BinaryOp: add = Add, sub = Sub, mul = Mul, floor_div = FloorDiv,
        floor_mod = FloorMod, min = Min, max = Max, and = And, or = Or, xor = Xor, shl = Shl, shr = Shr, sar = Sar,
        fadd = FAdd, fsub = FSub, fmul = FMul, fdiv = FDiv);
    shorthands!(compare(left, right) CompareOp: eq = Eq, ne = Ne, lt = Lt, le = Le, below = Below, below_eq = BelowEq,
        feq = FEq, flt = FLt, fle = FLe);

    /// Extends the sign of the low `bits` bits, of which there are 1 to 64.
    pub fn sign_extend(&mut self, value: Value, bits: u32) -> Value {
        match bits {
            8 => self.unary(UnaryOp::SignExtend8, value),
            16 => self.unary(UnaryOp::SignExtend16, value),
            32 => self.unary(UnaryOp::SignExtend32, value),
            _ => {
                let raised = self.binary_imm(BinaryOp::Shl, value, (64 - bits).into());
                self.binary_imm(BinaryOp::Sar, raised, (64 - bits).into())
            }
        }
    }

    /// Keeps the low `bits` bits, of which there are 1 to 64.
    pub fn zero_extend(&mut self, value: Value, bits: u32) -> Value {
        self.binary_imm(BinaryOp::And, value, (u64::MAX >> (64 - bits)) as i64)
    }

    /// What storing `value` as `kind` and loading it again gives.
    pub fn narrow(&mut self, kind: MemoryKind, value: Value) -> Value {
        match kind {
            MemoryKind::F64 => value,
            MemoryKind::F32 => self.round_to_f32(value),
            _ if kind.is_signed() => self.sign_extend(value, kind.size() * 8),
            _ => self.zero_extend(value, kind.size() * 8),
        }
    }

    /// The `f32` whose bits are the low 32 of `bits`, widened. Scaling moves the exponent, and so normalizes too.
    pub fn bits_to_single(&mut self, bits: Value) -> Value {
        let (sign, magnitude) = (self.binary_imm(BinaryOp::And, bits, 1 << 31), self.zero_extend(bits, 31));
        let [sign, fraction] =
            [(sign, 32), (magnitude, SINGLE_SHIFT)].map(|it| self.binary_imm(BinaryOp::Shl, it.0, it.1));
        let placed = self.or(sign, fraction);
        let (tiny, scale) = (self.bits_to_float(placed), self.float(f64::from_bits((1023 + SINGLE_BIAS_GAP) << 52)));
        let (finite, unbounded) = (self.fmul(tiny, scale), self.binary_imm(BinaryOp::Or, placed, 0x7ff << 52));
        let is_finite = self.compare_imm(CompareOp::Lt, magnitude, f32::INFINITY.to_bits().into());
        let unbounded = self.bits_to_float(unbounded);
        self.select(is_finite, finite, unbounded)
    }

    /// The bits of `value` rounded to an `f32`.
    pub fn single_to_bits(&mut self, value: Value) -> Value {
        let (single, scale) = (self.round_to_f32(value), self.float(f64::from_bits((1023 - SINGLE_BIAS_GAP) << 52)));
        let tiny = self.fmul(single, scale);
        let bits = self.float_to_bits(tiny);
        // An infinity or a NaN keeps its exponent of ones, whose low eight bits are the same in an `f32`.
        let [sign, magnitude] = [32, SINGLE_SHIFT].map(|count| self.binary_imm(BinaryOp::Shr, bits, count));
        let (sign, magnitude) = (self.binary_imm(BinaryOp::And, sign, 1 << 31), self.zero_extend(magnitude, 31));
        self.or(sign, magnitude)
    }

    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.emit(Op::Select { condition, if_true, if_false })
    }

    pub fn number_to_float(&mut self, is_int: Value, payload: Value) -> Value {
        self.emit(Op::NumberToFloat { is_int, payload })
    }

    pub fn loop_more(&mut self, index: Value, last: Value, step: Value) -> Value {
        self.emit(Op::LoopMore { index, last, step })
    }

    pub fn load(&mut self, kind: MemoryKind, address: Value, offset: i32, alias: Alias, proof: Value) -> Value {
        self.emit(Op::Load { place: Place::new(kind, address, offset, alias), proof })
    }

    pub fn store(&mut self, kind: MemoryKind, address: Value, offset: i32, value: Value, alias: Alias) {
        self.emit(Op::Store { place: Place::new(kind, address, offset, alias), value });
    }

    /// A guard that is known to fail stays a guard, so the block can be finished as usual.
    pub fn guard(&mut self, condition: Value, exit: Exit) -> Value {
        self.emit(Op::Guard { condition, exit })
    }

    pub fn pin(&mut self) -> Value {
        self.append(Op::Pin)
    }

    pub fn join(&mut self, left: Value, right: Value) -> Value {
        self.emit(Op::Join { left, right })
    }

    pub fn poll(&mut self, address: Value, offset: i32, exit: Exit) {
        self.append(Op::Poll { address, offset, exit });
    }

    /// `result` is `I64`, `F64` or `Void`. A pure call made this way may run anywhere its arguments are available.
    pub fn call(&mut self, target: Value, args: &[Value], result: Type, effects: Effects) -> Value {
        let proof = self.always();
        self.append(Op::Call(Box::new(Call { target, args: args.to_vec(), result, effects, proof })))
    }

    /// A pure call that is safe only where `proof` is available.
    pub fn call_pure(&mut self, target: Value, args: &[Value], result: Type, proof: Value) -> Value {
        self.append(Op::Call(Box::new(Call { target, args: args.to_vec(), result, effects: Effects::Pure, proof })))
    }

    /// Calls `target` in the rare case that `condition` holds.
    pub fn call_if(&mut self, condition: Value, target: Value, args: &[Value], writes: AliasSet) {
        let call = ColdCall { condition, target, args: args.to_vec(), otherwise: None, writes };
        self.emit(Op::ColdCall(Box::new(call)));
    }

    /// `fast` if `condition` holds, as it nearly always does, and otherwise the result of calling `target`.
    pub fn value_or_call(
        &mut self,
        condition: Value,
        fast: Value,
        target: Value,
        args: &[Value],
        writes: AliasSet,
    ) -> Value {
        let condition = self.not(condition);
        let call = ColdCall { condition, target, args: args.to_vec(), otherwise: Some(fast), writes };
        self.emit(Op::ColdCall(Box::new(call)))
    }

    pub fn stack_pointer(&mut self) -> Value {
        self.append(Op::StackPointer)
    }

    /// Marks the end of a loop's preheader. A jump to the header comes next.
    pub fn mark_loop_entry(&mut self, exit: Exit, speculate: bool) {
        self.append(Op::LoopEntry { exit, speculate });
    }

    /// Ends the block with `terminator`, or with a jump if its operand is constant.
    pub fn terminate(&mut self, terminator: Terminator) {
        let terminator = self.simplify_terminator(terminator);
        let data = &mut self.function[self.block];
        (data.terminator, data.origin) = (terminator, self.origin);
    }

    pub fn jump(&mut self, block: Block, args: &[Value]) {
        self.terminate(Terminator::Jump(Edge::new(block, args)));
    }

    /// Each side is a [`Block`] without arguments, or an [`Edge`].
    pub fn branch(&mut self, condition: Value, if_true: impl Into<Edge>, if_false: impl Into<Edge>, hint: Hint) {
        self.terminate(Terminator::Branch { condition, if_true: if_true.into(), if_false: if_false.into(), hint });
    }

    pub fn switch(&mut self, value: Value, cases: Vec<(i64, Edge)>, default: impl Into<Edge>) {
        self.terminate(Terminator::Switch { value, cases, default: default.into() });
    }

    pub fn ret(&mut self, value: Value) {
        self.terminate(Terminator::Return(value));
    }

    pub fn exit(&mut self, exit: Exit) {
        self.terminate(Terminator::Exit(exit));
    }
}
