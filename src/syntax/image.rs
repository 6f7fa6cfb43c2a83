//! Outlines: all that is known of a function but its body, so that a dump's text is parsed only where it is called.
//!
//! An *image* is a function's source text and its outline. An outline is, in the forms of `bytes.rs`:
//!
//! - where the text starts in that of the function around it, its length, and its first, source and last lines;
//! - whether it is a method, and whether it takes `...`;
//! - its parameters; its upvalues, each with whether it is assigned; and the constants around it, with their names;
//! - as one text, the outlines of the functions directly in it;
//! - as another, for each constant table directly in it: where it starts, its length, its last line and its bytes.
//!
//! An outline only says what parsing will find. If that turns out otherwise, the function fails as damaged.

use std::ops::Range;
use std::rc::Rc;

use super::Parsed;
use super::bytes::{Damaged, MAX_SOURCE_BYTES, Reader, put_constant, put_number, put_text};
use super::names::Names;
use super::parser::Parser;
use super::scope::{MAX_LOCALS, MAX_UPVALUES, Meaning};
use super::tree::*;

/// Asked now and then, with the bytes written so far. An outline repeats the constants of the functions around it, so
/// an image can be out of all proportion to its text.
pub type MayGoOn<'a> = &'a dyn Fn(usize) -> bool;

/// Appends the image of a function. None if `may_go_on` said no.
pub fn write_image(out: &mut Vec<u8>, chunk: &Chunk, id: FunctionId, may_go_on: MayGoOn) -> Option<()> {
    put_text(out, &chunk.source[chunk[id].source.clone()]);
    let start = out.len();
    write_outline(out, chunk, id, chunk[id].source.start, may_go_on)?;
    out[start..].reverse();
    Some(())
}

/// Appends an outline back to front. The length of the inner ones is then known in time, and they are not copied.
fn write_outline(out: &mut Vec<u8>, chunk: &Chunk, id: FunctionId, origin: usize, may_go_on: MayGoOn) -> Option<()> {
    let (function, start) = (&chunk[id], out.len());
    match &function.unparsed {
        Some(Unparsed { tables, .. }) => put_text(out, &chunk.source[tables.clone()]),
        None => put_text(out, &tables_of(chunk, id)),
    }
    out[start..].reverse();
    let inner_start = out.len();
    if let Some(Unparsed { functions, .. }) = &function.unparsed {
        out.extend(chunk.source[functions.clone()].iter().rev());
    } else {
        let mut inner = inner_functions(chunk, id).into_iter();
        inner.try_for_each(|at| write_outline(out, chunk, at, function.source.start, may_go_on))?;
    }
    let inner_end = out.len();
    write_head(out, chunk, function, origin, may_go_on)?;
    put_number(out, inner_end - inner_start);
    out[inner_end..].reverse();
    may_go_on(out.len()).then_some(())
}

/// All of an outline but its last two texts.
fn write_head(out: &mut Vec<u8>, chunk: &Chunk, function: &Function, origin: usize, may_go_on: MayGoOn) -> Option<()> {
    [function.source.start - origin, function.source.len()].into_iter().for_each(|size| put_number(out, size));
    [function.first_line, function.source_line, function.last_line].into_iter().for_each(|line| put_number(out, line));
    out.extend([function.is_method, function.is_vararg].map(u8::from));
    put_number(out, function.parameters.len());
    chunk[function.parameters].iter().for_each(|parameter| put_text(out, &chunk[parameter.name]));
    put_number(out, function.upvalues.len());
    for upvalue in &function.upvalues {
        put_text(out, &chunk[upvalue.name]);
        out.push(upvalue.assigned.into());
    }
    put_number(out, function.outer_constants.len());
    for &(name, constant) in &function.outer_constants {
        put_text(out, &chunk[name]);
        put_constant(out, Some(constant.map_string(|text| &chunk[text])));
        // Many names can stand for one long string.
        may_go_on(out.len()).then_some(())?;
    }
    Some(())
}

fn tables_of(chunk: &Chunk, id: FunctionId) -> Vec<u8> {
    let mut out = Vec::new();
    for table in chunk.tables.iter().filter(|_| id == chunk.main()) {
        put_number(&mut out, table.source.start - chunk[id].source.start);
        put_number(&mut out, table.source.len());
        put_number(&mut out, table.last_line);
        put_text(&mut out, &chunk.data[table.bytes.clone()]);
    }
    out
}

/// The functions directly in one, last first. Functions are numbered in the order in which they end.
fn inner_functions(chunk: &Chunk, id: FunctionId) -> Vec<FunctionId> {
    let (mut found, mut before) = (Vec::new(), &chunk.functions[..id.0 as usize]);
    while let Some(last) = before.last().filter(|last| last.source.end > chunk[id].source.start) {
        found.push(FunctionId(before.len() as u32 - 1));
        before = &before[..before.partition_point(|other| other.source.end <= last.source.start)];
    }
    found
}

