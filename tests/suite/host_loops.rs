//! Loops over the host's containers: generated programs agree in every tier, and ordinary ones compile completely.
//! `PROPTEST_CASES` says how many programs are generated.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use trufa::{Context, Engine, Foreign, Result, Stress, Tier, Value};

#[derive(Foreign, Clone, Copy, Debug, PartialEq)]
struct Point {
    pub x: f32,
    pub y: f32,
}

#[trufa::methods]
impl Point {
    #[trufa(operator = "add")]
    fn add_point(self, other: Point) -> Point {
        Point { x: self.x + other.x, y: self.y + other.y }
    }

    fn get_sum(&self) -> f32 {
        self.x + self.y
    }

    fn add_in_place(&mut self, other: &Point) {
        *self = self.add_point(*other);
    }
}

#[derive(Foreign, Clone, Copy, Debug, PartialEq)]
struct Range {
    pub first: i64,
    pub last: i64,
    pub step: i16,
    pub width: i16,
    pub weight: f32,
}

#[trufa::methods]
impl Range {
    fn get_sizes(&self) -> Sizes {
        Sizes { step: self.step, width: self.width, depth: 40_000 }
    }

    fn reverse(self) -> Range {
        Range { first: self.last, last: self.first, step: -self.step, ..self }
    }
}

/// It has six bytes.
#[derive(Foreign, Clone, Copy)]
struct Sizes {
    pub step: i16,
    pub width: i16,
    pub depth: u16,
}

#[trufa::methods]
impl Sizes {
    fn swap(self) -> Sizes {
        Sizes { step: self.width, width: self.step, ..self }
    }
}

#[derive(Foreign, Clone, Copy, Debug, PartialEq)]
enum Team {
    Red,
    Green,
    Blue,
}

#[derive(Foreign, Clone, Copy, Debug)]
enum Order {
    Wait,
    Walk { goal: Point, ticks: u16 },
    Guard { ticks: u16 },
}

#[derive(Foreign, Clone, Debug)]
enum Tree {
    Leaf { value: i64 },
    Label { text: String },
    Pair { left: Box<Tree>, right: Box<Tree> },
}

#[derive(Foreign, Clone, Debug)]
struct Unit {
    pub name: String,
    pub health: i32,
    pub position: Point,
    pub range: Range,
    pub team: Team,
    pub order: Order,
    pub ammo: Option<u32>,
    pub goal: Option<Point>,
    pub tree: Option<Box<Tree>>,
    pub items: Vec<i64>,
    pub stats: BTreeMap<String, i64>,
}

#[trufa::methods]
impl Unit {
    #[trufa(getter)]
    fn item_count(&self) -> usize {
        self.items.len()
    }

    fn find_item(&self, index: usize) -> Option<i64> {
        self.items.get(index).copied()
    }

    fn has_name(&self, name: &str) -> bool {
        self.name == name
    }

    fn replace_team(&mut self, team: Team) -> Team {
        std::mem::replace(&mut self.team, team)
    }

    /// Moves or frees everything that the unit owns.
    fn recreate(&mut self, seed: u32) {
        *self = create_unit(seed);
    }

    fn spend_ammo(&mut self, amount: u32) -> std::result::Result<u32, String> {
        let remaining = self.ammo.and_then(|ammo| ammo.checked_sub(amount)).ok_or("too little ammunition")?;
        Ok(*self.ammo.insert(remaining))
    }

    fn check_health(&self, rejected: i32) {
        assert!(self.health != rejected, "the health is {rejected}");
    }
}

#[derive(Foreign, Clone, Debug)]
struct Army {
    pub units: Vec<Unit>,
    pub reserves: BTreeMap<u32, Unit>,
    pub queue: VecDeque<i64>,
}

#[trufa::methods]
impl Army {
    fn reallocate(&mut self) {
        *self = self.clone();
    }

    fn truncate(&mut self, unit_count: usize) {
        self.units.truncate(unit_count);
        self.units.shrink_to_fit();
        self.reserves.pop_first();
    }

