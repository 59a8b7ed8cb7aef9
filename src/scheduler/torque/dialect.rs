//! How the commands and records of Torque and Maui look in a paste or an excerpt.

use crate::cluster::Dialect;

pub const DIALECT: Dialect = Dialect {
    programs: &["qstat", "pbsnodes", "showres"],
    command_lines: &[r"qstat +[0-9][^ ]*"],
    environment_fields: &["Variable_List"],
    own_variables: &["PBS_O_"],
    before_arguments: &["(?:submit_args|Submit_arguments) ?[=:]"],
    argument_elements: &["submit_args"],
    ..Dialect::PLAIN
};
