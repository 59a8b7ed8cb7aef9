//! Makes `docs/operations.md` from the operations' types and the comments on their fields.

use indexmap::IndexMap;
use schemars::Schema;
use serde_json::Value;

use super::{
    catalogue,
    results::{Answered, EveryStep, Exited, IncidentInTemplate},
};
use crate::{
    cluster::{Operation, Schemas, Sent, schema_of},
    scheduler,
};

const REGENERATE: &str = "NODETRIAGE_WRITE_DOCS=1 cargo test --lib runbook::manual";

/// In the struct's order, which only `required` keeps.
fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let required = schema["required"].as_array().map_or(&[][..], Vec::as_slice);
    let mut fields = Vec::from_iter(schema["properties"].as_object().into_iter().flatten());
    fields.sort_by_key(|(name, _)| required.iter().position(|own| own == *name).unwrap_or(usize::MAX));
    fields.into_iter()
}

fn line(name: &str, field: &Value, remark: &str) -> String {
    let inner = Vec::from_iter(fields(&field["items"]).map(|(name, _)| format!("`{name}`")));
    let inner = if inner.is_empty() { String::new() } else { format!("Each has {}.", inner.join(", ")) };
    let text = format!("{} {inner}", field["description"].as_str().unwrap_or_default());
    let text = Vec::from_iter(text.split_whitespace()).join(" ");
    format!("`{name}`{remark}{}{text}", if text.is_empty() { "" } else { ": " })
}

fn results(schema: &Schema) -> String {
    Vec::from_iter(fields(schema.as_value()).map(|(name, field)| line(name, field, ""))).join("<br>")
}

fn row(operation: Operation) -> String {
    let Schemas { input, results: given } = operation.schemas().expect("every operation in the catalogue has types");
    let arguments = operation.params().iter().map(|&name| {
        let field = &input.as_value()["properties"][name];
        let is_optional = field["type"].as_array().is_some_and(|types| types.contains(&"null".into()));
        line(name, field, if is_optional { " (optional)" } else { "" })
    });
    let arguments = Vec::from_iter(arguments);
    // A struct with `flatten` has no list of fields, and would get no arguments.
    assert_eq!(arguments.len(), fields(input.as_value()).count(), "{}", operation.name());
    let given = if matches!(operation, Operation::Probe(_)) { results(&given) } else { String::new() };
    format!("| `{}` | {} | {} | {given} |\n", operation.name(), operation.effect(), arguments.join("<br>"))
}

fn page() -> String {
    let mut page = format!(
        "<!-- Made from the code by `{REGENERATE}`. -->\n\n# Operations\n\n\
         What a [runbook](runbooks.md) can name, and what its later steps can use. The effect belongs to the operation,\n\
         so a file cannot lower it.\n\n## Results of steps\n\n| Of | Results |\n|---|---|\n"
    );
    for (of, schema) in [
        ("Every step", schema_of::<EveryStep>()),
        ("`ask`", schema_of::<Answered>()),
        ("`act`, `undo`, and a `script` that is not approved as `read`", schema_of::<Sent>()),
        ("`script`", schema_of::<Exited>()),
        ("`incident`, in a `draft`, `follow_up` or `notify`", schema_of::<IncidentInTemplate>()),
    ] {
        page += &format!("| {of} | {} |\n", results(&schema));
    }
    let mut rows = std::collections::BTreeMap::<_, Vec<_>>::new();
    for &scheduler in scheduler::ALL {
        for operation in catalogue::operations(scheduler) {
            rows.entry((operation.effect(), row(operation))).or_default().push(scheduler.title());
        }
    }
    let mut tables = IndexMap::<_, String>::new();
    rows.into_iter().for_each(|((_, row), schedulers)| *tables.entry(schedulers).or_default() += &row);
    tables.sort_by(|a, _, b, _| b.len().cmp(&a.len()).then(a.cmp(b)));
    for (titles, rows) in tables {
        let title = if titles.len() == scheduler::ALL.len() { "Every scheduler".into() } else { titles.join(" and ") };
        page += &format!("\n## {title}\n\n| Operation | Effect | Arguments | Results |\n|---|---|---|---|\n{rows}");
    }
    page
}

#[test]
fn the_manual_lists_each_operation_as_it_is() {
    let path = "docs/operations.md";
    if std::env::var_os("NODETRIAGE_WRITE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page(), "{path} is out of date. Run `{REGENERATE}`.");
}
