//! Loads and stores of native memory, and of the region table.

use std::mem::offset_of;

use super::Emitter;
use crate::compiler::alias::{CONTAINER, REGION, REGION_TABLE};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{MaterializedValue, V};
use crate::interop::{Access, BitField};
use crate::ir::{Alias, BinaryOp, CompareOp, MemoryKind};
use crate::pointer::{Region, RegionId, Regions};
use crate::runtime::vm_layout;
use crate::types::{Scalar, ScalarKind};

pub fn get_memory_kind(kind: ScalarKind) -> MemoryKind {
    match kind {
        ScalarKind::I8 => MemoryKind::I8,
        ScalarKind::U8 | ScalarKind::Bool => MemoryKind::U8,
        ScalarKind::I16 => MemoryKind::I16,
        ScalarKind::U16 => MemoryKind::U16,
        ScalarKind::I32 => MemoryKind::I32,
        ScalarKind::U32 => MemoryKind::U32,
        ScalarKind::I64 | ScalarKind::U64 => MemoryKind::I64,
        ScalarKind::F32 => MemoryKind::F32,
        ScalarKind::F64 => MemoryKind::F64,
    }
}

/// The integer of the same width.
fn get_integer_kind(kind: MemoryKind) -> MemoryKind {
    match kind {
        MemoryKind::F32 => MemoryKind::U32,
        MemoryKind::F64 => MemoryKind::I64,
        integer => integer,
    }
}

impl Emitter {
    fn get_region_address(&mut self, region: V) -> V {
        let table = self.load_context(vm_layout::REGIONS_OFFSET + Regions::TABLE_OFFSET, REGION_TABLE);
        let offset = self.builder.binary_imm(BinaryOp::Mul, region, size_of::<Region>() as i64);
        self.builder.add(table, offset)
    }

    pub fn load_region_word(&mut self, region: V, offset: usize, proof: V) -> V {
        let address = self.get_region_address(region);
        self.load_word(address, offset as i32, REGION, proof)
    }

    pub fn is_raw(&mut self, pointer: MaterializedValue) -> bool {
        let region = self.get_region(pointer);
        self.builder.as_int(region) == Some(RegionId::RAW.0.into())
    }

    /// Whether the value's region allows `need`. Any value but native data is in the raw one, which allows all.
    pub fn is_granted(&mut self, value: MaterializedValue, need: u8) -> V {
        if !value.ty.may_be(Ty::NATIVE) || self.is_raw(value) {
            return self.builder.bool(true);
        }
        let region = self.get_region(value);
        let address = self.get_region_address(region);
        let access = self.builder.load(MemoryKind::U8, address, offset_of!(Region, access) as i32, REGION, value.proof);
        let granted = self.builder.binary_imm(BinaryOp::And, access, need.into());
        self.builder.compare_imm(CompareOp::Ne, granted, 0)
    }

    /// Whether the pointer's region may be read, and treated as bytes.
    pub fn is_plain_and_live(&mut self, pointer: MaterializedValue) -> V {
        let region = self.get_region(pointer);
        let address = self.get_region_address(region);
        let state = self.builder.load(MemoryKind::U8, address, Region::STATE_OFFSET as i32, REGION, pointer.proof);
        let wanted = i64::from(Region::PLAIN | Region::READ);
        let held = self.builder.binary_imm(BinaryOp::And, state, wanted);
        self.builder.compare_imm(CompareOp::Eq, held, wanted)
    }

    /// The number of changes to containers so far. A pure call that reads one takes it as an extra argument, so that it is
    /// repeated after a change.
    pub fn load_epoch(&mut self) -> V {
        self.load_context(vm_layout::REGIONS_OFFSET + offset_of!(Regions, epoch), CONTAINER)
    }

    /// A scalar's bits in the host's order, as a float if it is one.
    pub fn load_scalar(&mut self, scalar: Scalar, address: V, offset: u64, proof: V) -> V {
        let kind = get_memory_kind(scalar.kind);
        if !scalar.swapped {
            return self.builder.load(kind, address, offset as i32, Alias::Native, proof);
        }
        let whole = get_integer_kind(kind);
        let raw = self.builder.load(whole, address, offset as i32, Alias::Native, proof);
        let swapped = self.builder.byte_swap(raw);
        let shift = if whole.is_signed() { BinaryOp::Sar } else { BinaryOp::Shr };
        let bits = self.builder.binary_imm(shift, swapped, (64 - 8 * kind.size()).into());
        match kind {
            MemoryKind::F32 => self.builder.bits_to_single(bits),
            MemoryKind::F64 => self.builder.bits_to_float(bits),
            _ => bits,
        }
    }

