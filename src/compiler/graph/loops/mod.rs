//! Loops: their headers, peeling, unrolling and versioning.

mod attempt;
mod build;
mod header;
mod names;
mod unroll;

pub use unroll::build_loop;
