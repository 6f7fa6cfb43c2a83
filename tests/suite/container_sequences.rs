//! Random sequences of changes to the host's containers and of uses of the views that a script keeps, checked against a
//! model in which a view is a path. `PROPTEST_CASES` says how many.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use trufa::{Context, Engine, ErrorKind, Foreign, Result, Stress, Tier, Value};

#[derive(Foreign, Clone, Copy, Debug, PartialEq)]
struct Counter {
    count: i64,
}

#[derive(Foreign, Clone, Debug, PartialEq)]
enum Task {
    Idle,
    Single { goal: Counter },
    Batch { label: String, steps: Vec<Counter> },
}

#[derive(Foreign, Clone, Debug, PartialEq)]
struct Worker {
    own: Counter,
    optional: Option<Counter>,
    boxed: Option<Box<Counter>>,
    task: Task,
}

#[derive(Foreign, Clone, Debug, PartialEq)]
struct Crew {
    list: Vec<Worker>,
    queue: VecDeque<Worker>,
    map: BTreeMap<usize, Worker>,
}

#[trufa::methods]
impl Worker {
    fn change_variant(&mut self, seed: i64) {
        *self = Worker { own: self.own, ..create_worker(seed) };
    }
}

#[trufa::methods]
impl Crew {
    fn reallocate(&mut self) {
        *self = self.clone();
    }

    fn clear(&mut self) {
        *self = Crew { list: Vec::new(), queue: VecDeque::new(), map: BTreeMap::new() };
    }

    fn get_listed(&mut self, index: usize) -> Option<&mut Worker> {
        self.list.get_mut(index)
    }
}

