//! Definition files for the Lua language server, LuaLS, so that editors know the host's types.

use std::any::TypeId;
use std::collections::{HashSet, VecDeque};
use std::fmt::{self, Write};

use super::Foreign;
use super::foreign::derived::{Field, Layout, Role, Shape, Signature, TypeRef};
use super::foreign::layout::Indirection;
use crate::types::ScalarKind;

/// The operators that LuaLS can be told of.
const OPERATORS: &str = "add sub mul div mod pow idiv unm band bor bxor shl shr bnot len concat call";

/// A LuaLS definition file, which displays as its text. Save it with a `.lua` name in the scripts' workspace.
///
/// A type brings along those of its fields. Documentation comments are kept.
///
/// ```
/// #[derive(trufa::Foreign)]
/// struct Ball {
///     /// In metres.
///     radius: f64,
/// }
/// let text = trufa::Definitions::new().with::<Ball>().to_string();
/// assert!(text.contains("---@class Ball\n--- In metres.\n---@field radius number\n"));
/// ```
#[derive(Default)]
#[must_use]
pub struct Definitions {
    types: Vec<(TypeRef, Option<String>)>,
}

impl Definitions {
    /// An empty file.
    pub fn new() -> Definitions {
        Definitions::default()
    }

    /// Adds a type.
    pub fn with<T: Foreign>(mut self) -> Definitions {
        self.types.push((TypeRef::of::<T>(), None));
        self
    }

    /// Adds a type whose [`Scope::class`](super::Scope::class) scripts have as a global.
    pub fn with_class<T: Foreign>(mut self, global: &str) -> Definitions {
        self.types.push((TypeRef::of::<T>(), Some(global.into())));
        self
    }
}

impl fmt::Display for Definitions {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut writer = Writer { text: "---@meta\n".into(), pending: VecDeque::new(), seen: HashSet::new() };
        self.types.iter().for_each(|(ty, _)| _ = writer.annotation(*ty));
        while let Some(ty) = writer.pending.pop_front() {
            let global = self.types.iter().filter(|(given, _)| given.id == ty.id).find_map(|(_, name)| name.as_deref());
            writer.declare(&(ty.layout)(), global)?;
        }
        f.write_str(&writer.text)
    }
}

struct Writer {
    text: String,
    pending: VecDeque<TypeRef>,
    seen: HashSet<TypeId>,
}

/// `Pool<u8, 4>` becomes `Pool_u8_4`.
fn identifier(name: &str) -> String {
    name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_')
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join("_")
}

fn quoted(text: &str) -> String {
    let escaped = text
        .chars()
        .map(|c| if c.is_control() || "\"\\".contains(c) { c.escape_unicode().to_string() } else { c.into() });
    format!("\"{}\"", escaped.collect::<String>())
}

fn is_name(text: &str) -> bool {
    let keywords = "and break do else elseif end false for function goto if in local nil not or repeat return then true until while";
    identifier(text) == text
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && keywords.split(' ').all(|word| word != text)
}

/// A field's name. LuaLS would take some plain ones for its visibility.
fn key(name: &str) -> String {
    let is_visibility = ["public", "private", "protected", "package"].contains(&name);
    if is_name(name) && !is_visibility { name.into() } else { format!("[{}]", quoted(name)) }
}

impl Writer {
    /// How a type is referred to. A named one is queued to be declared.
    fn annotation(&mut self, ty: TypeRef) -> String {
        let layout = (ty.layout)();
        match layout.shape {
            Shape::Scalar(ScalarKind::Bool) => "boolean".into(),
            Shape::Scalar(kind) => if kind.is_float() { "number" } else { "integer" }.into(),
            Shape::Text => "string".into(),
            Shape::Converted(annotation) => annotation.into(),
            Shape::Opaque => "userdata".into(),
            Shape::Array(element, _) | Shape::Sequence(element) => match self.annotation(element) {
                optional if optional.ends_with('?') => format!("({optional})[]"),
                element => format!("{element}[]"),
            },
            Shape::Indirect(target, Indirection::Optional) => {
                format!("{}?", self.annotation(target).trim_end_matches('?'))
            }
            Shape::Indirect(target, _) => self.annotation(target),
            Shape::Entries { key, value, .. } => {
                format!(
                    "table<{}, {}>",
                    self.annotation(key),
                    value.map_or("true".into(), |value| self.annotation(value))
                )
            }
            Shape::Struct { .. } | Shape::Choice { .. } | Shape::Enum(_) => {
                self.pending.extend(self.seen.insert(ty.id).then_some(ty));
                identifier(&layout.name)
            }
        }
    }

