//! Each reason for a loop to stay in a lower tier, and that following its advice gets the same result from a higher one.

#![cfg(all(feature = "jit", target_arch = "x86_64"))]

use trufa::{Context, Cpu, Engine, EngineBuilder, Explanation, HotLoop, Stress, Tier};

use crate::process::{is_alone, refuse_pages};

/// Compiles on the script's thread and never times lanes, so that what ran where does not depend on a clock.
fn prompt() -> EngineBuilder {
    assert!(Engine::default().cpu() > Cpu::Baseline, "these tests need AVX2");
    Engine::builder().stress(Stress { compile: true, ..Stress::default() })
}

fn trusting(engine: EngineBuilder) -> Context {
    // SAFETY: the scripts here touch only their own arrays.
    unsafe { engine.build().context().allow_everything() }.build()
}

/// The data is exact in floats, so that a rewritten formula gives the same bits.
const DATA: &str = r#"
ffi = require "ffi"
T = ffi.typeof "struct { double x, y; int32_t k; union { uint16_t w; uint8_t c; }; }[?]"
a, b, t, u, objects, mixed, grid, digits, text = T(400), T(400), {}, {}, {}, {}, {}, {}, ("trufa"):rep(80)
for i = 0, 399 do
  b[i].x, b[i].k, t[i + 1], u[i + 1], digits[i + 1] = i * 37 % 101 / 4, i * 53 % 97, i / 2, 0.0, tostring(i)
  objects[i + 1], grid[i + 1] = { x = i / 2 }, { table.unpack(t, 1, i % 2 + 1) }
  mixed[i + 1] = load("return { k" .. i % 20 .. " = 0, x = " .. i .. " }")()
end
square = {} for y = 1, 40 do square[y] = { table.unpack(t, 1, 40) } end
function outcome(...)
  return table.concat({ ... }, " ") .. table.concat(u, ",") .. ffi.string(a, ffi.sizeof(a)):gsub(".", string.byte)
end"#;

/// Runs `code` twelve times with `n` at 300. Returns `r` with all that it assigned, and the explanation.
fn run(mut cx: Context, code: &str) -> (String, Explanation) {
    cx.eval::<()>("data.lua", DATA).unwrap();
    let source = format!(
        "local function run(a, b, t, u, n) local r = 0 {code}
         return r end
         local r for _ = 1, 12 do r = coroutine.wrap(run)(a, b, t, u, 300) end return outcome(r)"
    );
    (cx.eval("test.lua", source).unwrap_or_else(|error| panic!("{error}\n{code}")), cx.explain())
}

/// The outermost loop on the line of `code` that ends in `--`.
#[track_caller]
fn marked<'a>(code: &str, explanation: &'a Explanation) -> &'a HotLoop {
    let line = code.lines().position(|line| line.ends_with("--")).unwrap_or(0) as u32 + 1;
    let mut loops = explanation.loops.iter().filter(|hot| hot.location.file == "test.lua" && hot.location.line == line);
    loops.next_back().unwrap_or_else(|| panic!("no loop at line {line}\n{code}\n{explanation}"))
}

/// The marked loop, or else the one on the first line, is scalar in `slow` and in lanes in `fast`.
#[track_caller]
fn follow(slow: &str, reason: &str, advice: &str, fast: &str) {
    follow_from(prompt(), slow, reason, advice, fast);
}

#[track_caller]
fn follow_from(engine: EngineBuilder, slow: &str, reason: &str, advice: &str, fast: &str) {
    let (expected, before) = run(trusting(engine), slow);
    let hot = marked(slow, &before);
    let is_advised = hot.advice.as_ref().is_some_and(|given| given.contains(advice));
    assert!(hot.tier == Tier::Scalar && hot.note.contains(reason) && is_advised, "{slow}\n{hot:?}");
    let (actual, after) = run(trusting(prompt()), fast);
    assert_eq!(marked(fast, &after).tier, Tier::Vector, "{fast}\n{:?}", marked(fast, &after));
    assert!(actual == expected, "the results differ\n{slow}\n{fast}");
}

#[track_caller]
fn stays_scalar(engine: EngineBuilder, code: &str, reason: &str) {
    let explanation = run(trusting(engine), code).1;
    let hot = marked(code, &explanation);
    assert!(hot.tier == Tier::Scalar && hot.note.contains(reason) && hot.advice.is_none(), "{code}\n{hot:?}");
}

