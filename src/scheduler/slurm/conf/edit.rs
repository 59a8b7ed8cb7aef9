//! Giving one node another RealMemory, and changing nothing else.

use std::ops::Range;

use super::{Conf, PER_NODE, Statement, per_node, statements};
use crate::cluster::hostlist;

/// Replaces `span` of one file.
#[derive(Debug)]
pub struct Edit {
    pub file: usize,
    pub span: Range<usize>,
    pub text: Vec<u8>,
}

impl Edit {
    pub fn apply(&self, conf: &Conf) -> Vec<u8> {
        let old = &conf.files[self.file].bytes;
        [&old[..self.span.start], &self.text, &old[self.span.end..]].concat()
    }
}

impl Conf {
    /// A line with several nodes becomes up to three, so that the nodes keep their order.
    pub fn set_memory(&self, node: &str, megabytes: u64) -> Result<Edit, String> {
        let before = self.nodes()?;
        let definition = match before.get(node).map(Vec::as_slice) {
            Some([definition]) => definition,
            Some(several) => return Err(format!("{node} is defined {} times", several.len())),
            None => return Err(format!("no NodeName line defines {node}")),
        };
        let reserved = definition.settings.get("memspeclimit").map(|limit| limit.parse::<u64>().map_err(|_| limit));
        match reserved.transpose() {
            Err(limit) => return Err(format!("MemSpecLimit={limit} is not a plain number")),
            Ok(Some(limit)) if limit >= megabytes => {
                return Err(format!("MemSpecLimit={limit} would leave {node} no memory for jobs"));
            }
            _ if megabytes == 0 => return Err("RealMemory must be at least 1".into()),
            _ => {}
        }
        let edit = self.split(&self.statements[definition.statement], node, megabytes)?;

        let mut after = Conf { files: Vec::new(), statements: self.statements.clone() };
        after.statements.splice(definition.statement..=definition.statement, statements(&edit.text, edit.file));
        let mut expected = before;
        expected
            .entry(node.into())
            .and_modify(|own| drop(own[0].settings.insert("realmemory".into(), megabytes.to_string())));
        if after.nodes()? == expected {
            Ok(edit)
        } else {
            Err(format!("splitting {node} out of its line would change other settings"))
        }
    }

