//! A kernel's statements as LLVM instructions.
//!
//! Every name that is made here has a dot in it, so none is a parameter's.

use std::fmt::Display;

use crate::ir::kernel::{Access, Expr, Id, Kernel, Loop, Reduction, Statement, Store};
use crate::ir::{BinaryOp, CompareOp, MemoryKind, Type, UnaryOp};
use crate::target::{ByteOrder, Target};

pub fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::F64 => "double",
        Type::Bool => "i1",
        _ => "i64",
    }
}

/// A constant or a register.
#[derive(Clone)]
pub struct Operand {
    pub text: String,
    pub ty: Type,
    /// How many of an integer's low bits are known to be zero.
    pub zeros: u32,
}

impl Operand {
    pub fn new(ty: Type, text: impl Into<String>) -> Self {
        Self { text: text.into(), ty, zeros: 0 }
    }

    pub fn constant(ty: Type, bits: u64) -> Self {
        let text = match ty {
            Type::F64 => format!("0x{bits:016X}"),
            Type::Bool => (bits != 0).to_string(),
            _ => (bits as i64).to_string(),
        };
        Self { text, ty, zeros: bits.trailing_zeros() }
    }

    pub fn typed(&self) -> String {
        format!("{} {}", type_name(self.ty), self.text)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

/// A function's body as it is being written.
pub struct Body<'a> {
    target: &'a Target,
    pub lines: Vec<String>,
    /// The intrinsics that it calls.
    pub declarations: std::collections::BTreeSet<String>,
    /// The label of the current block.
    pub block: String,
    names: usize,
}

/// One run of a kernel.
pub struct Run<'a> {
    kernel: &'a Kernel,
    arguments: &'a [Operand],
    iteration: Operand,
    /// The block that a failure goes to.
    failure: &'a str,
    values: Vec<Operand>,
}

impl<'a> Run<'a> {
    pub fn new(kernel: &'a Kernel, arguments: &'a [Operand], iteration: Operand, failure: &'a str) -> Self {
        let values = kernel.ids().map(|id| Operand::constant(kernel[id].ty, 0)).collect();
        Self { kernel, arguments, iteration, failure, values }
    }

    pub fn get(&self, id: Id) -> &Operand {
        &self.values[id.index()]
    }
}

impl<'a> Body<'a> {
    pub fn new(target: &'a Target) -> Self {
        let mut body = Self { target, lines: vec![], declarations: Default::default(), block: String::new(), names: 0 };
        body.start("the.entry");
        body
    }

