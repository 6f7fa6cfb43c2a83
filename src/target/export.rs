//! The machines that kernels can be written out for, by LLVM's names.

use std::fmt;
use std::str::FromStr;

use super::{ByteOrder, Isa};

/// The R600 family's processors from Evergreen on. LLVM cannot store to memory on the earlier ones.
const R600_PROCESSORS: [&str; 9] =
    ["barts", "caicos", "cayman", "cedar", "cypress", "juniper", "redwood", "sumo", "turks"];

/// A CPU or an AMD GPU that kernels are written out for.
///
/// It is parsed from an LLVM triple for AMD64, IA32, ARM, AArch64, PPC or SPARC, from the name of one of those, or from
/// a GPU's name.
///
/// ```
/// use trufa::Target;
/// assert_eq!("ppc".parse::<Target>()?.to_string(), "powerpc-unknown-linux-gnu");
/// assert_eq!("gfx90a".parse::<Target>()?.to_string(), "gfx90a");
/// assert!("z80".parse::<Target>().is_err());
/// # Ok::<(), trufa::UnknownTarget>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    pub(crate) triple: String,
    pub(crate) machine: Machine,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Machine {
    Cpu(Isa),
    /// With the processor's name.
    AmdGcn(String),
    R600(&'static str),
}

/// A name that is no [`Target`]'s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownTarget(String);

impl fmt::Display for UnknownTarget {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (name, cpus) = (self.0.escape_debug(), Isa::ALL.map(Isa::name).join(", "));
        write!(f, "unknown target '{name}' (expected {cpus}, an LLVM triple for one, or a GPU such as gfx90a or r600)")
    }
}

impl std::error::Error for UnknownTarget {}

impl Target {
    /// The machine that this program runs on.
    pub fn host() -> Target {
        Target::linux(Isa::HOST)
    }

    fn linux(isa: Isa) -> Target {
        let environment = if isa == Isa::Arm { "gnueabihf" } else { "gnu" };
        Target { triple: format!("{}-unknown-linux-{environment}", isa.llvm_name()), machine: Machine::Cpu(isa) }
    }

    fn cpu(name: &str) -> Option<Target> {
        let isa = Isa::from_name(name)?;
        let triple = match name.split_once('-') {
            None => return Some(Target::linux(isa)),
            // LLVM does not know these aliases.
            Some(("ia32" | "x86" | "x64", rest)) => format!("{}-{rest}", isa.llvm_name()),
            Some(_) => name.to_owned(),
        };
        Some(Target { triple, machine: Machine::Cpu(isa) })
    }

    fn gpu(name: &str) -> Option<Target> {
        let is_version = |digits: &str| (3..=4).contains(&digits.len()) && u16::from_str_radix(digits, 16).is_ok();
        if name.strip_prefix("gfx").is_some_and(is_version) {
            return Some(Target { triple: "amdgcn-amd-amdhsa".into(), machine: Machine::AmdGcn(name.into()) });
        }
        // The family's name stands for its simplest member.
        let name = if name.split('-').next() == Some("r600") { "cedar" } else { name };
        let processor = R600_PROCESSORS.into_iter().find(|&known| known == name)?;
        Some(Target { triple: "r600--".into(), machine: Machine::R600(processor) })
    }

    pub(crate) fn is_gpu(&self) -> bool {
        !matches!(self.machine, Machine::Cpu(_))
    }

    pub(crate) fn byte_order(&self) -> ByteOrder {
        match self.machine {
            Machine::Cpu(isa) => isa.data_layout().byte_order,
            Machine::AmdGcn(_) | Machine::R600(_) => ByteOrder::Little,
        }
    }

    /// A GPU's name.
    pub(crate) fn processor(&self) -> Option<&str> {
        match &self.machine {
            Machine::Cpu(_) => None,
            Machine::AmdGcn(name) => Some(name),
            Machine::R600(name) => Some(name),
        }
    }
}

impl FromStr for Target {
    type Err = UnknownTarget;

    fn from_str(given: &str) -> Result<Target, UnknownTarget> {
        let name = given.to_ascii_lowercase();
        let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        Target::cpu(&name).or_else(|| Target::gpu(&name)).filter(|_| is_plain).ok_or(UnknownTarget(given.into()))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.processor().unwrap_or(&self.triple))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_triples() {
        let triple = |name: &str| name.parse::<Target>().ok().map(|target| target.triple);
        assert_eq!(triple("ARM").as_deref(), Some("armv7-unknown-linux-gnueabihf"));
        assert_eq!(triple("arm-none-eabi").as_deref(), Some("arm-none-eabi"));
        assert_eq!(triple("x86-linux-gnu").as_deref(), Some("i686-linux-gnu"));
        assert_eq!(triple("gfx1100").as_deref(), Some("amdgcn-amd-amdhsa"));
        assert_eq!(triple("r600").as_deref(), Some("r600--"));
        for unknown in ["", "gfx", "gfx9", "gfx+90", "riscv64-linux-gnu", "aarch64-\"\n", "amdgcn-amd-amdhsa"] {
            assert_eq!(triple(unknown), None, "{unknown}");
        }
    }
}
