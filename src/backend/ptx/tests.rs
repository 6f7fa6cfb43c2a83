//! Memory operations of each kind, and the simulator's own faults. Whole kernels are tested through the launcher.

#![expect(unsafe_code)]

use std::io::Write;
use std::process::{Command, Stdio};

use super::instruction::{Address, Instruction, Register};
use super::simulator::Simulator;
use super::*;
use crate::ir::MemoryKind::{self, *};
use crate::ir::kernel::random::KINDS;
use crate::ir::kernel::{Access, KernelBuilder};

/// The simulator, or the real device if `TRUFA_TEST_GPU` is set.
pub fn open(simulator: &Simulator) -> Result<Box<dyn Device>, Failure> {
    if std::env::var_os("TRUFA_TEST_GPU").is_some() { cuda::open() } else { Ok(Box::new(simulator.clone())) }
}

/// Has NVIDIA's assembler, which `PTXAS` may name, accept a module.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code, reason = "the launcher's tests use it"))]
pub fn assemble(text: &str) {
    let mut ptxas = Command::new(std::env::var_os("PTXAS").unwrap_or("ptxas".into()));
    ptxas.args(["-arch=sm_90", "--warning-as-error", "-o", "/dev/null", "-"]);
    let mut child = ptxas.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().expect("ptxas is installed");
    child.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}\n{text}", String::from_utf8_lossy(&output.stderr));
}

const BYTES: usize = 32;
const UNTOUCHED: u8 = 0xEE;

/// Runs `body` with a pointer to memory that starts with `input`, and returns that memory.
fn run_on(
    device: &dyn Device,
    input: &[u8],
    argument: u64,
    body: impl FnOnce(&mut Entry, Register),
) -> Result<[u8; BYTES], Failure> {
    let mut run = Entry::new("run");
    let pointer = run.parameter(Parameter::Scratch);
    body(&mut run, pointer);
    run.emit(None, Instruction::Return);
    let mut memory = [UNTOUCHED; BYTES];
    memory[..input.len()].copy_from_slice(input);
    let address = device.allocate(BYTES as u64, Placement::Device)?;
    let arguments = &mut [address, argument][..run.parameters.len()];
    let module = device.load(&Module { run, commit: None }.to_string())?;
    // SAFETY: only the simulator is given a body that strays, and it checks.
    unsafe {
        device.upload(address, memory.as_ptr(), BYTES as u64)?;
        device.launch(module, "run", 1, arguments)?;
    }
    while !device.is_done()? {}
    // SAFETY: the allocation has the size of `memory`.
    unsafe { device.download(&mut memory, address) }.map(|()| memory)
}

fn run(input: &[u8], argument: u64, body: impl FnOnce(&mut Entry, Register)) -> [u8; BYTES] {
    run_on(&*open(&Simulator::default()).unwrap(), input, argument, body).unwrap()
}

/// Passes `argument` as one kind, and stores it through the pointer as another.
fn pass(argument: u64, passed: MemoryKind, stored: MemoryKind) -> u64 {
    let memory = run(&[], argument, |a, pointer| {
        let value = a.parameter_of(Parameter::Argument(0), passed);
        a.store(None, stored, Address::at(pointer), value);
    });
    u64::from_le_bytes(memory[..8].try_into().unwrap())
}

fn member(kind: MemoryKind, offset: i32) -> Access {
    Access { kind, address: KernelBuilder::default().iteration(), offset }
}

#[test]
fn a_16_bit_store_writes_both_bytes() {
    let memory = run(&[0x34, 0x92], 0, |a, base| {
        let value = a.load(None, I16, Address::at(base));
        a.store(None, I16, Address::Global { base, offset: 4 }, value);
    });
    assert_eq!(memory[3..7], [UNTOUCHED, 0x34, 0x92, UNTOUCHED]);
}

#[test]
fn a_16_bit_result_is_stored_whole_through_its_pointer() {
    assert_eq!(pass(-300i64 as u64, I64, I16), 0xEEEE_EEEE_EEEE_FED4);
}

#[test]
fn an_unsigned_16_bit_value_can_be_stored() {
    assert_eq!(pass(0xFFFE, I64, U16), 0xEEEE_EEEE_EEEE_FFFE);
}

#[test]
fn an_unsigned_16_bit_parameter_is_not_sign_extended() {
    assert_eq!(pass(0xFFFE, U16, I64), 0xFFFE);
    assert_eq!(pass(0xFFFE, I16, I64) as i64, -2);
}

#[test]
fn a_pointer_is_loaded_with_all_64_bits() {
    let memory = run(&[], 0, |a, base| {
        a.store(None, I64, Address::at(base), base);
        let loaded = a.load(None, I64, Address::at(base));
        let mark = a.copy(loaded.class, 7);
        a.store(None, U8, Address::Global { base: loaded, offset: 8 }, mark);
    });
    assert_ne!(memory[4..8], [0; 4]);
    assert_eq!(memory[8], 7);
}

#[test]
fn every_kind_moves_at_every_alignment() {
    let device = open(&Simulator::default()).unwrap();
    let bytes = [0x81, 0x92, 0xA3, 0xB4, 0xC5, 0xD6, 0xE7, 0xC0];
    let single = f64::from(f32::from_bits(0xB4A3_9281)).to_bits() as i64;
    let whole = i64::from_le_bytes(bytes);
    let loaded = [-0x7F, 0x81, -0x6D7F, 0x9281, -0x4B5C_6D7F, 0xB4A3_9281, whole, single, whole];
    for (kind, loaded) in KINDS.into_iter().zip(loaded) {
        for (offset, step) in (0..8).flat_map(|offset| [(offset, 8), (offset, 2)]) {
            let input = [&[UNTOUCHED; 8][..offset], &bytes].concat();
            let memory = run_on(&*device, &input, 0, |a, base| {
                let (alignment, offset) = (Alignment::new(0, step), offset as i32);
                let value = a.load_member(None, member(kind, offset), base, alignment);
                let (bits, at) = (a.bits(value), 16 + offset % (9 - kind.size() as i32));
                a.store_member(None, member(kind, at), base, alignment, value);
                a.store(None, I64, Address::Global { base, offset: 24 }, bits);
            });
            let (memory, size, mut expected) = (memory.unwrap(), kind.size() as usize, [UNTOUCHED; 8]);
            expected[offset % (9 - size)..][..size].copy_from_slice(&bytes[..size]);
            assert_eq!(memory[16..], [expected, loaded.to_le_bytes()].concat(), "{kind:?} at {offset}");
        }
    }
}

#[test]
fn the_simulator_faults_as_a_device_would() {
    for (offset, problem) in [(2, "misaligned"), (BYTES as i64, "out of range"), (-4, "out of range")] {
        let loaded =
            run_on(&Simulator::default(), &[], 0, |a, base| _ = a.load(None, U32, Address::Global { base, offset }));
        let stored =
            run_on(&Simulator::default(), &[], 0, |a, base| a.store(None, U32, Address::Global { base, offset }, base));
        for outcome in [loaded, stored] {
            assert!(outcome.unwrap_err().to_string().contains(problem), "{offset}");
        }
    }
}

#[test]
fn the_simulator_refuses_a_product_that_may_be_fused() {
    let module = |name| {
        let body = format!(".reg .f64 %fd<1>;\n{name} %fd0, %fd0, %fd0;\nret;");
        Simulator::default().load(&format!(".address_size 64\n.visible .entry run(.param .u64 a)\n{{\n{body}\n}}"))
    };
    assert!(module("mul.rn.f64").is_ok());
    assert!(module("mul.f64").is_err());
}
