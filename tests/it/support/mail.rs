use std::{
    fs,
    path::Path,
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use super::{Value, containing, eventually};

/// aiosmtpd, with TLS and a login.
pub struct MailServer {
    pub folder: tempfile::TempDir,
    process: Child,
    security: &'static str,
}

impl MailServer {
    pub fn start(security: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost -keyout key.pem \
                       -out cert.pem -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
        let made = Command::new("openssl").args(request.split_whitespace()).current_dir(&folder).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        fs::write(folder.path().join("password"), "\u{feff}open sesame\r\n").unwrap();
        let mut server = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/mail/server.py"));
        let process = server.arg(folder.path()).arg(security).stderr(Stdio::null()).spawn().unwrap();
        Self { folder, process, security }
    }

    /// The `site` and `mail` tables. More keys of `mail` may follow.
    pub async fn config(&self) -> String {
        let port = async || containing(fs::read_to_string(self.folder.path().join("port")).unwrap_or_default(), "\n");
        let (port, folder) = (eventually("the mail server listens", port).await, self.folder.path().display());
        format!(
            "[site]\nname = 'T2_BR_São_Paulo'\nmail_from = 'Operações <ops@example.org>'\nmail_domain = 'example.org'\n\
             url = 'http://127.0.0.1'\n[mail]\nhost = '127.0.0.1'\nport = {port}security = '{}'\nuser = 'ops'\n\
             password_file = '{folder}/password'\nca_file = '{folder}/cert.pem'\nlists.uscms = 'uscms-list@example.org'\n",
            self.security
        )
    }

    /// Waits for the mail with this number, counted from 1.
    pub async fn mail(&self, number: usize) -> Value {
        let file = self.folder.path().join(format!("{number}.eml"));
        eventually("the mail has come", async || file.exists().then_some(()).ok_or(format!("{} so far", self.count())))
            .await;
        assert!(file.metadata().unwrap().len() < 40_000);
        parse_mail(&file)
    }

    pub fn signal(&self, signal: Signal) {
        kill(Pid::from_raw(self.process.id() as i32), signal).unwrap();
    }

    pub fn count(&self) -> usize {
        (1..).take_while(|number| self.folder.path().join(format!("{number}.eml")).exists()).count()
    }
}

impl Drop for MailServer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// By Python's parser, which shares nothing with the writer.
pub fn parse_mail(file: &Path) -> Value {
    let script = "import email, email.policy, json, sys
mail = email.message_from_binary_file(open(sys.argv[1], 'rb'), policy=email.policy.strict)
assert len(mail.keys()) == len(set(mail.keys()))
print(json.dumps({'headers': dict(mail), 'body': mail.get_content().replace('\\r\\n', '\\n')}))";
    let output = Command::new("/usr/bin/python3").args(["-c", script]).arg(file).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}
