//! One table's definition.

use serde::{Deserialize, Serialize};

use super::sql::ddl::{
    Cascade, CharsetChoice, ColumnSpec, DataType, DefaultCharset, Index, IndexKind, KeyPart, Period,
};
use super::sql::same_name;
use super::widening::ValueType;
use crate::binlog::charset::Charset;
use crate::binlog::value::LOST_CHARACTER;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ColumnDef {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: DataType,
    /// The M and D of `DECIMAL(M,D)`, `FLOAT(M,D)`, `BIT(M)` or an integer's `(M)`, as far as they were declared.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<u8>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scale: Option<u8>,
    /// As declared. `None` in a state of format 1, which lacks the two above as well.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_null: Option<bool>,
    /// `None` for a type without one, and where it comes from a database whose own is unknown.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub charset: Option<Charset>,
    /// The charset is only the likeliest one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed_charset: bool,
    /// The names in the expressions that give or gave it its values: that of a generated column, or of its default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub derived_from: Vec<String>,
    /// What it was called before it was renamed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub former_names: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_increment: bool,
    /// `ON UPDATE CURRENT_TIMESTAMP`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub auto_updated: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub invisible: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub generated: bool,
    /// The values of a generated column are kept, and not worked out at each read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stored: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub row_end: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TableDef {
    /// Without the columns that the server adds for itself.
    pub columns: Vec<ColumnDef>,
    pub indexes: Vec<Index>,
    pub charset: Option<Charset>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub assumed_charset: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cascades: Vec<Cascade>,
    /// The names of the other foreign keys.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub restricting_keys: Vec<String>,
    /// It was taken back past a statement that hides which foreign keys it had. Those that it lists are there.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_lack_keys: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub period: Option<Period>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partitioned: bool,
    /// In lower case; `None` for the server's default.
    pub engine: Option<String>,
    pub versioned: bool,
    pub sequence: bool,
}

impl ColumnDef {
    pub fn value_type(&self) -> ValueType<'_> {
        let (precision, scale) = match (&self.data_type, self.length, self.scale) {
            (DataType::Decimal, None | Some(0), _) => (10, 0),
            (DataType::Decimal, Some(precision), scale) => (precision, scale.unwrap_or(0)),
            (DataType::Float | DataType::Double, Some(precision), Some(scale)) => (precision, scale),
            (DataType::Bit, bits, _) => (bits.unwrap_or(1).max(1), 0),
            _ => (0, 0),
        };
        ValueType { data_type: &self.data_type, precision, scale, charset: self.charset }
    }

    pub(super) fn new(spec: &ColumnSpec, table_charset: DefaultCharset) -> Self {
        let charset = spec.charset.resolve(table_charset, table_charset);
        let data_type = spec.data_type(charset.if_certain());
        let is_number = matches!(
            data_type,
            DataType::Integer { .. } | DataType::Decimal | DataType::Float | DataType::Double | DataType::Bit
        );
        let size = |index: usize| spec.sizes.get(index).filter(|_| is_number).and_then(|&size| u8::try_from(size).ok());
        Self {
            name: spec.name.clone(),
            length: size(0),
            scale: size(1),
            not_null: Some(spec.not_null || spec.auto_increment),
            charset: charset.charset.filter(|_| data_type.has_charset()),
            assumed_charset: charset.is_assumed && data_type.has_charset(),
            derived_from: spec.derived_from.clone(),
            former_names: Vec::new(),
            data_type,
            auto_increment: spec.auto_increment,
            auto_updated: spec.auto_updated,
            invisible: spec.invisible,
            generated: spec.generated,
            stored: spec.stored,
            row_end: spec.row_end,
        }
    }

    /// The column as `CONVERT TO CHARACTER SET` makes it, which overrules any charset but the binary one.
    pub(super) fn converted(spec: &ColumnSpec, charset: DefaultCharset) -> Self {
        let mut spec = spec.clone();
        if spec.charset != CharsetChoice::Named(Charset::Binary) {
            spec.charset = CharsetChoice::Unstated;
        }
        Self::new(&spec, charset)
    }

    fn has_uncertain_charset(&self) -> bool {
        self.data_type.has_charset() && (self.charset.is_none() || self.assumed_charset)
    }

    /// Whether the server may hold this label otherwise, having lost the characters that its charset lacks.
    pub fn may_have_altered(&self, label: &str) -> bool {
        if self.has_uncertain_charset() {
            return !label.is_ascii();
        }
        self.charset == Some(Charset::Utf8) && label.chars().any(|character| character.len_utf8() == 4)
    }

    pub fn is_label_uncertain(&self, label: &str) -> bool {
        label.contains(LOST_CHARACTER) || self.may_have_altered(label)
    }

    pub fn is_uncertain(&self) -> bool {
        self.has_uncertain_charset()
            || self.data_type.labels().unwrap_or_default().iter().any(|label| self.is_label_uncertain(label))
    }

    /// Takes from another definition of the same column what is certain there and not here, and any further labels.
    fn complete_with(&mut self, other: &Self) {
        let known = self.clone();
        if let (Some(labels), Some(theirs)) = (self.data_type.labels_mut(), other.data_type.labels()) {
            let agrees = |(ours, theirs): (&String, &String)| {
                ours == theirs || known.is_label_uncertain(ours) || other.is_label_uncertain(theirs)
            };
            if labels.len() <= theirs.len() && labels.iter().zip(theirs).all(agrees) {
                for (ours, theirs) in labels.iter_mut().zip(theirs) {
                    if !other.is_label_uncertain(theirs) {
                        ours.clone_from(theirs);
                    }
                }
                labels.extend_from_slice(&theirs[labels.len()..]);
            }
        }
        let is_vague = self.has_uncertain_charset() || self.charset == Some(Charset::Utf8);
        if is_vague && other.charset.is_some() && (!other.assumed_charset || self.charset.is_none()) {
            self.charset = other.charset;
            self.assumed_charset = other.assumed_charset;
        }
    }
}

