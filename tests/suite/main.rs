//! Tests of the public API and of the `trufa` command. They are one binary, so that the crate is linked once.

#![expect(unsafe_code)]
#![allow(clippy::needless_borrows_for_generic_args, reason = "a reference is lent, where a value is given away")]

mod address_isolation;
mod advice;
mod aliasing;
mod allocations;
mod asynchronous;
mod c_libraries;
mod cli;
mod command;
mod conformance;
mod container_sequences;
mod containers;
mod described;
mod differential;
mod embedding;
mod events;
mod exhaustion;
mod export;
mod field_types;
mod foreign;
mod gpu;
mod host_loops;
mod host_process;
mod hosting;
mod imports;
mod instruction_sets;
mod integrations;
mod kernels;
mod libraries;
mod limits;
mod manual;
mod mods;
mod parsers;
mod process;
mod profiling;
mod returned_references;
mod safepoints;
mod sandbox;
mod scripts;
mod sequences;
mod sites;
#[cfg(target_os = "linux")]
mod soak;
mod tiers;
#[path = "../../src/backend/llvm/tests/tools.rs"]
mod tools;
