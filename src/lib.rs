pub mod auth;
pub mod cluster;
pub mod config;
pub mod db;
pub mod ssh;
