//! The instruction sets that types can be declared for, and the facts about each that tools need.

use std::fmt;

use super::data_layout::{self, DataLayout};

/// An instruction set, together with the C ABI that Linux uses on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Isa {
    Amd64,
    Ia32,
    /// 32-bit ARM in the A32 state, with the EABI.
    Arm,
    AArch64,
    /// 32-bit big-endian PowerPC.
    Ppc,
    /// 64-bit SPARC V9.
    Sparc,
}

/// Whether instructions vary in length and operate on memory, or have one length and operate on registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    Cisc,
    Risc,
}

/// The address that a relative branch's displacement is added to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BranchOrigin {
    /// The start of the branch, plus this many bytes.
    Start(u8),
    /// The start of the next instruction.
    End,
}

impl Isa {
    pub const ALL: [Isa; 6] = [Isa::Amd64, Isa::Ia32, Isa::Arm, Isa::AArch64, Isa::Ppc, Isa::Sparc];

    /// The machine that this program runs on.
    #[cfg(target_arch = "x86_64")]
    pub const HOST: Isa = Isa::Amd64;
    /// The machine that this program runs on.
    #[cfg(target_arch = "aarch64")]
    pub const HOST: Isa = Isa::AArch64;

    /// Finds an instruction set by its name, by a common alias, or by an LLVM triple.
    pub fn from_name(name: &str) -> Option<Isa> {
        let architecture = name.split('-').next()?.to_ascii_lowercase();
        Some(match architecture.as_str() {
            "amd64" | "x86_64" | "x64" => Isa::Amd64,
            "ia32" | "x86" | "i386" | "i586" | "i686" => Isa::Ia32,
            "arm" | "armv6" | "armv7" | "armv7a" => Isa::Arm,
            "aarch64" | "arm64" => Isa::AArch64,
            "ppc" | "powerpc" => Isa::Ppc,
            "sparc" | "sparc64" | "sparcv9" => Isa::Sparc,
            _ => return None,
        })
    }

    pub const fn name(self) -> &'static str {
        match self {
            Isa::Amd64 => "amd64",
            Isa::Ia32 => "ia32",
            Isa::Arm => "arm",
            Isa::AArch64 => "aarch64",
            Isa::Ppc => "ppc",
            Isa::Sparc => "sparc",
        }
    }

    /// The first part of its LLVM triples.
    pub const fn llvm_name(self) -> &'static str {
        match self {
            Isa::Amd64 => "x86_64",
            Isa::Ia32 => "i686",
            Isa::Arm => "armv7",
            Isa::AArch64 => "aarch64",
            Isa::Ppc => "powerpc",
            Isa::Sparc => "sparcv9",
        }
    }

    /// The bytes in an instruction, if all have the same.
    pub const fn instruction_width(self) -> Option<u8> {
        match self.category() {
            Category::Cisc => None,
            Category::Risc => Some(4),
        }
    }

    pub const fn category(self) -> Category {
        match self {
            Isa::Amd64 | Isa::Ia32 => Category::Cisc,
            Isa::Arm | Isa::AArch64 | Isa::Ppc | Isa::Sparc => Category::Risc,
        }
    }

    pub const fn branch_origin(self) -> BranchOrigin {
        match self {
            Isa::Amd64 | Isa::Ia32 => BranchOrigin::End,
            // In the A32 state the program counter reads two instructions ahead.
            Isa::Arm => BranchOrigin::Start(8),
            Isa::AArch64 | Isa::Ppc | Isa::Sparc => BranchOrigin::Start(0),
        }
    }

    /// What to add to the address that a call saves to get the address that it returns to.
    pub const fn return_address_offset(self) -> u8 {
        match self {
            // `call` saves its own address, and the instruction in its delay slot has run by the return.
            Isa::Sparc => 8,
            Isa::Amd64 | Isa::Ia32 | Isa::Arm | Isa::AArch64 | Isa::Ppc => 0,
        }
    }

    /// Whether a call saves that address on the stack, and not in a link register.
    pub const fn call_pushes_return_address(self) -> bool {
        matches!(self, Isa::Amd64 | Isa::Ia32)
    }

    pub const fn data_layout(self) -> &'static DataLayout {
        match self {
            Isa::Amd64 => &data_layout::AMD64,
            Isa::Ia32 => &data_layout::IA32,
            Isa::Arm => &data_layout::ARM,
            Isa::AArch64 => &data_layout::AARCH64,
            Isa::Ppc => &data_layout::PPC,
            Isa::Sparc => &data_layout::SPARC,
        }
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