    /// The space keeps a line that starts with `@` from being an annotation.
    fn document(&mut self, doc: &str) -> fmt::Result {
        doc.split_terminator(['\n', '\r']).try_for_each(|line| writeln!(self.text, "--- {}", line.replace('@', "\\@")))
    }

    fn field(&mut self, field: &Field, is_optional: bool) -> fmt::Result {
        let ty = self.annotation(field.ty);
        let (mark, note) = (if is_optional { "?" } else { "" }, if field.is_readonly { " read-only" } else { "" });
        self.document(field.doc)?;
        writeln!(self.text, "---@field {}{mark} {ty}{note}", key(field.name))
    }

    fn declare(&mut self, layout: &Layout, global: Option<&str>) -> fmt::Result {
        let class = identifier(&layout.name);
        let either = |names: &mut dyn Iterator<Item = &str>| names.map(quoted).collect::<Vec<_>>().join("|");
        self.text.push('\n');
        self.document(layout.doc)?;
        if let Shape::Choice { names, .. } = &layout.shape {
            return writeln!(self.text, "---@alias {class} {}", either(&mut names.iter().copied()));
        }
        writeln!(self.text, "---@class {class}")?;
        if let Shape::Enum(variants) = &layout.shape {
            writeln!(
                self.text,
                "---@field variant {} read-only",
                either(&mut variants.iter().map(|variant| variant.name))
            )?;
            let mut seen = HashSet::new();
            let fields = variants.iter().flat_map(|variant| &variant.fields);
            fields
                .filter(|field| seen.insert((field.name, field.ty.id)))
                .try_for_each(|field| self.field(field, true))?;
        } else if let Shape::Struct { fields, .. } = &layout.shape {
            fields.iter().try_for_each(|field| self.field(field, false))?;
        }

        let signatures = layout.exports.iter().flat_map(|exports| exports.signatures);
        let with_role = |role| signatures.clone().filter(move |signature| signature.role == role);
        with_role(Role::Operator).try_for_each(|operator| self.operator(operator, &class))?;
        let lacks_getter = |setter: &&Signature| with_role(Role::Getter).all(|getter| getter.name != setter.name);
        for property in with_role(Role::Getter).chain(with_role(Role::Setter).filter(lacks_getter)) {
            let ty = property.parameters.first().map(|(_, ty)| ty).or(property.results.first()).unwrap_or(&"nil");
            self.document(property.doc)?;
            writeln!(self.text, "---@field {} {}", key(property.name), resolve(ty, &class))?;
        }
        let table = match global {
            Some(global) if is_name(global) => global.to_owned(),
            Some(global) => format!("_G[{}]", quoted(global)),
            None => format!("__{class}"),
        };
        writeln!(self.text, "{}{table} = {{}}", if global.is_none() { "local " } else { "" })?;
        let functions = with_role(Role::Method).chain(with_role(Role::Function).filter(|_| global.is_some()));
        functions.into_iter().try_for_each(|function| self.function(function, &class, &table))
    }

    fn operator(&mut self, operator: &Signature, class: &str) -> fmt::Result {
        let operand = operator.parameters.last().map(|(_, ty)| resolve(ty, class));
        let result = resolve(operator.results.first().unwrap_or(&"nil"), class);
        match (operator.name, operand) {
            ("index", Some(key)) => writeln!(self.text, "---@field [{key}] {result}"),
            (name, _) if OPERATORS.split(' ').all(|known| known != name) => Ok(()),
            (name, Some(operand)) => writeln!(self.text, "---@operator {name}({operand}): {result}"),
            (name, None) => writeln!(self.text, "---@operator {name}: {result}"),
        }
    }

    fn function(&mut self, function: &Signature, class: &str, table: &str) -> fmt::Result {
        self.text.push('\n');
        self.document(function.doc)?;
        let receiver = (function.role == Role::Method).then_some(&("self", "Self"));
        let mut names = Vec::new();
        for &(name, ty) in receiver.into_iter().chain(function.parameters) {
            let name = names.push_mut(if is_name(name) || name == "..." {
                name.into()
            } else {
                format!("_{}", identifier(name))
            });
            writeln!(self.text, "---@param {name} {}", resolve(ty, class))?;
        }
        function.results.iter().try_for_each(|ty| writeln!(self.text, "---@return {}", resolve(ty, class)))?;
        let member =
            if is_name(function.name) { format!(".{}", function.name) } else { format!("[{}]", quoted(function.name)) };
        writeln!(self.text, "{table}{member} = function({}) end", names.join(", "))
    }
}

/// Puts the class's name for `Self`.
fn resolve(annotation: &str, class: &str) -> String {
    let words = annotation.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let is_self = |word: &str| word.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_') == "Self";
    words.map(|word| if is_self(word) { word.replace("Self", class) } else { word.into() }).collect()
}
