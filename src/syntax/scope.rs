//! Which declaration a name or a `goto` means.
//!
//! The number of statements made so far serves as a clock: a local that came into scope after a
//! pending `goto` was made is one that the jump would skip.

use hashbrown::HashMap;

use super::parser::Parser;
use super::tree::*;
use super::{Parsed, SyntaxError};

/// Lua's own limits for one function.
pub(super) const MAX_LOCALS: usize = 200;
pub(super) const MAX_UPVALUES: usize = 255;

/// Searching this many names takes about as long as parsing a byte.
const NAMES_PER_STEP: usize = 16;

/// What is known of a function while it is being parsed.
#[derive(Default)]
pub(super) struct FunctionScope {
    pub first_line: Line,
    pub is_vararg: bool,
    pub upvalues: Vec<Upvalue>,
    pub outer_constants: Vec<(Name, Constant)>,
    /// The same by name, since there can be as many as all the functions around it have locals.
    constants_by_name: HashMap<Name, Constant>,
    pub loop_depth: u32,
    active: Vec<ActiveLocal>,
    /// The innermost block.
    block: BlockStart,
    /// The labels in scope, and their names in order of declaration.
    labels: HashMap<Name, (LabelId, Line)>,
    label_names: Vec<Name>,
    /// The jumps that have no target yet, in order, by the name of their label.
    pending: HashMap<Name, Vec<StatId>>,
}

#[derive(Clone, Copy)]
struct ActiveLocal {
    name: Name,
    meaning: Meaning,
    since: StatId,
    /// How many slots it and the locals below it take.
    live_slots: u8,
}

/// The state of a function where one of its blocks starts.
#[derive(Clone, Copy, Default)]
pub(super) struct BlockStart {
    active: usize,
    labels: usize,
    clock: u32,
}

#[derive(Clone, Copy)]
pub(super) enum Meaning {
    Variable(Variable),
    Constant(Constant),
}

impl FunctionScope {
    fn find(&self, name: Name) -> Option<Meaning> {
        if let Some(local) = self.active.iter().rev().find(|local| local.name == name) {
            return Some(local.meaning);
        }
        if let Some(index) = self.upvalues.iter().position(|upvalue| upvalue.name == name) {
            return Some(Meaning::Variable(Variable::Upvalue(index as u8)));
        }
        self.constants_by_name.get(&name).copied().map(Meaning::Constant)
    }

    pub fn add_outer_constant(&mut self, name: Name, constant: Constant) {
        self.outer_constants.push((name, constant));
        self.constants_by_name.insert(name, constant);
    }

    fn slots_of_first(&self, count: usize) -> u8 {
        self.active[..count].last().map_or(0, |local| local.live_slots)
    }

    pub fn live_slots(&self) -> u8 {
        self.slots_of_first(self.active.len())
    }

    fn origin(&self, variable: Variable) -> LocalId {
        match variable {
            Variable::Local(local) => local,
            Variable::Upvalue(index) => self.upvalues[usize::from(index)].origin,
        }
    }
}

