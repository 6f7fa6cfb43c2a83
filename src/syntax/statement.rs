//! Statements and blocks.

use super::Parsed;
use super::parser::{Parser, close_list};
use super::token::Token;
use super::tree::*;

impl Parser<'_> {
    fn add_stat_at(&mut self, kind: StatKind, line: Line) {
        self.open_stats.push(StatId(self.chunk.stats.len() as u32));
        self.chunk.stats.push(Stat { kind, line });
    }

    /// Adds a statement on the line of the token just read.
    fn add_stat(&mut self, kind: StatKind) {
        self.add_stat_at(kind, self.lexer.previous_line);
    }

    fn at_block_end(&self) -> bool {
        matches!(self.lexer.token, Token::End | Token::Else | Token::Elseif | Token::Until | Token::Eof)
    }

    /// The statements up to the end of a block, whose locals stay in scope.
    pub fn statements(&mut self) -> Parsed<Block> {
        let start = self.open_stats.len();
        while !self.at_block_end() {
            let is_last = self.lexer.token == Token::Return;
            self.statement()?;
            if is_last {
                break;
            }
        }
        let stats = close_list(&mut self.open_stats, start, &mut self.chunk.stat_lists);
        Ok(Block { stats, end_line: self.lexer.previous_line })
    }

    fn block(&mut self) -> Parsed<Block> {
        let outer = self.enter_block();
        let block = self.statements()?;
        self.leave_block(outer);
        Ok(block)
    }

    /// What follows the `do` of the loop that `keyword` opened on `line`.
    fn loop_body(&mut self, keyword: Token, line: Line) -> Parsed<Block> {
        self.function.loop_depth += 1;
        let body = self.block()?;
        self.function.loop_depth -= 1;
        self.expect_closing(Token::End, keyword, line)?;
        Ok(body)
    }

    fn statement(&mut self) -> Parsed<()> {
        let parse_rest: fn(&mut Self, Line) -> Parsed<()> = match self.lexer.token {
            Token::Semicolon => return self.lexer.advance(),
            Token::If => Self::if_statement,
            Token::While => Self::while_loop,
            Token::Do => Self::do_block,
            Token::For => Self::for_loop,
            Token::Repeat => Self::repeat_loop,
            Token::Function => Self::function_statement,
            Token::Local => Self::local_statement,
            Token::DoubleColon => Self::label,
            Token::Return => Self::return_statement,
            Token::Break => Self::break_statement,
            Token::Goto => Self::goto_statement,
            _ => return self.nested(Self::call_or_assignment),
        };
        let line = self.lexer.line;
        self.lexer.advance()?;
        self.nested(|parser| parse_rest(parser, line))
    }

    fn if_statement(&mut self, line: Line) -> Parsed<()> {
        let mut clauses = Vec::new();
        loop {
            let condition = self.expression()?;
            self.expect(Token::Then)?;
            clauses.push(Clause { condition, then_line: self.lexer.previous_line, body: self.block()? });
            if !self.accept(Token::Elseif)? {
                break;
            }
        }
        let otherwise = if self.accept(Token::Else)? { Some(self.block()?) } else { None };
        self.expect_closing(Token::End, Token::If, line)?;
        let clauses = close_list(&mut clauses, 0, &mut self.chunk.clauses);
        self.add_stat_at(StatKind::If { clauses, otherwise }, line);
        Ok(())
    }

    fn while_loop(&mut self, line: Line) -> Parsed<()> {
        let condition = self.expression()?;
        self.expect(Token::Do)?;
        let body = self.loop_body(Token::While, line)?;
        self.add_stat_at(StatKind::While { condition, body }, line);
        Ok(())
    }

    fn do_block(&mut self, line: Line) -> Parsed<()> {
        let body = self.block()?;
        self.expect_closing(Token::End, Token::Do, line)?;
        self.add_stat_at(StatKind::Do(body), line);
        Ok(())
    }

    fn repeat_loop(&mut self, line: Line) -> Parsed<()> {
        let outer = self.enter_block();
        self.function.loop_depth += 1;
        let mut body = self.statements()?;
        self.function.loop_depth -= 1;
        self.expect_closing(Token::Until, Token::Repeat, line)?;
        let condition = self.expression()?;
        body.end_line = self.lexer.previous_line;
        self.leave_block(outer);
        self.add_stat(StatKind::Repeat { body, condition });
        Ok(())
    }

    fn for_loop(&mut self, line: Line) -> Parsed<()> {
        let first_name = self.expect_name()?;
        let is_numeric = match self.lexer.token {
            Token::Assign => true,
            Token::Comma | Token::In => false,
            _ => return Err(self.lexer.error("'=' or 'in' expected")),
        };
        let hidden = if is_numeric { 3 } else { 4 };
        let hidden_name = self.lexer.interner.intern(b"(for state)");
        let mut locals = self.no_locals();
        for _ in 0..hidden {
            self.declare(&mut locals, hidden_name)?;
        }
        self.declare(&mut locals, first_name)?;
        while self.accept(Token::Comma)? {
            self.declare_next(&mut locals)?;
        }
        let state = List::new(locals.start as usize, hidden);
        let variables = List::new(locals.start as usize + hidden, locals.len() - hidden);
        let outer = self.enter_block();
        if is_numeric {
            self.numeric_for(state, variables, line)?;
        } else {
            self.generic_for(state, variables, line)?;
        }
        self.leave_block(outer);
        Ok(())
    }

    fn numeric_for(&mut self, state: List<Local>, variables: List<Local>, loop_line: Line) -> Parsed<()> {
        self.expect(Token::Assign)?;
        let start = self.expression()?;
        self.expect(Token::Comma)?;
        let limit = self.expression()?;
        let step = if self.accept(Token::Comma)? { Some(self.expression()?) } else { None };
        let (body, line) = self.for_body(state, variables, loop_line)?;
        let variable = LocalId(variables.start);
        self.add_stat_at(StatKind::NumericFor { state, variable, start, limit, step, body, loop_line }, line);
        Ok(())
    }

    fn generic_for(&mut self, state: List<Local>, variables: List<Local>, for_line: Line) -> Parsed<()> {
        self.expect(Token::In)?;
        let loop_line = self.lexer.line;
        let values = self.expression_list()?;
        self.local_mut(LocalId(variables.start - 1)).attribute = Attribute::Close;
        let (body, line) = self.for_body(state, variables, for_line)?;
        let end_line = self.lexer.previous_line;
        self.add_stat_at(StatKind::GenericFor { state, variables, values, body, loop_line, end_line }, line);
        Ok(())
    }

    /// The body of a `for` loop, and the line of its `do`.
    fn for_body(&mut self, state: List<Local>, variables: List<Local>, line: Line) -> Parsed<(Block, Line)> {
        self.expect(Token::Do)?;
        let do_line = self.lexer.previous_line;
        self.activate(state);
        self.activate(variables);
        Ok((self.loop_body(Token::For, line)?, do_line))
    }

    fn function_statement(&mut self, line: Line) -> Parsed<()> {
        let first = self.lexer.token;
        let mut target = self.variable()?;
        while self.lexer.token == Token::Dot {
            target = self.member(target)?;
        }
        let is_method = self.lexer.token == Token::Colon;
        if is_method {
            target = self.member(target)?;
        }
        let function = self.function(line, is_method)?;
        self.check_target(target, first)?;
        let value = self.add_expr(ExprKind::Function(function));
        let (targets, values) = (self.single(target), self.single(value));
        self.add_stat_at(StatKind::Assign { targets, values }, line);
        Ok(())
    }

    fn local_function(&mut self) -> Parsed<()> {
        let mut locals = self.no_locals();
        self.declare_next(&mut locals)?;
        self.activate(locals);
        let function = self.function(self.lexer.line, false)?;
        self.add_stat(StatKind::LocalFunction { local: LocalId(locals.start), function });
        Ok(())
    }

    fn local_statement(&mut self, _: Line) -> Parsed<()> {
        if self.accept(Token::Function)? {
            return self.local_function();
        }
        let mut locals = self.local_names()?;
        let mut values = if self.accept(Token::Assign)? { self.expression_list()? } else { List::new(0, 0) };
        let last = LocalId(locals.start + locals.len - 1);
        let can_fold = locals.len == values.len && self.chunk[last].attribute == Attribute::Const;
        let folded = self.chunk[values].last().and_then(|&value| self.constant_of(value)).filter(|_| can_fold);
        if folded.is_some() {
            locals.len -= 1;
            values.len -= 1;
        }
        self.activate(locals);
        if let Some(constant) = folded {
            self.activate_constant(last, constant);
        }
        if !locals.is_empty() {
            self.add_stat(StatKind::Local { locals, values });
        }
        Ok(())
    }

    fn local_names(&mut self) -> Parsed<List<Local>> {
        let mut locals = self.no_locals();
        loop {
            self.declare_next(&mut locals)?;
            let attribute = self.attribute()?;
            if attribute == Attribute::Close && self.chunk[locals].iter().any(|local| local.attribute == attribute) {
                return Err(self.lexer.plain_error("multiple to-be-closed variables in local list".into()));
            }
            self.local_mut(LocalId(locals.start + locals.len - 1)).attribute = attribute;
            if !self.accept(Token::Comma)? {
                return Ok(locals);
            }
        }
    }

    fn attribute(&mut self) -> Parsed<Attribute> {
        if !self.accept(Token::Less)? {
            return Ok(Attribute::None);
        }
        let name = self.expect_name()?;
        self.keep_name();
        self.expect(Token::Greater)?;
        match &*self.spell(name) {
            "const" => Ok(Attribute::Const),
            "close" => Ok(Attribute::Close),
            other => Err(self.lexer.plain_error(format!("unknown attribute '{other}'"))),
        }
    }

    fn label(&mut self, line: Line) -> Parsed<()> {
        let name = self.expect_name()?;
        self.expect(Token::DoubleColon)?;
        let label = LabelId(self.chunk.labels.len() as u32);
        self.chunk.labels.push(Label { live_slots: 0, is_loop: false });
        self.add_stat_at(StatKind::Label(label), line);
        while matches!(self.lexer.token, Token::Semicolon | Token::DoubleColon) {
            self.statement()?;
        }
        self.define_label(label, name, line, self.at_block_end() && self.lexer.token != Token::Until)
    }

    fn goto_statement(&mut self, _: Line) -> Parsed<()> {
        let name = self.expect_name()?;
        let jump = self.jump(name);
        self.add_stat(jump);
        Ok(())
    }

    fn break_statement(&mut self, _: Line) -> Parsed<()> {
        if self.function.loop_depth == 0 {
            // No label can have this name, so the end of the function reports it.
            let name = self.lexer.interner.intern(b"break");
            self.jump(name);
        }
        self.add_stat(StatKind::Break);
        Ok(())
    }

    fn return_statement(&mut self, _: Line) -> Parsed<()> {
        let is_empty = self.at_block_end() || self.lexer.token == Token::Semicolon;
        let values = if is_empty { List::new(0, 0) } else { self.expression_list()? };
        let is_call = matches!(self.chunk[values], [value] if self.chunk[value].kind.is_call());
        self.add_stat(StatKind::Return { values, is_tail_call: is_call && !self.has_variable_to_close() });
        self.accept(Token::Semicolon)?;
        Ok(())
    }

    fn call_or_assignment(&mut self) -> Parsed<()> {
        let mut first = self.lexer.token;
        let mut target = self.suffixed()?;
        if !matches!(self.lexer.token, Token::Assign | Token::Comma) {
            if !self.chunk[target].kind.is_call() {
                return Err(self.lexer.error("syntax error"));
            }
            self.add_stat_at(StatKind::Call(target), self.chunk[target].line);
            return Ok(());
        }
        let start = self.open_exprs.len();
        loop {
            self.check_target(target, first)?;
            self.check_depth(self.open_exprs.len() - start)?;
            self.open_exprs.push(target);
            if !self.accept(Token::Comma)? {
                break;
            }
            first = self.lexer.token;
            target = self.suffixed()?;
        }
        let targets = close_list(&mut self.open_exprs, start, &mut self.chunk.expr_lists);
        self.expect(Token::Assign)?;
        let values = self.expression_list()?;
        self.add_stat(StatKind::Assign { targets, values });
        Ok(())
    }

    /// Checks that `target`, whose first token was `first`, can be assigned.
    fn check_target(&mut self, target: ExprId, first: Token) -> Parsed<()> {
        match (self.chunk[target].kind, first) {
            (ExprKind::Variable(variable), _) => self.assign_variable(variable),
            (ExprKind::Global { .. } | ExprKind::Index { .. }, _) => Ok(()),
            (ExprKind::Constant(_), Token::Name(name)) => Err(self.read_only_error(name)),
            _ => Err(self.lexer.error("syntax error")),
        }
    }
}
