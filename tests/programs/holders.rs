// Keeps blocks in the ways that Rust programs do. holders.h says how it is used.
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

const COUNT: usize = 300;

struct Event {
    _text: String,
}

fn event() -> Event {
    Event { _text: "top-secret".repeat(40) }
}

#[derive(Default)]
struct Account {
    _id: u64,
    history: VecDeque<Event>,
}

#[derive(Default)]
struct State {
    accounts: HashMap<usize, Account>,
    ordered: BTreeMap<usize, Box<Event>>,
}

static EVENTS: Mutex<Vec<Event>> = Mutex::new(Vec::new());
static BY_ID: LazyLock<Mutex<HashMap<usize, Event>>> = LazyLock::new(Default::default);
static STATE: OnceLock<Arc<Mutex<State>>> = OnceLock::new();

thread_local!(static DRAFTS: RefCell<Vec<Event>> = RefCell::new(Vec::new()));

#[inline(never)]
fn fill_thread() {
    (0..COUNT).for_each(|_| DRAFTS.with_borrow_mut(|drafts| drafts.push(event())));
}

#[inline(never)]
fn fill_vector() {
    (0..COUNT).for_each(|_| EVENTS.lock().unwrap().push(event()));
}

#[inline(never)]
fn fill_hashed(first: usize) {
    (first..first + COUNT).for_each(|i| drop(BY_ID.lock().unwrap().insert(i, event())));
}

#[inline(never)]
fn fill_nested(state: &mut State) {
    (0..COUNT).for_each(|i| state.accounts.get_mut(&(i % 5)).unwrap().history.push_back(event()));
}

#[inline(never)]
fn fill_sorted(state: &mut State, first: usize) {
    (first..first + COUNT).for_each(|i| drop(state.ordered.insert(i, Box::new(event()))));
}

#[inline(never)]
fn fill_local(list: &RefCell<Vec<Event>>) {
    (0..COUNT).for_each(|_| list.borrow_mut().push(event()));
}

fn main() {
    let state = STATE.get_or_init(Default::default);
    state.lock().unwrap().accounts.extend((0..5).map(|i| (i, Account::default())));
    let backlog = RefCell::new(Vec::new());
    for round in 0..300 {
        for function in std::env::args() {
            match function.as_str() {
                "fill_vector" => fill_vector(),
                "fill_hashed" => fill_hashed(round * COUNT),
                "fill_thread" => fill_thread(),
                "fill_nested" => fill_nested(&mut state.lock().unwrap()),
                "fill_sorted" => fill_sorted(&mut state.lock().unwrap(), round * COUNT),
                "fill_local" => fill_local(black_box(&backlog)),
                _ => (),
            }
        }
        if round == 10 {
            println!("ready {}", std::process::id());
        }
        std::thread::sleep(std::time::Duration::from_millis(if round < 10 { 0 } else { 20 }));
    }
    std::thread::sleep(std::time::Duration::from_secs(300));
    black_box((&backlog, &EVENTS, &BY_ID, &STATE));
}
