//! The C names that a context has declared, with one namespace for each target.
//!
//! What a type name or a constant means never changes once it has been looked up. A later declaration of a symbol can
//! only add what the earlier one omitted: its parameters, its length, or a qualifier.

use hashbrown::{HashMap, HashSet};

use super::{Content, ScalarKind, TypeError, TypeId, Types};
use crate::target::Isa;

/// What an ordinary identifier stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Declared {
    Type(TypeId),
    /// An enumerator or a `static const` integer.
    Constant(i64, ScalarKind),
    /// A function or an `extern` variable.
    Symbol(TypeId),
}

#[derive(Default)]
pub(super) struct Names {
    pub ordinary: HashMap<Box<str>, Declared>,
    pub tags: HashMap<Box<str>, TypeId>,
    /// From `asm("name")` on a symbol.
    link_names: HashMap<Box<str>, Box<str>>,
    /// The functions that have only been declared as `f()`, which does not specify their parameters.
    unprototyped: HashSet<Box<str>>,
    /// Type names that were parsed before, since scripts pass the same string to `ffi.new` again and again.
    pub parsed: HashMap<Box<[u8]>, TypeId>,
}

impl Types {
    pub(super) fn names(&self, isa: Isa) -> Option<&Names> {
        self.names[isa as usize].as_deref()
    }

    pub(super) fn names_mut(&mut self, isa: Isa) -> &mut Names {
        self.names[isa as usize].get_or_insert_default()
    }

    /// What `name` was declared as. The types of `<stdint.h>` and `<stddef.h>` need no declaration.
    pub fn lookup(&mut self, name: &str, isa: Isa) -> Result<Option<Declared>, TypeError> {
        if let Some(&known) = self.names(isa).and_then(|names| names.ordinary.get(name)) {
            return Ok(Some(known));
        }
        let Some(ty) = self.predefined(name, isa)? else { return Ok(None) };
        self.count_bytes(size_of::<(Box<str>, Declared)>() + name.len());
        self.names_mut(isa).ordinary.insert(name.into(), Declared::Type(ty));
        Ok(Some(Declared::Type(ty)))
    }

    /// Declares a name, unless it is declared already. Returns the declaration that was there.
    ///
    /// A predefined name such as `bool` is free until its first use, unless the compiler itself defines it.
    pub(super) fn declare(&mut self, name: &str, declared: Declared, isa: Isa) -> Result<Option<Declared>, TypeError> {
        let is_reserved = name.starts_with('_') && name != "__gnuc_va_list";
        let known = if is_reserved { self.lookup(name, isa)? } else { self.names_mut(isa).ordinary.get(name).copied() };
        if known.is_none() {
            self.count_bytes(size_of::<(Box<str>, Declared)>() + name.len());
            self.names_mut(isa).ordinary.insert(name.into(), declared);
        }
        Ok(known)
    }

    /// As [`Types::declare`], but fails if an earlier declaration conflicts with `declared`.
    ///
    /// `is_unprototyped` is set for a function that is declared with an empty parameter list.
    pub(super) fn declare_compatible(
        &mut self,
        name: &str,
        declared: Declared,
        is_unprototyped: bool,
        isa: Isa,
    ) -> Result<(), TypeError> {
        let Some(known) = self.declare(name, declared, isa)? else {
            if is_unprototyped {
                self.count_bytes(size_of::<Box<str>>() + name.len());
                self.names_mut(isa).unprototyped.insert(name.into());
            }
            return Ok(());
        };
        let (old, new, is_compatible) = match (known, declared) {
            (Declared::Constant(old, _), Declared::Constant(new, _)) if old == new => return Ok(()),
            (Declared::Type(old), Declared::Type(new)) => {
                let has_same_layout =
                    self.size_of(old) == self.size_of(new) && self.align_of(old) == self.align_of(new);
                let has_same_accesses = self.has_volatile_part(old) || !self.has_volatile_part(new);
                (old, new, has_same_layout && has_same_accesses && self.are_compatible(old, new))
            }
            (Declared::Symbol(old), Declared::Symbol(new)) => {
                (old, new, self.merge_symbol(name, old, new, is_unprototyped, isa))
            }
            _ => return Err(TypeError::Redefined(name.to_owned())),
        };
        if is_compatible {
            return Ok(());
        }
        let (old, new) = (self.name_of(old), self.name_of(new));
        Err(TypeError::ConflictingTypes(format!("'{name}': declared as '{old}', and now as '{new}'")))
    }

