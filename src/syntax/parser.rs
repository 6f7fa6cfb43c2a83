//! The parser's state, its entry points, and the steps that statements and expressions share.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use super::bytes::{MAX_SOURCE_BYTES, Reader};
use super::image::Outlines;
use super::lexer::Lexer;
use super::scope::FunctionScope;
use super::token::Token;
use super::tree::*;
use super::{Parsed, SyntaxError, data};

/// Lua's own limit on nested statements and expressions. It bounds the native stack too.
const MAX_DEPTH: u32 = 200;

/// How to parse.
#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Whether constant tables may become [`ExprKind::Data`], which has only one line.
    pub packs_tables: bool,
    /// Asked now and then. Parsing fails once it says yes.
    pub is_stopping: &'a dyn Fn() -> bool,
    /// The most bytes for what functions capture. A name is captured by every function between its declaration and its
    /// use, so these alone can be out of all proportion to the source.
    pub room: usize,
}

/// Parses a chunk. The caller has removed any shebang line or byte order mark.
pub fn parse(source: &[u8], options: Options) -> Result<Chunk, SyntaxError> {
    if source.len() > MAX_SOURCE_BYTES {
        return Err(SyntaxError { line: 1, message: b"chunk is too large (limit is 1 GiB)".into() });
    }
    let mut parser = Parser::new(source, 0..source.len(), 1, options);
    parser.add_loader_upvalue(b"_ENV", false);
    parser.outermost(false).map_err(|error| *error)?;
    Ok(parser.finish(source.into()))
}

/// Parses a function that is [`Function::unparsed`]. It becomes the [`Chunk::main`] of a chunk of its own.
pub fn parse_body(outer: &Chunk, id: FunctionId, options: Options) -> Result<Chunk, SyntaxError> {
    let outline = &outer[id];
    let Unparsed { functions, tables } = outline.unparsed.clone().expect("the function came from an outline");
    let mut parser = Parser::new(&outer.source, outline.source.clone(), outline.source_line, options);
    let [functions, tables] = [functions, tables].map(|part| Reader::new(&outer.source, part));
    parser.outlines = Outlines { text: outline.source.clone(), functions, tables };
    parser.declare_environment(outer, id, Cow::Borrowed);
    parser.outermost(outline.is_method).map_err(|error| *error)?;
    let parsed = &parser.chunk[parser.chunk.main()];
    let is_as_outlined = |upvalue: &Upvalue| upvalue.assigned == parser.chunk[upvalue.origin].assigned;
    if (parsed.parameters.len(), parsed.is_vararg) != (outline.parameters.len(), outline.is_vararg)
        || !parsed.upvalues.iter().all(is_as_outlined)
    {
        return Err(*parser.damaged());
    }
    Ok(parser.finish(outer.source.clone()))
}

pub(super) struct Parser<'source> {
    pub lexer: Lexer<'source>,
    pub chunk: Chunk,
    pub function: FunctionScope,
    /// The functions around `function`, outermost first.
    pub enclosing: Vec<FunctionScope>,
    pub outlines: Outlines<'source>,
    pub packs_tables: bool,
    /// What is left of [`Options::room`].
    pub room: usize,
    pub env_name: Name,
    /// If it is set, it collects where each name of a global, a field or an attribute ends, in order.
    pub kept_name_ends: Option<Vec<usize>>,
    depth: u32,
    /// The entries of the lists still being parsed, innermost last. See [`close_list`].
    pub open_exprs: Vec<ExprId>,
    pub open_stats: Vec<StatId>,
    pub open_fields: Vec<Field>,
}

/// Moves the innermost open list, which began at `start`, into its pool.
pub(super) fn close_list<T>(open: &mut Vec<T>, start: usize, pool: &mut Vec<T>) -> List<T> {
    let list = List::new(pool.len(), open.len() - start);
    pool.extend(open.drain(start..));
    list
}

impl<'source> Parser<'source> {
    pub fn new(source: &'source [u8], text: Range<usize>, line: Line, options: Options<'source>) -> Self {
        let mut lexer = Lexer::new(&source[..text.end], text.start, line, options.is_stopping);
        Parser {
            env_name: lexer.interner.intern(b"_ENV"),
            lexer,
            chunk: Chunk::default(),
            function: FunctionScope::default(),
            enclosing: Vec::new(),
            outlines: Outlines::default(),
            packs_tables: options.packs_tables && text.len() >= data::SMALLEST_CHUNK,
            room: options.room,
            kept_name_ends: None,
            depth: 0,
            open_exprs: Vec::new(),
            open_stats: Vec::new(),
            open_fields: Vec::new(),
        }
    }

    /// Declares what the function `id` of `outer` uses of the functions around it, under the names that `rename` gives.
    pub fn declare_environment<'a>(
        &mut self,
        outer: &'a Chunk,
        id: FunctionId,
        mut rename: impl FnMut(&'a [u8]) -> Cow<'a, [u8]>,
    ) {
        let function = &outer[id];
        self.function.first_line = function.first_line;
        for upvalue in &function.upvalues {
            self.add_loader_upvalue(&rename(&outer[upvalue.name]), upvalue.assigned);
        }
        for &(name, constant) in &function.outer_constants {
            let name = self.lexer.interner.intern(&rename(&outer[name]));
            let constant = constant.map_string(|text| self.lexer.interner.intern(&outer[text]));
            self.function.add_outer_constant(name, constant);
        }
    }

