//! What the user decides about an undo.

/// What becomes of a row that has changed since.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Stop,
    Skip,
    Overwrite,
}

pub struct UndoChoices {
    pub on_conflict: OnConflict,
    /// Go on where the log cannot give the rows that a foreign key changed.
    pub allows_lost_children: bool,
    /// Go on where a step would set a trigger off.
    pub fires_triggers: bool,
    /// The zone in which the server works out stored columns. `None` for that of the session that runs the script.
    pub time_zone: Option<String>,
}
