//! Types, constants and symbols from the DWARF 4 or 5 debug info of an ELF file.
//!
//! Attaching a file reads only its unit headers. A name that nothing declares is then looked for in it, unit by unit,
//! and only the types that it leads to are imported. Every declaration of a name that the file defines, made before or
//! after, is checked against the file.

mod crc;
mod entries;
mod file;
mod import;
mod index;

use std::path::Path;

use hashbrown::{HashMap, HashSet};

use self::entries::{Offset, Reader};
use self::file::DebugFile;
use self::import::Importer;
use self::index::{Index, Space};
use super::{Declared, TypeError, TypeId, Types};
use crate::platform::native_access::NativeAccess;
use crate::subscriber::enter_span;
use crate::target::Isa;

/// A message only names a type whose members take more bytes to list.
const LONGEST_QUOTED_LAYOUT: usize = 1 << 20;

type Imported<T> = Result<T, TypeError>;

fn problem<T>(message: impl ToString) -> Imported<T> {
    Err(TypeError::DebugInfo(message.to_string()))
}

impl From<gimli::Error> for TypeError {
    fn from(error: gimli::Error) -> TypeError {
        TypeError::DebugInfo(format!("damaged debug info ({error})"))
    }
}

pub(super) struct DebugInfo {
    file: DebugFile,
    unit_offsets: Vec<Offset>,
    progress: Progress,
}

/// What has been read of a file so far.
#[derive(Default)]
struct Progress {
    index: Index,
    types: HashMap<Offset, TypeId>,
    /// The records and enumerations whose bodies came from the file.
    definitions: HashSet<TypeId>,
}

impl DebugInfo {
    fn importer<'a>(&'a mut self, types: &'a mut Types) -> Importer<'a> {
        Importer::new(types, Reader::new(&self.file, &self.unit_offsets), &mut self.progress, self.file.isa)
    }
}

impl Types {
    /// Makes the names in a file's debug info available to declarations for `isa`.
    ///
    /// If `path` was stripped, the file that its build id or debug link names is used. The debug info must come from
    /// the same build as the library at `library_path`, if that is given.
    pub fn load_debug_info(
        &mut self,
        path: &Path,
        library_path: Option<&Path>,
        isa: Isa,
        access: NativeAccess,
    ) -> Imported<()> {
        let _span = enter_span(|| tracing::debug_span!("debug_info", path = %path.display()));
        let file = DebugFile::open(path, access)?;
        library_path.map_or(Ok(()), |library_path| file.check_describes(library_path, access))?;
        if file.isa != isa {
            return problem(format!("'{}' was built for {}, not {isa}", path.display(), file.isa));
        } else if self.debug_infos.iter().any(|known| known.file.path == file.path) {
            return Ok(());
        }
        let mut info = DebugInfo { unit_offsets: entries::unit_offsets(&file)?, file, progress: Progress::default() };
        let names = self.names_mut(isa);
        let mut tags: Vec<_> = names.tags.iter().map(|(tag, &ty)| (ty, tag.clone())).collect();
        let ordinary: Vec<_> = names.ordinary.iter().map(|(name, &declared)| (name.clone(), declared)).collect();
        // In the order of declaration, so that an error names the innermost type at fault.
        tags.sort();
        let mut importer = info.importer(self);
        for (ty, tag) in tags {
            if importer.types.size_of(ty).is_none() {
                importer.tag(&tag)?;
            } else if !importer.types.is_imported(ty)
                && let Some(actual) = importer.copy_of_tag(&tag)?
            {
                importer.types.check_agreement(ty, actual)?;
            }
        }
        for (name, declared) in ordinary {
            if let Some(actual) = importer.definition(&name)? {
                importer.types.check_declaration(&name, declared, actual)?;
            }
        }
        drop(importer);
        self.debug_infos.push(info);
        Ok(())
    }

    /// Asks each attached file in turn.
    fn search<T>(
        &mut self,
        isa: Isa,
        mut ask: impl FnMut(&mut Importer) -> Imported<Option<T>>,
    ) -> Imported<Option<T>> {
        let mut infos = std::mem::take(&mut self.debug_infos);
        let mut candidates = infos.iter_mut().filter(|info| info.file.isa == isa);
        let found = candidates.find_map(|info| ask(&mut info.importer(self)).transpose());
        self.debug_infos = infos;
        found.transpose()
    }

