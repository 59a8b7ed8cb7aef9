//! A mail exactly as it goes out, by SMTP or as a draft for a mail program.

use lettre::{
    Message,
    address::Envelope,
    message::{
        Body, Mailbox, MessageBuilder,
        header::{ContentTransferEncoding, ContentType, HeaderName, HeaderValue},
    },
};
use sqlx::PgConnection;

use super::{Redactor, Removed, text};
use crate::{
    cluster::{IncidentId, words},
    config::Site,
    error::{Error, Result},
    outbox::{self, Channel, Parcel},
};

/// List servers hold larger mail for their moderator.
const MAX_MESSAGE: usize = 40_000;

#[derive(Clone)]
pub struct Letter {
    pub to: Vec<Mailbox>,
    pub subject: String,
    pub text: String,
    /// The Message-IDs of the mails that it follows, oldest first.
    thread: Vec<String>,
}

impl Letter {
    /// The only way to make one, so none escapes redaction.
    pub fn new(to: Vec<Mailbox>, subject: &str, text: &str, redactor: &Redactor) -> Self {
        // A mail program would decode `=?`, and show a subject that the preview did not.
        let subject = words::shorten(&redactor.clean(&words::shorten(subject, usize::MAX)).replace("=?", "= ?"), 200);
        Self { to, subject, text: text::wrapped(&redactor.clean(text)), thread: Vec::new() }
    }

    /// Puts it under the incident's earlier mails to any of the same readers. Returns the first one's subject.
    pub async fn join_thread(&mut self, db: &mut PgConnection, incident: IncidentId) -> sqlx::Result<Option<String>> {
        let mut earlier = outbox::of_incident(db, incident).await?;
        earlier.retain(|mail| self.addresses().iter().any(|address| mail.recipients.contains(address)));
        self.thread = earlier.iter().filter_map(|mail| mail.message_id.clone()).collect();
        Ok(earlier.first().map(|first| first.subject.clone()))
    }

    fn addresses(&self) -> Vec<String> {
        self.to.iter().map(|to| to.email.to_string()).collect()
    }

    pub fn shown_to(&self) -> String {
        self.to.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
    }

    pub fn removed(&self) -> Vec<String> {
        Removed(&format!("{}\n{}", self.subject, self.text)).kinds()
    }

    /// A request to send must quote it, so that what goes out is what was shown.
    pub fn hash(&self) -> String {
        words::sha256(serde_json::json!([self.addresses(), self.subject, self.text]).to_string().as_bytes())
    }

    /// A message that mail programs open as a draft.
    pub fn eml(&self, site: &Site) -> Vec<u8> {
        self.message(site, |message| message.raw_header(header("X-Unsent", "1")))
    }

    pub fn is_too_large(&self, site: &Site) -> bool {
        self.eml(site).len() >= MAX_MESSAGE
    }

    pub fn parcel(&self, site: &Site, key: String, incident: Option<IncidentId>, automatic: bool) -> Result<Parcel> {
        if site.smtp.is_none() {
            return Err(Error::conflict(
                "No mail server is configured. Download it, and send it from your mail program.",
            ));
        }
        if self.to.is_empty() {
            return Err(Error::invalid(
                "It has no recipient. Choose a list. For job owners, the site needs `mail_domain`.",
            ));
        }
        let id = format!("<nodetriage.{:032x}@{}>", rand::random::<u128>(), sender(site).email.domain());
        let payload = self.message(site, |message| {
            let message = message.message_id(Some(id.clone()));
            if automatic { message.raw_header(header("Auto-Submitted", "auto-generated")) } else { message }
        });
        if payload.len() >= MAX_MESSAGE {
            return Err(Error::invalid(format!(
                "The mail is {} KB, and lists hold back any of 40 KB. Shorten it.",
                payload.len() / 1000
            )));
        }
        let (recipients, subject) = (self.addresses(), self.subject.clone());
        Ok(Parcel { key, incident, channel: Channel::Mail, recipients, subject, message_id: Some(id), payload })
    }

    fn message(&self, site: &Site, finish: impl FnOnce(MessageBuilder) -> MessageBuilder) -> Vec<u8> {
        let from = sender(site);
        // A draft needs no recipient, but the builder insists on an envelope.
        let envelope = Envelope::new(None, vec![from.email.clone()]).expect("it has a recipient");
        let mut message = Message::builder().envelope(envelope).from(from).subject(&self.subject);
        message = self.to.iter().cloned().fold(message, MessageBuilder::to);
        if let [first, .., last] | [first @ last] = &self.thread[..] {
            let references = if first == last { first.clone() } else { format!("{first} {last}") };
            message = message.in_reply_to(last.clone()).references(references);
        }
        let message = finish(message).header(lettre::message::header::MIME_VERSION_1_0).header(ContentType::TEXT_PLAIN);
        // Quoted-printable, which the builder prefers, can be far larger than the base64 that the limit allows for.
        let base64 = Body::new_with_encoding(self.text.clone(), ContentTransferEncoding::Base64).ok();
        let body =
            [Body::new(self.text.clone())].into_iter().chain(base64).min_by_key(Body::len).expect("there is one");
        message.body(body).expect("it has one sender and an envelope").formatted()
    }
}

fn header(name: &'static str, value: &str) -> HeaderValue {
    HeaderValue::new(HeaderName::new_from_ascii_str(name), value.into())
}

fn sender(site: &Site) -> Mailbox {
    site.mail_from.clone().unwrap_or_else(|| "nodetriage <nodetriage@localhost>".parse().expect("the address is valid"))
}

/// The addresses of the lists with these names.
pub fn lists(site: &Site, names: &[String]) -> Result<Vec<Mailbox>> {
    let address = |name: &String| {
        site.lists
            .get(name)
            .cloned()
            .ok_or_else(|| Error::invalid(format!("The configuration has no list named {}.", words::shorten(name, 60))))
    };
    names.iter().map(address).collect()
}
