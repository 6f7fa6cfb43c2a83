//! Types that are described at run time, and memory that is lent or shared by address.

use std::sync::Arc;

use trufa::{
    Context, Description, Dimension, Engine, ErrorKind, Field, NumberKind, RawData, Result, Scope, Stress, Tier, Value,
};

use crate::hosting::{assert_fails, in_every_mode};

fn field(name: &str, ty: &Value, offset: usize) -> Field {
    Field { name: name.into(), ty: ty.clone(), offset, bits: None, is_readonly: false }
}

fn define_struct(cx: &mut Scope, size: usize, fields: Vec<Field>) -> Result<Value> {
    cx.define_type(&Description::Struct { name: "Record".into(), size, fields })
}

/// Runs `source` with a loan of `memory`, from the element at `first`, as `...`.
fn run_on<T>(
    cx: &mut Scope,
    (memory, first): (&mut [T], usize),
    element: &Value,
    axes: &[(usize, isize)],
    source: &str,
) -> Result<Value> {
    let dimensions = axes.iter().map(|&(length, stride)| Dimension { length, stride }).collect();
    let start = memory.as_mut_ptr().wrapping_add(first).cast();
    let function = cx.load("loan.lua", source)?;
    // SAFETY: each caller's axes stay inside `memory`, and the loan ends here.
    let view = unsafe { cx.lend_raw(&RawData { element: element.clone(), start, dimensions, is_writable: true }, ()) }?;
    let result = cx.call(&function, &view);
    cx.end_loan(&view).and(result)
}

#[test]
fn strides_of_any_sign_reach_only_their_elements() {
    in_every_mode(|cx| {
        let int = cx.find_type("int64_t")?;
        let number = "local a = ... for i = 0, #a - 1 do a[i] = a[i] + i + 1 end";
        let mut memory = [0i64; 300];
        run_on(cx, (&mut memory, 299), &int, &[(100, -24)], number)?;
        assert!((0..300).all(|at| memory[at] == if at % 3 == 2 { 100 - at as i64 / 3 } else { 0 }));

        let gather = "local a, sum = ..., 0 for i = 0, #a - 1 do sum = sum + i * a[i * 7 % 64] end return sum";
        let sum = run_on(cx, (&mut memory, 299), &int, &[(100, -24)], gather)?;
        assert_eq!(sum.as_i64(), Some((0..100).map(|i| i * (i * 7 % 64 + 1)).sum()));

        let mut one = [0i64];
        run_on(cx, (&mut one, 0), &int, &[(100, 0)], number)?;
        assert_eq!(one, [5050]);

        let mut columns = [0i64; 6];
        let fill = "for i, row in ipairs(...) do for j = 0, #row - 1 do row[j] = 10 * i + j end end";
        run_on(cx, (&mut columns, 0), &int, &[(2, 8), (3, 16)], fill)?;
        assert_eq!(columns, [0, 10, 1, 11, 2, 12]);
        for axes in [[(2, 8), (3, 16)], [(2, 24), (3, 8)]] {
            let past_the_row = run_on(cx, (&mut columns, 0), &int, &axes, "return (...)[0][3]");
            assert_fails(past_the_row, ErrorKind::InvalidIndex, "length 3");
        }
        for escape in ["ffi.cast('char *', a)", "ffi.fill(a, 8)", "a + 1", "ffi.new(a)", "ffi.cast('int64_t *', a)"] {
            let source = format!("local ffi, a = require 'ffi', ... return {escape}");
            assert!(run_on(cx, (&mut columns, 0), &int, &[(3, 16)], &source).is_err(), "{escape}");
        }
        Ok(())
    });
}

#[test]
fn a_strided_loop_runs_in_lanes() -> Result<()> {
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build();
    let (mut cx, mut memory) = (engine.context().build(), vec![4.0f64; 3000]);
    let double = cx.find_type("double")?;
    let roots = "local a = ... for i = 0, #a - 1 do a[i] = math.sqrt(a[i]) end";
    run_on(&mut cx, (&mut memory, 2999), &double, &[(1000, -24)], roots)?;
    assert!(memory.chunks(3).all(|three| three == [4.0, 4.0, 2.0]));
    assert_eq!(cx.explain().loops[0].tier == Tier::Vector, engine.cpu() > trufa::Cpu::Baseline);
    Ok(())
}

