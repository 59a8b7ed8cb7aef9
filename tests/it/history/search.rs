use reqwest::{Method, multipart};

use super::*;

#[tokio::test]
async fn each_filter_finds_its_incidents_however_it_is_typed() {
    let service = without_clusters().await;
    load(
        &service,
        r#"SELECT incident(1, 'not-responding', '2025-03-01 23:30Z', now(), '{n01,n02}'), incident(2, 'job', '2025-03-02 00:30Z', NULL, '{GPU1}', '{7.0}'),
                  incident(3, 'task', '2025-03-05 12:00Z', NULL, '{n03}');
           UPDATE incidents SET title = 'École: /scratch/OSG is full', owner = 'lead', fault = 'not-ours', cluster = 'Old' WHERE id = 1;
           SELECT entry(1, now(), 'lead', 'note', 'Asked O''Brien'), entry(2, now(), 'lead', 'note', 'scratch is fine');
           INSERT INTO incident_jobs (incident_id, job, owner, verdict, seen_at) VALUES
               (2, '7.0', 'cms001', NULL, now()), (2, '8.0', 'bystander', NULL, now()),
               (2, '9.0', 'stuck', 'stalled', now()), (2, '10.0', 'working', 'working', now());"#,
    )
    .await;
    let api = service.api(Role::Viewer);
    for (query, ids) in [
        ("q=SCRATCH", &[2, 1][..]),
        ("q=%EF%BB%BF+%C3%A9cole%0D%0Ao'brien+/scratch/osg", &[1]),
        ("q=scratch+%26+!fine:*", &[2]),
        ("q=scratch+nowhere", &[]),
        ("q=scratch&status=open", &[2]),
        ("cluster=+old", &[1]),
        ("node=N[02-03]", &[3, 1]),
        ("node=gpu1", &[2]),
        ("job=6,%0D%0A7.0", &[2]),
        ("job_owner=CMS001", &[2]),
        ("job_owner=stuck", &[2]),
        ("job_owner=bystander,working", &[]),
        ("kind=Not+responding,+task", &[3, 1]),
        ("not_kind=task", &[2, 1]),
        ("fault=Not+ours", &[1]),
        ("assignee=Lead", &[1]),
        ("from=2+March+2025&to=5.3.2025", &[3, 2]),
        ("to=2025-03-01", &[1]),
        ("to=2025-03-01&zone=america/chicago", &[2, 1]),
    ] {
        assert_eq!(found(&api, query).await, ids, "{query}");
    }
    let browser = service.signed_in(Role::Viewer).await;
    for (query, cause) in [
        ("q=%26%26", "letters and digits"),
        ("node=n[1-", "without its ]"),
        ("node=n[1-20000]", "at most 10000"),
        ("from=1/2/2025", "2025-01-02 or 2025-02-01"),
        ("from=2025-02-02&to=2025-02-01", "is after the last"),
        ("zone=Mars", "America/Chicago"),
    ] {
        assert_has(api.get(&format!("/api/v1/incidents?{query}")).await.expect(422).text(), cause);
        let page = browser.get(&format!("/incidents?{query}&job_owner=typed")).await.text();
        assert_has(&page, cause);
        assert_has(&page, "value=\"typed\"");
    }
}

