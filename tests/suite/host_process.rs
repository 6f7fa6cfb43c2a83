//! Trufa in a process that is not its own: floating-point modes, `fork`, scheduling, signals and `tracing`.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};
use trufa::{Context, Engine, ErrorKind, Scope, Stress, Tier};

use crate::command::{run, trufa};
use crate::hosting::in_every_mode;
use crate::process::is_alone;

const HOT_LOOP: &str = "local sum = 0 for i = 1, 5e6 // 1 do sum = sum ~ i * 3 end";

#[cfg(target_arch = "x86_64")]
mod float_modes {
    use super::*;

    const DEFAULT: u32 = 0x1f80;
    const FLUSH_TO_ZERO: u32 = DEFAULT | 0x8040;
    const ROUND_UP: u32 = DEFAULT | 0x4000;
    const TRAP_DIVISION_AND_INVALID: u32 = DEFAULT & !0x280;

    /// Each mode above would change its result or end the process. Its loop is vectorized and threaded.
    const SCRIPT: &str = r#"
        local ffi, count = require "ffi", 4000
        local inputs, outputs = ffi.new("double[?]", count), ffi.new("double[?]", count)
        for i = 0, count - 1 do inputs[i] = i % 4 * 1e-300 end
        for _ = 1, 4 do
          for i = 0, count - 1 do
            outputs[i] = inputs[i] * 1e-10
            if inputs[i] ~= 0 and i % 8 == 1 then outputs[i] = math.exp(1e-300 / inputs[i]) / 3 end
          end
        end
        local digest = 0
        for i = 0, count - 1 do digest = digest * 31 + string.unpack("j", string.pack("d", outputs[i])) end
        return ("%d %a %s"):format(digest, math.sin(inputs[0] + 1e6), 1 / inputs[0])"#;

    /// Sets the control bits of `MXCSR`, and returns the previous ones.
    fn replace_modes(modes: u32) -> u32 {
        let mut previous = 0_u32;
        // SAFETY: the tests do no floating-point arithmetic of their own while the modes are changed.
        unsafe { std::arch::asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut previous, in(reg) &modes) };
        previous & !0x3f
    }

    fn create_contexts() -> [Context; 3] {
        let stress = Stress { compile: true, ..Stress::default() };
        let engines = [(Tier::Interpreter, 1), (Tier::Vector, 1), (Tier::Vector, 3)];
        engines.map(|(tier, threads)| {
            let engine = Engine::builder().tier(tier).threads(threads).stress(stress).build();
            // SAFETY: the scripts call only the C library's functions for the floating-point environment.
            unsafe { engine.context().allow_native_access() }.build()
        })
    }

    fn evaluate_with_defaults() -> String {
        Context::new().eval("=script", SCRIPT).unwrap()
    }

    #[test]
    fn the_hosts_modes_change_no_result_and_are_restored() {
        let expected = evaluate_with_defaults();
        for modes in [FLUSH_TO_ZERO, ROUND_UP, TRAP_DIVISION_AND_INVALID] {
            for mut cx in create_contexts() {
                replace_modes(modes);
                let (result, failure) = (cx.eval::<String>("=script", SCRIPT), cx.eval::<()>("=script", "error()"));
                assert_eq!(replace_modes(DEFAULT), modes);
                assert_eq!((result.unwrap(), failure.is_err()), (expected.clone(), true), "modes {modes:#x}");
            }
        }
    }

    #[test]
    fn a_host_functions_change_takes_effect_when_the_script_returns() {
        let expected = evaluate_with_defaults();
        for mut cx in create_contexts() {
            let change = cx.function(|_: &mut Scope| _ = replace_modes(ROUND_UP)).unwrap();
            cx.set_global("change", change).unwrap();
            let result = cx.eval::<String>("=script", format!("change() {SCRIPT}"));
            assert_eq!(replace_modes(DEFAULT), ROUND_UP);
            assert_eq!(result.unwrap(), expected);
        }
    }

    #[test]
    fn a_c_functions_change_reaches_only_later_c_functions() {
        let expected = evaluate_with_defaults();
        let prelude = r#"
            local ffi = require "ffi"
            ffi.cdef "int fesetround(int), feenableexcept(int); double nearbyint(double);"
            for round = 1, 50 do ffi.C.fesetround(round // 50 * 0x800) end
            ffi.C.feenableexcept(4)
            for _ = 1, 50 do assert(ffi.C.nearbyint(0.25) == 1) end"#;
        for mut cx in create_contexts() {
            let result = cx.eval::<String>("=script", format!("{prelude} {SCRIPT}"));
            // `fesetround` and `feenableexcept` also change the x87 unit, which scripts do not use.
            cx.eval::<()>("=reset", "require 'ffi'.C.fesetround(0)").unwrap();
            assert_eq!(replace_modes(DEFAULT), DEFAULT);
            assert_eq!(result.unwrap(), expected);
        }
    }
}

