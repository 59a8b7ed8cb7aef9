//! The lead's pages, and the review forms of the incident page.

use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension, Form,
    extract::{Path, Query, State},
    response::Redirect,
};
use serde::Deserialize;

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Actor,
    cluster::{FollowUpId, IncidentId},
    incident::{
        audit::{self, Event, Topic},
        review::{self, FollowUp, TypedFollowUp, Unreviewed},
    },
};

type By = Extension<Actor>;

#[derive(Template, WebTemplate)]
#[template(path = "review.html")]
pub struct ReviewPage {
    page: Page,
    unreviewed: Vec<Unreviewed>,
    older: Option<IncidentId>,
    /// Each with whether it is overdue.
    follow_ups: Vec<(FollowUp, bool)>,
}

#[derive(Deserialize)]
pub struct Paging {
    before: Option<IncidentId>,
}

pub async fn show(State(app): State<App>, page: Page, Query(paging): Query<Paging>) -> Result<ReviewPage> {
    let db = &mut *app.db().await?;
    let (unreviewed, older) = review::unreviewed(db, paging.before).await?;
    Ok(ReviewPage { page, unreviewed, older, follow_ups: open_follow_ups(db, &app).await? })
}

/// Each with whether it is overdue, by its cluster's clock.
pub(super) async fn open_follow_ups(db: &mut sqlx::PgConnection, app: &App) -> sqlx::Result<Vec<(FollowUp, bool)>> {
    let all = review::open_follow_ups(db).await?.into_iter().map(|follow_up| {
        let overdue = follow_up.is_overdue(&app.settings(&follow_up.cluster));
        (follow_up, overdue)
    });
    Ok(all.collect())
}

impl FollowUp {
    pub(super) fn offers_closing(&self, page: &Page) -> bool {
        self.done_by.is_none() && page.actor.as_ref().is_some_and(|actor| self.may_be_closed_by(actor))
    }
}

#[derive(Template, WebTemplate)]
#[template(path = "audit.html")]
pub struct AuditPage {
    page: Page,
    filter: audit::Filter,
    events: Vec<Event>,
    /// The query of the next page.
    older: Option<String>,
}

pub async fn audit(State(app): State<App>, page: Page, Query(filter): Query<audit::Filter>) -> Result<AuditPage> {
    let (events, next) = audit::events(&mut *app.db().await?, &filter).await?;
    Ok(AuditPage { page, filter, events, older: next.and_then(|next| serde_html_form::to_string(next).ok()) })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Comment {
    note: String,
    reviewed: bool,
}

pub async fn comment(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(typed): Form<Comment>,
) -> Result<Redirect> {
    match typed.reviewed {
        true => app.mark_reviewed(id, &typed.note, &by).await?,
        false => app.comment(id, &typed.note, &by).await?,
    }
    Ok(app.root.back_to(id))
}

pub async fn add_follow_up(
    State(app): State<App>,
    by: By,
    Path(id): Path<IncidentId>,
    Form(typed): Form<TypedFollowUp>,
) -> Result<Redirect> {
    app.add_follow_up(id, &typed, &by).await?;
    Ok(app.root.back_to(id))
}

pub async fn move_follow_up(
    State(app): State<App>,
    by: By,
    Path((id, follow_up)): Path<(IncidentId, FollowUpId)>,
    Form(typed): Form<TypedFollowUp>,
) -> Result<Redirect> {
    app.move_follow_up(id, follow_up, &typed, &by).await?;
    Ok(app.root.back_to(id))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Closing {
    from_list: bool,
}

pub async fn close_follow_up(
    State(app): State<App>,
    by: By,
    Path((id, follow_up)): Path<(IncidentId, FollowUpId)>,
    Form(typed): Form<Closing>,
) -> Result<Redirect> {
    app.close_follow_up(id, follow_up, &by).await?;
    Ok(if typed.from_list { app.root.redirect("/review") } else { app.root.back_to(id) })
}
