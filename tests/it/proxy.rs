//! The nginx configuration and the `sso` table of docs/deploying.md, behind a real nginx with TLS.

use std::{
    collections::BTreeSet,
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, Command},
};

use regex::Regex;
use reqwest::{Certificate, redirect::Policy};

use crate::support::*;

const SECRET: &str = "0123456789abcdef0123456789abcdef";

/// Simulates oauth2-proxy's `/oauth2/auth`. It is down once the file `down` exists.
const PROVIDER: &str = r#"
server {
    listen unix:FOLDER/provider;
    if (-f FOLDER/down) { return 444; }
    if ($cookie_provider != valid) { return 401; }
    add_header X-Auth-Request-Email Operator@example.org always;
    add_header X-Auth-Request-Groups staff,cluster-admins always;
    location = /oauth2/auth { return 202; }
}"#;

struct Nginx(Child);

impl Drop for Nginx {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The block of the manual that starts with `start`, with a test's values for the site's.
fn documented(start: &str, values: &[(&str, &str)]) -> String {
    let mut blocks = include_str!("../../docs/deploying.md").split("```").skip(1).step_by(2);
    let block =
        blocks.find_map(|block| Some(block.split_once('\n')?.1).filter(|text| text.starts_with(start))).unwrap();
    values.iter().fold(block.to_owned(), |text, (theirs, ours)| {
        assert_has(&text, theirs);
        text.replace(theirs, ours)
    })
}

fn start_nginx(folder: &Path, address: &str, service: &str) -> Nginx {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -keyout triage.key \
                   -out triage.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(
        Command::new("openssl").args(request.split_whitespace()).current_dir(folder).output().unwrap().status.success()
    );
    fs::write(folder.join("triage-secret.conf"), format!("proxy_set_header X-Proxy-Secret {SECRET};")).unwrap();
    let path = folder.to_str().unwrap();
    let site = documented(
        "server {",
        &[
            ("listen 443", &format!("listen {address}")),
            ("/etc/nginx", path),
            ("http://127.0.0.1:8470", service),
            ("http://127.0.0.1:4180", &format!("http://unix:{path}/provider:")),
        ],
    );
    let scratch = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let (scratch, provider) = (scratch.concat(), PROVIDER.replace("FOLDER", path));
    let whole = format!(
        "daemon off; master_process off; pid pid; error_log log; events {{}}\nhttp {{ access_log off; {scratch}\n{site}{provider} }}"
    );
    fs::write(folder.join("nginx.conf"), whole).unwrap();
    Nginx(Command::new("/usr/sbin/nginx").args(["-p", path, "-c", "nginx.conf", "-e", "log"]).spawn().unwrap())
}

/// Follows every link, with one example for each shape of address. Returns the shapes.
async fn crawl(get: impl AsyncFn(&str) -> Reply) -> BTreeSet<String> {
    let attribute = Regex::new(r#"\s([a-z-]+)=["']?(/[^"'\s>]*)"#).unwrap();
    let values = Regex::new(r"\d+|=[^&]*|/runbooks/.*|#.*").unwrap();
    let (mut seen, mut waiting) = (BTreeSet::new(), vec!["/triage/".to_owned()]);
    while let Some(path) = waiting.pop() {
        if !seen.insert(values.replace_all(&path, "*").into_owned()) {
            continue;
        }
        let reply = get(&path).await;
        assert!(matches!(reply.status, 200 | 303 | 422), "{path} gave {}", reply.status);
        assert!(reply.status != 303 || reply.header("location").starts_with("/triage/"), "{path}");
        assert!(!reply.text().contains("url(/") && !reply.text().contains("fetch(\"/"), "{path}");
        if reply.header("content-type").starts_with("text/html") {
            for (_, [name, link]) in attribute.captures_iter(&reply.text()).map(|found| found.extract()) {
                if !matches!(name, "value" | "placeholder" | "title") {
                    assert!(link.starts_with("/triage/"), "{name}={link} on {path} leaves the sub-path");
                    waiting
                        .extend((!name.ends_with("action")).then(|| link.replace("&#38;", "&").replace("&amp;", "&")));
                }
            }
        }
    }
    seen
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn the_documented_proxy_gives_tls_a_sub_path_and_single_sign_on() {
    let folder = tempfile::tempdir_in("/tmp").unwrap();
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
    let file = |name: &str| folder.path().join(name);
    fs::write(file("secret"), SECRET).unwrap();
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = port.local_addr().unwrap().to_string();
    let config =
        documented("[site]", &[("ops.example.org", &address), ("proxy-secret", file("secret").to_str().unwrap())]);
    let cluster = "[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\n";
    let service = Service::with_config(&format!("{config}{cluster}")).await;
    service.sweep().await;
    // Without the prefix too, as a health check and a proxy that strips it ask.
    Client::new(&service.url, None).get("/healthz").await.expect(200);
    drop(port);
    let _nginx = start_nginx(folder.path(), &address, &service.url);

    let authority = Certificate::from_pem(&fs::read(file("triage.pem")).unwrap()).unwrap();
    let http =
        reqwest::Client::builder().no_proxy().redirect(Policy::none()).tls_certs_only([authority]).build().unwrap();
    let get = |path: &str, cookie: &str| http.get(format!("https://{address}{path}")).header("cookie", cookie);
    let post = |path: &str, cookie: &str, origin: &str| {
        http.post(format!("https://{address}{path}"))
            .header("cookie", cookie)
            .header("origin", format!("https://{origin}"))
    };
    let log = || fs::read_to_string(file("log")).unwrap_or_default();
    eventually("nginx answers", async || {
        get("/triage/healthz", "").send().await.map_err(|why| format!("{why:?} {}", log()))
    })
    .await;

    // What a visitor puts in the headers does not get through, signed in or not.
    let claiming = |cookie| {
        let request = get("/triage/", cookie).header("x-remote-user", "other@example.org");
        request.header("x-remote-groups", "cluster-admins").header("x-proxy-secret", SECRET)
    };
    assert_eq!(Reply::to(claiming("")).await.expect(303).header("location"), "/triage/login?next=%2F");
    assert_has(Reply::to(claiming("provider=valid")).await.expect(200).text(), ">operator@example.org<");
    assert_has(Reply::to(get("/triage/login", "")).await.text(), &format!("href=\"https://{address}/oauth2/start"));

    let note = async |cookie: &str, origin: &str, text: &str| {
        Reply::to(post("/triage/incidents/1/notes", cookie, origin).form(&[("note", text)])).await
    };
    assert_has(note("provider=valid", &address, "by sso").await.expect(303).header("location"), "/triage/incidents/1");
    assert_has(note("provider=valid", &address, " ").await.expect(422).text(), "action=\"/triage/incidents/1/notes\"");
    note("provider=valid", "other.example", "from elsewhere").await.expect(403);
    let seen = crawl(async |path| Reply::to(get(path, "provider=valid")).await).await;
    for shape in ["incidents/*/version", "incidents/*/report", "accounts", "static/live.js", "static/style.css"] {
        assert!(seen.contains(&format!("/triage/{shape}")), "{seen:?}");
    }
    let token = service.command().args(["user", "token", "viewer"]).output().unwrap().stdout;
    Reply::to(get("/triage/api/v1/incidents", "").bearer_auth(String::from_utf8(token).unwrap().trim()))
        .await
        .expect(200);
    Reply::to(get("/triage/api/v1/incidents", "provider=valid")).await.expect(401);

    fs::write(file("down"), "").unwrap();
    Reply::to(get("/triage/", "provider=valid")).await.expect(303);
    let login = [("name", "operator"), ("password", PASSWORD), ("next", "/incidents")];
    let signed_in = Reply::to(post("/triage/login", "", &address).form(&login)).await.expect(303);
    assert_eq!(signed_in.header("location"), "/triage/incidents");
    assert_has(signed_in.header("set-cookie"), "Secure; Path=/triage");
    let session = signed_in.header("set-cookie").split(';').next().unwrap();
    note(session, &address, "by a local account").await.expect(303);
    assert_has(Reply::to(post("/triage/logout", session, &address)).await.header("set-cookie"), "Path=/triage");
    let notes = "SELECT count(DISTINCT actor) FROM entries WHERE kind = 'note' AND actor IN ('operator', 'operator@example.org')";
    assert_eq!(service.count(notes).await, 2);
}
