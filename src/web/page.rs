//! What every page knows about its request.

use std::{convert::Infallible, sync::Arc};

use axum::{extract::FromRequestParts, http::request::Parts};

use super::rejected::Rejected;
use crate::auth::{Actor, Role};

#[derive(Default)]
pub struct Page {
    pub actor: Option<Actor>,
    pub rejected: Option<Arc<Rejected>>,
    pub path: String,
}

impl<S: Sync> FromRequestParts<S> for Page {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Infallible> {
        let (actor, rejected) = (parts.extensions.get().cloned(), parts.extensions.get().cloned());
        Ok(Self { actor, rejected, path: parts.uri.to_string() })
    }
}

impl Page {
    pub fn for_error(rejected: Arc<Rejected>) -> Self {
        Self { rejected: Some(rejected), ..Self::default() }
    }

    pub fn can_operate(&self) -> bool {
        self.has(Role::Operator)
    }

    pub fn has(&self, role: Role) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.role >= role)
    }

    pub fn was_rejected(&self, form: &str) -> bool {
        self.rejected.as_ref().is_some_and(|rejected| rejected.form == form)
    }

    /// What was typed into the field if its form was just rejected, and otherwise `usual`.
    pub fn value(&self, form: &str, field: &str, usual: impl ToString) -> String {
        self.typed(form, field).next().map_or_else(|| usual.to_string(), str::to_owned)
    }

    pub fn was_ticked(&self, form: &str, field: &str, value: impl ToString) -> bool {
        self.typed(form, field).any(|typed| typed == value.to_string())
    }

    fn typed(&self, form: &str, field: &str) -> impl Iterator<Item = &str> {
        let fields =
            self.rejected.iter().filter(move |rejected| rejected.form == form).flat_map(|rejected| &rejected.fields);
        fields.filter(move |(name, _)| name == field).map(|(_, value)| value.as_str())
    }
}
