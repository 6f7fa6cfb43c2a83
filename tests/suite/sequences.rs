//! Random sequences of host calls, checked against a model. `PROPTEST_CASES` says how many.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use trufa::ErrorKind::{self, *};
use trufa::{Context, Engine, Foreign, Result, Scope, Stress, Tier, Value};

const SCRIPT: &str = "
    local script = {}
    function script.get(owner, key) return owner[key] end
    function script.set(owner, key, value) owner[key] = value end
    function script.sum(view) local sum = 0 for i = 0, #view - 1 do sum = sum + view[i] end return sum end
    function script.hog() local list while true do list = { list, ('x'):rep(20000) } end end
    function script:raise(bag, by, meanwhile)
      local items = bag.items
      for i = 0, #items - 1 do items[i] = items[i] + by end
      meanwhile()
      return items
    end
    return script";

#[derive(Foreign, Clone, Debug)]
struct Bag {
    pub level: i8,
    pub items: Vec<i64>,
    /// Its count tells whether the bag has been dropped.
    #[trufa(skip)]
    _token: Arc<()>,
}

#[trufa::methods]
impl Bag {
    /// Moves the items, whatever room they had.
    fn push(&mut self, item: i64) {
        self.items = [&self.items[..], &[item]].concat();
    }

    fn total(&self) -> i64 {
        self.items.iter().sum()
    }
}

/// A key or a value, as the model has it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Datum {
    Nil,
    Int(i64),
    Text(String),
    Table(usize),
}

/// How a table is reached.
#[derive(Clone, Copy, Debug)]
enum Way {
    /// By `get_member` or `get_element` and their like, where the key allows it.
    Specific,
    Entry,
    Script,
}

/// Each `usize` picks one of the things of the kind that the step needs.
#[derive(Clone, Debug)]
enum Step {
    NewTable,
    Set(usize, Datum, Datum, Way),
    Get(usize, Datum, Way),
    Append(usize, u8),
    Iterate(usize),
    Wrap(Vec<i64>),
    SetLevel(usize, i64),
    Push(usize, i64),
    Replace(usize, Vec<i64>),
    View(usize),
    Read(usize, i64),
    Write(usize, i64, i64),
    /// Lends a bag to a script, which keeps a view. The flag has the host collect in the middle of that.
    Lend(Vec<i64>, i64, bool),
    Stranger(usize),
    DropTable(usize),
    DropBag(usize),
    DropView(usize),
    Collect,
    RunOutOfMemory,
    Interrupt(usize),
    PassDeadline(usize),
}

fn key() -> impl Strategy<Value = Datum> {
    prop_oneof![
        3 => (-1..6_i64).prop_map(Datum::Int),
        3 => (0..6_usize).prop_map(|n| Datum::Text(["a", "b", "x", "name", "longer than fifteen bytes", ""][n].into())),
        1 => (0..2_usize).prop_map(|n| Datum::Text("long".repeat(11 + 1100 * n))),
        1 => (0..4_usize).prop_map(Datum::Table),
    ]
}

fn step() -> impl Strategy<Value = Step> {
    let (pick, number, index) = (|| 0..8_usize, || -200..200_i64, || -1..6_i64);
    let way = || prop::sample::select(&[Way::Specific, Way::Entry, Way::Script][..]);
    let items = || prop::collection::vec(number(), 0..20);
    let value = prop_oneof![1 => Just(Datum::Nil), 3 => key()];
    prop_oneof![
        2 => Just(Step::NewTable),
        12 => (pick(), key(), value, way()).prop_map(|(at, key, value, way)| Step::Set(at, key, value, way)),
        10 => (pick(), key(), way()).prop_map(|(at, key, way)| Step::Get(at, key, way)),
        1 => (pick(), 0..50_u8).prop_map(|(at, count)| Step::Append(at, count)),
        2 => pick().prop_map(Step::Iterate),
        2 => items().prop_map(Step::Wrap),
        2 => (pick(), number()).prop_map(|(at, level)| Step::SetLevel(at, level)),
        2 => (pick(), number()).prop_map(|(at, item)| Step::Push(at, item)),
        1 => (pick(), items()).prop_map(|(at, items)| Step::Replace(at, items)),
        4 => pick().prop_map(Step::View),
        5 => (pick(), index()).prop_map(|(at, index)| Step::Read(at, index)),
        4 => (pick(), index(), number()).prop_map(|(at, index, item)| Step::Write(at, index, item)),
        2 => (items(), number(), any::<bool>()).prop_map(|(items, by, collects)| Step::Lend(items, by, collects)),
        1 => pick().prop_map(Step::Stranger),
        1 => pick().prop_map(Step::DropTable),
        1 => pick().prop_map(Step::DropBag),
        2 => pick().prop_map(Step::DropView),
        2 => Just(Step::Collect),
        1 => Just(Step::RunOutOfMemory),
        1 => pick().prop_map(Step::Interrupt),
        1 => pick().prop_map(Step::PassDeadline),
    ]
}