#[test]
fn calls_that_are_not_inlined() {
    follow(
        "for i = 0, n do a[i].x = math.atan(b[i].x) * 2 + 1 end",
        "calls 'math.atan'",
        "a loop of its own",
        "for i = 0, n do a[i].x = math.atan(b[i].x) end\n for i = 0, n do a[i].x = a[i].x * 2 + 1 end --",
    );
    follow(
        "for i = 0, n do local _, size = pcall(math.abs, b[i].x) a[i].x = size end",
        "protected call",
        "around the whole loop",
        "pcall(function() for i = 0, n do a[i].x = math.abs(b[i].x) end end)",
    );
    let series = format!("local v = 0.0\n for j = 1, 20 do {} end", "v = v * 0.5 + x ".repeat(50));
    follow(
        &format!("sum = sum or function(x) {series} return v end\n for i = 0, n do a[i].x = sum(b[i].x) end --"),
        "which has a large loop",
        "write its loop inside",
        &format!("for i = 0, n do local x = b[i].x {series} a[i].x = v end"),
    );
    let steps = "x = x * 0.5 + 1 ".repeat(100);
    follow(
        &format!("local function long(x) {steps} return x end for i = 0, n do a[i].x = long(b[i].x) end"),
        "calls 'long', which is too large",
        "write its body in the loop",
        &format!("for i = 0, n do local x = b[i].x {steps} a[i].x = x end"),
    );
    follow(
        "local each = { math.abs, math.atan } for i = 0, n do a[i].x = each[i % 2 + 1](b[i].x) end",
        "several functions",
        "a loop of its own",
        "for i = 0, n, 2 do a[i].x = math.abs(b[i].x) end\n for i = 1, n, 2 do a[i].x = math.atan(b[i].x) end",
    );
}

#[test]
fn iterators() {
    let numeric = "for i = 1, #t do u[i] = t[i] * 2 end";
    follow("for i, v in pairs(t) do u[i] = v * 2 end", "'pairs'", "for i = 1, #t", numeric);
    follow(
        "for i, v in pairs(t) do u[i] = v * 2 end",
        "'pairs'",
        "ipairs",
        "for i, v in ipairs(t) do u[i] = v * 2 end",
    );
    follow(
        "for i, v in coroutine.wrap(function()\n for i = 1, #t do coroutine.yield(i, t[i]) end end) do u[i] = v * 2 end",
        "an iterator",
        "numeric 'for'",
        numeric,
    );
}

#[test]
fn strings() {
    follow(
        "local s = text for i = 1, #s do if s:sub(i, i) == 'a' then r = r + 1 end end",
        "'sub'",
        "s:byte(i)",
        "local s = text for i = 1, #s do if s:byte(i) == 97 then r = r + 1 end end",
    );
    follow(
        "r = '' for i = 1, n do r = r .. t[i] * 2 end",
        "'..'",
        "table.concat",
        "local v = { table.unpack(t, 1, n) } for i = 1, n do v[i] = t[i] * 2 end r = table.concat(v)",
    );
    follow(
        "local d = digits for i = 1, n do u[i] = d[i] * 0.5 end",
        "converts a string",
        "plain numbers",
        "local d = {} for i = 1, n do d[i] = tonumber(digits[i]) end\n for i = 1, n do u[i] = d[i] * 0.5 end --",
    );
}

#[test]
fn operators_that_call_the_c_library() {
    let each = |value: &str| format!("for i = 0, n do local x = b[i].x a[i].x = {value} end");
    follow(&each("x ^ 3"), "'^'", "x * x * x", &each("x * x * x"));
    follow(&each("(x * x) ^ 0.5"), "'^'", "math.sqrt", &each("math.sqrt(x * x)"));
    follow(&each("x % -3.5"), "'%'", "x - x // y * y", &each("x - x // -3.5 * -3.5"));
}

