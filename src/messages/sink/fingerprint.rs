//! Tells whether a message is the same as one that was sent before. Fingerprints are stored, so the method is fixed.

use twox_hash::XxHash3_64;

use crate::pipeline::message::BatchSlice;

/// One for each message. It covers which change the message is, whether it ends its transaction, and all of its bytes
/// but the time of processing.
///
/// A change is known by its GTID where it has one, since that is the same on a replica, and its id is not. In a
/// Galera cluster, it is known by its place there.
/// Fingerprints with different seeds have nothing in common.
pub fn fingerprints(slice: &BatchSlice, seed: u64) -> impl Iterator<Item = u64> {
    let batch = &slice.batch;
    let mut last_gtid = None;
    let mut origin = Vec::new();
    slice.range.clone().map(move |index| {
        let envelope = batch.envelope(index);
        let transaction = batch.transaction(index);
        match &transaction.gtid {
            Some(gtid) if last_gtid == Some(gtid) => {}
            _ if let Some(place) = transaction.cluster_place => {
                origin = format!("{} {}", place.seqno, place.digest).into_bytes()
            }
            Some(gtid) => origin = format!("{gtid} {}", transaction.timestamp).into_bytes(),
            None => {
                origin.clear();
                envelope.id.write(&mut origin);
            }
        }
        last_gtid = transaction.gtid.as_ref();
        let body = batch.body(index);
        let clock = envelope.spans.clock;
        let parts = [&origin, &body[..clock.start], &body[clock.end..]];
        parts.into_iter().fold(seed ^ u64::from(envelope.ends_transaction), XxHash3_64::oneshot_with_seed)
    })
}
