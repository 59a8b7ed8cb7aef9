//! All the incidents of a search, as one file.

use axum::{
    Extension, Json,
    extract::{Query, State},
    http::header,
    response::IntoResponse,
};
use serde_json::{Value, json};

use super::read::Summary;
use crate::{
    auth::Actor,
    incident::{self, Filter},
    web::{App, error::Result},
};

const COLUMNS: [&str; 19] = [
    "id",
    "cluster",
    "scheduler",
    "kind",
    "status",
    "severity",
    "title",
    "nodes",
    "jobs",
    "job_owners",
    "owner",
    "opened_at",
    "resolved_at",
    "category",
    "fault",
    "cause",
    "resolution",
    "ticket",
    "flagged",
];

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Export {
    incidents: Vec<ExportedIncident>,
}

#[derive(serde::Serialize, schemars::JsonSchema)]
struct ExportedIncident {
    #[serde(flatten)]
    summary: Summary,
    job_owners: Vec<String>,
    resolution: Option<String>,
}

pub async fn json(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Query(filter): Query<Filter>,
) -> Result<([(header::HeaderName, &'static str); 1], Json<Export>)> {
    let file = [(header::CONTENT_DISPOSITION, "attachment; filename=\"incidents.json\"")];
    Ok((file, Json(Export { incidents: records(&app, &filter, &by).await? })))
}

pub async fn csv(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Query(filter): Query<Filter>,
) -> Result<impl IntoResponse> {
    let file = [
        (header::CONTENT_TYPE, "text/csv; charset=utf-8"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"incidents.csv\""),
    ];
    Ok((file, table(&records(&app, &filter, &by).await?).expect("rows of one length are written to memory")))
}

async fn records(app: &App, filter: &Filter, by: &Actor) -> Result<Vec<ExportedIncident>> {
    let found = incident::export(&mut *app.db().await?, &app.with_zone(filter), by.role).await?;
    let records = found.into_iter().map(|(incident, job_owners)| ExportedIncident {
        resolution: incident.resolution.clone(),
        summary: incident.into(),
        job_owners,
    });
    Ok(records.collect())
}

/// Excel needs the byte order mark to read UTF-8.
fn table(records: &[ExportedIncident]) -> anyhow::Result<Vec<u8>> {
    let mut format = csv::WriterBuilder::new();
    format.quote_style(csv::QuoteStyle::Always).terminator(csv::Terminator::CRLF);
    let mut writer = format.from_writer(Vec::from("\u{feff}"));
    writer.write_record(COLUMNS)?;
    for record in records.iter().map(|record| json!(record)) {
        writer.write_record(COLUMNS.map(|column| defused(&text(&record[column]))))?;
    }
    Ok(writer.into_inner()?)
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(" "),
        other => other.to_string(),
    }
}

/// Puts an apostrophe before what a spreadsheet would run as a formula. One that expects another
/// separator also starts a cell after a semicolon, a tab or a line break, whatever the quotes say.
fn defused(cell: &str) -> String {
    let parts = cell.split_inclusive([';', '\t', '\r', '\n']).map(|part| {
        let start = part.trim_start_matches(|c: char| c.is_whitespace() || c.is_control() || c == '"');
        if start.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            format!("'{part}")
        } else {
            part.into()
        }
    });
    parts.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_cell_can_start_a_formula() {
        for (cell, safe) in [
            ("=1+1", "'=1+1"),
            (" @SUM(A1)", "' @SUM(A1)"),
            ("\t-2", "\t'-2"),
            ("a;+1\n=2", "a;'+1\n'=2"),
            ("a=b; c-d", "a=b; c-d"),
        ] {
            assert_eq!(defused(cell), safe);
        }
    }
}