    fn get_unit(&mut self, index: usize) -> Option<&mut Unit> {
        self.units.get_mut(index)
    }

    /// No argument is the key, so the result is pinned.
    fn get_last_reserve(&mut self) -> Option<&mut Unit> {
        self.reserves.values_mut().next_back()
    }

    fn get_items(&self, index: usize) -> Option<&Vec<i64>> {
        self.units.get(index).map(|unit| &unit.items)
    }

    fn get_first_units(&self) -> &[Unit] {
        &self.units[..self.units.len().min(3)]
    }

    fn refill(&mut self) {
        self.units.extend((self.units.len() as u32..UNIT_COUNT).map(create_unit));
        self.reserves.extend((0..4).map(|key| (key, create_unit(key))));
    }
}

const UNIT_COUNT: u32 = 24;
const ROUND_COUNT: u32 = 30;

fn create_tree(seed: u32) -> Tree {
    match seed % 4 {
        0 => Tree::Leaf { value: seed.into() },
        1 => Tree::Label { text: format!("label {seed}") },
        _ => Tree::Pair { left: Box::new(create_tree(seed / 2)), right: Box::new(create_tree(seed / 3)) },
    }
}

fn create_unit(seed: u32) -> Unit {
    let (point, index) = (Point { x: seed as f32, y: 0.5 }, seed as usize);
    Unit {
        name: ["", "orc", "speed", "a name of over sixteen bytes", "orb"][index % 5].into(),
        health: seed as i32,
        position: point,
        range: Range { first: 1, last: seed.into(), step: -2, width: 3, weight: 0.25 },
        team: [Team::Red, Team::Green, Team::Blue][index % 3],
        order: [Order::Wait, Order::Walk { goal: point, ticks: 7 }, Order::Guard { ticks: 9 }][index / 2 % 3],
        ammo: (seed % 4 != 1).then_some(seed),
        goal: (seed % 5 != 2).then_some(point),
        tree: (seed % 7 != 3).then(|| Box::new(create_tree(seed))),
        items: (0..=i64::from(seed % 4)).collect(),
        stats: [("speed".into(), seed.into()), ("orc".into(), 2)].into_iter().take(1 + index % 2).collect(),
    }
}

fn create_army() -> Army {
    let mut army = Army { units: Vec::new(), reserves: BTreeMap::new(), queue: (0..5).collect() };
    army.refill();
    army
}

