//! Every route of the API is called, and what goes in and comes out is held against the OpenAPI document.

use std::{cell::RefCell, collections::BTreeSet, fs};

use nodetriage::for_tests::{Role, routes};

use crate::support::*;

/// Its script is planned without any answer from the cluster, which is read-only and cannot be reached.
const RUNBOOK: &str = "
format: 1
id: own
title: Own
steps:
  - {id: look, probe: scheduler.occupancy}
  - {id: ask, ask: {choose: [{id: go, label: Go}]}}
  - {id: mail, draft: {subject: S, body: B}}
  - {id: act, script: {where: head, text: 'true'}}
";

struct Documented {
    document: Value,
    called: RefCell<BTreeSet<(String, String)>>,
}

impl Documented {
    /// `path` fills in `template`. With a body it posts.
    async fn call(&self, client: &Client, template: &str, path: &str, body: Option<Value>, status: u16) -> Reply {
        let method = if body.is_some() { "post" } else { "get" };
        let operation = format!("/paths/{}/{method}", template.replace('/', "~1"));
        let check = |place: &str, value: &Value| {
            let pointer = format!("{operation}/{place}/content/application~1json/schema");
            let schema = Schema::new(self.document.clone(), &pointer.replace('{', "%7B").replace('}', "%7D"));
            assert_eq!(schema.check(value), Ok(()), "{method} {path}");
        };
        let described = self.document.pointer(&operation).unwrap_or_else(|| panic!("{operation} is not described"));
        let reply = match body {
            Some(body) => {
                match described.get("requestBody") {
                    Some(_) => check("requestBody", &body),
                    None => assert_eq!(body, json!({}), "{path}"),
                }
                client.post(path, body).await
            }
            None => client.get(path).await,
        };
        let (reply, key) = (reply.expect(status), if status < 400 { status.to_string() } else { "default".into() });
        let (response, kind) = (&described["responses"][&key], reply.header("content-type").split(';').next().unwrap());
        assert!(
            response.is_object() && (status == 204 || response["content"][kind].is_object()),
            "{path}: {key} {kind}"
        );
        if kind == "application/json" {
            check(&format!("responses/{key}"), &reply.json());
        }
        self.called.borrow_mut().insert((method.to_uppercase(), template.into()));
        reply
    }
}

