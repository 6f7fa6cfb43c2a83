//! The sampling profiler, and the files that the command writes about a run.

use std::path::PathBuf;
use std::time::Duration;

use trufa::{Context, Cpu, Engine, Profile, Stress, Tier, Value};

use crate::command::{run, trufa};

/// So many samples that chance moves a share by under one point.
const LONG: Duration = Duration::from_millis(8000);
const SHORT: Duration = Duration::from_millis(200);

fn context(tier: Tier) -> Context {
    Engine::builder().tier(tier).stress(Stress { compile: true, ..Stress::default() }).build().context().build()
}

fn tiers() -> impl Iterator<Item = Tier> {
    let engine = Engine::default();
    let best = if engine.cpu() == Cpu::Baseline { engine.tier().min(Tier::Scalar) } else { engine.tier() };
    [Tier::Interpreter, Tier::Scalar, Tier::Vector].into_iter().filter(move |&tier| tier <= best)
}

fn sample(cx: &mut Context, step: &Value, time: Duration) {
    while cx.profile().time < time {
        (0..10).for_each(|_| cx.call::<()>(step, ()).unwrap());
    }
}

/// Samples the function that `source` returns, once it has been compiled.
fn profile(tier: Tier, source: &str, time: Duration) -> Profile {
    let mut cx = context(tier);
    let step: Value = cx.eval("test.lua", source).unwrap();
    cx.start_profile().unwrap();
    (0..10).for_each(|_| cx.call::<()>(&step, ()).unwrap());
    cx.start_profile().unwrap();
    sample(&mut cx, &step, time);
    cx.stop_profile()
}

/// The names in the stack with the most time.
fn busiest_stack(profile: &Profile) -> Vec<&str> {
    let stack = profile.stacks.iter().max_by_key(|stack| stack.time).unwrap();
    stack.functions.iter().map(|&index| profile.functions[index].name.as_str()).collect()
}

#[track_caller]
fn assert_split(profile: &Profile, tier: Tier) {
    let own = |name| profile.functions.iter().find(|function| function.name == name).unwrap().own_in(tier);
    let times = ["heavy", "medium", "light"].map(own);
    // The rest is the caller's, which in an unoptimized build is some percent.
    let all: Duration = times.iter().sum();
    assert!(all > profile.time.mul_f64(0.85), "{tier}\n{profile}");
    for (time, expected) in times.into_iter().zip([70.0, 20.0, 10.0]) {
        assert!((time.div_duration_f64(all) * 100.0 - expected).abs() < 5.0, "{tier}\n{profile}");
    }
    assert_eq!(busiest_stack(profile), ["step", "heavy"]);
}

#[test]
fn three_loops_get_their_shares_in_every_tier() {
    let define = |name, count| {
        format!("local function {name}() for i = 0, {count} - 1 do a[i] = ((a[i] + 1) / 3 + 1) / 3 / 3 / 3 / 3 end end")
    };
    let source = format!(
        "local a = require('ffi').new('double[?]', 7168)\n{}\n{}\n{}
         local function step() heavy() medium() light() end return step",
        define("heavy", 7168),
        define("medium", 2048),
        define("light", 1024),
    );
    tiers().for_each(|tier| assert_split(&profile(tier, &source, LONG), tier));
}

#[test]
fn three_inlined_functions_get_their_shares_in_every_tier() {
    for tier in tiers() {
        // A processor overlaps independent iterations, and then the split is not that of the text. So scalar ones
        // depend on each other, and a strip has far more instructions than can be in flight.
        let (body, tenth) = match tier {
            Tier::Vector => ("a[i]", "x = math.exp(-x) ".repeat(4)),
            _ => ("a[0]", "x = 3 / x ".repeat(20)),
        };
        let define = |name, tenths| format!("local function {name}(x) {} return x end", tenth.repeat(tenths));
        let source = format!(
            "local a = require('ffi').new('double[?]', 8192, 1.5)\n{}\n{}\n{}
             local function step() for i = 0, 8191 do {body} = light(medium(heavy({body}))) end end return step",
            define("heavy", 7),
            define("medium", 2),
            define("light", 1),
        );
        let profile = profile(tier, &source, LONG);
        assert_split(&profile, tier);
        assert_eq!((profile.lines[0].location.line, profile.lines[0].tier), (2, Some(tier)));
    }
}

#[test]
fn a_stack_goes_through_coroutines_and_ends_in_a_native_function() {
    let source = "local text = ('x'):rep(50000)
        local function shout() return text:upper() end
        local function produce() while true do shout() coroutine.yield() end end
        local resume = coroutine.wrap(produce)
        local function step() resume() end return step";
    for tier in tiers() {
        let profile = profile(tier, source, SHORT);
        assert_eq!(busiest_stack(&profile), ["step", "resume", "produce", "shout", "string.upper"], "{profile}");
        assert_eq!((profile.lines[0].location.line, profile.lines[0].tier), (2, None));
    }
}

