//! The types of an operation's arguments. A runbook computes its values, so each type takes every shape that one
//! may sensibly have. An argument that is not given is null. Numbers are plain `u32` or `u64`.

use std::{borrow::Cow, cell::Cell, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, value::MapDeserializer},
};
use serde_json::Value;

use super::{Args, Host, JobId, Problem, ProcessKey, Time, hostlist};

/// The input of an operation that takes nothing.
#[derive(Deserialize, JsonSchema)]
pub struct NoInput {}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct OnNodes {
    pub nodes: Nodes,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct OnJobs {
    pub jobs: Jobs,
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct OnProcesses {
    pub processes: Processes,
}

/// Defines a type that derefs to `$inner`, and is made from any JSON value by `$parse`.
macro_rules! argument {
    ($(#[$doc:meta])* $name:ident($inner:ty), $schema:tt, $parse:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name(pub $inner);

        impl Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let parse: fn(&Value) -> Result<$inner, String> = $parse;
                parse(&Value::deserialize(from)?).map(Self).map_err(de::Error::custom)
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn inline_schema() -> bool {
                true
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

argument! {
    /// Names or host lists, each node once. Never empty: to some tools, no name means all. May be an `Option`.
    Nodes(Vec<String>), {"type": ["string", "array"]}, |value| {
        let names = hostlist::expand(&texts(value)?.join(","))?;
        names.iter().try_for_each(|name| name.parse::<Host>().map(drop))?;
        if names.is_empty() { Err("it names no node".into()) } else { Ok(distinct(names)) }
    }
}

argument! {
    /// Never empty. May be an `Option`.
    Jobs(Vec<JobId>), {"type": ["string", "array"]}, |value| texts(value)?.iter().map(|id| id.parse()).collect()
}

argument! {
    /// Never empty.
    Processes(Vec<ProcessKey>), {"type": ["string", "array"]}, |value| {
        texts(value)?.into_iter().map(ProcessKey::try_from).collect()
    }
}

argument! {
    /// One text or lists of them, each once. Never empty. May be an `Option`.
    Texts(Vec<String>), {"type": ["string", "array"]}, texts
}

argument! {
    /// Never blank.
    Text(String), {"type": "string"}, |value| text(value).map(Into::into).ok_or_else(|| format!("{value} is no text"))
}

argument! {
    /// Anything but a text that is not blank counts as none.
    OptionalText(Option<String>), {"type": ["string", "null"]}, |value| Ok(text(value).map(Into::into))
}

argument! {
    /// The words of an optional text, however they are parted, each once.
    Words(Vec<String>), {"type": ["string", "null"]}, |value| {
        let words = text(value).unwrap_or_default().split([' ', ',', ';', ':']);
        Ok(distinct(words.filter(|word| !word.is_empty()).map(str::to_owned).collect()))
    }
}

argument! {
    OptionalTime(Option<Time>), {"type": ["string", "null"]}, |value| {
        text(value).map(|text| text.parse().map_err(|_| format!("{text:?} is no time"))).transpose()
    }
}

argument! {
    /// Anything but `true` is false.
    Flag(bool), {"type": ["boolean", "null"]}, |value| Ok(*value == Value::Bool(true))
}

impl OptionalText {
    /// For an argument that is needed only at times.
    pub fn needed(&self, name: &str) -> Result<&str, Problem> {
        self.as_deref().ok_or_else(|| missing(name))
    }
}

/// What an earlier step or the register hands over whole. None if it is not a `T`, as when that step failed.
#[derive(Clone, Debug, JsonSchema)]
pub struct Earlier<T>(pub Option<T>);

impl<'de, T: DeserializeOwned> Deserialize<'de> for Earlier<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(serde_json::from_value(Value::deserialize(from)?).ok()))
    }
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.trim().is_empty())
}

fn items(value: &Value) -> Vec<&Value> {
    value.as_array().map_or(vec![value], |list| list.iter().flat_map(items).collect())
}

/// One text or lists of them, each once.
fn texts(value: &Value) -> Result<Vec<String>, String> {
    let one = |item: &Value| item.as_str().map(str::to_owned).ok_or_else(|| format!("{item} is no text"));
    let all = distinct(items(value).into_iter().map(one).collect::<Result<_, _>>()?);
    if all.is_empty() { Err("the list is empty".into()) } else { Ok(all) }
}

fn distinct(mut items: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    items.retain(|item| seen.insert(item.clone()));
    items
}

fn missing(name: &str) -> Problem {
    Problem::new(format!("This step was given no {name}."), "Abandon the run, and start it again with a value.")
}

impl Args {
    /// One argument, where no operation's `Input` says what there is.
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Result<T, Problem> {
        T::deserialize(self.given(name)).map_err(|why| self.refuse(name, &why))
    }

    pub fn list(&self, name: &str) -> Result<Vec<String>, Problem> {
        self.get::<Texts>(name).map(|texts| texts.0)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        let reading = Cell::new("");
        let fields = names::<T>().iter().inspect(|name| reading.set(name)).map(|&name| (name, self.given(name)));
        T::deserialize(MapDeserializer::new(fields)).map_err(|why| self.refuse(reading.get(), &why))
    }

    fn given(&self, name: &str) -> &Value {
        self.0.get(name).filter(|value| !items(value).iter().all(|item| item.is_null())).unwrap_or(&Value::Null)
    }

    fn refuse(&self, name: &str, why: &serde_json::Error) -> Problem {
        if items(self.given(name)).iter().all(|item| item.is_null() || (item.is_string() && text(item).is_none())) {
            return missing(name);
        }
        let why = super::words::shorten(&why.to_string(), 400);
        Problem::new(format!("This step cannot use its {name}: {why}."), "Abandon the run, and start it again.")
    }
}

/// The fields of a struct in their order, which a schema does not keep.
pub(super) fn names<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Fields<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for Fields<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: de::Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: de::Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
            newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut names: &[&str] = &[];
    drop(T::deserialize(Fields(&mut names)));
    names
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse<T: DeserializeOwned>(args: Value) -> Result<T, String> {
        serde_json::from_value::<Args>(args).unwrap().parse().map_err(|problem| problem.what)
    }

    #[test]
    fn an_empty_list_is_an_error_and_a_pattern_is_not_an_id() {
        for nothing in [json!([]), json!(""), json!(null), json!([[], null])] {
            assert_eq!(parse::<OnNodes>(json!({"nodes": nothing})).err().unwrap(), "This step was given no nodes.");
            assert_eq!(parse::<OnJobs>(json!({"jobs": nothing})).err().unwrap(), "This step was given no jobs.");
        }
        assert!(parse::<OnNodes>(json!({"nodes": [" , "]})).is_err());
        for pattern in ["*", "--user=cms001", "12_[1-9]", "1,2"] {
            let error = parse::<OnJobs>(json!({"jobs": [pattern]})).err().unwrap();
            assert_eq!(error, format!("This step cannot use its jobs: {pattern:?} is not the id of one job."));
        }
        assert_eq!(*parse::<OnNodes>(json!({"nodes": ["n[1-2]", ["n2"]]})).unwrap().nodes, ["n1", "n2"]);
    }

    #[test]
    fn optional_arguments_may_be_absent_and_the_order_is_the_struct_s() {
        #[derive(Deserialize)]
        struct Input {
            why: Text,
            nodes: Option<Nodes>,
            note: OptionalText,
            force: Flag,
            before: Earlier<u32>,
        }
        assert_eq!(names::<Input>(), ["why", "nodes", "note", "force", "before"]);
        let input: Input = parse(json!({"why": "fan", "nodes": [null], "note": " ", "before": "x"})).unwrap();
        assert_eq!((input.why.as_str(), input.nodes, input.note.0), ("fan", None, None));
        assert_eq!((input.force.0, input.before.0), (false, None));
        // A blank list of nodes must not lift the limit that it was meant to set.
        assert_eq!(parse::<Input>(json!({"why": "fan", "nodes": ""})).err().unwrap(), "This step was given no nodes.");
    }
}
