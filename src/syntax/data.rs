//! Constant tables, as data files are made of. They are kept as bytes, which cost far less than expressions and nodes.
//!
//! The bytes are one record for each table, inner tables first. A record is three numbers (how many of the tables before
//! it are its own, and its positional and keyed fields), then the positional values, then each key and its value.

use super::bytes::{Damaged, Reader, put_constant, put_number};
use super::parser::Parser;
use super::tree::*;

/// Smaller chunks gain little, and may be the kind that is called again and again.
pub(super) const SMALLEST_CHUNK: usize = 4096;

/// A constant that is named can be far longer than its name, and the bytes hold a copy for each use.
const MOST_BYTES_PER_BYTE: usize = 16;

impl Parser<'_> {
    /// Whether a constructor here runs once in each run of its chunk.
    pub fn runs_once(&self) -> bool {
        self.packs_tables && self.function.first_line == 0 && self.function.loop_depth == 0
    }

    /// Turns the constructor just read into bytes, if it holds only constants and such tables. Its fields are the open
    /// ones from `first_field`, and its expressions those from `first_expr`.
    pub fn pack_table(&mut self, first_field: usize, first_expr: usize, start: usize) -> Option<ExprKind> {
        let (chunk, names) = (&mut self.chunk, &self.lexer.interner.names);
        let (exprs, fields) = (&chunk.exprs, &self.open_fields[first_field..]);
        let kind = |expr: ExprId| exprs[expr.0 as usize].kind;
        let (mut inner, mut positional, mut has_indices, mut text_bytes) = (0, 0, false, 0);
        for &field in fields {
            let (Field::Positional(value) | Field::Keyed { value, .. }) = field;
            match kind(value) {
                ExprKind::Constant(Constant::String(text)) => text_bytes += names.get(text).len(),
                ExprKind::Constant(_) => {}
                ExprKind::Data(_) => inner += 1,
                _ => return None,
            }
            match field {
                Field::Positional(_) => positional += 1,
                Field::Keyed { key, .. } => match kind(key) {
                    ExprKind::Constant(Constant::String(text)) => text_bytes += names.get(text).len(),
                    ExprKind::Constant(Constant::Int(_)) => has_indices = true,
                    _ => return None,
                },
            }
        }
        // With both, the order of the stores would matter.
        if has_indices && positional > 0 {
            return None;
        }
        let first_inner = chunk.tables.len() - inner;
        let first_byte = chunk.tables.get(first_inner).map_or(chunk.data.len(), |table| table.bytes.start);
        if chunk.data.len() - first_byte + text_bytes > MOST_BYTES_PER_BYTE * (self.lexer.previous_end - start) {
            return None;
        }
        let keyed = |field: &Field| if let Field::Keyed { key, value } = *field { Some([key, value]) } else { None };
        let listed = |field: &Field| if let Field::Positional(value) = *field { Some(value) } else { None };
        [inner, positional, fields.len() - positional].into_iter().for_each(|count| put_number(&mut chunk.data, count));
        for expr in fields.iter().filter_map(listed).chain(fields.iter().filter_map(keyed).flatten()) {
            match kind(expr) {
                ExprKind::Constant(constant) => {
                    put_constant(&mut chunk.data, Some(constant.map_string(|name| names.get(name))))
                }
                ExprKind::Data(index) => {
                    put_constant(&mut chunk.data, None);
                    put_number(&mut chunk.data, index as usize - first_inner);
                }
                _ => unreachable!("it was checked above"),
            }
        }
        chunk.exprs.truncate(first_expr);
        chunk.tables.truncate(first_inner);
        self.open_fields.truncate(first_field);
        Some(self.add_table(first_byte, start))
    }

    /// Adds the table whose bytes end the chunk's, and whose text has just been passed.
    pub fn add_table(&mut self, first_byte: usize, start: usize) -> ExprKind {
        let (source, bytes) = (start..self.lexer.previous_end, first_byte..self.chunk.data.len());
        self.chunk.tables.push(DataTable { source, last_line: self.lexer.previous_line, bytes });
        ExprKind::Data(self.chunk.tables.len() as u32 - 1)
    }
}

/// How many of each kind of thing one table has.
pub struct DataRecord {
    /// Its inner tables are this many of the last that were read, not counting those inside others.
    pub inner: usize,
    pub positional: usize,
    pub keyed: usize,
}

/// A key or a value.
pub enum DataItem<'chunk> {
    Constant(Constant<&'chunk [u8]>),
    /// By its number among the record's inner tables.
    Table(usize),
}

/// Reads one constant table: a record, then its items, and so on to the last record, which is the table itself.
pub struct DataReader<'chunk>(Reader<'chunk>);

impl<'chunk> DataReader<'chunk> {
    pub fn new(chunk: &'chunk Chunk, index: u32) -> Self {
        DataReader(Reader::new(&chunk.data, chunk.tables[index as usize].bytes.clone()))
    }

    #[inline]
    pub fn record(&mut self) -> Result<Option<DataRecord>, Damaged> {
        if self.0.is_empty() {
            return Ok(None);
        }
        Ok(Some(DataRecord { inner: self.0.size()?, positional: self.0.size()?, keyed: self.0.size()? }))
    }

    #[inline]
    pub fn item(&mut self) -> Result<DataItem<'chunk>, Damaged> {
        self.0.constant()?.map_or_else(|| self.0.size().map(DataItem::Table), |it| Ok(DataItem::Constant(it)))
    }
}
