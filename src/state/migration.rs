//! Brings the state of an earlier format up to the present one. Only the checkpoint needs it: the journal and the
//! files of prepared transactions have gained nothing but optional keys.

use serde_json::{Value, json};

/// In format 1 a GTID set was a bare list of MariaDB's GTIDs, and MySQL's were not kept.
pub fn from_format_1(state: &mut Value) -> Option<()> {
    let has_gtids = !state.pointer("/progress/gtids")?.as_array()?.is_empty();
    for path in [
        "/progress/gtids",
        "/progress/read_elsewhere",
        "/progress/sent_elsewhere",
        "/progress/start/gtids",
        "/delivered/gtids",
    ] {
        if let Some(list) = state.pointer_mut(path) {
            *list = json!({ "mariadb": list.take() });
        }
    }
    let progress = state.get_mut("progress")?.as_object_mut()?;
    let bookmark = json!({
        "position": progress.remove("position")?,
        "gtids": progress.remove("gtids")?,
        "gtid_coverage": if has_gtids { "complete" } else { "unknown" },
        "read_elsewhere": progress.remove("read_elsewhere")?,
    });
    progress.insert("bookmark".into(), bookmark);
    Some(())
}
