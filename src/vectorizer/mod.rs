//! The loop vectorizer: extracts a kernel from each SSA loop whose iterations are independent, and inserts a launch
//! ahead of the loop. It knows neither Lua nor any back end.
//!
//! A launch runs as many leading iterations as it can. The unchanged scalar loop is the epilogue, and runs the rest:
//! the remainder, a vector iteration whose guard failed, or everything if arrays overlap. So a kernel needs no frame
//! state, and rejecting one is safe at any stage.

mod extract;
mod failure;
mod launch;

pub use extract::{Extraction, Limit, Prelude, Resume, UNBOUNDED_LENGTH};
pub use failure::{LocatedFailure, VectorizationFailure};

use crate::ir::kernel::LaunchSite;
use crate::ir::{Alias, Block, Builder, Cfg, Function, LoopForest, Op, Value};

/// What the vectorizer must know about the runtime that the IR was built for.
#[derive(Clone, Copy)]
pub struct RuntimeModel {
    pub region: RegionLayout,
    /// Maps all aliases that are interleaved in one array to the same alias, so that a record is loaded as a whole.
    pub get_record_alias: fn(Alias) -> Alias,
    /// Classifies a callee by its address.
    pub classify_call: fn(i64) -> CallKind,
}

/// The fields of the descriptor of a region of native memory.
#[derive(Clone, Copy)]
pub struct RegionLayout {
    pub alias: Alias,
    /// The byte that guards test for the access rights.
    pub access_offset: i32,
    /// The word that holds the length in bytes.
    pub length_offset: i32,
}

/// Any call prevents vectorization. Its kind determines the failure that is reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CallKind {
    /// The collector's safepoint, which only loops that allocate or call have.
    Safepoint,
    Allocation,
    Other,
}

/// The loops of a function.
pub struct LoopNest {
    pub cfg: Cfg,
    pub forest: LoopForest,
    /// The block of each value that the function had before any extraction.
    pub definitions: Vec<Option<Block>>,
    pub runtime: RuntimeModel,
    /// The kernels are compiled ahead of time. No prelude then runs, so any load of the runtime's memory may be in one.
    /// Nor does a scalar loop, so the first iteration cannot be left to it.
    is_exported: bool,
}

impl LoopNest {
    fn is_outside(&self, loop_index: usize, value: Value) -> bool {
        let block = self.definitions.get(value.index()).copied().flatten();
        block.is_none_or(|block| !self.forest.contains(loop_index, block))
    }
}

/// An optimized function whose loops are being vectorized. Loops are named by their indices in the forest.
pub struct Vectorizer {
    builder: Builder,
    nest: LoopNest,
}

impl Vectorizer {
    pub fn new(function: Function, runtime: RuntimeModel) -> Self {
        let cfg = Cfg::new(&function);
        let (forest, definitions) = (LoopForest::new(&function, &cfg), cfg.definitions(&function));
        let nest = LoopNest { cfg, forest, definitions, runtime, is_exported: false };
        Self { builder: Builder::resume(function), nest }
    }

    /// A vectorizer for kernels that run without the scalar loop.
    pub fn for_export(function: Function, runtime: RuntimeModel) -> Self {
        let mut vectorizer = Self::new(function, runtime);
        vectorizer.nest.is_exported = true;
        vectorizer
    }

    pub fn function(&self) -> &Function {
        &self.builder
    }

    pub fn nest(&self) -> &LoopNest {
        &self.nest
    }

    pub fn get_loop_origin(&self, loop_index: usize) -> u32 {
        let (function, the_loop) = (self.function(), &self.nest.forest.loops[loop_index]);
        let block = &function[the_loop.preheader.unwrap_or(the_loop.header)];
        let marker = block.insts.iter().rfind(|&&inst| matches!(function.op(inst), Op::LoopEntry { .. }));
        marker.map_or(block.origin, |&marker| function[marker].origin)
    }

    /// It adds values to the function, and changes none of its blocks.
    pub fn extract_kernel(&mut self, loop_index: usize) -> Result<Extraction, LocatedFailure> {
        let origin = self.get_loop_origin(loop_index);
        extract::extract_kernel(&mut self.builder, &self.nest, loop_index, origin)
    }

    /// Returns the function with each launch ahead of its loop.
    pub fn insert_launches(mut self, launches: &[(Extraction, LaunchSite)]) -> Function {
        for (extraction, site) in launches {
            launch::instrument_exits(&mut self.builder, &self.nest, extraction, site);
        }
        for (extraction, site) in launches {
            launch::insert_launch(&mut self.builder, &self.nest, extraction, site);
        }
        let function = self.builder.finish();
        debug_assert_eq!(function.verify(), Ok(()), "after vectorizing\n{function}");
        function
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Hint;

    #[test]
    fn a_loop_with_two_entries_is_rejected() {
        let mut b = Builder::new();
        let ([first, second, third], [left, right, header, after]) =
            (b.entry_params(), [(); 4].map(|()| b.create_block()));
        let (enters_left, repeats) = (b.eq(first, second), b.eq(second, third));
        b.branch(enters_left, left, right, Hint::Unknown);
        for predecessor in [left, right] {
            b.switch_to(predecessor);
            b.jump(header, &[]);
        }
        b.switch_to(header);
        b.branch(repeats, header, after, Hint::Unknown);
        b.switch_to(after);
        b.ret(first);
        let region = RegionLayout { alias: Alias::Class(0), access_offset: 0, length_offset: 8 };
        let runtime = RuntimeModel { region, get_record_alias: |alias| alias, classify_call: |_| CallKind::Other };
        let mut vectorizer = Vectorizer::new(b.finish(), runtime);
        let loop_indices = 0..vectorizer.nest().forest.loops.len();
        let reasons: Vec<_> =
            loop_indices.map(|index| vectorizer.extract_kernel(index).err().map(|it| it.reason)).collect();
        assert_eq!(reasons, [Some(VectorizationFailure::IrregularFlow)]);
    }
}
