//! The library behind the `nodetriage` binary and its tests. It is not a public interface.

pub mod auth;