/// Runs `body` in a child process, and returns its wait status. An alarm ends a child that hangs.
fn run_in_child(body: impl FnOnce() -> bool) -> c_int {
    // SAFETY: the child runs only `body`, and exits without running destructors.
    unsafe {
        let (child, mut status) = (libc::fork(), 0);
        if child == 0 {
            libc::alarm(30);
            let has_passed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body)).unwrap_or(false);
            libc::_exit(c_int::from(!has_passed));
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
        status
    }
}

#[test]
fn a_child_finds_no_lock_held_by_another_thread() {
    if !is_alone("host_process::a_child_finds_no_lock_held_by_another_thread") {
        return;
    }
    let coroutines = "local all = {} for i = 1, 3000 do all[i] = coroutine.wrap(coroutine.yield) all[i]() end
                      for i = 1, 3000 do all[i]() end";
    let (is_done, mut cx) = (AtomicBool::new(false), Context::new());
    let statuses: Vec<c_int> = std::thread::scope(|threads| {
        threads.spawn(|| {
            while !is_done.load(Relaxed) {
                let mut cx = Context::new();
                let _orphaned_handle = cx.table().unwrap();
                cx.eval::<()>("=worker", coroutines).unwrap();
                drop(cx);
            }
        });
        let statuses = (0..60).map(|_| {
            std::thread::sleep(Duration::from_millis(3));
            run_in_child(|| cx.eval::<()>("=child", coroutines).is_ok() && Context::new().table().is_ok())
        });
        let statuses = statuses.collect();
        is_done.store(true, Relaxed);
        statuses
    });
    assert_eq!(statuses, [0; 60]);
}

#[test]
fn a_child_is_sampled_and_keeps_its_own_timers() {
    if !is_alone("host_process::a_child_is_sampled_and_keeps_its_own_timers") {
        return;
    }
    // Under any seccomp filter, sampling uses a POSIX timer.
    crate::process::refuse_pages(libc::PROT_WRITE | libc::PROT_EXEC, libc::SECCOMP_RET_ALLOW);
    let mut cx = Context::new();
    cx.start_profile().unwrap();
    let status = run_in_child(|| {
        // SAFETY: each call gets the record that it expects.
        unsafe {
            let (mut timer, mut setting) = (std::ptr::null_mut(), std::mem::zeroed());
            assert_eq!(libc::timer_create(libc::CLOCK_MONOTONIC, std::ptr::null_mut(), &mut timer), 0);
            cx.eval::<()>("=child", "local start = os.clock() while os.clock() - start < 0.1 do end").unwrap();
            let has_samples = !cx.stop_profile().functions.is_empty();
            drop(cx);
            has_samples && libc::timer_gettime(timer, &mut setting) == 0
        }
    });
    assert_eq!(status, 0);
}

#[test]
#[ignore = "it needs the privilege of real-time scheduling"]
fn a_deadline_stops_a_pinned_realtime_thread() {
    for starts_deadline_thread_first in [false, true] {
        let status = run_in_child(|| {
            let mut cx = Context::new();
            // SAFETY: each call gets the record that it expects, and changes only this thread.
            unsafe {
                let (mut cpus, mut parameters): (libc::cpu_set_t, libc::sched_param) = std::mem::zeroed();
                libc::CPU_SET(libc::sched_getcpu() as usize, &mut cpus);
                assert_eq!(libc::sched_setaffinity(0, size_of_val(&cpus), &cpus), 0);
                if starts_deadline_thread_first {
                    cx.with_timeout(Duration::from_secs(1), |_| std::thread::sleep(Duration::from_millis(5)));
                }
                parameters.sched_priority = 10;
                assert_eq!(libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_FIFO, &parameters), 0);
            }
            let result = cx.with_timeout(Duration::from_millis(20), |cx| cx.eval::<()>("=spin", "while true do end"));
            result.is_err_and(|error| error.kind() == ErrorKind::Timeout)
        });
        assert_eq!(status, 0, "starts_deadline_thread_first = {starts_deadline_thread_first}");
    }
}

