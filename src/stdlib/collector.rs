//! `collectgarbage`.

use super::support::CallExt;
use crate::heap::{Mode, Value};
use crate::runtime::{Call, Result, Returned};

/// The allocation that a step of size zero stands for, as in `lua5.4`.
const BASIC_STEP_BYTES: usize = 8 << 10;

/// `lua5.4` keeps its percentages in a byte, in steps of four.
const MOST_PERCENT: i64 = 1020;

#[derive(Clone, Copy)]
enum Request {
    Collect,
    Count,
    Step,
    Run(bool),
    IsRunning,
    SetPause,
    SetStepMultiplier,
    Switch(Mode),
}

const REQUESTS: &[(&str, Request)] = &[
    ("count", Request::Count),
    ("collect", Request::Collect),
    ("step", Request::Step),
    ("stop", Request::Run(false)),
    ("restart", Request::Run(true)),
    ("isrunning", Request::IsRunning),
    ("setpause", Request::SetPause),
    ("setstepmul", Request::SetStepMultiplier),
    ("generational", Request::Switch(Mode::Generational)),
    ("incremental", Request::Switch(Mode::Incremental)),
];

pub fn collectgarbage(call: &mut Call) -> Result<Returned> {
    let request = call.choice(1, Some(Request::Collect), REQUESTS)?;
    if call.vm.is_finalizing() {
        return Ok(Value::NIL.into());
    }
    match request {
        Request::Collect => call.vm.collect_all().map(|()| 0.into()),
        Request::Count => Ok((call.vm.heap.object_bytes() as f64 / 1024.0).into()),
        Request::IsRunning => Ok(call.vm.heap.pacing.running.into()),
        Request::Step => {
            let debt = (call.int_or(2, 0)?.max(0) as usize).saturating_mul(1024);
            Ok(call.vm.collect_slice(if debt == 0 { BASIC_STEP_BYTES } else { debt })?.into())
        }
        Request::Run(running) => {
            call.vm.heap.pacing.running = running;
            call.vm.heap.repace();
            Ok(0.into())
        }
        Request::SetPause | Request::SetStepMultiplier => {
            let percent = percentage(call, 2)?;
            let pacing = &mut call.vm.heap.pacing;
            let setting =
                if matches!(request, Request::SetPause) { &mut pacing.pause } else { &mut pacing.step_multiplier };
            Ok((std::mem::replace(setting, percent) as i64).into())
        }
        Request::Switch(mode) => switch(call, mode),
    }
}

fn percentage(call: &mut Call, n: usize) -> Result<usize> {
    Ok(call.int_or(n, 0)?.clamp(0, MOST_PERCENT) as usize / 4 * 4)
}

fn switch(call: &mut Call, mode: Mode) -> Result<Returned> {
    let percentages = [percentage(call, 2)?, percentage(call, 3)?];
    let pacing = &mut call.vm.heap.pacing;
    for (setting, percent) in [&mut pacing.pause, &mut pacing.step_multiplier].into_iter().zip(percentages) {
        if mode == Mode::Incremental && percent != 0 {
            *setting = percent;
        }
    }
    let previous = std::mem::replace(&mut pacing.mode, mode);
    if previous != mode {
        call.vm.heap.repace();
    }
    call.text(if previous == Mode::Incremental { b"incremental" } else { b"generational" })
}
