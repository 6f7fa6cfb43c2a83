//! Fields of the standard library's other types, opaque fields, remote types and data that is not `Send`.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use trufa::ErrorKind::*;
use trufa::{Foreign, Result, Scope, Value};

use crate::containers::{Handle, Point};
use crate::hosting::{assert_fails, assert_outcomes, describe_outcome, in_every_mode};

trait Brain {
    fn think(&self) -> i64;
}

impl Brain for i64 {
    fn think(&self) -> i64 {
        *self
    }
}

#[derive(Foreign)]
#[trufa(remote = "std::ops::Range<u32>")]
struct RangeDefinition {
    start: u32,
    end: u32,
}

#[derive(Foreign)]
#[trufa(remote = "std::cmp::Ordering")]
enum OrderingDefinition {
    Less,
    Equal,
    Greater,
}

#[derive(Foreign)]
struct Fields {
    path: VecDeque<Point>,
    tags: HashSet<String>,
    ids: BTreeSet<u8>,
    pair: (i32, String),
    cooldown: Duration,
    grid: HashMap<(i32, i32), Point>,
    owners: HashMap<Handle, String>,
    brain: Box<dyn Brain>,
    spare_brain: Box<dyn Brain>,
    #[trufa(opaque)]
    address: std::net::Ipv4Addr,
    #[trufa(with = "RangeDefinition")]
    range: std::ops::Range<u32>,
    #[trufa(with = "OrderingDefinition")]
    order: std::cmp::Ordering,
}

#[trufa::methods]
impl Fields {
    fn think(&self) -> i64 {
        self.brain.think()
    }
}

fn create_fields() -> Fields {
    Fields {
        path: VecDeque::from([Point { x: 1.0, y: 2.0 }, Point { x: 3.0, y: 4.0 }]),
        tags: HashSet::from(["fast".into()]),
        ids: BTreeSet::from([2, 1]),
        pair: (1, "one".into()),
        cooldown: Duration::from_millis(1500),
        grid: HashMap::from([((1, 2), Point { x: 5.0, y: 6.0 })]),
        owners: HashMap::from([(Handle { index: 1, generation: 2 }, "ann".into())]),
        brain: Box::new(1),
        spare_brain: Box::new(2),
        address: std::net::Ipv4Addr::UNSPECIFIED,
        range: 1..5,
        order: std::cmp::Ordering::Less,
    }
}

#[test]
fn collections_tuples_and_durations_read_and_write() {
    assert_outcomes(
        create_fields,
        &[
            ("x.path[1].x = 9 return #x.path, x.path[0].y, x.path[1].x", "2 2.0 9.0"),
            ("local p = x.path x.path[0], x.path[1] = x.path[1], x.path[0] return p[0].x, p[1].x", "3.0 1.0"),
            (
                "return x.path[2]",
                "InvalidIndex: index 2 is out of bounds for 'VecDeque<Point>' (length 2, indices 0 to 1)",
            ),
            (
                "local last = x.path[1] table.remove(x.path, 0) return last.x",
                "Expired: attempt to use an expired 'f64': Fields.path[1].x no longer exists (last changed by table.remove)",
            ),
            ("x.tags.slow, x.tags.fast = true, nil return x.tags.slow, x.tags.fast, #x.tags", "true nil 1"),
            (
                "x.ids[7] = true local t = {} for id in pairs(x.ids) do t[#t + 1] = id end return table.unpack(t)",
                "1 2 7",
            ),
            (
                "x.ids, x.tags = { 5, 6 }, { a = true } return x.ids[5], x.ids[1], x.ids[300], x.tags.a",
                "true nil nil true",
            ),
            ("x.ids[300] = true", "UnsupportedType: 300 does not fit in 'u8'"),
            ("x.pair._0 = 2 return x.pair._0, x.pair._1", "2 one"),
            ("x.pair = { 3, 'three' } return x.pair._0, x.pair._1", "3 three"),
            ("x.cooldown = x.cooldown + 0.25 return x.cooldown", "1.75"),
            ("x.cooldown = -1", "UnsupportedType: -1.0 seconds do not fit in 'Duration'"),
            ("x.grid[{ 1, 2 }].x = 7 return x.grid[{ 1, 2 }].x, x.grid[{ 2, 1 }], x.grid.text", "7.0 nil nil"),
            (
                "local cell = x.grid[{ 1, 2 }] for i = 1, 40 do x.grid[{ 0, i }] = cell end cell.y = 0
                 return #x.grid, x.grid[{ 1, 2 }].y, x.grid[{ 0, 40 }].y",
                "41 0.0 6.0",
            ),
            ("for key, cell in pairs(x.grid) do return key._0, key._1, cell.x end", "1 2 5.0"),
            ("return x.owners[{ index = 1, generation = 2 }], x.owners[{ index = 1, generation = 3 }]", "ann nil"),
            ("for handle in pairs(x.owners) do x.owners[handle] = nil end return #x.owners", "0"),
        ],
    );
}

