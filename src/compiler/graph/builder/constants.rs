//! Constants and buffers whose addresses are in the code, and watchpoints on the constants.

use std::cell::Cell;

use super::context::GraphBuilder;
use crate::compiler::alias::UPVALUE;
use crate::compiler::graph::emitter::Piece;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::{Aspect, Gc, Kind, Object, Table, Value};
use crate::ir::Alias;

impl<'a> GraphBuilder<'a> {
    /// The contents of `object`. They outlive the builder, which has the only access to the heap and never collects.
    #[expect(unsafe_code)]
    pub fn borrow_object<T>(&self, object: Gc<T>) -> &'a T {
        // SAFETY: no collection runs while the builder borrows the `Vm`.
        unsafe { object.as_ref_unchecked() }
    }

    /// The bytes of `string`, with the lifetime of [`GraphBuilder::borrow_object`].
    #[expect(unsafe_code)]
    pub fn get_bytes(&self, string: Gc<crate::heap::Str>) -> &'a [u8] {
        // SAFETY: no collection runs while the builder borrows the `Vm`.
        unsafe { string.as_bytes_unchecked() }
    }

    /// Relies on `aspect` of `object` unless it has let code down before. Returns whether it does.
    pub fn assume(&mut self, object: Gc<Object>, aspect: Aspect) -> bool {
        if aspect != Aspect::Existence && !self.vm.heap.is_stable(object, aspect) {
            return false;
        }
        let key = match aspect {
            Aspect::Existence => 0,
            Aspect::Contents | Aspect::Metatable => 1,
            Aspect::Field(name) => name.address(),
        };
        if self.assumed.insert((object, key)) {
            self.vm.heap.assume(object, aspect, &(self.unit.clone() as std::rc::Rc<dyn crate::heap::Dependent>));
        }
        true
    }

    /// Native data must come from an upvalue whose contents are assumed.
    pub fn create_constant(&mut self, value: Value) -> MaterializedValue {
        if let Some(object) = value.as_object() {
            self.assume(object, Aspect::Existence);
        }
        self.b.create_literal(value)
    }

    #[expect(unsafe_code)]
    pub fn as_constant(&mut self, value: impl Into<AbstractValue>) -> Option<Value> {
        let AbstractValue::Materialized(materialized) = self.state.resolve(value.into()) else { return None };
        let payload =
            if materialized.ty.is(Ty::NIL.or(Ty::BOOL)) { 0 } else { self.b.as_bits(materialized.payload)? };
        // A constant payload under a guard that cannot pass is not an object.
        let is_sound = !materialized.ty.may_be(Ty::REFERENCE) || self.b.as_bits(materialized.tag).is_some();
        let tag = self.b.get_tag(materialized);
        let tag = self.b.as_bits(tag).filter(|_| is_sound)?;
        // SAFETY: a reference whose two words are both constants came from a live value, and the builder does not collect.
        Some(unsafe { Value::from_words(tag, payload) })
    }

    pub fn recall(&self, observed: usize, kind: Kind) -> Option<Value> {
        crate::compiler::code::recall_value(self.vm, observed, kind)
    }

    pub fn as_constant_table(&mut self, value: AbstractValue) -> Option<Gc<Table>> {
        self.as_constant(value)?.as_table()
    }

    pub fn embed_name(&mut self, text: &str) -> V {
        let string = self.vm.heap.permanent_name(text);
        self.b.int(string.address() as i64)
    }

    /// Returns the address of a buffer of `word_count` 64-bit words that the compiled code owns.
    pub fn allocate_buffer(&mut self, word_count: usize) -> V {
        let buffer: Box<[Cell<u64>]> = vec![Cell::new(0); word_count].into();
        let address = self.b.embed_address(buffer.as_ptr());
        self.layout.rooms.push(buffer);
        address
    }

    /// The address of a new buffer of `size` bytes, aligned to a word, to which the code stores `pieces`.
    pub fn store_in_buffer(&mut self, pieces: &[Piece], size: u64) -> V {
        let (address, proof) = (self.allocate_buffer(size.div_ceil(8).max(1) as usize), self.b.always());
        pieces.iter().for_each(|&(offset, access, bits)| self.b.store_native(access, address, offset, bits, proof));
        address
    }

    /// Where closures hold their boxes.
    pub fn get_captures_alias(&self) -> Alias {
        if self.vm.upvalues_change { UPVALUE.payload } else { Alias::Immutable }
    }
}
