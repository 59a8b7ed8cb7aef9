//! Each input here is endless, or far larger than the memory that the service may take.

use std::process::Command;

use nodetriage::for_tests::Role;
use reqwest::Method;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
};

use crate::support::*;

/// How many bytes the service may grow by.
const HEADROOM: u64 = 100 << 20;

fn cap_memory(service: &Service) {
    let pid = service.process().pid().to_string();
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let kilobytes: u64 = status.split("VmData:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap();
    let cap = format!("--data={}", kilobytes * 1024 + HEADROOM);
    assert!(Command::new("prlimit").args(["--pid", &pid, &cap]).status().unwrap().success());
}

/// Sends a body that never ends, and returns the answer's first line.
async fn endless(service: &Service, path: &str, headers: &str, start: &str) -> String {
    let (answer, mut request) = TcpStream::connect(&service.url["http://".len()..]).await.unwrap().into_split();
    let head = format!("POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000000000\r\n{headers}\r\n\r\n{start}");
    tokio::spawn(async move {
        request.write_all(head.as_bytes()).await.unwrap();
        while request.write_all(&[b'x'; 1 << 16]).await.is_ok() {}
    });
    BufReader::new(answer).lines().next_line().await.unwrap().unwrap()
}

#[tokio::test]
#[ignore = "needs the lab"]
async fn what_is_too_large_is_refused_under_a_memory_cap() {
    let lab = Lab::slurm();
    let service = Service::on(&lab, "sweep_every = '1h'\nread_timeout = '100s'").await;
    let (case, api) = (service.open(json!({"nodes": "node01"})).await, service.api(Role::Operator));
    let sign_in = [("name", "operator"), ("password", PASSWORD)];
    let cookie = Client::new(&service.url, None).form("/login", &sign_in).await.header("set-cookie").to_owned();
    let token = api.request(Method::GET, "/").build().unwrap().headers()["authorization"].to_str().unwrap().to_owned();
    let operator = service.signed_in(Role::Operator).await;
    cap_memory(&service);

    let file = "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"f\"\r\n\r\n";
    for (path, kind, start) in [
        ("/login", "application/x-www-form-urlencoded", "name="),
        ("/api/v1/incidents/1/notes", "application/json", "{\"note\": \""),
        ("/incidents/1/upload", "multipart/form-data; boundary=b", file),
    ] {
        let headers = format!("Content-Type: {kind}\r\nCookie: {cookie}\r\nAuthorization: {token}");
        assert_has(endless(&service, path, &headers, start).await, " 413 ");
    }
    let nested = format!("{{\"runbook\": \"drain\", \"params\": {{\"nodes\": {}", "[".repeat(1 << 20));
    let request = api.request(Method::POST, "/api/v1/clusters/lab/runs").header("content-type", "application/json");
    assert!([400, 422].contains(&Reply::to(request.body(nested)).await.status));
    for nodes in ["n[1-999999999999]", "r[1-9999]c[1-9999]n[1-9999]"] {
        let start = json!({"runbook": "drain", "params": {"nodes": nodes, "reason": "x"}});
        assert_has(case.post("/runs", start).await.expect(422).text(), "100");
    }

    lab.write("head", "/usr/local/bin/squeue", &format!("#!/bin/sh\nhead -c {} /dev/zero", 2 * HEADROOM));
    assert_has(operator.look_up("why-ended?jobs=999").await, "over the size limit");
    api.get("/healthz").await.expect(200);
}
