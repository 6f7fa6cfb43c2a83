//! Times scripts over a game's own types beside the same code in Rust, checks that both give the same result, and
//! shows what was compiled.
//!
//! `cargo run --release --example world [MAX_MEAN MAX_RATIO]`
//!
//! With arguments, it fails if the geometric mean or any single ratio of script time to Rust time exceeds them.

mod native;
mod timing;
mod world;

use std::hint::black_box;
use std::process::ExitCode;

use native::run_in_rust;
use timing::Comparison;
use trufa::{Context, Value};
use world::{ENTITY_COUNT, compute_checksum, create_world};

fn main() -> trufa::Result<ExitCode> {
    let limits: Result<Vec<f64>, _> = std::env::args().skip(1).map(|argument| argument.parse()).collect();
    let (max_mean, max_ratio) = match limits.as_deref() {
        Ok([]) => (f64::INFINITY, f64::INFINITY),
        Ok(&[max_mean, max_ratio]) => (max_mean, max_ratio),
        _ => {
            eprintln!("usage: world [MAX_MEAN MAX_RATIO]");
            return Ok(ExitCode::FAILURE);
        }
    };

    let mut cx = Context::new();
    let systems: Value = cx.eval("systems.lua", include_str!("systems.lua"))?;
    let mut comparison = Comparison::start("entity", ENTITY_COUNT as usize, "Rust");
    for name in cx.member_names(&systems)? {
        let system: Value = cx.get_member(&systems, &*name)?;
        let (mut script_world, mut rust_world) = (create_world(), create_world());
        comparison.measure_workload(
            &name,
            || Ok(cx.call::<Option<u64>>(&system, (&mut script_world,))?.unwrap_or(0)),
            || run_in_rust(&name, black_box(&mut rust_world)),
        )?;
        assert_eq!(compute_checksum(&script_world), compute_checksum(&rust_world), "{name}");
    }
    let (mean, worst) = comparison.print_summary();
    print!("{}", cx.explain());
    Ok(if mean > max_mean || worst > max_ratio { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
