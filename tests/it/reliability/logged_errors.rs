//! Every test fails on an error that its service logs, unless it has named that error.

use super::*;

/// Breaks the posting of notices, which the service logs as a warning and tries again.
async fn make_it_log_an_error(service: &Service) {
    service.sql("ALTER TABLE outbox RENAME TO elsewhere").await;
    eventually("it is logged", async || containing(service.log(), "mail and notices must wait")).await;
}

#[tokio::test]
#[should_panic(expected = "errors that the test did not expect")]
async fn an_error_in_the_log_fails_the_test() {
    let service = Service::with_config("").await;
    service.expect_errors(DATABASE_AWAY);
    make_it_log_an_error(&service).await;
}

#[test]
fn errors_warnings_with_an_error_and_panics_count_unless_they_are_expected() {
    let errors = [r#"{"level":"ERROR"}"#, r#"{"level":"WARN","error":"no room"}"#, "thread 'main' panicked"];
    let log = format!("{}\n\n{}", r#"{"level":"WARN","message":"slow statement"}"#, errors.join("\n"));
    assert_eq!(unexpected_errors(&log, &[]), errors);
    assert_eq!(unexpected_errors(&log, &["no room"]), [errors[0], errors[2]]);
}
