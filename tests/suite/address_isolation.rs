//! A sandboxed script can neither change a stored pointer nor see a real address.

use trufa::{Context, RawData, Result, Value};

use crate::hosting::in_every_mode;

const DECLARATIONS: &str = "
    typedef struct { int id; char *name; } Inner;
    typedef struct {
      char flag[1]; char *name; Inner inner; char *names[2];
      union { long number; struct { int low, high; } halves; char *text; };
      int count; char tail[];
    } Outer;";
const POINTER_WORDS: [usize; 5] = [1, 3, 4, 5, 6];

fn lend_outer(cx: &mut Context, words: &mut [u64; 8]) -> Result<Value> {
    cx.declare(DECLARATIONS)?;
    let (element, start) = (cx.find_type("Outer")?, words.as_mut_ptr().cast());
    // SAFETY: the caller ends the loan before it uses `words` again, and nothing follows the pointers.
    unsafe { cx.lend_raw(&RawData { element, start, dimensions: Vec::new(), is_writable: true }, ()) }
}

#[test]
fn no_store_reaches_a_pointer() {
    let source = r#"
        local outer, ffi = ..., require "ffi"
        local bytes = ffi.new "char[4]"
        for statement, message in pairs {
          ["outer.name = nil"] = "native access",
          ["outer.name = bytes"] = "native access",
          ["outer.names[1] = nil"] = "native access",
          ["outer.inner.name = nil"] = "native access",
          ["outer.inner = { id = 1 }"] = "holds a pointer",
          ["outer.names = {}"] = "holds a pointer",
          ["outer.number = 1"] = "read-only",
          ["outer.halves.high = 1"] = "read-only",
          ["outer.flag[8] = 1"] = "out of bounds",
          ["outer.tail[-8] = 1"] = "out of bounds",
          ["ffi.fill(outer, 16)"] = "plain data",
          ["ffi.new('Inner', 1, bytes)"] = "native access",
        } do
          local attempt = load("local outer, ffi, bytes = ... " .. statement)
          for _ = 1, 20 do
            local ok, problem = pcall(attempt, outer, ffi, bytes)
            assert(not ok and problem:find(message, 1, true), statement .. ": " .. tostring(problem))
          end
        end
        for round = 1, 20 do outer.flag[0], outer.inner.id, outer.count, outer.tail[3] = 1, 2, 3, round end
        local own = ffi.new("Inner", { id = 4 })
        own.name = nil
        return outer.number"#;
    in_every_mode(|cx| {
        let mut words = [0x1000; 8];
        let outer = lend_outer(cx, &mut words)?;
        let script = cx.load("=script", source)?;
        assert_eq!(cx.call::<i64>(&script, &outer)?, 0x1000);
        cx.end_loan(&outer)?;
        assert_eq!(POINTER_WORDS.map(|index| words[index]), [0x1000; 5]);
        assert_eq!([words[0], words[2], words[7]], [0x1001, 2, 20 << 56 | 3]);
        Ok(())
    });
}

#[test]
fn the_host_may_set_a_pointer_member() {
    let (mut cx, mut words) = (Context::new(), [0x1000; 8]);
    let outer = lend_outer(&mut cx, &mut words).unwrap();
    cx.set_member(&outer, "name", Value::NIL).unwrap();
    cx.end_loan(&outer).unwrap();
    assert_eq!(words[1], 0);
}

const SHOW_ADDRESSES: &str = r#"
    local ffi, table = require "ffi", {}
    local array, cast = ffi.new "double[1000]", 0
    local function show(value) return tonumber(tostring(value):match "0x%x+") end
    for _ = 1, 50 do cast = ffi.cast("intptr_t", array) end
    assert(show(array) == cast and show(array + 999) == cast + 7992 and cast % 8 == 0)
    assert(show(table) == tonumber(("%p"):format(table)) and show(table) ~= show({}))
    return array, cast, table, show(table), show(print)"#;

#[test]
fn only_native_access_shows_real_addresses() {
    let show = |cx: &mut Context| -> Result<([bool; 2], i64)> {
        let (array, array_address, table, table_address, function_address): (Value, usize, Value, usize, i64) =
            cx.eval("=script", SHOW_ADDRESSES)?;
        let is_table_real = format!("{table:?}").contains(&format!("{table_address:#x}"));
        Ok(([cx.address_of(&array)? == array_address, is_table_real], function_address))
    };
    // SAFETY: the script follows no raw pointer.
    let (are_real, real_address) = show(&mut unsafe { Context::builder().allow_native_access() }.build()).unwrap();
    assert_eq!(are_real, [true; 2]);
    in_every_mode(|cx| {
        let (are_real, address) = show(cx)?;
        assert!(are_real == [false; 2] && address != real_address);
        Ok(())
    });
}
