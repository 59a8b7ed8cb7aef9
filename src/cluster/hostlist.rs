//! Slurm's host list notation, such as `node[01-03,07],gpu1`.

use std::collections::{BTreeMap, BTreeSet};

pub const MAX_HOSTS: usize = 100_000;
const MAX_NAME_BYTES: usize = 253;

/// Without its domain.
pub fn short(name: &str) -> &str {
    name.split_once('.').map_or(name, |(host, _)| host)
}

/// Lists the names in the order written. Commas and white space separate items.
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    for item in items(list)? {
        names.extend(expand_item(item, MAX_HOSTS - names.len())?);
    }
    Ok(names)
}

fn items(list: &str) -> Result<Vec<&str>, String> {
    let (mut items, mut start, mut open) = (Vec::new(), 0, false);
    for (at, c) in list.char_indices() {
        match (c, open) {
            ('[', false) | (']', true) => open = !open,
            ('[', true) => return Err("the host list has a [ inside another".into()),
            (']', false) => return Err("the host list has a ] without its [".into()),
            (_, false) if c == ',' || c.is_whitespace() => {
                items.push(&list[start..at]);
                start = at + c.len_utf8();
            }
            _ => {}
        }
    }
    if open {
        return Err("the host list has a [ without its ]".into());
    }
    items.push(&list[start..]);
    items.retain(|item| !item.is_empty());
    Ok(items)
}

fn expand_item(item: &str, room: usize) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    let parts: Vec<_> = item.split(['[', ']']).collect();
    for (position, &part) in parts.iter().enumerate() {
        let endings = if position % 2 == 1 { numbers(part)? } else { vec![part.to_owned()] };
        if names.len().saturating_mul(endings.len()) > room {
            return Err(too_many());
        }
        if names[0].len() + endings[0].len() > MAX_NAME_BYTES {
            return Err(format!("the host list has a name longer than {MAX_NAME_BYTES} bytes"));
        }
        // In Slurm's order, the last bracket varies fastest, and after it the first, the second and so on.
        names = match position + 2 < parts.len() {
            true => endings.iter().flat_map(|ending| names.iter().map(move |name| format!("{name}{ending}"))).collect(),
            false => {
                names.iter().flat_map(|name| endings.iter().map(move |ending| format!("{name}{ending}"))).collect()
            }
        };
    }
    Ok(names)
}

/// As in Slurm, the lower bound alone sets the width: `01-3` is 01, 02, 03.
fn numbers(ranges: &str) -> Result<Vec<String>, String> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let (low, high) = (low.trim(), high.trim());
        let number = |digits: &str| {
            let plain = digits.len() <= 18 && digits.bytes().all(|byte| byte.is_ascii_digit());
            let number = digits.parse::<usize>().ok().filter(|_| plain);
            number.ok_or_else(|| format!("[{}] is not a range of numbers", super::words::shorten(range, 40)))
        };
        let (first, last) = (number(low)?, number(high)?);
        if first > last {
            return Err(format!("the range [{range}] runs backwards"));
        }
        if last - first >= MAX_HOSTS - numbers.len() {
            return Err(too_many());
        }
        numbers.extend((first..=last).map(|number| format!("{number:0width$}", width = low.len())));
    }
    Ok(numbers)
}

fn too_many() -> String {
    format!("the host list names more than {MAX_HOSTS} hosts")
}

/// Writes names compactly and sorted, each once.
pub fn fold<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut families: BTreeMap<(String, String), BTreeSet<(usize, u64)>> = BTreeMap::new();
    let mut items = BTreeSet::new();
    for name in names {
        let name = name.as_ref();
        // The domain's digits are not the node's number.
        let short = short(name);
        let end = short.trim_end_matches(|c: char| !c.is_ascii_digit()).len();
        let start = short[..end].trim_end_matches(|c: char| c.is_ascii_digit()).len();
        if let (Ok(number), true) = (name[start..end].parse(), end - start <= 18) {
            families.entry((name[..start].into(), name[end..].into())).or_default().insert((end - start, number));
        } else {
            items.insert(name.to_owned());
        }
    }
    for ((prefix, suffix), numbers) in families {
        let ranges = ranges(&numbers);
        items.insert(match numbers.len() {
            1 => format!("{prefix}{ranges}{suffix}"),
            _ => format!("{prefix}[{ranges}]{suffix}"),
        });
    }
    Vec::from_iter(items).join(",")
}

/// For Slurm to read: the order stays, and no text follows a bracket, which older releases refuse.
pub fn fold_in_order(names: &[String]) -> String {
    fn split(name: &str) -> Option<(&str, (usize, u64))> {
        let (prefix, digits) = name.split_at(name.trim_end_matches(|c: char| c.is_ascii_digit()).len());
        Some((prefix, (digits.len(), digits.parse().ok().filter(|_| digits.len() <= 18)?)))
    }
    let families = names.chunk_by(|a, b| split(a).zip(split(b)).is_some_and(|(a, b)| a.0 == b.0));
    let write = |family: &[String]| match (family, split(&family[0])) {
        ([_, _, ..], Some((prefix, _))) => {
            format!("{prefix}[{}]", ranges(&family.iter().filter_map(|name| Some(split(name)?.1)).collect::<Vec<_>>()))
        }
        _ => family[0].clone(),
    };
    families.map(write).collect::<Vec<_>>().join(",")
}

fn ranges<'a>(numbers: impl IntoIterator<Item = &'a (usize, u64)>) -> String {
    let mut runs: Vec<(usize, u64, u64)> = Vec::new();
    for &(width, number) in numbers {
        match runs.last_mut() {
            Some((pad, _, last)) if *last + 1 == number && format!("{number:0pad$}", pad = *pad).len() == width => {
                *last = number;
            }
            _ => runs.push((width, number, number)),
        }
    }
    let write = |&(pad, first, last): &(usize, u64, u64)| match first == last {
        true => format!("{first:0pad$}"),
        false => format!("{first:0pad$}-{last:0pad$}"),
    };
    runs.iter().map(write).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn expands_as_slurm_does() {
        for (list, names) in [
            ("node[01-3]", "node01 node02 node03"),
            ("node[9-011]", "node9 node10 node11"),
            ("r[1-2]n[1,3]-ib", "r1n1-ib r1n3-ib r2n1-ib r2n3-ib"),
            (" a,,b\r\nc[1, 2] ", "a b c1 c2"),
            ("", ""),
        ] {
            assert_eq!(expand(list).unwrap().join(" "), names);
        }
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        for list in ["n[3-1]", "n[1", "n1]", "n[[1]]", "n[]", "n[a-b]", "n[+1]", "n[0-99999999999]", "[0-999][0-999]"] {
            assert!(expand(list).is_err(), "{list}");
        }
        assert!(expand(&"n[1-60000],".repeat(2)).is_err());
        assert!(expand(&format!("{}[1-9]", "n".repeat(300))).is_err());
    }

    #[test]
    fn folds_runs_and_keeps_padding_apart() {
        assert_eq!(
            fold(["n9", "n10", "n11", "n01", "head", "w2.t2.org", "w1.t2.org"]),
            "head,n[9,01,10-11],w[1-2].t2.org"
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn folding_keeps_every_name(names in prop::collection::btree_set("[ab]0?[0-9]{0,2}(-ib|\\.t2)?", 0..40)) {
            let reversed: Vec<_> = names.iter().rev().chain(&names).cloned().collect();
            prop_assert_eq!(expand(&fold_in_order(&reversed)).unwrap(), reversed);
            prop_assert_eq!(BTreeSet::from_iter(expand(&fold(&names)).unwrap()), names);
        }
    }
}
