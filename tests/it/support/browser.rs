use std::{
    fs,
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

use fantoccini::{ClientBuilder, Locator};
use hyper_util::client::legacy::connect::HttpConnector;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::{Pid, geteuid},
};

use super::{PASSWORD, Service, containing, eventually, json};

/// Headless Chromium, signed in as the operator.
pub struct Browser {
    client: fantoccini::Client,
    url: String,
    driver: Driver,
}

struct Driver {
    process: Child,
    folder: tempfile::TempDir,
}

#[derive(Debug)]
struct DevTools(serde_json::Value);

impl fantoccini::wd::WebDriverCompatibleCommand for DevTools {
    fn endpoint(&self, base: &url::Url, session: Option<&str>) -> Result<url::Url, url::ParseError> {
        base.join(&format!("session/{}/goog/cdp/execute", session.unwrap()))
    }

    fn method_and_body(&self, _: &url::Url) -> (reqwest::Method, Option<String>) {
        (reqwest::Method::POST, Some(self.0.to_string()))
    }
}

impl Browser {
    pub async fn on(service: &Service) -> Self {
        Self::start(service, true).await
    }

    pub async fn without_scripts(service: &Service) -> Self {
        Self::start(service, false).await
    }

    async fn start(service: &Service, scripts: bool) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("log");
        let mut command = Command::new("chromedriver");
        command
            .arg("--port=0")
            .env("TMPDIR", folder.path())
            .stdout(fs::File::create(&log).unwrap())
            .stderr(Stdio::null());
        let driver = Driver { process: command.process_group(0).spawn().expect("chromedriver is installed"), folder };
        let started = "started successfully on port ";
        let log =
            eventually("chromedriver listens", async || containing(fs::read_to_string(&log).unwrap(), started)).await;
        let port = log.split(started).nth(1).unwrap().split('.').next().unwrap();

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --no-proxy-server --window-size=1360,1000";
        let mut args: Vec<_> = flags.split(' ').collect();
        args.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        // Drawing a spinner without a GPU takes a whole core.
        args.push("--force-prefers-reduced-motion");
        // Chromium's own toolbar and address bar are web pages, each with a process of its own.
        args.push("--disable-features=InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup");
        args.extend(geteuid().is_root().then_some("--no-sandbox"));
        let prefs = json!({
            "download.default_directory": driver.folder.path(),
            "profile.managed_default_content_settings.javascript": if scripts { 1 } else { 2 },
        });
        let capabilities = [("goog:chromeOptions".into(), json!({"args": args, "prefs": prefs}))].into_iter().collect();
        let address = format!("http://127.0.0.1:{port}");
        let client =
            ClientBuilder::new(HttpConnector::new()).capabilities(capabilities).connect(&address).await.unwrap();
        let browser = Self { client, url: service.url.clone(), driver };
        browser.go("/").await;
        browser.fill("[name=name]", "operator").await;
        browser.fill("[name=password]", PASSWORD).await;
        browser.press("Sign in").await;
        browser.shows("h1", "Overview").await;
        browser
    }

    pub async fn go(&self, path: &str) {
        self.client.goto(&format!("{}{path}", self.url)).await.unwrap();
    }

    /// Waits until the first match of the CSS selector holds this text, and returns all of its text.
    pub async fn shows(&self, selector: &str, wanted: &str) -> String {
        eventually(&format!("{selector} shows {wanted:?}"), async || {
            let text = async { self.client.find(Locator::Css(selector)).await?.text().await };
            containing(text.await.map_err(|error| error.to_string())?, wanted)
        })
        .await
    }

    pub async fn count(&self, selector: &str) -> usize {
        self.client.find_all(Locator::Css(selector)).await.unwrap().len()
    }

    /// Waits for the field, because a step shows its title before its form.
    pub async fn value(&self, selector: &str) -> String {
        let read = async || self.client.find(Locator::Css(selector)).await?.prop("value").await;
        eventually(&format!("{selector} is there"), async || read().await.map_err(|error| error.to_string()))
            .await
            .unwrap()
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        let typing = async || {
            let field = self.client.find(Locator::Css(selector)).await?;
            field.clear().await?;
            field.send_keys(text).await
        };
        eventually(&format!("{selector} takes text"), async || typing().await.map_err(|error| error.to_string())).await;
    }

    pub async fn click(&self, selector: &str) {
        self.click_on(Locator::Css(selector)).await;
    }

    /// Clicks the first button or link whose text holds `label`.
    pub async fn press(&self, label: &str) {
        self.click_on(Locator::XPath(&format!(
            "//*[self::a or self::button][not(@disabled)][contains(., \"{label}\")]"
        )))
        .await;
    }

    async fn click_on(&self, locator: Locator<'_>) {
        let click = async || {
            // A page whose script is cut off while it loads never updates itself.
            let _calm = super::crasher::calm().await;
            self.client.find(locator).await?.click().await
        };
        eventually(&format!("{locator:?} can be clicked"), async || click().await.map_err(|error| error.to_string()))
            .await;
    }

    /// What axe finds. `scripts/lint` installs it.
    pub async fn violations(&self) -> Vec<String> {
        let axe =
            fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/js/node_modules/axe-core/axe.min.js"));
        // Hundreds of rows that are alike take long, and show nothing new.
        let run = "axe.run({exclude: ['tbody tr:nth-child(n+30)', '.dots']}, {resultTypes: ['violations']}).then(all =>
                   arguments[0](all.violations.map(one => `${one.id}: ${one.nodes[0].html.slice(0, 200)}`)))";
        serde_json::from_value(
            self.client.execute_async(&format!("{};\n{run}", axe.unwrap()), Vec::new()).await.unwrap(),
        )
        .unwrap()
    }

    pub async fn links(&self) -> Vec<String> {
        let script = "return [...document.querySelectorAll('a[href^=\"/\"]')].map(link => link.getAttribute('href'))";
        serde_json::from_value(self.client.execute(script, Vec::new()).await.unwrap()).unwrap()
    }

    /// A window cannot be as narrow as a phone.
    pub async fn resize(&self, width: u32) {
        let params = json!({"width": width, "height": 1000, "deviceScaleFactor": 1, "mobile": false});
        self.client
            .issue_cmd(DevTools(json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": params})))
            .await
            .unwrap();
    }

    pub async fn scrolls_sideways(&self) -> bool {
        self.client.execute("return document.documentElement.scrollWidth > innerWidth", Vec::new()).await.unwrap()
            == true
    }

    pub async fn screenshot(&self) -> Vec<u8> {
        self.client.screenshot().await.unwrap()
    }

    pub async fn downloaded(&self, name: &str) -> std::path::PathBuf {
        let path = self.driver.folder.path().join(name);
        let whole = async || fs::metadata(&path).ok().filter(|file| file.len() > 0).ok_or(String::new());
        eventually(&format!("{name} is downloaded"), whole).await;
        path
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        let _ = killpg(Pid::from_raw(self.process.id() as i32), Signal::SIGKILL);
        let _ = self.process.wait();
    }
}