#[test]
fn the_collector_has_its_own_frame() {
    let source = "kept = {} for i = 1, 5000 do kept[i] = {} end local function step() collectgarbage() end return step";
    let profile = profile(Tier::Vector, source, SHORT);
    assert_eq!(busiest_stack(&profile), ["step", "collectgarbage", "(collector)"]);
}

#[test]
fn a_deep_recursion_keeps_its_newest_frames() {
    let source = "local function dive(n) if n == 0 then for _ = 1, 200 do local _ = ('x'):rep(9999):upper() end
                  else dive(n - 1) end end return function() dive(500) end";
    let profile = profile(Tier::Interpreter, source, SHORT);
    let stack = busiest_stack(&profile);
    assert_eq!((stack.len(), stack[0], stack[1]), (130, "(older frames)", "dive"));
    assert!(profile.functions.iter().all(|function| function.total <= profile.time));
}

const SPIN: &str = "local function spin() local x = 1 for i = 1, 20000 do x = x * 3 ~ i end return x end return spin";

#[test]
fn sampling_starts_and_stops_under_code_that_is_already_hot() {
    for tier in tiers().take(2) {
        let mut cx = context(tier);
        let spin: Value = cx.eval("test.lua", SPIN).unwrap();
        for _ in 0..8 {
            (0..3).for_each(|_| cx.call::<()>(&spin, ()).unwrap());
            cx.start_profile().unwrap();
            sample(&mut cx, &spin, SHORT / 4);
            cx.stop_profile();
        }
        cx.start_profile().unwrap();
        sample(&mut cx, &spin, SHORT);
        let profile = cx.stop_profile();
        assert!(profile.functions[0].name == "spin" && profile.functions[0].own_in(tier) > SHORT / 2, "{profile}");
        (0..50).for_each(|_| cx.call::<()>(&spin, ()).unwrap());
        assert_eq!(cx.profile(), profile);
    }
}

#[test]
fn sampling_follows_a_context_to_another_thread_and_leaves_the_hosts_time_out() {
    let mut cx = context(Tier::Interpreter);
    let spin: Value = cx.eval("test.lua", SPIN).unwrap();
    cx.start_profile().unwrap();
    let mut other = Context::new();
    other.eval::<()>("other.lua", "local start = os.clock() while os.clock() < start + 0.1 do end").unwrap();
    assert_eq!(cx.profile().time, Duration::ZERO);
    std::thread::scope(|scope| _ = scope.spawn(|| sample(&mut cx, &spin, SHORT)));
    assert_eq!(cx.stop_profile().functions[0].name, "spin");
}

#[test]
fn sampling_interrupts_no_system_call() {
    let mut cx = context(Tier::Vector);
    // SAFETY: this only sleeps.
    let nap = cx.function(|| unsafe { libc::usleep(300) }).unwrap();
    cx.set_global("nap", nap).unwrap();
    let spin: Value = cx.eval("test.lua", SPIN).unwrap();
    cx.set_global("spin", spin).unwrap();
    cx.start_profile().unwrap();
    cx.eval::<()>("nap.lua", "for _ = 1, 500 do spin() assert(nap() == 0) end").unwrap();
}

#[test]
#[cfg(feature = "jit")]
fn hot_loops_come_in_order_of_time() {
    let source = "local function step() local x = 1
                  for i = 1, 1000 do x = x * 3 ~ i end
                  for i = 1, 90000 do x = x * 3 ~ i end
                  for i = 1, 20000 do x = x * 3 ~ i end
                  return x end return step";
    let mut cx = context(Tier::Scalar);
    let step: Value = cx.eval("test.lua", source).unwrap();
    let lines = |cx: &mut Context| cx.explain().loops.iter().map(|hot| hot.location.line).collect::<Vec<_>>();
    cx.start_profile().unwrap();
    (0..10).for_each(|_| cx.call::<()>(&step, ()).unwrap());
    cx.start_profile().unwrap();
    assert_eq!(lines(&mut cx), [2, 3, 4]);
    sample(&mut cx, &step, SHORT * 2);
    assert_eq!(lines(&mut cx), [3, 4, 2]);
}

/// An empty folder for one test.
fn folder(name: &str) -> PathBuf {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// A function and a chunk whose names would break each format if they were not escaped.
const AWKWARD: &str = r##"local all = load([[return { ["# a;b<i>\"&\n 7"] = function(t)
    local start = os.clock() while os.clock() < start + 0.3 do for _ = 1, 999 do t = t * 3 end end -- <b>;
  end }]], "=it's;<x>")()
  for _, f in pairs(all) do f(1) end"##;

#[test]
fn names_stay_text_in_the_table_the_explanation_and_the_flame_graph() {
    let image = folder("flame").join("out.svg");
    let ran = run(trufa().args(["--profile", "--explain", "--flame-graph"]).arg(&image).args(["-e", AWKWARD]), "");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    assert!(ran.stderr.contains("# a;b<i>\"&\\n 7 (it's;<x>:1)\n"), "{}", ran.stderr);
    assert!(ran.stderr.contains("\n  it's;<x>:2: "), "{}", ran.stderr);
    let image = std::fs::read_to_string(image).unwrap();
    assert!(image.contains("<title># a;b&lt;i&gt;&quot;&amp;\\n 7 (it&apos;s;&lt;x&gt;:1) ("), "{image}");
    assert!(!image.contains("<i>") && !image.contains(['\u{fffe}', '\u{ffff}']));
}

