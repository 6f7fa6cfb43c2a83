//! [`Emitter`]: the IR builder, with the layout of the runtime's values and objects. It knows no abstract state, and
//! emits no guards.

mod counts;
mod helper_calls;
mod memory;
mod native;
mod packed;
mod values;

pub use counts::{Cost, EmissionCounts};
pub use native::get_memory_kind;
pub use packed::{Piece, WORD_SIZE, iter_chunks};

use std::ops::{Deref, DerefMut};

use super::value::V;
use crate::ir::{Block, Builder, Function};

/// It dereferences to the IR builder.
pub struct Emitter {
    builder: Builder,
    pub vm_pointer: V,
    /// The base of the root frame.
    pub base: V,
    pub counts: EmissionCounts,
    /// The sum of each [`Cost`] since the first call was emitted, or `None` before that.
    cost_after_call: Option<usize>,
    /// The block that returns `outcome::ERROR`, once one is needed.
    error_block: Option<Block>,
}

impl Emitter {
    /// Starts a function, at its entry block.
    pub fn new() -> Emitter {
        let builder = Builder::new();
        let [vm_pointer, base, _] = builder.entry_params();
        Emitter {
            builder,
            vm_pointer,
            base,
            counts: EmissionCounts::default(),
            cost_after_call: None,
            error_block: None,
        }
    }

    pub fn finish(self) -> Function {
        self.builder.finish()
    }
}

impl Deref for Emitter {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl DerefMut for Emitter {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}
