//! Generated programs give the same transcript in every tier. `tests/differential/run.lua` runs any other seeds.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use trufa::{Cpu, Engine};

use crate::command::{Ran, in_repository, run, trufa, trufa_in_shell};

/// Runs the seeds, in a folder of that name.
fn compare(name: &str, first: u32, last: u32, options: &[&str]) -> (Ran, PathBuf) {
    let (folder, mut command) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("differential").join(name), trufa());
    command.args(["--tier", "interpreter"]).arg(in_repository("tests/differential/run.lua")).arg(&folder);
    command
        .args([first.to_string(), last.to_string(), format!("trufa={}", trufa_in_shell())])
        .arg("seconds=1800")
        .args(options);
    (run(&mut command, ""), folder)
}

/// Checks that the programs agree, and returns how many reached each tier.
#[track_caller]
fn agreeing(name: &str, first: u32, last: u32, options: &[&str]) -> HashMap<String, u32> {
    let (ran, _) = compare(name, first, last, options);
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
    let rows = ran.stdout.lines().filter_map(|line| line.split_once('\t'));
    let counts: HashMap<_, _> = rows.map(|(name, count)| (name.to_owned(), count.parse().unwrap())).collect();
    assert_eq!(counts["programs"], last + 1 - first);
    counts
}

fn has_kernels() -> bool {
    Engine::default().cpu() > Cpu::Baseline
}

#[test]
fn programs_agree_in_modes_taken_by_turns() {
    let counts = agreeing("turns", 0, 59, &["batch=5"]);
    assert!(counts["compiled"] > 45 && counts["deoptimized"] > 20, "{counts:?}");
    assert!(!has_kernels() || counts["kernel"] >= 20, "{counts:?}");
}

#[test]
fn long_programs_agree_when_compiled_in_the_background() {
    assert_eq!(agreeing("long", 450, 459, &["batch=5"])["runs"], 20);
}

#[test]
fn programs_agree_on_threads() {
    let counts = agreeing("threads", 100, 159, &["mode=--threads 3 --stress compile"]);
    assert!(!has_kernels() || counts["threads"] >= 5, "{counts:?}");
}

#[test]
#[cfg(all(feature = "gpu-simulator", target_arch = "x86_64"))]
fn programs_agree_in_interpreted_ptx() {
    let counts = agreeing("ptx", 200, 229, &["gpu=simulated", "mode=--gpu always --stress compile"]);
    assert!(counts["ptx"] >= 5, "{counts:?}");
}

#[test]
#[cfg(feature = "gpu-simulator")]
fn programs_agree_in_interpreted_ptx_without_simd_kernels() {
    let mode = "mode=--gpu always --cpu baseline --stress compile";
    let counts = agreeing("ptx-baseline", 230, 259, &["gpu=simulated", mode]);
    assert!(counts["ptx"] >= 5 && counts["kernel"] == 0, "{counts:?}");
}

#[test]
#[ignore = "it needs lua5.4"]
fn programs_without_ffi_agree_with_lua() {
    assert_eq!(agreeing("lua", 0, 199, &["modes=0", "lua=lua5.4"])["lua"], 50);
}

#[test]
fn a_disagreement_is_found_and_shrunk() {
    let faulty = "mode=--tier interpreter -e 'math.min = math.max'";
    let (ran, folder) = compare("faulty", SEED, SEED, &[faulty]);
    assert_eq!(ran.code, Some(1), "{}{}", ran.stdout, ran.stderr);
    let shrunk = fs::read_to_string(folder.join(format!("failed-p{SEED}.lua"))).unwrap();
    assert!(shrunk.contains("math.min(") && shrunk.lines().count() < 20, "{shrunk}");
}

/// Its program's results depend on `math.min`.
const SEED: u32 = 6;
