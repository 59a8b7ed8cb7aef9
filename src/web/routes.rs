//! Every route, with the least role that may use it. No handler is reachable except from here.

use axum::{
    extract::DefaultBodyLimit,
    handler::Handler,
    routing::{self, MethodRouter},
};

use super::{
    App, access, accounts,
    api::{
        self,
        describe::{Describable, Output},
        export, files,
        openapi::{Description, Reply},
    },
    assets, cluster, evidence, incident, incident_list, login,
    mail::{digest, draft, report},
    node, notices, overview, paste, policies, register, review, rolling, runbooks, search, tasks, tokens, trends,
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
    /// Every route of the API has one.
    pub(super) description: Option<Description>,
}

fn page(method: &'static str, role: Option<Role>, path: &'static str, handler: MethodRouter<App>) -> Route {
    assert!(!access::is_api(path), "{path} needs a description: use `ask`, `act` or `file`");
    Route { method, path, role, handler, description: None }
}

fn get<T: 'static>(role: Option<Role>, path: &'static str, handler: impl Handler<T, App>) -> Route {
    page("GET", role, path, routing::get(handler))
}

fn post<T: 'static>(role: Option<Role>, path: &'static str, handler: impl Handler<T, App>) -> Route {
    page("POST", role, path, routing::post(handler))
}

/// A GET of the API, which a viewer may send.
fn ask<T: 'static, I, H>(path: &'static str, handler: H, summary: &'static str) -> Route
where
    H: Handler<T, App> + Describable<I, Reply: Output>,
{
    let description = Description { summary, inputs: H::describe_inputs, reply: Reply::Typed(H::Reply::describe) };
    Route { method: "GET", path, role: VIEWER, handler: routing::get(handler), description: Some(description) }
}

/// A POST of the API, which needs an operator.
fn act<T: 'static, I, H>(path: &'static str, handler: H, summary: &'static str) -> Route
where
    H: Handler<T, App> + Describable<I, Reply: Output>,
{
    Route { method: "POST", role: OPERATOR, handler: routing::post(handler.clone()), ..ask(path, handler, summary) }
}

/// A GET of the API that gives no JSON.
fn file<T: 'static, I, H>(
    role: Option<Role>,
    path: &'static str,
    handler: H,
    kind: &'static str,
    summary: &'static str,
) -> Route
where
    H: Handler<T, App> + Describable<I>,
{
    let description = Description { summary, inputs: H::describe_inputs, reply: Reply::File(kind) };
    Route { method: "GET", path, role, handler: routing::get(handler), description: Some(description) }
}

pub fn routes() -> Vec<Route> {
    pages().into_iter().chain(api()).collect()
}

