//! The OpenAPI document, made from the route table.

use axum::{Json, extract::State};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde::Serialize;
use serde_json::{Value, json};

use super::describe::Operation;
use crate::web::{App, routes};

/// What the route table knows of an API route beyond its path and role.
pub struct Description {
    pub summary: &'static str,
    pub inputs: fn(&mut Operation<'_>),
    pub reply: Reply,
}

pub enum Reply {
    Typed(fn(&mut Operation<'_>)),
    /// Its media type.
    File(&'static str),
}

#[derive(Serialize, JsonSchema)]
pub struct Refusal {
    /// What happened, and what to do next.
    pub error: String,
}

const REFUSALS: &str = "401: no valid token. 403: too low a role. 404: not found. 409: the present state does not allow \
                        it. 400, 413, 415, 422: bad input. 503: the database does not answer.";

pub async fn document(State(app): State<App>) -> Json<Value> {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut responses =
        settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for route in routes() {
        let (Some(description), Some(role)) = (route.description, route.role) else { continue };
        let method = route.method.to_lowercase();
        let words = route.path.trim_start_matches("/api/v1").split(|c: char| !c.is_ascii_alphanumeric());
        let fields = json!({
            "operationId": words.filter(|word| !word.is_empty()).fold(method.clone(), |id, word| id + "_" + word),
            "summary": description.summary,
            "description": format!("Needs the {role} role, or a higher one."),
            "security": [{"token": [role.to_string()]}],
        });
        let mut operation = Operation { path: route.path, fields, responses: &mut responses };
        (description.inputs)(&mut operation);
        match description.reply {
            Reply::Typed(describe) => describe(&mut operation),
            Reply::File(kind) => {
                operation.fields["responses"]["200"] = json!({"description": "The file", "content": {kind: {}}})
            }
        }
        operation.responds::<Refusal>("default", REFUSALS);
        paths[route.path][method] = operation.fields;
    }
    let token = json!({"type": "http", "scheme": "bearer", "description": "From `nodetriage user token`. It has its account's role."});
    Json(json!({
        "openapi": "3.1.0",
        "info": {
            "title": "nodetriage",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "Later releases may add fields and values, and remove none.",
        },
        "servers": [{"url": app.site.url.as_ref().map_or("/", |url| url.as_str().trim_end_matches('/'))}],
        "paths": paths,
        "components": {"schemas": responses.take_definitions(true), "securitySchemes": {"token": token}},
    }))
}
