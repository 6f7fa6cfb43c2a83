//! Checks AVX-512 code with tools that share nothing with the encoder, and need no such processor: the Bochs emulator
//! runs it, and GNU objdump decodes it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use iced_x86::{BlockEncoder, Decoder, InstructionBlock};

use super::*;

/// The layout of a slot of the disk, and the address of its memory, as in `boot.s`.
const SLOT: usize = 0x20000;
const WORKSPACE: usize = MEMORY_BYTES;
const HEADER: usize = 0x16000;
const IMAGE: usize = 0x17000;
const BASE: u64 = 0x28_0000;

/// Bochs wants a whole number of cylinders, of 16 heads and 63 sectors.
const CYLINDER: usize = 16 * 63 * 512;

const MACHINE: &str = "
cpu: model=corei7_skylake_x, reset_on_triple_fault=0, ips=1000000
memory: guest=16, host=16
romimage: file=/usr/share/bochs/BIOS-bochs-legacy
vgaromimage: file=/usr/share/vgabios/vgabios.bin
display_library: term
ata0-master: type=disk, path=disk, mode=flat
boot: disk
clock: sync=none
speaker: enabled=0
sound: driver=dummy
log: log
panic: action=fatal
";

fn folder(name: &str) -> PathBuf {
    let folder = std::env::temp_dir().join(format!("trufa-{name}-{}", std::process::id()));
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Runs a command line that has no quotes.
fn run(folder: &Path, line: &str) -> std::process::Output {
    let words: Vec<&str> = line.split(' ').collect();
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).env("TERM", "xterm").stdin(Stdio::null());
    command.output().unwrap_or_else(|error| panic!("{} is needed: {error}", words[0]))
}

fn put(slot: &mut [u8], offset: usize, words: &[u64]) {
    slot[offset..].chunks_mut(8).zip(words).for_each(|(bytes, word)| bytes.copy_from_slice(&word.to_le_bytes()));
}

/// Bochs 2.7 scales the short displacement of some EVEX instructions wrongly (`vpextrw` by 16 for 2), so it is given
/// long ones. The test with objdump checks the short ones.
fn with_long_displacements(image: &Image) -> Vec<u8> {
    let (pool, code) = image.bytes.split_at(image.entry);
    let mut instructions: Vec<_> = Decoder::with_ip(64, code, image.entry as u64, 0).into_iter().collect();
    for instruction in instructions.iter_mut().filter(|instruction| instruction.memory_displ_size() == 1) {
        instruction.set_memory_displ_size(8);
    }
    let encoded = BlockEncoder::encode(64, InstructionBlock::new(&instructions, image.entry as u64), 0).unwrap();
    [pool, &encoded.code_buffer].concat()
}

#[test]
#[ignore = "needs Bochs and GNU binutils"]
fn random_kernels_match_the_evaluator_on_emulated_avx512() {
    let folder = folder("bochs");
    fs::write(folder.join("boot.s"), include_str!("boot.s")).unwrap();
    for line in ["as boot.s -o boot.o", "ld boot.o -Ttext 0x7c00 --oformat binary -o disk"] {
        assert!(run(&folder, line).status.success(), "{line}");
    }
    let mut disk = fs::read(folder.join("disk")).unwrap();
    disk.resize(SLOT, 0);

    let mut cases = Vec::new();
    for seed in seeds() {
        let case = Case::new(seed, BASE);
        let program = compile(&case, seed, Isa::Avx512);
        let (image, bytes) = (&program.image, with_long_displacements(&program.image));
        if image.workspace > HEADER - WORKSPACE || bytes.len() > SLOT - IMAGE {
            continue;
        }
        let (mut slot, mut words) = (case.memory.clone(), vec![0; (HEADER - WORKSPACE) / 8]);
        slot.resize(SLOT, 0);
        program.prepare(&case.kernel, &case.state, 0..ITERATIONS, &mut words);
        put(&mut slot, WORKSPACE, &words);
        put(&mut slot, HEADER, &[&[image.entry as u64], &case.arguments[..]].concat());
        slot[IMAGE..][..bytes.len()].copy_from_slice(&bytes);
        disk.extend(slot);
        cases.push((seed, case, program));
    }
    assert!(cases.len() > seeds().count() * 9 / 10, "too many kernels do not fit a slot");
    disk.resize((disk.len() + SLOT).next_multiple_of(CYLINDER), 0);
    fs::write(folder.join("disk"), disk).unwrap();
    fs::write(folder.join("machine"), MACHINE).unwrap();
    // Debian builds it with the debugger, which waits for a command.
    fs::write(folder.join("commands"), "continue\nquit\n").unwrap();
    run(&folder, "timeout -s KILL 900 bochs -q -f machine -rc commands");

    let disk = fs::read(folder.join("disk")).unwrap();
    for ((seed, case, program), slot) in cases.iter().zip(disk.chunks(SLOT).skip(1)) {
        // A kernel that faulted, or never ran, seems to have failed at once.
        let words: Vec<u64> = slot[WORKSPACE..HEADER].as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let mut state = case.state.clone();
        let reached = program.collect(&case.kernel, &mut state, &words);
        check(case, *seed, program, BASE, reached, &state, &slot[..MEMORY_BYTES]);
    }
    fs::remove_dir_all(folder).unwrap();
}

/// The address, the mnemonic, the registers and the displacement in a line of a listing. The rest is spelt too
/// differently.
fn essentials(line: &str) -> Vec<String> {
    let line = line.split([';', '#']).next().unwrap_or_default().replace("{evex}", "").replace("movabs", "mov");
    let mut words = line.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|word| !word.is_empty());
    let head: Vec<&str> = words.by_ref().take(2).collect();
    let is_register = |word: &&str| {
        word.len() <= 5 && word.starts_with(['r', 'e', 'x', 'y', 'z', 'k']) && !["rel", "rip"].contains(word)
    };
    let address =
        line.split(['[', ']']).nth(1).filter(|address| address.starts_with('r') && !address.starts_with("rip"));
    let displacement = address.and_then(|address| Some(address[address.find(['+', '-'])?..].replace("0x", "")));
    let mut parts: Vec<String> = head.into_iter().chain(words.filter(is_register)).map(String::from).collect();
    if parts[1] == "imul" {
        parts.dedup();
    }
    parts.extend(displacement.filter(|it| it != "+0"));
    parts
}

#[test]
#[ignore = "needs GNU binutils"]
fn objdump_reads_the_same_instructions() {
    let folder = folder("objdump");
    for (seed, isa) in seeds().take(200).flat_map(|seed| [(seed, Isa::Avx2), (seed, Isa::Avx512)]) {
        let program = compile(&Case::new(seed, BASE), seed, isa);
        fs::write(folder.join("image"), &program.image.bytes).unwrap();
        let options =
            format!("-D -b binary -m i386:x86-64 -M intel --no-show-raw-insn --start-address={}", program.image.entry);
        let output = String::from_utf8(run(&folder, &format!("objdump {options} image")).stdout).unwrap();
        let theirs: Vec<_> = output.lines().filter(|line| line.contains(":\t")).map(essentials).collect();
        let ours: Vec<_> = program.disassemble(&[]).lines().map(essentials).collect();
        assert_eq!(theirs.len(), ours.len(), "seed {seed}");
        theirs.iter().zip(&ours).for_each(|(theirs, ours)| assert_eq!(theirs, ours, "seed {seed}"));
    }
    fs::remove_dir_all(folder).unwrap();
}
