//! What reports show of a chunk: the names of its functions, and its lines as text.

use super::{Chunk, Constant, ExprId, ExprKind, Field, Function, FunctionId, Line, Name, StatKind, Variable};

/// A longer path, as in `a.b.c.d.e`, is named by its end.
const LONGEST_PATH: usize = 4;

impl Chunk {
    /// For each function, what its definition assigns it to: `step`, `Body.new`, `Body:move`.
    pub fn function_names(&self) -> Vec<Option<String>> {
        let mut names = vec![None; self.functions.len()];
        let function_in = |value: ExprId| if let ExprKind::Function(id) = self[value].kind { Some(id) } else { None };
        let mut name = |id: FunctionId, text| names[id.0 as usize] = text;
        for field in &self.fields {
            if let Field::Keyed { key, value } = *field
                && let Some(id) = function_in(value)
            {
                name(id, self.string_in(key));
            }
        }
        let mut blocks: Vec<_> = self.functions.iter().map(|function| (function, function.body)).collect();
        while let Some((owner, block)) = blocks.pop() {
            for &stat in &self[block.stats] {
                match self[stat].kind {
                    StatKind::LocalFunction { local, function } => name(function, Some(self.text(self[local].name))),
                    StatKind::Local { locals, values } => {
                        for (local, &value) in self[locals].iter().zip(&self[values]) {
                            function_in(value).into_iter().for_each(|id| name(id, Some(self.text(local.name))));
                        }
                    }
                    StatKind::Assign { targets, values } => {
                        for (&target, &value) in self[targets].iter().zip(&self[values]) {
                            let Some(id) = function_in(value) else { continue };
                            name(
                                id,
                                self.path(owner, target, if self[id].is_method { ':' } else { '.' }, LONGEST_PATH),
                            );
                        }
                    }
                    StatKind::If { clauses, otherwise } => {
                        let bodies = self[clauses].iter().map(|clause| clause.body).chain(otherwise);
                        blocks.extend(bodies.map(|body| (owner, body)));
                    }
                    StatKind::Do(body)
                    | StatKind::While { body, .. }
                    | StatKind::Repeat { body, .. }
                    | StatKind::NumericFor { body, .. }
                    | StatKind::GenericFor { body, .. } => blocks.push((owner, body)),
                    _ => {}
                }
            }
        }
        names
    }

    fn text(&self, name: Name) -> String {
        String::from_utf8_lossy(&self[name]).into_owned()
    }

    fn string_in(&self, value: ExprId) -> Option<String> {
        if let ExprKind::Constant(Constant::String(name)) = self[value].kind { Some(self.text(name)) } else { None }
    }

    /// Up to `parts` names that lead to `place` in `owner`, with `separator` before the last.
    fn path(&self, owner: &Function, place: ExprId, separator: char, parts: usize) -> Option<String> {
        match self[place].kind {
            _ if parts == 0 => None,
            ExprKind::Global { name, .. } => Some(self.text(name)),
            ExprKind::Variable(Variable::Local(local)) => Some(self.text(self[local].name)),
            ExprKind::Variable(Variable::Upvalue(index)) => Some(self.text(owner.upvalues[usize::from(index)].name)),
            ExprKind::Index { object, key } => {
                let key = self.string_in(key)?;
                Some(
                    self.path(owner, object, '.', parts - 1)
                        .map_or(key.clone(), |path| format!("{path}{separator}{key}")),
                )
            }
            _ => None,
        }
    }

    /// Where each line of the source starts.
    pub fn line_starts(&self) -> Vec<u32> {
        let text = &self[self.main()].source;
        let (mut starts, mut at) = (vec![text.start as u32], text.start);
        while let Some(found) = memchr::memchr2(b'\n', b'\r', &self.source[at..text.end]) {
            at += found;
            at += if matches!(self.source[at..text.end], [b'\n', b'\r', ..] | [b'\r', b'\n', ..]) { 2 } else { 1 };
            starts.push(at as u32);
        }
        starts
    }

    /// The text of a line without the space around it, given [`Chunk::line_starts`].
    pub fn line_text(&self, starts: &[u32], line: Line) -> Option<&[u8]> {
        let index = line.checked_sub(self[self.main()].source_line)? as usize;
        let end = starts.get(index + 1).map_or(self[self.main()].source.end, |&end| end as usize);
        Some(self.source[*starts.get(index)? as usize..end].trim_ascii())
    }
}
