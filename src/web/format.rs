//! Small helpers that templates call.

use std::borrow::Cow;

use ammonia::{UrlRelative, UrlRelativeEvaluate};
use askama::filters::Safe;

use super::sub_path::Root;
use crate::cluster::{Time, words};
pub use crate::cluster::{
    hostlist::fold,
    words::{count, megabytes, shorten},
};

pub fn ago(time: &Time) -> String {
    match (chrono::Utc::now() - *time).num_days() {
        ..2 => format!("{} ago", words::since(Some(*time))),
        days => format!("{}, {days} d ago", time.format("%Y-%m-%d")),
    }
}

/// "not-ours" as "not ours".
pub fn label(name: impl ToString) -> String {
    name.to_string().replace('-', " ")
}

pub fn or_blank<T: ToString>(value: &Option<T>) -> String {
    value.as_ref().map(T::to_string).unwrap_or_default()
}

pub fn names<T: strum::VariantArray + ToString>() -> Vec<String> {
    T::VARIANTS.iter().map(T::to_string).collect()
}

pub fn markdown(root: &Root, text: &str) -> Safe<String> {
    let mut html = String::new();
    pulldown_cmark::html::push_html(&mut html, pulldown_cmark::Parser::new(text));
    let links = UrlRelative::Custom(Box::new(root.clone()));
    Safe(ammonia::Builder::default().url_relative(links).clean(&html).to_string())
}

impl UrlRelativeEvaluate<'_> for Root {
    fn evaluate<'a>(&self, link: &'a str) -> Option<Cow<'a, str>> {
        Some(self.resolve(link).into())
    }
}