    fn split(&self, statement: &Statement, node: &str, megabytes: u64) -> Result<Edit, String> {
        let bytes = &self.files[statement.file].bytes;
        let names = hostlist::expand(&statement.words[0].value)?;
        let at = names.iter().position(|name| name == node).unwrap_or_default();
        let end_of_words = statement.words.last().map_or(0, |word| word.span.end);
        let piece = |part: Range<usize>| {
            let (mut text, mut copied, is_the_node) = (Vec::new(), statement.span.start, part == (at..at + 1));
            for word in &statement.words {
                let value = match word.key.as_str() {
                    "realmemory" if is_the_node => megabytes.to_string(),
                    "nodename" if names.len() > 1 => hostlist::fold_in_order(&names[part.clone()]),
                    key if PER_NODE.contains(&key) => match per_node(key, &word.value)? {
                        list if list.len() == 1 => continue,
                        list if list.len() == names.len() => hostlist::fold_in_order(&list[part.clone()]),
                        list => return Err(format!("{key} lists {} values for {} nodes", list.len(), names.len())),
                    },
                    _ => continue,
                };
                text.extend([&bytes[copied..word.span.start], value.as_bytes()].concat());
                copied = word.span.end;
            }
            text.extend(&bytes[copied..end_of_words]);
            if is_the_node && statement.words.iter().all(|word| word.key != "realmemory") {
                text.extend(format!(" RealMemory={megabytes}").bytes());
            }
            Ok(text)
        };
        let parts = [0..at, at..at + 1, at + 1..names.len()].into_iter().filter(|part| !part.is_empty());
        let mut pieces = parts.map(piece).collect::<Result<Vec<_>, String>>()?;
        // The line's own comment and ending stay with its last piece.
        pieces.last_mut().into_iter().for_each(|last| last.extend(&bytes[end_of_words..statement.span.end]));
        let newline: &[u8] = if bytes.windows(2).any(|pair| pair == b"\r\n") { b"\r\n" } else { b"\n" };
        Ok(Edit { file: statement.file, span: statement.span.clone(), text: pieces.join(newline) })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::{super::File, *};

    fn conf(text: &[u8]) -> Conf {
        Conf { statements: statements(text, 0), files: vec![File { path: "slurm.conf".into(), bytes: text.into() }] }
    }

    fn set(text: &str, node: &str) -> Result<String, String> {
        let conf = conf(text.as_bytes());
        Ok(String::from_utf8(conf.set_memory(node, 500)?.apply(&conf)).unwrap())
    }

    #[test]
    fn only_the_one_line_changes() {
        for (before, node, after) in [
            ("# é\nNodeName=a  realmemory=9 # old\nX=1", "a", "# é\nNodeName=a  realmemory=500 # old\nX=1"),
            (
                "NodeName=a\u{a0}RealMemory=9\u{a0}CPUs=2\u{202f}\\\u{a0}\n Weight=1",
                "a",
                "NodeName=a\u{a0}RealMemory=500\u{a0}CPUs=2\u{202f}\\\u{a0}\n Weight=1",
            ),
            (
                "NodeName=DEFAULT RealMemory=9\nNodeName=a CPUs=2",
                "a",
                "NodeName=DEFAULT RealMemory=9\nNodeName=a CPUs=2 RealMemory=500",
            ),
            (
                "\u{feff}NodeName=n[08-11] Feature=skl RealMemory=9 # c\r\n",
                "n09",
                "\u{feff}NodeName=n08 Feature=skl RealMemory=9\r\nNodeName=n09 Feature=skl RealMemory=500\r\nNodeName=n[10-11] Feature=skl RealMemory=9 # c\r\n",
            ),
            (
                "NodeName=n[3,1,2] NodeAddr=10.0.0.[7-9] \\\n  NodeHostname=h Port=7000-7002\n",
                "n2",
                "NodeName=n[3,1] NodeAddr=10.0.0.[7-8] \\\n  NodeHostname=h Port=[7000-7001]\nNodeName=n2 NodeAddr=10.0.0.9 \\\n  NodeHostname=h Port=7002 RealMemory=500\n",
            ),
        ] {
            assert_eq!(set(before, node).unwrap(), after);
        }
    }

    #[test]
    fn what_cannot_be_done_safely_is_refused() {
        for (text, why) in [
            ("NodeName=n[1-2]\nNodeName=n1", "defined 2 times"),
            ("#NodeName=n1\nNodeName=n10", "no NodeName line"),
            ("NodeName=DEFAULT MemSpecLimit=500\nNodeName=n1", "MemSpecLimit=500"),
            ("NodeName=n[1-3] NodeAddr=a,b", "2 values for 3 nodes"),
            ("NodeName=DEFAULT Port=[1-2]\nNodeName=n[1-2]", "would change other settings"),
        ] {
            assert!(set(text, "n1").unwrap_err().contains(why), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_setting_but_the_one_stays(
            lines in prop::collection::vec(
                ("\\[0?[1-8]-1[0-2]\\]|\\[3,1,07\\]|\\[1-2\\]n\\[09-11\\]|5", "( | \\\\\n\t)(RealMemory=900|REALMEMORY = 7|CPUs=4|Feature=\"a,b\")", any::<bool>(), "( # x=1)?"),
                1..5,
            ),
            pick in any::<prop::sample::Index>(),
            crlf in any::<bool>(),
        ) {
            let line = |(at, (names, setting, paired, comment)): (usize, &(String, String, bool, String))| {
                let addresses = if *paired { format!(" NodeAddr=ib{at}-{names}") } else { String::new() };
                format!("NodeName=DEFAULT Weight={at}\nNodeName=r{at}x{names}{addresses}{setting}{comment}\n")
            };
            let text = lines.iter().enumerate().map(line).collect::<String>().replace('\n', if crlf { "\r\n" } else { "\n" });
            let mut nodes = conf(text.as_bytes()).nodes().unwrap();
            let node = pick.get(&nodes.keys().cloned().collect::<Vec<_>>()).clone();
            let edited = set(&text, &node).unwrap();
            nodes.get_mut(&node).unwrap()[0].settings.insert("realmemory".into(), "500".into());
            prop_assert_eq!(conf(edited.as_bytes()).nodes().unwrap(), nodes);
            prop_assert_eq!(edited.matches('#').count(), text.matches('#').count());
        }
    }
}
