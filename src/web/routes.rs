//! Every route, with the least role that may use it. No handler is reachable except from here.

use axum::{
    extract::DefaultBodyLimit,
    handler::Handler,
    routing::{self, MethodRouter},
};

use super::{
    App, accounts, api, assets, bundle, evidence, export, incident, incident_list, login,
    mail::{digest, draft, report},
    node, notices, overview, paste, register, review, runbooks, tasks, trends,
};
use crate::auth::Role;

const ANYONE: Option<Role> = None;
const VIEWER: Option<Role> = Some(Role::Viewer);
const OPERATOR: Option<Role> = Some(Role::Operator);
const LEAD: Option<Role> = Some(Role::Lead);
const ADMIN: Option<Role> = Some(Role::Admin);

pub struct Route {
    pub method: &'static str,
    pub path: &'static str,
    pub role: Option<Role>,
    pub(super) handler: MethodRouter<App>,
}

fn get<T: 'static>(role: Option<Role>, path: &'static str, handler: impl Handler<T, App>) -> Route {
    Route { method: "GET", path, role, handler: routing::get(handler) }
}

fn post<T: 'static>(role: Option<Role>, path: &'static str, handler: impl Handler<T, App>) -> Route {
    Route { method: "POST", path, role, handler: routing::post(handler) }
}