/// Statements on the unit `u` at index `i`. Each adds what it reads to `sum`. The other locals were read before them.
const STATEMENTS: &[&str] = &[
    "sum = sum + u.health + army.units[i].position.x",
    "u.health = (u.health + sum // 1) % 100",
    "sum = sum + position.x + #items",
    "position.y = position.y + 1",
    "u.position = u.position + position",
    "u.position = { x = i, y = 2 }",
    "u.position.x, u.position.y = u.position.y, u.position.x",
    "sum = sum + (position + position):get_sum()",
    "position:add_in_place(army.units[round % 3].position)",
    "u.range = u.range:reverse() sum = sum + u.range.first + u.range.step",
    "if position == army.units[0].position then sum = sum + 1 end",
    "if u == army.units[1] then sum = sum + 1 end",
    "if name == 'orc' then sum = sum + 1 elseif u.name == 'a name of over sixteen bytes' then sum = sum + 2 end",
    "if name == '' or u.name == army.units[1].name then sum = sum + #name end",
    "kept.name = name sum = sum + #(u.name .. name)",
    "u.name = round % 2 == 0 and 'orb' or 'speed'",
    "if u:has_name('orc') then sum = sum + 3 end",
    "if u.team == 'Green' then u.team = 'Blue' else u.team = army.units[0].team end",
    "sum = sum + #u:replace_team('Green')",
    "if order.variant == 'Walk' then sum = sum + order.goal.x + order.ticks end",
    "if order.variant ~= 'Wait' then order.ticks = i end",
    "u.order = { variant = 'Walk', goal = position, ticks = round }",
    "u.order = { variant = 'Guard', ticks = i }",
    "u.order = 'Wait'",
    "sum = sum + (u.ammo or 5)",
    "u.ammo = i",
    "u.ammo = nil",
    "if goal then sum = sum + goal.x goal.y = i end",
    "u.goal = position",
    "u.goal = nil",
    "if tree then sum = sum + sum_tree(tree) end",
    "local node = u.tree while node and node.variant == 'Pair' do node, sum = node.left, sum + 1 end",
    "for _, item in ipairs(items) do sum = sum + item end",
    "items[#items - 1] = i",
    "sum = sum + u.item_count + (u:find_item(2) or 7)",
    "sum = sum + u.stats.speed + (u.stats[name] or 1)",
    "u.stats.speed = i u.stats[name] = round",
    "if reserve then sum = sum + reserve.health + #reserve.items end",
    "sum = sum + army.queue[i % 5] army.queue[round % 5] = i",
    "if kept.unit then sum = sum + kept.unit.health end kept.unit = u",
    "if kept.position then sum = sum + kept.position.x end kept.position = position",
    "army.units[0], army.units[i] = army.units[i], army.units[0]",
    "table.insert(items, 0, i) table.remove(items)",
    "items[#items] = i table.insert(u.items, #items)",
    "u.position, army.units[0].position = army.units[0].position, u.position",
    "local copy = position + position u.position, copy.x = copy, 0",
    "u.goal = army.units[0].goal",
    "sum = sum + (name:byte(1) or 0) + name:len()",
    "if tree and tree.variant == 'Label' then tree.text = name end",
    "u.ammo = 28 sum = sum + u:spend_ammo(round)",
    "local ok, result = pcall(u.spend_ammo, u, 1) sum = sum + (ok and result or #tostring(result))",
    "kept.unit = u army:reallocate() u.health = u.health + #items + position.x // 1",
    "if not pcall(function() position:add_in_place({ x = 1, y = 2 }) end) then sum = sum + 1 end",
    "army:get_unit(i).health = round",
    "local other = army:get_unit(i + 2) if other then other.goal = position sum = sum + other.item_count end",
    "army:get_unit(i * round // 20).ammo = 3",
    "local a, b = army:get_unit(0), army:get_unit(i) b:recreate(i) sum = sum + a.health + #b.items",
    "local last = army:get_last_reserve() last:recreate(i) sum = sum + last.item_count + #last.name",
    "local last = army:get_last_reserve() if i == round then army:get_items(0) end sum = sum + last.health",
    "local last = army:get_last_reserve() local list = last.items list[#list] = 1 kept.unit = last",
    "local list = army:get_items(i) u:recreate(round) sum = sum + #list + list[0]",
    "for _, first in ipairs(army:get_first_units()) do sum = sum + first.health end",
    "if i == round then army:get_first_units()[0].health = 1 end",
    "local p = position + position if i % 2 == 0 then p.y = p.x + round end u.goal = p sum = sum + p.y",
    "local pair = u.range:get_sizes() pair.width = -i sum = sum + pair.step + pair.width kept.pair = pair",
    "sum = sum + u.range:get_sizes():swap().step + (kept.pair and kept.pair.depth or 0)",
    "u:recreate(i + round)",
    "army.units[0]:recreate(round)",
    "army:reallocate()",
    "army:truncate(i + round % 3)",
    "army:truncate(0) army:refill()",
    "collectgarbage()",
];

const LOOP_HEADERS: &[&str] = &[
    "for i, u in ipairs(army.units) do",
    "for i = 0, #army.units - 1 do local u = army.units[i]",
    "local units = army.units for i = 0, #units - 1 do local u = units[i]",
];

/// Each statement runs in one of every `period` iterations.
fn write_program(header: &str, statements: &[(&str, u32)]) -> String {
    let write_statement = |&(statement, period): &(&str, u32)| match period {
        1 => format!("do {statement} end\n"),
        _ => format!("if (i + round * 7) % {period} == 0 then {statement} end\n"),
    };
    let body: String = statements.iter().map(write_statement).collect();
    format!(
        "local kept = {{}}
        local function sum_tree(node)
          if node.variant == 'Pair' then return sum_tree(node.left) + sum_tree(node.right) end
          return node.variant == 'Leaf' and node.value or #node.text
        end
        return function(army, round)
          local sum = 0
          {header}
            local name, position, order, goal, tree = u.name, u.position, u.order, u.goal, u.tree
            local items, reserve = u.items, army.reserves[i % 6]
            {body}
          end
          return sum
        end"
    )
}

