//! The sampling profiler.
//!
//! A timer's signal notes the address of the instruction that it interrupted, and nothing else. The frames are read
//! later, at a *sample point*: the end of a line in the tree, or the return from a call. An address in compiled code
//! names its own line and inlined frames, however long the code runs before it reaches one, so loops and kernels have
//! no sample points and run as they always do. Any other address belongs to whatever the point has just finished.
//!
//! The tree and compiled code have sample points only while the context is sampled.

#![expect(unsafe_code)]

mod inbox;
mod places;
#[cfg(target_os = "linux")]
mod signal;
mod summary;

use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use hashbrown::HashMap;

use super::{Frame, Levels, Result, Script, Site, StackFrame, Tier, Vm};
use crate::heap::{Marker, Traced, Value};
use inbox::Inbox;
use places::Places;
pub use places::{LoopKey, Place};
use signal::Timers;
use summary::LoopTime;

#[cfg(not(target_os = "linux"))]
mod signal {
    #[derive(Default)]
    pub struct Timers;

    impl Timers {
        pub fn cover_this_thread(&self) -> std::io::Result<()> {
            Err(std::io::Error::other("sampling needs Linux"))
        }
    }

    pub struct KeptErrno;

    impl KeptErrno {
        pub fn new() -> KeptErrno {
            KeptErrno
        }
    }

    pub fn listening<T>(_: &super::Inbox, body: impl FnOnce() -> T) -> T {
        body()
    }
}

/// In a virtual machine the timer and the signal take up to 40 microseconds, which is 2% of this.
const PERIOD: Duration = Duration::from_millis(2);
/// A sample reads this many of the newest frames, which bounds its cost in a deep recursion.
const DEEPEST: usize = 128;
/// Past this many distinct stacks, a new one keeps only its newest frame.
const MOST_STACKS: usize = 1 << 16;

/// For each origin in some compiled code, its frames from the code's own function to the one inlined deepest.
pub type Inlining = Rc<[Box<[Place]>]>;

/// What is known of one piece of machine code.
pub struct CodeMap {
    pub addresses: std::ops::Range<usize>,
    /// The offsets from which each origin applies, in order.
    pub origins: Vec<(u32, u32)>,
    pub inlining: Inlining,
    pub tier: Tier,
}

/// A context has one while it is sampled.
pub struct Listener {
    inbox: Inbox,
    timers: Timers,
}

#[derive(Default)]
struct Samples {
    places: Places,
    /// By their first addresses.
    code: BTreeMap<usize, CodeMap>,
    /// The periods spent in each stack, oldest frame first. Without a tier, the newest frame is not written in Lua.
    stacks: HashMap<(Vec<Place>, Option<Tier>), u64>,
    /// By the number of the innermost loop in progress.
    loops: HashMap<u32, LoopTime>,
}

impl Traced for Samples {
    fn trace(&self, _: &mut Marker) {}
}

/// The code that a sample point is in.
#[derive(Clone, Copy)]
pub enum Running<'a> {
    Tree,
    /// At this origin, in a call that counts for this tier.
    Compiled(&'a Inlining, u32, Tier),
}

/// The stack at a sample point.
struct Point<'a> {
    stack: Vec<Place>,
    tier: Option<Tier>,
    /// The compiled code that it is in, and how many frames are older.
    own: Option<(&'a Inlining, usize)>,
}

/// Names the work that a sample point has just finished, if that was not a script's. It may take a search.
pub type Finished<'a> = &'a dyn Fn(&Vm) -> Option<String>;