#[test]
fn opaque_and_remote_fields_are_reached_in_place() {
    assert_outcomes(
        create_fields,
        &[
            ("x.brain, x.spare_brain = x.spare_brain, x.brain return x:think()", "2"),
            ("x.brain = {}", "UnsupportedType: cannot make a 'Box<dyn Brain>' of a table value; only the host can"),
            ("return x.address.octets", "UnsupportedMessage: 'Ipv4Addr' has no members ('octets')"),
            ("x.range['end'] = 9 return x.range.start, x.range['end'], x.range", "1 9 1..9"),
            ("x.range = { start = 2, ['end'] = 3 } return x.range", "2..3"),
            ("local before = x.order x.order = 'Greater' return before, x.order", "Less Greater"),
        ],
    );
    in_every_mode(|cx| {
        let mut fields = create_fields();
        assert_eq!(describe_outcome(cx, &mut fields, "x.order, x.range.start, x.cooldown = 'Equal', 3, 2"), "");
        assert_eq!((fields.order.is_eq(), fields.range, fields.cooldown), (true, 3..5, Duration::from_secs(2)));
        Ok(())
    });
}

#[derive(Foreign)]
struct Holder {
    callback: Value,
    fallback: Value,
    values: Vec<Value>,
}

#[test]
fn a_value_field_holds_any_value() {
    in_every_mode(|cx| {
        let mut holder = Holder { callback: Value::NIL, fallback: Value::NIL, values: Vec::new() };
        let source = "assert(x.callback == nil) x.callback = function(n) return n + 1 end
                      table.insert(x.values, { 7 }) x.values[1] = 'text' collectgarbage()
                      return x.callback(1), x.values[0][1], x.values[1]";
        assert_eq!(describe_outcome(cx, &mut holder, source), "2 7 text");
        cx.collect_garbage()?;
        assert_eq!(cx.call::<i64>(&holder.callback, 41)?, 42);

        // Assignment moves the handles, and leaves the data behind them alone.
        let points = [cx.wrap(Point { x: 1.0, y: 0.0 })?, cx.wrap(Point { x: 2.0, y: 0.0 })?];
        holder.values = points.into();
        let source = "local v = x.values local first, second = v[0], v[1] v[0], v[1] = v[1], v[0]
                      x.callback, v[0] = first, second
                      return first.x, rawequal(v[0], second), rawequal(v[1], first), rawequal(x.callback, first)";
        assert_eq!(describe_outcome(cx, &mut holder, source), "1.0 true true true");
        let source = "local a, b, first, second = 'callback', 'fallback', x.values[0], x.values[1]
                      x[a], x[b] = first, second
                      x[a], x[b] = x[b], x[a]
                      return first.x, rawequal(x.callback, second), rawequal(x.fallback, first)";
        assert_eq!(describe_outcome(cx, &mut holder, source), "2.0 true true");
        Ok(())
    });
}

#[derive(Foreign, Clone, Default)]
struct Account {
    balance: i64,
    log: Vec<i64>,
    next: Option<Rc<RefCell<Account>>>,
}

#[trufa::methods]
impl Account {
    fn deposit(&mut self, amount: i64) {
        self.balance += amount;
        self.log = [&self.log[..], &[amount]].concat();
    }

    fn merge(&mut self, other: &Account) {
        self.balance += other.balance;
    }

    fn copy_balance(&self, other: &mut Account) {
        other.balance = self.balance;
    }

    fn get_log(&mut self) -> &mut [i64] {
        &mut self.log
    }

    fn call_reading(&self, cx: &mut Scope, body: Value) -> Result<Value> {
        cx.call(&body, ())
    }

    fn call_writing(&mut self, cx: &mut Scope, body: Value) -> Result<Value> {
        cx.call(&body, ())
    }
}

