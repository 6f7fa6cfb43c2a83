//! The compiler's configuration.

use std::path::PathBuf;

use once_cell::sync::OnceCell;

use super::emit::EmitStatus;
use super::worker::Workers;
use crate::backend::llvm::Llc;
use crate::dispatch::{Pool, gpu};
use crate::target::Target;
use crate::target::cpu::Cpu;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dump {
    Tree,
    Ir,
    Asm,
    Ptx,
}

#[derive(Clone, Debug)]
pub struct Options {
    /// Whether loops may become kernels.
    pub vectorize: bool,
    pub cpu: Cpu,
    /// Threads for one loop.
    pub threads: usize,
    /// Compiles after two calls or iterations, on the script's thread.
    pub stress_compile: bool,
    /// Makes compiled code exit often for no reason.
    pub stress_deopt: bool,
    /// What to write for each unit, and in which folder.
    pub dump: Option<(Dump, PathBuf)>,
    pub emit_status: EmitStatus,
    /// Whether code is listed for `perf`.
    pub perf_map: bool,
    /// If there are any, kernels are written out, and compiling is done on the script's thread so that runs are alike.
    pub export: Option<ExportOptions>,
    pub workers: Workers,
    pub pool: Pool,
    /// There are none if the GPU is off.
    pub gpu: Option<gpu::Options>,
}

/// Where and for which machine kernels are exported.
#[derive(Clone, Debug)]
pub struct ExportOptions {
    pub target: Target,
    pub output_directory: PathBuf,
    /// Whether to write assembly as well as IR.
    pub assembly: bool,
    pub(super) status: EmitStatus,
    llc: OnceCell<Result<Llc, String>>,
}

impl ExportOptions {
    pub fn new(target: Target, output_directory: PathBuf, assembly: bool, status: EmitStatus) -> Self {
        Self { target, output_directory, assembly, status, llc: OnceCell::new() }
    }

    pub fn llc(&self) -> Result<Llc, String> {
        self.llc.get_or_init(Llc::find).clone()
    }
}