    fn store_scalar(&mut self, scalar: Scalar, address: V, offset: u64, value: V) {
        let kind = get_memory_kind(scalar.kind);
        if !scalar.swapped {
            return self.builder.store(kind, address, offset as i32, value, Alias::Native);
        }
        let bits = match kind {
            MemoryKind::F32 => self.builder.single_to_bits(value),
            MemoryKind::F64 => self.builder.float_to_bits(value),
            _ => value,
        };
        let swapped = self.builder.byte_swap(bits);
        let bits = self.builder.binary_imm(BinaryOp::Shr, swapped, (64 - 8 * kind.size()).into());
        self.builder.store(get_integer_kind(kind), address, offset as i32, bits, Alias::Native);
    }

    fn decode_scalar(&mut self, kind: ScalarKind, bits: V) -> MaterializedValue {
        match kind {
            ScalarKind::F32 | ScalarKind::F64 => self.tag_float(bits),
            ScalarKind::Bool => {
                let truth = self.builder.compare_imm(CompareOp::Ne, bits, 0);
                self.tag_bool(truth)
            }
            _ => self.tag_int(bits),
        }
    }

    fn decode_bit_field(&mut self, field: BitField, bits: V) -> MaterializedValue {
        let width = field.width.into();
        let bits =
            if field.signed { self.builder.sign_extend(bits, width) } else { self.builder.zero_extend(bits, width) };
        self.decode_scalar(if field.is_bool { ScalarKind::Bool } else { ScalarKind::I64 }, bits)
    }

    pub fn load_native(
        &mut self,
        access: Access,
        owner: MaterializedValue,
        address: V,
        offset: u64,
        proof: V,
    ) -> MaterializedValue {
        match access {
            Access::Scalar(scalar) => {
                let bits = self.load_scalar(scalar, address, offset, proof);
                self.decode_scalar(scalar.kind, bits)
            }
            Access::BitField(field) => {
                let container = self.load_scalar(field.container, address, offset, proof);
                let bits = self.builder.binary_imm(BinaryOp::Shr, container, field.shift.into());
                self.decode_bit_field(field, bits)
            }
            Access::View(ty) => {
                let (address, region) =
                    (self.builder.binary_imm(BinaryOp::Add, address, offset as i64), self.get_region(owner));
                self.create_value(address, Ty::native(ty), Some(region), proof)
            }
            Access::Pointer { ty, .. } => {
                let (target, raw) = (
                    self.load_word(address, offset as i32, Alias::Native, proof),
                    self.builder.int(RegionId::RAW.0.into()),
                );
                self.create_value(target, Ty::native(ty).or(Ty::NIL), Some(raw), proof)
            }
            Access::Host(_) | Access::Other => unreachable!("it is not supported"),
        }
    }

    /// What a load gives after `bits` are stored.
    pub fn decode_stored_value(&mut self, access: Access, bits: V) -> MaterializedValue {
        match access {
            Access::Scalar(scalar) => {
                let kept = self.builder.narrow(get_memory_kind(scalar.kind), bits);
                self.decode_scalar(scalar.kind, kept)
            }
            Access::BitField(field) => self.decode_bit_field(field, bits),
            Access::Pointer { ty, .. } => {
                let (raw, proof) = (self.builder.int(RegionId::RAW.0.into()), self.builder.always());
                self.create_value(bits, Ty::native(ty).or(Ty::NIL), Some(raw), proof)
            }
            Access::View(_) | Access::Host(_) | Access::Other => unreachable!("nothing encodes for these"),
        }
    }

    pub fn store_native(&mut self, access: Access, address: V, offset: u64, bits: V, proof: V) {
        match access {
            Access::Scalar(scalar) => self.store_scalar(scalar, address, offset, bits),
            Access::BitField(field) => {
                let container = self.load_scalar(field.container, address, offset, proof);
                let others = self.builder.binary_imm(BinaryOp::And, container, !(field.mask() << field.shift) as i64);
                let own = self.builder.zero_extend(bits, field.width.into());
                let own = self.builder.binary_imm(BinaryOp::Shl, own, field.shift.into());
                let all = self.builder.or(others, own);
                self.store_scalar(field.container, address, offset, all);
            }
            _ => self.builder.store(MemoryKind::I64, address, offset as i32, bits, Alias::Native),
        }
    }
}
