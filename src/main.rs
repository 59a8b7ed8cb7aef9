use std::{process::ExitCode, thread, time::Duration};

/// glibc's allocator keeps the memory of a large sweep, once for each thread that has run one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The work is mostly waiting, and each thread holds memory of its own.
#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    thread::spawn(return_freed_memory);
    nodetriage::run().await.unwrap_or_else(|error| {
        eprintln!("nodetriage: {error:#}");
        ExitCode::FAILURE
    })
}

/// By itself, the allocator does so only while it is busy.
fn return_freed_memory() {
    loop {
        thread::sleep(Duration::from_secs(2));
        mimalloc::collect(true);
    }
}
