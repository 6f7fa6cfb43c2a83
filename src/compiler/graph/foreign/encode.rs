//! Conversion of Lua values to native scalars.

use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{check, expect_integral, expect_number, expect_type};
use crate::compiler::graph::decline::{Declined, Lowering};
use crate::compiler::graph::escape::materialize;
use crate::compiler::graph::type_set::Ty;
use crate::compiler::graph::value::{AbstractValue, MaterializedValue, V};
use crate::interop::{Access, BitField};
use crate::types::{Scalar, ScalarKind};

/// Checks that `value` can be stored, and returns what to store.
pub fn encode_scalar(graph: &mut GraphBuilder, access: Access, value: impl Into<AbstractValue>) -> Lowering<V> {
    let value = value.into();
    let (kind, strict) = match access {
        Access::Scalar(Scalar { kind, strict, .. }) => (kind, strict),
        Access::BitField(BitField { is_bool: true, .. }) => (ScalarKind::Bool, false),
        Access::BitField(field) => (ScalarKind::I64, field.container.strict),
        Access::Pointer { ty, target } => {
            let (held, pointer) = (graph.state.get_type(value), materialize(graph, value));
            let wanted = Ty::native(held.native.filter(|&held| held == target).unwrap_or(ty));
            let (is_nil, fits) = (graph.b.has_type(pointer, Ty::NIL), graph.b.has_type(pointer, wanted));
            let is_storable = graph.b.or(is_nil, fits);
            check(graph, is_storable);
            return Ok(pointer.payload);
        }
        Access::View(_) | Access::Host(_) | Access::Other => return Err(Declined),
    };
    if kind == ScalarKind::Bool {
        let flag = expect_type(graph, value, Ty::BOOL)?;
        let truth = graph.is_truthy(flag.into());
        return Ok(graph.b.bool_to_int(truth));
    }
    let number = expect_number(
        graph,
        value,
        if kind.is_float() || graph.state.get_type(value).is(Ty::NUMBER) { Ty::NUMBER } else { Ty::INT },
    )?;
    if kind.is_float() {
        return Ok(graph.b.convert_to_float(number));
    }
    let int = if strict { expect_integral(graph, number) } else { truncate_to_integer(graph, number) };
    if strict {
        let kept = graph.b.decode_stored_value(access, int).payload;
        let fits = graph.b.eq(kept, int);
        check(graph, fits);
    }
    Ok(int)
}

/// A number as an integer, without its fraction. It checks that it fits.
fn truncate_to_integer(graph: &mut GraphBuilder, number: MaterializedValue) -> V {
    let (is_int, float) = (graph.b.has_type(number, Ty::INT), graph.b.bits_to_float(number.payload));
    let (fits, converted) = (graph.b.fits_integer(float), graph.b.float_to_int(float));
    let converts = graph.b.or(is_int, fits);
    check(graph, converts);
    graph.b.select(is_int, number.payload, converted)
}