    /// Gives the symbol `name` the more complete of its types `old` and `new`. Returns `false` if they conflict.
    fn merge_symbol(&mut self, name: &str, old: TypeId, new: TypeId, is_unprototyped: bool, isa: Isa) -> bool {
        let was_unprototyped = self.names_mut(isa).unprototyped.contains(name);
        let (is_compatible, is_more_complete) = match self.signature(old).zip(self.signature(new)) {
            Some((old, new)) if was_unprototyped || is_unprototyped => {
                (self.are_compatible(old.result, new.result), !is_unprototyped)
            }
            _ => {
                let adds_length = self.size_of(old).is_none() && self.size_of(new).is_some();
                (self.are_compatible(old, new), adds_length || self.get_qualifiers(new).is_volatile())
            }
        };
        if is_compatible && is_more_complete {
            let names = self.names_mut(isa);
            names.unprototyped.remove(name);
            names.ordinary.insert(name.into(), Declared::Symbol(new));
            // A cached type name may contain `typeof(name)`.
            names.parsed.clear();
        }
        is_compatible
    }

    /// Declares `name` as `typedef` does, except that a name which is taken is an error.
    pub fn name_type(&mut self, name: &str, ty: TypeId) -> Result<(), TypeError> {
        if self.lookup(name, Isa::HOST)?.is_some() {
            return Err(TypeError::Redefined(name.into()));
        }
        self.declare(name, Declared::Type(ty), Isa::HOST).map(drop)
    }

    /// The struct, union or enumeration with this tag.
    pub fn lookup_tag(&self, tag: &str, isa: Isa) -> Option<TypeId> {
        self.names(isa)?.tags.get(tag).copied()
    }

    pub(super) fn declare_tag(&mut self, tag: &str, ty: TypeId, isa: Isa) {
        self.count_bytes(size_of::<(Box<str>, TypeId)>() + tag.len());
        self.names_mut(isa).tags.insert(tag.into(), ty);
    }

    /// The name that a library exports a declared symbol under.
    pub fn link_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.names(Isa::HOST).and_then(|names| names.link_names.get(name)).map_or(name, |linked| linked)
    }

    pub(super) fn set_link_name(&mut self, name: &str, linked: &str, isa: Isa) {
        if !self.names_mut(isa).link_names.contains_key(name) {
            self.count_bytes(2 * size_of::<Box<str>>() + name.len() + linked.len());
            self.names_mut(isa).link_names.insert(name.into(), linked.into());
        }
    }

    /// A predefined type, by a name that [`Types::predefined`] knows.
    pub(super) fn built_in(&mut self, name: &str, isa: Isa) -> Result<TypeId, TypeError> {
        match self.lookup(name, isa)? {
            Some(Declared::Type(ty)) => Ok(ty),
            _ => Err(TypeError::Incomplete(name.to_owned())),
        }
    }

    fn predefined(&mut self, name: &str, isa: Isa) -> Result<Option<TypeId>, TypeError> {
        use ScalarKind::*;
        let layout = isa.data_layout();
        let (signed_word, unsigned_word) = if layout.word_size == 8 { (I64, U64) } else { (I32, U32) };
        let mut opaque = |size, align| self.opaque(name, size, align, Content::Plain, isa).map(Some);
        let kind = match name {
            "bool" | "_Bool" => Bool,
            "int8_t" => I8,
            "uint8_t" => U8,
            "int16_t" => I16,
            "uint16_t" => U16,
            "int32_t" => I32,
            "uint32_t" => U32,
            "int64_t" => I64,
            "uint64_t" => U64,
            "intptr_t" | "ptrdiff_t" | "ssize_t" => signed_word,
            "uintptr_t" | "size_t" => unsigned_word,
            "wchar_t" if layout.wchar_is_signed => I32,
            "wchar_t" => U32,
            "_Float32" => F32,
            "_Float64" | "_Float32x" => F64,
            "long double" if layout.long_double_size == 8 => F64,
            "long double" | "_Float64x" => return opaque(layout.long_double_size, layout.long_double_align),
            "_Float16" | "__fp16" | "__bf16" => return opaque(2, 2),
            "_Float128" | "__float128" | "__int128_t" | "__uint128_t" => return opaque(16, 16),
            "__builtin_va_list" => return opaque(layout.va_list_size, layout.word_size),
            "va_list" | "__gnuc_va_list" => return self.built_in("__builtin_va_list", isa).map(Some),
            _ => return Ok(None),
        };
        self.c_scalar(kind, isa).map(Some)
    }

    /// The complex type whose parts have the floating type `part`.
    pub(super) fn complex_of(&mut self, part: TypeId, isa: Isa) -> Result<TypeId, TypeError> {
        let name = format!("complex {}", self.name_of(part));
        if let Some(known) = self.lookup_tag(&name, isa) {
            return Ok(known);
        }
        let ty = self.declare_record(super::RecordKind::Complex, &name, isa)?;
        let field = |name| super::FieldDeclaration { name, ty: part, bit_width: None, align: None, is_packed: false };
        self.lay_out_record(ty, &[field("re"), field("im")], super::RecordAttributes::default())?;
        self.declare_tag(&name, ty, isa);
        Ok(ty)
    }
}
