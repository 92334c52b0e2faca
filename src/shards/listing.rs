//! What a `discover` command prints, as items.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// The most that stays in status. A longer list goes to the store.
pub const MAX_ITEMS: usize = 10_000;
pub const MAX_BYTES: usize = 256 << 10;
/// The most that may be listed at all.
pub const MAX_LISTED_ITEMS: u64 = 10_000_000;
pub const MAX_OUTPUT_BYTES: u64 = 1 << 30;
const MAX_ITEM_BYTES: usize = 16 << 10;
/// A row is given up at this length, so that one without an end takes no more memory.
const MAX_ROW_BYTES: usize = 4 * MAX_ITEM_BYTES;
const TOO_MANY: &str = "that is more than 10,000 items or 256 KiB; list coarser ones, or use an open queue";
const TOO_LONG: &str = "it is over 16 KiB; list a reference";
const NOT_TEXT: &str = "it is not UTF-8; convert the list, as with iconv";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum ListFormat {
    #[default]
    Lines,
    Csv,
    JsonLines,
}

/// How a run's list is read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListSettings {
    pub format: ListFormat,
    pub batch_size: Option<u32>,
}

/// A list that is in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StoredList {
    /// The start of the SHA-256 of its shards' items.
    pub hash: String,
    pub shards: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Listed {
    Items(Vec<String>),
    Stored(StoredList),
}

/// Gives `take` each item, which is one line of text. A row of CSV becomes a JSON object. A byte order mark, CRLF and
/// blank lines change nothing.
pub fn read(
    input: impl Read,
    format: ListFormat,
    mut take: impl FnMut(String) -> Result<(), String>,
) -> Result<(), String> {
    // It decodes UTF-16 if a mark says so, and leaves all else for us to check.
    let decoder = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    let mut rows = Rows { input: BufReader::new(decoder), format, lines_read: 0, header: None };
    let mut count = 0;
    loop {
        let line = rows.lines_read + 1;
        let at_line = |why| format!("line {line} of the list: {why}");
        let Some(row) = rows.next_row().map_err(at_line)? else { break };
        let Some(item) = rows.item(row).map_err(at_line)? else { continue };
        count += 1;
        if count > MAX_LISTED_ITEMS {
            return Err("it listed more than 10,000,000 items; list coarser ones".into());
        }
        take(item).map_err(at_line)?;
    }
    // That is what a failed export leaves, and it must not pass for a night with no work.
    if format == ListFormat::Csv && rows.header.is_none() {
        return Err("the list is empty; print the header also when there is no row".into());
    }
    Ok(())
}

struct Rows<R> {
    input: R,
    format: ListFormat,
    lines_read: u64,
    header: Option<Header>,
}

struct Header {
    parser: csv_core::Reader,
    names: Vec<String>,
    /// The file was typed with a space after each delimiter.
    is_spaced: bool,
}

impl<R: BufRead> Rows<R> {
    /// A line, or in CSV as many as its quotes span.
    fn next_row(&mut self) -> Result<Option<String>, String> {
        let mut row = Vec::new();
        loop {
            let room = (MAX_ROW_BYTES - row.len()) as u64;
            let length =
                self.input.by_ref().take(room).read_until(b'\n', &mut row).map_err(|error| error.to_string())?;
            self.lines_read += 1;
            let is_in_quotes = self.format == ListFormat::Csv && ends_in_quotes(&row);
            if is_in_quotes && (length == 0 || row.len() == MAX_ROW_BYTES) {
                return Err("a quote is never closed".into());
            }
            if row.len() == MAX_ROW_BYTES {
                return Err(TOO_LONG.into());
            }
            if row.is_empty() {
                return Ok(None);
            }
            if !is_in_quotes {
                let mut text = String::from_utf8(row).map_err(|_| NOT_TEXT)?;
                text.truncate(text.trim_end_matches(['\r', '\n']).len());
                return Ok(Some(text));
            }
        }
    }

    /// `None` for a blank row, and for the header.
    fn item(&mut self, row: String) -> Result<Option<String>, String> {
        if row.trim().is_empty() {
            return Ok(None);
        }
        let item = match (self.format, &mut self.header) {
            (ListFormat::Lines, _) => row,
            (ListFormat::JsonLines, _) => {
                serde_json::from_str::<Map<String, Value>>(&row)
                    .map_err(|_| "it is not a JSON object; print one a line, as with jq -c")?;
                row.trim().into()
            }
            (ListFormat::Csv, None) => {
                self.header = Some(Header::new(&row)?);
                return Ok(None);
            }
            (ListFormat::Csv, Some(header)) => match header.object(&row)? {
                Some(object) => object,
                None => return Ok(None),
            },
        };
        if item.len() > MAX_ITEM_BYTES {
            return Err(TOO_LONG.into());
        }
        if has_control_character(&item) {
            return Err("it holds a control character; print one item a line".into());
        }
        Ok(Some(item))
    }
}