impl TableDef {
    pub fn position(&self, column: &str) -> Option<usize> {
        self.columns.iter().position(|known| same_name(&known.name, column))
    }

    pub fn primary_key(&self) -> Vec<usize> {
        let key = self.indexes.iter().filter(|index| index.kind == IndexKind::Primary).flat_map(|index| &index.parts);
        key.filter_map(|part| self.position(&part.column)).collect()
    }

    /// `None` if it is not known.
    pub fn is_nullable(&self, position: usize) -> Option<bool> {
        if self.primary_key().contains(&position) {
            return Some(false);
        }
        self.columns[position].not_null.map(|not_null| !not_null)
    }

    /// The primary key, or else the first unique key that tells all rows apart. Empty if there is neither.
    pub fn identifying_key(&self, is_nullable: impl Fn(usize) -> bool) -> Vec<usize> {
        let mut unique: Vec<_> =
            self.indexes.iter().filter(|index| index.kind == IndexKind::Unique && !index.may_repeat).collect();
        // The server lists them in this order, and a definition from there must give the same key as one from DDL.
        unique.sort_by_key(|index| (self.is_hashed(index), index.parts.iter().any(|part| part.prefix.is_some())));
        let columns_of = |index: &Index| index.parts.iter().filter_map(|part| self.position(&part.column)).collect();
        let mut keys = std::iter::once(self.primary_key()).chain(unique.into_iter().map(columns_of));
        let mut key = keys.find(|key| !key.is_empty() && !key.iter().copied().any(&is_nullable)).unwrap_or_default();
        key.retain(|&position| !self.columns[position].row_end);
        key
    }

    fn is_hashed(&self, index: &Index) -> bool {
        let is_unbounded = |part: &KeyPart| {
            let column = self.position(&part.column).map(|at| &self.columns[at]);
            part.prefix.is_none() && column.is_some_and(|column| matches!(column.data_type, DataType::Text { .. }))
        };
        index.using_hash || index.parts.iter().any(is_unbounded)
    }

    /// Whether a change to this table survives a rollback.
    pub fn ignores_rollback(&self) -> bool {
        const ENGINES: &[&str] =
            &["myisam", "aria", "maria", "memory", "heap", "csv", "archive", "merge", "mrg_myisam"];
        self.engine.as_deref().is_some_and(|engine| ENGINES.contains(&engine))
    }

    /// Such a table has no rows of its own, and shows those of others.
    pub fn is_merge(&self) -> bool {
        matches!(self.engine.as_deref(), Some("merge" | "mrg_myisam"))
    }

    /// Whether its engine is known to take a change back.
    pub fn obeys_rollback(&self) -> bool {
        self.engine.as_deref().is_some_and(|engine| ["innodb", "innobase", "rocksdb"].contains(&engine))
    }

    pub fn default_charset(&self) -> DefaultCharset {
        DefaultCharset { charset: self.charset, is_assumed: self.assumed_charset }
    }

    /// Whether some value may come out wrong, so that a better source is worth asking.
    pub fn is_uncertain(&self) -> bool {
        self.columns.iter().any(ColumnDef::is_uncertain)
    }

    /// This definition with one charset for all columns whose own is in doubt.
    pub(super) fn assuming(&self, charset: Charset) -> Self {
        let mut settled = self.clone();
        for column in settled.columns.iter_mut().filter(|column| column.has_uncertain_charset()) {
            column.charset = Some(charset);
            column.assumed_charset = false;
            let labels = column.data_type.labels_mut().into_iter().flatten();
            for label in labels.filter(|label| !label.contains(LOST_CHARACTER)) {
                *label = charset.keep_storable(label);
            }
        }
        settled
    }

    pub fn has_labels(&self) -> bool {
        self.columns.iter().any(|column| column.data_type.labels().is_some())
    }