#[test]
fn background_threads_block_the_hosts_signals() {
    if !is_alone("host_process::background_threads_block_the_hosts_signals") {
        return;
    }
    let mut cx = Context::new();
    cx.with_timeout(Duration::from_secs(60), |cx| cx.eval::<()>("=hot", HOT_LOOP)).unwrap();
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    let statuses = tasks.map(|task| std::fs::read_to_string(task.unwrap().path().join("status")).unwrap());
    let masks: Vec<u64> = statuses
        .filter(|status| status.starts_with("Name:\ttrufa-"))
        .filter_map(|status| u64::from_str_radix(status.split_once("SigBlk:\t")?.1.get(..16)?, 16).ok())
        .collect();
    assert!(!masks.is_empty() && masks.iter().all(|mask| mask >> (libc::SIGTERM - 1) & 1 == 1), "{masks:x?}");
}

#[test]
fn compiling_sets_no_subscriber() {
    if is_alone("host_process::compiling_sets_no_subscriber") {
        let mut cx = Context::new();
        cx.eval::<()>("=hot", HOT_LOOP).unwrap();
        assert!(!cx.explain().loops.is_empty() && !tracing::dispatcher::has_been_set());
    }
}

/// Panics in the method whose name it holds.
struct PanickingSubscriber(&'static str);

static PANIC_COUNT: AtomicUsize = AtomicUsize::new(0);

impl PanickingSubscriber {
    fn run_method(&self, method: &str) {
        if self.0 == method || self.0 == "exit and try_close" && self.0.contains(method) {
            PANIC_COUNT.fetch_add(1, Relaxed);
            std::panic::resume_unwind(Box::new(method.to_owned()));
        }
    }
}

impl Subscriber for PanickingSubscriber {
    fn enabled(&self, _: &Metadata) -> bool {
        true
    }

    fn new_span(&self, _: &Attributes) -> Id {
        self.run_method("new_span");
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {
        self.run_method("record");
    }

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn event(&self, _: &Event) {
        self.run_method("event");
    }

    fn enter(&self, _: &Id) {
        self.run_method("enter");
    }

    fn exit(&self, _: &Id) {
        self.run_method("exit");
    }

    fn try_close(&self, _: Id) -> bool {
        self.run_method("try_close");
        true
    }
}

#[test]
fn a_subscribers_panic_does_not_stop_the_script() {
    if !is_alone("host_process::a_subscribers_panic_does_not_stop_the_script") {
        return;
    }
    let source = r#"
        local ffi, span, sum = require "ffi", require "tracing".span, 0
        ffi.cdef "typedef struct { double x; } Point;"
        local points = ffi.new "Point[100]"
        for round = 1, 20 do for i = 0, 99 do points[i].x = points[i].x + round end end
        for _, object in ipairs { points[1], { x = 1 }, { y = 0, x = 2 }, points[2] } do sum = sum + object.x end
        local suspended = coroutine.wrap(function() span("outer", coroutine.yield) span("inner", coroutine.yield) end)
        suspended() suspended() suspended = nil
        collectgarbage()
        return sum + load "return 7"()"#;
    for method in ["new_span", "record", "event", "enter", "exit", "try_close", "exit and try_close"] {
        tracing::subscriber::with_default(PanickingSubscriber(method), || {
            in_every_mode(|cx| cx.eval::<f64>("=script", source).map(|sum| assert_eq!(sum, 430.0)));
        });
        assert_ne!(PANIC_COUNT.swap(0, Relaxed), 0, "{method} was never called");
    }
}

#[test]
fn emit_creates_its_directory_or_fails() {
    let directory = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("emit");
    _ = std::fs::remove_dir_all(&directory);
    let emit = |output_directory: &std::path::Path, prelude: &str| {
        let mut command = trufa();
        command.args(["--stress", "compile", "--emit", "ir", "--out"]).arg(output_directory);
        run(command.env("DIRECTORY", output_directory).args(["-e", &format!("{prelude} {HOT_LOOP}")]), "")
    };
    let nested = directory.join("nested/kernels");
    assert_eq!(emit(&nested, "").code, Some(0));
    let file = std::fs::read_dir(&nested).unwrap().next().unwrap().unwrap().path();

    let replace_with_file = "local path = os.getenv 'DIRECTORY' os.remove(path) io.open(path, 'w'):close()";
    for ran in [emit(&file, ""), emit(&directory.join("replaced"), replace_with_file)] {
        assert!(ran.code == Some(1) && ran.stderr.contains("cannot create"), "{ran:?}");
    }
}
