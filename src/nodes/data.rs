//! Building a constant table from its bytes.

use crate::heap::{Heap, OutOfMemory, Shape, Value};
use crate::runtime::{Result, Vm};
use crate::syntax::{Constant, Damaged, DataItem, DataReader, DataRecord};

enum Failure {
    Damaged,
    OutOfMemory,
    Stopped,
}

impl From<Damaged> for Failure {
    fn from(_: Damaged) -> Failure {
        Failure::Damaged
    }
}

impl From<OutOfMemory> for Failure {
    fn from(_: OutOfMemory) -> Failure {
        Failure::OutOfMemory
    }
}

struct Builder<'a> {
    heap: &'a mut Heap,
    reader: DataReader<'a>,
    /// The tables that are not yet in another. Nothing collects meanwhile.
    tables: Vec<Value>,
    /// The positional values of one table, then its keys and values by turns.
    items: Vec<Value>,
}

pub(super) fn build(vm: &mut Vm, reader: DataReader) -> Result<Value> {
    Builder { heap: &mut vm.heap, reader, tables: Vec::new(), items: Vec::new() }.run().map_err(|failure| match failure
    {
        Failure::Damaged => vm.fail("bad binary format (corrupted chunk)"),
        Failure::OutOfMemory => vm.refuse(OutOfMemory),
        Failure::Stopped => vm.raise_stop(),
    })
}

impl Builder<'_> {
    fn run(mut self) -> Result<Value, Failure> {
        while let Some(record) = self.reader.record()? {
            self.read_items(&record)?;
            let table = self.table(record.positional)?;
            self.tables.push(table);
        }
        self.tables.pop().ok_or(Failure::Damaged)
    }

    fn read_items(&mut self, record: &DataRecord) -> Result<(), Failure> {
        let first_inner = self.tables.len().checked_sub(record.inner).ok_or(Damaged)?;
        let count = record.positional + 2 * record.keyed;
        for at in 0..count {
            if self.heap.attention.is_stopping() {
                return Err(Failure::Stopped);
            }
            let value = match self.reader.item()? {
                DataItem::Table(number) => *self.tables.get(first_inner + number).ok_or(Damaged)?,
                DataItem::Constant(Constant::Nil) => Value::NIL,
                DataItem::Constant(Constant::Bool(flag)) => flag.into(),
                DataItem::Constant(Constant::Int(int)) => int.into(),
                DataItem::Constant(Constant::Float(float)) => float.into(),
                // Records tend to repeat the keys of the one before.
                DataItem::Constant(Constant::String(text)) => {
                    let earlier = self.items.get(at).and_then(|item| item.as_string());
                    earlier
                        .filter(|it| it.with_bytes(|bytes| bytes == text))
                        .unwrap_or_else(|| self.heap.new_string(text))
                        .into()
                }
            };
            match self.items.get_mut(at) {
                Some(item) => *item = value,
                None => self.items.push(value),
            }
        }
        self.items.truncate(count);
        self.tables.truncate(first_inner);
        Ok(())
    }

    fn table(&mut self, positional: usize) -> Result<Value, Failure> {
        let (values, pairs) = self.items.split_at(positional);
        let pairs = pairs.as_chunks::<2>().0;
        // A table with more keys than a shape holds is a dictionary.
        let named = if pairs.len() <= Shape::MOST_FIELDS { pairs } else { &[] };
        let shape = self.heap.shape_of(named.iter().filter_map(|[key, _]| key.as_string()));
        let table = self.heap.new_constructor_table(shape, positional)?;
        table.set_range(self.heap, 1, values)?;
        for &[key, value] in pairs {
            match (key.as_int(), key.as_string()) {
                _ if self.heap.attention.is_stopping() => return Err(Failure::Stopped),
                (None, None) => return Err(Failure::Damaged),
                _ => table.raw_set(self.heap, key, value).map_err(|_| OutOfMemory)?,
            }
        }
        Ok(table.into())
    }
}