#[test]
fn tables() {
    let full = "for i = 1, n do a[i].x = t[i] * 2 end r, a[0].x = a[n].x, 0 ffi.fill(a, ffi.sizeof(a))";
    for append in ["v[#v + 1] = t[i] * 2", "table.insert(v, t[i] * 2)", "v[i] = t[i] * 2"] {
        follow(&format!("local v = {{}} for i = 1, n do {append} end r = v[n]"), "adds elements", "'ffi' array", full);
    }
    follow(
        "local by = { [-1] = 0.5, [1000] = 2.5 } for i = 0, n do a[i].x = b[i].x * 3 * by[i % 2 * 1001 - 1] + 1 end",
        "dictionary",
        "number the keys",
        "local by = { 0.5, 2.5 } for i = 0, n do a[i].x = b[i].x * 3 * by[i % 2 + 1] + 1 end",
    );
    follow(
        "local rows = grid for i = 1, n do r = r + #rows[i] end",
        "the length of a table",
        "keep the lengths",
        "local lengths = {} for i = 1, n do lengths[i] = #grid[i] end\n for i = 1, n do r = r + lengths[i] end --",
    );
    follow(
        "local all = mixed for i = 1, n do r = r + all[i].x end",
        "'x' has to be looked up",
        "the same fields",
        "local all = {} for i = 1, n do all[i] = { k = 0, x = i - 1 } end\n for i = 1, n do r = r + all[i].x end --",
    );
    follow(
        "local all = objects for i = 1, n do all[i].x = t[i] * 2 end r = all[n].x",
        "a different table",
        "array of structs",
        "local all = T(n + 1) for i = 1, n do all[i].x = t[i] * 2 end r = all[n].x",
    );
    // Stress would keep it in lanes.
    follow_from(
        Engine::builder(),
        "local all = objects for i = 1, n do local o = all[i] if o.x > 9 then r = r + 1 end end",
        "a different table",
        "each field in its own array",
        "for i = 1, n do if t[i] > 9 then r = r + 1 end end",
    );
    follow(
        "for i = 0, n do a[i] = { x = b[i].x, y = i } end",
        "from a table",
        "one by one",
        "for i = 0, n do a[i].x, a[i].y = b[i].x, i end",
    );
    follow(
        "local all = { table.unpack(objects) } for i = 1, n do all[i] = { x = t[i] * 2 } end r = all[n].x",
        "makes a table",
        "before the loop",
        "local all = T(n + 1) for i = 1, n do all[i].x = t[i] * 2 end r = all[n].x",
    );
}

#[test]
fn values_that_pass_between_iterations() {
    follow(
        "local at = 0.0 for i = 0, n do a[i].x = math.sin(at) at = at + 0.25 end",
        "the variable 'at' carries",
        "from the index",
        "for i = 0, n do a[i].x = math.sin(i * 0.25) end",
    );
    follow(
        "for i = 0, n do r = r * 3 + b[i].k a[i].x = math.sin(b[i].x) end",
        "the variable 'r' carries",
        "a second loop",
        "for i = 0, n do a[i].x = math.sin(b[i].x) end\n for i = 0, n do r = r * 3 + b[i].k end",
    );
    follow(
        "for x = 0, 75, 0.25 do if x * x > 50 then r = r + 1 end end",
        "counts in floats",
        "count in integers",
        "for i = 0, n do local x = i * 0.25 if x * x > 50 then r = r + 1 end end",
    );
    follow(
        "for i = 1, n do a[i].x = a[i - 1].x * 0 + b[i].x end",
        "an earlier one assigns",
        "a second array",
        "local old = T(400) for i = 1, n do a[i].x = old[i - 1].x * 0 + b[i].x end",
    );
    follow(
        "total = 0 for i = 0, n do total = total + b[i].k end r = total",
        "the same global",
        "work in a local",
        "local sum = 0 for i = 0, n do sum = sum + b[i].k end total = sum r = total",
    );
}

#[test]
fn stores_that_may_collide() {
    follow(
        "local g = square for x = 1, 40 do\n for y = 1, 40 do g[y][x] = t[x] * y end end r = g[7][9] --",
        "may collide",
        "grid[y][x]",
        "local g = square for y = 1, 40 do\n for x = 1, 40 do g[y][x] = t[x] * y end end r = g[7][9] --",
    );
    follow(
        "for i = 0, n do a[b[i].k].x = math.sin(b[i].x) end",
        "may collide",
        "a loop of its own",
        "local v = T(400) for i = 0, n do v[i].x = math.sin(b[i].x) end\n for i = 0, n do a[b[i].k].x = v[i].x end",
    );
    follow(
        "for i = 0, n do a[i].c = i r = r + a[i].w end",
        "some of the bytes",
        "one of the members",
        "for i = 0, n do a[i].w = a[i].w & 0xff00 | i & 0xff r = r + a[i].w end",
    );
    follow(
        "local p = a + (n & 1) + 1 for i = 0, n do p[i].x = a[i].x * 0 + i end",
        "overlap",
        "does not read",
        "local p, old = a + (n & 1) + 1, T(400) for i = 0, n do p[i].x = old[i].x * 0 + i end",
    );
}