pub fn routes() -> Vec<Route> {
    vec![
        get(ANYONE, "/healthz", assets::health),
        get(ANYONE, "/static/{file}", assets::file),
        get(ANYONE, "/login", login::form),
        post(ANYONE, "/login", login::sign_in),
        post(VIEWER, "/logout", login::sign_out),
        get(VIEWER, "/password", accounts::password_form),
        post(VIEWER, "/password", accounts::change_own_password),
        get(ADMIN, "/accounts", accounts::show),
        post(ADMIN, "/accounts/add", accounts::add),
        post(ADMIN, "/accounts/role", accounts::set_role),
        post(ADMIN, "/accounts/status", accounts::set_disabled),
        post(ADMIN, "/accounts/password", accounts::set_password),
        post(ADMIN, "/accounts/tokens", accounts::issue_token),
        post(ADMIN, "/accounts/tokens/{token}/revoke", accounts::revoke_token),
        get(LEAD, "/review", review::show),
        get(LEAD, "/review/audit", review::audit),
        post(LEAD, "/incidents/{id}/review", review::comment),
        post(LEAD, "/incidents/{id}/follow-ups", review::add_follow_up),
        post(LEAD, "/incidents/{id}/follow-ups/{follow_up}", review::move_follow_up),
        post(OPERATOR, "/incidents/{id}/follow-ups/{follow_up}/done", review::close_follow_up),
        get(OPERATOR, "/incidents/{id}/bundle.tar.gz", bundle::download),
        get(OPERATOR, "/api/v1/incidents/{id}/bundle.tar.gz", bundle::download),
        get(VIEWER, "/", overview::show),
        post(OPERATOR, "/clusters/{cluster}/sweep", overview::sweep),
        get(VIEWER, "/clusters/{cluster}/nodes/{node}", node::show),
        get(VIEWER, "/clusters/{cluster}/tasks", tasks::list),
        get(VIEWER, "/clusters/{cluster}/tasks/{runbook}", tasks::show),
        post(OPERATOR, "/clusters/{cluster}/tasks/{runbook}", runbooks::start_on_cluster),
        get(VIEWER, "/runbooks", runbooks::catalogue),
        get(OPERATOR, "/clusters/{cluster}/runbooks/{runbook}", runbooks::form_for_cluster),
        post(OPERATOR, "/clusters/{cluster}/runbooks/{runbook}", runbooks::start_on_cluster),
        get(OPERATOR, "/incidents/{id}/runbooks/{runbook}", runbooks::form_for_incident),
        post(OPERATOR, "/incidents/{id}/runbooks/{runbook}", runbooks::start_in_incident),
        get(VIEWER, "/notices", notices::show),
        post(VIEWER, "/notices/read", notices::mark_read),
        get(VIEWER, "/register", register::show),
        post(OPERATOR, "/register/{entry}/undo", runbooks::undo),
        get(VIEWER, "/incidents", incident_list::show),
        get(VIEWER, "/incidents.csv", export::csv),
        get(VIEWER, "/incidents.json", export::json),
        get(VIEWER, "/paste", paste::show),
        post(OPERATOR, "/paste", paste::read.layer(DefaultBodyLimit::max(paste::MAX_FORM))),
        post(OPERATOR, "/paste/incident", paste::open.layer(DefaultBodyLimit::max(paste::MAX_FORM))),
        get(VIEWER, "/trends", trends::show),
        post(OPERATOR, "/incidents/resolve", incident_list::resolve),
        get(OPERATOR, "/incidents/new", incident_list::form),
        post(OPERATOR, "/incidents/new", incident_list::open),
        get(VIEWER, "/incidents/{id}", incident::show),
        get(VIEWER, "/incidents/{id}/version", incident::version),
        post(OPERATOR, "/incidents/{id}/details", incident::forms::details),
        post(OPERATOR, "/incidents/{id}/cause", incident::forms::cause),
        post(OPERATOR, "/incidents/{id}/notes", incident::forms::note),
        post(OPERATOR, "/incidents/{id}/resolve", incident::forms::resolve),
        post(OPERATOR, "/incidents/{id}/reopen", incident::forms::reopen),
        post(OPERATOR, "/incidents/{id}/runs/{run}/hand-over", incident::forms::hand_over),
        post(OPERATOR, "/incidents/{id}/runs/{run}/abandon", incident::forms::abandon),
        post(OPERATOR, "/incidents/{id}/steps/{step}/answer", incident::forms::answer),
        post(OPERATOR, "/incidents/{id}/steps/{step}/confirm", incident::forms::confirm),
        post(OPERATOR, "/incidents/{id}/steps/{step}/approve", incident::forms::approve),
        post(OPERATOR, "/incidents/{id}/steps/{step}/refuse", incident::forms::refuse),
        post(OPERATOR, "/incidents/{id}/steps/{step}/read-back", incident::forms::read_back),
        post(OPERATOR, "/incidents/{id}/steps/{step}/judge", incident::forms::judge),
        post(OPERATOR, "/incidents/{id}/steps/{step}/retry", incident::forms::retry),
        post(OPERATOR, "/incidents/{id}/steps/{step}/skip", incident::forms::skip),
        post(OPERATOR, "/incidents/{id}/paste", evidence::paste),
        post(OPERATOR, "/incidents/{id}/upload", evidence::upload.layer(DefaultBodyLimit::max(evidence::MAX_UPLOAD))),
        get(OPERATOR, "/incidents/{id}/evidence/{entry}", evidence::show),
        get(OPERATOR, "/incidents/{id}/evidence/{entry}/raw", evidence::raw),
        post(ADMIN, "/incidents/{id}/evidence/{entry}/purge", evidence::purge),
        get(VIEWER, "/incidents/{id}/report", report::preview),
        post(OPERATOR, "/incidents/{id}/report", report::write_mail),
        get(VIEWER, "/incidents/{id}/report/print", report::print),
        get(VIEWER, "/incidents/{id}/report.md", report::markdown),
        get(VIEWER, "/api/v1/incidents/{id}/report.md", report::markdown),
        get(OPERATOR, "/incidents/{id}/mail/{draft}", draft::show),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/save", draft::save),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/send", draft::send),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/discard", draft::discard),
        post(OPERATOR, "/incidents/{id}/flag", digest::flag),
        get(VIEWER, "/digest", digest::show),
        get(VIEWER, "/digest.eml", digest::eml),
        post(OPERATOR, "/digest/send", digest::send),
        post(OPERATOR, "/digest/presented", digest::presented),
        get(VIEWER, "/incidents/{id}/report.txt", report::text),
        get(VIEWER, "/incidents/{id}/report.eml", report::eml),
        get(VIEWER, "/incidents/{id}/drafts/{draft}", draft::eml),
        get(VIEWER, "/api/v1/incidents/{id}/drafts/{draft}", draft::eml),
        get(VIEWER, "/api/v1/runbooks", api::read::runbooks),
        get(VIEWER, "/api/v1/incidents", api::read::incidents),
        get(VIEWER, "/api/v1/incidents.csv", export::csv),
        get(VIEWER, "/api/v1/incidents.json", export::json),
        get(VIEWER, "/api/v1/trends", trends::json),
        get(VIEWER, "/api/v1/incidents/{id}", api::read::incident),
        get(VIEWER, "/api/v1/incidents/{id}/evidence", api::read::evidence),
        get(OPERATOR, "/api/v1/incidents/{id}/evidence/{entry}/raw", evidence::raw),
        get(VIEWER, "/api/v1/incidents/{id}/report.txt", report::text),
        get(VIEWER, "/api/v1/incidents/{id}/report.eml", report::eml),
        post(OPERATOR, "/api/v1/incidents", api::write::open),
        post(OPERATOR, "/api/v1/incidents/{id}/notes", api::write::note),
        post(OPERATOR, "/api/v1/incidents/{id}/resolve", api::write::resolve),
        post(OPERATOR, "/api/v1/incidents/{id}/runs", api::write::start_in_incident),
        post(OPERATOR, "/api/v1/clusters/{cluster}/runs", api::write::start_on_cluster),
        post(OPERATOR, "/api/v1/incidents/{id}/runs/{run}/abandon", api::write::abandon),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/answer", api::write::answer),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/confirm", api::write::confirm),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/approve", api::write::approve),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/refuse", api::write::refuse),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/read-back", api::write::read_back),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/judge", api::write::judge),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/retry", api::write::retry),
        post(OPERATOR, "/api/v1/incidents/{id}/steps/{step}/skip", api::write::skip),
    ]
}
