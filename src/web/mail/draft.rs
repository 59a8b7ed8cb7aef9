use askama::Template;
use askama_web::WebTemplate;
use axum::{
    Extension,
    extract::{Path, Query, State},
    response::{IntoResponse, Redirect},
};
use axum_extra::extract::Form;
use serde::Deserialize;

use crate::{
    auth::Actor,
    cluster::{DraftId, IncidentId},
    config::Site,
    outbox,
    report::{Edit, Mail},
    web::{
        App,
        download::{EML, download},
        error::Result,
        format,
        page::Page,
    },
};

/// An incident's id, and that of one of its drafts.
type Within = Path<(IncidentId, DraftId)>;

#[derive(Template, WebTemplate)]
#[template(path = "mail/draft.html")]
pub struct DraftPage {
    page: Page,
    site: std::sync::Arc<Site>,
    mail: Mail,
    /// The browser that asks shows the mail as it no longer is.
    is_behind: bool,
}

/// The preview and the form never change under a reader's eyes. An open page only asks whether they are current.
#[derive(Deserialize)]
pub struct Open {
    showing: Option<String>,
}

fn showing(mail: &Mail) -> String {
    if mail.has_gone() { "gone".into() } else { mail.letter.hash() }
}

impl DraftPage {
    /// The refused form, if it was made from the mail as it is stored. Refilling an older one would undo a colleague's edit.
    fn refilled(&self) -> Option<&str> {
        let form = self.page.rejected_form();
        self.page.was_ticked(form, "hash", self.mail.letter.hash()).then_some(form)
    }

    fn value(&self, field: &str, stored: &str) -> String {
        self.refilled().map_or(stored.into(), |form| self.page.value(form, field, stored))
    }

    fn goes_to(&self, list: &String) -> bool {
        self.refilled()
            .map_or(self.mail.draft.list_names().contains(list), |form| self.page.was_ticked(form, "list", list))
    }

    /// What was typed into the field, if it is neither stored nor back in the form.
    fn unsaved(&self, field: &str, stored: &str) -> Option<String> {
        let typed = self.page.value(self.page.rejected_form(), field, stored).replace("\r\n", "\n");
        (self.refilled().is_none() && typed != stored).then_some(typed)
    }
}

pub async fn show(
    State(app): State<App>,
    page: Page,
    Path((id, draft)): Within,
    Query(open): Query<Open>,
) -> Result<DraftPage> {
    let mail = Mail::get(&mut *app.db().await?, id, draft, &app.site).await?;
    Ok(DraftPage {
        page,
        is_behind: open.showing.is_some_and(|shown| shown != showing(&mail)),
        mail,
        site: app.site.clone(),
    })
}

pub async fn save(State(app): State<App>, Path((id, draft)): Within, Form(typed): Form<Edit>) -> Result<Redirect> {
    app.save_mail(id, draft, &typed).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/mail/{draft}")))
}

pub async fn send(
    State(app): State<App>,
    by: Extension<Actor>,
    Path((id, draft)): Within,
    Form(typed): Form<Edit>,
) -> Result<Redirect> {
    app.send_mail(id, draft, &typed, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/mail/{draft}")))
}

pub async fn hand_out(
    State(app): State<App>,
    Path((id, draft)): Within,
    Form(typed): Form<Edit>,
) -> Result<impl IntoResponse> {
    let mail = app.hand_out_mail(id, draft, &typed).await?;
    Ok(download(EML, format!("draft-{draft}.eml"), mail.letter.eml(&app.site)))
}

pub async fn stop(State(app): State<App>, by: Extension<Actor>, Path((id, draft)): Within) -> Result<Redirect> {
    app.stop_mail(id, draft, &by).await?;
    Ok(app.root.redirect(&format!("/incidents/{id}/mail/{draft}")))
}

pub async fn discard(State(app): State<App>, Path((id, draft)): Within) -> Result<Redirect> {
    app.discard_mail(id, draft).await?;
    Ok(app.root.back_to(id))
}
