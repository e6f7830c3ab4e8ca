// Has jemalloc as its global allocator, under the names that the jemallocator crates give it.
// It keeps every session, or with an argument only the newest.
use std::alloc::{GlobalAlloc, Layout};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

extern "C" {
    fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

// The low bits of the flags are the logarithm of the alignment.
fn flags(layout: Layout) -> i32 {
    layout.align().trailing_zeros() as i32
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_mallocx(layout.size(), flags(layout))
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        _rjem_rallocx(block, size, flags(layout))
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

#[inline(never)]
fn open_session(sessions: &mut VecDeque<Vec<u8>>) {
    sessions.push_back(vec![1; 1000]);
}

fn main() {
    let seconds = std::env::args().nth(1).unwrap().parse().unwrap();
    let is_cache = std::env::args().len() > 2;
    let mut sessions = VecDeque::with_capacity(100_000);
    for _ in 0..if is_cache { 10_000 } else { 0 } {
        open_session(&mut sessions);
    }
    println!("ready {}", std::process::id());
    let start = Instant::now();
    let mut opened = 0;
    while start.elapsed() < Duration::from_secs(seconds) {
        while opened * 10 < start.elapsed().as_millis() {
            open_session(&mut sessions);
            if is_cache {
                sessions.pop_front();
            }
            opened += 1;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}