#[test]
fn the_shape_of_the_loop() {
    follow(
        "local i = 0 while i * i < n * n do r, i = r + i, i + 1 end",
        "trip count is not known when it starts",
        "up to a bound",
        "for i = 0, n do if i * i >= n * n then break end r = r + i end",
    );
    follow(
        "for row = 0, 74 do\n for i = row * 4, row * 4 + 3 do a[i].x = b[i].x * 2 end end --",
        "too few iterations",
        "merge short loops",
        "for i = 0, 299 do a[i].x = b[i].x * 2 end",
    );
    let half = "x = math.sin(x) ".repeat(20);
    follow(
        &format!("for i = 0, n do local x = b[i].x {half} {half} {half} a[i].x = x end"),
        "too large",
        "split it",
        &format!(
            "for i = 0, n do local x = b[i].x {half} a[i].x = x end
             for _ = 1, 2 do for i = 0, n do local x = a[i].x {half} a[i].x = x end end"
        ),
    );
    follow(
        "local p = ffi.cast(ffi.typeof('$ *', ffi.typeof(b[0])), ffi.cast('uintptr_t', b + 0))
         for i = 0, 399 do if p[i].k == 96 and i > 200 then break end r = r + i end --",
        "a pointer without bounds",
        "ffi.new",
        "for i = 0, 399 do if b[i].k == 96 and i > 200 then break end r = r + i end",
    );
}

#[test]
fn reasons_without_advice() {
    let plain = "for i = 0, n do a[i].x = b[i].x * 2 end";
    stays_scalar(prompt().cpu(Cpu::Baseline), plain, "needs AVX2");
    stays_scalar(prompt(), "r = 0.0 for i = 0, n do r = r + b[i].x end", "floating-point sum");
    stays_scalar(
        prompt(),
        "for i = 0, n do\n for j = 1, 1 do a[i].x = a[i].x + j end --\n a[i].y = math.atan(i) end",
        "code without a loop",
    );
    stays_scalar(prompt(), "for i = 0, 9 do\n for j = 0, 39 do a[i * 40 + j].k = j end end", "an inner loop assigns");
    stays_scalar(prompt(), "for i = 0, n do if b[i].k == 9 then break end r = r + i end", "first few iterations");
    stays_scalar(
        prompt(),
        "for i = 0, 49 do local sum = 0\n for j = 0, n do sum = sum + b[i + j].k end a[i].k = sum end",
        "its inner loop is vectorized",
    );
    stays_scalar(
        prompt(),
        "wide = wide or ffi.new('char[?]', 200000000) for i = 0, 195000000, 5000000 do wide[i] = 1 end",
        "elements are too large",
    );
    stays_scalar(prompt(), "for i = 1, n do a[i].k = digits[i] < '5' and 1 or 0 end", "a call into the runtime");
    // Stress would keep it in lanes.
    stays_scalar(
        Engine::builder(),
        "local c = ffi.new 'uint8_t[400]' for i = 0, n do a[i].c = c[c[c[c[i]]]] end",
        "mostly reads at computed indices",
    );
}

#[test]
fn a_loop_that_ends_while_it_is_being_compiled() {
    // Its compilation starts six iterations before its end, so the compiler's thread seldom wins.
    let is_too_late = |_| {
        let mut cx = Context::new();
        cx.eval::<()>("test.lua", "local sum = 0 for i = 1, 1030 do sum = sum + i end").unwrap();
        cx.explain().loops[0].note.contains("before its kernel was ready")
    };
    assert!((0..100).any(is_too_late));
}

#[test]
fn a_limit_on_the_tier() {
    let code = "for _ = 1, 30 do\n for i = 0, n do a[i].x = b[i].x * 2 end end --";
    for tier in [Tier::Interpreter, Tier::Scalar, Tier::Vector] {
        let mut cx = trusting(prompt().tier(tier));
        cx.start_profile().unwrap();
        cx.eval::<()>("data.lua", DATA).unwrap();
        let run = cx.load("test.lua", format!("local n = 300 {code}")).unwrap();
        while !cx.explain().loops.iter().any(|hot| hot.location.file == "test.lua" && hot.location.line == 2) {
            cx.call::<()>(&run, ()).unwrap();
        }
        let explanation = cx.explain();
        let hot = marked(code, &explanation);
        assert_eq!((hot.tier, hot.note.contains("highest tier allowed")), (tier, tier < Tier::Vector), "{hot:?}");
    }
}

/// The explanation of `source` once it has been sampled for a while.
fn sampled(source: &str) -> Explanation {
    let mut cx = trusting(Engine::builder());
    cx.start_profile().unwrap();
    let chunk = cx.load("test.lua", source).unwrap();
    while cx.profile().time.as_millis() < 30 {
        cx.call::<()>(&chunk, ()).unwrap();
    }
    cx.explain()
}

