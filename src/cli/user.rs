use anstream::println;
use anyhow::ensure;
use sqlx::PgPool;

use super::Places;
use crate::{
    auth::{
        Role,
        accounts::{self, Edit},
        tokens,
    },
    cluster::TokenId,
};

const ORIGIN: &str = "command line";

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an account
    Add {
        name: String,
        /// viewer, operator, lead or admin
        #[arg(long, value_parser = role)]
        role: Role,
        #[command(flatten)]
        password: Password,
    },
    /// List the accounts
    List,
    /// Set a new password
    Password {
        name: String,
        #[command(flatten)]
        password: Password,
    },
    /// Give an account another role
    Role {
        name: String,
        #[arg(value_parser = role)]
        role: Role,
    },
    /// Stop an account, its sessions and its tokens from working
    Disable { name: String },
    /// Let a disabled account work again
    Enable { name: String },
    /// Print a new API token for an account
    Token {
        name: String,
        /// What the token is for
        #[arg(long, default_value = "unlabelled")]
        label: String,
    },
    /// List the API tokens
    Tokens,
    /// Revoke the API token with this id
    Revoke { id: TokenId },
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Password {
    /// Read the password from the first line of standard input, instead of asking
    #[arg(long)]
    password_stdin: bool,
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> anyhow::Result<()> {
        let password = match &self {
            Self::Add { password, .. } | Self::Password { password, .. } => password.read()?,
            _ => String::new(),
        };
        let database = places.database().await?;
        let printed = self.apply(&database.pool, &password).await;
        database.close().await;
        printed?.iter().for_each(|line| println!("{line}"));
        Ok(())
    }

    async fn apply(self, pool: &PgPool, password: &str) -> anyhow::Result<Vec<String>> {
        let mut transaction = pool.begin().await?;
        let (db, mut lines) = (&mut *transaction, Vec::new());
        match self {
            Self::Add { name, role, .. } => accounts::add(db, &name, role, password, ORIGIN).await?,
            Self::Password { name, .. } => accounts::edit(db, &name, Edit::Password(password), ORIGIN).await?,
            Self::Role { name, role } => accounts::edit(db, &name, Edit::Role(role), ORIGIN).await?,
            Self::Disable { name } => accounts::edit(db, &name, Edit::Disabled(true), ORIGIN).await?,
            Self::Enable { name } => accounts::edit(db, &name, Edit::Disabled(false), ORIGIN).await?,
            Self::Token { name, label } => lines.push(tokens::issue(db, &name, &label, ORIGIN).await?),
            Self::Revoke { id } => tokens::revoke(db, id, ORIGIN).await?,
            Self::List => lines.extend(accounts::list(db).await?.iter().map(|account| {
                let disabled = if account.disabled { "\tdisabled" } else { "" };
                format!("{}\t{}{disabled}{}", account.name, account.role, if account.sso { "\tsso" } else { "" })
            })),
            Self::Tokens => lines.extend(tokens::list(db).await?.iter().map(|token| {
                format!("{}\t{}\t{}\t{}", token.id, token.user_name, token.created_at.date_naive(), token.label)
            })),
        }
        transaction.commit().await?;
        Ok(lines)
    }
}

impl Password {
    fn read(&self) -> anyhow::Result<String> {
        if self.password_stdin {
            let line = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
            return Ok(line.trim_start_matches('\u{feff}').into());
        }
        let password = rpassword::prompt_password("Password: ")?;
        ensure!(password == rpassword::prompt_password("Again: ")?, "the two passwords differ");
        Ok(password)
    }
}

fn role(typed: &str) -> crate::error::Result<Role> {
    crate::input::choice("role", typed)
}
