//! Columns that fit the page, and amounts in the units that Kubernetes uses.

use anstyle::Style;
use textwrap::core::display_width;

use crate::page::*;

const INDENT: &str = "   ";
const GUTTER: &str = "  ";
const NARROWEST: usize = 12;

/// A heading that starts with `>` is aligned right. Where the page is too narrow, the widest
/// columns give way.
pub fn write_table<const N: usize>(
    page: &mut Page,
    headings: [&str; N],
    rows: Vec<(Style, [String; N])>,
) {
    let rows = [
        vec![(
            FAINT,
            headings.map(|it| it.trim_start_matches('>').to_owned()),
        )],
        rows,
    ]
    .concat();
    let widest = |column: usize| {
        rows.iter()
            .map(|(_, cells)| display_width(&printable(&cells[column])))
            .max()
    };
    let mut widths: [usize; N] = std::array::from_fn(|column| widest(column).unwrap_or(0));
    for _ in WIDTH..INDENT.len() + widths.iter().sum::<usize>() + GUTTER.len() * (N - 1) {
        widths
            .iter_mut()
            .filter(|width| **width > NARROWEST)
            .max()
            .into_iter()
            .for_each(|width| *width -= 1);
    }
    for (style, cells) in &rows {
        let cell = |column: usize| match (headings[column].starts_with('>'), widths[column]) {
            (true, width) => format!("{:>width$}", fit(&cells[column], width).trim_end()),
            (false, width) => fit(&cells[column], width),
        };
        let line = (0..N).map(cell).collect::<Vec<_>>().join(GUTTER);
        page.line([(PLAIN, INDENT), (*style, line.trim_end())]);
    }
}

/// `512`, `640Ki`, `1.5Gi`: three digits or so.
pub fn bytes(amount: i64) -> String {
    let power = amount.unsigned_abs().max(1).ilog2() as usize / 10;
    let scaled = amount as f64 / (1u64 << (10 * power)) as f64;
    let number = format!("{scaled:.*}", usize::from(scaled.abs() < 100.0));
    format!(
        "{}{}",
        number.trim_end_matches(".0"),
        ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"][power]
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_rounded_in_binary_units() {
        assert_eq!(
            [0, 1023, 1536, -(300 << 20), 2 << 30, i64::MIN].map(bytes),
            ["0", "1023", "1.5Ki", "-300Mi", "2Gi", "-8Ei"]
        );
    }
}
