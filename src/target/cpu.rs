//! The levels of the AMD64 instruction set that code is generated for.
//!
//! Each level includes the ones before it, so `min` caps a request at what the machine has.

use std::fmt;

/// The widest instructions that compiled code may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cpu {
    /// What every processor of the architecture has. Loops stay scalar.
    Baseline,
    /// 256-bit vectors: AVX2 with BMI1 and BMI2.
    Avx2,
    /// 512-bit vectors and mask registers: AVX-512 F, BW, DQ and VL.
    Avx512,
}

impl Cpu {
    /// The highest level that this processor and its operating system support.
    pub fn detect() -> Cpu {
        probe()
    }
}

#[cfg(target_arch = "x86_64")]
fn probe() -> Cpu {
    use std::arch::is_x86_feature_detected as has;
    if !(has!("avx2") && has!("bmi1") && has!("bmi2")) {
        Cpu::Baseline
    } else if has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl") {
        Cpu::Avx512
    } else {
        Cpu::Avx2
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn probe() -> Cpu {
    Cpu::Baseline
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Cpu::Baseline => "baseline",
            Cpu::Avx2 => "AVX2",
            Cpu::Avx512 => "AVX-512",
        })
    }
}