#[test]
fn a_timeline_is_balanced_json_in_which_names_stay_text() {
    let path = folder("timeline").join("out.json");
    let source = format!("pcall(require('tracing').span, 'a\"<;', error) collectgarbage() {AWKWARD}");
    let source = source.replace("0.3", "0.001");
    let ran = run(trufa().arg("--trace").arg(&path).args(["--trace-functions", "-e", &source]), "");
    assert_eq!(ran.code, Some(0), "{ran:?}");
    let entries: Vec<serde_json::Value> = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let mut open = Vec::new();
    for entry in entries.iter().filter(|entry| entry["tid"] == 0) {
        match entry["ph"].as_str().unwrap() {
            "B" => open.push(&entry["name"]),
            "E" => assert_eq!(open.pop(), Some(&entry["name"])),
            _ => {}
        }
    }
    assert!(open.is_empty());
    for name in ["load (it's;<x>)", "a\"<; ((command line):1)", "# a;b<i>\"&\n 7 (it's;<x>:1)"] {
        assert!(entries.iter().any(|entry| entry["name"] == name), "{name} is not in {entries:?}");
    }
}

#[test]
fn a_full_disk_is_reported() {
    for option in ["--trace", "--flame-graph"] {
        let ran = run(trufa().args([option, "/dev/full", "-e", "local _"]), "");
        assert!(ran.code == Some(1) && ran.stderr.contains("cannot write /dev/full"), "{ran:?}");
    }
}

#[test]
fn reports_are_written_at_an_exit_and_after_a_run_too_short_to_sample() {
    let image = folder("exit").join("out.svg");
    let ran = run(trufa().args(["--profile", "--flame-graph"]).arg(&image).args(["-e", "os.exit(3)"]), "");
    assert!(ran.code == Some(3) && ran.stderr.starts_with("profile: "), "{ran:?}");
    assert!(std::fs::read_to_string(image).unwrap().trim_end().ends_with("</svg>"));
}

#[test]
fn a_file_that_cannot_be_written_is_refused_before_the_run() {
    let ran = run(trufa().arg("--flame-graph").arg(folder("refused")).args(["-e", "print 'ran'"]), "");
    assert!(ran.code == Some(1) && ran.stdout.is_empty() && ran.stderr.contains("cannot write"), "{ran:?}");
}

#[cfg(all(feature = "jit", target_arch = "x86_64"))]
mod machine_code {
    use super::*;

    const SCALE: &str = "local a = require('ffi').new('double[?]', 100)\r
        local function half(x)\r
          return x * 0.5 -- \x1b\r
        end\r
        Bodies = {} function Bodies:scale() for i = 0, 99 do\r
          a[i] = math.sqrt(half(a[i]))\r
        end end\r
        for _ = 1, 9 do Bodies:scale() end";

    #[test]
    fn a_listing_has_the_source_lines_of_scalar_code_and_of_kernels() {
        let out = folder("asm");
        run(trufa().args(["--stress", "compile", "--emit", "asm", "--out"]).arg(&out).args(["-e", SCALE]), "");
        let listings = std::fs::read_dir(out).unwrap().map(|file| std::fs::read_to_string(file.unwrap().path()));
        let all: String = listings.map(Result::unwrap).collect();
        for (instruction, line) in
            [("vmulsd", "3: return x * 0.5 -- \\u{1b}"), ("vmulpd", "3: return"), ("vsqrtpd", "6: a[i] = math.sqrt")]
        {
            let before = &all[..all.find(instruction).unwrap_or_else(|| panic!("no {instruction} in {all}"))];
            let comment = before.lines().rfind(|line| line.starts_with(';')).unwrap();
            assert!(comment.starts_with(&format!("; (command line):{line}")), "{instruction} follows {comment}");
        }
    }

    #[test]
    fn perf_is_told_the_names_of_compiled_code_only_on_request() {
        for options in [&["--perf-map"][..], &[]] {
            let mut child = trufa().args(options).args(["--stress", "compile", "-e", SCALE]).spawn().unwrap();
            let path = format!("/tmp/perf-{}.map", child.id());
            assert!(child.wait().unwrap().success());
            let Ok(map) = std::fs::read_to_string(&path) else {
                assert!(options.is_empty());
                continue;
            };
            std::fs::remove_file(path).unwrap();
            let names: Vec<&str> = map.lines().map(|line| line.splitn(3, ' ').nth(2).unwrap()).collect();
            assert!(!options.is_empty() && names.contains(&"half ((command line):2)"), "{map}");
            assert!(names.contains(&"Bodies:scale ((command line):5) [kernel]"), "{map}");
        }
    }
}
