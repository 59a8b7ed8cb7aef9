use reqwest::{Method, RequestBuilder, header::HeaderMap, redirect::Policy};

use super::Value;

/// Keeps cookies, and follows no redirect.
#[derive(Clone)]
pub struct Client {
    url: String,
    token: Option<String>,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
}

impl Client {
    pub fn new(url: &str, token: Option<&str>) -> Self {
        #[expect(deprecated, reason = "ring is the provider that the build has, and the tests speak plain HTTP")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let http =
            reqwest::Client::builder().no_proxy().cookie_store(true).redirect(Policy::none()).pool_max_idle_per_host(0);
        Self { url: url.into(), token: token.map(str::to_owned), http: http.build().unwrap() }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    /// The page that answers a look-up on the cluster `lab`.
    pub async fn look_up(&self, question: &str) -> String {
        self.get(&format!("/clusters/lab/tasks/{question}")).await.expect(200).text()
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn form(&self, path: &str, fields: &[(&str, &str)]) -> Reply {
        Reply::to(self.request(Method::POST, path).form(fields)).await
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let _calm = super::crasher::calm().await;
        let response = request.send().await.unwrap();
        Self {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            bytes: response.bytes().await.unwrap().into(),
        }
    }

    #[track_caller]
    pub fn expect(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text());
        self
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_else(|_| panic!("not JSON: {}", self.text()))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }
}