/// Reads where a part of the text `within` lies.
fn read_place(reader: &mut Reader, within: &Range<usize>) -> Result<Range<usize>, Damaged> {
    let (offset, length) = (reader.size()?, reader.size()?);
    let place = within.start + offset..within.start + offset + length;
    if place.end <= within.end { Ok(place) } else { Err(Damaged) }
}

fn read_count(reader: &mut Reader, most: usize) -> Result<usize, Damaged> {
    reader.size().and_then(|count| if count <= most { Ok(count) } else { Err(Damaged) })
}

/// Reads an outline. The function's upvalues are not resolved: they have only their names and flags.
fn read_outline(
    reader: &mut Reader,
    within: &Range<usize>,
    locals: &mut Vec<Local>,
    mut name: impl FnMut(&[u8]) -> Name,
) -> Result<Function, Damaged> {
    let source = read_place(reader, within)?;
    let (first_line, source_line, last_line) = (reader.line()?, reader.line()?, reader.line()?);
    let (is_method, is_vararg) = (reader.flag()?, reader.flag()?);
    let parameters = List::new(locals.len(), read_count(reader, MAX_LOCALS)?);
    for slot in 0..parameters.len() {
        locals.push(Local { slot: slot as u8, ..Local::new(name(reader.text()?)) });
    }
    let (mut upvalues, mut outer_constants) = (Vec::new(), Vec::new());
    for _ in 0..read_count(reader, MAX_UPVALUES)? {
        let (name, assigned) = (name(reader.text()?), reader.flag()?);
        upvalues.push(Upvalue { name, source: Capture::Loader, origin: LocalId(0), assigned });
    }
    for _ in 0..reader.size()? {
        outer_constants.push((name(reader.text()?), reader.constant()?.ok_or(Damaged)?.map_string(&mut name)));
    }
    Ok(Function {
        parameters,
        is_vararg,
        is_method,
        upvalues,
        outer_constants,
        body: Block { stats: List::new(0, 0), end_line: last_line },
        unparsed: Some(Unparsed { functions: reader.span()?, tables: reader.span()? }),
        first_line,
        last_line,
        source,
        source_line,
    })
}

/// A chunk of the one function in an image, which is not parsed yet.
pub fn read_image(image: &[u8]) -> Result<Chunk, Damaged> {
    let (mut reader, mut names, mut locals) = (Reader::new(image, 0..image.len()), Names::default(), Vec::new());
    let text = reader.span().ok().filter(|text| text.len() <= MAX_SOURCE_BYTES).ok_or(Damaged)?;
    let function = read_outline(&mut reader, &text, &mut locals, |text| names.push(text))?;
    Ok(Chunk { source: Rc::from(image), names, locals, functions: vec![function], ..Chunk::default() })
}

/// What is left of the outline of the function being parsed.
#[derive(Default)]
pub(super) struct Outlines<'image> {
    pub text: Range<usize>,
    pub functions: Reader<'image>,
    pub tables: Reader<'image>,
}

impl Parser<'_> {
    #[cold]
    pub fn damaged(&self) -> Box<super::SyntaxError> {
        self.lexer.plain_error("bad binary format (corrupted chunk)".into())
    }

    /// Takes the function that starts here from its outline. Its scope has been entered.
    pub fn skip_function(&mut self) -> Parsed<FunctionId> {
        let (Outlines { text, functions, .. }, interner) = (&mut self.outlines, &mut self.lexer.interner);
        let read = read_outline(functions, text, &mut self.chunk.locals, |text| interner.intern(text));
        let is_here = |function: &Function| function.source.start == self.lexer.token_start;
        let mut function = read.ok().filter(is_here).ok_or_else(|| self.damaged())?;
        let constants = function.outer_constants.iter().map(|&(name, _)| (name, false));
        for (name, assigned) in function.upvalues.iter().map(|it| (it.name, it.assigned)).chain(constants) {
            match self.resolve(name)?.ok_or_else(|| self.damaged())? {
                Meaning::Variable(variable) if assigned => self.assign_variable(variable)?,
                _ => {}
            }
        }
        function.upvalues = std::mem::take(&mut self.function.upvalues);
        function.outer_constants = std::mem::take(&mut self.function.outer_constants);
        self.lexer.skip_to(function.source.end, function.last_line).ok_or_else(|| self.damaged())??;
        self.chunk.functions.push(function);
        Ok(self.chunk.main())
    }

    /// Takes the constant table that starts here from the outline, if that has it.
    pub fn skip_table(&mut self) -> Parsed<Option<ExprKind>> {
        let (mut tables, start, first_byte) = (self.outlines.tables, self.lexer.token_start, self.chunk.data.len());
        let place = read_place(&mut tables, &self.outlines.text).ok().filter(|place| place.start == start);
        let Some(place) = place.filter(|_| self.runs_once()) else { return Ok(None) };
        let (last_line, bytes) =
            tables.line().and_then(|line| Ok((line, tables.text()?))).map_err(|_| self.damaged())?;
        self.outlines.tables = tables;
        self.chunk.data.extend_from_slice(bytes);
        self.lexer.skip_to(place.end, last_line).ok_or_else(|| self.damaged())??;
        Ok(Some(self.add_table(first_byte, start)))
    }
}