fn create_worker(seed: i64) -> Worker {
    let counter = Counter { count: seed };
    let task = match seed % 3 {
        0 => Task::Idle,
        1 => Task::Single { goal: counter },
        _ => Task::Batch { label: seed.to_string(), steps: vec![counter; seed as usize % 4] },
    };
    Worker {
        own: counter,
        optional: (seed % 5 > 0).then_some(counter),
        boxed: (seed % 7 > 1).then(|| counter.into()),
        task,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Container {
    List,
    /// The list, through a method that returns a reference.
    Accessor,
    Queue,
    Map,
}

#[derive(Clone, Copy, Debug)]
struct WorkerPath(Container, usize);

/// The ways from a worker to a counter, as a script writes them.
const COUNTER_PATHS: [&str; 5] = [".own", ".optional", ".boxed", ".task.goal", ".task.steps[1]"];

impl WorkerPath {
    fn format_assignable(self) -> String {
        let field = match self.0 {
            Container::List | Container::Accessor => "list",
            Container::Queue => "queue",
            Container::Map => "map",
        };
        format!("crew.{field}[{}]", self.1)
    }

    fn format_readable(self) -> String {
        if self.0 == Container::Accessor { format!("crew:get_listed({})", self.1) } else { self.format_assignable() }
    }

    fn find_worker(self, crew: &mut Crew) -> Option<&mut Worker> {
        match self.0 {
            Container::List | Container::Accessor => crew.list.get_mut(self.1),
            Container::Queue => crew.queue.get_mut(self.1),
            Container::Map => crew.map.get_mut(&self.1),
        }
    }

    fn find_counter(self, crew: &mut Crew, counter_path: usize) -> Option<&mut Counter> {
        let worker = self.find_worker(crew)?;
        match (counter_path, &mut worker.task) {
            (0, _) => Some(&mut worker.own),
            (1, _) => worker.optional.as_mut(),
            (2, _) => worker.boxed.as_deref_mut(),
            (3, Task::Single { goal }) => Some(goal),
            (4, Task::Batch { steps, .. }) => steps.get_mut(1),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    /// The index is in [`COUNTER_PATHS`].
    KeepView(WorkerPath, usize),
    Insert(WorkerPath, i64),
    Remove(WorkerPath),
    Swap(WorkerPath, WorkerPath),
    Assign(WorkerPath, WorkerPath),
    ChangeVariant(WorkerPath, i64),
    AssignParts(WorkerPath, i64),
    Sort,
    Reallocate,
    Clear,
    Collect,
}

fn generate_step() -> impl Strategy<Value = Step> {
    let container =
        || prop::sample::select(&[Container::List, Container::Accessor, Container::Queue, Container::Map][..]);
    let (path, seed) =
        (|| (container(), 0..3_usize).prop_map(|(container, index)| WorkerPath(container, index)), || 0..420_i64);
    prop_oneof![
        10 => (path(), 0..COUNTER_PATHS.len()).prop_map(|(path, counter_path)| Step::KeepView(path, counter_path)),
        8 => (path(), seed()).prop_map(|(path, seed)| Step::Insert(path, seed)),
        4 => path().prop_map(Step::Remove),
        3 => (path(), path()).prop_map(|(first, second)| Step::Swap(first, second)),
        3 => (path(), path()).prop_map(|(target, source)| Step::Assign(target, source)),
        3 => (path(), seed()).prop_map(|(path, seed)| Step::ChangeVariant(path, seed)),
        3 => (path(), seed()).prop_map(|(path, seed)| Step::AssignParts(path, seed)),
        2 => Just(Step::Sort),
        3 => Just(Step::Reallocate),
        1 => Just(Step::Clear),
        2 => Just(Step::Collect),
    ]
}

/// What the crew should hold, and the paths of the views that the script keeps.
struct Model {
    crew: Crew,
    views: Vec<(WorkerPath, usize)>,
}

impl Model {
    /// Applies `step`, and returns the statement that does the same. None if the step's paths do not exist.
    fn apply_step(&mut self, step: &Step) -> Option<String> {
        let crew = &mut self.crew;
        Some(match *step {
            Step::KeepView(path, counter_path) => {
                path.find_counter(crew, counter_path)?;
                self.views.push((path, counter_path));
                format!("views[#views + 1] = {}{}", path.format_readable(), COUNTER_PATHS[counter_path])
            }
            Step::Insert(WorkerPath(Container::Map, key), seed) => {
                crew.map.insert(key, create_worker(seed));
                format!("crew.map[{key}] = create_worker({seed})")
            }
            Step::Insert(WorkerPath(Container::Queue, index), seed) => {
                let index = index.min(crew.queue.len());
                crew.queue.insert(index, create_worker(seed));
                format!("table.insert(crew.queue, {index}, create_worker({seed}))")
            }
            Step::Insert(WorkerPath(_, index), seed) => {
                let index = index.min(crew.list.len());
                crew.list.insert(index, create_worker(seed));
                format!("table.insert(crew.list, {index}, create_worker({seed}))")
            }
            Step::Remove(WorkerPath(Container::Map, key)) => {
                crew.map.remove(&key).map(|_| format!("crew.map[{key}] = nil"))?
            }
            Step::Remove(path @ WorkerPath(container, index)) => {
                let count = path.find_worker(crew)?.own.count;
                let field = match container {
                    Container::Queue => (crew.queue.remove(index), "queue").1,
                    _ => (crew.list.remove(index), "list").1,
                };
                format!("assert(table.remove(crew.{field}, {index}).own.count == {count})")
            }
            Step::Swap(first, second) => {
                let (a, b) = (first.find_worker(crew)?.clone(), second.find_worker(crew)?.clone());
                *first.find_worker(crew)? = b;
                *second.find_worker(crew)? = a;
                format!("{0}, {1} = {1}, {0}", first.format_assignable(), second.format_assignable())
            }
            Step::Assign(target, source) => {
                *target.find_worker(crew)? = source.find_worker(crew)?.clone();
                format!("{} = {}", target.format_assignable(), source.format_readable())
            }
            Step::ChangeVariant(path, seed) => {
                path.find_worker(crew)?.change_variant(seed);
                format!("{}:change_variant({seed})", path.format_readable())
            }
            Step::AssignParts(path, seed) => {
                path.find_worker(crew)?.change_variant(seed);
                let worker = path.format_readable();
                format!(
                    "do local a, b = {worker}, create_worker({seed}) a.optional, a.boxed, a.task = b.optional, b.boxed, b.task end"
                )
            }
            Step::Sort => {
                // The order of equal keys is unspecified.
                let mut keys: Vec<i64> = crew.list.iter().map(|worker| worker.own.count).collect();
                keys.sort();
                keys.is_sorted_by(|a, b| a < b).then(|| crew.list.sort_by_key(|worker| worker.own.count))?;
                "table.sort(crew.list, function(a, b) return a.own.count < b.own.count end)".into()
            }
            Step::Reallocate => "crew:reallocate()".into(),
            Step::Clear => {
                crew.clear();
                "crew:clear()".into()
            }
            Step::Collect => "collectgarbage()".into(),
        })
    }

    /// Increments the counter of each view. Returns its new count, or -1 if its path does not exist.
    fn increment_counters(&mut self) -> Vec<i64> {
        let increment = |&(path, counter_path): &(WorkerPath, usize)| {
            path.find_counter(&mut self.crew, counter_path).map_or(-1, |counter| {
                counter.count += 1;
                counter.count
            })
        };
        self.views.iter().map(increment).collect()
    }
}

const SCRIPT: &str = "
    views = {}
    local function increment(view) view.count = view.count + 1 return view.count end
    function increment_counters(counts)
      for _, view in ipairs(views) do
        local is_live, result = pcall(increment, view)
        assert(is_live or tostring(result):find 'no longer exists', result)
        counts[#counts + 1] = is_live and result or -1
      end
    end";

/// Runs each frame in one loan of the crew, which the host reallocates between them.
fn check_frames(cx: &mut Context, frames: &[Vec<Step>]) -> Result<()> {
    let constructor = cx.function(create_worker)?;
    cx.set_global("create_worker", constructor)?;
    cx.eval::<()>("script.lua", SCRIPT)?;
    let create_workers = |first: i64| (first..first + 3).map(create_worker);
    let map = create_workers(22).enumerate().collect();
    let mut crew = Crew { list: create_workers(1).collect(), queue: create_workers(10).collect(), map };
    let mut model = Model { crew: crew.clone(), views: Vec::new() };
    for steps in frames {
        let (mut source, mut expected) = (String::from("local crew, counts = ..., {}\n"), Vec::new());
        for step in steps {
            source += &format!("{} increment_counters(counts)\n", model.apply_step(step).unwrap_or_default());
            expected.extend(model.increment_counters());
        }
        let frame: Value = cx.load("frame.lua", format!("{source} return counts"))?;
        assert_eq!(cx.call::<Vec<i64>>(&frame, &mut crew)?, expected, "{source}");
        assert_eq!(crew, model.crew, "{source}");
        crew.reallocate();
        let between_loans = cx.eval::<i64>("idle.lua", "return views[1] and views[1].count or 0");
        let expected = if model.views.is_empty() { Ok(0) } else { Err(ErrorKind::Expired) };
        assert_eq!(between_loans.map_err(|error| error.kind()), expected);
    }
    Ok(())
}

#[test]
fn views_of_containers_agree_with_a_model() {
    let engines = [(false, false), (true, false), (false, true), (true, true)]
        .map(|(gc, compile)| Engine::builder().tier(Tier::Vector).stress(Stress { gc, compile, deopt: false }).build());
    let mut config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_none() {
        (config.cases, config.rng_seed) = (40, RngSeed::Fixed(1));
    }
    let sequences = (0..engines.len(), prop::collection::vec(prop::collection::vec(generate_step(), 0..20), 1..6));
    let outcome = TestRunner::new(config)
        .run(&sequences, |(engine, frames)| Ok(check_frames(&mut engines[engine].context().build(), &frames)?));
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
