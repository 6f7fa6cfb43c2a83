//! Compiled code against the IR's evaluator, at each CPU level that the machine has.

#![expect(unsafe_code)]

use super::*;
use crate::ir::testing::*;
use crate::ir::{Alias, BinaryOp, Builder, CompareOp, Edge, Effects, Hint, MemoryKind, Op, Type, UnaryOp, Value};

/// `vm` is where the outcome goes, and `context` is the function, which knows how many values the exit has.
extern "C" fn on_exit(
    vm: &mut Option<Outcome>,
    _: usize,
    context: &Function,
    id: usize,
    origin: usize,
    values: *const u64,
) -> usize {
    let exit = context.exits().find(|&exit| context[exit].id == id as u32).expect("the id is the function's");
    // SAFETY: the exit stored this many values.
    let values = unsafe { std::slice::from_raw_parts(values, context[exit].values.len()) }.to_vec();
    *vm = Some(Outcome::Exited { id: id as u32, origin: origin as u32, values });
    0
}

fn compile_for_each_cpu(function: &Function) -> Vec<Code> {
    let (on_exit, exit_context) = (on_exit as *const () as usize, std::ptr::from_ref(function) as usize);
    let options = [Cpu::Baseline, Cpu::detect()].map(|cpu| Options {
        cpu,
        on_exit,
        exit_context,
        sample_points: None,
        keeps_origins: false,
    });
    options
        .iter()
        .map(|options| compile(function.clone(), options).unwrap_or_else(|error| panic!("{error}\n{function}")))
        .collect()
}

fn run(code: &Code, buffer: &mut [u64; WORDS], argument: u64) -> Outcome {
    let mut exited = None;
    // SAFETY: this is the signature of compiled code, and the tests' functions stay inside the buffer.
    let entry: extern "C" fn(&mut Option<Outcome>, &mut [u64; WORDS], u64) -> u64 =
        unsafe { std::mem::transmute(code.entry()) };
    let result = entry(&mut exited, buffer, argument);
    exited.unwrap_or(Outcome::Returned(result))
}

fn samples(ty: Type) -> Vec<u64> {
    match ty {
        Type::F64 => FLOATS.map(f64::to_bits).into(),
        _ => INTEGERS.into_iter().flat_map(|int| [int as u64, !int as u64]).collect(),
    }
}

/// Compiles `build` over two loaded operands, and compares it with `expected` on every pair of samples.
fn check(ty: Type, build: impl Fn(&mut Builder, Value, Value) -> Value, expected: impl Fn(u64, u64) -> Option<u64>) {
    let mut b = Builder::new();
    let (base, always) = (b.entry_params()[1], b.always());
    let kind = if ty == Type::F64 { MemoryKind::F64 } else { MemoryKind::I64 };
    let [left, right] = [0, 8].map(|offset| b.load(kind, base, offset, Alias::Native, always));
    let result = build(&mut b, left, right);
    let (is_float, exit) = (b.ty(result) == Type::F64, b.create_exit(0, vec![result]));
    b.exit(exit);
    let function = b.finish();
    let canonical = |bits| if is_float && f64::from_bits(bits).is_nan() { u64::MAX } else { bits };
    for code in compile_for_each_cpu(&function) {
        for (left, right) in
            samples(ty).into_iter().flat_map(|left| samples(ty).into_iter().map(move |right| (left, right)))
        {
            let mut buffer = [right; WORDS];
            buffer[0] = left;
            let Outcome::Exited { values, .. } = run(&code, &mut buffer, 0) else { panic!("no exit") };
            let expected = expected(left, right).unwrap_or(values[0]);
            assert_eq!(canonical(values[0]), canonical(expected), "{left:#x}, {right:#x}\n{function}");
        }
    }
}

