//! Pages and the API. They show and ask; all decisions are made in the layers below.

mod access;
mod accounts;
mod api;
mod assets;
mod bodies;
mod chart;
mod cluster;
mod download;
mod error;
mod evidence;
mod format;
mod incident;
mod incident_list;
mod login;
mod mail;
mod node;
mod node_map;
mod notices;
mod overview;
mod page;
mod paste;
mod policies;
mod register;
mod rejected;
mod review;
mod rolling;
mod routes;
mod runbooks;
mod search;
mod sso;
mod sub_path;
mod tasks;
mod tokens;
mod trends;

use std::{ops::Deref, sync::Arc};

use axum::{
    Router,
    http::{HeaderValue, header},
    middleware,
};
pub use routes::routes;
use sub_path::Root;
use tower_http::{
    catch_panic::CatchPanicLayer, csrf::CsrfLayer, set_header::SetResponseHeaderLayer, trace::TraceLayer,
};

use crate::{config::Site, engine::Engine, service::Service};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
struct App {
    service: Arc<Service>,
    root: Root,
}

impl Deref for App {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.service
    }
}

/// What `router` would refuse.
pub fn check(site: &Site) -> anyhow::Result<()> {
    Root::of(site).map(drop)
}

pub fn router(engine: Arc<Engine>, site: Site) -> anyhow::Result<Router> {
    let mut csrf = CsrfLayer::new();
    if let Some(url) = &site.url {
        csrf = csrf.add_trusted_origin(url.origin().ascii_serialization())?;
    }
    let root = Root::of(&site)?;
    let app = App { service: Arc::new(Service { engine, site: Arc::new(site) }), root: root.clone() };
    let mut routed = Router::new();
    for route in routes() {
        let guard = middleware::from_fn_with_state((app.clone(), route.role), access::admit);
        routed = routed.route(route.path, route.handler.route_layer(guard));
    }
    let routed = routed.fallback(error::no_such_page).with_state(app);
    // A second router, so that `rejected` can ask the first for another path.
    let mut router = Router::new()
        .fallback_service(routed)
        .layer(middleware::from_fn_with_state(root.clone(), rejected::explain))
        .layer(csrf)
        .layer(middleware::map_request_with_state(root, sub_path::strip));
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        router = router.layer(SetResponseHeaderLayer::if_not_present(name, HeaderValue::from_static(value)));
    }
    Ok(router.layer(CatchPanicLayer::new()).layer(TraceLayer::new_for_http()))
}
