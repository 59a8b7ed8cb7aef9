//! What happens while nobody is signed in.

mod alerts;
mod downtime;
mod policies;
mod rolling;

/// On a starved machine a sweep can fail, and that is told too.
const NOTICES: &str = "SELECT count(*) FROM notices LEFT JOIN incidents ON incidents.id = incident_id
                       WHERE incidents.kind IS DISTINCT FROM 'sweep-failed'";
