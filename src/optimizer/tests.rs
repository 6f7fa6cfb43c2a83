//! Each optimization on the smallest function that shows it, beside one where it must not fire, and all of them
//! together on random functions.

use expect_test::{Expect, expect};

use super::{optimize, prepare_for_codegen};
use crate::ir::testing::{Outcome, Random, evaluate, generate};
use crate::ir::*;

#[test]
fn optimizing_keeps_the_meaning_of_random_functions() {
    let (mut compared, mut speculated) = (0, 0);
    for seed in 0..std::env::var("TRUFA_SEEDS").map_or(2000, |count| count.parse().expect("a count")) {
        let original = generate(seed, seed % 2 == 0);
        let mut optimized = original.clone();
        optimize(&mut optimized, &|| false);
        prepare_for_codegen(&mut optimized);
        let mut random = Random(seed);
        for (buffer, argument) in (0..6).map(|_| random.input()) {
            let (mut left, mut right) = (buffer, buffer);
            match evaluate(&optimized, &mut right, argument) {
                Outcome::Exited { origin, .. } if origin & HOISTED != 0 => speculated += 1,
                outcome => {
                    let expected = evaluate(&original, &mut left, argument);
                    assert_eq!((outcome, right), (expected, left), "seed {seed}\n{original}\n{optimized}");
                    compared += 1;
                }
            }
        }
    }
    assert!(speculated > 0 && compared > 5 * speculated, "{compared} runs compared, {speculated} left early");
}

/// A builder with shorthands. Every exit hands over nothing, unless a test makes its own.
struct Sketch {
    b: Builder,
    p: Value,
    q: Value,
    n: Value,
    exit: Exit,
}

impl Sketch {
    fn load(&mut self, address: Value, offset: i32, alias: Alias) -> Value {
        let always = self.b.always();
        self.b.load(MemoryKind::I64, address, offset, alias, always)
    }

    fn guard_equal(&mut self, value: Value, constant: i64) -> Value {
        let same = self.b.compare_imm(CompareOp::Eq, value, constant);
        self.b.guard(same, self.exit)
    }

    /// `for i = 0, n`, with a sum that the body adds to.
    fn sum_loop(&mut self, speculate: bool, body: impl FnOnce(&mut Self, Value) -> Value) {
        let ([header, after], zero, one) = ([(); 2].map(|_| self.b.create_block()), self.b.int(0), self.b.int(1));
        let [index, sum] = [(); 2].map(|_| self.b.add_param(header, Type::I64));
        self.b.mark_loop_entry(self.exit, speculate);
        self.b.jump(header, &[zero, zero]);
        self.b.switch_to(header);
        let term = body(self, index);
        let (sum, next, more) = (self.b.add(sum, term), self.b.add(index, one), self.b.loop_more(index, self.n, one));
        self.b.branch(more, Edge::new(header, &[next, sum]), after, Hint::Likely);
        self.b.switch_to(after);
        self.b.ret(sum);
    }

    /// `if condition then arm(true) else arm(false) end`, with the arms' results merged.
    fn choose(
        &mut self,
        condition: Value,
        hint: Hint,
        mut arm: impl FnMut(&mut Self, bool) -> Vec<Value>,
    ) -> Vec<Value> {
        let [yes, no, after] = [(); 3].map(|_| self.b.create_block());
        self.b.branch(condition, yes, no, hint);
        let mut types = Vec::new();
        for (block, holds) in [(yes, true), (no, false)] {
            self.b.switch_to(block);
            let results = arm(self, holds);
            types = results.iter().map(|&result| self.b.ty(result)).collect();
            self.b.jump(after, &results);
        }
        self.b.switch_to(after);
        types.into_iter().map(|ty| self.b.add_param(after, ty)).collect()
    }