/// A quote opens only at the start of a field, so `5" disk` opens none.
fn ends_in_quotes(row: &[u8]) -> bool {
    let mut is_in_quotes = false;
    let mut may_open = true;
    for byte in row {
        let is_quote = *byte == b'"' && (is_in_quotes || may_open);
        is_in_quotes ^= is_quote;
        may_open = is_quote || DELIMITERS.contains(byte);
    }
    is_in_quotes
}

const DELIMITERS: [u8; 3] = *b"\t;,";

impl Header {
    /// The delimiter is the one that gives the most columns.
    fn new(row: &str) -> Result<Self, String> {
        if row.contains('\r') {
            return Err("its lines end in CR alone; save it with LF or CRLF".into());
        }
        let with = |delimiter| {
            let mut parser = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
            let names = fields_of(&mut parser, row);
            let is_spaced = names.len() > 1 && names[1..].iter().all(|name| name.starts_with(' '));
            Self { parser, names: names.iter().map(|name| name.trim().to_owned()).collect(), is_spaced }
        };
        let header = DELIMITERS.map(with).into_iter().max_by_key(|header| header.names.len()).expect("there are three");
        for (index, name) in header.names.iter().enumerate() {
            if !name.is_empty() && header.names[..index].contains(name) {
                return Err(format!("the header has {:?} twice; rename one", crate::text::one_line(name, 60)));
            }
        }
        Ok(header)
    }

    /// `None` for a row of empty cells, which is how a spreadsheet saves a blank one.
    fn object(&mut self, row: &str) -> Result<Option<String>, String> {
        let fields = fields_of(&mut self.parser, &row.replace("\r\n", "\n"));
        if fields.iter().all(String::is_empty) {
            return Ok(None);
        }
        if fields.len() != self.names.len() || row.replace("\r\n", "").contains('\r') {
            return Err(format!(
                "it has {} fields and the header has {}; quote those that hold a delimiter or a line break",
                fields.len(),
                self.names.len()
            ));
        }
        let mut object = Map::new();
        for (name, field) in self.names.iter().zip(&fields) {
            let field = field.strip_prefix(' ').filter(|_| self.is_spaced).unwrap_or(field);
            match (name.is_empty(), field.is_empty()) {
                (false, _) => drop(object.insert(name.clone(), field.into())),
                (true, true) => {}
                (true, false) => return Err("it has a value in a column with no name; name it in the header".into()),
            }
        }
        Ok(Some(Value::Object(object).to_string()))
    }
}

fn fields_of(parser: &mut csv_core::Reader, row: &str) -> Vec<String> {
    let input = format!("{row}\n");
    let mut text = vec![0; input.len()];
    let mut ends = vec![0; input.len()];
    parser.reset();
    let (_, _, _, count) = parser.read_record(input.as_bytes(), &mut text, &mut ends);
    let starts = [0].into_iter().chain(ends.iter().copied());
    starts.zip(&ends[..count]).map(|(start, end)| String::from_utf8_lossy(&text[start..*end]).into()).collect()
}

/// A row's fields, for a task. Text is as it is, and anything else is JSON.
pub fn fields(item: &str) -> BTreeMap<String, String> {
    let object: BTreeMap<String, Box<serde_json::value::RawValue>> = serde_json::from_str(item).unwrap_or_default();
    let text = |json: &str| match json {
        "null" => String::new(),
        _ => serde_json::from_str(json).unwrap_or_else(|_| json.into()),
    };
    object.into_iter().map(|(name, value)| (name, text(value.get()))).collect()
}

fn has_control_character(item: &str) -> bool {
    item.contains(|c| c < ' ' && c != '\t')
}

/// What an item takes in status. Characters that JSON escapes count twice.
pub fn bytes_in_status(item: &str) -> usize {
    item.len() + item.matches(['"', '\\', '\t']).count()
}

/// Whether these can be kept in status.
pub fn check(items: &[String]) -> Result<(), String> {
    if items.len() > MAX_ITEMS || items.iter().map(|item| bytes_in_status(item)).sum::<usize>() > MAX_BYTES {
        return Err(TOO_MANY.into());
    }
    match items.iter().position(|item| item.len() > MAX_ITEM_BYTES || has_control_character(item)) {
        Some(index) => Err(format!("item {index} is over 16 KiB or holds a control character; print one item a line")),
        None => Ok(()),
    }
}