/// A view of a bag's items.
struct View {
    value: Value,
    /// None for one that was lent.
    bag: Option<usize>,
}

/// A context, the host's handles into it, and what should be behind them.
struct World {
    cx: Context,
    script: Value,
    /// Every table that was ever made. Its metatable holds its index here.
    tables: Vec<BTreeMap<Datum, Datum>>,
    table_handles: Vec<(usize, Value)>,
    /// Every bag that was ever made. Each shares its token with the context's copy.
    bags: Vec<Bag>,
    bag_handles: Vec<(usize, Value)>,
    views: Vec<View>,
}

fn kind<T>(result: Result<T>) -> Result<T, ErrorKind> {
    result.map_err(|error| error.kind())
}

fn pick<T: Clone>(all: &[T], at: usize) -> Option<T> {
    all.get(at.checked_rem(all.len())?).cloned()
}

impl World {
    fn new(engine: &Engine) -> Result<World> {
        let mut cx = engine.context().build();
        let script = cx.eval("script.lua", SCRIPT)?;
        let (tables, table_handles, bags, bag_handles, views) = Default::default();
        let mut world = World { cx, script, tables, table_handles, bags, bag_handles, views };
        world.take(Step::NewTable).map(|()| world)
    }

    fn function(&mut self, name: &str) -> Result<Value> {
        self.cx.get_member(&self.script, name)
    }

    fn table(&self, at: usize) -> (usize, Value) {
        pick(&self.table_handles, at).expect("the last table is never dropped")
    }

    /// The datum with any table picked from those that the host holds, and its value.
    fn resolve(&mut self, datum: Datum) -> Result<(Datum, Value)> {
        let value = match &datum {
            Datum::Nil => Value::NIL,
            Datum::Int(int) => self.cx.value(*int)?,
            Datum::Text(text) => self.cx.value(text.clone())?,
            &Datum::Table(at) => return Ok((Datum::Table(self.table(at).0), self.table(at).1)),
        };
        Ok((datum, value))
    }

    fn datum(cx: &mut Scope, value: &Value) -> Result<Datum> {
        Ok(match value.type_name() {
            "nil" => Datum::Nil,
            "number" => Datum::Int(cx.convert(value)?),
            "string" => Datum::Text(cx.convert(value)?),
            _ => cx.metatable(value).and_then(|metatable| cx.get_member(&metatable, "index")).map(Datum::Table)?,
        })
    }

    fn set(&mut self, at: usize, key: Datum, value: Datum, way: Way) -> Result<()> {
        let ((index, table), (key, real_key), (value, real)) =
            (self.table(at), self.resolve(key)?, self.resolve(value)?);
        match (way, &key) {
            (Way::Specific, Datum::Text(name)) if real.is_nil() => self.cx.remove_member(&table, name)?,
            (Way::Specific, Datum::Text(name)) => self.cx.set_member(&table, name, real)?,
            (Way::Specific, &Datum::Int(position)) => self.cx.set_element(&table, position, real)?,
            (Way::Script, _) => self.function("set").and_then(|set| self.cx.call(&set, (table, real_key, real)))?,
            _ => self.cx.set_entry(&table, real_key, real)?,
        }
        match value {
            Datum::Nil => self.tables[index].remove(&key),
            value => self.tables[index].insert(key, value),
        };
        Ok(())
    }

    fn get(&mut self, at: usize, key: Datum, way: Way) -> Result<()> {
        let ((index, table), (key, real_key)) = (self.table(at), self.resolve(key)?);
        let expected = self.tables[index].get(&key).cloned().unwrap_or(Datum::Nil);
        let found: Value = match (way, &key) {
            (Way::Specific, Datum::Text(name)) => {
                assert_eq!(self.cx.has_member(&table, name)?, expected != Datum::Nil);
                self.cx.get_member(&table, name)?
            }
            (Way::Specific, &Datum::Int(position)) => self.cx.get_element(&table, position)?,
            (Way::Script, _) => self.function("get").and_then(|get| self.cx.call(&get, (table, real_key)))?,
            _ => self.cx.get_entry(&table, real_key)?,
        };
        assert_eq!(World::datum(&mut self.cx, &found)?, expected);
        // It may be one that only this table has kept alive.
        if let Datum::Table(index) = expected {
            self.table_handles.push((index, found));
        }
        Ok(())
    }