/// The result of each round, and then the army.
fn run_program(engine: &Engine, program: &str) -> Result<Vec<String>> {
    let (mut cx, mut army, mut transcript) = (engine.context().build(), create_army(), Vec::new());
    let step: Value = cx.eval("program.lua", program)?;
    for round in 0..ROUND_COUNT {
        army.refill();
        let result = cx.call::<f64>(&step, (&mut army, round));
        transcript.push(format!("{:?}", result.map_err(|error| (error.kind(), error.message().into_owned()))));
    }
    transcript.push(format!("{army:?}"));
    Ok(transcript)
}

fn create_engine(gc: bool, deopt: bool) -> Engine {
    Engine::builder().tier(Tier::Vector).stress(Stress { gc, compile: true, deopt }).build()
}

#[test]
fn generated_programs_agree_in_every_tier() {
    let interpreter = Engine::builder().tier(Tier::Interpreter).build();
    let engines = [create_engine(false, false), create_engine(false, true), create_engine(true, false)];
    let mut config = Config { failure_persistence: None, max_shrink_iters: 60, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (60, RngSeed::Fixed(1));
    }
    let statement = (prop::sample::select(STATEMENTS), prop::sample::select(&[1, 1, 3, 41][..]));
    let programs = (0..engines.len(), prop::sample::select(LOOP_HEADERS), prop::collection::vec(statement, 1..7));
    let outcome = TestRunner::new(config).run(&programs, |(engine, header, statements)| {
        let program = write_program(header, &statements);
        let (expected, actual) = (run_program(&interpreter, &program)?, run_program(&engines[engine], &program)?);
        prop_assert_eq!(expected.iter().zip(&actual).find(|(expected, actual)| expected != actual), None);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

#[test]
fn each_statement_agrees_when_compiled() -> Result<()> {
    let (interpreter, compiler) = (Engine::builder().tier(Tier::Interpreter).build(), create_engine(false, false));
    for (index, &statement) in STATEMENTS.iter().enumerate() {
        let program = write_program(LOOP_HEADERS[index % LOOP_HEADERS.len()], &[(statement, 1)]);
        let expected = run_program(&interpreter, &program)?;
        assert!(!expected[0].contains("UnknownIdentifier"), "{statement}: {}", expected[0]);
        assert_eq!(run_program(&compiler, &program)?, expected, "{statement}");
    }
    Ok(())
}

/// Compiles a function of the army that has `body`, and returns it with its context.
fn compile_function(body: &str, army: &mut Army) -> Result<(Context, Value)> {
    let mut cx = create_engine(false, false).context().build();
    let function: Value = cx.eval("loop.lua", format!("return function(army, argument) {body} end"))?;
    (0..ROUND_COUNT).try_for_each(|_| cx.call::<()>(&function, (&mut *army, -1)))?;
    Ok((cx, function))
}

#[test]
fn compiled_reads_and_calls_allocate_nothing() -> Result<()> {
    let body = "local sum = 0
        for _, u in ipairs(army.units) do
          if u.name == 'orc' and u.team == 'Green' then sum = sum + u.stats.speed end
          if u.goal then sum = sum + u.goal.x end
          if u.order.variant == 'Guard' then u.order = { variant = 'Guard', ticks = 1 } end
          u.position = u.position + u.position
          local health = army:get_first_units()[0].health + army:get_items(2)[0]
          army:get_unit(1).health = health
          sum = sum + u.items[0] + u.item_count + #u:replace_team('Green')
        end";
    let mut army = create_army();
    let (mut cx, function) = compile_function(body, &mut army)?;
    cx.eval::<()>("stop.lua", "collectgarbage('stop')")?;
    let mut measure_growth = |army: &mut Army| -> Result<usize> {
        let before = cx.used_memory();
        cx.call::<()>(&function, army)?;
        Ok(cx.used_memory() - before)
    };
    let small_growth = measure_growth(&mut army)?;
    army.units.extend((0..10_000).map(create_unit));
    assert!(measure_growth(&mut army)? <= small_growth + 1024);
    Ok(())
}

#[test]
fn a_view_that_is_often_stale_causes_no_repeated_deoptimization() -> Result<()> {
    let body = "for _, u in ipairs(army.units) do kept = u army:reallocate() u.health = u.health + 1 end";
    let mut army = create_army();
    let (mut cx, _) = compile_function(body, &mut army)?;
    assert_eq!(army.units[3].health, 3 + ROUND_COUNT as i32);
    let explanation = cx.explain().to_string();
    assert!(!explanation.contains(" times"), "{explanation}");
    Ok(())
}

#[test]
#[cfg(all(feature = "jit", target_arch = "x86_64"))]
fn overlapping_reads_of_options_compile() -> Result<()> {
    let write_read = |n| format!("local v{} = u.ammo if v{n} then sum = sum + 1 end\n", n + 1);
    let reads: String = (0..20).map(write_read).collect();
    let body = format!("local sum = 0 for _, u in ipairs(army.units) do local v0 = u.ammo {reads} end");
    let explanation = compile_function(&body, &mut create_army())?.0.explain();
    assert!(explanation.loops[0].tier != Tier::Interpreter, "{explanation}");
    Ok(())
}

#[test]
fn the_failure_of_a_direct_call_is_reported_by_that_call_alone() -> Result<()> {
    let mut cx = create_engine(false, false).context().build();
    let interrupter = cx.interrupter();
    let check = cx.function(move |n: i64| {
        if n < 0 {
            interrupter.interrupt();
        }
        if n < 0 { Err("negative") } else { Ok(n) }
    })?;
    let source = "return function(check, last) local n for i = 500, last, -1 do n = check(i) end return n end";
    let run: Value = cx.eval("check.lua", source)?;
    assert_eq!(cx.call::<i64>(&run, (&check, 1))?, 1);
    assert!(cx.call::<i64>(&run, (&check, -1)).is_err());
    // The interrupt may still be pending.
    _ = cx.eval::<()>("empty.lua", "");
    assert_eq!(cx.call::<i64>(&check, 7)?, 7);
    Ok(())
}

#[test]
fn a_panic_in_a_direct_call_reaches_the_host() -> Result<()> {
    let mut army = create_army();
    let body = "for _, u in ipairs(army.units) do u:check_health(argument) u.ammo = argument + 1 end";
    let (mut cx, function) = compile_function(body, &mut army)?;
    let call = std::panic::AssertUnwindSafe(|| cx.call::<()>(&function, (&mut army, 5)));
    let panic = std::panic::catch_unwind(call).expect_err("the method panics");
    assert_eq!(panic.downcast_ref::<String>().map(String::as_str), Some("the health is 5"));
    assert_eq!([army.units[4].ammo, army.units[5].ammo], [Some(6), Some(0)]);
    cx.call::<()>(&function, (&mut army, 99))?;
    assert_eq!(army.units[23].ammo, Some(100));
    Ok(())
}

#[test]
#[cfg(all(feature = "jit", target_arch = "x86_64"))]
fn explain_names_the_host_method_or_member() -> Result<()> {
    let cases = [
        ("army.units[i]:check_health(argument)", "it calls the host's 'Unit:check_health()'"),
        ("army.units[i].health = army.units[i].item_count", "it calls the host's 'Unit.item_count'"),
        ("army.units[i].health = army.units[i].stats.speed", ".speed' calls the host"),
    ];
    for (statement, expected) in cases {
        let (mut cx, _) =
            compile_function(&format!("for i = 0, #army.units - 1 do {statement} end"), &mut create_army())?;
        let explanation = cx.explain().to_string();
        assert!(explanation.contains(expected), "{statement}: {explanation}");
    }
    Ok(())
}
