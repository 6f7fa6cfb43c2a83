//! Loads and stores of the runtime's own memory: the context, frames and heap objects.

use super::Emitter;
use crate::compiler::alias::{self, ARRAY, FLAGS, FREE_LIST, VALUE_BYTES, Words};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{MaterializedValue, V};
use crate::compiler::helpers;
use crate::heap::{Closure, Header, Kind, Space, Str, table_layout};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind, Op};
use crate::runtime::vm_layout;

impl Emitter {
    pub fn embed_address<T>(&mut self, pointer: *const T) -> V {
        self.builder.int(pointer as i64)
    }

    pub fn load_word(&mut self, address: V, offset: i32, alias: Alias, proof: V) -> V {
        self.builder.load(MemoryKind::I64, address, offset, alias, proof)
    }

    pub fn store_word(&mut self, address: V, offset: usize, value: V, alias: Alias) {
        self.builder.store(MemoryKind::I64, address, offset as i32, value, alias);
    }

    /// A word of the context.
    pub fn load_context(&mut self, offset: usize, alias: Alias) -> V {
        let proof = self.builder.always();
        self.load_word(self.vm_pointer, offset as i32, alias, proof)
    }

    pub fn load_value(&mut self, address: V, offset: i32, words: Words, proof: V) -> MaterializedValue {
        let [tag, payload] = words.places(address, offset).map(|place| self.builder.emit(Op::Load { place, proof }));
        MaterializedValue::new(tag, payload, Ty::ANY, proof)
    }

    pub fn store_value(&mut self, address: V, offset: i32, words: Words, value: MaterializedValue) {
        for (place, value) in words.places(address, offset).into_iter().zip([self.get_tag(value), value.payload]) {
            self.builder.emit(Op::Store { place, value });
        }
    }

    pub fn get_slot_address(&mut self, position: usize) -> V {
        self.builder.binary_imm(BinaryOp::Add, self.base, position as i64 * i64::from(VALUE_BYTES))
    }

    /// A word of the object that `owner` names.
    pub fn load_object_word(&mut self, owner: MaterializedValue, offset: usize, alias: Alias) -> V {
        self.load_word(owner.payload, offset as i32, alias, owner.proof)
    }

    pub fn load_array_size(&mut self, table: MaterializedValue) -> V {
        self.builder.load(MemoryKind::U32, table.payload, table_layout::ARRAY_SIZE_OFFSET as i32, ARRAY, table.proof)
    }

    pub fn load_zero_slots(&mut self, table: MaterializedValue) -> V {
        self.builder.load(
            MemoryKind::U16,
            table.payload,
            table_layout::ZERO_SLOTS_OFFSET as i32,
            alias::ARRAY,
            table.proof,
        )
    }

    pub fn get_element_address(&mut self, table: MaterializedValue, position: V) -> V {
        let array = self.load_object_word(table, table_layout::ARRAY_OFFSET, alias::ARRAY);
        let offset = self.builder.binary_imm(BinaryOp::Mul, position, VALUE_BYTES.into());
        self.builder.add(array, offset)
    }

    pub fn load_table_length(&mut self, table: MaterializedValue) -> V {
        self.call_helper(helpers::TABLE_LENGTH, [table.payload])
    }

    pub fn load_string_length(&mut self, string: MaterializedValue) -> V {
        self.load_object_word(string, Str::LEN_OFFSET, Alias::Immutable)
    }

    pub fn has_flags(&mut self, object: MaterializedValue, flags: u8) -> V {
        let all = self.builder.load(MemoryKind::U8, object.payload, Header::FLAGS_OFFSET as i32, FLAGS, object.proof);
        let masked = self.builder.binary_imm(BinaryOp::And, all, flags.into());
        self.builder.compare_imm(CompareOp::Ne, masked, 0)
    }

    pub fn has_body(&mut self, function: MaterializedValue, body: usize) -> V {
        let actual = self.load_object_word(function, Closure::BODY_OFFSET, Alias::Immutable);
        self.builder.compare_imm(CompareOp::Eq, actual, body as i64)
    }

    /// Tells the collector that `value` has been stored in `object`.
    pub fn emit_write_barrier(&mut self, object: MaterializedValue, value: MaterializedValue) {
        if value.ty.may_be(Ty::REFERENCE) {
            let is_reference = self.has_type(value, Ty::REFERENCE);
            let (is_clean, tag) = (self.has_flags(object, Header::CLEAN), self.get_tag(value));
            // A barrier that has nothing to list leaves the object clean, and so would be called again.
            let (is_needed, vm) = (self.builder.and(is_clean, is_reference), self.vm_pointer);
            match object.ty {
                Ty::TABLE => {
                    self.call_helper_if(is_needed, helpers::TABLE_BARRIER, [vm, object.payload, tag, value.payload])
                }
                _ => self.call_helper_if(is_needed, helpers::BARRIER, [vm, object.payload]),
            }
        }
    }

    /// Takes a cell from its free list, and writes its header.
    pub fn allocate_cell(&mut self, kind: Kind, bytes: usize, extra: usize) -> V {
        let list = vm_layout::SPACE_OFFSET + Space::free_list_offset(bytes / 8);
        let head = self.load_context(list, FREE_LIST);
        let has_room = self.builder.compare_imm(CompareOp::Ne, head, 0);
        let args = [self.vm_pointer, self.builder.int(bytes as i64 / 8)];
        let cell = self.select_or_call_helper(has_room, head, helpers::REFILL, args);
        let proof = self.builder.pin();
        let next = self.load_word(cell, Space::NEXT_OFFSET as i32, Alias::Volatile, proof);
        self.store_word(self.vm_pointer, list, next, FREE_LIST);
        let header = self.builder.int(Header::bits(kind, bytes / 8, extra as u32) as i64);
        self.store_word(cell, 0, header, FLAGS);
        cell
    }
}