    pub fn pointer_type(&self) -> &'static str {
        if self.target.is_gpu() { "ptr addrspace(1)" } else { "ptr" }
    }

    pub fn fresh(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}.{}", self.names)
    }

    pub fn line(&mut self, text: impl Display) {
        self.lines.push(format!("  {text}"));
    }

    /// Writes an instruction, and returns the register of its result.
    pub fn register(&mut self, text: impl Display) -> String {
        let name = format!("%{}", self.fresh("v"));
        self.line(format_args!("{name} = {text}"));
        name
    }

    pub fn value(&mut self, ty: Type, text: impl Display) -> Operand {
        Operand::new(ty, self.register(text))
    }

    pub fn start(&mut self, label: &str) {
        self.lines.push(format!("{label}:"));
        self.block = label.into();
    }

    /// Jumps to a block and starts it. Returns the block that it came from.
    pub fn fall_into(&mut self, label: &str) -> String {
        let from = self.block.clone();
        self.line(format_args!("br label %{label}"));
        self.start(label);
        from
    }

    /// Goes on in a new block if `condition` holds.
    pub fn go_on_if(&mut self, condition: &Operand, otherwise: &str) {
        let next = self.fresh("then");
        self.line(format_args!("br i1 {condition}, label %{next}, label %{otherwise}"));
        self.start(&next);
    }

    /// Defines `name` at `position` among the lines, as one of two values, each with the block that it comes from.
    pub fn insert_phi(&mut self, position: usize, name: &Operand, [first, second]: [(&Operand, &str); 2]) {
        let (ty, ((a, from_a), (b, from_b))) = (type_name(name.ty), (first, second));
        self.lines.insert(position, format!("  {name} = phi {ty} [ {a}, %{from_a} ], [ {b}, %{from_b} ]"));
    }

    /// A register that a phi will define.
    pub fn future(&mut self, ty: Type) -> Operand {
        Operand::new(ty, format!("%{}", self.fresh("v")))
    }

    pub fn phi(&mut self, ways: [(&Operand, &str); 2]) -> Operand {
        let name = self.future(ways[0].0.ty);
        self.insert_phi(self.lines.len(), &name, ways);
        name
    }

    /// Calls an intrinsic whose operands have the type of its result.
    pub fn intrinsic(&mut self, name: &str, ty: &str, operands: &[&str]) -> String {
        self.declarations.insert(format!("declare {ty} @llvm.{name}({})", vec![ty; operands.len()].join(", ")));
        let operands: Vec<String> = operands.iter().map(|operand| format!("{ty} {operand}")).collect();
        self.register(format_args!("call {ty} @llvm.{name}({})", operands.join(", ")))
    }

    pub fn select(&mut self, condition: &Operand, if_true: &Operand, if_false: &Operand) -> Operand {
        let chosen =
            self.value(if_true.ty, format!("select i1 {condition}, {}, {}", if_true.typed(), if_false.typed()));
        Operand { zeros: if_true.zeros.min(if_false.zeros), ..chosen }
    }

    /// The same bits as an integer or a float.
    pub fn reinterpret(&mut self, value: &Operand, ty: Type) -> Operand {
        match value.ty == ty {
            true => value.clone(),
            false => self.value(ty, format_args!("bitcast {} to {}", value.typed(), type_name(ty))),
        }
    }

    fn unary(&mut self, op: UnaryOp, ty: Type, a: &Operand) -> Operand {
        use UnaryOp::*;
        let text = match op {
            Neg => self.register(format_args!("sub i64 0, {a}")),
            Not => self.register(format_args!("xor {}, {}", a.typed(), Operand::constant(ty, u64::MAX))),
            Abs => {
                let negated = self.unary(Neg, ty, a);
                return self.binary(BinaryOp::Max, a, &negated);
            }
            SignExtend8 | SignExtend16 | SignExtend32 => {
                let bits = op.extended_bits().unwrap_or_default();
                let low = self.register(format_args!("trunc i64 {a} to i{bits}"));
                self.register(format_args!("sext i{bits} {low} to i64"))
            }
            ByteSwap => self.intrinsic("bswap.i64", "i64", &[&a.text]),
            FNeg => self.register(format_args!("fneg double {a}")),
            FAbs => self.intrinsic("fabs.f64", "double", &[&a.text]),
            Sqrt => self.intrinsic("sqrt.f64", "double", &[&a.text]),
            Floor => self.intrinsic("floor.f64", "double", &[&a.text]),
            Ceil => self.intrinsic("ceil.f64", "double", &[&a.text]),
            RoundToF32 => {
                let single = self.register(format_args!("fptrunc double {a} to float"));
                self.register(format_args!("fpext float {single} to double"))
            }
            IntToFloat => self.register(format_args!("sitofp i64 {a} to double")),
            FloatToInt => {
                let whole = self.register(format_args!("fptosi double {a} to i64"));
                self.register(format_args!("freeze i64 {whole}"))
            }
            FloatToBits | BitsToFloat => return self.reinterpret(a, ty),
            BoolToInt => self.register(format_args!("zext i1 {a} to i64")),
        };
        Operand::new(ty, text)
    }

    pub fn binary(&mut self, op: BinaryOp, a: &Operand, b: &Operand) -> Operand {
        use BinaryOp::*;
        let (name, zeros) = match op {
            FloorDiv | FloorMod => return self.divide(op, a, b),
            Min => return Operand::new(a.ty, self.intrinsic("smin.i64", "i64", &[&a.text, &b.text])),
            Max => return Operand::new(a.ty, self.intrinsic("smax.i64", "i64", &[&a.text, &b.text])),
            Shl | Shr | Sar => return self.shift(op, a, b),
            Add => ("add", a.zeros.min(b.zeros)),
            Sub => ("sub", a.zeros.min(b.zeros)),
            Mul => ("mul", (a.zeros + b.zeros).min(64)),
            And => ("and", a.zeros.max(b.zeros)),
            Or => ("or", 0),
            Xor => ("xor", 0),
            FAdd => ("fadd", 0),
            FSub => ("fsub", 0),
            FMul => ("fmul", 0),
            FDiv => ("fdiv", 0),
        };
        Operand { zeros, ..self.value(a.ty, format_args!("{name} {}, {b}", a.typed())) }
    }

    fn shift(&mut self, op: BinaryOp, value: &Operand, count: &Operand) -> Operand {
        let known = count.text.parse::<i64>().ok().map(|count| count as u32 & 63);
        let count = known.map_or_else(|| self.register(format_args!("and i64 {count}, 63")), |it| it.to_string());
        let (name, zeros) = match op {
            BinaryOp::Shl => ("shl", (value.zeros + known.unwrap_or(0)).min(64)),
            BinaryOp::Shr => ("lshr", 0),
            _ => ("ashr", 0),
        };
        Operand { zeros, ..self.value(Type::I64, format_args!("{name} i64 {value}, {count}")) }
    }

    /// LLVM's division truncates, and is undefined for a divisor of 0 and for the least integer by -1.
    fn divide(&mut self, op: BinaryOp, a: &Operand, b: &Operand) -> Operand {
        let [zero, one] = [0, 1].map(|number| Operand::constant(Type::I64, number));
        let is_plain = b.text.parse::<i64>().is_ok_and(|divisor| divisor > 0);
        let is_special = (!is_plain).then(|| {
            let next = self.binary(BinaryOp::Add, b, &one);
            self.compare(CompareOp::BelowEq, &next, &one)
        });
        let divisor = is_special.as_ref().map_or(b.clone(), |is_special| self.select(is_special, &one, b));
        let quotient = self.value(Type::I64, format_args!("sdiv i64 {a}, {divisor}"));
        let whole = self.binary(BinaryOp::Mul, &quotient, &divisor);
        let (rest, signs) = (self.binary(BinaryOp::Sub, a, &whole), self.binary(BinaryOp::Xor, a, &divisor));
        let (has_rest, differ) =
            (self.compare(CompareOp::Ne, &rest, &zero), self.compare(CompareOp::Lt, &signs, &zero));
        let rounded_up = self.binary(BinaryOp::And, &has_rest, &differ);
        if op == BinaryOp::FloorMod {
            let correction = self.select(&rounded_up, &divisor, &zero);
            return self.binary(BinaryOp::Add, &rest, &correction);
        }
        let correction = self.unary(UnaryOp::BoolToInt, Type::I64, &rounded_up);
        let floor = self.binary(BinaryOp::Sub, &quotient, &correction);
        let Some(is_special) = is_special else { return floor };
        let negated = self.unary(UnaryOp::Neg, Type::I64, a);
        self.select(&is_special, &negated, &floor)
    }

    pub fn compare(&mut self, op: CompareOp, a: &Operand, b: &Operand) -> Operand {
        let test = match op {
            CompareOp::Eq => "icmp eq",
            CompareOp::Ne => "icmp ne",
            CompareOp::Lt => "icmp slt",
            CompareOp::Le => "icmp sle",
            CompareOp::Below => "icmp ult",
            CompareOp::BelowEq => "icmp ule",
            CompareOp::FEq => "fcmp oeq",
            CompareOp::FNe => "fcmp une",
            CompareOp::FLt => "fcmp olt",
            CompareOp::FLe => "fcmp ole",
        };
        self.value(Type::Bool, format_args!("{test} {}, {b}", a.typed()))
    }

    /// The operands that end a load or a store: the pointer, and the alignment that it is known to have.
    fn pointer(&mut self, run: &Run, Access { kind, address, offset }: Access) -> String {
        let (mut address, ty) = (run.get(address).clone(), self.pointer_type());
        if offset != 0 {
            address = self.binary(BinaryOp::Add, &address, &Operand::constant(Type::I64, i64::from(offset) as u64));
        }
        let pointer = self.register(format_args!("inttoptr i64 {address} to {ty}"));
        format!("{ty} {pointer}, align {}", 1 << address.zeros.min(kind.size().ilog2()))
    }

    /// Converts between an integer of `bits` and what the target loads from its little-endian bytes.
    fn little_endian(&mut self, bits: u32, value: String) -> String {
        match self.target.byte_order() {
            ByteOrder::Big if bits > 8 => self.intrinsic(&format!("bswap.i{bits}"), &format!("i{bits}"), &[&value]),
            _ => value,
        }
    }

    fn load(&mut self, run: &Run, access: Access) -> Operand {
        let (bits, pointer) = (8 * access.kind.size(), self.pointer(run, access));
        let raw = self.register(format_args!("load i{bits}, {pointer}"));
        let raw = self.little_endian(bits, raw);
        match access.kind {
            MemoryKind::I64 | MemoryKind::F64 => self.reinterpret(&Operand::new(Type::I64, raw), access.kind.ty()),
            MemoryKind::F32 => {
                let single = self.register(format_args!("bitcast i32 {raw} to float"));
                self.value(Type::F64, format_args!("fpext float {single} to double"))
            }
            kind if kind.is_signed() => self.value(Type::I64, format_args!("sext i{bits} {raw} to i64")),
            _ => self.value(Type::I64, format_args!("zext i{bits} {raw} to i64")),
        }
    }

    fn store(&mut self, run: &Run, Store { access, value, .. }: Store) {
        let (bits, value) = (8 * access.kind.size(), run.get(value));
        let raw = match access.kind {
            MemoryKind::I64 | MemoryKind::F64 => self.reinterpret(value, Type::I64).text,
            MemoryKind::F32 => {
                let single = self.register(format_args!("fptrunc double {value} to float"));
                self.register(format_args!("bitcast float {single} to i32"))
            }
            _ => self.register(format_args!("trunc i64 {value} to i{bits}")),
        };
        let (raw, pointer) = (self.little_endian(bits, raw), self.pointer(run, access));
        self.line(format_args!("store i{bits} {raw}, {pointer}"));
    }

    /// Runs `work` only if `when` holds. Its results are zeros otherwise.
    fn only_if(&mut self, when: &Operand, work: impl FnOnce(&mut Self) -> Vec<Operand>) -> Vec<Operand> {
        if when.text == "true" {
            return work(self);
        }
        let (before, after) = (self.block.clone(), self.fresh("join"));
        self.go_on_if(when, &after);
        let results = work(self);
        let inside = self.fall_into(&after);
        results.iter().map(|it| self.phi([(it, &inside), (&Operand::constant(it.ty, 0), &before)])).collect()
    }

    fn compute(&mut self, run: &Run, id: Id) -> Operand {
        let ty = run.kernel[id].ty;
        match run.kernel[id].expr {
            Expr::Constant(bits) => Operand::constant(ty, bits),
            Expr::Parameter(index) => run.arguments[index].clone(),
            Expr::Iteration => run.iteration.clone(),
            Expr::Unary(op, value) => self.unary(op, ty, run.get(value)),
            Expr::Binary(op, left, right) => self.binary(op, run.get(left), run.get(right)),
            Expr::Compare(op, left, right) => self.compare(op, run.get(left), run.get(right)),
            Expr::Select { condition, if_true, if_false } => {
                self.select(run.get(condition), run.get(if_true), run.get(if_false))
            }
            Expr::Load { access, when } => self.only_if(run.get(when), |body| vec![body.load(run, access)]).remove(0),
            Expr::Bounded { value, .. } => run.get(value).clone(),
            Expr::Carried | Expr::Result => unreachable!("its loop defines it"),
        }
    }

    pub fn statements(&mut self, run: &mut Run, statements: &[Statement]) {
        for statement in statements {
            match statement {
                Statement::Let(id) => run.values[id.index()] = self.compute(run, *id),
                Statement::Fail { when } => {
                    let next = self.fresh("passed");
                    self.line(format_args!("br i1 {}, label %{}, label %{next}", run.get(*when), run.failure));
                    self.start(&next);
                }
                // Nothing asks exported code to stop.
                Statement::Poll { .. } => {}
                Statement::Loop(inner) => {
                    let enter = run.get(inner.enter).clone();
                    let values = self.only_if(&enter, |body| body.inner_loop(run, inner));
                    inner.results.iter().zip(values).for_each(|(result, value)| run.values[result.id.index()] = value);
                }
            }
        }
    }

    /// Returns its results.
    fn inner_loop(&mut self, run: &mut Run, inner: &Loop) -> Vec<Operand> {
        let (header, after) = (self.fresh("loop"), self.fresh("after"));
        let (before, top) = (self.fall_into(&header), self.lines.len());
        for carried in &inner.carried {
            run.values[carried.id.index()] = self.future(run.kernel[carried.id].ty);
        }
        self.statements(run, &inner.body);
        let latch = self.block.clone();
        for carried in inner.carried.iter().rev() {
            let ways = [(run.get(carried.initial), &*before), (run.get(carried.next), &*latch)];
            self.insert_phi(top, run.get(carried.id), ways);
        }
        self.line(format_args!("br i1 {}, label %{header}, label %{after}", run.get(inner.repeat)));
        self.start(&after);
        inner.results.iter().map(|result| run.get(result.value).clone()).collect()
    }

    /// Makes an iteration's stores, and returns the state after it.
    pub fn commit(&mut self, run: &Run, state: &[Operand]) -> Vec<Operand> {
        for stores in run.kernel.stores.chunk_by(|a, b| a.when == b.when) {
            self.only_if(run.get(stores[0].when), |body| {
                stores.iter().for_each(|&store| body.store(run, store));
                Vec::new()
            });
        }
        let mut next = Vec::new();
        for (reduction, words) in run.kernel.state_layout() {
            let held = &state[words];
            match reduction {
                Reduction::Fold { op, value } => next.push(self.binary(*op, &held[0], run.get(*value))),
                Reduction::Pick { when, rule, values } => {
                    let mut wins = run.get(*when).clone();
                    if let Some(rule) = rule {
                        let (left, right) = rule.order(run.get(values[0]), &held[0]);
                        let beats = self.compare(rule.op, left, right);
                        wins = self.binary(BinaryOp::And, &wins, &beats);
                    }
                    let replaced = Operand::constant(Type::I64, 1);
                    let offered = values.iter().map(|&value| run.get(value)).chain([&replaced]);
                    next.extend(offered.zip(held).map(|(new, old)| self.select(&wins, new, old)));
                }
            }
        }
        next
    }
}
