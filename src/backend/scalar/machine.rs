//! Cranelift's description of the host at each CPU level, made once, and the trampoline for cold calls.

use std::cell::Cell;

use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self as clif, AbiParam, InstBuilder, MemFlagsData, Signature, types::I64};
use cranelift_codegen::isa::{self, CallConv, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use once_cell::race::OnceBox;

use super::{Code, Error};
use crate::ir::ColdCall;
use crate::platform::executable::Executable;
use crate::target::cpu::Cpu;

/// Accesses that cannot fault and need not be aligned.
pub const ACCESS: MemFlagsData = MemFlagsData::new().with_notrap();
pub const WORD: i32 = 8;
/// A thread keeps the tables of a function with up to this many instructions, which take about a megabyte.
const LARGEST_KEPT: usize = 2000;

pub struct Machine {
    isa: OwnedTargetIsa,
    /// Whether it has instructions for `floor` and `ceil`.
    pub rounds: bool,
    /// Saves every register and makes a cold call. Its argument points to the target and then the target's
    /// arguments, and the result replaces the target.
    pub trampoline: Executable,
}

impl Machine {
    pub fn get(cpu: Cpu) -> Result<&'static Self, Error> {
        // Scalar code gains nothing from AVX-512.
        static MACHINES: [OnceBox<Machine>; 2] = [OnceBox::new(), OnceBox::new()];
        let extended = cpu >= Cpu::Avx2 && cfg!(target_arch = "x86_64");
        MACHINES[usize::from(extended)].get_or_try_init(|| Self::new(extended).map(Box::new))
    }

    fn new(extended: bool) -> Result<Self, Error> {
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        for (name, value) in [
            ("opt_level", "none"),
            ("enable_verifier", verify),
            ("unwind_info", "false"),
            ("preserve_frame_pointers", "true"),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ] {
            flags.set(name, value).map_err(Error::new)?;
        }
        let mut builder = isa::lookup_by_name(std::env::consts::ARCH).map_err(Error::new)?;
        let features =
            ["has_sse3", "has_ssse3", "has_sse41", "has_sse42", "has_avx", "has_avx2", "has_bmi1", "has_bmi2"];
        for feature in features.into_iter().filter(|_| extended) {
            builder.enable(feature).map_err(Error::new)?;
        }
        let isa = builder.finish(settings::Flags::new(flags)).map_err(Error::new)?;
        let trampoline = assemble(&isa, trampoline())?.executable;
        Ok(Self { isa, rounds: extended || !cfg!(target_arch = "x86_64"), trampoline })
    }

    pub fn assemble(&self, function: clif::Function) -> Result<Code, Error> {
        assemble(&self.isa, function)
    }
}

fn assemble(isa: &OwnedTargetIsa, function: clif::Function) -> Result<Code, Error> {
    thread_local! {
        /// The register allocator's tables, which are costly to grow anew for each function.
        static SPARE: Cell<Option<Context>> = const { Cell::new(None) };
    }
    let is_small = function.dfg.num_insts() <= LARGEST_KEPT;
    let mut context = SPARE.try_with(Cell::take).ok().flatten().unwrap_or_else(Context::new);
    context.func = function;
    let code = context.compile(&**isa, &mut Default::default()).map_err(|error| Error(format!("{:?}", error.inner)))?;
    if !code.buffer.relocs().is_empty() {
        return Err(Error::new("the code needs a library call"));
    }
    let executable = Executable::new(code.code_buffer()).map_err(Error::new);
    let ranges = code.buffer.get_srclocs_sorted().iter().map(|range| (range.start, range.loc.as_abs()));
    let located = ranges.filter(|(_, location)| !location.is_default());
    // The prologue has no location of its own.
    let origins = std::iter::once((0, 0)).chain(located.map(|(start, location)| (start, location.bits()))).collect();
    context.clear();
    _ = SPARE.try_with(|spare| spare.set(is_small.then_some(context)));
    Ok(Code { executable: executable?, origins, exits: Vec::new() })
}

/// A signature in the C convention.
pub fn signature(params: impl IntoIterator<Item = clif::Type>, result: Option<clif::Type>) -> Signature {
    let (params, returns) = (params.into_iter().map(AbiParam::new), result.into_iter().map(AbiParam::new));
    Signature { params: params.collect(), returns: returns.collect(), call_conv: CallConv::SystemV }
}

pub fn trampoline_signature() -> Signature {
    Signature { call_conv: CallConv::PreserveAll, ..signature([I64], None) }
}

fn trampoline() -> clif::Function {
    let mut function = clif::Function::with_name_signature(Default::default(), trampoline_signature());
    let callee = function.import_signature(signature([I64; ColdCall::MAX_ARGS], Some(I64)));
    let block = function.dfg.make_block();
    let record = function.dfg.append_block_param(block, I64);
    let mut cursor = FuncCursor::new(&mut function);
    cursor.insert_block(block);
    let words: Vec<_> =
        (0..=ColdCall::MAX_ARGS as i32).map(|at| cursor.ins().load(I64, ACCESS, record, at * WORD)).collect();
    let call = cursor.ins().call_indirect(callee, words[0], &words[1..]);
    let result = cursor.func.dfg.first_result(call);
    cursor.ins().store(ACCESS, result, record, 0);
    cursor.ins().return_(&[]);
    function
}
