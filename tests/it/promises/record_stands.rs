use nodetriage::for_tests::{IncidentId, Role, timeline_entries};
use reqwest::{Method, multipart};
use sha2::{Digest, Sha256};

use super::*;

#[tokio::test]
async fn the_database_refuses_to_rewrite_the_record() {
    let mut service = Service::offline().await;
    // TRUNCATE locks one table after another, and could deadlock with a worker.
    service.stop(nix::sys::signal::Signal::SIGTERM);
    for statement in [
        "UPDATE entries SET summary = 'x'",
        "DELETE FROM entries",
        "TRUNCATE entries CASCADE",
        "TRUNCATE incidents CASCADE",
        "UPDATE entry_bytes SET stdout = 'x'",
        "DELETE FROM entry_bytes",
        "TRUNCATE entry_bytes",
    ] {
        assert_has(sqlx::raw_sql(statement).execute(service.db()).await.unwrap_err(), "append-only");
    }
    assert_has(sqlx::raw_sql("TRUNCATE entries CASCADE").execute(service.db()).await.unwrap_err(), "entries is");
}

#[tokio::test]
async fn entries_written_at_once_form_one_chain_that_a_purge_keeps() {
    let service = Service::offline().await;
    let case = service.found("sweep-failed").await;
    futures_util::future::join_all((0..20).map(|n| case.post("/notes", json!({"note": format!("note {n} é")})))).await;
    let secret = b"password=hunter2 \xff\0";
    let form = multipart::Form::new().part("file", multipart::Part::bytes(&secret[..]).file_name("job.log"));
    let admin = service.signed_in(Role::Admin).await;
    Reply::to(admin.request(Method::POST, &format!("{}/upload", case.page())).multipart(form)).await.expect(303);
    let file = case.evidence().await.pop().unwrap();
    let path = format!("{}/evidence/{}", case.page(), file["id"]);
    assert_eq!(file["sha256"], hex::encode(Sha256::digest(secret)));
    assert_eq!(admin.get(&format!("{path}/raw")).await.bytes, secret);

    admin.form(&format!("{path}/purge"), &[("reason", "")]).await.expect(422);
    admin.form(&format!("{path}/purge"), &[("reason", "a password")]).await.expect(303);
    admin.get(&format!("{path}/raw")).await.expect(404);
    assert_eq!(case.evidence().await.pop().unwrap(), file);
    assert_has(case.timeline().await, "admin Purged the bytes");

    let entries = timeline_entries(&mut service.db().acquire().await.unwrap(), IncidentId(case.id)).await.unwrap();
    assert_eq!(entries.iter().filter(|entry| entry.summary.starts_with("note ")).count(), 20);
    let head = entries.iter().fold(String::new(), |previous, entry| {
        assert_eq!(entry.hash, entry.hash_after(&previous));
        assert_ne!(entry.hash, entry.hash_after("another past"));
        entry.hash.clone()
    });
    assert_has(case.get("/report.txt").await.text(), &head);
}