    fn iterate(&mut self, at: usize) -> Result<()> {
        let ((index, table), mut entries) = (self.table(at), Vec::new());
        self.cx.for_each_entry(&table, |cx, key: Value, value: Value| {
            entries.push((World::datum(cx, &key)?, World::datum(cx, &value)?));
            Ok(())
        })?;
        entries.sort();
        assert_eq!(entries, Vec::from_iter(self.tables[index].clone()));
        let (end, has) = (self.cx.element_indices(&table)?.end, |at| self.tables[index].contains_key(&Datum::Int(at)));
        assert!((end == 1 || has(end - 1)) && !has(end), "{end} does not follow a border");
        Ok(())
    }

    fn take_with_bag(&mut self, at: usize, step: Step) -> Result<()> {
        let Some((index, bag)) = pick(&self.bag_handles, at) else { return Ok(()) };
        let (cx, model) = (&mut self.cx, &mut self.bags[index]);
        match step {
            Step::SetLevel(_, level) => {
                let fitting = i8::try_from(level).map_err(|_| UnsupportedType);
                assert_eq!(kind(cx.set_member(&bag, "level", level)), fitting.map(|level| model.level = level));
                assert_eq!(kind(cx.remove_member(&bag, "level")), Err(UnsupportedMessage));
                assert_eq!(kind(cx.get_member::<Value>(&bag, "lever")).err(), Some(UnknownIdentifier));
            }
            Step::Push(_, item) => cx.invoke_member(&bag, "push", item).map(|()| model.items.push(item))?,
            Step::Replace(_, items) => cx.set_member(&bag, "items", items.clone()).map(|()| model.items = items)?,
            _ => self.views.push(View { value: cx.get_member(&bag, "items")?, bag: Some(index) }),
        }
        assert_eq!(cx.get_member::<i8>(&bag, "level")?, model.level);
        assert_eq!(cx.invoke_member::<i64>(&bag, "total", ())?, model.items.iter().sum::<i64>());
        assert_eq!(cx.borrow::<Bag>(&bag)?.items, model.items);
        Ok(())
    }

    /// Stores any `item` through a view, and then reads through it.
    fn use_view(&mut self, at: usize, position: i64, item: Option<i64>) -> Result<()> {
        let Some(at) = at.checked_rem(self.views.len()) else { return Ok(()) };
        let (sum, View { value, bag }) = (self.function("sum")?, &self.views[self.views.len() - 1 - at]);
        let mut items = bag.map(|bag| &mut self.bags[bag].items).ok_or(Expired);
        // A store at the length appends.
        if let (Ok(items), Some(item)) = (&mut items, item)
            && items.len() as i64 == position
        {
            items.push(item);
        }
        let slot = items.as_mut().map_err(|kind| *kind);
        let mut slot = slot.and_then(|items| items.get_mut(position as usize).ok_or(InvalidIndex));
        if let Some(item) = item {
            let stored = slot.as_mut().map(|slot| **slot = item).map_err(|kind| *kind);
            assert_eq!(kind(self.cx.set_element(value, position, item)), stored);
        }
        assert_eq!(kind(self.cx.get_element::<i64>(value, position)), slot.copied());
        assert_eq!(kind(self.cx.call::<i64>(&sum, value)), items.map(|items| items.iter().sum()));
        Ok(())
    }

    fn lend(&mut self, items: Vec<i64>, by: i64, collects: bool) -> Result<()> {
        let meanwhile = self.cx.function(move |cx: &mut Scope| if collects { cx.collect_garbage() } else { Ok(()) })?;
        let raised: Vec<i64> = items.iter().map(|item| item + by).collect();
        let mut bag = Bag { level: 0, items, _token: Arc::default() };
        let value = self.cx.lend(&mut bag, |cx, lent| {
            let view: Value = cx.invoke_member(&self.script, "raise", (lent, by, meanwhile))?;
            assert_eq!(cx.convert::<Vec<i64>>(&view)?, raised);
            Ok(view)
        })?;
        assert_eq!(bag.items, raised);
        self.views.push(View { value, bag: None });
        Ok(())
    }

    /// A value of another context is refused in every position, while that lives and after.
    fn meet_stranger(&mut self, at: usize) -> Result<()> {
        let (mut other, (_, table), get) = (Context::new(), self.table(at), self.function("get")?);
        let stranger = other.table()?;
        assert_eq!(kind(other.set_member(&table, "a", 1)), Err(UnsupportedType));
        let _other = at.is_multiple_of(2).then_some(other);
        assert_eq!(kind(self.cx.set_member(&table, "a", &stranger)), Err(UnsupportedType));
        assert_eq!(kind(self.cx.set_entry(&table, &stranger, 1)), Err(UnsupportedType));
        assert_eq!(kind(self.cx.get_member::<Value>(&stranger, "a")).err(), Some(UnsupportedType));
        assert_eq!(kind(self.cx.call::<()>(&get, (&stranger, 1))), Err(UnsupportedType));
        self.iterate(at)
    }