#[rustfmt::skip]
fn api() -> Vec<Route> {
    use api::{clusters, look_up, openapi, paperwork, read, trends, unattended, write};
    vec![
        ask("/api/v1/openapi.json", openapi::document, "This document"),
        ask("/api/v1/runbooks", read::runbooks, "The runbooks, with each step's effect"),
        ask("/api/v1/clusters", clusters::list, "The clusters, with their last sweep"),
        ask("/api/v1/clusters/{cluster}/nodes", clusters::nodes, "A cluster's nodes, as last swept"),
        ask("/api/v1/clusters/{cluster}/nodes/{node}", clusters::node, "A node and its jobs, as last swept"),
        ask("/api/v1/clusters/{cluster}/look-ups/{runbook}", look_up::answer, "Ask the cluster, with the runbook's parameters as the query. It stores nothing"),
        Route { role: OPERATOR, ..ask("/api/v1/follow-ups", paperwork::follow_ups, "The open follow-ups: a lead sees all, and others their own") },
        Route { role: LEAD, ..act("/api/v1/incidents/{id}/follow-ups", paperwork::add_follow_up, "Add a follow-up") },
        act("/api/v1/incidents/{id}/follow-ups/{follow_up}/done", paperwork::close_follow_up, "Close a follow-up"),
        act("/api/v1/incidents/{id}/mail", paperwork::write_mail, "Draft a mail from the report"),
        Route { role: OPERATOR, ..ask("/api/v1/incidents/{id}/mail/{draft}", paperwork::mail, "A drafted mail, exactly as it would go out") },
        act("/api/v1/incidents/{id}/mail/{draft}/send", paperwork::send_mail, "Send the mail that has this hash"),
        ask("/api/v1/register", clusters::register, "The temporary changes in force"),
        ask("/api/v1/policies", unattended::policies, "The policies, with their faults, stops and budgets"),
        ask("/api/v1/alerts", unattended::alerts, "The alerts that fire, and those of the last week that fit no node"),
        ask("/api/v1/incidents/{id}/runs/{run}/progress", unattended::progress, "A rolling update's nodes"),
        ask("/api/v1/trends", trends::show, "Trends. Of the filters, it heeds cluster, from, to and zone"),
        ask("/api/v1/incidents", read::incidents, "Search incidents: newest first, 50 a page"),
        ask("/api/v1/incidents.json", export::json, "All the matches of a search"),
        ask("/api/v1/incidents/{id}", read::incident, "An incident with its runs and its timeline"),
        ask("/api/v1/incidents/{id}/evidence", read::evidence, "An incident's evidence and attachments"),
        file(VIEWER, "/metrics", clusters::metrics, "text/plain", "Gauges for Prometheus"),
        file(VIEWER, "/api/v1/incidents.csv", export::csv, "text/csv", "All the matches of a search"),
        file(VIEWER, "/api/v1/incidents/{id}/report.txt", files::report_text, "text/plain", "The report"),
        file(OPERATOR, "/api/v1/incidents/{id}/vendor-case/{node}", files::vendor_case, "text/plain", "A case for the node's vendor"),
        file(VIEWER, "/api/v1/incidents/{id}/report.md", files::report_markdown, "text/markdown", "The report"),
        file(VIEWER, "/api/v1/incidents/{id}/report.eml", files::report_eml, "message/rfc822", "The report as a mail"),
        file(VIEWER, "/api/v1/incidents/{id}/drafts/{draft}", files::draft, "message/rfc822", "A drafted mail"),
        file(OPERATOR, "/api/v1/incidents/{id}/bundle.tar.gz", files::bundle, "application/gzip", "The evidence bundle"),
        file(OPERATOR, "/api/v1/incidents/{id}/evidence/{entry}/raw", files::raw, "application/octet-stream", "The bytes that an entry's sha256 is of"),
        act("/api/v1/clusters/{cluster}/sweep", write::sweep, "Bring the next sweep forward to now"),
        act("/api/v1/clusters/{cluster}/runs", write::start_on_cluster, "Start a runbook in the nodes' open incident, or in a new one"),
        act("/api/v1/register/{entry}/undo", write::undo, "Start the undo of a temporary change, which then waits for a confirmation"),
        act("/api/v1/register/{entry}/dismiss", write::dismiss, "Take a temporary change off the list. It undoes nothing"),
        act("/api/v1/policies/stop", unattended::stop_policies, "Stop all policies"),
        act("/api/v1/policies/start", unattended::start_policy, "Reset one policy's breaker, or without names lift the stop of all"),
        act("/api/v1/alerts/alertmanager", unattended::alertmanager, "Alertmanager's webhook"),
        act("/api/v1/incidents/{id}/runs/{run}/progress", unattended::steer, "Pause, resume or stop a rolling update"),
        act("/api/v1/incidents", write::open, "Open an incident"),
        act("/api/v1/incidents/{id}/details", write::details, "Set the title, assignee, severity or ticket, or silence it until a date"),
        act("/api/v1/incidents/{id}/cause", write::cause, "Record the cause"),
        act("/api/v1/incidents/{id}/flag", write::flag, "Flag it for the next meeting, or not"),
        act("/api/v1/incidents/{id}/notes", write::note, "Add a note"),
        act("/api/v1/incidents/{id}/attachments", write::attach, "Attach text, in a request of up to 2 MiB"),
        act("/api/v1/incidents/{id}/resolve", write::resolve, "Resolve it. With fixed_outside, only if the cluster shows that"),
        act("/api/v1/incidents/{id}/reopen", write::reopen, "Reopen it"),
        act("/api/v1/incidents/{id}/runs", write::start_in_incident, "Start a runbook. Nodes and jobs default to the incident's"),
        act("/api/v1/incidents/{id}/runs/{run}/hand-over", write::hand_over, "Hand a run and its incident to a colleague"),
        act("/api/v1/incidents/{id}/runs/{run}/abandon", write::abandon, "End a run. It undoes nothing"),
        act("/api/v1/incidents/{id}/steps/{step}/answer", write::answer, "Answer a question"),
        act("/api/v1/incidents/{id}/steps/{step}/look-again", write::look_again, "Read a question's facts again. It then waits under a new id"),
        act("/api/v1/incidents/{id}/steps/{step}/back", write::back, "Go back from a failed step or a waiting plan to the question before it"),
        act("/api/v1/incidents/{id}/steps/{step}/confirm", write::confirm, "Confirm a plan"),
        act("/api/v1/incidents/{id}/steps/{step}/approve", write::approve, "Approve a plan that someone else has confirmed"),
        act("/api/v1/incidents/{id}/steps/{step}/refuse", write::refuse, "Turn down a plan that waits for approval"),
        act("/api/v1/incidents/{id}/steps/{step}/read-back", write::read_back, "Read back a change that is by-hand or unknown"),
        act("/api/v1/incidents/{id}/steps/{step}/judge", write::judge, "Say whether a site's script without a read-back has worked"),
        act("/api/v1/incidents/{id}/steps/{step}/retry", write::retry, "Try a failed step again, or make a waiting plan afresh"),
        act("/api/v1/incidents/{id}/steps/{step}/skip", write::skip, "Skip a step that only reads"),
    ]
}