#[tokio::test]
async fn only_operators_search_evidence_and_nobody_after_a_purge() {
    let service = Service::offline().await;
    let (case, admin) = (service.found("sweep-failed").await, service.signed_in(Role::Admin).await);
    let every_pair = (0..=u16::MAX).flat_map(u16::to_be_bytes);
    let mut bytes =
        b"<key>hunter2</key>\0C:\\000\\dir \xed\xa0\x80 \xe0\x80\x80 \xf0\x9f\x98\x80 Z\xc3\xbcrich \xc3 ".to_vec();
    bytes.extend(every_pair.clone().chain(*b" middle ").chain(every_pair).chain(*b" lastword"));
    let form = multipart::Form::new().part("file", multipart::Part::bytes(bytes).file_name("job.log"));
    Reply::to(admin.request(Method::POST, &format!("{}/upload", case.page())).multipart(form)).await.expect(303);

    let (operator, viewer) = (service.api(Role::Operator), service.api(Role::Viewer));
    assert_eq!(found(&operator, "q=key+hunter2+dir+Z%C3%9CRICH+lastword").await, [case.id]);
    assert!(found(&operator, "q=middle").await.is_empty());
    assert_eq!(found(&viewer, "q=job.log").await, [case.id]);
    let session = service.signed_in(Role::Viewer).await;
    for filler in ["", "SELECT incident(n, 'node', now()) FROM generate_series(100, 500) n"] {
        if !filler.is_empty() {
            load(&service, filler).await;
        }
        assert_eq!(found(&operator, "q=hunter2").await, [case.id]);
        for query in ["q=hunter2", "q=job+lastword"] {
            assert!(found(&viewer, query).await.is_empty(), "{query}");
        }
        for path in ["/incidents?q=hunter2", "/incidents.csv?q=hunter2", "/incidents.json?q=hunter2"] {
            let shows = async |client: &Client| client.get(path).await.expect(200).text().contains("cannot be read");
            assert_eq!((shows(&admin).await, shows(&session).await), (true, false), "{path}");
        }
    }

    let file = case.evidence().await.pop().unwrap();
    admin.form(&format!("{}/evidence/{}/purge", case.page(), file["id"]), &[("reason", "a key")]).await.expect(303);
    assert!(found(&operator, "q=hunter2").await.is_empty());
    assert_eq!(service.count("SELECT count(*) FROM search_texts WHERE words::text LIKE '%hunter2%'").await, 0);
}

#[tokio::test]
async fn pages_of_a_long_history_miss_nothing_and_repeat_nothing() {
    let service = without_clusters().await;
    load(
        &service,
        "SELECT incident(n, CASE n % 2 WHEN 0 THEN 'even' ELSE 'odd' END, '2025-01-01Z'::timestamptz + n / 7 * interval '1 day')
         FROM generate_series(1, 1400) n;
         SELECT entry(n, now(), 'lead', 'note', 'fizz') FROM generate_series(3, 1400, 3) n;
         SELECT entry(n, now(), 'lead', 'note', 'buzz') FROM generate_series(5, 1400, 5) n;
         SELECT entry(n, now(), 'lead', 'note', CASE WHEN n <= 60 THEN 'former rare' ELSE 'former' END)
         FROM generate_series(1, 700) n;",
    )
    .await;
    let api = service.api(Role::Viewer);
    let every = |step: i64| (1..=1400).rev().filter(|n| n % step == 0).collect::<Vec<_>>();
    assert_eq!(found(&api, "q=fizz").await, every(3));
    assert_eq!(found(&api, "q=case+fizz+buzz").await, every(15));
    assert_eq!(found(&api, "q=buzz&kind=even").await, every(10));
    assert_eq!(found(&api, "q=former").await, Vec::from_iter((1..=700).rev()));
    assert_eq!(found(&api, "q=rare").await, Vec::from_iter((1..=60).rev()));
    assert_eq!(found(&api, "q=buzz+rare&kind=even").await, [60, 50, 40, 30, 20, 10]);
    assert_eq!(found(&api, "q=case+2").await, [2]);
    assert_eq!(found(&api, "from=2025-01-02&to=2025-01-31").await, (7..217).rev().collect::<Vec<_>>());
    assert_eq!(items(&api.get("/api/v1/incidents.json?q=fizz").await.json()["incidents"]).len(), 466);
}

#[tokio::test]
async fn an_export_is_safe_in_a_spreadsheet() {
    let service = without_clusters().await;
    load(
        &service,
        r#"SELECT incident(1, 'held-jobs', '2025-03-01Z', NULL, '{n1,n2}');
           UPDATE incidents SET title = '=HYPERLINK("x"), é', cause = E'one\ntwo', signature = 'cms001 held';"#,
    )
    .await;
    let api = service.api(Role::Viewer);
    let file = api.get("/api/v1/incidents.csv").await.expect(200);
    assert_has(file.text(), r#","'=HYPERLINK(""x""), é","n1 n2","","cms001","#);
    let rows: Vec<_> = csv::Reader::from_reader(&file.bytes[..]).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][15]), (1, "one\ntwo"));
    assert_eq!(api.get("/api/v1/incidents.json").await.json()["incidents"][0]["title"], "=HYPERLINK(\"x\"), é");
}
