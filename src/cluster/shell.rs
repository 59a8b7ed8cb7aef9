//! The only way by which a value gets into a shell script.

pub fn quote(word: &str) -> String {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./:,=@%+".contains(c)) {
        return word.to_owned();
    }
    // No shell can hold NUL, so it cannot be part of a name that the script should match.
    shlex::try_quote(&word.replace('\0', "\u{fffd}")).expect("NUL is the only thing that cannot be quoted").into_owned()
}

/// A command line: `start` as it stands, then each value as one word.
pub fn line<S: AsRef<str>>(start: &'static str, values: impl IntoIterator<Item = S>) -> String {
    values.into_iter().fold(start.to_owned(), |line, value| line + " " + &quote(value.as_ref()))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_real_shell_gets_each_value_back(values in prop::collection::vec("[ -~\n\té]{0,12}", 1..8)) {
            let output = std::process::Command::new("sh").arg("-c").arg(line("printf '%s\\0'", &values)).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), values.join("\0") + "\0");
        }
    }
}
