//! What every page knows about its request.

use std::sync::Arc;

use askama::filters::Safe;
use axum::{extract::FromRequestParts, http::request::Parts};

use super::{App, error::Failure, format, rejected::Rejected, sso::ByProxy, sub_path::Root};
use crate::{
    auth::{Actor, Role},
    notice::{self, Notice},
};

pub struct Page {
    pub root: Root,
    pub actor: Option<Actor>,
    pub by_proxy: bool,
    pub rejected: Option<Arc<Rejected>>,
    pub path: String,
    pub unread: Vec<Notice>,
}

impl FromRequestParts<App> for Page {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self, Failure> {
        let (actor, rejected) = (parts.extensions.get::<Actor>().cloned(), parts.extensions.get().cloned());
        let unread = match &actor {
            Some(actor) => notice::unread(&mut *app.db().await?, &actor.name).await?,
            None => Vec::new(),
        };
        let by_proxy = parts.extensions.get::<ByProxy>().is_some();
        Ok(Self { root: app.root.clone(), actor, by_proxy, rejected, path: parts.uri.to_string(), unread })
    }
}

impl Page {
    pub fn for_error(root: Root, rejected: Arc<Rejected>) -> Self {
        Self { root, actor: None, by_proxy: false, rejected: Some(rejected), path: String::new(), unread: Vec::new() }
    }

    pub fn markdown(&self, text: &str) -> Safe<String> {
        format::markdown(&self.root, text)
    }

    pub fn can_operate(&self) -> bool {
        self.has(Role::Operator)
    }

    pub fn has(&self, role: Role) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.role >= role)
    }

    pub fn is(&self, name: &str) -> bool {
        self.actor.as_ref().is_some_and(|actor| actor.name == name)
    }

    pub fn is_unread(&self, notice: &Notice) -> bool {
        self.unread.iter().any(|unread| unread.id == notice.id)
    }

    /// For a page on which several buttons send the same fields.
    pub fn rejected_form(&self) -> &str {
        self.rejected.as_ref().map_or("", |rejected| &rejected.form)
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
