//! Tagging and untagging of materialized values.

use super::Emitter;
use crate::arithmetic;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::{Value, tag};
use crate::ir::{BinaryOp, Builder, CompareOp};

impl Emitter {
    /// A value that is kept alive by other means: a node's own constant, or one that is not a reference.
    pub fn create_literal(&mut self, value: Value) -> MaterializedValue {
        let ty = Ty::of_type_tag(value.tag() as u32);
        let materialized = MaterializedValue::new(
            self.builder.int(value.tag() as i64),
            self.builder.int(value.payload() as i64),
            ty,
            self.builder.always(),
        );
        MaterializedValue {
            detail: value.as_native().map(|pointer| self.builder.int(pointer.region().0.into())),
            ..materialized
        }
    }

    pub fn create_nil(&mut self) -> AbstractValue {
        self.create_literal(Value::NIL).into()
    }

    /// A value of a type whose tag follows from its payload. It is not native data.
    pub fn tag_payload(&mut self, payload: V, ty: Ty, proof: V) -> MaterializedValue {
        self.create_value(payload, ty, None, proof)
    }

    pub fn tag_int(&mut self, payload: V) -> MaterializedValue {
        let proof = self.builder.always();
        self.tag_payload(payload, Ty::INT, proof)
    }

    pub fn tag_float(&mut self, float: V) -> MaterializedValue {
        let (payload, proof) = (self.builder.float_to_bits(float), self.builder.always());
        self.tag_payload(payload, Ty::FLOAT, proof)
    }

    pub fn tag_bool(&mut self, truth: V) -> MaterializedValue {
        if let Some(known) = self.builder.as_bool(truth) {
            return self.create_literal(known.into());
        }
        let (payload, proof) = (self.builder.int(0), self.builder.always());
        self.create_value(payload, Ty::BOOL, Some(truth), proof)
    }

    /// An integer or a float, as `is_int` says.
    fn tag_number(&mut self, is_int: V, payload: V) -> MaterializedValue {
        let [int, float] = [tag::INT, tag::FLOAT].map(|tag| self.builder.int(tag as i64));
        let ty = self.builder.as_bool(is_int).map_or(Ty::NUMBER, |is_int| if is_int { Ty::INT } else { Ty::FLOAT });
        MaterializedValue::new(self.builder.select(is_int, int, float), payload, ty, self.builder.always())
    }

    /// A value whose type, with `detail`, settles its tag.
    pub fn create_value(&mut self, payload: V, ty: Ty, detail: Option<V>, proof: V) -> MaterializedValue {
        let tag = self.derive_tag(payload, ty, detail).expect("the type settles the tag");
        MaterializedValue { tag, payload, ty, proof, detail, shape: None }
    }

    pub fn derive_tag(&mut self, payload: V, ty: Ty, detail: Option<V>) -> Option<V> {
        if ty == Ty::BOOL {
            let truth = self.builder.bool_to_int(detail?);
            return Some(self.builder.binary_imm(BinaryOp::Add, truth, tag::FALSE as i64));
        }
        if ty.is_nullable() {
            let (tag, nil) = (self.derive_tag(payload, ty.without(Ty::NIL), detail)?, self.builder.int(0));
            let is_nil = self.builder.eq(payload, nil);
            return Some(self.builder.select(is_nil, nil, tag));
        }
        let type_tag = ty.type_tag()? as i64;
        if ty.native.is_none() {
            return Some(self.builder.int(type_tag));
        }
        let region = self.builder.binary_imm(BinaryOp::Shl, detail?, 32);
        Some(self.builder.binary_imm(BinaryOp::Or, region, type_tag))
    }

    pub fn get_tag(&mut self, materialized: MaterializedValue) -> V {
        let is_constant = materialized.ty.native.is_none()
            || materialized.detail.is_some_and(|region| self.builder.is_constant(region));
        match materialized.ty.type_tag().filter(|_| is_constant) {
            Some(_) => {
                self.derive_tag(materialized.payload, materialized.ty, materialized.detail).unwrap_or(materialized.tag)
            }
            None => materialized.tag,
        }
    }

    pub fn get_region(&mut self, native: MaterializedValue) -> V {
        native.detail.unwrap_or_else(|| self.builder.binary_imm(BinaryOp::Shr, native.tag, 32))
    }

    /// Whether the value is of type `wanted`, which is one type or a run of kinds.
    pub fn has_type(&mut self, materialized: MaterializedValue, wanted: Ty) -> V {
        if materialized.ty.is(wanted) || !materialized.ty.may_be(wanted) {
            return self.builder.bool(materialized.ty.is(wanted));
        }
        let common = materialized.ty.intersection(wanted);
        if materialized.ty.is_nullable() {
            return self.builder.compare_imm(
                if common == Ty::NIL { CompareOp::Eq } else { CompareOp::Ne },
                materialized.payload,
                0,
            );
        }
        if let Some(truth) = materialized.detail.filter(|_| materialized.ty == Ty::BOOL) {
            return if common.is(Ty::FALSY) { self.builder.not(truth) } else { truth };
        }
        if materialized.ty == Ty::NUMBER && common == Ty::FLOAT {
            let is_int = self.has_type(materialized, Ty::INT);
            return self.builder.not(is_int);
        }
        if let Some(type_tag) = wanted.type_tag().filter(|_| wanted.native.is_some()) {
            let low = self.builder.zero_extend(materialized.tag, 32);
            return self.builder.compare_imm(CompareOp::Eq, low, type_tag as i64);
        }
        let (first, count) = common.get_kind_range();
        if common.may_be(Ty::NATIVE) {
            let first = self.builder.int(first.into());
            return self.builder.below_eq(first, materialized.tag);
        }
        if count == 1 {
            return self.builder.compare_imm(CompareOp::Eq, materialized.tag, first.into());
        }
        let offset = self.builder.binary_imm(BinaryOp::Sub, materialized.tag, first.into());
        self.builder.compare_imm(CompareOp::Below, offset, count.into())
    }

    /// A number as a float.
    pub fn convert_to_float(&mut self, number: MaterializedValue) -> V {
        match number.ty {
            Ty::INT => self.builder.int_to_float(number.payload),
            Ty::FLOAT => self.builder.bits_to_float(number.payload),
            _ => {
                let is_int = self.has_type(number, Ty::INT);
                self.builder.number_to_float(is_int, number.payload)
            }
        }
    }

    /// One of two numbers.
    pub fn select_number(
        &mut self,
        condition: V,
        if_true: MaterializedValue,
        if_false: MaterializedValue,
    ) -> MaterializedValue {
        if (if_true.ty, if_false.ty) == (Ty::FLOAT, Ty::FLOAT) {
            let [a, b] = [if_true, if_false].map(|number| self.convert_to_float(number));
            let chosen = self.builder.select(condition, a, b);
            return self.tag_float(chosen);
        }
        let [a, b] = [if_true, if_false].map(|number| self.has_type(number, Ty::INT));
        let (is_int, payload) =
            (self.builder.select(condition, a, b), self.builder.select(condition, if_true.payload, if_false.payload));
        self.tag_number(is_int, payload)
    }

    /// Whether the float's magnitude is under 2^63. It leaves out the smallest integer, which is no loss.
    pub fn fits_integer(&mut self, float: V) -> V {
        arithmetic::fits_integer::<Builder>(&mut self.builder, float)
    }
}
