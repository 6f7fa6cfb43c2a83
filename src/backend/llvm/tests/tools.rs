//! The outside tools that check exported kernels. The integration tests include this file too.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const GPUS: [&str; 3] = ["gfx90a", "gfx942", "gfx1100"];

/// A CPU that programs can be built for and run on.
pub struct Cpu {
    pub target: &'static str,
    compiler: &'static str,
    emulator: Option<&'static str>,
}

pub const NATIVE: Cpu = Cpu { target: std::env::consts::ARCH, compiler: "gcc", emulator: None };

pub const EMULATED: [Cpu; 6] = [
    Cpu { target: "amd64", compiler: "x86_64-linux-gnu-gcc", emulator: Some("qemu-x86_64") },
    Cpu { target: "ia32", compiler: "i686-linux-gnu-gcc", emulator: Some("qemu-i386") },
    Cpu { target: "arm", compiler: "arm-linux-gnueabihf-gcc", emulator: Some("qemu-arm") },
    Cpu { target: "aarch64", compiler: "aarch64-linux-gnu-gcc", emulator: Some("qemu-aarch64") },
    Cpu { target: "ppc", compiler: "powerpc-linux-gnu-gcc", emulator: Some("qemu-ppc") },
    Cpu { target: "sparc", compiler: "sparc64-linux-gnu-gcc", emulator: Some("qemu-sparc64") },
];

pub fn empty_folder(parent: &Path, name: &str) -> PathBuf {
    let folder = parent.join(name);
    _ = std::fs::remove_dir_all(&folder);
    std::fs::create_dir_all(&folder).unwrap();
    folder
}

/// What a command prints. It must succeed.
pub fn output(command: &mut Command) -> String {
    let ran = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(ran.status.success(), "{command:?}: {}\n{}", ran.status, String::from_utf8_lossy(&ran.stderr));
    String::from_utf8(ran.stdout).unwrap()
}

impl Cpu {
    /// Builds a C program with some assembly, runs it in `folder`, and returns what it prints.
    pub fn run(&self, folder: &Path, program: &str, assembly: &[PathBuf]) -> String {
        let (source, binary) = (folder.join("main.c"), folder.join("main"));
        std::fs::write(&source, program).unwrap();
        let flags = ["-static", "-Wall", "-Werror", "-Wno-unused-function", "-o"];
        output(Command::new(self.compiler).args(flags).args([&binary, &source]).args(assembly).arg("-lm"));
        let mut command = Command::new(self.emulator.map_or(binary.as_path(), Path::new));
        output(command.args(self.emulator.map(|_| &binary)).current_dir(folder))
    }
}

/// Compiles a GPU's module for this machine, with calls to `group_id` and `member_id` for the work-item's place.
pub fn work_items_for_this_machine(module: &Path) -> PathBuf {
    let text = std::fs::read_to_string(module).unwrap();
    let kept = text.lines().filter(|line| !line.starts_with("target triple") && !line.starts_with("attributes"));
    let mut text: String = kept.flat_map(|line| [line, "\n"]).collect();
    for (gpu, cpu) in [
        ("amdgpu_kernel ", ""),
        (" addrspace(1)", ""),
        (" #0", ""),
        ("llvm.amdgcn.workgroup.id.x", "group_id"),
        ("llvm.amdgcn.workitem.id.x", "member_id"),
    ] {
        text = text.replace(gpu, cpu);
    }
    std::fs::write(module, text).unwrap();
    output(Command::new("llc-19").arg(module));
    module.with_extension("s")
}

pub fn assemble_for_gpu(gpu: &str, assembly: &Path) {
    let options = ["-triple=amdgcn-amd-amdhsa", "-filetype=obj", &format!("-mcpu={gpu}"), "-o"];
    output(Command::new("llvm-mc-19").args(options).arg(assembly.with_extension("o")).arg(assembly));
}