    /// What `name` was declared as, or else what debug info says it is.
    #[inline]
    pub fn resolve(&mut self, name: &str, isa: Isa) -> Imported<Option<Declared>> {
        let known = self.lookup(name, isa)?;
        if known.is_some() || self.debug_infos.is_empty() {
            return Ok(known);
        }
        let Some(found) = self.search(isa, |importer| importer.name(name))? else { return Ok(None) };
        Ok(self.declare(name, found, isa)?.or(Some(found)))
    }

    /// The type with this tag, completed from debug info if it can be.
    pub(super) fn resolve_tag(&mut self, tag: &str, isa: Isa) -> Imported<Option<TypeId>> {
        let known = self.lookup_tag(tag, isa);
        if known.is_some_and(|ty| self.size_of(ty).is_some()) {
            return Ok(known);
        }
        Ok(self.search(isa, |importer| importer.tag(tag))?.or(known))
    }

    /// Declares `name` after checking it against debug info, which takes precedence, or else its earlier declaration.
    pub(super) fn declare_checked(
        &mut self,
        name: &str,
        declared: Declared,
        is_unprototyped: bool,
        isa: Isa,
    ) -> Imported<()> {
        let Some(actual) = self.search(isa, |importer| importer.definition(name))? else {
            return self.declare_compatible(name, declared, is_unprototyped, isa);
        };
        self.check_declaration(name, declared, actual)?;
        match (self.declare(name, actual, isa)?.unwrap_or(actual), declared) {
            (Declared::Type(_), Declared::Type(_)) | (Declared::Symbol(_), Declared::Symbol(_)) => Ok(()),
            _ => self.declare_compatible(name, declared, is_unprototyped, isa),
        }
    }

    pub(super) fn is_imported(&self, ty: TypeId) -> bool {
        self.debug_infos.iter().any(|info| info.progress.definitions.contains(&ty))
    }

    pub(super) fn check_agreement(&self, declared: TypeId, actual: TypeId) -> Imported<()> {
        if declared == actual {
            return Ok(());
        }
        self.check_declaration(&self.name_of(actual), Declared::Type(declared), Declared::Type(actual))
    }

    fn check_declaration(&self, name: &str, declared: Declared, actual: Declared) -> Imported<()> {
        let agrees = match (declared, actual) {
            (Declared::Constant(one, _), Declared::Constant(other, _)) => one == other,
            (Declared::Type(one), Declared::Type(other)) => self.have_same_layout(one, other),
            // A header may leave out the length of an `extern` array.
            (Declared::Symbol(one), Declared::Symbol(other)) => {
                match (self.size_of(one), self.element(one), self.element(other)) {
                    (None, Some(one), Some(other)) => self.have_same_layout(one, other),
                    _ => self.have_same_layout(one, other),
                }
            }
            // Each unit has its own names, so the file may use this one for something unrelated.
            _ => true,
        };
        let describe = |declared| match declared {
            Declared::Constant(value, _) => value.to_string(),
            Declared::Type(ty) => self.layout_report(ty, LONGEST_QUOTED_LAYOUT).unwrap_or_else(|| self.name_of(ty)),
            Declared::Symbol(ty) => self.declaration_of(ty, name),
        };
        if agrees {
            return Ok(());
        }
        let (declared, actual) = (describe(declared), describe(actual));
        problem(format!("'{name}' disagrees with the debug info\ndeclared as {declared}\nbut compiled as {actual}\n"))
    }
}

impl Importer<'_> {
    /// What the file defines `name` as. A mere declaration of a function may lack its parameters.
    fn definition(&mut self, name: &str) -> Imported<Option<Declared>> {
        self.find(Space::Ordinary, name)?.map(|offset| self.ordinary(name, offset)).transpose()
    }

    fn name(&mut self, name: &str) -> Imported<Option<Declared>> {
        if let Some(found) = self.definition(name)? {
            return Ok(Some(found));
        }
        // As in C++, a tag serves as a type name.
        if let Some(ty) = self.tag(name)? {
            return Ok(Some(Declared::Type(ty)));
        }
        self.find(Space::Declaration, name)?.map(|offset| self.ordinary(name, offset)).transpose()
    }
}
