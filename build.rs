// These folders are embedded, and Cargo would not notice a new file in them.
fn main() {
    for folder in ["migrations", "runbooks", "static"] {
        println!("cargo::rerun-if-changed={folder}");
    }
    // Nor would it notice what the SQL macros read. After changing a statement, run `make sql`.
    println!("cargo::rerun-if-changed=.sqlx");
    println!("cargo::rerun-if-changed=sqlx.toml");
    println!("cargo::rerun-if-env-changed=NODETRIAGE_SCHEMA_URL");
}