    /// A bag lives while a handle or a view reaches it, and no longer.
    fn collect(&mut self) -> Result<()> {
        self.cx.collect_garbage()?;
        let viewed = self.views.iter().filter_map(|view| view.bag);
        let held: BTreeSet<usize> = self.bag_handles.iter().map(|handle| handle.0).chain(viewed).collect();
        let alive = (0..self.bags.len()).filter(|&index| Arc::strong_count(&self.bags[index]._token) > 1).collect();
        assert_eq!(held, alive);
        Ok(())
    }

    /// A call that is stopped before it starts stores nothing, and the host can still look into the context.
    fn stop(&mut self, at: usize, by: ErrorKind) -> Result<()> {
        let (set, (_, table)) = (self.function("set")?, self.table(at));
        match by {
            Interrupted => self.cx.interrupter().interrupt(),
            _ => self.cx.set_deadline(Some(Instant::now())),
        }
        assert_eq!(kind(self.cx.call::<()>(&set, (table, "a", 99))), Err(by));
        self.get(at, Datum::Text("a".into()), Way::Specific)?;
        self.cx.set_deadline(None);
        Ok(())
    }

    fn take(&mut self, step: Step) -> Result<()> {
        fn drop_one<T>(all: &mut Vec<T>, at: usize, least: usize) {
            if all.len() > least {
                all.remove(at % all.len());
            }
        }
        match step {
            Step::NewTable => {
                let (table, metatable) = (self.cx.table()?, self.cx.table_from([("index", self.tables.len())])?);
                self.cx.set_metatable(&table, &metatable)?;
                self.table_handles.push((self.tables.len(), table));
                self.tables.push(BTreeMap::new());
            }
            Step::Set(at, key, value, way) => self.set(at, key, value, way)?,
            Step::Get(at, key, way) => self.get(at, key, way)?,
            Step::Append(at, count) => {
                let element = |n: u8| (Datum::Int(n.into()), Datum::Text(format!("element {n}")));
                (1..=count).map(element).try_for_each(|(key, value)| self.set(at, key, value, Way::Specific))?;
            }
            Step::Iterate(at) => self.iterate(at)?,
            Step::Wrap(items) => {
                let bag = Bag { level: 0, items, _token: Arc::default() };
                self.bag_handles.push((self.bags.len(), self.cx.wrap(bag.clone())?));
                self.bags.push(bag);
            }
            Step::SetLevel(at, _) | Step::Push(at, _) | Step::Replace(at, _) | Step::View(at) => {
                self.take_with_bag(at, step)?;
            }
            Step::Read(at, position) => self.use_view(at, position, None)?,
            Step::Write(at, position, item) => self.use_view(at, position, Some(item))?,
            Step::Lend(items, by, collects) => self.lend(items, by, collects)?,
            Step::Stranger(at) => self.meet_stranger(at)?,
            Step::DropTable(at) => drop_one(&mut self.table_handles, at, 1),
            Step::DropBag(at) => drop_one(&mut self.bag_handles, at, 0),
            Step::DropView(at) => drop_one(&mut self.views, at, 0),
            Step::Collect => self.collect()?,
            Step::RunOutOfMemory => {
                let (hog, limit) = (self.function("hog")?, self.cx.used_memory() + (64 << 10));
                self.cx.set_memory_limit(Some(limit));
                assert_eq!(kind(self.cx.call::<()>(&hog, ())), Err(Memory));
                self.cx.set_memory_limit(None);
            }
            Step::Interrupt(at) => self.stop(at, Interrupted)?,
            Step::PassDeadline(at) => self.stop(at, Timeout)?,
        }
        Ok(())
    }

    /// Checks every table that is held, and that letting go of everything frees every bag.
    fn end(mut self) -> Result<()> {
        (0..self.table_handles.len()).try_for_each(|at| self.iterate(at))?;
        self.bag_handles.clear();
        self.views.clear();
        self.collect()
    }
}

#[test]
fn host_calls_agree_with_a_model() {
    let engines = [(false, false), (true, false), (false, true), (true, true)]
        .map(|(gc, compile)| Engine::builder().tier(Tier::Vector).stress(Stress { gc, compile, deopt: false }).build());
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (40, RngSeed::Fixed(1));
    }
    let sequences = (0..engines.len(), prop::collection::vec(step(), 0..120));
    let outcome = TestRunner::new(config).run(&sequences, |(engine, steps)| {
        let mut world = World::new(&engines[engine])?;
        steps.into_iter().try_for_each(|step| world.take(step))?;
        Ok(world.end()?)
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
