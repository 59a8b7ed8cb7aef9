//! What a form and the API both take.

use serde::Deserialize;

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["reason"]))]
pub struct Reason {
    pub reason: String,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["note"]))]
pub struct Note {
    pub note: String,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct Resolution {
    pub resolution: String,
    pub fixed_outside: bool,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Colleague {
    pub to: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Flag {
    pub flagged: bool,
}

#[derive(Default, Deserialize, schemars::JsonSchema)]
#[serde(default)]
#[schemars(extend("required" = ["text"]))]
pub struct Pasted {
    pub title: String,
    pub text: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
pub struct Steering {
    pub state: crate::engine::Rollout,
}