impl Samples {
    /// The stack that ends in `frames`, which come newest first.
    fn read<'vm>(&mut self, vm: &'vm Vm, frames: impl Iterator<Item = StackFrame<'vm>>) -> Vec<Place> {
        let frames: Vec<StackFrame> = frames.take(DEEPEST + 1).collect();
        let mut stack = Vec::from_iter((frames.len() > DEEPEST).then(|| self.places.named("(older frames)".into())));
        for frame in frames.iter().take(DEEPEST).rev() {
            let name = || vm.global_name(frame.function).or_else(|| Some(frame.name()?.text.into_owned()));
            stack.push(match frame.get_script() {
                Some(script) => self.places.in_script(script, frame.site()),
                None => self.places.in_native(frame.function.body.address(), stack.last().copied(), || {
                    name().unwrap_or_else(|| Vm::UNNAMED.into())
                }),
            });
        }
        // A host may start a script through such a function, as the command does.
        if stack.len() > 1 && self.places.functions[self.places[stack[0]].function].0 == Vm::UNNAMED {
            stack.remove(0);
        }
        stack
    }

    /// The stack and the tier of an address in compiled code, given the stack at a later sample point.
    fn locate(&self, address: usize, Point { stack, own, .. }: &Point) -> Option<(Vec<Place>, Tier)> {
        let code = self.code.range(..=address).next_back()?.1;
        let offset = code.addresses.contains(&address).then(|| address - code.addresses.start)?;
        let after = code.origins.partition_point(|&(start, _)| start as usize <= offset);
        let frames = &code.inlining[code.origins.get(after.saturating_sub(1))?.1 as usize];
        let function = |place: &Place| self.places[*place].function;
        // The code is the point's own, or it is still in progress further up, or it has returned to the point.
        let callers = own.filter(|own| Rc::ptr_eq(own.0, &code.inlining)).map(|own| own.1);
        let callers = callers.or_else(|| stack.iter().rposition(|place| function(place) == function(&frames[0])));
        Some(([&stack[..callers.unwrap_or(stack.len())], frames].concat(), code.tier))
    }

    fn count(&mut self, stack: Vec<Place>, tier: Option<Tier>, periods: u64, is_hooked: bool) {
        if let Some(number) = stack.iter().rev().find_map(|&place| self.places[place].in_loop) {
            self.loops.entry(number).or_default().add(periods, is_hooked);
        }
        let mut key = (stack, tier);
        if self.stacks.len() >= MOST_STACKS && !self.stacks.contains_key(&key) {
            key.0.drain(..key.0.len() - 1);
        }
        *self.stacks.entry(key).or_default() += periods;
    }
}

impl Vm {
    /// What a profile calls a native function whose name is not known.
    pub const UNNAMED: &str = "(native function)";

    #[inline(always)]
    pub fn is_sampled(&self) -> bool {
        self.listener.is_some()
    }

    /// Whether a sample point has work to do.
    #[inline(always)]
    pub fn has_samples(&self) -> bool {
        self.waiting_samples.load(Relaxed) != 0
    }

    /// Forgets any samples so far and takes more, from the next call on. The context is idle.
    pub fn start_sampling(&mut self) -> io::Result<()> {
        if !self.is_sampled() {
            let timers = Timers::default();
            timers.cover_this_thread()?;
            // SAFETY: the context never moves and owns the listener, and each call from the host ends with a drain.
            let inbox = unsafe { Inbox::new(&self.waiting_samples) };
            self.set_listener(Some(Rc::new(Listener { inbox, timers })));
        }
        let samples = self.extension::<Samples>();
        (samples.stacks, samples.loops) = Default::default();
        Ok(())
    }

    /// The context is idle.
    pub fn stop_sampling(&mut self) {
        if self.is_sampled() {
            self.set_listener(None);
            self.extension::<Samples>().code.clear();
        }
    }

    fn set_listener(&mut self, listener: Option<Rc<Listener>>) {
        self.listener = listener;
        self.context.native_limit = if self.is_sampled() { Vm::IDLE_AND_SAMPLED } else { Vm::IDLE };
        self.compiler.iter().for_each(|compiler| compiler.recompile_all());
    }

    /// [`Vm::on_entry_stack`] for a context that is sampled.
    pub fn on_sampled_entry_stack(&mut self, body: &mut dyn FnMut(&mut Vm) -> Result<()>) -> Result<()> {
        let listener = self.listener.clone().expect("the context is sampled");
        // On a thread that can have no timer, the script runs unsampled.
        _ = listener.timers.cover_this_thread();
        let result = signal::listening(&listener.inbox, || self.on_entry_stack(body));
        self.context.native_limit = Vm::IDLE_AND_SAMPLED;
        if self.has_samples() {
            // SAFETY: `Frame::NONE` is always valid.
            unsafe { self.take_samples(Frame::NONE, Running::Tree, &|_| Some("(call from the host)".into())) };
        }
        result
    }

