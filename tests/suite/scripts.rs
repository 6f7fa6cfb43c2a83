//! Lua programs, each run under every tier, CPU level and stress mode.
//!
//! A script in `tests/lua` passes by ending without an error. Those in `tests/cases` and `benches` must
//! print what their `expected.tsv` says. Set `ONLY` to part of a name to run just the matching ones.

use std::fs;

use crate::command::{in_repository, run, trufa};

/// A program's name without `.lua`, and its output if that is known.
type Program = (String, Option<String>);

fn all_in(folder: &str) -> Vec<Program> {
    let files = fs::read_dir(in_repository(folder)).unwrap().map(|entry| entry.unwrap().file_name());
    files.filter_map(|file| Some((file.to_str()?.strip_suffix(".lua")?.to_owned(), None))).collect()
}

fn listed_in(folder: &str) -> Vec<Program> {
    let table = fs::read_to_string(in_repository(folder).join("expected.tsv")).unwrap();
    let rows = table.lines().map(|line| line.split_once('\t').unwrap());
    rows.map(|(name, output)| (name.to_owned(), Some(output.to_owned()))).collect()
}

fn check(folder: &str, programs: fn(&str) -> Vec<Program>, options: &str) {
    let (programs, only) = (programs(folder), std::env::var("ONLY").unwrap_or_default());
    assert!(!programs.is_empty(), "{folder} has no programs");
    let mut failures = String::new();
    for (name, expected) in programs.iter().filter(|(name, _)| name.contains(&only)) {
        let file = format!("{name}.lua");
        let ran = run(trufa().current_dir(in_repository(folder)).args(options.split(' ')).arg(&file), "");
        if ran.code != Some(0) || expected.as_ref().is_some_and(|expected| expected != ran.stdout.trim()) {
            let wanted = expected.as_ref().map_or(String::new(), |expected| format!(", wanted {expected:?}"));
            failures += &format!("\n{file}: exit {:?}{wanted}\n{}{}", ran.code, ran.stdout, ran.stderr);
        }
    }
    assert!(failures.is_empty(), "in {folder}, under `trufa {options}`:{failures}");
}

macro_rules! modes {
    ($($(#[$only:meta])? $mode:ident $options:literal $($workloads:ident)?,)*) => {$(
        $(#[$only])?
        mod $mode {
            use super::*;

            #[test]
            fn lua() {
                check("tests/lua", all_in, $options);
            }

            #[test]
            fn cases() {
                check("tests/cases", listed_in, $options);
            }

            $(#[test]
            #[ignore = "it takes minutes without --release"]
            fn $workloads() {
                check("benches/workloads", listed_in, $options);
                if !$options.contains("interpreter") {
                    check("benches/programs", listed_in, $options);
                }
            })?
        }
    )*};
}

// A CPU level that the machine lacks runs as the highest that it has.
modes! {
    interpreter "--tier interpreter" workloads,
    scalar "--tier scalar" workloads,
    #[cfg(target_arch = "x86_64")] baseline "--cpu baseline" workloads,
    #[cfg(target_arch = "x86_64")] avx2 "--cpu avx2" workloads,
    #[cfg(target_arch = "x86_64")] avx512 "--cpu avx512" workloads,
    stress_compile "--stress compile",
    stress_deopt "--stress compile,deopt",
    stress_gc "--stress gc",
    stress_all "--stress compile,deopt,gc",
}
