//! The `reboot` table of a cluster.

use serde::Deserialize;
use toml::Spanned;

use super::{
    Mistake,
    file::{account, mistake, naming_the_node},
    values::Span,
};
use crate::cluster::RebootSettings;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Written {
    account: Option<Spanned<String>>,
    submit_options: Vec<String>,
    dummy_script: Option<Spanned<String>>,
    power_cycle: Option<Spanned<String>>,
    return_within: Option<Span>,
    burn_in: Option<Spanned<String>>,
}

impl Written {
    pub fn check(self, ssh_user: Option<&str>) -> Result<RebootSettings, Mistake> {
        if let Some(root) = self.account.as_ref().filter(|account| account.get_ref().trim() == "root") {
            return Err(mistake(root, "dummy jobs need an ordinary account: most schedulers refuse root"));
        }
        if let Some(path) = self.dummy_script.as_ref().filter(|path| !path.get_ref().trim().starts_with('/')) {
            return Err(mistake(path, "give the script's full path on the nodes, starting with /"));
        }
        let trimmed = |text: Spanned<String>| text.get_ref().trim().to_owned();
        let fallback = ssh_user.filter(|user| *user != "root").map(str::to_owned);
        Ok(RebootSettings {
            account: self.account.as_ref().map(account).transpose()?.or(fallback),
            submit_options: self.submit_options.iter().map(|option| option.trim().into()).collect(),
            dummy_script: self.dummy_script.map(trimmed),
            power_cycle: self.power_cycle.as_ref().map(naming_the_node).transpose()?,
            burn_in: self.burn_in.map(trimmed).filter(|command| !command.is_empty()),
            return_within: self.return_within.map_or(RebootSettings::default().return_within, |span| span.0),
        })
    }
}
