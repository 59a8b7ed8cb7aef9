//! How Grid Engine's commands and records look in a paste or an excerpt.

use crate::cluster::Dialect;

pub const DIALECT: Dialect = Dialect {
    programs: &["qstat", "qhost"],
    environment_fields: &["env_list"],
    argument_fields: &["job_args"],
    own_variables: &["SGE_O_"],
    before_arguments: &["job_args ?[=:]"],
    ..Dialect::PLAIN
};
