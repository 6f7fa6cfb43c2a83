//! A device for tests, which interprets the emitted text.
//!
//! Its own memory has addresses that the host cannot use, and starts out as rubbish. An access that is misaligned, or
//! outside every allocation, is a fault that ends the launch. Threads take turns, last first, and advance only while
//! the host asks whether they are done, so a launch can be stopped part of the way.

#![expect(unsafe_code)]

#[deny(unsafe_code)]
mod parse;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};

use crate::platform::pages::Pages;
use hashbrown::HashMap;

use super::{Device, Failure, Placement, THREADS_PER_BLOCK};
use parse::{Action, Program, SPECIALS};

/// Instructions in one turn of a thread, and turns between two looks by the host.
const TURN: usize = 2000;
const TURNS: usize = 256;

/// No host address has this bit.
const DEVICE_MEMORY: u64 = 1 << 62;

/// A step of a launch that a test wants to go wrong.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Sabotage {
    Load,
    Allocate,
    Upload,
    Launch,
    /// A fault once some threads have ended.
    Run,
    Download,
}

/// What a test can set and see.
#[derive(Default)]
pub struct Log {
    pub sabotage: Option<Sabotage>,
    /// Called whenever a launch has advanced without ending.
    pub while_running: Option<Box<dyn Fn() + Send>>,
    pub texts: Vec<String>,
    pub launches: usize,
    pub uploaded: u64,
    pub downloaded: u64,
    pub faults: Vec<String>,
}

struct Thread {
    program: Arc<Program>,
    /// What its slots start with, until it first runs.
    slots: Vec<u64>,
    line: usize,
}

#[derive(Default)]
pub struct Machine {
    pub log: Log,
    pub memory: BTreeMap<u64, Pages>,
    modules: HashMap<u64, HashMap<String, Arc<Program>>>,
    threads: VecDeque<Thread>,
}

/// Clones are the same device.
#[derive(Clone, Default)]
pub struct Simulator(Arc<Mutex<Machine>>);

impl Simulator {
    pub fn machine(&self) -> MutexGuard<'_, Machine> {
        self.0.lock().unwrap()
    }

    fn attempt(&self, step: Sabotage) -> Result<MutexGuard<'_, Machine>, Failure> {
        let machine = self.machine();
        match machine.log.sabotage == Some(step) {
            true if step == Sabotage::Allocate => Err(Failure::OutOfMemory),
            true => Err(Failure::Other(format!("{step:?} was sabotaged"))),
            false => Ok(machine),
        }
    }
}

impl Machine {
    fn fault(&mut self, problem: String) -> Failure {
        self.threads.clear();
        self.log.faults.push(problem.clone());
        Failure::Other(problem)
    }

    fn bytes(&mut self, address: u64, size: u64) -> Result<&mut [u8], String> {
        let allocation = self.memory.range_mut(..=address).next_back();
        let bytes =
            allocation.and_then(|(start, bytes)| bytes.get_mut((address - start) as usize..)?.get_mut(..size as usize));
        bytes.ok_or_else(|| format!("{size} bytes at {address:#x} are out of range"))
    }

    fn access(&mut self, slots: &[u64], (base, offset): (usize, i64), bits: u32) -> Result<&mut [u8], String> {
        let (address, size) = (slots[base].wrapping_add_signed(offset), u64::from(bits / 8));
        if address % size != 0 {
            return Err(format!("{size} bytes at {address:#x} are misaligned"));
        }
        self.bytes(address, size)
    }

    /// Returns whether the thread has ended.
    fn take_turn(&mut self, Thread { program, slots, line }: &mut Thread) -> Result<bool, String> {
        let word = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        slots.extend_from_slice(&program.slots[slots.len()..]);
        for _ in 0..TURN {
            let current = program.lines.get(*line).ok_or("a thread ran off the end")?;
            *line += 1;
            if current.guard.is_some_and(|(predicate, wanted)| (slots[predicate] == 1) != wanted) {
                continue;
            }
            match current.action {
                Action::Compute { to, ref function, sources: [a, b, c] } => {
                    slots[to] = function(slots[a], slots[b], slots[c])
                }
                Action::Load { ty, to, from } => slots[to] = ty.extend(word(self.access(slots, from, ty.bits)?)),
                Action::Store { ty, to, from } => {
                    self.access(slots, to, ty.bits)?
                        .copy_from_slice(&slots[from].to_le_bytes()[..ty.bits as usize / 8]);
                }
                Action::Minimum { word: address, value } => {
                    let bytes = self.access(slots, address, 64)?;
                    bytes.copy_from_slice(&word(bytes).min(slots[value]).to_le_bytes());
                }
                Action::Branch(target) => *line = target,
                Action::Return => return Ok(true),
            }
        }
        Ok(false)
    }
}

