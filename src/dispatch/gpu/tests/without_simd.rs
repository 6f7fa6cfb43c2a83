//! Loops that are offloaded although they have no CPU kernel.

use super::{Driver, driver};
use crate::backend::ptx::Failure;
use crate::backend::ptx::simulator::Simulator;
use crate::{Context, Cpu, Engine, Gpu, HotLoop, Stress, Tier, Value};

fn create_context(cpu: Cpu, gpu: Gpu, driver: Driver) -> Context {
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() });
    engine.cpu(cpu).gpu(gpu).driver(driver).build().context().build()
}

/// The loop on line 2.
fn find_loop(cx: &mut Context) -> HotLoop {
    let explanation = cx.explain();
    let found = explanation.loops.iter().find(|it| it.location.line == 2);
    found.unwrap_or_else(|| panic!("no loop at line 2\n{explanation}")).clone()
}

/// Runs a loop over `body` with `Gpu::Always`, and compares its results and stores with the interpreter's. In `body`,
/// `shifted` is `a + 1`.
fn compare_with_interpreter(cpu: Cpu, driver: Driver, body: &str) -> HotLoop {
    let source = format!(
        r#"local function run(a, b, shifted, n) local total = 0
        for i = 0, n do
        {body} end return total end
        local ffi, results = require "ffi", {{}}
        local a, b = ffi.new "int64_t[400]", ffi.new "int64_t[400]"
        for round = 1, 6 do
            for i = 0, 399 do a[i] = (i * 37 + round) % 101 end
            results[round] = tostring(select(2, pcall(run, a, b, a + 1, 299)))
        end
        for i = 0, 399 do results[#results + 1] = a[i] .. ":" .. b[i] end
        return table.concat(results, " ")"#
    );
    let mut interpreter = Engine::builder().tier(Tier::Interpreter).build().context().build();
    let expected: String = interpreter.eval("=script", &source).unwrap();
    let mut cx = create_context(cpu, Gpu::Always, driver);
    assert_eq!(cx.eval::<String>("=script", &source).unwrap(), expected, "{}", cx.explain());
    find_loop(&mut cx)
}

#[test]
fn a_loop_is_offloaded_at_the_baseline_cpu_level() {
    for body in [
        "b[i] = a[i] * 3 + i total = total + a[i]",
        "if i > 200 and a[i] > 90 then break end b[i] = a[i]",
        "b[i] = 1000 // (a[i] * 1000 + i - a[250] * 1000 - 250)",
        "a[i] = a[i + 1] + 1",
    ] {
        let found = compare_with_interpreter(Cpu::Baseline, driver(&Simulator::default()), body);
        assert!(found.tier == Tier::Vector && found.note.contains("iterations on the GPU"), "{body}: {found:?}");
        assert!(found.note.contains("not vectorized on the CPU"), "{body}: {found:?}");
    }
}

#[test]
fn a_loop_that_the_simd_cost_model_rejects_is_offloaded() {
    let body = "local sum = 0 for j = 0, 99 do sum = sum + a[i + j] end b[i] = sum";
    let found = compare_with_interpreter(Cpu::Avx2, driver(&Simulator::default()), body);
    assert!(found.tier == Tier::Vector && found.note.contains("iterations on the GPU"), "{found:?}");
    assert!(found.note.contains("not vectorized on the CPU: its inner loop is vectorized"), "{found:?}");
}

#[test]
fn scalar_code_runs_what_cannot_be_offloaded() {
    for (driver, body, expected) in [
        (Driver::new(|| Err(Failure::NoDriver)), "b[i] = a[i] * 3", "no NVIDIA driver is installed"),
        (driver(&Simulator::default()), "shifted[i] = a[i] + 1", "the runtime alias checks failed"),
    ] {
        let found = compare_with_interpreter(Cpu::Baseline, driver, body);
        assert!(
            found.tier == Tier::Scalar && found.note.ends_with(&format!("not on the GPU: {expected}")),
            "{found:?}"
        );
    }
}

#[test]
fn auto_times_the_scalar_loop() {
    let source = r#"local function run(a, n, steps)
        for i = 0, n - 1 do local x = i + 0.5
        for _ = 1, steps do x = math.sqrt(x * x + 1) / 1.0001 end
        a[i] = x end end
        local ffi = require "ffi"
        local actual, expected = ffi.new "double[200]", ffi.new "double[200]"
        run(expected, 200, 1500)
        return function()
            ffi.fill(actual, 1600) run(actual, 200, 1500)
            assert(ffi.string(actual, 1600) == ffi.string(expected, 1600))
        end"#;
    let mut cx = create_context(Cpu::Baseline, Gpu::Auto, driver(&Simulator::default()));
    let run_round: Value = cx.eval("=script", source).unwrap();
    let is_offloaded = |_| {
        cx.call::<()>(&run_round, ()).unwrap();
        find_loop(&mut cx).note.contains("iterations on the GPU")
    };
    assert!((0..20_000).any(is_offloaded), "{}", cx.explain());
}
