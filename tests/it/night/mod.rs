//! What happens while nobody is signed in.

mod alerts;
mod downtime;
mod policies;
mod rolling;
