//! A list of items in one block of memory, which its copies share. The operator may hold hundreds of long lists.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Items {
    text: Arc<str>,
    /// Where each item ends in `text`. Every source of a list bounds it far below 4 GiB.
    ends: Arc<[u32]>,
}

impl Items {
    pub fn count(&self) -> u64 {
        self.ends.len() as u64
    }

    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        let start = if index == 0 { 0 } else { self.ends[index - 1] };
        self.text.get(start as usize..end as usize)
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        (0..self.ends.len()).filter_map(|index| self.get(index))
    }
}

impl<S: AsRef<str>> FromIterator<S> for Items {
    fn from_iter<I: IntoIterator<Item = S>>(items: I) -> Self {
        let mut text = String::new();
        let mut ends = Vec::new();
        for item in items {
            text.push_str(item.as_ref());
            ends.push(text.len() as u32);
        }
        Self { text: text.into(), ends: ends.into() }
    }
}

impl Serialize for Items {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
    }
}

impl<'de> Deserialize<'de> for Items {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::<String>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_come_back_as_they_went_in() {
        let json = r#"["","née","a\nb",""]"#;
        let items: Items = serde_json::from_str(json).unwrap();
        assert_eq!((items.count(), items.get(1), items.get(3), items.get(4)), (4, Some("née"), Some(""), None));
        assert_eq!(serde_json::to_string(&items).unwrap(), json);
    }
}
