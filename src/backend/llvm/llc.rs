//! Finding and running LLVM's `llc`, which turns the IR into assembly.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::target::Target;

/// The first version whose square root on AMD GPUs is correctly rounded.
const OLDEST: u32 = 17;

#[derive(Clone, Debug)]
pub struct Llc(PathBuf);

impl Llc {
    /// The program that `LLC` names, or else the newest `llc` or `llc-N` on the path.
    pub fn find() -> Result<Llc, String> {
        let (candidates, place) = match std::env::var_os("LLC") {
            Some(given) => (vec![PathBuf::from(&given)], format!("'{}', which LLC names, is not", given.display())),
            None => (on_path(), "none on the path is".into()),
        };
        let versions = candidates.into_iter().filter_map(|path| Some((version(&path)?, path)));
        let newest = versions.filter(|(version, _)| *version >= OLDEST).rev().max_by_key(|(version, _)| *version);
        newest.map(|(_, path)| Llc(path)).ok_or(format!(
            "assembly for a target needs the llc of LLVM {OLDEST} or later, and {place}; \
             install it or set LLC, or emit LLVM IR instead"
        ))
    }

    /// Compiles the module in one file to assembly in another.
    pub fn compile(&self, target: &Target, module: &Path, assembly: &Path) -> Result<(), String> {
        let mut command = Command::new(&self.0);
        command.args(["-O2", "--fp-contract=off"]);
        command.arg(target.processor().map_or("--relocation-model=pic".into(), |name| format!("-mcpu={name}")));
        let mut output = OsString::from("-o=");
        output.push(assembly);
        let ran = command.arg(output).arg("--").arg(module).output();
        let ran = ran.map_err(|error| format!("cannot run {}: {error}", self.0.display()))?;
        // For a processor that it does not know, it only warns.
        match String::from_utf8_lossy(&ran.stderr).lines().next() {
            None if ran.status.success() => Ok(()),
            complaint => {
                _ = std::fs::remove_file(assembly);
                Err(format!("{}: {}", self.0.display(), complaint.map_or(ran.status.to_string(), str::to_owned)))
            }
        }
    }
}

fn on_path() -> Vec<PathBuf> {
    let is_llc = |name: &str| name == "llc" || name.strip_prefix("llc-").is_some_and(|it| it.parse::<u32>().is_ok());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let entries = std::env::split_paths(&path).filter_map(|folder| folder.read_dir().ok()).flatten().flatten();
    entries.filter(|entry| entry.file_name().to_str().is_some_and(is_llc)).map(|entry| entry.path()).collect()
}

/// The major version of the LLVM that a program is part of.
fn version(program: &Path) -> Option<u32> {
    let text = String::from_utf8(Command::new(program).arg("--version").output().ok()?.stdout).ok()?;
    text.split_once("LLVM version ")?.1.split('.').next()?.parse().ok()
}
