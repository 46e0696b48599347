//! Gives each message the producer name and the number under which it is published.
//!
//! The broker drops a message whose number is not above the last one of its producer, and confirms it all the same.
//! So a name and a number are given to one message, once and for all. Each connection makes up a name for the
//! messages that it is the first to send. An earlier name is used only to send its own messages again, in their order.

use std::collections::VecDeque;
use std::ops::Range;

use crate::state::{ProducerName, SentMessage};

/// A connection has at most 256 publishers.
const MOST_NAMES: usize = 100;

pub struct Numbering {
    /// The number of the first of `sent`. No checkpoint leads to a message before it.
    first: u64,
    sent: VecDeque<SentMessage>,
    first_unconfirmed: u64,
    next: u64,
    /// This connection's own name.
    fresh: ProducerName,
    /// From this number on, `sent` has changed since it was put on record.
    changed_from: Option<u64>,
}

impl Numbering {
    /// `unconfirmed` are the messages that an earlier run sent from the number `first` on.
    pub fn new(first: u64, unconfirmed: Vec<SentMessage>) -> Self {
        Self {
            first,
            // The run that wrote them may have ended before it synced.
            changed_from: (!unconfirmed.is_empty()).then_some(first),
            sent: unconfirmed.into(),
            first_unconfirmed: first,
            next: first,
            fresh: ProducerName::random(),
        }
    }

    /// Goes back to the first message that is not confirmed. Returns all names that the new connection may use.
    pub fn begin_connection(&mut self) -> Vec<ProducerName> {
        self.next = self.first_unconfirmed;
        self.fresh = ProducerName::random();
        let mut names = vec![self.fresh];
        for number in self.next..self.end() {
            let producer = self.sent[self.index_of(number)].producer;
            if names.last() == Some(&producer) {
                continue;
            }
            if names.len() == MOST_NAMES {
                self.forget_from(number);
                break;
            }
            names.push(producer);
        }
        names
    }

    /// The number that the next message gets.
    pub fn next(&self) -> u64 {
        self.next
    }

    /// Whether an earlier connection sent a message under the next number, and not this one.
    pub fn expects_another(&self, fingerprint: u64) -> bool {
        self.sent.get(self.index_of(self.next)).is_some_and(|earlier| earlier.fingerprint != fingerprint)
    }

    /// Numbers the next message, and returns its name.
    pub fn assign(&mut self, fingerprint: u64) -> ProducerName {
        let number = self.next;
        self.next += 1;
        if let Some(earlier) = self.sent.get(self.index_of(number))
            && earlier.fingerprint == fingerprint
        {
            return earlier.producer;
        }
        self.forget_from(number);
        self.sent.push_back(SentMessage { producer: self.fresh, fingerprint });
        self.fresh
    }

    /// The messages from this number on will not pass for repeats.
    pub fn forget_from(&mut self, number: u64) {
        self.sent.truncate(self.index_of(number));
        self.changed_from = Some(self.changed_from.map_or(number, |earlier| earlier.min(number)));
    }

    /// Takes the oldest of the unconfirmed numbers.
    pub fn confirm(&mut self, numbers: Range<u64>) {
        self.first_unconfirmed = numbers.end;
    }

    pub fn first_unconfirmed(&self) -> u64 {
        self.first_unconfirmed
    }

    /// A checkpoint covers all that is confirmed.
    pub fn drop_confirmed(&mut self) {
        self.sent.drain(..self.index_of(self.first_unconfirmed).min(self.sent.len()));
        self.first = self.first_unconfirmed;
    }

    /// The number from which messages have changed since they were put on record.
    pub fn changed_from(&self) -> Option<u64> {
        self.changed_from.map(|number| number.max(self.first))
    }

    pub fn note_recorded(&mut self) {
        self.changed_from = None;
    }

    pub fn first(&self) -> u64 {
        self.first
    }

    pub fn sent_from(&self, number: u64) -> impl ExactSizeIterator<Item = &SentMessage> {
        self.sent.iter().skip(self.index_of(number))
    }

    fn end(&self) -> u64 {
        self.first + self.sent.len() as u64
    }

    fn index_of(&self, number: u64) -> usize {
        (number - self.first) as usize
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    /// A stream, as far as its de-duplication goes. A message is its own fingerprint.
    #[derive(Default)]
    struct Broker {
        last_numbers: HashMap<ProducerName, u64>,
        messages: Vec<u64>,
    }

    impl Broker {
        fn publish(&mut self, (producer, number, message): Published) {
            let last = self.last_numbers.entry(producer).or_default();
            if number > *last {
                *last = number;
                self.messages.push(message);
            }
        }
    }

    type Published = (ProducerName, u64, u64);

    fn connect_and_send(numbering: &mut Numbering, messages: impl IntoIterator<Item = u64>) -> Vec<Published> {
        let names = numbering.begin_connection();
        let send = |message| {
            let number = numbering.next();
            let producer = numbering.assign(message);
            assert!(names.contains(&producer));
            (producer, number, message)
        };
        messages.into_iter().map(send).collect()
    }

    fn restart(numbering: &Numbering) -> Numbering {
        Numbering::new(numbering.first(), numbering.sent_from(numbering.first()).copied().collect())
    }

    #[test]
    fn cuts_kills_and_late_arrivals_leave_each_message_once_and_in_order() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut broker = Broker::default();
        let mut numbering = Numbering::new(1, Vec::new());
        let mut late = Vec::new();
        for _ in 0..2000 {
            let first = numbering.first_unconfirmed();
            let mut arriving = connect_and_send(&mut numbering, first..first + random.u64(..20));
            let still_under_way = arriving.split_off(random.usize(..=arriving.len()));
            let confirmed = random.u64(..=arriving.len() as u64);
            let is_late_first = random.bool();
            let order = if is_late_first { [late, arriving] } else { [arriving, late] };
            order.concat().into_iter().for_each(|published| broker.publish(published));
            late = still_under_way;
            late.truncate(random.usize(..=late.len()));
            if confirmed > 0 {
                numbering.confirm(first..first + confirmed);
            }
            match random.u8(..3) {
                0 => numbering.drop_confirmed(),
                1 => numbering = restart(&numbering),
                _ => {}
            }
        }
        assert!(broker.messages.len() > 1000);
        assert!(broker.messages.iter().copied().eq(1..=broker.messages.len() as u64));
    }

    #[test]
    fn all_is_delivered_from_the_first_message_that_differs() {
        for (again, expected) in [
            (vec![1, 2, 3, 4], vec![1, 2, 3, 4]),
            (vec![1, 9, 2, 3], vec![1, 2, 3, 9, 2, 3]),
            (vec![2, 3], vec![1, 2, 3, 2, 3]),
        ] {
            let mut broker = Broker::default();
            let mut numbering = Numbering::new(1, Vec::new());
            let first_run = connect_and_send(&mut numbering, [1, 2, 3]);
            let second_run = connect_and_send(&mut restart(&numbering), again);
            [first_run, second_run].concat().into_iter().for_each(|published| broker.publish(published));
            assert_eq!(broker.messages, expected);
        }
    }

    #[test]
    fn two_copies_of_one_state_never_share_a_number() {
        let mut broker = Broker::default();
        let numbering = Numbering::new(1, Vec::new());
        let one = connect_and_send(&mut restart(&numbering), [1, 2]);
        let other = connect_and_send(&mut restart(&numbering), [8, 9]);
        [one, other].concat().into_iter().for_each(|published| broker.publish(published));
        assert_eq!(broker.messages, [1, 2, 8, 9]);
    }
}
