//! Every link of every template works under a sub-path, also on pages that `proxy.rs` does not reach.

use std::{fs, path::Path};

use regex::Regex;

/// `url` is a variable that starts with the root, and `elsewhere` one that holds another site's address.
const STARTS: [&str; 5] = ["{{ page.root }}", "#", "{{ url }}", "{{ elsewhere }}\"", "https://"];

fn strays(template: &str) -> Vec<&str> {
    let link = Regex::new(r#"\b(?:href|src|action|formaction|data-live-page|data-[a-z-]*url)=["']?"#).unwrap();
    let other = Regex::new(r#"\bdata-[a-z-]+=["']?/|let url = "#).unwrap();
    let links =
        link.find_iter(template).filter(|at| !STARTS.iter().any(|start| template[at.end()..].starts_with(start)));
    let rooted = Regex::new(r#"\Alet url = "\{\}/[^"]*"\|format\(page\.root,"#).unwrap();
    let others = other.find_iter(template).filter(|at| !rooted.is_match(&template[at.start()..]));
    links.chain(others).filter_map(|at| template[at.start()..].lines().next()).collect()
}

fn check(path: &Path) -> usize {
    if let Ok(entries) = fs::read_dir(path) {
        return entries.map(|entry| check(&entry.unwrap().path())).sum();
    }
    let template = fs::read_to_string(path).unwrap();
    let strays = strays(&template);
    assert!(strays.is_empty(), "in {}, start these with {{{{ page.root }}}}: {strays:#?}", path.display());
    template.matches(STARTS[0]).count()
}

#[test]
fn every_link_of_a_template_starts_with_the_root() {
    assert!(check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("templates")) > 100);
}

#[test]
fn a_link_without_the_root_is_noticed() {
    for stray in [
        r#"<a href="/incidents">"#,
        r#"<a href="{{ figure.link }}">"#,
        r#"<img src='/a'>"#,
        r#"<form action=/a>"#,
        r#"<button formaction="/a">"#,
        r#"<main data-next="/a">"#,
        r#"<main data-version-url="{{ path }}">"#,
        r#"{% let url = "/incidents/{}"|format(id) %}"#,
    ] {
        assert_eq!(strays(stray).len(), 1, "{stray}");
    }
}
