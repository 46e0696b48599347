//! The generated columns whose values follow from their row alone, whichever session writes it.

use std::sync::LazyLock;

use regex::Regex;

use super::column::Column;
use super::shape::Shape;
use crate::schema::sql::ddl::DataType;

/// The words of an expression, as the server shows it, that read nothing of the session.
const PROVED_WORDS: &str = "abs and as between case cast char char_length charset coalesce concat concat_ws date decimal \
    else end floor hex if ifnull in is json_extract json_unquote json_value lcase left length lower md5 month not null \
    nullif octet_length or right round sha sha2 signed substr then trim ucase unhex unsigned upper utf8mb4 when year";

/// Names and texts come first, so that what they hold is passed over. A quotient has as many digits as the session says.
static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"`[^`]*`|_\w+|'(?:[^'\\]|\\.)*'|([a-zA-Z]\w*|/)").expect("it is valid"));

impl Shape {
    pub fn can_compute(&self, column: &Column) -> bool {
        let Some(expression) = column.generation.as_ref().and_then(|generation| generation.expression.as_ref()) else {
            return false;
        };
        // MySQL shows an expression with its quotes escaped.
        let expression = expression.replace("\\'", "'");
        let mut words = TOKEN.captures_iter(&expression).filter_map(|token| token.get(1));
        let mut involved = self.columns.iter().filter(|input| column.is_computed_from(&input.name)).chain([column]);
        words.all(|word| PROVED_WORDS.split(' ').any(|proved| proved.eq_ignore_ascii_case(word.as_str())))
            && involved.all(|column| !matches!(column.data_type, DataType::Timestamp { .. } | DataType::Float))
    }
}