fn pages() -> Vec<Route> {
    vec![
        get(ANYONE, "/healthz", assets::health),
        get(ANYONE, "/static/{file}", assets::file),
        get(ANYONE, "/login", login::form),
        post(ANYONE, "/login", login::sign_in),
        post(VIEWER, "/logout", login::sign_out),
        get(VIEWER, "/password", accounts::password_form),
        post(VIEWER, "/password", accounts::change_own_password),
        get(VIEWER, "/tokens", tokens::show),
        post(VIEWER, "/tokens", tokens::issue),
        post(VIEWER, "/tokens/{token}/revoke", tokens::revoke),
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
        get(OPERATOR, "/incidents/{id}/bundle.tar.gz", files::bundle),
        get(VIEWER, "/", overview::show),
        get(VIEWER, "/search", search::show),
        get(VIEWER, "/clusters/{cluster}", cluster::show),
        post(OPERATOR, "/clusters/{cluster}/ticked", cluster::with_nodes),
        post(OPERATOR, "/incidents/ticked", cluster::with_incidents),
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
        get(VIEWER, "/policies", policies::show),
        post(OPERATOR, "/policies/stop", policies::stop),
        post(OPERATOR, "/policies/start", policies::start),
        get(VIEWER, "/incidents/{id}/runs/{run}/progress", rolling::show),
        post(OPERATOR, "/incidents/{id}/runs/{run}/progress", rolling::steer),
        get(VIEWER, "/register", register::show),
        post(OPERATOR, "/register/{entry}/undo", runbooks::undo),
        post(OPERATOR, "/register/{entry}/dismiss", register::dismiss),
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
        post(OPERATOR, "/incidents/{id}/details", incident::details::save),
        post(OPERATOR, "/incidents/{id}/cause", incident::forms::cause),
        post(OPERATOR, "/incidents/{id}/notes", incident::forms::note),
        post(OPERATOR, "/incidents/{id}/resolve", incident::forms::resolve),
        post(OPERATOR, "/incidents/{id}/reopen", incident::forms::reopen),
        post(OPERATOR, "/incidents/{id}/runs/{run}/hand-over", incident::forms::hand_over),
        post(OPERATOR, "/incidents/{id}/runs/{run}/abandon", incident::forms::abandon),
        post(OPERATOR, "/incidents/{id}/steps/{step}/answer", incident::forms::answer),
        post(OPERATOR, "/incidents/{id}/steps/{step}/look-again", incident::forms::look_again),
        post(OPERATOR, "/incidents/{id}/steps/{step}/back", incident::forms::back),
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
        get(OPERATOR, "/incidents/{id}/evidence/{entry}/raw", files::raw),
        post(ADMIN, "/incidents/{id}/evidence/{entry}/purge", evidence::purge),
        get(VIEWER, "/incidents/{id}/report", report::preview),
        post(OPERATOR, "/incidents/{id}/report", report::write_mail),
        get(VIEWER, "/incidents/{id}/report/print", report::print),
        get(OPERATOR, "/incidents/{id}/vendor-case/{node}", files::vendor_case),
        get(VIEWER, "/incidents/{id}/report.md", files::report_markdown),
        get(OPERATOR, "/incidents/{id}/mail/{draft}", draft::show),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/save", draft::save),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/send", draft::send),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/download", draft::hand_out),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/stop", draft::stop),
        post(OPERATOR, "/incidents/{id}/mail/{draft}/discard", draft::discard),
        post(OPERATOR, "/incidents/{id}/flag", digest::flag),
        get(VIEWER, "/digest", digest::show),
        get(VIEWER, "/digest.eml", digest::eml),
        post(OPERATOR, "/digest/send", digest::send),
        post(OPERATOR, "/digest/stop", digest::stop),
        post(OPERATOR, "/digest/presented", digest::presented),
        get(VIEWER, "/incidents/{id}/report.txt", files::report_text),
        get(VIEWER, "/incidents/{id}/report.eml", files::report_eml),
        get(VIEWER, "/incidents/{id}/drafts/{draft}", files::draft),
    ]
}
