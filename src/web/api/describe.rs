//! Reads what a route takes and gives from its handler's signature, so that the two cannot differ.

use axum::{
    Extension, Json,
    extract::{Path, Query, State},
    response::NoContent,
};
use schemars::{JsonSchema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Value, json};

use super::write::Created;
use crate::web::error::Result;

/// An OpenAPI operation, while it is being filled in.
pub struct Operation<'a> {
    pub path: &'static str,
    pub fields: Value,
    /// Collects the types that responses share.
    pub responses: &'a mut SchemaGenerator,
}

impl Operation<'_> {
    pub fn responds<T: JsonSchema>(&mut self, status: &str, description: &str) {
        let content = json!({"application/json": {"schema": self.responses.subschema_for::<T>()}});
        self.fields["responses"][status] = json!({"description": description, "content": content});
    }

    fn add_parameter(&mut self, parameter: Value) {
        match &mut self.fields["parameters"] {
            Value::Array(all) => all.push(parameter),
            none => *none = json!([parameter]),
        }
    }
}

fn request_schema<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().for_deserialize().with(|settings| settings.inline_subschemas = true);
    T::json_schema(&mut settings.into_generator()).to_value()
}

pub trait Input {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> Input for State<T> {}

impl<T> Input for Extension<T> {}

impl<T: JsonSchema> Input for Path<T> {
    fn describe(operation: &mut Operation<'_>) {
        let (schema, path) = (request_schema::<T>(), operation.path);
        for (position, name) in path.split(['{', '}']).skip(1).step_by(2).enumerate() {
            let schema = schema["prefixItems"].get(position).unwrap_or(&schema);
            operation.add_parameter(json!({"name": name, "in": "path", "required": true, "schema": schema}));
        }
    }
}

impl<T: JsonSchema> Input for Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        for (name, schema) in request_schema::<T>()["properties"].as_object().into_iter().flatten() {
            operation.add_parameter(json!({"name": name, "in": "query", "schema": schema}));
        }
    }
}

impl<T: JsonSchema> Input for axum_extra::extract::Query<T> {
    fn describe(operation: &mut Operation<'_>) {
        <Query<T> as Input>::describe(operation);
    }
}

impl<T: JsonSchema> Input for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        let content = json!({"application/json": {"schema": request_schema::<T>()}});
        operation.fields["requestBody"] = json!({"required": true, "content": content});
    }
}

pub trait Output {
    fn describe(operation: &mut Operation<'_>);
}

impl<T: Output> Output for Result<T> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<Headers, T: Output> Output for (Headers, T) {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Output for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.responds::<T>("200", "The answer");
    }
}

impl<T: JsonSchema> Output for Created<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.responds::<T>("201", "Created, or already under way");
    }
}

impl Output for NoContent {
    fn describe(operation: &mut Operation<'_>) {
        operation.fields["responses"]["204"] = json!({"description": "Done"});
    }
}

/// A handler whose arguments can all be described.
pub trait Describable<Inputs> {
    type Reply;

    fn describe_inputs(operation: &mut Operation<'_>);
}

macro_rules! describable {
    ($($input:ident),*) => {
        impl<F: Fn($($input),*) -> R, R: Future, $($input: Input),*> Describable<($($input,)*)> for F {
            type Reply = R::Output;

            fn describe_inputs(operation: &mut Operation<'_>) {
                $($input::describe(operation);)*
            }
        }
    };
}

describable!(A);
describable!(A, B);
describable!(A, B, C);
describable!(A, B, C, D);
