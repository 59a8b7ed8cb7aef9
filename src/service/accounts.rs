//! What people do to accounts and tokens.

use super::Service;
use crate::{
    auth::{Actor, Role, accounts, tokens},
    cluster::TokenId,
    error::Result,
};

impl Service {
    pub async fn add_account(&self, name: &str, role: Role, password: &str, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        accounts::add(&mut db, name, role, password, &by.name).await?;
        Ok(db.commit().await?)
    }

    /// Returns the secret, which is not stored.
    pub async fn issue_token(&self, account: &str, label: &str, by: &Actor) -> Result<String> {
        let mut db = self.pool.begin().await?;
        tokens::refuse_second(&mut db, account, label).await?;
        let secret = tokens::issue(&mut db, account, label, &by.name).await?;
        db.commit().await?;
        Ok(secret)
    }

    pub async fn issue_own_token(&self, label: &str, days: &str, role: Role, by: &Actor) -> Result<String> {
        let mut db = self.pool.begin().await?;
        tokens::refuse_second(&mut db, &by.name, label).await?;
        let secret = tokens::issue_own(&mut db, by, label, days, role).await?;
        db.commit().await?;
        Ok(secret)
    }

    pub async fn own_tokens(&self, by: &Actor) -> Result<Vec<tokens::Token>> {
        let all = tokens::list(&mut *self.db().await?).await?;
        Ok(all.into_iter().filter(|token| token.user_name == by.name).collect())
    }

    pub async fn revoke_own_token(&self, id: TokenId, by: &Actor) -> Result<()> {
        match self.own_tokens(by).await?.iter().any(|token| token.id == id) {
            true => self.revoke_token(id, by).await,
            false => Err(crate::error::Error::NotFound("token")),
        }
    }

    pub async fn revoke_token(&self, id: TokenId, by: &Actor) -> Result<()> {
        let mut db = self.pool.begin().await?;
        tokens::revoke(&mut db, id, &by.name).await?;
        Ok(db.commit().await?)
    }
}
