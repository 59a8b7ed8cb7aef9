//! Requests to the service.

use std::time::Duration;

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::Value;

/// A look-up can wait for a slow scheduler.
const PATIENCE: Duration = Duration::from_mins(5);

pub struct Api {
    http: reqwest::Client,
    url: url::Url,
    token: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub status: StatusCode,
    message: String,
}

impl Api {
    pub fn new(url: &url::Url) -> anyhow::Result<Self> {
        // Not a flag, which `ps` would show.
        let token =
            std::env::var("NODETRIAGE_TOKEN").ok().context("set NODETRIAGE_TOKEN; make one on the page /tokens")?;
        Ok(Self { http: crate::outbox::http_client()?, url: url.clone(), token: token.trim().into() })
    }

    fn request(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<RequestBuilder> {
        let mut url = self.url.clone();
        let segments =
            url.path_segments_mut().map_err(|()| anyhow!("{} does not start with http:// or https://", self.url));
        segments?.pop_if_empty().extend(["api", "v1"]).extend(path);
        url.query_pairs_mut().extend_pairs(query);
        Ok(self.http.request(method, url).bearer_auth(&self.token).timeout(PATIENCE))
    }

    pub async fn get(&self, path: &[&str], query: &[(&str, &str)]) -> anyhow::Result<Value> {
        self.send(self.request(Method::GET, path, query)?).await
    }

    pub async fn post(&self, path: &[&str], body: &Value) -> anyhow::Result<Value> {
        self.send(self.request(Method::POST, path, &[])?.json(body)).await
    }

    async fn send(&self, request: RequestBuilder) -> anyhow::Result<Value> {
        let reply = request.send().await.with_context(|| format!("{} does not answer", self.url))?;
        let status = reply.status();
        match reply.json::<Value>().await {
            _ if status == StatusCode::NO_CONTENT => Ok(Value::Null),
            Ok(body) if status.is_success() => Ok(body),
            Ok(body) if body["error"].is_string() => Err(Refusal { status, message: text(&body["error"]) }.into()),
            _ => Err(anyhow!("{} has answered {status}, and not as nodetriage does", self.url)),
        }
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
