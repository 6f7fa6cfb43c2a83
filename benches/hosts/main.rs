//! Scripts over two hosts' own types, each timed beside the same code in Rust.
//!
//! `cargo bench --bench hosts [-- FILTER]` runs the workloads whose `host.workload` contains `FILTER`.

mod order_book;
mod spreadsheet;
#[path = "../../examples/world/timing.rs"]
mod timing;

use std::hint::black_box;

use timing::Comparison;
use trufa::{Context, Foreign, Value};

/// A function of the host's script, by name, and its Rust version. One that only writes returns 0.
type Workload<T> = (&'static str, fn(&mut T) -> f64);

/// The root of a host's data, which is lent to each workload.
trait Host: Foreign + PartialEq + Send + Sync + 'static {
    const NAME: &str;
    /// Returns a table of the workloads' functions.
    const SCRIPT: &str;
    const ITEM_NAME: &str;
    const ITEM_COUNT: usize;
    const WORKLOADS: &[Workload<Self>];

    fn create_data() -> Self;
}

fn measure_host<T: Host>(filter: &str) -> trufa::Result<()> {
    let is_selected = |workload: &&Workload<T>| format!("{}.{}", T::NAME, workload.0).contains(filter);
    let workloads: Vec<_> = T::WORKLOADS.iter().filter(is_selected).collect();
    if workloads.is_empty() {
        return Ok(());
    }
    let mut cx = Context::new();
    let functions: Value = cx.eval(&format!("{}.lua", T::NAME), T::SCRIPT)?;
    println!("{}", T::NAME);
    let mut comparison = Comparison::start(T::ITEM_NAME, T::ITEM_COUNT, "Rust");
    for &(name, run_in_rust) in workloads {
        let function: Value = cx.get_member(&functions, name)?;
        let (mut script_data, mut rust_data) = (T::create_data(), T::create_data());
        comparison.measure_workload(
            name,
            || Ok(cx.call::<Option<f64>>(&function, (&mut script_data,))?.unwrap_or(0.0)),
            || run_in_rust(black_box(&mut rust_data)),
        )?;
        assert!(script_data == rust_data, "{name}: the script and Rust left different data");
    }
    comparison.print_summary();
    Ok(())
}

fn main() -> trufa::Result<()> {
    let filter = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    measure_host::<spreadsheet::Sheet>(&filter)?;
    measure_host::<order_book::Book>(&filter)
}
