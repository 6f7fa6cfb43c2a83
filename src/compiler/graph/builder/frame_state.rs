//! Guards, and the frame states from which a deoptimization resumes.

use super::context::GraphBuilder;
use crate::compiler::code::{Cause, FrameDescriptor, FrameState, ObjectDescriptor, Records, Source, Word};
use crate::compiler::graph::state::{AbstractSlot, Checkpoint, PendingResults, VirtualObject};
use crate::compiler::graph::value::{AbstractValue, V};
use crate::ir::{self, Alias, BinaryOp, CompareOp};
use crate::runtime::link;

/// Under `--stress deopt`, one checkpoint in this many exits. It is prime, so that it moves around a loop.
const STRESS_PERIOD: i64 = 37;

/// An exit's values, and the objects that it rebuilds, while they are being listed.
#[derive(Default)]
struct ExitValues {
    values: Vec<V>,
    objects: Vec<u32>,
}

impl<'a> GraphBuilder<'a> {
    /// Whether the next checkpoint exits now and then for no reason. A loop with such exits cannot be a kernel, so
    /// every other unit of a function has none in its loops.
    fn is_stressed(&self) -> bool {
        self.options.stress_deopt
            && (Records::of(&self.unit.proto).units.borrow().len().is_multiple_of(2)
                || self.frames.iter().all(|frame| frame.active.is_empty()))
    }

    pub fn ensure_checkpoint(&mut self) {
        if self.state.checkpoint.is_some() {
            return;
        }
        self.state.checkpoint = Some(Checkpoint(self.create_exit(Cause::Guard)));
        if self.is_stressed() {
            let (counter, proof) = (self.b.embed_address(self.unit.scratch.as_ptr()), self.b.always());
            let count = self.b.load_word(counter, 0, Alias::Volatile, proof);
            let count = self.b.binary_imm(BinaryOp::Add, count, 1);
            self.b.store_word(counter, 0, count, Alias::Volatile);
            let phase = self.b.binary_imm(BinaryOp::FloorMod, count, STRESS_PERIOD);
            let (goes_on, exit) = (self.b.compare_imm(CompareOp::Ne, phase, 0), self.create_exit(Cause::Stress));
            self.b.guard(goes_on, exit);
        }
    }

    /// Exits unless `condition` holds, and returns the evidence that it does.
    pub fn guard(&mut self, condition: V) -> V {
        let exit = self.state.get_checkpoint();
        self.b.guard(condition, exit)
    }

    /// Leaves the code, at the start of the node being lowered, if it has been invalidated.
    pub fn guard_code_is_valid(&mut self) {
        let (flag, exit) = (self.b.embed_address(self.unit.invalid.as_ptr()), self.create_exit(Cause::Invalidated));
        self.b.poll(flag, 0, exit);
    }

    /// An exit that resumes at the start of the node being lowered.
    pub fn create_exit(&mut self, cause: Cause) -> ir::Exit {
        let mut listing = ExitValues::default();
        let mut slots = Vec::new();
        for position in 0..self.state.slots.len() {
            let AbstractSlot { value, stored: false, link } = self.state.slots[position] else { continue };
            let source = match (self.describe_value(value, &mut listing), link.map(|link| Word::constant(link as u64)))
            {
                (Source::Value { payload, .. }, Some(tag)) => Source::Value { tag, payload },
                (Source::Object(index), Some(link)) => Source::Linked(index, link),
                (source, _) => source,
            };
            slots.push((position as u32, source));
        }
        let results = match self.state.pending.clone() {
            PendingResults::Known(data) => {
                Some(data.into_iter().map(|value| self.describe_value(value, &mut listing)).collect())
            }
            PendingResults::None | PendingResults::InContext => None,
        };
        let mut objects = Vec::new();
        while let Some(&id) = listing.objects.get(objects.len()) {
            let VirtualObject { form, fields } = self.state.get_object(id).clone();
            objects.push(ObjectDescriptor {
                form,
                fields: fields.into_iter().map(|field| self.describe_value(field, &mut listing)).collect(),
            });
        }
        self.frame_state_entry_count += slots.len() + objects.iter().map(|it| 1 + it.fields.len()).sum::<usize>();
        let frames = self.frames.iter().map(|frame| FrameDescriptor {
            base: frame.base,
            called_at: frame.called_at,
            node: &frame.tree.nodes[frame.index],
            protected_by: frame.call_kind.protection().map(|own| frame.called_at - 1 - link::RECORD_SLOTS - own),
        });
        let (slots, objects) = (slots[..].into(), objects.into());
        let exits = self.layout.exits.get_mut();
        exits.push(FrameState { cause, frames: frames.collect(), slots, results, objects });
        self.b.create_exit(exits.len() as u32 - 1, listing.values)
    }

    fn describe_value(&mut self, value: AbstractValue, listing: &mut ExitValues) -> Source {
        fn index_in<T: PartialEq + Copy>(list: &mut Vec<T>, item: T) -> u32 {
            list.iter().position(|&listed| listed == item).unwrap_or_else(|| {
                list.push(item);
                list.len() - 1
            }) as u32
        }
        match self.state.resolve(value) {
            AbstractValue::Virtual(id) => Source::Object(index_in(&mut listing.objects, id)),
            AbstractValue::Materialized(materialized) => {
                let [tag, payload] =
                    [self.b.get_tag(materialized), materialized.payload].map(|word| match self.b.as_bits(word) {
                        Some(bits) => Word::constant(bits),
                        None => Word::Saved(index_in(&mut listing.values, word)),
                    });
                Source::Value { tag, payload }
            }
        }
    }
}
