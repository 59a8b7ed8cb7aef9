use nodetriage::for_tests::Role;

use crate::support::*;

#[tokio::test]
async fn a_token_of_ones_own_has_its_role_and_its_end_and_is_in_the_log() {
    let service = Service::offline().await;
    let operator = service.signed_in(Role::Operator).await;
    let make =
        async |days, role| operator.form("/tokens", &[("label", "laptop"), ("days", days), ("role", role)]).await;
    for (days, role) in [("7", "admin"), ("0", "viewer"), ("366", "viewer"), ("", "viewer")] {
        assert_has(make(days, role).await.expect(422).text(), "value=\"laptop\"");
    }
    let page = make(" 7 ", "Viewer").await.expect(200).text();
    let secret = regex::Regex::new(r"nt_[\w-]+").unwrap().find(&page).unwrap().as_str();
    let client = Client::new(&service.url, Some(secret));
    client.get("/api/v1/clusters").await.expect(200);
    client.post("/api/v1/policies/stop", json!({})).await.expect(403);
    eventually("the audit is in the log", async || containing(service.log(), r#""what":"token 5 issued""#)).await;

    service.signed_in(Role::Lead).await.form("/tokens/5/revoke", &[]).await.expect(404);
    service.sql("UPDATE tokens SET expires_at = now() WHERE id = 5").await;
    client.get("/api/v1/clusters").await.expect(401);
    operator.form("/tokens/2/revoke", &[]).await.expect(303);
    service.api(Role::Operator).get("/api/v1/clusters").await.expect(401);
}