#[tokio::test]
async fn an_operator_can_do_it_all_and_every_answer_fits_the_document() {
    let files = tempfile::tempdir().unwrap();
    fs::write(files.path().join("own.yaml"), RUNBOOK).unwrap();
    fs::write(files.path().join("bad.yaml"), "id: bad").unwrap();
    let service = Service::with_config(&format!(
        "runbooks.folder = '{}'\n[clusters.lab]\nscheduler = 'slurm'\nhead = 'head'\nssh.config_file = 'no_ssh'\n\
         destroy_needs_approval = true\nsweep_every = '1d'\n",
        files.path().display()
    ))
    .await;
    service.sweep().await;
    service
        .sql(
            r#"INSERT INTO nodes VALUES ('lab', 'n1', '{"name": "n1", "state": "draining", "reason": {"text": "fan"}}',
                   '[{"id": "7", "owner": "a", "name": "j", "state": "running", "flags": "R", "nodes": [], "cores": 1}]')"#,
        )
        .await;
    let (viewer, operator, lead) = (service.api(Role::Viewer), service.api(Role::Operator), service.api(Role::Lead));
    let api = Documented { document: viewer.get("/api/v1/openapi.json").await.json(), called: RefCell::default() };
    let send = async |client: &Client, template: &str, values: &[&Value], body: Option<Value>, status: u16| {
        let template = if template == "/metrics" { template.into() } else { format!("/api/v1{template}") };
        let mut values = values.iter().map(|value| value.to_string().replace('"', ""));
        let parts =
            template.split('/').map(|part| if part.starts_with('{') { values.next().unwrap() } else { part.into() });
        api.call(client, &template, &parts.collect::<Vec<_>>().join("/"), body, status).await
    };
    let get = async |template: &str, values: &[&Value]| send(&operator, template, values, None, 200).await;
    let post = async |template: &str, values: &[&Value], body: Value, status: u16| {
        send(&operator, template, values, Some(body), status).await
    };

    let lab = json!("lab");
    assert_eq!(get("/clusters", &[]).await.json()["clusters"][0]["sweep"]["current"], false);
    assert_eq!(get("/clusters/{cluster}/nodes", &[&lab]).await.json()["nodes"][0]["state"], "draining");
    let swept = service.count("SELECT epoch FROM sweeps").await;
    post("/clusters/{cluster}/sweep", &[&lab], json!({}), 204).await;
    post("/clusters/{cluster}/sweep", &[&json!("other")], json!({}), 404).await;
    eventually("it is swept again", async || {
        if service.count("SELECT epoch FROM sweeps").await > swept { Ok(()) } else { Err(service.log()) }
    })
    .await;

    let id = &post("/incidents", &[], json!({"cluster": "lab", "nodes": ["n1"]}), 201).await.json()["incident"];
    let (case, read) = (service.case(id), async || get("/incidents/{id}", &[id]).await.json());
    post("/incidents/{id}/details", &[id], json!({"title": "Fan", "owner": "lead", "severity": "high"}), 204).await;
    post("/incidents/{id}/details", &[id], json!({"owner": "nobody"}), 422).await;
    post("/incidents/{id}/cause", &[id], json!({"cause": "Dust", "category": "hardware"}), 204).await;
    post("/incidents/{id}/flag", &[id], json!({"flagged": true}), 204).await;
    post("/incidents/{id}/notes", &[id], json!({"note": "Loud"}), 204).await;
    post("/incidents/{id}/attachments", &[id], json!({"text": "fan 0 rpm"}), 204).await;
    post("/incidents/{id}/resolve", &[id], json!({}), 204).await;
    assert_eq!(read().await["status"], "resolved");
    post("/incidents/{id}/reopen", &[id], json!({}), 204).await;
    let incident = read().await;
    let fields = ["title", "owner", "severity", "cause", "flagged", "status"].map(|name| &incident[name]);
    assert_eq!(json!(fields), json!(["Fan", "lead", "high", "Dust", true, "open"]));
    let evidence = get("/incidents/{id}/evidence", &[id]).await.json();
    let attached = items(&evidence["evidence"]).iter().find(|entry| entry["kind"] == "attachment").unwrap();
    assert_eq!(get("/incidents/{id}/evidence/{entry}/raw", &[id, &attached["id"]]).await.text(), "fan 0 rpm");

    let start = json!({"runbook": "inspect-node", "params": {"nodes": "n1"}});
    assert_eq!(post("/clusters/{cluster}/runs", &[&lab], start, 201).await.json()["incident"], *id);
    let run = &post("/incidents/{id}/runs", &[id], json!({"runbook": "own"}), 201).await.json()["run"];
    post("/incidents/{id}/runs/{run}/hand-over", &[id, run], json!({"to": "admin"}), 204).await;
    let act = async |client: &Client, name: &str, status: &str, action: &str, mut body: Value| {
        let step = case.step(name, status).await;
        read().await;
        if ["confirm", "approve"].contains(&action) {
            body["plan_hash"] = step["change"]["plan_hash"].clone();
        }
        send(client, &format!("/incidents/{{id}}/steps/{{step}}/{action}"), &[id, &step["id"]], Some(body), 204).await;
    };
    act(&operator, "look", "failed", "retry", json!({})).await;
    act(&operator, "look", "failed", "skip", json!({"reason": "offline"})).await;
    act(&operator, "ask", "waiting", "look-again", json!({})).await;
    act(&operator, "ask", "waiting", "answer", json!({"choice": "go"})).await;
    act(&operator, "act", "waiting", "back", json!({})).await;
    act(&operator, "look", "failed", "skip", json!({"reason": "still offline"})).await;
    act(&operator, "ask", "waiting", "answer", json!({"choice": "go"})).await;
    assert_eq!(items(&read().await["runs"]).last().unwrap()["assignee"], "admin");
    act(&operator, "act", "waiting", "confirm", json!({"waiver": "offline"})).await;
    act(&lead, "act", "waiting", "refuse", json!({"reason": "not yet"})).await;
    act(&operator, "act", "waiting", "confirm", json!({"waiver": "offline"})).await;
    act(&lead, "act", "waiting", "approve", json!({})).await;
    act(&operator, "act", "waiting", "read-back", json!({})).await;
    act(&operator, "act", "waiting", "judge", json!({"worked": false, "note": "still loud"})).await;
    assert_has(&case.step("act", "failed").await["summary"], "judged that it did not work");

    service
        .sql(
            r#"INSERT INTO register (incident_id, change_id, cluster, node, subject, kind, why, earlier, undo, undo_args, owner, review_at)
               SELECT incident_id, id, 'lab', 'n1', 'n1', 'drain', 'fan', 'idle', 'scheduler.resume', '{"nodes": ["n1"]}', 'lead', now() + days
               FROM changes, unnest('{-1 day, 1 day}'::interval[]) days WHERE state = 'failed';
               INSERT INTO outbox (key, channel, recipients, subject, queued_by, due_at, queued_at)
               VALUES ('k', 'mail', '{}', 'S', 'lead', now() + interval '1 day', now() - interval '1 day')"#,
        )
        .await;
    let metrics = send(&viewer, "/metrics", &[], None, 200).await.text();
    for line in [
        r#"nodes{cluster="lab",state="draining"} 1"#,
        r#"nodes{cluster="lab",state="idle"} 0"#,
        r#"open_incidents{cluster="lab",kind="node",status="open"} 1"#,
        r#"sweep_failed{cluster="lab"} 1"#,
        r#"runs_waiting{cluster="lab",status="paused"} 1"#,
        r#"runs_waiting{cluster="lab",status="waiting"} 0"#,
        r#"temporary_changes{cluster="lab"} 2"#,
        r#"temporary_changes_overdue{cluster="lab"} 1"#,
        r#"outbox_messages{state="queued"} 1"#,
    ] {
        assert_has(&metrics, &format!("\nnodetriage_{line}\n"));
    }
    assert_has(&metrics, "\nnodetriage_outbox_wait_seconds 86");
    assert!(!metrics.contains("sweep_age_seconds{"));
    service.sql("UPDATE sweeps SET succeeded_at = now() - interval '1 day'").await;
    assert_has(viewer.get("/metrics").await.text(), "sweep_age_seconds{cluster=\"lab\"} 86");

    post("/incidents/{id}/runs/{run}/abandon", &[id, run], json!({"reason": "enough"}), 204).await;
    let entry = &get("/register", &[]).await.json()["temporary_changes"][0];
    assert_eq!(post("/register/{entry}/undo", &[&entry["id"]], json!({}), 201).await.json()["incident"], *id);
    let incident = read().await;
    assert_eq!(items(&incident["runs"]).last().unwrap()["runbook"], "undo");
    post("/register/{entry}/dismiss", &[&entry["id"]], json!({"reason": "scrapped"}), 204).await;
    let node = get("/clusters/{cluster}/nodes/{node}", &[&lab, &json!("n1")]).await.json();
    assert_eq!(node["jobs"][0]["id"], "7");
    get("/incidents/{id}/drafts/{draft}", &[id, &incident["drafts"][0]["id"]]).await;
    for file in ["report.txt", "report.md", "report.eml", "bundle.tar.gz"] {
        get(&format!("/incidents/{{id}}/{file}"), &[id]).await;
    }
    for path in ["/incidents", "/incidents.csv", "/incidents.json", "/trends", "/runbooks", "/openapi.json"] {
        get(path, &[]).await;
    }
    let follow_up = json!({"text": "Order fans", "owner": "operator", "due": "2099-01-01"});
    send(&lead, "/incidents/{id}/follow-ups", &[id], Some(follow_up), 204).await;
    assert_has(service.signed_in(Role::Operator).await.get("/").await.text(), "Order fans");
    let follow_up = &get("/follow-ups", &[]).await.json()["follow_ups"][0]["id"];
    post("/incidents/{id}/follow-ups/{follow_up}/done", &[id, follow_up], json!({}), 204).await;
    let draft = &post("/incidents/{id}/mail", &[id], json!({}), 201).await.json()["draft"];
    assert_has(&get("/incidents/{id}/mail/{draft}", &[id, draft]).await.json()["message"], "Subject: ");
    post("/incidents/{id}/mail/{draft}/send", &[id, draft], json!({"hash": "there is no list to send it to"}), 422)
        .await;
    let asked = get("/clusters/{cluster}/look-ups/{runbook}", &[&lab, &json!("occupancy")]).await.json();
    assert_eq!(asked["certainty"], "unknown");
    post("/policies/stop", &[], json!({}), 204).await;
    assert_has(&get("/policies", &[]).await.json()["stopped"], "operator has stopped");
    post("/policies/start", &[], json!({}), 204).await;
    let alert = json!({"status": "firing", "labels": {"alertname": "Hot", "instance": "n1:9100"}});
    post("/alerts/alertmanager", &[], json!({"alerts": [alert]}), 204).await;
    assert_eq!(get("/alerts", &[]).await.json()["alerts"][0]["is_firing"], true);
    let update = json!({"runbook": "rolling-update", "params": {"nodes": "all", "reason": "kernel"}});
    let update = post("/clusters/{cluster}/runs", &[&lab], update, 201).await.json();
    let (progress, ids) = ("/incidents/{id}/runs/{run}/progress", [&update["incident"], &update["run"]]);
    post(progress, &ids, json!({"state": "paused"}), 204).await;
    assert_eq!(get(progress, &ids).await.json()["state"], "paused");
    send(&viewer, "/incidents/{id}/vendor-case/{node}", &[id, &json!("n1")], None, 403).await;
    send(&viewer, "/incidents/{id}/reopen", &[id], Some(json!({})), 403).await;

    let mut all = routes();
    all.retain(|route| route.path.starts_with("/api/") || route.path == "/metrics");
    assert_eq!(api.called.take(), all.iter().map(|route| (route.method.to_owned(), route.path.to_owned())).collect());
    for route in all {
        let security = &api.document["paths"][route.path][route.method.to_lowercase()]["security"];
        assert_eq!(*security, json!([{"token": [route.role.unwrap().to_string()]}]));
    }
    let schema = Schema::new(api.document, "/components/schemas/IncidentInFull");
    for (field, wrong) in [("/status", json!("shut")), ("/id", json!("1")), ("/runs/0/steps/0", json!({}))] {
        let mut incident = incident.clone();
        *incident.pointer_mut(field).unwrap() = wrong;
        assert!(schema.check(&incident).is_err(), "{field}");
    }
}
