use std::process::ExitCode;

/// glibc's allocator keeps the memory of a large sweep, once for each thread that has run one.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

// The work is mostly waiting, and each thread holds memory of its own.
#[tokio::main(worker_threads = 4)]
async fn main() -> ExitCode {
    // With a delay, freed memory is returned only while the service is busy.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    nodetriage::run().await.unwrap_or_else(|error| {
        eprintln!("nodetriage: {error:#}");
        ExitCode::FAILURE
    })
}