    /// The sample point of the frame at `base`, which has just run `site` or made a call from there.
    ///
    /// # Safety
    /// That is the newest frame in memory, and its function's slot still holds its link. The site is of its function,
    /// or null in compiled code.
    pub unsafe fn sample_frame(&mut self, base: *mut Value, site: *const Site, running: Running, finished: Finished) {
        // SAFETY: the caller guarantees that this is the newest frame.
        unsafe { self.take_samples(Frame { base, site, top: base }, running, finished) };
    }

    /// The sample point of `vm.frame`.
    #[inline(always)]
    pub fn sample_running_frame(&mut self) {
        if self.has_samples() {
            // SAFETY: `self.frame` is the running thread's saved frame.
            unsafe { self.take_samples(self.frame, Running::Tree, &|_| None) };
        }
    }

    /// Runs `work`, whose time goes to a frame called `name` on top of `vm.frame`.
    #[inline]
    pub fn serving<T>(&mut self, name: &str, work: impl FnOnce(&mut Vm) -> T) -> T {
        self.sample_running_frame();
        let result = work(self);
        if self.has_samples() {
            // SAFETY: `self.frame` is the running thread's saved frame.
            unsafe { self.take_samples(self.frame, Running::Tree, &|_| Some(name.into())) };
        }
        result
    }

    /// # Safety
    /// `newest` is [`Frame::NONE`] or the newest frame of the running thread.
    #[cold]
    #[inline(never)]
    unsafe fn take_samples(&mut self, newest: Frame, running: Running, finished: Finished) {
        let Some(listener) = self.listener.clone() else { return };
        // The point may lie between a C function and the reading of its `errno`.
        let _errno = signal::KeptErrno::new();
        let (mut samples, mut point) = (std::mem::take(self.extension::<Samples>()), None);
        listener.inbox.drain(|address, periods| {
            // SAFETY: the caller guarantees that `newest` is in progress, and no Lua runs here.
            let frames = unsafe { newest.iter_levels() };
            let point = point.get_or_insert_with(|| self.describe_point(&mut samples, frames, running));
            let (stack, tier) = match samples.locate(address, point) {
                Some((stack, tier)) => (stack, Some(tier)),
                None => match finished(self) {
                    Some(name) => ([&point.stack[..], &[samples.places.named(name)]].concat(), None),
                    None => (point.stack.clone(), point.tier),
                },
            };
            if !stack.is_empty() {
                samples.count(stack, tier, periods, self.has_hooks());
            }
        });
        *self.extension() = samples;
    }

    fn describe_point<'a>(&self, samples: &mut Samples, frames: Levels, running: Running<'a>) -> Point<'a> {
        let frames = frames.chain(self.resumers().flat_map(|thread| self.iter_frames(thread)));
        let mut stack = samples.read(self, frames);
        let Running::Compiled(inlining, origin, tier) = running else {
            let is_script = stack.last().is_some_and(|&place| samples.places[place].line.is_some());
            return Point { stack, tier: is_script.then_some(Tier::Interpreter), own: None };
        };
        stack.pop();
        let own = Some((inlining, stack.len()));
        stack.extend(&inlining[origin as usize]);
        Point { stack, tier: Some(tier), own }
    }

    pub fn sampled_place(&mut self, script: &dyn Script, site: &Site) -> Place {
        self.extension::<Samples>().places.in_script(script, Some(site))
    }

    /// Has samples in this code name its origins. It replaces any code that was freed from the same addresses.
    pub fn map_code(&mut self, map: CodeMap) {
        let code = &mut self.extension::<Samples>().code;
        while let Some((&start, _)) =
            code.range(..map.addresses.end).next_back().filter(|(_, old)| old.addresses.end > map.addresses.start)
        {
            code.remove(&start);
        }
        code.insert(map.addresses.start, map);
    }
}
