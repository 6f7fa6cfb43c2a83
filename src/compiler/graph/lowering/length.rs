//! `#owner`.

use super::metatable::{check_plain, expect_binary_handler, find_overloads, inline_handler};
use super::raw::expect_virtual_elements;
use crate::compiler::graph::builder::GraphBuilder;
use crate::compiler::graph::control::{expect_type, expect_type_or_virtual, finish_with, try_alternatives};
use crate::compiler::graph::decline::{Lowering, OrDecline};
use crate::compiler::graph::foreign::{get_text, load_array_length};
use crate::compiler::graph::type_set::{Ty, get_recorded_type};
use crate::heap::{Event, Value};
use crate::interop::is_left_to_metatype;
use crate::nodes::{self, Overload, seen};

#[derive(Clone, Copy)]
enum LengthCase {
    Table,
    String,
    Recorded(Overload),
}

pub fn lower_length(graph: &mut GraphBuilder, to: nodes::Slot, from: nodes::Slot) -> Lowering {
    let (owner, node) = (graph.get_slot(from), graph.node());
    if let Some(length) = expect_virtual_elements(graph, owner).map(|elements| elements.len()) {
        let length = graph.b.create_literal(Value::int(length as i64));
        return finish_with(graph, to, length);
    }
    let (overloads, is_complete) = find_overloads(graph, [owner, owner]);
    let plain = [(seen::TABLES, LengthCase::Table), (seen::STRINGS, LengthCase::String)];
    let ways = plain.into_iter().filter(|way| node.has_seen(way.0)).map(|way| way.1);
    try_alternatives(graph, ways.chain(overloads.into_iter().map(LengthCase::Recorded)), is_complete, |graph, way| {
        let length = match way {
            LengthCase::Table => {
                let table = expect_type(graph, owner, Ty::TABLE)?;
                check_plain(graph, table.into(), Event::Len)?;
                graph.b.load_table_length(table)
            }
            LengthCase::String => {
                let string = expect_type_or_virtual(graph, owner, Ty::STRING)?;
                get_text(graph, string).length
            }
            LengthCase::Recorded(overload) => {
                let ty = get_recorded_type(overload.type_tags[0]);
                if ty == Ty::TABLE || is_left_to_metatype(graph.vm, ty.native.or_decline()?, Event::Len) {
                    let owner = expect_type_or_virtual(graph, owner, ty)?;
                    let handler = expect_binary_handler(graph, [owner; 2], overload, Event::Len)?;
                    return inline_handler(graph, handler, &[owner; 2]);
                }
                load_array_length(graph, owner, ty.native.or_decline()?)?
            }
        };
        let length = graph.b.tag_int(length);
        finish_with(graph, to, length)
    })
}
