use nodetriage::for_tests::Role;

use super::*;

#[tokio::test]
async fn a_form_that_is_sent_twice_opens_one_incident_with_one_run() {
    let service = Service::offline().await;
    let browser = service.signed_in(Role::Operator).await;
    for (path, [field, first, second]) in [
        ("/incidents/new", ["jobs", "7", "8"]),
        ("/clusters/lab/tasks/release-reservation", ["name", "course", "exam"]),
    ] {
        let send = async |value| {
            let fields = [(field, value), ("cluster", "lab")];
            let fields = if field == "name" { &fields[..1] } else { &fields };
            browser.form(path, fields).await.expect(303).header("location").to_owned()
        };
        let clicks = futures_util::future::join_all((0..4).map(|_| send(first))).await;
        assert_eq!(clicks, [(); 4].map(|()| clicks[0].clone()), "{path}");
        assert_ne!(send(second).await, clicks[0], "{path}");
    }
    assert_eq!(service.count("SELECT count(*) FROM incidents WHERE opened_by = 'operator'").await, 4);
    assert_eq!(service.count("SELECT count(*) FROM runs WHERE started_by = 'operator'").await, 4);
}
