//! Loads, compiles, invalidates and drops scripts on several threads, for `TRUFA_SOAK_SECONDS`.
//!
//! The kernel kills the process if it ever asks for a page that is writable and executable at once.

#![expect(unsafe_code)]

use std::time::{Duration, Instant};

use trufa::{Context, Cpu, Engine, Result, Tier, Value};

use crate::process::{Footprint, alone_with, is_alone, mappings, refuse_pages, run_alone};

const WORKERS: usize = 3;
/// The process is measured after each, while it is idle.
/// The first phase lasts for this many scripts on each thread, so that a slow machine is as warm as a fast one.
const WARM_SCRIPTS: usize = 64;
const PHASES: u32 = 10;

/// `@` stands for a number that is new each time, so that no two chunks are alike. `shared` outlives them all.
const SCRIPT: &str = "
    local ffi = require 'ffi'
    shared = shared or { twice = function(x) return 2 * x end }
    local module = { step = function(x) return x + @ end }
    local function total(count)
      local sum = 0
      for i = 1, count do sum = sum + module.step(shared.twice(i)) end
      return sum
    end
    local function fill(numbers)
      for i = 0, #numbers - 1 do numbers[i] = (i * 0.5 + @) * 2 end
    end
    local suspended = coroutine.wrap(function()
      for i = 1, math.huge do if i % 2000 == 0 then coroutine.yield(module.step(i)) end end
    end)
    return function(numbers, step)
      if step then module.step = function(x) return x + step end end
      step = step or @
      assert(total(2000) == 2000 * (2001 + step) and (suspended() - step) % 2000 == 0)
      fill(numbers)
      local callback = ffi.cast('int (*)(int)', function(x) return x + 1 end)
      assert(callback(1) == 2)
      callback:free()
    end";

#[derive(Clone, Copy, Debug, Default)]
struct Tally {
    scripts: usize,
    contexts: usize,
    engines: usize,
    compiled_loops: usize,
    kernels: usize,
    invalidations: usize,
}

struct Worker {
    lasting: Context,
    /// Enough for a loop to be shared between threads.
    numbers: Vec<f64>,
    tally: Tally,
}

fn context(engine: &Engine) -> Context {
    // SAFETY: the script calls only its own callback.
    unsafe { engine.context().memory_limit(32 << 20).allow_native_access() }.build()
}

fn engine() -> Engine {
    Engine::builder().threads(2).build()
}

/// Unless it `waits` for the compiler's thread, the script may be dropped while that is at work on it.
fn run_script(cx: &mut Context, numbers: &mut [f64], serial: usize, waits: bool) -> Result<()> {
    let chunk = cx.load("soak.lua", SCRIPT.replace('@', &serial.to_string()))?;
    let round: Value = cx.call(&chunk, ())?;
    for (step, count) in [(None, 2000), (None, 2000), (Some(1), 2000), (Some(2), numbers.len())] {
        let count = if waits && serial.is_multiple_of(8) { count } else { 2000 };
        cx.with_timeout(Duration::from_secs(600), |cx| cx.call::<()>(&round, (&mut numbers[..count], step)))?;
        assert_eq!(numbers[count - 1], (count - 1 + 2 * serial) as f64);
        if waits {
            cx.explain();
        }
    }
    Ok(())
}

impl Worker {
    fn work(&mut self, shared: &Engine, until: Instant) -> Result<()> {
        loop {
            let serial = self.tally.scripts / 2;
            run_script(&mut self.lasting, &mut self.numbers, serial, serial % 3 != 2)?;
            let has_own_engine = serial.is_multiple_of(4);
            let mut brief = context(&if has_own_engine { engine() } else { shared.clone() });
            run_script(&mut brief, &mut self.numbers, serial, serial.is_multiple_of(2))?;
            if serial.is_multiple_of(2) {
                let explanation = brief.explain();
                let loops_in = |tier| explanation.loops.iter().filter(|hot| hot.tier == tier).count();
                self.tally.compiled_loops += loops_in(Tier::Scalar);
                self.tally.kernels += loops_in(Tier::Vector);
                self.tally.invalidations += explanation.deoptimizations.len();
            }
            self.tally.engines += usize::from(has_own_engine);
            self.tally.contexts += 1;
            self.tally.scripts += 2;
            if Instant::now() >= until && self.tally.scripts >= WARM_SCRIPTS {
                return self.lasting.collect_garbage();
            }
        }
    }
}