    /// This definition with its blanks filled from another, if that one has the same columns and adds something.
    pub fn completed_by(&self, other: &Self) -> Option<Self> {
        if !self.columns.iter().map(|column| &column.name).eq(other.columns.iter().map(|column| &column.name)) {
            return None;
        }
        let mut completed = self.clone();
        for (column, theirs) in completed.columns.iter_mut().zip(&other.columns) {
            column.complete_with(theirs);
        }
        if self.default_charset().if_certain().is_none() && other.default_charset().if_certain().is_some() {
            completed.charset = other.charset;
            completed.assumed_charset = false;
        }
        if self.may_lack_keys && !other.may_lack_keys {
            (completed.cascades, completed.restricting_keys) = (other.cascades.clone(), other.restricting_keys.clone());
            completed.may_lack_keys = false;
        }
        completed.engine = self.engine.clone().or_else(|| other.engine.clone());
        (completed != *self).then_some(completed)
    }

    /// Whether the table starts with what MySQL takes for a generated invisible primary key, whoever made it.
    pub(super) fn has_generated_key(&self) -> bool {
        let is_the_column = |first: &ColumnDef| {
            same_name(&first.name, "my_row_id")
                && first.data_type == DataType::Integer { bytes: 8, unsigned: true }
                && first.auto_increment
                && first.invisible
        };
        self.columns.first().is_some_and(is_the_column)
            && self.primary_key() == [0]
            && !self.partitioned
            && self.engine.as_deref().is_none_or(|engine| engine == "innodb")
    }

    /// Whether rows end in the period columns `row_start` and `row_end`, which SELECT does not show.
    pub fn has_implicit_period(&self) -> bool {
        self.versioned && !self.columns.iter().any(|column| column.row_end)
    }

    /// How many hidden hash columns the unique keys may have added. A key gets one when it is too long for its engine,
    /// which also depends on the page size, so the table map settles the number.
    pub fn most_hash_columns(&self) -> usize {
        // InnoDB's limit with its smallest pages, and MyISAM's.
        let longest_plain_key = if self.engine.as_deref() == Some("innodb") { 1173 } else { 1000 };
        let part_bytes = |KeyPart { column, prefix }: &KeyPart| {
            let Some(column) = self.position(column).map(|at| &self.columns[at]) else { return 0 };
            let characters = match (prefix, &column.data_type) {
                (Some(length), _) | (None, DataType::Char { length } | DataType::VarChar { length }) => *length,
                (None, DataType::Text { .. } | DataType::Json | DataType::Geometry(_)) => u32::MAX,
                _ => 8,
            };
            u64::from(characters) * u64::from(column.charset.map_or(4, Charset::max_char_len))
        };
        let may_hash =
            |index: &&Index| index.using_hash || index.parts.iter().map(part_bytes).sum::<u64>() > longest_plain_key;
        self.indexes.iter().filter(|index| index.kind == IndexKind::Unique).filter(may_hash).count()
    }

    pub(super) fn has_index(&self, name: &str) -> bool {
        self.indexes.iter().any(|index| same_name(&index.name, name))
    }

    /// A definition that was taken back from a later time may list a unique key before the statement that adds it.
    /// That entry goes when the statement comes.
    fn remove_forecast_of(&mut self, index: &Index) {
        let first_column = index.parts.first().map_or("", |part| &part.column);
        let name = if index.name.is_empty() { first_column } else { &index.name };
        // One that uses a hash stays, as earlier rows may hold its hidden column.
        let is_forecast = |known: &Index| {
            known.may_repeat && !known.using_hash && same_name(&known.name, name) && known.has_columns_of(index)
        };
        self.indexes.retain(|known| !is_forecast(known));
    }

    /// Adds an index, named as the server names it.
    pub(super) fn add_index(&mut self, mut index: Index) {
        if index.without_overlaps
            && let Some(Period { start, end }) = self.period.clone()
        {
            index.parts.extend([KeyPart::whole(end), KeyPart::whole(start)]);
        }
        if index.kind == IndexKind::Unique {
            self.remove_forecast_of(&index);
        }
        if index.kind == IndexKind::Primary {
            self.indexes.retain(|known| known.kind != IndexKind::Primary);
            index.name = "PRIMARY".into();
            // They stay so when the key is dropped.
            for position in index.parts.iter().filter_map(|part| self.position(&part.column)).collect::<Vec<_>>() {
                self.columns[position].not_null = Some(true);
            }
        } else if index.name.is_empty() {
            let first = index.parts.first().map_or("functional_index", |part| &part.column);
            // The server may have left out the index that has this name as a duplicate. This one's name is then unsure,
            // so a later DROP INDEX could remove it unseen.
            index.may_repeat |= self.indexes.iter().any(|known| known.may_repeat && same_name(&known.name, first));
            let mut names = (1..).map(|n| if n == 1 { first.to_owned() } else { format!("{first}_{n}") });
            index.name = names.find(|name| !self.has_index(name) && !same_name(name, "PRIMARY")).unwrap_or_default();
        }
        self.indexes.push(index);
    }
}
