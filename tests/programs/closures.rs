// Leaks from a closure that a thread runs. The optimizer leaves no symbol of this file's on its stack.
use std::time::{Duration, Instant};

fn main() {
    let worker = std::thread::spawn(|| {
        let mut labels: Vec<String> = Vec::with_capacity(1000);
        let start = Instant::now();
        while start.elapsed() < Duration::from_secs(8) {
            while (labels.len() as u128) * 10 < start.elapsed().as_millis() {
                labels.push(format!("{:1000}", labels.len()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        labels.len()
    });
    println!("{}", worker.join().unwrap());
}
