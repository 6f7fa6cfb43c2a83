//! The systems of `examples/world` in Trufa's interpreter, beside the same script on mlua with accessors.
//!
//! `cargo bench --manifest-path benches/peers/Cargo.toml --bench world`

mod accessors;
#[path = "../../../../examples/world/timing.rs"]
mod timing;
#[path = "../../../../examples/world/world.rs"]
mod world;

use std::cell::RefCell;
use std::rc::Rc;

use accessors::WorldRef;
use mlua::{Function, Lua, Table};
use timing::Comparison;
use trufa::{Engine, Tier, Value};
use world::{ENTITY_COUNT, compute_checksum, create_world};

const SYSTEMS: &str = include_str!("../../../../examples/world/systems.lua");

/// The script indexes the host's sequences from 0, so `ipairs` must start there. The step function stays Lua 5.4's own.
const ZERO_BASED_IPAIRS: &str = "local step = ipairs {} function ipairs(list) return step, list, -1 end";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut cx = Engine::builder().tier(Tier::Interpreter).build().context().build();
    let systems: Value = cx.eval("systems.lua", SYSTEMS)?;
    let lua = Lua::new();
    lua.load(ZERO_BASED_IPAIRS).exec()?;
    let mlua_systems: Table = lua.load(SYSTEMS).eval()?;

    let mut comparison = Comparison::start("entity", ENTITY_COUNT as usize, "mlua");
    for name in cx.member_names(&systems)? {
        let (system, mlua_system): (Value, Function) = (cx.get_member(&systems, &*name)?, mlua_systems.get(&*name)?);
        let (mut trufa_world, mlua_world) = (create_world(), Rc::new(RefCell::new(create_world())));
        let userdata = lua.create_userdata(WorldRef(mlua_world.clone()))?;
        comparison.measure_workload(
            &name,
            || cx.call::<Option<u64>>(&system, (&mut trufa_world,)),
            || mlua_system.call(&userdata).expect("the system runs on mlua"),
        )?;
        assert_eq!(compute_checksum(&trufa_world), compute_checksum(&mlua_world.borrow()), "{name}");
    }
    let (mean, worst) = comparison.print_summary();
    println!("Trufa's speedup over mlua: geometric mean {:.1}x, worst {:.1}x", 1.0 / mean, 1.0 / worst);
    Ok(())
}
