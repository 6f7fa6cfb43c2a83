//! One piece of compiled code, with all that it points to.
//!
//! A unit is kept, valid or not, until its function dies, since a suspended frame may still be running it.

#![expect(unsafe_code)]

mod directory;
mod frame_state;
mod origin;
mod records;
pub mod variables;

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;

use hashbrown::HashMap;

pub use directory::{Directory, Entry as DirectoryEntry};
pub use frame_state::{BorrowedPlan, Cause, Form, FrameDescriptor, FrameState, ObjectDescriptor, Source, Word};
pub use origin::{Nesting, Origin};
pub use records::{EntryPoint, Receiver, Records, recall_value};

use super::job::{Job, Output};
use crate::heap::{Aspect, Dependent};
use crate::interop::ConstructPlan;
use crate::nodes::ProtoRef;
use crate::runtime::{Entry, Inlining, Script, if_traced};
use variables::Names;

/// What the graph builder leaves besides the graph.
#[derive(Default)]
pub struct Layout {
    /// The slots that all the frames need together.
    pub slots: usize,
    /// The native stack that its C calls need, or zero.
    pub native_stack: usize,
    /// Until there is code. Few outlive the passes.
    pub exits: RefCell<Vec<FrameState>>,
    pub origins: Vec<Origin>,
    /// The origin of each loop.
    pub loops: Vec<u32>,
    /// Those that became straight code.
    pub unrolled: Vec<u32>,
    /// Data whose address is in the code.
    pub plans: Vec<Rc<ConstructPlan>>,
    pub borrowed_plans: Vec<Rc<BorrowedPlan>>,
    pub directories: Vec<Directory>,
    pub words: Vec<Box<[u64]>>,
    pub names: Names,
    /// Where the code puts values for a helper.
    pub rooms: Vec<Box<[Cell<u64>]>>,
}

pub struct CompiledCode {
    pub proto: ProtoRef,
    /// The node at which it is entered, if it is for a running loop.
    pub header: Option<usize>,
    /// Not zero once it must not go on. The code polls it after each call.
    pub invalid: Cell<usize>,
    /// Two counters and two values, for the code's own use.
    pub scratch: [Cell<u64>; 6],
    pub layout: OnceCell<Layout>,
    pub job: RefCell<Option<Job>>,
    pub output: OnceCell<Output>,
    /// The exits that the code has, by their ids.
    pub exits: OnceCell<HashMap<u32, FrameState>>,
    /// Its origins as the sampler knows them, if it has sample points.
    pub inlining: OnceCell<Inlining>,
    /// Whether its entry point has taken its code.
    pub is_offered: Cell<bool>,
    /// Whether calls of its function enter it.
    pub is_installed: Cell<bool>,
    /// The origins of the guards that have failed, and whether each has more than once.
    pub failed: RefCell<Vec<(u32, bool)>>,
}

impl CompiledCode {
    pub fn new(proto: ProtoRef, header: Option<usize>) -> CompiledCode {
        let (invalid, scratch, layout, job, output, inlining, is_offered, is_installed, failed) = Default::default();
        let exits = OnceCell::new();
        CompiledCode {
            proto,
            header,
            invalid,
            scratch,
            layout,
            job,
            output,
            exits,
            inlining,
            is_offered,
            is_installed,
            failed,
        }
    }

    pub fn layout(&self) -> &Layout {
        self.layout.get().expect("the graph has been built")
    }

    /// Takes its code, and drops the plans of the exits that are not in it.
    pub fn accept(&self, output: Output) -> &Output {
        let plans = (0..).zip(self.layout().exits.take());
        self.exits.get_or_init(|| plans.filter(|(id, _)| output.code.has_exit(*id)).collect());
        self.output.get_or_init(|| output)
    }

    pub fn entry(&self) -> Option<Entry> {
        // SAFETY: the back end gives every function this signature.
        self.output.get().map(|output| unsafe { std::mem::transmute::<*const u8, Entry>(output.code.entry()) })
    }

    pub fn is_failing(&self) -> bool {
        !self.failed.borrow().is_empty()
    }

    pub fn discard(&self) {
        // A valid unit's function is alive, since the unit is invalidated when that dies.
        if self.invalid.replace(1) == 0 && self.is_installed.get() {
            // SAFETY: a function that had compiled code has been lowered.
            unsafe { self.proto.install(None) };
        }
    }
}

impl Dependent for CompiledCode {
    fn invalidate(&self, aspect: Aspect) {
        if self.is_valid() && aspect != Aspect::Existence {
            let (proto, line) = (self.proto, self.proto.first_line());
            if_traced(tracing::Level::DEBUG, || {
                tracing::debug!(name: "invalidate", target: "trufa", function = proto.name(), file = proto.chunk(), line, "invalidate");
            });
        }
        self.discard();
    }

    fn is_valid(&self) -> bool {
        self.invalid.get() == 0
    }
}
