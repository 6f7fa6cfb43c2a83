//! Kernels written out as LLVM IR: what their headers say, and that C gets the interpreter's results from them.
//!
//! `.ci/cross` runs the tests in `cross`, which need cross compilers and `qemu-user`.

#![cfg(feature = "jit")]

use std::path::{Path, PathBuf};
use std::process::Command;

use expect_test::expect;
use trufa::{Emit, Engine};

use crate::command::{in_repository, run, trufa};
use crate::tools;

const LOOPS: [&str; 13] = [
    "particles",
    "blend",
    "escape",
    "packets",
    "gravity",
    "heat",
    "orders",
    "options",
    "outside",
    "division",
    "falling",
    "pointer",
    "search",
];

const BRIGHTEN: &str = "local ffi = require 'ffi'
ffi.cdef 'typedef struct { uint8_t level : 5; float gain; } Lamp;'
local function brighten(lamps, n, int)
  local lit, brightest = 0, 0.0
  for i = 0, n - 1 do
    lamps[i].gain = lamps[i].gain + int
    lit, brightest = lit + lamps[i].level, math.max(brightest, lamps[i].gain)
  end
  return lit, brightest
end
for _ = 1, 5000 do brighten(ffi.new('Lamp[?]', 3), 3, 0.5) end";

fn folder(name: &str) -> PathBuf {
    tools::empty_folder(Path::new(env!("CARGO_TARGET_TMPDIR")), &format!("export-{name}"))
}

fn emitting(form: &str, target: &str, folder: &Path) -> Command {
    let mut command = trufa();
    command.args(["--emit", form, "--target", target, "--out"]).arg(folder);
    command
}

