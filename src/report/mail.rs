use lettre::{
    Message,
    address::Envelope,
    message::{
        Mailbox,
        header::{ContentType, HeaderName, HeaderValue},
    },
};

use super::{Report, text};
use crate::{config::Site, incident::drafts::Draft};

impl Report {
    pub fn from_draft(draft: &Draft, site: &Site) -> Self {
        let address = |name: &String| format!("{name}@{}", site.mail_domain.as_ref()?).parse().ok();
        let to = match &draft.recipients[..] {
            [] => Vec::from_iter(site.mail_to.clone()),
            names => names.iter().filter_map(address).collect(),
        };
        let tag = site.name.as_ref().map(|name| format!("[{name}] ")).unwrap_or_default();
        Self { to, subject: format!("{tag}{}", draft.subject), text: text::wrapped(&draft.body) }
    }

    /// A message that mail programs open as a draft.
    pub fn eml(&self, site: &Site) -> Vec<u8> {
        let fallback = || "nodetriage <nodetriage@localhost>".parse::<Mailbox>().expect("the address is valid");
        let from = site.mail_from.clone().unwrap_or_else(fallback);
        // A draft needs no recipient, but the builder insists on an envelope.
        let envelope = Envelope::new(None, vec![from.email.clone()]).expect("it has a recipient");
        let mut message = Message::builder()
            .envelope(envelope)
            .from(from)
            .subject(&self.subject)
            .raw_header(HeaderValue::new(HeaderName::new_from_ascii_str("X-Unsent"), "1".into()))
            .header(lettre::message::header::MIME_VERSION_1_0)
            .header(ContentType::TEXT_PLAIN);
        for to in &self.to {
            message = message.to(to.clone());
        }
        message.body(self.text.clone()).expect("it has one sender and an envelope").formatted()
    }
}