#[derive(Foreign)]
struct Bank {
    first: Rc<RefCell<Account>>,
    /// The same cell as `first`.
    alias: Rc<RefCell<Account>>,
    second: Rc<RefCell<Account>>,
    by_name: BTreeMap<String, Rc<RefCell<Account>>>,
    settings: Arc<Point>,
    counter: Mutex<i64>,
    samples: Arc<Mutex<Vec<i64>>>,
    cursor: RwLock<Point>,
}

#[trufa::methods]
impl Bank {
    fn clear_log(&self) {
        self.first.borrow_mut().log = Vec::new();
    }
}

fn create_bank() -> Bank {
    let [first, second] = [1, 2].map(|balance| Rc::new(RefCell::new(Account { balance, log: vec![0], next: None })));
    Bank {
        alias: first.clone(),
        by_name: BTreeMap::from([("a".into(), first.clone()), ("b".into(), second.clone())]),
        first,
        second,
        settings: Arc::new(Point { x: 1.0, y: 2.0 }),
        counter: Mutex::new(0),
        samples: Arc::new(Mutex::new(vec![2, 1])),
        cursor: RwLock::default(),
    }
}

#[test]
fn shared_pointers_and_cells_read_as_their_contents() {
    assert_outcomes(
        create_bank,
        &[
            ("x.first.balance = 5 x.first:deposit(2) return x.alias.balance, #x.alias.log", "7 2"),
            (
                "local log = x.first.log for i = 1, 300 do x.alias:deposit(i) log[0] = log[0] + log[i] end return log[0]",
                "45150",
            ),
            ("local log = x.first:get_log() x.alias:deposit(1) log[0] = 9 return x.first.log[0]", "9"),
            ("x.first:merge(x.second) return x.first.balance", "3"),
            ("x.second = x.first x.second.balance = 8 return x.first.balance, x.by_name.b.balance", "8 2"),
            ("x.first = x.alias return x.first.balance", "1"),
            ("x.first = { balance = 9, log = {} } return x.first.balance, x.alias.balance", "9 1"),
            (
                "x.first, x.second = x.second, x.first x.second.balance = 7 return x.first.balance, x.alias.balance",
                "2 7",
            ),
            (
                "local m = x.by_name m.a, m.b = m.b, m.a m.a.balance = 7 return x.first.balance, x.second.balance, m.b.balance",
                "1 7 1",
            ),
            ("local copy = trufa.copy(x.first) copy.balance = 9 return x.first.balance", "1"),
            ("return x.settings.y", "2.0"),
            ("x.settings.y = 3", "UnsupportedMessage: attempt to write to read-only member 'y' of const struct Point"),
            ("x.settings = { x = 3, y = 4 } return x.settings.y", "4.0"),
            ("for _ = 1, 300 do x.counter = x.counter + 1 end return x.counter", "300"),
            ("table.insert(x.samples, 0) table.sort(x.samples) return table.concat(x.samples, ',')", "0,1,2"),
            (
                "local cursor = x.cursor cursor.x = 4 return x.cursor, cursor == x.cursor",
                "Point { x: 4.0, y: 0.0 } true",
            ),
            (
                "local log = x.first.log x:clear_log() return log[0]",
                "InvalidIndex: index 0 is out of bounds for 'i64 [?]' (no elements)",
            ),
        ],
    );
}

#[test]
fn only_the_host_links_shared_pointers_of_a_recursive_type() {
    let format_refusal = |ty: &str| {
        format!("UnsupportedType: a script cannot store a '{ty}' that links shared pointers of a recursive type")
    };
    assert_outcomes(
        create_bank,
        &[
            ("x.first.next = x.second", &format_refusal("Option<Rc<RefCell<Account>>>")),
            ("x.first = { balance = 0, log = {}, next = x.first }", &format_refusal("RefCell<Account>")),
        ],
    );
    in_every_mode(|cx| {
        let mut bank = create_bank();
        bank.first.borrow_mut().next = Some(bank.second.clone());
        bank.second.borrow_mut().next = Some(bank.first.clone());
        let source = "local balance = x.first.next.next.next.balance x.second.next = nil return balance";
        assert_eq!(describe_outcome(cx, &mut bank, source), "2");
        assert!(bank.second.borrow().next.is_none());
        Ok(())
    });
}

