//! The names of an enum's variants as strings, which are compared by index where their origin is known.

use super::text::compare_text_with_constant;
use crate::compiler::graph::builder::{GraphBuilder, VariantName};
use crate::compiler::graph::control::{check, expect_type_or_virtual};
use crate::compiler::graph::decline::{Lowering, require};
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::heap::{Gc, Str, Value};
use crate::ir::{Alias, BinaryOp, CompareOp};

/// A name that is not constant is compared with the names of at most this many variants.
const MAX_COMPARED_VARIANTS: usize = 32;

/// The string at `index` in `names`, which live as long as the context.
pub(super) fn load_variant_name(graph: &mut GraphBuilder, names: &[Gc<Str>], index: V, proof: V) -> MaterializedValue {
    let (table, offset) = (graph.b.embed_address(names.as_ptr()), graph.b.binary_imm(BinaryOp::Mul, index, 8));
    let entry = graph.b.add(table, offset);
    let name = graph.b.load_word(entry, 0, Alias::Immutable, proof);
    graph.variant_names.insert(name, VariantName { index, names: names.into() });
    graph.b.tag_payload(name, Ty::STRING, proof)
}

/// Whether `string` is `name`, as a comparison of indices, if `string` was loaded as the name of a variant.
fn compare_variant_name(graph: &mut GraphBuilder, string: MaterializedValue, name: Value) -> Option<V> {
    let VariantName { index, names } = graph.variant_names.get(&string.payload).filter(|_| string.ty == Ty::STRING)?;
    let (index, expected) = (*index, names.iter().position(|&candidate| name.is(candidate.into())));
    Some(graph.b.compare_imm(CompareOp::Eq, index, expected.map_or(-1, |expected| expected as i64)))
}

/// Checks that `value` is one of `names`, and returns its index.
pub(super) fn encode_variant_name(graph: &mut GraphBuilder, names: &[Gc<Str>], value: AbstractValue) -> Lowering<V> {
    require(names.len() <= MAX_COMPARED_VARIANTS || graph.as_constant(value).is_some())?;
    let value = expect_type_or_virtual(graph, value, Ty::STRING)?;
    let (mut is_known, mut index) = (graph.b.bool(false), graph.b.int(0));
    for (candidate, &name) in names.iter().enumerate() {
        let (is_name, candidate) = (is_identical(graph, value, name.into()), graph.b.int(candidate as i64));
        (is_known, index) = (graph.b.or(is_known, is_name), graph.b.select(is_name, candidate, index));
    }
    check(graph, is_known);
    Ok(index)
}

/// Whether the value has the bits of `constant`.
pub fn is_identical(graph: &mut GraphBuilder, value: AbstractValue, constant: Value) -> V {
    if let Some(string) = constant.as_string().filter(|_| graph.state.is_virtual_text(value)) {
        graph.create_constant(constant);
        return compare_text_with_constant(graph, value, graph.get_bytes(string));
    }
    let AbstractValue::Materialized(materialized) = graph.state.resolve(value) else { return graph.b.bool(false) };
    if let Some(is_same_variant) = compare_variant_name(graph, materialized, constant) {
        return is_same_variant;
    }
    let same_type = graph.b.has_type(materialized, Ty::of(constant.tag()));
    let same_payload = graph.b.compare_imm(CompareOp::Eq, materialized.payload, constant.payload() as i64);
    graph.b.and(same_type, same_payload)
}
