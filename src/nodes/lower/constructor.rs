//! Table constructors. The table starts with the shape of all its names, so filling it changes no shape.

use super::Lowering;
use crate::heap::{Shape, ShapeRef};
use crate::nodes::{Op, Owner, Run, Wanted};
use crate::syntax::{Field, Line, List};

/// Positional values are stored this many at a time, as in `lua5.4`; a computed key that names one of them can tell.
const BATCH: u16 = 50;

impl Lowering<'_> {
    /// Builds the table in the free slot.
    pub(super) fn table(&mut self, fields: List<Field>, line: Line) {
        let fields = &self.chunk[fields];
        let (fields, spread) = match fields {
            [rest @ .., Field::Positional(last)] if self.chunk[*last].kind.is_multiple() => (rest, Some(*last)),
            _ => (fields, None),
        };
        let (table, shape) = (self.free(), self.shape_of(fields));
        let elements = fields.iter().filter(|field| matches!(field, Field::Positional(_))).count() as u32;
        // A call in last place nearly always gives a value. If it does not, its element goes again, so no key may be there.
        let may_be_index = |field: &Field| matches!(*field, Field::Keyed { key, .. } if self.as_name(key).is_none());
        let elements = elements + u32::from(spread.is_some() && !fields.iter().any(may_be_index));
        let new = self.emit(Op::NewTable { to: table, elements }, line);
        self.nodes[new].set_constructor_shape(shape);
        self.set_top(self.top + 1);

        let (top, mut first_index) = (self.top, 1);
        let mut values = Run { first: self.free(), count: 0, spread: false };
        for &field in fields {
            if self.is_stopping() {
                break;
            }
            if values.count == BATCH {
                self.emit(Op::InitElements { table, values, first_index }, line);
                (first_index, values.count, self.top) = (first_index + u32::from(BATCH), 0, top);
            }
            match field {
                Field::Positional(value) => {
                    self.push(value);
                    values.count += 1;
                }
                Field::Keyed { key, value } => {
                    let (top, line) = (self.top, self.chunk[value].line);
                    if let Some(name) = self.as_name(key) {
                        let value = self.input(value);
                        let op = match shape.slot(name).filter(|_| name.is_short()) {
                            Some(field) => Op::InitField { table, field: field as u16, from: value.operand() },
                            None => Op::SetMember { owner: Owner::Slot(table), from: value.operand(), name },
                        };
                        self.emit_with(op, &[value], line);
                    } else {
                        let (key, value) = (self.input(key), self.input(value));
                        self.store_index(table, key, value, line);
                    }
                    self.top = top;
                }
            }
        }
        if let Some(last) = spread {
            self.multiple(last, Wanted::All);
            values.spread = true;
        }
        if values.count > 0 || values.spread {
            self.emit(Op::InitElements { table, values, first_index }, self.lines[self.lines.len() - 1]);
        }
    }

    fn shape_of(&mut self, fields: &[Field]) -> ShapeRef {
        let keys =
            fields.iter().filter_map(|field| if let Field::Keyed { key, .. } = *field { Some(key) } else { None });
        let names: Vec<_> = keys.filter_map(|key| self.as_name(key)).take(Shape::MOST_FIELDS).collect();
        self.heap.shape_of(names)
    }
}
