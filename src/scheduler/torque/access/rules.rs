//! Who a queue's access lists admit, and the directives that lead from one set of lists to another.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{cluster::words, scheduler::torque::server::Setting};

/// Stored as an undo's argument, so a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Rules {
    pub users: List,
    pub groups: List,
    /// `acl_group_sloppy`: secondary groups count too.
    pub sloppy: bool,
    /// `acl_logic_or`: one of the two lists is enough.
    pub either: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct List {
    pub enabled: bool,
    pub names: BTreeSet<String>,
}

#[derive(Debug, Default)]
pub struct Account {
    pub name: String,
    pub primary: Option<String>,
    pub secondary: Vec<String>,
}

impl List {
    pub fn of(names: &[String]) -> Self {
        Self { enabled: !names.is_empty(), names: names.iter().cloned().collect() }
    }

    /// An entry may be `user@host`.
    pub fn bare_names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().filter_map(|entry| entry.split('@').next())
    }

    /// `None` if it is switched off. A bare `+` admits everyone who is not listed as `-name`.
    fn admits<'a>(&self, mut names: impl Iterator<Item = &'a String>) -> Option<bool> {
        let has = |entry: &str| self.bare_names().any(|own| own == entry);
        self.enabled.then(|| names.any(|name| has(name) || (has("+") && !has(&format!("-{name}")))))
    }

    fn shown(&self) -> String {
        let names = Vec::from_iter(self.names.iter().map(String::as_str)).join(", ");
        if names.is_empty() { "(an empty list)".into() } else { words::shorten(&names, 300) }
    }
}

impl Rules {
    pub fn of(settings: &[&Setting]) -> Self {
        let values = |name: &'static str| settings.iter().filter(move |own| own.name() == name).map(|own| own.value());
        let is_on = |name| values(name).any(|value| value.eq_ignore_ascii_case("true"));
        let list = |switch, name| List {
            enabled: is_on(switch),
            names: values(name).flat_map(|value| value.split(',')).map(str::to_owned).collect(),
        };
        Self {
            users: list("acl_user_enable", "acl_users"),
            groups: list("acl_group_enable", "acl_groups"),
            sloppy: is_on("acl_group_sloppy"),
            either: is_on("acl_logic_or"),
        }
    }

    pub fn admits(&self, account: &Account) -> bool {
        let groups = account.primary.iter().chain(account.secondary.iter().filter(|_| self.sloppy));
        match (self.users.admits([&account.name].into_iter()), self.groups.admits(groups)) {
            (Some(user), Some(group)) if self.either => user || group,
            (user, group) => user.unwrap_or(true) && group.unwrap_or(true),
        }
    }

    pub fn describe(&self) -> String {
        let users = format!("the users {}", self.users.shown());
        let groups = match self.sloppy {
            true => format!("members of {}", self.groups.shown()),
            false => format!("those whose primary group is {}", self.groups.shown()),
        };
        match (self.users.enabled, self.groups.enabled) {
            (false, false) => "everyone".into(),
            (true, false) => users,
            (false, true) => groups,
            (true, true) if self.either => format!("{users}, and also {groups}"),
            (true, true) => format!("{users}, but only {groups}"),
        }
    }

    /// What is added comes first and what is taken away last: an enabled list that is still empty
    /// refuses everyone.
    pub fn directives_to(&self, new: &Self, queue: &str) -> Vec<String> {
        let lists = [("acl_users", &self.users, &new.users), ("acl_groups", &self.groups, &new.groups)];
        let switches = [
            ("acl_group_sloppy", self.sloppy, new.sloppy),
            ("acl_logic_or", self.either, new.either),
            ("acl_user_enable", self.users.enabled, new.users.enabled),
            ("acl_group_enable", self.groups.enabled, new.groups.enabled),
        ];
        let mut directives = Vec::new();
        for (name, old, new) in lists {
            directives
                .extend(new.names.difference(&old.names).map(|entry| format!("set queue {queue} {name} += {entry}")));
        }
        let on = switches.iter().filter(|(_, old, new)| *new && !old);
        directives.extend(on.map(|(name, ..)| format!("set queue {queue} {name} = True")));
        let off = switches.iter().rev().filter(|(_, old, new)| *old && !new);
        directives.extend(off.map(|(name, ..)| format!("unset queue {queue} {name}")));
        for (name, old, new) in lists {
            if new.names.is_empty() && !old.names.is_empty() {
                directives.push(format!("unset queue {queue} {name}"));
            } else {
                directives.extend(
                    old.names.difference(&new.names).map(|entry| format!("set queue {queue} {name} -= {entry}")),
                );
            }
        }
        directives
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scheduler::torque::{recorded, server};

    fn rules(name: &str) -> Rules {
        Rules::of(&server::parse(&recorded(name)).iter().collect::<Vec<_>>())
    }

    #[test]
    fn the_rules_admit_those_whom_torque_admitted() {
        let accounts =
            [("alice", "physics", ""), ("bob", "chem", "physics"), ("carol", "bio", ""), ("dave", "bio", "adm")];
        let accounts = accounts.map(|(name, primary, secondary)| Account {
            name: name.into(),
            primary: Some(primary.into()),
            secondary: vec![secondary.into()],
        });
        let (groups, users) = (rules("acl/07-group-sloppy"), rules("acl/11-user-fill"));
        let both = Rules { users: users.users.clone(), ..groups.clone() };
        let only = |users| Rules { users, either: true, ..Rules::default() };
        for (rules, submissions) in [
            (groups.clone(), "acl/08-submissions-sloppy"),
            (only(List { enabled: true, ..List::default() }), "acl/10-submissions-user-list-empty"),
            (users, "acl/12-submissions-users"),
            (both.clone(), "acl/14-submissions-and"),
            (Rules { either: true, ..both }, "acl/16-submissions-or"),
            (only(List::of(&["nosuchuser".into()])), "acl/19-or-left-with-one-acl"),
        ] {
            let text = recorded(submissions);
            let admitted = text.lines().filter_map(|line| line.strip_prefix("exit ")).map(|status| status == "0");
            assert_eq!(
                Vec::from_iter(accounts.iter().map(|one| rules.admits(one))),
                Vec::from_iter(admitted),
                "{submissions}"
            );
        }
        let all_but_bob = only(List::of(&["+".into(), "-bob".into()]));
        assert!(all_but_bob.admits(&accounts[0]) && !all_but_bob.admits(&accounts[1]));
        assert!(!Rules { sloppy: false, ..groups }.admits(&accounts[1]));
    }

    #[test]
    fn a_list_is_filled_before_it_is_enabled_and_disabled_before_it_is_emptied() {
        let directives = rules("acl/11-user-fill").directives_to(&rules("acl/07-group-sloppy"), "q");
        assert_eq!(
            directives.join("; ").replace(" queue q", ""),
            "set acl_groups += physics; set acl_group_sloppy = True; set acl_group_enable = True; \
             unset acl_user_enable; unset acl_users"
        );
    }
}
