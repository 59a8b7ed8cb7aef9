use super::*;

#[tokio::test]
async fn the_incident_page_shows_earlier_trouble_and_calls_out_a_node_before_its_resume() {
    let service = without_clusters().await;
    load(
        &service,
        r#"SELECT incident(1, 'node', now() - interval '40 days', now(), '{n1,n2}'), incident(2, 'node', now() - interval '9 days', now(), '{n1,n2}'),
                  incident(3, 'node', now(), now(), '{n1}'), incident(4, 'task', now(), now(), '{n2}'), incident(5, 'node', now(), now(), '{n2}'),
                  incident(6, 'drained', now(), now(), '{n8}'), incident(7, 'job', now(), now()), incident(8, 'drained', now(), now(), '{n9}'),
                  incident(9, 'drained', now(), NULL, '{n1,n2}'), incident(10, 'follow-up', now(), NULL, '{n2}'), incident(11, 'task', now(), NULL, '{n1}');
           UPDATE incidents SET cause = 'a <b>loose</b> cable', resolution = 'Reseated it' WHERE id = 2;
           UPDATE incidents SET cluster = 'other' WHERE id = 5;
           UPDATE incidents SET signature = CASE id WHEN 8 THEN 'fan' ELSE 'disk' END WHERE kind = 'drained';
           SELECT add_subjects(7, 'owner', '{cms001}'), add_subjects(9, 'owner', '{cms001}');
           SELECT change(2, now(), 'succeeded', '[]'), change(3, now(), 'failed', '[]');
           SELECT change(id, NULL, 'proposed', jsonb_agg(jsonb_build_object('key', node, 'label', node, 'nodes', ARRAY[node], 'service', service,
                      'commands', '{"place": "head", "guard": "true", "command": "true"}'::jsonb)))
           FROM (VALUES (9, 'puts-back'), (11, 'takes-out')) plans (id, service), unnest('{n1,n2}'::text[]) node GROUP BY id;"#,
    )
    .await;
    let browser = service.signed_in(Role::Operator).await;
    let page = browser.get("/incidents/9").await.expect(200).text();
    let rows = regex::Regex::new(r"(?s)>Case (\d+)</a>.*?same ([a-z ,]+)<").unwrap();
    let rows: Vec<_> = rows.captures_iter(&page).map(|row| format!("{} {}", &row[1], &row[2])).collect();
    assert_eq!(rows, ["7 job owner", "6 signature", "3 node", "2 node", "1 node"]);
    for shown in ["a &#60;b&#62;loose", "Reseated it", "Change of 2", "n1 keeps coming back"] {
        assert_has(&page, shown);
    }
    assert!(!page.contains("Change of 3") && !page.contains("n2 keeps coming back"));
    let link = regex::Regex::new(r#"/incidents\?([^"]+)">3 times in 30 days"#).unwrap().captures(&page).unwrap();
    assert_eq!(found(&service.api(Role::Viewer), &link[1].replace("&#38;", "&")).await, [9, 3, 2]);

    let drain = browser.get("/incidents/11").await.expect(200).text();
    assert!(drain.contains("Confirm: Change of 11") && !drain.contains("keeps coming back"));
}