#[test]
fn fields_have_an_order_of_bytes_and_gaps_stay_hidden() {
    in_every_mode(|cx| {
        let big = cx.define_type(&Description::Number { kind: NumberKind::Unsigned, size: 2, is_swapped: true })?;
        let nibble = Field { bits: Some(8..12), ..field("nibble", &big, 2) };
        let record = define_struct(cx, 6, vec![field("port", &big, 0), nibble])?;
        let mut memory: [u8; 12] = [1, 2, 0xab, 0xcd, 7, 7, 0, 0, 0x10, 0x22, 9, 9];
        let mut run = |cx: &mut Scope, source| run_on(cx, (&mut memory, 0), &record, &[(2, 6)], source);
        assert_eq!(run(cx, "local a = ... a[1] = a[0] return a[1].port << 4 | a[1].nibble")?.as_i64(), Some(0x102b));
        assert_fails(run(cx, "(...)[0].port = 65536"), ErrorKind::UnsupportedType, "does not fit");
        assert_fails(run(cx, "require('ffi').fill(..., 12)"), ErrorKind::UnsupportedType, "not plain data");
        assert_eq!(memory[6..], [1, 2, 0x1b, 0x22, 9, 9]);

        assert_fails(define_struct(cx, 3, vec![field("a", &big, 2)]), ErrorKind::UnsupportedType, "outside");
        let tail = cx.find_type("char[1]")?;
        let open = define_struct(cx, 6, vec![field("tail", &tail, 0)])?;
        assert_fails(run_on(cx, (&mut memory, 0), &open, &[], ""), ErrorKind::UnsupportedType, "hidden bytes");
        Ok(())
    });
}

#[test]
fn a_loan_ends_once_and_lets_its_owner_go() -> Result<()> {
    let (mut cx, owner) = (Context::new(), Arc::new([5u8; 4]));
    let (element, start) = (cx.find_type("uint8_t[4]")?, owner.as_ptr().cast_mut());
    let data = RawData { element, start, dimensions: Vec::new(), is_writable: false };
    // SAFETY: the owner keeps the bytes, which are only read.
    let (ended, dropped) = unsafe { (cx.lend_raw(&data, owner.clone())?, cx.lend_raw(&data, owner.clone())?) };
    assert_fails(cx.set_element(&ended, 0, 1), ErrorKind::UnsupportedMessage, "read-only");
    cx.end_loan(&ended).and(cx.end_loan(&ended))?;
    assert_fails(cx.get_element::<u8>(&ended, 0), ErrorKind::Expired, "expired");
    assert_eq!(Arc::strong_count(&owner), 2);
    drop(dropped);
    cx.add_pressure(usize::MAX)?;
    assert_eq!(Arc::strong_count(&owner), 1);
    let made = cx.eval("made.lua", "return require('ffi').new('int[4]')")?;
    assert_fails(cx.end_loan(&made), ErrorKind::UnsupportedMessage, "no loan");
    Ok(())
}

#[test]
fn shared_memory_outlives_its_context() -> Result<()> {
    for rows in [2, 100_000] {
        let mut cx = Context::new();
        let made = cx.eval(
            "made.lua",
            format!("return require('ffi').new('int[?][3]', {rows}, {{ 7, 8, 9 }}, {{ 7, 8, 9 }})"),
        )?;
        let (data, _keeper) = cx.share_raw(&made)?;
        assert_eq!(data.dimensions, [Dimension { length: rows, stride: 12 }, Dimension { length: 3, stride: 4 }]);
        let int = Description::Number { kind: NumberKind::Signed, size: 4, is_swapped: false };
        assert_eq!(cx.describe_type(&data.element)?, int);
        drop(made);
        cx.collect_garbage()?;
        cx.eval::<()>("more.lua", format!("require('ffi').new('int[?][3]', {rows})"))?;
        let text = cx.eval("text.lua", "return require('ffi').cast('const char (*)[2]', 'ab')[0]")?;
        assert_fails(cx.share_raw(&text), ErrorKind::UnsupportedMessage, "can be shared");
        drop(cx);
        // SAFETY: the keeper keeps these rows.
        assert_eq!(unsafe { data.start.cast::<[i32; 3]>().add(1).read() }, [7, 8, 9]);
    }
    Ok(())
}
