//! Printing rows, as many as there are.

use std::io::{BufWriter, Stdout, Write, stdout};

use serde::Serialize;

use crate::cli::output::Format;
use crate::view::inert;

pub struct Table<'a> {
    /// The names of the rows' fields, in order.
    columns: &'a [&'a str],
    sink: Sink,
}

enum Sink {
    Json(BufWriter<Stdout>),
    Yaml(BufWriter<Stdout>),
    Csv { writer: Box<csv::Writer<Stdout>>, is_terminal: bool },
}

impl<'a> Table<'a> {
    /// With no format it prints CSV.
    pub fn new(columns: &'a [&'a str], format: Option<Format>) -> anyhow::Result<Self> {
        let sink = match format.unwrap_or(Format::Csv) {
            Format::Json => Sink::Json(BufWriter::new(stdout())),
            Format::Yaml => Sink::Yaml(BufWriter::new(stdout())),
            Format::Csv => {
                let mut writer = Box::new(csv::Writer::from_writer(stdout()));
                writer.write_record(columns).map_err(io_error)?;
                Sink::Csv { writer, is_terminal: console::Term::stdout().is_term() }
            }
        };
        Ok(Self { columns, sink })
    }

    pub fn print(&mut self, row: &impl Serialize) -> anyhow::Result<()> {
        match &mut self.sink {
            Sink::Json(out) => {
                serde_json::to_writer(&mut *out, row).map_err(std::io::Error::from)?;
                out.write_all(b"\n")?;
            }
            Sink::Yaml(out) => out.write_all(serde_saphyr::to_string(&[row])?.as_bytes())?,
            Sink::Csv { writer, is_terminal } => {
                let cells = crate::view::csv::cells(self.columns, row)?;
                writer
                    .write_record(cells.map(|cell| if *is_terminal { inert(&cell) } else { cell }))
                    .map_err(io_error)?;
            }
        }
        Ok(())
    }

    pub fn finish(self) -> anyhow::Result<()> {
        match self.sink {
            Sink::Json(mut out) | Sink::Yaml(mut out) => Ok(out.flush()?),
            Sink::Csv { mut writer, .. } => Ok(writer.flush()?),
        }
    }
}

pub fn print(
    columns: &[&str],
    mut rows: impl Iterator<Item = impl Serialize>,
    format: Option<Format>,
) -> anyhow::Result<()> {
    let mut table = Table::new(columns, format)?;
    rows.try_for_each(|row| table.print(&row))?;
    table.finish()
}

/// So that a closed pipe is known as one.
fn io_error(error: csv::Error) -> std::io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => std::io::Error::other(format!("{other:?}")),
    }
}