impl Parser<'_> {
    fn clock(&self) -> StatId {
        StatId(self.chunk.stats.len() as u32)
    }

    pub fn local_mut(&mut self, local: LocalId) -> &mut Local {
        &mut self.chunk.locals[local.0 as usize]
    }

    #[cold]
    fn limit_error(&self, function: &FunctionScope, what: &str, limit: usize) -> Box<SyntaxError> {
        let place = match function.first_line {
            0 => "main function".into(),
            line => format!("function at line {line}"),
        };
        self.lexer.error(&format!("too many {what} (limit is {limit}) in {place}"))
    }

    /// Returns what `leave_block` needs.
    pub fn enter_block(&mut self) -> BlockStart {
        let clock = self.clock().0;
        let function = &mut self.function;
        let start = BlockStart { active: function.active.len(), labels: function.label_names.len(), clock };
        std::mem::replace(&mut function.block, start)
    }

    pub fn leave_block(&mut self, outer: BlockStart) {
        let function = &mut self.function;
        let start = std::mem::replace(&mut function.block, outer);
        function.active.truncate(start.active);
        for name in function.label_names.drain(start.labels..) {
            function.labels.remove(&name);
        }
    }

    /// An empty declaration, for `declare` to extend.
    pub fn no_locals(&self) -> List<Local> {
        List::new(self.chunk.locals.len(), 0)
    }

    /// Adds a local to the newest declaration. It is not in scope until `activate`.
    pub fn declare(&mut self, locals: &mut List<Local>, name: Name) -> Parsed<()> {
        if self.function.active.len() + locals.len() >= MAX_LOCALS {
            return Err(self.limit_error(&self.function, "local variables", MAX_LOCALS));
        }
        self.new_local(name);
        locals.len += 1;
        Ok(())
    }

    /// Declares the name that is the current token.
    pub fn declare_next(&mut self, locals: &mut List<Local>) -> Parsed<()> {
        let name = self.expect_name()?;
        self.declare(locals, name)
    }

    fn new_local(&mut self, name: Name) -> LocalId {
        self.chunk.locals.push(Local::new(name));
        LocalId(self.chunk.locals.len() as u32 - 1)
    }

    pub fn activate(&mut self, locals: List<Local>) {
        for local in locals.ids() {
            self.local_mut(local).slot = self.function.live_slots();
            self.bring_into_scope(local, Meaning::Variable(Variable::Local(local)), 1);
        }
    }

    pub fn activate_constant(&mut self, local: LocalId, constant: Constant) {
        self.bring_into_scope(local, Meaning::Constant(constant), 0);
    }

    fn bring_into_scope(&mut self, local: LocalId, meaning: Meaning, slots: u8) {
        let (name, since) = (self.chunk[local].name, self.clock());
        let live_slots = self.function.live_slots() + slots;
        self.function.active.push(ActiveLocal { name, meaning, since, live_slots });
    }

    pub fn has_variable_to_close(&self) -> bool {
        self.function.active.iter().any(|local| {
            matches!(local.meaning, Meaning::Variable(Variable::Local(local))
                if self.chunk[local].attribute == Attribute::Close)
        })
    }

    pub fn add_loader_upvalue(&mut self, name: &[u8], assigned: bool) {
        let name = self.lexer.interner.intern(name);
        let origin = self.new_local(name);
        *self.local_mut(origin) = Local { captured: true, assigned, ..Local::new(name) };
        self.function.upvalues.push(Upvalue { name, source: Capture::Loader, origin, assigned });
    }

    /// What `name` means here, or `None` for a global. Adds the upvalues that lead to it.
    pub fn resolve(&mut self, name: Name) -> Parsed<Option<Meaning>> {
        if let Some(meaning) = self.function.find(name) {
            return Ok(Some(meaning));
        }
        let steps = |scope: &FunctionScope| 1 + (scope.active.len() + scope.upvalues.len()) / NAMES_PER_STEP;
        let mut outward = self.enclosing.iter().inspect(|scope| self.lexer.count_steps(steps(scope))).enumerate().rev();
        let Some((owner, mut meaning)) = outward.find_map(|(at, scope)| Some((at, scope.find(name)?))) else {
            return Ok(None);
        };
        for parent in owner..self.enclosing.len() {
            meaning = self.pass_inward(parent, name, meaning)?;
        }
        Ok(Some(meaning))
    }

    /// Makes what `name` means in the function `enclosing[parent]` known to the one inside it.
    fn pass_inward(&mut self, parent: usize, name: Name, meaning: Meaning) -> Parsed<Meaning> {
        let room = self.room.checked_sub(size_of::<Upvalue>().max(size_of::<(Name, Constant)>()));
        self.room = room.ok_or_else(|| self.lexer.plain_error(SyntaxError::NO_ROOM.into()))?;
        let variable = match meaning {
            Meaning::Variable(variable) => variable,
            Meaning::Constant(constant) => {
                let child = self.enclosing.get_mut(parent + 1).unwrap_or(&mut self.function);
                child.add_outer_constant(name, constant);
                return Ok(meaning);
            }
        };
        let child = self.enclosing.get(parent + 1).unwrap_or(&self.function);
        let index = child.upvalues.len();
        if index >= MAX_UPVALUES {
            return Err(self.limit_error(child, "upvalues", MAX_UPVALUES));
        }
        let origin = self.enclosing[parent].origin(variable);
        self.local_mut(origin).captured = true;
        let source = match variable {
            Variable::Local(local) => Capture::Local(local),
            Variable::Upvalue(index) => Capture::Upvalue(index),
        };
        let child = self.enclosing.get_mut(parent + 1).unwrap_or(&mut self.function);
        child.upvalues.push(Upvalue { name, source, origin, assigned: false });
        Ok(Meaning::Variable(Variable::Upvalue(index as u8)))
    }

    /// Records an assignment to `variable`, or refuses it.
    pub fn assign_variable(&mut self, variable: Variable) -> Parsed<()> {
        let local = self.local_mut(self.function.origin(variable));
        local.assigned = true;
        match *local {
            Local { attribute: Attribute::None, .. } => Ok(()),
            Local { name, .. } => Err(self.read_only_error(name)),
        }
    }

    #[cold]
    pub fn read_only_error(&self, name: Name) -> Box<SyntaxError> {
        self.lexer.plain_error(format!("attempt to assign to const variable '{}'", self.spell(name)))
    }

    /// The `goto` that is about to be the next statement. A jump forward is patched by its label.
    pub fn jump(&mut self, name: Name) -> StatKind {
        if let Some(&(label, _)) = self.function.labels.get(&name) {
            self.chunk.labels[label.0 as usize].is_loop = true;
            return StatKind::Goto(label);
        }
        let stat = self.clock();
        self.function.pending.entry(name).or_default().push(stat);
        StatKind::Break
    }

    /// Puts `label` in scope. At the end of a block, the block's locals count as already left.
    pub fn define_label(&mut self, label: LabelId, name: Name, line: Line, ends_block: bool) -> Parsed<()> {
        if let Some((_, earlier)) = self.function.labels.insert(name, (label, line)) {
            let message = format!("label '{}' already defined on line {earlier}", self.spell(name));
            return Err(self.lexer.plain_error(message));
        }
        let function = &mut self.function;
        function.label_names.push(name);
        let in_scope = if ends_block { function.block.active } else { function.active.len() };
        self.chunk.labels[label.0 as usize].live_slots = function.slots_of_first(in_scope);
        let Some(pending) = function.pending.get_mut(&name) else { return Ok(()) };
        let outside_block = pending.partition_point(|jump| jump.0 < function.block.clock);
        for jump in pending.split_off(outside_block) {
            if let Some(skipped) = self.function.active[..in_scope].iter().find(|local| local.since > jump) {
                let (label, local, line) = (self.spell(name), self.spell(skipped.name), self.chunk[jump].line);
                let message = format!("<goto {label}> at line {line} jumps into the scope of local '{local}'");
                return Err(self.lexer.plain_error(message));
            }
            self.chunk.stats[jump.0 as usize].kind = StatKind::Goto(label);
        }
        Ok(())
    }

    pub fn check_jumps_resolved(&self) -> Parsed<()> {
        let pending = self.function.pending.iter().filter_map(|(&name, jumps)| Some((*jumps.first()?, name)));
        let Some((jump, name)) = pending.min_by_key(|entry| entry.0) else { return Ok(()) };
        let line = self.chunk[jump].line;
        Err(self.lexer.plain_error(match &*self.spell(name) {
            "break" => format!("break outside loop at line {line}"),
            label => format!("no visible label '{label}' for <goto> at line {line}"),
        }))
    }
}
