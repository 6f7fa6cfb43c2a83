//! How long after its deadline each kind of endless work gives control back.

use std::time::{Duration, Instant};

use trufa::{Engine, ErrorKind, Tier, Value};

const ROUNDS: u64 = 20;

/// Each returns the function to stop.
const WORK: [(&str, Tier, &str); 7] = [
    ("the interpreter", Tier::Interpreter, "return function() while true do end end"),
    ("a compiled loop", Tier::Scalar, "return function() local h = 1 while h ~= 0 do h = h * 3 end end"),
    ("allocation", Tier::Scalar, "return function() local t = {} for i = 1, 1e18 do t[i % 100000] = { i } end end"),
    ("a kernel", Tier::Vector, "return function() local n = 0 for i = 1, 1 << 60 do n = n + (i * i & 5) end end"),
    (
        "a kernel's inner loop",
        Tier::Vector,
        "local a = require('ffi').new('double[64]')
         return function() for n = 1, 60 do for i = 0, 63 do
           local x = 0.0 for _ = 1, 1 << n do x = x * 0.5 + i end a[i] = x
         end end end",
    ),
    ("a pattern", Tier::Vector, "return function() ('a'):rep(5000):find(('a*'):rep(9) .. 'b') end"),
    (
        "sorting",
        Tier::Vector,
        "local t = {} for i = 1, 5e6 do t[i] = math.random() end
         return function() while true do table.sort(t) end end",
    ),
];

fn main() -> trufa::Result<()> {
    for (name, tier, source) in WORK {
        let mut cx = Engine::builder().tier(tier).build().context().build();
        let work: Value = cx.eval("work.lua", source)?;
        let overruns = (0..ROUNDS).map(|round| {
            let (allowed, start) = (Duration::from_millis(20 + 3 * round), Instant::now());
            let stopped = cx.with_timeout(allowed, |cx| cx.call::<()>(&work, ()));
            assert_eq!(stopped.map_err(|error| error.kind()), Err(ErrorKind::Timeout), "{name}");
            start.elapsed() - allowed
        });
        println!("{name}: at most {:.1?}", overruns.max().unwrap_or_default());
    }
    Ok(())
}