fn forbid_writable_code() {
    refuse_pages(libc::PROT_WRITE | libc::PROT_EXEC, libc::SECCOMP_RET_KILL_PROCESS);
}

/// A shared mapping of code could have a writable twin, which the filter would not see.
fn assert_code_is_private_and_read_only() {
    for mapping in mappings().lines() {
        let permissions = mapping.split(' ').nth(1).unwrap();
        assert!(!permissions.contains('x') || permissions.ends_with("-xp"), "{mapping}");
    }
}

/// The threads of an engine end a moment after it is dropped.
fn idle_footprint(most_threads: usize) -> Footprint {
    let patience = Instant::now() + Duration::from_secs(30);
    while Footprint::now().threads > most_threads && Instant::now() < patience {
        std::thread::sleep(Duration::from_millis(10));
    }
    // SAFETY: it only gives the allocator's free pages back to the system.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
    Footprint::now()
}

#[test]
#[ignore = "it takes seconds, and needs Linux's /proc and seccomp"]
fn memory_mappings_and_threads_stay_flat() {
    if !is_alone("soak::memory_mappings_and_threads_stay_flat") {
        return;
    }
    forbid_writable_code();
    let seconds = std::env::var("TRUFA_SOAK_SECONDS").map_or(4, |seconds| seconds.parse().unwrap());
    // That of deadlines, and the shared engine's: one for its compiler and one for its loops.
    let most_threads = Footprint::now().threads + 3;
    let shared = engine();
    let mut workers = [(); WORKERS].map(|()| Worker {
        lasting: context(&shared),
        numbers: vec![1.0; 1 << 20],
        tally: Tally::default(),
    });
    let mut footprints = Vec::new();
    for _ in 0..PHASES {
        let (until, shared) = (Instant::now() + Duration::from_secs(seconds) / PHASES, &shared);
        std::thread::scope(|threads| {
            let busy = workers.each_mut().map(|worker| threads.spawn(move || worker.work(shared, until).unwrap()));
            while !busy.iter().all(|thread| thread.is_finished()) {
                assert_code_is_private_and_read_only();
                std::thread::sleep(Duration::from_millis(100));
            }
        });
        let footprint = idle_footprint(most_threads);
        println!("{footprint:?}, {} bytes in a lasting context", workers[0].lasting.used_memory());
        assert!(footprint.threads <= most_threads);
        footprints.push(footprint);
    }
    for Worker { tally, .. } in &workers {
        println!("{tally:?}");
        assert!(tally.compiled_loops > 0 && tally.invalidations > 0);
        assert!(tally.kernels > 0 || shared.cpu() < Cpu::Avx2);
    }
    // The allocator's free space comes and goes, so the lowest late figure is set against the highest early one.
    let (early, late) = (&footprints[..footprints.len() / 2], &footprints[footprints.len() - 3..]);
    let growth = |of: fn(&Footprint) -> usize| {
        late.iter().map(of).min().unwrap().saturating_sub(early.iter().map(of).max().unwrap())
    };
    assert!(growth(|it| it.resident) <= 4 << 20 && growth(|it| it.mappings) <= 16);
}

#[test]
#[ignore = "it needs Linux's seccomp"]
fn the_filter_kills_a_process_that_asks_for_writable_code() {
    let Some(request) = alone_with() else {
        for (request, code) in [("apart", Some(0)), ("mmap", None), ("mprotect", None)] {
            assert_eq!(run_alone("soak::the_filter_kills_a_process_that_asks_for_writable_code", request).code, code);
        }
        return;
    };
    forbid_writable_code();
    let also = |call: &str, permission| if request == call { permission } else { 0 };
    // SAFETY: the first call only keeps a core from being dumped, and the others change a new page that nothing uses.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0_u64);
        let (permissions, flags) =
            (libc::PROT_WRITE | also("mmap", libc::PROT_EXEC), libc::MAP_PRIVATE | libc::MAP_ANON);
        let page = libc::mmap(std::ptr::null_mut(), 4096, permissions, flags, -1, 0);
        assert_eq!(libc::mprotect(page, 4096, libc::PROT_EXEC | also("mprotect", libc::PROT_WRITE)), 0);
    }
}
