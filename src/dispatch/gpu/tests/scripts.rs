//! Scripts give the same bits with the device as without, whatever becomes of it.

#![expect(unsafe_code)]

use super::{driver, simulated};
use crate::backend::ptx::Failure;
use crate::backend::ptx::simulator::{Sabotage, Simulator};
use crate::backend::ptx::tests::assemble;
use crate::dispatch::gpu::Driver;
use crate::{Bytes, Context, Engine, ErrorKind, Gpu, Stress, Tier};

/// Runs the script that is its argument, and returns what that printed or raised and then the bytes of all its arrays.
const HARNESS: &str = r#"
local source, keeps = ...
local ffi, gpu, arrays, seen = require "ffi", require "gpu", {}, {}
local new = keeps and gpu.new or ffi.new
function ffi.new(...) arrays[#arrays + 1] = new(...) return arrays[#arrays] end
function print(...) for i = 1, select('#', ...) do seen[#seen + 1] = ("%q"):format((select(i, ...))) end end
local ok, problem = pcall(assert(load(source, "=script")))
assert(ok or problem:find "out of bounds", problem)
print(problem)
for _, array in ipairs(arrays) do seen[#seen + 1] = ffi.string(array, ffi.sizeof(array)) end
return table.concat(seen)
"#;

/// The path is relative to the package root, where cargo runs tests, so that the binary also works on another machine.
fn workload(name: &str) -> String {
    std::fs::read_to_string(format!("benches/workloads/{name}.lua")).unwrap()
}

fn context(gpu: Gpu, driver: Driver) -> Context {
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() }).gpu(gpu).driver(driver);
    engine.build().context().build()
}

fn evaluate(cx: &mut Context, source: &str, keeps: bool) -> crate::Result<Vec<u8>> {
    cx.add_module_source(|name| Ok((name == "random").then(|| workload(name))))?;
    let harness = cx.load("=harness", HARNESS)?;
    cx.call::<Bytes<Vec<u8>>>(&harness, (source, keeps)).map(|bytes| bytes.0)
}

/// Compares a script's results with the interpreter's, and returns the note on its loop at `line`.
fn compare(driver: Driver, source: &str, keeps: bool, line: u32) -> String {
    let interpreter = Engine::builder().tier(Tier::Interpreter).build();
    let expected = evaluate(&mut interpreter.context().build(), source, keeps).unwrap();
    let mut cx = context(Gpu::Always, driver);
    assert!(evaluate(&mut cx, source, keeps).unwrap() == expected, "{}\n{source}", cx.explain());
    note(&mut cx, line)
}

fn note(cx: &mut Context, line: u32) -> String {
    let explanation = cx.explain();
    let found = explanation.loops.iter().find(|it| it.location.to_string() == format!("script:{line}"));
    found.unwrap_or_else(|| panic!("no loop at line {line}\n{explanation}")).note.clone()
}

/// Checks that the loop at `line` runs on the device, in ordinary arrays and in kept ones.
fn check(source: &str, line: u32) -> Vec<String> {
    let simulator = Simulator::default();
    for keeps in [false, true] {
        let note = compare(driver(&simulator), source, keeps, line);
        assert!(note.contains("on the GPU instead"), "{note}\n{source}");
    }
    let mut machine = simulator.machine();
    assert_eq!(machine.log.faults, [""; 0]);
    assert_eq!(machine.memory.len(), 0, "device memory was leaked");
    std::mem::take(&mut machine.log.texts)
}

macro_rules! workloads {
    ($($name:ident $line:literal $arguments:literal $($from:literal => $to:literal)*,)*) => {
        mod workload {
            use super::*;

            $(#[test]
            fn $name() {
                check(&reduced(stringify!($name), $arguments, &[$(($from, $to)),*]), $line);
            })*
        }

        #[test]
        #[ignore = "it needs ptxas"]
        fn ptxas_accepts_every_variant_of_the_workloads() {
            let texts = [$(check(&reduced(stringify!($name), $arguments, &[$(($from, $to)),*]), $line)),*].concat();
            assert!(texts.iter().any(|text| text.contains(".entry commit")));
            texts.iter().for_each(|text| assemble(text));
        }
    };
}

fn reduced(name: &str, arguments: &str, changes: &[(&str, &str)]) -> String {
    let shrink = |source: String, &(from, to): &(&str, &str)| {
        assert!(source.contains(from), "{name} has no '{from}'");
        source.replace(from, to)
    };
    format!("local arg = {{{arguments}}} {}", changes.iter().fold(workload(name), shrink))
}

workloads! {
    particles 11 "" "n = 10000" => "n = 200" "1, 40000" => "1, 12" "n, 0.001" => "n, 0.4",
    gravity 9 "70, 4",
    options 17 "300, 6",
    blend 9 "" "640 * 360" => "333" "1, 1500" => "100, 108",
    escape 7 "25, 60",
    packets 22 "" "n = 200000" => "n = 700" "1, 400" => "1, 6",
    orders 11 "" "n = 1000000" => "n = 1500" "1, 100 do" => "1, 6 do",
    heat 9 "90, 6, 5",
}

/// A script whose line 2 is a loop over `body`, which runs several times on arrays `a` and `b` of random records.
fn over_records(members: &str, body: &str) -> String {
    format!(
        r#"local function run(a, b, n) local x, y, z = 0, 0.0, -1
        for i = 0, n - 1 do {body} end
        return x, y, z end
        local ffi, random = require "ffi", require "random"
        ffi.cdef "typedef struct __attribute__((packed)) {{ {members} }} Record;"
        local a, b = ffi.new("Record[?]", 600), ffi.new("Record[?]", 600)
        local bytes = ffi.cast("uint8_t *", a)
        for at = 0, ffi.sizeof(a) - 1 do bytes[at] = random.int(0, 255) & 0xBF end
        for _ = 1, 4 do print(run(a, b, 590)) end"#
    )
}

#[test]
fn every_kind_of_member_aligned_or_not() {
    let integers =
        ["8", "16", "32", "64"].into_iter().flat_map(|bits| [format!("int{bits}_t"), format!("uint{bits}_t")]);
    for kind in integers.chain(["float".into(), "double".into()]) {
        for before in ["", "uint8_t pad;"] {
            check(&over_records(&format!("{before} {kind} v; double w;"), "b[i].v = -a[i].v; b[i].w = a[i].v / 3"), 2);
        }
    }
    check(&over_records("bool v; int16_t w;", "b[i].v = not a[i].v; if a[i].w > 0 then b[i].w = 1 end"), 2);
}

#[test]
fn bit_fields() {
    let members = "uint8_t pad; int32_t low : 5; uint32_t middle : 17; int32_t high : 10;";
    check(&over_records(members, "b[i].middle = a[i].low * a[i].high; x = x + a[i].middle"), 2);
}

#[test]
fn pointers_keep_the_hosts_addresses() {
    let source = r#"local function copy(from, to, n)
        for i = 0, n - 1 do to[i].p = from[i].p end end
        local ffi = require "ffi"
        ffi.cdef "typedef struct __attribute__((packed)) { char pad; int *p; } Link;"
        local from, to, ints = ffi.new("Link[200]"), ffi.new("Link[200]"), ffi.new("int[200]")
        for i = 0, 199 do from[i].p = ints + i end
        for _ = 1, 4 do ffi.fill(to, ffi.sizeof(to)) copy(from, to, 200) end
        for i = 0, 199 do assert(to[i].p == ints + i) end"#;
    let engine = Engine::builder().stress(Stress { compile: true, ..Stress::default() });
    let engine = engine.gpu(Gpu::Always).driver(driver(&Simulator::default())).build();
    // SAFETY: the script follows no pointer.
    let mut cx = unsafe { engine.context().allow_native_access() }.build();
    cx.eval::<()>("=script", source).unwrap();
    assert!(note(&mut cx, 2).contains("on the GPU instead"), "{}", cx.explain());
}

#[test]
fn elementary_functions_and_division() {
    let body = "local v = a[i].v / 999; b[i].w = math.sin(v) + math.cos(v) * math.exp(v) - math.log(v * v + 1)";
    check(&over_records("int16_t v; double w;", body), 2);
    check(&over_records("int64_t v; int8_t w;", "b[i].v = a[i].v // (a[i].w | 1) + a[i].v % -7"), 2);
}

#[test]
fn tables_of_numbers() {
    let source = r#"local function run(a, b, c)
        for i = 1, #a do c[i] = a[i] * b[i] + c[i] end end
        local a, b, c = {}, {}, {}
        for i = 1, 500 do a[i], b[i], c[i] = i / 7, 3 / i, 0.5 end
        for round = 1, 5 do b[400] = round == 5 and "2" or 2.0 run(a, b, c) end
        print(table.unpack(c))"#;
    check(source, 2);
}

#[test]
fn ties_go_where_running_in_order_puts_them() {
    for comparison in [">", ">=", "<", "<="] {
        let body = format!("local v = a[i].v % 5 - 2.0; if v {comparison} y then y, z = v, i end");
        check(&over_records("uint8_t v;", &body), 2);
    }
}

#[test]
fn an_iteration_may_read_what_the_next_overwrites() {
    check(&over_records("int32_t v;", "a[i].v = a[i + 1].v + 1"), 2);
}

#[test]
fn a_load_that_could_stray_is_given_only_its_array() {
    check(&over_records("int32_t v;", "if i % 500 >= 300 then b[i].v = a[i - 300].v + a[i + 50].v end"), 2);
}

#[test]
fn a_failed_guard_leaves_the_stores_before_it() {
    let source = over_records("int32_t v, w;", "b[i].v = b[i].v + 1; b[i].w = a[a[i].v].w * i + 3 * i * i; x = x + i")
        .replace(
            "for _ = 1, 4 do",
            "for i = 0, 599 do a[i].v = 599 - i end for round = 1, 5 do a[400].v = round // 5 * 600",
        );
    check(&source, 2);
    assert!(compare(driver(&Simulator::default()), &source, false, 2).contains("a guard failed"));
}

const SCALE: &str = "b[i].v = a[i].v * 3 + b[i].v";

#[test]
fn only_the_bytes_that_are_needed_move() {
    let source = over_records("double before[3]; int32_t v; char after[36];", "b[i].v = a[i].v + 1");
    for (keeps, bytes) in [(false, 4), (true, 0)] {
        let simulator = Simulator::default();
        let note = compare(simulated(&simulator), &source, keeps, 2);
        let iterations: u64 = note.split("; ").nth(1).and_then(|it| it.split(' ').next()?.parse().ok()).unwrap();
        let log = &simulator.machine().log;
        assert_eq!((log.uploaded, log.downloaded), (bytes * iterations, bytes * iterations), "{note}");
    }
}

#[test]
fn every_failure_leaves_the_loop_to_the_cpu_and_says_why() {
    let source = over_records("int32_t v;", SCALE);
    for failure in [Failure::NoDriver, Failure::NoDevice] {
        let reason = format!("not on the GPU: {failure}");
        assert!(compare(Driver::new(move || Err(failure.clone())), &source, true, 2).ends_with(&reason));
    }
    use Sabotage::*;
    for step in [Load, Allocate, Upload, Launch, Run, Download] {
        let simulator = Simulator::default();
        simulator.machine().log.sabotage = Some(step);
        let note = compare(simulated(&simulator), &source, step == Allocate || step == Launch, 2);
        let reason = if step == Allocate { "too little memory".into() } else { format!("{step:?} was sabotaged") };
        assert!(note.contains("not on the GPU") && note.contains(&reason), "{note}");
    }
}

#[test]
fn losing_the_device_while_it_writes_a_kept_array_stops_the_script() {
    let simulator = Simulator::default();
    simulator.machine().log.sabotage = Some(Sabotage::Run);
    let mut cx = context(Gpu::Always, simulated(&simulator));
    let error = evaluate(&mut cx, &over_records("int32_t v;", SCALE), true).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Interrupted);
    assert!(note(&mut cx, 2).contains("while writing managed memory"));
}