#[test]
fn every_operation_is_right_on_edge_values() {
    for op in UnaryOp::ALL.iter().copied().filter(|&op| op != UnaryOp::BoolToInt) {
        let (operand, result) = op.signature().unwrap_or((Type::I64, Type::I64));
        let defined = |bits| op != UnaryOp::FloatToInt || f64::from_bits(bits).abs() < 9e18;
        check(operand, |b, value, _| b.unary(op, value), |bits, _| defined(bits).then(|| op.evaluate(result, bits)));
    }
    for &op in BinaryOp::ALL {
        let defined = |right| right != 0 || !matches!(op, BinaryOp::FloorDiv | BinaryOp::FloorMod);
        let ty = if op.is_float() { Type::F64 } else { Type::I64 };
        check(
            ty,
            |b, left, right| b.binary(op, left, right),
            |left, right| defined(right).then(|| op.evaluate(left, right)),
        );
    }
    for &op in CompareOp::ALL {
        let ty = if op.is_float() { Type::F64 } else { Type::I64 };
        check(ty, |b, left, right| b.compare(op, left, right), |left, right| Some(op.evaluate(left, right).into()));
        let choose = |b: &mut Builder, left, right| {
            let condition = b.compare(op, left, right);
            b.append(Op::Select { condition, if_true: right, if_false: left })
        };
        check(ty, choose, |left, right| Some(if op.evaluate(left, right) { right } else { left }));
    }
}

#[test]
fn constant_divisors_are_exact_for_every_width_of_dividend() {
    for op in [BinaryOp::FloorDiv, BinaryOp::FloorMod] {
        for divisor in INTEGERS.into_iter().filter(|&divisor| divisor != 0) {
            for shift in [0, 1, 31, 32, 33, 56] {
                let build = |b: &mut Builder, left, _| {
                    let dividend = b.binary_imm(BinaryOp::Sar, left, shift);
                    b.binary_imm(op, dividend, divisor)
                };
                check(Type::I64, build, |left, _| Some(op.evaluate((left as i64 >> shift) as u64, divisor as u64)));
            }
        }
    }
}

#[test]
fn a_call_on_a_rare_path_of_a_loop_keeps_the_loop_s_values() {
    let mut b = Builder::new();
    let ([_, base, count], [header, rare, latch, after]) = (b.entry_params(), [(); 4].map(|()| b.create_block()));
    let (index, sum, added) =
        (b.add_param(header, Type::I64), b.add_param(header, Type::F64), b.add_param(latch, Type::I64));
    let (zero, half, target) = (b.int(0), b.float(0.5), b.int(helper as *const () as i64));
    b.jump(header, &[zero, half]);
    b.switch_to(header);
    let (is_third, sum) = (b.compare_imm(CompareOp::Eq, index, 2), b.fadd(sum, half));
    b.branch(is_third, rare, Edge::new(latch, &[index]), Hint::Unlikely);
    b.set_cold(rare);
    b.switch_to(rare);
    let result = b.call(target, &[base, index], Type::I64, Effects::Anything);
    b.jump(latch, &[result]);
    b.switch_to(latch);
    let (added, next) = (b.int_to_float(added), b.binary_imm(BinaryOp::Add, index, 1));
    let (sum, more) = (b.fadd(sum, added), b.lt(next, count));
    b.branch(more, Edge::new(header, &[next, sum]), after, Hint::Likely);
    b.switch_to(after);
    let (copy, total) = (b.append(Op::Copy { value: sum }), b.append(Op::Copy { value: next }));
    let bits = b.float_to_bits(copy);
    let result = b.add(bits, total);
    b.ret(result);
    for code in compile_for_each_cpu(&b) {
        assert_eq!(run(&code, &mut [0; WORDS], 4), Outcome::Returned((2.5f64 + 1.0 + 7.0 + 3.0).to_bits() + 4));
    }
}

#[test]
fn random_functions_match_the_evaluator() {
    for seed in 0..300 {
        let function = generate(seed, seed % 2 == 0);
        let mut random = Random(seed);
        for code in compile_for_each_cpu(&function) {
            for (buffer, argument) in (0..6).map(|_| random.input()) {
                let (mut left, mut right) = (buffer, buffer);
                let outcomes = (run(&code, &mut left, argument), evaluate(&function, &mut right, argument));
                assert_eq!((outcomes.0, left), (outcomes.1, right), "seed {seed}\n{function}");
            }
        }
    }
}
