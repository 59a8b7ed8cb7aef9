//! The ways in which commands, logs and connection strings carry a credential. `tests/fixtures/redact` has an
//! example of each, and the harmless lines that look like them.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    REMOVED,
    guess::{is_opaque, is_path, is_plain, is_value},
};
use crate::scheduler::any_of;

/// The words in capitals that the rules are made of. Each may use those after it, and `OWN_LABELS` and
/// `OWN_SHAPES`, which come from the schedulers.
const PARTS: &[(&str, &str)] = &[
    // A name that leaves no doubt, such as `DB_PASSWORD`, `StoragePass` or `x-api-key`.
    (
        "NAME",
        r"(?i:(?:(?:WORD|secret|[_.-]key|(?:api|private|access|account|auth|app) ?key|credential|cookie|authorization|OWN_LABELS|(?:db|root|bind|admin|user|login|store|key|storage|require|smtp|ftp|proxy|ssh|sql)[_.-]?(?:pass|pwd?))s?|token)(?:_\w*|[0-9]+)?)",
    ),
    ("WORD", r"(?i:pass(?:w(?:or)?d|wort|phrase|code)|senha|contraseña|mot de passe)"),
    // It also names folders, rounds and results.
    ("SHORT", r"(?i:(?:\b|_)(?:pass|pwd?|creds?))"),
    ("VALUE", r"(?:(\[removed\]|QUOTED)|(\S+?)ENDING)"),
    ("QUOTED", r#"(?:"(?:[^"\\\n]|\\.)*"?|'[^'\n]*'?|\\"[^"\n]*"|\{[^}\n]*\})[^\s,;)\]}>/]*"#),
    // The next field of a connection string, or the punctuation around a word.
    ("ENDING", r#"(?:[;,&][A-Za-z][\w ]{0,24}=|","|[;,]?(?:["'][\])}]*["']?|[.)])?[;,]?(?:\s|$))"#),
    // The rest of one command, up to one of its options. Programs also log a command as a list of strings.
    ("OPTIONS", r#"\b(?:"[^"\n]*"|'[^'\n]*'|\\\n|[^\n|;&])*?[\s"']"#),
    ("GAP", r#"(?:["'], ?|[ \t]+)"#),
    ("ACCOUNT", r"[A-Za-z_][\w.@\\/-]*"),
    // Unicode's classes take long to compile, and its boundaries are slow on text with accents.
    (r"\w", "[0-9A-Za-z_]"),
    (r"\b", r"(?-u:\b)"),
];

type IsSecret = fn(&str) -> bool;

/// What a rule's group has matched is removed, if the function agrees.
const RULES: &[(&str, IsSecret)] = &[
    // By their shape.
    (r"(?s)(-----BEGIN [A-Z0-9 ]+-----.*?(?:-----END [A-Z0-9 ]+-----|\z))", is_value),
    ("(OWN_SHAPES)", is_value),
    (r"\b(eyJ[\w-]{8,}\.[\w.-]*)", is_value),
    (
        r"\b(nt_[0-9a-f]{20,}|A[KS]IA[0-9A-Z]{16}|gh[pousr]_\w{20,}|github_pat_\w{20,}|hf_[A-Za-z]{30,}|(?:glpat|xox[a-z]|sk|pypi)-[\w-]{16,}|xox[a-z]-[\w-]{10,}|AIza[\w-]{30,}|hvs\.[\w-]{20,})",
        is_value,
    ),
    (r"(\$(?:[156y]|2[aby]|apr1|argon2i?d?)\$[\w./$=,+-]{12,})", is_value),
    // Headers.
    (r#"(?i)(?:authorization|cookie)"?[ \t]*:[ \t]*(\S.*)"#, is_value),
    (r"\b(?:Bearer|Basic|AUTH (?:PLAIN|LOGIN)) +([\w.~+/=-]+)", |word| is_opaque(word) || word.ends_with('=')),
    // Addresses. A title may have been cut short before the `@`.
    (r"://([\w-]{20,})(?::\S*)?@", is_value),
    (r"://[^\s/:]*:([^\s/]+)(?:@|…)", is_value),
    (r"://[^\s/:]*:([^\s@]+)@", |word| !word.split('/').next().is_some_and(is_number)),
    (r"://[^\s?]+\?(\S+)", is_value),
    (r"://(?:hooks\.slack\.com/services|[^\s/]+/(?:api/web)?hooks)/([\w/-]+)", is_value),
    (r"\bACCOUNT:(\S+)@(?:tcp|unix)\(", is_value),
    (r"(?:^|[\s=])[A-Za-z_][\w.-]*:([^\s:@/]+)@[A-Za-z0-9]", is_opaque),
    (r"(?i:jdbc:oracle:[a-z]+:|\b(?:sqlplus|sqlldr|expdp|impdp|rman)OPTIONS(?:userid=)?)\w+/([^\s@]+)", is_value),
    (r"^[\w.*-]+:(?:[0-9]{4,5}|\*):[\w*-]+:[A-Za-z_][\w.-]*:(\S+)$", is_value),
    // A name and its value.
    (r"<(?:\w+:)?[\w.-]*(?:NAME|SHORT)(?:\s[^<>]*[^<>/])?>\s*(<!\[CDATA\[.*?\]\]>|[^<\s][^<\n]*)", is_value),
    (r#"(?i:name|key)=["'][\w.-]*(?:NAME|SHORT)["'](?:\s+value=VALUE|>([^<\n]+))"#, is_value),
    (r#"(?:<name>|\bname"?: *"?)[\w.-]*NAME(?:</name>\s*<value>([^<\n]+)|"?,?\s+"?value"?: *VALUE)"#, is_value),
    (r#"(?i:;\s?(?:password|pwd))=([^;\n"'{=]+);"#, is_value),
    (r#"NAME\\?["']?\]?[ \t]*(?:=>|:=|==?|->)[ \t]*VALUE"#, is_value),
    (r#"SHORT\\?["']?\]?[ \t]*(?:=>|:=|=)[ \t]*VALUE"#, |word| is_value(word) && !is_count(word) && !is_path(word)),
    (r"WORD:[ \t]*([A-Za-z]+(?: [A-Za-z]+)+)$", is_passphrase),
    (r#"NAME\\?["']?[ \t]*:[ \t]*VALUE"#, |word| is_value(word) && !is_plain(word)),
    (r#"SHORT\\?["']?[ \t]*:[ \t]*VALUE"#, |word| is_unusual(word) && !word.starts_with("test")),
    (r"WORD(?:[ \t]*[:=]| is)?[ \t]*(?:[|>]-?|\\)?\n[ \t]*VALUE", is_opaque),
    (r"\b(?:(?:setenv|ENV|SetEnv)[ \t]+\w*NAME|rootpw|bindpw|requirepass|masterauth)[ \t]+VALUE", is_value),
    (r#"\(["'][\w.]*NAME["'], ?(QUOTED)"#, is_value),
    (r#"(?i:auth)=?\((?:QUOTED), ?(QUOTED)"#, is_value),
    (r#"(?i:(?:\b|_)auth)["']?[ \t]*[=:][ \t]*VALUE"#, is_opaque),
    // A shell's trace, as in a failed prolog's last words.
    (r"\+ (?:export )?[A-Za-z_]\w*=VALUE", is_value),
    (r#"\b(?:Environment|Env|Variable_List|env_list)"?[ \t]*[=:][ \t]*(\S.*(?:\n\t.*)*)"#, is_value),
    (r"<(?:Variable_List|env_list)>([^<]+)", is_value),
    (r"(?i)\b(?:environment|env)[ \t]*=[ \t]*(\S.*)", is_value),
    // Options.
    (r#"(?:^|[\s"'])--?(?:[\w.-]*NAME|(?:[\w-]+-)?SHORT|passin|passout)GAPVALUE"#, |word| {
        is_argument(word) && !is_count(word)
    }),
    (r#"(?:^|[\s"'])(?:-[a-zA-Z]{0,4}[uU]GAP?|--(?:proxy-)?(?:user|auth)(?:=|GAP))["']?(?:ACCOUNT)?:VALUE"#, |word| {
        is_value(word) && !is_path(word)
    }),
    (r#"\bsshpass(?:[ \t]+-v)?GAP["']?-pGAP?VALUE"#, is_value),
    (r"\b(?:(?:mysql|mariadb)[a-z_-]*|7z[ar]?|(?:un)?rar)OPTIONS-pVALUE", |word| {
        is_value(word) && !word.starts_with("',")
    }),
    (
        r"\b(?:ipmi[a-z-]+|racadm|mongo[a-z]*|(?:docker|podman|skopeo|helm registry|az|oc) login|useradd|usermod|cqlsh)OPTIONS-pGAP?VALUE",
        |word| is_argument(word) && !is_count(word),
    ),
    (r"\b(?:ipmitool|sqlcmd|bcp|isql|tsql|(?:un)?zip|mosquitto_[ps]ub)OPTIONS-PGAP?VALUE", is_argument),
    (r"\bldap[a-z]+OPTIONS-wGAP?VALUE", is_argument),
    (r"\b(?:redis|valkey)-cliOPTIONS-aGAPVALUE", is_argument),
    (r"\bopensslOPTIONS-[kK]GAPVALUE", is_argument),
    (r"\bsnmp[a-z]+OPTIONS-[cA]GAP?VALUE", is_argument),
    (r"\bsnmp[a-z]+OPTIONS-XGAP?VALUE", is_argument),
    (r#"\b(?:smb[a-z]+|rpcclient|net)OPTIONS(?:-U|--user=?)GAP?["']?ACCOUNT%VALUE"#, is_value),
    (r#"\bcurlOPTIONS-uGAP["']?[^\s:]+:VALUE"#, is_value),
    (r"\bhttps? (?:[^\n|;&]* )?-a ACCOUNT:VALUE", is_value),
    (r"\bxfreerdp[0-9]?OPTIONS/p:VALUE", is_value),
    (r"\blftpOPTIONS-uGAPACCOUNT,VALUE", is_value),
    (r"\bhtpasswd +-[a-zA-Z]*b[a-zA-Z]* +(?:\S+ +){1,2}VALUE", is_value),
    // Piped into a program that asks for one.
    (
        r"\b(?:echo|printf)(?: +-[ne]+| +'%s(?:\\n)?')? +([^|\n]*[^|\s]) *\| *(?:sudo +)?(?:chpasswd|k?passwd|smbpasswd|kinit|sudo +-S|[^|\n]*(?:password-stdin|pwstdin|passphrase-fd))",
        is_value,
    ),
    (r"\b(?:chpasswd|kinit)\b[^|;\n<]*<<< *VALUE", is_value),
    // SQL and FTP.
    (r"(?i:\bidentified (?:with \w+ )?by) +(?:(QUOTED)|(\S+);)", is_value),
    (r"(?i:password)\((QUOTED)", is_value),
    (r"(?:^|> )PASS (\S+)$", |word| is_unusual(word) && !word.starts_with("test")),
    // Sentences.
    (r"(?i:\b(?:user(?:name)?|login)[/:]pass(?:word)?|\bcredentials):? +ACCOUNT[:/]VALUE", is_value),
    (r"(?i:\blogin):? +[\w.@-]+ ?[:/] ?VALUE", is_opaque),
    (r"(?:^|[^/\w.-])WORD(?:[ \t]+(?:is|was|has|been|set|reset|changed|now|to))*[ \t]+VALUE", is_unusual),
    (r"WORD (?:for|of|on)(?: \S+){1,4}?(?::| is| to| =)[ \t]+VALUE", is_unusual),
    (r"(?i:\b(?:using|with|and) (?:token|secret|pass|pwd?))[ \t]+VALUE", is_unusual),
    (r"(?i:\b(?:token|secret|pass|pwd?|(?:api|access|secret) key))(?: is| was)?[ \t]+VALUE", is_opaque),
];

fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_count(word: &str) -> bool {
    word.len() <= 3 && is_number(&word.replace(['/', '.'], ""))
}

fn is_argument(word: &str) -> bool {
    is_value(word) && !word.starts_with('-')
}

/// Not what a sentence would go on with.
fn is_unusual(word: &str) -> bool {
    is_argument(word) && !is_plain(word) && !is_count(word) && !is_path(word) && !word.contains("=\"")
}

/// Several words, of which too few are everyday ones for a sentence.
fn is_passphrase(words: &str) -> bool {
    words.split(' ').filter(|word| is_plain(word)).count() * 4 <= words.split(' ').count()
}

static COMPILED: LazyLock<Vec<(Regex, IsSecret)>> = LazyLock::new(|| {
    let compile = |source: &str| {
        let source = PARTS.iter().fold(format!("(?m){source}"), |source, (name, part)| source.replace(name, part));
        let source = source.replace("OWN_LABELS", &any_of(|dialect| dialect.secret_names));
        let source = source.replace("OWN_SHAPES", &any_of(|dialect| dialect.secret_shapes));
        Regex::new(&source).expect("the pattern is valid")
    };
    RULES.iter().map(|(source, is_secret)| (compile(source), *is_secret)).collect()
});

/// Returns the text without its credentials, and hands each to `found`.
pub fn remove(text: &str, mut found: impl FnMut(&str)) -> String {
    COMPILED.iter().fold(text.into(), |text, (rule, is_secret)| {
        let (mut kept, mut at) = (String::new(), 0);
        // From the end of the group, because what ends one value may be the name of the next.
        while let Some(value) = rule.captures_at(&text, at).and_then(|groups| groups.iter().skip(1).flatten().next()) {
            kept += &text[at..value.start()];
            if is_secret(value.as_str()) {
                found(value.as_str());
                kept += REMOVED;
            } else {
                kept += value.as_str();
            }
            at = value.end();
        }
        kept + &text[at..]
    })
}
