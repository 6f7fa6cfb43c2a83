//! Which tier a loop runs in, and that speculation settles.

#![cfg(feature = "jit")]

use trufa::{Context, Cpu, Engine, Explanation, Foreign, Stress, Tier, Value};

/// Compiles on the script's thread, so that what ran where does not depend on timing.
fn context(tier: Tier) -> Context {
    Engine::builder().tier(tier).stress(Stress { compile: true, ..Stress::default() }).build().context().build()
}

fn explain(tier: Tier, source: &str) -> Explanation {
    let mut cx = context(tier);
    cx.eval::<()>("test.lua", source).unwrap();
    cx.explain()
}

fn tier_of(explanation: &Explanation, line: u32) -> Tier {
    explanation.loops.iter().find(|found| found.location.line == line).map_or(Tier::Interpreter, |found| found.tier)
}

/// The highest tier that this machine has.
fn best() -> Tier {
    if Engine::default().cpu() == Cpu::Baseline { Tier::Scalar } else { Tier::Vector }
}

const SCALE: &str = r#"local cells = require("ffi").new("struct { double x, y; }[?]", 500)
for i = 0, 499 do cells[i].y = i * 0.5 + cells[i].x end
for i = 1, 499 do cells[i].x = cells[i - 1].x + 1 end
assert(cells[499].y == 249.5 and cells[499].x == 499)"#;

#[test]
fn an_independent_loop_runs_in_the_highest_tier_allowed() {
    for tier in [Tier::Interpreter, Tier::Scalar, Tier::Vector] {
        assert_eq!(tier_of(&explain(tier, SCALE), 2), tier.min(best()));
    }
}

#[test]
fn a_loop_that_reads_its_own_stores_stays_scalar() {
    let explanation = explain(Tier::Vector, SCALE);
    assert_eq!(tier_of(&explanation, 3), Tier::Scalar, "{explanation}");
}

#[test]
fn a_loop_over_a_lent_slice_runs_in_lanes() {
    #[derive(Foreign, Clone, Default)]
    struct Body {
        x: f64,
        speed: f32,
    }
    let mut cx = context(Tier::Vector);
    let source = "return function(bodies, dt)
                    for i = 0, #bodies - 1 do bodies[i].x = bodies[i].x + bodies[i].speed * dt end
                  end";
    let step: Value = cx.eval("test.lua", source).unwrap();
    let mut bodies = vec![Body { x: 1.0, speed: 3.0 }; 1001];
    (0..4).for_each(|_| cx.call::<()>(&step, (&mut bodies[..], 0.5)).unwrap());
    assert!(bodies.iter().all(|body| body.x == 7.0));
    assert_eq!(tier_of(&cx.explain(), 2), best());
}

#[test]
fn code_is_compiled_off_the_scripts_thread_by_default() {
    let mut cx = Context::new();
    cx.eval::<()>("test.lua", "local s = 0 for i = 1, 5000 do s = s * 3 % 1001 + i end").unwrap();
    assert_eq!(tier_of(&cx.explain(), 1), Tier::Scalar);
}