/// The inner loop of element 300 never ends in the last round.
const ENDLESS: &str = r#"local function run(a, n)
    for i = 0, n - 1 do local v = a[i].v; if v < 0 then break end
    while v ~= 0 do v = v - 2 end a[i].w = a[i].w + 1 end end
    local ffi = require "ffi"
    ffi.cdef "typedef struct { int32_t v, w; } Record;"
    a = ffi.new("Record[400]")
    for i = 0, 399 do a[i].v = i % 4 * 2 end
    for _ = 1, 4 do run(a, 400) end
    a[300].v = 1
    return function() run(a, 400) end"#;

#[test]
fn an_interrupt_stops_a_kernel_that_never_ends() {
    let simulator = Simulator::default();
    let mut cx = context(Gpu::Always, driver(&simulator));
    let last_round: crate::Value = cx.eval("=script", ENDLESS).unwrap();
    let (interrupter, patience) = (cx.interrupter(), std::time::Duration::from_secs(1));
    simulator.machine().log.while_running = Some(Box::new(move || interrupter.interrupt()));
    // A real device tells nobody that it is running, so there the deadline stops it.
    let error = cx.with_timeout(patience, |cx| cx.call::<()>(&last_round, ())).unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::Timeout));
    simulator.machine().log.while_running = None;
    let in_order = "for i = 1, 399 do assert(a[i].w <= a[i - 1].w) end return a[300].w";
    assert_eq!(cx.eval::<i64>("=check", in_order).unwrap(), 4);
    assert!(note(&mut cx, 2).contains("on the GPU instead"));
}