#[test]
fn a_hook_keeps_loops_in_the_interpreter() {
    let spin = "local start = os.clock() while os.clock() < start + 0.3 do end";
    let hooked = sampled(&format!("debug.sethook(function() end, '', 1000) {spin}"));
    let hot = marked(spin, &hooked);
    assert!(hot.tier == Tier::Interpreter && hot.advice.as_ref().unwrap().contains("debug.sethook()"), "{hot:?}");
    let unhooked = sampled(&format!("debug.sethook(function() end, '', 1000) debug.sethook() {spin}"));
    assert_eq!(marked(spin, &unhooked).tier, Tier::Scalar);
}

#[test]
fn a_loop_of_few_iterations_is_not_compiled() {
    let code = "local s = ('x'):rep(1 << 20) for _ = 1, 40 do s = s:gsub('x', 'x') end";
    let explanation = sampled(code);
    let hot = marked(code, &explanation);
    assert!(hot.tier == Tier::Interpreter && hot.note.contains("enough iterations"), "{hot:?}");
}

#[test]
fn a_loop_that_is_too_large_to_compile() {
    let part = "x = math.sin(x) ".repeat(1000);
    let tier_of = |code: &str| {
        let mut cx = Context::new();
        cx.eval::<()>("test.lua", code).unwrap();
        marked(code, &cx.explain()).clone()
    };
    let hot = tier_of(&format!("local x = 1.0 for _ = 1, 1100 do {} end", part.repeat(4)));
    assert!(hot.tier == Tier::Interpreter && hot.advice.as_ref().unwrap().contains("into functions"), "{hot:?}");
    let split = format!("local function part(x) {part} return x end local x = 1.0 for _ = 1, 1100 do x = part(x) end");
    assert_eq!(tier_of(&split).tier, Tier::Scalar);
}

#[test]
#[ignore = "it needs Linux's seccomp"]
fn a_system_that_refuses_executable_pages() {
    if is_alone("advice::a_system_that_refuses_executable_pages") {
        refuse_pages(libc::PROT_EXEC, libc::SECCOMP_RET_ERRNO | libc::EACCES as u32);
        let code = "for i = 0, n do r = r + i end";
        let (result, explanation) = run(trusting(prompt()), code);
        let hot = marked(code, &explanation);
        assert!(result.starts_with("45150") && hot.tier == Tier::Interpreter, "{hot:?}");
        assert!(hot.note.contains("could not be compiled: Permission denied"), "{hot:?}");
    }
}

#[test]
fn the_line_at_fault_is_quoted() {
    let code = "local function noisy(x)\n  return x + math.random(1)\nend\nfor i = 0, n do a[i].x = noisy(i) end --";
    let explanation = run(trusting(prompt()), code).1;
    let hot = marked(code, &explanation);
    let cause = hot.cause.as_ref().unwrap();
    assert_eq!((cause.location.line, cause.source.as_str()), (2, "return x + math.random(1)"));
    assert!(hot.source.starts_with("for i = 0, n") && hot.note.ends_with("(test.lua:2)"), "{hot:?}");
}

#[test]
fn an_earlier_kernel_does_not_hide_a_later_refusal() {
    let code = "rounds = (rounds or 0) + 1 local f = rounds < 5 and math.abs or math.atan
                for i = 0, n do a[i].x = f(b[i].x) end --";
    let explanation = run(trusting(prompt()), code).1;
    let hot = marked(code, &explanation);
    assert!(hot.note.contains("several functions") && hot.note.contains("iterations vectorized in"), "{hot:?}");
    assert!(hot.advice.is_some());
}

#[test]
fn tables_of_one_layout_leave_no_generic_site() {
    let sites = |fields: &str| {
        let code = format!(
            "local all = {{}} for i = 1, 8 do all[i] = load('return {{ k' .. {fields} .. ' = 0, x = 1 }}')() end
             for i = 0, n do r = r + all[i % 8 + 1].x end"
        );
        run(trusting(prompt()), &code).1.sites.iter().filter(|site| site.location.file == "test.lua").count()
    };
    assert_eq!((sites("i"), sites("1")), (1, 0));
}

#[test]
fn the_scripts_in_the_manual() {
    let explained = |source: &str| {
        let mut cx = trusting(prompt());
        let source = source.replace("20000, 500", "2000, 5").replace("print(near)", "return near");
        let near: i64 = cx.eval("test.lua", source).unwrap();
        let text = cx.explain().to_string();
        (near, text.matches(": vector: ").count(), text.contains("'^' calls") && text.contains("the same global"))
    };
    let (near, in_lanes, has_reasons) = explained(include_str!("../../docs/profiling/slow.lua"));
    assert!(near > 0 && in_lanes == 0 && has_reasons);
    assert_eq!(explained(include_str!("../../docs/profiling/fast.lua")), (near, 3, false));
}