    /// `p[index]`, checked against the length `q`.
    fn element(&mut self, index: Value) -> Value {
        let (inside, offset) = (self.b.below(index, self.q), self.b.binary_imm(BinaryOp::Mul, index, 8));
        let (proof, address) = (self.b.guard(inside, self.exit), self.b.add(self.p, offset));
        self.b.load(MemoryKind::I64, address, 0, Alias::Native, proof)
    }
}

fn check(build: impl FnOnce(&mut Sketch), expected: Expect) {
    let mut b = Builder::new();
    let ([p, q, n], exit) = (b.entry_params(), b.create_exit(0, vec![]));
    let mut sketch = Sketch { b, p, q, n, exit };
    build(&mut sketch);
    let mut function = sketch.b.finish();
    optimize(&mut function, &|| false);
    expected.assert_eq(&function.to_string());
}

fn read_twice_around_a_store(s: &mut Sketch, stored: Alias) {
    let first = s.load(s.p, 0, Alias::Class(0));
    s.guard_equal(first, 7);
    s.b.store(MemoryKind::I64, s.q, 0, s.n, stored);
    let second = s.load(s.p, 0, Alias::Class(0));
    s.guard_equal(second, 7);
    s.b.ret(second);
}

#[test]
fn a_repeated_load_and_its_guard_go_unless_a_store_may_change_it() {
    check(
        |s| read_twice_around_a_store(s, Alias::Class(1)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = load.i64 class0[v0]
          v4 = eq v3, 7
          v5 = guard v4 else exit0
          store.i64 class1[v1], v2
          return v3
        exit0: #0 []
    "#]],
    );
    check(
        |s| read_twice_around_a_store(s, Alias::Class(0)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = load.i64 class0[v0]
          v4 = eq v3, 7
          v5 = guard v4 else exit0
          store.i64 class0[v1], v2
          v6 = load.i64 class0[v0]
          v7 = eq v6, 7
          v8 = guard v7 else exit0
          return v6
        exit0: #0 []
    "#]],
    );
}

fn check_not_nil_then_kind(s: &mut Sketch, first_exit: Exit) {
    let is_there = s.b.compare_imm(CompareOp::Ne, s.q, 0);
    s.b.guard(is_there, first_exit);
    s.guard_equal(s.q, 7);
    s.b.ret(s.n);
}

#[test]
fn a_weaker_guard_takes_a_later_test_only_if_they_share_an_exit() {
    check(
        |s| check_not_nil_then_kind(s, s.exit),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = eq v1, 7
          v4 = guard v3 else exit0
          return v2
        exit0: #0 []
    "#]],
    );
    let apart = |s: &mut Sketch| {
        let other = s.b.create_exit(1, vec![]);
        check_not_nil_then_kind(s, other);
    };
    check(
        apart,
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = ne v1, 0
          v4 = guard v3 else exit0
          v5 = eq v1, 7
          v6 = guard v5 else exit1
          return v2
        exit0: #1 []
        exit1: #0 []
    "#]],
    );
}

fn store_twice(s: &mut Sketch, guard_between: bool) {
    s.b.store(MemoryKind::I8, s.p, 0, s.q, Alias::Native);
    if guard_between {
        s.guard_equal(s.n, 7);
    }
    s.b.store(MemoryKind::I8, s.p, 0, s.n, Alias::Native);
    let always = s.b.always();
    let loaded = s.b.load(MemoryKind::U8, s.p, 0, Alias::Native, always);
    s.b.ret(loaded);
}

#[test]
fn a_store_is_forwarded_narrowed_and_dies_unless_an_exit_can_see_it() {
    check(
        |s| store_twice(s, false),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          store.i8 native[v0], v2
          v3 = and v2, 255
          return v3
    "#]],
    );
    check(
        |s| store_twice(s, true),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          store.i8 native[v0], v1
          v3 = eq v2, 7
          v4 = guard v3 else exit0
          store.i8 native[v0], v2
          v5 = and v2, 255
          return v5
        exit0: #0 []
    "#]],
    );
}

fn guarded_field(s: &mut Sketch, _: Value) -> Value {
    let proof = s.guard_equal(s.q, 7);
    s.b.load(MemoryKind::I64, s.p, 8, Alias::Class(0), proof)
}

#[test]
fn a_guard_and_its_load_leave_a_loop_only_with_speculation() {
    check(
        |s| s.sum_loop(true, guarded_field),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = eq v1, 7
          v4 = guard v3 else exit0 hoisted
          v5 = load.i64 class0[v0+8] given v4
          loop_entry exit0 speculate
          jump b1(0, 0)
        b1(v6: i64, v7: i64):
          v8 = add v7, v5
          v9 = add v6, 1
          v10 = loop_more v6, v2, 1
          branch.likely v10, b1(v9, v8), b2
        b2:
          return v8
        exit0: #0 []
    "#]],
    );
    check(
        |s| s.sum_loop(false, guarded_field),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = eq v1, 7
          loop_entry exit0
          jump b1(0, 0)
        b1(v4: i64, v5: i64):
          v6 = guard v3 else exit0
          v7 = load.i64 class0[v0+8] given v6
          v8 = add v5, v7
          v9 = add v4, 1
          v10 = loop_more v4, v2, 1
          branch.likely v10, b1(v9, v8), b2
        b2:
          return v8
        exit0: #0 []
    "#]],
    );
}

#[test]
fn a_bounds_check_leaves_a_loop_unless_the_index_decides_whether_it_runs() {
    check(
        |s| s.sum_loop(true, Sketch::element),
        expect![[r#"
            b0(v0: i64, v1: i64, v2: i64):
              v3 = below v2, v1
              v4 = guard v3 else exit0 hoisted
              loop_entry exit0 speculate
              jump b1(0, 0)
            b1(v5: i64, v6: i64):
              v7 = shl v5, 3
              v8 = add v0, v7
              v9 = load.i64 native[v8] given v4
              v10 = add v6, v9
              v11 = add v5, 1
              v12 = loop_more v5, v2, 1
              branch.likely v12, b1(v11, v10), b2
            b2:
              return v10
            exit0: #0 []
        "#]],
    );
    let previous = |s: &mut Sketch, index| {
        let (before, is_first) = (s.b.binary_imm(BinaryOp::Sub, index, 1), s.b.compare_imm(CompareOp::Eq, index, 0));
        s.choose(is_first, Hint::Unlikely, |s, is_first| vec![if is_first { index } else { s.element(before) }])[0]
    };
    check(
        |s| s.sum_loop(true, previous),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          loop_entry exit0 speculate
          jump b1(0, 0)
        b1(v3: i64, v4: i64):
          v5 = eq v3, 0
          branch.unlikely v5, b3(v3), b2
        b2:
          v6 = add v3, -1
          v7 = below v6, v1
          v8 = shl v3, 3
          v9 = guard v7 else exit0
          v10 = add v0, v8
          v11 = load.i64 native[v10-8] given v9
          jump b3(v11)
        b3(v12: i64):
          v13 = add v4, v12
          v14 = add v3, 1
          v15 = loop_more v3, v2, 1
          branch.likely v15, b1(v14, v13), b4
        b4:
          return v13
        exit0: #0 []
    "#]],
    );
}

#[test]
fn a_load_stays_behind_the_guard_that_a_forwarded_tag_came_from() {
    let body = |s: &mut Sketch, _| {
        s.guard_equal(s.q, 7);
        let seven = s.b.int(7);
        s.b.store(MemoryKind::I64, s.n, 0, seven, Alias::Class(1));
        let tag = s.load(s.n, 0, Alias::Class(1));
        let proof = s.guard_equal(tag, 7);
        s.b.load(MemoryKind::I64, s.p, 8, Alias::Class(0), proof)
    };
    check(
        |s| s.sum_loop(false, body),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = eq v1, 7
          loop_entry exit0
          jump b1(0, 0)
        b1(v4: i64, v5: i64):
          v6 = guard v3 else exit0
          store.i64 class1[v2], 7
          v7 = pin
          v8 = load.i64 class0[v0+8] given v7
          v9 = add v5, v8
          v10 = add v4, 1
          v11 = loop_more v4, v2, 1
          branch.likely v11, b1(v10, v9), b2
        b2:
          return v9
        exit0: #0 []
    "#]],
    );
}

fn descend(s: &mut Sketch, key_offset: i32) {
    let key = s.load(s.p, key_offset, Alias::Native);
    let less = s.b.lt(s.q, key);
    let child = s.choose(less, Hint::Unpredictable, |s, left| {
        let proof = s.b.pin();
        vec![s.b.load(MemoryKind::I64, s.p, if left { 0 } else { 8 }, Alias::Native, proof)]
    });
    s.b.ret(child[0]);
}

#[test]
fn an_unpredictable_choice_of_loads_is_a_select_unless_one_may_lie_past_the_record() {
    check(
        |s| descend(s, 16),
        expect![[r#"
            b0(v0: i64, v1: i64, v2: i64):
              v3 = load.i64 native[v0+16]
              v4 = lt v1, v3
              v5 = pin
              v6 = load.i64 native[v0] given v5
              v7 = pin
              v8 = load.i64 native[v0+8] given v7
              v9 = select v4, v6, v8
              return v9
        "#]],
    );
    check(
        |s| descend(s, 0),
        expect![[r#"
            b0(v0: i64, v1: i64, v2: i64):
              v3 = load.i64 native[v0]
              v4 = lt v1, v3
              branch.unpredictable v4, b2(v3), b1
            b1:
              v5 = pin
              v6 = load.i64 native[v0+8] given v5
              jump b2(v6)
            b2(v7: i64):
              return v7
        "#]],
    );
}

fn test_a_merged_tag(s: &mut Sketch, known: bool) {
    let less = s.b.lt(s.q, s.n);
    let tag = s.choose(less, Hint::Likely, |s, holds| {
        s.b.store(MemoryKind::I64, s.p, 8 * i32::from(holds), s.n, Alias::Native);
        vec![if known {
            s.b.int(holds.into())
        } else if holds {
            s.q
        } else {
            s.n
        }]
    });
    let truthy = s.b.compare_imm(CompareOp::Ne, tag[0], 0);
    s.choose(truthy, Hint::Likely, |s, holds| {
        s.b.store(MemoryKind::I64, s.p, 16 + 8 * i32::from(holds), tag[0], Alias::Native);
        vec![]
    });
    s.b.ret(tag[0]);
}

#[test]
fn a_branch_on_a_merged_tag_is_threaded_where_the_tag_is_known() {
    check(
        |s| test_a_merged_tag(s, true),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = lt v1, v2
          branch.likely v3, b1, b2
        b1:
          store.i64 native[v0+8], v2
          store.i64 native[v0+24], 1
          jump b3(1)
        b2:
          store.i64 native[v0], v2
          store.i64 native[v0+16], 0
          jump b3(0)
        b3(v4: i64):
          return v4
    "#]],
    );
    check(
        |s| test_a_merged_tag(s, false),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = lt v1, v2
          branch.likely v3, b1, b2
        b1:
          store.i64 native[v0+8], v2
          jump b3(v1)
        b2:
          store.i64 native[v0], v2
          jump b3(v2)
        b3(v4: i64):
          v5 = ne v4, 0
          branch.likely v5, b4, b5
        b4:
          store.i64 native[v0+24], v4
          jump b6
        b5:
          store.i64 native[v0+16], v4
          jump b6
        b6:
          return v4
    "#]],
    );
}

/// `sum = 0; repeat sum = sum + 0.5 until sum >= 9`, with the sum as a tag and a payload.
fn float_sum(s: &mut Sketch, first_tag: i64) {
    let ([header, after], zero) = ([(); 2].map(|_| s.b.create_block()), s.b.int(0));
    let [tag, payload] = [(); 2].map(|_| s.b.add_param(header, Type::I64));
    let (first_tag, float_tag, half, nine) = (s.b.int(first_tag), s.b.int(2), s.b.float(0.5), s.b.float(9.0));
    s.b.jump(header, &[first_tag, zero]);
    s.b.switch_to(header);
    let is_int = s.b.compare_imm(CompareOp::Eq, tag, 1);
    let sum = s.b.number_to_float(is_int, payload);
    let sum = s.b.fadd(sum, half);
    let (more, bits) = (s.b.flt(sum, nine), s.b.float_to_bits(sum));
    s.b.branch(more, Edge::new(header, &[float_tag, bits]), after, Hint::Likely);
    s.b.switch_to(after);
    s.b.ret(bits);
}

#[test]
fn a_sum_runs_as_a_float_whether_it_starts_as_one_or_as_an_integer() {
    check(
        |s| float_sum(s, 1),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          jump b1(0.0)
        b1(v3: f64):
          v4 = fadd v3, 0.5
          v5 = flt v4, 9.0
          branch.likely v5, b1(v4), b2
        b2:
          v6 = float_to_bits v4
          return v6
    "#]],
    );
    check(
        |s| float_sum(s, 2),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          jump b1(0.0)
        b1(v3: f64):
          v4 = fadd v3, 0.5
          v5 = flt v4, 9.0
          branch.likely v5, b1(v4), b2
        b2:
          v6 = float_to_bits v4
          return v6
    "#]],
    );
}

fn count_in_memory(s: &mut Sketch, other: Value) -> Value {
    let count = s.load(s.p, 0, Alias::Class(0));
    let more = s.b.binary_imm(BinaryOp::Add, count, 1);
    s.b.store(MemoryKind::I64, s.p, 0, more, Alias::Class(0));
    s.b.store(MemoryKind::I64, other, 8, count, Alias::Class(0));
    count
}

#[test]
fn a_field_that_a_loop_updates_is_carried_unless_another_store_may_hit_it() {
    check(
        |s| s.sum_loop(true, |s, _| count_in_memory(s, s.p)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          loop_entry exit0 speculate
          v3 = load.i64 class0[v0]
          jump b1(0, 0, v3)
        b1(v4: i64, v5: i64, v6: i64):
          v7 = add v6, 1
          store.i64 class0[v0], v7
          store.i64 class0[v0+8], v6
          v8 = add v5, v6
          v9 = add v4, 1
          v10 = loop_more v4, v2, 1
          branch.likely v10, b1(v9, v8, v7), b2
        b2:
          return v8
        exit0: #0 []
    "#]],
    );
    check(
        |s| s.sum_loop(true, |s, _| count_in_memory(s, s.q)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          loop_entry exit0 speculate
          jump b1(0, 0)
        b1(v3: i64, v4: i64):
          v5 = load.i64 class0[v0]
          v6 = add v5, 1
          store.i64 class0[v0], v6
          store.i64 class0[v1+8], v5
          v7 = add v4, v5
          v8 = add v3, 1
          v9 = loop_more v3, v2, 1
          branch.likely v9, b1(v8, v7), b2
        b2:
          return v7
        exit0: #0 []
    "#]],
    );
}

fn add_one_way_or_another(s: &mut Sketch, index: Value, tested: Value) -> Value {
    let is_zero = s.b.compare_imm(CompareOp::Eq, tested, 0);
    s.choose(is_zero, Hint::Likely, |s, holds| vec![if holds { s.b.mul(index, index) } else { index }])[0]
}

#[test]
fn a_small_loop_is_copied_for_each_side_of_a_branch_that_does_not_change() {
    check(
        |s| s.sum_loop(true, |s, index| add_one_way_or_another(s, index, s.q)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = eq v1, 0
          branch.likely v3, b1, b3
        b1:
          loop_entry exit0 speculate
          jump b2(0, 0)
        b2(v4: i64, v5: i64):
          v6 = mul v4, v4
          v7 = add v5, v6
          v8 = add v4, 1
          v9 = loop_more v4, v2, 1
          branch.likely v9, b2(v8, v7), b5(v7)
        b3:
          loop_entry exit0 speculate
          jump b4(0, 0)
        b4(v10: i64, v11: i64):
          v12 = add v11, v10
          v13 = add v10, 1
          v14 = loop_more v10, v2, 1
          branch.likely v14, b4(v13, v12), b5(v12)
        b5(v15: i64):
          return v15
        exit0: #0 []
    "#]],
    );
    check(
        |s| s.sum_loop(true, |s, index| add_one_way_or_another(s, index, index)),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          loop_entry exit0 speculate
          jump b1(0, 0)
        b1(v3: i64, v4: i64):
          v5 = eq v3, 0
          branch.likely v5, b2, b3(v3)
        b2:
          v6 = mul v3, v3
          jump b3(v6)
        b3(v7: i64):
          v8 = add v4, v7
          v9 = add v3, 1
          v10 = loop_more v3, v2, 1
          branch.likely v10, b1(v9, v8), b4
        b4:
          return v8
        exit0: #0 []
    "#]],
    );
}

#[test]
fn a_loop_in_strips_runs_every_iteration_and_polls_between_strips() {
    let mut b = Builder::new();
    let ([_, base, last], exit) = (b.entry_params(), b.create_exit(0, vec![]));
    let mut s = Sketch { b, p: base, q: base, n: last, exit };
    // The iteration whose index is in the buffer asks for a stop.
    s.sum_loop(true, |s, index| {
        let exit = s.b.create_exit(1, vec![index]);
        s.b.poll(base, 8, exit);
        let wanted = s.load(base, 0, Alias::Immutable);
        let is_late = s.b.le(wanted, index);
        let request = s.b.bool_to_int(is_late);
        s.b.store(MemoryKind::I64, base, 8, request, Alias::Volatile);
        index
    });
    let mut function = s.b.finish();
    optimize(&mut function, &|| false);
    prepare_for_codegen(&mut function);
    let run =
        |stop_at, last| evaluate(&function, &mut std::array::from_fn(|at| if at == 0 { stop_at } else { 0 }), last);
    for last in [0, 1, 1023, 1024, 1025, 2049, 2050, 5000] {
        assert_eq!(run(9999, last), Outcome::Returned(last * (last + 1) / 2));
    }
    assert_eq!(run(1500, 5000), Outcome::Exited { id: 1, origin: 0, values: vec![2050] });
}

fn masked_index(s: &mut Sketch, mask: i64) {
    let (index, length) = (s.b.binary_imm(BinaryOp::FloorMod, s.n, mask), s.b.int(10));
    s.q = length;
    let element = s.element(index);
    s.b.ret(element);
}

#[test]
fn a_check_goes_only_if_the_range_of_the_index_settles_it() {
    check(
        |s| masked_index(s, 10),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = floor_mod v2, 10
          v4 = shl v3, 3
          v5 = pin
          v6 = add v0, v4
          v7 = load.i64 native[v6] given v5
          return v7
    "#]],
    );
    check(
        |s| masked_index(s, 11),
        expect![[r#"
        b0(v0: i64, v1: i64, v2: i64):
          v3 = floor_mod v2, 11
          v4 = below v3, 10
          v5 = shl v3, 3
          v6 = guard v4 else exit0
          v7 = add v0, v5
          v8 = load.i64 native[v7] given v6
          return v8
        exit0: #0 []
    "#]],
    );
}