#[test]
fn an_iteration_that_the_script_never_reaches_need_not_end() {
    check(&format!("local last_round = (function() {ENDLESS} end)() a[200].v = -1 last_round()"), 2);
}

#[test]
fn auto_leaves_the_driver_alone_for_small_loops() {
    let driver = simulated(&Simulator::default());
    let mut cx = context(Gpu::Auto, driver.clone());
    evaluate(&mut cx, &over_records("int32_t v;", SCALE), false).unwrap();
    assert!(note(&mut cx, 2).contains("too little time"));
    assert_eq!(driver.started(), None);
}

#[test]
fn auto_starts_the_driver_on_another_thread_and_moves_a_heavy_loop() {
    let source = r#"local function run(a, n)
        for i = 0, n - 1 do local x = i + 0.5
        for _ = 1, 3000 do x = math.sqrt(x * x + 1) / 1.0001 end
        a[i] = a[i] + x end end
        local ffi = require "ffi"
        local a, once = ffi.new "double[500]", ffi.new "double[500]"
        run(once, 500)
        return function()
            ffi.fill(a, 4000) run(a, 500)
            assert(ffi.string(a, 4000) == ffi.string(once, 4000))
        end"#;
    let (sender, receiver) = std::sync::mpsc::channel();
    let driver = Driver::new(move || {
        _ = sender.send(std::thread::current().id());
        crate::backend::ptx::tests::open(&Simulator::default())
    });
    let mut cx = context(Gpu::Auto, driver);
    let round: crate::Value = cx.eval("=script", source).unwrap();
    let has_moved = |_| {
        cx.call::<()>(&round, ()).unwrap();
        note(&mut cx, 2).contains("on the GPU instead")
    };
    assert!((0..20_000).any(has_moved), "{}", cx.explain());
    assert_ne!(receiver.recv().unwrap(), std::thread::current().id());
}

