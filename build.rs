// These folders are embedded, and Cargo would not notice a new file in them.
fn main() {
    for folder in ["migrations", "runbooks", "static"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}
