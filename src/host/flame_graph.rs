//! Draws a profile through inferno.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Options, TextTruncateDirection, from_lines};

use super::{Profile, Tier};

/// inferno's input has no escapes. These two stand in for a `;`, and keep a name from starting a comment. They are not
/// characters, so no name is displayed with one.
const SEMICOLON: &str = "\u{ffff}";
const GUARD: &str = "\u{fffe}";

const SCRIPT: Color = Color { r: 176, g: 200, b: 228 };
const NATIVE: Color = Color { r: 200, g: 200, b: 200 };

fn color_of(tier: Tier) -> Color {
    match tier {
        Tier::Interpreter => Color { r: 240, g: 130, b: 110 },
        Tier::Scalar => Color { r: 245, g: 200, b: 90 },
        Tier::Vector => Color { r: 130, g: 205, b: 130 },
    }
}

impl Profile {
    /// Writes an SVG image with a box for each function and, on top of it, one for each of its lines in the colour of
    /// its tier. It needs the `flame-graph` feature.
    pub fn write_flame_graph(&self, mut output: impl Write) -> io::Result<()> {
        let mut palette = PaletteMap::default();
        palette.insert("", NATIVE);
        let mut boxed = |text: String, color| {
            let label = format!("{GUARD}{}", text.replace(';', SEMICOLON));
            palette.insert(&label, color);
            label
        };
        // No label ends in a name, since inferno would read a number there as a count.
        let functions = self.functions.iter().map(|function| match function.location {
            Some(_) => boxed(function.to_string(), SCRIPT),
            None => boxed(format!("{function} [native]"), NATIVE),
        });
        let functions: Vec<String> = functions.collect();
        let stacks = self.stacks.iter().map(|stack| {
            let line =
                stack.line.zip(stack.tier).map(|(line, tier)| boxed(format!("line {line}, {tier}"), color_of(tier)));
            let labels = stack.functions.iter().map(|&index| functions[index].clone()).chain(line);
            format!("{} {}", labels.collect::<Vec<_>>().join(";"), stack.time.as_millis())
        });
        let mut stacks: Vec<String> = stacks.collect();
        if stacks.is_empty() {
            stacks.push(format!("{} 1", boxed("too short to sample".into(), NATIVE)));
        }

        let mut options = Options::default();
        (options.title, options.count_name) = ("CPU time by function, line and tier".into(), "ms".into());
        options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
        (options.text_truncate_direction, options.palette_map) = (TextTruncateDirection::Right, Some(&mut palette));
        let mut image = Vec::new();
        from_lines(&mut options, stacks.iter().map(String::as_str), &mut image)?;
        output.write_all(String::from_utf8_lossy(&image).replace(SEMICOLON, ";").replace(GUARD, "").as_bytes())
    }
}