#[test]
fn the_gpu_module_keeps_arrays_only_if_there_is_a_device() {
    let source = r#"local gpu = require "gpu"
        local small, large = gpu.new("int[3]", 1, 2, 3), gpu.new("double[?]", 1000, 0.5)
        assert(small[2] == 3 and #large == 1000 and large[999] == 0.5 and not pcall(function() return large[1000] end))
        assert(#gpu.new("int[?]", 0) == 0 and not gpu.keeps(require "ffi".new "int[300]"))
        assert(not pcall(gpu.new, "struct { int x; }") and not pcall(gpu.keeps, {}))
        local other = require "ffi".new("int[300]", 9)
        for ty, target in pairs { ["int *"] = other, ["void *"] = large, ["const char *"] = "text" } do
          assert(select(2, pcall(gpu.new, ty, target)):find "array type expected")
        end
        assert(other[299] == 9 and not gpu.keeps(other))
        assert(gpu.keeps(small) == gpu.keeps(large + 5))
        return gpu.keeps(large), select(-1, gpu.device())"#;
    let simulator = Simulator::default();
    for (gpu, kept, name) in [(Gpu::Auto, true, "a simulator"), (Gpu::Off, false, "the GPU is off")] {
        let mut cx = context(gpu, simulated(&simulator));
        assert_eq!(cx.eval::<(bool, String)>("=script", source).unwrap(), (kept, name.into()));
        cx.collect_garbage().unwrap();
        assert_eq!(simulator.machine().memory.len(), 0);
    }
}

#[test]
fn a_child_of_fork_does_not_wait_for_a_driver_that_was_starting() {
    let barrier = std::sync::Arc::new(std::sync::Barrier::new(2));
    let driver = Driver::new({
        let barrier = barrier.clone();
        move || {
            barrier.wait();
            barrier.wait();
            Err(Failure::NoDevice)
        }
    });
    let status = std::thread::scope(|threads| {
        threads.spawn(|| driver.device_name());
        barrier.wait();
        // SAFETY: the child only asks for the device, and exits without running destructors.
        unsafe {
            let (child, mut status) = (libc::fork(), 0);
            if child == 0 {
                libc::alarm(30);
                libc::_exit((driver.device_name() != Err(Failure::Forked.to_string())).into());
            }
            libc::waitpid(child, &mut status, 0);
            barrier.wait();
            status
        }
    });
    assert_eq!(status, 0);
}
