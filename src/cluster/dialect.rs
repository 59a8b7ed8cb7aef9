//! How a scheduler writes, for those who read text without knowing which scheduler it came from.

/// Whether a line or a name may be shown.
pub type IsPublic = fn(&str) -> bool;

/// Each list of patterns holds alternatives, none with a group that captures.
pub struct Dialect {
    /// The programs whose output can be pasted. A line that is one of them with its options is a command.
    pub programs: &'static [&'static str],
    /// Patterns of other lines that can only be a command.
    pub command_lines: &'static [&'static str],
    /// The fields of a job's record that hold its environment.
    pub environment_fields: &'static [&'static str],
    /// The fields of a job's record that hold the arguments that it runs with.
    pub argument_fields: &'static [&'static str],
    /// How the variables begin that it sets itself, to the names of accounts, hosts and folders.
    pub own_variables: &'static [&'static str],
    /// Patterns of a row in a list of jobs, up to where the job's command begins.
    pub before_command: &'static [&'static str],
    /// Patterns of a line of a job's record, up to where arguments begin.
    pub before_arguments: &'static [&'static str],
    /// The XML elements that hold arguments.
    pub argument_elements: &'static [&'static str],
    /// Patterns of the names under which it prints a secret of its own.
    pub secret_names: &'static [&'static str],
    /// Patterns of such a secret without its name.
    pub secret_shapes: &'static [&'static str],
    /// Given an excerpt, which of its lines may be shown.
    pub public_lines: fn(&str) -> IsPublic,
    /// Given an excerpt, which names in `Name=value` are its own fields, and so no variables of a job.
    pub own_fields: fn(&str) -> IsPublic,
}

impl Dialect {
    pub const PLAIN: Self = Self {
        programs: &[],
        command_lines: &[],
        environment_fields: &[],
        argument_fields: &[],
        own_variables: &[],
        before_command: &[],
        before_arguments: &[],
        argument_elements: &[],
        secret_names: &[],
        secret_shapes: &[],
        public_lines: |_| |_| true,
        own_fields: |_| |_| false,
    };
}
