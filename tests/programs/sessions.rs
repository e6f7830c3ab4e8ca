// Leaks through Rust's standard containers.
use std::collections::HashMap;
use std::time::{Duration, Instant};

struct Store {
    sessions: HashMap<u64, Vec<u8>>,
}

impl Store {
    #[inline(never)]
    fn open_session(&mut self, id: u64) {
        self.sessions.insert(id, vec![1; 1000]);
    }
}

fn main() {
    let mut store = Store { sessions: HashMap::new() };
    let start = Instant::now();
    let mut id: u64 = 0;
    while start.elapsed() < Duration::from_secs(6) {
        while u128::from(id) * 10 < start.elapsed().as_millis() {
            store.open_session(id);
            id += 1;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
