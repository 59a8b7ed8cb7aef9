use super::{Client, Lab, Reply, Value, eventually, items, json};

/// One incident, as an operator sees it through the API.
#[derive(Clone)]
pub struct Case {
    pub id: i64,
    pub api: Client,
}

impl Case {
    pub fn page(&self) -> String {
        format!("/incidents/{}", self.id)
    }

    pub async fn get(&self, rest: &str) -> Reply {
        self.api.get(&format!("/api/v1{}{rest}", self.page())).await.expect(200)
    }

    pub async fn post(&self, rest: &str, body: Value) -> Reply {
        self.api.post(&format!("/api/v1{}{rest}", self.page()), body).await
    }

    pub async fn read(&self) -> Value {
        self.get("").await.json()
    }

    /// Waits for this phase, and returns the incident's state.
    pub async fn phase(&self, wanted: &str) -> Value {
        self.state_where(|state| state["phase"] == wanted).await
    }

    pub async fn state_where(&self, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually("the incident's state is as wanted", async || {
            let state = self.read().await["state"].clone();
            if wanted(&state) { Ok(state) } else { Err(format!("{state:#}")) }
        })
        .await
    }

    /// On one line.
    pub async fn report(&self) -> String {
        Vec::from_iter(self.get("/report.txt").await.text().split_whitespace()).join(" ")
    }

    pub async fn timeline(&self) -> String {
        let incident = self.read().await;
        let entries = items(&incident["timeline"]).iter();
        entries
            .map(|entry| format!("{} {}\n", entry["actor"].as_str().unwrap(), entry["summary"].as_str().unwrap()))
            .collect()
    }

    pub async fn evidence(&self) -> Vec<Value> {
        items(&self.get("/evidence").await.json()["evidence"]).to_vec()
    }

    /// All stored output, end to end.
    pub async fn raw_evidence(&self) -> String {
        let mut all = String::new();
        for entry in self.evidence().await {
            all += &self.get(&format!("/evidence/{}/raw", entry["id"])).await.text();
        }
        all
    }

    pub async fn start(&self, runbook: &str, params: Value) -> Value {
        self.post("/runs", json!({"runbook": runbook, "params": params})).await.expect(201).json()["run"].clone()
    }

    /// Waits until the newest step with this id has this status.
    pub async fn step(&self, name: &str, status: &str) -> Value {
        self.step_where(name, |step| step["status"] == status).await
    }

    pub async fn step_where(&self, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("the step {name} is as wanted"), async || {
            let incident = self.read().await;
            let steps = items(&incident["runs"]).iter().flat_map(|run| items(&run["steps"]));
            let newest = steps.filter(|step| step["step"] == name).max_by_key(|step| step["id"].as_i64());
            newest.filter(|step| wanted(step)).cloned().ok_or_else(|| format!("{:#}", incident["runs"]))
        })
        .await
    }

    /// Waits until no run is under way, and returns their statuses.
    pub async fn ended(&self) -> Vec<Value> {
        eventually("all runs have ended", async || {
            let runs = self.read().await["runs"].clone();
            let statuses: Vec<_> = items(&runs).iter().map(|run| run["status"].clone()).collect();
            let ended =
                statuses.iter().all(|status| ["succeeded", "failed", "abandoned"].map(Value::from).contains(status));
            if ended { Ok(statuses) } else { Err(format!("{runs:#}")) }
        })
        .await
    }

    pub async fn act(&self, step: &Value, action: &str, body: Value) -> Reply {
        self.post(&format!("/steps/{}/{action}", step["id"]), body).await
    }

    pub async fn answer(&self, name: &str, body: Value) {
        self.act(&self.step(name, "waiting").await, "answer", body).await.expect(204);
    }

    /// Confirms the plan as `step` shows it.
    pub async fn try_confirm(&self, step: &Value, mut body: Value) -> Reply {
        body["plan_hash"] = step["change"]["plan_hash"].clone();
        self.act(step, "confirm", body).await
    }

    pub async fn confirm(&self, name: &str) -> Value {
        let step = self.step(name, "waiting").await;
        let cause = if self.read().await["cause"].is_null() { json!({"cause": "a test"}) } else { json!({}) };
        self.try_confirm(&step, cause).await.expect(204);
        step
    }

    /// Confirms, and waits until the read-back has shown the change.
    pub async fn carry_out(&self, name: &str) -> Value {
        self.confirm(name).await;
        self.step(name, "done").await
    }

    /// Confirms, does `meanwhile` before the head runs the guard, and waits until the step no longer runs.
    pub async fn overtake(&self, lab: &Lab, name: &str, meanwhile: impl FnOnce()) -> Value {
        self.step(name, "waiting").await;
        lab.hold_sent_change("head", self.confirm(name)).await;
        meanwhile();
        lab.release_sent_change("head");
        self.step_where(name, |step| step["status"] != "running").await
    }

    pub async fn abandon(&self) -> Reply {
        let incident = self.read().await;
        self.post(
            &format!("/runs/{}/abandon", items(&incident["runs"]).last().unwrap()["id"]),
            json!({"reason": "enough"}),
        )
        .await
    }
}
