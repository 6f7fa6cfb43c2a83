//! Trufa's side of each row, and what a peer needs to do the same.

#![expect(unsafe_code)]

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput};
use trufa::{Context, Foreign, Member, Value};

#[derive(Foreign, Clone, Copy, Default)]
pub struct Vec3 {
    pub x: f64,
    pub y: f64,
    pub z: f64,
}

#[derive(Foreign, Clone, Copy, Default)]
pub struct Particle {
    pub pos: Vec3,
    pub vel: Vec3,
    pub mass: f64,
}

pub const PARTICLES: u64 = 10_000;
pub const HOT_CALLS: u64 = 10_000;

pub const TABLE: &str = "return { name = 'a', health = 80, speed = 1.5, armor = 3 }";
pub const ADD: &str = "return function(a, b) return a + b end";
pub const HOT_LOOP: &str = "return function(f, n) local sum = 0.0 for i = 1, n do sum = f(sum, 0.5) end return sum end";

const MOVE: &str = "
    local function move(p, dt)
      p.pos.x = p.pos.x + p.vel.x * dt
      p.pos.y = p.pos.y + p.vel.y * dt
      p.pos.z = p.pos.z + p.vel.z * dt
    end
    return move, function(particles, dt) for i = 0, #particles - 1 do move(particles[i], dt) end end";

/// The process's CPU time, which other programs disturb less than the wall clock's.
fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: this only fills `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Times `step`, which does `elements` operations, as one entry of a row.
pub fn time<T>(criterion: &mut Criterion, row: &str, who: &str, elements: u64, mut step: impl FnMut() -> T) {
    criterion.benchmark_group(row).throughput(Throughput::Elements(elements)).bench_function(who, |bencher| {
        bencher.iter_custom(|iterations| {
            let start = cpu_time();
            (0..iterations).for_each(|_| drop(black_box(step())));
            cpu_time() - start
        })
    });
}

pub fn particle() -> Particle {
    Particle { pos: Vec3::default(), vel: Vec3 { x: 1.0, y: 2.0, z: 3.0 }, mass: 1.0 }
}

fn members(c: &mut Criterion, cx: &mut Context) {
    const SPEED: Member = Member::new("speed");
    const MASS: Member = Member::new("mass");
    let table: Value = cx.eval("table", TABLE).unwrap();
    time(c, "get_prepared", "trufa", 1, || cx.get_member::<f64>(black_box(&table), SPEED).unwrap());
    time(c, "get_str", "trufa", 1, || cx.get_member::<f64>(black_box(&table), black_box("speed")).unwrap());
    let wrapped = cx.wrap(particle()).unwrap();
    time(c, "get_wrapped", "trufa", 1, || cx.get_member::<f64>(black_box(&wrapped), MASS).unwrap());
    time(c, "set_wrapped", "trufa", 1, || cx.set_member(black_box(&wrapped), MASS, black_box(2.0)).unwrap());
}

fn calls(c: &mut Criterion, cx: &mut Context) {
    let add: Value = cx.eval("add", ADD).unwrap();
    time(c, "call_script", "trufa", 1, || cx.call::<f64>(&add, black_box((1.5, 2.5))).unwrap());
    let (hot, add) = (cx.eval("hot", HOT_LOOP).unwrap(), cx.function(|a: f64, b: f64| a + b).unwrap());
    time(c, "call_host", "trufa", HOT_CALLS, || cx.call::<f64>(&hot, (&add, HOT_CALLS)).unwrap());
}

fn loans(c: &mut Criterion, cx: &mut Context) {
    let (move_one, move_all): (Value, Value) = cx.eval("move", MOVE).unwrap();
    let mut particles = vec![particle(); PARTICLES as usize];
    time(c, "lend_one", "trufa", 1, || cx.call::<()>(&move_one, (&mut particles[0], 0.01)).unwrap());
    time(c, "lend_slice", "trufa", PARTICLES, || cx.call::<()>(&move_all, (&mut particles[..], 0.01)).unwrap());
    time(c, "lend_slice", "rust", PARTICLES, || {
        let dt = black_box(0.01);
        for Particle { pos, vel, .. } in black_box(&mut particles) {
            *pos = Vec3 { x: pos.x + vel.x * dt, y: pos.y + vel.y * dt, z: pos.z + vel.z * dt };
        }
    });
}

pub fn all(c: &mut Criterion) {
    let cx = &mut Context::new();
    members(c, cx);
    calls(c, cx);
    loans(c, cx);
    time(c, "new_context", "trufa", 1, Context::new);
}
