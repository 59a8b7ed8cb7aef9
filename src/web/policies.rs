use askama::Template;
use askama_web::WebTemplate;
use axum::{Extension, Form, extract::State, response::Redirect};

use super::{App, error::Result, format, page::Page};
use crate::{
    auth::Actor,
    report::morning::Morning,
    service::policies::{Policies, WhichPolicy},
};

#[derive(Template, WebTemplate)]
#[template(path = "policies.html")]
pub struct PoliciesPage {
    page: Page,
    all: Policies,
    morning: Morning,
}

pub async fn show(State(app): State<App>, page: Page) -> Result<PoliciesPage> {
    let all = app.policies().await?;
    Ok(PoliciesPage { page, all, morning: Morning::of(&mut *app.db().await?, &app.fleet, &app.site).await? })
}

pub async fn stop(State(app): State<App>, Extension(by): Extension<Actor>) -> Result<Redirect> {
    app.stop_policies(&by).await?;
    Ok(app.root.redirect("/policies"))
}

pub async fn start(
    State(app): State<App>,
    Extension(by): Extension<Actor>,
    Form(which): Form<WhichPolicy>,
) -> Result<Redirect> {
    app.start_policy(&which, &by).await?;
    Ok(app.root.redirect("/policies"))
}
