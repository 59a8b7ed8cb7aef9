use std::process::ExitCode;

#[tokio::main]
async fn main() -> ExitCode {
    nodetriage::run().await.unwrap_or_else(|error| {
        eprintln!("nodetriage: {error:#}");
        ExitCode::FAILURE
    })
}
