//! For tests: arbitrary bytes, and damaged copies of real output.

use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestRunner},
};

use super::words;

/// What tends to upset a parser: separators, wide characters, and numbers at the edges of their types.
const ODD: &[&str] = &[
    "",
    " ",
    "\n",
    "\n\n",
    "\r",
    "\t",
    "\0",
    "=",
    " = ",
    ":",
    ",",
    "/",
    "-",
    "@",
    "[",
    "]",
    "(",
    ")",
    "<",
    ">",
    "\"",
    "\\",
    "é",
    "\u{a0}",
    "\u{2003}",
    "𝄞",
    "0",
    "-1",
    "1e308",
    "NaN",
    "65535",
    "4294967295",
    "9223372036854775807",
    "18446744073709551615",
    "99999999999999999999999",
];

pub fn fixture(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/fixtures/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn damage(bytes: &mut Vec<u8>, (way, place, length, odd): (u8, Index, usize, &str)) {
    let at = place.index(bytes.len() + 1);
    let end = (at + length).min(bytes.len());
    let run = |from: usize, within: fn(&u8) -> bool| {
        let start = from + bytes[from..].iter().take_while(|byte| !within(byte)).count();
        start..start + bytes[start..].iter().take_while(|byte| within(byte)).count()
    };
    let (range, new) = match way {
        0 => (at..bytes.len(), Vec::new()),
        1 => (at..end, Vec::new()),
        2 => (at..at, bytes[at..end].into()),
        3 => (at..at, vec![length as u8 + 128]),
        4 => (at..at, odd.into()),
        5 => (run(at, u8::is_ascii_graphic), odd.into()),
        _ => (run(at, u8::is_ascii_digit), odd.into()),
    };
    bytes.splice(range, new);
}

/// The same cases on every run.
pub fn with_bytes(samples: &[impl AsRef<str>], cases: u32, check: impl Fn(&[u8])) {
    let samples: Vec<_> = samples.iter().map(|sample| sample.as_ref().as_bytes().to_vec()).collect();
    let changes = vec((0..9_u8, any::<Index>(), 0..100_usize, select(ODD)), 1..8);
    let damaged = (select(samples), changes).prop_map(|(mut bytes, changes)| {
        changes.into_iter().for_each(|change| damage(&mut bytes, change));
        bytes
    });
    let config = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let inputs = prop_oneof![1 => vec(any::<u8>(), 0..200), 9 => damaged];
    let outcome = TestRunner::new(config).run(&inputs, |bytes| {
        check(&bytes);
        Ok(())
    });
    if let Err(proptest::test_runner::TestError::Fail(why, bytes)) = &outcome {
        panic!("{why}, on {:?}", words::text(bytes));
    }
    outcome.unwrap();
}

/// Decodes the bytes as an answer from a cluster is decoded.
pub fn never_panics<T>(samples: &[impl AsRef<str>], parse: impl Fn(&str) -> T) {
    with_bytes(samples, 400, |bytes| drop(parse(&words::text(bytes))));
}