    /// Notes that the name just read is not a variable's or a label's, so that stripping keeps it.
    #[inline]
    pub fn keep_name(&mut self) {
        if let Some(ends) = &mut self.kept_name_ends {
            ends.push(self.lexer.previous_end);
        }
    }

    pub fn finish(self, source: Rc<[u8]>) -> Chunk {
        let mut chunk = Chunk { source, names: self.lexer.interner.names, ..self.chunk };
        for upvalue in chunk.functions.iter_mut().flat_map(|function| &mut function.upvalues) {
            upvalue.assigned = chunk.locals[upvalue.origin.0 as usize].assigned;
        }
        chunk
    }

    pub fn outermost(&mut self, is_method: bool) -> Parsed<()> {
        let (start, source_line) = (self.lexer.token_start, self.lexer.line);
        self.lexer.advance()?;
        if self.function.first_line > 0 {
            self.function_body(is_method)?;
            return self.check(Token::Eof);
        }
        self.function.is_vararg = true;
        let body = self.statements()?;
        self.check(Token::Eof)?;
        self.finish_function(List::new(0, 0), false, body, start..self.lexer.token_start, source_line)?;
        Ok(())
    }

    /// An inner function, from its parameters on.
    pub fn function(&mut self, first_line: Line, is_method: bool) -> Parsed<FunctionId> {
        self.enclosing.push(std::mem::take(&mut self.function));
        self.function.first_line = first_line;
        let function =
            if self.outlines.functions.is_empty() { self.function_body(is_method) } else { self.skip_function() }?;
        self.function = self.enclosing.pop().expect("pushed above");
        Ok(function)
    }

    fn function_body(&mut self, is_method: bool) -> Parsed<FunctionId> {
        let (start, source_line) = (self.lexer.token_start, self.lexer.line);
        self.expect(Token::OpenParen)?;
        let parameters = self.parameters(is_method)?;
        self.expect(Token::CloseParen)?;
        let mut body = self.statements()?;
        self.expect_closing(Token::End, Token::Function, self.function.first_line)?;
        body.end_line = self.lexer.previous_line;
        self.finish_function(parameters, is_method, body, start..self.lexer.previous_end, source_line)
    }

    fn parameters(&mut self, is_method: bool) -> Parsed<List<Local>> {
        let mut parameters = self.no_locals();
        if is_method {
            let name = self.lexer.interner.intern(b"self");
            self.declare(&mut parameters, name)?;
        }
        let mut more = self.lexer.token != Token::CloseParen;
        while more {
            match self.lexer.token {
                Token::Name(_) => self.declare_next(&mut parameters)?,
                Token::Ellipsis => {
                    self.lexer.advance()?;
                    self.function.is_vararg = true;
                    break;
                }
                _ => return Err(self.lexer.error("<name> or '...' expected")),
            }
            more = self.accept(Token::Comma)?;
        }
        self.activate(parameters);
        Ok(parameters)
    }

    fn finish_function(
        &mut self,
        parameters: List<Local>,
        is_method: bool,
        body: Block,
        source: Range<usize>,
        source_line: Line,
    ) -> Parsed<FunctionId> {
        self.check_jumps_resolved()?;
        let scope = std::mem::take(&mut self.function);
        self.chunk.functions.push(Function {
            parameters,
            is_vararg: scope.is_vararg,
            is_method,
            upvalues: scope.upvalues,
            outer_constants: scope.outer_constants,
            body,
            unparsed: None,
            first_line: scope.first_line,
            last_line: if scope.first_line == 0 { 0 } else { body.end_line },
            source,
            source_line,
        });
        Ok(self.chunk.main())
    }

    /// Runs `parse` one level deeper.
    #[inline(always)]
    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.check_depth(1)?;
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn check_depth(&self, extra: usize) -> Parsed<()> {
        if self.depth as usize + extra > MAX_DEPTH as usize {
            return Err(self.lexer.plain_error("C stack overflow".into()));
        }
        Ok(())
    }

    /// Skips the current token if it is `token`.
    #[inline]
    pub fn accept(&mut self, token: Token) -> Parsed<bool> {
        let found = self.lexer.token == token;
        if found {
            self.lexer.advance()?;
        }
        Ok(found)
    }

    #[inline]
    fn check(&self, token: Token) -> Parsed<()> {
        if self.lexer.token == token { Ok(()) } else { Err(self.expected(token)) }
    }

    #[cold]
    fn expected(&self, token: Token) -> Box<SyntaxError> {
        self.lexer.error(&format!("{} expected", token.describe()))
    }

    #[inline]
    pub fn expect(&mut self, token: Token) -> Parsed<()> {
        self.check(token)?;
        self.lexer.advance()
    }

    /// Expects the token that closes `opening`, which is on `line`.
    pub fn expect_closing(&mut self, closing: Token, opening: Token, line: Line) -> Parsed<()> {
        if self.lexer.token == closing || line == self.lexer.line {
            return self.expect(closing);
        }
        let (closing, opening) = (closing.describe(), opening.describe());
        Err(self.lexer.error(&format!("{closing} expected (to close {opening} at line {line})")))
    }

    pub fn expect_name(&mut self) -> Parsed<Name> {
        let Token::Name(name) = self.lexer.token else {
            return Err(self.expected(Token::Name(self.env_name)));
        };
        self.lexer.advance()?;
        Ok(name)
    }

    /// An identifier, for a message.
    pub fn spell(&self, name: Name) -> Cow<'_, str> {
        String::from_utf8_lossy(self.lexer.interner.names.get(name))
    }
}
