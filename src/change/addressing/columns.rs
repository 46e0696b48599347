//! Where a table has the columns that templates name.

use super::rules::Addressing;
use crate::schema::layout::RowLayout;
use crate::schema::sql::same_name;

/// A name follows its column through renames.
#[derive(Default)]
pub struct AddressedColumns(Vec<(String, usize)>);

impl AddressedColumns {
    pub fn find(addressing: &Addressing, layout: &RowLayout, published: &[usize]) -> Self {
        let position = |name: &str| {
            let had_name = |&index: &usize| {
                let column = layout.definition.as_ref().and_then(|table| table.columns.get(index));
                column.is_some_and(|column| column.former_names.iter().any(|former| same_name(former, name)))
            };
            let mut columns = published.iter().copied();
            columns
                .clone()
                .find(|&index| same_name(&layout.columns[index].name, name))
                .or_else(|| columns.find(had_name))
        };
        Self(addressing.columns().filter_map(|name| Some((name.to_owned(), position(name)?))).collect())
    }

    #[inline]
    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().find(|(known, _)| known == name).map(|&(_, index)| index)
    }
}
