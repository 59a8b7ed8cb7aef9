//! The one place where errors get their status. `rejected` gives them their page or JSON.

use axum::{
    Extension,
    http::StatusCode,
    response::{IntoResponse, Response},
};

use crate::error::Error;

const DISK_FULL: &str = "53100";

pub type Result<T> = std::result::Result<T, Failure>;

#[derive(Clone, Debug)]
pub struct Failure {
    pub status: StatusCode,
    pub message: String,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let status = match &error {
            Error::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
            Error::Conflict(_) => StatusCode::CONFLICT,
            Error::Forbidden(_) => StatusCode::FORBIDDEN,
            Error::NotFound(_) => StatusCode::NOT_FOUND,
            Error::TooFast(_) => StatusCode::TOO_MANY_REQUESTS,
            // Class 22 is "data exception": a NUL in a name from the URL, say.
            Error::Database(sqlx::Error::Database(refusal))
                if refusal.code().is_some_and(|code| code.starts_with("22")) =>
            {
                return Self::new(StatusCode::UNPROCESSABLE_ENTITY, "The request holds a value that cannot be stored.");
            }
            Error::Database(sqlx::Error::Database(refusal)) if refusal.code().as_deref() == Some(DISK_FULL) => {
                tracing::error!(%refusal, "the database's disk is full");
                let message = "The database's disk is full, so this was not stored. No change is sent without its record. Free some space, and try again.";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, message);
            }
            Error::Database(error) => {
                tracing::error!(%error, "a request failed in the database");
                let message = "The database does not answer. Nothing is sent to a cluster until it is back. Try again in a moment.";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, message);
            }
        };
        Self::new(status, error.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.status, Extension(self)).into_response()
    }
}

pub async fn no_such_page() -> Failure {
    Error::NotFound("page").into()
}