#[test]
fn a_cell_that_is_borrowed_is_refused() {
    assert_outcomes(
        create_bank,
        &[
            ("return x.first:call_reading(function() return x.alias.balance + x.first.log[0] end)", "1"),
            ("x.first:call_writing(function() x.second.balance = 5 end) return x.second.balance", "5"),
            ("x.first:call_reading(function() x.second.balance = 5 end) return x.second.balance", "5"),
            ("x.first:copy_balance(x.second) return x.second.balance", "1"),
            ("pcall(x.first.call_writing, x.first, error) x:clear_log() return #x.first.log", "0"),
        ],
    );
    in_every_mode(|cx| {
        let mut bank = create_bank();
        for source in [
            "x.first:merge(x.alias)",
            "x.first:copy_balance(x.alias)",
            "x.first:call_writing(function() return x.alias.balance end)",
            "local log = x.alias.log x.first:call_writing(function() return log[0] end)",
            "x.first:call_reading(function() x.alias.balance = 5 end)",
            "x.first:call_reading(function() x.alias:deposit(1) end)",
            "x.first:call_reading(function() x.by_name.a.log = {} end)",
            "x.first:call_reading(function() x.first = x.second end)",
        ] {
            let outcome = describe_outcome(cx, &mut bank, source);
            assert!(outcome.starts_with("Borrowed: ") && outcome.contains("host has borrowed"), "{source}: {outcome}");
        }

        let cell = bank.first.clone();
        assert_eq!(describe_outcome(cx, &mut bank, "log = x.first.log"), "");
        let shared = cell.borrow();
        assert_eq!(describe_outcome(cx, &mut bank, "return log[0], x.first.balance"), "0 1");
        assert_eq!(
            describe_outcome(cx, &mut bank, "log[0] = 1"),
            "Borrowed: attempt to use a 'i64' that the host has borrowed"
        );
        drop(shared);
        let exclusive = cell.borrow_mut();
        assert_eq!(
            describe_outcome(cx, &mut bank, "return log[0]"),
            "Borrowed: attempt to use a 'i64 [?]' that the host has borrowed"
        );
        assert_eq!((exclusive.balance, &exclusive.log[..]), (1, &[0][..]));
        Ok(())
    });
}

#[test]
fn a_mutex_that_the_host_holds_times_out() {
    let (mut cx, mut bank) = (trufa::Context::new(), create_bank());
    let samples = bank.samples.clone();
    let guard = samples.lock().unwrap();
    assert_eq!(
        describe_outcome(&mut cx, &mut bank, "return x.samples[0]"),
        "Borrowed: attempt to use a 'Arc<Mutex<Vec<i64>>>' that the host has borrowed"
    );
    drop(guard);
    assert_eq!(describe_outcome(&mut cx, &mut bank, "x.samples[0] = 7"), "");
    assert_eq!(*samples.try_lock().unwrap(), [7, 1]);
}

#[test]
fn a_deadline_ends_the_wait_for_a_mutex() {
    #[derive(trufa::Foreign)]
    struct Counter {
        count: Arc<Mutex<i64>>,
        total: Mutex<i64>,
    }

    let count = Arc::new(Mutex::new(1));
    let _guard = count.lock().unwrap();
    let mut counter = Counter { count: count.clone(), total: Mutex::new(2) };
    // A copy shares `count`, and has to lock `total`.
    std::mem::forget(counter.total.lock());
    let mut cx = trufa::Context::new();
    // If the wait outlasted the deadline, each would fail with `Borrowed` or `UnsupportedType`.
    for statement in ["return counter.count", "counter.count = 2", "return copy(counter)"] {
        let chunk = cx.load("wait", format!("local counter, copy = ..., require('trufa').copy {statement}")).unwrap();
        let outcome = cx.with_timeout(Duration::from_millis(50), |cx| cx.call::<()>(&chunk, &mut counter));
        assert_fails(outcome, Timeout, "deadline exceeded");
    }
}

#[test]
fn data_that_is_not_send_stays_within_its_loan() {
    in_every_mode(|cx| {
        let mut bank = create_bank();
        bank.first.borrow_mut().next = Some(bank.second.clone());
        let source = "kept = trufa.copy(x.first) return kept.next.balance";
        assert_eq!(describe_outcome(cx, &mut bank, source), "2");
        // `second`, `by_name` and `first.next` are the only owners.
        assert_eq!(Rc::strong_count(&bank.second), 3);
        assert_fails(cx.eval::<i64>("later", "return kept.balance"), Expired, "its loan has ended");
        let boxed = Box::into_raw(Box::new(bank));
        // SAFETY: the reference is refused, so nothing has it when the box is freed.
        unsafe {
            assert_fails(cx.set_global("bank", &mut *boxed), UnsupportedType, "'Bank' is not known to be thread-safe");
            drop(Box::from_raw(boxed));
        }
        Ok(())
    });
}
