//! Finds and maps the ELF file that holds a library's debug info.

use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};

use gimli::{RunTimeEndian, SectionId};
use object::{Architecture, CompressionFormat, Object, ObjectKind, ObjectSection};

use super::crc::compute_crc32;
use super::{Imported, problem};
use crate::platform::files::MappedFile;
use crate::platform::native_access::NativeAccess;
use crate::platform::strings::to_os_str;
use crate::target::Isa;

/// Where distributions install separate debug files.
const SYSTEM_DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The sections that describe types. The rest, such as line tables, are never touched.
const NEEDED: [SectionId; 5] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugLineStr,
];

enum Section {
    Mapped(Range<usize>),
    Decompressed(Vec<u8>),
}

pub struct DebugFile {
    pub path: PathBuf,
    pub isa: Isa,
    pub endian: RunTimeEndian,
    map: MappedFile,
    sections: Vec<(SectionId, Section)>,
}

fn unreadable<T>(path: &Path, why: impl std::fmt::Display) -> Imported<T> {
    problem(format!("cannot read debug info from '{}': {why}", path.display()))
}

fn map(path: &Path, access: NativeAccess) -> Imported<MappedFile> {
    if !path.is_file() {
        return unreadable(path, "no such file");
    }
    MappedFile::open(path, access).or_else(|error| unreadable(path, error))
}

impl DebugFile {
    pub fn open(path: &Path, access: NativeAccess) -> Imported<DebugFile> {
        let file = DebugFile::open_exactly(path, access)?;
        if !file.section(SectionId::DebugInfo).is_empty() {
            return Ok(file);
        }
        let mut reason = "compile with -g".to_owned();
        for (candidate, expected_crc) in file.list_separate_files().into_iter().filter(|(path, _)| path.is_file()) {
            match DebugFile::open_exactly(&candidate, access) {
                Ok(candidate) if candidate.section(SectionId::DebugInfo).is_empty() => {}
                Ok(candidate) => match file.check_same_build(&candidate, expected_crc) {
                    Ok(()) => return Ok(candidate),
                    Err(error) => reason = error.to_string(),
                },
                Err(error) => reason = error.to_string(),
            }
        }
        unreadable(path, format!("it has none, and no matching separate file was found ({reason})"))
    }

    /// Fails if the build id or the debug link of the library at `library_path` shows that this file is stale.
    pub fn check_describes(&self, library_path: &Path, access: NativeAccess) -> Imported<()> {
        // A library whose file cannot be read gives no evidence.
        let Ok(library) = DebugFile::open_exactly(library_path, access) else { return Ok(()) };
        let has_build_ids = library.build_id().is_some() && self.build_id().is_some();
        let link = library.get_debug_link().filter(|&(name, _)| !has_build_ids && self.path.file_name() == Some(name));
        library.check_same_build(self, link.map(|(_, crc)| crc))
    }

    /// Fails if `separate` has another build id than this file, or another checksum than `expected_crc`.
    fn check_same_build(&self, separate: &DebugFile, expected_crc: Option<u32>) -> Imported<()> {
        let mismatch = if self.build_id().zip(separate.build_id()).is_some_and(|(one, other)| one != other) {
            "build id"
        } else if expected_crc.is_some_and(|expected| expected != compute_crc32(&separate.map)) {
            "CRC"
        } else {
            return Ok(());
        };
        problem(format!("'{}' is from another build: its {mismatch} does not match", separate.path.display()))
    }

    fn open_exactly(path: &Path, access: NativeAccess) -> Imported<DebugFile> {
        let map = map(path, access)?;
        let elf = object::File::parse(&*map).or_else(|error| unreadable(path, error))?;
        let isa = match (elf.architecture(), elf.is_little_endian()) {
            (Architecture::X86_64, true) => Isa::Amd64,
            (Architecture::I386, true) => Isa::Ia32,
            (Architecture::Arm, true) => Isa::Arm,
            (Architecture::Aarch64, true) => Isa::AArch64,
            (Architecture::PowerPc, false) => Isa::Ppc,
            (Architecture::Sparc64, false) => Isa::Sparc,
            (other, _) => return unreadable(path, format!("the architecture {other:?} is not supported")),
        };
        if elf.kind() == ObjectKind::Relocatable {
            return unreadable(path, "an object file must be linked first");
        }
        let endian = if elf.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let mut sections = Vec::new();
        for (id, section) in NEEDED.into_iter().filter_map(|id| Some((id, elf.section_by_name(id.name())?))) {
            let place = section.compressed_file_range().or_else(|error| unreadable(path, error))?;
            let range = place.offset as usize..place.offset.saturating_add(place.compressed_size) as usize;
            let Some(bytes) = map.get(range.clone()) else { return unreadable(path, "it is cut short") };
            let section = match place.format {
                CompressionFormat::None => Section::Mapped(range),
                CompressionFormat::Zlib => {
                    let inflated = miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(
                        bytes,
                        place.uncompressed_size as usize,
                    );
                    Section::Decompressed(inflated.or_else(|error| unreadable(path, error))?)
                }
                _ => return unreadable(path, "only zlib compression is supported"),
            };
            sections.push((id, section));
        }
        let path = path.canonicalize().or_else(|error| unreadable(path, error))?;
        Ok(DebugFile { path, isa, endian, map, sections })
    }

    fn build_id(&self) -> Option<&[u8]> {
        object::File::parse(&*self.map).ok()?.build_id().ok()?
    }

    /// The name and the CRC-32 of the separate file, from `.gnu_debuglink`.
    fn get_debug_link(&self) -> Option<(&OsStr, u32)> {
        let (name, crc) = object::File::parse(&*self.map).ok()?.gnu_debuglink().ok()??;
        Some((to_os_str(name), crc))
    }

    /// The paths where GDB would look for the separate file, each with the CRC-32 that the file must have there.
    fn list_separate_files(&self) -> Vec<(PathBuf, Option<u32>)> {
        let mut paths = Vec::new();
        if let Some([first, rest @ ..]) = self.build_id() {
            let rest: String = rest.iter().map(|byte| format!("{byte:02x}")).collect();
            paths.push((format!("{SYSTEM_DEBUG_FOLDER}/.build-id/{first:02x}/{rest}.debug").into(), None));
        }
        if let (Some((name, crc)), Some(folder)) = (self.get_debug_link(), self.path.parent()) {
            let mirrored = Path::new(SYSTEM_DEBUG_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
            paths.extend(
                [folder.to_owned(), folder.join(".debug"), mirrored].map(|directory| (directory.join(name), Some(crc))),
            );
        }
        paths
    }

    pub fn section(&self, id: SectionId) -> &[u8] {
        match self.sections.iter().find(|(known, _)| *known == id) {
            Some((_, Section::Mapped(range))) => &self.map[range.clone()],
            Some((_, Section::Decompressed(bytes))) => bytes,
            None => &[],
        }
    }
}
