use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use nodetriage::for_tests::Role;

use crate::support::*;

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus-rules.yml");

struct Daemon(Child);

impl Daemon {
    /// Also returns its address.
    fn start(service: &Service, program: &str, config: Value, args: &[&str]) -> (Self, String) {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        fs::write(service.file(&format!("{program}.yml")), config.to_string()).unwrap();
        let mut command = Command::new(program);
        command.args([format!("--config.file={program}.yml"), format!("--web.listen-address={address}")]).args(args);
        (Self(command.current_dir(&service.folder).env_clear().stderr(Stdio::null()).spawn().unwrap()), address)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn prometheus_opens_an_incident_through_alertmanager_and_clears_it() {
    assert!(Command::new("promtool").args(["check", "rules", RULES]).output().unwrap().status.success());
    let lab = Lab::slurm();
    let service = Service::on(&lab, "").await;
    let bearer = |role| json!({"credentials": service.token(role)});
    let url = format!("{}/api/v1/alerts/alertmanager", service.url);
    let config = json!({
        "route": {"receiver": "us", "group_wait": "0s", "group_interval": "1s", "repeat_interval": "1s"},
        "receivers": [{"name": "us", "webhook_configs": [{"url": url, "http_config": {"authorization": bearer(Role::Operator)}}]}],
    });
    let args = ["--storage.path=alerts", "--cluster.listen-address="];
    let (_alertmanager, address) = Daemon::start(&service, "prometheus-alertmanager", config, &args);
    // It fires until a node is drained, which the service's own metrics show. One slow scrape must not end it.
    let rule = json!({
        "alert": "FanFailed", "expr": "last_over_time(nodetriage_nodes{state='drained'}[5m]) == 0",
        "labels": {"instance": "NODE02.example.org:9100"}, "annotations": {"summary": "Fan <b>3</b> stands still"},
    });
    fs::write(service.file("own.yml"), json!({"groups": [{"name": "own", "rules": [rule]}]}).to_string()).unwrap();
    let ours = [json!({"targets": [service.url.trim_start_matches("http://")]})];
    let config = json!({
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": ["own.yml", RULES],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [address]}]}]},
        "scrape_configs": [{"job_name": "nodetriage", "authorization": bearer(Role::Viewer), "static_configs": ours}],
    });
    let args = ["--storage.tsdb.path=series", "--rules.alert.resend-delay=15s"];
    let _prometheus = Daemon::start(&service, "prometheus", config, &args);

    let case = service.found("alert").await;
    case.step("health", "done").await;
    service.sweep().await;
    assert_eq!((&case.read().await["nodes"], &case.read().await["status"]), (&json!(["node02"]), &json!("open")));
    assert_eq!(case.timeline().await.matches("stands still").count(), 1);
    lab.drain("node03", "fan");
    case.phase("cleared").await;
}

#[tokio::test]
async fn an_alert_that_fits_no_node_is_listed() {
    let service = Service::offline().await;
    let send = async |status| {
        let alert = json!({"status": status, "labels": {"alertname": "<i>Hot", "instance": "$(reboot):9100"}});
        service.api(Role::Operator).post("/api/v1/alerts/alertmanager", json!({"alerts": [alert]})).await
    };
    send("pending").await.expect(422);
    for status in ["firing", "firing", "resolved"] {
        send(status).await.expect(204);
    }
    let page = service.signed_in(Role::Viewer).await.get("/notices").await.text();
    assert!(page.matches("$(reboot):9100").count() == 1 && !page.contains("<i>Hot"), "{page}");
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE kind = 'alert'").await, 0);
}