#[test]
fn a_site_that_keeps_failing_settles() {
    let source = r#"local things = { 1, 0.5, "2", setmetatable({}, { __add = function() return 4 end }), 1 << 62, "0x1p1" }
    local function add(a) return a + 1 end
    local function index(t, k) return t[k] end
    for i = 1, 30000 do
      add(things[i // 100 % #things + 1])
      index(i % 7 == 0 and "text" or things, i % 3 == 0 and "len" or i % 11)
    end"#;
    let explanation = explain(Tier::Vector, source);
    let thrown_away: u32 = explanation.deoptimizations.iter().map(|found| found.count).sum();
    assert!((1..16).contains(&thrown_away), "{explanation}");
    assert_eq!(tier_of(&explanation, 4), Tier::Scalar);
}

#[test]
fn an_inlined_tail_call_does_not_leave_compiled_code() {
    let source = "local function inner(x) return x + 1 end
                  local function outer(x) return inner(x) end
                  local sum = 0
                  for i = 1, 2000 do sum = sum + outer(i) end";
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).build();
    let exits =
        crate::events::recorded(&engine, source).iter().filter(|fields| fields["message"] == "deoptimize").count();
    assert!(exits <= 1, "{exits} exits");
}

#[test]
fn a_generic_site_is_reported_with_its_layouts() {
    let source = "local all = { { a = 1, x = 1 }, { b = 1, x = 1 }, { c = 1, x = 1 }, { x = 1 } }
                  local sum = 0
                  for i = 1, 100 do sum = sum + all[i % 4 + 1].x end";
    let sites = explain(Tier::Scalar, source).sites;
    assert_eq!((sites.len(), sites[0].location.line, sites[0].member.as_deref()), (1, 3, Some("x")));
    assert_eq!(sites[0].layouts, ["{b, x}", "{c, x}", "{x}", "{a, x}"]);
}

#[test]
fn objects_that_do_not_escape_are_not_allocated() {
    let source = r#"local Vec = require("ffi").typeof "struct { double x, y; }"
    local function run(n)
      local sum = Vec(0, 0)
      for i = 1, n do
        local point, scale = { x = i, y = 2 }, function(v) return v * i end
        sum = Vec(sum.x + point.x, sum.y + scale(point.y))
      end
      return sum.x + sum.y
    end
    for _ = 1, 30 do run(10) end
    collectgarbage "stop"
    local before = collectgarbage "count"
    assert(run(100000) == 3 * 5000050000)
    assert(collectgarbage "count" - before < 16)"#;
    explain(Tier::Scalar, source);
}

#[test]
fn a_function_with_many_loops_is_not_built_once_for_each() {
    let source = "local f = load('local sum = 0 ' .. ('for i = 1, 30 do sum = sum + i end '):rep(500) .. 'return sum')
                  for _ = 1, 50 do assert(f() == 500 * 465) end";
    let all = crate::events::recorded(&Engine::default(), source);
    let built = all.iter().filter(|fields| fields["message"] == "build_graph").count();
    assert!((1..100).contains(&built), "{built} graphs");
}

#[test]
fn a_hot_loop_is_compiled_alone_when_its_function_is_too_large() {
    let filler = "t.a = t.a + t.b * t.c t.b = t.c - t.a ".repeat(6000);
    let source = format!(
        "local t, sum = {{ a = 0, b = 0, c = 0 }}, 0 for round = 1, 4 do
           for i = 1, 1000 do sum = sum * 3 % 1001 + i end\n{filler}\nend assert(sum == 1289, sum)"
    );
    let mut cx = context(Tier::Scalar);
    cx.eval::<()>("test.lua", &source).unwrap();
    assert_eq!(tier_of(&cx.explain(), 2), Tier::Scalar);
}

#[test]
fn every_tier_works_while_its_thread_is_ending() {
    fn total() -> f64 {
        let engine = Engine::builder().threads(2).stress(trufa::Stress { compile: true, ..Default::default() }).build();
        let source = "local a, sum = require('ffi').new('double[4096]'), 0.0
            for _ = 1, 3 do
              for i = 0, 4095 do a[i] = i end
              for i = 0, 4095 do sum = sum + math.floor(math.exp(math.log(a[i] + 1.5))) end
            end
            return sum + #('abc'):match('%a+')";
        engine.context().build().eval("test.lua", source).unwrap()
    }
    struct Last(std::sync::mpsc::Sender<f64>);
    impl Drop for Last {
        fn drop(&mut self) {
            self.0.send(total()).unwrap();
        }
    }
    thread_local!(static LAST: std::cell::OnceCell<Last> = const { std::cell::OnceCell::new() });
    let (sender, receiver) = std::sync::mpsc::channel();
    // What is made first is dropped last.
    let thread = std::thread::spawn(|| {
        LAST.with(|last| _ = last.set(Last(sender)));
        total()
    });
    assert_eq!([thread.join().unwrap(), receiver.recv().unwrap()], [f64::from(3 * 2048 * 4097 + 3); 2]);
}