// SAFETY: an allocation is host memory that stays valid until it is freed, and each access is checked against those.
unsafe impl Device for Simulator {
    fn name(&self) -> String {
        "a simulator".into()
    }

    fn load(&self, text: &str) -> Result<u64, Failure> {
        let mut machine = self.attempt(Sabotage::Load)?;
        let entries = parse::module(text).map_err(|problem| machine.fault(problem))?;
        machine.log.texts.push(text.into());
        let module = machine.log.texts.len() as u64;
        machine.modules.insert(module, entries.into_iter().map(|(name, entry)| (name, Arc::new(entry))).collect());
        Ok(module)
    }

    unsafe fn unload(&self, module: u64) {
        self.machine().modules.remove(&module);
    }

    fn allocate(&self, bytes: u64, placement: Placement) -> Result<u64, Failure> {
        let mut machine = self.attempt(Sabotage::Allocate)?;
        if bytes == 0 {
            return Err(machine.fault("an empty allocation".into()));
        }
        let mut pages = Pages::map(bytes as usize).map_err(|_| Failure::OutOfMemory)?;
        pages.fill(0xCD);
        let address = pages.as_mut_ptr().expose_provenance() as u64;
        // The shift leaves a gap after each allocation.
        let address = if placement == Placement::Managed { address } else { address << 4 | DEVICE_MEMORY };
        machine.memory.insert(address, pages);
        Ok(address)
    }

    unsafe fn free(&self, address: u64) {
        let mut machine = self.machine();
        if machine.memory.remove(&address).is_none() {
            machine.fault(format!("{address:#x} was freed but not allocated"));
        }
    }

    unsafe fn upload(&self, to: u64, from: *const u8, bytes: u64) -> Result<(), Failure> {
        let mut machine = self.attempt(Sabotage::Upload)?;
        machine.log.uploaded += bytes;
        // SAFETY: the caller's promise, and `to` has just been checked.
        let copied = machine.bytes(to, bytes).map(|to| unsafe { to.as_mut_ptr().copy_from(from, to.len()) });
        copied.map_err(|problem| machine.fault(problem))
    }

    unsafe fn download(&self, to: &mut [u8], from: u64) -> Result<(), Failure> {
        let mut machine = self.attempt(Sabotage::Download)?;
        machine.log.downloaded += to.len() as u64;
        let copied = machine.bytes(from, to.len() as u64).map(|from| to.copy_from_slice(from));
        copied.map_err(|problem| machine.fault(problem))
    }

    fn prefetch(&self, address: u64, bytes: u64) {
        let mut machine = self.machine();
        if let Err(problem) = machine.bytes(address, bytes) {
            machine.fault(problem);
        }
    }

    unsafe fn launch(&self, module: u64, entry: &str, blocks: u32, arguments: &mut [u64]) -> Result<(), Failure> {
        let mut machine = self.attempt(Sabotage::Launch)?;
        let program = machine.modules[&module][entry].clone();
        if blocks == 0 || arguments.len() != program.parameters.len() || !machine.threads.is_empty() {
            return Err(machine.fault("an invalid launch".into()));
        }
        machine.log.launches += 1;
        for number in (0..blocks * THREADS_PER_BLOCK).rev() {
            let specials: [u32; SPECIALS.len()] =
                [number % THREADS_PER_BLOCK, number / THREADS_PER_BLOCK, THREADS_PER_BLOCK, blocks];
            let parameters = program.parameters.iter().zip(&*arguments).map(|(ty, &bits)| ty.truncate(bits));
            let slots = specials.into_iter().map(u64::from).chain(parameters).collect();
            machine.threads.push_back(Thread { program: program.clone(), slots, line: 0 });
        }
        Ok(())
    }

    fn is_done(&self) -> Result<bool, Failure> {
        let mut machine = self.machine();
        for _ in 0..TURNS {
            let Some(mut thread) = machine.threads.pop_front() else { return Ok(true) };
            if !machine.take_turn(&mut thread).map_err(|problem| machine.fault(problem))? {
                machine.threads.push_back(thread);
            }
        }
        if machine.log.sabotage == Some(Sabotage::Run) {
            machine.threads.clear();
            return Err(Failure::Other("Run was sabotaged".into()));
        }
        machine.log.while_running.iter().for_each(|observer| observer());
        Ok(false)
    }

    unsafe fn signal(&self, address: u64) -> Result<(), Failure> {
        // SAFETY: the source is eight bytes.
        unsafe { self.upload(address, [0; 8].as_ptr(), 8) }
    }
}