#[test]
fn a_host_gets_a_header_in_the_scripts_own_words() {
    let folder = folder("api").join("made");
    let engine = Engine::builder().emit(Emit::Llvm, &folder).target("aarch64".parse().unwrap()).build();
    engine.check_emit().unwrap();
    engine.context().build().eval::<()>("@lamps.lua", BRIGHTEN).unwrap();
    let read = |name| std::fs::read_to_string(folder.join(name)).unwrap();
    assert!(read("lamps_5.ll").contains("target triple = \"aarch64-unknown-linux-gnu\""));
    expect![[r#"
        // The loop at lamps.lua:5, for aarch64-unknown-linux-gnu. Trufa wrote this file.
        // `i` starts at 0.
        // Each iteration adds 1 to `i`.

        #ifndef TRUFA_lamps_5_H
        #define TRUFA_lamps_5_H

        #include <stdbool.h>
        #include <stdint.h>

        #ifdef __cplusplus
        extern "C" {
        #endif

        struct __attribute__((packed, aligned(4))) lamps_5_Lamp {
          uint8_t level : 5;
          uint8_t : 3;
          uint8_t padding_1[3];
          float gain;
        };

        // Runs the loop, and returns how many iterations it did. Link with -lm.
        //
        // The loop stops short at an iteration that would raise an error, leave by `break` or `return`, or take a branch that
        // the script had not taken when this was written. That iteration has no effect. Some checks are made once for all
        // iterations, and then none runs. Bytes that the loop assigns must not be reached through a second parameter.
        int64_t lamps_5(
            void *lamps,           // `lamps`: an array of struct lamps_5_Lamp
            int64_t lamps_length,  // how many elements it has
            int64_t n,             // `n`
            double int_,           // `int`
            int64_t *lit,          // `lit`, before and after the loop
            double *brightest);    // `brightest`, before and after the loop

        #ifdef __cplusplus
        }
        #endif

        #endif
    "#]].assert_eq(&read("lamps_5.h"));
}

#[test]
fn what_cannot_be_written_out_is_said_once() {
    let folder = folder("refusals");
    let complaints = |target, script| {
        let ran = run(emitting("llvm", target, &folder).arg("-"), script);
        assert_eq!((ran.code, folder.read_dir().unwrap().count()), (Some(0), 0));
        ran.stderr
    };
    expect![[r#"
        trufa: stdin:5: the loop was not written out for cedar: it computes with floats, which are doubles in Lua, and LLVM has no doubles for R600
    "#]].assert_eq(&complaints("r600", BRIGHTEN));
    let tables = "local t = {} for i = 1, 5000 do t[i] = i end\nfor i = 1, 5000 do t[i] = t[i] * 2 end";
    expect![[r#"
        trufa: stdin:2: the loop was not written out for armv7-unknown-linux-gnueabihf: it works on Lua's own tables or strings, and C can pass only native data
    "#]].assert_eq(&complaints("arm", tables));
    let shifts = "local a = require('ffi').new('int[?]', 5001)\nfor i = 0, 4999 do a[i] = a[i + 1] end";
    expect![[r#"
        trufa: stdin:2: the loop was not written out for gfx90a: an iteration reads what a later one assigns
    "#]]
    .assert_eq(&complaints("gfx90a", shifts));
}

#[test]
fn mistakes_are_reported_before_the_script_runs() {
    let complaint = |command: &mut Command| {
        let ran = run(command.args(["-e", "print 'ran'"]), "");
        assert_eq!((ran.code, &*ran.stdout), (Some(1), ""));
        ran.stderr.split_once(": ").unwrap().1.lines().next().unwrap().to_owned()
    };
    let here = Path::new(".");
    expect!["invalid value 'z80' for '--target <TARGET>': unknown target 'z80' (expected amd64, ia32, arm, aarch64, ppc, sparc, an LLVM triple for one, or a GPU such as gfx90a or r600)"].assert_eq(&complaint(&mut emitting("llvm", "z80", here)));
    expect!["'--target' goes with '--emit llvm' or '--emit asm'"]
        .assert_eq(&complaint(&mut emitting("ptx", "arm", here)));
    expect!["assembly for a target needs the llc of LLVM 17 or later, and '/no/llc', which LLC names, is not; install it or set LLC, or emit LLVM IR instead"].assert_eq(&complaint(emitting("asm", "arm", here).env("LLC", "/no/llc")));
}

/// Writes out every loop, with its types declared for `layout`. Returns the folder and the complaints.
fn write_loops(form: &str, target: &str, layout: &str) -> (PathBuf, String) {
    let folder = folder(&format!("{form}-{target}-{layout}"));
    let ran = run(emitting(form, target, &folder).arg(in_repository("tests/export/loops.lua")).arg(layout), "");
    assert_eq!(ran.code, Some(0), "{}", ran.stderr);
    (folder, ran.stderr)
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == extension)).collect()
}

/// Calls the assembly in `folder` from C, and returns the lines that it prints: each loop's name, and any difference.
fn call_from_c(cpu: &tools::Cpu, folder: &Path, arguments: &[&str]) -> Vec<String> {
    let mut interpreter = trufa();
    interpreter.args(["--tier", "interpreter"]).arg(in_repository("tests/export/loops.lua"));
    let program = tools::output(interpreter.arg(arguments[0]).arg(folder).args(&arguments[1..]));
    cpu.run(folder, &program, &files(folder, "s")).lines().map(str::to_owned).collect()
}

fn check_cpu(cpu: &tools::Cpu, layout: &str) {
    let (folder, complaints) = write_loops("asm", cpu.target, layout);
    assert_eq!(complaints, "");
    assert_eq!(call_from_c(cpu, &folder, &[layout]), LOOPS, "{} with the types of {layout}", cpu.target);
}

#[test]
#[ignore = "needs llc and gcc"]
fn loops_match_the_interpreter_on_this_machine() {
    check_cpu(&tools::NATIVE, "host");
}

#[test]
#[ignore = "needs llc and gcc"]
fn work_items_match_the_interpreter_when_run_on_this_machine() {
    let (folder, _) = write_loops("llvm", "gfx90a", "host");
    files(&folder, "ll").iter().for_each(|module| _ = tools::work_items_for_this_machine(module));
    assert_eq!(call_from_c(&tools::NATIVE, &folder, &["host", "gpu"]), LOOPS);
}

#[test]
#[ignore = "needs llc and gcc"]
fn random_loops_match_themselves_when_called_through_their_headers() {
    let (folder, seeds) = (folder("random"), std::env::var("TRUFA_SEEDS").unwrap_or("40".into()));
    let mut command = emitting("asm", tools::NATIVE.target, &folder);
    let ran = tools::output(command.arg(in_repository("tests/export/random.lua")).arg(&folder).arg(&seeds));
    assert!(3 * ran.trim().parse::<u32>().unwrap() > seeds.parse().unwrap(), "only {ran} ran");
}

mod cross {
    use super::*;

    #[test]
    #[ignore = "needs llc, cross compilers and qemu-user"]
    fn loops_match_the_interpreter_on_six_cpus() {
        for cpu in &tools::EMULATED {
            check_cpu(cpu, "host");
            check_cpu(cpu, cpu.target);
        }
    }

    #[test]
    #[ignore = "needs llc and llvm-mc"]
    fn amd_gpu_assembly_assembles() {
        for gpu in tools::GPUS {
            let (folder, complaints) = write_loops("asm", gpu, "host");
            assert_eq!((files(&folder, "s").len(), &*complaints), (LOOPS.len(), ""));
            files(&folder, "s").iter().for_each(|assembly| tools::assemble_for_gpu(gpu, assembly));
        }
    }

    #[test]
    #[ignore = "needs llc"]
    fn r600_takes_the_loops_without_floats() {
        let (folder, complaints) = write_loops("asm", "r600", "host");
        let mut written: Vec<_> = files(&folder, "s").iter().map(|path| path.file_stem().unwrap().to_owned()).collect();
        written.sort();
        assert_eq!(written, ["blend_9", "division_3", "packets_22", "search_3"]);
        assert_eq!(complaints.matches("no doubles for R600").count(), LOOPS.len() - written.len(), "{complaints}");
    }
}
